"""A pass that takes several rows at each step gives the answers of one that takes them singly."""

from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_agrees, assert_same_fit, rows, symbol_logs

import markova as mk
from markova.inference import passes, reusing, striding
from markova.inference.cutting import Plan

SEEDS, STATES, STRIDES = st.integers(0, 2**32), st.sampled_from([5, 6, 8, 9, 13, 17]), st.sampled_from([2, 3])


@contextmanager
def forced(stride, plan=None):
    def stride_for(chain, terms, offsets, job):
        return stride if job else 1

    with pytest.MonkeyPatch.context() as patch:
        for module in (striding, reusing):
            patch.setattr(module, "stride_for", stride_for)
        if plan:
            patch.setattr(passes, "plan", lambda *_: plan)
        yield


def full_model(states, rng, **more):
    sticky = rng.choice([0, 0.9999])
    emission = rows(rng, states, 3, 0.3)
    emission[0] = rows(rng, 1, 3)
    moves = sticky * np.eye(states) + (1 - sticky) * rows(rng, states, states)
    parts = {"initial": rows(rng, 1, states, 0.3)[0], "transition": moves, "emission": mk.Categorical(emission)}
    return mk.HMM(**parts | more)


def some_sequences(rng, missing=0.0):
    lengths = [rng.integers(1, 12, 40), rng.integers(1, 2500, 2), [1600] * 9][rng.integers(3)]
    return [np.where(rng.random(n) < missing, np.nan, rng.integers(3, size=n)) for n in lengths]


@given(SEEDS, STATES, STRIDES, st.sampled_from([None, Plan(40, 1), Plan(90, 40), Plan(50)]))
def test_strides_agree_with_the_witness(seed, states, stride, plan):
    """A start of 1e-300 needs wide arithmetic, and a final state that cannot emit makes some data impossible."""
    rng = np.random.default_rng(seed)
    faint = {"initial": np.append(1, [1e-300] * (states - 1))}
    model = full_model(states, rng, **[{}, {"final": [states - 1]}, faint][seed % 3])
    sequences = some_sequences(rng, 0.1)
    with forced(stride, plan):
        assert_agrees(model, sequences, symbol_logs(model, sequences))


@given(SEEDS, STATES, STRIDES)
def test_tied_paths_are_settled_as_they_are_without_strides(seed, states, stride):
    rng = np.random.default_rng(seed)
    moves, emission = (2.0 ** rng.integers(2, size=(states, n)) for n in (states, 3))
    moves, emission = (
        np.array([rng.permutation(table[0]) / table[0].sum() for _ in table]) for table in (moves, emission)
    )
    model = mk.HMM(initial=np.ones(states) / states, transition=moves, emission=mk.Categorical(emission))
    sequences = some_sequences(rng)
    expected = model.decode(sequences)
    with forced(stride):
        for found, path in zip(model.decode(sequences), expected, strict=True):
            assert_array_equal(found.indices, path.indices)


@given(SEEDS, STATES, STRIDES)
def test_an_update_in_strides_is_the_same(seed, states, stride):
    rng = np.random.default_rng(seed)
    faint = {"initial": np.append(1, [1e-300 if seed % 2 else 1e-17] * (states - 1))}
    model = full_model(
        states, rng, **faint, **{"emission": mk.Poisson(rng.uniform(0.1, 3, states))} if seed % 3 else {}
    )
    sequences = some_sequences(rng, 0.1)
    options = {"method": "em", "max_iterations": 1, "tolerance": 0, "weights": rng.uniform(0.5, 2, len(sequences))}
    expected = mk.fit(sequences, start=model, **options)
    with forced(stride if seed % 3 == 0 else 2):
        assert_same_fit(mk.fit(sequences, start=model, **options), expected)


@pytest.mark.parametrize(("states", "symbols"), [(5, 2), (8, 4), (21, 3), (37, 4)])
def test_long_data_with_few_symbols_goes_in_strides(states, symbols, rng, monkeypatch):
    emission = mk.Categorical(rows(rng, states, symbols))
    model = mk.HMM(initial=rows(rng, 1, states)[0], transition=rows(rng, states, states), emission=emission)
    x, made, usual = rng.integers(symbols, size=1_000_000 // states + 30_000), [], striding.StridedChain.of
    monkeypatch.setattr(striding.StridedChain, "of", lambda *given: made.append(usual(*given)) or made[-1])
    assert_agrees(model, [x], symbol_logs(model, [x]))
    assert_allclose(model.log_likelihood(x.astype(np.uint8)), model.log_likelihood([x]), rtol=1e-15)
    assert made or striding.LANES > 8
    assert None not in made


@pytest.mark.parametrize("value", [3, -1, 2**62, -(2**63)])
def test_a_bad_value_is_named_wherever_it_falls_in_a_stride(value, rng):
    model = full_model(5, rng, initial=np.ones(5) / 5)
    for step in (0, 1, 2, 3, 7000, 7001, 7002, 29_997, 29_998, 29_999):
        x = np.zeros(30_000, np.int64)
        with forced(3):
            model.decode(x), model.log_likelihood(x)
            x[step] = value
            for query in (model.log_likelihood, model.decode):
                with pytest.raises(mk.DataError, match=f"step {step} "):
                    query(x)


def test_an_impossible_ending_is_named_by_its_own_step():
    emission = mk.Categorical([[0.5, 0.5], [1, 0]])
    model = mk.HMM(initial=[0.5, 0.5], transition=[[0.9, 0.1], [0.2, 0.8]], emission=emission, final=[1])
    with forced(3), pytest.raises(mk.ImpossibleSequenceError) as caught:
        model.decode([[0] * 7, [0] * 10 + [1]])
    assert (caught.value.sequence, caught.value.step) == (1, 10)


def test_probabilities_that_could_underflow_in_a_gap_keep_to_single_rows(rng):
    emission = mk.Categorical([[1e-200, 1], [1e-190, 1]])
    model, x = mk.HMM(initial=[0.5, 0.5], transition=rows(rng, 2, 2), emission=emission), rng.integers(2, size=3000)
    with forced(3):
        assert_agrees(model, [x], symbol_logs(model, [x]))
