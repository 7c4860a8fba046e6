"""One pass over chunked data. The stretches of a long sequence are pieces, whose seams are checked like any others."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from markova.arrays import Integers
from markova.data.chunks.partition import Chunk
from markova.data.chunks.source import Lazy, ResultStore, Source
from markova.inference.mending import mend
from markova.inference.problem import Stretch
from markova.kernels.records import AFTER, BEFORE, LEAD, LEFT, PIECE_FIELDS, RIGHT, SEQUENCE, TRAIL

#: From a chunk's data and its place in a longer sequence, to a summary and any values for its own rows.
Task = Callable[[Any, Stretch | None], tuple[Any, Any]]


def _run(stretch: Stretch | None, task: Task, data: Any) -> tuple[Any, Any]:
    summary, values = task(data, stretch)
    return (summary, stretch), values


def _pieces(chunks: list[Chunk], margin: int) -> Integers:
    pieces = np.zeros((len(chunks), PIECE_FIELDS), np.int64)
    pieces[:, [LEAD, TRAIL, SEQUENCE]] = [(max(c.before - margin, 0), c.after, c.sequences.start) for c in chunks]
    for side, reach in ((BEFORE, LEAD), (AFTER, TRAIL)):
        pieces[:, side] = np.where(pieces[:, reach] > 0, np.cumsum(pieces[:, reach] > 0) - 1, -1)
    return pieces


class ChunkPass:
    """`data` has a lazy value for each chunk. Values for rows go to `sheet`, and summaries come from `summaries`."""

    def __init__(
        self,
        source: Source,
        chunks: list[Chunk],
        data: list[Lazy],
        margin: int,
        task: Task,
        sheet: ResultStore | None = None,
    ) -> None:
        self._source, self._chunks, self._data, self._task, self._sheet = source, chunks, data, task, sheet
        self._pieces = _pieces(chunks, margin) if chunks else np.empty((0, PIECE_FIELDS), np.int64)
        self._seams: Any = None
        self._unsettled: dict[int, tuple[Any, Stretch]] = {}

    def _stretch(self, n: int) -> Stretch | None:
        chunk, piece = self._chunks[n], self._pieces[n]
        if not (chunk.before or chunk.after):
            return None
        given = None if self._seams is None else self._seams[piece[[BEFORE, AFTER]]]
        return Stretch(chunk.stop - chunk.start, not chunk.before, chunk.after, piece[LEAD], piece[TRAIL], given)

    def _each(self, which: Integers) -> Iterator[tuple[Chunk, Any]]:
        """Run these chunks. Yield those with no seam."""
        source, numbers = self._source, which.tolist()
        # The rows are a task's only input, so a cluster runs it where they are.
        tasks = [source.defer(partial(_run, self._stretch(n), self._task), self._data[n]) for n in numbers]
        if self._sheet is None:
            found: Iterator[Any] = (summary for summary, _ in source.gather(tasks))
        else:
            found = self._sheet.fill(tasks, [self._chunks[n].start for n in numbers])
        for n, (summary, stretch) in zip(numbers, found, strict=True):
            if stretch is None:
                yield self._chunks[n], summary
                continue
            if self._seams is None:
                self._seams = np.full((self._pieces[:, AFTER].max() + 1, *stretch.seams.shape[1:]), np.nan)
            for end, (field, side) in enumerate(((BEFORE, RIGHT), (AFTER, LEFT))):
                if (seam := self._pieces[n, field]) >= 0:
                    self._seams[seam, side] = stretch.seams[end, side]
            self._unsettled[n] = summary, stretch

    def summaries(self, *, goes_back: bool, best: bool = False) -> Iterator[tuple[Chunk, Any]]:
        """In an order that depends only on the chunks."""
        yield from self._each(np.arange(len(self._chunks)))

        def run(which: Integers) -> None:
            list(self._each(which))

        if self._unsettled:
            hope = max(len(self._unsettled), 16)
            mend(self._pieces, self._seams, run, best=best, back=False, hope=hope)
            if goes_back and not any(stretch.is_impossible for _, stretch in self._unsettled.values()):
                mend(self._pieces, self._seams, run, best=best, back=True, hope=hope)
        yield from ((self._chunks[n], summary) for n, (summary, _) in self._unsettled.items())
