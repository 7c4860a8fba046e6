"""Counts that vary more than a Poisson's."""

import numpy as np
import scipy

from markova.arrays import Array, Floats, Integers
from markova.data.support import COUNTS
from markova.emissions.family import Family
from markova.emissions.special import (
    log_binomial,
    mean_and_variance,
)
from markova.parameters.domains import NonNegative, Shape
from markova.parameters.parameter_set import Parameters


class NegativeBinomial(Family):
    """`NegativeBinomial(mean=, size=)`, with variance mean + mean ** 2 / size. A huge size makes it a Poisson."""

    domains = {"mean": NonNegative(), "size": Shape()}
    support = COUNTS

    def log_density(self, x: Floats) -> Floats:
        x, total = x[:, None], self.mean + self.size
        return log_binomial(x, self.size, self.mean / total, self.size / total) - np.log1p(x / self.size)

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        return rng.poisson(rng.gamma(self.size[states], (self.mean / self.size)[states]))

    def estimate(self, x: Floats, weights: Floats) -> Parameters:
        mean, variance = mean_and_variance(x, weights)
        return {"mean": np.maximum(mean, 0.0), "size": mean**2 / np.maximum(variance - mean, 0.01 * mean)}

    def cdf(self, x: Floats) -> Floats:
        k = np.floor(x)[:, None]
        return np.where(
            k < 0, 0.0, scipy.special.betaincc(np.maximum(k, 0) + 1, self.size, self.mean / (self.mean + self.size))
        )

    def expectation(self) -> Floats:
        return self.mean

    def units(self) -> Parameters:
        return {"mean": np.sqrt(1 + self.mean / self.size), "size": np.sqrt(1 / (1 + self.mean) + 1 / self.size)}
