"""Typed views of raw memory. Nothing here checks a bound: callers size every buffer and check every index first."""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types

from markova.kernels.compiling import LANES, PERMUTE
from markova.kernels.rings import Weight
from markova.kernels.simd import Real, Vector, intrinsic, shuffle, spread
from markova.kernels.tracing import DOUBLE, INT64, Native, Traced, builder, inline, integer, native

#: A tile has a row for each state and this many columns: a column is one step of one lane.
COLUMNS = 512
#: Floats from one row of a tile to the next. The padding keeps rows out of each other's cache sets.
ROW = COLUMNS + 16
#: The side of the squares in which rows are turned into columns: one of the CPU's vectors.
BLOCK = LANES // 2
HALF = BLOCK // 2


def pointer_to(address: Any, offset: Any, item: Any, pointee: Any = None) -> Any:
    start = builder().inttoptr(integer(address), item.as_pointer())
    return builder().bitcast(builder().gep(start, [integer(offset)]), (pointee or item).as_pointer())


class _Memory(Traced):
    @classmethod
    def layout(cls, *traits: Any) -> list[Any]:
        return [INT64]

    @property
    def address(self) -> Native:
        return Native(self.parts[0])


class Scalars(_Memory):
    """A flat array of one of Numba's scalar types."""

    @property
    def item(self) -> Any:
        kind: Any = self.traits[0]
        return DOUBLE if kind == types.float64 else ir.IntType(kind.bitwidth)

    def __getitem__(self, index: int) -> Any:
        value = builder().load(pointer_to(self.address, index, self.item))
        if self.item == DOUBLE:
            return native(value, types.float64)
        return native(value if self.item == INT64 else builder().zext(value, INT64))

    def __setitem__(self, index: int, number: Any) -> None:
        builder().store(number.value, pointer_to(self.address, index, self.item))


@inline
def floats(address: int) -> Scalars:
    return Scalars((integer(address),), (types.float64,))


@inline
def integers(address: int) -> Scalars:
    return Scalars((integer(address),), (types.int64,))


@inline
def octets(address: int) -> Scalars:
    return Scalars((integer(address),), (types.uint8,))


class View[V: Vector](_Memory):
    """Rows of vectors. `view[k, t]` is vector t of row k, and `view[k]` is its first."""

    traits: tuple[type[V], int, int]  # the kind of vector, its width, and the floats in each plane of a row

    def pointers(self, index: Any) -> list[Any]:
        kind, width, row = self.traits
        k, t = index if isinstance(index, tuple) else (index, 0)
        offset = Native(integer(k)) * (row * kind.planes) + Native(integer(t)) * width
        vector = ir.VectorType(DOUBLE, width)
        return [pointer_to(self.address, offset + plane * row, DOUBLE, vector) for plane in range(kind.planes)]

    def __getitem__(self, index: int | tuple[int, int]) -> V:
        kind, width, _ = self.traits
        return kind(tuple(builder().load(pointer, align=8) for pointer in self.pointers(index)), (width,))

    def __setitem__(self, index: int | tuple[int, int], vector: V) -> None:
        for part, pointer in zip(vector.parts, self.pointers(index), strict=True):
            builder().store(spread(part, self.traits[1]), pointer, align=8)


def _view[V: Vector](address: Any, kind: type[V], width: int, row: int) -> View[V]:
    return View((integer(address),), (kind, width, row))


@inline
def tile_at[V: Vector](address: int, like: V) -> View[V]:
    return _view(address, type(like), like.width, ROW)


@inline
def real_tile(address: int) -> View[Real]:
    """A tile of floats, read a full vector at a time."""
    return _view(address, Real, LANES, ROW)


@inline
def column_at[V: Vector](address: int, like: V) -> View[V]:
    """Vectors packed one after another."""
    return _view(address, type(like), like.width, like.width)


@inline
def shared_at[V: Vector](address: int, like: V) -> View[V]:
    """Single numbers, each of which serves all lanes."""
    return _view(address, type(like), 1, 1)


@inline
def lanes_at(address: int, like: Vector) -> View[Real]:
    """Rows of `LANES` floats, of which as many are read as `like` is wide."""
    return _view(address, Real, like.width, LANES)


@inline
def all_lanes_at(address: int) -> View[Real]:
    return _view(address, Real, LANES, LANES)


@inline
def panels_at[W: Weight](matrix: int, target: View[W]) -> tuple[View[W], View[W]]:
    """Views for a matrix product. Lanes fill the vectors if there are lanes; otherwise states must."""
    kind, width, _ = target.traits
    across = 1 if width > 1 else BLOCK
    return _view(matrix, kind, across, across), _view(target.address, kind, width * across, width * across)


@inline
def address_of(view: _Memory) -> int:
    return native(view.parts[0])


