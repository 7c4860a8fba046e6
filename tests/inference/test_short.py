"""Queries on plain data, and stream updates, reuse their stages. A list of sequences and `extend` do not."""

import copy
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import rows, two_regimes

import markova as mk

FAMILIES = [
    mk.Gaussian([0, 2, 5], [1, 0.01, 2]),
    mk.Gaussian([[0, 1], [2, 0], [5, 5]], [1, 2, 1]),
    mk.Categorical([[0.5, 0.5, 0], [0.1, 0.2, 0.7], [0, 0, 1]], "abc"),
    mk.Poisson([0, 4, 250]),
    mk.Binomial([0.1, 0.5, 0.9], 4),
]


@pytest.fixture(params=FAMILIES, ids=repr)
def model(request, rng):
    return mk.HMM(initial=rows(rng, 1, 3)[0], transition=rows(rng, 3, 3), emission=request.param, final=[0, 1])


def test_short_queries_give_the_general_answers_from_any_thread(model):
    def check(steps):
        x = model.sample(steps, rng=steps).observations
        for data in (x, x.tolist()):
            assert_allclose(model.log_likelihood(data), model.log_likelihood([x]), rtol=1e-13)
            assert_allclose(model.filter(data), model.filter([x])[0], atol=1e-13)
            assert_allclose(model.smooth(data), model.smooth([x])[0], atol=1e-13)
            assert model.decode(data).segments() == model.decode([x])[0].segments()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [512, 1, 2, 10, 513, 33, 7] * 3))


@pytest.mark.parametrize("onward", [False, True])
def test_long_arrays_give_the_general_answers_bit_for_bit(model, onward):
    model = model.replace(
        final=None, transition=[[0.999, 0.001, 0], [0, 0.999, 0.001], [0, 0, 1]] if onward else model.transition
    )

    def check(lengths):
        x = model.sample(sum(lengths), rng=len(lengths)).observations
        if isinstance(model.emission, mk.Categorical):
            x = np.searchsorted(["a", "b", "c"], x).astype([np.int64, np.uint8][len(lengths) % 2])
        listed = np.split(x, np.cumsum(lengths)[:-1])
        tables = [query(x, lengths=lengths) for query in (model.filter, model.smooth)]
        assert model.log_likelihood(x, lengths=lengths) == model.log_likelihood(listed)
        paths, path = model.decode(listed), model.decode(x, lengths=lengths)
        assert path.segments() == [segment for own in paths for segment in own.segments()]
        assert path.log_probability == np.sum([own.log_probability for own in paths])
        return tables, [np.vstack(query(listed)) for query in (model.filter, model.smooth)]

    with ThreadPoolExecutor(3) as pool:
        for found, expected in list(
            pool.map(check, [[40_000], [5_000], [700], [3, 0, 9], [50] * 300, [20_000, 0, 7, 900]] * 2)
        ):
            assert_array_equal(found, expected)


@pytest.mark.parametrize("moves", [[[0.9, 0.1], [0.2, 0.8]], [[0.999, 0.001], [0, 1]]])
@pytest.mark.parametrize("value", [2, -1, 2**62, -(2**63), np.uint8(255), np.inf, -np.inf])
def test_one_bad_value_in_a_long_array_is_named(moves, value):
    emission = mk.Gaussian([0, 1], [1, 1]) if type(value) is float else mk.Categorical([[0.5, 0.5], [0.1, 0.9]])
    model = mk.HMM(initial=[0.5, 0.5], transition=moves, emission=emission)
    for step, length in ((700, 1_000), *((step, 30_000) for step in (0, 14_999, 15_000, 22_222, 29_999))):
        x = np.zeros(length, type(value))
        x[step] = value
        for query in (model.log_likelihood, model.filter, model.smooth, model.decode):
            with pytest.raises(mk.DataError, match=f"step {step} "):
                query(x)


@pytest.mark.parametrize("lengths", [[40_000], [50] * 300])
@pytest.mark.parametrize(
    "family", [mk.Gaussian([0, 2, 5], [1, 1, 2]), mk.Categorical([[0.5, 0.5], [0.1, 0.9], [1, 0]])]
)
def test_an_answer_does_not_depend_on_the_calls_before_it(lengths, family, rng):
    """Calls with the same lengths share a pass. The data far out needs more than a pass usually does."""
    model = mk.HMM(initial=[0, 0, 1], transition=rows(rng, 3, 3), emission=family)
    for number in range(6):
        x = np.concatenate([model.sample(n, rng=rng).observations for n in lengths])
        if isinstance(family, mk.Gaussian) and number == 2:
            x[::50] = -1e4
        own, new = lengths if number < 5 else [7, len(x) - 7], model.replace(final=None)
        assert model.log_likelihood(x, lengths=own) == new.log_likelihood(x, lengths=own)
        assert_array_equal(model.smooth(x, lengths=own), new.smooth(x, lengths=own))
        assert_array_equal(model.decode(x, lengths=own).indices, new.decode(x, lengths=own).indices)


def test_a_model_keeps_neither_data_nor_results():
    model, x = two_regimes(), np.zeros(5000)
    kept = [weakref.ref(array) for array in (x, model.smooth(x).base, model.decode(x).indices)]
    del x
    assert [array() for array in kept] == [None] * 3


def test_updates_extensions_copies_and_refusals_make_one_stream(model):
    x, stream = model.sample(40, rng=0).observations, model.stream()
    found = [*map(stream.update, x[:10]), *stream.extend(x[10:20])]
    with pytest.raises(mk.DataError):
        stream.update(np.full(x.shape[1:], np.inf)[()])
    for own in (copy.deepcopy(stream), stream):
        assert_allclose([*found, *map(own.update, x[20:])], model.filter(x), atol=1e-13)
        assert_allclose(own.smoothed, model.filter(x)[-1], atol=1e-13)


def test_a_short_query_refuses_what_a_long_one_does(model):
    for query in (model.log_likelihood, model.decode):
        with pytest.raises(mk.DataError, match="step 1"):
            query(np.repeat([[1.0], [np.inf]], 2, axis=1)[:, slice(None) if model.emission.shape else 0])
