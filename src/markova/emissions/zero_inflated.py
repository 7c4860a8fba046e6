"""Any family, with extra exact zeros."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers, log, ratio
from markova.emissions.compound import Compound, Divided
from markova.emissions.family import Family
from markova.emissions.sample import Sample
from markova.emissions.statistics import Weighted
from markova.errors import DataError, ModelError
from markova.parameters.domains import Probability
from markova.parameters.parameter_set import show
from markova.parameters.rules import Rules


def _zeros(x: Array) -> Booleans:
    return (np.nan_to_num(x) == 0).reshape(len(x), int(np.prod(x.shape[1:]))).all(axis=1)


class ZeroInflated(Compound):
    """`ZeroInflated(family, zero=)`: exactly 0 with probability `zero`, and otherwise a draw from the family.

    A family of counts has zeros of its own as well. With several features, a zero is a row of zeros.
    """

    own = "zero"

    def __init__(self, family: Any, zero: Any = None, *, shared: Iterable[str] = ()) -> None:
        self._assemble(Probability(), zero, shared, [family], [""])
        if hasattr(family, "symbols"):
            raise ModelError(
                "Categorical gives each symbol, 0 included, a probability of its own. Use it without ZeroInflated."
            )
        self.support = replace(family.support, and_zero=True)

    @property
    def family(self) -> Family:
        return self.parts[0]

    @property
    def has_hidden_parts(self) -> bool:  # type: ignore[override]
        return self.family.has_hidden_parts

    def __repr__(self) -> str:
        return f"ZeroInflated({self.family!r}" + (")" if self.zero is None else f", zero={show(self.zero)})")

    def log_density(self, x: Floats) -> Floats:
        zeros, logs = _zeros(x), np.full((len(x), len(self.zero)), -np.inf)
        drawn = slice(None) if self.support.whole else ~zeros
        logs[drawn] = self.family.log_density(x[drawn]) + log(1 - self.zero)
        logs[zeros] = np.logaddexp(logs[zeros], log(self.zero))
        return logs

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        draws = self.family.sample(states, rng)
        draws[rng.random(len(states)) < self.zero[states]] = 0
        return draws

    def _mixed(self, at_zero: Array, others: Floats) -> Floats:
        zero = self.zero.reshape(-1, *[1] * (others.ndim - 2))
        return zero * at_zero[:, None] + (1 - zero) * others

    def cdf(self, x: Floats) -> Floats:
        return self._mixed(x >= 0, self.family.cdf(x))

    def atom(self, x: Floats) -> Floats:
        return self._mixed(x == 0, self.family.atom(x))

    def expectation(self) -> Floats | None:
        mean = self.family.expectation()
        return None if mean is None else (mean.T * (1 - self.zero)).T

    def compute_resultants(self) -> Array | None:
        resultants = self.family.compute_resultants()
        return None if resultants is None else self.zero + (1 - self.zero) * resultants

    def _rest(self, sample: Sample) -> Booleans:
        """The rows that the family is learnt from. If all are zeros, there is nothing to say what it would emit."""
        rows = sample.observed & (self.support.whole | ~_zeros(sample.values))
        if not rows.any() and self.family.missing_parameters():
            raise DataError(
                "Every value is zero, so the family inside ZeroInflated cannot be learnt. Leave the column out."
            )
        return rows

    def limits(self, sample: Sample) -> Any:
        return [self.family.limits(sample.take(self._rest(sample)))]

    def neutral(self, sample: Sample, states: int) -> Self:
        return self._with_parts([self.family.neutral(sample.take(self._rest(sample)), states)], np.full(states, 0.2))

    def started(self, sample: Sample, weights: Floats, rules: Rules, rng: np.random.Generator) -> Self:
        rows, zeros = self._rest(sample), _zeros(sample.values) & sample.observed
        family = self.family.started(sample.take(rows), weights[rows], self._part_rules(rules)[0], rng)
        counts = np.column_stack(
            [zeros @ weights * (0.5 if self.support.whole else 1.0), (sample.observed & ~zeros) @ weights]
        )
        return self._with_parts([family], self._own_update(counts, rules))

    def _divide(self, statistics: Weighted) -> Divided:
        (points, weights), zeros = statistics, _zeros(statistics.points)
        if self.support.whole:
            with np.errstate(all="ignore"):
                own = (1 - self.zero) * np.exp(self.family.log_density(points[zeros]))
            inflated, drawn = weights[zeros] * ratio(self.zero, self.zero + own), weights.copy()
            drawn[zeros] *= ratio(own, self.zero + own)
        else:
            inflated, points, drawn = weights[zeros], points[~zeros], weights[~zeros]
        counts = np.column_stack([inflated.sum(axis=0), drawn.sum(axis=0)])
        return Divided(counts, [self.family.weigh(Sample.of(points), drawn)])

    def _own_logs(self) -> Floats:
        return log(np.column_stack([self.zero, 1 - self.zero]))

    def _own_update(self, counts: Floats, rules: Rules) -> Floats:
        return rules.average("zero", counts[:, 0], counts.sum(axis=1), self.zero)

    def _own_gradient(self, counts: Floats) -> Floats:
        return ratio(counts[:, 0], self.zero) - ratio(counts[:, 1], 1 - self.zero)
