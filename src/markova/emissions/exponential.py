"""Waiting times with no memory."""

from typing import Any

import numpy as np

from markova.arrays import Array, Floats, Integers
from markova.data.support import Support
from markova.emissions.family import Family
from markova.parameters.domains import Positive
from markova.parameters.parameter_set import Parameters


class Exponential(Family):
    """`Exponential(rate=)`, with mean 1 / rate."""

    domains = {"rate": Positive()}
    support = Support("finite numbers of 0 or more", 0.0, float(np.finfo(float).max), closed=True)
    closed_form = True
    spread = ("rate", -1)

    def log_density(self, x: Floats) -> Floats:
        return np.log(self.rate) - x[:, None] * self.rate

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        return rng.standard_exponential(len(states)) / self.rate[states]

    def estimate(self, x: Floats, weights: Floats) -> Parameters:
        return {"rate": 1 / (x @ weights)}

    def limits(self, sample: Any) -> Any:
        return super().limits(sample) if (sample.values == 0).any() else None  # it can only close in on zero

    def sufficient(self, x: Floats) -> Floats:
        return x[:, None]

    def cdf(self, x: Floats) -> Floats:
        return -np.expm1(-np.maximum(x, 0)[:, None] * self.rate)

    def expectation(self) -> Floats:
        return 1 / self.rate
