"""Files that version 0.1.0 wrote, with the answers that it gave. Never regenerate anything in `released/`."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markova as mk

DIRECTORY = Path(__file__).parent / "released"
ANSWERS = json.loads((DIRECTORY / "answers.json").read_text())
ROWS = pd.read_csv(DIRECTORY / "rows.csv")
KEYS = {"sequence": "id", "time": "t"}


def assert_same_answers(model, expected):
    assert list(model.parameters()) == expected["parameters"]
    assert_allclose(model.log_likelihood(ROWS, per_sequence=True, **KEYS), expected["log_likelihoods"], rtol=1e-11)
    extrapolated = ROWS.assign(x=ROWS["x"] * 1.1 - 0.3)
    assert_allclose(model.log_likelihood(extrapolated, **KEYS), expected["extrapolated_log_likelihood"], rtol=1e-11)
    assert "".join(map(str, model.decode(ROWS, **KEYS).indices)) == expected["path"]


@pytest.mark.parametrize("name", ANSWERS["models"])
def test_model_file_gives_the_released_answers(name):
    assert_same_answers(mk.load(DIRECTORY / f"{name}.json"), ANSWERS["models"][name])


@pytest.mark.parametrize("suffix", [".json", ".toml"])
@pytest.mark.parametrize("name", ANSWERS["models"])
def test_model_file_keeps_its_answers_when_saved_again(name, suffix, tmp_path):
    mk.save(mk.load(DIRECTORY / f"{name}.json"), tmp_path / f"copy{suffix}")
    assert_same_answers(mk.load(tmp_path / f"copy{suffix}"), ANSWERS["models"][name])


@pytest.mark.parametrize(
    ("name", "emission"),
    [
        ("plain", {"y": mk.Gaussian(), "symbol": mk.Categorical()}),
        ("regression", {"y": mk.Regression("a*b + cr(x, df=3)")}),
    ],
)
def test_checkpoint_resumes(name, emission, tmp_path):
    checkpoint = shutil.copy(DIRECTORY / f"checkpoint_{name}.npz", tmp_path)
    options = {"rng": 0, "method": "em", "tolerance": 0, "checkpoint": checkpoint}
    # With no iterations allowed, the history can only be the one in the file.
    assert len(mk.fit(ROWS, 2, emission, max_iterations=0, **options, **KEYS).history) == 4
    resumed = mk.fit(ROWS, 2, emission, max_iterations=6, **options, **KEYS)
    assert_allclose(resumed.history, ANSWERS["checkpoints"][name]["history"], rtol=1e-10)


def test_learner_resumes():
    expected = ANSWERS["learner"]
    learner = mk.OnlineLearner.load(DIRECTORY / "learner.npz")
    assert (learner.steps, learner.log_likelihood) == (expected["steps"], expected["log_likelihood"])
    filtered = learner.extend(ROWS[["y", "symbol"]][expected["steps"] :])
    assert_allclose(filtered[-1], expected["last_filtered"], atol=1e-12)
    assert_allclose(learner.log_likelihood, expected["final_log_likelihood"], rtol=1e-11)
    for name, values in learner.model.parameters().items():
        assert_allclose(values, expected["final_parameters"][name], rtol=1e-9)
