"""Find the separator of a table, and the rows that name its columns."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from markova.data.dialect import DATE_PATTERN, MISSING_MARKS, format_column_name
from markova.data.parsing.numbers import is_malformed_number, is_number
from markova.data.parsing.symbols import unescape_formula
from markova.errors import Argument, DataError, Message
from markova.io.readers.quotes import split_line

HEAD_ROW_COUNT = 200  # in which to look for the header
NO_SEPARATOR = "\x1f"
WHITESPACE = " "  # as a separator, any run of spaces and tabs
TOKEN_PATTERN = r'"(?:[^"]|"")*"|\S+'

_HEAD_LENGTH = 2**20
_MAX_SUBHEADER_COUNT = 3
_RULE = re.compile(r"[-=+:_ ]*[-=_]{3}[-=+:_ ]*")  # a line drawn under a header

CellType = Literal["number", "date", "word", "missing"]


class Header(NamedTuple):
    separator: str
    names: list[str]
    line: int  # its last; or with no header, the one above the data
    aliases: Sequence[Sequence[str]] = ()  # for each column, its other names in a header of several rows
    is_positional: bool = False


class _Row(NamedTuple):
    cells: list[str]
    line: int  # its last


def _fold_name(name: Hashable) -> str:
    text = unicodedata.normalize("NFKC", unescape_formula(format_column_name(name)))
    return re.sub(r"[\s_-]+", " ", text.casefold()).strip("# ")


def find_column(name: Hashable, names: Sequence[str], aliases: Sequence[Sequence[str]] = ()) -> int | None:
    """The index of a column. Letter case and stray spaces matter only if they tell two columns apart."""
    folded = _fold_name(name)
    indices = [n for n, other in enumerate(names) if other == str(name)]
    indices = indices or [n for n, other in enumerate(names) if _fold_name(other) == folded]
    indices = indices or [n for n, others in enumerate(aliases) if folded in map(_fold_name, others)]
    if len(indices) > 1:
        first, second = (names[n] for n in indices[:2])
        raise DataError(
            f"Columns {indices[0] + 1} and {indices[1] + 1} are both named {name!r}.",
            remedy="Rename one of them." if first == second else f"Write {first!r} or {second!r}.",
            argument="column",
            value=name,
        )
    return indices[0] if indices else None


@lru_cache(4096)
def _classify_cell(cell: str) -> CellType:
    if cell.lower() in MISSING_MARKS:
        return "missing"
    if is_number(cell):
        return "number"
    return "date" if re.match(rf"{DATE_PATTERN}|\d\d?:\d\d", cell) else "word"


def _read_head(text: str, separator: str, *, by_line: bool = False) -> list[_Row]:
    """The first rows that are not empty. With `by_line`, no quotation mark joins lines."""
    head = text[:_HEAD_LENGTH]
    rows = []
    if separator == WHITESPACE or by_line:
        for line, content in enumerate(head.split("\n", HEAD_ROW_COUNT)[:HEAD_ROW_COUNT], 1):
            if separator == WHITESPACE:
                cells = [token.strip('"') for token in re.findall(TOKEN_PATTERN, content)]
                cells = cells[1:] if cells[:1] in (["#"], ["%"]) else cells
            else:
                cells = [cell.strip() for cell in split_line(content, separator)[0]]
            rows.append(_Row(cells, line))
    else:
        reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        try:
            for cells in itertools.islice(reader, HEAD_ROW_COUNT):
                rows.append(_Row([cell.strip() for cell in cells], reader.line_num))
        except csv.Error:  # a huge cell, so not a table with this separator
            pass
    return [row for row in rows if any(row.cells)]


def _measure_width(cells: list[str]) -> int:
    return max((n for n, cell in enumerate(cells, 1) if cell), default=0)


def _classify_columns(rows: list[_Row]) -> list[CellType]:
    """The commonest type in each column."""
    columns = itertools.zip_longest(*(row.cells for row in rows), fillvalue="")
    counts = (Counter(kind for kind in map(_classify_cell, column) if kind != "missing") for column in columns)
    return [count.most_common(1)[0][0] if count else "missing" for count in counts]


def _resembles_data(cells: list[str], below: list[_Row]) -> bool:
    """Whether a row has numbers or dates where the rows below it do, and no word in such a column."""
    pairs = zip(map(_classify_cell, cells), _classify_columns(below), strict=False)
    types = [cell for cell, column in pairs if column in ("number", "date")]
    return "word" not in types and bool(set(types) - {"missing"})


def _is_subheader(cells: list[str], column_types: list[CellType], *, is_first: bool) -> bool:
    """A row of units or tickers has a word over every column of numbers. pandas may add a row that names the index."""
    if _RULE.fullmatch(" ".join(cells)):
        return True
    if any(_classify_cell(cell) in ("number", "date") or is_malformed_number(cell) for cell in cells):
        return False
    if is_first and set(cells) == {"", "-"}:  # no units, written as a dash for each column of numbers
        return True
    if not is_first and not any(cells[1:]):
        return column_types[:1] in (["number"], ["date"])
    pairs = list(zip(cells, column_types, strict=False))
    over_numbers = [cell for cell, column in pairs if column == "number"]
    words = [cell for cell, column in pairs if column in ("number", "date") and _classify_cell(cell) == "word"]
    is_bracketed = all(re.fullmatch(r"[(\[].*[)\]]", word) for word in words)
    is_complete = all(cell in words or cell in ("", "-") for cell in over_numbers)
    return is_complete and (
        len(words) >= 2 or (len(words) == 1 and (is_bracketed or ("date" in column_types and "" in cells)))
    )


def _has_row_names(cells: list[str], below: list[_Row]) -> bool:
    """R's write.table numbers the rows, and gives those numbers no name."""
    expected = [(len(cells) + 1, str(number)) for number in range(1, len(below) + 1)]
    return len(below) > 1 and [(len(row.cells), row.cells[0]) for row in below] == expected


