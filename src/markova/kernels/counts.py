"""Expected transitions over a tile, from what `smooth` leaves in the filtered and density tiles."""

from functools import cache
from typing import Any

from markova.kernels.compiling import LANES, Kernel
from markova.kernels.memory import (
    BLOCK,
    ROW,
    Scalars,
    View,
    column_at,
    floats,
    integers,
    real_tile,
    shared_at,
    tile_at,
    tile_columns,
    width_of,
)
from markova.kernels.records import SPARSE, Desk, Stage, moves_at, stage_kernel
from markova.kernels.rings import Weight, plain
from markova.kernels.simd import Real, filled, lane_sum
from markova.kernels.tracing import inline

#: The side of the square of sums that stays in registers.
SIDE = 4 if LANES == 16 else 3
_CACHED_ROWS = 16 * SIDE

Square = tuple[Real, ...]


@inline
def _side(like: Real) -> int:
    """Vectors of twice the width make a smaller square, which suits the fewest states."""
    return SIDE if like.width == BLOCK else 2


@inline
def _zero_square(like: Real) -> Square:
    return (like.constant(0.0),) * _side(like) ** 2


@inline
def _add_outer(sums: Square, left: View[Real], i: int, right: View[Real], j: int, column: int) -> Square:
    side = _side(sums[0])
    lefts, rights = ([tile[k + n, column] for n in range(side)] for tile, k in ((left, i), (right, j)))
    return tuple(total + lefts[n // side] * rights[n % side] for n, total in enumerate(sums))


@inline
def _add_square(sums: Square, at: int, stride: int) -> None:
    like, side = sums[0], _side(sums[0])
    for n, total in enumerate(sums):
        cell = stride * (n // side) + n % side
        shared_at(at, like)[cell] += lane_sum(total)


def count_dense(stage: Stage, desk: Desk, ratio: View[Real]) -> None:
    """totals[i, j] += sum over columns of filtered[i] * ratio[j]. The caller multiplies by the matrix.

    Totals are `stage.size` square, in whole squares: the rows read past a tile's last only reach that padding.
    """
    like, size = ratio[0], stage.size
    filtered = tile_at(desk.filtered, like)
    for band in range(0, size, _CACHED_ROWS):
        for i in range(0, size, _side(like)):
            for j in range(band, min(band + _CACHED_ROWS, size), _side(like)):
                sums = _zero_square(like)
                for column in range(desk.columns // width_of(like)):
                    sums = _add_outer(sums, filtered, i, ratio, j, column)
                _add_square(sums, desk.totals + stage.totals + 8 * (i * size + j), size)


@cache
def dense_counter(states: int) -> tuple[Kernel, int]:
    """That stage with the square that wastes least, and the side of its totals."""
    small, large = (-(-states // side) * side for side in (2, SIDE))
    width, size = (LANES, small) if 3 * small**2 < 2 * large**2 else (BLOCK, large)
    return stage_kernel(count_dense, Real, width), size


@inline
def _columns_of(tile: View[Real], k: int, height: int, column: int) -> tuple[Real, ...]:
    return tuple(Real((part,), (BLOCK,)) for part in tile_columns(tile, k, height, column))


@inline
def _add_scaled(columns: Square, weights_at: Any, cells: tuple[Any, ...], offset: Any) -> None:
    weights = shared_at(weights_at, columns[0])
    for j, (column, cell) in enumerate(zip(columns, cells, strict=True)):
        column_at(cell + offset, column)[0] += column * weights[j]


@inline
def _cells(table: Any, picks: Scalars, column: Any, size: Any) -> tuple[Any, ...]:
    return tuple(table + picks[column + j] * size for j in range(BLOCK))


def count_picked(stage: Stage, desk: Desk, ratio: View[Real]) -> None:
    """The same for each pick, into totals of [pick, block of states written, state read, state in the block]."""
    states, picks, filtered = desk.states, integers(desk.filtered + desk.beside), desk.filtered
    totals, size = desk.totals + stage.totals, 8 * states * stage.size
    for column in range(0, desk.columns, BLOCK):
        cells = _cells(totals, picks, column, size)
        for j in range(0, states, BLOCK):
            ratios = _columns_of(ratio, j, states, column)
            for i in range(states):
                _add_scaled(ratios, filtered + 8 * (i * ROW + column), cells, 8 * (j * states + i * BLOCK))


def count_edges(stage: Stage, desk: Desk, ratio: View[Weight]) -> None:
    """Add each edge's expected uses to the totals or, if the matrix varies, leave them by step in the moves tile."""
    like, moves = ratio[0], moves_at(stage.parameters)
    first, source, edges = integers(moves.first), integers(moves.other), integers(moves.edge)
    filtered, totals = tile_at(desk.filtered, like), floats(desk.totals + stage.totals)
    values, varying, uses = shared_at(moves.values, like), tile_at(desk.moves, like), real_tile(desk.work)
    for j in range(desk.states):
        for entry in range(first[j], first[j + 1]):
            i, edge = source[entry], edges[entry]
            if moves.form == SPARSE:
                total, value = filled(like, 0.0), values[edge]
                for column in range(desk.columns // LANES):
                    total += plain(ratio[j, column] * value * filtered[i, column])
                totals[edge] += lane_sum(total)
            else:
                for column in range(desk.columns // LANES):
                    uses[edge, column] = plain(ratio[j, column] * varying[edge, column] * filtered[i, column])
