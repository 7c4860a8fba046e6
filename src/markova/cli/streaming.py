"""`filter` on a pipe: answer the lines that have arrived, and wait for more."""

import io
import os
import queue
import stat
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from markova.arrays import Floats
from markova.cli import questions
from markova.cli.inputs import build_column_spec, get_file_options, print_notes, with_columns
from markova.cli.options import Reading, Writing
from markova.cli.outputs import beside, format_of, writer
from markova.data.sequences import Sequences
from markova.errors import DataError
from markova.io.model_file import load
from markova.io.readers.content import check_size, decompress
from markova.io.readers.detect import name_errors, read_bytes
from markova.io.readers.header import HEAD_ROW_COUNT
from markova.io.readers.spec import ColumnSpec, FileOptions, Input
from markova.io.readers.table import NoColumnError
from markova.model.hmm import HMM
from markova.model.stream import Stream

_PAUSE = 0.02  # seconds of silence after which what has come is answered
_BATCH = 2**23
_WHOLE_FILES = (b"\x1f\x8b", b"BZh", b"\xfd7z", b"(\xb5/", b"PK\x03", b"PAR1", b"\xff\xfe", b"\xfe\xff", b">", b";")


def _read_arrivals() -> Iterator[tuple[bytes, bool]]:
    """What came on standard input before each pause, and whether that was the end."""
    chunks: queue.Queue[bytes] = queue.Queue(256)

    def listen() -> None:
        try:
            while chunk := os.read(0, 2**16):
                chunks.put(chunk)
        finally:
            chunks.put(b"")

    threading.Thread(target=listen, daemon=True).start()
    while True:
        batch = bytearray(chunk := chunks.get())
        try:
            while chunk and len(batch) < _BATCH:
                batch += (chunk := chunks.get(timeout=_PAUSE))
        except queue.Empty:
            pass
        yield bytes(batch), not chunk
        if not chunk:
            return


def _measure_whole_lines(pending: bytes) -> int:
    """How much can be read now. An empty line waits for the next, as does a cell whose quotes are still open."""
    end = pending.rfind(b"\n") + 1
    if pending.count(b'"', 0, end) % 2 or not (filled := len(pending[:end].rstrip(b" \t\r\n"))):
        return 0
    return pending.index(b"\n", filled) + 1


def _read_batches(spec: ColumnSpec, options: FileOptions) -> Iterator[tuple[Input, int | None]]:
    """Each batch is read below the file's opening lines. With it comes the number of rows in those, or else None
    if the input is not one of lines and was read whole."""
    opening_lines, pending, line_offset, whole = b"", b"", 0, False
    for chunk, ended in _read_arrivals():
        pending += chunk
        check_size(len(pending))
        whole = whole or (not opening_lines and (ended or pending.startswith(_WHOLE_FILES)))
        if whole:
            if ended:
                yield read_bytes(decompress(io.BytesIO(pending)), spec, options), None
            continue
        if not (end := len(pending) if ended else _measure_whole_lines(pending)) or not pending.strip():
            continue
        try:
            found = read_bytes(opening_lines + pending[:end], spec, options, line_offset)
        except NoColumnError:
            if opening_lines or pending.count(b"\n") > HEAD_ROW_COUNT:
                raise
            continue
        if found.first_line is None and opening_lines:
            raise DataError(
                f"A line after line {line_offset + 1} has several values, where the first had one. Give one a line."
            )
        if whole := found.first_line is None:
            continue
        yield found, int(bool(opening_lines))
        line_offset += pending.count(b"\n", 0, end)
        if not opening_lines:
            opening_lines = b"".join(pending.splitlines(keepends=True)[: found.first_line])
            line_offset -= found.first_line or 0
        pending = pending[end:]


class _Filters:
    """A stream for each sequence that has been met."""

    def __init__(self, model: HMM) -> None:
        self._states = model.n_states
        self._streams: dict[Any, Stream] = defaultdict(model.stream)

    def advance(self, sequences: Sequences, skipped: int) -> Floats:
        table, order = np.empty((sequences.rows, self._states)), sequences.in_time_order(np.arange(sequences.rows))
        for number, at in enumerate(sequences.split(np.arange(sequences.rows))):
            at, name = at[order[at] >= skipped], sequences.name(number)
            if not len(at):
                continue
            times = None if sequences.times is None else sequences.times[at]
            part = replace(sequences, offsets=np.array([0, len(at)]), order=order[at], names=[name], times=times)
            if (is_unsorted := np.diff(order[at]) < 0).any():
                raise DataError(
                    f"The time in {part.locate_row(int(is_unsorted.argmax()))} is not in order.",
                    remedy="A pipe cannot be sorted: send the rows in time order, or give a file.",
                )
            table[order[at]] = self._streams[name].extend(part)
        return table[skipped:]


def run(model_file: str, data: str | None, reading: Reading, writing: Writing) -> None:
    is_live = data == "-" and reading.seen is None and not stat.S_ISREG(os.fstat(0).st_mode)
    if not is_live or writing.output not in (None, "-") or format_of(writing) == "parquet":
        return questions.probabilities("filter", model_file, data, reading, writing)
    model = with_columns(load(model_file), reading.column)
    spec, filters = build_column_spec(model, reading), _Filters(model)

    def read() -> Iterator[tuple[Input, int | None]]:
        with name_errors("-"):
            yield from _read_batches(spec, get_file_options(reading))

    with writer(writing) as opened:
        for found, skipped in read():
            if not skipped:
                print_notes(found, spec)
            if skipped is None:
                table = questions.probability_table("filter", model, found)
            else:
                table = filters.advance(found.sequences, skipped)
            opened.write(beside(found.get_rows()[skipped:], questions.probability_columns(model.states, table)))