def _build_header(separator: str, rows: list[_Row], index: int) -> Header:
    """The header that starts at `rows[index]`, with any rows under it that belong to it."""
    cells, line = rows[index]
    below = rows[index + 1 : index + 4 + _MAX_SUBHEADER_COUNT]
    if separator in (WHITESPACE, "\t") and _has_row_names(cells, below):
        return Header(separator, ["", *cells], line)
    levels = [cells]
    for n, row in enumerate(below[:_MAX_SUBHEADER_COUNT]):
        data = [other for other in below[n + 1 :] if {"number", "date"} & set(map(_classify_cell, other.cells))]
        if not _is_subheader(row.cells, _classify_columns(data), is_first=len(levels) == 1):
            break
        levels += [] if _RULE.fullmatch(" ".join(row.cells)) else [row.cells]
        line = row.line
    separator = separator if len(cells) > 1 else NO_SEPARATOR
    if len(levels) == 1:
        return Header(separator, cells, line)
    parts = [list(filter(None, column)) for column in itertools.zip_longest(*levels)][: len(cells)]
    counts = Counter(cells)
    names = [top if top and counts[top] == 1 else " ".join(part) for top, part in zip(cells, parts, strict=True)]
    if len(levels) > 2 and levels[-1][0] and not any(levels[-1][1:]):
        names[0] = levels[-1][0]
    return Header(separator, names, line, [[*part, " ".join(part)] for part in parts])


def _is_title(below: list[_Row]) -> bool:
    """Whether a single cell stands above a wider row of words, and then numbers."""
    are_words = [not any(cell and _classify_cell(cell) in ("number", "missing") for cell in row.cells) for row in below]
    return len(below) >= 3 and are_words[0] and not are_words[-1] and len(below[0].cells) > 1


def _find_named_header(separator: str, rows: list[_Row], required: Sequence[Hashable]) -> Header | None:
    """The first of the widest rows that name all the required columns. A row of data that holds a name is no header."""
    folded = set(map(_fold_name, required))
    candidates = []
    for index, (cells, _) in enumerate(rows):
        below = rows[index + 1 : index + 4]
        present = folded & set(map(_fold_name, cells))
        if not (present or (index < 20 and not any(map(is_number, cells)))) or (len(cells) == 1 and _is_title(below)):
            continue
        above = rows[index - 1].cells if index else []
        is_among_data = len(above) == len(cells) and _resembles_data(above, below or [rows[index]])
        if is_among_data and _resembles_data(cells, below or [rows[index - 1]]):
            continue
        header = _build_header(separator, rows, index)
        names = {_fold_name(name) for name in itertools.chain(header.names, *header.aliases)}
        first_rows = [row for row in rows[index + 1 : index + 8] if row.line > header.line][:1]
        is_aligned = separator != WHITESPACE or all(len(row.cells) == len(header.names) for row in first_rows)
        if folded <= names and is_aligned:
            candidates.append((present == folded, _measure_width(cells), -index, header))
    return max(candidates)[-1] if candidates else None


