"""What a regression's next responses will be."""

from functools import cached_property

import numpy as np

from markova.arrays import Array, Floats
from markova.data.rows import Rows
from markova.emissions.equation import Equation
from markova.errors import DataError
from markova.inference.filtering import filtered
from markova.inference.problem import Problem
from markova.inference.sampling import posterior_paths

_PATHS, _BATCH = 20_000, 2**21


class Outlook:
    """For the last rows of one sequence, in which nothing is observed. `weights` are their states' probabilities.

    With lags, only the first has a distribution in closed form. The rest come from simulated futures, the same ones
    each time; but the mean of a Gaussian response is exact throughout.
    """

    def __init__(self, family: Equation, raw: Array, rows: Rows, problem: Problem, weights: Floats) -> None:
        self._family, self._problem, self._weights, count = family, problem, weights, len(weights)
        y, coming = family.read_responses(raw, rows.locate_row), rows.steps >= rows.count - count
        if (
            count
            and not np.isnan(weights).all()
            and np.isnan(y[rows.count - count - family.lags : rows.count - count]).any()
        ):
            raise DataError(
                f"A forecast goes on from the latest {family.lags} observations, and one of them is missing."
            )
        self._rows = family.laid_out(np.nan_to_num(y), rows, coming)[coming]
        #: How many steps have a closed form.
        self.known = min(count, 1) if family.lags else count

    def cdf(self, y: Floats) -> Floats:
        """At each of the `known` steps."""
        rows = self._rows[: self.known].copy()
        rows[:, : self._family.width] = y.reshape(len(y), self._family.width)
        return np.einsum("nk,nk...->n...", self._weights[: self.known], self._family.cdf(rows))

    @cached_property
    def futures(self) -> Floats:
        """The other steps, as (paths, steps) and any features."""
        family, steps, rng, found = self._family, len(self._rows), np.random.default_rng(0), []
        if steps == self.known:
            return np.empty((1, 0, *(family.shape or ())))
        for batch in np.array_split(np.arange(_PATHS), _PATHS * self._rows.size // _BATCH + 1):
            inner = posterior_paths(self._problem, len(batch), rng)[:, -steps:] % family.height
            rows = family.simulated(
                np.tile(self._rows, (len(batch), 1)), inner.ravel(), np.arange(inner.size) % steps == 0, rng
            )
            found.append(family.responses(rows).reshape(*inner.shape, *(family.shape or ()))[:, self.known :])
        return np.concatenate(found)

    @property
    def mean(self) -> Floats:
        family = self._family
        if family.lags and family.spread_name and len(self._rows):
            return self._carried_mean().reshape(-1, *(family.shape or ()))
        means = np.einsum("nk,nkd->nd", self._weights, family.link.mean(family.predictors(self._rows)))[: self.known]
        return np.concatenate([means.reshape(-1, *(family.shape or ())), self.futures.mean(axis=0)])

    def _carried_mean(self) -> Floats:
        """Carry forward, for each inner state, its probability times the row expected in it."""
        family, chain, first = self._family, self._problem.chain, self._problem.sequences.rows - len(self._rows)
        shares, matrix = np.maximum(filtered(self._problem, inner=True)[first:], 0.0), chain.matrix
        slopes, width = family.slopes[np.arange(chain.states) % family.height], family.width
        lags, means = shares[0][:, None] * self._rows[0, family.lagged], []
        for step, row in enumerate(self._rows):
            expected = shares[step][:, None] * row
            expected[:, family.lagged] = lags
            y = (slopes @ expected[:, width:, None])[..., 0]
            means.append(y.sum(axis=0))
            moves, latest = np.exp(chain.move_logs(np.array([first + step]))[0]), np.hstack([y, lags[:, :-width]])
            lags = np.zeros_like(lags)
            np.add.at(lags, matrix.target, latest[matrix.source] * moves[:, None])
        return np.array(means)
