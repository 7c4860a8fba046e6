"""Particular promises: hardware rates, sparse chains, tiny calls, memory, threads and compiling."""

import itertools
import os
import subprocess
import sys
import tempfile
import tracemalloc
from contextlib import suppress
from functools import partial
from operator import itemgetter

import numpy as np
from grid import check
from peers import Case, dynamax_calls, hmmlearn_calls, hmmlearn_model, make_case, markova_calls
from scipy import sparse
from timing import dgemm_rate, lead, once, seconds

import markova as mk

_FIRST = """
import numpy as np, markova as mk
model = mk.HMM(initial=[1, 0], transition=[[0.9, 0.1], [0.1, 0.9]], emission=mk.Gaussian([0, 3], [1, 1]))
x = np.random.default_rng(0).normal(size=100_000)
model.log_likelihood(x)
"""
_REST = """
import pandas as pd
for own in (model, model.replace(transition=[[0.9, 0.1], [0, 1]]), model.replace(emission=mk.Poisson([1, 5]))):
    data = np.abs(x).round()
    for part in (data, data[:10]):
        own.filter(part), own.smooth(part), own.decode(part), own.pairwise(part), own.best_paths(part, 2)
        own.sample_paths(part, 1), own.sample(10), mk.fit(part, start=own, max_iterations=2)
table = pd.DataFrame({"y": x[:300], "z": x[300:600], "t": range(300)})
mk.fit(table, 2, {("y", "z"): mk.Gaussian()}, transition=mk.ContinuousTime(), time="t", restarts=4, max_iterations=2)
mk.fit(table, 2, {"y": mk.Regression(lags=1, form="mean")}, transition=mk.Logit("z"), restarts=4, max_iterations=2)
"""


def _matrix_products(rng):
    for states in (64, 256, 1000):
        case = make_case(states, "symbols", 640, 2 * 10**6 // states**2 * 2 + 50, rng)
        call = partial(case.model.log_likelihood, case.data.ravel(), lengths=[case.data.shape[1]] * 640)
        call()
        ours, peak = 2 * states**2 * case.data.size / seconds(call), dgemm_rate()
        print(f"Likelihood at {states} states: {ours / 1e9:.0f} GFLOP/s, which is {ours / peak:.0%} of DGEMM")


def _unforgetting(kind, model, steps):
    states = np.arange(size := model.n_states)
    if kind == "left to right":
        moves = np.eye(size) * (1 - size / steps) + np.eye(size, k=1) * size / steps
    else:
        moves = model.transition * ((states[:, None] % 2 == states % 2) == (kind == "two classes"))
    initial = np.eye(size)[0] if kind == "left to right" else model.initial
    return model.replace(transition=moves / moves.sum(axis=1, keepdims=True), initial=initial)


def _never_forgets(rng):
    print("Chains that never forget, against the faster peer that is right: likelihood, smoothing, Viterbi")
    kinds = "left to right", "two classes", "periodic"
    for kind, states, family in itertools.product(kinds, (2, 3, 4, 5, 8, 16, 40, 100), ("symbols", "gaussian")):
        steps = min(200_000, 2_000_000 // states)
        model = _unforgetting(kind, make_case(states, family, 1, 1, rng).model, steps)
        case, ratios = Case(model, model.sample(steps, rng=rng).observations[None]), []
        peers = hmmlearn_calls(case), hmmlearn_calls(case, "log"), dynamax_calls(case)
        for question, (call, read) in list(markova_calls(case).items())[:3]:
            answer, right = read(call()), []
            for theirs, read_theirs in (peer[question] for peer in peers):
                with suppress(AssertionError, ValueError):
                    check(case, question, answer, read_theirs(theirs()), "")
                    right.append((once(theirs)[0], theirs))
            ratios.append(f"{lead(call, min(right, key=itemgetter(0))[1]):5.1f}x" if right else "  none")
        print(f"  {kind:14}{states:4} states, {family:8}", *ratios, flush=True)


def _sparse(rng):
    for kind, width in itertools.product(("banded", "scattered"), (1, 4, 16)):
        allowed = mk.banded(1000, width)
        allowed = allowed if kind == "banded" else rng.permuted(allowed, axis=1)
        moves = sparse.csr_array(allowed / allowed.sum(axis=1, keepdims=True))
        emission = mk.Categorical(rng.dirichlet(np.ones(8) * 5, 1000))
        model = mk.HMM(initial=np.full(1000, 1e-3), transition=moves, emission=emission)
        call = partial(model.log_likelihood, rng.integers(8, size=12_800), lengths=[50] * 256)
        call()
        print(f"1,000 states, {moves.nnz:,} non-zeros, {kind}: {seconds(call) / 12_800 * 1e6:.2f} microseconds a step")


def _tiny(rng):
    for family in ("symbols", "gaussian"):
        case = make_case(3, family, 1, 10, rng)
        model, x, peer, stream = case.model, case.data[0], hmmlearn_model(case.model), case.model.stream()
        pairs = ((model.log_likelihood, peer.score), (model.smooth, peer.predict_proba), (model.decode, peer.predict))
        for ours, _ in pairs:
            ours(x)
        times = (
            f"{seconds(partial(a, x)) * 1e6:.1f} against {seconds(partial(b, x[:, None])) * 1e6:.0f}" for a, b in pairs
        )
        print(
            f"10 steps of {family}, in microseconds: {', '.join(times)}; "
            f"an update {seconds(partial(stream.update, x.item(0))) * 1e6:.1f}"
        )


def _alone(call, data):
    with mk.threads(1):
        return call(data)


def _long(rng):
    for family in ("symbols", "gaussian"):
        case = make_case(8, family, 1, 10**6, rng)
        x = np.tile(case.data[0], 100)
        update = partial(mk.fit, start=case.model, method="em", max_iterations=1, tolerance=0)
        for name, call in (("likelihood", case.model.log_likelihood), ("EM update", update)):
            call(x[: 10**6])
            tracemalloc.start()
            time, peak = once(partial(call, x))[0], tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            gain = lead(partial(call, x[: 10**7]), partial(_alone, call, x[: 10**7]), 9)
            print(f"100 million steps of {family}, {name}: {time:.2f} s, {peak / 1e6:.0f} MB. Threads gain {gain:.2f}x")


def _compiling(_):
    for name, code in (("the first query", _FIRST), ("everything", _FIRST + _REST)):
        with tempfile.TemporaryDirectory() as folder:
            run = partial(
                subprocess.run, [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": folder}, check=True
            )
            print(f"A new install, {name}: {once(run)[0]:.1f} s, and then {once(run)[0]:.1f} s")


def run(_):
    for part in (_matrix_products, _never_forgets, _sparse, _tiny, _long, _compiling):
        part(np.random.default_rng(0))
        sys.stdout.flush()
