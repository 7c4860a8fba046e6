"""Dask dataframes. Tasks run wherever the active client or scheduler puts them, and the rows stay there."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from markova.arrays import Array, Integers
from markova.data.chunks.source import HEAD_LENGTH, ROW, Lazy, ResultStore, Source, TemporaryDirectory
from markova.parallel import threads
from markova.validation import require_extra

with require_extra("dask"):
    import dask
    import dask.dataframe as dd
    import distributed
    import pandas as pd


def _alone(function: Callable[..., Any], *values: Any) -> Any:
    with threads(1):  # Dask gives each core a task of its own
        return function(*values)


def _defer(function: Callable[..., Any], *lazies: Lazy) -> Lazy:
    return dask.delayed(_alone)(partial(function), *lazies)  # Dask does not look inside a partial


def _sliced(parts: Sequence[Lazy], offsets: Integers, start: int, stop: int) -> list[Lazy]:
    """Rows `start` to `stop`, out of parts that begin at these offsets. Each is cut where it lies."""
    inside = np.flatnonzero(np.minimum(offsets[1:], stop) > np.maximum(offsets[:-1], start)).tolist() or [0]
    cuts = {n: slice(max(start - int(offsets[n]), 0), stop - int(offsets[n]) if start < stop else 0) for n in inside}
    return [_defer(partial(_cut, cut), parts[n]) for n, cut in cuts.items()]


def _cut(rows: slice, part: Any) -> Any:
    return part[rows] if isinstance(part, np.ndarray) else part.iloc[rows]


def _joined(*parts: Any) -> Any:
    return (
        parts[0] if len(parts) == 1 else np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts)
    )


def _has_client() -> bool:
    try:
        distributed.get_client()
    except ValueError:
        return False
    return True


def _spill_partition(directory: TemporaryDirectory, index: int, partition: Any) -> None:
    partition.to_pickle(directory.path / str(index))


def _load_partition(directory: TemporaryDirectory, index: int) -> Any:
    return pd.read_pickle(directory.path / str(index))


class DaskSource(Source):
    cells = 2**24
    _parts: list[Lazy]

    def __init__(self, data: Any, most: int | None = None) -> None:
        self.data, self.most = data.to_frame() if data.ndim == 1 else data, most
        self.columns = list(self.data.columns)

    def read_head(self) -> Any:
        return self.data.partitions[0].map_partitions(partial(_cut, slice(HEAD_LENGTH)), meta=self.data._meta).compute()

    def _materialize(self, partitions: list[Lazy]) -> list[Lazy]:
        """Run the query once, since a shuffle may order its rows differently each time."""
        if _has_client():
            return self.keep(partitions)
        directory = TemporaryDirectory()
        dask.compute(*(_defer(partial(_spill_partition, directory, n), part) for n, part in enumerate(partitions)))
        return [_defer(partial(_load_partition, directory, n)) for n in range(len(partitions))]

    def only(self, columns: Sequence[Any]) -> Source:
        other = copy.copy(self)
        other.columns = list(columns)
        if not hasattr(self, "blocks"):
            other._parts = self._materialize(self.data[other.columns].to_delayed())
            other.blocks = np.cumsum([0, *self.gather(_defer(len, part) for part in other._parts)])
        return other

    def rows(self, start: int, stop: int) -> Lazy:
        return _defer(itemgetter(self.columns), _defer(_joined, *_sliced(self._parts, self.blocks, start, stop)))

    def defer(self, function: Callable[..., Any], *lazies: Lazy) -> Lazy:
        return _defer(function, *lazies)

    def gather(self, lazies: Iterable[Lazy]) -> Iterator[Any]:
        return iter(dask.compute(*lazies))

    def keep(self, lazies: list[Lazy]) -> list[Lazy]:
        return list(dask.persist(*lazies)) if _has_client() else lazies

    def create_store(self) -> ResultStore:
        return _DistributedStore(self)

    def sorted(self, tables: list[Lazy], keys: list[str]) -> Source:
        filled = [table for table, size in zip(tables, np.diff(self.blocks), strict=True) if size]
        data = dd.from_delayed(filled, verify_meta=False).sort_values(keys)
        source = DaskSource(data, self.most)
        source.frame_options = self.frame_options
        return source.only(list(data.columns))

    def table(self, parts: list[Lazy]) -> Any:
        [first] = self.gather([_defer(partial(_cut, slice(0)), parts[int(np.diff(self.blocks).argmax())])])
        divisions = self.data.divisions if self.data.known_divisions and self.data.npartitions == len(parts) else None
        return dd.from_delayed(parts, meta=first, divisions=divisions, verify_meta=False)


def _numbered(numbers: Array, values: Array) -> Any:
    return pd.DataFrame(values.reshape(len(values), -1)).rename(columns=str).assign(**{ROW: numbers})


def _unnumbered(flat: bool, table: Any) -> Array:
    values = table.drop(columns=ROW).to_numpy()
    return values[:, 0] if flat else values


class _DistributedStore(ResultStore):
    """Results that stay on the workers."""

    def __init__(self, source: Source) -> None:
        self._source, self._parts = source, dict[int, Lazy]()

    def fill(self, tasks: list[Lazy], starts: list[int]) -> Iterator[Any]:
        tasks = self._source.keep(tasks)
        self._parts |= {start: task[1] for start, task in zip(starts, tasks, strict=True)}
        return self._source.gather(task[0] for task in tasks)

    def rows(self, start: int, stop: int) -> Lazy:
        offsets = np.array([*sorted(self._parts), self._source.count])
        return _defer(_joined, *_sliced([self._parts[first] for first in offsets[:-1]], offsets, start, stop))

    def array(self) -> Array:
        return _joined(*self._source.gather(self._parts[start] for start in sorted(self._parts)))

    def restored(self, numbers: list[Lazy]) -> ResultStore:
        blocks = self._source.blocks.tolist()
        tables = [_defer(_numbered, own, self.rows(*blocks[n : n + 2])) for n, own in enumerate(numbers)]
        [dimensions] = self._source.gather([_defer(np.ndim, self.rows(0, 1))])
        other = _DistributedStore(source := self._source.sorted(tables, [ROW]))
        for start, stop in pairwise(source.blocks.tolist()):
            other._parts[start] = _defer(partial(_unnumbered, dimensions == 1), source.rows(start, stop))
        return other
