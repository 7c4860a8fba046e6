"""Decide which columns group and order the rows of a table."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from markova.errors import Argument, DataError, Message, format_list, suggest_match
from markova.validation import make_type_error

if TYPE_CHECKING:
    from markova.data.frames import Frame

#: A column or index level; None for the one that the model remembers; or False for none.
Key = Hashable | Literal[False] | None


@dataclass(frozen=True, slots=True)
class Keys:
    """The columns or index levels in use.

    `checks_dates` is set where the caller said nothing of time, so that a date column must not run backwards.
    `absent_sequence` is the model's sequence column, where the table does not have it.
    """

    sequence: Hashable | None = None
    time: Hashable | None = None
    is_time_implicit: bool = False  # whether `time` is a date index that nobody named
    checks_dates: bool = False
    absent_sequence: Hashable | None = None

    @property
    def columns(self) -> list[Hashable]:
        return [name for name in (self.sequence, self.time) if name is not None]

    def to_layout(self) -> dict[str, Any]:
        """What a model that is fitted to these rows remembers."""
        layout = {"sequence": self.sequence, "time": None if self.is_time_implicit else self.time}
        return {argument: name for argument, name in layout.items() if name is not None}


NO_KEYS = Keys()


def is_named(key: Key) -> bool:
    return key is not None and key is not False


def _find_remembered_key(frame: Frame, name: Hashable | None) -> Hashable | None:
    """The frame's spelling of a remembered column, in which letter case and outer spaces may differ."""
    if name is None or frame.has_key(name):
        return name
    folded = str(name).strip().casefold()
    matches = [key for key in (*frame.columns, *frame.index_names) if str(key).strip().casefold() == folded]
    return matches[0] if len(matches) == 1 else None


def make_absent_time_error(name: Hashable, columns: list[Any]) -> DataError:
    return DataError(
        f"The model orders rows by the column {name!r}, but the columns are {format_list(columns, 20)}."
        f"{suggest_match(name, columns)}",
        remedy=Message(
            "Name the column of times with ",
            Argument("time"),
            ", or give ",
            Argument("time", False),
            " if the rows are in order.",
        ),
        argument="time",
        value=name,
    )


def resolve_keys(
    frame: Frame, sequence: Key, time: Key, remembered: Mapping[str, Any], *, has_lengths: bool = False
) -> Keys:
    """The caller's arguments come first, then the columns that the model remembers, then a date index."""
    from markova.data.frames import Index

    for argument, key in (("sequence", sequence), ("time", time)):
        if key is True:
            raise make_type_error(argument, "the name of a column, or False", key, DataError)
        if is_named(key) and not frame.has_key(key):
            frame.get_series(key, argument)  # raises the error that lists the columns
    absent_sequence = None
    if sequence is None and not has_lengths:
        sequence = _find_remembered_key(frame, remembered.get("sequence"))
        absent_sequence = remembered.get("sequence") if sequence is None else None
    sequence = None if sequence is False else sequence
    if time is False:
        return Keys(sequence, absent_sequence=absent_sequence)
    if time is None:
        time = _find_remembered_key(frame, remembered.get("time"))
    if time is not None:
        return Keys(sequence, time, absent_sequence=absent_sequence)
    if frame.date_level is not None and (sequence is None or sequence != frame.index_names[frame.date_level]):
        return Keys(sequence, Index.DATES, is_time_implicit=True, absent_sequence=absent_sequence)
    if remembered.get("time") is not None and not frame.is_series:
        raise make_absent_time_error(remembered["time"], frame.columns)
    return Keys(sequence, checks_dates=True, absent_sequence=absent_sequence)
