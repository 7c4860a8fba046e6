"""Updates, constraints, labels and weights."""

import gc
import weakref

import numpy as np
import pytest
import witness
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import rows, symbol_logs, two_regimes

import markova as mk
from markova.learning.coordinates import ModelCoordinates
from markova.learning.design import Models
from markova.learning.evaluation import evaluate
from markova.learning.request import Request
from markova.learning.setup import set_up


def normalised(counts):
    return counts / counts.sum(axis=-1, keepdims=True)


def random_model(kind, rng):
    moves = normalised(rows(rng, 3, 3, 0.3) + np.roll(np.eye(3), 1, axis=1))
    parts = {
        "stationary": {"initial": "stationary"},
        "state0": {"state0": rows(rng, 1, 3)[0]},
        "final": {"initial": rows(rng, 1, 3)[0], "final": [0, 1]},
        "stop": {"initial": rows(rng, 1, 3)[0], "stop": [0.1] * 3, "transition": moves * 0.9},
    }[kind]
    return mk.HMM(**{"transition": moves, "emission": mk.Categorical(rows(rng, 3, 4))} | parts)


KINDS = st.sampled_from(["stationary", "state0", "final", "stop"])


def test_one_update_counts_the_move_from_state0(rng):
    model = random_model("state0", rng)
    x = model.sample(40, rng=rng).observations
    logs = np.vstack([np.zeros(3), *symbol_logs(model, [x])])  # time 0 is a step with nothing observed
    plain = witness.forward_backward(model.state0, model.transition, logs, np.ones(3))
    learnt = mk.fit(x, start=model, method="em", max_iterations=1).model
    assert_allclose(learnt.state0, plain.smoothed[0], atol=1e-13)
    assert_allclose(learnt.transition, normalised(plain.transitions), atol=1e-13)
    assert_allclose(learnt.emission.probabilities, normalised(plain.smoothed[1:].T @ np.eye(4)[x]), atol=1e-13)


@settings(max_examples=40)
@given(st.integers(0, 2**32), KINDS)
def test_em_rises_at_every_step_and_keeps_zeros(seed, kind):
    rng = np.random.default_rng(seed)
    model, data = random_model(kind, rng), [rng.integers(4, size=n) for n in (30, 1, 12)]
    fit = mk.fit(data, start=model, method="em", max_iterations=12, tolerance=0)
    assert len(fit.history) == 13
    assert (np.diff(fit.history) > -1e-10).all()
    assert_allclose(fit.history[[0, -1]], [model.log_likelihood(data), fit.model.log_likelihood(data)], rtol=1e-12)
    assert not fit.model.transition[model.transition == 0].any()


@settings(max_examples=30)
@given(st.integers(0, 2**32), KINDS)
def test_the_gradient_and_models_side_by_side(seed, kind):
    rng = np.random.default_rng(seed)
    data, labels = [rng.integers(4, size=n) for n in (30, 2, 12)], [[None] * 29 + [0], [None] * 2, [None] * 12]
    setup = set_up(data, Request(start=random_model(kind, rng), smoothing=0.5), labels, [1, 3, 0.5], {})
    design, training = setup.design, setup.training
    coordinates = ModelCoordinates(design, evaluate(design, design.first, training))
    z, steps = rng.normal(0, 0.05, coordinates.size), 1e-5 * np.eye(coordinates.size)
    nearby = [coordinates.models_at(point) for point in (z, *(z + steps), *(z - steps))]
    alone, together = (
        [evaluate(design, models, training) for models in nearby],
        evaluate(design, Models.join(nearby), training),
    )
    for name in ("objective", "move_counts", "start_counts"):
        assert_allclose(getattr(together, name), [getattr(one, name)[0] for one in alone], rtol=1e-9, atol=1e-10)
    above, below = np.reshape([one.objective[0] for one in alone[1:]], (2, -1))
    assert_allclose(coordinates.gradient(z, alone[0]), (above - below) / 2e-5, rtol=1e-4, atol=1e-6)


def test_a_start_far_from_the_data_keeps_the_variance(rng):
    x = 1e9 + rng.normal(size=500)
    start = mk.HMM(initial=[1], transition=[[1]], emission=mk.Gaussian([0], [1e9]))
    assert mk.fit(x, start=start, max_iterations=1).model.emission.sd[0] == pytest.approx(x.std(), rel=1e-9)


@pytest.mark.parametrize("initial", ["free", "stationary"])
@pytest.mark.parametrize(
    "fixed",
    [
        ["transition"],
        ["emission"],
        {"emission.mean": [0.5, None]},
        {"emission.sd": [None, 2.0]},
        {"transition": [[0.7, None], [None, None]]},
    ],
)
def test_fixed_values_hold_and_both_methods_agree(fixed, initial, rng):
    x, start = two_regimes().sample(400, rng=rng).observations, two_regimes((-1, 2), (2, 2))
    em, direct = (mk.fit(x, start=start, initial=initial, fixed=fixed, method=method) for method in ("em", "direct"))
    assert em.log_likelihood == pytest.approx(direct.log_likelihood, abs=1e-5)
    assert em.log_likelihood > em.history[0] + 0.01
    wanted = (
        fixed if isinstance(fixed, dict) else {n: v for n, v in start.parameters().items() if n.startswith(fixed[0])}
    )
    for name, values in wanted.items():
        values = np.array(values, float)
        for fit in (em, direct):
            assert_array_equal(fit.model.parameters()[name][values == values], values[values == values])


