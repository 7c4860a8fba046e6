"""What a fit may change, and the models that it moves through."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from markova.arrays import Booleans, Floats, Integers, log
from markova.emissions.family import Family
from markova.inference.assembly import Process
from markova.model.parts import Parts
from markova.parameters.rules import Rules


@dataclass(slots=True)
class Models:
    """The values of one or more models of one design, side by side."""

    moves: Floats  # (copies, allowed moves), then each state's stop if there is one
    start: Floats  # (copies, states); unused if the start is stationary
    families: tuple[Family, ...]  # each with every copy's states in turn
    levels: Floats  # (families, copies, states): 1 where a state collapsed and is now kept wide, else 0
    structures: dict[str, Any]  # as `Parts` names them, each with every copy's states in turn

    @property
    def copies(self) -> int:
        return len(self.moves)

    def by_key(self) -> dict[Any, Any]:
        """The families by their numbers, and the structures by their names."""
        return dict(enumerate(self.families)) | self.structures

    def with_parts(self, parts: dict[Any, Any]) -> Models:
        families = tuple(parts[f] for f in range(len(self.families)))
        return Models(self.moves, self.start, families, self.levels, {name: parts[name] for name in self.structures})

    def take(self, copies: Integers | list[int]) -> Models:
        states = (np.array(copies, np.int64)[:, None] * self.start.shape[1] + np.arange(self.start.shape[1])).ravel()
        families = tuple(family.of_states(states) for family in self.families)
        structures = {name: part.of_states(states) for name, part in self.structures.items()}
        return Models(self.moves[copies], self.start[copies], families, self.levels[:, copies], structures)

    def towards(self, other: Models, share: float) -> Models:
        """Part of the way to `other`, in whatever is updated by steps that can overshoot."""

        def between(old: Any, new: Any) -> Any:
            before = old.parameters()
            return new.with_parameters({n: before[n] + share * (v - before[n]) for n, v in new.parameters().items()})

        pairs = zip(self.families, other.families, strict=True)
        families = (between(a, b) if a.formula or not a.sums_exactly else b for a, b in pairs)
        structures = {name: between(part, other.structures[name]) for name, part in self.structures.items()}
        moves = self.moves + share * (other.moves - self.moves)
        return replace(other, moves=moves, families=tuple(families), structures=structures)

    @staticmethod
    def join(many: Sequence[Models]) -> Models:
        def joined(alike: Sequence[Any]) -> Any:
            values = [part.parameters() for part in alike]
            return alike[0].with_parameters({n: np.concatenate([v[n] for v in values]) for n in values[0]})

        families = tuple(map(joined, zip(*(models.families for models in many), strict=True)))
        structures = {name: joined([m.structures[name] for m in many]) for name in many[0].structures}
        moves, start = np.concatenate([m.moves for m in many]), np.concatenate([m.start for m in many])
        return Models(moves, start, families, np.concatenate([m.levels for m in many], axis=1), structures)


@dataclass(slots=True)
class Design:
    """`template` gives the shape of the model, and its zeros are structural."""

    template: Parts
    held_moves: Booleans | None
    held_start: Booleans | None
    rules: tuple[Rules, ...]  # one for each family
    limits: tuple[Any, ...]
    smoothing: float = 0.0
    structure_rules: dict[str, Rules] = field(default_factory=dict)
    rough: bool = False  # whether it is enough to tell good models from bad
    inexact: bool = False  # whether an update sees only a close summary of some family's statistics
    states: int = field(init=False)
    stationary: bool = field(init=False)
    first: Models = field(init=False)  # the template's own values
    move_groups: Integers = field(init=False)  # the state that each of a model's moves leaves

    def __post_init__(self) -> None:
        parts, matrix = self.template, self.template.matrix
        self.states, self.stationary = matrix.size, parts.start is None
        self.move_groups, moves = matrix.source, matrix.values
        if parts.stop is not None:
            self.move_groups, moves = np.append(matrix.source, np.arange(self.states)), np.append(moves, parts.stop)
        start = np.full(self.states, 1 / self.states) if parts.start is None else parts.start
        levels = np.zeros((len(self.rules), 1, self.states))
        self.first = Models(moves[None], start[None], parts.emissions.families, levels, parts.structures)

    @property
    def is_masked(self) -> bool:
        """Whether some move from one state to another is ruled out, or is special."""
        parts = self.template
        if parts.driver is not None:
            return int(parts.driver.structural().sum()) > self.states or len(parts.matrix.values) < self.states**2
        moving = np.count_nonzero(parts.matrix.source != parts.matrix.target)
        return bool(
            moving < self.states * (self.states - 1) if parts.durations else len(parts.matrix.values) < self.states**2
        )

    @property
    def can_overshoot(self) -> bool:
        """Whether an update may lose, and so must be checked."""
        return self.inexact or not self.template.is_plain

    def parts(self, models: Models) -> Parts:
        """The one model in `models`."""
        template, edges = self.template, len(self.template.matrix.values)
        return replace(
            template,
            matrix=template.matrix.with_values(models.moves[0, :edges]),
            stop=None if template.stop is None else models.moves[0, edges:],
            start=None if self.stationary else models.start[0],
            emissions=template.emissions.with_families(models.families),
            **models.structures,
        )

    def process(self, models: Models) -> Process:
        """The stops of several copies are left to the caller, as a chain has one ending."""
        template = self.template
        if models.copies == 1 and (template.moves_first or template.stop is not None):
            return self.parts(models).process()
        start = (
            np.einsum("ci,cij->cj", models.start, self.dense(models.moves)) if template.moves_first else models.start
        )
        moves, ending = (
            models.moves[:, : len(template.matrix.values)],
            None if template.final is None else template.final * 1.0,
        )
        log_start, history = None if self.stationary else log(start), template.emissions.history
        return Process(template.matrix, moves, log_start, ending, history=history, **models.structures)

    def dense(self, moves: Floats) -> Floats:
        """Each copy's transition matrix, as (copies, states, states)."""
        return self.template.matrix.spread(moves[:, : len(self.template.matrix.values)])

    def rules_for(self, family: int, copies: int) -> Rules:
        return self.rules[family].for_copies(copies)

    def holding_widths(self, models: Models) -> Design:
        """The design in which the widths that rest on a limit, in the one model in `models`, are held there."""
        rules = list(self.rules)
        for f, (family, limits) in enumerate(zip(models.families, self.limits, strict=True)):
            wider, narrow = family.floored(limits, models.levels[f, 0], 1.001)
            before, after = family.parameters(), wider.parameters()
            resting = {name: ((after[name] != before[name]).T & narrow).T for name in before}
            held = {name: mask | rules[f].held.get(name, False) for name, mask in resting.items() if mask.any()}
            rules[f] = replace(rules[f], held=rules[f].held | held)
        return replace(self, rules=tuple(rules))
