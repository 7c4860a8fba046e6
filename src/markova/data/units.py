"""Units of time, and the gaps between rows in one of them."""

import datetime
from typing import Any

import numpy as np

from markova.arrays import Floats
from markova.data.rows import Rows
from markova.errors import Argument, DataError, Message, ModelError, format_list

SECONDS = {"second": 1.0, "minute": 60.0, "hour": 3600.0, "day": 86_400.0, "week": 604_800.0}
SECONDS |= {"month": 365.25 * 86_400 / 12, "year": 365.25 * 86_400}
_SHORT = {"s": "second", "min": "minute", "h": "hour", "d": "day", "w": "week", "y": "year"}


def read_unit(unit: Any) -> str | None:
    name = str(unit).strip().lower()
    name = _SHORT.get(name, name.removesuffix("s"))
    if unit is not None and name not in SECONDS:
        raise ModelError(f"unit must be one of {format_list(SECONDS)}, not {unit!r:.40}.")
    return None if unit is None else name


def _make_time_error(rows: Rows, row: int, requirement: str) -> DataError:
    assert rows.times is not None
    location = rows.locate_row(row)
    problem = f"The time in {location} is {rows.times[row]}, but {requirement}."
    return DataError(problem, remedy="Correct it.", argument="time", value=rows.times[row], location=location)


def compute_time_gaps(rows: Rows, unit: str | None) -> Floats:
    """The time since the row before. It has no meaning at a sequence's first row."""
    times = rows.times
    if times is None:
        if rows.count:
            remedy = Message("Name its column with ", Argument("time"), ".")
            raise DataError("ContinuousTime needs each row's time.", remedy=remedy, argument="time")
        return np.empty(0)
    if times.dtype.kind == "O" and len(times):
        times = times.astype("M8[us]" if isinstance(times[0], datetime.date) else float)
    if times.dtype.kind in "mM":
        if unit is None:
            example = Argument("unit", "day", "ContinuousTime(unit='day')")
            raise DataError(
                "The times are dates.",
                remedy=Message("Say what the rates are per, as in ", example, "."),
                argument="unit",
            )
        gaps = np.diff(times, prepend=times[:1]) / np.timedelta64(1, "s") / SECONDS[unit]
    elif (bad := ~np.isfinite(times)).any():
        raise _make_time_error(rows, int(bad.argmax()), "it must be finite")
    else:
        gaps = np.where(times > np.roll(times, 1), times - np.roll(times, 1), 0).astype(float)
    if (bad := ~(gaps > 0) & (rows.steps > 0)).any():
        row = int(bad.argmax())
        raise _make_time_error(rows, row, f"it must come after {times[row - 1]}")
    return gaps
