"""The E-step of a fit: how well each model does, and the statistics that say how it could do better."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Floats, Integers, log, ratio
from markova.data.sequences import Sequences
from markova.inference.assembly import Assembly, Counts, group_sums
from markova.inference.expectation import Expectations, expectations
from markova.inference.filtering import log_likelihoods
from markova.inference.problem import Problem
from markova.kernels.terms import Table, Term
from markova.learning.chunked import ChunkedTraining, Data
from markova.learning.design import Design, Models
from markova.learning.training import Training
from markova.model.posing import deep_enough
from markova.transitions import stationary


@dataclass(slots=True)
class Evaluation:
    """Each array has a row for each copy. The counts include any smoothing."""

    models: Models
    log_likelihood: Floats
    objective: Floats  # the log-likelihood, plus the penalty that smoothing amounts to
    dead_row: int | None
    initial: Floats  # the distribution of the first observation's state
    start_counts: Floats
    move_counts: Floats
    visits: Floats  # the expected steps in each state
    statistics: Sequence[Any] = ()  # for each family
    structure_statistics: dict[str, Any] = field(default_factory=dict)
    _move_gradient: Floats | None = None

    def move_gradient(self, design: Design) -> Floats:
        if self._move_gradient is None:
            self._move_gradient = move_gradient(design, self.models.moves, self.initial, self)
        return self._move_gradient

    def counts(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.initial, self.start_counts, self.move_counts, self.visits

    def bare(self) -> Evaluation:
        """With no statistics, which can be as large as the data."""
        return Evaluation(self.models, self.log_likelihood, self.objective, self.dead_row, *self.counts())

    def statistics_by_key(self) -> dict[Any, Any]:
        return dict(enumerate(self.statistics)) | self.structure_statistics

    def take(self, copy: int) -> Evaluation:
        """One copy's, with no statistics."""
        own = [copy]
        counts: Any = (rows[own] for rows in self.counts())
        return Evaluation(self.models.take(own), self.log_likelihood[own], self.objective[own], self.dead_row, *counts)


def _heaviest(training: Training) -> float:
    return 1.0 if training.weights is None else float(training.weights.max())


def _assembly(design: Design, models: Models, training: Training) -> Assembly:
    return Assembly(
        design.process(models), training.context, training.offsets, rough=design.rough, owners=training.owners
    )


def posed(design: Design, models: Models, training: Training) -> Problem:
    """For one model."""
    terms = training.terms(design.template.emissions.with_families(models.families), design.states)
    chain = deep_enough(_assembly(design, models, training), terms).chain
    return Problem(chain, terms, Sequences(None, training.offsets), stretch=training.stretch)


class _Layout:
    """Which rows each model takes: the sequences that it owns or, if none are owned, a repeat of them all."""

    def __init__(self, copies: int, training: Training) -> None:
        self._copies, self._training, self.heaviest = copies, training, _heaviest(training)
        self._repeats = repeats = copies if training.owners is None else 1
        self.offsets = training.offsets
        self.weights = None if training.weights is None else np.tile(training.weights / self.heaviest, repeats)
        if repeats > 1:
            self.offsets = np.append(0, training.offsets[1:] + training.rows * np.arange(repeats)[:, None])

    def _row_owners(self) -> Integers:
        return self._training.row_owners if self._repeats == 1 else np.arange(self._copies).repeat(self._training.rows)

    def shared(self, term: Term) -> Term:
        return term if self._repeats == 1 else term.repeated(self._repeats)

    def own(self, term: Term) -> Term:
        """From a term that has each model's states in turn."""
        return term if self._copies == 1 else self.shared(term).apart(self._copies, self._row_owners)

    def stopping(self, stops: Floats) -> Term:
        """A chain has one ending, so those of several models are a term at each sequence's last row."""
        goes_on = Sequences(None, self._training.offsets).has_next()
        return self.own(Table(log(np.array([stops.ravel(), np.ones(stops.size)])), goes_on.view(np.uint8)))


def _expect(design: Design, models: Models, training: Training) -> tuple[Expectations, Assembly, list[Any]]:
    assembly, layout, families = (
        _assembly(design, models, training),
        _Layout(models.copies, training),
        list(models.families),
    )
    known = list(map(layout.shared, training.known_terms(design.template.emissions, design.states)))
    if design.template.stop is not None and models.copies > 1:
        known.append(layout.stopping(models.moves[:, -design.states :]))
    while True:
        owned = [list(map(layout.own, f.terms(sample))) for f, sample in zip(families, training.samples, strict=True)]
        terms = [term for own in owned for term in own]
        found = expectations(
            assembly.chain,
            terms + known,
            layout.offsets,
            tallied=terms,
            weights=layout.weights,
            stretch=training.stretch,
        )
        totals = iter(found.totals if layout.heaviest == 1 else [total * layout.heaviest for total in found.totals])
        shares = [[next(totals) for term in own if term.learnt] for own in owned]
        statistics = list(map(lambda f, *rest: f.statistics(*rest), families, training.samples, shares, strict=True))
        again = [family.needs_second_pass(s) for family, s in zip(families, statistics, strict=True)]
        if not (deeper := assembly.deeper(found)) and not any(again):
            return found, assembly, statistics
        assembly, families = deeper or assembly, [new or old for new, old in zip(again, families, strict=True)]


