import json
import pickle
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import pytest

from msb_jax import DPMixture, families
from tests.exact_mixtures import BASE, GROUPS

SAVED = Path(__file__).with_name("saved")
FRAME = pd.DataFrame(BASE, columns=["x", "é y"]).assign(
    kind=np.where(GROUPS, "=b", "a"), visits=GROUPS * 5 + np.arange(200) % 3
)


@pytest.fixture(scope="module")
def fit():
    family = {"visits": families.Poisson(1.0, 0.5), ("x", "é y"): "diagonal"}
    options = {"batch_size": 512, "learning_rate": optax.constant_schedule(0.5)}
    return DPMixture(family, method="variational", **options).fit(FRAME)


def test_a_model_comes_back_whole(fit, tmp_path):
    fit.save(tmp_path / "model")
    loaded = DPMixture.load(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert vars(loaded).keys() == vars(fit).keys()
    np.testing.assert_array_equal(loaded.score_samples(FRAME), fit.score_samples(FRAME))
    pd.testing.assert_frame_equal(loaded.sample(5, 0)[0], fit.sample(5, 0)[0])
    np.testing.assert_array_equal(loaded.partial_fit(FRAME).labels_, GROUPS)
    np.testing.assert_array_equal(loaded.fit(FRAME).labels_, GROUPS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("resume", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_files_of_version_1_still_open(resume):
    """These files and their scores must never be made again."""
    for name, scores in json.loads((SAVED / "scores.json").read_text()).items():
        loaded = DPMixture.load(SAVED / name)
        np.testing.assert_allclose(loaded.score_samples(FRAME[::50]), scores)
        if resume and loaded.method == "mcmc":
            assert loaded.resume(10).trace_["entropy"].shape[1] == 30


def test_a_failed_save_leaves_the_old_file(fit, tmp_path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        fit.save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_bad_file_is_named(fit, tmp_path):
    path = tmp_path / "model.npz"
    fit.save(path)
    whole = path.read_bytes()

    def refuse(message):
        with pytest.raises(ValueError, match=message):
            DPMixture.load(path)

    for damaged in (whole[: len(whole) // 2], whole[:-1], whole[:300] + b"!" * 99 + whole[399:]):
        path.write_bytes(damaged)
        refuse("truncated or damaged")
    for foreign in (b"", b"x,y\n1,2\n", pickle.dumps(fit.labels_)):
        path.write_bytes(foreign)
        refuse("not a saved DPMixture")
    np.savez(path, weights=np.ones(3))
    refuse("not a saved DPMixture")
    header = json.dumps({"format": "msb_jax.DPMixture", "version": 99}).encode()
    np.savez(path, header=np.frombuffer(header, np.uint8))
    refuse("version 99.*Upgrade")