def test_constraints_from_nothing(rng):
    truth = mk.HMM(
        initial=[1, 0, 0], transition=[[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]], emission=mk.Poisson([9, 0, 4])
    )
    data = [truth.sample(50, rng=rng).observations for _ in range(20)]
    for mask, free in ((mk.left_to_right(3), 6), (mk.banded(3), 8)):
        fit = mk.fit(data, emission=mk.Poisson(), transition=mask, fixed={"emission.rate": [None, 0, None]}, rng=0)
        assert not fit.model.transition[~mask].any()
        assert (fit.model.emission.rate[1], fit.n_parameters) == (0, free)
        assert fit.log_likelihood > truth.log_likelihood(data)


@pytest.mark.parametrize(("covariance", "count"), [(None, 12), ("tied", 9), ("diagonal", 10), ("spherical", 8)])
def test_forms_of_covariance(covariance, count, rng):
    truth = two_regimes([[0, 0], [3, 3]], [1, 1])
    x = truth.sample(500, rng=rng).observations
    fit = mk.fit(x, 2, mk.Gaussian(covariance=covariance), rng=0)
    assert fit.n_parameters == count
    assert 0 < fit.log_likelihood - truth.log_likelihood(x) < 20
    assert covariance != "tied" or np.array_equal(*fit.model.emission.covariance)


def test_complete_labels_are_counted():
    words, tags = [["a", "b", "b"], ["b", "c"]], [["X", "Y", "Y"], ["Y", "X"]]
    model = mk.fit(words, labels=tags, emission=mk.Categorical(smoothing=0.5), smoothing=1).model
    assert model.states == ("X", "Y")
    assert_allclose(model.transition, normalised(np.array([[0, 1], [1, 1]]) + 1))
    assert_allclose(model.emission.probabilities, normalised(np.array([[1, 0, 1], [0, 3, 0]]) + 0.5))
    with pytest.raises(mk.DataError, match=r"Unknown symbol 'new'.*pool"):
        model.decode(["b", "new"])
    pooled = mk.fit(words, labels=tags, emission=mk.Categorical(unknown="pool")).model
    assert_allclose(pooled.emission.probabilities, [[0.25, 0, 0.25, 0.5], [0, 1, 0, 0]])
    assert pooled.decode(["b", "new"]).states == ["Y", "X"]


def test_a_few_labels_name_the_states(rng):
    drawn = two_regimes().replace(states=["z", "a"]).sample(600, rng=rng)
    labels = [state if t % 40 == 0 else None for t, state in enumerate(drawn.states)]
    model = mk.fit(drawn.observations, labels=labels, emission=mk.Gaussian(), rng=0).model
    assert model.states == ("a", "z")
    assert_allclose(model.emission.mean, [3, 0], atol=0.3)


def test_a_weight_is_a_repeat(rng):
    data, start = [two_regimes().sample(n, rng=rng).observations for n in (60, 40, 50)], two_regimes((1, 2))
    weighted, repeated = mk.fit(data, start=start, weights=[3, 0, 1]), mk.fit([data[0]] * 3 + data[2:], start=start)
    assert weighted.bic == pytest.approx(repeated.bic, abs=1e-6)
    assert_allclose(weighted.standard_errors()["emission.mean"], repeated.standard_errors()["emission.mean"], rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": None}, "give states=3"),
        ({"emission": None}, "needs a family"),
        ({"emission": mk.Poisson}, "with the brackets"),
        ({"method": "newton"}, "method must be"),
        ({"fixed": ["transition"]}, "no value to keep"),
        ({"fixed": {"emission.rates": [1, None]}}, "Did you mean 'emission.rate'"),
        ({"fixed": {"emission.rate": [-1, None]}}, "0 or more"),
        ({"fixed": {"transition": [[0.7, 0.7], [None, None]]}}, "cannot sum to 1"),
        ({"fixed": {"emission.rate": [True, False]}}, "not a mask"),
        ({"transition": mk.left_to_right(2), "initial": "stationary"}, "never visit"),
        ({"states": 3, "transition": {"a": {"b": 1}, "b": {"a": 1}}}, "names 2 states"),
        ({"weights": [1, 2]}, "each of the 1 sequences"),
        ({"labels": [0, 1]}, "a state for each step"),
        ({"transition": [[True, False], [False, False]]}, "no move from state 1"),
        ({"emission": mk.Poisson([0, 0])}, "impossible .* step 0"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(mk.MarkovaError, match=message):
        mk.fit([1, 5, 2, 7, 0], **{"states": 2, "emission": mk.Poisson()} | options)


def test_a_ridge_under_a_huge_likelihood_is_not_crossed_by_crawling():
    rng = np.random.default_rng(7)
    transition = 0.5 * np.eye(3) + 0.5 * rng.dirichlet(np.ones(3), 3)
    model = mk.HMM(initial="stationary", transition=transition, emission=mk.Categorical(rng.dirichlet(np.ones(8), 3)))
    assert mk.fit(model.sample(20_000, rng=rng).observations, start=model, weights=[500], max_iterations=900).converged


def test_a_fit_that_is_dropped_frees_its_copy_of_the_data_at_once(rng):
    model = mk.HMM(initial=[0.5, 0.5], transition=[[0.9, 0.1], [0.1, 0.9]], emission=mk.Gaussian([0, 3], [1, 1]))
    x = model.sample(500, rng=rng).observations
    gc.disable()
    try:
        copy = weakref.ref(mk.fit(x, start=model, max_iterations=2)._setup.training.samples[0].values)
        assert copy() is None
    finally:
        gc.enable()