def _find_any_header(separator: str, rows: list[_Row]) -> Header | None:
    """The first of the widest rows of words, above the first number."""
    best = None
    for index, (cells, _) in enumerate(rows):
        if any(map(is_number, cells)):
            if best is not None:
                break
            continue
        below = rows[index + 1 : index + 4]
        width = _measure_width(cells)
        fits = all(len(row.cells) >= width for row in below) and not (width == 1 and _is_title(below))
        if fits and (best is None or (index < 20 and width > _measure_width(rows[best].cells))):
            best = index
    return None if best is None else _build_header(separator, rows, best)


def find_header(text: str, required: Sequence[Hashable]) -> Header | None:
    """A title can pass for a header only by being as wide as one, and a single column is never split."""
    headers = []
    for separator in ",;\t|":
        rows = _read_head(text, separator)
        headers.append(_find_named_header(separator, rows, required) if required else _find_any_header(separator, rows))
    best = max(filter(None, headers), key=lambda h: (_measure_width(h.names), len(h.names) > 1), default=None)
    if best is None and required:
        return _find_named_header(WHITESPACE, _read_head(text, WHITESPACE), required)
    return best


def _choose_positional_rows(text: str) -> tuple[str, list[_Row]]:
    """The separator that gives rows of one width and the most numbers or dates, and its rows below any title."""
    choices = []
    lines = text[:_HEAD_LENGTH].split("\n", HEAD_ROW_COUNT)
    comment_lines = {number for number, line in enumerate(lines, 1) if line.startswith(("# ", "##"))}
    for rank, separator in enumerate(("\t", ";", "|", ",", WHITESPACE)):
        rows = [row for row in _read_head(text, separator, by_line=True) if row.line not in comment_lines]
        if rows:
            [(width, count)] = Counter(len(row.cells) for row in rows[len(rows) // 2 :]).most_common(1)
            rows = rows[next(n for n, row in enumerate(rows) if len(row.cells) == width or is_number(row.cells[0])) :]
            types = _classify_columns(rows[:20])
            is_regular = width > 1 and count >= 0.8 * len(rows[len(rows) // 2 :])
            choices.append((is_regular, -types.count("word") / len(types), -rank, separator, rows))
    return max(choices)[3:] if choices else (NO_SEPARATOR, [])


def find_positional_header(text: str, required: Sequence[Hashable], has_header: str | None) -> Header | None:
    """If the required columns are all numbers such as 2 and the table has no header, one that numbers them from 1."""
    if has_header == "yes" or not required or not all(isinstance(name, str) and name.isdecimal() for name in required):
        return None
    separator, rows = _choose_positional_rows(text)
    width = max((len(row.cells) for row in rows[:20]), default=0)
    if not all(1 <= int(str(name)) <= width for name in required):
        return None
    first, below = rows[0], rows[1:20]
    if has_header is None:
        pairs = zip(map(_classify_cell, first.cells), _classify_columns(below), strict=False)
        if any(cell == "word" and column in ("number", "date") for cell, column in pairs):
            return None
        numerals = [int(cell) for cell in first.cells if cell.isdecimal()]
        is_counting = len(numerals) > 1 and numerals == list(range(numerals[0], numerals[0] + len(numerals)))
        others = [cell for cell in first.cells if not cell.isdecimal()]
        if is_counting and set(required) <= set(first.cells) and not any(map(is_number, others)):
            has_fractions = any(not cell.isdecimal() for row in below for cell in row.cells)
            if numerals[0] == 0 and (others == [""] or (not others and has_fractions)):  # as pandas names columns
                return None
            raise DataError(
                f"Line {first.line} could be a header that names the column {required[0]!r}, or the first row of data.",
                remedy=Message("Say which with ", Argument("header", "yes"), " or ", Argument("header", "no"), "."),
                argument="header",
            )
    names = [str(number) for number in range(1, width + 1)]
    return Header(separator if width > 1 else NO_SEPARATOR, names, first.line - 1, is_positional=True)
