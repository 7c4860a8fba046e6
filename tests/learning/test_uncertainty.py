"""Standard errors, intervals, the bootstrap and selection."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import two_regimes

import markova as mk


def test_errors_match_the_textbook_for_one_state(rng):
    x = rng.multivariate_normal([0, 5], [[4, 1], [1, 1]], 500)
    errors, s = mk.fit(x, 1, mk.Gaussian()).standard_errors(), np.cov(x.T, bias=True)
    assert_allclose(errors["emission.mean"][0], np.sqrt(np.diag(s) / 500), rtol=1e-4)
    assert_allclose(
        errors["emission.covariance"][0], np.sqrt((s**2 + np.outer(np.diag(s), np.diag(s))) / 500), rtol=1e-4
    )
    fit = mk.fit("aabacabbaa" * 10, 1, mk.Categorical())
    p = fit.model.emission.probabilities
    assert_allclose(fit.standard_errors()["emission.probabilities"], np.sqrt(p * (1 - p) / 100), rtol=1e-4)


def test_intervals_cover_the_truth(rng):
    truth, hits = two_regimes(), []
    for _ in range(300):
        intervals = mk.fit(truth.sample(1000, rng=rng).observations, start=truth).intervals()
        hits.append(
            np.concatenate(
                [((intervals[n][0] < v) & (v < intervals[n][1])).ravel() for n, v in truth.parameters().items()]
            )
        )
    assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.04)  # three binomial errors
    assert np.mean(hits) == pytest.approx(0.95, abs=0.02)


def test_boundaries_and_fixed_values(rng):
    truth = mk.HMM(initial=[1, 0], transition=[[0, 1], [0.5, 0.5]], emission=mk.Poisson([0, 20]))
    fit = mk.fit(truth.sample(300, rng=rng).observations, 2, mk.Poisson(), initial="free", rng=0)
    errors, boundary = fit.standard_errors(), fit.on_boundary()
    assert {name: flags.tolist() for name, flags in boundary.items()} == {
        "initial": [True, True],
        "transition": [[True, True], [False, False]],
        "emission.rate": [True, False],
    }
    assert all((np.isnan(errors[name]) == boundary[name]).all() for name in errors)
    assert fit.summary().count("on a boundary") == 5
    held = mk.fit(
        two_regimes().sample(300, rng=rng).observations, start=two_regimes(), fixed=["transition", "emission.sd"]
    )
    assert [bool(errors.any()) for errors in held.standard_errors().values()] == [False, False, True, False]


@pytest.mark.parametrize(
    ("family", "weight"),
    [(mk.Gaussian([0, 3], [1, 1.5]), 1), (mk.Gaussian([0, 0], [1, 4]), 4), (mk.VonMises([np.pi, 0], [3, 3]), 1)],
)
def test_the_bootstrap_agrees_with_the_information(family, weight, rng):
    x = two_regimes().replace(emission=family).sample(1500, rng=rng).observations
    x[::4] = np.nan
    fit = mk.fit(x, 2, family.without_values(), weights=[weight], rng=0)
    again = fit.bootstrap(150, rng=0)
    assert all(again.converged)
    for name, errors in fit.standard_errors().items():
        assert_allclose(again.standard_errors()[name], errors, rtol=0.25)
        low, high = again.intervals()[name]
        assert ((low < fit.model.parameters()[name]) & (fit.model.parameters()[name] < high)).all()


@pytest.mark.parametrize("lengths", [None, [60] * 10])
@pytest.mark.parametrize("criterion", ["bic", "aic", "held_out"])
def test_selection(criterion, lengths, rng):
    x = two_regimes().sample(600, rng=rng).observations
    search = mk.select(x, range(1, 4), mk.Gaussian(), criterion=criterion, lengths=lengths, rng=0)
    scores = search.table[criterion] * (-1 if criterion == "held_out" else 1)
    assert search.best is search.fits[1 + scores.argmin()]
    assert scores[0] > scores[1] + 10
    assert criterion != "bic" or search.best.model.n_states == 2


def test_selection_on_other_data(rng):
    train, test = (pd.DataFrame({"y": two_regimes().sample(200, rng=rng).observations}) for _ in range(2))
    search = mk.select(train, [1, 2], mk.Gaussian(), criterion="held_out", held_out=test, rng=0)
    assert search.table["held_out"].tolist() == [fit.model.log_likelihood(test) for fit in search.fits.values()]


def test_a_fit_does_not_see_later_changes_to_the_data(rng):
    x = rng.poisson(4, 200)
    fit, expected = mk.fit(x, 1, mk.Poisson()), np.sqrt(x.mean() / 200)
    x[:] = -(10**9)
    assert fit.standard_errors()["emission.rate"] == pytest.approx([expected], rel=1e-4)


def test_holding_out_new_symbols_or_nothing():
    search = mk.select("aabbbaabab" * 10 + "z", [1, 2], mk.Categorical(unknown="pool"), criterion="held_out", rng=0)
    assert np.isfinite(search.table["held_out"]).all()
    with pytest.raises(mk.DataError, match="too few"):
        mk.select([1, 5, 2, 7, None, None], [1, 2], mk.Poisson(), criterion="held_out")


def test_pandas_weights_and_labels_are_not_read_by_position():
    data = pd.DataFrame({"id": [1, 1, 0, 0], "y": [1, 3, 10, 12]})
    fit = mk.fit(data, 1, mk.Poisson(), sequence="id", weights=pd.Series([1.0, 0.0]))
    assert fit.model.emission.rate == pytest.approx([11])
    with pytest.raises(mk.DataError, match="another order"):
        mk.fit(data["y"], labels=data["id"][::-1], emission=mk.Poisson())


@pytest.mark.parametrize("family", [mk.Gaussian(), mk.Gamma(), mk.Poisson()])
def test_a_fit_neither_changes_the_data_nor_depends_on_it_afterwards(family, rng):
    x = np.round(np.exp(two_regimes().sample(300, rng=rng).observations / 2 + 1)) + 1
    expected = mk.fit(x.copy(), 2, family, rng=0).standard_errors()
    shown = x.view()
    shown.flags.writeable = False
    fit = mk.fit(shown, 2, family, rng=0)
    x[:] = 1
    for name, errors in fit.standard_errors().items():
        assert_allclose(errors, expected[name], rtol=1e-9)
