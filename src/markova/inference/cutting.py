"""Choose where to cut long sequences. The choice depends on the model and the data, never on the threads."""

import math
from typing import NamedTuple

import numpy as np

from markova.arrays import Integers
from markova.inference.chain import Chain
from markova.inference.mending import TOLERANCE, gaps
from markova.inference.runner import Question, Runner
from markova.kernels import pieces as kernels
from markova.kernels.compiling import LANES
from markova.kernels.records import (
    AFTER,
    BEFORE,
    EXPONENT,
    LEAD,
    MANTISSA,
    PIECE_FIELDS,
    RIGHT,
    SEQUENCE,
    START,
    STOP,
    address,
    words,
)

#: Sequences that never forget are worth running in lanes if their rows are more than so many times the longest's.
FEW = 3
_WORTH_MIRRORING = 40_000  # nanoseconds in lanes
_SPREAD = 32  # pieces enough for two tasks of the widest lanes
_CACHED = 6144  # floats that a lane can store for the way back, and still find in the cache
_CACHED_WIDE = 1530  # the same in states times steps, where each takes four floats
_WHOLE_TILES = 128  # steps
_WIDE_ALONE = 500  # nanoseconds a step
_TRIALS = 8
_TRIAL_COST = 60_000  # nanoseconds
_WORTH_CUTTING = 12_000  # nanoseconds in lanes; alone, a sequence takes several times that


