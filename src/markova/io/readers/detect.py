"""Tell what kind of file this is from what it holds, and read it."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from markova.data.chunks.parquet import scan_parquet
from markova.data.labels import LabelEncoder
from markova.data.parsing.numbers import is_number
from markova.errors import Argument, DataError, ImpossibleSequenceError, Message, format_list
from markova.io.readers.content import check_size, decode_text, decompress
from markova.io.readers.delimited import read_delimited
from markova.io.readers.excel import read_sheets
from markova.io.readers.fasta import read_fasta
from markova.io.readers.header import WHITESPACE, Header, find_column, find_header, find_positional_header
from markova.io.readers.headerless import are_values, read_values
from markova.io.readers.parquet import read_parquet
from markova.io.readers.spec import ColumnSpec, FileOptions, Input
from markova.io.readers.table import make_no_column_error, read_table

_FASTA = re.compile(r"\s*+(?:[;#].*+\s*+)*+>")


@contextmanager
def name_errors(name: str) -> Iterator[None]:
    """Put the name of a file in the errors from reading it."""
    try:
        yield
    except ImpossibleSequenceError:
        raise
    except DataError as error:
        raise error.add_context(f"Cannot read {'standard input' if name == '-' else name}.") from None


def read_file(name: str, spec: ColumnSpec, options: FileOptions) -> Input:
    """`name` is a file, a directory of Parquet, or "-" for standard input."""
    with name_errors(name):
        if os.path.isdir(name):
            return read_parquet(scan_parquet(Path(name)), spec, options)
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
            check_size(os.fstat(file.fileno()).st_size)
            is_prose = bool(re.search(r"\.te?xt(\.\w+)?$", name.lower()))
            return read_bytes(decompress(file), spec, options, is_prose=is_prose)


def read_bytes(
    content: bytes, spec: ColumnSpec, options: FileOptions, line_offset: int = 0, *, is_prose: bool = False
) -> Input:
    """In prose, words with no sign of a header are data. `line_offset` is added to the numbers of lines."""
    if content.startswith(b"PAR1"):
        return read_parquet(pl.scan_parquet(content), spec, options)
    if content.startswith(b"PK\x03\x04"):
        return _read_workbook(read_sheets(content), spec, options)
    text, encoding = decode_text(content, options.encoding)
    result = _read_text(text, spec, options, line_offset, is_prose)
    if options.encoding is None and not encoding.lower().startswith(("utf", "ascii")):
        opening = f"The file is not Unicode, so it was read as {encoding}. "
        result.notes.append(Message(opening, Argument("encoding"), " changes that."))
    if encoding.lower().startswith(("utf-16", "utf-32")):
        result.first_line = None
    return result


def _read_workbook(sheets: dict[str, str], spec: ColumnSpec, options: FileOptions) -> Input:
    if options.sheet is not None:
        if (index := find_column(options.sheet, list(sheets))) is None:
            remedy = f"Name one of {format_list(sheets)}."
            raise DataError(
                f"There is no sheet {options.sheet!r}.", remedy=remedy, argument="sheet", value=options.sheet
            )
        sheets = dict([list(sheets.items())[index]])
    titles = [
        title
        for title, text in sheets.items()
        if find_positional_header(text, spec.required, options.header) or find_header(text, spec.required)
    ]
    if len(titles) > 1:
        remedy = Message("Say which with ", Argument("sheet"), ".")
        raise DataError(f"The sheets {format_list(titles)} could each be the data.", remedy=remedy, argument="sheet")
    result = _read_text(sheets[titles[0]] if titles else max(sheets.values(), key=len, default=""), spec, options)
    result.first_line = None
    return result


def _is_headerless(text: str, first_line: str, header: Header | None, spec: ColumnSpec, is_prose: bool) -> bool:
    kind = spec.single_kind
    if kind is None or (
        header is not None and spec.observed and (header.separator != WHITESPACE or header.is_positional)
    ):
        return False
    if isinstance(kind, LabelEncoder) and not kind.pooled:
        return are_values(first_line, kind)
    if are_values(first_line, "numbers"):
        return True
    if kind == "numbers" or (header is not None and len(header.names) > 1 and not (is_prose and " " in first_line)):
        return False
    # Words under no header, unless the first is the name of a column: it would not recur, and numbers might follow.
    below = text[: 2**20].split()[len(first_line.split()) :]
    if below and 2 * sum(map(is_number, below[:100])) >= len(below[:100]):
        return False
    recurs = not spec.observed and (not below or first_line in below)
    return is_prose or recurs or (isinstance(kind, LabelEncoder) and first_line in kind)


def _read_text(
    text: str, spec: ColumnSpec, options: FileOptions, line_offset: int = 0, is_prose: bool = False
) -> Input:
    if not (first := re.search(r"\S.*", text)):
        raise DataError("The file is empty.", argument="data")
    header = None
    if not options.letters:
        header = find_positional_header(text, spec.required, options.header)
        header = header or (None if options.header == "no" else find_header(text, spec.required))
    if _FASTA.match(text) and (header is None or len(header.names) == 1 or not spec.required):
        return read_fasta(text[text.index(">") :], spec)
    has_no_header = options.letters or (options.header == "no" and header is None)
    if spec.single_kind is not None and (
        has_no_header or (options.header is None and _is_headerless(text, first[0].strip(), header, spec, is_prose))
    ):
        return read_values(text, spec, options, line_offset)
    if header is None:
        nearest = None if options.header == "no" else find_header(text, [])
        raise make_no_column_error(spec, nearest.names if nearest else [])
    result = read_table(read_delimited(text, header, spec, options, line_offset), spec, options)
    if header.aliases:
        result.notes.append(f"The header has several rows, and ends at line {header.line}.")
    return result
