"""Group a table's rows into sequences, and sort each by time."""

import unicodedata
from collections.abc import Hashable
from typing import Any

import narwhals as nw
import numpy as np

from markova.arrays import Array, Integers
from markova.data.dialect import MISSING_MARKS
from markova.data.frames import Frame
from markova.data.keys import Keys
from markova.data.order_checks import check_date_order, check_lone_sequence
from markova.data.parsing.symbols import normalize_accents
from markova.data.sequences import Sequences
from markova.data.times import read_times
from markova.errors import Argument, DataError, Message


def get_key_series(frame: Frame, name: Hashable, argument: str) -> nw.Series[Any]:
    """A column that has one value in every row."""
    series = frame.get_series(name, argument)
    subject = Message(f"Column {name!r}, given as ", Argument(argument))
    if series.dtype.is_nested():
        raise DataError(
            Message(subject, f", holds {series.dtype}."), remedy="Name a column of single values.", argument=argument
        )
    is_blank = series.is_null()
    if series.dtype.is_float():
        is_blank |= series.is_nan().fill_null(True)
    elif series.dtype == nw.String:
        is_blank |= (series == "").fill_null(True)
    if len(series) and is_blank.any():
        location = frame.locate_row(is_blank.arg_true()[0])
        raise DataError(
            Message(subject, f", is empty in {location}."),
            remedy="Fill it in, or drop that row.",
            argument=argument,
            location=location,
        )
    return series


def group_rows(sequences: Sequences, ids: nw.Series[Any]) -> None:
    """Give `sequences` one for each id, in order of first appearance."""
    if not len(ids):
        sequences.offsets = np.zeros(1, np.int64)
        return
    if ids.dtype in (nw.Categorical, nw.Enum) and not ids.implementation.is_pandas_like():
        ids = ids.cast(nw.String)
    # Only the first row of each run is looked at one by one, so data that is already grouped costs little.
    if ids.dtype.is_numeric():
        numbers = ids.to_numpy()
        is_run_start = np.append(True, numbers[1:] != numbers[:-1])
    else:
        is_run_start = (ids != ids.shift(1)).fill_null(True).to_numpy()
    run_starts = np.flatnonzero(is_run_start)
    run_names = ids[run_starts].to_list()
    codes = {name: code for code, name in enumerate(dict.fromkeys(run_names))}
    sequences.names = list(codes)
    sequences.offsets = np.append(run_starts, len(ids))
    if len(codes) < len(run_names):
        dtype = np.min_scalar_type(len(codes))  # short integers sort in linear time
        row_codes = np.repeat(np.fromiter(map(codes.__getitem__, run_names), dtype), np.diff(sequences.offsets))
        sequences.order = np.argsort(row_codes, kind="stable")
        sequences.offsets = np.append(0, np.cumsum(np.bincount(row_codes)))


def _check_missing_ids(sequences: Sequences) -> None:
    """Among numbers, NA is a missing id. Left as it is, it would join rows from all over into one sequence."""
    names = [str(name) for name in sequences.names or ()]
    others = [index for index, name in enumerate(names) if not name.isdecimal()]
    if 0 < len(others) < len(names) and all(names[index].lower() in MISSING_MARKS for index in others):
        location = sequences.locate_row(int(sequences.offsets[others[0]]))
        raise DataError(
            f"Column {sequences.keys.sequence!r} has the missing id {names[others[0]]!r} in {location}.",
            remedy="Fill it in, or drop that row.",
            argument="sequence",
            value=names[others[0]],
            location=location,
        )


def _fold_id(name: object) -> str:
    return unicodedata.normalize("NFKC", str(name)).casefold().strip(" .")