class _Totals(NamedTuple):
    """All that an E-step finds in some data. Each adds up over chunks."""

    log_likelihood: Floats
    dead_row: int | None
    counts: Counts
    statistics: list[Any]


def _totals(design: Design, models: Models, training: Training) -> _Totals:
    found, assembly, statistics = _expect(design, models, training)
    counts = assembly.counts(found, _heaviest(training))
    return _Totals(_weighed(found.logs, models, training), found.dead_row, counts, statistics)


def _small_totals(design: Design, models: Models, training: Training) -> _Totals:
    totals = _totals(design, models, training)
    return totals._replace(
        statistics=[f.summed([s], [1]) for f, s in zip(models.families, totals.statistics, strict=True)]
    )


def _together(models: Models, first: _Totals, second: _Totals) -> _Totals:
    parts = first.counts.parts | second.counts.parts
    for name in first.counts.parts.keys() & second.counts.parts.keys():
        parts[name] = models.structures[name].summed([first.counts.parts[name], second.counts.parts[name]], [1, 1])
    sums = {name: getattr(first.counts, name) + getattr(second.counts, name) for name in Counts._fields[1:-1]}
    counts = first.counts._replace(**sums, parts=parts)
    pairs = zip(models.families, first.statistics, second.statistics, strict=True)
    dead = min((row for row in (first.dead_row, second.dead_row) if row is not None), default=None)
    return _Totals(
        first.log_likelihood + second.log_likelihood, dead, counts, [f.summed(both, [1, 1]) for f, *both in pairs]
    )


def _chunked_totals(design: Design, models: Models, training: ChunkedTraining) -> _Totals:
    each = (
        own if own.dead_row is None else own._replace(dead_row=training.row_of(chunk, own.dead_row))
        for chunk, own in training.each(partial(_small_totals, design, models), goes_back=True)
    )
    return reduce(partial(_together, models), each)


def evaluate(design: Design, models: Models, training: Data) -> Evaluation:
    template = design.template
    log_likelihood, dead_row, (initial, first, last, moves, visits, parts), statistics = (
        _totals(design, models, training)
        if isinstance(training, Training)
        else _chunked_totals(design, models, training)
    )
    source, target = template.matrix.source, template.matrix.target
    if template.moves_first:  # the move before the first observation counts as one more
        before = models.start[:, source] * models.moves * ratio(first, initial)[:, target]
        first, moves = group_sums(before, source, design.states), moves + before
    if template.stop is not None:
        moves = np.hstack([moves, last])

    if design.smoothing:
        moves += design.smoothing * (design.first.moves > 0)
        first += design.smoothing * (design.first.start > 0) * (not design.stationary)
    objective = _objective(design, models, log_likelihood)
    return Evaluation(models, log_likelihood, objective, dead_row, initial, first, moves, visits, statistics, parts)


def _log_likelihood(design: Design, models: Models, training: Data) -> Floats:
    if isinstance(training, Training):
        return _weighed(log_likelihoods(posed(design, models, training)), models, training)
    return np.sum([own for _, own in training.each(partial(_log_likelihood, design, models), goes_back=False)], axis=0)


def rescored(design: Design, models: Models, training: Data, before: Evaluation) -> Evaluation:
    """A last model, which needs only the forward pass. It keeps the statistics that it was made from."""
    found = _log_likelihood(design, models, training)
    counts, sums = before.counts(), (before.statistics, before.structure_statistics)
    return Evaluation(models, found, _objective(design, models, found), before.dead_row, *counts, *sums)


def _weighed(logs: Floats, models: Models, training: Training) -> Floats:
    if training.owners is not None:
        return np.bincount(
            training.owners, logs if training.weights is None else logs * training.weights, models.copies
        )
    if len(logs) == models.copies and training.weights is None:
        return logs
    logs = logs.reshape(models.copies, -1)
    return (logs if training.weights is None else logs * training.weights).sum(axis=1)


def _objective(design: Design, models: Models, log_likelihood: Floats) -> Floats:
    objective = log_likelihood.copy()
    for family in models.families:
        if isinstance(priors := family.log_priors(), np.ndarray):
            objective += priors.reshape(models.copies, -1).sum(axis=1)
    if design.smoothing:
        objective += design.smoothing * log(models.moves[:, design.first.moves[0] > 0]).sum(axis=1)
        if not design.stationary:
            objective += design.smoothing * log(models.start[:, design.first.start[0] > 0]).sum(axis=1)
    return objective


def move_gradient(design: Design, moves: Floats, initial: Floats, evaluation: Evaluation) -> Floats:
    """Each move times the derivative in it. These are its counts, and more if the start depends on it."""
    if not design.stationary or design.template.driver:
        return evaluation.move_counts
    matrix = design.template.matrix
    through_start = stationary.elasticities(design.dense(moves), initial, evaluation.start_counts)
    return evaluation.move_counts + through_start[:, matrix.source, matrix.target]
