"""A model with its data, and the answers that plots and the report draw on. All are in time order."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Array, Floats, Integers
from markova.data.formula import collect_column_kinds
from markova.data.rows import Rows, find_missing
from markova.emissions.family import Family
from markova.errors import DataError, MarkovaError, format_list, suggest_match
from markova.inference import decoding, residuals, smoothing
from markova.inference.problem import Problem
from markova.model.hmm import HMM
from markova.model.posing import pose


class Column(NamedTuple):
    """One feature of the data. Symbols are held as their positions, and what is missing as NaN."""

    name: str
    family: Family
    part: int  # which of the model's families
    feature: int  # which of that family's features
    values: Floats

    @property
    def symbols(self) -> tuple[Any, ...] | None:
        return getattr(self.family, "symbols", None)

    def commonest(self, most: int) -> Integers:
        """Symbols, in the model's order if all fit."""
        counts = np.bincount(self.values[self.values == self.values].astype(int), minlength=len(self.symbols or ()))
        return np.arange(len(counts)) if len(counts) <= most else np.argsort(-counts, kind="stable")[:most]


def model_of(given: Any) -> HMM:
    model = getattr(given, "model", given)
    if not isinstance(model, HMM):
        raise MarkovaError(f"The first argument must be a model or a fit, not {type(given).__name__}.")
    return model


def pick(names: list[str], column: object) -> int:
    """The position of the column that a plot was asked for; by default the first."""
    if column is not None and str(column) not in names:
        raise MarkovaError(
            f"There is no column {column!r} to plot, only {format_list(names)}.{suggest_match(column, names)}"
        )
    return 0 if column is None else names.index(str(column))


class Subject:
    def __init__(self, model: Any, data: Any, **where: Any) -> None:
        if unknown := set(where) - {"lengths", "sequence", "time"}:
            raise TypeError(
                f"Unexpected argument {format_list(unknown)}. The data takes lengths=, sequence= and time=."
            )
        self.model = model_of(model)
        self.given = self.model._parts.read_sequences(data, *map(where.get, ("lengths", "sequence", "time")))
        self._sums = pose(self.model._parts, self.given)
        #: The rows that the model explains, which with lags are not all that were given.
        self.sequences = self._sums.reported
        self.emissions = self.model._parts.emissions.for_data(self.given)
        kept = self._sums.for_reported(np.arange(self._sums.sequences.rows)) if self._sums.hidden else slice(None)
        self.samples = [sample.take(kept) for sample in self._sums.samples]
        if not self.sequences.rows:
            raise DataError("The data is empty, so there is nothing to show.")

    @classmethod
    def of(cls, model: Any, data: Any, **where: Any) -> Subject:
        return data if isinstance(data, Subject) else cls(model, data, **where)

    @property
    def emitting(self) -> list[int]:
        return np.flatnonzero(self.emissions.emitting(self.model.n_states)).tolist()

    @cached_property
    def paths_problem(self) -> Problem:
        return pose(self.model._parts, self.given, paths=True)

    @cached_property
    def path(self) -> Integers:
        return decoding.viterbi(self.paths_problem)[0]

    @cached_property
    def smoothed(self) -> Floats:
        return self._sums.for_reported(smoothing.smoothed(self._sums))

    @cached_property
    def predicted(self) -> Floats:
        """In the chain's own states."""
        return self._sums.for_reported(residuals.predicted(pose(self.model._parts, self.given, ends=False)))

    @cached_property
    def covariates(self) -> dict[str, Array]:
        """Those that drive the moves, in up to 2,000 of the rows that have them all."""
        driver = self.model._parts.driver
        columns = Rows.of(self.given, collect_column_kinds([driver.formula] if driver else [], "numbers")).covariates
        whole = np.flatnonzero(np.all([~find_missing(values) for values in columns.values()], axis=0))
        return {name: values[whole[:: len(whole) // 2000 + 1]] for name, values in columns.items()}

    @cached_property
    def residuals(self) -> dict[str, Floats]:
        """Counts take a random point in their step of the cdf, the same one each time."""
        found = residuals.pseudo_residuals(self.predicted, self.emissions, self.samples, np.random.default_rng(0))
        names = (column.name for column in self.columns if column.family.has_cdf)
        return dict(zip(names, found.values(), strict=True))

    @cached_property
    def columns(self) -> list[Column]:
        found = []
        for part, (family, sample) in enumerate(zip(self.emissions.families, self.samples, strict=True)):
            values = np.where(sample.observed, family.responses(sample.values).T, np.nan).reshape(
                -1, len(sample.values)
            )
            names = self.emissions.labels()[part]
            found += [Column(name, family, part, n, values[n]) for n, name in enumerate(names)]
        return found

    def column(self, name: object) -> Column:
        return self.columns[pick([column.name for column in self.columns], name)]

    @property
    def times(self) -> Array | None:
        """The times, if they can be an axis."""
        times = self.sequences.times
        return times if times is not None and times.dtype.kind in "iufM" and self.sequences.count == 1 else None
