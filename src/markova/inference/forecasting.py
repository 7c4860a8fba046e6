"""What comes next."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from markova.arrays import Floats, frozen
from markova.data.parameters import as_floats
from markova.emissions.columns import Emissions
from markova.emissions.family import Family
from markova.errors import MarkovaError
from markova.inference.outlook import Outlook
from markova.parameters.parameter_set import show
from markova.transitions.matrix import Matrix


def pushed(matrix: Matrix, first: Floats, steps: int) -> Floats:
    """The distribution of the state at each of the next steps, given that the sequence lasts that long."""
    table, weights = np.empty((steps, matrix.size)), first
    for t in range(steps):
        if not (total := weights.sum()) > 0:
            raise MarkovaError(f"The sequence is certain to stop within {t} more steps. Forecast fewer.")
        table[t] = weights / total
        weights = matrix.push(table[t])
    return table


class Forecast:
    """The distribution of the next steps, one a row, given that the sequence lasts that long.

    With named columns, the observations' properties are dicts by column, of those that have the property. They are
    given that the state is not one that a value marks.
    """

    def __init__(
        self, inner: Floats, states: int, emissions: Emissions, outlooks: Sequence[Outlook | None] = ()
    ) -> None:
        self.state_probabilities = frozen(inner.reshape(len(inner), inner.shape[1] // states, states).sum(axis=1))
        self._emissions, self._outlooks = emissions, outlooks or [None] * len(emissions.families)

    def __repr__(self) -> str:
        return f"Forecast(state_probabilities={show(self.state_probabilities)})"

    def _weights(self, family: Family) -> Floats:
        return self._emissions.weights_for(family, self.state_probabilities)

    def _each(self, answer: Callable[[Family, Outlook | None], Any], refusal: str) -> Any:
        answers = self._emissions.by_key(list(map(answer, self._emissions.families, self._outlooks, strict=True)))
        if isinstance(answers, dict):
            answers = {key: value for key, value in answers.items() if value is not None} or None
        if answers is None:
            raise MarkovaError(refusal)
        return answers

    @property
    def symbol_probabilities(self) -> Any:
        """P(symbol at each step), as (steps, symbols)."""
        return self._each(
            lambda family, _: (
                self._weights(family) @ family.probabilities if getattr(family, "symbols", None) else None
            ),
            "Only Categorical has symbols. Use .mean or .quantile(q) for numbers.",
        )

    @property
    def mean(self) -> Any:
        """The expected observation at each step."""

        def mean(family: Family, outlook: Outlook | None) -> Floats | None:
            means = family.expectation()
            return outlook.mean if outlook else None if means is None else self._weights(family) @ means

        return self._each(
            mean,
            "These observations have no mean. Use .symbol_probabilities or .state_probabilities.",
        )

    def quantile(self, q: Any) -> Any:
        """The least x with P(observation <= x) >= q at each step, for each feature. Several q add a last axis."""
        levels = as_floats(q, "A quantile's level")
        if not levels.size or not ((levels > 0) & (levels < 1)).all():
            raise MarkovaError(f"A quantile's level must be above 0 and below 1, not {q!r}.")

        def quantiles(family: Family, outlook: Outlook | None) -> Floats | None:
            if not family.has_cdf:
                return None
            if outlook is None:
                weights = self._weights(family)
                found = [_invert(family, len(weights), partial(_mixed, family, weights), q) for q in levels.flat]
            else:
                later = np.quantile(outlook.futures, levels.ravel(), axis=0, method="inverted_cdf")
                firsts = (_invert(family, outlook.known, outlook.cdf, level) for level in levels.flat)
                found = list(map(np.concatenate, zip(firsts, later, strict=True)))
            return np.stack(found, axis=-1).reshape(found[0].shape + levels.shape)

        return self._each(quantiles, "These observations have no order, so no quantiles. Use .symbol_probabilities.")


def _mixed(family: Family, weights: Floats, x: Floats) -> Floats:
    return np.einsum("nk,nk...->n...", weights, family.cdf(x))


def _invert(family: Family, steps: int, cdf: Callable[[Floats], Floats], level: float) -> Floats:
    """Bisect over the floats themselves, which needs no bracket and no scale, and lands exactly on a whole count."""
    shape = (steps, *(family.shape or ()))
    bounds = np.clip([family.support.low, family.support.high], -1e300, 1e300)

    def flip(bits: Any) -> Any:  # between a float's bits and an integer that sorts as the float does
        return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)

    low, high = (np.full(shape, end) for end in flip(bounds.view(np.int64)))
    while (low < high).any():
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        with np.errstate(all="ignore"):
            reached = cdf(flip(middle).view(float)) >= level
        low, high = np.where(reached, low, np.minimum(middle + 1, high)), np.where(reached, middle, high)
    return flip(high).view(float)
