"""Estimators for scikit-learn. They need the extra `markova[sklearn]`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from markova.arrays import Array, Floats
from markova.data.arrays import is_sequence
from markova.data.frames import Frame, create_frame, open_frame
from markova.data.inputs import read_lengths
from markova.data.keys import resolve_keys
from markova.data.ordering import get_key_series, group_rows, order_rows
from markova.data.sequences import Sequences
from markova.emissions.gaussian import Gaussian
from markova.errors import DataError
from markova.learning.classes import fit_classifier
from markova.learning.fitting import fit
from markova.validation import require_extra

with require_extra("sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import assert_all_finite, check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

__all__ = ["Segmenter", "SequenceClassifier"]


def _convert_sequence(item: Any) -> Any:
    if isinstance(item, str):
        return np.array(list(item), object)
    return item if hasattr(item, "iloc") else np.asarray(item)  # a series keeps the index that orders it


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        n_states: int = 2,
        emission: Any = None,
        *,
        transition: Any = None,
        initial: Any = None,
        smoothing: float = 0.0,
        restarts: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_states = n_states
        self.emission = emission
        self.transition = transition
        self.initial = initial
        self.smoothing = smoothing
        self.restarts = restarts
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _options(self) -> dict[str, Any]:
        seed = self.random_state
        rng = check_random_state(seed).randint(2**31) if isinstance(seed, np.random.RandomState) else seed
        own = {name: getattr(self, name) for name in ("transition", "initial", "smoothing", "restarts")}
        return own | {"states": self.n_states, "emission": self.emission or Gaussian(), "rng": rng}

    def _checked(self, X: Any, *, reset: bool, **rules: Any) -> Array:
        if not reset:
            check_is_fitted(self)
        kind = "numeric" if self.emission is None else None
        return validate_data(self, X, reset=reset, dtype=kind, ensure_all_finite=False, **rules)


class Segmenter(_Estimator):
    """Each row of `X` is a step, and `predict` gives its state. `lengths` splits the rows into sequences, and so does
    `sequence`, which has an id for each row and so can be divided by cross-validation.

    The parameters are those of `markova.fit`, with a Gaussian by default. `fit_` is the `Fit`, and `model_` its model.
    """

    __metadata_request__fit = {"sequence": True}
    __metadata_request__predict = {"sequence": True}
    __metadata_request__predict_proba = {"sequence": True}
    __metadata_request__score = {"sequence": True}

    def _read_steps(self, X: Any, lengths: Any, sequence: Any, *, reset: bool = False) -> Sequences:
        values = self._checked(X, reset=reset, ensure_min_samples=1 + reset)
        ids = None
        if sequence is not None:
            check_consistent_length(values, sequence)
            ids = get_key_series(Frame(create_frame({"sequence": column_or_1d(sequence)})), "sequence", "sequence")
        offsets = read_lengths(lengths, len(values), None if ids is None else "sequence")
        if (frame := open_frame(X)) is None:
            sequences = Sequences(values, offsets)
            if ids is not None:
                group_rows(sequences, ids)
            return sequences
        sequences = order_rows(frame, offsets, resolve_keys(frame, None, None, {}), ids)
        if isinstance(self.emission, dict) and hasattr(X, "columns"):
            return sequences
        return replace(sequences, values=values, frame=None)

    def fit(self, X: Any, y: Any = None, lengths: Any = None, sequence: Any = None) -> Self:
        """`y` is ignored."""
        steps = self._read_steps(X, lengths, sequence, reset=True)
        if y is not None and len(y := np.asarray(y)) != steps.rows:
            raise DataError(
                f"y has {len(y)} values, but X has {steps.rows} rows.",
                remedy="If they are the lengths of sequences, give them as lengths=.",
                argument="y",
            )
        self.fit_ = fit(steps, **self._options())
        self.model_ = self.fit_.model
        self._has_sequence_ids = sequence is not None
        return self

    def predict(self, X: Any, lengths: Any = None, sequence: Any = None) -> Array:
        """The states on the likeliest path."""
        steps = self._read_steps(X, lengths, sequence)
        return self.model_.decode(steps).indices

    def fit_predict(self, X: Any, y: Any = None, lengths: Any = None, sequence: Any = None) -> Array:
        return self.fit(X, y, lengths, sequence).predict(X, lengths, sequence)

    def predict_proba(self, X: Any, lengths: Any = None, sequence: Any = None) -> Floats:
        """Each state's probability, given all of `X`."""
        steps = self._read_steps(X, lengths, sequence)
        return np.asarray(self.model_.smooth(steps))

    def score(self, X: Any, y: Any = None, lengths: Any = None, sequence: Any = None) -> float:
        """The log-likelihood for each step."""
        steps = self._read_steps(X, lengths, sequence)
        if self._has_sequence_ids and lengths is None and sequence is None:  # a search would score them as one
            raise DataError(
                "fit was given sequence=, but score was not.",
                remedy="Pass sequence= or lengths=. In a search, use sklearn.set_config(enable_metadata_routing=True).",
                argument="sequence",
            )
        return self.model_.log_likelihood(steps) / steps.rows


class SequenceClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Each item of `X` is a whole sequence, and each class has a model. `classifier_` is the `Classifier`.

    `X` is (sequences, steps) or (sequences, steps, features); or, if lengths differ, a list or a series of arrays.
    """

    def _sequences(self, X: Any, *, reset: bool = False) -> list[Any]:
        is_collection = isinstance(X, list | tuple) or (getattr(X, "ndim", 1) == 1 and hasattr(X, "__len__"))
        items = list(X.to_list() if hasattr(X, "to_list") else X) if is_collection else []
        if items and (isinstance(items[0], str) or is_sequence(items[0])):
            is_table = (
                isinstance(X, list | tuple) and isinstance(items[0], list | tuple) and len(set(map(len, items))) == 1
            )
            if not is_table:
                if not reset:
                    check_is_fitted(self)
                return [_convert_sequence(item) for item in items]
        return list(self._checked(X, reset=reset, allow_nd=True))

    def fit(self, X: Any, y: Any) -> Self:
        sequences = self._sequences(X, reset=True)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        check_consistent_length(sequences, y := column_or_1d(y, warn=True))
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.classifier_ = fit_classifier(sequences, codes, **self._options())
        return self

    def predict_proba(self, X: Any) -> Floats:
        sequences = self._sequences(X)
        return self.classifier_.probabilities(sequences)

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
