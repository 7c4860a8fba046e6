"""Short queries, whose whole cost would be setting up, run over fixed buffers. Long arrays go on to `reusing`."""

from typing import Any

import numpy as np

from markova.arrays import Array, Integers
from markova.data.inputs import read_lengths
from markova.emissions.columns import Emissions
from markova.emissions.slots import Slot, slot_for
from markova.inference.chain import Chain
from markova.inference.reusing import MOST_LONE_STATES, Lone, Reused, question_of, result_for
from markova.kernels.memory import COLUMNS
from markova.kernels.records import LEFT, RIGHT, SMOOTHED

_SHORT = (np.ndarray, list, str)


class Standing:
    """One of "likelihood", "filter", "smooth" and "decode" on one sequence, or "stream" on a row between seams."""

    def __init__(self, chain: Chain, slots: list[Slot], kind: str) -> None:
        self.slots, self.found = slots, result_for(kind, COLUMNS, chain.states)
        question = question_of(kind, chain, [term for slot in slots for term in slot.terms], self.found)
        self.runner = Lone(question, COLUMNS, between=kind == "stream")
        self.run = self.runner.over
        self.first_row = self.found[:1].reshape(-1)
        # A stream's prediction before its row and after it, as bytes.
        self.entry_boundary = self.runner.seams[0, RIGHT, :SMOOTHED].ravel().data.cast("B")
        self.exit_boundary = self.runner.seams[1, LEFT, :SMOOTHED].ravel().data.cast("B")

    @classmethod
    def of(cls, chain: Chain, emissions: Emissions, kind: str) -> Standing | None:
        if chain.states > MOST_LONE_STATES:
            return None
        slots = [slot_for(family, COLUMNS) for family in emissions.families]
        return None if None in slots else cls(chain, list(filter(None, slots)), kind)


class ReadyQueries:
    """A model's queries that are laid out already. A thread takes one while it works, so no two share one.

    An answer is the log-probability, the result, and the sequences' offsets if there can be several.
    """

    def __init__(self, chain: Chain, emissions: Emissions) -> None:
        self._chain, self._emissions = chain, emissions
        self._standing: dict[str, Standing | None] = {}
        self._reused: dict[tuple[str, np.dtype[Any]], Reused | None] = {}

    def _chain_for(self, kind: str) -> Chain:
        return self._chain.ending_with(None) if kind == "filter" else self._chain

    def ask(self, kind: str, data: Any, lengths: Any) -> tuple[float, Any, Integers | None] | None:
        if type(data) not in _SHORT or getattr(data, "ndim", 1) == 0 or not (rows := len(data)):
            return None
        if rows > COLUMNS or lengths is not None:
            return self._ask_long(kind, data, lengths) if type(data) is np.ndarray else None
        try:
            standing = self._standing.pop(kind)
        except KeyError:
            standing = Standing.of(self._chain_for(kind), self._emissions, kind)
        answer = None
        if standing and standing.slots[0].fill(data) and (log := standing.run(rows)) is not None:
            answer = log, None if kind == "likelihood" else standing.found[:rows].copy(), None
        self._standing[kind] = standing
        return answer

    def _ask_long(self, kind: str, data: Array, lengths: Any) -> tuple[float, Any, Integers] | None:
        key, flags, answer = (kind, data.dtype), data.flags, None
        try:
            reused = self._reused.pop(key)
        except KeyError:
            reused = Reused.of(self._chain_for(kind), self._emissions.families[0], *key)
        if reused and flags.c_contiguous and flags.aligned and data.shape[1:] == reused.shape:
            offsets = read_lengths(lengths, len(data))
            if found := reused.run(data, offsets):
                answer = *found, offsets
        self._reused[key] = reused
        return answer
