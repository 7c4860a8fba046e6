"""Explicit durations as an ordinary chain, whose state `age * K + k` has lasted `age` steps after its first.

It goes on to the next age or ends its stay, so a step costs one edge or a few for each age, and the last stay is
censored unasked. The oldest age stands for all later ones too; the caller checks that the data never gets there.
"""

from functools import cached_property

import numpy as np

from markova.arrays import Booleans, Floats, Integers, log, ratio
from markova.emissions.family import Family
from markova.emissions.statistics import Weighted
from markova.errors import ModelError
from markova.transitions.matrix import Matrix

MOST_STATES = 30_000
_ROUGH_AGES = 12
_MOST_POINTS = 2**19


def _beyond(logs: Floats) -> Floats:
    """The log of the sum from each row on."""
    return np.logaddexp.accumulate(logs[::-1])[::-1]


def _log_chances(durations: Family, depth: int, rough: bool) -> Floats:
    """log P(a stay ends at each age), so far out that the rest is nothing beside what `depth` ages can see."""
    if (symbols := getattr(durations, "symbols", None)) is not None:
        return durations.log_density(np.arange(len(symbols), dtype=float))
    count = 32
    while True:
        if count >= depth:
            with np.errstate(all="ignore"):
                edge, before, last = durations.log_density(np.array([depth - 1.0, count - 2.0, count - 1.0]))
            small = last <= (-14.0 if rough else np.minimum(edge - 45, -95.0))
            if (small & (last <= before)).all() or (rough and count >= 2048):
                with np.errstate(all="ignore"):
                    return durations.log_density(np.arange(count, dtype=float))
        if (count := count * 2) > _MOST_POINTS:
            raise ModelError(f"{durations!r} gives stays past the limit of {_MOST_POINTS:,} steps. Use a longer step.")


def never_left(pattern: Matrix) -> Booleans:
    return pattern.row_sums(1.0 * (pattern.source == pattern.target)) > 0


