"""A mixture of Gaussians, a tile at a time. Each component of each state is a row of one taller Gaussian tile."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from markova.arrays import Array, Floats
from markova.emissions.gaussian_tiles import GaussianTerm
from markova.kernels.compiling import LANES, helper
from markova.kernels.memory import ROW, View, real_tile
from markova.kernels.records import SMOOTHED_TILE, Desk, Stage, Step, call_kernel, stage_at, stage_kernel, words
from markova.kernels.rings import Scaled, from_log, from_plain, logarithm, plain, reciprocal, zero
from markova.kernels.simd import Real, maximum, where
from markova.kernels.terms import Term

# `Stage.parameters` has the Gaussians' own stages. Their tile is `option` bytes into the work tile.
_LOGS, _MOMENTS = range(2)


@helper
def _call(stage: Stage, desk: Desk, which: int) -> None:
    inner = stage_at(stage.parameters, which)
    call_kernel(inner.function, (inner, desk, desk.work + stage.option))


@helper
def _joint_logs(stage: Stage, desk: Desk) -> View[Real]:
    """Fill the Gaussians' tile with the log of each component's weighted density."""
    _call(stage, desk, _LOGS)
    return real_tile(desk.work + stage.option)


@helper
def _odds(joint: View[Real], first: int, count: int, column: int, like: Scaled) -> tuple[Real, Scaled]:
    """Turn one state's rows into probabilities over their greatest. Return the log of that, and their sum."""
    top, total = joint[first, column], zero(like)
    for row in range(first + 1, first + count):
        top = maximum(joint[row, column], top)
    top = where(top > -math.inf, top, 0.0)
    for row in range(first, first + count):
        odds = from_log(like, joint[row, column] - top)
        joint[row, column], total = plain(odds), total + odds
    return top, total


def blend(stage: Stage, desk: Desk, tile: View[Scaled]) -> None:
    """Fill the tile with log densities."""
    joint, like, count = _joint_logs(stage, desk), tile[0], stage.size
    for k in range(stage.height):
        for column in range(desk.columns // LANES):
            top, total = _odds(joint, k * count, count, column, like)
            tile[k, column] = from_plain(like, top + logarithm(total))


def share_out(stage: Stage, desk: Desk, weights: View[Scaled]) -> None:
    """Divide each state's weight between its components, and add up their moments."""
    joint, like, count = _joint_logs(stage, desk), weights[0], stage.size
    for k in range(stage.height):
        for column in range(desk.columns // LANES):
            scale = plain(weights[k, column] * reciprocal(_odds(joint, k * count, count, column, like)[1]))
            for row in range(k * count, (k + 1) * count):
                joint[row, column] *= scale
    desk.totals += stage.totals
    _call(stage, desk, _MOMENTS)
    desk.totals -= stage.totals


@dataclass(slots=True)
class MixtureTerm(Term):
    """`joint` has each state's components in turn, with their weights. No value may be missing."""

    joint: GaussianTerm
    components: int

    @classmethod
    def of(cls, parts: Sequence[GaussianTerm], log_weights: Floats) -> MixtureTerm:
        packed, centre = (np.stack([getattr(part, name) for part in parts], axis=1) for name in ("packed", "centre"))
        packed = packed.reshape(log_weights.size, -1)
        packed[:, parts[0].peak] += log_weights.ravel()
        return cls(replace(parts[0], packed=packed, centre=centre.reshape(len(packed), -1)), len(parts))

    @property
    def height(self) -> int:
        return self.joint.height // self.components

    def repeated(self, times: int) -> Term:
        return replace(self, joint=self.joint.repeated(times))

    def apart(self, copies: int, row_owners: Callable[[], Array]) -> Term:
        return replace(self, joint=self.joint.apart(copies, row_owners))

    def _step(self, function: Callable[..., None], tile: int, *inner: Step) -> Step:
        stages, rows = words([word for step in inner for word in step.record(0)]), inner[0].work
        step = Step(stage_kernel(function, Scaled), tile, self.height, stages, size=self.components, keep=inner)
        step.option, step.sums, step.work = 8 * ROW * rows, inner[-1].sums, rows + self.joint.height
        return step

    def logs(self, tile: int) -> Step:
        return self._step(blend, tile, self.joint.logs(tile))

    def tally(self) -> Step:
        return self._step(share_out, SMOOTHED_TILE, self.joint.logs(SMOOTHED_TILE), self.joint.tally())

    def totals(self, sums: Floats) -> Floats:
        """For each component, those of a `GaussianTerm`."""
        found = self.joint.totals(sums)
        return found.reshape(-1, self.components, *found.shape[1:]).swapaxes(0, 1)
