"""The one entry from any input in memory to ordered sequences."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from markova.arrays import Integers
from markova.data.arrays import ObservationSpec, are_sequences_of_letters, is_sequence, read_array, to_array
from markova.data.chunks.detect import is_chunked
from markova.data.keys import Key, is_named, resolve_keys
from markova.data.sequences import Sequences
from markova.errors import DataError
from markova.kernels.records import address
from markova.kernels.scans import add_up_lengths

if TYPE_CHECKING:
    from markova.data.frames import Formats, Frame

_PLAIN_TYPES = (np.ndarray, list, tuple, range, str, bytes)


def read_sequences(
    data: Any,
    spec: ObservationSpec,
    lengths: Any = None,
    sequence: Key = None,
    time: Key = None,
    remembered: Mapping[str, Any] = MappingProxyType({}),
    formats: Formats | None = None,
) -> Sequences:
    """Lay the sequences in `data` end to end. The caller's arrays may be shared, but are never written.

    `remembered` has the sequence and time columns of the model's fit. `formats` is from earlier rows of the same table.
    """
    if isinstance(data, Sequences):
        return data
    if not isinstance(data, np.ndarray) and is_chunked(data):
        raise DataError(
            "Files, lazy dataframes and Chunks can go to fit, select, log_likelihood, filter, smooth and decode.",
            remedy="For this call, read the rows into memory first.",
            argument="data",
        )
    names = None
    if not isinstance(data, _PLAIN_TYPES):
        from markova.data.frames import open_frame

        if (frame := open_frame(data)) is None:
            data = _convert_iterable(data)
        elif (items := _unpack_series(frame, spec, lengths is not None)) is None:
            frame.formats = frame.formats if formats is None else formats
            return read_frame(frame, lengths, sequence, time, remembered)
        else:
            names = data.index.tolist() if hasattr(data, "iloc") and data.index.is_unique else None
            data = items
    sequences = read_array(data, spec, lengths is not None)
    if sequences.listed:
        sequences.names = names
    if sequences.listed and type(data) is not np.ndarray and hasattr(data[0], "iloc"):
        _order_listed_series(sequences, data, time)
    elif is_named(time):
        raise _make_key_error("time", time)
    if is_named(sequence):
        raise _make_key_error("sequence", sequence)
    if lengths is not None:
        if sequences.listed:
            raise DataError(
                "The data already holds several sequences.",
                remedy="Drop lengths=, or lay them end to end.",
                argument="lengths",
            )
        sequences.offsets = read_lengths(lengths, sequences.rows)
    return sequences


def read_frame(frame: Frame, lengths: Any, sequence: Key, time: Key, remembered: Mapping[str, Any]) -> Sequences:
    from markova.data.ordering import order_rows

    offsets = read_lengths(lengths, frame.row_count, sequence)
    return order_rows(frame, offsets, resolve_keys(frame, sequence, time, remembered, has_lengths=lengths is not None))


def _make_key_error(argument: str, value: Any) -> DataError:
    return DataError(
        f"{argument}= names a column of a dataframe, but the data is not one.",
        remedy="With arrays and lists, put the rows in order and use lengths=.",
        argument=argument,
        value=value,
    )


def _convert_iterable(data: Any) -> Any:
    if hasattr(data, "__array__") and np.ndim(data):
        return np.asarray(data)
    if not isinstance(data, Iterable) or isinstance(data, Mapping | set | frozenset):
        raise DataError(
            f"The data must be an array, list, string or dataframe, not {type(data).__name__}.",
            remedy="Put a single observation in a list, and named columns in a dataframe.",
            argument="data",
        )
    return list(data)


def _unpack_series(frame: Frame, spec: ObservationSpec, has_lengths: bool) -> list[Any] | None:
    """The items of a series whose cells are whole sequences, such as a group-by gives; otherwise None."""
    if not frame.is_series or not frame.row_count:
        return None
    import narwhals as nw

    series = frame.get_series(frame.columns[0], "data")
    if series.dtype.is_numeric() or series.dtype == nw.Array:  # a cell of fixed width is a row of features
        return None
    head = series.head(1000).to_list()
    if is_sequence(head[0]) and not (isinstance(head[0], tuple) and spec.symbols and head[0] in spec.symbols):
        return [to_array(item) if isinstance(item, list | tuple) else item for item in series.to_list()]
    return series.to_list() if not has_lengths and are_sequences_of_letters(head, spec) else None


def _order_listed_series(sequences: Sequences, items: Any, time: Key) -> None:
    """Each series in a list is ordered by its own index, as it would be alone."""
    from markova.data.frames import open_frame

    order = np.arange(sequences.rows)
    for start, item in zip(sequences.offsets.tolist(), items, strict=False):
        is_numbered = not hasattr(item, "iloc") or item.index.dtype.kind in "iu"
        if (is_named(time) or not is_numbered) and (frame := open_frame(item)) is not None:
            item_order = read_frame(frame, None, None, time, {}).order
            if item_order is not None:
                order[start : start + len(item)] = start + item_order
                sequences.order = order


def read_lengths(lengths: Any, row_count: int, sequence: Key = None) -> Integers:
    """The offsets of the sequences."""
    if lengths is None:
        return np.array([0, row_count])
    if is_named(sequence):
        raise DataError(
            "lengths= and sequence= both say where the sequences are.", remedy="Give only one.", argument="lengths"
        )
    counts = to_array(lengths) if isinstance(lengths, list | tuple) else np.asarray(lengths)
    if counts.ndim != 1 or (counts.size and counts.dtype.kind not in "iuf"):
        raise DataError(
            f"lengths is {lengths!r:.60}.",
            remedy="Give a list of integers, one for each sequence.",
            argument="lengths",
            value=lengths,
        )
    are_integers = counts.dtype.kind != "f" or bool(
        ((counts == np.floor(counts)) & (np.abs(counts) <= row_count)).all()
    )
    offsets = np.empty(len(counts) + 1, np.int64)
    integers = np.ascontiguousarray(counts if are_integers else [], np.int64)
    add_up_lengths(address(integers), len(integers), row_count, address(offsets))
    if are_integers and offsets.item(-1) == row_count:
        return offsets
    if (is_invalid := ~(counts >= 0) | (counts != np.floor(counts))).any():
        index = int(is_invalid.argmax())
        raise DataError(
            f"lengths[{index}] is {counts[index]}.",
            remedy="Make each length an integer of 0 or more.",
            argument="lengths",
            value=counts[index].item(),
        )
    raise DataError(
        f"lengths add up to {sum(counts.tolist())}, but the data has {row_count} rows.",
        remedy="Give one length for each sequence.",
        argument="lengths",
        value=lengths,
    )
