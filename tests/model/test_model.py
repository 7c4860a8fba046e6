import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from support import rows, two_regimes

import markova as mk

MOVES = [[0.9, 0.1], [0.3, 0.7]]


def build(**changes):
    return mk.HMM(**{"initial": [0.5, 0.5], "transition": MOVES, "emission": mk.Poisson([1, 5])} | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transition": [[0.5, 0.5]]}, r"square.*\(1, 2\)"),
        ({"transition": [[0.5, 0.5], [1]]}, "equal length"),
        ({"transition": [[1.1, -0.1], [0.5, 0.5]]}, "from 0 to 1 is -0.1"),
        ({"transition": [[np.nan, 1], [0.5, 0.5]]}, "from 0 to 0 is nan"),
        ({"transition": np.transpose(MOVES)}, "transposed"),
        ({"transition": [[0.99, 0.02], [0.01, 0.98]]}, "transposed"),
        ({"transition": [[0.9, 0.1], [0.3, 0.3]], "states": "ab"}, "row of state 'b' sums to 0.6"),
        ({"transition": {"a": {"a": 1}, "b": {"c": 1}}, "states": "ab"}, "Unknown state 'c'"),
        ({"initial": [1, 0, 0]}, "each of the 2 states"),
        ({"transition": {}}, "names no state"),
        ({"initial": None}, "exactly one of initial"),
        ({"state0": [1, 0]}, "exactly one of initial"),
        ({"initial": "stationary", "transition": np.eye(2)}, "ambiguous"),
        ({"states": ["a", "a"]}, "named twice"),
        ({"final": ["wilde"], "states": ["calm", "wild"]}, "Did you mean 'wild'"),
        ({"stop": [0.1, 0.1]}, "with its stop"),
        ({"emission": mk.Poisson([1, 2, 3])}, "3 states, but the chain has 2"),
        ({"emission": mk.Poisson()}, "no value for rate"),
        ({"emission": MOVES}, "Wrap a matrix in Categorical"),
    ],
)
def test_bad_models(changes, message):
    with pytest.raises(mk.ModelError, match=message):
        build(**changes)


@pytest.mark.parametrize(
    ("family", "values", "message"),
    [
        (mk.Gaussian, {"mean": [0, 1], "sd": [1, 0]}, r"sd\[1\] is 0.0"),
        (mk.Gaussian, {"mean": [0, 1], "sd": [1, 1, 1]}, "3 states"),
        (
            mk.Gaussian,
            {"mean": [[0, 0]], "covariance": [[[1, 2], [2, 1]]]},
            r"covariance\[0\] is not positive definite",
        ),
        (mk.Gaussian, {"mean": [[0, 0]], "covariance": [[[1, 0.5], [0, 1]]]}, "not symmetric"),
        (mk.Gaussian, {"mean": [[0, 0]], "sd": [[1, 1, 1]]}, "shapes disagree"),
        (mk.Poisson, {"rate": [1, -1]}, r"rate\[1\]"),
        (mk.Poisson, {"rates": [1]}, "Did you mean 'rate'"),
        (mk.Categorical, {"probabilities": [[0.1, 0.6], [0.6, 0.3], [0.3, 0.1]]}, "transposed"),
        (mk.Categorical, {"probabilities": MOVES, "symbols": "abc"}, "3 symbols"),
    ],
)
def test_bad_families(family, values, message):
    with pytest.raises(mk.ModelError, match=message):
        family(**values)


def test_rows_are_kept_or_mended():
    kept = [0.1, 0.2, 0.7 + 1e-13]
    model = build(initial=kept, transition=[kept, [0.33] * 3, kept], emission=mk.Poisson([1, 2, 3]))
    assert model.transition[0].tolist() == model.initial.tolist() == kept
    assert_allclose(model.transition[1], 1 / 3, rtol=1e-15)


