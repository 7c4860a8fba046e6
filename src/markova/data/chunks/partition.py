"""A source's sequences, cut into chunks: whole sequences where they are short, and else stretches of one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from markova.arrays import Array, Integers
from markova.data.arrays import ObservationSpec
from markova.data.chunks.index import index_sequences
from markova.data.chunks.inspection import ColumnRequest, inspect_table
from markova.data.chunks.source import INSTANT, NUMBER, ROW, Lazy, ResultStore, Source, gather_rows
from markova.data.inputs import read_sequences
from markova.data.keys import NO_KEYS, Keys, is_named
from markova.data.sequences import Sequences
from markova.errors import DataError

_MOST_ROWS = 2**20
_OVERLAP = 2048


@dataclass(frozen=True, slots=True)
class Chunk:
    """It answers for rows `start` to `stop`. A stretch also reads `before` and `after` them, to find its bearings."""

    start: int
    stop: int
    sequences: slice
    before: int = 0
    after: int = 0


@dataclass(frozen=True, slots=True)
class _Reader:
    opener: Callable[..., Any] | None
    spec: ObservationSpec
    keys: Keys
    uses_times: bool

    def __call__(self, shape: Sequences, numbers: Any, rows: Any) -> Sequences:
        if self.opener is None:
            found = read_sequences(rows, self.spec, np.diff(shape.offsets))
        else:
            from markova.data.ordering import order_rows

            numbers = np.asarray(rows[ROW]) if ROW in rows.columns else numbers
            frame = self.opener(rows[[name for name in rows.columns if name != ROW]], numbers)
            found = order_rows(frame, shape.offsets, replace(self.keys, sequence=None) if self.uses_times else NO_KEYS)
        return replace(found, names=shape.names, keys=self.keys, first_step=shape.first_step)


class Partition:
    """`given` is the caller's source, `ordered` has its rows in time order, and `source` only what the model reads."""

    def __init__(
        self,
        source: Source,
        spec: ObservationSpec,
        request: ColumnRequest,
        where: Mapping[str, Any],
        remembered: Mapping[str, Any],
    ) -> None:
        is_table = source.columns is not None
        self.keys = NO_KEYS
        if is_table:
            source, self.keys = inspect_table(source, request, where, remembered)
        elif is_named(where.get("sequence")) or is_named(where.get("time")):
            raise DataError("sequence= and time= name columns of a dataframe.", remedy="With arrays, use lengths=.")
        self.given = source
        self.ordered, self.sequences = index_sequences(source, where.get("lengths"), self.keys)
        self.source = self.ordered
        if is_table:
            unused = {NUMBER, INSTANT, self.keys.sequence, None if request.uses_times else self.keys.time}
            unused -= set(request.kinds)
            self.source = self.source.only([name for name in self.source.columns or () if name not in unused])
        self._reader = _Reader(source.opener if is_table else None, spec, self.keys, request.uses_times)

    def cut(self, width: int, margin: int | None) -> list[Chunk]:
        """For `width` numbers a row. A stretch reads `margin` rows before its overlap; with None, there are none."""
        offsets, chunks, sequence = self.sequences.offsets, [], 0
        most = max(self.source.most or min(_MOST_ROWS, self.source.cells // width), 16, 8 * (margin or 0))
        overlap = min(_OVERLAP, most // 8)
        while sequence < len(offsets) - 1:
            following = max(int(np.searchsorted(offsets, offsets[sequence] + most, "right")) - 1, sequence + 1)
            start, stop, own = int(offsets[sequence]), int(offsets[following]), slice(sequence, following)
            count = min(stop - start, 1) if margin is None else -(-(stop - start) // most)
            for a, b in pairwise(start + (stop - start) * n // max(count, 1) for n in range(count + 1)):
                chunks.append(Chunk(a, b, own, (overlap + (margin or 0)) * (a > start), (overlap + 1) * (b < stop)))
            sequence = following
        return chunks

    def _shape(self, which: Any, offsets: Integers, first_step: int = 0) -> Sequences:
        numbers = range(self.sequences.count)[which] if isinstance(which, slice) else which.tolist()
        return Sequences(None, offsets, names=list(map(self.sequences.name, numbers)), first_step=first_step)

    def read(self, chunk: Chunk) -> Lazy:
        """The chunk's `Sequences`."""
        first, last = chunk.start - chunk.before, chunk.stop + chunk.after
        offsets = self.sequences.offsets[chunk.sequences.start : chunk.sequences.stop + 1]
        shape = self._shape(chunk.sequences, np.clip(offsets, first, last) - first, first - int(offsets[0]))
        return self.source.defer(partial(self._reader, shape, range(first, last)), self.source.rows(first, last))

    def excerpt(self, rows: Integers, offsets: Integers) -> Sequences:
        """These rows, brought here as sequences of their own. Each lies within one of the source's."""
        owners = np.searchsorted(self.sequences.offsets, rows[offsets[:-1]], "right") - 1
        return self._reader(self._shape(owners, offsets), rows, gather_rows(self.source, rows))

    def in_input_order(self, sheet: ResultStore) -> ResultStore:
        if self.ordered is self.given:
            return sheet
        numbers = self.source.only([ROW])
        columns = (numbers.defer(itemgetter(ROW), numbers.rows(*ends)) for ends in pairwise(numbers.blocks.tolist()))
        return sheet.restored([numbers.defer(np.asarray, column) for column in columns])

    def format_output(
        self, sheet: ResultStore, build: Callable[[Sequences, Array], Any], *, keyed: bool = False
    ) -> Any:
        """A lazy table in the caller's order. `build` makes each part, from the caller's rows and their results."""
        keys = self.keys if keyed else NO_KEYS
        given = self.given.only([name for name in self.given.columns or () if name in keys.columns])
        make = partial(_part, given.opener, keys, build)
        blocks = pairwise(given.blocks.tolist())
        return given.table([given.defer(make, given.rows(*ends), sheet.rows(*ends)) for ends in blocks])


def _part(opener: Callable[..., Any], keys: Keys, build: Callable[..., Any], table: Any, values: Array) -> Any:
    frame = opener(table, range(len(values)))
    return build(Sequences(None, np.array([0, len(values)]), frame=frame, keys=keys), values)
