"""A model as plain lists, tables, numbers and text, and back. docs/model-file.md describes the result."""

import datetime
import decimal
import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from markova.data.parameters import as_floats
from markova.emissions.catalogue import FAMILIES
from markova.errors import MarkovaError, ModelError, format_list, suggest_match
from markova.io.migrations import fits_version_1, migrate_formula
from markova.model.hmm import HMM
from markova.model.parts import read_parts
from markova.parameters.domains import Simplex
from markova.parameters.parameter_set import ParameterSet
from markova.transitions.driven import Driven
from markova.transitions.logit import Logit
from markova.transitions.matrix import Matrix
from markova.transitions.semi_markov import SemiMarkov
from markova.transitions.structures import STRUCTURES

VERSION = 2

Table = dict[str, Any]

_KEYS = ("markova", "matrices", "states", "initial", "state0", "transition", "stop", "final", "emission", "columns")
_LAYOUT = ("sequence", "time")
_MOVES = ("from", "to", "probability")
_USER = "user:"
#: Names that JSON has no type for are written as {tag: text}. A datetime is a date too, so it comes first.
_TAGS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, lambda name: name.isoformat(), datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "float": (float, repr, float),
}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Driven):
        arguments = value.arguments()
        if isinstance(exact := arguments.get("exact"), dict):  # a name need not be text, so it cannot be a key
            arguments |= {"exact": list(exact), "marks": list(exact.values())}
        return {"structure": "Logit" if isinstance(value, Logit) else "ContinuousTime"} | _plain(arguments)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, ParameterSet):
        kind = type(value)
        title = kind.__name__ if FAMILIES.get(kind.__name__) is kind else _USER + kind.__name__
        return {"family": title} | {key: _plain(item) for key, item in value.arguments().items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    for tag, (tagged, write, _) in _TAGS.items():
        if isinstance(value, tagged):
            return {tag: write(value)}
    raise ModelError(
        f"{value!r:.60} cannot go in a model file. Names and settings may be text, numbers, dates, bytes or tuples "
        "of those: rename a state with model.replace(states=[...]), or fit with the column as text."
    )


def _written_moves(matrix: Matrix) -> Any:
    """Rows, unless they would be mostly zeros or would lose an allowed move whose probability is 0."""
    if matrix.values.all() and matrix.size**2 <= max(400, 4 * len(matrix.values)):
        return matrix.dense.tolist()
    return dict(zip(_MOVES, map(_plain, (matrix.source, matrix.target, matrix.values)), strict=True))


def to_document(model: HMM) -> Table:
    given, parts = model._arguments(), model._parts
    document: Table = {"markova": 1 if all(map(fits_version_1, parts.formulas)) else VERSION}
    for key in _KEYS:
        if (value := given.get(key)) is None:
            continue
        if isinstance(value, SemiMarkov):
            moves = {"transition": _written_moves(parts.matrix), "durations": _plain(value.durations)}
            document[key] = {"structure": "SemiMarkov"} | moves
        elif isinstance(value, Matrix):
            document[key] = _written_moves(value)
        elif isinstance(value, dict):
            document[key] = [{"column": _plain(column)} | _plain(family) for column, family in value.items()]
        else:
            document[key] = _plain(value)
    return document | {key: _plain(name) for key, name in parts.layout.items()}


def _check_keys(table: Table, known: Iterable[str], where: str, needed: Iterable[str] = ()) -> None:
    for key in table:
        if key not in known:
            lost = key in _KEYS + _LAYOUT and " In TOML, put it above the first [table]."
            raise ModelError(
                f"Unknown key {key!r:.60} in {where}. The keys there are {format_list(known, 20)}."
                f"{lost or suggest_match(key, known)}"
            )
    for key in needed:
        if table.get(key) is None:
            raise ModelError(f"The key {key!r} is missing from {where}. Add it.")


def _name(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_name, value))
    if isinstance(value, dict):
        _check_keys(value, _TAGS, "a name")
        [(tag, text)] = value.items()
        return _TAGS[tag][2](text)
    return value


