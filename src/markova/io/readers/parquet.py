"""Parquet: in memory if it is small, and otherwise in chunks."""

import os
from collections.abc import Hashable
from pathlib import Path

import polars as pl

from markova.data.chunks.parquet import PolarsSource, is_parquet_file, scan_parquet
from markova.data.dialect import ColumnKind, Dialect
from markova.data.frames import Frame
from markova.data.keys import Keys, resolve_keys
from markova.errors import Location
from markova.io.readers.content import check_size
from markova.io.readers.spec import ColumnSpec, FileOptions, Input
from markova.io.readers.table import Table, open_table, read_table

MAX_IN_MEMORY_ROWS = 2**21
_HEAD_LENGTH = 2**16


def _locate_row(row: int) -> Location:
    return Location(f"row {row + 1}", row)


def _build_table(cells: pl.DataFrame, options: FileOptions) -> Table:
    return Table(cells.columns, cells, _locate_row, Dialect(options.decimal, options.dates))


def read_parquet(query: pl.LazyFrame, spec: ColumnSpec, options: FileOptions) -> Input:
    source = PolarsSource(query)
    check_size(8 * source.count)
    return read_table(_build_table(source.rows(0, source.count)(), options), spec, options)


class LargeFile(PolarsSource):
    """`head` is its first rows, which decide the names and kinds of its columns."""

    head: Frame
    kinds: dict[Hashable, ColumnKind]
    keys: Keys

    def __init__(self, source: PolarsSource, spec: ColumnSpec, options: FileOptions) -> None:
        cells = source.rows(0, _HEAD_LENGTH)()
        self.head, self.kinds = open_table(_build_table(cells, options), spec, options)
        super().__init__(source.data.rename(dict(zip(cells.columns, self.head.columns, strict=True))))
        self.keys = resolve_keys(self.head, spec.sequence, spec.time, spec.remembered)
        self.frame_options = {"locate_row": _locate_row, "dialect": self.head.dialect, "observed": self.head.observed}


def open_large_file(name: str, spec: ColumnSpec, options: FileOptions) -> LargeFile | None:
    """None unless `name` is a Parquet file or directory of many rows."""
    if not (os.path.isdir(name) or (os.path.isfile(name) and is_parquet_file(Path(name)))):
        return None
    source = PolarsSource(scan_parquet(Path(name)))
    return LargeFile(source, spec, options) if source.count > MAX_IN_MEMORY_ROWS else None
