"""The commands that need only a model."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from markova.cli.inputs import open_future, open_model_and_data
from markova.cli.messages import escape_control_characters
from markova.cli.options import Reading, Writing
from markova.cli.outputs import beside, by_name, check_output, destination, format_of, write
from markova.cli.questions import probability_columns
from markova.cli.segments import get_sequence_names
from markova.errors import MarkovaError
from markova.inference.forecasting import Forecast
from markova.io.model_file import load
from markova.model.description import described, parameter_rows
from markova.model.hmm import HMM
from markova.validation import require_integer

_QUANTILES = {"q05": 0.05, "median": 0.5, "q95": 0.95}
MOST_STEPS = 100_000_000


def _check_steps(steps: int) -> int:
    if require_integer(steps, "--steps", minimum=1) > MOST_STEPS:
        raise MarkovaError(f"--steps is limited to {MOST_STEPS:,}.")
    return steps


def show(model_file: str, writing: Writing) -> None:
    check_output(writing.output, model_file)
    model = load(model_file)
    if format_of(writing) != "table":
        rows = [(label, value) for name in model.parameters() for label, _, value in parameter_rows(model, name)]
        return write(pl.DataFrame(rows, ["parameter", "value"], orient="row"), writing)
    with destination(writing.output) as file:
        file.write(
            escape_control_characters("\n\n".join(table.text() for table in described(model)) + "\n", "\n").encode()
        )


def _forecast_columns(model: HMM, future: Forecast) -> dict[str, Any]:
    emissions, columns = model._parts.emissions, probability_columns(model.states, future.state_probabilities)

    def own(answer: Any, key: Any) -> Any:
        return answer[key] if emissions.named else answer

    for key, family, names in zip(emissions.keys or [None], emissions.families, emissions.labels(), strict=True):
        if symbols := getattr(family, "symbols", None):
            columns |= probability_columns(symbols, own(future.symbol_probabilities, key), f"{names[0]}_")
            continue
        for word, level in {"mean": None, **_QUANTILES}.items():
            with suppress(MarkovaError, KeyError):  # the family has no such thing
                values = own(future.mean if level is None else future.quantile(level), key)
                columns |= {f"{n}_{word}": v for n, v in zip(names, values.reshape(len(values), -1).T, strict=True)}
    return columns


def forecast(
    model_file: str, steps: int, after: str | None, future: str | None, reading: Reading, writing: Writing
) -> None:
    check_output(writing.output, model_file, after, future)
    if after is None and reading.seen is None:
        model, found = load(model_file), None
    else:
        model, found = open_model_and_data(model_file, after, reading)
    coming = open_future(model, future, reading)
    futures = model.forecast(coming.sequences if coming else _check_steps(steps), found and found.sequences)
    parts = []
    for number, ahead in enumerate(futures if isinstance(futures, list) else [futures]):
        steps, named = len(ahead.state_probabilities), found or coming
        names = {} if named is None else get_sequence_names(named.sequences, np.full(steps, number))
        names |= {"step": pl.int_range(1, steps + 1, eager=True)}
        if coming and coming.sequences.keys.time and (times := coming.sequences.times) is not None:
            own = dict(
                zip(
                    map(coming.sequences.name, range(coming.sequences.count)),
                    coming.sequences.split(times),
                    strict=True,
                )
            )
            names[str(coming.sequences.keys.time)] = pl.Series(
                own.get(named.sequences.name(number), times[:0])
                if named and named.sequences.names and coming.sequences.names
                else times
            )
        parts.append(pl.DataFrame(names | _forecast_columns(model, ahead)))
    write(pl.concat(parts), writing)


def sample(
    model_file: str, steps: int | None, future: str | None, seed: int | None, reading: Reading, writing: Writing
) -> None:
    check_output(writing.output, model_file, future)
    model = load(model_file)
    coming, length = (
        open_future(model, future, reading),
        _check_steps(steps) if steps is not None else 100 if model.stop is None else None,
    )
    draw = model.sample(
        coming.sequences if coming else length, rng=seed if seed is None else require_integer(seed, "--seed")
    )
    names, drawn = [name for names in model._parts.emissions.labels() for name in names], draw.observations
    if isinstance(drawn, np.ndarray) or not coming:
        if isinstance(drawn, np.ndarray):
            arrays = list(drawn.reshape(len(drawn), -1).T)
        else:
            arrays = [drawn[name if name in drawn.columns else str(name)].to_numpy() for name in model.columns]
        columns = {n: list(map(str, a)) if a.dtype == object else a for n, a in zip(names, arrays, strict=True)}
        drawn = beside(coming.get_rows() if coming else pl.DataFrame(), columns)
    label = "hidden_state" if "state" in names else "state"
    write(beside(drawn, {label: by_name(model.states, draw.indices)}), writing)
