"""Published models on published data."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markova as mk


def symbolic(spec, symbols=None, **more):
    return mk.HMM(
        initial=spec["start"], transition=spec["trans"], emission=mk.Categorical(spec["emit"], symbols), **more
    )


def runs(path):
    return [[start, stop - 1] for _, start, stop, state in path.segments() if state == 1]


@pytest.mark.parametrize("name", ["toy_umbrella", "toy_wiki_weather", "toy_huang"])
def test_toys(shared, name):
    spec, known = shared.cases[name]["spec"], shared.cases[name]["computed"]
    model, x = symbolic(spec), spec["obs"]
    assert_allclose(model.log_likelihood(x), known["loglik"], rtol=1e-13)
    assert_allclose(model.filter(x)[:, 0], known["filtered_p_state0"], rtol=1e-13)
    assert_allclose(model.smooth(x)[:, 0], known["smoothed_p_state0"], rtol=1e-13)
    assert model.decode(x).states == known["viterbi"]
    assert_allclose(np.exp(model.decode(x).log_probability), known["viterbi_prob"], rtol=1e-13)


def test_eisner(shared):
    case, table = shared.cases["eisner"], shared.table("eisner_icecream")
    start, x, known = (
        symbolic(case["initial"], [1, 2, 3], stop=case["initial"]["stop"]),
        table["ice_creams"].to_numpy(),
        case["published"],
    )
    fit = mk.fit(x, start=start, method="em", max_iterations=10, tolerance=0)
    assert_allclose(np.exp(fit.history), known["likelihood_by_iteration"], rtol=1e-11)
    assert_allclose(np.c_[fit.model.transition, fit.model.stop], known["trans_with_stop"], rtol=1e-10)
    assert_allclose(fit.model.emission.probabilities, known["emit"], rtol=1e-10)
    assert_allclose(start.smooth(x)[:, 1], table["ref_p_hot_iter0"], atol=1e-12)
    assert_allclose(fit.model.smooth(x)[:, 1], table["ref_p_hot_iter10"], atol=1e-12)
    assert (fit.converged, fit.stop_reason) == (False, "max_iterations")


@pytest.mark.parametrize("method", ["em", "auto"])
@pytest.mark.parametrize(("rates", "stay"), [([10, 30], 0.9), ([10, 20, 30], 0.8)])
def test_earthquakes_from_a_start(shared, rates, stay, method):
    k, known = len(rates), shared.cases[f"earthquakes_{len(rates)}_free"]["computed"]
    start = mk.HMM(
        initial=np.ones(k) / k, transition=np.where(np.eye(k), stay, (1 - stay) / (k - 1)), emission=mk.Poisson(rates)
    )
    fit = mk.fit(shared.column("earthquakes", "count"), start=start, method=method)
    assert fit.converged
    assert_allclose(fit.history[:3], known["loglik_iter_0_1_2"], rtol=1e-12)
    assert_allclose([fit.log_likelihood, fit.aic, fit.bic], [known["loglik"], known["aic"], known["bic"]], atol=1e-6)
    assert_allclose(fit.model.emission.rate, known["rates"], atol=1e-3)
    assert_allclose(fit.model.transition, known["trans"], atol=1e-4)


def test_lambda_from_a_start(shared):
    known, genome = shared.cases["lambda"]["computed"], shared.genome("lambda_phage")
    spec = {
        "start": [0.5, 0.5],
        "trans": [[0.999, 0.001], [0.001, 0.999]],
        "emit": [[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]],
    }
    fit = mk.fit(genome, start=symbolic(spec, "ACGT"))
    assert fit.log_likelihood == pytest.approx(known["loglik"], abs=1e-6)
    assert_allclose(fit.model.emission.probabilities, known["emit"], atol=1e-6)
    assert runs(fit.model.decode(genome)) == known["gc_rich_runs_0based_inclusive"]


@pytest.mark.parametrize("method", ["em", "auto"])
def test_biofam(shared, method):
    case = shared.cases["biofam_single"]
    fit = mk.fit(shared.column("biofam", "state"), start=symbolic(case["initial"]), lengths=[16] * 2000, method=method)
    assert fit.log_likelihood == pytest.approx(case["computed"]["loglik"], abs=1e-5)
    assert fit.log_likelihood > case["computed"]["loglik"] - 1e-7  # which stopped short, on a flat ridge
    assert_allclose(fit.model.transition, case["published"]["trans"], atol=5e-4)  # the digits that were printed
    assert (np.diff(fit.history) > -1e-9).all()


def test_m_jannaschii(shared):
    known, genome = shared.cases["m_jannaschii"]["computed"], re.sub("[^ACGT]", "T", shared.genome("m_jannaschii"))
    model = symbolic(
        {
            "start": [0.9999, 0.0001],
            "trans": [[0.9999, 0.0001], [0.01, 0.99]],
            "emit": [[0.25] * 4, [0.2, 0.3, 0.3, 0.2]],
        },
        "ACGT",
    )
    path = model.decode(genome)
    assert runs(path) == known["state2_runs_0based_inclusive"]
    # The published figure is a running sum of 1.66 million terms, which is good to about 1e-10.
    assert_allclose(
        [path.log_probability, model.log_likelihood(genome)], [known["viterbi_logprob"], known["loglik"]], rtol=1e-10
    )
    assert_allclose(path.log_probability, model.log_probability(genome, path.indices), rtol=1e-13)


@pytest.mark.parametrize(
    ("name", "column", "states", "emission", "initial"),
    [
        *[
            (f"earthquakes_{k}_{start}", "count", k, mk.Poisson(), start)
            for k in (2, 3)
            for start in ("stationary", "free")
        ],
        *[(f"geyser_waiting_{k}", "waiting", k, mk.Gaussian(), None) for k in (2, 3)],
        ("fetal_lamb_2", "count", 2, mk.Poisson(), None),
        ("fedfunds_mean", "fedfunds", 2, mk.Gaussian(shared=["sd"]), None),
        ("speed_rt", "rt", 2, mk.Gaussian(), "free"),
        ("lambda", None, 2, mk.Categorical(), "free"),
    ],
)
def test_default_fits_find_the_best_optimum(shared, name, column, states, emission, initial):
    case = shared.cases[name]
    data = shared.column(case["file"].removesuffix(".csv"), column) if column else shared.genome("lambda_phage")
    for seed in range(4):
        fit = mk.fit(data, states=states, emission=emission, initial=initial, rng=seed)
        assert fit.converged
        assert fit.log_likelihood == pytest.approx(case["computed"]["loglik"], abs=2e-3)


def test_fetal_lamb_standard_errors(shared):
    known, fit = (
        shared.cases["fetal_lamb_2"]["published"],
        mk.fit(shared.column("fetal_lamb", "count"), 2, mk.Poisson(), rng=0),
    )
    assert_allclose(fit.model.emission.rate, known["rates"], rtol=1e-5)
    assert_allclose(fit.standard_errors()["emission.rate"], known["rates_se"], rtol=1e-4)


def test_earthquake_predictions(shared):
    known, x = shared.cases["earthquakes_prediction"]["computed"], shared.column("earthquakes", "count")
    fit = mk.fit(x, 3, mk.Poisson(), rng=0)
    future, years, path = fit.model.forecast(30, after=x), [0, 1, 2, 9, 19, 29], fit.model.decode(x)
    assert_allclose(future.state_probabilities[years], known["state_prediction"], atol=1e-5)
    assert_allclose(future.mean[years], known["forecast_mean"], atol=1e-4)
    assert "".join(str(k + 1) for k in path.states) == known["viterbi"]
    assert (1900 + np.flatnonzero(fit.model.smooth(x).argmax(axis=1) != path.indices)).tolist() == known[
        "years_local_differs"
    ]
    assert np.argwhere(np.isnan(fit.standard_errors()["transition"])).tolist() == [[2, 0]]


def test_speed_with_two_families(shared):
    emission = {"rt": mk.Gaussian([5.52, 6.39], [0.202, 0.24]), "corr": mk.Bernoulli([0.528, 0.902])}
    model = mk.HMM(initial=[0, 1], transition=[[0.899, 0.101], [0.084, 0.916]], emission=emission)
    assert_allclose(
        model.log_likelihood(shared.table("speed"), sequence="series"),
        shared.cases["speed_fixed"]["computed"]["loglik"],
        rtol=1e-12,
    )


def test_tagging(shared):
    train, test = shared.table("ud_ewt_dev"), shared.table("ud_ewt_test")
    fit = mk.fit(
        train, labels="upos", sequence="sentence", smoothing=0.1, emission=mk.Categorical(smoothing=0.1, unknown="pool")
    )
    assert (fit.model.decode(test, sequence="sentence").states == test["upos"]).mean() >= 0.85
