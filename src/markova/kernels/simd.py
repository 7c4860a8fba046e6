"""Vectors of floats, one float a lane, and masks over them."""

from collections.abc import Callable
from typing import Any, Self

from llvmlite import ir
from numba import types

from markova.kernels.compiling import MAXIMA_ARE_SUMS
from markova.kernels.tracing import DOUBLE, INT64, Native, Traced, builder, inline, integer, native

Operand = Any  # a vector, or a scalar that is spread over the lanes


def shuffle(first: Any, second: Any, picks: list[int]) -> Any:
    """Rearrange the lanes of two LLVM vectors."""
    return builder().shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks))


def spread(value: Any, width: int) -> Any:
    """An LLVM scalar, or a vector of one lane, repeated over `width` lanes."""
    if not isinstance(value.type, ir.VectorType):
        value = builder().insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, INT64(0))
    return value if value.type.count == width else shuffle(value, value, [0] * width)


def intrinsic(name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own functions."""
    module = builder().module
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder().call(module.globals.get(name) or ir.Function(module, signature, name), arguments)


class Mask(Traced):
    """True or false in each lane."""

    @classmethod
    def layout(cls, width: int) -> list[Any]:
        return [ir.VectorType(ir.IntType(1), width)]

    def __and__(self, other: Mask) -> Mask:
        return Mask((builder().and_(self.parts[0], other.parts[0]),), self.traits)

    def __or__(self, other: Mask) -> Mask:
        return Mask((builder().or_(self.parts[0], other.parts[0]),), self.traits)

    def __invert__(self) -> Mask:
        return Mask((builder().not_(self.parts[0]),), self.traits)


class Vector(Traced):
    """A number in each lane, held in `planes` floats."""

    planes = 1

    @classmethod
    def layout(cls, width: int) -> list[Any]:
        return [ir.VectorType(DOUBLE, width)] * cls.planes

    @classmethod
    def of(cls, *reals: Real) -> Self:
        """The vector whose planes are these."""
        return cls(tuple(real.parts[0] for real in reals), reals[0].traits)

    @property
    def width(self) -> int:
        return int(self.parts[0].type.count)

    def plane(self, index: int = 0) -> Real:
        return Real((self.parts[index],), self.traits)

    def constant(self, number: Operand) -> Real:
        """`number` in each of this vector's lanes."""
        return Real((_operand(number, self.width),), self.traits)


def _operand(number: Operand, width: int) -> Any:
    if isinstance(number, Vector):
        return spread(number.parts[0], width)
    if isinstance(number, Native):
        return spread(number.value if number.kind == types.float64 else builder().sitofp(number.value, DOUBLE), width)
    return ir.Constant(ir.VectorType(DOUBLE, width), [float(number)] * width)


def _pair(left: Vector, right: Operand) -> tuple[Any, Any, tuple[int]]:
    width = max(left.width, right.width if isinstance(right, Vector) else 1)
    return _operand(left, width), _operand(right, width), (width,)


def _arithmetic(instruction: str) -> Callable[[Real, Operand], Real]:
    def operate(left: Real, right: Operand) -> Real:
        first, second, traits = _pair(left, right)
        # Fusing a product with a sum is the only liberty taken: infinities, NaN and the order of sums are kept.
        return Real((getattr(builder(), instruction)(first, second, flags=["contract"]),), traits)

    return operate


def _comparison(symbol: str) -> Callable[[Real, Operand], Mask]:
    def compare(left: Real, right: Operand) -> Mask:
        first, second, traits = _pair(left, right)
        return Mask((builder().fcmp_ordered(symbol, first, second),), traits)

    return compare


class Real(Vector):
    """An ordinary float in each lane. Any comparison with NaN is false."""

    __add__, __sub__, __mul__, __truediv__ = map(_arithmetic, ("fadd", "fsub", "fmul", "fdiv"))
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def on_bits(self, instruction: str, bits: int | Real) -> Real:
        """Apply an integer instruction to each float's 64 bits."""
        integers = ir.VectorType(INT64, self.width)
        other = bits.parts[0] if isinstance(bits, Real) else ir.Constant(integers, [bits] * self.width)
        changed = getattr(builder(), instruction)(*(builder().bitcast(raw, integers) for raw in (self.parts[0], other)))
        return Real((builder().bitcast(changed, self.parts[0].type),), self.traits)

    def times_plus(self, factor: Real, term: Real) -> Real:
        """With one rounding, on any CPU that can."""
        parts = self.parts[0], factor.parts[0], term.parts[0]
        return Real((intrinsic(f"llvm.fmuladd.v{self.width}f64", parts[0].type, *parts),), self.traits)

    def halves(self) -> tuple[Real, Real]:
        half, part = self.width // 2, self.parts[0]
        first, second = (Real((shuffle(part, part, list(range(at, at + half))),), (half,)) for at in (0, half))
        return first, second

    def beside(self, other: Real) -> Real:
        return Real((shuffle(self.parts[0], other.parts[0], list(range(2 * self.width))),), (2 * self.width,))

    def rounded(self) -> Real:
        return Real((intrinsic(f"llvm.rint.v{self.width}f64", self.parts[0].type, self.parts[0]),), self.traits)


@inline
def where[V: Vector](mask: Mask, chosen: V, otherwise: Operand) -> V:
    """`chosen` in the lanes of `mask`, and `otherwise` in the rest."""
    width = mask.parts[0].type.count
    others = otherwise.parts if isinstance(otherwise, Vector) else [_operand(otherwise, width)]
    pairs = zip(chosen.parts, others, strict=True)
    parts = tuple(builder().select(mask.parts[0], spread(a, width), spread(b, width)) for a, b in pairs)
    return type(chosen)(parts, mask.traits)


@inline
def filled(like: Vector, number: Operand) -> Real:
    """`number` in as many lanes as `like` has."""
    return like.constant(number)


@inline
def equal(left: Real, right: Operand) -> Mask:
    return left.equals(right)


@inline
def maximum(left: Real, right: Operand) -> Real:
    """The greater in each lane; `right` where `left` is NaN."""
    return where(left > right, left, right)


@inline
def plus(left: Real, right: Operand) -> Real:
    """A sum that goes into a maximum. Where the two would compete for the CPU's adders, it is made as 1 * a + b."""
    if not MAXIMA_ARE_SUMS:
        return left + right
    hidden = ir.InlineAsm(ir.FunctionType(INT64, [INT64]), "", "=r,0")  # or LLVM would see through the 1
    one = builder().bitcast(builder().call(hidden, [INT64(1023 << 52)], attrs=("readnone", "nounwind")), DOUBLE)
    first, second, traits = _pair(left, right)
    return Real((first,), traits).times_plus(Real((spread(one, *traits),), traits), Real((second,), traits))


@inline
def minimum(left: Real, right: Operand) -> Real:
    return where(left < right, left, right)


@inline
def anywhere(mask: Mask) -> bool:
    bits = ir.IntType(mask.parts[0].type.count)
    return native(builder().icmp_unsigned("!=", builder().bitcast(mask.parts[0], bits), bits(0)), types.boolean)


@inline
def seldom(condition: Any) -> bool:
    """The condition. The code behind it is kept out of the way of the loop that it is in."""
    truth = ir.IntType(1)
    return native(intrinsic("llvm.expect.i1", truth, condition.value, truth(0)), types.boolean)


@inline
def as_bits(mask: Mask) -> int:
    """Lane n as bit n."""
    return native(builder().zext(builder().bitcast(mask.parts[0], ir.IntType(mask.parts[0].type.count)), INT64))


@inline
def lowest_bit(bits: int) -> int:
    return native(builder().cttz(integer(bits), ir.IntType(1)(1)))


def _folded(vector: Real, combine: Callable[[Real, Real], Real]) -> Any:
    while vector.width > 1:
        vector = combine(*vector.halves())
    return native(builder().extract_element(vector.parts[0], INT64(0)), types.float64)


@inline
def lane_sum(vector: Real) -> float:
    """The sum over the lanes, always added in the same order."""
    return _folded(vector, Real.__add__)


@inline
def lane_max(vector: Real) -> float:
    return _folded(vector, maximum)


@inline
def lane_min(vector: Real) -> float:
    return _folded(vector, minimum)
