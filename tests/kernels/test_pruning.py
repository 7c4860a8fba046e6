"""Leaving states out of Viterbi's move changes nothing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import assert_agrees, rows, symbol_logs

import markova as mk
from markova.kernels import pruning


def chains(states, rng):
    anyhow = rows(rng, states, states)
    return {
        "sticky": 0.9 * np.eye(states) + 0.1 * anyhow,
        "restless": anyhow,
        "all tied": np.full((states, states), 1 / states),
        "with zeros": rows(rng, states, states, 0.5),
        "left to right": np.triu(anyhow + 1e-9) / np.triu(anyhow + 1e-9).sum(axis=1, keepdims=True),
    }


@pytest.mark.parametrize("states", [pruning.LEAST_STATES, 101, 130])
@pytest.mark.parametrize("count", [1, 21])
def test_the_paths_and_scores_are_those_of_the_full_product(states, count, rng, monkeypatch):
    for name, transition in chains(states, rng).items():
        emission = mk.Categorical(np.full((states, 5), 0.2) if name == "all tied" else rows(rng, states, 5, 0.3))
        values = {"initial": rows(rng, 1, states, 0.5)[0], "transition": transition, "emission": emission}
        model = mk.HMM(**values)
        sequences = [model.sample(length, rng=rng).observations for length in rng.integers(30, 70, count)]
        assert_agrees(model, sequences[:1], symbol_logs(model, sequences[:1]))
        pruned = model.decode(sequences)
        with monkeypatch.context() as patch:
            patch.setattr(pruning, "LEAST_STATES", np.inf)
            full = mk.HMM(**values).decode(sequences)
        for found, expected in zip(pruned, full, strict=True):
            assert found.log_probability == expected.log_probability
            assert_array_equal(found.indices, expected.indices)


def test_an_impossible_step_is_found(rng):
    states = pruning.LEAST_STATES
    emission = mk.Categorical(np.pad(rows(rng, states, 3), [(0, 0), (0, 1)]))
    model = mk.HMM(initial=rows(rng, 1, states)[0], transition=rows(rng, states, states), emission=emission)
    sequences = list(rng.integers(3, size=(20, 40)))
    sequences[7][11] = 3
    assert_agrees(model, sequences, symbol_logs(model, sequences))
