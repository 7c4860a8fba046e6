"""The way back over a tile that smooths, and what `best_path` shares with it."""

import math
from typing import Any

from llvmlite import ir

from markova.kernels.compiling import helper
from markova.kernels.memory import (
    COLUMNS,
    View,
    column_at,
    fetch_early,
    lanes_at,
    tile_at,
    width_of,
)
from markova.kernels.products import move
from markova.kernels.records import (
    CLOSE,
    DEAD,
    GIVEN,
    LENGTH,
    LOST,
    OPEN,
    PARTS,
    SMOOTHED,
    WEIGHT,
    Desk,
    Stage,
    moves_at,
)
from markova.kernels.rings import Weight, from_plain, one, plain, reciprocal, tidy, zero
from markova.kernels.simd import Mask, Real, anywhere, equal, filled, lane_max, maximum, minimum, seldom, where
from markova.kernels.tracing import builder, inline
from markova.kernels.unrolling import Cells, cells_of, moved, unrolled

#: Smoothed probabilities add up to 1 but for rounding, which is taken out once in so many steps.
_DRIFT = 64


@helper
def note(desk: Desk, step: Real, found: View[Real], t: int, height: int) -> None:
    """Keep column t of `found` for the lanes that are at a seam, or at an end of their sequence."""
    lanes, opening, closing = lanes_at(desk.lanes, step), lanes_at(desk.opening, step), lanes_at(desk.closing, step)
    opens: Mask = equal(step, lanes[OPEN])
    closes: Mask = equal(step, minimum(lanes[CLOSE], lanes[LENGTH] - 1.0))
    if anywhere(opens | closes):
        for k in range(height):
            at = k * PARTS + SMOOTHED
            opening[at] = where(opens, found[k, t], opening[at])
            closing[at] = where(closes, found[k, t], closing[at])


@helper
def last_stop(desk: Desk, lanes: View[Real], t: int, pair: float) -> int:
    """The tile's last step up to t that some lane must note, or at which its way back or its own rows begin or end.

    `pair` is 1 if the step before a sequence's last matters too, as it has the last pair of states.
    """
    opens, closes, last = lanes[OPEN], lanes[CLOSE], lanes[LENGTH] - 1.0
    nearest = filled(last, -1.0)
    for step in (opens - 1.0, opens, closes - 1.0, closes, last - pair, last):
        nearest = maximum(where(step <= desk.step + t, step, nearest), nearest)
    return int(lane_max(nearest)) - desk.step


@helper
def two_steps_on(desk: Desk, t: int, like: Weight) -> int:
    """The bytes from step t to there, which may be in the tile before."""
    return -16 * width_of(like) + (8 * COLUMNS - desk.filtered_stride) * (t < 2)


@helper
def foresee[W: Weight](tile: View[W], k: int, t: int, offset: int) -> None:
    """CPUs do not foresee so many rows being read backwards."""
    if width_of(tile[0]) > 1:
        fetch_early(tile, k, t, offset)


@helper
def _begin_and_normalise(desk: Desk, t: int, filtered: View[Weight], future: View[Weight], sound: Mask) -> None:
    """Make filtered times `future` add up to each lane's weight, or to 0 where there is nothing to smooth."""
    like = future[0]
    lanes, closing, total = lanes_at(desk.lanes, like), lanes_at(desk.closing, like), zero(like)
    last = lanes[LENGTH] - 1.0
    begins, going = equal(last, desk.step + t), sound & (last >= desk.step + t)
    for k in range(desk.states if anywhere(begins) else 0):
        given = from_plain(like, closing[k * PARTS + SMOOTHED]) * reciprocal(filtered[k, t])
        future[k] = where(begins, where(lanes[GIVEN] > 0.0, given, one(like)), future[k])
    for k in range(desk.states):
        total += filtered[k, t] * future[k]
    scale = reciprocal(total) * from_plain(like, lanes[WEIGHT])
    for k in range(desk.states):
        future[k] = where(going, tidy(future[k] * scale), zero(like))


@inline
def _smooth_state(tiles: tuple[Any, ...], place: Any, ahead: Any, following: Any, rules: tuple[Any, ...]) -> Any:
    """Given the weight of a state's future, and its ratio at the next step, return its ratio at this one."""
    (filtered, gain, smoothed), (weight, counted, pairs) = tiles, rules
    smoothed[place] = minimum(plain(filtered[place] * ahead), weight) + 0.0  # adding 0 clears a -0.0
    ratio = gain[place] * ahead
    with builder().if_then(builder().trunc(pairs.value, ir.IntType(1))):
        gain[place] = where(counted, following, zero(ahead))
    return ratio


@inline
def _smooth_back(
    tiles: tuple[Any, ...], ratio: Any, cells: Cells, span: tuple[Any, ...], rules: tuple[Any, ...]
) -> int:
    def step(count: int, ratios: list[Any], t: Any, _: Any) -> list[Any]:
        futures = moved(cells, ratios, t, back=True)
        return [_smooth_state(tiles, (k, t), futures[k], ratios[k], rules) for k in range(count)]

    return unrolled(span[0], ratio, (span[1], span[2], -1), step)


def smooth(stage: Stage, desk: Desk, gain: View[Weight]) -> None:
    """Fill the smoothed tile, times each lane's weight.

    With the option set, column t of `gain` is left holding smoothed / predicted of step t + 1. That, times
    filtered and the transition, is the probability of a pair of states. It is 0 for pairs that are not to count.
    """
    like, states, moves, pairs = gain[0], desk.states, moves_at(stage.parameters), stage.option
    lanes, ratio, future = lanes_at(desk.lanes, like), column_at(desk.carried, like), column_at(desk.current, like)
    weight = lanes[WEIGHT]
    filtered, smoothed = tile_at(desk.filtered, like), tile_at(desk.smoothed, weight)
    counted = sound = equal(lanes[LOST], 0.0) & equal(lanes[DEAD], math.inf)
    for t in range(desk.steps, desk.columns // width_of(like)):  # the columns that round off the last vector
        for k in range(states):
            filtered[k, t] = gain[k, t] = zero(like)

    t, stop, tiles, cells = desk.steps, desk.steps - 1, (filtered, gain, smoothed), cells_of(moves, desk, like)
    while True:
        t -= 1
        if moves.cells:
            t = _smooth_back(tiles, ratio, cells, (states, t, max(stop, -1)), (weight, counted, pairs))
        if t < 0:
            break
        move(moves, desk, t, ratio, future)
        if seldom(t == stop):
            _begin_and_normalise(desk, t, filtered, future, sound)
            step = filled(weight, desk.step + t)
            counted = sound & (step >= lanes[OPEN]) & (step < minimum(lanes[CLOSE], lanes[LENGTH] - 1.0))
        soon = two_steps_on(desk, t, like)
        for k in range(states):
            foresee(filtered, k, t, soon)
            foresee(gain, k, t, soon)
            ratio[k] = _smooth_state(tiles, (k, t), future[k], ratio[k], (weight, counted, pairs))
        if seldom(t == stop):
            note(desk, filled(weight, desk.step + t), smoothed, t, states)
            stop = max(last_stop(desk, lanes, t - 1, float(pairs)), t - _DRIFT)
