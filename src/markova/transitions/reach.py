"""Which states can lead to which, for a small chain. It depends only on the moves that are allowed."""

from typing import NamedTuple

import numpy as np

from markova.arrays import Booleans, Integers
from markova.transitions.matrix import Matrix

MOST_STATES = 128


class Reach(NamedTuple):
    ever: Booleans  # [from, to], in any number of steps or none
    is_split: bool  # whether where it can be, however late, depends on where it began
    #: If it never leaves a state for good: each state's class or phase, as its first state; and the one that follows.
    classes: tuple[Integers, Integers] | None

    def classes_after(self, steps: int) -> Integers:
        """For each state, the class in which the chain is so many steps later."""
        assert self.classes is not None
        found, following = self.classes
        while steps:
            found, following, steps = following[found] if steps % 2 else found, following[following], steps // 2
        return found


def _far_power(allowed: Booleans) -> Booleans:
    """Past the square of the states, a power has every move that its period allows."""
    for _ in range(2 * len(allowed).bit_length()):
        allowed = (numbers := allowed.astype(np.float32)) @ numbers > 0
    return allowed


def _reach(matrix: Matrix, _: None) -> Reach:
    allowed = matrix.spread(np.ones(len(matrix.values))) > 0
    ever, late = _far_power(allowed | np.eye(matrix.size, dtype=bool)), _far_power(allowed)
    is_split = not late[late.any(axis=1)][:, late.any(axis=0)].all()
    if not (is_split and (ever == ever.T).all() and allowed.any(axis=1).all()):
        return Reach(ever, is_split, None)
    ends = late.argmax(axis=1)
    classes = (ends[:, None] == ends).argmax(axis=1)
    return Reach(ever, is_split, (classes, classes[allowed.argmax(axis=1)]))


def reach_of(matrix: Matrix) -> Reach | None:
    return matrix.remembered(None, _reach) if matrix.size <= MOST_STATES else None
