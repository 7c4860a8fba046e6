"""Starting values and constraints for a model's structures: its driver, its opening and its durations."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from markova.arrays import Floats
from markova.emissions.statistics import Weighted
from markova.learning.constraints import held_family
from markova.learning.training import Training
from markova.model.parts import PREFIXES, Parts
from markova.parameters.domains import NonNegative, Real
from markova.parameters.rules import Rules
from markova.transitions.ages import never_left
from markova.transitions.driven import Driven


def started(
    parts: Parts, training: Training, matrices: Floats, rules: Mapping[str, Rules], rng: np.random.Generator | None
) -> dict[str, Any]:
    """Structures that behave about as these transition matrices do, which are (copies, states, states)."""
    copies, states = matrices.shape[:2]
    found: dict[str, Any] = {}
    if parts.driver and training.context.moves:
        found["driver"] = parts.driver.started(matrices, training.context.moves, rng)
    if parts.opening and training.context.starts:
        found["opening"] = parts.opening.started(np.ones((copies, 1, states)), training.context.starts, None)
    if durations := parts.durations:
        staying = np.clip(np.diagonal(matrices, axis1=1, axis2=2).ravel(), 0.1, 0.99)
        points = np.arange(len(getattr(durations, "symbols", range(600))), dtype=float)
        weights, is_table = staying ** points[:, None], hasattr(durations, "symbols")
        like = durations.with_parameters(dict.fromkeys(durations.domains, weights.T if is_table else staying))
        weights = weights + 1e-3 * is_table
        found["durations"] = like.update(Weighted(points, weights), Rules(shared=durations.shared, copies=copies))
    return {name: _keeping(new, parts.structures[name], rules.get(name), copies) for name, new in found.items()}


def _keeping(new: Any, old: Any, rules: Rules | None, copies: int) -> Any:
    """`new`, with the entries that are held taken from `old`."""
    if rules is None:
        return new
    before, holder = old.of_states(np.tile(np.arange(old.n_states), copies)).parameters(), rules.for_copies(copies)
    values = {name: holder.hold(name, v, before[name]) for name, v in new.parameters().items()}
    if "probabilities" in values:
        values["probabilities"] = holder.proportions("probabilities", new.probabilities, before["probabilities"])
    return _consistent(new.with_parameters(values), copies)


def _consistent(part: Any, copies: int) -> Any:
    """A step of nothing brings a rate matrix's diagonal into line."""
    return part.stepped(0 * part.blocked(part.parameters(), copies)) if isinstance(part, Driven) else part


def with_given(fresh: Mapping[str, Any], first: Mapping[str, Any], given: Iterable[str], copies: int) -> dict[str, Any]:
    """Every copy keeps the values that the user gave."""
    return {
        key: part.with_parameters(
            {n: np.concatenate([v] * copies) for n, v in first[key].parameters().items() if PREFIXES[key] + n in given}
        )
        for key, part in fresh.items()
    }


def given_names(parts: Parts) -> set[str]:
    return {PREFIXES[key] + name for key, part in parts.structures.items() for name in part.parameters()}


def ready(parts: Parts, training: Training) -> Parts:
    """With each formula framed by the rows that use it, and a value for every parameter."""
    context, first = training.context, np.isin(np.arange(training.rows), training.offsets)
    changes: dict[str, Any] = {}
    if parts.driver and context.moves:
        used = np.bincount(context.moves.into[~first], minlength=len(context.moves.points)) > 0
        changes["driver"] = parts.driver.framed(context.moves.points[used], "the transitions")
    if parts.opening and context.starts:
        changes["opening"] = parts.opening.framed(context.starts.points[context.starts.into[first]], "the start")
    parts, states = replace(parts, **changes), len(parts.states)
    sticky = (0.8 * np.eye(states) + 0.2 / states)[None]
    fresh = started(parts, training, sticky, {}, None)
    return replace(parts, **with_given(fresh, parts.structures, given_names(parts), 1))


def held(parts: Parts, fixed: dict[str, Floats]) -> tuple[Parts, dict[str, Rules]]:
    changes: dict[str, Any] = {}
    rules = {}
    for key, part in parts.structures.items():
        if not isinstance(part, Driven):
            changes[key], rules[key] = held_family(PREFIXES[key], part, fixed, never_left(parts.matrix))
            continue
        values, masks = part.parameters(), part.held()
        for name, mask in masks.items():
            wanted = fixed.get(label := PREFIXES[key] + name, np.nan)
            chosen = ~np.isnan(wanted) & ~mask
            if chosen.any():
                scalar = NonNegative() if name == "rates" else Real()
                values[name] = np.where(
                    chosen, scalar.check(np.where(chosen, wanted, 0.0), f"fixed {label}"), values[name]
                )
            masks[name] = mask | chosen
        changes[key], rules[key] = _consistent(part.with_parameters(values), 1), Rules(masks)
    return replace(parts, **changes) if changes else parts, rules
