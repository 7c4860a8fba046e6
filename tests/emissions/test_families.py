import mpmath
import numpy as np
import pytest
from families import COVARIANCES, FAMILIES, MEANS, SHARES
from numpy.testing import assert_allclose
from scipy import stats

import markova as mk


@pytest.mark.parametrize("name", FAMILIES)
def test_the_kit_passes(name):
    mk.check_family(*FAMILIES[name])


@pytest.mark.parametrize(
    ("method", "fault", "message"),
    [
        ("log_density", lambda logs: logs + np.array([0, 0.3]), "does not sum to 1"),
        ("sample", lambda draws: draws + (draws > 4), "Samples do not"),
        ("cdf", lambda levels: levels**2, "follow the cdf"),
        ("estimate", lambda values: {"rate": values["rate"] * 1.05}, "closed form"),
        ("gradient", lambda values: {"rate": values["rate"] * 2}, "gradient"),
    ],
)
def test_the_kit_finds_faults(method, fault, message):
    faulty = type("Faulty", (mk.Poisson,), {method: lambda *arguments: fault(getattr(mk.Poisson, method)(*arguments))})
    with pytest.raises(AssertionError, match=message):
        mk.check_family(faulty([2, 6]))


def test_missing_features_are_integrated_out(rng):
    model = mk.HMM(initial=[0.5, 0.5], transition=[[0.9, 0.1], [0.2, 0.8]], emission=FAMILIES["full"][0])
    x = model.sample(400, rng=rng).observations
    x[rng.random(x.shape) < 0.3] = np.nan
    logs = [
        [
            stats.multivariate_normal.logpdf(row[s], m[s], c[s][:, s]) if s.any() else 0
            for m, c in zip(MEANS, COVARIANCES, strict=True)
        ]
        for row, s in zip(x, x == x, strict=True)
    ]
    assert_allclose(model.smooth(x), model.replace(emission=mk.Precomputed()).smooth(np.array(logs)), atol=1e-12)
    em, direct = (mk.fit(x, start=model, method=method) for method in ("em", "direct"))
    assert (np.diff(em.history) > -1e-9).all()
    assert em.log_likelihood == pytest.approx(direct.log_likelihood, abs=1e-5)
    assert mk.fit(x, 2, mk.Gaussian(), initial="free", rng=0).log_likelihood > em.log_likelihood - 1e-3


def test_a_missing_count_drops_out_of_a_multinomial():
    logs = mk.Multinomial(SHARES).log_density(np.array([[2, np.nan, 3]]))
    assert_allclose(logs[0], stats.binom.logpmf(2, 5, SHARES[:, 0] / (SHARES[:, 0] + SHARES[:, 2])))


def test_densities_keep_their_digits_at_extremes():
    with mpmath.workdps(60):
        n, k, p = mpmath.mpf(10**12), mpmath.mpf(250_000_500_000), mpmath.mpf(0.25)
        binomial = mpmath.log(mpmath.binomial(n, k)) + k * mpmath.log(p) + (n - k) * mpmath.log(1 - p)
        gamma = n * mpmath.log(n / 1e6) + (n - 1) * mpmath.log(1e6 + 1) - n * (1e6 + 1) / 1e6 - mpmath.loggamma(n)
    for family, x, expected in [
        (mk.Binomial([0.25], trials=10**12), float(k), float(binomial)),
        (mk.Gamma([1e6], [1.0]), 1e6 + 1, float(gamma)),
        (mk.NegativeBinomial([4], [1e16]), 7.0, stats.poisson.logpmf(7, 4)),
        (mk.StudentT([0], [1], [1e16]), 2.0, stats.norm.logpdf(2)),
    ]:
        assert_allclose(family.log_density(np.array([x]))[0, 0], expected, rtol=1e-9)
