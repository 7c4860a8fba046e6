"""Sequences laid end to end, and the way back to the form that they came in."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers
from markova.data.dialect import ColumnKind
from markova.data.keys import NO_KEYS, Keys
from markova.errors import DataError, ImpossibleSequenceError, Location

if TYPE_CHECKING:
    from markova.data.frames import Frame


@dataclass(slots=True)
class Sequences:
    """Sequence i is rows `offsets[i]` to `offsets[i + 1]`, in time order. The values are not yet checked."""

    values: Array | None  # None for a table, whose columns `frame` hands out
    offsets: Integers
    listed: bool = False  # whether the sequences came as a list
    frame: Frame | None = None
    order: Integers | None = None  # for each row here, the caller's row; None if they are the same
    names: list[Any] | None = None  # the values of the `sequence` column
    times: Array | None = None
    skipped: int = 0  # the caller's rows at the start of each sequence that are not here
    first_step: int = 0  # of the first row, if it is part of the way through its sequence
    keys: Keys = NO_KEYS
    extra_columns: tuple[Hashable, ...] = ()  # those that have been read as covariates, labels or weights

    @property
    def count(self) -> int:
        return len(self.offsets) - 1

    @property
    def rows(self) -> int:
        return int(self.offsets[-1])

    def without_values(self) -> Sequences:
        return replace(self, values=None)

    def name(self, sequence: int) -> Any:
        return sequence if self.names is None else self.names[sequence]

    def locate(self, row: int) -> tuple[Any, int]:
        """The sequence and step of a row."""
        sequence = int(np.searchsorted(self.offsets, row, "right")) - 1
        return self.name(sequence), row - int(self.offsets[sequence]) + self.first_step

    def locate_row(self, row: int) -> Location:
        """Where the caller will find a row."""
        sequence, step = self.locate(row)
        input_row = row if self.order is None else int(self.order[row])
        if self.frame is None:
            step += input_row - row
            return Location(f"step {step} of sequence {sequence!r} (counting from 0)", input_row, sequence)
        location = self.frame.locate_row(input_row)
        return Location(location, location.row, sequence)

    def impossible(self, row: int) -> ImpossibleSequenceError:
        return ImpossibleSequenceError(*self.locate(row), self.locate_table_row(row))

    def locate_table_row(self, row: int) -> Location:
        """With no text unless the input is a table, for a message that gives the sequence and step itself."""
        location = self.locate_row(row)
        return location.with_text("") if self.frame is None else location

    def require_one(self, call: str) -> None:
        if self.count != 1:
            raise DataError(
                f"{call} takes one sequence, but the data holds {self.count}.",
                remedy="Give each in turn.",
                argument="data",
            )

    def get_extra_column(self, name: Hashable, kind: ColumnKind, argument: str) -> Array:
        """A column of the dataframe that is not an observation, in time order."""
        if self.frame is None:
            raise DataError(
                f"{argument}={name!r:.40} names a column, but the data is not a dataframe.",
                remedy="Give the values.",
                argument=argument,
                value=name,
            )
        self.extra_columns += (name,)
        return self.in_time_order(self.frame.read_column(name, kind, argument))

    def list_unused_columns(self) -> list[Hashable]:
        """The columns from which a bare family chooses."""
        assert self.frame is not None
        used = {self.frame.find_column(name) for name in (*self.keys.columns, *self.extra_columns)}
        return [name for name in self.frame.observed or self.frame.columns if name not in used]

    def in_time_order(self, rows: Array) -> Array:
        return rows if self.order is None else rows[self.order]

    def in_input_order(self, rows: Array) -> Array:
        if self.order is None:
            return rows
        restored = np.empty_like(rows)
        restored[self.order] = rows
        return restored

    def has_next(self) -> Booleans:
        """Whether each row is followed by another of its own sequence."""
        follows = np.ones(self.rows + 1, bool)
        follows[self.offsets] = False
        return follows[1:]

    def split(self, rows: Array) -> list[Array]:
        return [rows[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    @property
    def whole(self) -> Sequences:
        """All the rows that the caller gave."""
        return self

    def padded(self, rows: Array) -> Array:
        """A result for our rows as one for the whole: NaN, or -1 for a state, where there is none."""
        return rows

    def own_rows(self, rows: Array) -> Array:
        """The opposite."""
        return rows

    def after_first(self, count: int) -> Sequences:
        """Without the first rows of each sequence."""
        if not count:
            return self
        kept = np.flatnonzero(np.arange(self.rows) - np.repeat(self.offsets[:-1], np.diff(self.offsets)) >= count)
        times = None if self.times is None else self.times[kept]
        return _Later(
            None,
            np.searchsorted(kept, self.offsets),
            self.listed,
            self.frame,
            None,
            self.names,
            times,
            count,
            keys=self.keys,
            extra_columns=self.extra_columns,
            _whole=self,
            _kept=kept,
        )

    def format_output(self, table: Floats, columns: tuple[Hashable, ...], *, with_nulls: bool = False) -> Any:
        """A result with a row for each of ours, in the form and order of the input."""
        table = self.in_input_order(table)
        if self.listed:
            return self.split(table)
        return (
            table
            if self.frame is None
            else self.frame.format_output(dict(zip(columns, table.T, strict=True)), with_nulls=with_nulls)
        )


@dataclass(slots=True)
class _Later(Sequences):
    """The rows that a model with lags explains."""

    _whole: Any = None
    _kept: Any = None

    @property
    def whole(self) -> Sequences:
        return self._whole

    def locate(self, row: int) -> tuple[Any, int]:
        return self.whole.locate(int(self._kept[row]))

    def locate_row(self, row: int) -> Location:
        return self.whole.locate_row(int(self._kept[row]))

    def padded(self, rows: Array) -> Array:
        padded = np.full((self.whole.rows, *rows.shape[1:]), np.nan if rows.dtype.kind == "f" else -1, rows.dtype)
        padded[self._kept] = rows
        return padded

    def own_rows(self, rows: Array) -> Array:
        return rows[self._kept]

    def format_output(self, table: Floats, columns: tuple[Hashable, ...], *, with_nulls: bool = True) -> Any:
        return self.whole.format_output(self.padded(table), columns, with_nulls=with_nulls)
