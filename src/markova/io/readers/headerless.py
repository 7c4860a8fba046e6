"""Plain symbols or numbers, with no header and no columns."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from markova.arrays import Booleans, Integers
from markova.data.dialect import MISSING_MARKS, ColumnKind, Dialect
from markova.data.labels import LabelEncoder
from markova.data.parsing.numbers import is_number
from markova.data.parsing.symbols import is_symbol
from markova.errors import Argument, DataError, Location, Message
from markova.io.readers.delimited import make_empty_line_error
from markova.io.readers.spec import ColumnSpec, FileOptions, Input
from markova.io.readers.table import Table, read_table


def _is_run_of_letters(word: str, kind: ColumnKind) -> bool:
    """Whether a word is made of the model's letters, and is not itself a symbol."""
    return isinstance(kind, LabelEncoder) and word not in kind and len(word) > 1 and all(c in kind for c in set(word))


def are_values(line: str, kind: ColumnKind) -> bool:
    """Whether a first line is data, and so not a header or a title."""
    words = re.split(r"\s*[,;]\s*|\s+", line[:10_000].strip().rstrip(",;"))[:100]
    present = [word for word in words if word.lower() not in MISSING_MARKS]
    if isinstance(kind, LabelEncoder):
        return _is_run_of_letters(words[0], kind) or all(is_symbol(word, kind) for word in present)
    return all(map(is_number, present))


def _split_lines(lines: pl.Series, as_letters: bool, decimal: str | None) -> pl.Series:
    if as_letters:
        return lines.str.split("")
    if decimal == "comma":
        return lines.str.strip_chars_end(";").str.replace_all(r"\s*;\s*|\s+", ";").str.split(";")
    return lines.str.strip_chars_end(",;").str.replace_all(r"\s*[,;]\s*|\s+", ",").str.split(",")


def _check_lines_are_sequences(counts: Integers, is_numeric: bool, has_commas: bool, first_line: int) -> None:
    """`counts` has the number of values on each line that has any."""
    if is_numeric and (len(set(counts.tolist())) == 1 or (has_commas and counts.max() == 2)):
        raise DataError(
            "The lines could be sequences, rows of a table, or numbers with decimal commas.",
            remedy=Message(
                "For a table, count its columns from 1, as in ",
                Argument("column", 2),
                ", or add a header. For decimal commas give ",
                Argument("decimal", "comma"),
                ".",
            ),
            argument="column",
        )
    if len(counts) > 3 and counts[1:].max() == 1:
        raise DataError(
            f"Line {first_line} has several values and the rest have one each, so it could be a title.",
            remedy=Message("Delete it, or if it is a header, name it with ", Argument("column"), "."),
            argument="column",
        )


def _group_single_values(
    is_filled: Booleans, options: FileOptions, line_offset: int
) -> tuple[Booleans, Integers | None]:
    """With a value a line: the lines that are steps, and the lengths of the sequences if there are several."""
    is_inside = np.logical_or.accumulate(is_filled)
    empty_lines = np.flatnonzero(is_inside & ~is_filled)
    if len(empty_lines) and options.empty_lines is None:
        raise make_empty_line_error(int(empty_lines[0]) + 1 + line_offset, could_be_missing=True)
    if options.empty_lines == "split":
        return is_filled, np.diff(np.unique([0, *np.cumsum(is_filled)[empty_lines], is_filled.sum()]))
    return (is_inside if options.empty_lines == "missing" else is_filled), None


def read_values(
    text: str, spec: ColumnSpec, options: FileOptions, line_offset: int = 0, *, is_argument: bool = False
) -> Input:
    """A value a line is one sequence, and otherwise each line is a sequence. An argument has no line numbers."""
    kind, name = spec.single_kind, next(iter(spec.observed), "value")
    assert kind is not None
    lines = pl.Series(text.rstrip().split("\n")).str.strip_chars()
    is_kept = (lines != "").to_numpy()
    first = int(is_kept.argmax())
    values = _split_lines(lines, options.letters or _is_run_of_letters(lines[first], kind), options.decimal)
    counts = values.list.len().to_numpy().astype(np.int64)
    has_one_a_line = counts.max() == 1
    lengths = None
    if has_one_a_line:
        is_kept, lengths = _group_single_values(is_kept, options, line_offset)
    elif is_kept.sum() > 1:
        lengths = counts[is_kept]
        if not options.letters:
            is_numeric = (not isinstance(kind, LabelEncoder) or "," in text) and is_number(values[first][0])
            _check_lines_are_sequences(lengths, is_numeric, "," in text, first + 1 + line_offset)
    line_numbers = np.flatnonzero(is_kept) + 1 + line_offset
    offsets = np.append(0, np.cumsum(np.maximum(counts[is_kept], 1)))

    def locate_row(row: int) -> Location:
        index = int(np.searchsorted(offsets, row, "right")) - 1
        parts = [] if is_argument else [f"line {line_numbers[index]}"]
        if is_argument or offsets[index + 1] - offsets[index] > 1:
            parts.append(f"item {row - offsets[index] + 1}")
        return Location(", ".join(parts), row)

    cells = pl.DataFrame({str(name): values.filter(is_kept).explode(empty_as_null=True)})
    first_line = int(line_numbers[0]) if has_one_a_line and lengths is None else None
    dialect = Dialect(options.decimal, is_untyped=True)
    table = Table(cells.columns, cells, locate_row, dialect, first_line=first_line, lengths=lengths)
    result = read_table(table, replace(ColumnSpec({name: kind}), time=False, sentinels=spec.sentinels), options)
    below = lines.filter(lines != "")[1:50]
    is_unknown_word = not is_number(lines[first]) and not spec.observed and not isinstance(kind, LabelEncoder)
    is_default_name = lines[first] == "0" and below.str.contains(r"\.").all()
    if not is_argument and has_one_a_line and len(below) and (is_unknown_word or is_default_name):
        opening = f"The first line, {lines[first]!r:.40}, was read as a value. If it is a header, name it with "
        result.notes.append(Message(opening, Argument("column"), "."))
    return result
