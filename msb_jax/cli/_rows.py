"""The rows that a mixture can place, for `cluster` and `predict` alike."""

from typing import Any

import numpy as np
import pandas as pd

from msb_jax.cli._report import abridge

MODEL_FILE = "model.npz"


def usable_rows(data: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Those with any value, and the numbers (from 1) of the rows with gaps, which it reports."""
    has_values, has_gaps = data.notna().any(axis=1), data.isna().any(axis=1)
    if not has_values.any():
        raise ValueError(f"There are no values in {abridge(list(data.columns))}.")
    incomplete, empty = (
        (np.flatnonzero(x) + 1).tolist() for x in (has_values & has_gaps, ~has_values)
    )
    if incomplete:
        print(f"Incomplete rows, placed by the cells that they have: {abridge(incomplete)}")
    if empty:
        print(f"Rows with no values, given an empty cluster: {abridge(empty)}")
    return data[has_values], {"rows": len(data), "incomplete_rows": incomplete, "empty_rows": empty}
