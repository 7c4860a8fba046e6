"""Measurements with heavy tails, such as market returns."""

from typing import Any, Self

import numpy as np
import scipy

from markova.arrays import Array, Floats, Integers
from markova.emissions.family import Family
from markova.emissions.special import (
    LOG_ROOT_TWO_PI,
    mean_and_variance,
    stirling_error,
)
from markova.parameters.domains import Positive, Real, Shape
from markova.parameters.parameter_set import Parameters


class StudentT(Family):
    """`StudentT(mean=, scale=, df=)`. At df <= 1, `mean` is only the centre. A huge df makes it a Gaussian."""

    domains = {"mean": Real(unit="scale"), "scale": Positive(), "df": Shape()}
    spread = ("scale", 1)

    def log_density(self, x: Floats) -> Floats:
        return _standard_logs(np.square((x[:, None] - self.mean) / self.scale), self.df) - np.log(self.scale)

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        return self.mean[states] + self.scale[states] * rng.standard_t(self.df[states])

    def estimate(self, x: Floats, weights: Floats) -> Parameters:
        """One round of reweighting, in which far points count for less, and one Newton step in log df."""
        if self.missing_parameters():
            middle = np.median(x)
            typical = np.median(np.abs(x[x != middle] - middle)) if (x != middle).any() else 1.0
            return {
                name: np.full(weights.shape[1], value)
                for name, value in zip(self.domains, (middle, typical, 8.0), strict=True)
            }
        trusted = weights * (self.df + 1) / (self.df + np.square((x[:, None] - self.mean) / self.scale))
        mean, variance = mean_and_variance(x, trusted / trusted.sum(axis=0))
        squares = np.square(x[:, None] - mean) / variance
        tried = np.clip(self.df, 1.5, 100.0) * np.array([[0.75], [1.0], [1 / 0.75]])
        worth = [np.einsum("nk,nk->k", weights, _standard_logs(squares, df)) for df in tried]
        bend = np.minimum(worth[0] - 2 * worth[1] + worth[2], -1e-12)
        return {
            "mean": mean,
            "scale": np.sqrt(variance),
            "df": tried[1] * 0.75 ** np.clip((worth[2] - worth[0]) / (2 * bend), -1, 1),
        }

    def started(self, sample: Any, weights: Floats, rules: Any, rng: np.random.Generator) -> Self:
        family, statistics = self, self.weigh(sample, weights)
        for _ in range(4):  # each round only goes part of the way
            family = family.update(statistics, rules)
        return family

    def cdf(self, x: Floats) -> Floats:
        return scipy.special.stdtr(self.df, (x[:, None] - self.mean) / self.scale)

    def expectation(self) -> Floats:
        return self.mean


def _standard_logs(squares: Floats, df: Floats) -> Floats:
    half = df / 2  # the ratio of gamma functions, in a form that stays exact as df grows
    peak = stirling_error(half + 0.5) - stirling_error(half) + half * np.log1p(1 / df) - 0.5 - LOG_ROOT_TWO_PI
    return peak - (half + 0.5) * np.log1p(squares / df)
