"""Write results for a file that is larger than memory."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import polars as pl

from markova.arrays import Array
from markova.cli.options import Writing
from markova.cli.outputs import beside, destination, format_of, writer
from markova.data.chunks.parquet import stream_parts
from markova.data.chunks.source import ResultStore
from markova.io.readers.parquet import LargeFile


def write_beside(
    file: LargeFile, sheet: ResultStore, columns: Callable[[Array], dict[str, Any]], writing: Writing
) -> None:
    """The file's rows, each with the columns made from its row of `sheet`."""

    def parts() -> Iterator[pl.DataFrame]:
        return (beside(file.rows(*ends)(), columns(sheet.rows(*ends)())) for ends in pairwise(file.blocks.tolist()))

    form = format_of(writing)
    if form == "parquet":
        with destination(writing.output) as output:
            stream_parts(parts).sink_parquet(output)
        return
    with writer(writing) as opened:
        for part in parts():
            opened.write(part)
            if form == "table":
                break
