"""Counts in several categories at each step."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from markova.arrays import Array, Floats, Integers, ratio
from markova.data.support import COUNTS
from markova.emissions.family import Family
from markova.emissions.special import (
    deviance,
    log_peak,
)
from markova.errors import DataError, MarkovaError
from markova.parameters.domains import Simplex
from markova.parameters.parameter_set import Parameters
from markova.parameters.rules import Rules
from markova.validation import require_integer


class Multinomial(Family):
    """`Multinomial(probabilities=)`, as (states, categories). Each row of the data has its own total.

    A missing count drops out: the row is scored on how its other counts divide. `trials` is needed only to draw
    samples and give means.
    """

    domains = {"probabilities": Simplex()}
    support = COUNTS
    closed_form = True

    def __init__(self, probabilities: Any = None, trials: int | None = None, *, shared: Iterable[str] = ()) -> None:
        super().__init__(probabilities, shared=shared)
        self.trials = None if trials is None else require_integer(trials, "trials", minimum=1)
        self.shape = None if probabilities is None else self.probabilities.shape[1:]

    def options(self) -> dict[str, Any]:
        return {} if self.trials is None else {"trials": self.trials}

    def prepared(self, raw: Array) -> Self:
        if raw.ndim != 2 or raw.shape[1] < 2:
            raise DataError("Multinomial takes two or more counts at each step. For symbols, use Categorical.")
        return super().prepared(raw)

    def log_density(self, x: Floats) -> Floats:
        counts, seen = np.nan_to_num(x), (x == x) @ self.probabilities.T
        total = counts.sum(axis=1, keepdims=True)
        logs = log_peak(counts).sum(axis=1, keepdims=True) - log_peak(total) + np.zeros_like(seen)
        for column, shares in zip(x.T[:, :, None], self.probabilities.T, strict=True):
            logs -= np.where(column == column, deviance(np.nan_to_num(column), total * ratio(shares, seen)), 0.0)
        return logs

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        if self.trials is None:
            raise MarkovaError("To draw samples, Multinomial needs the total of each row: give it trials=.")
        return rng.multinomial(self.trials, self.probabilities[states])

    def redraw(self, x: Array, states: Integers, rng: np.random.Generator) -> Array:
        shares = self.probabilities[states] * (x == x)
        return rng.multinomial(np.nansum(x, axis=1).astype(np.int64), ratio(shares, shares.sum(axis=1, keepdims=True)))

    def estimate(self, x: Floats, weights: Floats) -> Parameters:
        counts = weights.T @ np.nan_to_num(x) + 1  # only a neutral start, so no category may be ruled out
        return {"probabilities": counts / counts.sum(axis=1, keepdims=True)}

    def sufficient(self, x: Floats) -> Floats:
        """With missing counts, these hold for the present probabilities."""
        gaps = np.isnan(x)
        if not gaps.any():
            return x
        scale = ratio(np.nansum(x, axis=1, keepdims=True), ~gaps @ self.probabilities.T)
        return np.hstack([np.nan_to_num(x), (scale[:, :, None] * gaps[:, None]).reshape(len(x), -1)])

    def update(self, statistics: Any, rules: Rules) -> Self:
        counts = self.gradient(statistics)["probabilities"]
        return self.with_parameters({"probabilities": rules.proportions("probabilities", counts, self.probabilities)})

    def gradient(self, statistics: Any) -> Parameters:
        """The counts, with each missing one as the present probabilities expect it."""
        x, weights = statistics
        scale = ratio(np.nansum(x, axis=1, keepdims=True), (x == x) @ self.probabilities.T)
        return {"probabilities": weights.T @ np.nan_to_num(x) + (weights * scale).T @ np.isnan(x) * self.probabilities}

    def expectation(self) -> Floats | None:
        return None if self.trials is None else self.trials * self.probabilities
