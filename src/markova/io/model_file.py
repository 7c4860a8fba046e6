"""`save` and `load`: the text of a model file, and the limits on it."""

import io
import json
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from markova.errors import MarkovaError, ModelError
from markova.io.atomic import FileName, replacing
from markova.io.schema import Table, from_document, to_document
from markova.model.hmm import HMM

MOST_BYTES = {"JSON": 2**28, "TOML": 2**22}
MOST_DEPTH = 32
MOST_LISTS = 2_000_000

_TEXT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+(?:"{3,5})?|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'''(?:[^']++|'(?!''))*+(?:'{3,5})?|'[^'\n]*+'?|#[^\n]*+",
    re.DOTALL,
)
_DOTTED = re.compile(rf"\.(?:[^.,=\n]*+\.){{{MOST_DEPTH}}}")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def _syntax(path: FileName) -> str:
    return "TOML" if Path(path).suffix.lower() == ".toml" else "JSON"


def _check_size(size: int, syntax: str) -> None:
    if size > MOST_BYTES[syntax]:
        remedy = "Use JSON for a large model." if syntax == "TOML" else "Check that it is the model, and not the data."
        raise ModelError(f"It is past the limit of {MOST_BYTES[syntax] >> 20} MB for a model in {syntax}. {remedy}")


def _check_nesting(text: str, syntax: str) -> None:
    """Count brackets before a parser builds anything from them."""
    bare = _TEXT.sub("", text)
    brackets = np.frombuffer(bare.encode().translate(None, _NOT_BRACKETS)[: 2 * MOST_LISTS + 1], np.uint8)
    depths = np.cumsum(np.where(np.isin(brackets, list(b"[{")), 1, -1))
    if depths.max(initial=0) > MOST_DEPTH or (syntax == "TOML" and _DOTTED.search(bare)):
        raise ModelError(f"It is nested past the limit of {MOST_DEPTH} levels, which no model needs.")
    if len(brackets) > 2 * MOST_LISTS:
        raise ModelError(f"It is past the limit of {MOST_LISTS:,} lists and tables.")


def _once_each(pairs: list[tuple[str, Any]]) -> Table:
    table: Table = {}
    for key, value in pairs:
        if key in table:
            raise ModelError(f"The key {key!r:.60} is given twice. Keep one.")
        table[key] = value
    return table


def _parse(content: bytes, syntax: str) -> Any:
    _check_size(len(content), syntax)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
        if not text.strip():
            raise ValueError("it is empty")
        _check_nesting(text, syntax)
        return tomllib.loads(text) if syntax == "TOML" else json.loads(text, object_pairs_hook=_once_each)
    except MarkovaError:
        raise
    except UnicodeError as error:
        raise ModelError(f"It is not UTF-8 text ({error}). Save it as UTF-8.") from None
    except ValueError as error:
        other = " A model in TOML needs a name that ends in .toml." * (syntax == "JSON" and "line 1 " in str(error))
        raise ModelError(f"It is cut off, or is not valid {syntax}: {error}.{other}") from None


def _json(value: Any, indent: str = "") -> str:
    """A key or a row of numbers on each line."""
    inner = indent + "  "
    if isinstance(value, dict):
        lines, ends = [f"{json.dumps(key)}: {_json(item, inner)}" for key, item in value.items()], "{}"
    elif isinstance(value, list) and value and isinstance(value[0], list | dict):
        lines, ends = [_json(item, inner) for item in value], "[]"
    else:
        return json.dumps(value, allow_nan=False, ensure_ascii=False)
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{ends[1]}"


def to_text(model: HMM, syntax: str = "JSON") -> bytes:
    """The file's content. It is read back first, so that nothing is saved that would not load as the same model."""
    import tomli_w

    document = to_document(model)
    content = (tomli_w.dumps(document) if syntax == "TOML" else _json(document) + "\n").encode(
        errors="backslashreplace"
    )
    kinds = {type(part) for family in model._parts.emissions.families for part in family.members()}
    try:
        again = from_text(content, kinds, syntax)
        if again.states != model.states or not _alike(again._parts.emissions, model._parts.emissions):
            raise ModelError("A name or a setting comes back changed.")
    except MarkovaError as error:
        raise ModelError(
            f"This model would not load again, so it was not saved. {error} "
            "A family of your own must return its constructor's other arguments from options()."
        ) from None
    return content


def _alike(loaded: Any, saved: Any) -> bool:
    """Whether two sets of families have the same columns and symbols, and any of a user's own the same attributes."""
    pairs = zip(*([part for f in side.families for part in f.members()] for side in (loaded, saved)), strict=True)
    return loaded.keys == saved.keys and all(
        getattr(new, "symbols", None) == getattr(old, "symbols", None)
        and all(
            np.array_equal(value, getattr(new, key, ()))
            for key, value in old.__getstate__().items()
            if isinstance(value, int | float | str | np.ndarray) and key != "form" and not key.startswith("_")
        )
        for new, old in pairs
    )


def from_text(content: bytes, families: Iterable[type] = (), syntax: str = "JSON") -> HMM:
    return from_document(_parse(content, syntax), families)


def save(model: HMM, path: FileName) -> None:
    """Write the model as JSON, or as TOML if the name ends in .toml. A failed write leaves any old file whole."""
    if not isinstance(model, HMM):
        raise ModelError(f"save takes a model and then a path, as in save(fit.model, 'm.json'), not {model!r:.60}.")
    content = to_text(model, _syntax(path))
    with replacing(path) as file:
        file.write(content)


def load(path: FileName, *, families: Iterable[type] = ()) -> HMM:
    """Read a model file. No code in it is run: the classes of your own families must be given in `families`."""
    syntax = _syntax(path)
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            _check_size(size, syntax)
            content = file.read((size or MOST_BYTES[syntax]) + 1)  # a pipe has no size
        return from_text(content, families, syntax)
    except MarkovaError as error:
        raise ModelError(
            f"Cannot load the model {os.fspath(path)}. {error}", argument="path", value=os.fspath(path)
        ) from None
