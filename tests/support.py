"""Random models, and the comparison of a model's answers with the plain witness."""

import numpy as np
import pytest
import witness
from numpy.testing import assert_allclose

import markova as mk


def rows(rng, count, size, zeros=0.0):
    """Rows of probabilities, of which about a share `zeros` are 0."""
    values = rng.dirichlet(np.ones(size), count) * (rng.random((count, size)) >= zeros)
    values[np.arange(count), rng.integers(size, size=count)] += 0.05
    return values / values.sum(axis=1, keepdims=True)


def ending_of(model):
    ending = np.ones(model.n_states) if model.stop is None else model.stop
    return ending if model.final is None else ending * [state in model.final for state in model.states]


def assert_agrees(model, sequences, logs):
    """Every basic query matches the witness. `logs` holds each sequence's log densities."""
    parts = [(model.initial, model.transition, own, ending_of(model)) for own in logs]
    plain = [witness.forward_backward(*part) for part in parts]
    expected = [one.log_likelihood for one in plain]
    assert_allclose(model.log_likelihood(sequences, per_sequence=True), expected, rtol=1e-11, atol=1e-14)
    if -np.inf in expected:
        for query in (model.smooth, model.decode, model.expected_transitions):
            with pytest.raises(mk.ImpossibleSequenceError) as caught:
                query(sequences)
            assert caught.value.sequence == expected.index(-np.inf)
        return
    for name, query in (("filtered", model.filter), ("smoothed", model.smooth)):
        assert np.abs(np.vstack(query(sequences)) - np.vstack([getattr(one, name) for one in plain])).max() < 1e-9
    assert_allclose(model.expected_transitions(sequences), sum(one.transitions for one in plain), rtol=1e-9, atol=1e-9)
    for path, part in zip(model.decode(sequences), parts, strict=True):
        best = witness.path_log_probability(*part, witness.viterbi(*part))
        found = [path.log_probability, witness.path_log_probability(*part, path.indices)]
        assert_allclose(found, best, rtol=1e-11, atol=1e-14)


def symbol_logs(model, sequences):
    table = np.vstack([witness.log(model.emission.probabilities).T, np.zeros(model.n_states)])
    return [table[np.nan_to_num(x, nan=-1).astype(int)] for x in sequences]


def two_regimes(mean=(0.0, 3.0), sd=(1.0, 1.5)):
    return mk.HMM(initial="stationary", transition=[[0.95, 0.05], [0.1, 0.9]], emission=mk.Gaussian(mean=mean, sd=sd))


def assert_same_model(found, model):
    assert repr(found) == repr(model)
    assert (found.states, found.final, found.columns) == (model.states, model.final, model.columns)
    assert list(map(type, found.states)) == list(map(type, model.states))
    assert {k: v.tobytes() for k, v in found.parameters().items()} == {
        k: v.tobytes() for k, v in model.parameters().items()
    }


def assert_same_fit(found, expected, tolerance=1e-9):
    assert_allclose(found.history, expected.history, rtol=1e-10)
    for name, values in expected.model.parameters().items():
        assert_allclose(found.model.parameters()[name], values, rtol=tolerance, atol=tolerance, err_msg=name)
