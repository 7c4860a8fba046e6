"""Positive measurements whose logs are Gaussian."""

import numpy as np
import scipy

from markova.arrays import Array, Floats, Integers
from markova.data.support import POSITIVE_NUMBERS
from markova.emissions.family import Family
from markova.emissions.special import (
    LOG_ROOT_TWO_PI,
    mean_and_variance,
)
from markova.parameters.domains import Positive, Real
from markova.parameters.parameter_set import Parameters


class LogNormal(Family):
    """`LogNormal(log_mean=, log_sd=)`: the mean and standard deviation of the logs."""

    domains = {"log_mean": Real(unit="log_sd"), "log_sd": Positive()}
    support = POSITIVE_NUMBERS
    closed_form = True
    spread = ("log_sd", 1)

    def straightened(self, x: Floats) -> Floats:
        return np.log(x)

    def log_density(self, x: Floats) -> Floats:
        logs = np.log(x)[:, None]
        return -0.5 * ((logs - self.log_mean) / self.log_sd) ** 2 - logs - (np.log(self.log_sd) + LOG_ROOT_TWO_PI)

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        return rng.lognormal(self.log_mean[states], self.log_sd[states])

    def estimate(self, x: Floats, weights: Floats) -> Parameters:
        mean, variance = mean_and_variance(np.log(x), weights)
        return {"log_mean": mean, "log_sd": np.sqrt(variance)}

    def sufficient(self, x: Floats) -> Floats:
        return (np.log(x) - np.log(x[0]))[:, None] ** [1, 2]

    def cdf(self, x: Floats) -> Floats:
        return scipy.special.ndtr((np.log(np.maximum(x, 0))[:, None] - self.log_mean) / self.log_sd)

    def expectation(self) -> Floats:
        return np.exp(self.log_mean + self.log_sd**2 / 2)
