"""Pieces of a chain that never forgets start from guesses, which are good enough that no seam needs mending."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_agrees, rows, symbol_logs

import markova as mk
from markova.inference import passes
from markova.inference.cutting import Plan
from markova.transitions.matrix import Matrix
from markova.transitions.reach import reach_of


def split_chain(kind, states, rng):
    number, dense = np.arange(states), rows(rng, states, states)
    weights = {
        "left to right": np.eye(states) + 1e-4 * np.eye(states, k=1),
        "classes": dense * (number[:, None] % 2 == number % 2),
        "phases": dense * ((number[:, None] + 1) % min(states, 3) == number % min(states, 3)),
        "absorbing": dense * np.where(number == 0, 1e-4, 1) * ((number[:, None] > 0) | (number == 0)),
    }[kind]
    return weights / weights.sum(axis=1, keepdims=True)


KINDS = ["left to right", "classes", "phases", "absorbing"]


@given(st.integers(0, 2**32), st.sampled_from(KINDS), st.sampled_from([2, 3, 4, 5, 7, 8, 12, 29]), st.integers(8, 400))
def test_any_pieces_in_order_give_the_same_answer(seed, kind, states, most):
    rng = np.random.default_rng(seed)
    model = mk.HMM(
        initial=rows(rng, 1, states, 0.3)[0], transition=split_chain(kind, states, rng), emission=mk.Precomputed()
    )
    logs = [-rng.exponential(rng.choice([0.1, 3, 300]), (n, states)) for n in rng.integers(1, 1500, rng.integers(1, 4))]
    for own in logs:
        own[rng.random(own.shape) < rng.choice([0, 0, 0.003])] = -np.inf
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "plan", lambda *_: Plan(most))
        assert_agrees(model, logs, logs)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("states", [2, 3, 4, 5, 6, 9])
def test_the_guesses_need_no_mending(kind, states, rng, monkeypatch):
    emission = mk.Categorical(rows(rng, states, 5))
    model = mk.HMM(initial=rows(rng, 1, states)[0], transition=split_chain(kind, states, rng), emission=emission)
    x, mended, usual = model.sample(60_001, rng=rng).observations, [], passes.mend

    def mend(*arguments, **options):
        which = usual(*arguments, **options)
        mended.extend([] if options["back"] and options["best"] else which)
        return which

    monkeypatch.setattr(passes, "mend", mend)
    assert_agrees(model, [x], symbol_logs(model, [x]))
    assert mended == []


@pytest.mark.parametrize("kind", ["classes", "phases"])
@pytest.mark.parametrize("lengths", [[3000], [70] * 20])
def test_large_blocks_keep_weights_that_are_far_apart(kind, lengths, rng):
    model = mk.HMM(initial=np.ones(29) / 29, transition=split_chain(kind, 29, rng), emission=mk.Precomputed())
    logs = [-rng.exponential(3000, (n, 29)) for n in lengths]
    assert_agrees(model, logs, logs)


def test_a_best_path_in_strides_names_the_impossible_step_within_a_gap(rng):
    emission = mk.Categorical(np.column_stack([rows(rng, 9, 2), np.zeros(9)]))
    model = mk.HMM(initial=np.ones(9) / 9, transition=split_chain("absorbing", 9, rng), emission=emission)
    for step in (70_001, 70_002, 70_003):
        x = rng.integers(2, size=200_000)
        x[step] = 2
        with pytest.raises(mk.ImpossibleSequenceError, match=f"step {step} "):
            model.decode(x)


@given(st.integers(0, 2**32), st.integers(1, 9), st.integers(200, 260))
def test_classes_follow_the_powers_of_the_matrix(seed, states, steps):
    rng = np.random.default_rng(seed)
    allowed = np.eye(states, dtype=bool)[rng.permutation(states)] | (rng.random((states, states)) < 0.05)
    reach, power = reach_of(Matrix.from_dense(allowed * 1.0)), np.linalg.matrix_power(allowed, steps)
    assert reach.is_split == (not power.all())
    if reach.classes:
        assert ((reach.classes_after(steps)[:, None] == reach.classes[0]) == power).all()
