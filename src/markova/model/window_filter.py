"""Filtering as the data arrives, for a model with covariates, lags, durations or times: a query over a few rows."""

import numpy as np

from markova.arrays import Floats
from markova.data.rows import DetachedSequences, Rows
from markova.emissions.equation import Equation
from markova.errors import Argument, ImpossibleSequenceError, MarkovaError, Message
from markova.inference import filtering, smoothing
from markova.inference.forecasting import Forecast
from markova.inference.outlook import Outlook
from markova.inference.problem import Problem
from markova.inference.streaming import FilterState
from markova.model.parts import Parts
from markova.model.posing import pose_rows


class WindowFilter:
    """A state's window is its latest rows. Its boundary has the log filtered expanded states at each that has some."""

    def __init__(self, parts: Parts, lag: int) -> None:
        self._parts = parts
        self._lag = lag

    def initialize_state(self) -> FilterState:
        return FilterState(0, 0.0, None, (), None)

    def _build_problem(self, state: FilterState, lag: int, new_rows: Rows | None = None) -> tuple[Problem, Rows]:
        """From `lag` steps before the latest row, through the window and on to `new_rows`."""
        rows = state.window
        log_filtered = state.boundary[-1 - lag] if state.boundary else None
        if log_filtered is not None:
            rows = rows.where(rows.steps >= rows.count - 1 - lag - self._parts.emissions.lags)
        if new_rows is not None:
            rows = new_rows if rows is None else rows.then(new_rows)
        return pose_rows(self._parts, rows, DetachedSequences.of(rows), ends=False, carried=log_filtered), rows

    def advance_state(self, state: FilterState, new_rows: Rows, name: object = 0) -> tuple[FilterState, Floats]:
        """The filtered distribution after each row is NaN until the lags are in. `name` is the sequence's."""
        state_count = len(self._parts.states)
        table = np.full((new_rows.count, state_count), np.nan)
        if not new_rows.count:
            return state, table
        problem, rows = self._build_problem(state, 0, new_rows)
        try:
            expanded = problem.for_reported(filtering.filtered(problem, inner=True))[bool(state.boundary) :]
        except ImpossibleSequenceError as error:
            row = new_rows.count - rows.count + error.step
            raise ImpossibleSequenceError(name, state.step_count + row, new_rows.locate_row(row)) from None
        by_state = np.maximum(expanded, 0).reshape(len(expanded), expanded.shape[1] // state_count, state_count)
        table[len(table) - len(expanded) :] = by_state.sum(axis=1)
        window = new_rows if state.window is None else state.window.then(new_rows)
        window = window.where(window.steps >= window.count - 1 - self._lag - self._parts.emissions.lags)
        boundary = (*state.boundary, *filtering.as_logs(expanded[-1 - self._lag :]))[-1 - self._lag :]
        state = FilterState(
            state.step_count + new_rows.count,
            state.log_likelihood + float(filtering.log_likelihoods(problem).sum()),
            table[-1].copy() if boundary else None,
            boundary,
            window.detach(),
        )
        return state, table

    def compute_smoothed(self, state: FilterState) -> Floats | None:
        if len(state.boundary) <= self._lag:
            return None
        return smoothing.smoothed(self._build_problem(state, self._lag)[0])[0]

    def compute_forecast(self, state: FilterState, future_rows: Rows) -> Forecast:
        emissions = self._parts.emissions
        if state.step_count < emissions.lags:
            raise MarkovaError(
                f"A forecast goes on from the latest {emissions.lags} observations.",
                remedy=Message("Give at least those, with ", Argument("after"), "."),
                argument="after",
            )
        problem, rows = self._build_problem(state, 0, future_rows)
        expanded = np.maximum(
            filtering.filtered(problem, inner=True)[problem.sequences.rows - future_rows.count :], 0.0
        )
        outlooks = [
            Outlook(family, raw, rows, problem, emissions.weights_for(family, expanded))
            if isinstance(family, Equation)
            else None
            for family, raw in zip(emissions.families, emissions.unmarked(rows)[0].observed, strict=True)
        ]
        return Forecast(expanded, len(self._parts.states), emissions, outlooks)
