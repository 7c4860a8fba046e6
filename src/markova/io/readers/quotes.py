"""Tell a quotation mark that quotes a cell from one that is text, as in 5" or in a column of tokens."""

import re
from itertools import pairwise

import polars as pl

from markova.errors import DataError


def make_quote_error(line: int | None) -> DataError:
    return DataError(
        f"A quotation mark is out of place{f', probably in line {line}' if line else ''}.",
        remedy='Put quotes around the whole cell and double any inside it, as in "5"" pipe".',
        argument="data",
    )


def split_line(line: str, separator: str, width: int | None = None) -> tuple[list[str], bool]:
    """The cells of a line by itself, and whether one opens a quote that the line does not close."""
    delimiter = re.escape(separator)
    cell_pattern = re.compile(rf' *"((?:[^"]|"")*+)" *(?={delimiter}|$)|([^{delimiter}]*)')
    cells, is_open, start = [], False, 0
    while start <= len(line):
        match = cell_pattern.match(line, start)
        assert match is not None
        cells.append(match[2] if match[1] is None else match[1].replace('""', '"'))
        is_open = is_open or (match[1] is None and match[2].startswith('"'))
        start = match.end() + 1
    is_open = is_open and line.count('"') % 2 == 1
    return (
        line.split(separator) if len(cells) <= line.count(separator) and width == line.count(separator) + 1 else cells
    ), is_open


def escape_literal_quotes(body: str, separator: str, width: int, first_line: int) -> str:
    """Rewrite as valid CSV each line that has all its cells only if its quotation marks are text.

    A CSV parser would take such a mark to open a cell, and would join all the rows up to the next one.
    """
    delimiter = rf"\x{ord(separator):02x}"
    # Two cells that are each one mark make valid CSV that is short of a cell. So a quoted cell is suspect if it
    # starts with the separator or, since tabs are seldom quoted, if it holds a tab.
    inner = r'(?:[^"\t]|"")*' if separator == "\t" else f'(?:(?:[^"{delimiter}]|"")(?:[^"]|"")*)?'
    cell = f'(?:"{inner}"|[^"{delimiter}]*)'
    is_plain = pl.col("line").str.contains(f"^{cell}(?:{delimiter}{cell})*$")
    lines = pl.scan_lines(body.encode(), name="line").with_row_index()
    suspects = lines.filter(~is_plain).collect(engine="streaming").rows()
    if not suspects:
        return body

    texts = body.split("\n")
    odd_indices = [index for index, text in suspects if text.count('"') % 2]
    closers = dict(pairwise(odd_indices))

    def is_whole_row(index: int) -> bool:
        return len(split_line(texts[index], separator, width)[0]) == width

    quoted_until = -1
    for index, text in suspects:
        if index <= quoted_until:
            continue
        cells, is_open = split_line(text, separator, width)
        closer = closers.get(index)
        if is_open and not (len(cells) == width and (closer is None or is_whole_row(closer))):
            if closer is None or (closer > index + 1 and all(map(is_whole_row, range(index + 1, closer)))):
                raise make_quote_error(first_line + index)
            quoted_until = closer
        else:
            texts[index] = separator.join('"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells)
    return "\n".join(texts)
