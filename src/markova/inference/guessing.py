"""Guess the vectors at the seams of a chain that never forgets, so that its pieces can run side by side.

A piece's effect on a vector is linear, also in the max-plus sense. So the effects are found apart, and then chained.
That differs from a run straight through by rounding, and so every seam is still checked.
"""

from typing import Any, cast

import numpy as np

from markova.arrays import Booleans, Floats, Integers, log
from markova.inference.chain import Chain
from markova.inference.runner import Question, Runner
from markova.kernels.effects import carrying
from markova.kernels.records import (
    AFTER,
    BEFORE,
    EXPONENT,
    LEAD,
    LEFT,
    LOG,
    MANTISSA,
    RIGHT,
    SEQUENCE,
    SMOOTHED,
    START,
    STOP,
    TRAIL,
    address,
)
from markova.kernels.rings import Best, Wide
from markova.transitions.matrix import Matrix
from markova.transitions.reach import reach_of

#: With more, a run from each state costs more than one after another.
_FEW_MOVES, _FEW_STATES_FOR_SUMS = 64, 5
_MOST_EFFECTS = 2**22  # floats
_LEAD = 400
_FAINT_EXPONENT = -700  # a piece that starts with such a weight is likely to trip the guard


class _Copies(Chain):
    """Copies of a chain side by side, which share their densities. Copy i has the states that state i leads to."""

    def __init__(self, chain: Chain, ever: Booleans) -> None:
        matrix, kept = chain.matrix, ever.copy()
        kept[0] = True  # the densities are made there
        (self.copy, self.emits_as), numbers = np.nonzero(kept), np.cumsum(kept).reshape(kept.shape) - 1
        copy, move = np.nonzero(ever[:, matrix.source])
        source, target = numbers[copy, matrix.source[move]], numbers[copy, matrix.target[move]]
        moves = Matrix(len(self.copy), source, target, matrix.values[move])
        moves = moves if matrix.exact_logs is None else moves.with_logs(matrix.exact_logs[move])
        super().__init__(moves, log(1.0 * (self.copy == self.emits_as)), varying=chain.varying, owners=chain.owners)


def _from_each_state(question: Question) -> Question | None:
    """The question of the chain's copies, if that costs less than to run its pieces one after another."""
    chain, matrix = question.chain, question.chain.matrix
    if question.from_each_state is None and chain.stride == 1 and (reach := reach_of(matrix)):
        ever = reach.ever | (chain.varying is not None)  # moves that vary are repeated whole
        if np.count_nonzero(ever[:, matrix.source]) <= _FEW_MOVES:
            copies = _Copies(chain, ever)
            question.from_each_state = Question(copies, question.terms, question.best, moved=question.moved)
    return question.from_each_state


def _effects(question: Question, copies: Question, pieces: Integers) -> Floats:
    """[piece, from, to, mantissa or exponent]"""
    states, chain, ends = question.chain.states, cast(_Copies, copies.chain), _ran(copies, pieces)[:, LEFT, :SMOOTHED]
    effects = np.full((len(pieces), states, states, 2), (-np.inf, 0.0) if question.best else Wide.ZERO)
    effects[:, chain.copy, chain.emits_as] = ends.mT
    return effects


def _ran(question: Question, pieces: Integers, leads: Any = 0) -> Floats:
    """Run the pieces apart. Record n has piece n's end on its left and, if it has a lead, its start on its right."""
    runs, numbers = pieces.copy(), np.arange(len(pieces))
    runs[:, LEAD], runs[:, TRAIL], runs[:, BEFORE], runs[:, AFTER] = leads, 0, np.where(leads, numbers, -1), numbers
    runner = Runner(question, runs, len(runs))
    runner.run(numbers, whole=False)
    return runner.seams


