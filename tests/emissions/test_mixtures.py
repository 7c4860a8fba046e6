"""Gaussian mixtures have kernels of their own. SciPy checks them, and so does the table that other mixtures use."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_agrees, assert_same_fit, rows

import markova as mk


def mixture_model(rng, states, components, features, full):
    """The model, and each component's (means, covariances)."""
    means, sds = rng.normal(0, 2, (2, components, states, features))
    sds = np.exp(sds / 8)
    covariances = sds[..., None] * sds[..., None, :] * (np.eye(features) + 0.4 * full * (1 - np.eye(features)))
    spreads = [{"covariance": c} if full else {"sd": sd} for c, sd in zip(covariances, sds, strict=True)]
    parts = [mk.Gaussian(mean, **spread) for mean, spread in zip(means, spreads, strict=True)]
    emission = mk.Mixture(parts, weights=rows(rng, states, components, 0.2))
    model = mk.HMM(initial=rows(rng, 1, states)[0], transition=rows(rng, states, states), emission=emission)
    return model, list(zip(means, covariances, strict=True))


shapes = given(st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 4), st.integers(1, 3), st.booleans())


@settings(max_examples=40)
@shapes
def test_queries_agree_with_scipy(seed, states, components, features, full):
    rng = np.random.default_rng(seed)
    model, parts = mixture_model(rng, states, components, features, full)
    sequences = [model.sample(n, rng=rng).observations for n in rng.integers(1, 90, rng.choice([1, 20]))]
    sequences[0][0] += rng.choice([0, 300])

    def logs(x):
        each = [[stats.multivariate_normal(*pair).logpdf(x) for pair in zip(*part, strict=True)] for part in parts]
        each = np.reshape(each, (components, states, len(x))).T
        with np.errstate(divide="ignore"):
            return special.logsumexp(each + np.log(model.emission.weights), axis=2)

    assert_agrees(model, sequences, list(map(logs, sequences)))


@settings(max_examples=25)
@shapes
def test_updates_are_the_same_beside_a_missing_row(seed, states, components, features, full):
    rng = np.random.default_rng(seed)
    model, _ = mixture_model(rng, states, components, features, full)
    x = model.sample(6000, rng=rng).observations
    options = {"start": model, "method": "em", "max_iterations": 2, "tolerance": 0}
    options["fixed"] = ["initial", "transition"]  # the missing row would count towards them
    assert_same_fit(mk.fit(x, **options), mk.fit(np.vstack([x, x[:1] * np.nan]), **options), 1e-7)


def test_a_start_far_from_the_data_keeps_the_spread(rng):
    emission = mk.Mixture([mk.Gaussian([0.0], [1e9]), mk.Gaussian([0.0], [1e9])], weights=[[0.5, 0.5]])
    x, start = rng.normal(1e9, 1, 1000), mk.HMM(initial=[1], transition=[[1]], emission=emission)
    learnt = mk.fit(x, start=start, method="em", max_iterations=1, tolerance=0).model.parameters()
    assert learnt["emission.0.sd"] == pytest.approx(x.std(), rel=1e-6)
