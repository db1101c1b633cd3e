"""MCMC moves for labels, paths and MSB measures, given a likelihood as a table or a function."""
