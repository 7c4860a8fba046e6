import datetime
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from families import FAMILIES
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_model, rows, two_regimes

import markova as mk
from markova.io.schema import VERSION

DOW = Path(__file__).parents[2] / "examples" / "dow.toml"
NAMES = st.one_of(st.text(), st.integers(-(2**62), 2**62), st.floats(allow_nan=False), st.dates(), st.binary())


@pytest.mark.parametrize("suffix", ["json", "toml"])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_comes_back(name, suffix, tmp_path):
    model = two_regimes().replace(emission=FAMILIES[name][0])
    mk.save(model, path := tmp_path / f"m.{suffix}")
    assert_same_model(mk.load(path), model)


@given(
    st.lists(NAMES | st.tuples(NAMES, NAMES), min_size=1, max_size=30, unique=True),
    st.lists(NAMES, min_size=1, max_size=4, unique=True),
    st.sampled_from(["json", "toml"]),
    st.sampled_from(["initial", "state0"]),
    st.integers(0, 2**32),
)
def test_numbers_and_names_come_back_bit_for_bit(tmp_path_factory, states, symbols, suffix, start, seed):
    rng, count, path = np.random.default_rng(seed), len(states), tmp_path_factory.getbasetemp() / f"m.{suffix}"
    emission = {
        "a": mk.Categorical(rows(rng, count, len(symbols)), symbols),
        "b": mk.Poisson(rng.lognormal(0, 99, count)),
    }
    parts = {start: rows(rng, 1, count)[0], "transition": rows(rng, count, count, rng.random()), "final": states[-1:]}
    mk.save(model := mk.HMM(states=states, emission=emission, **parts), path)
    assert_same_model(mk.load(path), model)


def test_version_1_opens_whole(tmp_path):
    sample = Path(__file__).with_name("version_1.json")
    mk.save(model := mk.load(sample), tmp_path / "again.json")
    changes = {"transition": [[0.75, 0.25, 0], [0, 0.5, 0.5], [0, 0, 0.875]]}
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(sample.read_text()) | changes
    assert model.final == (datetime.date(2020, 12, 31),)
    assert model.parameters()["emission.count.1.rate"].tolist() == [10, 20, 30]


def test_the_latest_version_has_a_sample():
    assert list(Path(__file__).parent.glob(f"version_{VERSION}_*.json"))


@pytest.mark.parametrize("sample", sorted(Path(__file__).parent.glob("version_*_*.json")), ids=lambda path: path.stem)
def test_each_structure_has_a_sample_that_opens_whole(sample, tmp_path):
    mk.save(mk.load(sample), tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(sample.read_text())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("markova = 1", "markova = 99", "version 99"),
        ("transition =", "transitions =", "'transitions'.*Did you mean 'transition'"),
        ("symbols =", "simbols =", "'simbols' in emission"),
        ('"Categorical"', '"os.system"', "Unknown family"),
        ('matrices = "columns"', "", "transposed"),
        ("# tea\n]", "", "cut off"),
        ("state0 = [", 'state0 = ["x", ', "state0"),
    ],
)
def test_a_fault_is_named(old, new, message, tmp_path):
    (path := tmp_path / "m.toml").write_text(DOW.read_text().replace(old, new))
    with pytest.raises(mk.ModelError, match=message):
        mk.load(path)


def test_no_cut_off_file_loads(tmp_path):
    mk.save(two_regimes(), path := tmp_path / "m.json")
    content = path.read_bytes().rstrip()
    for size in range(len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(mk.ModelError, match="cut off"):
            mk.load(path)


class Shifted(mk.Poisson):
    pass


def test_a_family_of_ones_own_must_be_passed(tmp_path):
    mk.save(two_regimes().replace(emission=Shifted([1, 2])), path := tmp_path / "m.json")
    with pytest.raises(mk.ModelError, match="families="):
        mk.load(path)
    assert type(mk.load(path, families=[Shifted]).emission) is Shifted


@pytest.mark.parametrize("fault", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(fault, tmp_path, monkeypatch):
    def fail(_):
        raise fault

    (path := tmp_path / "m.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        mk.save(two_regimes(), path)
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "head", "unit", "count"),
    [
        ("deep.json", "", "[", 10**7),
        ("many.json", "[", "[],", 10**7),
        ("dotted.toml", "", "a.", 10**6),
        ("large.toml", "", "# x\n", 2 * 10**6),
        ("large.json", "", "", 0),
    ],
)
def test_a_file_past_the_limits_is_refused_under_a_memory_cap(name, head, unit, count, tmp_path):
    (path := tmp_path / name).write_text(head + unit * count)
    if not count:
        os.truncate(path, 2**33)
    done = subprocess.run(
        [sys.executable, "-m", "markova", "show", path],
        capture_output=True,
        text=True,
        env=os.environ | dict.fromkeys(["OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
    )
    assert done.returncode == 1
    assert "past the limit" in done.stderr
