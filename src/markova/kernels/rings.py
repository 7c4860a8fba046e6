"""The three arithmetics that one set of recursions runs on.

`Scaled` holds probabilities as floats. `Wide` gives each its own exponent, so that nothing underflows. `Best` holds
logs, and its `+` takes the greater, which turns the forward recursion into Viterbi's.
"""

import math
from typing import Self

import numpy as np

from markova.arrays import FAINT, Floats, log
from markova.kernels.exponents import LEAST_LOG, moderate_exp, power_of_two, split, split_exp, split_log
from markova.kernels.simd import Mask, Real, Vector, maximum, plus, where
from markova.kernels.tracing import inline

#: The most steps for which wide mantissas may drift. It divides the steps of a tile.
UNTIDY = 32


class Weight(Vector):
    """A probability in each lane. Between kernels it travels as a (mantissa, exponent) pair."""

    ZERO: tuple[float, ...]
    ONE: tuple[float, ...]
    #: A vector whose `rough` weights add up to something in this range can go on without being normalised.
    ROOM: tuple[float, float]

    def __add__(self, other: Self) -> Self:
        raise NotImplementedError

    def __mul__(self, other: Self) -> Self:
        raise NotImplementedError

    def reciprocal(self) -> Self:
        raise NotImplementedError

    def plain(self) -> Real:
        """As one float: a probability, or for `Best` its log."""
        return self.plane()

    def log(self) -> Real:
        return self.lasting().log()

    def lasting(self) -> Weight:
        """The same number in an arithmetic where long products do not underflow."""
        return self

    def rough(self) -> Weight:
        """Its size, in an arithmetic that is quick to add up."""
        return self

    def tidy(self) -> Self:
        """The same number, ready to be multiplied many more times."""
        return self

    def pair(self) -> tuple[Real, Real]:
        return self.plane(), self.constant(0.0)

    @classmethod
    def from_pair(cls, mantissa: Real, exponent: Real) -> Self:
        return cls.of(mantissa)


class Scaled(Weight):
    ZERO, ONE = (0.0,), (1.0,)
    ROOM = 1e-50, 1e3

    def __add__(self, other: Self) -> Self:
        return self.of(self.plane() + other.plane())

    def __mul__(self, other: Self) -> Self:
        return self.of(self.plane() * other.plane())

    def reciprocal(self) -> Self:
        return self.of(where(self.plane() > 1e-300, self.constant(1.0) / self.plane(), 0.0))

    def lasting(self) -> Weight:
        return Wide.from_pair(*self.pair())

    @classmethod
    def from_pair(cls, mantissa: Real, exponent: Real) -> Self:
        return cls.of(mantissa * power_of_two(exponent))

    @classmethod
    def from_log(cls, log: Real) -> Self:
        """exp(log). Where that underflows the answer is -0.0, which the guard can tell from a true zero."""
        lost = where(log > -math.inf, log.constant(-0.0), 0.0)
        return where(log > LEAST_LOG, cls.of(moderate_exp(log)), lost)


class Wide(Weight):
    """mantissa * 2 ** exponent. The exponent is a float too, and is minus infinity for zero.

    A step moves a mantissa by a few bits at most, so a recursion need only make it `tidy` now and then.
    """

    planes = 2
    ZERO, ONE = (0.0, -math.inf), (1.0, 0.0)
    ROOM = -1e6, 1e6

    def __add__(self, other: Self) -> Self:
        top = maximum(self.plane(1), other.plane(1))
        if self.width == 1:  # both terms go in one vector, whose bits can be shifted where they are
            mantissas, exponents = (self.plane(index).beside(other.plane(index)) for index in range(2))
            first, second = (mantissas * power_of_two(exponents - top)).halves()
        else:
            first, second = (term.plane() * power_of_two(term.plane(1) - top) for term in (self, other))
        return self.of(first + second, top)

    def __mul__(self, other: Self) -> Self:
        return self.of(self.plane() * other.plane(), self.plane(1) + other.plane(1))

    def reciprocal(self) -> Self:
        return where(possible(self), self.of(self.constant(1.0) / self.plane(), self.plane(1) * -1.0), zero(self))

    def plain(self) -> Real:
        return Scaled.from_pair(*self.tidy().pair()).plane()

    def lasting(self) -> Weight:
        return self.tidy()

    def rough(self) -> Weight:
        return Best.of(self.plane(1))

    def log(self) -> Real:
        return where(possible(self), split_log(*self.tidy().pair()), -math.inf)

    def tidy(self) -> Self:
        return self.from_pair(*self.pair())

    def pair(self) -> tuple[Real, Real]:
        return self.plane(), self.plane(1)

    @classmethod
    def from_pair(cls, mantissa: Real, exponent: Real) -> Self:
        reduced, more = split(mantissa)
        number = cls.of(reduced, exponent + more)
        return where(mantissa > 0.0, number, zero(number))

    @classmethod
    def from_log(cls, log: Real) -> Self:
        mantissa, exponent = split_exp(log)
        # A log beyond 1e15 has no fractional digits, and the series may return anything for it.
        number = cls.of(where(log > -1e15, mantissa, 1.0), exponent)
        return where(exponent > -math.inf, number, zero(number))


