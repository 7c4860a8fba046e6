"""The stream that users hold, for every model."""

import copy
import threading
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Array, Floats
from markova.data.arrays import to_array
from markova.data.inputs import read_sequences
from markova.data.keys import Key, is_named
from markova.data.rows import Rows
from markova.data.sequences import Sequences
from markova.errors import Argument, DataError, Location, Message, format_list
from markova.inference.forecasting import Forecast
from markova.inference.streaming import FilterState, HomogeneousFilter, convert_observation
from markova.model.forecast import read_future_rows
from markova.model.parts import Parts
from markova.model.posing import rows_of
from markova.model.window_filter import WindowFilter
from markova.parallel import run_exclusively


class Cursor(NamedTuple):
    """How far a stream has read in a table: its latest time, and the formats that its text has shown."""

    time: Any = None
    formats: dict[Any, Any] = {}


def read_continuation(parts: Parts, cursor: Cursor, data: Any, time: Key) -> tuple[Sequences, Cursor]:
    """The next rows of one sequence, which may not go back in time."""
    formats = dict(cursor.formats)
    spec = parts.emissions.get_observation_spec()
    sequences = read_sequences(data, spec, None, None, time, parts.layout, formats)
    if sequences.rows:
        sequences.require_one("extend")
    if sequences.times is None or not sequences.rows:
        return sequences, Cursor(cursor.time, formats)
    first = sequences.times[0]
    is_comparable = cursor.time is not None and isinstance(first, np.number) == isinstance(cursor.time, np.number)
    if is_comparable and (first < cursor.time or (first == cursor.time and not sequences.keys.is_time_implicit)):
        location = sequences.locate_row(0)
        raise DataError(
            f"The time in {location} is {first}, which is not in order: the stream has reached {cursor.time}.",
            remedy=Message("Send the rows in time order, or give ", Argument("time", False), " to ignore their times."),
            argument="time",
            value=first,
            location=location,
        )
    return sequences, Cursor(sequences.times[-1], formats)


class Stream:
    """One sequence that goes on. Time and memory for each step do not grow.

    An update is atomic: one that is refused or interrupted changes nothing, and threads take turns.
    A copy is independent.
    """

    def __init__(self, parts: Parts, lag: int, time: Key) -> None:
        self._parts = parts
        self.lag = lag
        self._time = time
        self._filter: Any = (
            HomogeneousFilter(parts.endless_chain, parts.emissions, lag) if parts.is_plain else WindowFilter(parts, lag)
        )
        self._progress: tuple[FilterState, Cursor] = self._filter.initialize_state(), Cursor()
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self._parts, self.lag, self._time), {"_progress": self._progress}

    @property
    def steps(self) -> int:
        """The observations so far."""
        return self._progress[0].step_count

    @property
    def log_likelihood(self) -> float:
        return self._progress[0].log_likelihood

    @property
    def filtered(self) -> Floats | None:
        """P(state now given the data so far); None until there is such a step."""
        return copy.copy(self._progress[0].filtered)

    @property
    def smoothed(self) -> Floats | None:
        """P(state `lag` steps back given the data so far); None until there is such a step."""
        return self._filter.compute_smoothed(self._progress[0])

    def update(self, x: Any) -> Floats:
        """Take one observation, or None for a missing one. Return P(state now given the data so far).

        With covariates or continuous time, `x` is a mapping that has those too.
        """
        return run_exclusively(self._lock, self._update_state, x)

    def _update_state(self, x: Any) -> Floats:
        state, cursor = self._progress
        if self._parts.is_plain:
            state, filtered = self._filter.update_state(state, x)
        else:
            row, cursor = self._read_row(x, state.step_count, cursor)
            state, [filtered] = self._filter.advance_state(state, row)
        self._progress = state, cursor
        return filtered

    def extend(self, data: Any) -> Floats:
        """Take the next rows, in any form that `filter` takes. Return the filtered distribution after each."""
        return run_exclusively(self._lock, self._extend_state, data)

    def _extend_state(self, data: Any) -> Floats:
        state, cursor = self._progress
        sequences, cursor = read_continuation(self._parts, cursor, data, self._time)
        if not sequences.rows:
            return np.empty((0, len(self._parts.states)))
        if self._parts.is_plain:
            state, table = self._filter.extend_state(state, sequences)
        else:
            state, table = self._filter.advance_state(state, rows_of(self._parts, sequences), sequences.name(0))
        table = table if sequences is data else sequences.in_input_order(table)
        self._progress = state, cursor
        return table

    def forecast(self, steps: Any) -> Forecast:
        """Row 0 is the step of the next update. With covariates or times, `steps` is a dataframe of them."""
        if not self._parts.is_plain:
            steps, sequences = read_future_rows(self._parts, steps, None, None, self._time, "forecast")
            sequences.require_one("forecast")
        return self._filter.compute_forecast(self._progress[0], steps)

    def _read_row(self, x: Any, step: int, cursor: Cursor) -> tuple[Rows, Cursor]:
        parts = self._parts
        x = x._asdict() if hasattr(x, "_asdict") else x
        time = (
            (self._time if is_named(self._time) else parts.layout.get("time", "its time")) if parts.is_timed else None
        )
        needed = list(dict.fromkeys([*parts.covariates, *[time] * parts.is_timed]))
        if needed and not (hasattr(x, "keys") and all(name in x for name in needed)):
            raise DataError(
                f"update takes a mapping with {format_list(needed)}.",
                remedy="To name the key of the time, use stream(time='column').",
                argument="x",
            )
        location = Location(f"step {step} of the stream", step, 0)
        covariates = {name: to_array([x[name]]) for name in parts.covariates}
        times = None
        if time is not None:
            times, cursor = _read_time(time, x[time], location, cursor)
        if needed and not parts.emissions.columns:
            others = [value for name, value in x.items() if name not in needed]
            x = others[0] if len(others) == 1 else x
        offsets = np.array([0, 1])
        observed = parts.emissions.raw(Sequences(convert_observation(parts.emissions, x), offsets))
        return Rows(observed, covariates, times, offsets, lambda _: location), cursor


def _read_time(name: Any, value: Any, location: Location, cursor: Cursor) -> tuple[Array, Cursor]:
    """One time, read as a cell of a table's time column is."""
    from markova.data.times import read_time_cell

    formats = dict(cursor.formats)
    times = read_time_cell(name, value, location, formats)
    return times, Cursor(times[0], formats)
