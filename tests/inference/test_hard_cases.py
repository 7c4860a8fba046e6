"""Inputs on which HMM libraries go wrong, against answers from 80-digit arithmetic and against the witness."""

import json
from pathlib import Path

import mpmath
import numpy as np
import pytest
import witness
from numpy.testing import assert_allclose
from support import assert_agrees, rows

import markova as mk

CASES = json.loads(Path(__file__).with_name("hard_cases.json").read_text())
FAMILIES = {"categorical": mk.Categorical, "gaussian": mk.Gaussian, "poisson": mk.Poisson}
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
each_filled_case = pytest.mark.parametrize("case", [c for c in CASES if c["observations"]], ids=lambda c: c["name"])


def expand(runs):
    return np.array([value for value, count in runs for _ in range(count)])


def build(case, **more):
    values = dict(case["emission"])
    emission = FAMILIES[values.pop("family")](**values)
    return mk.HMM(initial=case["initial"], transition=case["transition"], emission=emission, **more)


def poisson_log(count, rate):
    with mpmath.workdps(50):
        return float(mpmath.log(mpmath.mpf(rate) ** count) - rate - mpmath.loggamma(count + 1))


def logs_of(case, x):
    emission = case["emission"]
    if "probabilities" in emission:
        return witness.log(emission["probabilities"]).T[x]
    if "rate" in emission:
        counts, which = np.unique(x, return_inverse=True)
        return np.array([[poisson_log(int(n), rate) for rate in emission["rate"]] for n in counts])[which]
    return -0.5 * ((x[:, None] - emission["mean"]) / emission["sd"]) ** 2 - np.log(
        np.sqrt(2 * np.pi) * np.array(emission["sd"])
    )


def check(case, sequences, **more):
    assert_agrees(build(case, **more), sequences, [logs_of(case, x) for x in sequences])


def ordinary(case, steps, rng):
    """Data that the model itself might emit, from a small pool of values."""
    return rng.choice(build(case).sample(300, rng=rng).observations, steps)


@each_case
def test_as_given(case):
    model, x, expected = build(case), expand(case["observations"]), case["expected"]
    if expected["log_likelihood"] is None:
        assert model.log_likelihood(x) == -np.inf
        for query in (model.filter, model.smooth, model.decode):
            with pytest.raises(mk.ImpossibleSequenceError, match=r"Sequence 0 .* step 2"):
                query(x)
        return
    assert_allclose(model.log_likelihood(x), expected["log_likelihood"], rtol=1e-11)
    path, stream = model.decode(x), model.stream()
    assert_allclose(
        [path.log_probability, model.log_probability(x, path)], expected["best_path_log_probability"], rtol=1e-11
    )
    if expected["n_best_paths"] == 1:
        assert path.states == expand(expected["best_path"]).tolist()
    streamed = [stream.update(value) for value in x[:1000]]
    for name, found in (("filtered", model.filter(x)), ("smoothed", model.smooth(x)), ("filtered", streamed)):
        for step, row in expected[name].items():
            if int(step) < len(found):
                assert_allclose(found[int(step)], row, rtol=0, atol=1e-9)
    assert_allclose(model.pairwise(x).sum(axis=2), model.smooth(x)[:-1], atol=1e-9)
    assert all(draw.log_probability > -np.inf for draw in model.sample_paths(x, 2, rng=0))


@each_filled_case
def test_cut_short_with_each_ending(case):
    x = expand(case["observations"])
    for length in {*np.linspace(1, len(x), 12).astype(int), max(len(x) - 1, 1)}:
        for final in (None, *([state] for state in range(len(case["initial"])))):
            check(case, [x[:length]], final=final)


@each_filled_case
def test_deep_inside_a_million_steps(case, rng):
    around = ordinary(case, 1_000_000, rng)
    check(case, [np.concatenate([around[:500_000], expand(case["observations"]), around[500_000:]])])


@each_filled_case
def test_in_a_batch(case, rng):
    x, model = expand(case["observations"]), build(case)
    others = [model.sample(length, rng=rng).observations for length in rng.integers(1, 900, 37)]
    check(case, [*others[:20], x, *others[20:]])
    check(case, [x] * 19)


def test_a_best_path_that_trails_for_a_million_steps(rng):
    case = next(case for case in CASES if case["name"] == "reducible_evidence_cancels")
    check(case, [(rng.random(1_000_000) < 0.1).astype(int)], final=[1])


def test_hostile_random_models():
    """Weights over hundreds of orders of magnitude, true zeros among them, and long runs of the same evidence."""
    for seed in range(3000):
        rng = np.random.default_rng(seed)
        states, depth = int(rng.integers(2, 6)), rng.choice([5, 100, 300])
        chain = rows(rng, states + 1, states, 0.5) * np.where(
            rng.random((states + 1, states)) < 0.3, 10 ** -rng.uniform(0, depth, (states + 1, states)), 1
        )
        chain /= chain.sum(axis=1, keepdims=True)
        kinds = np.where(
            rng.random((4, states)) < 0.1, -np.inf, -rng.exponential(rng.choice([2, 30, 400]), (4, states))
        )
        final = [int(rng.integers(states))] if rng.random() < 0.3 else None
        logs = [kinds[np.repeat(rng.integers(4, size=5), rng.integers(1, 25, 5))] for _ in range(rng.choice([1, 1, 5]))]
        assert_agrees(
            mk.HMM(initial=chain[0], transition=chain[1:], emission=mk.Precomputed(), final=final), logs, logs
        )
