"""Numbers from text."""

import re
from collections.abc import Callable

import polars as pl

from markova.data.dialect import MISSING_MARKS, CellLocator, DecimalSeparator, Dialect
from markova.errors import Argument, Message

_SAMPLE_SIZE = 2000
_GROUP_SEPARATORS: dict[DecimalSeparator, str] = {
    "point": "[, \u00a0\u202f\u2009'\u2019]",
    "comma": "[. \u00a0\u202f\u2009'\u2019]",
}


def _build_pattern(separator: DecimalSeparator) -> str:
    group = _GROUP_SEPARATORS[separator]
    thousands = rf"[1-9]\d{{0,2}}({group}\d{{3}})+"
    lakhs = rf"[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"^[-+]?(\d+|{thousands}|{lakhs})?({'[.]' if separator == 'point' else ','}\d*)?([eE][-+]?\d+)?$"


_PATTERNS = {separator: _build_pattern(separator) for separator in _GROUP_SEPARATORS}
_UNIT = "[$€£¥₹%]"
#: These bring a minus sign to the front (Unicode, accounting and SAP), and turn Fortran's exponent into an e.
_REWRITES = [("\u2212", "-"), (r"^\((.*)\)$", "-${1}"), (r"^(.*\d)-$", "-${1}"), (r"(\d)[dD]([-+]\d)", "${1}e${2}")]
_NEARLY_A_NUMBER = r"^[-+\u2212(<>~$€£¥₹]*\s?[.,]?\d[\d.,\s']*([eEdD][-+]?\d+)?\s?[^\d\s]{0,4}$"
_DASHES = ["-", "\u2013", "\u2014"]
_DECIMAL_OPTIONS = Message(
    Argument("decimal", "point", "read_csv(..., thousands=',')"),
    " or ",
    Argument("decimal", "comma", "read_csv(..., decimal=',', thousands='.')"),
)


def is_number(cell: str) -> bool:
    cell = re.sub(rf"\s?{_UNIT}\s?", "", cell)
    for pattern, replacement in _REWRITES:
        cell = re.sub(pattern, re.sub(r"\$\{(\d)\}", r"\\g<\1>", replacement), cell)
    return any(map(str.isdigit, cell)) and any(re.match(pattern, cell) for pattern in _PATTERNS.values())


def is_malformed_number(cell: str) -> bool:
    return bool(re.match(_NEARLY_A_NUMBER, cell) or re.fullmatch(r"[-+]?[Oo]?\.\d+|\d[\d.]*[Ool][\d.]+", cell))


