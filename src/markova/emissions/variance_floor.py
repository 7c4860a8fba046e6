"""How narrow a state may become. A density on one point has no upper bound, so a fit must be kept from that.

Both limits come from the data, so its units do not matter. A state narrower than `least` has collapsed: nearly all
its weight is on one value. From then on it is kept at least as wide as `held`. Other states are left alone.
"""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from markova.arrays import Booleans, Floats, Integers
from markova.parameters.rules import Span

_MIN_CLUSTER_SIZE = 20  # distinct values that are too many to be one value and its rounding errors


def _ranked(values: Floats, rank: int) -> float:
    """The one that would be at `rank` if they were sorted. It rearranges them."""
    values.partition(rank)
    return values.item(rank)


def _bound_collapsed_width(values: Floats, run_ends: Integers, spread: float) -> float:
    """A width above which a state is real, however narrow it is beside the rest of the sorted `values`.

    A state that closes in on one value reaches a width of 0, so any floor above rounding error catches it. A higher
    floor is needed only for ties that rounding has blurred, as in differences of prices, and those have few values.
    """
    rounding = max(1e-13 * spread, 1e-14 * max(-values[0], values[-1]))
    has_ties = (values[2:] == values[:-2]).any()
    if not has_ties:
        return rounding
    distinct = values[run_ends]
    cluster_widths = distinct[_MIN_CLUSTER_SIZE:] - distinct[:-_MIN_CLUSTER_SIZE]
    return max(0.01 * float(cluster_widths.min(initial=np.inf)), rounding)


def _feature_limits(values: Floats) -> tuple[float, float, bool]:
    values = np.sort(values[values == values])
    steps = values[1:] - values[:-1]
    [ends] = steps.nonzero()  # of each run of equal values but the last
    count, gaps = len(ends) + 1, steps[ends]
    middle = float(values[ends[count // 2 - 1] + 1 if len(ends) else 0]) if len(values) else 0.0
    if count < 2 or values[-1] - values[0] <= 1e-15 * abs(middle):
        return 1e-6 * (abs(middle) or 1.0), 1e-6 * (abs(middle) or 1.0), False
    # The typical gap times the number of values is a spread that outliers and far-apart clusters do not inflate.
    spread = _ranked(gaps, (len(gaps) - 1) // 2) * count
    least = min(max(0.01 * float(gaps.min()), 1e-7 * spread), _bound_collapsed_width(values, ends, spread))
    least = max(least, 4e-16 * abs(middle))
    # A held state reaches a third of the way to where the commonest value's neighbours outnumber it.
    mode, ties = middle, 1
    if count < len(values):
        bounds = np.concatenate([[-1], ends, [len(values) - 1]])
        runs = bounds[1:] - bounds[:-1]
        run = int(runs.argmax()) if runs.max() > 2 else count // 2
        mode, ties = float(values[bounds[run + 1]]), int(runs[run])
    reach = _ranked(np.abs(values - mode), min(ties + max(ties, len(values) // 4), len(values)) - 1)
    return least, max(min(reach, spread) / 3, 4 * least), True


def _flat_directions(x: Floats, varies: Booleans) -> tuple[Floats, Floats]:
    """A small covariance across the combinations of features that never vary; and those, one a row."""
    flat = np.zeros((len(varies), len(varies)))
    if varies.sum() < 2 or len(whole := x[~np.isnan(x).any(axis=1)][:, varies]) < 2:
        return flat, flat[:0]
    deviations = whole - whole[np.argsort(whole[:, 0])[len(whole) // 2]]  # from a row, which lies in the same plane
    scale = np.array([np.median(np.abs(d[d != 0])) if d.any() else 1.0 for d in deviations.T])
    rows = deviations / scale
    rows /= np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1.0)  # so that an outlier counts as one row
    sizes, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    across = directions[:, sizes < 1e-11]
    still = np.zeros((across.shape[1], len(varies)))
    still[:, varies] = across.T / scale
    flat[np.ix_(varies, varies)] = 1e-6 * across @ across.T * np.outer(scale, scale)
    return flat, still


class Limits:
    """Widths for each feature, from some rows of the data. They are worked out only if a state comes near them."""

    def __init__(self, x: Floats) -> None:
        self._x = x.reshape(len(x), -1)
        low, high = np.fmin.reduce(self._x, initial=np.inf), np.fmax.reduce(self._x, initial=-np.inf)
        ranges = [(top - bottom, max(-bottom, top)) for bottom, top in zip(low.tolist(), high.tolist(), strict=True)]
        #: No feature's `least` is above this.
        self.ample = max(0.01 * spread if spread > 1e-13 * size > 0 else np.inf for spread, size in ranges)

    def __getstate__(self) -> dict[str, Any]:
        return {"ample": self.ample, "_widths": self._widths, "_directions": self._directions}  # and not the rows

    @cached_property
    def _widths(self) -> tuple[Floats, ...]:
        return tuple(map(np.array, zip(*map(_feature_limits, self._x.T), strict=True)))

    @cached_property
    def _directions(self) -> tuple[Floats, Floats]:
        return _flat_directions(self._x, self.varies)

    def at(self, least: Floats, held: Floats) -> Limits:
        """With these widths in place of the data's."""
        other = copy(self)
        other._widths, other.ample = (least, held, self.varies), np.inf
        return other

    @property
    def varies(self) -> Booleans:
        return self._widths[2]

    def span(self, *, combinations: bool) -> Span | None:
        """The features that are not constant or, if asked, a combination of others. None if that is all of them."""
        if self.ample < np.inf and not combinations:
            return None
        (_, held, varies), still = self._widths, self._directions[1][: None if combinations else 0]
        count = len(varies)
        if varies.all() and not len(still):
            return None
        from scipy import linalg

        implied = linalg.qr(still * held, pivoting=True)[2][: len(still)] if len(still) else []
        features = np.setdiff1d(np.flatnonzero(self.varies), implied)
        basis = np.eye(count)[:, features]
        basis[implied] = -np.linalg.solve(still[:, implied], still[:, features])
        return Span(features, basis)

    def floors(self, levels: Floats) -> Floats:
        """For each state and feature: `least` at level 0, and `held` at level 1."""
        least, held, _ = self._widths
        return np.maximum(levels[:, None] * held, least)

    def floored_covariance(self, covariance: Floats, levels: Floats, margin: float) -> tuple[Floats, Booleans]:
        """The likeliest covariances that are no narrower than the floors in any direction, and which had collapsed."""
        floors = self.floors(levels)
        # A state that is long and thin needs a floor relative to itself as well, or it could not be factored.
        floors = np.maximum(floors, 3e-7 * np.sqrt(np.abs(np.diagonal(covariance, axis1=1, axis2=2))))
        scale = floors[:, :, None] * floors[:, None, :]
        floor = (np.eye(len(self.varies)) + self._directions[0] / scale) * margin**2
        # Whitening by the sum keeps the eigenvalues in [0, 1], where the floor is at one half.
        root = np.linalg.cholesky(floor + covariance / scale)
        inverse = np.linalg.inv(root)
        shares, directions = np.linalg.eigh(inverse @ floor @ inverse.swapaxes(1, 2))
        narrow = shares > 0.5 + 1e-9
        if not narrow.any():
            return covariance, np.zeros(len(levels), bool)
        basis = root @ directions
        raised = (basis * np.where(narrow, 2 * shares - 1, 0.0)[:, None, :]) @ basis.swapaxes(1, 2)
        expected = len(self._directions[1]) + (~self.varies).sum()
        return covariance + (raised + raised.swapaxes(1, 2)) / 2 * scale, narrow.sum(axis=1) > expected
