"""Take several rows at each step, where the data has few symbols.

A step keeps one row. The symbols between it and the next that is kept only choose a matrix, which is the product of
their moves and densities. There are few such gaps, so their matrices are worked out beforehand.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Floats, Integers, log
from markova.inference.arranging import picked
from markova.inference.chain import Chain
from markova.inference.cutting import FEW
from markova.kernels import counts, strides, tiles, unrolling
from markova.kernels.compiling import LANES
from markova.kernels.launch import round_up
from markova.kernels.memory import BLOCK
from markova.kernels.records import (
    DENSE,
    DENSITY_TILE,
    MOVES_TILE,
    PICKED,
    SMOOTHED_TILE,
    VARYING,
    WORK_TILE,
    Step,
    address,
    stage_kernel,
    words,
)
from markova.kernels.rings import Best, Weight, Wide
from markova.kernels.simd import Real
from markova.kernels.terms import StridedTable, Table, Term, exponential_step


class Job(NamedTuple):
    """What strides cost a kind of pass, where its plain steps cost `Chain.step_cost`."""

    slowness: float  # of a step
    entry: float  # to work out one entry of a matrix


LIKELIHOOD, BEST, COUNTS = Job(1, 6), Job(1, 10), Job(1.25, 9)

_MOST_STATES = 64
_MOST_STRIDE = 6  # the states of a step must fit in a key
_CACHED = 100_000  # floats of matrices
_LEAST_ROWS = 20_000
#: No product of a few probabilities above this can underflow.
_MODERATE = 1e-40


def _step_cost(states: int, stride: int) -> float:
    """Like `Chain.step_cost`. Each lane loads a matrix of its own, so wider vectors help less."""
    return (0.8 + 0.45 * states + states**2 / 33 + 0.4 * stride) * math.sqrt(LANES / 8)


def _gap_count(symbols: int, stride: int) -> int:
    return sum(symbols**length for length in range(stride))


def stride_for(chain: Chain, terms: Sequence[Term], offsets: Integers, job: Job | None) -> int:
    """The stride that makes the job quickest, counting the time to work out its matrices; 1 if none helps."""
    states, rows = chain.states, offsets.item(-1)
    if job is None or rows < _LEAST_ROWS or not unrolling.MOST_STATES < states <= _MOST_STATES or len(terms) != 1:
        return 1
    if not (chain.is_full or (job is BEST and chain.form(Best, 1) == DENSE)):
        return 1
    if type(table := terms[0]) is not Table or table.codes is None or table.once or table.height != states:
        return 1
    costs = [rows * chain.step_cost * (2 if len(offsets) <= FEW + 1 and chain.is_split else 1)]  # it may run alone
    for stride in range(2, _MOST_STRIDE + 1):
        if (gaps := _gap_count(len(table.table), stride)) * states * round_up(states, 2 * BLOCK) > _CACHED:
            break
        steps = rows / stride + len(offsets)
        costs.append(steps * _step_cost(states, stride) * job.slowness + gaps * states**2 * job.entry + 1.6e4 * stride)
    return costs.index(min(costs)) + 1


class StridedChain(Chain):
    """The chain of the rows that are kept. `terms` are their densities."""

    def __init__(self, chain: Chain, table: Table, stride: int, best: bool) -> None:
        super().__init__(chain.matrix, chain.log_start, chain.ending, None, chain.start_of)
        self._linear = np.exp(table.table) if table.linear is None else table.linear
        self._source, self.stride, self._limit = words((0, 0)), stride, table.limit or len(table.table)
        self.terms: list[Term] = [StridedTable(table.table, None, self._linear, table.learnt)]
        self.step_cost, self.mixing_steps = _step_cost(self.states, stride), chain.mixing_steps / stride
        self._codes: Any = table.codes
        self._keys: Floats | None = None
        self._weighted: list[Floats] = []  # for each length of gap: [the gap less its last symbol, that, from, to]
        self._gaps = self._best_ways(table.table, stride) if best else self._all_ways(stride)

    @classmethod
    def of(cls, chain: Chain, table: Any, stride: int, best: bool) -> StridedChain | None:
        """None if some probability is so small that one of the matrices could lose digits."""
        if best:
            return cls(chain, table, stride, best)
        logs = np.where(table.table > -np.inf, table.table, 0.0)
        moderate = np.abs(logs).max() < -np.log(_MODERATE) and table.table.max(axis=1).min() > -np.inf
        if not moderate or chain.matrix.values.min() < _MODERATE:
            return None
        strided = cls(chain, table, stride, best)
        return strided if strided._gaps.min() > _MODERATE**2 else None

    def _all_ways(self, stride: int) -> Floats:
        levels = [(matrix := self.matrix.dense)[None]]
        for _ in range(stride - 1):
            self._weighted.append(levels[-1][:, None] * self._linear[:, None])
            levels.append((self._weighted[-1] @ matrix).reshape(-1, *matrix.shape))
        return np.concatenate(levels)

    def _best_ways(self, logs: Floats, stride: int) -> Floats:
        states, logs = self.states, np.ascontiguousarray(logs)
        ways, self._keys = both = np.empty((2, _gap_count(len(logs), stride), states, states))
        both[0, 0], both[1, 0] = log(self.matrix.dense), 2.0**52 + np.arange(states)[:, None]
        strides.find_best_ways(address(ways), address(self._keys), len(ways), address(logs), len(logs), states)
        return np.asarray(ways)

    def steps_of(self, offsets: Integers) -> Integers:
        """Set the stages to these sequences. Return where the steps of each start."""
        self._offsets = offsets, (steps := np.empty(len(offsets), np.int64))
        self._source[:] = words((address(offsets), address(steps)))
        strides.add_up_steps(address(self._source), len(offsets) - 1, self.stride)
        return steps

    def row_of(self, step: int) -> int:
        rows, steps = self._offsets
        sequence = int(steps.searchsorted(step, "right")) - 1
        return int(min(rows[sequence] + (step - steps[sequence]) * self.stride, rows[sequence + 1] - 1))

    def form(self, kind: type[Weight], width: int) -> int:
        return VARYING if kind is Wide else PICKED

    def _entries(self) -> Floats:
        return self._gaps

    def _buffers(self, kind: type[Weight], width: int, back: bool, form: int) -> dict[str, Any]:
        if form == PICKED:
            return picked(self._gaps, self._keys, kind, width, back)
        return super()._buffers(kind, width, back, form)

    def _by_gap(self, table: Floats) -> StridedTable:
        return StridedTable(table.reshape(len(table), -1), option=tiles.GAP_CODES)

    def reading_steps(self) -> list[Step]:
        kernel = stage_kernel(strides.read_strides, Real, self.stride)
        given = self._codes, self._source, len(self._linear), self._codes.itemsize
        return [Step(kernel, DENSITY_TILE, 0, *given, limit=self._limit, beside=2)]

    def varying_steps(self, kind: type[Weight]) -> list[Step]:
        if kind is not Wide:
            return []
        return [self._by_gap(np.log(self._gaps)).logs(MOVES_TILE), exponential_step(Wide, MOVES_TILE, self.states**2)]

    def path_step(self, path: Integers) -> Step:
        return Step(stage_kernel(strides.write_strided_path, Real, self.stride), SMOOTHED_TILE, 0, path, self._source)

    def counting_steps(self, kind: type[Weight], width: int) -> list[Step]:
        if kind is Wide:
            return [self._edge_step(kind, width), self._by_gap(self._gaps).tally(WORK_TILE)]
        side = round_up(self.states, BLOCK)
        sums = len(self._gaps) * self.states * side
        return [Step(stage_kernel(counts.count_picked), DENSITY_TILE, self.states, size=side, sums=sums)]

    def counted(self, kind: type[Weight], width: int, sums: Floats) -> Floats:
        """The derivative of the log-likelihood in each entry of each gap's matrix."""
        gaps, states = self._gaps, self.states
        if kind is Wide:
            return self._by_gap(gaps).totals(sums).reshape(gaps.shape) / gaps
        return sums.reshape(len(gaps), -1, states, BLOCK).swapaxes(1, 2).reshape(len(gaps), states, -1)[..., :states]

    def unfolded(self, derivatives: Floats) -> tuple[Floats, Floats]:
        """From those: the uses of each move, and of each symbol in each state within the gaps."""
        matrix, stop = self.matrix.dense, len(derivatives)
        moves, symbols, passed = np.zeros(matrix.shape), np.zeros(self._linear.shape), np.zeros(())
        for weighted in reversed(self._weighted):
            start = stop - weighted.size // matrix.size
            own = (derivatives[start:stop] + passed).reshape(weighted.shape)
            before = own @ matrix.T
            moves += (weighted.mT @ own).sum(axis=(0, 1))
            symbols += np.einsum("gsij,gsij->sj", before, weighted)
            passed, stop = np.einsum("gsij,sj->gij", before, self._linear), start
        return ((moves + (derivatives[0] + passed)[0]) * matrix).ravel(), symbols


def strided(
    chain: Chain, terms: Sequence[Term], offsets: Integers, job: Job | None
) -> tuple[Chain, Sequence[Term], Integers]:
    """The same three for a pass that does the job, in strides if that is quicker."""
    stride = stride_for(chain, terms, offsets, job)
    if stride > 1 and (longer := StridedChain.of(chain, terms[0], stride, job is BEST)):
        return longer, longer.terms, longer.steps_of(offsets)
    return chain, terms, offsets
