"""Default fits: the optimum, the units, and awkward data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import rows, two_regimes

import markova as mk
from markova.learning import leaps, polish


@pytest.mark.parametrize(("states", "steps"), [(4, 400), (5, 400), (3, 100_000)])
def test_it_does_as_well_as_a_start_at_the_truth(states, steps, rng):
    emission = mk.Gaussian(np.arange(states) * 2.0, rng.uniform(0.5, 1.2, states))
    truth = mk.HMM(
        initial="stationary", transition=0.7 * np.eye(states) + 0.3 * rows(rng, states, states), emission=emission
    )
    x = truth.sample(steps, rng=rng).observations
    fit = mk.fit(x, states, mk.Gaussian(), rng=1)
    assert fit.log_likelihood > mk.fit(x, start=truth).log_likelihood - 1e-3
    assert (np.diff(fit.model.emission.mean) > 0).all()
    assert fit.model.log_likelihood(x) == pytest.approx(fit.log_likelihood, rel=1e-12)
    with mk.threads(1):
        assert_array_equal(mk.fit(x, states, mk.Gaussian(), rng=1).model.transition, fit.model.transition)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
@pytest.mark.parametrize(
    ("family", "truth"),
    [(mk.Gaussian(), two_regimes()), (mk.StudentT(), two_regimes()), (mk.Gaussian(), two_regimes([[0, 0], [2, 3]]))],
)
def test_units_do_not_matter(family, truth, scale, shift, rng):
    x = truth.sample(300, rng=rng).observations
    usual, other = mk.fit(x, 2, family, rng=0), mk.fit(x * scale + shift, 2, family, rng=0)
    assert other.model.decode(x * scale + shift).states == usual.model.decode(x).states
    assert other.log_likelihood + x.size * np.log(scale) == pytest.approx(usual.log_likelihood, abs=1e-4)
    assert_allclose((other.model.emission.mean - shift) / scale, usual.model.emission.mean, atol=1e-4)
    assert_allclose(
        other.standard_errors()["emission.mean"] / scale, usual.standard_errors()["emission.mean"], rtol=1e-2
    )


def awkward(name, rng):
    x = two_regimes().sample(400, rng=rng).observations
    return {
        "a third zeros": np.where(
            rng.random(400) < 1 / 3, 0, two_regimes((0, 0), (1, 3)).sample(400, rng=rng).observations
        ),
        "far outlier": np.where(np.arange(400) == 77, 1e7, x),
        "rounded": np.round(x / 2),
        "constant column": np.c_[x, np.full(400, 7.0)],
        "collinear": np.c_[x, 2 * x + 1, rng.normal(size=400)],
        "length 1": list(x[:, None]),
    }[name]


@pytest.mark.parametrize("states", [2, 3])
@pytest.mark.parametrize(
    "family", [mk.Gaussian(), mk.Gaussian(covariance="diagonal"), mk.StudentT(), mk.Mixture(mk.Gaussian())], ids=repr
)
@pytest.mark.parametrize(
    "name", ["a third zeros", "far outlier", "rounded", "constant column", "collinear", "length 1"]
)
def test_awkward_data(name, family, states, rng):
    x = awkward(name, rng)
    if np.ndim(x[0]) and name != "length 1" and family.shape == ():
        x = x[:, 0]
    fit = mk.fit(x, states, family, rng=0, restarts=12, max_iterations=200)
    assert fit.model.log_likelihood(x) == pytest.approx(fit.log_likelihood, abs=1e-3)
    for label, values in fit.model.parameters().items():
        assert np.isfinite(values).all()
        if label.endswith(("sd", "scale", "covariance")):
            assert values.reshape(states, -1)[:, 0].min() > (0.02**2 if label.endswith("covariance") else 0.02)
    assert "log-likelihood" in fit.summary()


@pytest.mark.parametrize("name", ["constant column", "collinear"])
def test_a_feature_with_nothing_to_add_changes_no_state(name, rng):
    x = awkward(name, rng)
    reduced = np.delete(x, 1, axis=1)
    full, less = mk.fit(x, 2, mk.Gaussian(), rng=0), mk.fit(reduced, 2, mk.Gaussian(), rng=0)
    assert full.converged
    assert_allclose(full.model.smooth(x), less.model.smooth(reduced), atol=1e-3)
    assert full.n_parameters == less.n_parameters
    for key in ("transition", "emission.mean", "emission.covariance" if name == "collinear" else "initial"):
        assert_allclose(full.standard_errors()[key].flat[0], less.standard_errors()[key].flat[0], rtol=1e-2)


def test_many_changes_in_a_chain_that_never_goes_back(rng):
    lengths, means = [76, 81, 115, 143, 14, 30, 125, 142], [-3.0, -6, -3, -6, -9, -6, -9, -12]
    x = np.repeat(means, lengths) + rng.normal(size=sum(lengths))
    for seed in range(3):
        assert_allclose(
            mk.fit(x, emission=mk.Gaussian(), transition=mk.left_to_right(8), rng=seed).model.emission.mean,
            means,
            atol=1,
        )
    assert mk.fit(x, start=two_regimes((-3, -9)), transition=mk.left_to_right(2)).model.initial[0] == pytest.approx(1)


def test_a_collapsing_state_is_held_and_reported(rng):
    x = awkward("far outlier", rng)
    fit = mk.fit(x, start=two_regimes((0, 1e6), (1, 1e6)), method="em")
    assert (np.diff(fit.history) > -1e-9).all()
    assert "state 1 is held" in fit.notes[0]
    assert np.isnan(fit.standard_errors()["emission.sd"]).tolist() == [False, True]


def test_a_truly_narrow_state_is_left_alone(rng):
    x = two_regimes(sd=(1, 1e-5)).sample(500, rng=rng).observations
    assert mk.fit(x, 2, mk.Gaussian(), rng=0).model.emission.sd[1] == pytest.approx(1e-5, rel=0.2)


@pytest.mark.parametrize("method", ["em", "direct"])
def test_a_state_that_is_never_visited_keeps_its_values(method, rng):
    start = two_regimes((0, 1e4), (1, 1)).replace(initial=[0.5, 0.5])
    fit = mk.fit(rng.normal(size=100), start=start, method=method)
    assert (fit.model.emission.mean[1], fit.model.emission.sd[1], fit.converged) == (1e4, 1, True)
    assert np.isnan(fit.standard_errors()["emission.mean"]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("data", "family", "message"),
    [
        ([1.0, 2.0] * 50, mk.Gaussian(), "only 2 distinct values"),
        ([1, 2] * 50, mk.Poisson(), "only 2 distinct values"),
        (["a"] * 9, mk.Categorical(), "only 1 distinct value"),
        ([], mk.Gaussian(), "nothing to learn"),
        ([None] * 9, mk.Poisson(), "nothing to learn"),
    ],
)
def test_data_that_cannot_support_the_model(data, family, message):
    with pytest.raises(mk.DataError, match=message):
        mk.fit(data, 3, family)


@pytest.mark.parametrize("module", [leaps, polish])
def test_ctrl_c_leaves_the_best_so_far(module, monkeypatch, rng):
    x, calls, real = (
        two_regimes().sample(300, rng=rng).observations,
        iter(range(20 if module is leaps else 1)),
        module.update,
    )

    def update(*arguments, **options):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    monkeypatch.setattr(module, "update", update)
    with pytest.raises(KeyboardInterrupt) as caught:
        mk.fit(x, 3, mk.Gaussian() if module is leaps else mk.StudentT(), rng=0)
    fit = caught.value.fit
    assert (fit.converged, fit.stop_reason) == (False, "interrupted")
    assert fit.model.log_likelihood(x) == pytest.approx(fit.log_likelihood)
    assert fit.log_likelihood > two_regimes().log_likelihood(x)


@pytest.mark.parametrize("progress", [None, True])
def test_progress_goes_to_standard_error_when_wanted(progress, capsys, rng):
    mk.fit(rng.normal(size=50), 2, mk.Gaussian(), progress=progress, rng=0)
    shown = capsys.readouterr()
    assert (shown.out, "update" in shown.err) == ("", bool(progress))
