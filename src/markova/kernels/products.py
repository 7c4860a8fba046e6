"""One move of the chain: a vector in each lane times the transition matrix."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import cgutils

from markova.kernels.compiling import Kernel, helper
from markova.kernels.memory import (
    BLOCK,
    Scalars,
    View,
    address_of,
    column_at,
    integers,
    panels_at,
    shared_at,
    tile_at,
    transposed,
    width_of,
)
from markova.kernels.records import DESK, MOVES, SPARSE, Desk, Moves, call_kernel
from markova.kernels.rings import Weight, Wide, as_scaled, from_pair, is_wide, plain, to_pair, zero
from markova.kernels.simd import maximum, seldom, shuffle
from markova.kernels.tracing import INT64, Native, TracedType, builder, inline, integer, native

#: Vectors of output that the dense product keeps in registers.
PANEL = 4
#: The same for each of `BLOCK` lanes that have matrices of their own.
OWN_PANEL = 2


def _summed(terms: Callable[[Any], list[Any]], first: Any, stop: Any) -> list[Any]:
    """The sums of `terms(k)` over a range that is not empty."""
    b, opening = builder(), terms(first)
    slots = [[cgutils.alloca_once_value(b, part) for part in term.parts] for term in opening]

    def sums() -> list[Any]:
        return [type(like)(tuple(map(b.load, own)), like.traits) for like, own in zip(opening, slots, strict=True)]

    with cgutils.for_range_slice(b, (first + 1).value, stop.value, INT64(1)) as (k, _):
        for own, total, term in zip(slots, sums(), terms(Native(k)), strict=True):
            for part, slot in zip((total + term).parts, own, strict=True):
                b.store(part, slot)
    return sums()


def _by_state(total: Any) -> Any:
    """A vector across states, with its floats in the order of a lone piece's column."""
    if total.planes == 1:
        return total
    orders = ([n // 2 + n % 2 * BLOCK for n in range(at, at + BLOCK)] for at in (0, BLOCK))
    return type(total)(tuple(shuffle(total.parts[0], total.parts[1], order) for order in orders), total.traits)


@inline
def _panel(views: tuple[View[Any], View[Any]], source: View[Any], rows: tuple[int, ...], out: Any, left: Any) -> None:
    """Write a panel from vector `out` on, or if fewer are `left`, only those. Wide lanes have no panels."""
    (panels, written), (first, stop, origin), (kind, width, _) = views, rows, source.traits
    least = 2 if kind.planes == 1 else 1 if width == 1 else PANEL + 1
    for count in range(PANEL, least - 1, -1):

        def terms(k: Any, count: int = count) -> list[Any]:
            weight, at = source[k], origin + k * PANEL
            return [weight * panels[at + n] for n in range(count)]

        test = ">=" if count == PANEL else "<=" if count == least else "=="
        with builder().if_then(builder().icmp_signed(test, left.value, INT64(count))):
            for n, total in enumerate(_summed(terms, first, stop)):
                written[out + n] = _by_state(total)


@helper
def _dense[W: Weight](panels: int, spans: int, states: int, source: View[W], target: View[W]) -> None:
    views = panels_at(panels, target)
    vectors = (states - 1) // width_of(views[0][0]) + 1
    for out in range(0, vectors, PANEL):
        first, stop, origin = 0, states, out * states
        if spans:
            span = integers(spans + 24 * (out // PANEL))
            first, stop, origin = span[0], span[1], span[2] * PANEL
        _panel(views, source, (first, stop, origin), out, vectors - out)


@inline
def _own_panel(at: tuple[Any, Any], picks: Scalars, views: tuple[Any, Any], states: Any, lane: Any, out: Any) -> None:
    """For `BLOCK` lanes, write a panel from state `out` on. Here states fill the vectors, so it must be turned."""
    (table, size), (source, target), b = at, views, builder()
    kind, width, _ = source.traits
    weights, written = View[Any](source.parts, (kind, 1, width)), View[Any](target.parts, (kind, BLOCK, width))
    starts = [table + picks[lane + j] * size + out * states * 8 for j in range(BLOCK)]
    matrices = [View[Any]((start.value,), (kind, BLOCK, OWN_PANEL * BLOCK)) for start in starts]
    for count, test in ((OWN_PANEL, "<"), (1, ">=")) if width > 1 else ():

        def terms(k: Any, count: int = count) -> list[Any]:
            return [weights[k, lane + j] * own[k, n] for n in range(count) for j, own in enumerate(matrices)]

        with b.if_then(b.icmp_signed(test, (out + BLOCK).value, states.value)):
            sums = [total.parts[0] for total in _summed(terms, Native(INT64(0)), states)]
            for k, row in enumerate(row for n in range(count) for row in transposed(sums[n * BLOCK :][:BLOCK])):
                written[out + k, native(b.udiv(integer(lane), INT64(BLOCK)))] = kind((row,), (BLOCK,))


def picked_move[W: Weight](moves: Moves, desk: Desk, t: int, source: View[W], target: View[W]) -> None:
    width, states, table = width_of(source[0]), desk.states, moves.values
    picks, across = integers(desk.filtered + desk.beside + 8 * t * width), BLOCK * (OWN_PANEL if width > 1 else PANEL)
    size = 8 * states * ((states + across - 1) // across * across)
    if width == 1:
        _dense(table + picks[0] * size, 0, states, source, target)
    for lane in range(0, width - 1, BLOCK):
        for out in range(0, states, across):
            _own_panel((table, size), picks, (source, target), states, lane, out)


def block_move(moves: Moves, desk: Desk, t: int, source: View[Wide], target: View[Wide]) -> None:
    """Where every state of a class moves to every state of one, a weight far below its class's greatest adds nothing.

    So each class takes one exponent, and the product is a scaled one.
    """
    states, classes, like, scaled = desk.states, integers(moves.classes), source[0], as_scaled(source[0])
    nowhere = to_pair(zero(like))[1]
    tops, aligned = column_at(desk.spare, nowhere), column_at(address_of(target), scaled)
    moved = column_at(desk.spare + 8 * states * width_of(like), scaled)
    for k in range(states):
        tops[k] = nowhere
    for k in range(states):
        tops[classes[k]] = maximum(to_pair(source[k])[1], tops[classes[k]])
    for k in range(states):
        mantissa, exponent = to_pair(source[k])
        aligned[k] = from_pair(scaled, mantissa, exponent - tops[classes[k]])
    _dense(moves.blocks, 0, states, aligned, moved)
    for k in range(states):
        target[k] = from_pair(like, plain(moved[k]), tops[classes[states + k]])


@cache
def product_kernel(function: Any, kind: Any, width: int) -> Kernel:
    """Such a move is a kernel of its own, so that only those who use it wait for it to compile."""
    return Kernel(function, MOVES, DESK, numba.int64, *[TracedType(View, (kind, width, width))] * 2)


@helper
def _sparse[W: Weight](moves: Moves, values: View[W], t: int, states: int, source: View[W], target: View[W]) -> None:
    first, other, edge = integers(moves.first), integers(moves.other), integers(moves.edge)
    for k in range(states):
        start, stop = first[k], first[k + 1]
        total = source[other[start]] * values[edge[start], t] if start < stop else zero(source[0])
        for entry in range(start + 1, stop):
            total += source[other[entry]] * values[edge[entry], t]
        target[k] = total


@helper
def move[W: Weight](moves: Moves, desk: Desk, t: int, source: View[W], target: View[W]) -> None:
    """Write `source` times the matrix of step t into `target`, which has room for whole panels."""
    like = source[0]
    if not (is_wide(like) and width_of(like) > 1) and moves.panels:
        _dense(moves.panels, moves.spans, desk.states, source, target)
    elif seldom(moves.product != 0):
        call_kernel(moves.product, (moves, desk, t, address_of(source), address_of(target)))
    elif moves.form == SPARSE:
        _sparse(moves, shared_at(moves.values, like), 0, desk.states, source, target)
    else:
        _sparse(moves, tile_at(desk.moves, like), t, desk.states, source, target)
