"""The M-step."""

from dataclasses import replace
from typing import Any

import numpy as np

from markova.arrays import Booleans, Floats, Integers
from markova.emissions.family import Family
from markova.inference.assembly import stacked
from markova.learning.ascent import climb
from markova.learning.coordinates import Coordinates, family_blocks, move_block
from markova.learning.design import Design, Models
from markova.learning.evaluation import Evaluation, move_gradient
from markova.parameters.rules import Rules, apportion
from markova.transitions.long_run import log_long_run


def shared_out(counts: Floats, groups: Integers, states: int, current: Floats, held: Booleans | None) -> Floats:
    """`apportion` for each copy."""
    if (copies := len(counts)) == 1:
        return apportion(counts[0], groups, current[0], held)[None]
    masks = None if held is None else np.tile(held, copies)
    return apportion(counts.ravel(), stacked(groups, states, copies), current.ravel(), masks).reshape(counts.shape)


def _stationary_moves(design: Design, evaluation: Evaluation, guess: Floats) -> Floats:
    """With a stationary start the transitions also explain the first state, and there is no closed form."""
    matrix, moves, first = design.template.matrix, evaluation.move_counts[0], evaluation.start_counts[0]

    def worth(values: Floats) -> tuple[float, Floats]:
        log_start = log_long_run(matrix.with_values(values[0]), first / first.sum())
        with np.errstate(divide="ignore"):
            value = moves[moves > 0] @ np.log(values[0, moves > 0]) + first[first > 0] @ log_start[first > 0]
        return value, move_gradient(design, values, np.exp(log_start)[None], evaluation)

    base, start = max(
        ((worth(values)[0], values) for values in (guess, evaluation.models.moves)), key=lambda pair: pair[0]
    )
    block = move_block(design, start, evaluation.visits[0])

    def objective(z: Floats) -> tuple[float, Floats]:
        value, gradient = worth(block.at(z))
        return value, block.pull(z, gradient)

    return block.at(climb(objective, block.size, base))


def _best_family(candidates: list[Family], statistics: Any, rules: Rules, visits: Floats) -> Family:
    """The numerical update, for a family or constraints with no closed form."""

    def worth(family: Family) -> float:
        return float(np.sum(family.expected_log_density(statistics) + family.log_priors()))

    start = max(candidates, key=worth)
    coordinates = Coordinates(family_blocks(start, rules, visits))

    def objective(z: Floats) -> tuple[float, Floats]:
        family = start.with_parameters(coordinates.at(z))
        return worth(family), coordinates.pull(z, family.gradient(statistics))

    return start.with_parameters(coordinates.at(climb(objective, coordinates.size, worth(start))))


def kept_wide(design: Design, models: Models) -> Models:
    """Apply the limits on width. A state that has just collapsed goes up a level, and is widened at once."""
    families, levels = [], models.levels
    for f, (family, limits, rules) in enumerate(zip(models.families, design.limits, design.rules, strict=True)):
        floored, narrow = family.floored(limits, levels[f].ravel())
        if np.count_nonzero(narrow):
            narrow = narrow.reshape(models.copies, -1)
            levels = levels.copy()
            levels[f] = np.maximum(levels[f], narrow)
            floored = family.floored(limits, levels[f].ravel())[0]
        if floored is not family and rules.held:  # a width that the user fixed is theirs to choose
            mine, theirs, holder = floored.parameters(), family.parameters(), design.rules_for(f, models.copies)
            floored = family.with_parameters({name: holder.hold(name, mine[name], theirs[name]) for name in mine})
            same = [(v == theirs[n]).reshape(levels[f].size, -1).all(axis=1) for n, v in floored.parameters().items()]
            levels[f] = np.where(np.all(same, axis=0).reshape(levels[f].shape), models.levels[f], levels[f])
        families.append(floored)
    return Models(models.moves, models.start, tuple(families), levels, models.structures)


def update(design: Design, evaluation: Evaluation, *, exact: bool) -> Models:
    """The next models. Unless `exact`, a part with no closed form takes a quick guess, which may not be a gain."""
    models, states = evaluation.models, design.states
    counts = evaluation.move_counts
    if design.stationary:
        counts = np.maximum(evaluation.move_gradient(design), counts / 2)
    moves, start = shared_out(counts, design.move_groups, states, models.moves, design.held_moves), models.start
    if not design.stationary:
        start = shared_out(evaluation.start_counts, np.zeros(states, np.int64), 1, start, design.held_start)
    elif exact and not design.template.structures:
        moves = _stationary_moves(design, evaluation, moves)
    families = tuple(
        family.update(statistics, design.rules_for(f, models.copies))
        for f, (family, statistics) in enumerate(zip(models.families, evaluation.statistics, strict=True))
    )
    structures = {}
    for name, old in models.structures.items():
        statistics, rules = (
            evaluation.structure_statistics[name],
            design.structure_rules[name].for_copies(models.copies),
        )
        structures[name] = new = old.update(statistics, rules)
        if exact and not new.updates_exactly(rules):
            structures[name] = _best_family([new, old], statistics, rules, statistics.weights.sum(axis=0))
    updated = kept_wide(design, Models(moves, start, families, models.levels, structures))
    if not exact or all(family.updates_exactly(rules) for family, rules in zip(families, design.rules, strict=True)):
        return updated
    held = design.holding_widths(updated)
    refined = (
        new if new.updates_exactly(rules) else _best_family([new, old], statistics, tight, evaluation.visits[0])
        for new, old, statistics, rules, tight in zip(
            updated.families, models.families, evaluation.statistics, design.rules, held.rules, strict=True
        )
    )
    return kept_wide(design, replace(updated, families=tuple(refined)))
