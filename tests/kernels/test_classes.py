"""A chain in classes or phases that never mix is answered one class at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import assert_agrees, assert_same_fit, rows

import markova as mk
from markova.inference import classes, passes


def in_classes(following, states, rng, zeros=0.0):
    """State i is in class i % len(following), which leads to the class that `following` gives."""
    own = np.arange(states) % len(following)
    weights = rng.random((states, states)) * (rng.random((states, states)) >= zeros)
    weights[:, : len(following)] += 0.1
    weights[: len(following)] += 0.1
    weights *= np.array(following)[own, None] == own
    return weights / weights.sum(axis=1, keepdims=True)


FOLLOWING = [[0, 1], [1, 0], [1, 2, 0], [0, 2, 1], [1, 2, 3, 0], [1, 0, 3, 4, 2]]


@given(st.integers(0, 2**32), st.sampled_from(FOLLOWING), st.integers(0, 9), st.sampled_from([0, 0, 0.4]))
def test_class_by_class_agrees_with_the_witness(seed, following, more, zeros):
    rng, states = np.random.default_rng(seed), len(following) + more
    initial = rows(rng, 1, states, rng.choice([0, 0.8]))[0]
    model = mk.HMM(initial=initial, transition=in_classes(following, states, rng, zeros), emission=mk.Precomputed())
    logs = [
        -rng.exponential(rng.choice([0.1, 3, 300]), (n, states)) for n in rng.integers(1, 4000, rng.choice([1, 1, 2]))
    ]
    for own in logs:
        own -= rng.choice([0, 0.5]) * rng.random(states)
        own[rng.random(own.shape) < rng.choice([0, 0, 0.001])] = -np.inf
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(classes, "_WORTH_A_PASS", 0)
        assert_agrees(model, logs, logs)


def gaussian_classes(following, rng):
    emission = mk.Gaussian(mean=rng.normal(0, 2, 12), sd=rng.uniform(0.7, 1.5, 12))
    return mk.HMM(initial=np.ones(12) / 12, transition=in_classes(following, 12, rng), emission=emission)


@pytest.mark.parametrize("following", FOLLOWING[:4])
def test_no_piece_waits_for_another_or_needs_mending(following, rng, monkeypatch):
    model, usual = gaussian_classes(following, rng), passes.mend
    xs = [model.sample(30_001, rng=rng).observations for _ in range(2)]
    with monkeypatch.context() as patch:
        patch.setattr(classes, "_WORTH_A_PASS", np.inf)
        expected = [(model.log_likelihood(x), model.smooth(x), mk.fit(x, start=model, max_iterations=2)) for x in xs]

    def mend(*arguments, **options):
        which = usual(*arguments, **options)
        assert not len(which)
        return which

    monkeypatch.setattr(passes, "mend", mend)
    monkeypatch.delattr(passes.Pass, "_run_in_order")
    for x, (log_likelihood, smoothed, fit) in zip(xs, expected, strict=True):
        assert_allclose(model.log_likelihood(x), log_likelihood, rtol=1e-13)
        assert_allclose(model.smooth(x), smoothed, atol=1e-11)
        assert_same_fit(mk.fit(x, start=model, max_iterations=2), fit)


@pytest.mark.parametrize("behind", [0, 30, 650])
def test_a_class_that_is_behind_keeps_its_probability(behind, rng):
    model = mk.HMM(initial=np.ones(8) / 8, transition=in_classes([0, 1], 8, rng), emission=mk.Precomputed())
    logs = np.zeros((30_000, 8))
    logs[:, 1::2] = -behind / len(logs)
    assert_allclose(model.log_likelihood(logs), np.log((1 + np.exp(-behind)) / 2), atol=1e-10)
    assert_allclose(model.smooth(logs)[:, 1::2].sum(axis=1), 1 / (1 + np.exp(behind)), rtol=1e-9)


def test_a_symbol_out_of_range_is_refused(rng):
    emission = mk.Categorical(rows(rng, 8, 3))
    model = mk.HMM(initial=np.ones(8) / 8, transition=in_classes([1, 0], 8, rng), emission=emission)
    x = rng.integers(3, size=50_000)
    x[40_000] = 3
    for query in (model.log_likelihood, model.smooth):
        with pytest.raises(mk.DataError, match="40000"):
            query(x)
