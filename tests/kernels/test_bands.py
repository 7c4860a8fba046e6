"""A lone piece of a banded chain takes its steps a diagonal at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_agrees, rows

import markova as mk
from markova.inference import passes
from markova.inference.cutting import Plan
from markova.kernels.rings import Best, Wide

SHIFTS = [(0, 1), (0, 1, 2), (-1, 0), (-1, 0, 1), (0, 4), (-4, -3, 0, 3), (1,)]


def banded(shifts, states, rng):
    weights = sum(np.eye(states, k=shift) for shift in shifts) * rng.choice([1, 1e-4, 1e-200], (states, states))
    weights += np.diag(weights.sum(axis=1) == 0)
    transition = weights / weights.sum(axis=1, keepdims=True)
    return mk.HMM(initial=rows(rng, 1, states, 0.5)[0], transition=transition, emission=mk.Precomputed())


@given(st.integers(0, 2**32), st.sampled_from(SHIFTS), st.integers(4, 35), st.sampled_from([40, 300, 2000]))
def test_diagonals_agree_with_the_witness(seed, shifts, states, most):
    rng = np.random.default_rng(seed)
    logs = -rng.exponential(rng.choice([0.1, 3, 300, 1e4]), (rng.integers(1, 1300), states))
    logs[rng.random(logs.shape) < rng.choice([0, 0, 0.003])] = -np.inf
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "plan", lambda *_: Plan(most))
        assert_agrees(banded(shifts, states, rng), [logs], [logs])


@pytest.mark.parametrize("shifts", SHIFTS)
def test_those_chains_do_have_diagonals(shifts, rng):
    chain = banded(shifts, 20, rng)._parts.chain
    assert all(chain.moves(kind, 1).along for kind in (Wide, Best))
