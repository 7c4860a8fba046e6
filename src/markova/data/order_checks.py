"""Refuse a table whose other columns show that its rows are not the sequences that its keys make of them."""

import re
from collections.abc import Hashable, Iterator
from typing import Any

import narwhals as nw
import numpy as np

from markova.arrays import Array, Booleans, Integers, spans
from markova.data.dialect import DATE_PATTERN
from markova.data.frames import Frame
from markova.data.keys import Keys
from markova.data.sequences import Sequences
from markova.data.series import convert_to_array, convert_to_text, convert_to_times
from markova.data.times import could_be_compact_date, get_date_format
from markova.errors import Argument, DataError, Message

_MAX_CHECKED_COLUMNS = 32  # at each end of a wide table
_WINDOW_COUNT = 256
_WINDOW_LENGTH = 12
_MIN_DESCENT_RUN = 8  # random dates descend this many times in a row once in 362,880
_MIN_ROWS_PER_SEQUENCE = 4
_DATE_NAMES = ("date", "year", "datetime", "timestamp")  # of a column in which plain numbers are times too


def _list_checked_columns(frame: Frame) -> list[Hashable]:
    columns = frame.columns
    return list(dict.fromkeys([*columns[:_MAX_CHECKED_COLUMNS], *columns[-_MAX_CHECKED_COLUMNS:]]))


def _is_date_name(name: Hashable) -> bool:
    return str(name[0] if isinstance(name, tuple) else name).strip().lower() in _DATE_NAMES


def _could_be_date(name: Hashable, cell: Any) -> bool:
    if isinstance(cell, str) and not cell.isdecimal():
        return bool(re.match(DATE_PATTERN, cell))
    if isinstance(cell, str | int | float | np.number):
        return _is_date_name(name) or (len(str(cell)) < 20 and could_be_compact_date(float(cell)))
    return hasattr(cell, "year")


def find_date_columns(frame: Frame) -> Iterator[tuple[Hashable, nw.Series[Any]]]:
    """The columns and index levels that could hold dates, judged by one row so that other tables pay little."""
    if frame.row_count < 2:
        return
    if not frame.is_series:
        cells = dict(zip(frame.columns, frame.get_row(frame.row_count // 2), strict=True))
        for name in _list_checked_columns(frame):
            if cells[name] is None or _could_be_date(name, cells[name]):
                series = frame.get_series(name, "time")
                if cells[name] is not None or series.dtype in (nw.Date, nw.Datetime):
                    yield name, series
    for level, name in enumerate(frame.index_names):
        if _could_be_date(name, frame.native.index.get_level_values(level)[0]):
            yield name, frame.get_index_level(level)


def _list_possible_times(frame: Frame, name: Hashable, series: nw.Series[Any]) -> list[Array]:
    """The times under each reading that fits nearly every cell, with NaT or NaN for the others."""
    if series.dtype in (nw.Date, nw.Datetime):
        times = convert_to_times(series)
        return [times.astype("M8[us]") if times.dtype.kind == "O" else times]
    import polars as pl

    from markova.data.parsing.dates import list_readings

    text = convert_to_text(series)
    if text is None:
        text = pl.Series([str(cell).removesuffix(".0") for cell in convert_to_array(series).tolist()])
    text = text.fill_null("")
    candidates = [reading.times for reading in list_readings(text, get_date_format(frame, name)).values()]
    if _is_date_name(name) and min(times.null_count() for times in candidates):
        candidates.append(text.cast(pl.Float64, strict=False))
    fewest = min(times.null_count() for times in candidates)
    return [times.to_numpy() for times in candidates if times.null_count() == fewest <= len(text) // 10]


def _sample_windows(row_count: int) -> Integers:
    if row_count <= _WINDOW_COUNT * _WINDOW_LENGTH:
        return np.arange(row_count)
    starts = np.linspace(0, row_count - _WINDOW_LENGTH, _WINDOW_COUNT).astype(np.int64)
    return spans(starts, starts + _WINDOW_LENGTH)


def _find_backward_pair(ascends: Booleans, descends: Booleans, owners: Integers) -> int | None:
    """A descent, if the times mostly descend, or if they only descend in some sequence."""
    descent_counts = np.bincount(owners, descends)
    is_backward = (descent_counts >= _MIN_DESCENT_RUN) & (np.bincount(owners, ascends) == 0)
    if is_backward.any():
        return int((descends & is_backward[owners]).argmax())
    return int(descends.argmax()) if descends.sum() > 3 * ascends.sum() else None


def check_date_order(sequences: Sequences) -> None:
    """Refuse a date column that runs backwards, unless another runs forwards. Long tables are sampled."""
    frame = sequences.frame
    assert frame is not None
    columns = [
        (name, series) for name, series in find_date_columns(frame) if name is None or name != sequences.keys.sequence
    ]
    if not columns:
        return
    steps = _sample_windows(sequences.rows)
    rows = steps if sequences.order is None else sequences.order[steps]
    owners = np.searchsorted(sequences.offsets, steps, "right")
    is_pair = owners[1:] == owners[:-1]
    errors = []
    for name, series in columns:
        for times in _list_possible_times(frame, name, series[rows]):
            ascends = is_pair & (times[1:] > times[:-1])
            descends = is_pair & (times[1:] < times[:-1])
            if ascends.any() and not descends.any():
                return
            if (pair := _find_backward_pair(ascends, descends, owners[1:])) is not None:
                errors.append((name, series, int(steps[pair + 1]), int(rows[pair]), int(rows[pair + 1])))
    if errors:
        name, series, step, earlier_row, row = errors[0]
        location = sequences.locate_row(step)
        sorting = Argument("time", name, None if name is not None else "data.index = pandas.to_datetime(data.index)")
        raise DataError(
            f"The dates in {'the index' if name is None else f'column {name!r}'} run backwards: {series.item(row)}, in "
            f"{location}, follows {series.item(earlier_row)}. The rows could be newest first, or meant in this order.",
            remedy=Message("Sort them with ", sorting, ", or keep their order with ", Argument("time", False), "."),
            argument="time",
            value=series.item(row),
            location=location,
        )


def check_lone_sequence(frame: Frame, keys: Keys, times: Array) -> None:
    """The model's sequence column is absent and `times` are out of order. Refuse if another column explains that."""
    from markova.data.ordering import group_rows

    for sign in (np.greater, np.less):
        if sign(times[1:], times[:-1]).all():
            return
    for name in _list_checked_columns(frame):
        ids = frame.get_series(name, "sequence")
        if ids.dtype.is_float() or ids.dtype.is_nested() or ids.null_count() or name == keys.time:
            continue
        grouped = Sequences(None, np.array([0, len(times)]))
        group_rows(grouped, ids)
        ordered = grouped.in_time_order(times)
        ascends = (ordered[1:] > ordered[:-1])[grouped.has_next()[:-1]]
        if grouped.count * _MIN_ROWS_PER_SEQUENCE <= len(times) and (ascends.all() or not ascends.any()):
            raise DataError(
                f"The model groups rows by the column {keys.absent_sequence!r}, which is absent. The rows could be one "
                f"shuffled sequence, or a sequence for each value of {name!r}.",
                remedy=Message("Say which with ", Argument("sequence", False), " or ", Argument("sequence", name), "."),
                argument="sequence",
                value=keys.absent_sequence,
            )