def _prefetch(address: Any, offset: Any, *, to_write: bool) -> None:
    hints = map(ir.IntType(32), (int(to_write), 3, 1))
    intrinsic("llvm.prefetch.p0", ir.VoidType(), pointer_to(address, offset, ir.IntType(8)), *hints)


@inline
def will_read(address: int) -> None:
    """A hint to the CPU, for which any address will do."""
    _prefetch(address, 0, to_write=False)


@inline
def will_write(address: int) -> None:
    _prefetch(address, 0, to_write=True)


@inline
def fetch_early(view: View[Any], k: int, t: int, offset: int) -> None:
    """Tell the CPU that the vector `offset` bytes from `view[k, t]` will be read soon."""
    for pointer in view.pointers((k, t)):
        for line in range(0, 8 * view.traits[1], 64):
            _prefetch(Native(builder().ptrtoint(pointer, INT64)), Native(integer(offset)) + line, to_write=False)


@inline
def width_of(vector: Vector) -> int:
    return vector.width


def as_integers(whole: Any) -> Any:
    """Whole floats as integers. Only AVX-512 has an instruction for it, so this moves them into the lowest bits."""
    kind, bias = ir.VectorType(INT64, whole.type.count), ir.Constant(whole.type, [1.5 * 2**52] * whole.type.count)
    return builder().sub(builder().bitcast(builder().fadd(whole, bias), kind), builder().bitcast(bias, kind))


@inline
def store_integers(address: int, index: int, vector: Real) -> None:
    """Write whole floats as vector `index` of an array of integers."""
    kind = ir.VectorType(INT64, vector.width)
    pointer = pointer_to(address, Native(integer(index)) * vector.width, INT64, kind)
    builder().store(as_integers(vector.parts[0]), pointer, align=8)


@inline
def permuted(address: int, picks: Real) -> Real:
    """In each lane, the float that it picks of `LANES`. It needs `PERMUTE`, and lanes.

    The low 32 bits of those floats are at `address`, and then the high, so that each fill one of the CPU's vectors.
    """
    if not PERMUTE or picks.width < LANES:
        return picks  # Numba compiles the branch, though it is never taken
    b, halves = builder(), ir.VectorType(ir.FloatType(), LANES)
    # In this order of the lanes, no shuffle but the permutation itself moves anything out of its 128 bits.
    order = [pair + side + n for pair in range(0, BLOCK, 2) for side in (0, BLOCK) for n in range(2)]
    words = b.bitcast(as_integers(picks.parts[0]), ir.VectorType(ir.IntType(32), 2 * LANES))
    places = shuffle(words, words, [2 * lane for lane in order])
    rows = (b.load(pointer_to(address, side, DOUBLE, halves), align=8) for side in (0, BLOCK))
    low, high = (intrinsic(f"llvm.x86.{PERMUTE}", halves, row, places) for row in rows)
    joined = shuffle(low, high, [order.index(lane) + side for lane in range(LANES) for side in (0, LANES)])
    return Real((b.bitcast(joined, picks.parts[0].type),), picks.traits)


def masks(whole: Any, width: int, partly: Callable[[], list[Any]]) -> Iterator[list[Any]]:
    """Give the two branches on `whole` in turn, as some CPUs are slow to load and store through a mask."""
    with builder().if_else(whole, likely=True) as (then, otherwise):
        with then:
            yield [ir.Constant(ir.VectorType(ir.IntType(1), width), [1] * width)] * BLOCK
        with otherwise:
            yield partly()


def counting_from(first: Any, width: int) -> Any:
    return builder().add(spread(integer(first), width), ir.Constant(ir.VectorType(INT64, width), list(range(width))))


def _rows_left(k: Any, height: Any, width: int) -> Iterator[list[Any]]:
    """The `masks` of the rows from k on that are below `height`."""
    b = builder()
    whole = b.icmp_signed("<=", (k + width).value, integer(height))
    return masks(whole, width, lambda: [b.icmp_signed("<", counting_from(k, width), spread(integer(height), width))])


def transposed(rows: list[Any]) -> list[Any]:
    """Swap rows and columns of a square, or of several side by side, by exchanging ever larger sub-squares."""
    size, span = rows[0].type.count, 1
    while span < len(rows):
        low = [size + j - span if j & span else j for j in range(size)]
        high = [size + j if j & span else j + span for j in range(size)]
        rows = [shuffle(rows[i & ~span], rows[i | span], high if i & span else low) for i in range(len(rows))]
        span *= 2
    return rows


def load_transposed(rows: list[Any]) -> list[Any]:
    """The columns of the square at these pointers. It loads half rows, which spares the costliest exchange."""
    b, half = builder(), ir.VectorType(rows[0].type.pointee.element, HALF).as_pointer()
    sides = ([b.load(b.gep(b.bitcast(row, half), [INT64(side)]), align=8) for row in rows] for side in range(2))
    return [column for halves in sides for column in _from_halves(halves)]


