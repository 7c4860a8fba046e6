"""Read the numbers that a model is built from."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from markova.arrays import Floats
from markova.data.labels import LabelEncoder
from markova.errors import ModelError

_KEPT, _MENDED = 1e-12, 0.02 + 1e-12
_TRANSPOSED = {
    "row": "The columns sum to 1, so the matrix looks transposed. Transpose it, or use "
    "HMM.from_columns (in a file, matrices = 'columns').",
    "column": "The rows sum to 1, so the matrix looks transposed. Transpose it, or use "
    "HMM(...) itself (in a file, matrices = 'rows').",
}


def as_floats(values: Any, name: str, ndim: int | None = None) -> Floats:
    """Our own copy of `values` as floats."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        if type(values) is not np.ndarray or values.dtype.kind not in "fiub":
            cells = np.asarray(values)
            if cells.dtype.kind in "USMm" or (cells.dtype.kind == "O" and str in set(map(type, cells.flat))):
                raise TypeError(f"{values!r:.60} has text or dates")
            if cells.dtype.kind == "b" and not cells.ndim:
                raise TypeError(f"{values!r} is not a number")
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(
            f"{name} must be real numbers, in rows of equal length: {error!s:.200}", argument=name
        ) from None
    if ndim is not None and array.ndim != ndim:
        raise ModelError(f"{name} must have {ndim} dimension{'s' * (ndim > 1)}, but its shape is {array.shape}.")
    return array + 0.0  # -0.0 means something else to the kernels


def labels_of(values: Any, axis: int = 0) -> list[Any] | None:
    """The labels along an axis of a pandas object, unless they are only its default positions."""
    axes = getattr(values, "axes", ())
    return list(axes[axis]) if len(axes) > axis and list(axes[axis]) != list(range(len(axes[axis]))) else None


def by_label(values: Any) -> Any:
    """A labelled pandas series or dataframe as a mapping, so that it is not read by position."""
    if labels_of(values) is None and labels_of(values, 1) is None:
        return values
    return values.to_dict() if values.ndim == 1 else values.to_dict("index")


def check_weights(values: Floats, place: Callable[[int], str]) -> None:
    """Refuse what cannot be a probability. `place` names a position of the flattened array."""
    bad = ~((values >= 0) & (values < np.inf)).ravel()
    if bad.any():
        index = int(bad.argmax())
        raise ModelError(f"{place(index)} is {values.flat[index]}, but a probability must be between 0 and 1.")


def row_divisors(sums: Floats, place: Callable[[int], str], crosswise: Floats | None = None, by: str = "row") -> Floats:
    """What to divide each row by: 1 if it sums to 1 already, and its sum if it was only rounded.

    `crosswise` holds the sums in the other direction, which give a transposed matrix away.
    """
    errors = np.abs(sums - 1)
    worst = int(errors.argmax())
    if errors[worst] > _KEPT:
        crosswise_error = np.inf if crosswise is None else np.abs(crosswise - 1).max()
        transposed = crosswise_error <= _MENDED and crosswise_error < errors[worst] - _KEPT
        if transposed or errors[worst] > _MENDED:
            remedy = _TRANSPOSED[by] if transposed else "Correct its entries, or divide them by their sum."
            raise ModelError(f"{place(worst)} sums to {sums[worst]:.12g}, not 1. {remedy}")
    return np.where(errors > _KEPT, sums, 1.0)


def per_state(values: Any, name: str, states: LabelEncoder) -> Floats:
    """A probability for each state, from a list or from `{state: p}`."""
    if isinstance(values := by_label(values), Mapping):
        given = {states.position(state, name): p for state, p in values.items()}
        values = [given.get(k, 0.0) for k in range(len(states))]
    vector = as_floats(values, name)
    if vector.shape != (len(states),):
        raise ModelError(
            f"{name} must have one probability for each of the {len(states)} states, but its shape is {vector.shape}."
        )
    check_weights(vector, lambda k: f"{name} of state {states[k]!r}")
    return vector


def distribution(values: Any, name: str, states: LabelEncoder) -> Floats:
    vector = per_state(values, name, states)
    return vector / row_divisors(vector.sum(keepdims=True), lambda _: name)
