"""Learning as the data arrives: stepwise EM on blocks of one long sequence."""

import copy
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Array, Floats
from markova.data.keys import Key
from markova.data.sequences import Sequences
from markova.emissions.family import Family
from markova.emissions.sample import Sample, Symbols
from markova.errors import Location, MarkovaError, ModelError
from markova.inference.forecasting import Forecast
from markova.inference.streaming import FilterState, HomogeneousFilter, convert_observation, unpack_boundary
from markova.io.archive import read_arrays, write_arrays
from markova.io.atomic import FileName
from markova.io.model_file import from_text, to_text
from markova.learning.design import Models
from markova.learning.evaluation import evaluate
from markova.learning.request import Request
from markova.learning.setup import set_up
from markova.learning.training import Training, in_memory
from markova.learning.updates import update
from markova.model.hmm import HMM
from markova.model.stream import Cursor, read_continuation
from markova.parallel import run_exclusively
from markova.validation import require_integer, require_names

_KIND = "markova online learner 1"
_DRAW_COUNT = 200  # from each state of the first model
_PRIOR_WEIGHT = 0.1  # steps in each state that the first model is worth for good, so that nothing becomes impossible


def _compute_unit_statistics(family: Family, sample: Sample) -> Any:
    """The statistics of one step in each state. `sample` has the draws of each in turn."""
    if isinstance(sample, Symbols):
        every = Symbols(np.arange(len(sample.points)), len(sample.points))
        return family.weigh(every, np.exp(family.log_density(sample.points)))
    return family.weigh(sample, np.eye(family.height).repeat(_DRAW_COUNT, axis=0) / _DRAW_COUNT)


def _flatten_tree(tree: Any) -> list[Array]:
    return [leaf for branch in tree for leaf in _flatten_tree(branch)] if isinstance(tree, tuple | list) else [tree]


def _unflatten_tree(tree: Any, leaves: Iterator[Array]) -> Any:
    if not isinstance(tree, tuple | list):
        return next(leaves)
    branches = [_unflatten_tree(branch, leaves) for branch in tree]
    return branches if isinstance(tree, list) else type(tree)(*branches)


class _Estimate(NamedTuple):
    """What the blocks so far have given."""

    model: HMM
    parameters: Models
    totals: list[Any]  # the transition counts, and each family's statistics
    block_initial: Floats  # the distribution of the state at the first step of the current block
    filter: HomogeneousFilter


class _State(NamedTuple):
    """Nothing in it is ever written to, so replacing it is an atomic update."""

    estimate: _Estimate
    filter_state: FilterState
    pending: list[Sample]  # the current block's rows
    arrivals: Any  # its latest single rows, not yet in `pending`, as a linked list of (earlier, row)
    cursor: Cursor


def _create_filter(model: HMM) -> HomogeneousFilter:
    return HomogeneousFilter(model._parts.endless_chain, model._parts.emissions, 0)


def _append_rows(state: _State, samples: list[Sample]) -> _State:
    return state._replace(pending=[old.followed_by([new]) for old, new in zip(state.pending, samples, strict=True)])


def _encode_arrivals(state: _State) -> _State:
    rows, link = [], state.arrivals
    while link is not None:
        link, row = link
        rows.append(row)
    if not rows:
        return state
    table = np.concatenate(rows[::-1], dtype=None if len({row.dtype for row in rows}) == 1 else object)
    samples = state.estimate.model._parts.emissions.encode(Sequences(table, np.array([0, len(table)])))
    return _append_rows(state, samples)._replace(arrivals=None)


def _sum_statistics(parameters: Models, terms: list[list[Any]], weights: list[float]) -> list[Any]:
    counts, *statistics = zip(*terms, strict=True)
    pairs = zip(parameters.families, statistics, strict=True)
    return [np.tensordot(weights, counts, 1), *(family.summed(parts, weights) for family, parts in pairs)]


