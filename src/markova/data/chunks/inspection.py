"""Decide a chunked table's keys and text formats once, from a sample, so that no two chunks can read it differently."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from markova.arrays import spans
from markova.data.chunks.source import Source, gather_rows
from markova.data.dialect import ColumnKind
from markova.data.inputs import read_lengths
from markova.data.keys import Keys, resolve_keys

if TYPE_CHECKING:
    from markova.data.frames import Frame

_WINDOW_COUNT = 16
_WINDOW_LENGTH = 4096


@dataclass(frozen=True, slots=True)
class ColumnRequest:
    """The columns that a model reads. A bare family also reads whichever others there are, as `bare_kind`."""

    kinds: Mapping[Hashable, ColumnKind]
    bare_kind: ColumnKind | None
    sentinels: Sequence[Any]
    uses_times: bool


def _sample_frame(source: Source) -> tuple[Frame, Any]:
    """Windows of rows from all over the source, and their row numbers."""
    rows = np.arange(min(source.count, _WINDOW_COUNT * _WINDOW_LENGTH))
    if len(rows) < source.count:
        starts = np.linspace(0, source.count - _WINDOW_LENGTH, _WINDOW_COUNT).astype(np.int64)
        rows = spans(starts, starts + _WINDOW_LENGTH)
    return source.opener(gather_rows(source, rows), rows), rows


def _list_parsed_columns(head: Frame, request: ColumnRequest, keys: Keys) -> dict[Hashable, ColumnKind]:
    """The text columns that are, or could be, numbers."""
    from markova.data.series import has_text_type

    kinds = dict(request.kinds)
    if request.bare_kind is not None:
        others = [name for name in head.observed or head.columns if name not in keys.columns]
        kinds = dict.fromkeys(others if len(others) <= len(kinds) + 1 else (), request.bare_kind) | kinds
    return {
        name: kind
        for name, kind in kinds.items()
        if kind in ("numbers", "either") and head.has_key(name) and has_text_type(head.get_series(name, "data"))
    }


def inspect_table(
    source: Source, request: ColumnRequest, where: Mapping[str, Any], remembered: Mapping[str, Any]
) -> tuple[Source, Keys]:
    """The source with only the columns in use and with its formats decided; and its keys."""
    from markova.data.order_checks import find_date_columns
    from markova.data.ordering import order_rows
    from markova.data.series import has_text_type
    from markova.data.times import NUMBER_FORMAT, could_be_compact_date

    head = source.opener(source.read_head(), range(2**62))
    lengths = where.get("lengths")
    keys = resolve_keys(head, where.get("sequence"), where.get("time"), remembered, has_lengths=lengths is not None)
    names = {head.find_column(name) for name in (*request.kinds, *keys.columns)}
    keeps_all = request.bare_kind is not None or not all(map(head.has_key, request.kinds))
    used = [name for name in head.columns if keeps_all or name in names]
    date_columns = [name for name, _ in find_date_columns(head)] if keys.checks_dates else []
    checks_all = keys.absent_sequence is not None and keys.time is not None
    source = source.only([name for name in head.columns if checks_all or name in used or name in date_columns])
    parsed = _list_parsed_columns(head, request, keys)
    parses_times = False
    if keys.time is not None and head.row_count:
        times = head.get_series(keys.time, "time")
        first = times.item(0) if times.dtype.is_numeric() else None
        parses_times = has_text_type(times) or (first is not None and could_be_compact_date(first))

    formats: dict[Any, Any] = {}
    if parsed or parses_times or date_columns or checks_all:
        sample, rows = _sample_frame(source)
        offsets = np.searchsorted(rows, read_lengths(lengths, source.count, where.get("sequence")))
        order_rows(sample, offsets, keys)
        for name, kind in parsed.items():
            sample.read_column(name, kind, "data", request.sentinels)
        formats = sample.formats
    elif keys.time is not None and head.row_count and times.dtype.is_numeric():
        formats = {(keys.time, "time"): NUMBER_FORMAT}
    source = source.only(used)
    source.frame_options = source.frame_options | {"formats": formats}
    return source, replace(keys, checks_dates=False)