def _names(values: Any, key: str) -> list[Any] | None:
    if not isinstance(values, list | None):
        raise ModelError(f'{key} must be a list of names, such as ["a", "b"], not {values!r:.60}.')
    return None if values is None else [_name(value) for value in values]


def _with_levels(given: Table) -> Table:
    """The levels that a formula learnt are names."""
    if not isinstance(learnt := given.get("transforms"), dict):
        return given
    named = {k: v | {"levels": _names(v["levels"], "levels")} for k, v in learnt.items() if "levels" in v}
    return given | {"transforms": learnt | named}


class _Reader:
    def __init__(self, by_columns: bool, families: Iterable[type], version: int) -> None:
        self._version = version
        self._by_columns = by_columns
        self._kinds: dict[str, Any] = FAMILIES | {_USER + kind.__name__: kind for kind in families}

    def _read_arguments(self, table: Table) -> Table:
        arguments = _with_levels(table)
        return migrate_formula(arguments) if self._version == 1 else arguments

    def _rows(self, matrix: Any, where: str) -> Any:
        return as_floats(matrix, where, 2).T if self._by_columns and isinstance(matrix, list) else matrix

    def structure(self, table: Any, where: str, states: list[Any] | None) -> Any:
        """Anything else is returned as it is."""
        if not (isinstance(table, dict) and isinstance(title := table.get("structure"), str)):
            return table
        if (kind := {name.lower(): kind for name, kind in STRUCTURES.items()}.get(title.lower())) is None:
            raise ModelError(f"Unknown structure {title!r:.60} in {where}. They are {format_list(STRUCTURES)}.")
        known = list(inspect.signature(kind).parameters)
        _check_keys(table, ["structure", *known, *["marks"] * ("exact" in known)], where)
        given = self._read_arguments({key: value for key, value in table.items() if key not in ("structure", "marks")})
        given |= {key: self.moves(given[key], states) for key in ("transition", "rates", "allowed") if key in given}
        if isinstance(given.get("durations"), dict):
            given["durations"] = self.family(given["durations"], f"{where}.durations")
        elif "durations" in given:
            given["durations"] = self._rows(given["durations"], f"{where}.durations")
        if isinstance(given.get("exact"), list):
            exact, marks = _names(given["exact"], "exact") or [], _names(table.get("marks"), "marks")
            given["exact"] = exact if marks is None else dict(zip(exact, marks, strict=True))
        if self._by_columns and "coefficients" in given:
            raise ModelError(
                f"{where}.coefficients is indexed from, to, term. Write this model with matrices = 'rows'."
            )
        return kind(**given)

    def moves(self, given: Any, states: list[Any] | None) -> Any:
        if not (isinstance(given, dict) and any(isinstance(row, list) for row in given.values())):
            return self._rows(given, "transition")
        _check_keys(given, _MOVES, "a transition that lists its moves", _MOVES)
        source, target, values = (as_floats(given[key], f"transition.{key}", 1) for key in _MOVES)
        size, ends = len(states or ()), np.append(source, target)
        if not (len(source) == len(target) == len(values) and np.isin(ends, np.arange(size)).all()):
            raise ModelError("transition.from and .to must give, for each probability, positions in states from 0.")
        keys, order = np.unique(source * size + target, return_index=True)
        if len(keys) < len(values):
            raise ModelError("transition lists a move twice. Give each pair of from and to once.")
        return Matrix(size, *np.divmod(keys.astype(np.int64), size), values[order])

    def _kind(self, table: Any, where: str) -> Any:
        if not isinstance(table, dict) or not isinstance(title := table.get("family"), str):
            _check_keys(table if isinstance(table, dict) and len(table) == 1 else {}, ["family"], where)
            keys = f" It has {format_list(table)}." if isinstance(table, dict) else ""
            raise ModelError(f'{where} must be a table with the key "family", such as family = "Gaussian".{keys}')
        if title.startswith(_USER) and title not in self._kinds:
            name = title.removeprefix(_USER)
            raise ModelError(
                f"{where} is {name!r:.60}, a family that is not built in. A model file runs no code, so import "
                "the class and pass it in Python: markova.load(path, families=[...])."
            )
        by_letters = {name.lower(): kind for name, kind in self._kinds.items()}
        if (kind := self._kinds.get(title) or by_letters.get(title.lower())) is None:
            raise ModelError(
                f"Unknown family {title!r:.60} in {where}. The families are {format_list(self._kinds, 30)}."
                f"{suggest_match('Gaussian' if title.lower() == 'normal' else title, self._kinds)}"
            )
        return kind

    def family(self, table: Any, where: str) -> Any:
        if isinstance(table, list):
            return [self.family(item, f"{where}[{n}]") for n, item in enumerate(table)]
        kind = self._kind(table, where)
        signature = inspect.signature(kind).parameters.values()
        known = [p.name for p in signature if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        known = ["of", *known[1:]] if hasattr(kind, "own") else known
        _check_keys(table, dict.fromkeys(["family", *kind.domains, *known]), where, set(known[:1]) & {"of"})
        given = self._read_arguments(
            {key: value for key, value in table.items() if key not in ("family", "of", "components")}
        )
        for key, value in given.items():
            if key == "symbols":
                given[key] = _names(value, f"{where}.symbols")
            elif self._by_columns and (isinstance(kind.domains.get(key), Simplex) or key == "weights"):
                given[key] = Simplex().check(self._rows(value, f"{where}.{key}"), f"{where}.{key}", "column")
        return kind(*([self.family(table["of"], f"{where}.of")] if "of" in table else []), **given)

    def emission(self, given: Any) -> Any:
        tables = given if isinstance(given, list) else [given]
        if not isinstance(given, list) and not (isinstance(given, dict) and "column" in given):
            return self.family(given, "emission")
        found = {}
        for n, table in enumerate(tables):
            if not isinstance(table, dict) or "column" not in table or _name(table["column"]) in found:
                raise ModelError(f"emission[{n}] must have the key 'column', naming a column of its own.")
            rest = {key: value for key, value in table.items() if key != "column"}
            found[_name(table["column"])] = self.family(rest, f"emission[{n}]")
        return found


def _check_version(document: Any) -> None:
    if not isinstance(document, dict):
        raise ModelError("It is not a model: it must hold keys such as 'states', 'transition' and 'emission'.")
    version = document.get("markova", 1)
    if type(version) not in (int, float) or version % 1 or version < 1:
        raise ModelError(f"The key 'markova' is the format's version, such as {VERSION}, and not {version!r:.40}.")
    if version > VERSION:
        raise ModelError(f"It has format version {version}, and this Markova reads up to {VERSION}. Upgrade Markova.")


def from_document(document: Any, families: Iterable[type] = ()) -> HMM:
    """Only the classes in `families` and the built-in ones are ever called."""
    _check_version(document)
    _check_keys(document, _KEYS + _LAYOUT, "the model", ("transition", "emission"))
    if (matrices := str(document.get("matrices", "rows")).lower()) not in ("rows", "columns"):
        raise ModelError(f"matrices must be 'rows' or 'columns', not {matrices!r:.40}.")
    reader = _Reader(matrices == "columns", families, document.get("markova", 1))
    try:
        states = _names(document.get("states"), "states")
        parts = read_parts(
            states=states,
            transition=reader.moves(reader.structure(document["transition"], "transition", states), states),
            initial=reader.structure(document.get("initial"), "initial", states),
            emission=reader.emission(document["emission"]),
            final=_names(document.get("final"), "final"),
            columns=_name(document.get("columns")),
            by=matrices[:-1],
            **{key: document.get(key) for key in ("state0", "stop")},
        )
        layout = {key: _name(document[key]) for key in _LAYOUT if document.get(key) is not None}
    except MarkovaError:
        raise
    except (TypeError, ValueError, ArithmeticError, AttributeError) as error:
        raise ModelError(f"A value is of the wrong kind ({error!s:.200}). Check it against the format.") from None
    return HMM._of(replace(parts, layout=layout))