class OnlineLearner:
    """A stream whose `model` is updated after every `block` steps. Its memory does not grow.

    By default it converges to a model that does not change. With `memory`, it forgets over about so many steps, and
    follows one that does. `fixed` names parameters to hold. As in a stream, updates are atomic and copies independent.
    """

    def __init__(self, model: HMM, *, memory: int | None = None, block: int = 100, fixed: Iterable[str] = ()) -> None:
        if not isinstance(model, HMM) or not model._parts.is_plain or model._parts.ending is not None:
            raise ModelError(
                "OnlineLearner starts from a plain model with no ending, such as one fitted to the first rows.",
                remedy="For any other, use model.stream(), and refit now and then with fit(recent, start=model).",
                argument="model",
            )
        self.block = require_integer(block, "block", minimum=2)
        self.memory = None if memory is None else require_integer(memory, "memory", minimum=2 * self.block)
        self.fixed = require_names(fixed, "fixed")
        self._first_model = model
        rng = np.random.default_rng(0)
        states = np.arange(model.n_states).repeat(_DRAW_COUNT)
        draws = [family.spelt(family.sample(states, rng)) for family in model._parts.emissions.families]
        table = draws[0] if len(draws) == 1 else np.column_stack([column.astype(object) for column in draws])
        request = Request(start=model, fixed=self.fixed)
        setup = set_up(Sequences(table, np.array([0, len(table)])), request, None, None, {})
        template = replace(setup.design.template, start=model.initial, moves_first=False)
        self._design = replace(setup.design, template=template)
        samples = in_memory(setup.training, "").samples
        parameters = self._design.first
        self._prior = [parameters.moves, *map(_compute_unit_statistics, parameters.families, samples, strict=True)]
        totals = _sum_statistics(parameters, [self._prior], [self.block / model.n_states])
        estimate = _Estimate(model, parameters, totals, np.array(model.initial), _create_filter(model))
        pending = [sample.take(slice(0)) for sample in samples]
        self._state = _State(estimate, estimate.filter.initialize_state(), pending, None, Cursor())
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        state = _encode_arrivals(self._state)
        estimate = state.estimate._replace(filter=copy.copy(state.estimate.filter))
        return self.__dict__ | {"_state": state._replace(estimate=estimate), "_lock": None, "fixed": list(self.fixed)}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes, _lock=threading.RLock())

    def __repr__(self) -> str:
        return f"OnlineLearner({self.model.n_states} states, after {self.steps:,} steps)"

    @property
    def model(self) -> HMM:
        """The current estimate."""
        return self._state.estimate.model

    @property
    def steps(self) -> int:
        """The observations so far."""
        return self._state.filter_state.step_count

    @property
    def log_likelihood(self) -> float:
        """Of each observation so far, under the model as it was just before it."""
        return self._state.filter_state.log_likelihood

    def forecast(self, steps: int) -> Forecast:
        """Row 0 is the step of the next update."""
        state = self._state
        return state.estimate.filter.compute_forecast(state.filter_state, steps)

    def update(self, x: Any) -> Floats:
        """Take one observation. Return P(state now given the data so far)."""
        return run_exclusively(self._lock, self._update_state, x)

    def _update_state(self, x: Any) -> Floats:
        estimate, filter_state, pending, arrivals, cursor = self._state
        filter_state, filtered = estimate.filter.update_state(filter_state, x)
        row = convert_observation(estimate.model._parts.emissions, x).reshape(1, -1).copy()
        state = _State(estimate, filter_state, pending, (arrivals, row), cursor)
        if filter_state.step_count % self.block == 0:
            state = self._learn_block(_encode_arrivals(state))
        self._state = state
        return filtered

    def extend(self, data: Any, *, time: Key = None) -> Floats:
        """Take the next rows, with the same result as one at a time. If any is refused, nothing changes."""
        return run_exclusively(self._lock, self._extend_state, data, time)

    def _extend_state(self, data: Any, time: Key) -> Floats:
        state = _encode_arrivals(self._state)
        parts = state.estimate.model._parts
        sequences, cursor = read_continuation(parts, state.cursor, data, time)
        samples = parts.emissions.encode(sequences)
        table = np.empty((sequences.rows, len(parts.states)))
        start = 0
        while start < sequences.rows:
            stop = min(start + self.block - state.filter_state.step_count % self.block, sequences.rows)
            rows = [sample.take(slice(start, stop)) for sample in samples]
            filter_state, table[start:stop] = state.estimate.filter.advance_state(state.filter_state, rows)
            state = _append_rows(state, rows)._replace(filter_state=filter_state)
            if filter_state.step_count % self.block == 0:
                state = self._learn_block(state)
            start = stop
        table = sequences.in_input_order(table)
        self._state = state._replace(cursor=cursor)
        return table

    def _learn_block(self, state: _State) -> _State:
        """One step of stepwise EM, on a whole block in `state.pending`."""
        estimate = state.estimate
        parameters = replace(estimate.parameters, start=estimate.block_initial[None])
        expected = evaluate(self._design, parameters, Training(state.pending, np.array([0, self.block])))
        block_count = state.filter_state.step_count // self.block
        step_size = max((1 + block_count) ** (-2 / 3), self.block / (self.memory or np.inf))
        block_totals = [expected.move_counts, *expected.statistics]
        totals = _sum_statistics(parameters, [estimate.totals, block_totals], [1 - step_size, 1])
        counts, *with_prior = _sum_statistics(parameters, [totals, self._prior], [1, _PRIOR_WEIGHT])
        # A density is never 0, and a value from long ago would widen a state that has drifted.
        statistics = [
            smoothed if family.support.whole or hasattr(family, "symbols") else plain
            for family, smoothed, plain in zip(parameters.families, with_prior, totals[1:], strict=True)
        ]
        parameters = update(self._design, replace(expected, move_counts=counts, statistics=statistics), exact=True)
        block_initial = estimate.filter.compute_prediction(state.filter_state)
        pending = [sample.take(slice(0)) for sample in state.pending]
        return state._replace(estimate=self._build_estimate(parameters, totals, block_initial), pending=pending)

    def _build_estimate(self, parameters: Models, totals: list[Any], block_initial: Floats) -> _Estimate:
        first = self._first_model._parts
        parts = self._design.parts(parameters)
        model = HMM._of(replace(parts, start=first.start, moves_first=first.moves_first, layout=first.layout))
        return _Estimate(model, parameters, totals, block_initial, _create_filter(model))

    def save(self, path: FileName) -> None:
        """Write all that it knows. A failed write leaves any old file whole."""
        estimate, filter_state, pending, _, _ = _encode_arrivals(self._state)
        arrays = {
            "first": np.frombuffer(to_text(self._first_model), np.uint8),
            "model": np.frombuffer(to_text(estimate.model), np.uint8),
            "counts": np.array([self.block, self.memory or 0, filter_state.step_count]),
            "fixed": np.array(self.fixed, str),
            "log_likelihood": np.array(filter_state.log_likelihood),
            "predicted": unpack_boundary(filter_state),
            "opening": estimate.block_initial,
            "levels": estimate.parameters.levels,
        }
        arrays |= {f"total {n}": leaf for n, leaf in enumerate(_flatten_tree(estimate.totals))}
        write_arrays(path, _KIND, arrays | {f"pending {n}": sample.values for n, sample in enumerate(pending)})

    @classmethod
    def load(cls, path: FileName, *, families: Iterable[type] = ()) -> OnlineLearner:
        """Go on from a saved learner. As with `markova.load`, no code in the file is run."""
        arrays, families = read_arrays(path, _KIND), list(families)
        try:
            block, memory, step_count = arrays["counts"].tolist()
            first, model = (from_text(arrays[name].tobytes(), families) for name in ("first", "model"))
            learner = cls(first, memory=memory or None, block=block, fixed=arrays["fixed"].tolist())
            learner._state = learner._restore_state(arrays, model, require_integer(step_count, "steps"))
        except (ValueError, TypeError) as error:
            raise MarkovaError(f"Cannot load the learner {os.fspath(path)}. {error}", argument="path") from None
        return learner

    def _restore_state(self, arrays: dict[str, Array], model: HMM, step_count: int) -> _State:
        """Each array must have the shape that it has in this new learner."""
        estimate, filter_state, pending, _, cursor = self._state
        first = self._first_model
        if {n: v.shape for n, v in model.parameters().items()} != {n: v.shape for n, v in first.parameters().items()}:
            raise MarkovaError("Its two models differ in shape.")
        parameters = replace(
            estimate.parameters,
            moves=model.transition[first._parts.matrix.source, first._parts.matrix.target][None],
            families=model._parts.emissions.families,
            levels=arrays["levels"].reshape(estimate.parameters.levels.shape),
        )
        leaves = (arrays[f"total {n}"] for n in range(len(_flatten_tree(estimate.totals))))
        block_initial = arrays["opening"].astype(float).reshape(model.n_states)
        predicted = arrays["predicted"].astype(float).reshape(unpack_boundary(filter_state).shape)
        pending = [
            _restore_sample(family, empty, arrays[f"pending {n}"], step_count % self.block)
            for n, (family, empty) in enumerate(zip(parameters.families, pending, strict=True))
        ]
        return _State(
            self._build_estimate(parameters, _unflatten_tree(estimate.totals, leaves), block_initial),
            FilterState(step_count, float(arrays["log_likelihood"]), None, predicted.tobytes(), ()),
            pending,
            None,
            cursor,
        )


def _restore_sample(family: Family, empty: Sample, values: Array, row_count: int) -> Sample:
    """Kernels trust a sample, so what a file holds is checked like any data."""
    values = values.reshape(row_count, *empty.values.shape[1:])
    if not isinstance(empty, Symbols):
        return family.encode(values, lambda row: Location(f"row {row} of it", row))
    if values.dtype.kind not in "iu" or ((values < 0) | (values > len(empty.points))).any():
        raise MarkovaError("It holds a symbol that the model does not have.")
    return Symbols(values.astype(np.int64), len(empty.points))