def _class_effects(question: Question, pieces: Integers, starts: Floats) -> Floats | None:
    """For best scores where the states fall into classes or phases that never mix, though each forgets.

    One run then finds the effect on all of them. It is None if they turn out not to forget so soon.
    """
    chain, goes_on, lengths = question.chain, pieces[:, BEFORE] >= 0, pieces[:, STOP] - pieces[:, START]
    seams = _ran(question, pieces, goes_on * np.minimum(lengths // 4, _LEAD))
    closing, opening = seams[:, LEFT, MANTISSA], np.where(goes_on[:, None], seams[:, RIGHT, MANTISSA], starts)
    reach: Any = reach_of(chain.matrix)
    classes, both = reach.classes[0], np.stack([opening, closing])[:, :, None]
    tops, true_tops = np.where(classes[:, None] == classes, both, -np.inf).max(axis=3)  # of each state's class
    with np.errstate(invalid="ignore"):  # a class that is ruled out gives NaN, which passes
        if (np.abs((opening - tops)[1:] - (closing - true_tops)[:-1])[goes_on[1:]] > 1e-9).any():
            return None
    later = {steps: reach.classes_after(steps * chain.stride) for steps in set(lengths.tolist())}
    leads_to = np.array([later[steps] for steps in lengths.tolist()])[..., None] == classes
    return np.where(leads_to, closing[:, None] - np.where(tops > -np.inf, tops, np.inf)[..., None], -np.inf)


def _chained(kind: Any, effects: Floats, starts: Floats, opens: Booleans) -> tuple[Floats, Floats]:
    """For each piece: the smoothed weights at its first row, and the prediction after its last."""
    effects, after = np.ascontiguousarray(effects), np.empty(starts.shape)
    carrying(kind)(address(effects), address(starts), address(after), address(opens), len(opens), starts.shape[1])
    return starts, after


def _starts(chain: Chain, pieces: Integers, best: bool) -> Floats:
    """The start of each piece's sequence, as [piece, state, mantissa or exponent]."""
    which = 0 * pieces[:, SEQUENCE] if chain.start_of is None else chain.start_of[pieces[:, SEQUENCE]]
    return np.ascontiguousarray(chain.starts(best)[which].mT)


def guess_scores(runner: Runner, pieces: Integers) -> bool:
    """Fill the right side of the seam after each of these pieces, but for a constant. Say whether that can be done.

    The pieces are all but the last of each sequence that is cut.
    """
    question, chain, effects = runner.question, runner.question.chain, None
    if chain.in_waves or len(pieces) * chain.states**2 > _MOST_EFFECTS:
        return False
    starts = _starts(chain, pieces, True)[..., MANTISSA].copy()
    if chain.is_in_classes:
        effects = _class_effects(question, pieces, starts)
    if effects is None and (copies := _from_each_state(question)):
        effects = _effects(question, copies, pieces)[..., MANTISSA]
    if effects is not None:
        after = _chained(Best, effects, starts, pieces[:, BEFORE] < 0)[1]
        runner.seams[pieces[:, AFTER], RIGHT, MANTISSA], runner.seams[pieces[:, AFTER], RIGHT, EXPONENT] = after, 0.0
    return effects is not None


def level_scores(runner: Runner, pieces: Booleans) -> None:
    """Once these pieces have run from such guesses, put in the constants."""
    seams = runner.seams[:, :, MANTISSA]
    left, right = np.maximum(seams.max(axis=2), -1e300).T
    seams[:, RIGHT] += (left - right)[:, None]
    runner.outcomes[pieces, LOG] += left - right


def guess_weights(runner: Runner, which: Integers) -> bool:
    """Give these pieces, which are all of some sequences, both their vectors. Say whether that can be done."""
    question, chain, pieces = runner.question, runner.question.chain, runner.pieces[which]
    few = chain.states <= _FEW_STATES_FOR_SUMS and chain.ending is None
    if not (few and chain.keeps_totals and (copies := _from_each_state(question))):
        return False
    effects = _effects(question, copies, pieces)
    smoothed, predicted = _chained(Wide, effects, _starts(chain, pieces, False), pieces[:, BEFORE] < 0)
    [lefts] = np.nonzero(pieces[:, AFTER] >= 0)
    seams, predicted, smoothed = pieces[lefts, AFTER], predicted[lefts], smoothed[lefts + 1]
    runner.seams[seams, RIGHT, :SMOOTHED] = predicted.mT
    runner.seams[seams, LEFT, SMOOTHED] = smoothed[..., MANTISSA] * np.exp2(smoothed[..., EXPONENT])
    runner.pieces[which[lefts], TRAIL] = 1
    exponents = predicted[..., EXPONENT]
    runner.widen(which[lefts + 1][((exponents < _FAINT_EXPONENT) & (exponents > -np.inf)).any(axis=1)])
    return True