def is_numeric_column(text: pl.Series) -> bool:
    """Whether most cells, or most of the distinct ones, are numbers or malformed numbers."""
    cells = text.gather_every(len(text) // 100_000 + 1).drop_nulls().str.strip_chars()
    cells = cells.filter(~cells.str.to_lowercase().is_in(MISSING_MARKS))
    return any(2 * part.str.contains(_NEARLY_A_NUMBER).sum() >= len(part) for part in (cells, cells.unique()))


def cast_text(text: pl.Series, dtype: type[pl.DataType]) -> pl.Series:
    """Plain numerals as numbers, and null for other cells. As a query, it uses every core."""
    query = text.to_frame("x").lazy().cast(dtype, strict=False)
    return query.collect(engine="streaming").to_series().alias(text.name)


def _infer_separator(text: pl.Series) -> DecimalSeparator | None:
    """The decimal separator under which more cells are numbers."""
    text = text.filter(text.str.contains(r"\d"))
    point_count, comma_count = (text.str.contains(pattern).sum() for pattern in _PATTERNS.values())
    return None if point_count == comma_count else "point" if point_count > comma_count else "comma"


def _remove_grouping(text: pl.Series, separator: DecimalSeparator) -> pl.Series:
    digits = text.str.replace_all(_GROUP_SEPARATORS[separator], "")
    return digits if separator == "point" else digits.str.replace(",", ".", literal=True)


def convert_decimal_commas(text: pl.Series) -> pl.Series:
    """For output: a column of numbers with decimal commas gets points, and any other is unchanged."""
    if not text.str.contains(",", literal=True).any():
        return text
    is_missing = text.str.to_lowercase().is_in(MISSING_MARKS).fill_null(True)
    if not (text.str.contains(_PATTERNS["comma"]) | is_missing).all():
        return text
    return text.zip_with(is_missing, _remove_grouping(text, "comma"))


def _remove_unit(text: pl.Series, locator: CellLocator) -> tuple[pl.Series, str | None]:
    """Every number of a column must have the same currency or percent sign, if any has one."""
    units = text.str.extract(f"({_UNIT})")
    if units.null_count() == len(units):
        return text, None
    unit = units.drop_nulls()[0]
    if (differs := units.ne_missing(unit) & text.is_not_null()).any():
        row = differs.arg_true()[0]
        raise locator.make_error(row, text[row], f"lacks the {unit} of other cells", "Give every cell the same unit.")
    return text.str.replace(rf"^([-+\u2212(]?){_UNIT}\s*|\s*{_UNIT}(\)?)$", "${1}${2}"), unit


def _check_dashes(text: pl.Series, locator: CellLocator) -> None:
    """A spreadsheet's accounting format writes 0 as a dash."""
    is_dash = text.is_in(_DASHES).fill_null(False)
    if is_dash.any() and text.str.contains(r"[$€£¥₹(]").any():
        row = is_dash.arg_true()[0]
        raise locator.make_error(row, text[row], "could be zero or missing", "Write 0 for zero, or NA if missing.")


def parse_numbers(
    text: pl.Series,
    locator: CellLocator,
    dialect: Dialect,
    separator: DecimalSeparator | None,
    sample_table: Callable[[int], pl.Series],
) -> tuple[pl.Series, DecimalSeparator | None]:
    """Floats, with null for missing cells; and the decimal separator, which stays None if no cell has one.

    `sample_table` gives the text in the first rows of all columns, which decides a column of cells like 1.234.
    """
    values = cast_text(text, pl.Float64)
    others = text.filter(values.is_null()).drop_nulls()
    is_plain = others.str.to_lowercase().is_in(MISSING_MARKS).all()
    if is_plain and separator != "comma":
        if separator == "point" or _infer_separator(text.head(_SAMPLE_SIZE)) == "point":
            return values, "point"
        if not (text.str.contains(".", literal=True) & values.is_not_null()).any():
            return values, None
        if dialect.prefers_point and _infer_separator(sample_table(_SAMPLE_SIZE)) != "comma":
            return values, "point"

    text = text.str.strip_chars()
    lower_case = text.str.to_lowercase()
    if lower_case.is_in([*MISSING_MARKS, "true", "false"]).all():
        return lower_case.replace_strict({"true": 1, "false": 0}, default=None, return_dtype=pl.Float64), separator
    _check_dashes(text, locator)
    numerals, unit = _remove_unit(text.set(lower_case.is_in(MISSING_MARKS).fill_null(False), None), locator)
    for pattern, replacement in _REWRITES:
        numerals = numerals.str.replace(pattern, replacement)

    separator = separator or _infer_separator(numerals)
    if separator is None and (has_separator := numerals.str.contains(r"^[-+]?\d{1,3}[.,]\d{3}$")).any():
        separator = _infer_separator(sample_table(_SAMPLE_SIZE))
        default = "point" if dialect.prefers_point and not numerals.str.contains(",").any() else None
        if (separator is None and default is None) or (separator == "comma" and default == "point"):
            row = has_separator.arg_true()[0]
            remedy = Message("Say which with ", _DECIMAL_OPTIONS, ".")
            problem = "could have a decimal separator or a thousands separator"
            raise locator.make_error(row, text[row], problem, remedy, "decimal")
        separator = separator or "point"

    plain = _remove_grouping(numerals, separator or "point")
    values = plain.cast(pl.Float64, strict=False)
    is_malformed = ~numerals.str.contains(_PATTERNS[separator or "point"]) | (values.is_null() & plain.is_not_null())
    if is_malformed.any():
        row = is_malformed.arg_true()[0]
        expected = f"written with a decimal {separator} like the others" if is_number(text[row]) else "a number"
        family = Argument("column", f"{locator.column}:categorical", "Categorical()")
        remedy = Message(
            "Correct it, or write NA if it is missing. If the column holds symbols, fit it with ", family, "."
        )
        raise locator.make_error(row, text[row], f"is not {expected}", remedy)
    return (values / 100 if unit == "%" else values), separator
