"""Default fits: how often they reach the best optimum, and how long they take on a million rows."""

import json
import statistics
import warnings
from functools import partial

import numpy as np
import pandas as pd
from hmmlearn import hmm
from peers import make_case, read_genome
from timing import once

import markova as mk

FAMILIES = {
    "poisson": (mk.Poisson(), hmm.PoissonHMM),
    "gaussian": (mk.Gaussian(), hmm.GaussianHMM),
    "shared sd": (mk.Gaussian(shared=["sd"]), partial(hmm.GaussianHMM, covariance_type="tied")),
    "symbols": (mk.Categorical(), hmm.CategoricalHMM),
}
PUBLISHED = [
    *[(f"earthquakes_{k}_{start}", "count", k, "poisson", start) for k in (2, 3) for start in ("stationary", "free")],
    *[(f"geyser_waiting_{k}", "waiting", k, "gaussian", "stationary") for k in (2, 3)],
    ("fetal_lamb_2", "count", 2, "poisson", "stationary"),
    ("fedfunds_mean", "fedfunds", 2, "shared sd", "stationary"),
    ("speed_rt", "rt", 2, "gaussian", "free"),
    ("lambda", None, 2, "symbols", "free"),
]
OTHERS = [
    *[
        (name, column, "poisson")
        for name, column in [("earthquakes", "count"), ("fetal_lamb", "count"), ("seizures", "count")]
    ],
    *[
        (name, column, "gaussian")
        for name, column in [("geyser", "waiting"), ("fedfunds", "fedfunds"), ("speed", "rt")]
    ],
    *[
        (name, column, "gaussian")
        for name, column in [("sp500_weekly_abs_returns", "areturns"), ("hamilton_gnp", "growth"), ("nile", "volume")]
    ],
]


def _peer_score(family, states, x, seed):
    with warnings.catch_warnings(action="ignore"):
        try:
            return FAMILIES[family][1](states, random_state=seed).fit(x[:, None]).score(x[:, None])
        except ValueError:  # its fit left a row of NaN or of zeros
            return -np.inf


def _row(name, x, states, family, initial, best, seeds):
    """hmmlearn can only learn a free start. That never does worse, so it is held to the same mark."""
    runs = [once(partial(mk.fit, x, states, FAMILIES[family][0], initial=initial, rng=seed)) for seed in range(seeds)]
    ours, theirs = (
        [fit.log_likelihood for _, fit in runs],
        [_peer_score(family, states, x, seed) for seed in range(seeds)],
    )
    best = max(ours) if best is None else best
    rates = [np.mean(np.array(scores) > best - 0.02) for scores in (ours, theirs)]
    print(
        f"{name:30}{best:12.3f}{rates[0]:9.0%}{rates[1]:9.0%}{statistics.median(t for t, _ in runs):9.2f}", flush=True
    )
    return rates


def optima(options):
    cases = {case["id"]: case for case in json.loads((options.data / "cases.json").read_text())}
    print(f"The share of {options.seeds} seeds that end within 0.02 of the best known log-likelihood, or above it.")
    print(f"{'':30}{'best':>12}{'markova':>9}{'hmmlearn':>9}{'seconds':>9}")
    rates = []
    for name, column, *model in PUBLISHED:
        path = options.data / cases[name]["file"]
        x = (
            pd.read_csv(path)[column].to_numpy()
            if column
            else np.unique(list(read_genome(path)), return_inverse=True)[1]
        )
        rates.append(_row(name, x, *model, cases[name]["computed"]["loglik"], options.seeds))
    print(
        "Published cases: {:.1%} and {:.1%}. For the rest, the mark is Markova's best seed.".format(
            *np.mean(rates, axis=0)
        )
    )
    rates = []
    for name, column, family in OTHERS:
        x = pd.read_csv(options.data / f"{name}.csv")[column].to_numpy()
        rates += [_row(f"{name} {k}", x, k, family, "stationary", None, options.seeds) for k in (4, 5)]
    print("With 4 and 5 states: {:.1%} and {:.1%}.".format(*np.mean(rates, axis=0)))


def large(_):
    print("Seconds for a default fit of a million rows, and its log-likelihood less that of the true model.")
    for states, family in [(2, "gaussian"), (3, "gaussian"), (5, "gaussian"), (3, "symbols")]:
        case = make_case(states, family, 1, 1_000_000, np.random.default_rng(0))
        x, (ours, theirs) = case.data[0], FAMILIES[family]
        mk.fit(x[:100_000], states, ours, restarts=2, max_iterations=2)
        seconds, fit = once(partial(mk.fit, x, states, ours, rng=0))
        peer_seconds, peer = once(partial(theirs(states, random_state=0).fit, x[:, None]))
        truth = case.model.log_likelihood(x)
        gains = fit.log_likelihood - truth, peer.score(x[:, None]) - truth
        print(
            f"{states} {family:9} markova {seconds:5.2f} ({gains[0]:+.1f})   "
            f"hmmlearn {peer_seconds:5.2f} ({gains[1]:+.1f})"
        )
