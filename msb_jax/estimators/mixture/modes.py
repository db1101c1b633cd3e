"""Joining components into clusters.

A group that is skewed, peaked or heavy-tailed takes several Gaussian components, with no valley in
the density between them. Each component joins one larger one if the straight path between their
centres dips too little to tell them apart. Other columns add their own divergence to the dip.
"""

import numpy as np

from msb_jax._core.arrays import logsumexp
from msb_jax.families import Family, Product
from msb_jax.inference.mixture.predictive import Predictive, in_pieces, numbers_per_row

_NEIGHBOURS = 4
_PATH = np.linspace(0, 1, 13)
_LEAST_DIP = 0.1  # in log density
_NOISE = 5.0  # of the log density at a peak of one row; it falls as the root of the rows
# A component that far outweighs the others at its centre is no ripple on their flanks.
_STANDS_OUT, _FEW_ROWS = 4.0, 10
# Two components of like size that share a mode but not a centre can also be two groups that happen
# to overlap. They are taken to be if several other groups need no such pair.
_MINOR, _MANY_ROWS = 0.1, 100
_SAME_CENTRE = 0.1  # the fall in the wider one's log density
_PLAIN_GROUPS = 4  # with no such pair; they must also hold most of the rows


def join(state: Predictive) -> np.ndarray:
    """For each component but the new one, the largest component of its cluster."""
    sizes, every = state.seats[:-1], np.arange(len(state.seats) - 1)
    if not state.family.learns or len(every) == 1:
        return every
    measured, divergences = _split(state)
    unknown = np.full((_width(measured.family), 1), np.nan)
    centres = measured.family.predictive_mean(measured.sums, unknown)[:, :-1, 0]
    fits = measured.log_joint(centres)[:-1]
    falls = fits.diagonal()[:, None] - fits
    gaps = np.minimum(falls, falls.T) + divergences

    order = np.argsort(-sizes, kind="stable")
    is_larger = np.argsort(order) < np.argsort(order)[:, None]
    others = np.argsort(np.where(is_larger, gaps, np.inf), axis=1)[:, :_NEIGHBOURS]
    paths = centres[:, :, None, None] * (1 - _PATH) + centres[:, others, None] * _PATH
    points = paths.reshape(len(centres), -1)
    heights = in_pieces(
        lambda x: logsumexp(measured.log_joint(x)), points, numbers_per_row([measured], points)
    ).reshape(paths.shape[1:])
    valleys = heights.min(-1) - divergences[every[:, None], others]
    allowed = _LEAST_DIP + _NOISE / np.sqrt(np.maximum(sizes, 1))
    rivals = logsumexp(np.where(np.eye(len(every), dtype=bool), fits.min(), fits))
    stands_out = (fits.diagonal() - rivals > _STANDS_OUT + len(centres) / 2) & (sizes >= _FEW_ROWS)
    own_allowed = np.where(stands_out, _LEAST_DIP, allowed)
    own, theirs = (heights[..., 0] - valleys) / own_allowed[:, None], heights[..., -1] - valleys
    theirs /= allowed[others]

    parents, has_peak = every.copy(), np.zeros(len(every), bool)
    for small in order[1:]:
        # A wide component can be the flank of one peak only, or it would bridge two.
        dips = np.minimum(own[small], np.where(has_peak[others[small]], np.inf, theirs[small]))
        joinable = np.flatnonzero((dips < 1) & is_larger[small, others[small]])
        if len(joinable):
            parents[small] = others[small, joinable[0]]
            has_peak[parents[small]] |= own[small, joinable[0]] >= 1

    is_rival = (sizes > _MINOR * (sizes + sizes[parents])) & (gaps[every, parents] > _SAME_CENTRE)
    is_rival &= sizes > _MANY_ROWS
    roots = _roots(parents, order)
    plain = np.bincount(roots, sizes * ~np.isin(roots, roots[is_rival]))
    if np.sum(plain > _MANY_ROWS) >= _PLAIN_GROUPS and 2 * plain.sum() > sizes.sum():
        return _roots(np.where(is_rival, every, parents), order)
    return roots


def _roots(parents: np.ndarray, order: np.ndarray) -> np.ndarray:
    roots = parents.copy()
    for component in order:
        roots[component] = roots[parents[component]]
    return roots


def _split(state: Predictive) -> tuple[Predictive, np.ndarray]:
    """The law of the Gaussian columns, and an eighth of the others' symmetric divergence."""
    family, count = state.family, len(state.seats) - 1
    if not isinstance(family, Product):
        return state, np.zeros((count, count))
    pieces = list(
        zip(family.parts, np.split(state.sums, np.cumsum(family.lengths)[:-1]), strict=True)
    )
    parts, sums = zip(*((part, own) for part, own in pieces if part.learns), strict=True)
    widths, lengths = tuple(map(_width, parts)), tuple(map(len, sums))
    measured = Product(parts, widths, lengths=lengths, dimensions=widths)
    fits = np.zeros((count, count))
    for part, own in pieces:
        if not part.learns:
            fits += part.expected(own[:, :-1]).T @ (own[:, :-1] / np.maximum(state.seats[:-1], 1))
    falls = fits.diagonal() - fits
    return Predictive(measured, np.vstack(sums), state.seats), (falls + falls.T).clip(0) / 8


def _width(family: Family) -> int:
    return sum(family.widths) if isinstance(family, Product) else len(family.mean)  # type: ignore[attr-defined]
