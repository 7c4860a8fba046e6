"""Brute force: every path, one by one. It shares no recursion with the other queries."""

import math
from collections.abc import Sequence
from typing import overload

import numpy as np

from markova.arrays import Floats, log
from markova.data.labels import LabelEncoder
from markova.data.paths import Path, as_path
from markova.errors import Argument, MarkovaError, Message
from markova.inference.problem import Problem
from markova.inference.ranking import descending, rank
from markova.kernels.terms import tabulate

MOST_PATHS = 20_000_000


class Enumeration(Sequence[Path]):
    """Every path through one sequence, best first. Impossible paths come last, with a log-probability of -inf."""

    def __init__(self, problem: Problem, names: LabelEncoder) -> None:
        chain, self._sequences, self._names = problem.chain, problem.sequences, names
        states, steps = chain.shown, self._sequences.rows
        if steps * math.log(states) > math.log(MOST_PATHS):
            raise MarkovaError(
                f"There are {states}^{steps} paths, and enumeration stops at {MOST_PATHS:,}. ",
                remedy=Message(
                    "Use ", Argument("top", example="best_paths(data, n)"), " for the likeliest, or shorten the data."
                ),
            )
        densities = tabulate(problem.terms, chain.states, 0, steps)
        # Each step's best is set aside, so that a huge log density does not swallow the others' digits.
        shifts = np.nan_to_num(densities.max(axis=1), neginf=0.0)
        logs, inner = np.zeros(1), np.arange(states)  # path number n has state (n // states ** t) % states at step t
        for t, density in enumerate(densities - shifts[:, None]):
            if t:  # paths that are in one inner state are next to each other, and `inner` has an entry for each run
                before, inner = inner, chain.successors[inner].T if chain.states > states else inner[:, None]
                moves = chain.log_of(np.array([t - 1]), before[:, None], inner[..., None])
                logs = (moves + logs.reshape(len(before), -1)).ravel()
                inner = inner.ravel()
            else:
                logs = chain.start_logs(0)[:states]
            logs = (logs.reshape(len(inner), -1) + density[inner, None]).ravel()
        if chain.ending is not None and steps:
            logs = (logs.reshape(len(inner), -1) + log(chain.ending)[inner, None]).ravel()
        self._logs, self._shift, self._order = logs, float(shifts.sum()), rank(logs)
        self._ranked = descending(logs[self._order]) + self._shift

    def __len__(self) -> int:
        return len(self._order)

    @overload
    def __getitem__(self, index: int) -> Path: ...
    @overload
    def __getitem__(self, index: slice) -> list[Path]: ...
    def __getitem__(self, index: int | slice) -> Path | list[Path]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        states = len(self._names)
        indices = self._order[index] // states ** np.arange(self._sequences.rows) % states
        return as_path(indices, float(self._ranked[index]), self._names, self._sequences)

    def __repr__(self) -> str:
        return f"Enumeration({len(self):,} paths, total_probability={self.total_probability:.12g})"

    @property
    def log_total_probability(self) -> float:
        top = self._logs.max()
        return float(top if top == -np.inf else top + np.log(np.exp(self._logs - top).sum()) + self._shift)

    @property
    def total_probability(self) -> float:
        """P(data): the sum over all paths."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_total_probability))

    @property
    def marginals(self) -> Floats:
        """P(state at t given all the data), by summing the paths through each state, as (steps, states)."""
        states, top = len(self._names), self._logs.max()
        if top == -np.inf:
            raise MarkovaError("Every path is impossible, so the states have no distribution. smooth() names the step.")
        weights, sums = np.exp(self._logs - top), np.empty((self._sequences.rows, states))
        for t in reversed(range(len(sums))):
            sums[t], weights = weights.reshape(states, -1).sum(axis=1), weights.reshape(states, -1).sum(axis=0)
        return self._sequences.whole.in_input_order(self._sequences.padded(sums / weights[0]))
