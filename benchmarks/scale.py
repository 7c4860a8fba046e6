"""Past memory, on a cluster, and many models at once."""

import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import psutil
from distributed import Client, LocalCluster
from hmmlearn import hmm
from timing import once

import markova as mk
from markova.learning.chunked import ChunkedTraining

CAP = 400 * 10**6
EM = {"method": "em", "max_iterations": 5, "tolerance": 0}

# The fit runs in a process of its own, whose peak resident memory the kernel keeps.
CAPPED = """
import json, re, sys, time, markova as mk
from pathlib import Path
folder, start = Path(sys.argv[1]), time.perf_counter()
fit = mk.fit(folder / "rows", start=mk.load(folder / "start.json"), sequence="id", **json.loads(sys.argv[2]))
mk.save(fit.model, folder / "found.json")
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


def _model(states, features, rng):
    moves = 0.1 * rng.dirichlet(np.ones(states), states) + 0.9 * np.eye(states)
    family = mk.Gaussian(rng.normal(0, 2, (states, features)), rng.uniform(0.7, 1.4, (states, features)))
    return mk.HMM(
        initial=np.full(states, 1 / states), transition=moves, emission=family, columns=tuple("abcd"[:features])
    )


def _gap(found, expected):
    return max(np.abs(found.parameters()[name] - values).max() for name, values in expected.parameters().items())


def parquet(_):
    """Three sequences, each of which spans many chunks and files."""
    rng, rows, files = np.random.default_rng(0), 2_000_000, 27
    truth = _model(3, 4, rng)
    start = truth.replace(emission=mk.Gaussian(truth.emission.mean + 0.5, truth.emission.sd * 1.5))
    x = truth.sample(rows * files, rng=rng).observations
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name) / "rows").mkdir()
        for n, part in enumerate(np.split(x, files)):
            pl.DataFrame(part, list("abcd")).with_columns(id=n // 9).write_parquet(folder / f"part.{n}.parquet")
        size = sum(file.stat().st_size for file in folder.iterdir())
        mk.save(start, Path(name) / "start.json")
        in_memory, expected = once(partial(mk.fit, x, start=start, lengths=[9 * rows] * 3, **EM))
        done = subprocess.run([sys.executable, "-c", CAPPED, name, json.dumps(EM)], check=True, stdout=subprocess.PIPE)
        time, peak = map(float, done.stdout.split())
        print(f"{len(x):,} rows in {size / 1e6:,.0f} MB of Parquet, {size / CAP:.1f} times a cap of {CAP / 1e6:.0f} MB")
        print(f"Five updates: peak {peak * 1024 / 1e6:.0f} MB, {time:.1f} s; in memory {in_memory:.1f} s")
        print(f"Greatest difference in a parameter: {_gap(mk.load(Path(name) / 'found.json'), expected.model):.1e}")


def _part(model, rows, n):
    x = model.sample(rows, rng=n).observations
    return pd.DataFrame(x, columns=list(model.columns)).assign(id=(n * rows + np.arange(rows)) // (3 * rows // 2))


@contextmanager
def _noting_bytes():
    """Before each pass over the data, note the bytes that this machine has sent so far."""
    sent, each = [], ChunkedTraining.each

    def noting(*arguments, **options):
        sent.append(psutil.net_io_counters().bytes_sent)
        return each(*arguments, **options)

    with mock.patch.object(ChunkedTraining, "each", noting):
        yield sent


def _on_workers(count):
    model, rows, parts = _model(16, 2, np.random.default_rng(0)), 1_000_000, 12
    quiet = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=count, threads_per_worker=1, **quiet) as workers, Client(workers) as client:
        table = dd.from_delayed([dask.delayed(partial(_part, model, rows, n))() for n in range(parts)]).persist()
        fit = partial(mk.fit, table, start=model, sequence="id", **EM)
        fit(max_iterations=0)
        with _noting_bytes() as sent:
            time, found = once(fit)
        print(f"{count} worker(s): {time:.1f} s for five updates of {rows * parts:,} rows and 16 states", end="; ")
        print(f"MB sent in each: {(np.diff(sent) / 1e6).round(1).tolist()}", flush=True)
        if count == 2:
            victim = next(iter(client.run(os.getpid).values()))
            threading.Timer(time / 2, os.kill, (victim, signal.SIGKILL)).start()
            survivor = fit()
            expected = mk.fit(table.compute(), start=model, sequence="id", **EM).model
            print(
                f"Greatest difference in a parameter from the fit in memory: {_gap(found.model, expected):.1e}",
                end="; ",
            )
            print(f"with a worker killed, {_gap(survivor.model, expected):.1e}")
        return time


def cluster(_):
    """Workers import the script that started them, so this runs as a script of its own."""
    subprocess.run([sys.executable, __file__], check=True)


def _series(states, by_level, rng):
    moves = 0.15 * rng.dirichlet(np.ones(states), states) + 0.85 * np.eye(states)
    if by_level:
        family = mk.Gaussian(np.arange(states) * rng.uniform(1.5, 3) + rng.normal(), rng.uniform(0.7, 1.4, states))
    else:
        family = mk.Gaussian(rng.normal(0, 0.1, states), 2.2 ** np.arange(states) * rng.uniform(0.5, 2))
    return mk.HMM(initial="stationary", transition=moves, emission=family).sample(500, rng=rng).observations


def _looped(series, states, options):
    return [hmm.GaussianHMM(states, random_state=0, **options).fit(x[:, None]) for x in series]


def each(options):
    logging.getLogger("hmmlearn").setLevel(logging.CRITICAL)
    settings = {"default": {}, "to convergence": {"n_iter": 500, "tol": 1e-4, "implementation": "scaling"}}
    for states, by_level in ((2, True), (2, False), (3, True), (3, False)):
        rng = np.random.default_rng(options.seed)
        series = [_series(states, by_level, rng) for _ in range(1000)]
        ours = partial(mk.fit_each, series, states, mk.Gaussian(), initial="free", rng=0)
        time, fits = sorted((once(ours) for _ in range(3)), key=lambda pair: pair[0])[1]
        print(f"{states} states that differ in {'level' if by_level else 'spread'}: {time:.2f} s")
        for name, own in settings.items():
            theirs, models = once(partial(_looped, series, states, own))
            gains = np.array(
                [
                    fit.log_likelihood - m.score(x[:, None])
                    for fit, m, x in zip(fits.values(), models, series, strict=True)
                ]
            )
            print(
                f"  hmmlearn, {name}: {theirs:.1f} s, {theirs / time:.1f}x; ours is higher on {np.sum(gains > 0.01)}, "
                f"and lower on {np.sum(gains < -0.01)}",
                flush=True,
            )


if __name__ == "__main__":
    print(f"Two against one: {_on_workers(1) / _on_workers(2):.2f}x")
