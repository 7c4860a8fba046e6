"""Proportions."""

import numpy as np
import scipy

from markova.arrays import Array, Floats, Integers
from markova.data.support import Support
from markova.emissions.family import Family
from markova.emissions.special import (
    log_binomial,
    mean_and_variance,
)
from markova.parameters.domains import Positive, Probability
from markova.parameters.parameter_set import Parameters


class Beta(Family):
    """`Beta(mean=, concentration=)`. Its usual shapes are mean * concentration and (1 - mean) * concentration."""

    domains = {"mean": Probability(closed=False), "concentration": Positive()}
    support = Support("numbers above 0 and below 1 (wrap the family in ZeroInflated for exact zeros)", 0.0, 1.0)
    spread = ("concentration", -2)

    @property
    def _shapes(self) -> tuple[Floats, Floats]:
        return self.mean * self.concentration, (1 - self.mean) * self.concentration

    def straightened(self, x: Floats) -> Floats:
        return 2 * np.arcsin(np.sqrt(x))

    def log_density(self, x: Floats) -> Floats:
        (a, b), x = self._shapes, x[:, None]
        return log_binomial(a, b, x, 1 - x) + np.log(a * b / (a + b)) - np.log(x * (1 - x))

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        a, b = self._shapes
        return np.clip(rng.beta(a[states], b[states]), np.finfo(float).tiny, np.nextafter(1, 0))

    def estimate(self, x: Floats, weights: Floats) -> Parameters:
        mean, variance = mean_and_variance(x, weights)
        return {"mean": mean, "concentration": mean * (1 - mean) / variance - 1}

    def sufficient(self, x: Floats) -> Floats:
        return np.column_stack([np.log(x), np.log1p(-x), x, x**2])  # the last two are for `estimate`

    def cdf(self, x: Floats) -> Floats:
        return scipy.special.betainc(*self._shapes, np.clip(x, 0, 1)[:, None])

    def expectation(self) -> Floats:
        return self.mean

    def units(self) -> Parameters:
        return super().units() | {
            "mean": np.minimum((1 + self.concentration) ** -0.5, np.sqrt(self.mean * (1 - self.mean)))
        }
