"""From the cells of a file to its sequences, by the same path as a dataframe in Python."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from markova.arrays import Integers
from markova.data.dialect import MISSING_MARKS, CellLocator, ColumnKind, Dialect, format_column_name
from markova.data.frames import Frame
from markova.data.inputs import read_frame
from markova.data.keys import is_named
from markova.data.parsing.numbers import convert_decimal_commas, is_malformed_number, is_number
from markova.data.parsing.symbols import unescape_formula
from markova.errors import Argument, DataError, Message, RowLocator, format_list, suggest_match
from markova.io.readers.header import find_column
from markova.io.readers.spec import ColumnSpec, FileOptions, Input

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean)\b", re.IGNORECASE)


class NoColumnError(DataError):
    """The required columns are not there, or on a pipe not yet."""


@dataclass
class Table:
    names: list[str]
    cells: pl.DataFrame  # a column for each name
    locate_row: RowLocator
    dialect: Dialect
    aliases: Sequence[Sequence[str]] = ()
    first_line: int | None = None
    lengths: Integers | None = None  # of the sequences, where the file's layout gives them


def make_no_column_error(spec: ColumnSpec, names: list[str]) -> NoColumnError:
    absent = next((name for name in spec.required if find_column(name, names) is None), None)
    if absent is None or not names:
        row = f"that names {format_list(spec.required)}" if spec.required else "of names"
        return NoColumnError(
            f"The file has no header: no row {row}.",
            remedy=Message("Add one above the data, or count columns from 1, as in ", Argument("column", 2), "."),
            argument="column",
        )
    argument = next((key for key in ("sequence", "time") if getattr(spec, key) == absent), "column")
    return NoColumnError(
        f"The file has no column {absent!r}. Its header is {format_list(names, 20)}.{suggest_match(absent, names)}",
        remedy=Message("Rename the column, or name the right one with ", Argument(argument), "."),
        argument=argument,
        value=absent,
    )


def _check_footer(table: Table, symbolic_columns: set[int]) -> None:
    """A total or a note under the table would pass for one more step."""
    if len(table.cells) < 3:
        return
    last = table.cells.row(-1)
    for index, cell in enumerate(last):
        if (
            index not in symbolic_columns
            and isinstance(cell, str)
            and cell.lower() not in MISSING_MARKS
            and not (cell[0].isdigit() or is_number(cell))
        ):
            above = table.cells[:, index].head(-1)
            is_note = not any(last[1:]) and len(last) > 1 and above.tail(1000).str.contains(r"^\d").all()
            if is_note or (_TOTAL.match(cell) and not (above == cell).any()):
                location = table.locate_row(len(above))
                raise DataError(
                    f"The last row, {location}, has {cell!r:.40}, so it looks like a total or a note and not a step.",
                    remedy="Delete it.",
                    argument="data",
                    value=cell,
                    location=location,
                )


def _make_names_unique(names: list[str], reserved: dict[int, str]) -> list[str]:
    """The columns in `reserved` get those names, and the others keep theirs as far as they can."""
    taken = set(reserved.values())
    unique = []
    for index, name in enumerate(map(unescape_formula, names)):
        while index not in reserved and name in taken:
            name = f"{name}_{index + 1}"
        unique.append(reserved.get(index, name))
        taken.add(unique[-1])
    return unique


def _find_columns(table: Table, spec: ColumnSpec) -> tuple[dict[Hashable, ColumnKind], dict[Hashable, int]]:
    """The observed columns, and the index of every column in use."""
    matches = {name: find_column(name, table.names, table.aliases) for name in [*spec.required, *spec.optional]}
    if any(matches[name] is None for name in spec.required):
        raise make_no_column_error(spec, table.names)
    indices = {name: index for name, index in matches.items() if index is not None}
    if not spec.unnamed:
        return spec.observed, indices
    others = {name: n for n, name in enumerate(table.names) if name and n not in indices.values()}
    if len(others) != len(spec.unnamed):
        raise DataError(
            f"The file has the columns {format_list(table.names, 20)}, and it is not clear which to use.",
            remedy=Message(
                f"Name {'it' if len(spec.unnamed) == 1 else 'them'}, as in ", Argument("column", table.names[-1]), "."
            ),
            argument="column",
        )
    if malformed := next(filter(is_malformed_number, others), None):
        raise DataError(
            f"{malformed!r} could be a header or a mistyped value.",
            remedy=Message("Correct it, or name it with ", Argument("column"), "."),
            argument="column",
            value=malformed,
        )
    return dict(zip(others, spec.unnamed, strict=True)), indices | others


def _check_single_lines(frame: Frame, name: Hashable) -> None:
    text = frame.get_series(name, "column").to_native()
    if frame.dialect.is_untyped and (has_newline := text.str.contains("\n", literal=True)).any():
        row = has_newline.arg_true()[0]
        problem = "is one cell of several lines, because of a quotation mark"
        raise CellLocator(name, frame.locate_row).make_error(row, text[row], problem, 'To mean the mark, write """".')


