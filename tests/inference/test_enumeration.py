"""On small random models with zeros in them, every query agrees with a sum over all paths."""

import collections

import numpy as np
import pytest
import witness
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import ending_of, rows, symbol_logs

import markova as mk


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    states, steps, zeros = draw(st.integers(1, 4)), draw(st.integers(1, 5)), draw(st.sampled_from([0, 0.2, 0.5]))
    kind, moves = draw(st.sampled_from(["initial", "state0", "final", "stop"])), rows(rng, states, states, zeros)
    parts = {"state0" if kind == "state0" else "initial": rows(rng, 1, states, zeros)[0], "transition": moves}
    if kind == "final":
        parts["final"] = rng.integers(states, size=2).tolist()
    if kind == "stop":
        parts["stop"] = rows(rng, 1, states, zeros)[0] / 2
        parts["transition"] = moves * (1 - parts["stop"][:, None])
    model = mk.HMM(emission=mk.Categorical(rows(rng, states, 3, zeros)), **parts)
    x = np.where(rng.random(steps) < 0.15, np.nan, rng.integers(3, size=steps))
    initial = parts["state0"] @ moves if kind == "state0" else parts["initial"]
    return model, x, (initial, parts["transition"], symbol_logs(model, [x])[0], ending_of(model))


def marginal(joint, shape, *steps):
    table = np.zeros(shape)
    for path, p in joint.items():
        table[tuple(path[t] for t in steps)] += p
    return table / table.sum()


@settings(max_examples=400)
@given(problems())
def test_every_query(problem):
    model, x, parts = problem
    joint, k, steps = witness.brute_force(*parts), model.n_states, range(len(x))
    total, plain, every = sum(joint.values()), witness.forward_backward(*parts), model.enumerate_paths(x)
    assert_allclose(np.exp([model.log_likelihood(x), plain.log_likelihood]), total, rtol=1e-12)
    assert_allclose(every.total_probability, total, rtol=1e-12)
    assert len(every) == len(joint)
    if total == 0:
        for query in (model.smooth, model.pairwise, model.decode, lambda x: model.best_paths(x, 2)):
            with pytest.raises(mk.ImpossibleSequenceError):
                query(x)
        return

    smoothed = [marginal(joint, k, t) for t in steps]
    for found in (model.smooth(x), plain.smoothed, every.marginals):
        assert_allclose(found, smoothed, atol=1e-12)
    filtered = [marginal(witness.brute_force(*parts[:2], parts[2][: t + 1], np.ones(k)), k, t) for t in steps]
    stream = model.stream()
    for found in (model.filter(x), plain.filtered, [stream.update(value) for value in x]):
        assert_allclose(found, filtered, atol=1e-12)
    pairs = np.reshape([marginal(joint, (k, k), t, t + 1) for t in steps[:-1]], (-1, k, k))
    assert_allclose(model.pairwise(x), pairs, atol=1e-12)
    for found in (model.expected_transitions(x), plain.transitions):
        assert_allclose(found, pairs.sum(axis=0), atol=1e-12)

    ranked = sorted((p for p in joint.values() if p), reverse=True)[:12]
    best = model.best_paths(x, 12)
    assert model.best_paths(x, 0) == []
    assert len({tuple(path.indices) for path in best}) == len(ranked)
    for paths in (best, every[: len(ranked)], [model.decode(x)]):
        assert_allclose([joint[tuple(path.indices)] for path in paths], ranked[: len(paths)], rtol=1e-11)
        assert_allclose([np.exp(path.log_probability) for path in paths], ranked[: len(paths)], rtol=1e-11)
    assert model.decode(x).states == best[0].states == every[0].states
    assert_allclose(joint[tuple(witness.viterbi(*parts))], ranked[0], rtol=1e-11)
    assert_allclose(np.exp(model.log_probability(x, every[-1])), min(joint.values()), rtol=1e-11)

    hits = {path: sum(smoothed[t][path[t]] for t in steps) for path, p in joint.items() if p}
    assert_allclose(hits[tuple(model.decode(x, method="posterior").indices)], max(hits.values()), rtol=1e-11)
    for path in model.sample_paths(x, 3, rng=0):
        assert_allclose(path.log_probability, np.log(joint[tuple(path.indices)]), atol=1e-11)

    ahead = witness.brute_force(*parts[:2], np.vstack([parts[2], np.zeros(k)]), np.ones(k))
    assert_allclose(model.forecast(1, after=x).state_probabilities[0], marginal(ahead, k, len(x)), atol=1e-12)


def assert_drawn_from(paths, joint):
    counts, possible = collections.Counter(map(tuple, paths)), [path for path, p in joint.items() if p]
    assert set(counts) <= set(possible)
    expected = np.array([joint[path] for path in possible]) * len(paths) / sum(joint.values())
    assert stats.chisquare([counts[path] for path in possible], expected).pvalue > 1e-4


@pytest.mark.parametrize("ending", [{}, {"final": [0, 2]}, {"stop": [0.1, 0.3, 0.0]}])
def test_random_paths_have_the_right_frequencies(ending, rng):
    moves = np.array([[0.5, 0.5, 0], [0.2, 0.3, 0.5], [0.3, 0.3, 0.4]]) * (1 - np.c_[ending.get("stop", [0, 0, 0])])
    model = mk.HMM(initial=[0.5, 0.2, 0.3], transition=moves, emission=mk.Categorical(rows(rng, 3, 2)), **ending)
    x, chain = np.array([0, 1, 1]), (model.initial, moves)
    posterior = witness.brute_force(*chain, symbol_logs(model, [x])[0], ending_of(model))
    assert_drawn_from([path.indices for path in model.sample_paths(x, 10_000, rng=rng)], posterior)
    prior = witness.brute_force(*chain, np.zeros((3, 3)), ending_of(model))
    assert_drawn_from([model.sample(3, rng=rng).indices for _ in range(2000)], prior)


def test_a_chain_that_stops_draws_its_own_length(rng):
    model = mk.HMM(initial=[1, 0], transition=[[0.9, 0.1], [0, 0.95]], stop=[0, 0.05], emission=mk.Poisson([1, 9]))
    paths = [model.sample(rng=rng).indices for _ in range(2000)]
    assert {path[-1] for path in paths} == {1}
    assert np.mean([len(path) for path in paths]) == pytest.approx(10 + 20, abs=2)


def test_ties_go_to_the_lowest_state_from_the_end():
    model = mk.HMM(initial=[0.5, 0.5], transition=[[0, 1], [1, 0]], emission=mk.Poisson([2, 2]))
    assert model.decode([1, 1]).states == model.enumerate_paths([1, 1])[0].states == [1, 0]


def test_too_many_paths_are_refused():
    model = mk.HMM(initial=[0.5, 0.5], transition=[[0.5, 0.5]] * 2, emission=mk.Poisson([1, 2]))
    with pytest.raises(mk.MarkovaError, match=r"2\^100000 paths.*best_paths"):
        model.enumerate_paths(np.ones(100_000))
