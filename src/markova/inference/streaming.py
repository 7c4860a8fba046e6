"""Filtering as the data arrives, for a time-homogeneous chain. Each step maps one immutable state to the next."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Array, Floats
from markova.data.arrays import to_array
from markova.data.sequences import Sequences
from markova.emissions.columns import Emissions
from markova.emissions.sample import Sample
from markova.emissions.slots import Slot
from markova.errors import DataError, ImpossibleSequenceError, MarkovaError, format_list
from markova.inference.chain import Chain
from markova.inference.filtering import writing_filtered
from markova.inference.forecasting import Forecast, pushed
from markova.inference.runner import Question, Runner, Stages
from markova.inference.smoothing import writing_smoothed
from markova.inference.standing import Standing
from markova.kernels.records import AFTER, DEAD, LEFT, LOG, PIECE_FIELDS, RIGHT, SMOOTHED, STOP
from markova.validation import check_entry_count, require_integer


class FilterState(NamedTuple):
    """A filter after some steps. Nothing in it is ever written to, so replacing it is an atomic update."""

    step_count: int
    log_likelihood: float
    filtered: Floats | None
    boundary: Any  # what the next step starts from
    window: Any  # the latest rows, for fixed-lag smoothing


def convert_observation(emissions: Emissions, x: Any) -> Array:
    """One observation as an array of one row."""
    columns, shape = emissions.columns, emissions.get_observation_spec().shape
    x = x._asdict() if columns and hasattr(x, "_asdict") else x
    if isinstance(x, Mapping) or (columns and hasattr(x, "keys")):
        if not columns or any(name not in x for name in columns):
            expected = f"the keys {format_list(columns)}, with None for a missing value" if columns else "no keys"
            raise DataError(
                f"The observation has the keys {format_list(x.keys())}.",
                remedy=f"An observation for this model has {expected}.",
                argument="x",
            )
        return np.fromiter((x[name] for name in columns), object, len(columns))[None]
    if shape and (x is None or (isinstance(x, float) and x != x)):
        return np.full((1, *shape), None)
    row = to_array([x])
    if row.shape[1:] != shape and row.size != (shape or (1,))[0]:
        raise DataError(
            f"update takes one observation, of shape {shape}, not {row.shape[1:]}.",
            remedy="Call it for each in turn.",
            argument="x",
        )
    return row.reshape(1, -1)


def unpack_boundary(state: FilterState) -> Floats:
    """The predicted weights of the next step, as mantissas and exponents."""
    return np.frombuffer(state.boundary).reshape(2, -1)


class HomogeneousFilter:
    """A state's boundary is the bytes of its prediction, and its window holds (samples, prediction) for each step.

    It has scratch buffers, so only one thread may use it at a time. A copy has its own.
    """

    def __init__(self, chain: Chain, emissions: Emissions, lag: int) -> None:
        self._chain = chain
        self._emissions = emissions
        self._lag = lag
        self._compiled = None if lag else Standing.of(chain, emissions, "stream")

    def __reduce__(self) -> tuple[Any, ...]:
        return HomogeneousFilter, (self._chain, self._emissions, self._lag)

    def initialize_state(self) -> FilterState:
        return FilterState(0, 0.0, None, self._chain.starts(best=False)[0].tobytes(), ())

    def _run_block(
        self, samples: list[Sample], predicted: Floats, ahead: Stages | None = None, back: Stages | None = None
    ) -> Runner:
        block = np.zeros((1, PIECE_FIELDS), np.int64)
        block[0, STOP] = len(samples[0].values)
        block[0, AFTER] = 1
        runner = Runner(Question(self._chain, self._emissions.terms(samples), ahead=ahead, back=back), block, 2)
        runner.seams[0, RIGHT, :SMOOTHED] = predicted
        runner.run(np.zeros(1, np.int64))
        return runner

    def _fill_slots(self, slots: list[Slot], x: Any) -> bool:
        if type(x) is not dict:
            return len(slots) == 1 and slots[0].put(x)
        keys = self._emissions.keys
        return keys is not None and all(key in x and slot.put(x[key]) for key, slot in zip(keys, slots, strict=True))

    def update_state(self, state: FilterState, x: Any) -> tuple[FilterState, Floats]:
        compiled = self._compiled
        if compiled and self._fill_slots(compiled.slots, x):
            compiled.entry_boundary[:] = state[3]
            if (log_likelihood := compiled.run(1)) is not None:
                filtered = compiled.first_row.copy()
                fields = (state[0] + 1, state[1] + log_likelihood, filtered, compiled.exit_boundary.tobytes(), ())
                return tuple.__new__(FilterState, fields), filtered.copy()  # twice as fast as the constructor
        row = Sequences(convert_observation(self._emissions, x), np.array([0, 1]), first_step=state.step_count)
        state, table = self.extend_state(state, row)
        return state, table[0]

    def extend_state(self, state: FilterState, sequences: Sequences) -> tuple[FilterState, Floats]:
        return self.advance_state(state, self._emissions.encode(sequences), sequences)

    def advance_state(
        self, state: FilterState, samples: list[Sample], sequences: Sequences | None = None
    ) -> tuple[FilterState, Floats]:
        """For rows that have been checked. `sequences` locates an impossible one."""
        row_count = len(samples[0].values)
        table = np.empty((row_count, self._chain.states))
        if not row_count:
            return state, table
        predicted = unpack_boundary(state)
        log_likelihood = 0.0
        window = []
        # The rows that a later smoothing could begin at go one by one, so that each one's prediction is kept.
        for start, stop in pairwise(sorted({0, *range(max(row_count - self._lag - 1, 0), row_count + 1)})):
            block = [sample.take(slice(start, stop)) for sample in samples]
            runner = self._run_block(block, predicted, ahead=writing_filtered(self._chain, table[start:stop]))
            if (impossible_row := runner.outcomes[0, DEAD]) < np.inf:
                row = start + int(impossible_row)
                sequences = sequences or Sequences(None, np.array([0, row_count]))
                raise ImpossibleSequenceError(
                    sequences.name(0), state.step_count + row, sequences.locate_table_row(row)
                )
            window.append(([sample.take(slice(-1, None)).own() for sample in block], predicted))
            predicted = runner.seams[1, LEFT, :SMOOTHED].copy()
            log_likelihood += float(runner.outcomes[0, LOG])
        state = FilterState(
            state.step_count + row_count,
            state.log_likelihood + log_likelihood,
            table[-1].copy(),
            predicted.tobytes(),
            (*state.window, *window)[-self._lag - 1 :],
        )
        return state, table

    def compute_smoothed(self, state: FilterState) -> Floats | None:
        if state.step_count <= self._lag or state.filtered is None:
            return None
        if not self._lag:
            return state.filtered.copy()
        by_family = zip(*(samples for samples, _ in state.window), strict=True)
        samples = [steps[0].followed_by(steps[1:]) for steps in by_family]
        table = np.empty((self._lag + 1, self._chain.states))
        self._run_block(samples, state.window[0][1], back=writing_smoothed(self._chain, table))
        return table[0]

    def compute_prediction(self, state: FilterState) -> Floats:
        """P(state at the next step given the data so far), up to a factor."""
        mantissa, exponent = unpack_boundary(state)
        if not mantissa.any():
            raise MarkovaError("The sequence is certain to have stopped, so there is nothing to forecast.")
        return mantissa * np.exp2(np.minimum(exponent - exponent[mantissa > 0].max(), 0))

    def compute_forecast(self, state: FilterState, steps: int) -> Forecast:
        check_entry_count(require_integer(steps, "steps") * self._chain.states, "steps", steps)
        table = pushed(self._chain.matrix, self.compute_prediction(state), int(steps))
        return Forecast(table, self._chain.states, self._emissions)
