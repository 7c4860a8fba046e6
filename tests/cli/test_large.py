"""Parquet that is read in chunks gives what a small file does."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import two_regimes

import markova as mk
from markova.data.chunks import parquet, partition
from markova.io.readers import parquet as reader


@pytest.fixture(params=["sorted", "interleaved"])
def both(request, markova, rng, tmp_path, monkeypatch):
    """Run a command on a folder as a small file, and then as a large one."""
    x = two_regimes().sample(600, rng=rng).observations
    table = pl.DataFrame({"ID": np.repeat(["b", "a"], 300), "day": np.arange(600) % 300, "X": x, "note": "=1+1"})
    (tmp_path / "rows").mkdir()
    for n, part in enumerate((table if request.param == "sorted" else table.sort("day")).iter_slices(50)):
        part.write_parquet(tmp_path / "rows" / f"{n}.parquet")
    mk.save(two_regimes().replace(columns="x"), "m.json")

    def run(words, suffix):
        for size in ("small", "large"):
            with monkeypatch.context() as patch:
                if size == "large":
                    for module, name in (
                        (reader, "MAX_IN_MEMORY_ROWS"),
                        (reader, "_HEAD_LENGTH"),
                        (parquet, "BLOCK"),
                        (partition, "_MOST_ROWS"),
                    ):
                        patch.setattr(module, name, 128)
                assert markova(f"{words} --sequence id --time day -o {size}{suffix}").failure is None
        return f"small{suffix}", f"large{suffix}"

    return run


@pytest.mark.parametrize("command", ["score", "decode", "decode --segments", "smooth", "filter"])
def test_questions(both, command):
    assert_frame_equal(*map(pl.read_csv, both(f"{command} m.json rows", ".csv")), rel_tol=1e-9)
    assert_frame_equal(*map(pl.read_parquet, both(f"{command} m.json rows", ".parquet")), rel_tol=1e-9)


def test_bed(both):
    small, large = (Path(name).read_text() for name in both("decode --segments m.json rows", ".bed"))
    assert small == large
    assert "\t300\t" in large


def test_fit(both, markova):
    small, big = map(mk.load, both("fit rows --states 2 --column x", ".json"))
    assert big._parts.layout == small._parts.layout
    np.testing.assert_allclose(big.emission["x"].mean, small.emission["x"].mean, atol=1e-4)
    assert "part of the data" in markova("decode m.json rows -o rows/states.parquet").failure
