"""One of each built-in family, with a reference for its log density."""

import numpy as np
from scipy import stats

import markova as mk

MEANS, SDS = np.array([[0.0, 1, -1], [3, 0, 2]]), np.array([[1.0, 2, 0.5], [1, 0.7, 1]])
COVARIANCES = np.array([[[1, 0.6, 0.2], [0.6, 2, -0.5], [0.2, -0.5, 1]], [[2, -0.9, 0], [-0.9, 1, 0.3], [0, 0.3, 1]]])
SHARES = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])


def gamma_logs(x, k):
    return stats.gamma.logpdf(x, (1, 9)[k], scale=(1, 2 / 3)[k])


FAMILIES = {
    "categorical": (mk.Categorical(SHARES), lambda x, k: np.log(SHARES[k, x])),
    "gaussian": (mk.Gaussian([0, 3], [1, 2]), lambda x, k: stats.norm.logpdf(x, 3 * k, 1 + k)),
    "diagonal": (mk.Gaussian(MEANS, SDS), lambda x, k: stats.norm.logpdf(x, MEANS[k], SDS[k]).sum(axis=1)),
    "spherical": (mk.Gaussian(MEANS, [1, 2]), lambda x, k: stats.norm.logpdf(x, MEANS[k], 1 + k).sum(axis=1)),
    "full": (
        mk.Gaussian(MEANS, covariance=COVARIANCES),
        lambda x, k: stats.multivariate_normal.logpdf(x, MEANS[k], COVARIANCES[k]),
    ),
    "tied": (mk.Gaussian(MEANS, covariance=COVARIANCES[[0, 0]], shared=["covariance"]), None),
    "shared mean": (mk.Gaussian([1, 1], [1, 4], shared=["mean"]), None),
    "poisson": (mk.Poisson([2, 150]), lambda x, k: stats.poisson.logpmf(x, (2, 150)[k])),
    "bernoulli": (mk.Bernoulli([0.15, 0.8]), lambda x, k: stats.bernoulli.logpmf(x, (0.15, 0.8)[k])),
    "binomial": (mk.Binomial([0.2, 0.6], trials=12), lambda x, k: stats.binom.logpmf(x, 12, (0.2, 0.6)[k])),
    "multinomial": (mk.Multinomial(SHARES, trials=6), lambda x, k: stats.multinomial.logpmf(x, 6, SHARES[k])),
    "negative binomial": (
        mk.NegativeBinomial([2, 20], [2, 5]),
        lambda x, k: stats.nbinom.logpmf(x, (2, 5)[k], (0.5, 0.2)[k]),
    ),
    "exponential": (mk.Exponential([4, 0.25]), lambda x, k: stats.expon.logpdf(x, scale=(0.25, 4)[k])),
    "gamma": (mk.Gamma([1, 6], [1, 2]), gamma_logs),
    "gamma, shared sd": (mk.Gamma([2, 6], [1, 1], shared=["sd"]), None),
    "lognormal": (
        mk.LogNormal([0, 2], [1, 0.5]),
        lambda x, k: stats.lognorm.logpdf(x, (1, 0.5)[k], scale=np.exp(2 * k)),
    ),
    "beta": (mk.Beta([0.2, 0.7], [4, 20]), lambda x, k: stats.beta.logpdf(x, (0.8, 14)[k], (3.2, 6)[k])),
    "student t": (mk.StudentT([0, 5], [1, 2], [4, 9]), lambda x, k: stats.t.logpdf(x, (4, 9)[k], 5 * k, 1 + k)),
    "von mises": (mk.VonMises([3, 0], [1, 8]), lambda x, k: stats.vonmises.logpdf(x, (1, 8)[k], (3, 0)[k])),
    "mixture": (
        mk.Mixture([mk.Gaussian([-3, 0], [1, 1]), mk.Gaussian([3, 8], [1, 1])], weights=[[0.3, 0.7]] * 2),
        lambda x, k: np.log(0.3 * stats.norm.pdf(x, (-3, 0)[k]) + 0.7 * stats.norm.pdf(x, (3, 8)[k])),
    ),
    "mixture of counts": (mk.Mixture([mk.Poisson([1, 20]), mk.Poisson([8, 50])], weights=[[0.5, 0.5]] * 2), None),
    "mixture of symbols": (
        mk.Mixture(
            [mk.Categorical(SHARES, "abc"), mk.Categorical(SHARES**2 / (SHARES**2).sum(1)[:, None], "abc")],
            weights=[[0.5, 0.5]] * 2,
        ),
        None,
    ),
    "mixture of full": (
        mk.Mixture([mk.Gaussian(MEANS + shift, covariance=COVARIANCES) for shift in (0, 6)], weights=[[0.5, 0.5]] * 2),
        None,
    ),
    "zero-inflated gamma": (
        mk.ZeroInflated(mk.Gamma([1, 6], [1, 2]), [0.3, 0.1]),
        lambda x, k: np.where(x == 0, np.log((0.3, 0.1)[k]), np.log((0.7, 0.9)[k]) + gamma_logs(x + (x == 0), k)),
    ),
    "zero-inflated poisson": (
        mk.ZeroInflated(mk.Poisson([2, 9]), [0.3, 0.1]),
        lambda x, k: np.log((0.3, 0.1)[k] * (x == 0) + (0.7, 0.9)[k] * stats.poisson.pmf(x, (2, 9)[k])),
    ),
    "zero-inflated gaussians": (mk.ZeroInflated(mk.Gaussian(MEANS, SDS), [0.3, 0.1]), None),
}
