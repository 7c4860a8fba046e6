"""Turn the arguments of `fit` into checked data and a design."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from markova.arrays import Integers
from markova.data.inputs import read_sequences
from markova.data.paths import read_states as read_labels
from markova.data.rows import Rows
from markova.data.sequences import Sequences
from markova.emissions.columns import Emissions
from markova.emissions.family import Family
from markova.errors import DataError, MarkovaError
from markova.learning import structures
from markova.learning.chunked import Data
from markova.learning.constraints import held_chain, held_family, read_fixed
from markova.learning.design import Design
from markova.learning.request import (
    Request,
    check_states_are_not_lengths,
    starting_distribution,
    starting_moves,
    state_names,
)
from markova.learning.training import Training, encoded, read_weights
from markova.model.hmm import HMM
from markova.model.parts import Parts, check_combination, fitted_to, marks_of, read_final
from markova.transitions.driven import Driven
from markova.transitions.structures import read_transition
from markova.validation import require_number


@dataclass(slots=True)
class Setup:
    design: Design
    training: Data
    sequences: Sequences
    given: frozenset[str]  # the parameters whose starting values the user gave
    interchangeable: bool  # whether nothing tells one state from another
    families_given: bool  # whether every parameter of every family has a starting value


def _taught(
    request: Request, sequences: Sequences, labels: Any, is_single: Callable[[int], bool]
) -> tuple[Parts, Rows, set[str]]:
    """The shape of the model, with all that the data settles; its rows; and the parameters that have values."""
    transition, opening, rows = request.starting("transition"), request.opening, Rows.of(sequences, request.covariates)
    emissions = request.emissions.for_data(sequences)
    names, rows.observed = state_names(request, emissions, labels), emissions.raw(sequences, request.sentinels)
    start = emissions.lags - emissions.history
    if (opening or isinstance(transition, Driven)) and rows.count:
        covered = rows.where(rows.steps >= start) if start else rows
        transition, opening = (
            part.taught(covered) if isinstance(part, Driven) else part for part in (transition, opening)
        )
    matrix, driver, durations = (None, None, None) if transition is None else read_transition(transition, names)
    matrix, stop, moves_given = starting_moves(request, matrix, names)
    if (marks := marks_of(driver, names)) != emissions.marks:
        emissions = replace(emissions, marks=marks)
    found = zip(emissions.families, emissions.unmarked(rows)[0].observed, strict=True)
    emissions = fitted_to(emissions.with_families([f.prepared(x).taught(rows, start) for f, x in found]), names)
    opening = opening and opening.bound(names)
    first, moves_first, start_given = starting_distribution(request, names, matrix, is_single(start))
    final = read_final(request.starting("final"), names)
    parts = Parts(
        names,
        matrix,
        emissions,
        first,
        moves_first,
        stop,
        final,
        sequences.keys.to_layout(),
        driver,
        opening,
        durations,
    )
    check_combination(parts)
    given = set(emissions.parameters()) | structures.given_names(parts)
    if moves_given and driver is None and getattr(transition, "transition", ()) is not None:
        given |= {"transition", "stop"}
    if start_given:
        given.add("state0" if moves_first else "initial")
    return parts, rows, given


def _read_data(
    data: Any, request: Request, labels: Any, weights: Any, where: dict[str, Any], single: bool | None, borrows: bool
) -> tuple[Parts, Training, Sequences, set[str]]:
    sequences = read_sequences(data, request.emissions.get_observation_spec(), **where, remembered=request.remembered)
    if sequences.count == 1 and where.get("lengths") is None and labels is None:
        check_states_are_not_lengths(request.states, sequences.rows)
    if isinstance(labels, str) and sequences.frame is not None:
        labels = sequences.get_extra_column(labels, "symbols", "labels")
    elif labels is not None:
        labels = read_labels(labels, sequences, "labels")
    sequence_weights, offsets = read_weights(weights, sequences), sequences.offsets

    def used(start: int) -> Integers:
        weighs = True if sequence_weights is None else sequence_weights > 0
        return np.flatnonzero((np.diff(offsets) > start) & weighs)

    def is_single(start: int) -> bool:
        return request.start is None and len(used(start)) == 1 if single is None else single

    parts, rows, given = _taught(request, sequences, labels, is_single)
    training = encoded(parts, sequences, labels, sequence_weights, rows=rows, borrows=borrows)
    for number, (state, value) in enumerate(parts.emissions.marks):
        if request.start is None and not np.any(training.context.marks == number):
            raise DataError(
                f"{value!r} is to mark the state {parts.states[state]!r}, but never occurs in the first column of "
                "emission. Correct it, put the column that has it first, or leave that state out."
            )
    sequences = sequences.after_first(start := parts.emissions.lags - parts.emissions.history)
    if sequence_weights is not None and not sequence_weights.all():
        sequences = Sequences(None, training.offsets, names=list(map(sequences.name, used(start).tolist())))
    return parts, training, sequences, given


def _require_support(emissions: Emissions, training: Training, states: int, given: set[str]) -> None:
    """Refuse data that cannot decide the parameters that have no values yet."""
    if not training.observed_steps:
        raise DataError("There is nothing to learn from: the data is empty, all missing, or has no weight.")
    for (prefix, family), sample in zip(emissions.prefixed(), training.samples, strict=True):
        blank = family.missing_parameters() and (
            np.isnan(sample.values).all(axis=0).any()
            if sample.missing and sample.values.ndim > 1
            else sample.missing and not sample.observed_count
        )
        if blank:
            raise DataError(f"A column of {prefix[:-1]} has no observed value to learn from. Leave it out.")
    if given or training.labels is not None:
        return
    # A few symbols can need more states than that, since their order tells states apart. Other values cannot.
    few = all(
        family.get_observation_spec().symbols or family.support.high == getattr(family, "trials", None)
        for family in emissions.families
    )
    for stride in (max(1, training.rows // 2000), 1):
        rows = np.column_stack([sample.values[::stride] for sample in training.samples])
        count = len(np.unique(np.nan_to_num(rows[~np.isnan(rows).all(axis=1)], nan=np.inf), axis=0))
        if count >= (min(states, 2) if few else states) and training.rows >= states:
            return
    raise DataError(
        f"The data has only {count} distinct value{'s' * (count != 1)} in {training.rows} steps, which cannot support "
        f"{states} states. Ask for fewer states, or give more data."
    )


def _with_families(parts: Parts, families: list[Family]) -> Parts:
    emissions = parts.emissions.with_families(families)
    return parts if emissions is parts.emissions else replace(parts, emissions=emissions)


def set_up(
    data: Any,
    request: Request,
    labels: Any,
    weights: Any,
    where: dict[str, Any],
    single: bool | None = None,
    *,
    borrows: bool = False,
) -> Setup:
    """`single` is whether there is one sequence, if `data` is only a sample. For `borrows`, see `encoded`."""
    if not isinstance(request.fixed or (), Iterable):
        raise MarkovaError(f"fixed must be a list of parameters' names, or {{name: values}}, not {request.fixed!r}.")
    smoothing = require_number(request.smoothing, "smoothing")
    if not 0 <= smoothing < np.inf:
        raise MarkovaError(f"smoothing is a count to add, so it must be 0 or more, not {smoothing}.")
    parts, training, sequences, given = _read_data(data, request, labels, weights, where, single, borrows)
    emissions, states = parts.emissions, len(parts.states)
    if smoothing and (parts.driver or parts.opening):
        raise MarkovaError("smoothing adds to counts of moves, and a Logit or ContinuousTime has none. Leave it out.")
    _require_support(emissions, training, states - len(emissions.marks), set(emissions.parameters()))
    families: Any = []
    for (prefix, family), sample in zip(emissions.prefixed(), training.samples, strict=True):
        family = family.framed(sample, prefix[:-1])
        families.append(
            family.neutral(sample, states).with_parameters(family.parameters())
            if family.missing_parameters()
            else family
        )
    emissions = (parts := _with_families(parts, families)).emissions
    families_given = given.issuperset(emissions.parameters())
    parts = structures.ready(parts, training) if parts.structures else parts
    if parts.start is None:
        _ = parts.log_initial  # an ambiguous stationary start is refused now

    fixed = read_fixed(request.fixed, HMM._of(parts).parameters(), given) if request.fixed else {}
    parts, held_moves, held_start = held_chain(parts, fixed)
    parts, structure_rules = structures.held(parts, fixed)
    unused, families, rules, limits = ~emissions.emitting(states) if emissions.marks else None, [], [], []
    for (prefix, family), sample in zip(emissions.prefixed(), training.samples, strict=True):
        family, own = held_family(prefix, family, fixed, unused)
        limits.append(family.limits(sample))
        own.spans.update({name: span for name, span in family.spans(limits[-1]).items() if name not in own.held})
        families.append(family)
        rules.append(own)
    parts = _with_families(parts, families)
    design = Design(parts, held_moves, held_start, tuple(rules), tuple(limits), smoothing, structure_rules)
    told = given or fixed or labels is not None or parts.final is not None
    alike = not (told or design.is_masked or any(own.held for own in rules))
    alike = alike and all(family.is_exchangeable for family in families)
    return Setup(design, training, sequences, frozenset(given), alike, families_given)
