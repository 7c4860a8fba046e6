import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import two_regimes

import markova as mk

DOW = Path(__file__).parents[2] / "examples" / "dow.toml"
COMMAND = [sys.executable, "-m", "markova"]


@pytest.fixture
def saved(markova, rng):
    """A model and shuffled rows of two sequences, as m.json and d.csv."""
    model = two_regimes().replace(states=["a", "b"], columns="y")
    data = pd.DataFrame({"id": ["007", "08"] * 40, "t": np.arange(80) // 2, "y": model.sample(80, rng=1).observations})
    data = data.iloc[rng.permutation(80)]
    data.to_csv("d.csv", index=False)
    mk.save(model, "m.json")
    return model, data


@pytest.mark.parametrize("flag", ["", "--brute-force"])
def test_the_dow_paths(markova, flag):
    found = markova(f"paths {flag} --seen 0,0,0,2,2,1,0,2,0,0", DOW).table()
    assert found["path"][0] == "up up up down same down up down up up"
    assert_allclose(found["probability"].astype(float)[[0, 1, 9]], [3.70271e-08, 3.08559e-08, 1.85135e-08], rtol=3e-6)


def test_earthquakes_in_three_commands(markova, shared):
    shared.table("earthquakes").to_csv("q.csv", index=False)
    assert "-329.4603" in markova("fit q.csv --states 3 --column count:poisson --output m.json").out
    assert_allclose(mk.load("m.json").emission["count"].rate, [13.146, 19.721, 29.714], atol=1e-3)
    assert markova("decode m.json q.csv").table().set_index("year")["state"]["1943"] == "2"
    assert markova("report m.json q.csv --output r.html").failure is None
    assert "3 hidden states" in Path("r.html").read_text()


def test_answers_are_the_librarys(markova, saved):
    (model, data), keys, rows = saved, " m.json d.csv --sequence id --time t", {"sequence": "id", "time": "t"}
    decoded = markova("decode" + keys).table()
    assert decoded["state"].tolist() == model.decode(data, **rows).states
    assert decoded["id"].tolist() == data["id"].tolist()
    for name in ("filter", "smooth"):
        assert_allclose(markova(name + keys).table()["p_b"].astype(float), getattr(model, name)(data, **rows)["b"])
    scores = markova("score" + keys).table()["log_likelihood"].astype(float)
    assert_allclose(scores, model.log_likelihood(data, per_sequence=True, **rows))
    runs = markova("decode --segments" + keys).table()[["sequence", "start", "stop", "state"]]
    assert runs.to_numpy().tolist() == [list(map(str, run)) for run in model.decode(data, **rows).segments()]
    future = markova("forecast m.json --after d.csv --steps 3").table()
    assert_allclose(future["y_mean"].astype(float), model.forecast(3, data).mean)
    assert_allclose(
        markova("sample m.json --steps 9 --seed 4").table()["y"].astype(float), model.sample(9, rng=4).observations
    )
    assert markova("show m.json").table().set_index("parameter")["value"]["transition[b, a]"] == "0.1"


def test_formats_agree(markova, saved):
    states = markova("decode m.json d.csv").table()["state"].tolist()
    assert [row["state"] for row in json.loads(markova("decode m.json d.csv --format json").out)] == states
    markova("decode m.json d.csv --output out.parquet")
    assert pd.read_parquet("out.parquet")["state"].tolist() == states


def test_a_fit_selects_says_its_family_and_remembers_its_columns(markova, saved):
    done = markova("fit d.csv --states 1-3 --column y --sequence id --time t --output f.json")
    assert "gaussian" in done.err
    assert "Best by bic: 2" in done.out
    assert len(markova("score f.json d.csv").table()) == 2
    again = markova("fit d.csv --start f.json")
    assert json.loads(again.out)["sequence"] == "id"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("decode m.json absent.csv", "absent.csv: No such file"),
        ("decode d.csv m.json", "The model comes first"),
        ("decode m.json", "Give the data"),
        ("decode m.json d.csv --output ./d.csv", "is an input too"),
        ("report m.json d.csv --output m.json", "is an input too"),
        ("decode m.json d.csv --time t", "--sequence"),
        ("decode m.json d.csv --colour red", "--colour"),
        ("fit d.csv --states 2", "--column"),
        ("fit d.csv --states 0 --column y", "--states"),
        ("fit d.csv --states 2 --column y:poison", "Did you mean 'poisson'"),
        ("fit d.csv --states 2 --column y:poisson", "line 2"),
        ("sample m.json --steps -1", "--steps"),
    ],
)
def test_a_mistake_gets_one_message(markova, saved, words, message):
    before, done = Path("d.csv").read_bytes(), markova(words)
    assert message in done.failure
    assert not done.out
    assert Path("d.csv").read_bytes() == before


def test_names_stay_text(markova):
    names = ["=1+1", "[red]\x1b[2J"]
    mk.save(two_regimes().replace(states=names, emission={"@y'\"": mk.Gaussian([0, 9], 1)}), "m.json")
    Path("d.csv").write_text('"@y\'""",note\n-1,=cmd()\n9,-3\n')
    found = markova("decode m.json d.csv").table()
    assert [*found.columns[:1], *found["note"], *found["state"]] == ["'@y'\"", "'=cmd()", "-3", "'=1+1", names[1]]
    assert r"[red]\x1b[2J" in markova("decode m.json d.csv --format table").out
    markova("decode m.json d.csv --output again.csv")
    assert markova("score m.json again.csv") == markova("score m.json d.csv")


def test_a_live_pipe_is_answered_line_by_line():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    drinks, answers = ["coffee", "tea", "oj"], []
    with subprocess.Popen([*COMMAND, "filter", DOW, "-"], **pipes) as process:
        for drink in drinks:
            print(drink, file=process.stdin)
            if not answers:
                assert "p_down" in process.stdout.readline()
            answers.append(list(map(float, process.stdout.readline().split(",")[1:])))
    assert process.returncode == 0
    assert_allclose(answers, mk.load(DOW).filter(drinks))


def test_a_closed_pipe_is_quiet():
    command = [*COMMAND, "sample", DOW, "--steps", "500000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert not process.stderr.read()
