"""Dask dataframes, on real worker processes."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from support import assert_same_fit, two_regimes

import markova as mk
from markova.learning import fitting

WHERE = {"sequence": "id", "time": "t"}
EM = {"method": "em", "max_iterations": 5, "tolerance": 0}
MODEL = two_regimes().replace(columns="x", states=["calm", "wild"])


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def table(rng):
    ids = np.repeat(["c", "a", "b", "d"], [4000, 30, 900, 70])
    x = two_regimes().sample(5000, rng=rng).observations
    return pd.DataFrame({"id": ids, "t": np.arange(5000), "x": x}, index=np.arange(5000) * 2)


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_answers_are_those_in_memory(client, table, order):
    table = table if order == "sorted" else table.sample(frac=1, random_state=0).reset_index(drop=True)
    lazy = dd.from_pandas(table, npartitions=7)
    lazy, table = lazy[~lazy.t.between(500, 1500)], table[~table.t.between(500, 1500)]
    for data in (lazy, mk.Chunks(lazy, 600)):
        logs = MODEL.log_likelihood(data, per_sequence=True, **WHERE)
        assert_allclose(logs, MODEL.log_likelihood(table, per_sequence=True, **WHERE), rtol=1e-12)
    smoothed = MODEL.smooth(data, **WHERE)
    assert smoothed.divisions == lazy.divisions
    pd.testing.assert_frame_equal(smoothed.compute(), MODEL.smooth(table, **WHERE), atol=1e-11)
    path, expected = MODEL.decode(data, **WHERE), MODEL.decode(table, **WHERE)
    pd.testing.assert_frame_equal(path.to_frame().compute(), expected.to_frame(), check_dtype=False)
    assert (path.segments(), path.states) == (expected.segments(), expected.states)
    assert_same_fit(mk.fit(data, start=MODEL, **WHERE, **EM), mk.fit(table, start=MODEL, **WHERE, **EM))


def test_a_fit_from_nothing(client, table):
    found, expected = (
        mk.fit(d, 2, mk.Gaussian(), rng=0, **WHERE) for d in (dd.from_pandas(table, npartitions=4), table)
    )
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-5)


def test_a_fit_outlives_a_worker(client, table, monkeypatch):
    climbing, killed = fitting._Watcher.climbing, []

    def kill_one(watcher, climb):
        if len(climb.history) == 3:
            busiest = max(client.has_what().items(), key=lambda pair: len(pair[1]))[0]
            killed.append(client.run(os.getpid)[busiest])
            os.kill(killed[0], signal.SIGKILL)
        climbing(watcher, climb)

    expected = mk.fit(table, start=MODEL, **WHERE, **EM)
    monkeypatch.setattr(fitting._Watcher, "climbing", kill_one)
    assert_same_fit(mk.fit(mk.Chunks(dd.from_pandas(table, npartitions=7), 600), start=MODEL, **WHERE, **EM), expected)
    assert len(killed) == 1
