"""The questions that a model answers. Each reads the data, asks `inference`, and answers in the data's form."""

from typing import Any

import numpy as np

from markova.arrays import Floats, Seed
from markova.data.chunks.detect import is_chunked
from markova.data.keys import Key, is_named
from markova.data.paths import Path, as_path, as_paths, read_path
from markova.data.sequences import Sequences
from markova.errors import MarkovaError
from markova.inference import decoding, filtering, ranking, sampling, smoothing
from markova.inference.enumeration import Enumeration
from markova.inference.expectation import expectations
from markova.inference.forecasting import Forecast, pushed
from markova.inference.problem import Problem
from markova.inference.residuals import predicted, pseudo_residuals
from markova.model import dynamics, simulation
from markova.model.chunked import Answers
from markova.model.forecast import compute_forecasts
from markova.model.parts import Parts
from markova.model.posing import pose
from markova.model.stream import Stream
from markova.validation import check_entry_count, make_generator, require_boolean, require_integer


class Queries:
    """Every call that takes data takes `lengths=` for sequences laid end to end and, for a dataframe, the columns
    `sequence=` and `time=`. Those default to the fit's, and False uses none.

    Results mirror the input: an array, a list of arrays, or a dataframe."""

    _parts: Parts

    def _problem(
        self, data: Any, lengths: Any, sequence: Key, time: Key, *, ends: bool = True, paths: bool = False
    ) -> Problem:
        return pose(self._parts, self._parts.read_sequences(data, lengths, sequence, time), ends=ends, paths=paths)

    def _quick(self, kind: str, data: Any, lengths: Any, sequence: Key, time: Key) -> tuple[Any, ...] | None:
        ready = None if type(data) is str and is_chunked(data) else self._parts.ready
        return (
            ready.ask(kind, data, lengths)
            if ready and (sequence is time is None or not (is_named(sequence) or is_named(time)))
            else None
        )

    def log_likelihood(
        self,
        data: Any,
        *,
        per_sequence: bool = False,
        lengths: Any = None,
        sequence: Key = None,
        time: Key = None,
    ) -> Any:
        """log P(data): -inf if it is impossible and 0 if it is empty. `per_sequence` gives an array."""
        if per_sequence is not False:
            per_sequence = require_boolean(per_sequence, "per_sequence")
        if not per_sequence and (quick := self._quick("likelihood", data, lengths, sequence, time)):
            return quick[0]
        if is_chunked(data):
            logs = Answers(self._parts, data, lengths, sequence, time).log_likelihoods()
        else:
            logs = filtering.log_likelihoods(self._problem(data, lengths, sequence, time))
        return logs if per_sequence else float(logs.sum())

    def filter(self, data: Any, *, lengths: Any = None, sequence: Key = None, time: Key = None) -> Any:
        """P(state at t given the data up to t), as (steps, states). It never looks ahead, even to the ending."""
        if quick := self._quick("filter", data, lengths, sequence, time):
            return quick[1]
        if is_chunked(data):
            return Answers(self._parts, data, lengths, sequence, time).table("filter")
        problem = self._problem(data, lengths, sequence, time, ends=False)
        return problem.format_output(filtering.filtered(problem), self._parts.states.names)

    def smooth(self, data: Any, *, lengths: Any = None, sequence: Key = None, time: Key = None) -> Any:
        """P(state at t given all the data), as (steps, states)."""
        if quick := self._quick("smooth", data, lengths, sequence, time):
            return quick[1]
        if is_chunked(data):
            return Answers(self._parts, data, lengths, sequence, time).table("smooth")
        problem = self._problem(data, lengths, sequence, time)
        return problem.format_output(smoothing.smoothed(problem), self._parts.states.names)

    def pairwise(self, data: Any, *, lengths: Any = None, sequence: Key = None, time: Key = None) -> Any:
        """P(state i at t, state j at t + 1 given all the data), as (steps - 1, states, states) for each sequence."""
        problem = self._problem(data, lengths, sequence, time, paths=True)
        pairs, counts = smoothing.pairwise(problem), np.maximum(np.diff(problem.sequences.offsets) - 1, 0)
        return np.split(pairs, np.cumsum(counts))[:-1] if problem.sequences.listed else pairs

    def expected_transitions(self, data: Any, *, lengths: Any = None, sequence: Key = None, time: Key = None) -> Floats:
        """The sum of `pairwise` over all steps and sequences, as (states, states)."""
        problem = self._problem(data, lengths, sequence, time, paths=True)
        if self._parts.structures or self._parts.emissions.history:
            return smoothing.pairwise(problem).sum(axis=0)
        found = expectations(problem.chain, problem.terms, problem.sequences.offsets)
        if found.dead_row is not None:
            raise problem.sequences.impossible(found.dead_row)
        return problem.chain.matrix.spread(found.moves)

    def decode(
        self, data: Any, *, method: str = "viterbi", lengths: Any = None, sequence: Key = None, time: Key = None
    ) -> Any:
        """The likeliest `Path` or, with method="posterior", the possible path that expects to get most steps right.

        Of tied paths it takes the one with the lowest state at the last step, then at the step before, and so on.
        """
        if method not in ("viterbi", "posterior"):
            raise MarkovaError(f"method must be 'viterbi' or 'posterior', not {method!r}.")
        if method == "viterbi" and (quick := self._quick("decode", data, lengths, sequence, time)):
            offsets = np.array([0, len(data)]) if quick[2] is None else quick[2]
            return Path(quick[1], quick[0], self._parts.states, Sequences(None, offsets))
        if is_chunked(data):
            return Answers(self._parts, data, lengths, sequence, time).path(method)
        problem = self._problem(data, lengths, sequence, time, paths=True)
        found = decoding.viterbi(problem) if method == "viterbi" else decoding.posterior_path(problem)
        return as_paths(*found, self._parts.states, problem.sequences)

    def best_paths(
        self, data: Any, n: int, *, lengths: Any = None, sequence: Key = None, time: Key = None
    ) -> list[Path]:
        """One sequence's n likeliest paths, best first; fewer if fewer are possible."""
        problem = self._problem(data, lengths, sequence, time, paths=True)
        sequences = problem.sequences
        sequences.require_one("best_paths")
        path_count = min(require_integer(n, "n"), len(self._parts.states) ** min(sequences.rows, 64))
        check_entry_count(path_count * sequences.rows, "n", n)
        found = zip(*ranking.best_paths(problem, require_integer(n, "n")), strict=True)
        return [as_path(path, float(log), self._parts.states, sequences) for path, log in found]

    def enumerate_paths(self, data: Any, *, lengths: Any = None, sequence: Key = None, time: Key = None) -> Enumeration:
        """Brute force: every path through one sequence, best first, up to 20 million of them."""
        problem = self._problem(data, lengths, sequence, time, paths=True)
        problem.sequences.require_one("enumerate_paths")
        return Enumeration(problem, self._parts.states)

    def log_probability(
        self, data: Any, path: Any, *, lengths: Any = None, sequence: Key = None, time: Key = None
    ) -> float:
        """log P(path, data), for a `Path` or for states shaped like the data."""
        problem = self._problem(data, lengths, sequence, time, paths=True)
        indices = read_path(path, problem.sequences, self._parts.states)
        return float(decoding.log_probabilities(problem, indices[None]).sum())

    def sample_paths(
        self, data: Any, n: int, *, rng: Seed = None, lengths: Any = None, sequence: Key = None, time: Key = None
    ) -> list[Any]:
        """n paths drawn from P(path given data). For a list of sequences, a list of n for each."""
        problem = self._problem(data, lengths, sequence, time, paths=True)
        sequences = problem.sequences
        check_entry_count(require_integer(n, "n") * max(sequences.rows, 1), "n", n)
        drawn = decoding.shown(
            problem.chain, sampling.posterior_paths(problem, require_integer(n, "n"), make_generator(rng))
        )
        logs = decoding.log_probabilities(problem, drawn)
        paths = [as_paths(*pair, self._parts.states, sequences) for pair in zip(drawn, logs, strict=True)]
        return [[draw[s] for draw in paths] for s in range(sequences.count)] if sequences.listed else paths

    def forecast(
        self, steps: Any, after: Any = None, *, lengths: Any = None, sequence: Key = None, time: Key = None
    ) -> Any:
        """The next `steps`. Row 0 is the step that follows `after`, or with no data that of the first observation.

        With covariates or continuous time, `steps` is a dataframe of the rows to come. After several sequences, it
        gives a list with a `Forecast` for each.
        """
        parts, past = self._parts, None if after is None else self._parts.read_sequences(after, lengths, sequence, time)
        if not parts.is_plain or hasattr(steps, "columns") or isinstance(steps, Sequences):
            found = compute_forecasts(parts, steps, past, sequence, time)
        else:
            steps, start = require_integer(steps, "steps"), np.exp(parts.log_initial)
            check_entry_count(steps * len(start), "steps", steps)
            histories = [start[:0]] if past is None else past.split(filtering.filtered(pose(parts, past, ends=False)))
            firsts = [parts.matrix.push(history[-1]) if len(history) else start for history in histories]
            found = [Forecast(pushed(parts.matrix, first, steps), len(start), parts.emissions) for first in firsts]
        return found if (past is not None and past.listed) or len(found) != 1 else found[0]

    def pseudo_residuals(
        self, data: Any, *, rng: Seed = None, lengths: Any = None, sequence: Key = None, time: Key = None
    ) -> Any:
        """Each observation's place in its one-step forecast. If the model is right they are independent N(0, 1).

        For counts that holds exactly only with `rng`, which draws a point within each step of the cdf.
        """
        problem = self._problem(data, lengths, sequence, time, ends=False)
        emissions, generator = (
            self._parts.emissions.for_data(problem.sequences),
            None if rng is None else make_generator(rng),
        )
        found = pseudo_residuals(predicted(problem), emissions, problem.samples, generator)
        table = np.column_stack(list(found.values()))
        return problem.format_output(
            table[:, 0] if len(found) == 1 and problem.sequences.frame is None else table, tuple(found)
        )

    def transition_at(self, at: Any = None, *, time: float | None = None) -> Floats:
        """The matrix of one step, or in continuous time of a length of `time`, which is 1 unless given.

        `at` gives any covariates, as `{column: value}`. A dataframe, or lists of values, add a first axis.
        """
        return dynamics.transition_at(self._parts, at, time)

    def stationary(self, at: Any = None) -> Floats:
        """The long-run share of time in each state. For a reducible chain, it is the one reached from its start."""
        return dynamics.stationary(self._parts, at)

    def sojourn_times(self, at: Any = None) -> Floats:
        """The mean length of a stay in each state, in steps or in units of time; infinite if it is never left."""
        return dynamics.sojourn_times(self._parts, at)

    def sample(
        self, length: Any = None, *, rng: Seed = None, lengths: Any = None, sequence: Key = None, time: Key = None
    ) -> sampling.Draw:
        """Simulate one sequence. A model with `stop` draws its own length unless one is given.

        Given a dataframe of covariates or times, it simulates those rows, and adds the observations to a copy.
        """
        return simulation.sample(
            self._parts, length, make_generator(rng), lengths=lengths, sequence=sequence, time=time
        )

    def stream(self, lag: int = 0, *, time: Key = None) -> Stream:
        """A filter that takes one observation at a time, and can smooth the state `lag` steps back."""
        return Stream(self._parts, require_integer(lag, "lag"), time)
