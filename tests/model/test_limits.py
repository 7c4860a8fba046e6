"""A size past a limit is refused before anything that large is allocated."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import two_regimes

import markova as mk

MODEL = two_regimes()
VALUES = MODEL.sample(3000, rng=0).observations
WIDE = np.random.default_rng(0).normal(size=(3, 6000))
FRAME = pd.DataFrame({"y": VALUES, "a": (np.arange(3000) % 900).astype(str), "b": (np.arange(3000) % 901).astype(str)})
CALLS = {
    "joint states": lambda: mk.fit(FRAME, 3, {"y": mk.Regression(lags=12, form="mean")}),
    "states": lambda: mk.fit(VALUES, 10**7, mk.Gaussian()),
    "logit states": lambda: mk.fit(VALUES, 10**5, mk.Gaussian(), transition=mk.Logit()),
    "semi-Markov states": lambda: mk.fit(VALUES, 10**5, mk.Gaussian(), transition=mk.SemiMarkov()),
    "rates": lambda: mk.ContinuousTime(sparse.eye_array(10**5, k=1)),
    "mask": lambda: mk.banded(10**6),
    "coefficients": lambda: mk.fit(WIDE.reshape(300, 60), 2, mk.Regression(lags=200)),
    "covariance": lambda: mk.fit(WIDE, 2, mk.Gaussian()),
    "terms": lambda: mk.fit(FRAME, 2, {"y": mk.Regression("a:b")}),
    "components": lambda: mk.Mixture(mk.Gaussian(), 10**9),
    "restarts": lambda: mk.fit(VALUES, 2, mk.Gaussian(), restarts=10**9),
    "select": lambda: mk.select(VALUES, range(1, 10**10), mk.Gaussian()),
    "clusters": lambda: mk.fit_mixture([VALUES, VALUES], 10**5, 10**4, mk.Gaussian()),
    "sample": lambda: MODEL.sample(10**12),
    "forecast": lambda: MODEL.forecast(10**11),
    "stream forecast": lambda: MODEL.stream().forecast(10**11),
    "best_paths": lambda: MODEL.best_paths(VALUES, 10**10),
    "sample_paths": lambda: MODEL.sample_paths(VALUES, 10**10),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_size_past_its_limit_is_refused(name):
    with pytest.raises(mk.MarkovaError, match="limit"):
        CALLS[name]()
    tracemalloc.start()  # the second call has no modules or kernels to load
    try:
        with pytest.raises(mk.MarkovaError):
            CALLS[name]()
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()