def _from_halves(halves: list[Any]) -> list[Any]:
    return transposed([shuffle(halves[j], halves[j + HALF], list(range(BLOCK))) for j in range(HALF)])


@inline
def transpose_square(source: int, source_row: int, target: int, target_row: int) -> None:
    """Copy a square of floats from one table to another, whose rows are so many floats apart."""
    square = ir.VectorType(DOUBLE, BLOCK)
    sources, targets = (
        [pointer_to(at, Native(integer(row)) * j, DOUBLE, square) for j in range(BLOCK)]
        for at, row in ((source, source_row), (target, target_row))
    )
    for row, pointer in zip(load_transposed(sources), targets, strict=True):
        builder().store(row, pointer, align=8)


def clamped(k: Any, height: Any) -> Any:
    last = builder().sub(integer(height), INT64(1))
    return Native(builder().select(builder().icmp_signed("<", k.value, last), k.value, last))


def _table_row(table: Any, pick: Any, stride: Any, k: Any, width: int = BLOCK) -> Any:
    return pointer_to(table, pick * stride + k, DOUBLE, ir.VectorType(DOUBLE, width))


def _tile_square(tile: View[Any], k: Any, height: Any, column: Any) -> list[Any]:
    """Pointers to a square of a tile. Rows past the last stand on the last."""
    square = ir.VectorType(DOUBLE, BLOCK)
    rows = [clamped(k + i, height) * tile.traits[2] + column for i in range(BLOCK)]
    return [pointer_to(tile.address, row, DOUBLE, square) for row in rows]


def tile_columns(tile: View[Any], k: Any, height: Any, column: Any) -> list[Any]:
    return load_transposed(_tile_square(tile, k, height, column))


@inline
def gather_square(tile: View[Any], halves: Any, column: Any, table: int, picks: Scalars, stride: Any) -> None:
    """tile[k + i, column + j] = table[picks[column + j], k + i], for a table whose rows are `stride` floats apart.

    `halves` has the k of each half of the square. They may overlap.
    """
    rows = [picks[column + j] for j in range(BLOCK)]
    loaded = [[builder().load(_table_row(table, pick, stride, k, HALF), align=8) for pick in rows] for k in halves]
    for k, own in zip(halves, loaded, strict=True):
        for i, row in enumerate(_from_halves(own)):
            place = (k + i) * tile.traits[2] + column
            builder().store(row, pointer_to(tile.address, place, DOUBLE, row.type), align=8)


@inline
def gather_strip(tile: View[Any], k: Any, height: Any, column: Any, table: int, picks: Scalars) -> None:
    """The same for half a square, near the last of the table's `height` columns.

    The last strip steps back into the one before, where there is one, to need no mask.
    """
    k = Native(intrinsic("llvm.smax.i64", INT64, clamped(k, height + (1 - HALF)).value, INT64(0)))
    pointers = [_table_row(table, picks[column + j], height, k, HALF) for j in range(BLOCK)]
    part, name = ir.VectorType(DOUBLE, HALF), f"llvm.masked.load.v{HALF}f64.p0"
    for mask, *_ in _rows_left(k, height, HALF):
        rows = _from_halves(
            [intrinsic(name, part, at, ir.IntType(32)(8), mask, ir.Constant(part, None)) for at in pointers]
        )
        # Going upwards, the true last row overwrites those that stood on it.
        for row, pointer in reversed(list(zip(rows, _tile_square(tile, k, height, column), strict=False))):
            builder().store(row, pointer, align=8)


@inline
def scatter_square(tile: View[Real], k: Any, height: Any, column: Any, table: int, picks: Scalars) -> None:
    """table[picks[column + j], k + i] = tile[k + i, column + j], skipping negative picks."""
    rows, name = tile_columns(tile, k, height, column), f"llvm.masked.store.v{BLOCK}f64.p0"
    for mask, *_ in _rows_left(k, height, BLOCK):
        for j, row in enumerate(rows):
            pick = picks[column + j]
            with builder().if_then(builder().icmp_signed(">=", pick.value, INT64(0)), likely=True):
                intrinsic(name, ir.VoidType(), row, _table_row(table, pick, height, k), ir.IntType(32)(8), mask)


@inline
def add_square(tile: View[Real], k: Any, height: Any, column: Any, table: int, picks: Scalars, stride: int) -> None:
    """table[picks[column + j], k + i] += tile[k + i, column + j]. Rows of the table are padded to whole squares."""
    for j, row in enumerate(tile_columns(tile, k, height, column)):
        pointer = _table_row(table, picks[column + j], stride, k)
        builder().store(builder().fadd(builder().load(pointer, align=8), row), pointer, align=8)
