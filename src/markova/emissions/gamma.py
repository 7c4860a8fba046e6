"""Positive, skewed measurements, such as an animal's step lengths."""

import numpy as np
import scipy

from markova.arrays import Array, Floats, Integers
from markova.data.support import POSITIVE_NUMBERS
from markova.emissions.family import Family
from markova.emissions.special import (
    log_peak,
)
from markova.parameters.domains import Positive
from markova.parameters.parameter_set import Parameters


class Gamma(Family):
    """`Gamma(mean=, sd=)`. Its shape is (mean / sd) ** 2."""

    domains = {"mean": Positive(), "sd": Positive()}
    support = POSITIVE_NUMBERS
    closed_form = True
    spread = ("sd", 1)

    @property
    def _shape(self) -> Floats:
        return (self.mean / self.sd) ** 2

    def log_density(self, x: Floats) -> Floats:
        return log_peak(self._shape) + np.log(self._shape) - np.log(x)[:, None] - self._shape * _excess(x, self.mean)

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        draws = rng.gamma(self._shape[states], (self.mean / self._shape)[states])
        return np.maximum(draws, np.finfo(float).tiny)  # a small shape can underflow to 0, which it cannot emit

    def estimate(self, x: Floats, weights: Floats) -> Parameters:
        """The shape k solves log k - digamma k = s. Newton's method in 1 / k, from a close first guess."""
        mean = x @ weights
        s = np.maximum(np.einsum("nk,nk->k", weights, _excess(x, mean)), 1e-200)
        shape = (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)
        for _ in range(4):
            step = (np.log(shape) - scipy.special.digamma(shape) - s) / (
                shape - shape**2 * scipy.special.zeta(2, shape)
            )
            shape = np.where(shape < 1e4, 1 / (1 / shape + step), shape)  # above that, the guess is the more exact
        return {"mean": mean, "sd": mean / np.sqrt(shape)}

    def sufficient(self, x: Floats) -> Floats:
        return np.column_stack([x - x[0], _excess(x, x[:1])])

    def cdf(self, x: Floats) -> Floats:
        return scipy.special.gammainc(self._shape, np.maximum(x, 0)[:, None] * (self._shape / self.mean))

    def expectation(self) -> Floats:
        return self.mean

    def units(self) -> Parameters:
        return super().units() | {"mean": np.minimum(self.sd / self.mean, 1.0)}


def _excess(x: Floats, mean: Floats) -> Floats:
    """r - 1 - log r for r = x / mean, which is all of x that the shape multiplies."""
    over = (x[:, None] - mean) / mean
    return over - np.where(over > -0.5, np.log1p(over), np.log(x)[:, None] - np.log(mean))
