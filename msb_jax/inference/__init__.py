"""Inference algorithms over plain arrays."""
