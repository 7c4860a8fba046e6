"""Steps that need no special care, for a lone piece of a chain that only moves between states that are close in order.

Left-to-right chains are such, and their pieces often have to run alone. Here states fill the vectors throughout, and a
move is a few shifted copies of the weights, each times a diagonal of the matrix.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from markova.kernels.memory import BLOCK, ROW, View, clamped, column_at, integers, tile_at
from markova.kernels.records import KEEP_FILTERED, Desk, Stage, moves_at
from markova.kernels.rings import UNTIDY, Weight, plain, room, rough, tidy, zero
from markova.kernels.simd import lane_max, seldom, shuffle
from markova.kernels.tracing import DOUBLE, INT64, Native, builder, inline, integer

MOST_STATES = 256
#: No move goes further than this. So many zeros are kept on either side of the weights.
REACH = 4
WORK_ROWS = 4

_PREDICTED, _WEIGHTS = range(2)


@inline
def _across_at[W: Weight](address: int, like: W) -> View[W]:
    """A tile whose columns are states."""
    return View((integer(address),), (type(like), BLOCK, ROW))


@inline
def _down_column(tile: View[Any], first: Any, height: Any, t: Any) -> Any:
    """A vector of the rows from `first` on. Rows past the last stand on the last."""
    kind = tile.traits[0]
    parts = [ir.Constant(ir.VectorType(DOUBLE, BLOCK), None)] * kind.planes
    for n in range(BLOCK):
        numbers = (builder().extract_element(part, INT64(0)) for part in tile[clamped(first + n, height), t].parts)
        parts = [builder().insert_element(part, number, INT64(n)) for part, number in zip(parts, numbers, strict=True)]
    return kind(tuple(parts), (BLOCK,))


@inline
def _weights_from(across: Any, first: Any) -> Any:
    """The vector that begins at any state. A load across two vectors would have to wait long for their stores."""
    b, v = builder(), Native(builder().ashr(first.value, INT64(BLOCK.bit_length() - 1)))
    low, high, skip = across[_WEIGHTS, v], across[_WEIGHTS, v + 1], b.and_(first.value, INT64(BLOCK - 1))
    slots = [cgutils.alloca_once_value(b, part) for part in low.parts]
    for n in range(1, BLOCK):
        with b.if_then(b.icmp_signed("==", skip, INT64(n))):
            for slot, *both in zip(slots, low.parts, high.parts, strict=True):
                b.store(shuffle(both[0], both[1], list(range(n, n + BLOCK))), slot)
    return type(low)(tuple(map(b.load, slots)), low.traits)


def run_along[W: Weight](stage: Stage, desk: Desk, density: View[W]) -> None:
    """Take steps from `desk.reached` to `desk.goal`, for as long as none needs normalising. It is not for `Scaled`."""
    like, states, at, t = density[0], desk.states, desk.work + 8 * BLOCK, desk.reached
    moves, vectors = moves_at(desk.moves_back if desk.reversed else stage.parameters), (states - 1) // BLOCK + 1
    predicted, filtered = column_at(desk.carried, like), tile_at(desk.filtered, like)
    singly, across, diagonals = tile_at(at, like), _across_at(at, like), _across_at(moves.diagonals, like)
    shifts, nothing, (least, most) = integers(moves.shifts), zero(across[0]), room(like)
    for v in range(-1, vectors + 1):
        across[_PREDICTED, v] = across[_WEIGHTS, v] = nothing
    for k in range(states):
        singly[_PREDICTED, k] = predicted[k]
    while t < desk.goal:
        size = rough(nothing)
        for v in range(vectors):
            across[_WEIGHTS, v] = weight = across[_PREDICTED, v] * _down_column(density, v * BLOCK, states, t)
            size += rough(weight)
        if seldom(not lane_max(least) <= lane_max(plain(size)) <= lane_max(most)):
            break
        for k in range(states if stage.option & KEEP_FILTERED else 0):
            filtered[k, t] = singly[_WEIGHTS, k]
        for v in range(vectors):
            total = _weights_from(across, v * BLOCK - shifts[1]) * diagonals[0, v]
            for n in range(1, shifts[0]):
                total += _weights_from(across, v * BLOCK - shifts[n + 1]) * diagonals[n, v]
            across[_PREDICTED, v] = total
        for v in range(vectors if t % UNTIDY == UNTIDY - 1 else 0):
            across[_PREDICTED, v] = tidy(across[_PREDICTED, v])
        t += 1
    for k in range(states):
        predicted[k] = singly[_PREDICTED, k]
    desk.reached = t
