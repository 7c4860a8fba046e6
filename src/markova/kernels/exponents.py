"""Exponentials and logarithms of vectors, with the mantissa and the exponent kept apart."""

import math
from functools import cache

from numpy.polynomial import Chebyshev, Polynomial

from markova.kernels.simd import Real, maximum, where

#: The exponential of anything above this is a normal float.
LEAST_LOG = -708.0
_LOG2_E = 1 / math.log(2)
# ln 2 in two parts, so that an integer times the first is exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_INTEGER_BITS = 2.0**52  # adding this leaves a small integer in a float's lowest bits


def _polynomial(x: Real, coefficients: list[float]) -> Real:
    """The higher terms go in two chains, odd and even, as one alone would leave the CPU waiting."""
    square, chains = x * x, [x.constant(coefficient) for coefficient in coefficients[-2:]]
    for coefficient in reversed(coefficients[1:-2]):
        chains = [chains[1] * square + coefficient, chains[0]]
    return (chains[1] * x + chains[0]) * x + coefficients[0]


def power_of_two(exponent: Real) -> Real:
    """2 ** exponent for whole exponents up to 1023; 0 below the normal floats and for NaN."""
    return (maximum(exponent, -1023.0) + (1023.0 + _INTEGER_BITS)).on_bits("shl", 52)


def split(positive: Real) -> tuple[Real, Real]:
    """A mantissa in [1, 2) and a whole exponent, for normal positive floats."""
    mantissa = positive.on_bits("and_", 2**52 - 1).on_bits("or_", 1023 << 52)
    return mantissa, positive.on_bits("lshr", 52).on_bits("or_", (1023 + 52) << 52) - (1023.0 + _INTEGER_BITS)


@cache
def _power_series() -> list[float]:
    """2 ** x between -1/2 and 1/2, to well within one rounding: Taylor's series, less its high Chebyshev terms."""
    series = Polynomial([math.log(2) ** n / math.factorial(n) for n in range(1, 16)])
    excess = series.convert(domain=[-0.5, 0.5], kind=Chebyshev)
    excess.coef[:11] = 0.0
    return [1.0, *(series - excess.convert(kind=Polynomial)).coef[:11].tolist()]


def split_exp(x: Real) -> tuple[Real, Real]:
    """exp(x) as a mantissa and a whole exponent of two."""
    exponent = (x * _LOG2_E).rounded()
    return _mantissa(x, exponent * -1.0), exponent


def moderate_exp(x: Real) -> Real:
    """exp(x), for x from `LEAST_LOG` to its opposite. The exponent is rounded by a sum, and added to the bits."""
    bias = x.constant(1.5 * _INTEGER_BITS)
    biased = x.times_plus(x.constant(_LOG2_E), bias)
    return _mantissa(x, bias - biased).on_bits("add", biased.on_bits("shl", 52))


def _mantissa(x: Real, doublings: Real) -> Real:
    return _polynomial(x.times_plus(x.constant(_LOG2_E), doublings), _power_series())


def split_log(mantissa: Real, exponent: Real) -> Real:
    """log(mantissa * 2 ** exponent) for a mantissa in [1, 2), by the series of 2 atanh((m - 1) / (m + 1))."""
    high = mantissa > math.sqrt(2)
    mantissa, exponent = where(high, mantissa * 0.5, mantissa), where(high, exponent + 1.0, exponent)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    return exponent * _LN2_HIGH + (exponent * _LN2_LOW + z * _polynomial(z * z, [2 / n for n in range(1, 23, 2)]))
