"""The fast kernels agree with the plain ones, however the work is cut."""

import numpy as np
import pytest
import witness
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from support import assert_agrees, rows, symbol_logs

import markova as mk
from markova.inference import passes
from markova.inference.cutting import Plan


def chain(kind, states, rng):
    dense, cycle = rows(rng, states, states), np.roll(np.eye(states), 1, axis=1)
    weights = {
        "dense": dense,
        "sticky": np.eye(states) + 1e-4 * dense,
        "sparse": rows(rng, states, states, 0.9) + cycle,
        "banded": dense * mk.banded(states, 1 + states // 20),
        "periodic": cycle,
        "left to right": np.eye(states) + 1e-3 * np.eye(states, k=1),
        "two classes": dense * (np.arange(states)[:, None] % 2 == np.arange(states) % 2),
    }[kind]
    return weights / weights.sum(axis=1, keepdims=True)


KINDS = ["dense", "sticky", "sparse", "banded", "periodic", "left to right", "two classes"]


def symbol_model(kind, states, rng, **more):
    emission = mk.Categorical(rows(rng, states, 5))
    return mk.HMM(initial=rows(rng, 1, states)[0], transition=chain(kind, states, rng), emission=emission, **more)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("states", [1, 2, 3, 5, 8, 9, 17, 33, 70])
def test_sizes_that_fill_no_lane_or_tile(kind, states, rng):
    model = symbol_model(kind, states, rng)
    for lengths in ([60_001 // states], [1, 31, 32, 33, 511, 513], rng.integers(1, 70, 37)):
        sequences = [model.sample(n, rng=rng).observations for n in lengths]
        assert_agrees(model, sequences, symbol_logs(model, sequences))


@given(
    st.integers(0, 2**32),
    st.sampled_from(KINDS),
    st.integers(2, 7),
    st.integers(8, 90),
    st.sampled_from([0, 1, 2, 1000]),
)
def test_any_cuts_give_the_same_answer(seed, kind, states, most, overlap):
    """Overlaps that are far too short make seams fail, in both directions and in every arithmetic."""
    rng = np.random.default_rng(seed)
    scale, final = rng.choice([0.3, 3, 300]), [0] if seed % 3 == 0 else None
    model = mk.HMM(
        initial=rows(rng, 1, states, 0.3)[0],
        transition=chain(kind, states, rng),
        emission=mk.Precomputed(),
        final=final,
    )
    logs = [
        -rng.exponential(scale, (n, states)) * (rng.random((n, 1)) < 0.8)
        for n in rng.integers(1, 700, rng.integers(1, 5))
    ]
    if seed % 7 == 0:
        logs[-1][len(logs[-1]) // 2] = -np.inf
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "plan", lambda *_: Plan(most, min(overlap, most // 2 - 2)))
        assert_agrees(model, logs, logs)


@pytest.mark.parametrize("kind", ["periodic", "left to right", "two classes"])
@pytest.mark.parametrize("stop", [None, 1e-4, 1e-290])
@pytest.mark.parametrize("lengths", [[30_000], [21_000, 5, 9_001, 300], [3_000] * 5])
def test_a_chain_that_never_forgets_is_right_from_both_ends(kind, stop, lengths, rng):
    """The data fits no path well, so the past and the future disagree by far more than a float can hold."""
    stops = None if stop is None else np.array([1e-3, stop, stop, 1e-3, stop])
    moves, means = chain(kind, 5, rng) * (1 if stops is None else 1 - stops[:, None]), rng.normal(0, 2, 5)
    model = mk.HMM(initial=rows(rng, 1, 5)[0], transition=moves, stop=stops, emission=mk.Gaussian(means, 1.0))
    sequences = [rng.normal(rng.choice(means, 7)[np.sort(rng.integers(7, size=n))]) for n in lengths]
    assert_agrees(model, sequences, [stats.norm.logpdf(x[:, None], means) for x in sequences])


@pytest.mark.parametrize("step", [7_000, 31_000, 59_999])
def test_halves_that_are_possible_only_apart(step):
    emission = mk.Categorical([[0.5, 0.5, 0], [0.5, 0, 0.5]])
    model = mk.HMM(initial=[0.5, 0.5], transition=[[0.999, 0.001], [0, 1]], emission=emission)
    x = np.zeros(60_000, int)
    x[[100, step]] = 2, 1
    assert model.log_likelihood(x) == -np.inf
    for query in (model.smooth, model.expected_transitions, lambda x: model.sample_paths(x, 1), model.pseudo_residuals):
        with pytest.raises(mk.ImpossibleSequenceError) as caught:
            query(x)
        assert caught.value.step == step


def test_long_missing_runs_on_either_side_of_cuts(rng):
    model = symbol_model("sticky", 3, rng)
    x = model.sample(300_000, rng=rng).observations.astype(float)
    for start in rng.integers(len(x), size=8):
        x[start : start + 15_000] = np.nan
    assert_agrees(model, [x], symbol_logs(model, [x]))


@pytest.mark.parametrize("kind", ["dense", "left to right"])
def test_the_first_impossible_step_is_named_in_a_long_sequence(kind, rng):
    model = symbol_model(kind, 2, rng).replace(emission=mk.Categorical([[0.5, 0.5, 0], [0.1, 0.9, 0]]))
    x = rng.integers(2, size=200_000)
    x[[123_456, 150_000]] = 2
    for query in (model.filter, model.smooth, model.decode):
        with pytest.raises(mk.ImpossibleSequenceError) as caught:
            query(x, lengths=[100, 199_900])
        assert (caught.value.sequence, caught.value.step) == (1, 123_356)


@pytest.mark.parametrize("kind", KINDS)
def test_results_are_the_same_for_any_number_of_threads(kind, rng):
    emission = mk.Gaussian(mean=np.arange(6), sd=1.0)
    model = symbol_model(kind, 6, rng).replace(emission=emission)
    x, lengths = model.sample(150_000, rng=rng).observations, [100_000, *[50] * 1000]
    answers = []
    for count in (1, 2, 7):
        with mk.threads(count):
            learnt = mk.fit(x, start=model, lengths=lengths, max_iterations=2)
            found = [query(x, lengths=lengths) for query in (model.log_likelihood, model.filter, model.smooth)]
            answers.append([*found, model.decode(x, lengths=lengths).indices, *learnt.model.parameters().values()])
    for first, *others in zip(*answers, strict=True):
        for other in others:
            assert_array_equal(first, other)
    pieces = np.split(x, np.cumsum(lengths)[:-1])[:40]
    assert_agrees(model, pieces, [stats.norm.logpdf(piece[:, None], emission.mean) for piece in pieces])


def test_a_sparse_chain_needs_no_square_array(rng):
    states = 30_000
    moves = sparse.diags_array([np.full(states, 0.5), np.full(states - 1, 0.5), [0.5]], offsets=[0, 1, 1 - states])
    model = mk.HMM(initial={0: 1}, transition=moves, emission=mk.Poisson(np.full(states, 2.0)))
    x = rng.poisson(2.0, 40)
    assert model.log_likelihood(x) == pytest.approx(stats.poisson.logpmf(x, 2.0).sum(), rel=1e-12)
    assert model.smooth(x)[-1, :40] == pytest.approx(stats.binom.pmf(range(40), 39, 0.5))
    assert "dense" not in vars(model._parts.matrix)


@given(st.integers(0, 2**32), st.sampled_from(KINDS), st.integers(2, 9), st.sampled_from([1, 11]), st.booleans())
def test_small_probabilities_keep_their_digits_between_normalisings(seed, kind, states, count, cuts):
    """Weights sink at many rates, through moves as faint as a float allows, and then come back."""
    rng = np.random.default_rng(seed)
    faintness = 10 ** -rng.uniform(0, rng.choice([1, 100, 300]), (states, states))
    moves = chain(kind, states, rng) * np.where(np.eye(states), 1, faintness)
    moves /= moves.sum(axis=1, keepdims=True)
    model = mk.HMM(initial=rows(rng, 1, states, 0.3)[0], transition=moves, emission=mk.Precomputed())
    logs = []
    for n in rng.integers(1, 400, count):
        rates = rng.exponential(rng.choice([0.1, 2, 40]), (4, states))[np.sort(rng.integers(4, size=n))]
        logs.append(np.where(rng.random((n, states)) < rng.choice([0, 0.002]), -np.inf, -rng.exponential(rates)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "plan", lambda *_: Plan(50 if cuts else 400, 20 * (seed % 2)))
        assert_agrees(model, logs, logs)
        if model.log_likelihood(logs) > -np.inf:
            for found, own in zip(model.smooth(logs), logs, strict=True):
                plain = witness.forward_backward(model.initial, model.transition, own, np.ones(states))
                assert_allclose(found, plain.smoothed, rtol=1e-8, atol=1e-24)
                assert_allclose(found.sum(axis=1), 1, rtol=4e-15)
                assert found.max() <= 1