class Best(Weight):
    ZERO, ONE = (-math.inf,), (0.0,)
    ROOM = -60.0, 60.0  # sums of this size round by under 4e-15

    def __add__(self, other: Self) -> Self:
        return self.of(maximum(self.plane(), other.plane()))

    def __mul__(self, other: Self) -> Self:
        return self.of(plus(self.plane(), other.plane()))

    def reciprocal(self) -> Self:
        return where(possible(self), self.of(self.plane() * -1.0), zero(self))

    def log(self) -> Real:
        return self.plane()


def in_arithmetic(probabilities: Floats, kind: type[Weight], logs: Floats | None = None) -> Floats:
    """As kernels read them. `logs` are given where some are too small for a float, and are then `FAINT`."""
    if kind is Wide:
        mantissa, exponent = np.frexp(probabilities)
        if logs is not None:
            faint = (probabilities > 0) & (probabilities <= FAINT)
            exponent = np.where(faint, np.ceil(logs / np.log(2)), exponent)
            mantissa[faint] = np.exp(logs[faint] - exponent[faint] * np.log(2))
        return np.stack([mantissa, np.where(mantissa > 0, exponent, -np.inf)], axis=-1)
    if kind is Best:
        return log(probabilities) if logs is None else logs
    return np.ascontiguousarray(probabilities)


@inline
def zero[W: Weight](like: W) -> W:
    return like.of(*map(like.constant, like.ZERO))


@inline
def one[W: Weight](like: W) -> W:
    return like.of(*map(like.constant, like.ONE))


@inline
def possible(weight: Weight) -> Mask:
    return weight.plane() > weight.ZERO[0]


@inline
def underflowed(weight: Weight) -> Mask:
    """The lanes that hold the -0.0 of `Scaled.from_log`."""
    return weight.plane().on_bits("lshr", 63).on_bits("shl", 52) > 0.0


@inline
def reciprocal[W: Weight](weight: W) -> W:
    """1 / weight, or zero where the weight is zero."""
    return weight.reciprocal()


@inline
def plain(weight: Weight) -> Real:
    return weight.plain()


@inline
def logarithm(weight: Weight) -> Real:
    return weight.log()


@inline
def lasting(weight: Weight) -> Weight:
    return weight.lasting()


@inline
def tidy[W: Weight](weight: W) -> W:
    return weight.tidy()


@inline
def rough(weight: Weight) -> Weight:
    return weight.rough()


@inline
def room(like: Weight) -> tuple[Real, Real]:
    return like.constant(like.ROOM[0]), like.constant(like.ROOM[1])


@inline
def to_pair(weight: Weight) -> tuple[Real, Real]:
    return weight.pair()


@inline
def from_pair[W: Weight](like: W, mantissa: Real, exponent: Real) -> W:
    return like.from_pair(mantissa, exponent)


@inline
def from_plain[W: Weight](like: W, number: Real) -> W:
    return like.from_pair(number, number.constant(0.0))


@inline
def from_log[W: (Scaled, Wide)](like: W, log: Real) -> W:
    return like.from_log(log)


@inline
def from_moderate_log[W: (Scaled, Wide)](like: W, log: Real) -> W:
    """The same with less work, where no lane is below `LEAST_LOG`."""
    return like.of(*split_exp(log)) if isinstance(like, Wide) else like.of(moderate_exp(log))


@inline
def as_scaled(like: Weight) -> Scaled:
    """A scaled weight with as many lanes."""
    return Scaled.of(like.plane())


@inline
def can_underflow(like: Weight) -> bool:
    return isinstance(like, Scaled)


@inline
def is_wide(like: Weight) -> bool:
    return isinstance(like, Wide)


@inline
def is_best(like: Weight) -> bool:
    return isinstance(like, Best)
