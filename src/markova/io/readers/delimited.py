"""The cells of delimited text, and which of its rows are steps."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from markova.arrays import Booleans, Integers
from markova.data.dialect import MISSING_MARKS, Dialect
from markova.data.keys import is_named
from markova.errors import Argument, DataError, Location, Message
from markova.io.readers.header import NO_SEPARATOR, TOKEN_PATTERN, WHITESPACE, Header, find_column
from markova.io.readers.quotes import escape_literal_quotes, make_quote_error
from markova.io.readers.spec import ColumnSpec, FileOptions
from markova.io.readers.table import Table

MAX_COLUMN_COUNT = 20_000
_MAX_COUNTER_COLUMNS = 8
_MAX_COUNTER_ROWS = 100_000


def _separate_tokens(body: str, width: int, first_line: int) -> str:
    """Aligned columns, with one separator between cells. A missing cell would shift the rest, so it is refused."""
    lines = pl.Series([body]).str.split("\n").explode(empty_as_null=False)
    tokens = lines.str.replace(r"^\s*#.*", "").str.extract_all(TOKEN_PATTERN)
    if (is_ragged := ~tokens.list.len().is_in([0, width])).any():
        index = is_ragged.arg_true()[0]
        raise DataError(
            f"Line {first_line + index} has {len(tokens[index])} cells between spaces, and not {width}.",
            remedy="Write NA for a missing cell, and put quotes around one that has a space in it.",
            argument="data",
        )
    return tokens.list.join(NO_SEPARATOR).str.join("\n").item()


def _split_cells(text: str, header: Header, line_offset: int) -> pl.DataFrame:
    """The cells below the header, as text with no spaces around it, and one column more than the header has."""
    width, separator, first_line = len(header.names), header.separator, header.line + 1 + line_offset
    if width > MAX_COLUMN_COUNT:
        raise DataError(
            f"The table is past the limit of {MAX_COLUMN_COUNT:,} columns.",
            remedy="Make each step a row.",
            argument="data",
        )
    start = 0
    for _ in range(header.line):
        start = text.find("\n", start) + 1 or len(text)
    body = text[start:]
    if separator == WHITESPACE:
        body, separator = _separate_tokens(body, width, first_line), NO_SEPARATOR
    if '"' in body:
        body = escape_literal_quotes(body, separator, width, first_line)
    content = (separator.join(map(str, range(width + 1))) + "\n" + body).encode()
    try:
        cells = pl.read_csv(content, separator=separator, infer_schema=False, truncate_ragged_lines=True)
    except pl.exceptions.PolarsError:
        odd_lines = (n for n, line in enumerate(body.split("\n"), first_line) if line.count('"') % 2)
        raise make_quote_error(next(odd_lines, None)) from None
    is_padded = not body.isascii() or any(space in body for space in ' \t"' if space != separator)
    return cells.select(pl.all().str.strip_chars()) if is_padded else cells


def make_empty_line_error(line: int, *, could_be_missing: bool) -> DataError:
    choices = {"missing": "a missing step"} if could_be_missing else {}
    choices |= {"split": "the end of a sequence", "skip": "only a gap"}
    first, *others = (Argument("empty_lines", choice) for choice in choices)
    return DataError(
        f"Line {line} is empty, which could be {' or '.join(choices.values())}.",
        remedy=Message("Say which with ", first, *(Message(" or ", other) for other in others), "."),
        argument="empty_lines",
    )


def _could_split_sequences(cells: pl.DataFrame, breaks: Integers, has_symbols: bool) -> bool:
    """Whether empty lines above the rows `breaks` could end sequences, and are not just stray or between all rows."""
    if len(breaks) == len(cells) - 1:
        return False
    cells = cells.head(_MAX_COUNTER_ROWS)
    is_break = np.isin(np.arange(1, len(cells)), breaks)
    has_running_counter = False
    for column in cells[:, :_MAX_COUNTER_COLUMNS]:
        values = column.cast(pl.Float64, strict=False)
        if values.null_count() and column.str.contains(r"^\d{4}-\d\d").all():  # ISO dates sort as text
            values = column.rank("dense").cast(pl.Float64)
        steps = np.diff(values.to_numpy())
        has_running_counter = has_running_counter or bool((steps > 0).all() or (steps < 0).all())
        if is_break.any() and (steps[~is_break] > 0).all() and 2 * (steps[is_break] <= 0).sum() >= is_break.sum():
            return True  # a counter or a clock starts again
    if has_symbols:
        return len(breaks) > 2 or not has_running_counter
    return len(breaks) > 1 and not has_running_counter


def _find_comments(first_cells: pl.Series, is_single: Booleans, is_symbolic: bool) -> Booleans:
    """Rows whose only cell is a comment or a code fence, and not #N/A or, among symbols, a hashtag."""
    is_comment = first_cells.str.contains(r"^(#+\s|```)" if is_symbolic else "^(#|```)")
    return is_single & (is_comment & ~first_cells.str.to_lowercase().is_in(MISSING_MARKS)).fill_null(False).to_numpy()


def _is_symbolic(spec: ColumnSpec, names: list[str]) -> bool:
    """Whether one of these columns is read as symbols."""
    kinds = (spec.observed | spec.extra).items()
    return any(kind not in ("numbers", "either") and find_column(name, names) is not None for name, kind in kinds)


