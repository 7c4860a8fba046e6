"""A model and checked data, reduced to what inference needs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from markova.arrays import Array, Floats
from markova.data.sequences import Sequences
from markova.emissions.sample import Sample
from markova.inference.chain import Chain
from markova.kernels.terms import Term


@dataclass(slots=True)
class Stretch:
    """The data is part of a longer sequence. It answers for `rows`, which come before its last `spare`.

    `lead` and `trail` are as for a piece. A pass takes any given vectors from `seams`, which has the records of the
    seams before and after, and leaves its own sides there.
    """

    rows: int
    opens: bool  # whether its sequence begins here
    spare: int
    lead: int
    trail: int
    seams: Any = None
    is_impossible: bool = False

    def own(self, count: int) -> slice:
        """Its own rows, among the last `count` of the data."""
        return slice(0 if self.opens else count - self.spare - self.rows, count - self.spare)


@dataclass(slots=True)
class Problem:
    chain: Chain
    terms: list[Term]  # their sum is the log density of each row under each state
    sequences: Sequences
    hidden: int = 0  # rows at the start of each sequence that have states, but are not reported
    samples: Sequence[Sample] = ()
    stretch: Stretch | None = None

    @property
    def reported(self) -> Sequences:
        if not self.hidden:
            return self.sequences
        return self.sequences.whole.after_first(self.sequences.skipped + self.hidden)

    def for_reported(self, table: Array) -> Array:
        return self.sequences.after_first(self.hidden).own_rows(table) if self.hidden else table

    def format_output(self, table: Floats, columns: tuple[Hashable, ...]) -> Any:
        return self.reported.format_output(self.for_reported(table), columns)
