"""Many models climb side by side, each by quasi-Newton steps that take its EM update as their first guess.

This is limited-memory BFGS with EM as the preconditioner. A step is a sum of updates and of earlier steps, so it
keeps whatever is shared.
"""

import copy
from dataclasses import replace

import numpy as np

from markova.arrays import Booleans, Floats, Integers, ratio
from markova.learning.design import Design, Models
from markova.learning.evaluation import Evaluation, evaluate
from markova.learning.flat import Flat
from markova.learning.training import Training
from markova.learning.updates import kept_wide, update

_MEMORY = 6


class Leaps:
    """Each array has a row for each model. `objective` and `visits` are those of its best point so far.

    `promise` is about the gain that the next step expects. The first `plain` steps are EM updates.
    """

    def __init__(self, design: Design, now: Evaluation, plain: int) -> None:
        self._flat, self._like, self._plain = Flat(design), now.models, plain
        self._units, self._point = self._flat.units(now.models), self._flat.point(now.models)
        self._slope, self._update = self._bearings(design, self._point, now)
        self.objective, self.visits = now.objective, now.visits
        self._step, self._failures = self._update, np.ones(len(self._point), np.int64) * 2
        # For each remembered step: itself, the falls in the slope and in the update, and 1 / (step . first fall).
        self._memory: list[tuple[Floats, Floats, Floats, Floats]] = []

    def _bearings(self, design: Design, point: Floats, now: Evaluation) -> tuple[Floats, Floats]:
        self._like = update(design, now, exact=False)
        slope = self._flat.slope(point, now)
        return np.where(np.isfinite(slope), slope, 0.0), self._flat.point(self._like) - point

    @property
    def promise(self) -> Floats:
        return np.maximum(np.vecdot(self._slope, self._step), np.vecdot(self._slope, self._update))

    def is_done(self, best: Floats, tolerance: float, steps: int) -> Booleans:
        """Whether each has reached its top or, if it trails the `best` of its rivals, has no hope of catching up.

        One that still trails after many `steps` is crawling, and must promise more.
        """
        behind = np.maximum(best, -1e100) - np.maximum(self.objective, -1e100)
        needed = 1e-3 * np.maximum(behind, 0.1) ** 2 * (1 + (steps / 4) ** 2)
        return ~(self.promise > np.where(behind > 0, needed, tolerance))

    @property
    def latest(self) -> Models:
        """The update of the last step tried, which has each model's levels."""
        return self._like

    def models(self) -> Models:
        """One update on from the best points, and so no worse."""
        return self._flat.models(self._point + self._update, self._like)

    def take(self, which: Integers) -> Leaps:
        other = copy.copy(self)
        other.__dict__ |= {name: rows[which] for name, rows in vars(self).items() if isinstance(rows, np.ndarray)}
        other._like = self._like.take(which)
        other._memory = [tuple(rows[which] for rows in remembered) for remembered in self._memory]  # type: ignore[misc]
        return other

    @np.errstate(over="ignore", invalid="ignore")
    def advance(self, design: Design, training: Training) -> None:
        """Try each model's step. One that loses is shortened, and after two losses it is a plain update."""
        levels = self._like.levels
        trial = kept_wide(design, self._flat.models(self._point + self._step, self._like))
        now, point = evaluate(design, trial, training), self._flat.point(trial)
        slope, update = self._bearings(design, point, now)
        taken = ((now.objective >= self.objective) | (self._failures > 1)) & np.isfinite(now.objective)
        rows = taken[:, None]
        self._like = replace(self._like, levels=np.where(rows, self._like.levels, levels))
        step, fall = point - self._point, self._slope - slope
        bend = np.vecdot(step, fall)
        curved = taken & (bend > 1e-14)
        newest = step, fall, self._update - update, ratio(curved * 1.0, bend)[:, None]
        self._memory = [*self._memory[1 - _MEMORY :], newest]
        self._point, self._slope = np.where(rows, point, self._point), np.where(rows, slope, self._slope)
        self._update, self.visits = np.where(rows, update, self._update), np.where(rows, now.visits, self.visits)
        self.objective = np.where(taken, now.objective, self.objective)
        self._plain -= 1
        if self._plain > 0:
            self._step = self._update
            return
        # Where the way does not bend down, as on leaving a saddle, each step doubles the last.
        onward = np.where(rows, self._direction() + 2 * step * ~curved[:, None], self._step / 4)
        onward /= np.maximum(np.abs(onward / self._units).max(axis=1, keepdims=True), 1.0)
        self._failures = np.where(np.vecdot(onward, self._slope) > 0, np.where(taken, 0, self._failures + 1), 2)
        is_plain = self._failures[:, None] > 1
        self._step = np.where(is_plain, self._update, onward)
        if is_plain.any():
            self._memory = [(*rest, weight * ~is_plain) for *rest, weight in self._memory]  # type: ignore[misc]

    def _direction(self) -> Floats:
        slope, direction, shares = self._slope, self._update, []
        for step, fall, update_fall, weight in reversed(self._memory):
            shares.append(share := weight * np.vecdot(step, slope)[:, None])
            slope, direction = slope - share * fall, direction - share * update_fall
        for (step, fall, _, weight), share in zip(self._memory, reversed(shares), strict=True):
            direction = direction + (share - weight * np.vecdot(fall, direction)[:, None]) * step
        return direction
