"""Open a command's model and data."""

import sys
from collections.abc import Hashable
from dataclasses import fields, replace

from markova.cli.messages import print_message
from markova.cli.options import Reading
from markova.data.dialect import ColumnKind, format_column_name
from markova.data.keys import Key, Keys, is_named
from markova.errors import MarkovaError, format_list
from markova.io.model_file import load
from markova.io.readers.detect import name_errors, read_file
from markova.io.readers.headerless import read_values
from markova.io.readers.parquet import LargeFile, open_large_file
from markova.io.readers.spec import ColumnSpec, FileOptions, Input
from markova.model.hmm import HMM


def get_file_options(reading: Reading) -> FileOptions:
    return FileOptions(**{f.name: getattr(reading, f.name) for f in fields(FileOptions) if hasattr(reading, f.name)})


def get_keys(reading: Reading) -> tuple[Key, Key]:
    """The sequence and time arguments of the library. An empty option means none."""
    return False if reading.sequence == "" else reading.sequence, False if reading.time == "" else reading.time


def with_columns(model: HMM, names: tuple[str, ...]) -> HMM:
    """The model, reading these columns in place of its own."""
    emissions = model._parts.emissions
    own_names = sorted(format_column_name(name).lower() for name in model.columns)
    if not names or sorted(",".join(names).lower().split(",")) == own_names:
        return model
    sizes = [(family.shape or (1,))[0] for family in emissions.families]
    columns = list(names if len(names) == sum(sizes) else ",".join(names).split(","))
    if len(columns) != sum(sizes):
        raise MarkovaError(
            f"The model reads {sum(sizes)} column(s), but --column names {format_list(names)}.",
            remedy="Name each, in its order.",
        )
    keys = [tuple(columns.pop(0) for _ in range(size)) if size > 1 else columns.pop(0) for size in sizes]
    return HMM._of(replace(model._parts, emissions=replace(emissions, keys=tuple(keys))))


def build_column_spec(model: HMM, reading: Reading) -> ColumnSpec:
    parts = model._parts
    observed: dict[Hashable, ColumnKind] = parts.emissions.get_column_kinds()
    family = parts.emissions.families[0]
    unnamed = () if observed else (family.get_observation_spec().kind,) * (family.shape or (1,))[0]
    sentinels = [value for _, value in parts.emissions.marks]
    return ColumnSpec(observed, unnamed, parts.covariates, *get_keys(reading), parts.layout, sentinels)


def open_data(data: str | None, reading: Reading, spec: ColumnSpec) -> Input:
    if (data is None) == (reading.seen is None):
        raise MarkovaError("Give the data once: as a file, as - for standard input, or typed after --seen.")
    if data == "-" and sys.stdin.isatty():
        print_message("Reading standard input. End it with Ctrl-D.")
    if data is not None:
        result = read_file(data, spec, get_file_options(reading))
    elif spec.single_kind is None or not (reading.seen or "").strip(" ,;\n"):
        raise MarkovaError("--seen takes the values of one column, such as --seen 3,1,4. For more, give a file.")
    else:
        with name_errors("--seen"):
            text = (reading.seen or "").replace("\n", " ")
            result = read_values(text, spec, get_file_options(reading), is_argument=True)
    print_notes(result, spec)
    return result


def open_any_size(data: str | None, reading: Reading, spec: ColumnSpec) -> Input | LargeFile:
    """For the commands that can take their data in chunks."""
    if data is not None and reading.seen is None:
        with name_errors(data):
            file = open_large_file(data, spec, get_file_options(reading))
        if file is not None:
            _print_keys(file.keys, spec)
            return file
    return open_data(data, reading, spec)


def get_key_arguments(data: Input | LargeFile) -> dict[str, Key]:
    """For a call that takes a large file. The sequences of a small one are grouped and sorted already."""
    if isinstance(data, Input):
        return {}
    keys = data.keys
    sequence = None if keys.absent_sequence is not None else False
    time = None if keys.checks_dates else False
    return {"sequence": keys.sequence or sequence, "time": keys.time or time}


def print_notes(data: Input, spec: ColumnSpec) -> None:
    for note in data.notes:
        print_message(note)
    _print_keys(data.sequences.keys, spec)


def _print_keys(keys: Keys, spec: ColumnSpec) -> None:
    options = [f"--{argument} {name}" for argument, name in keys.to_layout().items() if getattr(spec, argument) is None]
    if options:
        print_message(f"Using {' '.join(options)}, as the fit did.")
    if keys.absent_sequence is not None:
        print_message(f"There is no column {keys.absent_sequence!r}, so this is read as one sequence.")


def open_future(model: HMM, name: str | None, reading: Reading) -> Input | None:
    """A file of covariates and times. It need not have the sequence column, nor the times of a discrete chain."""
    if name is None:
        return None
    spec = build_column_spec(model, reading)
    explicit = {argument: key for argument in ("sequence", "time") if is_named(key := getattr(spec, argument))}
    spec = ColumnSpec(
        extra=spec.extra,
        sequence=False if spec.sequence is False else None,
        time=False if spec.time is False else None,
        remembered={**spec.remembered, **explicit},
        requires_time=model._parts.is_timed,
    )
    return read_file(name, spec, get_file_options(reading))


def open_model(model_file: str, data: str | None, reading: Reading) -> HMM:
    if str(data).lower().endswith((".json", ".toml")) and not model_file.lower().endswith((".json", ".toml")):
        raise MarkovaError(f"The model comes first, and then the data: {data} {model_file}.")
    return with_columns(load(model_file), reading.column)


def open_model_and_data(model_file: str, data: str | None, reading: Reading) -> tuple[HMM, Input]:
    model = open_model(model_file, data, reading)
    return model, open_data(data, reading, build_column_spec(model, reading))