def _steps_to_forget(question: Question, offsets: Integers, sequence: int, least: int, most: int) -> int:
    """How long the filter takes to forget where it began, or 0 if that is more than `most` steps.

    At several places in the sequence it runs from two different vectors, and the gap that is left
    gives the rate. This only sets the overlap: every real seam is checked as well.
    """
    chain, (start, stop) = question.chain, offsets[sequence : sequence + 2].tolist()
    states, trials = chain.states, np.arange(_TRIALS)
    pieces = np.zeros((2, _TRIALS, PIECE_FIELDS), np.int64)
    pieces[..., SEQUENCE] = sequence
    pieces[0, :, AFTER] = pieces[1, :, BEFORE] = trials
    pieces[0, :, BEFORE] = pieces[1, :, AFTER] = trials + _TRIALS
    runner = Runner(question, pieces.reshape(-1, PIECE_FIELDS), 2 * _TRIALS)
    slope = np.arange(states) * (-8 / states) - math.log(states)
    runner.seams[_TRIALS:, RIGHT, MANTISSA] = slope if question.best else np.exp(slope) * chain.guessed
    runner.seams[_TRIALS:, RIGHT, EXPONENT] = 0.0
    steps = min(max(least, int(160 / chain.step_cost)), most)
    earlier = 0.0
    while True:
        seams = start + steps + trials * ((stop - start - steps) // (_TRIALS * chain.period) * chain.period)
        pieces[0, :, START], pieces[0, :, STOP] = seams - steps, seams
        pieces[1, :, START], pieces[1, :, STOP], pieces[1, :, LEAD] = seams, seams + 1, steps
        runner.run(np.arange(2 * _TRIALS), whole=False)
        gap = max(gaps(runner.seams[:_TRIALS], best=question.best)[1], 1e-16)
        # Best scores meet all at once. Weights meet at a rate, which two trials show sooner than one.
        if gap < (TOLERANCE if question.best else 1e-4):
            needed = steps * math.log(TOLERANCE) / math.log(gap)
        elif not question.best and 30 * gap < earlier < 3:
            needed = steps + steps / 2 * math.log(TOLERANCE / gap) / math.log(gap / earlier)
        else:
            needed = math.inf
        if needed < math.inf or steps >= (most if question.best else most / 3):
            return math.ceil(needed) if needed <= most else 0
        steps, earlier = min(2 * steps, most), gap * (2 * steps <= most)


def most_uncut(chain: Chain) -> int:
    """A sequence this short is not worth cutting."""
    return int(max(128, _WORTH_CUTTING / chain.step_cost))


class Plan(NamedTuple):
    most: int  # steps in a piece
    overlap: int = 0  # between pieces. With none, they must run one after another
    spared: int = 0  # a sequence this short is not cut, whatever `most` is
    tried: bool = False  # whether a trial on the data went into it, and not only the lengths


def _in_order(question: Question, longest: int, total: int, limit: int, mirrors: bool) -> Plan:
    """For a chain that does not forget. Short pieces let a few long sequences go back in lanes."""
    chain, cost, spared = question.chain, question.chain.step_cost, min(longest // 8, limit)
    in_lanes = question.meets_going_back and (cost < 30 or (question.best and chain.is_in_classes))
    if total > FEW * longest or not (mirrors or in_lanes):
        return Plan(limit)
    if not mirrors:
        return Plan(min(limit, max(-(-longest // _SPREAD), 256, 12 * chain.states)), 0, spared)
    worth = longest > 2048 and longest * cost > _WORTH_MIRRORING
    if question.back is None:
        return Plan(min(limit, longest // 256 + 256), 0, spared) if worth else Plan(limit)
    if longest > limit or (longest > 1024 if chain.is_onward else worth and cost < 30):
        # Pieces stay in the cache, for as long as their seams take little memory.
        cached = max(_CACHED_WIDE // chain.states // _WHOLE_TILES, 1) * _WHOLE_TILES - 1  # and then a trail of 1
        return Plan(min(limit, max(cached, total // 2**12)), 0, spared)
    return Plan(limit)


def plan(question: Question, offsets: Integers, mirrors: bool) -> Plan:
    """`mirrors` says whether the sequences could be run from both ends."""
    chain, cost, found = question.chain, question.chain.step_cost, words((0, 0))
    kernels.find_longest(address(offsets), len(offsets) - 1, address(found))
    (sequence, longest), total = found, offsets.item(-1)
    if not total:
        return Plan(1)
    # Limits on a piece: a prompt Ctrl-C, and about 128 MB of stored tiles for a task that goes back.
    stored = chain.states * (1 if question.best else 2)
    limit = int(max(64, min(2**17, 2e7 / cost, 2**20 / stored if question.back else math.inf)))
    limit = min(limit, max(256, 2 * chain.stretch())) if chain.in_waves else limit
    snug = max(512, chain.stretch() // _SPREAD) if chain.in_waves else limit  # a wave holds a piece for every lane
    if longest <= snug and (longest * _SPREAD <= total or longest <= most_uncut(chain)):
        return Plan(limit)
    if question.best and cost > _WIDE_ALONE and total < _SPREAD * limit:
        # Such scores are slow to meet, and a lone piece fills the vectors. So cut a few long ones, with no trial.
        most = -(-longest // (2 * -(-longest // (2 * limit))))
        return Plan(most, min(most // 4, 400)) if most > 256 else Plan(limit)
    tried = chain.mixing_steps >= min(_TRIAL_COST / (cost * _SPREAD), longest / 12)
    if not tried:
        needed = math.ceil(chain.mixing_steps / 1.5)
    elif chain.is_split:  # such a chain seldom forgets: one short trial at most
        patience = min(longest // 256, limit // 4)
        tries = patience > 128 and not (chain.is_onward or (question.best and chain.is_in_classes))
        patience = 48 if chain.is_in_classes else patience  # it forgets only where the data rules a class out
        needed = _steps_to_forget(question, offsets, sequence, patience, patience) if tries else 0
    elif longest <= min(1.5 * most_uncut(chain), snug):  # a trial would take longer
        return Plan(limit)
    else:
        # A trial that fails runs 32 times its patience. The more states, the better a lone piece fills the vectors.
        patience = min(longest // (16 + min(chain.states, 64) // 2), limit // 4)
        needed = _steps_to_forget(question, offsets, sequence, 8, patience) if patience >= 24 else 0
    if not needed:
        return _in_order(question, longest, total, limit, mirrors)._replace(tried=tried)
    overlap = 3 * needed // 2 + 2  # the margin is cheaper than a failed seam
    # Long enough to make the overlap cheap, and otherwise short enough to stay in the cache.
    preferred = min(limit, max(16 * overlap, (_CACHED if question.back else 2**17) // stored), max(snug, 6 * overlap))
    count = _SPREAD * -(-total // (_SPREAD * preferred))
    if count < 16 * _SPREAD:  # the tasks are a power of two, and should have equal shares
        count = _SPREAD * 2 ** max(round(math.log2(total / (_SPREAD * preferred))), 0)
    if total < (4 if count >= 4 * LANES else 2) * overlap * count:
        count = max(count // 2, 1)
    most = min(limit, max(-(-total // count), 2 * overlap + 4))
    return Plan(most, min(max(overlap, most // 64), most // 2 - 2), 0, tried)


def cut(offsets: Integers, planned: Plan, period: int) -> tuple[Integers, int]:
    """The table of pieces, and the number of seams."""
    sequences, counts = len(offsets) - 1, words((0, 0))
    pieces = np.empty((sequences + offsets.item(-1) // planned.most, PIECE_FIELDS), np.int64)
    kernels.cut(address(offsets), sequences, *planned[:3], address(pieces), address(counts))
    pieces = pieces[: counts[0]]
    if period > 1 and planned.overlap:
        pieces[:, LEAD] += (pieces[:, START] - pieces[:, LEAD] - offsets[pieces[:, SEQUENCE]]) % period
    return pieces, counts[1]
