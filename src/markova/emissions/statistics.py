"""Statistics as weighted points, and how those of many chunks become one small set."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Floats, Integers

_GROUPS = 256
_NEGLIGIBLE = 1e-30  # as a share of a state's greatest weight
_STRATA = 1 / (1 + np.exp(-np.linspace(-12, 12, 31)))  # quantiles, closer together in the tails


class Weighted(NamedTuple):
    """The statistics of a family that has no shorter ones: each state's expected count of each point."""

    points: Floats
    weights: Floats


def added(many: Sequence[Any], shares: Sequence[float]) -> Any:
    """The sum of arrays, or of named tuples of them, each times its share."""
    if isinstance(many[0], tuple):
        return type(many[0])(*(added(alike, shares) for alike in zip(*many, strict=True)))
    return sum(part * share for part, share in zip(many, shares, strict=True))


def pooled(many: Sequence[Weighted], shares: Sequence[float], *, repeats: bool) -> Weighted:
    """All the points together. With `repeats`, equal ones become one."""
    if all(np.array_equal(part.points, many[0].points) for part in many[1:]):
        return Weighted(many[0].points, added([part.weights for part in many], shares))
    points = np.concatenate([part.points for part in many])
    weights = np.concatenate([part.weights * share for part, share in zip(many, shares, strict=True)])
    if not repeats:
        return Weighted(points, weights)
    points, which = np.unique(points, return_inverse=True)
    weights = np.column_stack([np.bincount(which, column, len(points)) for column in weights.T])
    kept = (weights > _NEGLIGIBLE * weights.max(axis=0)).any(axis=1)
    return Weighted(points[kept], weights[kept])


def _few(features: Floats, weights: Floats) -> tuple[Integers, Floats]:
    """A few of the rows, with new weights that give the same total and the same weighted sum of each feature.

    By Caratheodory's theorem, one more row than there are features is enough. Non-negative least squares finds so
    many groups of rows, and then again within those.
    """
    from scipy.optimize import nnls

    kept, groups = np.arange(len(weights)), max(_GROUPS, 4 * features.shape[1])
    while len(kept) > features.shape[1] + 1:
        firsts = np.unique(np.arange(groups) * len(kept) // groups)
        totals = np.add.reduceat(weights, firsts)
        means = np.add.reduceat(features * weights[:, None], firsts) / totals[:, None]
        roots = np.sqrt(totals / totals.sum())
        basis = np.linalg.qr(np.column_stack([roots, (means - roots**2 @ means) * roots[:, None]]))[0].T
        solution, residual = nnls(basis, basis @ roots)
        scale = np.repeat(solution / roots, np.diff(firsts, append=len(kept)))
        if residual > 1e-13 or scale.all():
            break
        some = np.flatnonzero(scale)
        kept, features, weights = kept[some], features[some], weights[some] * scale[some]
    return kept, weights


def condensed(statistics: Weighted, features: Callable[[int, Floats], Floats], *, stratified: bool) -> Weighted:
    """Far fewer points, that keep each state's sums of `features(state, points)`.

    If `stratified` that holds within each of 32 ranges of the points, so other smooth functions keep theirs closely.
    """
    points, weights = statistics
    order = np.argsort(points.reshape(len(points), -1)[:, 0]) if stratified else np.arange(len(points))
    found = []
    for state, column in enumerate(weights.T):
        rows = order[column[order] > _NEGLIGIBLE * column.max()]
        own, values = column[rows], features(state, points[rows]) if len(rows) else np.empty((0, 0))
        cuts = np.searchsorted(np.cumsum(own), _STRATA * own.sum()).tolist() if stratified else []
        for start, stop in pairwise([0, *cuts, len(rows)]):
            kept, new = _few(values[start:stop], own[start:stop])
            found.append((rows[start + kept], new[:, None] * (np.arange(weights.shape[1]) == state)))
    rows, table = map(np.concatenate, zip(*found, strict=True))
    return Weighted(points[rows], table)