class Ages:
    """For several copies at once. `depth` is the least number of ages, and `most` the most that the data can reach.

    With `first_apart`, the first stay of a chain in equilibrium has ages of its own, counted from the first row. Then
    each path of the user's states is exactly one path here.
    """

    def __init__(
        self, pattern: Matrix, durations: Family, depth: int, most: float, *, rough: bool, first_apart: bool = False
    ) -> None:
        self._pattern, states = pattern, pattern.size
        chances = _log_chances(durations, max(depth, 1), rough).reshape(-1, (durations.n_states or 0) // states, states)
        lasting = _beyond(chances)
        self._chances, self._lasting = chances - lasting[0], lasting - lasting[0]
        self._endless = never_left(pattern)
        longest = self._lasting[..., ~self._endless].max(axis=(1, 2), initial=-np.inf)
        wanted = min(int((longest > -7).sum()), _ROUGH_AGES) if rough else int((longest > -39).sum())
        self.depth = int(min(max(min(wanted + 1, most), depth), len(chances)))
        #: Whether no longer stay can occur.
        self.is_whole = self.depth >= most or (self.depth == len(chances) and hasattr(durations, "symbols"))
        self._sets = 1 + first_apart
        if self.depth * states > MOST_STATES:
            raise ModelError(
                f"Stays of up to {self.depth:,} steps in {states} states are past the limit of {MOST_STATES:,} for "
                "their product. Use a longer step, or a table of durations."
            )

    @cached_property
    def _waiting(self) -> Floats:
        """The log of the expected steps in a stay, from each age on."""
        return _beyond(self._lasting)

    @property
    def log_means(self) -> Floats:
        return self._waiting[0]

    @cached_property
    def _edges(self) -> tuple[Matrix, Integers]:
        """Each inner state's ways out, and then its way on."""
        pattern, size = self._pattern, self._pattern.size * self.depth
        away, own = pattern.source != pattern.target, np.arange(size * self._sets)
        origins = own[:: pattern.size, None]
        source = np.append(origins + pattern.source[away], own)
        fresh = np.tile(pattern.target[away], len(origins)) + size * (self._sets - 1)
        target = np.append(fresh, np.where(own % size < size - pattern.size, own + pattern.size, own))
        order = np.lexsort((target, source))
        return Matrix(len(own), source[order], target[order], np.ones(len(order))), order

    @property
    def matrix(self) -> Matrix:
        return self._edges[0]

    def _hazards(self, chances: Floats, lasting: Floats, waiting: Floats) -> tuple[Floats, Floats]:
        """The logs of ending and of going on at each age. The oldest keeps the mean of what is left."""
        depth, past = self.depth, np.full_like(lasting[:1], -np.inf)
        lasting, waiting = np.concatenate([lasting, past]), np.concatenate([waiting, past])
        whole = np.concatenate([lasting[: depth - 1], waiting[depth - 1 : depth]])
        ending = np.concatenate([chances[: depth - 1], lasting[depth - 1 : depth]])
        going = np.concatenate([lasting[1:depth], waiting[depth : depth + 1]])
        whole, over = np.nan_to_num(whole, neginf=0.0), whole == -np.inf
        return np.where(over, 0.0, ending - whole), np.where(self._endless, 0.0, going - whole)

    def moves(self, logs: Floats) -> Floats:
        """From the logs of the moves between stays, (copies, moves), to those of the inner chain."""
        sets = [(self._lasting, self._waiting, _beyond(self._waiting))] * (self._sets - 1)
        hazards = [self._hazards(*own) for own in [*sets, (self._chances, self._lasting, self._waiting)]]
        ending, going = (np.concatenate(part).swapaxes(0, 1) for part in zip(*hazards, strict=True))
        away = self._pattern.source != self._pattern.target
        leaving = ending[..., self._pattern.source[away]] + logs[:, None, away]
        return np.hstack([part.reshape(len(logs), -1) for part in (leaving, going)])[:, self._edges[1]]

    def equilibrium(self) -> Floats:
        """log P(age given state) at a random time, as (copies, 1, inner states)."""
        ages = np.concatenate([self._lasting[: self.depth - 1], self._waiting[self.depth - 1 : self.depth]])
        return (ages - self.log_means).swapaxes(0, 1).reshape(ages.shape[1], 1, -1)

    def _split(self, counts: Floats) -> tuple[Floats, Floats]:
        """Counts of the inner moves as (copies, age, move between stays) and (copies, age, state)."""
        unsorted, size = np.empty_like(counts), self.matrix.size
        unsorted[:, self._edges[1]] = counts
        shape = len(counts), self.depth * self._sets, -1
        return unsorted[:, :-size].reshape(shape), unsorted[:, -size:].reshape(shape)

    def overflow(self, counts: Floats, last: Floats) -> float:
        """The expected steps at the oldest age, where durations are not exact."""
        leaving, going = (part[:, self.depth - 1 :: self.depth] for part in self._split(counts))
        ends = last.reshape(len(counts), self._sets, self.depth, -1)[:, :, -1]
        return 0.0 if self.is_whole else float(leaving.sum() + (going + ends)[..., ~self._endless].sum())

    def statistics(self, counts: Floats, last: Floats, starts: Floats | None) -> tuple[Floats, Weighted]:
        """The counts of the moves between stays, and of each length of stay, with unfinished ones completed.

        `starts` are the expected equilibrium starts in each state. They favour long stays, which is made up for.
        """
        pattern, depth, points = self._pattern, self.depth, np.arange(len(self._chances), dtype=float)
        (leaving, going), away = self._split(counts), pattern.source != pattern.target
        moves, (ended, unfinished) = np.zeros((len(counts), len(away))), np.zeros((2, *self._chances.shape))
        moves[:, away] = leaving.sum(axis=1)
        ended[:depth] = (leaving @ np.eye(pattern.size)[pattern.source[away]]).swapaxes(0, 1)
        unfinished[:depth] = last.reshape(going.shape).swapaxes(0, 1)
        oldest, ended[depth - 1], unfinished[depth - 1] = ended[depth - 1] + unfinished[depth - 1], 0.0, 0.0
        reached = np.minimum(depth - 1 + ratio(going[:, -1], oldest), len(points) - 1).astype(int)
        np.put_along_axis(unfinished, reached[None], oldest[None], axis=0)
        known = log(unfinished) - np.where(self._lasting > -np.inf, self._lasting, np.inf)
        weights = ended + np.exp(np.logaddexp.accumulate(known) + self._chances)
        if starts is not None:  # a constant times the chances has no slope, and keeps the weights positive
            room = np.maximum((self._lasting > -32).sum(axis=0) - 1 - points[:, None, None], 0)
            weights += starts * room * np.exp(self._chances - self.log_means)
        return moves, Weighted(points, (weights * ~self._endless).reshape(len(points), -1))
