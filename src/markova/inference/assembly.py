"""Turn a hidden process, with whatever structure it has, into one chain for the kernels; and its counts back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Array, Floats, Integers, log
from markova.emissions.family import Family
from markova.inference.chain import Chain, Made, Varying
from markova.inference.expectation import Expectations
from markova.kernels.terms import OwnRows
from markova.parameters.linear import Score
from markova.transitions import stationary
from markova.transitions.ages import Ages
from markova.transitions.driven import Driven, Drivers
from markova.transitions.long_run import log_long_run
from markova.transitions.matrix import Matrix

_NEGLIGIBLE = 1e-14  # expected steps


@dataclass(slots=True)
class Context:
    """What the hidden process reads from the data."""

    moves: Drivers | None = None
    starts: Drivers | None = None
    marks: Array | None = None  # for each row, its row of `Emissions.marking`

    def take(self, rows: Array) -> Context:
        marks = None if self.marks is None else self.marks[rows]
        return Context(self.moves and self.moves.take(rows), self.starts and self.starts.take(rows), marks)


@dataclass(slots=True)
class Process:
    """The hidden process of one or more models of one shape. With durations, `moves` are those between stays."""

    pattern: Matrix
    moves: Floats  # (copies, moves); unused if there is a `driver`
    log_start: Floats | None  # (copies, states); None if it is stationary, and unused if there is an `opening`
    ending: Floats | None = None
    driver: Driven | None = None
    opening: Driven | None = None
    durations: Family | None = None
    history: int = 0  # how many earlier states the emissions depend on


class Counts(NamedTuple):
    """Expected counts in the user's states, with a row for each copy."""

    initial: Floats  # the distribution that `first` was counted under
    first: Floats
    last: Floats
    moves: Floats
    visits: Floats
    parts: dict[str, Any]  # the statistics of the driver, the opening and the durations, where there are such


def _with_history(pattern: Matrix, depth: int) -> Matrix:
    """The chain of the latest states, as the digits of a number whose lowest is the present one."""
    states = pattern.size
    source = (np.arange(states**depth)[:, None] * states + pattern.source).ravel()
    target = (source * states + np.tile(pattern.target, states**depth)) % states ** (depth + 1)
    return Matrix(states ** (depth + 1), source, target, np.ones(len(source)))