def open_table(table: Table, spec: ColumnSpec, options: FileOptions) -> tuple[Frame, dict[Hashable, ColumnKind]]:
    """A frame whose columns have the names that `spec` gives them, and the kind of each observed one."""
    observed, indices = _find_columns(table, spec)
    if not len(table.cells):
        raise NoColumnError("The file has a header, but no rows of data below it.", argument="data")
    kinds = observed | spec.extra
    _check_footer(table, {indices[name] for name, kind in kinds.items() if kind != "numbers"})
    names = _make_names_unique(table.names, {index: format_column_name(name) for name, index in indices.items()})
    cells = table.cells.rename(dict(zip(table.cells.columns, names, strict=True)))
    observed_names = list(map(format_column_name, observed))
    frame = Frame(
        cells, locate_row=table.locate_row, dialect=table.dialect, formats=options.formats, observed=observed_names
    )
    for name, kind in kinds.items():
        if (dtype := cells.dtypes[indices[name]]).is_nested() or dtype == pl.Binary:
            raise DataError(
                f"Column {name!r} holds {dtype}.", remedy="Give single numbers or words.", argument="column"
            )
        kinds[name] = frame.resolve_kind(name, kind, "column")
        if kinds[name] == "numbers":  # now, so that its errors name the file
            frame.read_column(name, "numbers", "column", spec.sentinels)
        else:
            _check_single_lines(frame, name)
    return frame, {name: kinds[name] for name in observed}


def read_table(table: Table, spec: ColumnSpec, options: FileOptions) -> Input:
    frame, kinds = open_table(table, spec, options)
    if table.lengths is not None and is_named(spec.sequence):
        raise DataError(
            Message(
                Argument("empty_lines", "split"), " and ", Argument("sequence"), " both say where the sequences are."
            ),
            remedy="Give only one.",
            argument="empty_lines",
        )
    remembered = dict(spec.remembered)
    if not (spec.requires_time or frame.has_key(remembered.get("time"))):
        remembered.pop("time", None)
    sequences = read_frame(frame, table.lengths, spec.sequence, spec.time, remembered)
    if table.lengths is not None:
        sequences = replace(sequences, names=list(range(1, sequences.count + 1)))

    def get_rows() -> pl.DataFrame:
        rows = frame.native
        if table.dialect.decimal == "comma" or "comma" in frame.formats.values():
            rows = pl.DataFrame([convert_decimal_commas(c) if c.dtype == pl.String else c for c in rows])
        if table.lengths is None:
            return rows
        *_, name = _make_names_unique([*rows.columns, "sequence"], {})
        return rows.select(pl.Series(name, np.repeat(np.arange(1, sequences.count + 1), table.lengths)), pl.all())

    return Input(sequences, get_rows, kinds, first_line=table.first_line)
