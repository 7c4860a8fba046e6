"""Move numbers between the data and a tile. In lanes, each lane's are consecutive, so they go a square at a time."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from markova.kernels.compiling import LANES, helper
from markova.kernels.memory import (
    BLOCK,
    ROW,
    Scalars,
    address_of,
    all_lanes_at,
    as_integers,
    counting_from,
    floats,
    integers,
    load_transposed,
    masks,
    pointer_to,
    store_integers,
    transposed,
)
from markova.kernels.records import CLOSE, FIRST_ROW, LENGTH, OPEN, STEP_IN_VECTOR, Desk
from markova.kernels.simd import intrinsic, spread, where
from markova.kernels.tracing import DOUBLE, INT64, Native, builder, inline, integer

# For each lane: the data's index of the tile's first number, and the range of the tile's numbers that it has.
_ORIGIN, _LOW, _HIGH, RUN_FIELDS = range(4)


@helper
def pick_rows(desk: Desk, own: bool) -> None:
    """Give each column its row of the data as its pick: -1 if it is idle or, with `own`, in a lead or a trail."""
    lanes = all_lanes_at(desk.lanes)
    steps, low, high = (
        lanes[STEP_IN_VECTOR] + desk.step,
        lanes[OPEN] * (1.0 if own else 0.0),
        lanes[CLOSE if own else LENGTH],
    )
    for vector in range(desk.columns // LANES):
        rows = lanes[FIRST_ROW] + steps * (-1.0 if desk.reversed else 1.0)
        store_integers(desk.picks, vector, where((steps >= low) & (steps < high), rows, -1.0))
        steps += LANES // desk.width


@helper
def _find_runs(desk: Desk, height: int, own: bool) -> tuple[int, int]:
    """Return the first and last numbers at which a square is whole in every lane."""
    lanes, runs, first, last = floats(desk.lanes), integers(desk.runs), 0, desk.steps
    for lane in range(LANES):
        low = int(lanes[OPEN * LANES + lane]) * own - desk.step
        high = min(int(lanes[(CLOSE if own else LENGTH) * LANES + lane]) - desk.step, desk.steps)
        runs[_ORIGIN * LANES + lane] = (int(lanes[FIRST_ROW * LANES + lane]) + desk.step) * height
        runs[_LOW * LANES + lane], runs[_HIGH * LANES + lane] = low * height, high * height
        first, last = max(low, first), min(high, last)
    return first * height, last * height - BLOCK


def _data_side(data: Scalars, runs: Scalars, lane: Any, first: Any, whole: Any) -> Iterator[list[tuple[Any, Any]]]:
    """For each lane of a square: where its numbers are, and which of them it has. This comes in two branches."""
    b, vector = builder(), ir.VectorType(data.item, BLOCK)
    pointers = [
        pointer_to(data.address, runs[lane + (_ORIGIN * LANES + j)] + first, data.item, vector) for j in range(BLOCK)
    ]

    def mask(j: int) -> Any:
        places = counting_from(first, BLOCK)
        low, high = (spread(runs[lane + (field * LANES + j)].value, BLOCK) for field in (_LOW, _HIGH))
        return b.and_(b.icmp_signed(">=", places, low), b.icmp_signed("<", places, high))

    for own in masks(whole.value, BLOCK, lambda: list(map(mask, range(BLOCK)))):
        yield list(zip(pointers, own, strict=True))


def _tile_side(tile: Any, height: Any, lane: Any, first: Any, item: Any) -> list[Any]:
    """Where numbers `first` onward of some lanes are. Number n is in row n % `height`, at step n // `height`."""
    b, found = builder(), []
    inverse = b.add(b.udiv(INT64(2**52), integer(height)), INT64(1))  # to divide by multiplying
    single = b.icmp_signed("==", integer(height), INT64(1))  # where the height is a constant, LLVM then drops that
    wrap = Native(integer(height)) * -ROW + LANES
    for j in range(BLOCK):
        number = (first + j).value
        step = Native(b.select(single, number, b.lshr(b.mul(number, inverse), INT64(52))))
        found.append(pointer_to(tile, (first + j) * ROW + step * wrap + lane, item, ir.VectorType(item, BLOCK)))
    return found


def _suffix(item: Any) -> str:
    return f"v{BLOCK}{'f64' if item == DOUBLE else item}.p0"


@inline
def _read_square(
    tile: int, height: int, data: Scalars, runs: Scalars, lane: int, first: int, whole: bool, blank: Any
) -> None:
    item, vector = blank.value.type, ir.VectorType(data.item, BLOCK)
    name, blanks = f"llvm.masked.load.{_suffix(data.item)}", spread(blank.value, BLOCK)

    def load(pointer: Any, mask: Any) -> Any:
        if data.item == item:
            return intrinsic(name, vector, pointer, ir.IntType(32)(1), mask, blanks)
        narrow = intrinsic(name, vector, pointer, ir.IntType(32)(1), mask, ir.Constant(vector, None))
        return builder().select(mask, builder().zext(narrow, blanks.type), blanks)

    targets = _tile_side(tile, height, lane, first, item)
    for sources in _data_side(data, runs, lane, first, whole):
        plain = data.item == item and isinstance(sources[0][1], ir.Constant)
        rows = (
            load_transposed([at for at, _ in sources]) if plain else transposed([load(*source) for source in sources])
        )
        for row, pointer in zip(rows, targets, strict=True):
            builder().store(row, pointer, align=8)


@inline
def _write_square(tile: int, height: int, data: Scalars, runs: Scalars, lane: int, first: int, whole: bool) -> None:
    rows = load_transposed(_tile_side(tile, height, lane, first, DOUBLE))
    rows = rows if data.item == DOUBLE else list(map(as_integers, rows))
    for targets in _data_side(data, runs, lane, first, whole):
        for row, (pointer, mask) in zip(rows, targets, strict=True):
            intrinsic(f"llvm.masked.store.{_suffix(data.item)}", ir.VoidType(), row, pointer, ir.IntType(32)(8), mask)


@helper
def read_rows(desk: Desk, tile: Scalars, height: int, data: Scalars, own: bool, blank: Any) -> None:
    """Fill the tile's columns from the rows of `data`, which have `height` numbers; idle columns with `blank`."""
    lanes, columns = floats(desk.lanes), desk.columns
    if desk.width > 1:
        (low, high), runs = _find_runs(desk, height, own), integers(desk.runs)
        for first in range(0, desk.steps * height, BLOCK):
            for lane in range(0, LANES, BLOCK):
                _read_square(address_of(tile), height, data, runs, lane, first, low <= first <= high, blank)
        return
    low = min(max(int(lanes[OPEN * LANES]) * own - desk.step, 0), columns)
    high = max(min(int(lanes[(CLOSE if own else LENGTH) * LANES]) - desk.step, columns), low)
    way = -height if desk.reversed else height
    for k in range(height):
        at = int(lanes[FIRST_ROW * LANES]) * height + desk.step * way + k
        for column in range(low):
            tile[k * ROW + column] = blank
        for column in range(low, high):
            tile[k * ROW + column] = data[at + column * way]
        for column in range(high, columns):
            tile[k * ROW + column] = blank


@helper
def write_runs(desk: Desk, tile: int, height: int, data: Scalars) -> None:
    """The opposite, for the columns that are the pieces' own."""
    (low, high), runs = _find_runs(desk, height, True), integers(desk.runs)
    for first in range(0, desk.steps * height, BLOCK):
        for lane in range(0, LANES, BLOCK):
            _write_square(tile, height, data, runs, lane, first, low <= first <= high)
