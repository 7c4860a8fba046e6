"""Forecasts of a model with covariates, lags, durations or times."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from markova.data.inputs import read_sequences
from markova.data.keys import Key, is_named
from markova.data.rows import Rows
from markova.data.sequences import Sequences
from markova.errors import Argument, DataError, Message, format_list
from markova.inference.forecasting import Forecast
from markova.model.parts import Parts
from markova.model.posing import rows_of
from markova.model.window_filter import WindowFilter
from markova.validation import check_entry_count, require_integer


def _read_future_table(parts: Parts, table: Any, lengths: Any, sequence: Key, time: Key, call: str) -> Sequences:
    """The rows to come need not have the key columns of the data so far, unless the model is in continuous time."""
    from markova.data.frames import create_frame, open_frame

    table = create_frame(dict(table)) if isinstance(table, Mapping) else table
    remembered = dict(parts.layout)
    if (frame := open_frame(table)) is not None:
        if not (parts.is_timed or frame.has_key(remembered.get("time"))):
            remembered.pop("time", None)
        if call == "forecast":
            sequence, time = (None if is_named(key) and not frame.has_key(key) else key for key in (sequence, time))
    return read_sequences(table, parts.emissions.get_observation_spec(), lengths, sequence, time, remembered)


def read_future_rows(
    parts: Parts, steps: Any, lengths: Any, sequence: Key, time: Key, call: str
) -> tuple[Rows, Sequences]:
    """Rows with nothing observed, from a count or from a table of covariates and times."""
    if isinstance(steps, Sequences):
        sequences = steps
    elif isinstance(steps, Mapping) or hasattr(steps, "columns"):
        sequences = _read_future_table(parts, steps, lengths, sequence, time, call)
    elif parts.covariates or parts.is_timed:
        needed = [format_list(parts.covariates)] * bool(parts.covariates) + ["each row's time"] * parts.is_timed
        raise DataError(
            f"This model needs {' and '.join(needed)}.",
            remedy=Message(f"Give {call} those in ", Argument("future", example="a dataframe"), ", and not a count."),
            argument="steps",
            value=steps,
        )
    else:
        step_count = require_integer(steps, "steps")
        check_entry_count(step_count * (len(parts.states) if call == "forecast" else 1), "steps", step_count)
        sequences = Sequences(None, np.array([0, step_count]))
    missing = [np.full((sequences.rows, *(family.shape or ())), np.nan) for family in parts.emissions.families]
    return replace(Rows.of(sequences, parts.covariates), observed=missing), sequences


def compute_forecasts(parts: Parts, steps: Any, past: Sequences | None, sequence: Key, time: Key) -> list[Forecast]:
    """One for each sequence of `past` or, with none, of `steps`. If both name their sequences, they are matched."""
    future_rows, future = read_future_rows(parts, steps, None, sequence, time, "forecast")
    futures = dict(zip(map(future.name, range(future.count)), future_rows.each(), strict=True))
    window_filter = WindowFilter(parts, 0)
    initial_state = window_filter.initialize_state()
    if past is None:
        return [window_filter.compute_forecast(initial_state, rows) for rows in futures.values()]
    names = list(map(past.name, range(past.count)))
    is_matched = future.names is not None and (past.names is not None or future.count > 1 or past.count > 1)
    if is_matched and (unknown := set(futures) - set(names)):
        raise DataError(
            Message(
                f"The rows to forecast are of the sequences {format_list(unknown)}, which ",
                Argument("after"),
                " does not have.",
            ),
            remedy="Give the data so far of each.",
            argument="after",
        )
    forecasts = []
    for name, rows in zip(names, rows_of(parts, past).each(), strict=True):
        state, _ = window_filter.advance_state(initial_state, rows, name)
        rows = (futures.get(name) or future_rows.where(future_rows.steps < 0)) if is_matched else future_rows
        forecasts.append(window_filter.compute_forecast(state, rows))
    return forecasts
