"""Queries on plain arrays of any length. The stages are laid out once, over stand-ins, and aimed at each call's data.

The data is not checked beforehand. If the kernels find a fault in it, the query goes the long way round for its error.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from markova.arrays import Array, Integers
from markova.emissions.family import Family
from markova.emissions.slots import stand_in
from markova.inference.chain import Chain
from markova.inference.cutting import most_uncut
from markova.inference.decoding import tracing
from markova.inference.filtering import writing_filtered
from markova.inference.passes import Pass, run_pass
from markova.inference.runner import Question, Runner
from markova.inference.smoothing import writing_smoothed
from markova.inference.striding import BEST, LIKELIHOOD, StridedChain, stride_for
from markova.kernels.launch import Launch
from markova.kernels.records import AFTER, BEFORE, DEAD, LOG, LOST, PIECE_FIELDS, REFUSED, STOP, address
from markova.kernels.rings import Best, Scaled
from markova.kernels.terms import Term, result_table

#: With more, the memory that a `Lone` keeps would count for more than the time that it saves.
MOST_LONE_STATES = 64
_MOST_KEPT_ROWS = 2**19
_JOBS = {"likelihood": LIKELIHOOD, "decode": BEST}


def question_of(kind: str, chain: Chain, terms: list[Term], found: Array) -> Question:
    """One of "likelihood", "filter", "stream", "smooth" and "decode", with its result in `found`."""
    best = kind == "decode"
    ahead = writing_filtered(chain, found) if kind in ("filter", "stream") else None
    back = tracing(chain, found) if best else writing_smoothed(chain, found) if kind == "smooth" else None
    return Question(chain, terms, best, ahead, back)


def result_for(kind: str, rows: int, states: int) -> Array:
    return np.empty(rows, np.int64) if kind == "decode" else result_table(rows, states)


class Lone(Runner):
    """One piece of at most `rows`, run with no planning. It is a whole sequence, or lies `between` two seams."""

    def __init__(self, question: Question, rows: int, *, between: bool = False) -> None:
        piece = np.zeros((1, PIECE_FIELDS), np.int64)
        piece[0, [BEFORE, AFTER]] = (0, 1) if between else -1
        super().__init__(question, piece, 2)
        self.pipeline = question.pipeline(Best if question.best else Scaled, 1, True)
        self._sweep = Launch(self.pipeline, self.fields, np.zeros(1, np.int64), (0, 1), rows).standing()
        self._piece, self._outcome = piece[0].data, self.outcomes[0].data

    def over(self, rows: int) -> float | None:
        """The log-probability; None if the data needs more care than this gives."""
        self._piece[STOP], outcome = rows, self._outcome
        self._sweep()
        return outcome[LOG] if outcome[LOST] == 0 and outcome[DEAD] > rows and outcome[LOG] > -1e300 else None


class Reused:
    """One kind of query, on arrays of one type."""

    def __init__(self, chain: Chain, kind: str, values: Array, terms: list[Term]) -> None:
        found = result_for(kind, 1, chain.states)
        self._kind, self._question = kind, question_of(kind, chain, terms, found)
        self._stand_ins, self.shape = (address(values), address(found)), values.shape[1:]
        self._found, self._strided = found, dict[int, Question | None]()
        self._last: tuple[bytes, Pass] | None = None
        self._lone: Lone | None = None
        self._lone_rows = most_uncut(chain) if chain.states <= MOST_LONE_STATES else 0
        self._kept = values, found  # or another buffer could take one's address, and be aimed in its place

    @classmethod
    def of(cls, chain: Chain, family: Family, kind: str, dtype: np.dtype[Any]) -> Reused | None:
        return None if (made := stand_in(family, dtype)) is None else cls(chain, kind, *made)

    def _in_strides(self, stride: int) -> Any:
        if stride not in self._strided:
            plain, longer = self._question, None
            if chain := StridedChain.of(plain.chain, plain.terms[0], stride, plain.best):
                longer = replace(question_of(self._kind, chain, chain.terms, self._found), moved=plain.moved)
            self._strided[stride] = longer
        return self._strided[stride]

    def _pass(self, offsets: Integers) -> Pass:
        """Windows and simulations come with the same lengths each time, so a small pass is kept for the next call."""
        question, lengths = self._question, offsets.tobytes() if offsets.item(-1) <= _MOST_KEPT_ROWS else None
        last, self._last = self._last, None
        if last and last[0] == lengths and last[1].again():
            self._last = last
            return last[1]
        stride = stride_for(question.chain, question.terms, offsets, _JOBS.get(self._kind))
        if stride > 1 and (longer := self._in_strides(stride)):
            question, offsets = longer, longer.chain.steps_of(offsets)
        done = run_pass(question, offsets)
        self._last = (lengths, done) if lengths and done.is_routine else None
        return done

    def run(self, data: Array, offsets: Integers) -> tuple[float, Any] | None:
        """The log-probability and the result; None if the data needs more care than this gives."""
        question, (values_at, found_at) = self._question, self._stand_ins
        found = None if self._kind == "likelihood" else result_for(self._kind, len(data), question.chain.states)
        question.moved.update({values_at: address(data), found_at: address(found)})
        if len(offsets) == 2 and len(data) <= self._lone_rows:
            self._lone = lone = self._lone or Lone(question, self._lone_rows)
            lone.pipeline.aim(question.moved)
            lone.alarms[REFUSED] = 0
            if (log := lone.over(len(data))) is not None and not lone.alarms[REFUSED]:
                return log, found
        if not (done := self._pass(offsets)).is_sound():
            return None
        logs = done.logs()
        return logs.item() if len(logs) == 1 else float(logs.sum()), found
