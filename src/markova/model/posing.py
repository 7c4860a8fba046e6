"""From a model and its data to a `Problem`: which rows the chain covers, and what drives it there."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Booleans, Floats, Integers
from markova.data.rows import DetachedSequences, Rows
from markova.data.sequences import Sequences
from markova.emissions.sample import Sample
from markova.inference.assembly import Assembly, Context
from markova.inference.expectation import expectations
from markova.inference.filtering import as_logs, filtered, log_likelihoods
from markova.inference.problem import Problem, Stretch
from markova.kernels.terms import Table, Term
from markova.model.parts import Parts


class Encoded(NamedTuple):
    samples: list[Sample]
    context: Context
    offsets: Integers


def rows_of(parts: Parts, sequences: Sequences) -> Rows:
    rows = Rows.of(sequences, parts.covariates)
    rows.observed = parts.emissions.raw(sequences)
    return rows


def drivers_of(parts: Parts, rows: Rows, observed: Booleans, *, opens: bool = True) -> Context:
    driver, opening = parts.driver, parts.opening if opens else None
    moves = driver.drivers(rows, observed, opens=opens and parts.start is None) if driver else None
    return Context(moves, opening.drivers(rows, observed, opens=True) if opening else None)


def encode(parts: Parts, rows: Rows, start: int, seen: int, *, opens: bool = True) -> Encoded:
    """The chain covers each sequence from step `start`, and emits from step `seen`."""
    kept: Any = rows.steps >= start if start else slice(None)
    unmarked, marks = parts.emissions.unmarked(rows)
    covered = rows.where(kept) if start else rows
    context = drivers_of(parts, covered, covered.is_observed, opens=opens) if parts.structures else Context()
    samples = parts.emissions.encode_rows(unmarked, start, seen)
    return Encoded(samples, context if marks is None else replace(context, marks=marks[kept]), covered.offsets)


def deep_enough(assembly: Assembly, terms: list[Term]) -> Assembly:
    """The chain in which no stay that this data makes likely is cut short."""
    while assembly.may_overflow and (deeper := assembly.deeper(expectations(assembly.chain, terms, assembly.offsets))):
        assembly = deeper
    return assembly


def pose_rows(
    parts: Parts,
    rows: Rows,
    sequences: Sequences,
    *,
    ends: bool = True,
    paths: bool = False,
    carried: Floats | None = None,
    stretch: Stretch | None = None,
) -> Problem:
    """With `paths`, each path of the reported states is one path of the chain.

    `carried` has the logs of the inner filtered probabilities at the first row after the lags, for one sequence.
    """
    emissions, process = parts.emissions, parts.process(ends=ends)
    lags, history = emissions.lags, emissions.history
    start, seen = (
        (lags, lags + 1) if carried is not None else (lags, lags + history) if paths else (lags - history, lags)
    )
    opens = carried is None and (stretch is None or stretch.opens)
    samples, context, offsets = encode(parts, rows, start, seen, opens=opens)
    terms = emissions.terms(samples) + emissions.marking(context.marks, len(parts.states))
    if paths and history:
        process = replace(process, log_start=np.zeros((1, len(parts.states))), opening=None)
    chain = deep_enough(Assembly(process, context, offsets, paths, carried=carried), terms).chain
    problem = Problem(chain, terms, sequences.after_first(start), lags - start, samples, stretch)
    if paths and history and (stretch is None or stretch.opens):
        problem.terms.append(_opening_rows(parts, rows, problem))
    return problem


def pose(
    parts: Parts, sequences: Sequences, *, ends: bool = True, paths: bool = False, stretch: Stretch | None = None
) -> Problem:
    if not parts.is_plain:
        return pose_rows(parts, rows_of(parts, sequences), sequences, ends=ends, paths=paths, stretch=stretch)
    samples = parts.emissions.encode(sequences)
    chain = parts.chain if ends else parts.endless_chain
    return Problem(chain, parts.emissions.terms(samples), sequences, 0, samples, stretch)


def _opening_rows(parts: Parts, rows: Rows, posed: Problem) -> Term:
    """In the mean form, the first rows depend on states that no path shows. Those are summed out.

    The chain of `posed` starts anywhere and sees nothing in those rows. At the last of them its inner state still
    holds the whole path so far, so one term there can put the true joint probability in place of what it has.
    """
    states, history, offsets = len(parts.states), parts.emissions.history, posed.sequences.offsets
    counts = np.minimum(np.diff(offsets), history)
    early, filled = rows.where(rows.steps < parts.emissions.lags + history), np.flatnonzero(counts)
    true = pose_rows(parts, early, DetachedSequences.of(early), ends=False)
    logs = (
        as_logs(filtered(true, inner=True))[true.sequences.offsets[filled + 1] - 1]
        + log_likelihoods(true)[filled, None]
    )
    table, codes = np.zeros((len(filled) + 1, logs.shape[1])), np.full(offsets[-1], len(filled))
    codes[offsets[filled] + counts[filled] - 1] = np.arange(len(filled))
    for count in np.unique(counts[filled]).tolist():
        own = np.flatnonzero(counts[filled] == count)
        joint, paths = (
            np.logaddexp.reduce(logs[own].reshape(len(own), -1, states**count), axis=1),
            np.arange(states**count),
        )
        for step in range(1, count):  # a path's first state is its highest digit
            source, target = paths // states ** (count - step), paths // states ** (count - step - 1)
            moves = posed.chain.log_of(offsets[filled[own]] + step - 1, source[:, None], target[:, None]).T
            joint = joint - np.where(moves > -np.inf, moves, 0.0)
        table[own, : states**count] = joint
    return Table(table, codes, learnt=False)
