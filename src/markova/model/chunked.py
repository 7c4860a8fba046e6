"""The questions that chunked data can be asked."""

from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from markova.arrays import Array, Floats, Integers
from markova.data.chunks.detect import open_source
from markova.data.chunks.inspection import ColumnRequest
from markova.data.chunks.partition import Partition
from markova.data.chunks.source import ROW, ResultStore, gather_rows
from markova.data.keys import Key
from markova.data.labels import LabelEncoder
from markova.data.paths import Path, changes
from markova.data.sequences import Sequences
from markova.errors import ImpossibleSequenceError
from markova.inference import decoding, filtering, smoothing
from markova.inference.chunks import ChunkPass
from markova.inference.problem import Stretch
from markova.model.parts import Parts
from markova.model.posing import pose

_TABLES: dict[str, Any] = {"filter": filtering.filtered, "smooth": smoothing.smoothed}
_PATHS = {"viterbi": decoding.viterbi, "posterior": decoding.posterior_path}


def _likelihood(parts: Parts, ends: bool, sequences: Sequences, stretch: Stretch | None) -> tuple[Any, None]:
    problem = pose(parts, sequences, ends=ends, stretch=stretch)
    done = filtering.forward(problem)
    row = done.first_dead_row()
    return (done.logs(), None if row is None else problem.sequences.impossible(row)), None


def _answer(parts: Parts, question: str, sequences: Sequences, stretch: Stretch | None) -> tuple[float, Array]:
    problem = pose(parts, sequences, ends=question != "filter", paths=question in _PATHS, stretch=stretch)
    values, logs = _PATHS[question](problem) if question in _PATHS else (_TABLES[question](problem), np.zeros(1))
    values = problem.reported.padded(problem.for_reported(values))
    return float(logs.sum()), values if stretch is None else values[stretch.own(len(values))]


class Answers:
    """A model and chunked data. A chain with durations has as many states as its data needs, so it is never cut."""

    def __init__(self, parts: Parts, data: Any, lengths: Any, sequence: Key, time: Key) -> None:
        emissions = parts.emissions
        spec = emissions.get_observation_spec()
        request = ColumnRequest(
            {**emissions.get_column_kinds(), **parts.covariates},
            None if emissions.keys else spec.kind,
            [value for _, value in emissions.marks],
            parts.is_timed,
        )
        where = {"lengths": lengths, "sequence": sequence, "time": time}
        self._parts = parts
        self.chunked = Partition(open_source(data), spec, request, where, parts.layout)

    def _pass(self, task: Any, sheet: ResultStore | None = None, *, whole: bool = False) -> ChunkPass:
        chunked, parts = self.chunked, self._parts
        chunks = chunked.cut(parts.width, None if whole or parts.durations else parts.margin)
        return ChunkPass(chunked.source, chunks, list(map(chunked.read, chunks)), parts.margin, task, sheet)

    def _forward(self, ends: bool) -> tuple[Floats, ImpossibleSequenceError | None]:
        logs, errors = np.zeros(self.chunked.sequences.count), []
        for chunk, (own, error) in self._pass(partial(_likelihood, self._parts, ends)).summaries(goes_back=False):
            logs[chunk.sequences] += own
            errors += [] if error is None else [(chunk.sequences.start, error.step, chunk.start, error)]
        return logs, min(errors)[-1] if errors else None

    def log_likelihoods(self) -> Floats:
        return self._forward(True)[0]

    def sheet(self, question: str) -> tuple[ResultStore, float]:
        """ "filter", "smooth", "viterbi" or "posterior" for each row in time order; and a path's log probability."""
        sheet = self.chunked.source.create_store()
        run = self._pass(partial(_answer, self._parts, question), sheet, whole=question == "posterior")
        try:
            logs = [log for _, log in run.summaries(goes_back=question != "filter", best=question == "viterbi")]
        except ImpossibleSequenceError as error:  # a stretch by itself may notice only later than the whole would
            raise self._forward(question != "filter")[1] or error from None
        if not logs:
            empty = np.empty((0, len(self._parts.states))) if question in _TABLES else np.empty(0, np.int64)
            list(sheet.fill([self.chunked.source.defer(lambda: (0.0, empty))], [0]))
        return sheet, float(np.sum(logs))

    def table(self, question: str) -> Any:
        sheet = self.chunked.in_input_order(self.sheet(question)[0])
        if self.chunked.source.columns is None:
            return sheet.array()
        return self.chunked.format_output(sheet, partial(_probabilities, self._parts.states.names))

    def path(self, method: str) -> ChunkedPath:
        return ChunkedPath(self.chunked, *self.sheet(method), self._parts.states)


def _probabilities(names: tuple[Any, ...], sequences: Sequences, table: Floats) -> Any:
    return sequences.format_output(table, names, with_nulls=True)


def _states(names: LabelEncoder, sequences: Sequences, indices: Integers) -> Any:
    return Path(indices, 0.0, names, sequences).to_frame()


class ChunkedPath(Path):
    """A `Path` whose states lie in a temporary file, or on a cluster, until they are asked for."""

    def __init__(self, chunked: Partition, sheet: ResultStore, log_probability: float, names: LabelEncoder) -> None:
        self._chunked, self._sheet, self.log_probability = chunked, sheet, log_probability
        self._names, self._sequences, self._number = names, chunked.sequences, None

    @cached_property
    def sheet(self) -> ResultStore:
        return self._chunked.in_input_order(self._sheet)

    @cached_property
    def indices(self) -> Integers:  # type: ignore[override]
        return self.sheet.array()

    def get_input_rows(self, rows: Integers) -> Integers:
        """The indices in the caller's table of rows that are counted in time order."""
        ordered = self._chunked.ordered
        return rows if ordered is self._chunked.given else np.asarray(gather_rows(ordered.only([ROW]), rows)[ROW])

    def __len__(self) -> int:
        return self._sequences.rows

    def __repr__(self) -> str:
        return f"Path(<{len(self):,} steps>, log_probability={self.log_probability:.10g})"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A path of chunked data cannot be pickled. Write out its to_frame(), or its indices.")

    def _changes(self) -> tuple[Integers, Integers]:
        source, offsets = self._chunked.source, self._sequences.offsets
        edges = [*range(0, len(self), 2**20), len(self)]
        spans = [(max(start - 1, 0), stop) for start, stop in pairwise(edges)] or [(0, 0)]
        lazies = (
            source.defer(
                partial(changes, offsets[slice(*np.searchsorted(offsets, span))] - span[0]), self._sheet.rows(*span)
            )
            for span in spans
        )
        found = zip(spans, source.gather(lazies), strict=True)
        starts, states = np.hstack([(own + span[0], states) for span, (own, states) in found])
        starts, firsts = np.unique(starts, return_index=True)
        return starts, states[firsts]

    def to_frame(self) -> Any:
        if self._chunked.source.columns is None:
            return super().to_frame()
        return self._chunked.format_output(self.sheet, partial(_states, self._names), keyed=True)
