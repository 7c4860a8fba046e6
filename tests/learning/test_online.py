"""Learning as the data arrives."""

import pickle

import numpy as np
import pytest
from families import FAMILIES
from numpy.testing import assert_allclose
from support import two_regimes

import markova as mk

GUESS = two_regimes((0.8, 1.8), (2, 2)).replace(transition=[[0.7, 0.3], [0.3, 0.7]])


def assert_alike(found, expected, tolerance=1e-9):
    for name, values in expected.parameters().items():
        assert_allclose(found.parameters()[name], values, atol=tolerance, rtol=tolerance, err_msg=name)


def test_it_recovers_a_model_in_constant_memory(rng, tmp_path):
    learner, sizes = mk.OnlineLearner(GUESS), []
    for part in np.split(two_regimes().sample(60_000, rng=rng).observations, 3):
        learner.extend(part)
        learner.save(tmp_path / "learner.npz")
        sizes.append((tmp_path / "learner.npz").stat().st_size)
    assert_alike(learner.model, two_regimes(), 0.03)
    assert max(sizes) - min(sizes) < 30


def test_with_a_memory_it_follows_a_drift(rng):
    x = two_regimes().sample(40_000, rng=rng).observations + np.linspace(0, 10, 40_000)
    following, settling = mk.OnlineLearner(two_regimes(), memory=500), mk.OnlineLearner(two_regimes())
    following.extend(x), settling.extend(x)
    assert_allclose(following.model.emission.mean, [10, 13], atol=0.4)
    assert following.log_likelihood > settling.log_likelihood + 100


@pytest.mark.parametrize("name", [*FAMILIES, "columns"])
def test_singly_in_bulk_and_after_a_save_it_is_the_same(name, rng, tmp_path):
    family = (
        FAMILIES[name][0]
        if name in FAMILIES
        else {"x": FAMILIES["gamma"][0], "w": mk.Categorical(np.eye(2) / 2 + 0.25, "ab")}
    )
    model = two_regimes().replace(emission=family)
    x = model.sample(330, rng=rng).observations
    x = np.column_stack([x["x"].astype(object), x["w"]]) if name == "columns" else x
    whole, single = mk.OnlineLearner(model, block=50), mk.OnlineLearner(model, block=50)
    expected = whole.extend(x)
    found = [*single.extend(x[:70]), *map(single.update, x[70:170])]
    single.save(tmp_path / "learner.npz")
    single = pickle.loads(pickle.dumps(mk.OnlineLearner.load(tmp_path / "learner.npz")))
    found += [*map(single.update, x[170:190]), *single.extend(x[190:])]
    assert_allclose(found, expected, atol=1e-5)
    assert_allclose(single.log_likelihood, whole.log_likelihood, rtol=1e-7)
    assert whole.model.transition[0, 0] != model.transition[0, 0]


def test_what_is_fixed_stays_and_refused_rows_change_nothing(rng):
    model = two_regimes().replace(emission=mk.Categorical([[0.5, 0.4, 0.1, 0], [0.1, 0.8, 0.1, 0]]))
    learner = mk.OnlineLearner(model, memory=200, fixed=["transition"])
    learner.extend(rng.integers(2, size=20_050))
    before = learner.model
    with pytest.raises(mk.ImpossibleSequenceError, match="step 20350"):
        learner.extend([0] * 300 + [3])
    assert (learner.steps, learner.model) == (20_050, before)
    assert_allclose(learner.model.transition, model.transition)
    assert learner.update(2).sum() == pytest.approx(1)  # a symbol that was long unseen is still possible
