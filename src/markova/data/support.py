"""Check numeric observations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from markova.arrays import Array, Booleans
from markova.data.labels import is_missing
from markova.errors import Argument, DataError, Message, RowLocator
from markova.kernels.records import address, words
from markova.kernels.scans import find_not_finite
from markova.parallel import in_parts

_MISSING_NUMBER = Argument("missing_number", example="NaN")
_NUMBER_REMEDY = Message("Correct it, or make it ", _MISSING_NUMBER, " to leave it out.")


def _make_value_error(
    values: Array, is_invalid: Booleans, locate_row: RowLocator, problem: str, remedy: str
) -> DataError:
    index = np.unravel_index(int(is_invalid.argmax()), is_invalid.shape)
    value = values[index].item() if isinstance(values[index], np.generic) else values[index]
    value = value.decode("latin-1") if isinstance(value, bytes) else value
    feature = f", feature {index[1]}," if values.ndim > 1 and values.shape[1] > 1 else ""
    location = locate_row(int(index[0]))
    subject = f"The value {value!r:.60} at {location}{feature} "
    return DataError(Message(subject, problem), remedy=remedy, argument="data", value=value, location=location)


def _all_finite(values: Array) -> bool:
    """With no mask as long as the data."""
    found = words((0,))
    in_parts(lambda part: find_not_finite(address(own := values[part]), own.size, address(found)), len(values))
    return not found[0]


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and np.ndim(value) == 0 and not isinstance(value, str | complex)


@dataclass(frozen=True, slots=True)
class Support:
    """The values that a family can emit. `whole` is for counts; `closed` says whether the bounds belong."""

    description: str
    low: float = -np.inf
    high: float = np.inf
    whole: bool = False
    closed: bool = False
    and_zero: bool = False

    def holds(self, values: Array) -> Booleans:
        inside = (
            (values >= self.low) & (values <= self.high) if self.closed else (values > self.low) & (values < self.high)
        )
        inside = inside | (values == 0) if self.and_zero else inside
        return inside & (values == np.floor(values)) if self.whole and values.dtype.kind == "f" else inside

    def check(
        self, values: Array, locate_row: RowLocator, family: str, remedy: str = _NUMBER_REMEDY
    ) -> tuple[Array, bool]:
        """The values as contiguous floats or integers, with NaN for missing ones; and whether any is missing."""
        if values.dtype.kind == "O":
            kinds = set(map(type, values.flat))
            if not kinds <= {int, float, bool, type(None)}:
                missing = np.vectorize(is_missing, [bool])(values)
                words = ~missing & ~np.vectorize(_is_number, [bool])(values)
                if words.any():
                    raise _make_value_error(
                        values, words, locate_row, f"is not a number, which {family} needs.", remedy
                    )
                values = np.where(missing, np.nan, values)
        elif values.dtype.kind not in "biuf" and values.size:
            problem = f"is not a real number, which {family} needs."
            raise _make_value_error(values, np.ones(values.shape, bool), locate_row, problem, remedy)
        try:
            kind = np.int64 if self.whole and values.dtype.kind in "bi" else np.float64
            values = values.astype(kind, "C", copy=not values.flags.aligned)
        except OverflowError:
            raise DataError(f"A value is too large for a float. Rescale the data for {family}.") from None
        if not values.size:
            return values, False
        if self.low == -np.inf and self.high == np.inf and not self.whole:
            if _all_finite(values):
                return values, False
        elif (values.dtype.kind == "i" or not self.whole) and self.holds(np.array([values.min(), values.max()])).all():
            return values, False
        missing = np.isnan(values)
        bad = ~(self.holds(values) | missing)
        if bad.any():
            problem = Message(f"is outside what {family} can emit: ", self.description, ".")
            raise _make_value_error(values, bad, locate_row, problem, remedy)
        return values, bool(missing.any())


REAL_NUMBERS = Support("finite numbers")
POSITIVE_NUMBERS = Support(
    Message("finite numbers above 0 (for exact zeros, use ", Argument("zero_inflated", example="ZeroInflated"), ")"),
    low=0.0,
)
COUNTS = Support("whole numbers of 0 or more", low=0.0, high=2.0**63, whole=True, closed=True)
