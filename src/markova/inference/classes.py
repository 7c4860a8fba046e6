"""Take apart a chain whose states fall into classes or phases that never mix.

It never forgets which of them it began in. But given that, it is an ordinary chain, whose pieces can run side by side.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from markova.arrays import Integers
from markova.inference.chain import Chain
from markova.inference.runner import Question
from markova.transitions.reach import reach_of

#: A class whose log-likelihood is this far behind has no probability that a float could hold.
RULED_OUT = 750.0
_WORTH_A_PASS = 60_000  # nanoseconds in lanes


class OneClass(Chain):
    """The paths of a chain that begin in the class whose first state is `first`."""

    can_reverse = False  # that would begin in every class

    def __init__(self, chain: Chain, first: int) -> None:
        reach: Any = reach_of(matrix := chain.matrix)
        classes, following = reach.classes
        self.guessed = classes == first
        log_start = np.where(self.guessed, chain.log_start, -np.inf)
        super().__init__(matrix, log_start, chain.ending, None, chain.start_of, chain.shown, chain.owners)
        self.is_split, self.period, later = False, 1, following[first]
        while later != first:
            self.period, later = self.period + 1, following[later]
        self.moves_freely = bool(len(matrix.values) == np.count_nonzero(following[:, None] == classes))


def for_each_class(question: Question, offsets: Integers) -> list[Question]:
    """The question for each class that the chain can begin in; or none, if that would not help."""
    chain = question.chain
    if question.best or offsets.item(-1) * chain.step_cost < _WORTH_A_PASS or chain.varying or not chain.is_in_classes:
        return []
    if question.for_each_class is None:
        reach: Any = reach_of(chain.matrix)
        firsts = np.unique(reach.classes[0][(chain.log_start > -np.inf).nonzero()[-1]]).tolist()
        few = len(firsts) <= (4 if question.back else 3)  # more passes cost as much as the whole chain does in order
        question.for_each_class = [question.about(OneClass(chain, first)) for first in firsts if few]
    # One class may win a sequence, but hardly several, or every step of a filter.
    can_choose = len(offsets) == 2 and question.ahead is None
    return question.for_each_class if can_choose or len(question.for_each_class) == 1 else []


def likelihood_only(question: Question) -> Question:
    """It shares the question's pipelines, which have one for the forward recursion alone."""
    return replace(question, back=None, sums=False)
