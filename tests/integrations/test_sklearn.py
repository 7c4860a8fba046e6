import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import two_regimes

import markova as mk
from markova.sklearn import Segmenter, SequenceClassifier

# docs/ecosystem.md gives these reasons too.
CANNOT_APPLY = {
    "Segmenter": {
        "check_methods_sample_order_invariance": "a row's state depends on its neighbours",
        "check_methods_subset_invariance": "a row's state depends on its neighbours",
    },
    "SequenceClassifier": {},
}


@parametrize_with_checks(
    [Segmenter(restarts=2, random_state=0), SequenceClassifier(restarts=2, random_state=0)],
    expected_failed_checks=lambda estimator: CANNOT_APPLY[type(estimator).__name__],
    xfail_strict=True,
)
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_a_search_over_a_pipeline_finds_the_states(rng):
    drawn = two_regimes((0, 6)).sample(900, rng=rng)
    pipeline, x = make_pipeline(StandardScaler(), Segmenter(random_state=0)), drawn.observations[:, None]
    search = GridSearchCV(pipeline, {"segmenter__n_states": [1, 2]}, cv=TimeSeriesSplit(2)).fit(x)
    assert search.best_params_ == {"segmenter__n_states": 2}
    assert np.mean(pickle.loads(pickle.dumps(search)).predict(x) == drawn.indices) > 0.98


def test_a_classifier_takes_sequences_of_any_length(rng):
    y = np.array(["AT", "GC"] * 15)
    x = ["".join(rng.choice(list("ACGT" + 2 * kind), rng.integers(40, 90))) for kind in y]
    estimator = clone(SequenceClassifier(1, mk.Categorical(smoothing=0.5)))
    assert cross_val_score(estimator, x, y, cv=3).min() == 1


@pytest.mark.parametrize(
    ("absent", "code", "extra"),
    [
        ("sklearn", "import markova.sklearn", "sklearn"),
        ("distributed", "import markova.data.chunks.dask", "dask"),
    ],
)
def test_a_missing_extra_is_named(absent, code, extra):
    done = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.modules['{absent}'] = None; {code}"], capture_output=True, text=True
    )
    assert done.stderr.splitlines()[-1].endswith(f'Install it with: pip install "markova[{extra}]"')


@pytest.mark.parametrize("is_named", [False, True])
def test_a_search_divides_sequences_by_their_ids(is_named, rng):
    ids = np.arange(600) % 6  # interleaved
    X = rng.normal(np.arange(600) // 150 % 2 * 5.0)[:, None]
    X = pd.DataFrame(X, columns=["x"]) if is_named else X
    segmenter = Segmenter(emission={"x": mk.Gaussian()} if is_named else None, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(segmenter, {"n_states": [1, 2]}, cv=GroupKFold(3)).fit(X, groups=ids, sequence=ids)
    best, order = search.best_estimator_, np.argsort(ids, kind="stable")
    grouped = X.iloc[order] if is_named else X[order]
    assert best.n_states == 2
    assert best.score(X, sequence=ids) == pytest.approx(best.score(grouped, lengths=[100] * 6))
    assert (best.predict(X, sequence=ids)[order] == best.predict(grouped, lengths=[100] * 6)).all()
    assert np.allclose(best.predict_proba(X, sequence=ids)[order], best.predict_proba(grouped, lengths=[100] * 6))
    with pytest.raises(mk.DataError, match="enable_metadata_routing"):
        best.score(X)


def test_lengths_are_not_taken_for_y(rng):
    with pytest.raises(mk.DataError, match="lengths="):
        Segmenter().fit(rng.normal(size=(12, 1)), [5, 3, 4])


def test_a_date_index_orders_a_segmenters_rows(rng):
    X = pd.DataFrame({"x": rng.normal(np.arange(90) // 30 * 3.0)}, pd.date_range("2024-01-01", periods=90))
    segmenter = Segmenter(3, transition=mk.left_to_right(3), random_state=0).fit(X[::-1])
    assert segmenter.predict(X[::-1])[[0, -1]].tolist() == [2, 0]


def test_a_series_of_ragged_arrays_is_sequences(rng):
    X = pd.Series([rng.normal(n % 2 * 4, size=10 + n) for n in range(12)], index=range(100, 112))
    assert cross_val_score(SequenceClassifier(1), X, np.arange(12) % 2, cv=3).min() == 1
