"""What to look for in a file, and what was found."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from markova.data.dialect import ColumnKind, DateOrder, DecimalSeparator
from markova.data.frames import Formats
from markova.data.keys import Key, is_named
from markova.data.sequences import Sequences


@dataclass(frozen=True)
class ColumnSpec:
    """The columns to read. `unnamed` ones are all that the file has besides the rest."""

    observed: dict[Hashable, ColumnKind] = field(default_factory=dict)
    unnamed: tuple[ColumnKind, ...] = ()
    extra: dict[Hashable, ColumnKind] = field(default_factory=dict)  # covariates and labels
    sequence: Key = None
    time: Key = None
    remembered: Mapping[str, Any] = field(default_factory=dict)  # the model's own sequence and time columns
    sentinels: Sequence[Any] = ()  # words that may stand among numbers
    requires_time: bool = True  # whether the remembered time column must be there

    @property
    def required(self) -> list[Hashable]:
        """The names that the header must have."""
        return [*self.observed, *self.extra, *filter(is_named, (self.sequence, self.time))]

    @property
    def optional(self) -> list[Hashable]:
        return [name for argument, name in self.remembered.items() if getattr(self, argument) is None]

    @property
    def single_kind(self) -> ColumnKind | None:
        """The kind of the only column, if values with no header would do."""
        kinds = [*self.observed.values(), *self.unnamed]
        return kinds[0] if len(kinds) == 1 and len(self.required) == len(self.observed) else None


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """What a file may leave open. Each but the last is an option of the command line."""

    empty_lines: Literal["skip", "missing", "split"] | None = None
    decimal: DecimalSeparator | None = None
    dates: DateOrder | None = None
    header: Literal["yes", "no"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    letters: bool = False
    formats: Formats = field(default_factory=dict)  # grows as the batches of one pipe are read


@dataclass
class Input:
    sequences: Sequences
    get_rows: Callable[[], pl.DataFrame]  # as they were typed, in the file's order
    kinds: dict[Hashable, ColumnKind]  # of the observed columns, never "either"
    is_fasta: bool = False
    first_line: int | None = None  # that of the first row, if more rows could follow one a line
    notes: list[str] = field(default_factory=list)
