"""Hard numbers, learnt transforms, constraints and refusals."""

import json

import mpmath
import numpy as np
import pandas as pd
import pytest
from definitions import table_of
from numpy.testing import assert_allclose
from scipy import stats

import markova as mk

Y = {"y": mk.Gaussian()}


@pytest.fixture
def table(rng):
    schedule = table_of(rng, 400).drop(columns="y")
    logit = mk.Logit("x", [[[0, 0], [-2, 1]], [[-2, -1], [0, 0]]])
    return (
        mk.HMM(initial=[1, 0], transition=logit, emission={"y": mk.Gaussian([0, 3], [1, 1])})
        .sample(schedule, rng=rng)
        .observations
    )


@pytest.mark.parametrize("time", [1e-9, 0.7, 30, 600])
def test_repeated_eigenvalues_keep_every_digit(time):
    rates = np.eye(5, k=1) - np.diag([1, 1, 1, 1, 0])
    model = mk.HMM(initial=np.eye(5)[0], transition=mk.ContinuousTime(rates), emission=mk.Poisson(np.arange(5)))
    with mpmath.workdps(350):
        exact = np.array(mpmath.expm(mpmath.matrix(rates.tolist()) * time).tolist(), float)
    assert_allclose(model.transition_at(time=time), exact, rtol=1e-11, atol=1e-300)
    assert_allclose(model.sojourn_times(), [1, 1, 1, 1, np.inf])


def test_a_stay_far_longer_than_expected_is_not_cut_short():
    model = mk.HMM(
        initial=[1, 0], transition=mk.SemiMarkov(None, mk.Poisson([2, 2])), emission=mk.Categorical(np.eye(2))
    )
    expected = stats.poisson.logpmf(149, 2) + stats.poisson.logsf(0, 2)
    assert_allclose(model.log_likelihood([0] * 150 + [1] * 2), expected, rtol=1e-12)


