"""Training data that is read a chunk at a time, or that stays on a cluster."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from markova.arrays import Floats, Integers, spans
from markova.data.chunks.partition import Chunk, Partition
from markova.data.sequences import Sequences
from markova.inference.chunks import ChunkPass
from markova.inference.problem import Stretch
from markova.learning.training import Training, encoded
from markova.model.parts import Parts

_MOST_AT_HAND = 2**20


def _encoded(parts: Parts, labels: str | None, weights: Floats | None, chunk: Chunk, sequences: Sequences) -> Training:
    return encoded(
        parts,
        sequences,
        labels and sequences.get_extra_column(labels, "symbols", "labels"),
        weights,
        (chunk.before, chunk.after),
    )


def _on_stretch(function: Callable[[Training], Any], training: Training, stretch: Stretch | None) -> tuple[Any, None]:
    return function(training if stretch is None else replace(training, stretch=stretch)), None


def _census(chunk: Chunk, states: int, training: Training) -> tuple[float, bool, Any]:
    response_counts = training.response_counts
    if chunk.before or chunk.after:
        stop = np.array([training.rows - chunk.after])
        training = training.stretches((stop - (chunk.stop - chunk.start)) * bool(chunk.before), stop)
    return training.observed_steps, training.is_labelled(states), response_counts


class ChunkedTraining:
    """It stands in for a `Training`, but its rows and `offsets` are the source's, before any lags are taken off.

    `pilot` is a sample, and `anchors` are runs of rows that every excerpt must have.
    """

    def __init__(
        self,
        chunked: Partition,
        parts: Parts,
        labels: str | None,
        weights: Floats | None,
        pilot: Training,
        anchors: tuple[Integers, Integers],
    ) -> None:
        self._chunked, self._parts, self._labels, self._anchors = chunked, parts, labels, anchors
        self.weights, self.context, self.offsets = weights, pilot.context, chunked.sequences.offsets
        self.rows, self.lengths = chunked.sequences.rows, np.diff(self.offsets)
        self._used = self.lengths > parts.emissions.lags - parts.emissions.history
        self._used &= weights is None or weights > 0
        chunks, source = chunked.cut(parts.width, None if parts.durations else parts.margin), chunked.source
        self._chunks = [chunk for chunk in chunks if self._used[chunk.sequences].any()]
        self._data = source.keep(
            [
                source.defer(partial(_encoded, parts, labels, self._weights(c.sequences), c), chunked.read(c))
                for c in self._chunks
            ]
        )
        pairs = zip(self._chunks, self._data, strict=True)
        counted = list(source.gather([source.defer(partial(_census, c, len(parts.states)), own) for c, own in pairs]))
        self.observed_steps = sum(steps for steps, _, _ in counted)
        self._is_labelled = all(labelled for _, labelled, _ in counted)
        self.response_counts = sum(counts for *_, counts in counted) if parts.emissions.lags else None

    def __reduce__(self) -> Any:
        raise TypeError("A fit to chunked data refers to that data, so it cannot be pickled. Save fit.model.")

    def _weights(self, which: Any) -> Floats | None:
        return None if self.weights is None else self.weights[which]

    def is_labelled(self, states: int) -> bool:
        return self._is_labelled

    def each(self, function: Callable[[Training], Any], *, goes_back: bool) -> Iterator[tuple[Chunk, Any]]:
        """What `function` makes of each chunk, wherever that lies."""
        task = partial(_on_stretch, function)
        run = ChunkPass(self._chunked.source, self._chunks, self._data, self._parts.margin, task)
        return run.summaries(goes_back=goes_back)

    def row_of(self, chunk: Chunk, row: int) -> int:
        """From a row of a chunk's `Training` to that of the source."""
        skipped = self._parts.emissions.lags - self._parts.emissions.history
        if chunk.before or chunk.after:
            return chunk.start - chunk.before + skipped + row
        used = chunk.sequences.start + np.flatnonzero(self._used[chunk.sequences])
        return int(spans(self.offsets[used] + skipped, self.offsets[used + 1])[row])

    def stretches(self, starts: Integers, stops: Integers) -> Training:
        """An excerpt, brought here."""
        starts, stops = np.append(starts, self._anchors[0]), np.append(stops, self._anchors[1])
        sequences, owners = excerpt(self._chunked, starts, stops, self._parts.margin * bool(self._parts.opening))
        labels = self._labels and sequences.get_extra_column(self._labels, "symbols", "labels")
        return encoded(self._parts, sequences, labels, self._weights(owners))

    def of_sequences(self, which: Integers) -> Training:
        which = which[self._used[which]]
        return self.stretches(self.offsets[which], self.offsets[which + 1])


Data = Training | ChunkedTraining


def excerpt(chunked: Partition, starts: Integers, stops: Integers, opening: int) -> tuple[Sequences, Integers]:
    """These runs of rows, and the sequence that each is of. Each gets its sequence's first `opening` rows as well.

    Too many rows are thinned, which keeps the states in their order, and is good enough to tell starts apart.
    """
    offsets = chunked.sequences.offsets
    owners, stride = np.searchsorted(offsets, starts, "right") - 1, max(-(-(stops - starts).sum() // _MOST_AT_HAND), 1)
    runs = [
        np.union1d(np.arange(first, min(first + opening, start)), np.arange(start, stop, stride))
        for first, start, stop in zip(offsets[owners].tolist(), starts.tolist(), stops.tolist(), strict=True)
    ]
    rows = np.concatenate([np.empty(0, np.int64), *runs])
    return chunked.excerpt(rows, np.cumsum([0, *map(len, runs)])), owners