@dataclass
class Assembly:
    """Inner state n is the user's state n % K. Several copies each take the whole data as sequences of their own.

    With `paths`, each path of the user's states is one path of the chain. `rough` allows a cheap end to long stays.
    `carried` is an inner start, in logs, for a sequence that is under way. With `owners`, each sequence goes to
    that one copy, in place of all.
    """

    process: Process
    context: Context
    offsets: Integers
    paths: bool = False
    rough: bool = False
    carried: Floats | None = None
    depth: int = 0
    owners: Integers | None = None
    chain: Chain = field(init=False)

    def __post_init__(self) -> None:
        process, pattern = self.process, self.process.pattern
        self._copies, self._ages = len(process.moves), self._aged()
        self._inner = (
            self._ages.matrix
            if self._ages
            else pattern.remembered(process.history, _with_history)
            if process.history
            else pattern
        )
        self._owners = self.owners
        if self.owners is None and self._copies > 1:
            self._owners = np.repeat(np.arange(self._copies), len(self.offsets) - 1)
        log_start, start_of = self._starts()
        ending = None if process.ending is None else np.tile(process.ending, self._inner.size // pattern.size)
        matrix, varying = self._inner, None
        if process.driver is not None or self._copies > 1:
            varying = self._varying()
        elif self._ages:
            matrix = matrix.with_logs(self._ages.moves(log(process.moves))[0])
        else:
            matrix = matrix.with_values(self._tiled(process.moves[0]))
        self.chain = Chain(matrix, log_start, ending, varying, start_of, pattern.size, self._owners)

    @property
    def _is_stationary(self) -> bool:
        return self.process.log_start is None and self.process.opening is None and self.carried is None

    def _aged(self) -> Ages | None:
        process = self.process
        if process.durations is None:
            return None
        earlier = 0 if self.carried is None else len(self.carried) // process.pattern.size
        apart = self._is_stationary and self.paths
        most = np.inf if self._is_stationary and not apart else earlier + np.diff(self.offsets).max(initial=1)
        return Ages(
            process.pattern, process.durations, max(self.depth, earlier), most, rough=self.rough, first_apart=apart
        )

    def _tiled(self, values: Floats) -> Floats:
        """A move has the same weight whatever came before."""
        return np.tile(values, len(self._inner.source) // values.shape[-1]) if self.process.history else values

    def _folded(self, counts: Floats, size: int) -> Floats:
        return counts if counts.shape[-1] == size else counts.reshape(*counts.shape[:-1], -1, size).sum(axis=-2)

    def _varying(self) -> Varying:
        process, copies, drivers, edges = (
            self.process,
            self._copies,
            self.context.moves,
            len(self.process.pattern.source),
        )
        if process.driver is None or drivers is None:
            logs = self._ages.moves(log(process.moves)) if self._ages else log(process.moves)
            made = Made(logs, np.exp(logs) if self._ages else process.moves, lambda counts: (counts, None))
            return Varying.of(np.empty(0, np.int64), made, OwnRows)
        driver, count = process.driver, len(drivers.points)

        def make(points: Any) -> Made:
            chances = driver.chances(drivers.points[points])

            def digest(counts: Floats) -> tuple[Floats, Score]:
                counts = counts.reshape(chances.logs.shape)
                return np.ones(len(counts[0])) @ counts, chances.score(counts)

            logs, plain = (part.reshape(-1, edges) for part in chances[:2])
            return Made(logs, plain, digest)

        codes, once = np.roll(drivers.into, -1), count == len(drivers.into)
        if copies > 1:
            return Varying.of((codes + count * np.arange(copies)[:, None]).ravel(), make(slice(None)), once=once)
        return Varying.made_by(codes, make, count * edges, once=once)

    def _stationary(self, moves: Floats) -> Floats:
        """In logs, for moves of (copies, starts, moves)."""
        pattern = self.process.pattern
        if self._copies == 1 and not self.rough:
            return np.array([[log_long_run(pattern.with_values(own)) for own in moves[0]]]).reshape(1, -1, pattern.size)
        return log(stationary.rough_distributions(pattern.spread(moves)))

    def _starts(self) -> tuple[Floats, Integers | None]:
        """The chain's starts, and each sequence's among them."""
        process, copies, size = self.process, self._copies, self._inner.size
        if self.carried is not None:
            return np.append(self.carried, np.full(size - len(self.carried), -np.inf)), None
        owner = process.opening or (process.driver if self._is_stationary else None)
        drivers, which = self.context.starts if process.opening else self.context.moves, None
        if owner is not None and drivers is not None and self.offsets[-1]:
            firsts = np.minimum(self.offsets[:-1], self.offsets[-1] - 1)
            points, which = np.unique(drivers.into[firsts], return_inverse=True)
            self._first = owner.chances(drivers.points[points])
            logs = self._first.logs if process.opening else self._stationary(np.maximum(self._first.plain, 1e-300))
        else:
            logs = self._stationary(process.moves[:, None]) if process.log_start is None else process.log_start[:, None]
        self._initial = np.exp(logs)
        if self._ages and self._is_stationary:
            logs = logs + self._ages.log_means[:, None]
            logs = logs - np.logaddexp.reduce(logs, axis=2, keepdims=True)
            self._occupied = np.exp(logs[:, 0])
            logs = logs if self.paths else np.tile(logs, self._ages.depth) + self._ages.equilibrium()
        inner = logs.reshape(-1, logs.shape[2])
        if logs.shape[2] < size:
            inner = np.hstack([inner, np.full((len(inner), size - logs.shape[2]), -np.inf)])
        if len(inner) == 1:
            return inner[0], None
        return inner, self._owners if which is None else (which + logs.shape[1] * np.arange(copies)[:, None]).ravel()

    @property
    def may_overflow(self) -> bool:
        return self._ages is not None and not (self._ages.is_whole or self.rough)

    def deeper(self, found: Expectations) -> Assembly | None:
        """The chain to use instead, if the data has stays too long for this one to be exact."""
        if (
            self._ages is None
            or not self.may_overflow
            or self._ages.overflow(found.moves[None], found.last) < _NEGLIGIBLE
        ):
            return None
        return Assembly(self.process, self.context, self.offsets, self.paths, False, self.carried, 2 * self._ages.depth)

    def counts(self, found: Expectations, scale: float) -> Counts:
        """The counts, each times `scale`."""
        process, pattern, copies = self.process, self.process.pattern, self._copies
        counted, scores = zip(*found.digests, strict=True) if found.digests else ([found.moves[None]], ())
        shape = copies, -1, self._inner.size
        firsts, lasts, moves = found.first.reshape(shape), found.last.reshape(shape), sum(counted[1:], counted[0])
        if scale != 1:
            firsts, lasts, moves = firsts * scale, lasts * scale, moves * scale
        firsts = self._folded(firsts, pattern.size)
        first, last = (firsts[:, 0], lasts[:, 0]) if lasts.shape[1] == 1 else (firsts.sum(axis=1), lasts.sum(axis=1))
        source = self._inner.source % pattern.size if self._ages else pattern.source
        moves, shown_last = self._folded(moves, len(source)), self._folded(last, pattern.size)
        visits = shown_last + group_sums(moves, source, pattern.size)
        parts: dict[str, Any] = {}
        if process.driver is not None:
            gradient, information = (sum(part[1:], part[0]) * scale for part in zip(*scores, strict=True))
            if self._is_stationary:
                through = stationary.elasticities(pattern.spread(self._first.plain), self._initial, firsts)
                gradient += self._first.score(through[..., pattern.source, pattern.target]).gradient
            parts["driver"] = Score(gradient, information)
        if process.opening is not None and self.context.starts is not None:
            parts["opening"] = self._first.score(firsts)
        if self._ages:
            expected = first.sum(axis=1, keepdims=True) * self._occupied if self._is_stationary else None
            moves, parts["durations"] = self._ages.statistics(moves, last, expected)
            first = first if expected is None else first - expected
        return Counts(self._initial[:, 0], first, shown_last, moves, visits, parts)


def group_sums(values: Floats, groups: Any, count: int) -> Floats:
    """Sum each row's entries by group."""
    return np.bincount(stacked(groups, count, len(values)), values.ravel(), count * len(values)).reshape(-1, count)


def stacked(groups: Any, count: int, copies: int) -> Any:
    """Groups for the rows of all copies laid end to end."""
    return groups if copies == 1 else (groups + count * np.arange(copies)[:, None]).ravel()
