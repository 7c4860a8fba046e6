"""The forward recursion over one tile, in any arithmetic, and the guard that keeps scaled arithmetic honest."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, cast

from markova.kernels.compiling import helper
from markova.kernels.memory import View, address_of, column_at, lanes_at, tile_at, width_of
from markova.kernels.products import move
from markova.kernels.records import (
    CLOSE,
    DEAD,
    ENDING,
    EXPONENT,
    KEEP_FILTERED,
    LENGTH,
    LOG,
    LOST,
    MANTISSA,
    OPEN,
    PARTS,
    SHIFTED,
    Desk,
    Moves,
    Stage,
    call_kernel,
    moves_at,
)
from markova.kernels.rings import (
    UNTIDY,
    Weight,
    can_underflow,
    from_pair,
    from_plain,
    is_best,
    is_wide,
    lasting,
    logarithm,
    one,
    plain,
    possible,
    reciprocal,
    room,
    rough,
    tidy,
    to_pair,
    underflowed,
    zero,
)
from markova.kernels.simd import Mask, Real, anywhere, equal, filled, lane_min, minimum, seldom, where
from markova.kernels.tracing import inline
from markova.kernels.unrolling import Cells, cells_of, moved, unrolled

#: Underflow costs a weight at most 1e-307, so one above this still has all its digits.
SAFE = 1e-280


@helper
def _note[W: Weight](boundary: View[Real], lanes: Mask, predicted: View[W], states: int) -> None:
    if anywhere(lanes):
        for k in range(states):
            mantissa, exponent = to_pair(predicted[k])
            at = k * PARTS
            boundary[at + MANTISSA] = where(lanes, mantissa, boundary[at + MANTISSA])
            boundary[at + EXPONENT] = where(lanes, exponent, boundary[at + EXPONENT])


@helper
def _endangered(moves: Moves, desk: Desk, t: int, gain: View[Weight], total: Real, watched: Mask) -> Mask:
    """The lanes in which, before normalising, a predicted weight is below `SAFE` and is not a true zero."""
    like = gain[0]
    predicted, current, reached = (
        column_at(desk.carried, like),
        column_at(desk.current, like),
        column_at(desk.spare, like),
    )
    lost, least = watched & (total < SAFE), filled(total, 1.0)
    for k in range(desk.states):
        least = minimum(plain(predicted[k]), least)
    suspect = watched & (least * total < SAFE)
    if not anywhere(suspect):
        return lost
    # Only a faint state can be to blame: one that is possible, but so light that a move from it might underflow.
    any_faint = lost
    for k in range(desk.states):
        light = plain(current[k]) * total * moves.least < SAFE
        faint = suspect & light & (possible(gain[k, t]) | underflowed(gain[k, t]))
        current[k] = where(faint, one(like), zero(like))
        any_faint |= faint
    if anywhere(any_faint):
        move(moves, desk, t, current, reached)
        for k in range(desk.states):
            lost |= possible(reached[k]) & (plain(predicted[k]) * total < SAFE)
    return lost


@helper
def _next_stop(desk: Desk, lanes: View[Real], t: int) -> int:
    """The tile's first step from t on that is the last of some lane's lead, of its own rows or of its trail."""
    done, nearest = desk.step + t, filled(lanes[0], desk.step + desk.steps + 1)
    for field in range(OPEN, LENGTH + 1):
        nearest = minimum(where(lanes[field] > done, lanes[field], nearest), nearest)
    return int(lane_min(nearest)) - 1 - desk.step


@helper
def _end(desk: Desk, t: int, density: View[Weight]) -> None:
    """Multiply in the ending weights of the lanes that have them at step t."""
    like = density[0]
    ends, endings = equal(lanes_at(desk.lanes, like)[ENDING], desk.step + t), lanes_at(desk.endings, like)
    for k in range(desk.states if anywhere(ends) else 0):
        mantissa, alone = endings[k * PARTS + MANTISSA], density[k, t]
        weight = alone * from_pair(like, mantissa, endings[k * PARTS + EXPONENT])
        if can_underflow(like):  # leave the mark that the guard knows
            weight = where(
                possible(alone) & (mantissa > 0.0) & ~possible(weight), from_plain(like, filled(like, -0.0)), weight
            )
        density[k, t] = where(ends, weight, alone)


@helper
def _move_on(stage: Stage, moves: Moves, desk: Desk, t: int, like: Weight) -> None:
    if is_best(like) and desk.shortcut:
        call_kernel(desk.shortcut, (stage, desk, 0))
    if not (is_best(like) and desk.shortcut):
        move(moves, desk, t, column_at(desk.current, like), column_at(desk.carried, like))


@helper
def _shifts(desk: Desk, lanes: View[Real]) -> Real:
    """The sum over each lane's own steps in the tile. Between two stops, all are its own or none is."""
    shift, total, t = tile_at(desk.shift, lanes[0]), filled(lanes[0], 0.0), 0
    while t < desk.steps:
        stop, step, run = min(_next_stop(desk, lanes, t) + 1, desk.steps), filled(total, desk.step + t), shift[0, t]
        for later in range(t + 1, stop):
            run += shift[0, later]
        total, t = total + where((step >= lanes[OPEN]) & (step < lanes[CLOSE]), run, 0.0), stop
    return total


