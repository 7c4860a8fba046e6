"""Viterbi's move for a large dense chain, without the states that provably lead nowhere best.

A state whose score plus its likeliest move is below every new score found so far cannot raise any of them. So states
are taken in rounds, the most promising first, until the rest are such. The result is the full product's, bit for bit.
"""

import math

import numpy as np

from markova.arrays import Floats
from markova.kernels.compiling import LANES, helper
from markova.kernels.launch import aligned
from markova.kernels.memory import BLOCK, ROW, View, floats, integers, transpose_square
from markova.kernels.products import PANEL
from markova.kernels.records import Desk, Moves, Stage, moves_at
from markova.kernels.simd import Real, as_bits, filled, lane_max, lane_min, lowest_bit, maximum, minimum
from markova.kernels.tracing import inline, integer

#: With fewer, choosing costs more than it saves.
LEAST_STATES = 80
#: The states that are worked on at once.
SPAN = PANEL * BLOCK
_FIRST_GAP, _MORE_GAP, _LAST_GAP = 2.5, 1.5, 9.0  # how far behind the most promising state each round reaches


def bounds(logs: Floats) -> Floats:
    """For each span of states: the log of staying, then of the likeliest other move. The padding never counts."""
    states, spans = len(logs), -(-len(logs) // SPAN)
    rows, table = np.repeat([[np.inf], [-np.inf]], spans * SPAN, axis=1), aligned(2 * spans * SPAN)
    rows[:, :states] = logs.diagonal(), np.where(np.eye(states, dtype=bool), -np.inf, logs).max(axis=1)
    table[:] = rows.reshape(2, spans, SPAN).swapaxes(0, 1).ravel()
    return table


def work_rows(states: int) -> int:
    return (2 * LANES + 1) * (states + SPAN) // ROW + 1


@inline
def _spans_at(address: int) -> View[Real]:
    return View((integer(address),), (Real, SPAN, SPAN))


@helper
def _move_one(moves: Moves, states: int, scores_at: int, found_at: int, listed_at: int, allowed: int) -> int:
    """Return how many more states are allowed. Below 0, it has given up."""
    scores, found, listed = _spans_at(scores_at), _spans_at(found_at), integers(listed_at)
    limits, panels, spans = _spans_at(moves.bounds), _spans_at(moves.lone_panels), -(-states // SPAN)
    promise = filled(scores[0], -math.inf)
    for span in range(spans):
        found[span] = scores[span] + limits[2 * span]
        promise = maximum(scores[span] + limits[2 * span + 1], promise)
    best, gap, taken_above, least_found = lane_max(promise), _FIRST_GAP, math.inf, -math.inf
    while taken_above > least_found:
        bar, count = max(best - gap, least_found) if gap < _LAST_GAP else least_found, 0
        for span in range(spans):
            promise = scores[span] + limits[2 * span + 1]
            chosen = as_bits((promise > bar) & (promise <= taken_above))
            while chosen:
                listed[count], count, chosen = span * SPAN + lowest_bit(chosen), count + 1, chosen & (chosen - 1)
        taken_above, gap, allowed = bar, gap + _MORE_GAP, allowed - count
        if allowed < 0:
            break
        least = filled(promise, math.inf)
        for span in range(spans if count else 0):
            total = found[span]
            for n in range(count):
                total = maximum(panels[span * states + listed[n]] + floats(scores_at)[listed[n]], total)
            found[span], least = total, minimum(total, least)
        least_found = lane_min(least) if count else least_found
    return allowed


def pruned_move(stage: Stage, desk: Desk, _: View[Real]) -> None:
    """Move `desk.current` into `desk.carried`, lane by lane. If that does not pay, clear `desk.shortcut` instead."""
    moves, states, lone = moves_at(stage.parameters), desk.states, desk.width == 1
    row = -(-states // SPAN) * SPAN
    scores, found = desk.work + 8 * row, desk.work + 8 * row * (LANES + 1)
    for k in range(0, 0 if lone else states, BLOCK):
        for lane in range(0, LANES, BLOCK):
            transpose_square(desk.current + 8 * (k * LANES + lane), LANES, scores + 8 * (lane * row + k), row)
    # In the full product the lanes share each load of the matrix, which counts for most once it is out of the cache.
    share = states if lone else states // (2 if states <= 400 else 5)
    allowed = share
    for lane in range(desk.width):
        source, target = (desk.current, desk.carried) if lone else (scores + 8 * lane * row, found + 8 * lane * row)
        allowed = _move_one(moves, states, source, target, desk.work, allowed + share)
        if allowed < 0:
            desk.shortcut = 0
            return
    for k in range(0, 0 if lone else states, BLOCK):
        for lane in range(0, LANES, BLOCK):
            transpose_square(found + 8 * (lane * row + k), row, desk.carried + 8 * (k * LANES + lane), LANES)
