"""Summaries of sampled partitions, given as integer labels of shape (draws, rows).

None depends on how a draw names its clusters. Only `coclustering` forms a rows-by-rows matrix: both
losses are sums over the table of rows that a partition's clusters share with a draw's.
"""

from msb_jax.partitions._agreement import coclustering, seat_strays, uncertainty
from msb_jax.partitions._labels import by_size
from msb_jax.partitions._losses import expected_binder, expected_vi, minimize_binder, minimize_vi

__all__ = [
    "by_size",
    "coclustering",
    "expected_binder",
    "expected_vi",
    "minimize_binder",
    "minimize_vi",
    "seat_strays",
    "uncertainty",
]
