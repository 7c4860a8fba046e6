"""Pieces of log densities that keep their digits when counts or shapes are huge (after Loader, 2000)."""

import numpy as np
import scipy

from markova.arrays import Floats

LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))


def stirling_error(n: Floats) -> Floats:
    """log(n!) - log(sqrt(2 pi n) (n / e) ** n), for n above 0."""
    small, inverse = np.minimum(n, 16.0), 1 / np.maximum(n, 16.0)
    direct = scipy.special.gammaln(small + 1) - (small + 0.5) * np.log(small) + small - LOG_ROOT_TWO_PI
    series = inverse * np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], inverse**2)
    return np.where(n < 16, direct, series)


def deviance(x: Floats, mean: Floats, difference: Floats | None = None) -> Floats:
    """x log(x / mean) + mean - x. Pass `difference` where x - mean is known better than by subtracting."""
    difference = x - mean if difference is None else difference
    with np.errstate(all="ignore"):
        result = scipy.special.rel_entr(x, mean) - difference
        if np.max(x, initial=0) > 100:  # below this the cancellation costs no digit that matters
            v = difference / (x + mean)
            series = difference * v + 2 * x * v**3 * np.polyval(1 / np.arange(17, 1, -2), v * v)
            result = np.where(np.abs(v) < 0.1, series, result)
    return result


def log_peak(n: Floats) -> Floats:
    """log(n ** n exp(-n) / n!): the log-probability that a Poisson count equals its mean n."""
    positive = np.where(n > 0, n, 1.0)
    return np.where(n > 0, -stirling_error(positive) - 0.5 * np.log(positive) - LOG_ROOT_TWO_PI, 0.0)


def log_binomial(x: Floats, y: Floats, p: Floats, q: Floats) -> Floats:
    """log((x + y)! / (x! y!) p ** x q ** y), for any real x and y of 0 or more, where p + q = 1."""
    n, excess = x + y, x * q - y * p
    return log_poisson(x, n * p, excess) + log_poisson(y, n * q, -excess) - log_peak(n)


def mean_and_variance(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each column of weights that sum to 1."""
    mean = x[0] + (x - x[0]) @ weights
    return mean, np.einsum("nk,nk->k", weights, np.square(x[:, None] - mean))


def log_poisson(x: Floats, mean: Floats, difference: Floats | None = None) -> Floats:
    """log(mean ** x exp(-mean) / x!), for any real x of 0 or more."""
    return log_peak(x) - deviance(x, mean, difference)
