"""Sequences in named groups, each of which is to have a model of its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from markova.arrays import Array, Integers, spans
from markova.data.arrays import ObservationSpec
from markova.data.inputs import read_frame, read_sequences
from markova.data.keys import Key
from markova.data.sequences import Sequences
from markova.errors import DataError


def _numbered(items: Any) -> tuple[list[Any], Integers]:
    """The distinct items, in order of first appearance, and the number of each item."""
    numbers: dict[Any, int] = {}
    codes = [numbers.setdefault(item.item() if isinstance(item, np.generic) else item, len(numbers)) for item in items]
    return list(numbers), np.array(codes, np.int64)


def _row_codes(found: Sequences) -> Integers:
    return found.in_input_order(np.repeat(np.arange(found.count), np.diff(found.offsets)))


class Groups:
    """`by` is a column, or a value for each sequence. Without it, each sequence is a group.

    Group g has the sequences `firsts[g]` to `firsts[g + 1]`. Times are read only when groups are chosen, so that a
    fault in one group's does not touch the rest.
    """

    def __init__(
        self,
        data: Any,
        spec: ObservationSpec,
        by: Any,
        lengths: Any,
        sequence: Key,
        time: Key,
        remembered: Mapping[str, Any],
    ) -> None:
        keys = list(data) if isinstance(data, Mapping) else None
        column = by if isinstance(by, str) else None
        data = data if keys is None else [np.asarray(x) if isinstance(x, list) else x for x in data.values()]
        is_table = hasattr(data, "columns") or hasattr(data, "iloc")
        found = read_sequences(data, spec, lengths, sequence, False if is_table else time, remembered)
        if column is not None and found.keys.sequence is None:
            found = read_sequences(data, spec, lengths, column, False)
        self._time = time
        self._remembered = remembered
        self._column = column
        self.sequences = found  # all of them, in the caller's order
        self._rows = np.arange(found.rows) if found.order is None else found.order
        self._offsets, self._sequence_names = found.offsets, keys or list(map(found.name, range(found.count)))
        self._origins = np.arange(found.count)  # each sequence's index in `sequences`
        if column is not None and found.keys.sequence != column:
            self.names, owners = self._nest(read_sequences(data, spec, None, column, False))
        elif by is None or column is not None:
            self.names, owners = self._sequence_names, np.arange(found.count)
        elif not hasattr(by, "__len__") or isinstance(by, set | frozenset) or len(by) != found.count:
            raise DataError(f"The groups must be a column's name, or a value for each of the {found.count} sequences.")
        else:
            if hasattr(by, "iloc") and found.names is not None and set(by.index) >= set(found.names):
                by = by.to_dict()  # a pandas series by sequence, as groupby gives
            self.names, owners = _numbered(map(by.get, self._sequence_names) if isinstance(by, Mapping) else by)
        self._by_group = np.argsort(owners, kind="stable")
        self.firsts = np.append(0, np.cumsum(np.bincount(owners, minlength=len(self.names))))

    def _nest(self, groups: Sequences) -> tuple[list[Any], Integers]:
        """Two groups may each have a sequence of the same name."""
        count = self.sequences.count
        pairs, which = np.unique(_row_codes(groups) * count + _row_codes(self.sequences), return_inverse=True)
        self._rows, self._offsets = np.argsort(which, kind="stable"), np.append(0, np.cumsum(np.bincount(which)))
        self._origins = pairs % count
        self._sequence_names = [self._sequence_names[n] for n in self._origins.tolist()]
        return groups.names or [], pairs // count

    def _list_members(self, groups: Any) -> Integers:
        groups = np.asarray(groups, np.int64)
        return self._by_group[spans(self.firsts[groups], self.firsts[groups + 1])]

    def select_values(self, groups: Any, values: Array, *, per_row: bool) -> Array:
        """Out of a value for each row or each sequence of `sequences`, those that go with `select_groups(groups)`."""
        members = self._list_members(groups)
        if per_row:
            return values[self._rows[spans(self._offsets[members], self._offsets[members + 1])]]
        return values[self._origins[members]]

    def select_groups(self, groups: Any) -> Sequences:
        """The sequences of these groups, in this order."""
        own = self._list_members(groups)
        starts, stops, frame = self._offsets[own], self._offsets[own + 1], self.sequences.frame
        rows, offsets = self._rows[spans(starts, stops)], np.append(0, np.cumsum(stops - starts))
        if frame is None:
            assert self.sequences.values is not None
            found = Sequences(self.sequences.values[rows], offsets)
        else:
            found = read_frame(frame.take_rows(rows), np.diff(offsets), False, self._time, self._remembered)
            found.keys = replace(found.keys, sequence=self.sequences.keys.sequence)
            found.extra_columns = (self._column, *self.sequences.extra_columns)
        found.names = [self._sequence_names[n] for n in own.tolist()]
        return found
