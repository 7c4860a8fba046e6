"""Dates from text. Polars reads ISO 8601, and every other spelling is first rewritten as that."""

import calendar
import datetime
import re
from typing import NamedTuple

import numpy as np
import polars as pl

from markova.data.dialect import CellLocator, DateOrder
from markova.errors import Argument, DataError, Message

_ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first", "year-first")
_MAX_CERTAIN_SPAN = 20  # two-digit years that are this close together are taken to be consecutive

_ISO_START = r"^\d{4}[-/]\d\d?[-/]\d\d?($|[T ])"
_ISO_PARTS = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(:\d\d)?(\.\d+)?(Z|[-+][\d:]+)?)?")
_CLOCK = r"(?:^|[t :_]|\bat )(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([ap]m)?\s*(z|utc|gmt)?\s*([-+]\d\d(?::?\d\d)?)?$"
_MONTH = "(?:0[1-9]|1[0-2])"
#: Compact clocks get colons, and a period such as 2020-01-06/2020-01-12 becomes its start.
_CELL_REWRITES = [
    (rf"^((?:19|20)\d\d{_MONTH}\d\d)[t _]?(\d\d)(\d\d)(\d\d)(\.\d+|z|[-+]\d+|$)", "$1 $2:$3:$4$5"),
    (rf"^((?:19|20)\d\d{_MONTH}\d\d)[t _]?(\d\d)(\d\d)$", "$1 $2:$3"),
    (rf"^((?:19|20)\d\d{_MONTH}\d\d|\d{{4}}-\d\d-\d\d)[t _]?(\d\d)$", "$1 $2:00"),
    (r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", "$1"),
]
#: These leave a date as fields between spaces, in which a named month is "m1" and a quarter is its first month.
_FIELD_REWRITES = [
    (r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*", ""),
    (r"(\d)(st|nd|rd|th)\b", "$1"),
    (r"(\d)m(\d)", "$1 m$2"),
    *((rf"q{quarter}", f" m{3 * quarter - 2} ") for quarter in range(1, 5)),
    *(
        (rf"({name.lower()}|{name[:4].lower()}|{name[:3].lower()})", f" m{month.value} ")
        for month in calendar.Month
        for name in [month.name]
    ),
    (r"[-/.,\s年月日]+", " "),
]
_YEAR = r"(\d{4}|\d\d)"
#: From fields to year-month-day, under any order and then under each.
_COMMON_LAYOUTS = [
    (r"^(\d{4}) m?(\d\d?) (\d\d?)$", "$1-$2-$3"),
    (r"^(\d{4}) m?(\d\d?)$", "$1-$2-1"),
    (r"^m?(\d\d?) (\d{4})$", "$2-$1-1"),
    (rf"^(\d\d?) m(\d\d?) {_YEAR}$", "$3-$2-$1"),
    (rf"^m(\d\d?) (\d\d?) {_YEAR}$", "$3-$1-$2"),
    (rf"^((?:18|19|20)\d\d)({_MONTH})(\d\d)$", "$1-$2-$3"),
    (rf"^((?:19|20)\d\d)({_MONTH})$", "$1-$2-1"),
    (r"^$", "1970-1-1"),  # a time of day alone
]
_LAYOUTS: dict[DateOrder, list[tuple[str, str]]] = {
    "day-first": [(rf"^(\d\d?) (\d\d?) {_YEAR}$", "$3-$2-$1"), (r"^(\d\d?)(\d\d)((?:19|20)\d\d)$", "$3-$2-$1")],
    "month-first": [(rf"^(\d\d?) (\d\d?) {_YEAR}$", "$3-$1-$2"), (r"^(\d\d?)(\d\d)((?:19|20)\d\d)$", "$3-$1-$2")],
    "year-first": [(r"^(\d\d) (\d\d?) (\d\d?)$", "$1-$2-$3")],
}
_PYTHON_EXAMPLES = {"day-first": "dayfirst=True", "month-first": "dayfirst=False", "year-first": "yearfirst=True"}


class DateFormat(NamedTuple):
    """The orders of fields that a column could still have, and the first year that two digits can stand for."""

    orders: tuple[DateOrder, ...] = _ORDERS
    first_year: int | None = None


class _Reading(NamedTuple):
    times: pl.Series  # null where a cell is not a date in this reading
    first_year: int | None
    is_century_certain: bool = True


def _restrict_to_ascii(pattern: str) -> str:
    """Unicode's digits and word boundaries make a pattern ten times slower to compile."""
    return pattern.replace(r"\d", "[0-9]").replace(r"\b", r"(?-u:\b)")


def _rewrite(text: pl.Series, rules: list[tuple[str, str]]) -> pl.Series:
    for pattern, replacement in rules:
        text = text.str.replace_all(_restrict_to_ascii(pattern), replacement)
    return text


def _get_iso_layout(cell: str | None) -> str | None:
    if (match := _ISO_PARTS.fullmatch(cell or "")) is None:
        return None
    clock = f"{match[1]}%H:%M" if match[1] else ""
    return f"%Y-%m-%d{clock}{':%S' * bool(match[2])}{'%.f' * bool(match[3])}{'%#z' * bool(match[4])}"


def _parse_iso(text: pl.Series) -> pl.Series:
    """In UTC, where the cells have a zone. Polars is six times as fast if all have the layout of the first."""
    for layout in dict.fromkeys([_get_iso_layout(text[0]), None]):
        times = text.str.to_datetime(layout, strict=False, time_unit="us", time_zone="UTC", cache=False)
        if times.null_count() == text.null_count():
            break
    return times.dt.replace_time_zone(None)


def _split_clock(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell's date, and its 24-hour clock and zone in ISO form."""
    text = _rewrite(text.str.strip_chars().str.to_lowercase(), _CELL_REWRITES)
    clock, half, zone_name, offset = text.str.extract_groups(_restrict_to_ascii(_CLOCK)).struct.unnest()
    hour = clock.str.extract(r"^(\d+)").cast(pl.Int64)
    hour = hour.zip_with(half.is_null(), hour % 12 + 12 * (half == "pm").cast(pl.Int64))
    zone = offset.fill_null(zone_name.str.replace(".+", "+00:00")).fill_null("")
    clock = " " + hour.cast(pl.String).str.zfill(2) + clock.str.replace(r"^\d+", "").str.replace(",", ".") + zone
    return _rewrite(text, [(_CLOCK, "")]), clock.fill_null("")


def _choose_century(years: np.ndarray) -> tuple[int, bool]:
    """The first year of a century that holds these distinct two-digit years in their shortest span.

    It is certain if that span is short, or if it is the one that has no year in the future.
    """
    gaps = np.diff(years, append=years[0] + 100)
    last = int(gaps.argmax())
    span = 100 - int(gaps[last])
    next_year = datetime.date.today().year + 1
    is_past = (next_year - years[last]) % 100 == ((next_year - years) % 100).min()
    limit = next_year + (0 if is_past else _MAX_CERTAIN_SPAN)
    last_year = limit - (limit - int(years[last])) % 100
    return last_year - span - (99 - span) // 2, bool(is_past) or span <= _MAX_CERTAIN_SPAN


def _build_iso_dates(fields: pl.Series, order: DateOrder, first_year: int | None) -> _Reading:
    """Distinct dates as ISO text."""
    text = _rewrite(fields, _LAYOUTS[order])
    short_years = text.str.extract(r"^(\d\d)-").cast(pl.Int64)
    is_certain = True
    if short_years.null_count() < len(text):
        if first_year is None:
            first_year, is_certain = _choose_century(np.unique(short_years.drop_nulls()))
        years = ((short_years - first_year) % 100 + first_year).cast(pl.String)
        text = (years + text.str.slice(2)).fill_null(text)
    dates = text.set(~text.str.contains(r"^\d{4}-"), None).str.to_date("%Y-%m-%d", strict=False)
    weeks = fields.str.replace(r"^(\d{4}) ?w(\d\d)$", "$1 w$2 1").str.to_date("%G w%V %u", strict=False)
    return _Reading(dates.fill_null(weeks).cast(pl.String), first_year, is_certain)


def _has_days_in_first_field(fields: pl.Series) -> bool:
    """Whether the first field runs through a month. As years, its values would be the thirty from 2001 onward."""
    values = fields.str.extract(r"^(\d\d?) \d+ \d\d$").drop_nulls().cast(pl.Int64).unique()
    return len(values) >= 20 and values.max() in (30, 31)


def list_readings(text: pl.Series, date_format: DateFormat) -> dict[DateOrder, _Reading]:
    """The times under each order of fields that `date_format` allows."""
    if text.head(1).str.contains(_ISO_START).all():
        times = _parse_iso(text)
        if not times.null_count() and (times >= datetime.datetime(100, 1, 1)).all():
            return dict.fromkeys(date_format.orders, _Reading(times, date_format.first_year))
    dates, clocks = _split_clock(text)
    distinct = dates.unique()
    indices = dates.cast(pl.Enum(distinct)).to_physical()
    fields = _rewrite(distinct, _FIELD_REWRITES).str.strip_chars()
    is_blank = (fields == "").gather(indices) & (clocks == "")
    fields = _rewrite(fields, _COMMON_LAYOUTS)
    readings = {}
    for order in date_format.orders:
        if order == "year-first" and len(date_format.orders) > 1 and _has_days_in_first_field(fields):
            continue
        reading = _build_iso_dates(fields, order, date_format.first_year)
        times = (reading.times.gather(indices) + clocks).set(is_blank, None)
        readings[order] = reading._replace(times=_parse_iso(times))
    return readings


def are_dotted_months(text: pl.Series) -> bool:
    """Whether what could be decimals is 11.2019 or 2019.11. A plain 2019.1 is a decimal, unless later months follow."""
    if text.str.contains(r"^(0?[1-9]|1[0-2])\.(1[6-9]|2[01])\d\d$").all():
        return True
    return text.str.contains(r"^\d{4}\.(0?[1-9]|1[0-2])$").all() and text.str.contains(r"\.\d\d$").any()


def _make_ambiguity_error(
    text: pl.Series, row: int, readings: dict[DateOrder, _Reading], locator: CellLocator
) -> DataError:
    meanings = " or ".join(f"{reading.times[row]:%Y-%m-%d} ({order})" for order, reading in readings.items())
    options = [Argument("dates", order, f"pandas.to_datetime(..., {_PYTHON_EXAMPLES[order]})") for order in readings]
    remedy = Message("Say which with ", options[0], *(Message(" or ", option) for option in options[1:]), ".")
    return locator.make_error(row, text[row], f"is ambiguous: it could be {meanings}", remedy, "dates")


def choose_reading(
    text: pl.Series, readings: dict[DateOrder, _Reading], locator: CellLocator
) -> tuple[pl.Series, DateFormat]:
    """The times on which all complete readings agree, and the format that later rows of the column must have."""
    complete = {order: reading for order, reading in readings.items() if not reading.times.null_count()}
    if not complete:
        row = max(reading.times.is_null().arg_true()[0] for reading in readings.values())
        remedy = "Correct it; 2020-12-31 and 2020-12-31 23:59 are always understood."
        raise locator.make_error(row, text[row], "is not a number or a date like the others", remedy, "time")
    first, *others = complete.values()
    for other in others:
        if (differs := first.times != other.times).any():
            raise _make_ambiguity_error(text, differs.arg_true()[0], complete, locator)
    if not first.is_century_certain:
        row = first.times.arg_max() or 0
        year = first.times[row].year
        problem = f"is ambiguous: its year could be {year - 100} or {year}"
        raise locator.make_error(row, text[row], problem, "Write each year with four digits.", "time")
    return first.times, DateFormat(tuple(complete), first.first_year)