def test_each_form_of_transition():
    named = {"a": {"a": 0.9, "b": 0.1}, "b": {"b": 0.7, "a": 0.3}}
    for transition in (
        sparse.csr_matrix(MOVES),
        sparse.dok_array(np.array(MOVES)),
        sparse.coo_array(np.array(MOVES)),
        named,
    ):
        assert_array_equal(build(transition=transition).transition, MOVES)
    assert build(transition=named).states == ("a", "b")


def test_a_model_is_immutable():
    moves = np.array(MOVES)
    model = build(transition=moves, states=["calm", "wild"], final=["wild"])
    moves[0] = 0.5
    assert model.transition[0, 0] == 0.9
    for values in model.parameters().values():
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 0
    for owner, name in ((model, "initial"), (model.emission, "rate")):
        with pytest.raises(AttributeError, match="immutable"):
            setattr(owner, name, [1, 0])
    changed = model.replace(state0=[1, 0], states=["x", "y"])
    assert (list(changed.parameters()), changed.final) == (["state0", "transition", "emission.rate"], ("y",))
    assert "Poisson(rate=[1, 5])" in repr(model)


def test_stationary_distributions(rng):
    def long_run(moves, initial):
        return mk.HMM(initial=initial, transition=moves, emission=mk.Precomputed()).stationary()

    for _ in range(100):
        moves, initial = rows(rng, 6, 6, 0.75), rows(rng, 1, 6)[0]
        lazy = (moves + np.eye(6)) / 2  # the same long run, with no period
        assert_allclose(long_run(moves, initial), initial @ np.linalg.matrix_power(lazy, 2**16), atol=1e-9)
    assert_allclose(long_run([[1, 1e-20], [3e-20, 1]], [1, 0]), [0.75, 0.25], rtol=1e-13)


def test_forecasts():
    model = two_regimes()
    future = model.forecast(3, after=[4.0, 3.0])
    states = future.state_probabilities
    assert_allclose(states[2], model.filter([4.0, 3.0, None, None, None])[-1])
    assert_allclose(future.mean, states @ [0, 3])
    for level in (1e-9, 0.3, 0.99):
        assert_allclose((states * stats.norm.cdf(future.quantile(level)[:, None], [0, 3], [1, 1.5])).sum(axis=1), level)
    assert build(initial=[0, 1]).forecast(1).quantile([0.001, 0.5, 0.9]).tolist() == [[0, 5, 8]]
    with pytest.raises(mk.MarkovaError, match="Only Categorical"):
        _ = future.symbol_probabilities


def test_a_stream_with_a_lag(rng):
    model = two_regimes()
    x, stream = model.sample(30, rng=rng).observations, model.stream(lag=4)
    for t, value in enumerate(x):
        stream.update(value)
        assert stream.smoothed is None if t < 4 else np.allclose(stream.smoothed, model.smooth(x[: t + 1])[t - 4])
    with pytest.raises(mk.DataError, match="step 30"):
        stream.update(np.inf)
    assert stream.log_likelihood == pytest.approx(model.log_likelihood(x))
    assert_allclose(stream.forecast(3).mean, model.forecast(3, after=x).mean)


def test_pseudo_residuals_are_standard_normal(rng):
    for model in (two_regimes(), build(), build(emission=mk.ZeroInflated(mk.Gamma([1, 5], [1, 2]), [0.3, 0.1]))):
        x = model.sample(5000, rng=rng).observations
        residuals = model.pseudo_residuals(x, rng=rng)
        assert stats.kstest(residuals, "norm").pvalue > 1e-3
        assert abs(np.corrcoef(residuals[1:], residuals[:-1])[0, 1]) < 0.05
        assert stats.kstest(model.pseudo_residuals(x * 2, rng=rng), "norm").pvalue < 1e-6
    assert np.isnan(build().pseudo_residuals([1, None])).tolist() == [False, True]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_model_pickles_with_any_protocol(protocol):
    model = build()
    assert pickle.loads(pickle.dumps(model, protocol)).log_likelihood([1, 7]) == model.log_likelihood([1, 7])
