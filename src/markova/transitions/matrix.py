"""A transition matrix that is the same at every step."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from markova.arrays import FAINT, Array, Booleans, Floats, Integers, frozen, log
from markova.data.labels import LabelEncoder
from markova.data.parameters import as_floats, by_label, check_weights, row_divisors
from markova.errors import ModelError


def faintly(logs: Floats, plain: Floats) -> Floats:
    """Probabilities for scaled arithmetic. One that underflows stays possible, so that the guard sees if it matters."""
    return plain if plain.min(initial=1.0) > FAINT else np.where(logs > -np.inf, np.maximum(plain, FAINT), 0.0)


class Matrix:
    """The allowed moves, row by row, and their probabilities. Memory follows the moves, not the states squared."""

    def __init__(self, size: int, source: Integers, target: Integers, values: Floats) -> None:
        self.size = size
        self.source = source
        self.target = target
        self.values = values
        self.exact_logs: Floats | None = None  # given where a value may be too small for a float
        self._known: dict[Any, Any] = {}  # what follows from the allowed moves alone

    @classmethod
    def from_dense(cls, dense: Floats) -> Matrix:
        source, target = np.divmod(np.flatnonzero(dense), len(dense))
        return cls(len(dense), source, target, dense[source, target])

    def with_values(self, values: Floats) -> Matrix:
        other = Matrix(self.size, self.source, self.target, values)
        other._known = self._known
        return other

    def remembered(self, argument: Hashable, make: Callable[[Matrix, Any], Any]) -> Any:
        """`make(self, argument)`, where that does not depend on the values."""
        key = make.__name__, argument
        return self._known[key] if key in self._known else self._known.setdefault(key, make(self, argument))

    def _by_state(self, leaving: bool) -> tuple[Integers, Integers, Integers]:
        own, other = (self.source, self.target) if leaving else (self.target, self.source)
        edge = np.argsort(own, kind="stable")
        return np.searchsorted(own[edge], np.arange(self.size + 1)), other[edge], edge

    def by_state(self, *, leaving: bool) -> tuple[Integers, Integers, Integers]:
        """The moves out of each state, or into it: where its own begin, their other ends, and their numbers."""
        return self.remembered(leaving, Matrix._by_state)

    def with_logs(self, logs: Floats) -> Matrix:
        matrix = self.with_values(faintly(logs, np.exp(logs)))
        matrix.exact_logs = logs
        return matrix

    @cached_property
    def logs(self) -> Floats:
        return log(self.values) if self.exact_logs is None else self.exact_logs

    def spread(self, values: Floats) -> Floats:
        """One number for each move along the last axis, as square arrays."""
        shape = (*values.shape[:-1], self.size, self.size)
        if values.shape[-1] == self.size**2:
            return values.reshape(shape).copy()
        dense = np.zeros(shape)
        dense[..., self.source, self.target] = values
        return dense

    @cached_property
    def dense(self) -> Floats:
        is_full = len(self.values) == self.size**2
        return frozen(self.values.reshape(self.size, self.size) if is_full else self.spread(self.values))

    def row_sums(self, values: Floats) -> Floats:
        return np.bincount(self.source, values, self.size).astype(float, copy=False)

    def push(self, weights: Floats) -> Floats:
        """`weights @ matrix`."""
        return np.bincount(self.target, weights[self.source] * self.values, self.size).astype(float, copy=False)

    def log_push(self, logs: Floats) -> Floats:
        """`log(exp(logs) @ matrix)`, with no underflow."""
        pushed = np.full(self.size, -np.inf)
        np.logaddexp.at(pushed, self.target, logs[self.source] + self.logs)
        return pushed

    def edges(self, source: Array, target: Array) -> Integers:
        """The number of each of these moves, or -1 if it is not allowed."""
        if self.size <= 1024:
            return self._numbers[source, target]
        keys, wanted = np.append(self.source * self.size + self.target, self.size**2), source * self.size + target
        found = np.searchsorted(keys, wanted)
        return np.where(keys[found] == wanted, found, -1)

    @cached_property
    def _numbers(self) -> Integers:
        return self.spread(np.arange(1.0, len(self.values) + 1)).astype(np.int64) - 1

    def log_of(self, source: Array, target: Array) -> Floats:
        """The log-probability of each of these moves."""
        return np.append(self.logs, -np.inf)[self.edges(source, target)]

    def graph(self) -> Any:
        """The moves that can happen, as a SciPy sparse array."""
        from scipy import sparse

        used = self.values > 0
        return sparse.csr_array((np.ones(used.sum()), (self.source[used], self.target[used])), (self.size,) * 2)

    def reachable(self, starts: Booleans, *, backwards: bool = False) -> Booleans:
        """The states that can be reached from `starts`, or that can reach them."""
        from scipy.sparse import csgraph

        if len(self.values) == self.size**2 and self.values.all():
            return np.full(self.size, starts.any())
        graph = self.graph().T if backwards else self.graph()
        return np.isfinite(csgraph.dijkstra(graph, indices=np.flatnonzero(starts), min_only=True, unweighted=True))


def is_mapping(transition: object) -> bool:
    return isinstance(transition, Mapping) and not hasattr(transition, "tocsr")  # one sparse format is a dict


def names_in(transition: Any) -> list[Any] | None:
    """The states that a `{from: {to: p}}` mapping names, in order of first appearance as a row."""
    if not is_mapping(transition := by_label(transition)):
        return None
    rows = [row for row in transition.values() if isinstance(row, Mapping)]
    names = list(dict.fromkeys([*transition, *(name for row in rows for name in row)]))
    return sorted(names) if set(names) == set(range(len(names))) else names


def read_moves(transition: Any, states: LabelEncoder | None) -> Matrix:
    """Read a matrix, a SciPy sparse matrix or a mapping. Its entries are not checked yet."""
    if isinstance(transition, Matrix):
        return transition
    if is_mapping(transition := by_label(transition)):
        if states is None:
            raise ModelError("transition names no state. Write it as {from: {to: probability}}.")
        entries: dict[tuple[int, int], Any] = {}
        for source, row in transition.items():
            if not isinstance(row, Mapping):
                raise ModelError(f"transition[{source!r}] must be a mapping {{to: probability}}, not {row!r:.60}.")
            start = states.position(source, "transition")
            entries |= {(start, states.position(to, f"transition[{source!r}]")): p for to, p in row.items()}
        moves = np.array(sorted(entries), np.int64).reshape(-1, 2)
        values = as_floats([entries[i, j] for i, j in moves.tolist()], "transition", 1)
        return Matrix(len(states), moves[values != 0, 0], moves[values != 0, 1], values[values != 0])
    is_sparse = hasattr(transition, "tocsr")
    square = transition if is_sparse else as_floats(transition, "transition")
    if square.ndim != 2 or square.shape[0] != square.shape[1] or square.shape[0] == 0:
        raise ModelError(
            f"transition must be a square matrix with a row for each state, but its shape is {square.shape}."
        )
    if not is_sparse:
        return Matrix.from_dense(square)
    rows = transition.tocsr(copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    cells = rows.tocoo()
    return Matrix(
        rows.shape[0], cells.row.astype(np.int64), cells.col.astype(np.int64), as_floats(cells.data, "transition")
    )


def normalised(
    matrix: Matrix, states: LabelEncoder, stop: Floats | None, by: str = "row"
) -> tuple[Matrix, Floats | None]:
    """Check that each row, with its chance of stopping, is a distribution. Mend one that is only rounded."""
    source, target = matrix.source, matrix.target
    check_weights(matrix.values, lambda e: f"transition from {states[source[e]]!r} to {states[target[e]]!r}")
    divisors = row_divisors(
        matrix.row_sums(matrix.values) + (0.0 if stop is None else stop),
        lambda i: f"The transition {by} of state {states[i]!r}" + ("" if stop is None else ", with its stop,"),
        np.bincount(target, matrix.values, matrix.size) + (0.0 if stop is None else stop),
        by,
    )
    return matrix.with_values(matrix.values / divisors[source]), None if stop is None else stop / divisors
