"""The exceptions that bad input raises, and the structured text that they carry."""

import difflib
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, NamedTuple, Self


class Argument(NamedTuple):
    """A message's reference to an argument, which each interface spells in its own way.

    In Python it reads `name=value`, or `example` where Python has no argument of that name.
    """

    name: str
    value: object = None
    example: str | None = None

    def __str__(self) -> str:
        return self.example or f"{self.name}={'' if self.value is None else repr(self.value)}"


class Message(str):
    """Text that keeps its `Argument` references. As a string, it has their Python spelling."""

    parts: tuple[str | Argument, ...]

    def __new__(cls, *parts: str | Argument) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(leaf for part in parts for leaf in getattr(part, "parts", (part,)))
        return message

    def render(self, format_argument: Callable[[Argument], str]) -> str:
        return "".join(format_argument(part) if isinstance(part, Argument) else part for part in self.parts)


class Location(str):
    """A description of one row, such as "line 7", with its index in the input and the name of its sequence."""

    row: int | None
    sequence: Any

    def __new__(cls, text: str, row: int | None = None, sequence: Any = None) -> Self:
        location = super().__new__(cls, text)
        location.row = row
        location.sequence = sequence
        return location

    def with_text(self, text: str) -> Location:
        return Location(text, self.row, self.sequence)


#: From the index of a row in some array to its location in the caller's input.
RowLocator = Callable[[int], Location]


def qualify_locator(locate_row: RowLocator, prefix: str, suffix: str = "") -> RowLocator:
    """The same locations, with more text around each."""

    def locate_qualified_row(row: int) -> Location:
        location = locate_row(row)
        return location.with_text(f"{prefix}{location}{suffix}")

    return locate_qualified_row


class MarkovaError(ValueError):
    """Bad input. The message says what is wrong, where, and how to fix it. These fields are None where unknown.

    - `argument`: the name of the argument at fault. `value`: the offending value.
    - `sequence`: the name or index of the sequence. `row`: the row of the input, counted from 0.
    - `remedy`: the part of the message that says what to do.
    """

    def __init__(
        self,
        problem: str = "",
        *,
        remedy: str | None = None,
        argument: str | None = None,
        value: Any = None,
        location: Location | None = None,
    ) -> None:
        super().__init__(Message(problem, " ", remedy) if remedy else Message(problem))
        self.remedy = remedy
        self.argument = argument
        self.value = value
        self.sequence = None if location is None else location.sequence
        self.row = None if location is None else location.row

    def add_context(self, prefix: str) -> Self:
        """Put `prefix` before the message, and keep the fields."""
        self.args = (Message(prefix, " ", self.args[0]),)
        return self

    def __str__(self) -> str:
        return str(self.args[0])


class ModelError(MarkovaError):
    """The parameters do not make a valid model."""


class DataError(MarkovaError):
    """The data cannot be read as this model's observations."""


class ImpossibleSequenceError(DataError):
    """The model gives a sequence probability 0, so its states have no distribution.

    `sequence` is the sequence's index or name. `step` counts from 0 within it.
    """

    def __init__(self, sequence: object, step: int, place: str = "") -> None:
        super().__init__(
            f"Sequence {sequence!r} is impossible under this model at step {step} (counting from 0)"
            f"{place and f', which is {place}'}: no state that can be reached there can emit that observation or, "
            "at the last step, end the sequence.",
            remedy=Message(
                "Check that observation, any label there (states from labels are sorted, unless ",
                Argument("states"),
                " lists them), and the zeros in the model's initial distribution, transitions, emissions and ending.",
            ),
            argument="data",
            location=Location(place, getattr(place, "row", None), sequence),
        )
        self.step = step

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.sequence, self.step), self.__dict__ | {"args": self.args}


def format_list(items: Iterable[object], max_count: int = 8) -> str:
    """The first `max_count` of `items`, for a message."""
    texts = [repr(item) for item in islice(items, max_count + 1)]
    return ", ".join([*texts[:max_count], "..."] if len(texts) > max_count else texts)


def suggest_match(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the choice nearest to a misspelt word, if one is near."""
    by_text = {str(choice).casefold(): choice for choice in islice(choices, 2000)}
    matches = difflib.get_close_matches(str(word).strip().casefold()[:100], by_text, n=1, cutoff=0.75)
    return f" Did you mean {by_text[matches[0]]!r}?" if matches else ""
