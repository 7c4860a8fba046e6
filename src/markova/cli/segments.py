"""The runs of a path, as a table of steps or as BED coordinates."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import polars as pl

from markova.arrays import Integers
from markova.cli.outputs import by_name
from markova.data.chunks.source import gather_rows
from markova.data.keys import Keys
from markova.data.parsing.numbers import cast_text
from markova.data.paths import Path
from markova.data.sequences import Sequences
from markova.errors import MarkovaError
from markova.io.readers.header import find_column
from markova.io.readers.parquet import LargeFile
from markova.io.readers.spec import Input
from markova.model.hmm import HMM

_CHROMOSOME_NAMES = ("chr", "chrom", "chromosome", "contig", "seqname", "seqnames")
_START_NAMES = ("start", "chromStart", "pos", "position")
_END_NAMES = ("end", "chromEnd", "stop")
_MAX_WIDTH_SAMPLE = 2**20  # rows from which the width of a bin is found

#: From a column's name and some rows, counted in time order, to their cells.
CellReader = Callable[[Hashable, Integers], pl.Series]


def get_sequence_names(sequences: Sequences, indices: Any) -> dict[str, pl.Series]:
    return {} if sequences.names is None else {"sequence": by_name(sequences.names, indices)}


def _make_cell_reader(data: Input | LargeFile, path: Any) -> CellReader:
    def read_cells(name: Hashable, rows: Integers) -> pl.Series:
        if isinstance(data, Input):
            order = data.sequences.order
            return data.get_rows()[str(name)].gather(rows if order is None else order[rows])
        return gather_rows(data.only([str(name)]), path.get_input_rows(rows)).to_series()

    return read_cells


def _find_named_column(candidates: tuple[str, ...], columns: list[str]) -> str | None:
    indices = (find_column(name, columns) for name in candidates)
    return next((columns[index] for index in indices if index is not None), None)


def _read_coordinates(read_cells: CellReader, name: Hashable, rows: Integers) -> Integers:
    cells = read_cells(name, rows)
    is_readable = cells.dtype.is_numeric() or cells.dtype == pl.String
    values = cast_text(cells, pl.Float64).to_numpy() if is_readable else np.full(len(cells), np.nan)
    if (is_invalid := ~(values >= 0) | (values != np.floor(values))).any():
        raise MarkovaError(
            f"BED has positions, but column {name!r} holds {cells[int(is_invalid.argmax())]!r}.",
            remedy="Give --time a column of integers from 0, or write CSV.",
        )
    return values.astype(np.int64)


def _infer_bin_width(read_cells: CellReader, sequences: Sequences) -> int:
    """The smallest gap between positions, if every gap is a multiple of it. Otherwise the rows are single sites."""
    rows = np.arange(min(sequences.rows, _MAX_WIDTH_SAMPLE))
    gaps = np.diff(_read_coordinates(read_cells, sequences.keys.time, rows))[~np.isin(rows[1:], sequences.offsets)]
    if not len(gaps):
        raise MarkovaError("No sequence has two rows, so the width of a bin is unknown.", remedy="Add a column 'end'.")
    return 1 if (gaps % gaps.min()).any() else int(gaps.min())


def _check_bed_keys(sequences: Sequences, keys: Keys, columns: list[str]) -> None:
    """Without its key, a table that has coordinates would get row numbers for positions, or one name for all rows."""
    for option, is_absent, candidates in (
        ("--time", keys.checks_dates, _START_NAMES),
        ("--sequence", sequences.names is None, _CHROMOSOME_NAMES),
    ):
        if is_absent and (name := _find_named_column(candidates, columns)) is not None:
            raise MarkovaError(
                f"BED would ignore the column {name!r}.", remedy=f"Add {option} {name}, or write CSV to count rows."
            )


def format_segments(model: HMM, data: Input | LargeFile, path: Path, *, as_bed: bool) -> pl.DataFrame:
    sequences = path._sequences
    owners, starts, stops, states = path.runs()
    first_rows = sequences.offsets[owners] + starts
    last_rows = sequences.offsets[owners] + stops - 1
    time, read_cells = sequences.keys.time, _make_cell_reader(data, path)
    table: dict[str, Any] = get_sequence_names(sequences, owners)
    table |= {"start": starts, "stop": stops, "state": by_name(model.states, states)}
    if not as_bed:
        table["steps"] = stops - starts
        if time is not None:
            table |= {f"first_{time}": read_cells(time, first_rows), f"last_{time}": read_cells(time, last_rows)}
        return pl.DataFrame(table)

    frame = data.head if isinstance(data, LargeFile) else sequences.frame
    columns = [] if frame is None else frame.columns
    _check_bed_keys(sequences, data.keys if isinstance(data, LargeFile) else sequences.keys, columns)
    if time is not None:
        table["start"] = _read_coordinates(read_cells, time, first_rows)
        end = _find_named_column(_END_NAMES, columns)
        if end == time:
            raise MarkovaError(f"BED starts at the column of --time, but that is {time!r}.", remedy="Name the start.")
        table["stop"] = _read_coordinates(read_cells, end or time, last_rows)
        if end is None:
            table["stop"] += _infer_bin_width(read_cells, sequences)
    bed = pl.DataFrame({"sequence": pl.repeat("sequence", len(starts), eager=True)} | table)
    return bed.with_columns(pl.col("sequence", "state").cast(pl.String).str.replace_all(r"\s", "_"))
