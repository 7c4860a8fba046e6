"""Write results: as a table for a person, or as CSV, JSON or Parquet for a program."""

import errno
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from markova.arrays import Array
from markova.cli.messages import escape_control_characters, print_message
from markova.cli.options import Writing
from markova.data.parsing.numbers import cast_text
from markova.data.parsing.symbols import FORMULA_PATTERN, SIGNED_NUMBER_PATTERN
from markova.errors import MarkovaError
from markova.io.atomic import replacing
from markova.text import aligned

_EXTENSIONS = {".txt": "csv", "": "csv"} | {f".{name}": name for name in ("csv", "tsv", "json", "parquet", "bed")}
_SHOWN_ROWS = 1000
_CHUNK = 2**19


def check_output(output: str | None, *inputs: str | None) -> None:
    """Refuse, before any work is done, an output that could not be written or that would replace an input."""
    if output in (None, "-"):
        return
    assert output is not None
    if os.path.isdir(output) or not Path(output).parent.is_dir():
        code = errno.EISDIR if os.path.isdir(output) else errno.ENOENT
        raise OSError(code, f"{os.strerror(code)}. Give --output a file in a directory that exists", output)
    for name in filter(None, inputs):
        with suppress(OSError):
            if os.path.isdir(name) and Path(output).resolve().is_relative_to(Path(name).resolve()):
                raise MarkovaError(
                    f"{output} would become part of the data in {name}. Give --output another directory."
                )
            if os.path.isfile(output) and os.path.samestat(os.stat(output), os.stat(0 if name == "-" else name)):
                raise MarkovaError(f"{output} is an input too, and would be replaced. Give --output another name.")


@contextmanager
def destination(output: str | None) -> Iterator[BinaryIO]:
    if output is None or output == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with replacing(output) as file:
            yield file


def format_of(writing: Writing, default: str = "csv") -> str:
    if writing.output in (None, "-"):
        if writing.format == "parquet" and sys.stdout.isatty():
            raise MarkovaError("Parquet is not text. Give --output, or send it down a pipe.")
        return writing.format or ("table" if sys.stdout.isatty() else default)
    suffix = Path(writing.output or "").suffix.lower()
    if writing.format is None and suffix not in _EXTENSIONS:
        raise MarkovaError(f"{suffix} is not a format that can be written. Use .csv, .tsv, .json or .parquet.")
    return writing.format or (default if suffix in ("", ".txt") else _EXTENSIONS[suffix])


def by_name(names: Iterable[Any], indices: Array) -> pl.Series:
    """A column of states or symbols, which is null where the index is negative."""
    names = list(names)
    alike = set(map(type, names)) in ({int}, {float}, {bool}) and all(abs(name) < 2**63 for name in names)
    return pl.Series([*(names if alike else map(str, names)), None]).gather(indices)


def beside(rows: pl.DataFrame, columns: dict[str, Any]) -> pl.DataFrame:
    """Add columns. One of the input's that has the same name is kept, as input_NAME."""
    for name in set(columns) & set(rows.columns):
        other = f"input_{name}"
        while other in rows.columns:
            other += "_"
        rows = rows.rename({name: other})
    return pl.DataFrame([*rows, *(pl.Series(name, values, nan_to_null=True) for name, values in columns.items())])


def _as_text(column: pl.Series) -> pl.Series:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        column = pl.Series(
            column.name, [None if value is None else str(value) for value in column.to_list()], pl.String
        )
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    column = column.cast(pl.String)
    odd = cast_text(column, pl.Float64).is_null() & column.is_not_null()
    if not odd.any():
        return column
    runs = odd & column.str.contains(f"(?s){FORMULA_PATTERN}") & ~column.str.contains(SIGNED_NUMBER_PATTERN)
    return ("'" + column).zip_with(runs.fill_null(False), column).alias(column.name) if runs.any() else column


def _shown(value: Any) -> str:
    return (
        "" if value is None else f"{value:.8g}" if isinstance(value, float) else escape_control_characters(str(value))
    )


class Writer:
    """Takes the rows of one result, in as many parts as they come in."""

    def __init__(self, file: BinaryIO, form: str) -> None:
        self._file, self._form, self._begun = file, form, False
        self._widths: list[int] = []

    def write(self, rows: pl.DataFrame) -> None:
        for start in range(0, max(len(rows), 1), len(rows) + 1 if self._form in ("table", "parquet") else _CHUNK):
            self._file.write(
                self._encoded(rows if self._form in ("table", "parquet") else rows[start : start + _CHUNK])
            )
            self._begun = True
        self._file.flush()

    def close(self) -> None:
        if self._form == "json" and self._begun:
            self._file.write(b"\n]\n")

    def _encoded(self, rows: pl.DataFrame) -> bytes:
        content = io.BytesIO()
        if self._form == "table":
            return self._table(rows).encode(sys.stdout.encoding, "backslashreplace")
        if self._form == "parquet":
            rows.write_parquet(content)
        elif self._form == "json":
            pl.DataFrame([_as_text(c) if c.dtype == pl.Binary else c for c in rows]).write_ndjson(content)
            return (b",\n" if self._begun else b"[\n") + content.getvalue().rstrip().replace(b"\n", b",\n")
        elif self._form == "bed":  # for genome tools, which would take an apostrophe or a quote as part of a name
            rows.write_csv(content, separator="\t", include_header=False, quote_style="never")
        else:
            separator = "," if self._form == "csv" else "\t"
            if not self._begun:
                header = pl.DataFrame(
                    [pl.Series(str(n), [name]) for n, name in enumerate(_as_text(pl.Series(rows.columns)))]
                )
                header.write_csv(content, separator=separator, include_header=False)
            pl.DataFrame(list(map(_as_text, rows))).write_csv(content, separator=separator, include_header=False)
        return content.getvalue()

    def _table(self, rows: pl.DataFrame) -> str:
        cut = len(rows) > _SHOWN_ROWS and self._file.isatty()
        if cut:
            print_message(
                f"These are the first {_SHOWN_ROWS:,} of {len(rows):,} rows. For all, use --output or --format csv."
            )
        cells = [list(map(_shown, row)) for row in [rows.columns, *(rows[:_SHOWN_ROWS] if cut else rows).iter_rows()]]
        self._widths = self._widths or [max(map(len, column)) for column in zip(*cells, strict=True)]
        return aligned(cells[self._begun :], self._widths) + "\n"


@contextmanager
def writer(writing: Writing, default: str = "csv") -> Iterator[Writer]:
    form = format_of(writing, default)
    if form == "bed" and default != "bed":
        raise MarkovaError("BED holds segments. Use it with decode --segments.")
    with destination(writing.output) as file, closing(Writer(file, form)) as opened:
        yield opened


def write(rows: pl.DataFrame, writing: Writing, default: str = "csv") -> None:
    with writer(writing, default) as opened:
        opened.write(rows)
