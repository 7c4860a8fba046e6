"""The Gaussian density and its statistics, a tile at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from markova.arrays import Array, Floats
from markova.kernels.compiling import LANES, helper
from markova.kernels.memory import ROW, View, all_lanes_at, floats, real_tile
from markova.kernels.owners import add_to_own, own_parameter
from markova.kernels.records import SMOOTHED_TILE, Desk, Stage, Step, stage_kernel
from markova.kernels.runs import read_rows
from markova.kernels.simd import Real, equal, filled, where
from markova.kernels.terms import Term


@helper
def _gather(stage: Stage, desk: Desk, own: bool) -> None:
    """Put feature f of each column in row f of the work tile. With the option set, one NaN blanks the column."""
    features = stage.size
    if features == 1:  # as a constant, it makes for much less arithmetic on addresses
        read_rows(desk, floats(desk.work), 1, floats(stage.values), own, math.nan)
    else:
        read_rows(desk, floats(desk.work), features, floats(stage.values), own, math.nan)
    if stage.option:
        work = real_tile(desk.work)
        for column in range(desk.columns // LANES):
            whole = equal(work[0, column], work[0, column])
            for f in range(1, features):
                whole = whole & equal(work[f, column], work[f, column])
            for f in range(features):
                work[f, column] = where(whole, work[f, column], math.nan)


def independent_logs(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """Parameters are [state, feature, (mean, 1 / (sd sqrt 2), log of the peak density)]."""
    _gather(stage, desk, False)
    x, features, vectors = real_tile(desk.work), stage.size, desk.columns // LANES
    for k in range(stage.height):
        for f in range(features):
            at = 3 * (k * features + f)
            mean, scale = own_parameter(stage, desk, at), own_parameter(stage, desk, at + 1)
            peak = own_parameter(stage, desk, at + 2)
            for column in range(vectors):
                z = (x[f, column] - mean) * scale
                term = peak - z * z
                term = where(equal(term, term), term, 0.0)
                tile[k, column] = tile[k, column] + term if f else term


def correlated_logs(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """Each state's parameters are its mean, the log of its peak density, and the matrix that whitens it, / sqrt 2."""
    _gather(stage, desk, False)
    x, features = real_tile(desk.work), stage.size
    own, size = all_lanes_at(desk.work + 8 * (2 * features + 1) * ROW), features * features + features + 1
    for k in range(stage.height):
        for f in range(features + 1):
            own[f] = own_parameter(stage, desk, k * size + f)
        for f in range(features):
            for g in range((f + 1) * features + 1, (f + 1) * features + f + 2):
                own[g] = own_parameter(stage, desk, k * size + g)
        for column in range(desk.columns // LANES):
            total = own[features]
            for f in range(features):
                x[features + f] = x[f, column] - own[f]
                z = filled(total, 0.0)
                for g in range(f + 1):
                    z += x[features + g] * own[(f + 1) * features + 1 + g]
                total = total - z * z
            tile[k, column] = where(
                equal(x[0, column], x[0, column]), where(equal(total, total), total, -math.inf), 0.0
            )


@helper
def _seen(weight: Real, value: Real, middle: Real) -> tuple[Real, Real]:
    """The weight and the value's deviation, or zeros where it is missing."""
    seen = equal(value, value)
    return where(seen, weight, 0.0), where(seen, value - middle, 0.0)


def moments(stage: Stage, desk: Desk, weights: View[Real]) -> None:
    """Totals are [state, feature, (weight, deviation, its square, then its products with earlier features')]."""
    _gather(stage, desk, True)
    x, features, vectors = real_tile(desk.work), stage.size, desk.columns // LANES
    width = 2 + (features if stage.option else 1)
    each = width * features * stage.height
    for k in range(stage.height):
        for f in range(features):
            at, middle = width * (k * features + f), own_parameter(stage, desk, k * features + f)
            count = first = second = filled(x[0], 0.0)
            for column in range(vectors):
                weight, deviation = _seen(weights[k, column], x[f, column], middle)
                weighted = weight * deviation
                count, first, second = count + weight, first + weighted, second + weighted * deviation
            for column in range(vectors if stage.option else 0):
                weight, deviation = _seen(weights[k, column], x[f, column], middle)
                x[features + f, column], x[2 * features, column] = deviation, weight * deviation
            add_to_own(stage, desk, at, each, count)
            add_to_own(stage, desk, at + 1, each, first)
            add_to_own(stage, desk, at + 2, each, second)
            for g in range(f if stage.option else 0):
                product = filled(count, 0.0)
                for column in range(vectors):
                    product += x[2 * features, column] * x[features + g, column]
                add_to_own(stage, desk, at + 3 + g, each, product)


@dataclass(slots=True)
class GaussianTerm(Term):
    """The rows of `values` under Gaussians. If they are correlated, a row with any NaN counts as missing."""

    values: Floats
    packed: Floats
    centre: Floats  # (states, features)
    correlated: bool
    copies: int = 1

    @property
    def height(self) -> int:
        return len(self.centre) // self.copies

    @property
    def peak(self) -> int:
        """Where, among a state's packed parameters, a log is added to its density."""
        return self.centre.shape[1] if self.correlated else 2

    def repeated(self, times: int) -> Self:
        return replace(self, values=np.concatenate([self.values] * times))

    def apart(self, copies: int, row_owners: Callable[[], Array]) -> Self:
        return replace(self, copies=copies)

    def _step(self, function: Callable[..., None], tile: int, parameters: Floats, sums: int = 0) -> Step:
        features, stride = self.centre.shape[1], parameters.size // self.copies * (self.copies > 1)
        kernel, work = (
            stage_kernel(function),
            2 * features + 2 + (features + 1) ** 2 * LANES // ROW if self.correlated else features,
        )
        return Step(kernel, tile, self.height, parameters, self.values, features, self.correlated, sums, work, stride)

    def logs(self, tile: int) -> Step:
        return self._step(correlated_logs if self.correlated else independent_logs, tile, self.packed)

    def tally(self) -> Step:
        width = 2 + (self.centre.shape[1] if self.correlated else 1)
        return self._step(moments, SMOOTHED_TILE, self.centre, self.centre.size * width)

    def totals(self, sums: Floats) -> Floats:
        return sums.reshape(*self.centre.shape, -1)