def test_a_rate_that_runs_away_stops_the_fit_and_says_so():
    rows = pd.DataFrame({"t": [0, 1] * 40, "id": np.arange(80) // 2, "x": np.linspace(-1, 1, 80) ** 3})
    rows["y"] = (rows.t == 1) & (rows.x.shift(1) > 0)
    transition = mk.ContinuousTime([[False, True], [False, False]], formula="x")
    fit = mk.fit(rows, 2, {"y": mk.Bernoulli([0, 1])}, transition=transition, fixed="emission", sequence="id", time="t")
    assert fit.stop_reason == "unbounded"
    assert "infinity" in fit.notes[0]


def test_a_sample_starts_its_chain_where_the_likelihood_does():
    family = mk.Regression("1", {"intercept": [0], "lag1": [0.5]}, sd=[1], lags=1)
    transition, where = mk.ContinuousTime([[0, 1], [0, 0]], {1: 999}, unit="day"), {"sequence": "id", "time": "t"}
    model = mk.HMM(initial=[1, 0], transition=transition, emission={"y": family})
    drawn = model.sample({"id": np.arange(81) // 4, "t": np.arange(81) % 4}, rng=0, **where).observations
    assert (drawn.y == 999).any()
    assert model.replace(states="ab").log_likelihood(drawn, **where) > -np.inf
    assert_allclose(model.transition_at(time=np.timedelta64(12, "h")), model.transition_at(time=0.5))


@pytest.mark.parametrize("levels", [["b", "a", "c"], [2, 0, 1]])
def test_a_categorical_type_gives_the_order_of_its_levels(table, levels):
    table = table.assign(g=pd.Categorical(np.resize(levels[::-1], len(table)), levels))
    assert mk.fit(table, 1, {"y": mk.Regression("g")}).model.emission["y"].formula.get_column_levels("g") == levels


def test_dates_are_times_in_their_unit(table):
    model = mk.HMM(
        initial="stationary",
        transition=mk.ContinuousTime([[0, 1], [2, 0]], unit="week"),
        emission={"y": mk.Gaussian([0, 3], [1, 1])},
    )
    dated = table.assign(t=pd.Timestamp("2020-01-01") + pd.to_timedelta(table.t * 7, "D"))
    assert_allclose(model.log_likelihood(dated, time="t"), model.log_likelihood(table, time="t"), rtol=1e-9)
    assert_allclose(model.stationary(), [2 / 3, 1 / 3])


def test_transforms_are_kept_for_new_data_and_saved(table, tmp_path):
    transition, family = (
        mk.Logit("bs(x, df=3) + group"),
        mk.Regression("scale(z) + cr(t, df=3)", shared=["cr(t, df=3)"]),
    )
    fit = mk.fit(table, 2, {"y": family}, transition=transition, rng=0)
    mk.save(fit.model, tmp_path / "m.toml")
    some = table[:3].assign(group="b")
    whole = fit.model.filter(table.assign(group="b"))[:3]
    assert_allclose(mk.load(tmp_path / "m.toml").filter(some), whole, atol=1e-12)
    assert fit.n_parameters == 2 * 5 + 2 * 2 + 3 + 2
    with pytest.raises(mk.DataError, match=r"'c' at row 0 .*group"):
        fit.model.filter(some.assign(group="c"))
    for name, kind in (("x", "transitions"), ("group", "stationary")):
        assert mk.plot.effect(fit, name, table, kind=kind).collections


@pytest.mark.parametrize("form", ["intercept", "mean"])
def test_units_and_origins_do_not_matter(table, form):
    options = {"emission": {"y": mk.Regression("z", lags=1, form=form)}, "transition": mk.Logit("x"), "rng": 0}
    plain = mk.fit(table, 2, **options)
    moved = mk.fit(table.assign(x=table.x * 1e-4 + 2000, z=table.z * 1e8, y=table.y * 1e3 + 1e9), 2, **options)
    assert_allclose(moved.log_likelihood + 399 * np.log(1e3), plain.log_likelihood, atol=1e-5)
    slopes = [fit.standard_errors()["transition.coefficients"][0, 1, 1] for fit in (plain, moved)]
    assert_allclose(slopes[0], slopes[1] * 1e-4, rtol=1e-3)


def test_with_one_state_it_is_least_squares(table):
    fit = mk.fit(table, 1, {"y": mk.Regression("x")})
    line = stats.linregress(table.x, table.y)
    assert_allclose(fit.model.emission["y"].x, line.slope, rtol=1e-9)
    assert_allclose(fit.standard_errors()["emission.y.x"], line.stderr * (398 / 400) ** 0.5, rtol=1e-4)
    assert_allclose(
        fit.errors_of(lambda m: 2 * m.emission["y"].x), 2 * fit.standard_errors()["emission.y.x"], rtol=1e-6
    )


def test_fixed_entries_labels_and_selection(table):
    fixed = {"transition.coefficients": [[[None] * 2, [None, 0.5]], [[None] * 2] * 2], "emission.y.z": [0, None]}
    fit = mk.fit(table, 2, {"y": mk.Regression("z")}, transition=mk.Logit("x"), fixed=fixed, rng=0)
    assert (fit.model.transition.coefficients[0, 1, 1], fit.model.emission["y"].z[0], fit.n_parameters) == (0.5, 0, 8)
    labelled = mk.fit(table, None, Y, transition=mk.ContinuousTime(), labels=table.y > 1.5, time="t")
    assert labelled.converged
    for transition in (mk.Logit("x"), mk.ContinuousTime()):
        search = mk.select(table, [1, 2], Y, transition=transition, criterion="held_out", time="t", rng=0)
        assert search.best.model.n_states == 2
    assert (
        mk.select(table, [1, 2, 3], Y, transition=mk.SemiMarkov(mk.Poisson()), restarts=4, rng=0).best.model.n_states
        > 1
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"transition": mk.Logit("gappy")}, "'gappy' is missing in row 7"),
        ({"emission": {"y": mk.Regression("gappy")}}, "'gappy' is missing in row 7"),
        (
            {"transition": mk.Logit("x + z + I(x - 2 * z)")},
            r"'I\(x - 2 \* z\)' of the transitions is collinear with 'x', 'z'",
        ),
        ({"emission": {"y": mk.Regression("x + one")}}, "'one' of emission.y is collinear with 'intercept'"),
        ({"transition": mk.Logit("log(x)")}, r"The term log\(x\) is nan in row"),
        ({"transition": mk.ContinuousTime(), "time": "one"}, "repeated in column 'one': in row 0"),
        ({"transition": mk.ContinuousTime()}, "needs each row's time"),
        ({"transition": mk.SemiMarkov(), "emission": {"y": mk.Regression(lags=1, form="mean")}}, "one Markov step"),
        ({"emission": {"y": mk.Regression("x", shared=["z"])}}, "shared names 'z'"),
        ({"emission": {"y": mk.Regression(lags=400)}}, "No row"),
        ({"emission": {"y": mk.Regression("x + y")}}, "'y' would explain itself"),
        ({"transition": mk.ContinuousTime(exact={1: 999}), "time": "t"}, "999 is to mark the state 1, but never"),
        ({"transition": mk.Logit("x"), "smoothing": 1}, "has none"),
    ],
)
def test_refusals_name_the_row_or_term(table, options, words):
    with pytest.raises(mk.MarkovaError, match=words):
        mk.fit(table.assign(gappy=table.x.where(table.index != 7), one=1), 2, **{"emission": Y} | options)


@pytest.mark.parametrize(
    "formula", ["open('made', 'w')", "I(x.__class__)", "{__import__('os').mkdir('made')}", "np.save('made', x)"]
)
def test_a_formula_in_a_file_is_not_run(formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    transition = {"structure": "Logit", "formula": formula, "coefficients": np.zeros((2, 2, 2)).tolist()}
    document = {"initial": [1, 0], "transition": transition, "emission": {"family": "Poisson", "rate": [1, 2]}}
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(mk.ModelError, match="cannot be in a formula"):
        mk.load("m.json")
    assert [path.name for path in tmp_path.iterdir()] == ["m.json"]
