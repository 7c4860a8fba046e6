"""Set up a fit to chunked data, from a sample that has every symbol, label and level, and each column's extremes."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from markova.arrays import Array, Floats, Integers
from markova.data.chunks.detect import open_source
from markova.data.chunks.inspection import ColumnRequest
from markova.data.chunks.partition import Partition
from markova.data.dialect import ColumnKind
from markova.data.rows import Rows, find_missing
from markova.data.sequences import Sequences
from markova.emissions.columns import Emissions
from markova.errors import DataError
from markova.learning.chunked import ChunkedTraining, excerpt
from markova.learning.request import Request, check_states_are_not_lengths
from markova.learning.setup import Setup, set_up
from markova.learning.training import Training, read_weights
from markova.transitions.continuous import ContinuousTime

_PILOT_ROWS = 2**16
_PILOT_RUNS = 64
_FEW_VALUES = 256  # a column of numbers with no more than these may hold levels or marks


def _telling_rows(values: Array, symbolic: bool, marks: list[Any]) -> dict[Any, int]:
    """For each thing about a column that a fit must know of, a row that shows it."""
    rows = np.flatnonzero(~find_missing(values))
    seen = values[rows]
    if seen.dtype.kind not in "biuf":
        return dict(zip(seen[::-1].tolist(), rows[::-1].tolist(), strict=True)) if symbolic else {}
    if symbolic or len(np.unique(seen[: 4 * _FEW_VALUES])) <= _FEW_VALUES:
        distinct, firsts = np.unique(seen, return_index=True)
        if symbolic or len(distinct) <= _FEW_VALUES:
            return dict(zip(distinct.tolist(), rows[firsts].tolist(), strict=True))
    chosen = [seen.argmin(), seen.argmax(), *((seen == mark).argmax() for mark in marks)]
    return dict(zip(seen[chosen].tolist(), rows[chosen].tolist(), strict=True))


def _witnesses(request: Request, labels: str | None, sequences: Sequences) -> list[dict[Any, int]]:
    """For the labels, each covariate and each observed column."""
    emissions, formulas = request.emissions, request.formulas
    marks = request.sentinels
    columns = [(sequences.get_extra_column(labels, "symbols", "labels") if labels else np.empty(0), True)]
    for name, values in Rows.of(sequences, request.covariates).covariates.items():
        columns.append((values, values.dtype.kind in "OU" or any(f.is_categorical(name) for f in formulas)))
    for family, raw in zip(emissions.families, emissions.raw(sequences, marks), strict=True):
        symbolic = getattr(family, "symbols", ()) is None or bool(marks and raw.dtype.kind in "OU")
        columns += [(column, symbolic) for column in raw.reshape(len(raw), -1).T]
    return [_telling_rows(*column, marks) for column in columns]


def _witness_rows(chunked: Partition, request: Request, labels: str | None, weights: Floats | None) -> list[Integers]:
    source, first_rows = chunked.source, list[dict[Any, int]]()
    if request.start is not None and not (request.emission or request.formulas or labels):
        return [np.empty(0, np.int64)]
    chunks = [c for c in chunked.cut(8, 0) if weights is None or weights[c.sequences].any()]
    found = source.gather([source.defer(partial(_witnesses, request, labels), chunked.read(c)) for c in chunks])
    for chunk, columns in zip(chunks, found, strict=True):
        new = [{value: chunk.start - chunk.before + row for value, row in own.items()} for own in columns]
        first_rows = [later | earlier for later, earlier in zip(new, first_rows or new, strict=True)]
    return [np.array(list(own.values()), np.int64) for own in first_rows or [{}]]


def _read_weights(chunked: Partition, weights: Any) -> Floats | None:
    if not isinstance(weights, str):
        return read_weights(weights, chunked.sequences)
    source, chunks, found = chunked.source, chunked.cut(8, 0), np.zeros(chunked.sequences.count)
    each = source.gather([source.defer(partial(read_weights, weights), chunked.read(chunk)) for chunk in chunks])
    for chunk, own in zip(chunks, each, strict=True):
        found[chunk.sequences] = own
    return found


def _around(offsets: Integers, rows: Integers, before: int, after: int) -> tuple[Integers, Integers]:
    owners = np.searchsorted(offsets, rows, "right") - 1
    return np.maximum(rows - before, offsets[owners]), np.minimum(rows + after, offsets[owners + 1])


def _spread_out(offsets: Integers, used: Integers) -> tuple[Integers, Integers]:
    """Runs from all over the data: everything if it is small, or whole sequences if they are short."""
    lengths = np.diff(offsets)[used]
    if lengths.sum() <= _PILOT_ROWS:
        return offsets[used], offsets[used + 1]
    size, ends = _PILOT_ROWS // _PILOT_RUNS, np.cumsum(lengths)
    count = max(_PILOT_RUNS, int(_PILOT_ROWS / lengths.mean()))
    places = np.arange(count) * (int(ends[-1]) // count)
    which = np.searchsorted(ends, places, "right")
    steps = (places - (ends - lengths)[which]) // size * size
    return _around(offsets, np.unique(offsets[used[which]] + steps), 0, size)


def set_up_chunks(data: Any, request: Request, labels: Any, weights: Any, where: dict[str, Any]) -> Setup:
    if not isinstance(labels, str | None):
        raise DataError("With chunked data, labels must be the name of a column.")
    emissions: Emissions = request.emissions
    spec = emissions.get_observation_spec()
    extra_kinds: dict[Hashable, ColumnKind] = {labels: "symbols"} if labels else {}
    if isinstance(weights, str):
        extra_kinds[weights] = "numbers"
    columns = ColumnRequest(
        extra_kinds | emissions.get_column_kinds() | request.covariates,
        None if emissions.keys else spec.kind,
        request.sentinels,
        isinstance(request.starting("transition"), ContinuousTime),
    )
    chunked = Partition(open_source(data), spec, columns, where, request.remembered)
    if chunked.sequences.count == 1 and labels is None:
        check_states_are_not_lengths(request.states, chunked.sequences.rows)
    offsets, reach = chunked.sequences.offsets, emissions.lags + emissions.history + 2
    found = _read_weights(chunked, weights)
    if isinstance(weights, str) and weights not in [*request.covariates, *emissions.columns]:
        chunked.source = chunked.source.only([name for name in chunked.source.columns or () if name != weights])
    long_enough = np.diff(offsets) > emissions.lags - emissions.history
    used = np.flatnonzero(long_enough & (found is None or found > 0))
    label_rows, *other_rows = _witness_rows(chunked, request, labels, found)
    runs = _spread_out(offsets, used)
    if (runs[1] - runs[0]).sum() < np.diff(offsets)[used].sum():
        more = _around(offsets, np.unique(np.concatenate([label_rows, *other_rows])), reach, 2)
        runs = np.append(runs[0], more[0]), np.append(runs[1], more[1])
    sample, owners = excerpt(chunked, *runs, reach * bool(request.opening))
    setup = set_up(sample, request, labels, None if found is None else found[owners], where, single=len(used) == 1)
    assert isinstance(setup.training, Training)
    anchors = _around(offsets, label_rows, reach, 2)
    training = ChunkedTraining(chunked, setup.design.template, labels, found, setup.training, anchors)
    design = replace(setup.design, inexact=not all(family.sums_exactly for family in setup.design.first.families))
    return replace(setup, design=design, training=training, sequences=chunked.sequences)