def _check_mistyped_ids(sequences: Sequences, ids: nw.Series[Any]) -> None:
    """An id that occurs once, next to rows of the same id in another letter case, would be a sequence by itself."""
    lengths = np.diff(sequences.offsets)
    steps = sequences.offsets[:-1][lengths == 1]
    if not len(steps) or lengths.max() == 1:
        return
    rows = steps if sequences.order is None else sequences.order[steps]
    longer = {name for name, length in zip(sequences.names or (), lengths.tolist(), strict=True) if length > 1}
    for neighbours in (np.maximum(rows - 1, 0), np.minimum(rows + 1, len(ids) - 1)):
        for step, name, other in zip(steps.tolist(), ids[rows].to_list(), ids[neighbours].to_list(), strict=True):
            if other in longer and _fold_id(name) == _fold_id(other):
                location = sequences.locate_row(step)
                raise DataError(
                    f"The id {name!r} in {location} could be a sequence of one row, or {other!r} mistyped.",
                    remedy="Spell the two alike, or make them differ by more than letter case and stops.",
                    argument="sequence",
                    value=name,
                    location=location,
                )


def _make_repeated_time_error(sequences: Sequences, row: int, time: Any) -> DataError:
    keys = sequences.keys
    if keys.absent_sequence is not None:
        grouping = f"If the table holds several sequences, add the column {keys.absent_sequence!r} or name theirs with "
    elif keys.sequence is None:
        grouping = "If the table holds several sequences, name their column with "
    else:
        grouping = "Check the column given as "
    return DataError(
        f"Time {time} is repeated in {'the index' if keys.is_time_implicit else f'column {keys.time!r}'}: "
        f"in {sequences.locate_row(row)} and {sequences.locate_row(row + 1)}.",
        remedy=Message(
            grouping,
            Argument("sequence"),
            ". Otherwise drop one of the two rows, or give ",
            Argument("time", False),
            " to keep the rows in their order.",
        ),
        argument="time",
        value=time,
        location=sequences.locate_row(row + 1),
    )


def _sort_rows(sequences: Sequences, times: Array, *, allows_ties: bool) -> None:
    """With `allows_ties`, rows that are in order already may share a time, and then the times are not kept."""
    times = sequences.in_time_order(times)
    is_pair = sequences.has_next()[:-1]
    if (is_pair & (times[1:] <= times[:-1])).any():
        if allows_ties and not (is_pair & (times[1:] < times[:-1])).any():
            return
        order = np.lexsort((times, np.repeat(np.arange(sequences.count), np.diff(sequences.offsets))))
        times = times[order]
        sequences.order = order if sequences.order is None else sequences.order[order]
        if (is_repeat := is_pair & (times[1:] == times[:-1])).any():
            row = int(is_repeat.argmax())
            raise _make_repeated_time_error(sequences, row, times[row])
    sequences.times = times


def order_rows(frame: Frame, offsets: Integers, keys: Keys, ids: nw.Series[Any] | None = None) -> Sequences:
    """The sequences of a table. `offsets` divides its rows unless `keys` or `ids` gives each an id."""
    sequences = Sequences(None, offsets, frame=frame, keys=keys)
    if keys.sequence is not None:
        ids = get_key_series(frame, keys.sequence, "sequence")
        if frame.dialect.is_untyped:
            ids = nw.from_native(normalize_accents(ids.to_native()), series_only=True)
    if ids is not None:
        group_rows(sequences, ids)
        if isinstance(next(iter(sequences.names or ()), None), str):
            _check_missing_ids(sequences)
            _check_mistyped_ids(sequences, ids)
    if keys.time is not None:
        times = read_times(frame, keys.time, get_key_series(frame, keys.time, "time"))
        try:
            _sort_rows(sequences, times, allows_ties=keys.is_time_implicit and len(frame.index_names) == 1)
        except TypeError as error:
            raise DataError(
                f"Column {keys.time!r} holds times of several types: {error}.",
                remedy="Make them all numbers or all dates.",
                argument="time",
            ) from None
        if keys.absent_sequence is not None and sequences.order is not None:
            check_lone_sequence(frame, keys, times)
    elif keys.checks_dates:
        check_date_order(sequences)
    return sequences
