"""A column of times, as numbers or instants that sort as the times do."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np

from markova.arrays import Array
from markova.data.dialect import CellLocator
from markova.data.frames import Formats, Frame, create_frame
from markova.data.series import convert_to_text, convert_to_times
from markova.errors import Location

if TYPE_CHECKING:
    import polars as pl

    from markova.data.parsing.dates import DateFormat

NUMBER_FORMAT = "numbers"  # the format of a time column that is not dates


def could_be_compact_date(number: Any) -> bool:
    """A cheap first test for 20200131, 202001 and 31012020, so that plain numbers are never turned into text."""
    digits = f"{number:.0f}" if number % 1 == 0 else ""
    is_year_first = len(digits) in (6, 8, 10, 12, 14) and "18" <= digits[:2] <= "20" and "01" <= digits[4:6] <= "12"
    return is_year_first or (len(digits) in (7, 8) and digits[-4:-2] in ("19", "20"))


def get_date_format(frame: Frame, name: Hashable) -> DateFormat:
    from markova.data.parsing.dates import DateFormat

    order = frame.dialect.dates
    return frame.formats.get((name, "time")) or (DateFormat() if order is None else DateFormat((order,)))


def _parse_dates(frame: Frame, name: Hashable, text: pl.Series, numbers: Array | None = None) -> Array:
    """`numbers` is the other reading of a column of integers, which holds unless all are valid dates."""
    from markova.data.parsing.dates import choose_reading, list_readings

    readings = list_readings(text, get_date_format(frame, name))
    is_undecided = numbers is not None and (name, "time") not in frame.formats
    if is_undecided and all(reading.times.null_count() for reading in readings.values()):
        assert numbers is not None
        frame.formats[name, "time"] = NUMBER_FORMAT
        return numbers
    times, frame.formats[name, "time"] = choose_reading(text, readings, CellLocator(name, frame.locate_row))
    return times.to_numpy()


def _read_numeric_times(frame: Frame, name: Hashable, numbers: Array) -> Array:
    known_format = frame.formats.get((name, "time"))
    if known_format is None:
        probes = numbers[np.linspace(0, len(numbers) - 1, 4, dtype=int)].tolist()
        if not all(map(could_be_compact_date, probes)) or (numbers % 1).any():
            known_format = frame.formats[name, "time"] = NUMBER_FORMAT
    if known_format == NUMBER_FORMAT:
        return numbers
    import polars as pl

    return _parse_dates(frame, name, pl.Series(numbers).cast(pl.String).str.strip_suffix(".0"), numbers)


def read_time_cell(name: Hashable, value: Any, location: Location, formats: Formats) -> Array:
    """One more time of a column whose earlier cells had `formats`."""
    if isinstance(value, int | float) and formats.get((name, "time")) == NUMBER_FORMAT:
        return np.array([value])
    frame = Frame(create_frame({name: [value]}), locate_row=lambda _: location, formats=formats)
    series = frame.get_series(name, "time")
    if series.null_count():
        locator = CellLocator(name, frame.locate_row)
        raise locator.make_error(0, value, "is a missing time", "Fill it in, or drop that row.", "time")
    return read_times(frame, name, series)


def read_times(frame: Frame, name: Hashable, series: nw.Series[Any]) -> Array:
    """`series` is the column `name`, which has no missing cell."""
    text = convert_to_text(series) if len(series) else None
    if text is None:
        times = convert_to_times(series)
        return _read_numeric_times(frame, name, times) if times.dtype.kind in "iuf" and len(times) else times
    import polars as pl

    from markova.data.parsing.dates import are_dotted_months
    from markova.data.parsing.numbers import cast_text, is_number

    first, known_format = text[0].strip(), frame.formats.get((name, "time"))
    if is_number(first) and not (integers := cast_text(text, pl.Int64)).null_count():
        return _read_numeric_times(frame, name, integers.to_numpy())
    if known_format != NUMBER_FORMAT and (known_format or not is_number(first) or are_dotted_months(text)):
        return _parse_dates(frame, name, text)
    numbers = frame.parse_numbers(name, text)
    if (is_missing := np.isnan(numbers)).any():
        row = int(is_missing.argmax())
        locator = CellLocator(name, frame.locate_row)
        raise locator.make_error(row, text[row], "is a missing time", "Fill it in, or drop that row.", "time")
    return _read_numeric_times(frame, name, numbers)
