"""What a fit says of itself is true of its model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import two_regimes

import markova as mk


@pytest.mark.parametrize("seed", range(4))
def test_states_of_precomputed_columns_are_not_sorted(seed, rng):
    draw = two_regimes(mean=(3.0, 0.0)).sample(400, rng=rng)
    logs = stats.norm.logpdf(rng.normal(2.0 * draw.indices)[:, None], [0, 2])
    frame = pd.DataFrame({"a": logs[:, 0], "b": logs[:, 1], "x": draw.observations})
    fit = mk.fit(frame, 2, {("a", "b"): mk.Precomputed(), "x": mk.Gaussian()}, rng=seed)
    assert fit.log_likelihood == pytest.approx(fit.history[-1]) == fit.model.log_likelihood(frame)
    assert_allclose(fit.model.emission["x"].mean, [3, 0], atol=0.4)


@pytest.mark.parametrize("sds", [[1e-4, 1, 1e4], [1e-7, 1, 1e5]])
@pytest.mark.parametrize(("family", "name"), [(mk.Gaussian(), "sd"), (mk.StudentT(), "scale"), (mk.Regression(), "sd")])
def test_a_narrow_state_of_many_values_has_not_collapsed(sds, family, name):
    truth = mk.HMM(initial="stationary", transition=0.85 * np.eye(3) + 0.05, emission=mk.Gaussian([0, 0, 0], sds))
    fit = mk.fit(truth.sample(1500, rng=0).observations, 3, family, rng=0)
    assert_allclose(np.sort(fit.model.parameters()[f"emission.{name}"]), sds, rtol=0.15)
    assert not fit.notes


def test_ties_blurred_by_rounding_still_collapse(rng):
    prices = 100 + np.cumsum(np.where(np.arange(900) // 100 % 2, 0.01, rng.normal(size=900).round(2)))
    fit = mk.fit(np.diff(prices), 2, mk.Gaussian(), rng=0)
    assert fit.model.emission.sd.min() > 1e-3


@pytest.mark.parametrize(
    ("family", "name", "values"),
    [
        (
            mk.ZeroInflated(mk.Gamma([0.5, 20], [0.4, 3]), zero=[0.3, 3e-82]),
            "zero",
            [0, 0.3, 0.9, 0, 0.2, 18, 25, 21, 19],
        ),
        (mk.Bernoulli([0.5, 1 - 1e-15]), "probability", [0, 1, 0, 0, 1, 0] + [1] * 30),
        (mk.Poisson([9, 1e-90]), "rate", [8, 11, 7, 0, 0, 0, 0]),
    ],
)
def test_an_estimate_next_to_a_boundary_is_not_called_fixed(family, name, values):
    fit = mk.fit(values * 8, start=two_regimes().replace(emission=family), method="em", max_iterations=1)
    assert fit.on_boundary()[f"emission.{name}"].tolist() == [False, True]
    assert np.isnan(fit.standard_errors()[f"emission.{name}"][1])
    assert "fixed" not in fit.summary()


def test_elk_zero_masses_are_on_a_boundary(shared):
    emission = {"step_km": mk.ZeroInflated(mk.Gamma()), "angle": mk.VonMises()}
    fit = mk.fit(shared.table("elk"), 3, emission, sequence="id", rng=0)
    is_tiny = fit.model.emission["step_km"].zero < 1e-20
    assert is_tiny.any()
    assert fit.on_boundary()["emission.step_km.zero"][is_tiny].all()
    assert "fixed" not in fit.summary()


@pytest.mark.parametrize("convert", [lambda table: table, lambda table: mk.Chunks(table.lazy(), rows=64)])
def test_the_summary_counts_the_rows_that_lags_drop(convert, rng):
    table = pl.DataFrame({"y": np.where(np.arange(300) % 3 == 2, np.nan, rng.normal(size=300))})
    fit = mk.fit(convert(table), 1, {"y": mk.Regression(lags=1)})
    assert "used 100 of the 200 rows in which y is present, and dropped 100: 99 whose lags" in fit.summary()
    assert not mk.fit(convert(table.fill_nan(0.5)), 1, {"y": mk.Regression(lags=1)}).notes


@pytest.mark.parametrize("means", [[np.pi, 3.0], [np.pi, 0], [1, 2]])
def test_angular_residuals_are_standard_normal(means):
    model = two_regimes().replace(emission=mk.VonMises(means, [0.7, 4]))
    assert stats.kstest(model.pseudo_residuals(model.sample(5000, rng=0).observations), "norm").pvalue > 0.01


def test_angular_residuals_are_centred_on_the_mean_direction():
    model = two_regimes().replace(emission=mk.VonMises([np.pi, np.pi], [1, 3]))
    residuals = model.pseudo_residuals([np.pi, -np.pi, np.pi - 0.3, 0.3 - np.pi, 0.0])
    assert_allclose(residuals[:2], 0, atol=1e-9)
    assert residuals[2] < 0 < residuals[3]
    assert 2 < abs(residuals[4]) < 5


@pytest.mark.parametrize("weights", [None, [1, 2, 1, 3], {0: 1, 1: 2, 2: 1, 3: 3}])
def test_a_classifier_takes_weights_as_fit_does(weights, rng):
    sequences, classes = [rng.normal(n, size=20 + n) for n in range(4)], ["a", "b", "b", "a"]
    classifier = mk.fit_classifier(sequences, classes, 1, mk.Gaussian(), weights=weights, labels=None)
    repeats = [n for n in range(4) for _ in range(1 if weights is None else weights[n])]
    expected = mk.fit_classifier([sequences[n] for n in repeats], [classes[n] for n in repeats], 1, mk.Gaussian())
    assert_allclose(classifier.shares, expected.shares)
    assert_allclose(classifier.log_likelihoods(sequences), expected.log_likelihoods(sequences))


def test_groups_take_labels_and_weights_by_value_or_by_column(rng):
    frame = pd.DataFrame({"id": np.arange(160) % 4, "x": rng.normal(size=160), "label": rng.choice(["p", "q"], 160)})
    frame = frame.assign(group=frame["id"] % 2, weight=frame["id"] + 1.0)
    options = {"emission": {"x": mk.Gaussian()}, "by": "group", "sequence": "id"}
    by_column = mk.fit_each(frame, labels="label", weights="weight", **options)
    by_value = mk.fit_each(frame, labels=frame["label"].tolist(), weights=[1, 2, 3, 4], **options)
    assert [fit.log_likelihood for fit in by_value.values()] == [fit.log_likelihood for fit in by_column.values()]
