"""Several CPU devices, and two processes on loopback."""

import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from msb_jax.inference.mixture.tallies import tally_labels
from tests.exact import assert_mean
from tests.exact_mixtures import benchmark_log_joints, benchmark_prior, z_scored

pytestmark = pytest.mark.slow


def command(program, *arguments):
    return [sys.executable, "-m", f"tests.devices.{program}", *map(str, arguments)]


@pytest.mark.parametrize("check", ["draws", "rows", "estimators", "particles"])
def test_on_four_devices(pytestconfig, check):
    subprocess.run(command("on_a_mesh", check), cwd=pytestconfig.rootpath, check=True, timeout=900)


def test_two_processes_reach_the_exact_posterior(pytestconfig, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    files = [tmp_path / f"{number}.npz" for number in range(2)]
    commands = [command("in_a_process", address, *pair) for pair in enumerate(files)]
    processes = [subprocess.Popen(words, cwd=pytestconfig.rootpath) for words in commands]
    try:
        assert [process.wait(900) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    with np.load(files[0]) as one, np.load(files[1]) as other:
        first, second = dict(one), dict(other)

    for name in ("sums", "num_clusters", "log_evidence"):
        np.testing.assert_array_equal(first[name], second[name])
    data = z_scored("galaxies")[::11]
    family = replace(benchmark_prior(1).for_data(data.T), origin=first["origin"])
    labels = np.hstack([first["labels"], second["labels"]])
    for own, sums in zip(labels, first["sums"], strict=True):
        np.testing.assert_allclose(
            sums, tally_labels(family, data.T, np.ones(8), own, 9)[1:], atol=1e-12
        )
    partitions, logs = benchmark_log_joints(data)
    assert_mean(first["num_clusters"].mean(1), softmax(logs) @ (partitions.max(1) + 1))
