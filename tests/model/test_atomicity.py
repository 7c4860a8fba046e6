"""An update of a stream or a learner is all or nothing, and a copy is independent."""

import copy
import gc
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import two_regimes

import markova as mk

MODEL = two_regimes()
REGRESSION = MODEL.replace(emission=mk.Regression(coefficients={"intercept": [0, 3], "lag1": [0.2, 0.1]}, sd=1, lags=1))
VALUES = MODEL.sample(30, rng=0).observations.tolist()
COPIERS = [copy.copy, copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original))]

each_kind = pytest.mark.parametrize(
    "create",
    [MODEL.stream, lambda: MODEL.stream(lag=2), REGRESSION.stream, lambda: mk.OnlineLearner(MODEL, block=4)],
    ids=["stream", "stream with a lag", "regression stream", "learner"],
)


def feed(stream, values):
    for value in values:
        stream.update(value)
    return stream


def get_progress(stream):
    return stream.steps, stream.log_likelihood, stream.forecast(1).state_probabilities.tolist()


@each_kind
def test_threads_take_turns(create):
    stream, interval = create(), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(feed, [stream] * 4, [[1.25] * 150] * 4))
    finally:
        sys.setswitchinterval(interval)
    assert get_progress(stream) == get_progress(feed(create(), [1.25] * 600))


def interrupt_at_call(number, function, *arguments):
    """Raise KeyboardInterrupt at that call or return within `function`. Return whether it got that far."""

    def profile(frame, event, argument):
        nonlocal number
        if "markova" in frame.f_code.co_filename and event in ("call", "c_return") and (number := number - 1) < 0:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        function(*arguments)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@each_kind
@pytest.mark.parametrize(("method", "argument"), [("update", VALUES[7]), ("extend", VALUES[7:13])])
def test_an_interrupted_update_is_all_or_nothing(create, method, argument):
    finished = feed(create(), VALUES[:7])
    getattr(finished, method)(argument)
    step_counts = (7, finished.steps)
    expected = get_progress(feed(finished, VALUES[step_counts[1] : 16]))
    for number in range(10**6):
        stream = feed(create(), VALUES[:7])
        if not interrupt_at_call(
            number if number < 12 else int(12 * 1.25 ** (number - 11)), getattr(stream, method), argument
        ):
            break
        assert stream.steps in step_counts
        if stream.steps == 7:
            getattr(stream, method)(argument)
        assert get_progress(feed(stream, VALUES[step_counts[1] : 16])) == expected
    assert number > 3


@each_kind
@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_is_independent(create, copier):
    original = feed(create(), VALUES[:6])
    duplicate = feed(copier(original), VALUES[20:])
    assert get_progress(feed(original, VALUES[6:])) == get_progress(feed(create(), VALUES))
    assert get_progress(duplicate)[:2] == pytest.approx(get_progress(feed(create(), VALUES[:6] + VALUES[20:]))[:2])


def test_a_result_is_not_the_streams_own_array():
    stream = MODEL.stream()
    stream.update(0.5)[:] = stream.filtered[:] = stream.smoothed[:] = np.nan
    assert_allclose(stream.filtered, MODEL.filter([0.5])[0])


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_of_a_model_is_immutable_and_outlives_the_original(copier):
    model, long = two_regimes().replace(initial=[0.4, 0.6]), np.tile(VALUES, 300)
    expected = model.log_likelihood(VALUES), model.log_likelihood(long), model.transition.tolist()
    duplicate = copier(model)
    del model
    gc.collect()
    assert not any(values.flags.writeable for values in duplicate.parameters().values())
    assert (duplicate.log_likelihood(VALUES), duplicate.log_likelihood(long), duplicate.transition.tolist()) == expected
