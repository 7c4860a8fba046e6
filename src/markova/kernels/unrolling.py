"""Steps that need no special care, for a chain so small that its vector can stay in the CPU's registers.

A step waits for the one before it, and with few states most of that wait is for the vector to go through memory.
"""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

from numba.core import cgutils

from markova.kernels.compiling import helper
from markova.kernels.memory import View, shared_at, tile_at
from markova.kernels.records import VARYING, Desk, Moves
from markova.kernels.rings import Weight, one
from markova.kernels.tracing import INT64, Native, builder

MOST_STATES = 4

#: The matrix as a tile with a row for each cell; and 1 if it has a column for each step, else 0.
Cells = tuple[View[Any], Any]


@helper
def cells_of(moves: Moves, desk: Desk, like: Weight) -> Cells:
    """The moves tile. A fixed matrix is put in its first column, transposed for pieces that run in reverse."""
    tile, varies, states = tile_at(desk.moves, like), moves.form == VARYING, desk.states
    for i in range(states if moves.cells and not varies else 0):
        for j in range(states):
            value = shared_at(moves.cells, like)[j * states + i if desk.reversed else i * states + j]
            tile[i * states + j, 0] = value * one(like)
    return tile, int(varies)


def cell(cells: Cells, states: int, source: int, target: int, t: Any) -> Any:
    return cells[0][source * states + target, t * cells[1]]


def moved(cells: Cells, weights: list[Any], t: Any, *, back: bool = False) -> list[Any]:
    n = len(weights)
    ends = ([(j, i) if back else (i, j) for i in range(n)] for j in range(n))
    return [reduce(add, (w * cell(cells, n, *pair, t) for w, pair in zip(weights, own, strict=True))) for own in ends]


def unrolled(
    states: Any, carried: View[Any], span: tuple[Any, Any, int], step: Callable[..., list[Any]], size: int = 0
) -> Any:
    """Apply `step(states, vector, t, leave_if)` for t in the range `span`. Return the first t that was not done.

    The vector is the first `size` rows of `carried`, or a row for each state. Wide weights take no steps here.
    """
    b, (first, stop, way) = builder(), span
    now = cgutils.alloca_once_value(b, first.value)
    for count in range(2, MOST_STATES + 1) if carried.traits[0].planes == 1 else ():
        with b.if_then(b.icmp_signed("==", states.value, INT64(count))):
            opening = [carried[k] for k in range(size or count)]
            slots = [cgutils.alloca_once_value(b, weight.parts[0]) for weight in opening]
            again, done = b.append_basic_block(), b.append_basic_block()

            def leave_if(condition: Any, done: Any = done) -> None:
                b.cbranch(condition, done, goes_on := b.append_basic_block()).set_weights([1, 30])
                b.position_at_end(goes_on)

            b.branch(again)
            b.position_at_end(again)
            t = Native(b.load(now))
            vector = [type(own)((b.load(slot),), own.traits) for own, slot in zip(opening, slots, strict=True)]
            leave_if(b.icmp_signed(">=" if way > 0 else "<=", t.value, stop.value))
            for weight, slot in zip(step(count, vector, t, leave_if), slots, strict=True):
                b.store(weight.parts[0], slot)
            b.store((t + way).value, now)
            b.branch(again)
            b.position_at_end(done)
            for k, weight in enumerate(vector):
                carried[k] = weight
    return Native(b.load(now))
