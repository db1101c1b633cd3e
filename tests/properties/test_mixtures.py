"""What no table may change: a fit under other units, and a model or a table through a file."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msb_jax import DPMixture
from msb_jax import tables as files
from tests.properties.strategies import magnitudes, seeded, tables


def fit(rows):
    return DPMixture("gaussian", method="variational").fit(rows)


@pytest.mark.slow
@settings(seeded, max_examples=25)
@given(tables(), st.lists(magnitudes(-30, 30), min_size=3, max_size=3), st.floats(-1e4, 1e4))
def test_a_change_of_units_changes_no_partition(rows, factors, shift):
    np.testing.assert_array_equal(
        fit((rows + shift) * factors[: rows.shape[1]]).labels_, fit(rows).labels_
    )


@settings(seeded, max_examples=15)
@given(rows=tables(), names=st.lists(st.text(), min_size=3, max_size=3, unique=True))
def test_save_then_load_changes_nothing(tmp_path_factory, rows, names):
    path, table = (
        tmp_path_factory.mktemp("model") / "m.npz",
        pd.DataFrame(rows, None, names[: rows.shape[1]]),
    )
    (saved := fit(table)).save(path)
    loaded = DPMixture.load(path)
    assert loaded.get_params() == saved.get_params()
    np.testing.assert_array_equal(loaded.labels_, saved.labels_)
    np.testing.assert_allclose(saved.predict_proba(table).sum(1), 1)
    for method in ("predict_proba", "score_samples", "impute"):
        np.testing.assert_array_equal(*(getattr(each, method)(table) for each in (loaded, saved)))
    pd.testing.assert_frame_equal(*(each.sample(5, random_state=0)[0] for each in (loaded, saved)))


@seeded
@given(rows=tables(), marks=st.sampled_from([",.", ";.", ";,", "\t,", "|."]), index=st.booleans())
def test_a_saved_table_reads_as_it_was(tmp_path_factory, rows, marks, index):
    path, table = tmp_path_factory.mktemp("table") / "t.csv", pd.DataFrame(rows).add_prefix("x")
    table.assign(note="a;b, c").to_csv(path, sep=marks[0], decimal=marks[1], index=index)
    np.testing.assert_array_equal(files.read(path).numbers(list(table)), rows)
