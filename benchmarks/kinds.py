"""What the peers do not offer, and the same question through each kind of input. Sizes are drawn from the seed."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from peers import make_case
from timing import seconds

import markova as mk

STEPS = 200_000


def _structures(model, rng):
    states, away = model.n_states, 1 - np.eye(model.n_states)
    slopes = np.stack([-3 * away, rng.normal(0, 0.5, away.shape) * away], axis=2)
    moves = {
        "plain": model.transition,
        "covariates": mk.Logit("z", slopes),
        "durations": mk.SemiMarkov(away / (states - 1), mk.Poisson(rng.uniform(3, 12, states))),
        "continuous time": mk.ContinuousTime(rng.uniform(0.01, 0.1, away.shape) * away),
    }
    return {name: model.replace(transition=own, emission={"x": model.emission}) for name, own in moves.items()}


def run(options):
    rng = np.random.default_rng(options.seed)
    for states in (int(rng.integers(2, 6)), int(rng.integers(6, 20))):
        case, words = make_case(states, "gaussian", 1, STEPS, rng), make_case(states, "symbols", 1, STEPS, rng)
        model, x, named = (
            case.model,
            case.data[0],
            words.model.replace(emission=mk.Categorical(words.model.emission.probabilities, "abcdefgh")),
        )
        text = "".join(np.array(list("abcdefgh"))[words.data[0]])
        table = {
            "x": x,
            "z": rng.normal(size=STEPS),
            "t": np.cumsum(rng.integers(1, 5, STEPS)),
            "id": np.arange(STEPS) // 5000,
        }
        calls = {
            "likelihood, array": partial(model.log_likelihood, x),
            "  a fifth missing": partial(model.log_likelihood, np.where(rng.random(STEPS) < 0.2, np.nan, x)),
            "  list of floats": partial(model.log_likelihood, x.tolist()),
            "  string": partial(named.log_likelihood, text),
            "  list of strings": partial(named.log_likelihood, list(text)),
            "  pandas, with sequence=": partial(
                model.replace(columns="x").log_likelihood, pd.DataFrame(table), sequence="id"
            ),
            "filtering": partial(model.filter, x),
            "10 best paths": partial(model.best_paths, x, 10),
            "10 posterior paths": partial(model.sample_paths, x, 10, rng=0),
        }
        for name, own in _structures(model, rng).items():
            calls[f"smoothing Polars, {name}"] = partial(own.smooth, pl.DataFrame(table), sequence="id", time="t")
        print(f"{states} states, in nanoseconds a step")
        for name, call in calls.items():
            call()
            print(f"  {name:36}{seconds(call, 0.1) / STEPS * 1e9:9.1f}", flush=True)
