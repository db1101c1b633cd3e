"""One of two processes that share a table. `test_mesh` starts both."""

import sys

import jax
import numpy as np
import pytest

from msb_jax import families, infer
from tests.exact_mixtures import benchmark_prior, z_scored

if __name__ == "__main__":
    address, number, result = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address, 2, number, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    mesh = jax.make_mesh((4,), ("rows",))
    rows = np.split(z_scored("galaxies")[::11], [5])[number]
    with pytest.raises(ValueError, match=["Process 1 refused", r"X\[0, 0\] is inf"][number]):
        infer.sample_mixture(mesh, rows + [0, np.inf][number], benchmark_prior(1))
    with pytest.raises(ValueError, match="num_categories"):
        infer.sample_mixture(mesh, np.roll([[0, 0], [2, 1]], number, 1), families.Categorical())
    found = infer.sample_mixture(
        mesh, rows, benchmark_prior(1), 1.0, num_chains=12, num_samples=200
    )
    sums = [np.pad(law.sums, ((0, 0), (0, 9 - law.sums.shape[1]))) for law in found.laws]
    np.savez(
        result, labels=found.labels, sums=sums, origin=found.laws[0].family.origin, **found.trace
    )
