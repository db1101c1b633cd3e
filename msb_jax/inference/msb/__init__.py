"""The posterior of an MSB measure given counts. docs/smoothing.md describes the methods."""
