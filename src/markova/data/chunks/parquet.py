"""Parquet files and directories, and any other lazy Polars table."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from markova.data.chunks.detect import PARQUET_NAME
from markova.data.chunks.source import HEAD_LENGTH, Lazy, Source, TemporaryDirectory
from markova.errors import DataError

BLOCK = 2**19
#: Directories that mark a table whose log, and not its list of files, says which rows are current.
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "_spark_metadata": "Spark streaming"}
_SAMPLED = 64  # keys from each sorted block, from which the borders of the merged ones are chosen


def _build_sort_key(path: Path) -> list[Any]:
    return [[int(s) if n % 2 else s for n, s in enumerate(re.split(r"(\d+)", part))] for part in path.parts]


def _check_table_format(directory: Path, subdirectories: list[str]) -> None:
    formats = [name for log, name in _TABLE_LOGS.items() if log in subdirectories]
    if formats or any(directory.glob("metadata/*.metadata.json")):
        raise DataError(
            f"{directory} is a{f' {formats[0]}' if formats else 'n Iceberg'} table, whose files include rows that "
            "have been replaced or deleted.",
            remedy="Open it with a reader of that format, such as polars.scan_delta, or export it as plain Parquet.",
            argument="data",
            value=str(directory),
        )


def is_parquet_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _list_parts(root: Path) -> list[Path]:
    """The files below `root` that are Parquet by name or by content. One that two links reach is listed once."""

    def raise_error(error: OSError) -> None:
        raise error

    visited: set[Path] = set()
    parts: dict[Path, Path] = {}
    for directory, subdirectories, names in root.walk(on_error=raise_error, follow_symlinks=True):
        if directory.resolve() in visited:
            subdirectories.clear()
            continue
        visited.add(directory.resolve())
        _check_table_format(directory, subdirectories)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith((".", "_")))
        for path in (directory / name for name in sorted(names) if not name.startswith((".", "_"))):
            target = path.resolve(strict=True)  # a broken link may have led to rows
            if PARQUET_NAME.search(path.name) or (path.is_file() and is_parquet_file(path)):
                parts.setdefault(target, path)
    return sorted(parts.values(), key=_build_sort_key)


def scan_parquet(path: Path) -> pl.LazyFrame:
    """A file, or those below a directory. They go by name, with part.2 before part.10."""
    if not path.is_dir():
        path.stat()
        return pl.scan_parquet(path, glob=False)
    if not (parts := _list_parts(path)):
        raise DataError(f"The directory {path} has no .parquet file in it.", remedy="Check the name.", argument="data")
    return pl.scan_parquet(parts, glob=False, hive_partitioning="=" in str(parts[0].parent.relative_to(path)))


def _run_query(query: Callable[[], Any]) -> Any:
    try:
        return query()
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"The data cannot be read: {str(error).splitlines()[0]}.",
            remedy="Each file must be whole Parquet, with the same columns as the rest.",
            argument="data",
        ) from None


def stream_parts(parts: Callable[[], Iterator[pl.DataFrame]]) -> pl.LazyFrame:
    """A lazy table that takes its parts one at a time."""
    schema = next(parts()).schema

    def read(columns: list[str] | None, condition: pl.Expr | None, most: int | None, _: Any) -> Iterator[pl.DataFrame]:
        for part in parts():
            part = part.cast(schema).head(len(part) if most is None else most)
            most = None if most is None else most - len(part)
            yield (part if condition is None else part.filter(condition)).select(columns or schema.names())
            if most == 0:
                return

    return register_io_source(read, schema=schema)


class PolarsSource(Source):
    """A table that gives the same rows in the same order each time that it is read."""

    _directories: tuple[TemporaryDirectory, ...] = ()  # that hold its files

    def __init__(self, data: pl.LazyFrame, most: int | None = None) -> None:
        self.data, self.most = data, most
        count = _run_query(data.select(pl.len()).collect).item()
        self.columns = _run_query(data.collect_schema).names()
        self.blocks = np.append(np.arange(0, max(count, 1), most or BLOCK), count)

    def read_head(self) -> pl.DataFrame:
        return _run_query(self.data.head(HEAD_LENGTH).collect)

    def rows(self, start: int, stop: int) -> Lazy:
        if not self.columns:
            return lambda: pl.DataFrame(height=stop - start)
        return lambda: _run_query(self.data.slice(start, stop - start).collect)

    def only(self, columns: Sequence[Any]) -> Source:
        other = copy.copy(self)
        other.data, other.columns = self.data.select(columns), list(columns)
        return other

    def sorted(self, tables: list[Lazy], keys: list[str]) -> Source:
        """A sample sort through temporary files, as Polars' own sort holds every row."""
        other, temporary = copy.copy(self), TemporaryDirectory()
        other._directories += (temporary,)
        directory = temporary.path
        runs, samples = [directory / f"{n}.arrow" for n in range(len(tables))], []
        for run, table in zip(runs, self.gather(tables), strict=True):
            (table := table.sort(keys)).write_ipc(run)
            samples.append(table.select(keys).gather_every(-(-int(self.blocks[1]) // _SAMPLED)))
        borders, cuts = pl.concat(samples).sort(keys).gather_every(_SAMPLED)[1:], []
        for run in runs:
            own = pl.read_ipc(run, columns=keys)
            merged = pl.concat([borders, own]).select(pl.arg_sort_by(keys, maintain_order=True)).to_series()
            cuts.append([0, *(np.flatnonzero(merged < len(borders)) - np.arange(len(borders))).tolist(), len(own)])
        for n, (starts, stops) in enumerate(pairwise(zip(*cuts, strict=True))):
            parts = [
                pl.scan_ipc(run, glob=False).slice(a, b - a) for run, a, b in zip(runs, starts, stops, strict=True)
            ]
            pl.concat(parts).collect().sort(keys).write_parquet(directory / f"{n}.parquet", compression="lz4")
        for run in runs:
            run.unlink()
        other.data = scan_parquet(directory)
        other.columns = other.data.collect_schema().names()
        return other

    def table(self, parts: list[Lazy]) -> pl.LazyFrame:
        return stream_parts(lambda: self.gather(parts))


class _QuerySource(PolarsSource):
    """A query that may order its rows differently on each run, as a group-by does. So it is run once, into a file."""

    def __init__(self, data: pl.LazyFrame, most: int | None) -> None:
        self.data, self.most = data, most
        self.columns = _run_query(data.collect_schema).names()

    def only(self, columns: Sequence[Any]) -> Source:
        directory = TemporaryDirectory()
        path = directory.path / "rows.parquet"
        _run_query(lambda: self.data.select(columns).sink_parquet(path, compression="lz4"))
        snapshot = PolarsSource(scan_parquet(path), self.most)
        snapshot._directories = (directory,)
        return snapshot


def open_query(query: pl.LazyFrame, most: int | None) -> PolarsSource:
    is_plain_scan = _run_query(lambda: query.explain(optimized=False)).startswith("Parquet SCAN")
    return PolarsSource(query, most) if is_plain_scan else _QuerySource(query, most)
