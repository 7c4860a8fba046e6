"""Whole default fits beside statsmodels, and a fit of a million rows with covariates."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
from statsmodels.tsa.api import MarkovAutoregression, MarkovRegression
from timing import once, seconds

import markova as mk


def _published(folder):
    fed, gnp, production = (pd.read_csv(folder / f"{name}.csv") for name in ("fedfunds", "hamilton_gnp", "filardo"))
    production = production.assign(lead=production.dmdlleading.shift(1))[1:]
    rate, rule = fed.fedfunds.to_numpy(), fed.assign(last=fed.fedfunds.shift(1))[4:]
    returns = pd.read_csv(folder / "sp500_weekly_abs_returns.csv")
    weekly, terms = returns.areturns.to_numpy(), ["last", "ogap", "inf"]
    about_a_mean = mk.Regression(lags=4, form="mean", shared=["lags", "sd"])
    hamilton = partial(MarkovAutoregression, k_regimes=2, order=4, switching_ar=False)
    return {
        "funds rate, mean": (
            (fed, 2, {"fedfunds": mk.Gaussian(shared=["sd"])}),
            {},
            partial(MarkovRegression, rate, 2),
        ),
        "funds rate, a lag": (
            (fed, 2, {"fedfunds": mk.Regression(lags=1, shared=["sd"])}),
            {},
            partial(MarkovRegression, rate[1:], 2, exog=rate[:-1]),
        ),
        **{
            f"funds rate, rule, {k} regimes": (
                (rule, k, {"fedfunds": mk.Regression(" + ".join(terms), shared=["sd"])}),
                {},
                partial(MarkovRegression, rate[4:], k, exog=rule[terms].to_numpy()),
            )
            for k in (2, 3)
        },
        "absolute returns": (
            (returns, 2, {"areturns": mk.Regression(lags=1)}),
            {},
            partial(MarkovRegression, weekly[1:], 2, exog=weekly[:-1], switching_variance=True),
        ),
        "Hamilton": ((gnp, 2, {"growth": about_a_mean}), {}, partial(hamilton, gnp.growth.to_numpy())),
        "Filardo": (
            (production, 2, {"dlip": about_a_mean}),
            {"transition": mk.Logit("lead")},
            partial(
                hamilton, production.dlip.to_numpy(), exog_tvtp=production.assign(one=1.0)[["one", "lead"]].to_numpy()
            ),
        ),
    }


def _simulated(rows, states, rng):
    slopes = np.stack([np.full((states, states), -3.0), rng.normal(0, 0.5, (states, states))], axis=2)
    family = mk.Regression(
        "z", {"intercept": 2.0 * np.arange(states), "z": rng.normal(size=states)}, sd=np.ones(states)
    )
    model = mk.HMM(
        initial="stationary", transition=mk.Logit("x", slopes * (1 - np.eye(states))[..., None]), emission={"y": family}
    )
    return model, model.sample(pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"]), rng=rng).observations


def _peer(make):
    with warnings.catch_warnings(action="ignore"):
        return make().fit().llf


def beside_statsmodels(options):
    cases = _published(options.data)
    for rows in (2_000, 20_000):
        table = _simulated(rows, 2, np.random.default_rng(rows))[1]
        driving = table.assign(one=1.0)[["one", "x"]].to_numpy()
        peer = partial(MarkovRegression, table.y.to_numpy(), 2, exog=table.z.to_numpy(), exog_tvtp=driving)
        cases[f"simulated, {rows:,} rows"] = (
            (table, 2, {"y": mk.Regression("z", shared=["sd"])}),
            {"transition": mk.Logit("x")},
            peer,
        )
    print(f"{'':30}{'markova':>9}{'peer':>9}{'ratio':>7}  log-likelihood above the peer's")
    ratios = []
    for name, (arguments, more, make) in cases.items():
        ours = partial(mk.fit, *arguments, rng=0, **more)
        gain, mine, theirs = ours().log_likelihood - _peer(make), seconds(ours), seconds(partial(_peer, make))
        ratios.append(theirs / mine)
        print(f"{name:30}{mine:9.3f}{theirs:9.3f}{ratios[-1]:7.1f}  {gain:+.4f}", flush=True)
    print(f"Geometric mean: {np.exp(np.mean(np.log(ratios))):.1f}x")


def covariates(_):
    for states in (3, 8):
        model, table = _simulated(1_000_000, states, np.random.default_rng(0))
        model = model.replace(emission={"y": mk.Gaussian(3.0 * np.arange(states), np.ones(states))})
        table = model.sample(table, rng=0).observations
        update = partial(mk.fit, table, start=model, max_iterations=1)
        update()
        tracemalloc.start()
        update()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{states} states: an update takes {once(update)[0]:.1f} s and {peak:.0f} MB", flush=True)
        if states == 3:
            time, fit = once(partial(mk.fit, table, states, {"y": mk.Gaussian()}, transition=mk.Logit("x"), rng=0))
            print(f"A default fit takes {time:.1f} s, and ends {fit.log_likelihood - model.log_likelihood(table):+.1f}")
