"""Read `fixed=`: which entries of which parameters keep their values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from markova.arrays import Booleans, Floats, Integers
from markova.data.parameters import as_floats, check_weights
from markova.emissions.family import Family
from markova.errors import ModelError, format_list, suggest_match
from markova.model.parts import Parts
from markova.parameters.domains import Covariance, Domain, Simplex
from markova.parameters.rules import Rules, apportion


def read_fixed(fixed: Any, values: Mapping[str, Floats], given: set[str]) -> dict[str, Floats]:
    """For each parameter that `fixed` names, the values to hold, with NaN where an entry is free."""
    if not isinstance(fixed, Mapping):
        fixed = dict.fromkeys([fixed] if isinstance(fixed, str) else fixed or (), True)
    found: dict[str, Floats] = {}
    for key, entries in fixed.items():
        names = [name for name in values if name == key or (entries is True and name.startswith(f"{key}."))]
        if not names:
            raise ModelError(
                f"fixed names {key!r}, but the parameters are {format_list(values, 20)}.{suggest_match(key, values)}"
            )
        for name in names:
            if entries is True:
                if name not in given:
                    raise ModelError(f"{name} is fixed, but has no value to keep. Give one, or use start=model.")
                found[name] = np.asarray(values[name])
                continue
            if np.asarray(entries, object).size and isinstance(np.asarray(entries, object).flat[0], bool | np.bool_):
                raise ModelError(
                    f"fixed[{name!r}] takes the values to hold, with None for a free entry. It is not a mask."
                )
            found[name], shape = as_floats(entries, f"fixed[{name!r}]"), np.shape(values[name])
            if found[name].shape != shape:
                raise ModelError(
                    f"fixed[{name!r}] must have shape {shape}, not {found[name].shape}. Use None for a free entry."
                )
    return found


def _with_held_proportions(values: Floats, wanted: Floats, groups: Integers, name: str) -> Floats:
    """Put in the held probabilities, and scale the rest of each group to make up 1. All are flat."""
    held = ~np.isnan(wanted)
    if (wanted[held] == values[held]).all():
        return values
    check_weights(np.where(held, wanted, 0.0), lambda index: f"Entry {index} of fixed[{name!r}]")
    left = 1 - np.bincount(groups, np.where(held, wanted, 0.0))
    room = np.bincount(groups, np.where(held, 0.0, values))
    if (bad := (left < -1e-12) | ((room == 0) & (left > 1e-12))).any():
        row = int(bad.argmax())
        raise ModelError(
            f"The fixed entries in row {row} of {name} sum to {1 - left[row]:.12g}, so that row cannot sum to 1."
        )
    rest = apportion(np.where(held, 0.0, values), groups, values, None) * np.where(left > 1e-12, left, 0.0)[groups]
    return np.where(held, wanted, rest)


def _with_held(domain: Domain, values: Floats, wanted: Floats, name: str, shared: bool) -> tuple[Floats, Booleans]:
    """A family's parameter with its held entries in place, and which those are."""
    if shared:
        some = np.fmax.reduce(wanted, axis=0, keepdims=True)
        if (np.abs(wanted - some) > 0).any():
            raise ModelError(f"{name} is shared between the states, so it cannot be fixed at different values.")
        wanted = np.broadcast_to(some, wanted.shape)
    held = ~np.isnan(wanted)
    if isinstance(domain, Simplex):
        rows = np.repeat(np.arange(len(values)), values.shape[1])
        return _with_held_proportions(values.ravel(), wanted.ravel(), rows, name).reshape(values.shape), held
    if isinstance(domain, Covariance) and (held.any(axis=(1, 2)) != held.all(axis=(1, 2))).any():
        raise ModelError(
            f"Fix all of a state's {name} or none of it. For independent features, use covariance='diagonal'."
        )
    return domain.check(np.where(held, wanted, values), f"fixed {name}"), held


def held_chain(parts: Parts, fixed: dict[str, Floats]) -> tuple[Parts, Booleans | None, Booleans | None]:
    matrix, stop, start, held_moves, held_start = parts.matrix, parts.stop, parts.start, None, None
    if "transition" in fixed or "stop" in fixed:
        square = fixed.get("transition", np.full((matrix.size, matrix.size), np.nan))
        wanted, values, groups = square[matrix.source, matrix.target], matrix.values, matrix.source
        if np.count_nonzero(square > 0) > np.count_nonzero(wanted > 0):
            raise ModelError("fixed gives a probability to a move that transition does not allow. Make them agree.")
        if stop is not None:
            wanted = np.append(wanted, fixed.get("stop", np.full(matrix.size, np.nan)))
            values, groups = np.append(values, stop), np.append(groups, np.arange(matrix.size))
        values, held_moves = _with_held_proportions(values, wanted, groups, "transition"), ~np.isnan(wanted)
        matrix, stop = (
            matrix.with_values(values[: len(matrix.values)]),
            None if stop is None else values[len(matrix.values) :],
        )
    if (name := "state0" if parts.moves_first else "initial") in fixed:
        start = np.exp(parts.log_initial) if start is None else start
        start, held_start = (
            _with_held_proportions(start, fixed[name], np.zeros(len(start), np.int64), name),
            ~np.isnan(fixed[name]),
        )
    held_moves = np.ones(len(matrix.values), bool) if parts.driver else held_moves
    held_start = np.ones(matrix.size, bool) if parts.opening else held_start
    return replace(parts, matrix=matrix, stop=stop, start=start) if fixed else parts, held_moves, held_start


def held_family(prefix: str, family: Family, fixed: dict[str, Floats], unused: Booleans | None) -> tuple[Family, Rules]:
    """The `unused` states have nothing to learn. `fixed` may leave them out."""
    values, held = family.parameters(), {}
    for name, present in values.items():
        domain, shared = family.domains[name], name in family.shared
        if shared and (present != present[0]).any():  # the start must be a model of the kind that is being fitted
            values[name] = present = np.repeat(present.mean(axis=0, keepdims=True), len(present), axis=0)
        if prefix + name in fixed:
            wanted, given = np.full(present.shape, np.nan), fixed[prefix + name]
            wanted[~unused if unused is not None and len(given) < len(wanted) else ...] = given
            values[name], held[name] = _with_held(domain, present, wanted, prefix + name, shared)
        if unused is not None and unused.any() and not shared:
            held[name] = np.broadcast_to(unused, present.T.shape).T | held.get(name, False)
        if isinstance(domain, Simplex) and not values[name].all():
            held[name] = (values[name] == 0) | held.get(name, False)
    return family.with_parameters(values) if fixed or family.shared else family, Rules(held, family.shared)
