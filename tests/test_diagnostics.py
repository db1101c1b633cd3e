"""R-hat and the effective sample size."""

import numpy as np
import pytest
from scipy import signal

from msb_jax import diagnostics


def test_ess_of_an_autoregression():
    noise = np.random.default_rng(0).normal(size=(8, 50_000))
    trace = signal.lfilter([1], [1, -0.8], noise)
    assert diagnostics.ess(np.exp(trace)) == pytest.approx(trace.size * 0.2 / 1.8, rel=0.1)
    assert diagnostics.rhat(trace) < 1.001


def test_rhat_sees_offsets_drifts_and_stuck_chains():
    noise = np.random.default_rng(0).normal(size=(4, 400))
    assert diagnostics.rhat(noise + np.array([[0], [0], [0], [2]])) > 1.2
    assert diagnostics.rhat(noise + np.linspace(0, 4, 400)) > 1.2
    assert diagnostics.rhat([[2] * 9, [3] * 9]) == np.inf
    assert diagnostics.ess([[2] * 100, [3] * 100]) < 5
    assert diagnostics.rhat(np.full((2, 9), 3)) == 1
    assert np.isnan(diagnostics.rhat([[1, 2, 3]]))


@pytest.mark.filterwarnings("ignore::FutureWarning")  # ArviZ 0.23 announces version 1
@pytest.mark.parametrize("spreads", [[1, 1, 1, 1], [1, 1, 1, 0.05]])
@pytest.mark.parametrize("digits", [0, 9])
def test_rhat_is_that_of_arviz_and_so_sees_unequal_spreads(spreads, digits):
    import arviz

    trace = np.random.default_rng(0).normal(0, spreads, (400, 4)).T.round(digits)
    expected = arviz.rhat(diagnostics.to_arviz({"x": trace}))["x"].item()
    assert diagnostics.rhat(trace) == pytest.approx(expected, abs=1e-3)
    assert (expected > 1.05) == (spreads[-1] < 1)
