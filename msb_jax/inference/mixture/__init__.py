"""Inference for mixtures of any family: two exact samplers, and a variational search."""
