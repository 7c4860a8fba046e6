"""Models beyond the plain chain, each with its probability of a path written straight from the definition."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

import markova as mk


class Case(NamedTuple):
    model: mk.HMM
    joint: Callable  # of a dataframe, and a state for each row after the lags
    lags: int = 0

    def paths(self, table):
        every = itertools.product(range(self.model.n_states), repeat=len(table) - self.lags)
        return {path: self.joint(table, path) for path in every}


def table_of(rng, rows):
    """Columns for every case."""
    x, y, z = rng.normal(size=(3, rows))
    counts = {"count": rng.poisson(2, rows), "flag": rng.integers(2, size=rows)}
    words = {"group": rng.choice(["a", "b"], rows), "t": np.cumsum(rng.gamma(2, 0.5, rows))}
    return pd.DataFrame({"x": x, "y": y, "z": z, **counts, **words})


def stationary(matrix):
    vector = linalg.null_space(matrix.T - np.eye(len(matrix)), rcond=1e-10)[:, 0]
    return vector / vector.sum()


def _moves(matrices, path):
    return np.prod([matrices[t][path[t - 1], path[t]] for t in range(1, len(path))])


def _gaussian(rng, states):
    mean, sd = rng.normal(2.5 * np.arange(states) - 2, 0.3), rng.uniform(0.7, 1.5, states)

    def density(table, path):
        return np.nanprod(stats.norm.pdf(table.y.to_numpy(), mean[list(path)], sd[list(path)]))

    return {"y": mk.Gaussian(mean, sd)}, density


def _logit(rng, states, lag=0, allowed=None):
    slopes = rng.normal(size=(states, states, 3)) * (1 - np.eye(states))[..., None]

    def matrices(table):
        terms = np.column_stack([np.ones(len(table)), table.x, table.group == "b"])
        terms = terms[np.maximum(np.arange(len(table)) - lag, 0)]
        scores = np.einsum("ijn,tn->tij", slopes, terms)
        return special.softmax(scores if allowed is None else np.where(allowed, scores, -np.inf), axis=2)

    return mk.Logit("x + C(group, levels=['a', 'b'])", slopes, lag=lag, allowed=allowed), matrices


def logit(rng, lag=0, allowed=None, start="free"):
    (emission, density), (transition, matrices) = _gaussian(rng, 3), _logit(rng, 3, lag, allowed)
    free, opening = rng.dirichlet(np.ones(3)), rng.normal(size=(3, 2)) * [[0], [1], [1]]
    initial = {"free": free, "stationary": "stationary", "logit": mk.Logit("z", opening)}[start]

    def joint(table, path):
        own = matrices(table)
        first = free if start == "free" else special.softmax(opening @ [1, table.z.iloc[0]])
        return (
            (stationary(own[0]) if start == "stationary" else first)[path[0]] * _moves(own, path) * density(table, path)
        )

    return Case(mk.HMM(initial=initial, transition=transition, emission=emission), joint)


def regression(rng, response="gaussian"):
    matrix, b, sd = rng.dirichlet(np.ones(2), 2), rng.normal(0, 0.3, (4, 2)), rng.uniform(0.7, 1.5, 2)
    column = {"gaussian": "y", "poisson": "count", "bernoulli": "flag"}[response]
    if response == "bernoulli":  # a coin flip says so little that its states need opposite slopes and long stays
        matrix, b[1] = 0.8 * np.eye(2) + 0.2 * matrix, [-2, 2]
    b[2:] = -abs(b[2:]) if response == "poisson" else b[2:]
    coefficients, spread = dict(zip(["intercept", "x", "lag1", "lag2"], b, strict=True)), sd if column == "y" else None

    def joint(table, path):
        y, s = table[column].to_numpy(), list(path)
        eta = b[0, s] + b[1, s] * table.x.to_numpy()[2:] + b[2, s] * y[1:-1] + b[3, s] * y[:-2]
        density = {
            "y": stats.norm.pdf(y[2:], eta, sd[s]),
            "count": stats.poisson.pmf(y[2:], np.exp(eta)),
            "flag": stats.bernoulli.pmf(y[2:], special.expit(eta)),
        }[column]
        return stationary(matrix)[s[0]] * _moves([matrix] * len(s), s) * density.prod()

    family = mk.Regression("x", coefficients, sd=spread, lags=2, response=response)
    return Case(mk.HMM(initial="stationary", transition=matrix, emission={column: family}), joint, 2)


def vector(rng):
    matrix, start, level = rng.dirichlet(np.ones(2), 2), rng.dirichlet(np.ones(2)), rng.normal(size=(2, 2))
    slopes, roots, rate = rng.normal(0, 0.3, (2, 2, 2)), rng.normal(size=(2, 2, 2)), rng.uniform(1, 3, 2)
    covariance = roots @ roots.swapaxes(1, 2) + np.eye(2) / 2

    def joint(table, path):
        y, s = table[["y", "z"]].to_numpy(), list(path)
        each = [
            stats.multivariate_normal.pdf(y[t + 1], level[k] + slopes[k] @ y[t], covariance[k]) for t, k in enumerate(s)
        ]
        counts = stats.poisson.pmf(table["count"].to_numpy()[1:], rate[s])
        return start[s[0]] * _moves([matrix] * len(s), s) * np.prod(each) * counts.prod()

    family = mk.Regression("1", {"intercept": level, "lag1": slopes}, covariance=covariance, lags=1)
    return Case(
        mk.HMM(initial=start, transition=matrix, emission={("y", "z"): family, "count": mk.Poisson(rate)}), joint, 1
    )


def hamilton(rng, driven=False):
    matrix, b, sd, rate = (
        rng.dirichlet(np.ones(2), 2),
        rng.normal(0, 0.4, (4, 2)),
        rng.uniform(0.7, 1.5, 2),
        np.array([1, 3]),
    )
    transition, matrices = _logit(rng, 2) if driven else (matrix, lambda table: [matrix] * len(table))

    def joint(table, path):
        own, total, y, z = matrices(table), 0.0, table.y.to_numpy(), table.z.to_numpy()
        for earlier in itertools.product(range(2), repeat=2):
            s = np.array([*earlier, *path])
            gap = y - b[0, s] - b[1, s] * z
            errors = gap[2:] - b[2, s[2:]] * gap[1:-1] - b[3, s[2:]] * gap[:-2]
            total += stationary(own[0])[s[0]] * _moves(own, s) * stats.norm.pdf(errors, 0, sd[s[2:]]).prod()
        return total * stats.poisson.pmf(table["count"].to_numpy()[2:], rate[list(path)]).prod()

    family = mk.Regression(
        "z", dict(zip(["intercept", "z", "lag1", "lag2"], b, strict=True)), sd=sd, lags=2, form="mean"
    )
    return Case(
        mk.HMM(initial="stationary", transition=transition, emission={"y": family, "count": mk.Poisson(rate)}), joint, 2
    )


def semi_markov(rng, kind="poisson", start="free"):
    (emission, density), mean, size = _gaussian(rng, 3), rng.uniform(0.5, 3, 3), rng.uniform(1, 4, 3)
    matrix, first, steps = rng.random((3, 3)) * (1 - np.eye(3)), rng.dirichlet(np.ones(3)), np.arange(400)[:, None]
    matrix, short = matrix / matrix.sum(axis=1, keepdims=True), rng.dirichlet(np.ones(3), 3)
    durations, exactly = {
        "poisson": (mk.Poisson(mean), stats.poisson.pmf(steps, mean)),
        "negative binomial": (mk.NegativeBinomial(mean, size), stats.nbinom.pmf(steps, size, size / (size + mean))),
        "table": (short, np.vstack([short.T, np.zeros((397, 3))])),
    }[kind]

    def at_least(chances):
        return np.cumsum(chances[::-1], axis=0)[::-1]

    def joint(table, path):
        stays, total = [(k, len(list(run))) for k, run in itertools.groupby(path)], density(table, path)
        for n, (k, length) in enumerate(stays):
            chances = exactly * first
            if n:
                chances = exactly * matrix[stays[n - 1][0]]
            elif start == "stationary":  # the rest of a stay that is met at a random time
                chances = at_least(exactly) * stationary(matrix)
                chances = chances / chances.sum()
            total *= (at_least(chances) if n == len(stays) - 1 else chances)[length - 1, k]
        return total

    initial = first if start == "free" else start
    return Case(mk.HMM(initial=initial, transition=mk.SemiMarkov(matrix, durations), emission=emission), joint)


def continuous(rng, covariates=False, exact=False):
    (emission, density), start = _gaussian(rng, 3 - exact), rng.dirichlet(np.ones(3)) * [1, 1, not exact]
    rates, slopes = rng.uniform(0.1, 1, (3, 3)) * (1 - np.eye(3)), rng.normal(0, 0.5, (3, 3, 1)) * covariates
    rates[2], start = rates[2] * (not exact), start / start.sum()
    slopes = slopes * (rates > 0)[..., None]

    def joint(table, path):
        dead, total = (table.y == 999).to_numpy(), start[path[0]]
        if exact and list(dead) != [k == 2 for k in path]:
            return 0.0
        for t in range(1, len(path)):
            q = rates * np.exp(slopes[..., 0] * table.x.iloc[t - 1])
            q -= np.diag(q.sum(axis=1))
            step = linalg.expm(q * (table.t.iloc[t] - table.t.iloc[t - 1]))
            total *= (step @ q if dead[t] else step)[path[t - 1], path[t]]
        return total * density(table[~dead], np.array(path)[~dead])

    options = ({"formula": "x", "coefficients": slopes} if covariates else {}) | ({"exact": {2: 999}} if exact else {})
    return Case(mk.HMM(initial=start, transition=mk.ContinuousTime(rates, **options), emission=emission), joint)


CASES = {
    "logit": logit,
    "logit, lagged and masked": lambda rng: logit(rng, 1, mk.banded(3)),
    "logit, stationary": lambda rng: logit(rng, start="stationary"),
    "logit start": lambda rng: logit(rng, 1, start="logit"),
    "gaussian regression": regression,
    "poisson regression": lambda rng: regression(rng, "poisson"),
    "bernoulli regression": lambda rng: regression(rng, "bernoulli"),
    "vector autoregression": vector,
    "mean form": hamilton,
    "mean form with a logit": lambda rng: hamilton(rng, driven=True),
    "poisson stays": semi_markov,
    "negative binomial stays, stationary": lambda rng: semi_markov(rng, "negative binomial", "stationary"),
    "table of stays": lambda rng: semi_markov(rng, "table"),
    "table of stays, stationary": lambda rng: semi_markov(rng, "table", "stationary"),
    "continuous": continuous,
    "continuous with covariates": lambda rng: continuous(rng, covariates=True),
    "continuous with an exact state": lambda rng: continuous(rng, covariates=True, exact=True),
}
