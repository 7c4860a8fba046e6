"""Correlated Gaussians on rows of which only some features were observed."""

from collections.abc import Iterator

import numpy as np

from markova.arrays import Floats
from markova.emissions.special import LOG_ROOT_TWO_PI

_CHUNK = 2**20  # entries of the matrices that are held at once


def _conditioned(x: Floats, mean: Floats, covariance: Floats) -> Iterator[tuple[slice, Floats, Floats, Floats]]:
    """For chunks of rows: the observed deviations, the matrix that whitens them, and the log of the peak density."""
    states, features = mean.shape
    size = max(1, _CHUNK // (states * features**2))
    for start in range(0, len(x), size):
        rows = slice(start, start + size)
        seen = ~np.isnan(x[rows])
        keys = np.packbits(seen, axis=1)
        _, firsts, which = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True)
        both = (seen[firsts, :, None] & seen[firsts, None, :])[:, None]
        root = np.linalg.cholesky(np.where(both, covariance, np.eye(features)))
        peak = -np.log(np.diagonal(root, axis1=2, axis2=3)).sum(axis=2) - LOG_ROOT_TWO_PI * seen[firsts].sum(1)[:, None]
        whitener = np.where(both, np.linalg.inv(root), 0.0)
        yield rows, np.where(seen[:, None], x[rows, None] - mean, 0.0), whitener[which], peak[which]


def marginal_logs(x: Floats, mean: Floats, covariance: Floats) -> Floats:
    """The log density of each row's observed features, as (rows, states)."""
    logs = np.empty((len(x), len(mean)))
    for rows, deviation, whitener, peak in _conditioned(x, mean, covariance):
        logs[rows] = peak - 0.5 * np.square(whitener @ deviation[..., None]).sum(axis=(2, 3))
    return logs


def expected_moments(
    x: Floats, weights: Floats, mean: Floats, covariance: Floats, centre: Floats
) -> tuple[Floats, Floats]:
    """Weighted sums of the deviations from `centre` and of their products, expected given what was observed."""
    first, second = np.zeros_like(mean), np.zeros_like(covariance)
    for rows, deviation, whitener, _ in _conditioned(x, mean, covariance):
        reach = whitener @ covariance
        filled = (reach * (whitener @ deviation[..., None])).sum(axis=2) + (mean - centre)
        unexplained = covariance - reach.swapaxes(2, 3) @ reach
        first += np.einsum("nk,nkf->kf", weights[rows], filled)
        second += np.einsum("nk,nkfg->kfg", weights[rows], filled[..., None] * filled[..., None, :] + unexplained)
    return first, second
