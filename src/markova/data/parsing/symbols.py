"""Symbols from text."""

import re
import unicodedata
from typing import TYPE_CHECKING, Any

import numpy as np

from markova.arrays import Array
from markova.data.dialect import MISSING_MARKS
from markova.data.labels import LabelEncoder

if TYPE_CHECKING:
    import polars as pl

#: Text that a spreadsheet would run, unless it is just a signed number.
FORMULA_PATTERN = r"^\s*(=|[-+@].*[\w(])"
SIGNED_NUMBER_PATTERN = r"^[-+][\d.,]*\d([eE][-+]?\d+)?%?$"

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from running a cell."""
    return text[1:] if text.startswith("'") and re.match(FORMULA_PATTERN, text[1:]) else text


def normalize_accents(text: pl.Series) -> pl.Series:
    """An accented letter can be typed as one character or two."""
    is_ascii = (text.str.len_bytes() == text.str.len_chars()).all()
    return text if is_ascii else text.str.normalize("NFC")


def _parse_symbol(cell: str, labels: LabelEncoder | None, is_numeric: bool, is_untyped: bool) -> Any:
    if labels is not None and cell in labels:
        return cell
    if not cell or (is_numeric and cell.strip().lower() in MISSING_MARKS):
        return None
    if (labels is not None or (is_numeric and is_untyped)) and _PLAIN_NUMBER.fullmatch(cell):
        integer, _, fraction = cell.partition(".")
        return float(cell) if fraction.strip("0") else int(integer)
    if labels is None and not is_untyped:
        return cell
    if labels is not None and cell.lower() in ("true", "false") and any(isinstance(name, bool) for name in labels):
        return cell.lower() == "true"
    composed, decomposed = (unicodedata.normalize(form, unescape_formula(cell)) for form in ("NFC", "NFD"))
    return decomposed if labels is not None and composed not in labels and decomposed in labels else composed


def is_symbol(cell: str, labels: LabelEncoder) -> bool:
    return labels.find_code(_parse_symbol(cell, labels, False, True)) in range(len(labels))


def parse_symbols(cells: list[str], labels: LabelEncoder | None, *, is_untyped: bool) -> Array:
    """The symbol for each of a column's distinct cells, or None where it is missing.

    NA and its like are missing only among plain numbers, since elsewhere they may be words.
    """
    if labels is None:
        known = [cell for cell in cells if cell.strip().lower() not in MISSING_MARKS]
    else:
        known = [str(name) for name in labels.names[: len(labels) - labels.pooled]]
    is_numeric = bool(known) and all(map(_PLAIN_NUMBER.fullmatch, known))
    return np.fromiter((_parse_symbol(cell, labels, is_numeric, is_untyped) for cell in cells), object, len(cells))
