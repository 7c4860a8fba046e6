"""The way back over a tile that traces the best path."""

import math
from typing import Any

from markova.kernels.backward import foresee, last_stop, note, two_steps_on
from markova.kernels.compiling import LANES, helper
from markova.kernels.memory import (
    BLOCK,
    HALF,
    View,
    column_at,
    gather_square,
    integers,
    lanes_at,
    permuted,
    store_integers,
    tile_at,
    width_of,
)
from markova.kernels.products import move
from markova.kernels.records import (
    CLOSE,
    GIVEN,
    LENGTH,
    LOST,
    SMOOTHED,
    STATE_BITS,
    Desk,
    Stage,
    moves_at,
)
from markova.kernels.rings import Best, from_plain, one, plain, zero
from markova.kernels.simd import Real, Vector, equal, filled, maximum, minimum, plus, seldom, where
from markova.kernels.tracing import inline
from markova.kernels.unrolling import Cells, cell, cells_of, unrolled

#: Log-probabilities closer than this differ by rounding alone, and count as tied.
TIE = 1e-12
#: A path that trails the best by more than this has gathered rounding errors, and its probability is summed again.
DEEP = -1000.0


@helper
def _rows_picked[V: Vector](desk: Desk, table: int, room: View[V]) -> View[V]:
    """For each lane, the row of a table that the work tile picks. A lone piece needs no copy."""
    picks, states = integers(desk.work), desk.states
    for column in range(0, width_of(room[0]) - 1, BLOCK):
        for k in range(0, states, BLOCK):
            gather_square(room, (k, k + HALF), column, table, picks, states)
    return room if width_of(room[0]) > 1 else column_at(table + 8 * states * picks[0], room[0])


@helper
def _onward(rows: int, future: View[Best], later: Real, k: int) -> Best:
    """The move from state k to each lane's `later` state: from any `rows` of `Moves`, or else as `future` has it."""
    return from_plain(future[0], permuted(rows + 8 * LANES * k, later)) if rows else future[k]


@inline
def _lowest_state(key: Real) -> Real:
    return key.on_bits("and_", 2**STATE_BITS - 1 - 2**52) - 2.0**52


@inline
def _prefer(score: Real, state: Real, chosen: Real, best: Real) -> tuple[Real, Real]:
    """The choice so far and the best score, where states are offered from last to first. Of tied ones, the first."""
    return where(score + TIE >= best, state, chosen), maximum(score, best)


@inline
def _trace_back(tiles: tuple[Any, Any], carried: Any, cells: Cells, span: tuple[Any, ...]) -> int:
    """`carried` holds the state chosen last, and the worst score that was chosen."""
    scores, path = tiles

    def step(count: int, vector: list[Any], t: Any, _: Any) -> list[Any]:
        (later, worst), chosen, best = vector, filled(vector[0], count - 1), filled(vector[0], -math.inf)
        for k in reversed(range(count)):
            onward = cell(cells, count, k, 0, t)
            for j in range(1, count):
                onward = where(equal(later, j), cell(cells, count, k, j, t), onward)
            score = plain(scores[k, t] * onward)
            chosen, best = (chosen, score) if k == count - 1 else _prefer(score, filled(score, k), chosen, best)
        path[0, t] = chosen
        return [chosen, minimum(best, worst)]

    return unrolled(span[0], carried, (span[1], span[2], -1), step, 2)


def trace(stage: Stage, desk: Desk, scores: View[Best]) -> None:
    """Write the best path into the first row of the smoothed tile, and any keys into the second.

    There are no back-pointers: only the column of the matrix that leads to the state just chosen is looked at.
    """
    like, states, moves = scores[0], desk.states, moves_at(stage.parameters)
    lanes, closing = lanes_at(desk.lanes, like), lanes_at(desk.closing, like)
    pointer, future = column_at(desk.spare, like), column_at(desk.current, like)
    last = lanes[LENGTH] - 1.0
    path, carried = tile_at(desk.smoothed, last), column_at(desk.carried, last)
    chosen = carried[0] if desk.step + desk.steps < desk.total_steps else filled(last, 0.0)
    worst, excused, table, keys = filled(last, 0.0), filled(last, math.inf), moves.table, column_at(desk.spare, last)
    t, stop, cells = desk.steps, desk.steps - 1, cells_of(moves, desk, like)

    while True:
        t -= 1
        if moves.cells:
            carried[0], carried[1] = chosen, filled(last, 0.0)
            t = _trace_back((scores, path), carried, cells, (states, t, max(stop, -1)))
            chosen, worst = carried[0], minimum(carried[1] + excused, worst)
        if t < 0:
            break
        rows = moves.rows if width_of(like) > 1 else 0
        if table and not rows:
            store_integers(desk.work, 0, chosen)
            if moves.keys:
                gaps = integers(desk.filtered + desk.beside + 8 * t * width_of(like))
                for lane in range(width_of(like)):
                    integers(desk.work)[lane] += states * gaps[lane]
                keys = _rows_picked(desk, moves.keys, column_at(desk.spare, last))
            future = _rows_picked(desk, table, column_at(desk.current, like))
        elif not table:
            for k in range(states):
                pointer[k] = where(equal(chosen, k), one(like), zero(like))
            move(moves, desk, t, pointer, future)
        if seldom(t == stop):
            excused = where(lanes[CLOSE] > desk.step + t, filled(last, 0.0), math.inf)
            moved, future = future, column_at(desk.current, like)
            for k in range(states):
                future[k] = where(last > desk.step + t, _onward(rows, moved, chosen, k), one(like))
            rows = 0

        best, state, soon = filled(last, -math.inf), filled(last, states), two_steps_on(desk, t, like)
        if moves.keys:
            for k in range(states):
                foresee(scores, k, t, soon)
                best = maximum(plain(scores[k, t] * future[k]), best)
            key, bar = filled(last, 1.5 * 2**52), best - TIE
            for k in range(states):
                key = minimum(where(plain(scores[k, t] * future[k]) >= bar, keys[k], math.inf), key)
            path[1, t], chosen = key, _lowest_state(key)
        else:
            later, chosen = chosen, state  # any fresh value will do, and LLVM then keeps it in a register
            for k in range(states - 1, -1, -1):
                if not rows:  # so few need no help
                    foresee(scores, k, t, soon)
                score, state = plain(scores[k, t] * _onward(rows, future, later, k)), plus(state, -1.0)
                chosen, best = _prefer(score, state, chosen, best)
        path[0, t], worst = chosen, minimum(best + excused, worst)
        if seldom(t == stop):
            step = filled(last, desk.step + t)
            path[0, t] = chosen = where(equal(step, last) & (lanes[GIVEN] > 0.0), closing[SMOOTHED], chosen)
            note(desk, step, path, t, 1)
            stop = last_stop(desk, lanes, t - 1, 0.0)

    carried[0] = chosen
    lanes[LOST] = where(worst < DEEP, filled(last, 1.0), lanes[LOST])
