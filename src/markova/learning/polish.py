"""Take one model to the top of its hill, by EM, by direct maximisation, or by each in turn."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from markova.arrays import Floats
from markova.errors import MarkovaError, format_list
from markova.learning.ascent import ascend
from markova.learning.chunked import Data
from markova.learning.coordinates import ModelCoordinates
from markova.learning.design import Design, Models
from markova.learning.evaluation import Evaluation, evaluate, rescored
from markova.learning.updates import kept_wide, update
from markova.validation import require_integer, require_number

METHODS = ("auto", "em", "direct")
_ROUNDING = 1e-13  # of a log-likelihood, relative to its size


@dataclass(slots=True)
class Stopping:
    method: str
    max_iterations: int
    tolerance: float
    patience: int = 25  # EM updates before "auto" asks whether they are slow

    @classmethod
    def of(cls, method: Any, max_iterations: Any, tolerance: Any) -> Stopping:
        if method not in METHODS:
            raise MarkovaError(f"method must be one of {format_list(METHODS)}, not {method!r}.")
        if not 0 <= require_number(tolerance, "tolerance") < np.inf:
            raise MarkovaError(
                f"tolerance is a gain in log-likelihood, so it must be a number of 0 or more, not {tolerance!r}."
            )
        return cls(method, require_integer(max_iterations, "max_iterations"), float(tolerance))


def _tell_nobody(_: Climb) -> None:
    pass


@dataclass
class Climb:
    """A run from one start. `top` is its latest model, and the history never falls but for rounding or smoothing."""

    design: Design
    training: Data
    stopping: Stopping
    top: Evaluation
    report: Callable[[Climb], None] = _tell_nobody
    history: list[float] = field(default_factory=list)
    converged: bool = False
    unbounded: bool = False  # whether it stopped because a rate was on its way to infinity

    def run(self) -> Climb:
        """Go on from any history that there is."""
        try:
            return self._run()
        finally:  # whoever is told keeps this climb, and such a cycle would keep the data until the next collection
            self.report = _tell_nobody

    def _run(self) -> Climb:
        first = self.top
        while True:
            self.history = self.history or [float(self.top.log_likelihood[0])]
            self.report(self)
            try:
                self._climb()
                return self
            except _CollapseError as collapse:
                # The run was heading for an infinite density. It starts again with that state kept wide.
                widened = kept_wide(self.design, replace(first.models, levels=collapse.levels))
                self.top, self.history = evaluate(self.design, widened, self.training), []

    @property
    def _spent(self) -> bool:
        return len(self.history) > self.stopping.max_iterations or self.unbounded or self.converged

    def _has_run_away(self, models: Models, times: float = 1.0) -> bool:
        moves = self.training.context.moves
        return moves is not None and models.structures["driver"].excess(moves.points) > times

    def _small(self, gain: float) -> bool:
        return self.stopping.tolerance > 0 and gain < self.stopping.tolerance

    def _accept(self, evaluation: Evaluation) -> float:
        gain, self.top = float(evaluation.objective[0] - self.top.objective[0]), evaluation
        self.unbounded = self._has_run_away(evaluation.models)
        self.history.append(float(evaluation.log_likelihood[0]))
        self.report(self)
        return gain

    def _climb(self) -> None:
        design, stopping = self.design, self.stopping
        closed = not (design.stationary or design.can_overshoot) and all(
            map(lambda f, r: f.updates_exactly(r), self.top.models.families, design.rules, strict=True)
        )
        may_switch = stopping.method == "direct" or (stopping.method == "auto" and stopping.tolerance > 0)
        updates, gain, slow = 0, np.inf, stopping.method == "direct"
        stalls = 0  # ascents in a row that took no step, though updates still gained
        while not self._spent:
            if may_switch and slow:
                steps = len(self.history)
                self._ascend(keen=stalls > 0)
                updates, slow, stalls = 0, False, (stalls + 1) * (len(self.history) == steps)
                if self._spent:
                    return
            # EM has the last word: it also moves what the ascent holds, and it cannot stall away from an optimum.
            models = update(design, self.top, exact=True)
            if models.levels is not self.top.models.levels and (models.levels != self.top.models.levels).any():
                raise _CollapseError(models.levels)
            last = len(self.history) == stopping.max_iterations
            after = (
                rescored(design, models, self.training, self.top) if last else evaluate(design, models, self.training)
            )
            gain, before = self._accept(self._checked(after) if design.can_overshoot else after), gain
            if self._small(gain) or (stalls > 1 and self._small(gain - _ROUNDING * abs(self.history[-1]))):
                self.converged = True
                return
            updates += 1
            slow = stopping.method == "direct" or not closed or (updates >= stopping.patience and gain > 0.6 * before)

    def _checked(self, after: Evaluation) -> Evaluation:
        """Shorten an update until it does not lose."""
        top, full = self.top, after.models
        for share in 0.5 ** np.arange(1, 12):
            if after.objective[0] >= top.objective[0] - _ROUNDING * (1 + abs(top.objective[0])):
                return after
            after = evaluate(self.design, top.models.towards(full, share), self.training)
        return top

    def _ascend(self, *, keen: bool) -> None:
        design, levels = self.design, self.top.models.levels
        coordinates, latest, quiet = ModelCoordinates(design.holding_widths(self.top.models), self.top), self.top, 0

        def objective(z: Floats) -> tuple[float, Floats]:
            nonlocal latest
            models = coordinates.models_at(z)
            if z.any():
                for family, limits, level in zip(models.families, design.limits, levels[:, 0], strict=True):
                    if level.any() and (family.floored(limits, level)[1] & (level > 0)).any():
                        return -np.inf, z  # narrower than a state that is being kept wide may be
                if self._has_run_away(models, 3.0):
                    return -np.inf, z
                latest = evaluate(design, models, self.training)
            return float(latest.objective[0]), coordinates.gradient(z, latest)

        def go_on(_: Floats, gain: float) -> bool:
            nonlocal quiet
            if ((found := kept_wide(design, latest.models).levels) != levels).any():
                raise _CollapseError(found)
            quiet = quiet + 1 if self._small(self._accept(latest)) else 0
            return quiet < 2 and not self._spent

        ascend(objective, coordinates.size, float(self.top.objective[0]), go_on, keen=keen)


class _CollapseError(Exception):
    def __init__(self, levels: Floats) -> None:
        self.levels = levels
