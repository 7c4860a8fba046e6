"""`markova fit`."""

import re
import sys
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from markova.arrays import Array
from markova.cli import structures
from markova.cli.inputs import build_column_spec, get_key_arguments, get_keys, open_any_size, with_columns
from markova.cli.messages import escape_control_characters, print_message, render_message
from markova.cli.options import PLAIN, Fitting, Reading, Structuring
from markova.cli.outputs import check_output, destination
from markova.data.dialect import ColumnKind
from markova.data.formula import collect_column_kinds
from markova.data.frames import Frame
from markova.emissions.catalogue import FAMILIES
from markova.emissions.family import Family
from markova.errors import MarkovaError, format_list, suggest_match
from markova.io.model_file import load, save, to_text
from markova.io.readers.parquet import LargeFile
from markova.io.readers.spec import ColumnSpec
from markova.learning.fitting import fit
from markova.learning.selection import select
from markova.model.hmm import HMM
from markova.transitions.logit import Logit
from markova.validation import require_integer

_NAMES = {
    re.sub(r"(?<=.)([A-Z])", r"-\1", name).lower(): name
    for name in FAMILIES
    if name not in ("Mixture", "Precomputed", "Regression")
}
_NAMES.pop("zero-inflated")
_UNKNOWN_LABELS = ("na", "nan", "n/a", "#n/a", "<na>", "null")  # punctuation and "none" are common as real labels
_SMALL_COUNT = 50
_MOST_COMPARED = 100


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def _family(spelt: str, fitting: Fitting) -> Family:
    """A family from its name, as in zero-inflated-poisson or binomial(10)."""
    parsed = re.fullmatch(r"(zeroinflated)?([a-z]*)(?:\(([0-9]{1,15})\))?", _squeezed(spelt))
    known = {_squeezed(name): title for name, title in _NAMES.items()} | {"normal": "Gaussian"}
    if parsed is None or parsed[2] not in known or bool(parsed[3]) != (parsed[2] == "binomial"):
        choices = [f"{name}(TRIALS)" if name == "binomial" else name for name in _NAMES]
        raise MarkovaError(
            f"{spelt!r} after the last colon of --column is not a family. The families are {', '.join(choices)}."
            f"{suggest_match(spelt, choices)} If it is part of the column's name, end the name with a colon."
        )
    kind: Any = FAMILIES[known[parsed[2]]]
    options: dict[str, Any] = {"trials": int(parsed[3])} if parsed[3] else {}
    if parsed[2] == "categorical" and fitting.smoothing:
        options |= {"smoothing": fitting.smoothing, "unknown": "pool"}
    family = kind(shared=[name for name in fitting.shared if name in kind.domains], **options)
    return FAMILIES["ZeroInflated"](family) if parsed[1] else family


def _read_columns(reading: Reading, fitting: Fitting) -> dict[Hashable, Family | None]:
    asked: dict[Hashable, Family | None] = {}
    for text in reading.column:
        name, _, spelt = text.rpartition(":") if ":" in text else (text, "", "")
        family = _family(spelt, fitting) if spelt else None
        names = re.split(r",(?! )", name.strip()) if family is None or family.shape is None else [name.strip()]
        if (key := tuple(names) if len(names) > 1 else names[0]) in asked or not all(names):
            raise MarkovaError(f"--column {text} must name a column that no other --column names.")
        asked[key] = _family("gaussian", fitting) if family is None and len(names) > 1 else family
    return asked


