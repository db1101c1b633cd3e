"""Short runs of the calibration, and the list of planted faults."""

import numpy as np
import pytest

from tests.exact import LEVEL


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "model", "num_trials"),
    [
        ("collapsed", "known variance", 100),
        ("conditional", "learned gaussian", 60),
        ("variational", "poisson", 60),
        ("dirichlet", "", 400),
        ("lattice", "", 60),
        ("monte_carlo", "5,000", 40),
        ("normal", "", 400),
        ("MSBSmoother", "", 10),
        ("NUTS", "`GEM`", 100),
        ("GibbsNUTS", "labels", 100),
    ],
)
def test_calibration(load, method, model, num_trials):
    calibration = load("calibration")
    (name,) = (name for name in calibration.CASES if method in name[0] and model in name[1])
    assert calibration.p_value(calibration.calibrate(name, num_trials)) > LEVEL


@pytest.mark.parametrize(("shift", "spread"), [(0, 1), (0.3, 1), (0, 0.75), (0, 1.4)])
def test_the_calibration_fails_a_shifted_or_misscaled_posterior(load, shift, spread):
    calibration, rng = load("calibration"), np.random.default_rng(0)
    truths, draws = rng.normal(size=(400, 1)), rng.normal(shift, spread, (400, 12, 1))
    p_value = calibration.p_value(calibration.ranks(rng, truths, draws))
    assert (p_value > calibration.LEVEL) == ((shift, spread) == (0, 1))


def test_each_planted_fault_still_has_its_place(load):
    faults = load("planted_faults")
    for fault in faults.FAULTS.values():
        assert fault["wrong"] in faults.planted(fault)
        assert (faults.ROOT / "tests" / fault["tests"]).exists()
