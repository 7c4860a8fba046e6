"""Masks of allowed moves, for `fit(transition=...)`."""

import numpy as np

from markova.arrays import Booleans
from markova.validation import require_integer

MAX_MASK_SIZE = 40_000  # a mask is dense; give a larger chain as a sparse matrix


def left_to_right(states: int, jump: int | None = 1) -> Booleans:
    """Stay, or go on by at most `jump` states (None for any number). Never go back."""
    size = require_integer(states, "states", minimum=1, maximum=MAX_MASK_SIZE)
    return np.triu(banded(size, size if jump is None else require_integer(jump, "jump")))


def banded(states: int, width: int = 1) -> Booleans:
    """Stay, or move at most `width` states either way."""
    near = np.tri(
        require_integer(states, "states", minimum=1, maximum=MAX_MASK_SIZE),
        k=require_integer(width, "width"),
        dtype=bool,
    )
    return near & near.T
