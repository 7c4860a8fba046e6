"""The commands that ask a model about data."""

import math
import sys
from functools import partial
from pathlib import Path as FilePath
from typing import Any

import numpy as np
import polars as pl

from markova.arrays import Floats, Integers
from markova.cli.inputs import build_column_spec, get_key_arguments, open_any_size, open_model, open_model_and_data
from markova.cli.large import write_beside
from markova.cli.messages import print_message
from markova.cli.options import Reading, Writing
from markova.cli.outputs import beside, by_name, check_output, destination, format_of, write
from markova.cli.segments import format_segments, get_sequence_names
from markova.errors import MarkovaError
from markova.io.readers.parquet import LargeFile
from markova.io.readers.spec import Input
from markova.model.chunked import Answers
from markova.model.hmm import HMM
from markova.validation import require_integer


def _open(model_file: str, data: str | None, reading: Reading, writing: Writing) -> tuple[HMM, Input | LargeFile]:
    check_output(writing.output, model_file, data)
    format_of(writing)
    model = open_model(model_file, data, reading)
    return model, open_any_size(data, reading, build_column_spec(model, reading))


def _answers(model: HMM, file: LargeFile) -> Answers:
    return Answers(model._parts, file, None, **get_key_arguments(file))


def probability_columns(names: Any, table: Floats, prefix: str = "p_") -> dict[str, Floats]:
    columns = {f"{prefix}{name}": column for name, column in zip(names, table.T, strict=True)}
    if len(columns) < len(names):
        raise MarkovaError("Two names are the same as text, so they cannot name columns. Rename one in the model.")
    return columns


def probability_table(question: str, model: HMM, found: Input) -> Floats:
    answer = getattr(model, question)(found.sequences)
    return answer if isinstance(answer, np.ndarray) else answer.to_numpy()


def probabilities(question: str, model_file: str, data: str | None, reading: Reading, writing: Writing) -> None:
    model, found = _open(model_file, data, reading, writing)
    columns = partial(probability_columns, model.states)
    if isinstance(found, Input):
        return write(beside(found.get_rows(), columns(probability_table(question, model, found))), writing)
    answers = _answers(model, found)
    write_beside(found, answers.chunked.in_input_order(answers.sheet(question)[0]), columns, writing)


def score(model_file: str, data: str | None, reading: Reading, writing: Writing) -> None:
    model, found = _open(model_file, data, reading, writing)
    if isinstance(found, Input):
        sequences, logs = found.sequences, model.log_likelihood(found.sequences, per_sequence=True)
    else:
        sequences, logs = (answers := _answers(model, found)).chunked.sequences, answers.log_likelihoods()
    columns = {"steps": np.diff(sequences.offsets), "log_likelihood": logs}
    write(pl.DataFrame(get_sequence_names(sequences, np.arange(len(logs))) | columns), writing)
    if len(logs) > 1:
        print_message(f"The log-likelihood of all {len(logs):,} sequences is {logs.sum():.12g}.")


def decode(
    model_file: str, data: str | None, reading: Reading, writing: Writing, method: str, *, segments: bool
) -> None:
    model, found = _open(model_file, data, reading, writing)
    if isinstance(found, Input):
        path = model.decode(found.sequences, method=method)
    else:
        path = _answers(model, found).path(method)

    def states(indices: Integers) -> dict[str, pl.Series]:
        return {"state": by_name(model.states, indices)}

    if segments:
        as_bed = format_of(writing, "bed" if isinstance(found, Input) and found.is_fasta else "csv") == "bed"
        write(format_segments(model, found, path, as_bed=as_bed), writing, "bed" if as_bed else "csv")
    elif isinstance(found, Input):
        write(beside(found.get_rows(), states(path.indices)), writing)
    else:
        write_beside(found, path.sheet, states, writing)


def paths(
    model_file: str, data: str | None, reading: Reading, writing: Writing, top: int, *, brute_force: bool
) -> None:
    check_output(writing.output, model_file, data)
    format_of(writing)
    model, found = open_model_and_data(model_file, data, reading)
    sequences, top = found.sequences, require_integer(top, "--top", minimum=1)
    if sequences.count != 1:
        raise MarkovaError(f"paths takes one sequence, but the data holds {sequences.count}. Give it one at a time.")
    best = model.best_paths(sequences, 1 if brute_force else top)  # which also says where data is impossible
    total = model.log_likelihood(sequences)
    if brute_force:
        every = model.enumerate_paths(sequences)
        best, total = [path for path in every[:top] if path.log_probability > -math.inf], every.log_total_probability
        print_message(f"All {len(every):,} paths sum to {every.total_probability:.11e}.")
    logs = np.array([path.log_probability for path in best])
    with np.errstate(over="ignore"):
        columns = {"probability": np.exp(logs), "log_probability": logs, "given_data": np.exp(logs - total)}
    spelt = [" ".join(map(str, by_name(model.states, sequences.in_time_order(p.indices)).drop_nulls())) for p in best]
    write(pl.DataFrame({"rank": np.arange(1, len(best) + 1), **columns, "path": spelt}), writing)


def report(model_file: str, data: str | None, reading: Reading, output: str | None, title: str | None) -> None:
    if output is None and sys.stdout.isatty():
        raise MarkovaError("The report is a web page. Name its file, as in --output report.html.")
    check_output(output, model_file, data)
    if output is not None and FilePath(output).suffix.lower() not in ("", ".html", ".htm"):
        raise MarkovaError(f"The report is a web page, so end its name in .html, and not {FilePath(output).suffix}.")
    model, found = open_model_and_data(model_file, data, reading)
    from markova.report.page import page

    name = "the data" if data in (None, "-") else FilePath(data or "").name
    content = page(model, found.sequences, title or f"Hidden states in {name}")
    with destination(output) as file:
        file.write(content)
