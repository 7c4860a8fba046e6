"""Log-likelihoods that the caller has worked out."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from markova.arrays import Array, Floats, Integers
from markova.data.support import Support
from markova.emissions.family import Family
from markova.emissions.sample import Sample
from markova.errors import DataError, MarkovaError, RowLocator
from markova.kernels.terms import Table, Term
from markova.parameters.rules import Rules


class Precomputed(Family):
    """The data is steps x states log-likelihoods. -inf rules a state out, and a row of NaN is a missing step."""

    support = Support("log-likelihoods, which may be -inf but not +inf", high=np.finfo(float).max, closed=True)
    closed_form = sums_exactly = True
    is_exchangeable = False
    shape = None

    def encode(self, raw: Array, locate_row: RowLocator) -> Sample:
        sample = super().encode(raw, locate_row)
        if sample.missing:
            partial = np.isnan(sample.values).any(axis=1) & sample.observed
            if partial.any():
                location = locate_row(int(partial.argmax()))
                raise DataError(
                    f"Some log-likelihoods at {location} are NaN and some are not.",
                    remedy="Make the whole row NaN for a missing step, or use -inf to rule a state out.",
                    argument="data",
                    location=location,
                )
        return sample

    def terms(self, sample: Sample) -> list[Term]:
        values = np.where(sample.observed[:, None], sample.values, 0.0) if sample.missing else sample.values
        return [Table(values, learnt=False)]

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        raise MarkovaError("Precomputed has no distribution to draw observations from. Use a family such as Gaussian.")

    def statistics(self, sample: Sample, totals: list[Floats]) -> None:
        return None

    def weigh(self, sample: Sample, weights: Floats) -> None:
        return None

    def summed(self, many: Sequence[Any], shares: Sequence[float]) -> None:
        return None

    def neutral(self, sample: Sample, states: int) -> Self:
        return self

    def update(self, statistics: Any, rules: Rules) -> Self:
        return self