def _choose_family(name: Hashable, values: Array, kind: ColumnKind) -> tuple[str, str]:
    """The family that suits a column's values, and why."""
    if kind != "numbers":
        sample = values[:: len(values) // 10_000 + 1].tolist()
        if len(set(sample)) > 0.95 * len(sample) and (len(sample) > 3 or len(str(sample[0])) > 20):
            raise MarkovaError(
                f"Nearly every value of {name!r} is different, as {sample[0]!r:.40} is. Name another with --column, "
                f"add --letters if each is a string of symbols, or insist with --column '{name}:categorical'."
            )
        return "categorical", "words"
    if values.dtype.kind == "O":  # a sentinel stands among the numbers
        values = np.array([value for value in values.tolist() if not isinstance(value, str)])
    seen = values[values == values]
    if len(seen) and np.isin(seen, (0, 1)).all():
        return "bernoulli", "only 0 and 1"
    if len(seen) and (seen == np.floor(seen)).all() and seen.min() >= 0 and np.median(seen) <= _SMALL_COUNT:
        return "poisson", "small whole numbers"
    return "gaussian", "measurements"


def _emission(
    asked: dict[Hashable, Family | None],
    frame: Frame | None,
    kinds: dict[Hashable, ColumnKind],
    fitting: Fitting,
    structuring: Structuring,
) -> dict[Hashable, Family]:
    """`frame` is None for FASTA."""
    emission = {}
    sentinels = structures.list_sentinels(structuring)
    for name, family in (asked or dict.fromkeys(kinds)).items():
        if family is None and frame is not None:
            spelt, reason = _choose_family(name, frame.read_column(name, kinds[name], "column", sentinels), kinds[name])
            print_message(
                f"Column {name!r} holds {reason}, so it is fitted as {spelt}. To change that: --column '{name}:FAMILY'."
            )
        emission[name] = family or _family("categorical" if frame is None else spelt, fitting)
    if structures.is_regression(structuring):
        return {name: structures.regression(name, family, structuring, fitting) for name, family in emission.items()}
    if unused := set(fitting.shared).difference(*(family.shared for family in emission.values())):
        names = {name: None for family in emission.values() for name in family.domains}
        raise MarkovaError(f"--shared names {format_list(unused)}, but the parameters are {format_list(names)}.")
    return emission


def _states(text: str | None) -> Any:
    if text is None or re.fullmatch(r"\s*[-+]?[0-9]+\s*", text):
        return text and require_integer(int(text), "--states", minimum=1)
    if ends := re.fullmatch(r"\s*([0-9]+)\s*(?:-|\.\.|:)\s*([0-9]+)\s*", text):
        if 0 < int(ends[1]) <= int(ends[2]) < int(ends[1]) + _MOST_COMPARED:
            return range(int(ends[1]), int(ends[2]) + 1)
    elif "," in text and (not re.fullmatch(r"[\d\s,]*", text) or re.match(r"\s*[01]\s*,", text)):
        return [name.strip() for name in text.split(",") if name.strip()]
    raise MarkovaError(f"--states takes a count (3), a rising range (2-6) or names (low,high), not {text!r}.")


def _initial(text: str | None) -> Any:
    try:
        return text and [float(share) for share in text.split(",")]
    except ValueError:
        return text


def _build_column_spec(
    asked: dict[Hashable, Family | None],
    start: HMM | None,
    fitting: Fitting,
    structuring: Structuring,
    reading: Reading,
) -> ColumnSpec:
    labels: dict[Hashable, ColumnKind] = {} if fitting.labels is None else {fitting.labels: "symbols"}
    if start is not None:
        spec = build_column_spec(start, reading)
        return replace(spec, extra=spec.extra | labels)
    observed: dict[Hashable, ColumnKind] = {
        name: "either" if family is None else family.get_observation_spec().kind
        for key, family in asked.items()
        for name in (key if isinstance(key, tuple) else (key,))
    }
    extra = labels | collect_column_kinds(structures.formulas(structuring), "either")
    unnamed: tuple[ColumnKind, ...] = () if observed else ("either",)
    return ColumnSpec(observed, unnamed, extra, *get_keys(reading), sentinels=structures.list_sentinels(structuring))


def _check_labels(frame: Frame | None, column: str | None, states: Any) -> None:
    named = states if isinstance(states, list) else []
    labels = set(frame.read_column(column, "symbols", "labels").tolist() if frame and column else ()) - set(named)
    if odd := [label for label in labels if isinstance(label, str) and label.lower() in _UNKNOWN_LABELS]:
        raise MarkovaError(
            f"The label {min(odd)!r} could be a state or an unknown one. Leave an unknown label empty, or name "
            "every state with --states."
        )


def run(data: str | None, output: str | None, fitting: Fitting, structuring: Structuring, reading: Reading) -> None:
    check_output(output, data, fitting.start, fitting.checkpoint)
    check_output(fitting.checkpoint, data, fitting.start)
    if output is not None and Path(output).suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".html", ".gz"):
        raise MarkovaError(f"fit writes a model, which is not a {Path(output).suffix} file. Use .json or .toml.")
    states, asked = _states(fitting.states), _read_columns(reading, fitting)
    if isinstance(states, range) and fitting.checkpoint:
        raise MarkovaError("--checkpoint keeps one fit. Give --states a single count.")
    if states is None and fitting.start is None and fitting.labels is None:
        raise MarkovaError("Say how many states to fit, as in --states 3, or --states 2-6 to choose among them.")
    start = None if fitting.start is None else load(fitting.start)
    if start is not None:
        if (
            any(asked.values())
            or fitting.shared
            or structuring != PLAIN
            or states not in (None, start.n_states, list(map(str, start.states)))
        ):
            raise MarkovaError(
                "--start sets the states, families and structure. Drop it, or the options that would change them."
            )
        start, states = with_columns(start, reading.column), None
    transition = structures.transition(structuring, states)
    if fitting.initial and structuring.initial_covariates:
        raise MarkovaError("--initial and --initial-covariates both say how a sequence starts. Give one.")
    initial = Logit(structuring.initial_covariates) if structuring.initial_covariates else _initial(fitting.initial)
    opened = open_any_size(data, reading, _build_column_spec(asked, start, fitting, structuring, reading))
    frame, rows = (opened.head, opened) if isinstance(opened, LargeFile) else (opened.sequences.frame, opened.sequences)
    emission = None if start else _emission(asked, frame, opened.kinds, fitting, structuring)
    options = {"initial": initial, "transition": transition, "labels": fitting.labels, "smoothing": fitting.smoothing}
    options |= {"rng": require_integer(fitting.seed, "--seed"), **get_key_arguments(opened)}
    _check_labels(frame, fitting.labels, states)
    if isinstance(states, range):
        search = select(rows, states, emission, **options)
        best, opening = search.best, f"{search!r}\n\n"
    else:
        best, opening = fit(rows, states, emission, start=start, checkpoint=fitting.checkpoint, **options), ""
    if output not in (None, "-"):
        save(best.model, output or "")
    summary = escape_control_characters(opening + render_message(best._format_summary()), "\n")
    if output == "-" or (output is None and not sys.stdout.isatty()):
        print_message(summary)
        with destination(None) as file:
            file.write(to_text(best.model))
    else:
        sys.stdout.buffer.write(f"{summary}\n".encode(sys.stdout.encoding, "backslashreplace"))
        sys.stdout.buffer.flush()
        print_message(f"Saved the model to {output}." if output else "To keep this model, add --output model.json.")