@inline
def _outside(size: Any, bounds: tuple[Real, Real]) -> bool:
    return anywhere((plain(size) < bounds[0]) | (plain(size) > bounds[1]))


@inline
def _run_ahead(views: tuple[Any, ...], cells: Cells, span: tuple[Any, ...], bounds: tuple[Real, Real]) -> int:
    """Take steps of the span for as long as none needs normalising."""
    (predicted, density, filtered), (states, first, stop) = views, span

    def step(count: int, priors: list[Any], t: Any, leave_if: Callable[[Any], None]) -> list[Any]:
        weights = [prior * density[k, t] for k, prior in enumerate(priors)]
        leave_if(cast(Any, _outside(reduce(add, weights), bounds)).value)
        for k, weight in enumerate(weights):
            filtered[k, t] = weight
        return moved(cells, weights, t)

    return unrolled(states, predicted, (first, stop, 1), step)


def forward(stage: Stage, desk: Desk, density: View[Weight]) -> None:
    """Turn densities into filtered weights, and add the tile's share to each lane's log-likelihood.

    The weights are normalised only where a lane needs it: at its seams and its end, or when they leave their `room`.
    `density` is left holding the gain, filtered / predicted, which is all that the way back needs of it.
    """
    like, states, option = density[0], desk.states, stage.option
    moves = moves_at(desk.moves_back if desk.reversed else stage.parameters)
    lanes, opening, closing = lanes_at(desk.lanes, like), lanes_at(desk.opening, like), lanes_at(desk.closing, like)
    predicted, current = column_at(desk.carried, like), column_at(desk.current, like)
    filtered = tile_at(desk.filtered, like)
    (least, most), lost, evidence = room(like), lanes[LOST] > 0.0, lasting(one(like))
    low, total = least, one(like)

    # No prediction is below the total times the least move. Where that is no comfort, every step is guarded.
    wary = can_underflow(like) and lane_min(least) * moves.floor < SAFE

    desk.shortcut = moves.shortcut
    if desk.step == 0:
        for k in range(states):
            mantissa = opening[k * PARTS + MANTISSA]
            predicted[k] = from_pair(like, mantissa, opening[k * PARTS + EXPONENT])
            if can_underflow(like):
                lost |= (mantissa > 0.0) & (plain(predicted[k]) < SAFE)

    stop, t, cells = _next_stop(desk, lanes, 0), -1, cells_of(moves, desk, like)
    while True:
        t += 1
        if moves.cells and not wary:
            t = _run_ahead((predicted, density, filtered), cells, (states, t, stop), (low, most))
        if width_of(like) == 1 and not can_underflow(like) and moves.along:
            desk.reached, desk.goal = t, stop
            call_kernel(moves.along, (stage, desk, address_of(density)))
            t = desk.reached
        if t == desk.steps:
            break
        if seldom(t == stop):
            _end(desk, t, density)

        size = rough(zero(like))
        for k in range(states):
            current[k] = weight = predicted[k] * density[k, t]
            size += rough(weight)
            if option & KEEP_FILTERED:
                filtered[k, t] = weight
        due = (t == stop) | (is_wide(like) and t % UNTIDY == UNTIDY - 1)
        normalises = due | _outside(size, (low, most))
        if seldom(normalises):
            total = predicted[0] * density[0, t]
            for k in range(1, states):
                total += predicted[k] * density[k, t]
            scale = reciprocal(tidy(total))
            for k in range(states):
                # Dividing the density first lets a huge log cancel before it meets the prediction's digits.
                prior, gain = predicted[k], density[k, t] * scale
                current[k] = weight = tidy(prior * gain)
                density[k, t] = where(possible(prior), gain, zero(like))
                if option & KEEP_FILTERED:
                    filtered[k, t] = weight
        elif wary:  # the guard reads the gain to see which states are possible
            for k in range(states):
                density[k, t] = where(possible(predicted[k]), density[k, t], zero(like))
        _move_on(stage, moves, desk, t, like)
        if not seldom(normalises | wary):
            continue

        step = filled(least, desk.step + t)
        running = step < lanes[LENGTH]
        if can_underflow(like):
            divided, watched = plain(total if normalises else one(like)), running & ~lost
            if anywhere(watched & (divided * (0.0 if wary else moves.floor) < SAFE)):
                lost |= _endangered(moves, desk, t, density, divided, watched)
        elif anywhere(running & ~possible(total)):
            lanes[DEAD] = where(running & ~possible(total), minimum(step, lanes[DEAD]), lanes[DEAD])
        if normalises:
            own = (step >= lanes[OPEN]) & (step < lanes[CLOSE])
            evidence = evidence * where(own, lasting(total), one(evidence))  # a tile's mantissas cannot overflow
            low = where(running & possible(total), least, -math.inf)
        if t == stop:
            _note(opening, equal(step + 1.0, lanes[OPEN]), predicted, states)
            _note(closing, equal(step + 1.0, lanes[CLOSE]), predicted, states)
            stop = _next_stop(desk, lanes, t + 1)

    lanes[LOG] += logarithm(evidence) + (_shifts(desk, lanes) if option & SHIFTED else filled(least, 0.0))
    lanes[LOST] = where(lost, filled(least, 1.0), 0.0)
