"""A path of states through the data."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Floats, Integers
from markova.data.arrays import ObservationSpec, is_sequence, read_several_sequences
from markova.data.dialect import ColumnKind
from markova.data.inputs import read_sequences
from markova.data.labels import LabelEncoder
from markova.data.sequences import Sequences
from markova.errors import DataError, format_list, qualify_locator


class Segment(NamedTuple):
    """A run of one state: steps `start` up to but not including `stop`, counted within the sequence."""

    sequence: Hashable
    start: int
    stop: int
    state: Hashable


def changes(offsets: Integers, indices: Integers) -> tuple[Integers, Integers]:
    """The rows at which the state changes or a sequence begins, and the states there."""
    starts = np.union1d(np.flatnonzero(indices[1:] != indices[:-1]) + 1, offsets[offsets < len(indices)])
    return starts, indices[starts]


class Path:
    """A state for each row of the data, in the rows' order. `log_probability` is log P(path, data).

    Rows that come before a model's lags have the index -1, and the state None.
    """

    __slots__ = ("_names", "_number", "_sequences", "indices", "log_probability")

    def __init__(
        self,
        indices: Integers,
        log_probability: float,
        names: LabelEncoder,
        sequences: Sequences,
        number: int | None = None,
    ) -> None:
        self.indices = indices
        self.log_probability = log_probability
        self._names = names
        self._sequences = sequences
        self._number = number  # which of a list of sequences this covers; None if it covers all rows

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        shown = format_list(self._names.decode(self.indices[:13]), 12)
        return f"Path([{shown}], log_probability={self.log_probability:.10g})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Path, (self.indices, self.log_probability, self._names, self._sequences.without_values(), self._number)

    @property
    def states(self) -> list[Any]:
        """The states by name."""
        return self._names.decode(self.indices)

    @property
    def _offsets(self) -> Integers:
        return self._sequences.offsets if self._number is None else np.array([0, len(self)])

    def _changes(self) -> tuple[Integers, Integers]:
        order = self._sequences.order
        if order is not None and self._number is not None:
            start = self._sequences.offsets[self._number]
            order = order[start : start + len(self)] - start
        return changes(self._offsets, self.indices if order is None else self.indices[order])

    def runs(self) -> tuple[Integers, Integers, Integers, Integers]:
        """`segments` as four arrays, with sequences and states by their positions."""
        (starts, states), offsets = self._changes(), self._offsets
        starts, stops, states = (row[states >= 0] for row in (starts, np.append(starts, len(self))[1:], states))
        owners = np.searchsorted(offsets, starts, "right") - 1
        return owners + (self._number or 0), starts - offsets[owners], stops - offsets[owners], states

    def segments(self) -> list[Segment]:
        """The runs of one state, in time order. None crosses from one sequence to the next."""
        owners, starts, stops, states = self.runs()
        names = map(self._sequences.name, owners.tolist())
        return list(map(Segment, names, starts.tolist(), stops.tolist(), self._names.decode(states), strict=True))

    def _column(self) -> list[Any]:
        """The states, as text if their names are not all of one type."""
        return (
            self.states if len(set(map(type, self._names))) == 1 else [s if s is None else str(s) for s in self.states]
        )

    def to_frame(self) -> Any:
        """A dataframe with a `state` column, after those that say which row is which."""
        from markova.data.frames import create_frame

        if (frame := self._sequences.frame) is not None:
            return frame.format_output({"state": self._column()}, self._sequences.keys.columns)
        offsets = self._offsets
        owners = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        steps = np.arange(len(self)) - offsets[owners]
        return create_frame({"sequence": owners + (self._number or 0), "step": steps, "state": self._column()})


def as_path(indices: Integers, log: float, names: LabelEncoder, sequences: Sequences) -> Path:
    return Path(sequences.whole.in_input_order(sequences.padded(indices)), log, names, sequences.whole)


def as_paths(indices: Integers, logs: Floats, names: LabelEncoder, sequences: Sequences) -> Any:
    """One `Path` over all rows or, if the sequences came as a list, a list of them."""
    if not sequences.listed:
        return as_path(indices, float(logs.sum()), names, sequences)
    indices = sequences.whole.in_input_order(sequences.padded(indices))
    sequences = sequences.whole
    parts = zip(sequences.split(indices), logs.tolist(), strict=True)
    return [Path(part, log, names, sequences, number) for number, (part, log) in enumerate(parts)]


def read_states(given: Any, sequences: Sequences, what: str, names: LabelEncoder | None = None) -> Any:
    """States that a user gives for each row of the data, as one array in time order."""
    kind: ColumnKind = "either" if names is None else names  # any strings are whole labels
    is_per_sequence = isinstance(given, list | tuple) and 0 < len(given) == sequences.count and is_sequence(given[0])
    if is_per_sequence and not (names is not None and isinstance(given[0], tuple) and given[0] in names):
        found = read_several_sequences(given)
    else:
        found = read_sequences(given, ObservationSpec((), kind), time=False)
    values = found.values
    if (frame := found.frame) is not None:
        if sequences.frame is not None and frame.is_permutation_of(sequences.frame):
            raise DataError(
                f"{what} has the data's index in another order.",
                remedy="Match them by label with .reindex(data.index), or by position with .to_numpy().",
                argument=what,
            )
        values = frame.read_column(frame.columns[0] if frame.is_series else "state", names or "symbols", what)
    assert values is not None
    if (
        values.size != len(values)
        or len(values) != sequences.rows
        or (found.listed and not np.array_equal(found.offsets, sequences.offsets))
    ):
        raise DataError(
            f"{what} must have a state for each step of the data. Its lengths are "
            f"{format_list(np.diff(found.offsets).tolist())}, "
            f"and the data's are {format_list(np.diff(sequences.offsets).tolist())}."
        )
    return sequences.in_time_order(values.ravel())


def read_path(path: Any, sequences: Sequences, names: LabelEncoder) -> Integers:
    """The indices of a `Path`, of a list of them, or of states by name."""
    parts = [path] if isinstance(path, Path) else path
    if isinstance(parts, list | tuple) and parts and all(isinstance(part, Path) for part in parts):
        arrays = [np.fromiter(part.states, object, len(part)) for part in parts]
        path = arrays[0] if isinstance(path, Path) else np.concatenate(arrays)
    codes = names.encode(
        sequences.own_rows(read_states(path, sequences.whole, "The path", names)),
        qualify_locator(sequences.locate_row, "", " of the path"),
    )
    if len(codes) and codes.max() == len(names):
        raise DataError(
            f"The path has no state at {sequences.locate_row(int(codes.argmax()))}. Give one for every step."
        )
    return codes.astype(np.int64, copy=False)
