import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal

import markova as mk

KINDS = ["spherical", "diag", "full", "tied"]
MODELS = {
    "categorical": (hmm.CategoricalHMM, {}, 1),
    "multinomial": (hmm.MultinomialHMM, {"n_trials": 9}, 3),
    **{f"poisson {n}": (hmm.PoissonHMM, {}, n) for n in (1, 3)},
    **{f"gaussian {k} {n}": (hmm.GaussianHMM, {"covariance_type": k}, n) for k in KINDS for n in (1, 3)},
    **{f"mixture {k} {n}": (hmm.GMMHMM, {"covariance_type": k, "n_mix": 2}, n) for k in KINDS for n in (1, 4)},
}


@pytest.mark.parametrize("name", MODELS)
def test_a_converted_model_gives_the_same_answers(name, rng, tmp_path):
    kind, options, features = MODELS[name]
    level, lengths = rng.integers(3, size=30).repeat(10)[:, None], [100, 200]
    x = {
        "categorical": level + rng.integers(2, size=(300, 1)),
        "multinomial": rng.multinomial(9, (np.eye(3)[level[:, 0]] + 1) / 4),
        "poisson": rng.poisson(1 + 4 * level, (300, features)),
    }.get(name.split()[0], rng.normal(4 * level, 1, (300, features)) @ (np.eye(features) + 0.3))
    fitted = kind(3, random_state=0, n_iter=3, **options).fit(x, lengths)
    mk.save(mk.from_hmmlearn(fitted), tmp_path / "model.json")
    model = mk.load(tmp_path / "model.json")
    assert_allclose(model.log_likelihood(x, lengths=lengths), fitted.score(x, lengths), rtol=1e-11)
    assert_allclose(model.smooth(x, lengths=lengths), fitted.predict_proba(x, lengths), atol=1e-9)
    path, (best, states) = model.decode(x, lengths=lengths), fitted.decode(x, lengths)
    assert_allclose([path.log_probability, model.log_probability(x, states, lengths=lengths)], best, rtol=1e-11)
    if x.dtype.kind == "f":  # repeated values can make paths tie exactly
        assert_array_equal(path.indices, states)


def test_what_cannot_be_converted_says_why():
    with pytest.raises(mk.ModelError, match="Fit it first"):
        mk.from_hmmlearn(hmm.GaussianHMM(2))
    with pytest.raises(mk.ModelError, match="not dict"):
        mk.from_hmmlearn({})
