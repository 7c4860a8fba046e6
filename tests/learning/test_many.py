"""A model for each group, class or cluster."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from families import FAMILIES
from numpy.testing import assert_allclose
from support import two_regimes

import markova as mk


def chain(emission, stay=0.9):
    return mk.HMM(initial="stationary", transition=[[stay, 1 - stay], [1 - stay, stay]], emission=emission)


@pytest.mark.parametrize("initial", [None, "free"])
@pytest.mark.parametrize(
    "name", ["gaussian", "diagonal", "full", "tied", "poisson", "binomial", "categorical", "gamma"]
)
def test_each_group_gets_the_fit_that_it_would_get_alone(name, initial, rng):
    model = chain(FAMILIES[name][0])
    series = [model.sample(n, rng=rng).observations for n in rng.integers(250, 400, 9)]
    family = model.emission.without_values()
    fits = mk.fit_each(series, 2, family, initial=initial, rng=0)
    assert list(fits) == list(range(9))
    for n, x in enumerate(series):
        assert_allclose(fits[n].log_likelihood, fits[n].model.log_likelihood(x), rtol=1e-11)
        assert fits[n].converged
        assert fits[n].log_likelihood > mk.fit(x, start=model, initial=initial).log_likelihood - 1e-4
    alone = mk.fit(series[0], 2, family, initial=initial, rng=0)
    assert_allclose(fits[0].bic, alone.bic, atol=1e-4)
    for found, expected in (
        (fits[0].model.parameters(), alone.model.parameters()),
        (fits[0].standard_errors(), alone.standard_errors()),
    ):
        assert_allclose(found["transition"], expected["transition"], atol=1e-3)


def test_scales_do_not_leak_between_groups_and_threads_change_nothing(rng):
    x = two_regimes().sample(300, rng=rng).observations
    series = {power: x * 10.0**power + 3 * 10.0 ** (power + 3) for power in range(-6, 7)}
    fits = mk.fit_each(series, 2, mk.Gaussian(), rng=0)
    assert_allclose(
        [fit.log_likelihood + 300 * power * np.log(10) for power, fit in fits.items()], fits[0].log_likelihood
    )
    with mk.threads(1):
        again = pickle.loads(pickle.dumps(mk.fit_each(series, 2, mk.Gaussian(), rng=0)))
    assert [fit.log_likelihood for fit in again.values()] == [fit.log_likelihood for fit in fits.values()]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_bad_groups_are_named_and_the_rest_are_kept(library, rng):
    x, t = two_regimes().sample(4000, rng=rng).observations, np.arange(4000) % 100
    x[105], x[300:400], x[500:600], t[3907] = np.inf, 2.5, np.nan, 6
    table = {"ticker": np.repeat([f"T{n}" for n in range(40)], 100), "t": t, "x": x}
    order = rng.permutation(4000)
    with pytest.warns(UserWarning, match="no fit for"):
        fits = mk.fit_each(
            library({k: v[order] for k, v in table.items()}), 2, mk.Gaussian(), by="ticker", time="t", rng=0
        )
    assert set(fits.failures) == {"T1", "T3", "T5", "T39"}
    assert f"row {np.flatnonzero(order == 105)[0]} " in str(fits.failures["T1"])
    assert len(fits) == 36
    assert_allclose(fits["T7"].log_likelihood, fits["T7"].model.log_likelihood(x[700:800]))
    with pytest.raises(KeyError, match="distinct"):
        fits["T3"]
    with pytest.raises(mk.DataError, match=r"No group .* no column 'y'"):
        mk.fit_each(library(table), 2, {"y": mk.Gaussian()}, by="ticker")


def test_a_group_may_have_several_sequences_and_a_start(rng):
    x = two_regimes().sample(3000, rng=rng).observations
    table = pd.DataFrame({"animal": np.arange(3000) // 300, "track": np.arange(3000) // 100 % 3, "x": x})
    start = two_regimes((1, 2)).replace(initial=[0.5, 0.5])
    fits = mk.fit_each(table, start=start, by="animal", sequence="track")
    assert_allclose(
        fits[4].log_likelihood, mk.fit(x[1200:1500], start=start, lengths=[100] * 3).log_likelihood, atol=1e-4
    )


@pytest.fixture
def kinds(rng):
    """Sequences that differ only in how long their states last."""
    classes = rng.choice(["slow", "fast"], 60, p=[0.7, 0.3]).tolist()
    family = mk.Categorical([[0.9, 0.1], [0.1, 0.9]], "ab")
    return [
        chain(family, 0.95 if kind == "slow" else 0.2).sample(80, rng=rng).observations for kind in classes
    ], classes


def test_a_classifier_applies_bayes_rule_to_a_model_for_each_class(kinds):
    series, classes = kinds
    series[0][5] = "c"
    classifier = mk.fit_classifier(series[:40], classes[:40], 2, mk.Categorical(smoothing=0.1), rng=0)
    assert classifier.classes == ("fast", "slow")
    assert classifier.predict(series) == classes
    short = series[0][:7]
    odds = [classes[:40].count(name) * np.exp(model.log_likelihood(short)) for name, model in classifier.models.items()]
    assert_allclose(classifier.probabilities([short])[0], odds / np.sum(odds))
    table = pl.DataFrame({"id": np.arange(60).repeat(80), "kind": np.repeat(classes, 80), "x": np.concatenate(series)})
    assert (
        mk.fit_classifier(table, "kind", 2, mk.Categorical(), sequence="id", rng=0).predict(table, sequence="id")
        == classes
    )


def test_a_mixture_finds_the_classes_unaided(kinds):
    series, classes = kinds
    found = mk.fit_mixture(series, 2, 2, mk.Categorical(), rng=0)
    assert found.predict(series) == [int(kind == "fast") for kind in classes]
    total = np.logaddexp.reduce(found.log_likelihoods(series) + np.log(found.shares), axis=1).sum()
    assert_allclose(found.fit.log_likelihood, total)
    assert found.fit.n_parameters == 1 + 2 * (1 + 2 + 2)
