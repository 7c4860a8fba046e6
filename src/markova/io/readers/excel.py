"""The sheets of an .xlsx workbook, as CSV, so that they are read as any table is."""

import csv
import datetime
import io
import re
import warnings
import zipfile
import zlib
from typing import Any

from markova.errors import DataError
from markova.io.readers.content import check_size

_DECIMAL_COMMA = re.compile(r"\s*[-+]?[\d.]*,\d+\s*")


def _format_cell(value: Any, has_decimal_commas: bool) -> Any:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date()
    if has_decimal_commas and isinstance(value, float):  # or beside such text, 1.234 would pass for a thousand
        return str(value).replace(".", ",")
    return value


def _read_cells(values: Any, formulas: Any) -> list[Any]:
    """A formula that no spreadsheet has evaluated has no value. It stands as itself, so as not to pass for missing."""
    values.reset_dimensions()
    formulas.reset_dimensions()
    rows = [[(cell.value, cell.data_type) for cell in row] for row in values.iter_rows()]
    if not any((None, "n") in row for row in rows):
        return [[value for value, _ in row] for row in rows]
    return [
        [formula if cell == (None, "n") else cell[0] for cell, formula in zip(row, formula_row, strict=True)]
        for row, formula_row in zip(rows, formulas.iter_rows(values_only=True), strict=True)
    ]


def _format_sheet(rows: list[Any]) -> str:
    width = max((n for row in rows for n, value in enumerate(row, 1) if value is not None), default=0)
    check_size(16 * width * len(rows))
    commas = (value for row in rows for value in row if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value))
    has_decimal_commas = any(not re.search(r",\d{3}\s*$", value) for value in commas)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        cells = [_format_cell(value, has_decimal_commas) for value in row[:width]] + [None] * (width - len(row))
        writer.writerow(cells if set(row) - {None} else [])
    return text.getvalue()


def read_sheets(content: bytes) -> dict[str, str]:
    import openpyxl

    try:
        check_size(4 * sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles
            books = (openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=v) for v in (True, False))
            pairs = zip(*(book.worksheets for book in books), strict=True)
            return {values.title: _format_sheet(_read_cells(values, formulas)) for values, formulas in pairs}
    except DataError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError, ValueError) as error:
        raise DataError(
            f"The file is not a whole .xlsx workbook ({error}).",
            remedy="Save it again, as .xlsx or CSV.",
            argument="data",
        ) from None
