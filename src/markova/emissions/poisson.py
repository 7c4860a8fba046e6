"""Counts."""

import numpy as np
import scipy

from markova.arrays import Array, Floats, Integers
from markova.data.support import COUNTS
from markova.emissions.family import Family
from markova.emissions.special import log_poisson
from markova.parameters.domains import NonNegative
from markova.parameters.parameter_set import Parameters


class Poisson(Family):
    """`Poisson(rate=)`: counts whose mean and variance are `rate`."""

    domains = {"rate": NonNegative()}
    support = COUNTS
    closed_form = True

    def log_density(self, x: Floats) -> Floats:
        return log_poisson(x[:, None], self.rate)

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        return rng.poisson(self.rate[states])

    def estimate(self, x: Floats, weights: Floats) -> Parameters:
        return {"rate": x @ weights}

    def cdf(self, x: Floats) -> Floats:
        return np.where(x[:, None] < 0, 0.0, scipy.special.pdtr(np.maximum(x[:, None], 0), self.rate))

    def expectation(self) -> Floats:
        return self.rate
