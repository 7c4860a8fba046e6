"""What a column is read as, and the choices that its text may leave open."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from markova.data.labels import LabelEncoder
from markova.errors import DataError, RowLocator

#: Read a column as these labels, as numbers, as any symbols, or as whichever of the last two its cells are.
ColumnKind = LabelEncoder | Literal["numbers", "symbols", "either"]
DateOrder = Literal["day-first", "month-first", "year-first"]
DecimalSeparator = Literal["point", "comma"]

#: Cells that mean "not observed" in a column of numbers, in lower case.
MISSING_MARKS = [
    *("", "na", "nan", "-nan", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nat", "null", "#null!", "none", "missing"),
    *("\\n", "?", "..", "...", ":", "-", "--", "\u2013", "\u2014"),  # MySQL, Weka and statistical offices
    *(".", "._", *(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")),  # SAS and Stata
]
#: The start of a cell that looks like a date, in any letter case.
DATE_PATTERN = (
    r"(?i)\s*(\d{1,4}[-/. ]+\w{1,9}[-/. ]+\d{1,4}|\d{4}[-/mqw ]+\d\d?\b|\d\d?[-/]\d{4}\b|\d{8}t|\d\d[a-z]{3}\d{4}"
    r"|q\d[- ]\d{4}|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)\w*[-., ].*\d)"
)


@dataclass(frozen=True, slots=True)
class Dialect:
    """`decimal` and `dates` are the caller's choices, or None to infer them.

    `is_untyped` marks a source in which every cell is text, such as CSV. There, "7" is the number 7.
    `prefers_point` says whether 1.234 has a decimal point when nothing else in the table decides it.
    """

    decimal: DecimalSeparator | None = None
    dates: DateOrder | None = None
    is_untyped: bool = False
    prefers_point: bool = True


def format_column_name(name: Hashable) -> str:
    """As text. A tuple is one name in a pandas header of several rows."""
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)


class CellLocator(NamedTuple):
    """Makes the errors of one column."""

    column: Hashable
    locate_row: RowLocator

    def make_error(self, row: int, value: object, problem: str, remedy: str, argument: str = "data") -> DataError:
        location = self.locate_row(row)
        return DataError(
            f"{value!r:.60} in column {self.column!r}, {location}, {problem}.",
            remedy=remedy,
            argument=argument,
            value=value,
            location=location,
        )
