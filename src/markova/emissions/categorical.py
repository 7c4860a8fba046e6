"""Symbols from a finite set."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers, log
from markova.data.arrays import ObservationSpec
from markova.data.labels import LabelEncoder, distinct
from markova.data.parameters import labels_of
from markova.emissions.family import Family
from markova.emissions.sample import Sample, Symbols
from markova.emissions.statistics import Weighted, pooled
from markova.errors import ModelError, RowLocator
from markova.kernels.terms import Table, Term
from markova.parameters.domains import Simplex
from markova.parameters.parameter_set import Parameters
from markova.parameters.rules import Rules
from markova.validation import require_number

POOL = "<unknown>"


class Categorical(Family):
    """`probabilities[state, symbol]`. Without `symbols`, they are 0, 1, 2 and so on.

    In a fit, `probabilities` may be a Boolean mask of what each state can emit. `smoothing` is added to every count,
    and `unknown="pool"` adds a last symbol, "<unknown>", that stands for all that training never saw.
    """

    domains = {"probabilities": Simplex()}
    closed_form = sums_exactly = True

    def __init__(
        self,
        probabilities: Any = None,
        symbols: Iterable[Hashable] | None = None,
        *,
        smoothing: float = 0.0,
        unknown: str = "error",
        shared: Iterable[str] = (),
    ) -> None:
        if labels := labels_of(probabilities, 1):
            symbols = labels if symbols is None else list(symbols)
            probabilities = probabilities[symbols] if set(symbols) == set(labels) else probabilities
        self._allowed = _mask(probabilities)
        super().__init__(probabilities if self._allowed is None else None, shared=shared)
        if unknown not in ("error", "pool"):
            raise ModelError(f"unknown must be 'error' or 'pool', not {unknown!r}.")
        self.smoothing, self.unknown = require_number(smoothing, "smoothing"), unknown
        if not 0 <= self.smoothing < np.inf:
            raise ModelError(f"Categorical smoothing is a count to add, so it must be 0 or more, not {smoothing}.")
        columns = None if probabilities is None else np.shape(probabilities)[1]
        if symbols is None and columns is not None:
            symbols = range(columns - (unknown == "pool"))
        self.names = None if symbols is None else self._named(symbols)
        if self.names is not None and columns not in (None, len(self.names)):
            raise ModelError(
                f"Categorical has {len(self.names)} symbols, but probabilities has {columns} columns. It needs a row "
                "for each state and a column for each symbol" + (f", with {POOL!r} last." if unknown == "pool" else ".")
            )

    def _named(self, symbols: Iterable[Hashable]) -> LabelEncoder:
        names = LabelEncoder(symbols, "symbol")
        if self.unknown == "pool":
            return LabelEncoder(names if names.names[-1:] == (POOL,) else [*names, POOL], "symbol", pooled=True)
        return names

    @property
    def n_states(self) -> int | None:
        return super().n_states or (None if self._allowed is None else len(self._allowed))

    def of_states(self, states: Integers) -> Self:
        family = super().of_states(states)
        return family if self._allowed is None else family.changed(_allowed=self._allowed[states])

    @property
    def symbols(self) -> tuple[Any, ...] | None:
        return None if self.names is None else self.names.names

    def options(self) -> dict[str, Any]:
        options = {"symbols": list(self.symbols or ()), "smoothing": self.smoothing}
        return {k: v for k, v in options.items() if v} | ({"unknown": "pool"} if self.unknown == "pool" else {})

    def get_observation_spec(self) -> ObservationSpec:
        return ObservationSpec((), "symbols" if self.names is None else self.names)

    def encode(self, raw: Array, locate_row: RowLocator) -> Sample:
        assert self.names is not None
        return Symbols(self.names.encode(self.shaped(raw), locate_row), len(self.names))

    @cached_property
    def _tables(self) -> tuple[Floats, Floats]:
        linear = np.ones((self.probabilities.shape[1] + 1, len(self.probabilities)))
        linear[:-1] = self.probabilities.T
        return log(linear), linear

    def log_density(self, x: Floats) -> Floats:
        return self._tables[0][x.astype(np.intp)]

    def terms(self, sample: Sample) -> list[Term]:
        return [Table(self._tables[0], sample.codes, self._tables[1])]

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        return draw_columns(self.probabilities, states, rng)

    def spelt(self, draws: Array) -> Array:
        symbols = self.symbols or ()
        alike = set(map(type, symbols)) in ({int}, {str}, {float}, {bool})
        return (np.array(symbols) if alike else np.fromiter(symbols, object, len(symbols)))[draws]

    def expectation(self) -> Floats | None:
        symbols = self.symbols or ()
        return self.probabilities @ symbols if all(isinstance(s, int | float) for s in symbols) else None

    def prepared(self, raw: Array) -> Self:
        return self if self.names is not None else self.changed(names=self._named(distinct(self.shaped(raw), "symbol")))

    def neutral(self, sample: Sample, states: int) -> Self:
        ways = np.ones((states, len(sample.points))) if self._allowed is None else self._allowed
        return self.changed(_allowed=None).with_parameters({"probabilities": ways / ways.sum(axis=1, keepdims=True)})

    def summed(self, many: Sequence[Any], shares: Sequence[float]) -> Weighted:
        return pooled(many, shares, repeats=True)

    def finished(self, statistics: Any, rules: Rules) -> Self:
        """Give the pool the counts of the symbols seen once, which are the best guide to those never seen."""
        if self.unknown != "pool":
            return self
        counts = statistics.weights.copy()
        once = np.isclose(counts[:-1].sum(axis=1), 1)
        counts[-1] += counts[:-1][once].sum(axis=0) if once.any() else counts.sum(axis=0) / counts.sum()
        return self.update(Weighted(statistics.points, counts), rules)

    def as_new(self, sample: Sample, learnt_from: Sample) -> Sample:
        if self.unknown != "pool":
            return sample
        count = len(sample.points)
        unseen = sample.observed & (np.bincount(learnt_from.values, minlength=count + 1) == 0)[sample.values]
        return Symbols(np.where(unseen, count - 1, sample.values), count)

    def update(self, statistics: Any, rules: Rules) -> Self:
        counts = self.gradient(statistics)["probabilities"]
        return self.with_parameters({"probabilities": rules.proportions("probabilities", counts, self.probabilities)})

    def gradient(self, statistics: Any) -> Parameters:
        counts = statistics.weights.T
        return {"probabilities": counts + self.smoothing * (self.probabilities > 0) if self.smoothing else counts}

    def log_priors(self) -> Any:
        if not self.smoothing:
            return super().log_priors()
        return self.smoothing * np.log(np.where(self.probabilities > 0, self.probabilities, 1.0)).sum(axis=1)


def _mask(probabilities: Any) -> Booleans | None:
    try:
        mask = np.array(probabilities)
    except ValueError:
        return None
    if mask.dtype != bool:
        return None
    if mask.ndim != 2 or not mask.any(axis=1).all():
        raise ModelError("A mask for Categorical needs a row for each state, with at least one symbol allowed.")
    return mask


def draw_columns(probabilities: Floats, rows: Integers, rng: np.random.Generator) -> Integers:
    """For each entry of `rows`, a column drawn from that row of `probabilities`."""
    uniforms, draws = rng.random(len(rows)), np.empty(len(rows), np.int64)
    for row, members in enumerate(members_of(rows, len(probabilities))):
        running = np.cumsum(probabilities[row])
        draws[members] = np.searchsorted(running / running[-1], uniforms[members], "right")
    return draws


def members_of(groups: Integers, count: int) -> list[Integers]:
    """The positions at which each of 0 to `count` - 1 occurs."""
    order = np.argsort(groups.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(groups, minlength=count))[:-1])
