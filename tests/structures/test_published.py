"""Published fits, from nothing but the allowed moves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markova as mk


@pytest.mark.parametrize(
    ("name", "column", "transition"), [("hamilton_ar4", "growth", None), ("filardo", "dlip", mk.Logit("lead"))]
)
def test_autoregressions_about_a_switching_mean(shared, name, column, transition):
    case = shared.cases[name]
    table = shared.table(case["file"].removesuffix(".csv"))
    table = table.assign(lead=table.dmdlleading.shift(1))[1:] if transition else table
    family = mk.Regression(lags=4, form="mean", shared=["lags", "sd"])
    fit = mk.fit(table, ["low", "high"], {column: family}, transition=transition, rng=0)
    assert_allclose(fit.log_likelihood, case["computed"]["loglik"], atol=1e-5)
    assert fit.n_observations == case["computed"]["nobs"]
    assert_allclose(fit.model.filter(table).high, table.ref_filtered_p_high, atol=2e-4)
    assert_allclose(fit.model.smooth(table).high, table.ref_smoothed_p_high, atol=2e-4)


def test_the_federal_funds_rate_with_a_lag(shared):
    fit = mk.fit(shared.table("fedfunds"), 2, {"fedfunds": mk.Regression(lags=1, shared=["sd"])}, rng=0)
    case = shared.cases["fedfunds_lag"]
    assert_allclose(fit.log_likelihood, case["computed"]["loglik"], atol=1e-5)
    slopes = [case["published"]["params"][f"x1[{k}]"] for k in (0, 1)]
    assert_allclose(fit.model.emission["fedfunds"].lag1, slopes, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "more"), [("speed_rt_covariate", {}), ("speed_both_covariate", {"corr": mk.Bernoulli()})]
)
def test_response_times(shared, name, more):
    transition, computed = mk.Logit("scale(Pacc)", lag=1), shared.cases[name]["computed"]
    fit = mk.fit(shared.table("speed"), 2, {"rt": mk.Gaussian(), **more}, transition=transition, initial="free", rng=0)
    assert_allclose(fit.log_likelihood, computed["loglik"], atol=1e-5)
    slopes = fit.model.transition.coefficients
    assert_allclose([slopes[0, 1], -slopes[1, 0]], computed["logit_to_state2"], atol=2e-3)


def test_elk(shared):
    table, computed = shared.table("elk"), shared.cases["elk"]["computed"]
    emission = {"step_km": mk.ZeroInflated(mk.Gamma()), "angle": mk.VonMises()}
    fit = mk.fit(table, [1, 2], emission, transition=mk.Logit("scale(dist_water_m)"), sequence="id", rng=0)
    assert_allclose(fit.log_likelihood, computed["loglik_refit"], atol=1e-5)
    assert_allclose(fit.model.transition.coefficients[0, 1], computed["refit"]["logit_1to2"], atol=1e-3)
    assert fit.model.decode(table, sequence="id").states[:25] == computed["viterbi_first25"]


@pytest.mark.parametrize("name", ["cav_observed", "cav_misclassified"])
def test_heart_transplants(shared, name):
    moves = np.array([[0, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]], bool)
    moves, seen = (moves, np.eye(3)) if name == "cav_observed" else (np.triu(moves), mk.banded(3))
    fit = mk.fit(
        shared.table("cav"),
        [1, 2, 3, 4],
        {"state": mk.Categorical(seen, [1, 2, 3])},
        transition=mk.ContinuousTime(moves, exact={4: 4}),
        initial=[1, 0, 0, 0],
        sequence="patient",
        time="years",
        rng=0,
    )
    computed = shared.cases[name]["computed"]
    assert_allclose(-2 * fit.log_likelihood, computed["minus2loglik"], atol=1e-4)
    assert_allclose(fit.model.transition.rates[moves], computed["q"], atol=1e-4)


def test_muskox(shared):
    table, computed = shared.table("muskox")[:1000], shared.cases["muskox_hsmm"]["computed"]
    fit = mk.fit(table, 3, {"step_m": mk.Gamma()}, transition=mk.SemiMarkov(durations=mk.NegativeBinomial()), rng=0)
    assert_allclose(fit.log_likelihood, computed["loglik_refit"], atol=1e-3)  # which cut the stays off at 14 steps
    assert_allclose(fit.model.transition.durations.mean, computed["dwell_mu"], atol=2e-3)
