"""Names for the array types that pass between the layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[Any]  # float64; NumPy's annotations lose that in most arithmetic
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]
Seed = int | np.random.Generator | None

#: What stands for a probability that is possible, but too small for a float.
FAINT = 1e-300


def frozen[A: Array](array: A) -> A:
    """Make an array of our own read-only."""
    array.setflags(write=False)
    return array


def least(values: Array) -> float:
    """Infinity if there are none. For a few numbers this is quicker than `min`."""
    return values.item(values.argmin()) if values.size else np.inf


def log(probabilities: Array) -> Floats:
    """The logarithm, where 0 quietly gives minus infinity."""
    if type(probabilities) is np.ndarray and probabilities.size < 100 and least(probabilities) > 0:
        return np.log(probabilities)
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def spans(starts: Integers, stops: Integers) -> Integers:
    """The numbers from each start up to its stop, end to end."""
    starts, stops = starts[filled := stops > starts], stops[filled]
    steps = np.ones((stops - starts).sum(), np.int64)
    steps[np.cumsum(stops - starts) - (stops - starts)] = starts - np.append(0, stops[:-1] - 1)[: len(starts)]
    return np.cumsum(steps, out=steps)


def ratio(top: Array, bottom: Array, otherwise: Array | float = 0.0) -> Floats:
    """`top / bottom` where `bottom` is positive, and `otherwise` elsewhere."""
    if type(bottom) is np.ndarray and least(bottom) > 0:
        found = top / bottom
        if isinstance(otherwise, float) or otherwise.shape == found.shape:
            return found
    positive = bottom > 0
    return np.where(positive, top / np.where(positive, bottom, 1.0), otherwise)
