"""The names of states or symbols, and the one rule by which a value finds its name."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from markova.arrays import Array
from markova.errors import (
    Argument,
    DataError,
    Location,
    MarkovaError,
    Message,
    ModelError,
    RowLocator,
    format_list,
    suggest_match,
)
from markova.parallel import in_parts

_INTEGER = re.compile(r"\s*[+-]?\d+(\.0*)?\s*")
_NOT_FOUND = -1
_CHUNK = 2**16


def is_missing(value: Any) -> bool:
    """None, NaN, and the missing values of NumPy and pandas."""
    if value is None or value is np.ma.masked or type(value).__name__ == "NAType":
        return True
    return isinstance(unequal := value != value, bool | np.bool_) and bool(unequal)


def _whole(value: object) -> int | None:
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    return int(value) if isinstance(value, float | np.floating) and float(value).is_integer() else None


class _Memo(dict[Any, int]):
    def __init__(self, find: Callable[[Any], int]) -> None:
        self._find = find

    def __missing__(self, value: Any) -> int:
        self[value] = code = self._find(value)
        return code


class LabelEncoder:
    """A value matches a name first, also by its decimal text. Integers are positions only if no name reads as one.

    The code of a name is its position, and that of a missing value is `len(names)`. If `pooled`, the last name
    takes every value that matches no other. If `by_name`, integers are never positions.
    """

    def __init__(self, names: Iterable[Hashable], noun: str, *, pooled: bool = False, by_name: bool = False) -> None:
        try:
            if isinstance(names, set | frozenset):
                raise TypeError("a set has no order")
            if isinstance(names, Mapping):
                raise TypeError("the values of a mapping would be ignored")
            self.names = tuple(name.item() if isinstance(name, np.generic) else name for name in names)
            self._codes = {name: code for code, name in enumerate(self.names)}
        except TypeError as error:
            raise ModelError(f"{noun}s must be a list of names, such as strings or integers: {error}.") from None
        if len(self._codes) < len(self.names):
            twice = next(name for code, name in enumerate(self.names) if self._codes[name] != code)
            raise ModelError(f"The {noun} {twice!r} is named twice. Give each {noun} its own name.")
        if any(is_missing(name) for name in self.names if not isinstance(name, str | int)):
            raise ModelError(f"None and NaN mean 'not observed', so they cannot name a {noun}.")
        if any(isinstance(name, tuple) for name in self.names) and noun == "symbol":
            raise ModelError(
                "A tuple in the data reads as a row of features, so it cannot be a symbol. Join it into text."
            )
        self._noun, self.pooled = noun, pooled
        for code, name in enumerate(self.names):
            if (number := _whole(name)) is not None:
                self._codes.setdefault(str(number), code)
        self._positional = not (pooled or by_name) and not any(
            isinstance(n, str) and _INTEGER.fullmatch(n) for n in self._codes
        )
        self.codes_are_values = self._positional or all(n == code for code, n in enumerate(self.names))
        self._kind = np.uint8 if len(self.names) < 256 else np.int64

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.names)

    def __getitem__(self, code: int) -> Any:
        return self.names[code]

    def __contains__(self, value: object) -> bool:
        return value in self._codes

    def certain_codes(self) -> dict[Any, int]:
        """The codes of the values that are names or positions."""
        return {code: code for code in range(len(self) * self._positional)} | self._codes

    def find_code(self, value: Any) -> int:
        if value in self._codes:
            return self._codes[value]
        if is_missing(value):
            return len(self)
        if isinstance(value, bytes):  # among letters, an empty byte is a missing one
            return self.find_code(value.decode("latin-1") if value.strip(b"\0") else None)
        if isinstance(value, float | np.floating) and str(value) in self._codes:
            return self._codes[str(value)]
        if (number := _whole(value)) is not None:
            if str(number) in self._codes:
                return self._codes[str(number)]
            if self._positional and 0 <= number < len(self):
                return number
        return len(self) - 1 if self.pooled else _NOT_FOUND

    def _make_unknown_error(self, error_type: type[MarkovaError], value: Any, where: str) -> MarkovaError:
        """`where` is the location of a row, or the name of an argument."""
        value = value.item() if isinstance(value, np.generic) else value
        value = value.decode("latin-1") if isinstance(value, bytes) else value
        known = f"The {self._noun}s are {format_list(self.names)}"
        remedy = "Use one of those."
        if self._positional and _whole(value) is not None:
            problem = f"Index {value!r} at {where} is out of range. {known}, at positions 0 to {len(self) - 1}."
        else:
            problem = f"Unknown {self._noun} {value!r:.80} at {where}. {known}."
            problem += suggest_match(value, self.names) if isinstance(value, str) else ""
        if self._noun == "symbol":
            blank = Argument("missing_symbol", example="None")
            pooling = Argument("unknown", "pool", "Categorical(unknown='pool')")
            remedy = Message("Use ", blank, " for a missing one, or fit with ", pooling, " to accept new ones.")
        if isinstance(where, Location):
            return error_type(problem, remedy=remedy, argument="data", value=value, location=where)
        return error_type(problem, remedy=remedy, argument=where, value=value)

    def position(self, value: Any, where: str) -> int:
        """The position of one name that a model's definition uses."""
        code = self.find_code(value) if isinstance(value, Hashable) else _NOT_FOUND
        if not 0 <= code < len(self):
            raise self._make_unknown_error(ModelError, value, where)
        return code

    def encode(self, values: Array, locate_row: RowLocator) -> Array:
        """The code of each value, as contiguous uint8 or int64. This may be `values` itself."""
        if not len(values):
            return np.empty(0, self._kind)
        if values.dtype.kind in "iu" and values.dtype.isnative and self.codes_are_values:
            as_unsigned = values.view(f"u{values.itemsize}")  # a negative number reads as a huge one
            if max(in_parts(lambda part: as_unsigned[part].max(), len(values))) < min(
                len(self), 2 ** (8 * values.itemsize - 1)
            ):
                return np.require(values, values.dtype if values.itemsize in (1, 8) else self._kind, ["C", "A"])
        codes, memo = np.empty(len(values), self._kind), _Memo(self.find_code)
        for start in range(0, len(values), _CHUNK):
            try:
                found = self._encode_chunk(values[start : start + _CHUNK], memo)
            except TypeError:  # a value that cannot be a key
                row = next(row for row, value in enumerate(values) if type(value).__hash__ is None or np.ndim(value))
                raise self._make_unknown_error(DataError, values[row], locate_row(row)) from None
            if found.min() == _NOT_FOUND:
                row = start + int(found.argmin())
                raise self._make_unknown_error(DataError, values[row], locate_row(row))
            codes[start : start + _CHUNK] = found
        return codes

    def _encode_chunk(self, values: Array, memo: _Memo) -> Array:
        """Letters and integers that span a short range go through a table; anything else, through the memo."""
        letters = values.dtype in (np.dtype("S1"), np.dtype("U1"))
        numbers = values.view(f"u{values.itemsize}") if letters else values
        if numbers.dtype.kind in "iu" and len(values) > 256:
            low, high = int(numbers.min()), int(numbers.max())
            if high - low < len(values) // 4 and high < 2**63:
                table = np.array(
                    [memo[v] for v in np.arange(low, high + 1, dtype=numbers.dtype).view(values.dtype).tolist()],
                    np.int32,
                )
                return table.take(np.subtract(numbers, low, dtype=np.intp))
        if values.dtype.kind == "f":
            distinct, which = np.unique(values, return_inverse=True)
            return np.array([self.find_code(value) for value in distinct.tolist()])[which]
        return np.fromiter(map(memo.__getitem__, values.tolist()), np.int64, len(values))

    def decode(self, codes: Array) -> list[Any]:
        """A code of -1 is None."""
        return np.fromiter([*self.names, None], object, len(self) + 1)[codes].tolist()


def distinct(values: Array, noun: str) -> list[Any]:
    """The values that are not missing, once each and sorted. Whole floats become integers."""
    if values.dtype.kind in "iu" and len(values) and int(values.max()) - (low := int(values.min())) < 2**16:
        return [
            low + n
            for n in np.flatnonzero(
                np.bincount((values - values.min()).view(f"u{values.itemsize}").astype(np.intp))
            ).tolist()
        ]
    if values.dtype == np.dtype("S1"):
        return [chr(n) for n in np.flatnonzero(np.bincount(values.view(np.uint8))) if n]
    try:
        found = set(values.tolist() if values.dtype.kind in "OU" else np.unique(values).tolist())
    except TypeError as error:
        raise DataError(f"Each {noun} must be a single value, such as a string or an integer: {error}.") from None
    plain = (value.item() if isinstance(value, np.generic) else value for value in found if not is_missing(value))
    names = [int(value) if isinstance(value, float) and value.is_integer() else value for value in plain]
    return sorted(names, key=lambda name: (False, name) if isinstance(name, int | float) else (True, str(name)))
