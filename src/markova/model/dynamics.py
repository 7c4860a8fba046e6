"""The hidden process by itself, at given covariates: its moves, its long run and its stays."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np

from markova.arrays import Floats
from markova.data.arrays import ObservationSpec, to_array
from markova.data.dialect import ColumnKind
from markova.data.formula import collect_column_kinds
from markova.data.inputs import read_sequences
from markova.data.parameters import as_floats
from markova.data.rows import Rows
from markova.errors import DataError, Location, MarkovaError, format_list
from markova.model.parts import Parts
from markova.transitions.ages import never_left
from markova.transitions.continuous import ContinuousTime
from markova.transitions.driven import Driven
from markova.transitions.long_run import closed_classes, log_long_run


def rows_at(columns: Mapping[str, ColumnKind], at: Any) -> tuple[Rows, bool]:
    """Covariates from a dataframe or from `{column: value or values}`, and whether they were single values."""
    if at is not None and not isinstance(at, Mapping) and hasattr(at, "columns"):
        return Rows.of(read_sequences(at, ObservationSpec(), time=False), columns), False
    if absent := [name for name in columns if not hasattr(at, "keys") or name not in at]:
        raise DataError(
            f"The answer depends on {format_list(absent)}. Give at={{{absent[0]!r}: value}}, or a dataframe of values."
        )
    values = {name: to_array([at[name]] if np.ndim(at[name]) == 0 else at[name]) for name in columns}
    count = max(map(len, values.values()), default=1)
    if any(own.shape not in ((1,), (count,)) for own in values.values()):
        raise DataError("Each column of at= must be one value, or a list as long as the others.")
    rows = Rows(
        [],
        {n: np.resize(v, count) for n, v in values.items()},
        None,
        np.array([0, count]),
        lambda row: Location(f"row {row} of at=", row),
    )
    return rows, not any(np.ndim(at[name]) for name in columns)


def _points(driver: Driven, at: Any) -> tuple[Floats, bool]:
    rows, single = rows_at(collect_column_kinds([driver.formula], "numbers"), at)
    return driver.point(rows), single


def mean_durations(parts: Parts) -> Floats:
    assert parts.durations is not None
    means = parts.durations.expectation()
    assert means is not None
    return np.where(never_left(parts.matrix), np.inf, means + (not hasattr(parts.durations, "symbols")))


def transition_at(parts: Parts, at: Any, time: Any) -> Floats:
    driver = parts.driver
    if parts.durations is not None:
        raise MarkovaError("With durations, a move depends on how long the stay has lasted. Use forecast(steps).")
    if time is not None and not isinstance(driver, ContinuousTime):
        raise MarkovaError("time= is for ContinuousTime. A discrete chain takes one step.")
    if driver is None:
        return parts.matrix.dense
    points, single = _points(driver, at)
    if time is not None:
        if isinstance(time, datetime.timedelta | np.timedelta64):
            if (seconds := getattr(driver, "seconds", None)) is None:
                raise MarkovaError("The rates have no unit, so give time as a number, or ContinuousTime a unit=.")
            time = time / np.timedelta64(1, "s") if isinstance(time, np.timedelta64) else time.total_seconds()
            time /= seconds
        points[:, -2] = length = float(as_floats(time, "time", 0))
        if not 0 <= length < np.inf:
            raise MarkovaError(f"time must be a length of 0 or more, not {time!r}.")
    matrices = parts.matrix.spread(driver.chances(points).plain[0])
    return matrices[0] if single else matrices


def flows(parts: Parts, at: Any) -> tuple[Floats, bool]:
    """How fast each state is left for each other, in a step or a unit of time, as (points, moves)."""
    matrix, driver, single = parts.matrix, parts.driver, True
    if driver is None:
        values = matrix.values[None] / (1.0 if parts.durations is None else mean_durations(parts)[matrix.source])
    else:
        points, single = _points(driver, at)
        if isinstance(driver, ContinuousTime):
            values = driver.rates_at(points)[0][:, matrix.source, matrix.target]
        else:
            values = driver.chances(points).plain[0]
    return values * (matrix.source != matrix.target), single


def sojourn_times(parts: Parts, at: Any) -> Floats:
    values, single = flows(parts, at)
    leaving = np.array(list(map(parts.matrix.row_sums, values))) + (0 if parts.stop is None else parts.stop)
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / (leaving[0] if single else leaving)


def stationary(parts: Parts, at: Any) -> Floats:
    if parts.stop is not None:
        raise MarkovaError("A chain that stops has no long run. Use forecast(steps) for the sequences that go on.")
    values, single = flows(parts, at)
    if parts.opening is not None:
        starts: Any = parts.opening.chances(_points(parts.opening, at)[0]).plain[0] if _is_reducible(parts) else None
    else:
        starts = None if parts.start is None else np.exp(parts.log_initial)
    starts = [None] * len(values) if starts is None else np.broadcast_to(starts, (len(values), len(parts.states)))
    shares = np.exp([log_long_run(parts.matrix.with_values(own), s) for own, s in zip(values, starts, strict=True)])
    return shares[0] if single else shares


def _is_reducible(parts: Parts) -> bool:
    return bool(closed_classes(parts.matrix).max())
