"""Gradients, fits and standard errors of every structure."""

import pickle

import numpy as np
import pandas as pd
import pytest
from definitions import CASES, table_of
from numpy.testing import assert_allclose

import markova as mk
from markova.inference import chain
from markova.learning.coordinates import ModelCoordinates
from markova.learning.design import Models
from markova.learning.evaluation import evaluate
from markova.learning.request import Request
from markova.learning.setup import set_up

WHERE = {"sequence": "id", "time": "t"}


@pytest.fixture(params=CASES)
def model(request, rng):
    return CASES[request.param](rng).model


def simulated(model, rng, rows, length):
    schedule = table_of(rng, rows).drop(columns=list(model.columns)).assign(id=np.arange(rows) // length)
    return model.sample(schedule, rng=rng, **WHERE).observations


def test_the_gradient_is_the_slope_alone_side_by_side_and_in_waves(model, rng, monkeypatch):
    table = simulated(model, rng, 160, 8)
    setup = set_up(table, Request(start=model), None, rng.uniform(0.5, 3, 20), WHERE)
    design, training = setup.design, setup.training
    coordinates = ModelCoordinates(design, evaluate(design, design.first, training))
    z = rng.normal(0, 0.1, coordinates.size)

    def at(point):
        return evaluate(design, coordinates.models_at(point), training)

    slopes = [(at(z + step).objective[0] - at(z - step).objective[0]) / 2e-4 for step in 1e-4 * np.eye(len(z))]
    assert_allclose(coordinates.gradient(z, at(z)), slopes, rtol=1e-5, atol=1e-6)
    if not model._parts.durations:
        both = evaluate(design, Models.join([coordinates.models_at(z), design.first]), training)
        assert_allclose(both.objective, [at(z).objective[0], at(0 * z).objective[0]], rtol=1e-10)
        assert_allclose(both.move_counts[0], at(z).move_counts[0], rtol=1e-8)
    monkeypatch.setattr(chain, "HELD_MOVES", 200)
    assert_allclose(coordinates.gradient(z, at(z)), slopes, rtol=1e-5, atol=1e-6)


def test_em_never_loses_and_meets_direct_maximisation(model, rng):
    table = simulated(model, rng, 600, 12)
    em = mk.fit(table, start=model, method="em", max_iterations=12, tolerance=0, **WHERE)
    assert (np.diff(em.history) > -1e-9).all()
    assert em.history[-1] > em.history[0] + 0.5
    assert_allclose(em.log_likelihood, em.model.log_likelihood(table, **WHERE), rtol=1e-12)
    fit = mk.fit(table, start=model, **WHERE)
    assert fit.converged
    assert (
        mk.fit(table, start=fit.model, method="em", max_iterations=3, **WHERE).log_likelihood
        < fit.log_likelihood + 1e-5
    )
    assert {k: v.shape for k, v in fit.standard_errors().items()} == {k: v.shape for k, v in model.parameters().items()}
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()
    if not model._parts.emissions.marks:
        assert set(fit.bootstrap(2, rng=0).samples) == set(model.parameters())


def test_a_fit_from_nothing_is_as_good_as_one_from_the_truth(model, rng):
    table, transition = simulated(model, rng, 600, 12), model.transition
    if isinstance(transition, mk.SemiMarkov):
        transition = mk.SemiMarkov(durations=transition.durations.without_values())
    elif isinstance(transition, mk.ContinuousTime):
        transition = mk.ContinuousTime(transition.rates > 0, **transition.options())
    else:
        transition = None if isinstance(transition, np.ndarray) else transition.without_values()
    emission = {key: family.without_values() for key, family in model.emission.items()}
    initial = model.initial.without_values() if isinstance(model.initial, mk.Logit) else "free"
    initial = "stationary" if model._parts.start is None else initial
    fit = mk.fit(table, model.n_states, emission, transition=transition, initial=initial, rng=0, **WHERE)
    assert fit.log_likelihood > mk.fit(table, start=model, **WHERE).log_likelihood - 1e-3
    assert_allclose(fit.log_likelihood, fit.model.log_likelihood(table, **WHERE), rtol=1e-12)


@pytest.mark.parametrize("name", ["form", "response", "history"])
def test_a_covariate_may_have_the_name_of_an_option(name, rng):
    x = rng.normal(size=200)
    y = 2 * x + rng.normal(size=200)
    found, expected = (
        mk.fit(pd.DataFrame({"y": y, column: x}), 1, {"y": mk.Regression(column)}, rng=0) for column in (name, "x")
    )
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-12)
    assert found.model.emission["y"].response == "gaussian"
