"""All that a model reads from its data, as plain arrays in time order that can be cut and joined."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from markova.arrays import Array, Booleans, Integers
from markova.data.dialect import ColumnKind
from markova.data.labels import is_missing
from markova.data.sequences import Sequences
from markova.errors import DataError, Location, RowLocator, format_list


def find_missing(values: Array) -> Booleans:
    if values.dtype.kind == "O":
        return np.fromiter(map(is_missing, values.flat), bool, values.size).reshape(values.shape)
    return values == b"" if values.dtype.kind == "S" else values != values


def blanked(values: Array, rows: Booleans) -> Array:
    """A copy in which these rows are missing."""
    if not rows.any():
        return values
    exact = values.dtype.kind == "f" or (values.dtype.kind in "biu" and np.abs(values * 1).max() <= 2**53)
    copy = values.astype(float if exact else object)
    copy[rows] = np.nan if exact else None
    return copy


def _joined(first: Array, second: Array) -> Array:
    if not len(first) or not len(second):
        return first if len(first) else second
    alike = first.dtype.kind == second.dtype.kind or {first.dtype.kind, second.dtype.kind} <= set("biuf")
    return np.concatenate([first, second.reshape(-1, *first.shape[1:])], dtype=None if alike else object)


def _locate_earlier_row(row: int) -> Location:
    return Location("an earlier row")


@dataclass
class Rows:
    observed: list[Array]  # for each family, not yet checked
    covariates: dict[str, Array]
    times: Array | None
    offsets: Integers
    locate_row: RowLocator
    levels: dict[str, list[Any]] = field(default_factory=dict)  # of the covariates that have a categorical type

    @classmethod
    def of(cls, sequences: Sequences, covariates: Mapping[str, ColumnKind]) -> Rows:
        """With no observations yet, since setting the covariates aside may be what settles their columns."""
        names, frame = list(covariates), sequences.frame
        if names and (frame is None or frame.is_series):
            raise DataError(
                f"The model's formulas use the columns {format_list(names)}.",
                remedy="Give a dataframe.",
                argument="data",
            )
        columns = {name: sequences.get_extra_column(name, kind, "formula") for name, kind in covariates.items()}
        declared = {name: frame.get_levels(name) for name in names if frame is not None}
        levels = {name: values for name, values in declared.items() if values is not None}
        return cls([], columns, sequences.times, sequences.offsets, sequences.locate_row, levels)

    @property
    def count(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def steps(self) -> Integers:
        """Each row's position in its sequence."""
        return np.arange(self.count) - np.repeat(self.offsets[:-1], np.diff(self.offsets))

    @cached_property
    def is_observed(self) -> Booleans:
        return np.any([~find_missing(v).all(axis=tuple(range(1, v.ndim))) for v in self.observed], axis=0)

    def where(self, kept: Booleans) -> Rows:
        return self._take(rows := np.flatnonzero(kept), np.searchsorted(rows, self.offsets))

    def _take(self, rows: Integers, offsets: Integers) -> Rows:
        locate_row = self.locate_row
        return Rows(
            [values[rows] for values in self.observed],
            {name: values[rows] for name, values in self.covariates.items()},
            None if self.times is None else self.times[rows],
            offsets,
            lambda row: locate_row(int(rows[row])),
            self.levels,
        )

    def detach(self) -> Rows:
        """With no reference to the input that they came from, which a stream would otherwise keep for ever."""
        return replace(self, locate_row=_locate_earlier_row)

    def each(self) -> Iterator[Rows]:
        """One sequence at a time."""
        return (self._take(np.arange(*ends), np.array([0, ends[1] - ends[0]])) for ends in pairwise(self.offsets))

    def then(self, later: Rows) -> Rows:
        """One sequence, continued. Only the later rows can still be found by their place."""
        count, locate_row = self.count, later.locate_row
        if len({t.dtype.kind in "iuf" for t in (self.times, later.times) if t is not None and len(t)}) > 1:
            raise DataError(
                "Some of the times are dates and some are numbers. Give the earlier and later rows one kind."
            )
        return Rows(
            list(map(_joined, self.observed, later.observed, strict=True)),
            {name: _joined(values, later.covariates[name]) for name, values in self.covariates.items()},
            None if self.times is None or later.times is None else _joined(self.times, later.times),
            np.array([0, count + later.count]),
            lambda row: locate_row(row - count) if row >= count else _locate_earlier_row(row),
        )


@dataclass(slots=True)
class DetachedSequences(Sequences):
    """The sequences of some rows that have been cut loose from their table."""

    _locate_row: Any = None

    @classmethod
    def of(cls, rows: Rows) -> DetachedSequences:
        return cls(None, rows.offsets, _locate_row=rows.locate_row)

    def locate_row(self, row: int) -> Location:
        return self._locate_row(row)
