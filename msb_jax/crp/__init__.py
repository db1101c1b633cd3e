"""The Chinese restaurant process and its Pitman–Yor extension.

After N customers at K tables, the next joins a table of n with probability
(n - discount) / (N + concentration), and opens a new one with probability
(concentration + K * discount) / (N + concentration). Parameters broadcast to a batch shape.
"""

from msb_jax.crp._draws import assign_slots, sample
from msb_jax.crp._rule import finite_predictive, log_prob, predictive
from msb_jax.crp._tables import expected_num_tables, num_tables_log_probs

__all__ = [
    "assign_slots",
    "expected_num_tables",
    "finite_predictive",
    "log_prob",
    "num_tables_log_probs",
    "predictive",
    "sample",
]
