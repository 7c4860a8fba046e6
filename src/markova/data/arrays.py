"""Find the sequences in an array, a list or a string."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from markova.arrays import Array
from markova.data.dialect import ColumnKind
from markova.data.labels import LabelEncoder
from markova.data.sequences import Sequences
from markova.errors import Argument, DataError, Message

_MAX_WORD_LENGTH = 12  # on average, in a list of mostly distinct words
_MIN_DISTINCT_WORDS = 30  # text this long repeats some words
_NUCLEOTIDES = re.compile(r"[ACGTUNacgtun-]*")


@dataclass(slots=True)
class ObservationSpec:
    """What a model knows of its observations, to decide inputs that have two readings."""

    shape: tuple[int, ...] | None = None  # of one observation
    kind: ColumnKind = "numbers"

    @property
    def symbols(self) -> LabelEncoder | None:
        return None if isinstance(self.kind, str) else self.kind


def to_array(values: Any) -> Array:
    """One sequence as an array. Words stay Python objects, so that NumPy does not turn numbers and NaN into text."""
    if isinstance(values, str | bytes):
        if isinstance(values, bytes) or values.isascii():
            return np.frombuffer(values if isinstance(values, bytes) else values.encode(), "S1")
        return np.frombuffer(values.encode("utf-32-le", "surrogatepass"), "<U1")
    if isinstance(values, np.ma.MaskedArray):
        blank = np.nan if values.dtype.kind in "iuf" else None
        return np.where(np.ma.getmaskarray(values), blank, np.asarray(values))  # type: ignore[arg-type]
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    if values and isinstance(values[0], np.ma.MaskedArray):
        return to_array(np.ma.stack(values))
    if values and isinstance(values[0], str):
        return np.fromiter(values, object, len(values))
    try:
        array = np.array(values)
    except ValueError:
        raise DataError(
            "The data mixes single values with lists, or rows of different lengths.",
            remedy="Give one sequence as a flat list or as rows of equal length, and several as a list of those.",
            argument="data",
        ) from None
    return np.array(values, object) if array.dtype.kind in "US" else array


def is_sequence(item: object) -> bool:
    return isinstance(item, (list, tuple, range)) or (
        hasattr(item, "__len__") and hasattr(item, "__array__") and np.ndim(item) > 0
    )


def _read_one_sequence(values: Array) -> Sequences:
    if values.ndim not in (1, 2):
        raise DataError(
            f"The data has shape {values.shape}.",
            remedy="Give each sequence the shape (steps,) or (steps, features).",
            argument="data",
        )
    return Sequences(values, np.array([0, len(values)]))


def read_array(data: Any, spec: ObservationSpec, has_lengths: bool) -> Sequences:
    """With `has_lengths`, the caller has said that each item is a step."""
    if isinstance(data, np.ndarray):
        if data.ndim == 3:
            count, steps, features = data.shape
            return Sequences(to_array(data).reshape(count * steps, features), np.arange(count + 1) * steps, listed=True)
        if data.dtype.kind not in "OUT" or data.ndim != 1 or not len(data):
            return _read_one_sequence(to_array(data))
        if not (is_sequence(data[0]) or (not has_lengths and are_sequences_of_letters(data[:1000], spec))):
            return _read_one_sequence(to_array(data))
        data = data.tolist()
    if isinstance(data, str | bytes) or not len(data):
        return _read_one_sequence(to_array(data))
    first = data[0]
    if isinstance(first, str | bytes):
        are_several = not has_lengths and (is_sequence(data[-1]) or are_sequences_of_letters(data, spec))
    elif isinstance(first, tuple) and spec.symbols is not None and first in spec.symbols:  # a state's name
        return _read_one_sequence(np.fromiter(data, object, len(data)))
    else:
        are_several = is_sequence(first) and not _are_rows(data, spec, has_lengths)
    return read_several_sequences(data) if are_several else _read_one_sequence(to_array(data))


def _check_words(words: list[str], count: int) -> None:
    """Refuse strings that would be learnt as words, where they look like sequences of letters."""
    distinct_share = len(set(words)) / len(words)
    letters = "".join(word[:100] for word in words)
    mean_length = len(letters) / len(words)
    if _NUCLEOTIDES.fullmatch(letters):
        are_letters = mean_length > _MAX_WORD_LENGTH or (mean_length > 3 and distinct_share > 0.5)
    else:
        are_letters = mean_length > _MAX_WORD_LENGTH and distinct_share > 0.5
    if are_letters or (mean_length > 1 and distinct_share > 0.95 and len(words) >= _MIN_DISTINCT_WORDS):
        raise DataError(
            f"These strings read two ways: as {count} sequences of letters, or as one sequence of {count} words such "
            f"as {words[0]!r:.40}.",
            remedy=Message(
                "For letters, name them, as in Categorical(symbols='ACGT'), or pass [list(x) for x in data]. "
                "For words, give ",
                Argument("lengths", [count]),
                ".",
            ),
            argument="data",
            value=words[0],
        )


def are_sequences_of_letters(data: Any, spec: ObservationSpec) -> bool:
    """Whether `["ACGT", "GGTA"]` is two sequences of letters, and not one of words."""
    if spec.kind == "numbers" or not len(data) or not isinstance(data[0], str | bytes):
        return False
    if isinstance(data[0], bytes):
        data = [item.decode("latin-1") if isinstance(item, bytes) else item for item in data]
    if (symbols := spec.symbols) is None:
        if spec.kind == "symbols":
            _check_words([str(item) for item in data[:1000] if isinstance(item, str)], len(data))
        return False
    try:
        unknown = [item for item in set(data) if isinstance(item, str) and item not in symbols]
    except TypeError:
        return True
    if all(len(item) <= 1 for item in unknown) and "" not in unknown:
        return False
    if not all(isinstance(item, str) for item in data):
        return False
    if all(len(str(symbol)) == 1 for symbol in symbols.names[: len(symbols) - symbols.pooled]):
        letters = "".join(item[:100] for item in data if item not in symbols)
        return 2 * sum(letter in symbols for letter in letters) >= len(letters)  # or else they are unknown words
    return not symbols.pooled and all(letter in symbols for letter in set().union(*data))


def _are_rows(data: Sequence[Any], spec: ObservationSpec, has_lengths: bool) -> bool:
    """Whether `[[1.0, 2.0], [3.0, 4.0]]` is one sequence of two features, and not two sequences."""
    first = data[0]
    width = len(first)
    if not width or (spec.shape == () and width > 1 and not has_lengths) or np.ndim(first[:1]) > 1:
        return False
    if spec.shape and spec.shape != (1,):
        return True
    if not all(is_sequence(item) and len(item) == width for item in data):
        return False
    if spec.shape is not None and width > 1:
        return False
    if has_lengths or spec.shape == (1,):
        return True
    if isinstance(first, list | tuple) and (len(data) > 1 or spec.shape is None):
        raise DataError(
            f"These lists read two ways: as {len(data)} sequences of {width} step{'s' * (width > 1)}, or as one "
            f"sequence of {len(data)} steps with {width} feature{'s' * (width > 1)}.",
            remedy=Message(
                "For several sequences pass a list of arrays, [np.array(x) for x in data]. For one, pass "
                "np.array(data), or give ",
                Argument("lengths", [len(data)]),
                ".",
            ),
            argument="data",
        )
    return False


def read_several_sequences(data: Sequence[Any]) -> Sequences:
    types = set(map(type, data))
    if not types <= {list, tuple, range, np.ndarray, str}:
        for index, item in enumerate(data):
            if hasattr(item, "columns"):
                raise DataError(
                    f"Item {index} of the list of sequences is a dataframe.",
                    remedy="Join the dataframes into one with an id column, and pass sequence='id'.",
                    argument="data",
                )
            if not (is_sequence(item) or isinstance(item, str | bytes)):
                raise DataError(
                    f"Item {index} of the list of sequences is {item!r:.60}.",
                    remedy="Make each an array or list.",
                    argument="data",
                    value=item,
                )
    try:
        offsets = np.cumsum([0, *map(len, data)])
        if types == {str}:
            values = to_array("".join(data))
        elif types <= {list, tuple}:
            values = to_array(list(chain.from_iterable(data)))
        elif types == {np.ndarray}:
            values = _concatenate(data)
        else:
            values = _concatenate([to_array(list(item) if isinstance(item, str) else item) for item in data])
    except TypeError, ValueError:
        raise DataError(
            "The sequences do not all have the same shape of observation.",
            remedy="Give each as (steps,) or as (steps, features), with the same features.",
            argument="data",
        ) from None
    return Sequences(_read_one_sequence(values).values, offsets, listed=True)


def _concatenate(parts: Sequence[Array]) -> Array:
    parts = [part for part in parts if len(part)] or [np.empty(0)]
    joined = np.concatenate(parts)
    if joined.dtype.kind in "US" and len({part.dtype.kind for part in parts}) > 1:
        return np.concatenate(parts, dtype=object)
    return joined
