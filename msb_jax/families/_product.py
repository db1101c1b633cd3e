"""Several families side by side, for a table with columns of different kinds."""

from collections.abc import Callable, Iterator
from dataclasses import field, replace
from functools import reduce
from itertools import accumulate, pairwise
from operator import add, call
from typing import Any, Self

import numpy as np
from jax import Array

from msb_jax._core.arrays import Values, namespace
from msb_jax._core.noise import Noise
from msb_jax.families._family import STATIC, Completion, Family


class Product(Family):
    """Parts that are independent within a cluster. Each takes the next ``widths[i]`` columns.

    >>> from msb_jax.families import Bernoulli, Poisson
    >>> family = Product([Poisson(2.0, 1.0), Bernoulli()], widths=[1, 2])
    >>> family.for_data(np.zeros((3, 5))).statistics(np.array([[4.0], [1.0], [np.nan]])).ravel()
    array([1., 4., 0., 1., 0., 0.])
    """

    parts: Any
    widths: Any = field(metadata=STATIC)
    lengths: Any = field(default=(), metadata=STATIC, repr=False, kw_only=True)  # of statistics
    dimensions: Any = field(default=(), metadata=STATIC, repr=False, kw_only=True)  # of coordinates

    def for_data(self, rows: np.ndarray) -> Self:
        if len(self.parts) != len(self.widths) or sum(self.widths) != len(rows):
            raise ValueError(
                f"widths {list(self.widths)} do not fit {len(self.parts)} part(s) and "
                f"{len(rows)} column(s)."
            )
        parts = tuple(part.for_data(x) for part, x in self._by_columns(rows))
        firsts = list(zip(parts, _cut(rows[:, :1], self.widths), strict=True))
        return replace(
            self,
            parts=parts,
            widths=tuple(map(int, self.widths)),
            lengths=tuple(len(part.statistics(x)) for part, x in firsts),
            dimensions=tuple(len(part.coordinates(x)) for part, x in firsts),
        )

    def supports(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([part.supports(x) for part, x in self._by_columns(rows)])

    def part_of(self, column: int) -> Family:
        return self.parts[np.searchsorted(np.cumsum(self.widths), column, side="right")]

    def statistics(self, rows: Values) -> Values:
        return namespace(rows).concatenate([p.statistics(x) for p, x in self._by_columns(rows)])

    def log_base(self, rows: np.ndarray) -> np.ndarray:
        return np.sum([part.log_base(x) for part, x in self._by_columns(rows)], axis=0)

    def log_evidence(self, sums: Values) -> Values:
        return sum(part.log_evidence(s) for part, s in self._by_sums(sums))

    def expected(self, sums: Values) -> Values:
        return namespace(sums).concatenate([part.expected(s) for part, s in self._by_sums(sums)])

    def draw(self, noise: Noise, sums: Values) -> Values:
        return namespace(sums).concatenate([p.draw(noise, s) for p, s in self._by_sums(sums)])

    def sample(self, rng: np.random.Generator, natural: np.ndarray) -> np.ndarray:
        return np.concatenate([part.sample(rng, n) for part, n in self._by_sums(natural)])

    def log_predictive(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.sum([p.log_predictive(s, x) for p, s, x in self._by_both(sums, rows)], axis=0)

    def predictive_mean(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        means = (part.predictive_mean(s, x) for part, s, x in self._by_both(sums, rows))
        return np.concatenate([np.broadcast_to(m, (*m.shape[:2], rows.shape[1])) for m in means])

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([part.coordinates(x) for part, x in self._by_columns(rows)])

    def nearest_rows(self, coordinates: np.ndarray) -> np.ndarray:
        pairs = zip(self.parts, _cut(coordinates, self.dimensions), strict=True)
        return np.concatenate([part.nearest_rows(x) for part, x in pairs])

    def evidence_by_chain(self, most_rows: int) -> Callable[[Array], Array]:
        scores = [part.evidence_by_chain(most_rows) for part in self.parts]
        return lambda sums: reduce(add, map(call, scores, _cut(sums, self.lengths)))

    def unrounded(self) -> Self:
        return replace(self, parts=tuple(part.unrounded() for part in self.parts))

    @property
    def learns(self) -> bool:
        return any(part.learns for part in self.parts)

    def learn(self, total: Values, num_clusters: Values, noise: Noise | None) -> Self:
        parts = tuple(part.learn(t, num_clusters, noise) for part, t in self._by_sums(total))
        return replace(self, parts=parts)

    def log_hyperprior(self) -> float:
        return sum(part.log_hyperprior() for part in self.parts)

    def latent(self, rows: Values) -> Values:
        return np.concatenate([part.latent(x) for part, x in self._by_columns(rows)])

    def complete(self, natural: Values, rows: Values, most: int) -> Completion | None:
        xp = namespace(rows)
        pieces = [(p.complete(n, x, most), n, x) for p, n, x in self._by_both(natural, rows)]
        if not any(piece for piece, _, _ in pieces):
            return None

        def statistics(weights: Values) -> Values:
            sums = [p.statistics(weights) if p else xp.zeros_like(n) for p, n, _ in pieces]
            return xp.concatenate(sums)

        def fill(noise: Noise, labels: Values) -> Values:
            return xp.concatenate([p.fill(noise, labels) if p else x for p, _, x in pieces])

        return Completion(sum(p.log_mass for p, _, _ in pieces if p), statistics, fill)

    def _by_columns(self, rows: Values) -> Iterator[tuple[Family, Values]]:
        return zip(self.parts, _cut(rows, self.widths), strict=True)

    def _by_sums(self, sums: Values) -> Iterator[tuple[Family, Values]]:
        return zip(self.parts, _cut(sums, self.lengths), strict=True)

    def _by_both(self, sums: Values, rows: Values) -> Iterator[tuple[Family, Values, Values]]:
        return zip(self.parts, _cut(sums, self.lengths), _cut(rows, self.widths), strict=True)


def _cut(values: Values, lengths: tuple[int, ...]) -> list[Values]:
    return [values[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]
