"""Compiling, caching, threads and forks."""

import multiprocessing
import os
import pickle
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import two_regimes

import markova as mk

QUERY = """
import markova as mk
model = mk.HMM(initial=[1, 0], transition=[[0.5, 0.5]] * 2, emission=mk.Categorical([[1, 0], [0, 1]]))
print(model.log_likelihood([0, 1]))
"""


def at_a_terminal(code, **environment):
    ours, theirs = pty.openpty()
    done = subprocess.run(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=theirs, env=os.environ | environment, check=True
    )
    os.write(theirs, b"end")
    shown = os.read(ours, 10_000).decode()
    os.close(ours), os.close(theirs)
    return float(done.stdout), shown


def test_compiling_is_announced_and_happens_once(tmp_path):
    value, shown = at_a_terminal(QUERY, NUMBA_CACHE_DIR=str(tmp_path))
    assert value == pytest.approx(np.log(0.5))
    assert shown.count("compiling") == 1
    assert at_a_terminal(QUERY, NUMBA_CACHE_DIR=str(tmp_path)) == (value, "end")


def test_it_works_with_nowhere_to_write(tmp_path):
    (tmp_path / "file").touch()
    value, shown = at_a_terminal(QUERY, NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"))
    assert value == pytest.approx(np.log(0.5))
    assert "writable directory" in shown


DAMAGE = {
    "truncated": lambda content: content[: len(content) // 2],
    "emptied": lambda content: b"",
    "overwritten": lambda content: content[:200] + bytes(len(content[200:])),
}


def test_a_damaged_cache_is_rebuilt(tmp_path):
    expected, _ = at_a_terminal(QUERY, NUMBA_CACHE_DIR=str(tmp_path))
    files = sorted(tmp_path.rglob("*.nb?"))
    assert len(files) >= 2 * len(DAMAGE)
    # Each kernel has a data file and an index file. Damage only one of the two, in each way in turn.
    for index, pair in enumerate(zip(files[::2], files[1::2], strict=True)):
        path = pair[index % 2]
        path.write_bytes(list(DAMAGE.values())[index % len(DAMAGE)](path.read_bytes()))
    value, output = at_a_terminal(QUERY, NUMBA_CACHE_DIR=str(tmp_path))
    assert (value, output.count("compiling")) == (expected, 1)
    assert at_a_terminal(QUERY, NUMBA_CACHE_DIR=str(tmp_path)) == (expected, "end")


def test_kernels_run_with_avx_disabled():
    code = f"{QUERY}\nassert model.decode([0, 1, 1, 0] * 5000).states == [0, 1, 1, 0] * 5000"
    assert at_a_terminal(code, NUMBA_ENABLE_AVX="0")[0] == pytest.approx(np.log(0.5))


def test_thread_count_follows_the_cpu_quota(monkeypatch):
    monkeypatch.delenv("MARKOVA_THREADS", raising=False)
    code = (
        "import loky, os; from markova import parallel\n"
        "os.process_cpu_count = lambda: 64; loky.cpu_count = lambda: 3; print(parallel.thread_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "3"


def test_importing_is_light():
    code = "import sys, markova, markova.cli; print({'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def score(model, x):
    return model.log_likelihood(x), model.smooth(x)[:, 0].sum(), model.decode(x).log_probability


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_from_several_threads_and_after_a_fork(rng):
    x = two_regimes().sample(200_000, rng=rng).observations
    expected, model = score(two_regimes(), x), two_regimes()
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(score, [model] * 24, [x] * 24)) == {expected}
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert set(pool.starmap_async(score, [(model, x)] * 4).get(timeout=120)) == {expected}


def test_results_can_be_pickled(rng):
    fit = mk.fit(two_regimes().sample(200, rng=rng).observations, start=two_regimes())
    stream = fit.model.stream()
    stream.update(0.5)
    copies = pickle.loads(pickle.dumps((fit, fit.model.decode([1.0]), stream)))
    assert copies[0].summary() == fit.summary()
    assert copies[1].segments() == fit.model.decode([1.0]).segments()
    assert (copies[2].update(1.0) == stream.update(1.0)).all()


def test_a_bad_thread_count_is_refused(monkeypatch):
    monkeypatch.setenv("MARKOVA_THREADS", "many")
    with pytest.raises(mk.MarkovaError, match="MARKOVA_THREADS"):
        two_regimes().smooth(np.zeros(200_000))
    with pytest.raises(mk.MarkovaError, match="1 or more"), mk.threads(0):
        pass
