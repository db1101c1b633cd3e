"""All that a fitted mixture needs in order to predict."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from msb_jax.inference.mixture import predictive
from msb_jax.inference.mixture.predictive import Predictive
from msb_jax.inference.mixture.variational import Prior


class Summary(NamedTuple):
    prior: Prior  # with typical values of what was learned
    sums: np.ndarray  # (features, components)
    clusters: np.ndarray  # each component's cluster, or -1 if it leads in no row
    states: list[Predictive]  # the density averages over these

    @property
    def num_clusters(self) -> int:
        return int(self.clusters.max()) + 1

    @property
    def seating(self) -> Predictive:
        return Predictive.given(self.prior.family, self.sums, *self.prior[1:3])

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """(rows, clusters and then a new one)."""
        seating = self.seating
        owners = np.append(self.clusters, -1) % (self.num_clusters + 1)
        members = (owners == np.arange(self.num_clusters + 1)[:, None]).astype(float)

        def compute(rows: np.ndarray) -> np.ndarray:
            return members @ softmax(seating.log_joint(rows), axis=0)

        return predictive.in_pieces(compute, rows, predictive.numbers_per_row([seating], rows)).T