def _find_data_rows(
    cells: pl.DataFrame, header: Header, spec: ColumnSpec, get_line: Callable[[int], int]
) -> tuple[Booleans, Booleans, list[int]]:
    """The rows that hold data, those that are empty, and the columns that have a name or a value."""
    width, first_cells = len(header.names), cells[:, 0]
    is_filled = cells.select((pl.all() != "").fill_null(False))
    counts = is_filled.sum_horizontal().to_numpy()
    is_data = counts > 0
    if width > 1 and (counts == 1).any():
        is_data &= ~_find_comments(first_cells, counts == 1, _is_symbolic(spec, header.names[:1]))
    is_repeat = (first_cells == header.names[0]).fill_null(False).to_numpy()
    if width > 1 and not header.is_positional and is_repeat.any():  # the header again, where files were joined
        is_data[is_repeat] &= [
            list(row[:width]) != header.names for row in cells.filter(is_repeat).fill_null("").iter_rows()
        ]
    if (is_long := is_filled[:, width].to_numpy() & is_data).any():
        raise DataError(
            f"Line {get_line(int(is_long.argmax()))} has more cells than the header's {width}.",
            remedy=f"Put quotes around a cell that has {header.separator!r} in it, or name every column.",
            argument="data",
        )
    unnamed = [n for n, name in enumerate(header.names[:-1]) if n and not name]
    if header.separator == "\t" and unnamed and header.names[-1]:
        is_shifted = (
            is_data & (is_filled[:, unnamed].sum_horizontal() > 0).to_numpy() & ~is_filled[:, width - 1].to_numpy()
        )
        if is_shifted.any():
            raise DataError(
                f"Line {get_line(int(is_shifted.argmax()))} has a cell under no name and none under the last, so the "
                "columns may be aligned with runs of tabs.",
                remedy="Put one tab between cells, or name every column.",
                argument="data",
            )
    return is_data, counts == 0, [n for n, name in enumerate(header.names) if name or is_filled[:, n].any()]


def read_delimited(text: str, header: Header, spec: ColumnSpec, options: FileOptions, line_offset: int = 0) -> Table:
    """The rows below the header that are steps. `line_offset` is added to the numbers of their lines."""
    all_cells = _split_cells(text, header, line_offset)

    def get_line(row: int) -> int:
        newline_count = all_cells.head(row).select(pl.sum_horizontal(pl.all().str.count_matches("\n").sum())).item()
        return header.line + 1 + row + newline_count + line_offset

    is_step, is_empty, columns = _find_data_rows(all_cells, header, spec, get_line)
    last_row = len(is_step) - int(is_step[::-1].argmax()) if is_step.any() else 0
    empty_rows = np.flatnonzero(is_empty[:last_row])
    if len(empty_rows):
        named_count = sum(map(bool, header.names))
        has_empty_cells = re.search(f"\n[{header.separator}]+\n(?=[^\n{header.separator}]*.*\\w)", text)
        could_be_missing = named_count <= len(spec.observed) + len(spec.unnamed) and (
            named_count == 1 or has_empty_cells
        )
        if len(header.names) == 1 and '\n""\n' in text:  # as pandas writes a missing value
            is_step[empty_rows] = (all_cells[:, 0].gather(empty_rows) == "").fill_null(False).to_numpy()
            empty_rows = empty_rows[~is_step[empty_rows]]
        if could_be_missing and len(empty_rows) and options.empty_lines is None:
            raise make_empty_line_error(get_line(int(empty_rows[0])), could_be_missing=True)
        is_step[empty_rows] = options.empty_lines == "missing" and (
            bool(could_be_missing) or not _has_keys(spec, header)
        )

    rows = np.flatnonzero(is_step)
    cells = (all_cells if len(rows) == len(all_cells) else all_cells.filter(is_step))[:, columns]
    breaks = np.setdiff1d(np.searchsorted(rows, empty_rows), [0])
    if len(breaks) and options.empty_lines is None and not _has_keys(spec, header):
        has_symbols = _is_symbolic(spec, header.names)
        if _could_split_sequences(cells, breaks, has_symbols):
            raise make_empty_line_error(get_line(int(rows[breaks[0] - 1]) + 1), could_be_missing=False)
    return Table(
        [header.names[n] for n in columns],
        cells,
        lambda row: Location(f"line {get_line(int(rows[row]))}", row),
        Dialect(options.decimal, options.dates, is_untyped=True, prefers_point=header.separator != ";"),
        aliases=[header.aliases[n] for n in columns] if header.aliases else (),
        first_line=get_line(int(rows[0])) if len(rows) and options.empty_lines != "split" else None,
        lengths=np.diff([0, *breaks, len(rows)]) if options.empty_lines == "split" else None,
    )


def _has_keys(spec: ColumnSpec, header: Header) -> bool:
    """Whether a column says where each row belongs, so that an empty line has nothing to say."""
    is_explicit = is_named(spec.sequence) or is_named(spec.time) or spec.sequence is False
    return is_explicit or any(find_column(name, header.names, header.aliases) is not None for name in spec.optional)
