"""Successes in a fixed number of trials."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy

from markova.arrays import Array, Floats, Integers
from markova.data.support import Support
from markova.emissions.family import Family
from markova.emissions.special import (
    log_binomial,
)
from markova.errors import ModelError
from markova.parameters.domains import Probability
from markova.parameters.parameter_set import Parameters
from markova.validation import require_integer


class Binomial(Family):
    """`Binomial(probability=, trials=)`. Where the trials vary by step, use `Multinomial` on successes and failures."""

    domains = {"probability": Probability()}
    closed_form = True

    def __init__(self, probability: Any = None, trials: int | None = None, *, shared: Iterable[str] = ()) -> None:
        if trials is None:
            raise ModelError("Binomial needs its number of trials, as in Binomial(trials=10).")
        self.trials = require_integer(trials, "trials", minimum=1)
        self.support = Support(f"whole numbers from 0 to {self.trials}", 0, self.trials, whole=True, closed=True)
        super().__init__(probability, shared=shared)

    def options(self) -> dict[str, Any]:
        return {"trials": self.trials}

    def log_density(self, x: Floats) -> Floats:
        return log_binomial(x[:, None], self.trials - x[:, None], self.probability, 1 - self.probability)

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        return rng.binomial(self.trials, self.probability[states])

    def estimate(self, x: Floats, weights: Floats) -> Parameters:
        return {"probability": np.minimum(x @ weights / self.trials, 1.0)}

    def cdf(self, x: Floats) -> Floats:
        k = np.floor(x)[:, None]
        inside = scipy.special.betaincc(np.maximum(k, 0) + 1, np.maximum(self.trials - k, 1), self.probability)
        return np.where(k < 0, 0.0, np.where(k >= self.trials, 1.0, inside))

    def expectation(self) -> Floats:
        return self.trials * self.probability

    def units(self) -> Parameters:
        return {"probability": np.full_like(self.probability, self.trials**-0.5)}


class Bernoulli(Binomial):
    """`Bernoulli(probability=)`: 1 or True with that probability, and otherwise 0 or False."""

    def __init__(self, probability: Any = None, *, shared: Iterable[str] = ()) -> None:
        super().__init__(probability, 1, shared=shared)

    def options(self) -> dict[str, Any]:
        return {}
