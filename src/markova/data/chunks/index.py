"""Find the sequences in a source. If their rows are mixed or out of order, sort them into a copy."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Array, Integers
from markova.data.chunks.source import INSTANT, NUMBER, ROW, Lazy, Source
from markova.data.inputs import read_lengths
from markova.data.keys import Keys
from markova.data.sequences import Sequences


class _Block(NamedTuple):
    """The sequences that have rows in one block."""

    names: list[Any]
    lengths: Integers
    in_order: bool
    ends: Array | None  # the first time and the last


def _grouped(opener: Callable[..., Any], start: int, offsets: Integers, keys: Keys, table: Any) -> Sequences:
    from markova.data.ordering import order_rows

    numbers = np.asarray(table[ROW]) if ROW in table.columns else range(start, start + len(table))
    return order_rows(opener(table, numbers), np.unique(np.clip(offsets - start, 0, len(table))), keys)


def _read_times(sequences: Sequences) -> Array | None:
    """In the caller's order. An index whose dates repeat gives `sequences` no times, but still orders the blocks."""
    from markova.data.times import read_times

    frame, time = sequences.frame, sequences.keys.time
    if sequences.times is not None or frame is None or time is None:
        return None if sequences.times is None else sequences.in_input_order(sequences.times)
    return read_times(frame, time, frame.get_series(time, "time"))


def _block(first: Integers, found: Sequences) -> _Block:
    times = _read_times(found)
    ends = None if times is None or not found.rows else found.in_time_order(times)[[0, -1]]
    return _Block(found.names or first.tolist(), np.diff(found.offsets), found.order is None, ends)


def _placed(start: int, numbers: Integers, found: Sequences) -> Any:
    """The block, with the columns that say where each row belongs."""
    added = {NUMBER: found.in_input_order(np.repeat(numbers, np.diff(found.offsets)))}
    if (times := _read_times(found)) is not None:
        added[INSTANT] = times
    assert found.frame is not None
    return found.frame.with_columns(added | {ROW: start + np.arange(found.rows)}, None)


def _each_block(source: Source, offsets: Integers, keys: Keys) -> list[tuple[Lazy, Integers]]:
    """Each block's sequences; and their numbers, if they go by `offsets` and not by a column."""
    found = []
    for start, stop in pairwise(source.blocks.tolist()):
        low, high = np.searchsorted(offsets, [start, stop], "right")
        own = offsets[low - 1 : high + 1]
        filled = np.flatnonzero(np.diff(np.clip(own, start, stop)))
        lazy = source.defer(partial(_grouped, source.opener, start, own, keys), source.rows(start, stop))
        found.append((lazy, low - 1 + filled))
    return found


def _look(source: Source, offsets: Integers, keys: Keys) -> tuple[Sequences, list[Integers], int | None]:
    """The sequences, the numbers of those in each block, and the first block that is out of order."""
    narrow = source.only(
        [name for name in source.columns or () if name in (*keys.columns, ROW)] or source.columns or ()
    )
    lazies = [source.defer(partial(_block, first), lazy) for lazy, first in _each_block(narrow, offsets, keys)]
    numbering: dict[Any, int] = {} if keys.sequence is not None else {n: n for n in range(len(offsets) - 1)}
    follows: Any = np.greater_equal if keys.is_time_implicit else np.greater
    numbers, lengths, latest, disorder = [], [], (-1, None), None
    for n, block in enumerate(source.gather(lazies)):
        numbers.append(own := np.array([numbering.setdefault(name, len(numbering)) for name in block.names], np.int64))
        lengths.append(block.lengths)
        if len(own):
            goes_on = own[0] == latest[0] and (block.ends is None or follows(block.ends[0], latest[1]))
            if disorder is None and not (block.in_order and (goes_on or own[0] > latest[0]) and all(np.diff(own) > 0)):
                disorder = n
            latest = own[-1], None if block.ends is None else block.ends[1]
    counts = np.bincount(np.concatenate(numbers), np.concatenate(lengths), len(numbering)).astype(np.int64)
    names = None if keys.sequence is None else list(numbering)
    return Sequences(None, np.append(0, np.cumsum(counts)), names=names), numbers, disorder


def index_sequences(source: Source, lengths: Any, keys: Keys) -> tuple[Source, Sequences]:
    """A source whose sequences lie end to end, in time order and in order of first appearance; and those."""
    offsets = read_lengths(lengths, source.count, keys.sequence)
    if not keys.columns:
        return source, Sequences(None, offsets)
    keys = replace(keys, absent_sequence=None)  # that was checked on a sample with every column
    sequences, numbers, disorder = _look(source, offsets, keys)
    sequences.keys = keys
    if disorder is None:
        return source, sequences
    blocks = zip(source.blocks.tolist(), numbers, _each_block(source, offsets, keys), strict=False)
    tables = [source.defer(partial(_placed, start, own), lazy) for start, own, (lazy, _) in blocks]
    ordered = source.sorted(tables, [NUMBER, ROW] if keys.time is None else [NUMBER, INSTANT, ROW])
    if keys.time is None:
        return ordered, sequences
    keys = replace(keys, is_time_implicit=False)  # rows that needed sorting may not share a time
    if (disorder := _look(ordered, sequences.offsets, replace(keys, sequence=None))[2]) is not None:
        border = int(ordered.blocks[disorder])  # only a repeated time can be to blame, and this finds its rows
        both = partial(_grouped, source.opener, border - 1, np.array([0, border + 1]), keys)
        next(ordered.gather([ordered.defer(both, ordered.rows(border - 1, border + 1))]))
    return ordered, sequences
