"""Rows that are read only when asked for, and the store that takes a result for each of them."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from shutil import rmtree
from typing import TYPE_CHECKING, Any

import numpy as np

from markova.arrays import Array, Integers

if TYPE_CHECKING:
    from markova.data.frames import Frame

Lazy = Any  # a value that a source works out on demand, wherever its rows lie

#: The columns by which rows are put in order: the number of the sequence, the time, and the caller's row.
NUMBER, INSTANT, ROW = "__sequence__", "__time__", "__row__"


HEAD_LENGTH = 64
_MAX_GATHERED_SPAN = 2**20  # rows


class TemporaryDirectory:
    """A directory that is deleted with this object. A pickled copy only refers to it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="markova-"))
        weakref.finalize(self, rmtree, self.path, ignore_errors=True)


class Source:
    """An array in this process, which may be memory-mapped. A subclass has tables, or works elsewhere.

    `blocks` are the offsets of the parts that it is best read in, and `most` is the rows of a chunk, if that is set.
    """

    columns: list[Any] | None = None
    frame_options: dict[str, Any] = {}  # the arguments of `Frame` for any of its rows
    cells = 2**22  # in the table of one chunk's densities or results

    def __init__(self, data: Any, most: int | None = None) -> None:
        self.data, self.most = data, most
        self.blocks: Integers = np.array([0, len(data)])

    @property
    def count(self) -> int:
        return int(self.blocks[-1])

    def rows(self, start: int, stop: int) -> Lazy:
        return lambda: np.asarray(self.data[start:stop])

    def defer(self, function: Callable[..., Any], *lazies: Lazy) -> Lazy:
        return lambda: function(*(lazy() for lazy in lazies))

    def gather(self, lazies: Iterable[Lazy]) -> Iterator[Any]:
        return (lazy() for lazy in lazies)

    def keep(self, lazies: list[Lazy]) -> list[Lazy]:
        """The same values, held ready if there is room for them."""
        return lazies

    def create_store(self) -> ResultStore:
        return ResultStore(self)

    # What only tables have.

    @property
    def opener(self) -> Callable[[Any, Any], Frame]:
        """What makes a `Frame` of some rows and the caller's numbers for them."""
        from markova.data.frames import open_rows

        return partial(open_rows, self.frame_options)

    def read_head(self) -> Any:
        """The first few rows, with every column."""
        raise NotImplementedError

    def only(self, columns: Sequence[Any]) -> Source:
        """With only these columns. A query is run once, for the first choice of them, and has no `blocks` before."""
        raise NotImplementedError

    def sorted(self, tables: list[Lazy], keys: list[str]) -> Source:
        """A source of these tables' rows, in order."""
        raise NotImplementedError

    def table(self, parts: list[Lazy]) -> Any:
        """A lazy table of the caller's library, from one part for each block."""
        raise NotImplementedError


class ResultStore:
    """A result for each row of a source, in a temporary file."""

    def __init__(self, source: Source) -> None:
        self._source, self._like = source, np.empty(0)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def fill(self, tasks: list[Lazy], starts: list[int]) -> Iterator[Any]:
        """Each task gives a summary, and the values from its start onward. Keep those, and yield the summaries."""
        for (summary, values), start in zip(self._source.gather(tasks), starts, strict=True):
            self._write(start, values)
            yield summary

    def _write(self, start: int, values: Array) -> None:
        self._like = values[:0].copy()
        self._file.seek(start * values[:1].nbytes)
        self._file.write(np.ascontiguousarray(values).data)
        self._file.flush()

    def _mapped(self, start: int, stop: int) -> Array:
        like = self._like
        if start == stop:
            return like
        skipped = start * like.itemsize * int(np.prod(like.shape[1:]))
        return np.memmap(self._file, like.dtype, "r+", skipped, (stop - start, *like.shape[1:]))

    def rows(self, start: int, stop: int) -> Lazy:
        return lambda: np.array(self._mapped(start, stop))

    def array(self) -> Array:
        return self._mapped(0, self._source.count)

    def restored(self, numbers: list[Lazy]) -> ResultStore:
        """The results in the caller's order. `numbers` has the caller's row for each of ours, block by block."""
        other, blocks = ResultStore(self._source), self._source.blocks.tolist()
        for start, stop in pairwise(blocks):  # a full disk is an error here, but a crash in a map
            other._write(start, self._mapped(start, stop))
        for start, rows in zip(blocks, self._source.gather(numbers), strict=False):
            other.array()[rows] = self._mapped(start, start + len(rows))
        return other


def gather_rows(source: Source, rows: Integers) -> Any:
    """These rows, brought to this process."""
    distinct, inverse = np.unique(rows, return_inverse=True)
    edges = np.union1d(source.blocks, np.arange(0, source.count, _MAX_GATHERED_SPAN))
    groups = [group for group in np.split(distinct, np.searchsorted(distinct, edges)) if len(group)]
    tasks = [
        source.defer(partial(_take_rows, group - group[0]), source.rows(int(group[0]), int(group[-1]) + 1))
        for group in groups
    ]
    return _take_rows(inverse, _concatenate_tables(list(source.gather(tasks or [source.rows(0, 0)]))))


def _take_rows(rows: Integers, table: Any) -> Any:
    return table.iloc[rows] if hasattr(table, "iloc") else table[rows]


def _concatenate_tables(tables: list[Any]) -> Any:
    if isinstance(tables[0], np.ndarray):
        return np.concatenate(tables)
    import narwhals as nw

    return nw.concat(map(nw.from_native, tables)).to_native()
