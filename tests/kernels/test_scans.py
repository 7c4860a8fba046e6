"""The small kernels that size up the data and the chain, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import rows

import markova as mk
from markova.data.support import REAL_NUMBERS
from markova.errors import Location
from markova.kernels import mixing
from markova.kernels.records import address, words
from markova.kernels.scans import find_not_finite


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=70), st.floats(), st.integers(0, 70))
def test_only_infinities_and_nan_are_found(numbers, other, place):
    values, found = np.array([*numbers[:place], other, *numbers[place:]]), words((0,))
    find_not_finite(address(values), len(values), address(found))
    assert found[0] == (not np.isfinite(other))


@pytest.mark.parametrize("shape", [(2**20 + 3,), (2**20 + 3, 2)])
def test_the_last_value_of_an_array_in_parts_is_checked(shape):
    values = np.full(shape, 1e308)
    assert not REAL_NUMBERS.check(values, lambda row: Location(str(row)), "it")[1]
    values.flat[-1] = np.nan
    assert REAL_NUMBERS.check(values, lambda row: Location(str(row)), "it")[1]
    values.flat[-1] = -np.inf
    with pytest.raises(mk.DataError, match=f"at {len(values) - 1}"):
        REAL_NUMBERS.check(values, lambda row: Location(str(row)), "it")


@pytest.mark.parametrize("states", [1, 2, 5, 32])
@pytest.mark.parametrize("some", [False, True])
def test_mixing_is_that_of_the_matrix_power(states, some, rng):
    matrix, room = 0.9 * np.eye(states) + 0.1 * rows(rng, states, states), np.full(2 * states**2, np.nan)
    starts = np.arange(states) % 2 == 0 if some else None
    mixing.measure_mixing(address(matrix), states, address(starts), address(room))
    power = np.linalg.matrix_power(matrix, 2**mixing.SQUARINGS)[starts if some else ...]
    assert room[0] == pytest.approx((power.min(axis=0) / power.max(axis=0)).min(), rel=1e-12)
