"""Tell which data is to be read a chunk at a time."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from markova.data.chunks.source import Source
from markova.errors import DataError
from markova.validation import require_integer

_MIN_MAPPED_BYTES = 2**25  # a smaller memory map is read like any array
_MAX_PATH_LENGTH = 4096
PARQUET_NAME = re.compile(r"\.(parquet|parq|pq)(\.\w+)?$", re.IGNORECASE)
_DATA_FILE_NAME = re.compile(r"\.(csv|tsv|txt|dat|xlsx?|fa|fasta|fna|json|npy)(\.\w+)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Chunks:
    """`data` read about `rows` at a time: a Parquet file or directory, a lazy Polars or Dask dataframe, or an array.

    Such data needs no wrapping, unless the size of a chunk is to be chosen.
    """

    data: Any
    rows: int | None = None


def _is_path(text: str) -> bool:
    """Any other string is a sequence of letters."""
    if len(text) >= _MAX_PATH_LENGTH or ("." not in text and os.sep not in text):
        return False
    if _DATA_FILE_NAME.search(text) and os.path.isfile(text):
        raise DataError(
            f"{text!r} could be the name of a file or a sequence of letters.",
            remedy="Read the file into a dataframe first, or pass list(text) for its letters.",
            argument="data",
            value=text,
        )
    return bool(PARQUET_NAME.search(text)) or (os.sep in text and len(text) > 1 and os.path.isdir(text))


def is_chunked(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return isinstance(data, np.memmap) and data.ndim in (1, 2) and data.nbytes > _MIN_MAPPED_BYTES
    if isinstance(data, str):
        return _is_path(data)
    polars = sys.modules.get("polars")
    is_dask = hasattr(type(data), "npartitions") and hasattr(type(data), "map_partitions") and hasattr(data, "ndim")
    return (
        isinstance(data, Chunks | Source | os.PathLike) or is_dask or isinstance(data, getattr(polars, "LazyFrame", ()))
    )


def open_source(data: Any) -> Source:
    chunk_length = None
    if isinstance(data, Chunks):
        chunk_length = None if data.rows is None else require_integer(data.rows, "rows", minimum=1)
        data = data.data
    if isinstance(data, Source):
        return data
    if isinstance(data, np.ndarray) and data.ndim in (1, 2):
        return Source(data, chunk_length)
    if not (isinstance(data, str) or is_chunked(data)):
        raise DataError(
            f"Chunks cannot read a {type(data).__name__}.",
            remedy="Give a Parquet file or directory, a lazy Polars or Dask dataframe, or an array of 1 or 2 axes.",
            argument="data",
        )
    if hasattr(data, "npartitions"):
        from markova.data.chunks.dask import DaskSource

        return DaskSource(data, chunk_length)
    from markova.data.chunks.parquet import PolarsSource, open_query, scan_parquet

    if isinstance(data, str | os.PathLike):
        return PolarsSource(scan_parquet(Path(data)), chunk_length)
    return open_query(data, chunk_length)
