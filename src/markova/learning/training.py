"""The data that a fit learns from, checked once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers, log, spans
from markova.data.parameters import as_floats
from markova.data.rows import Rows, find_missing
from markova.data.sequences import Sequences
from markova.emissions.columns import Emissions
from markova.emissions.sample import Sample
from markova.errors import DataError, qualify_locator
from markova.inference.assembly import Context
from markova.inference.problem import Stretch
from markova.kernels.terms import Table, Term
from markova.model.parts import Parts
from markova.model.posing import encode, rows_of

_MOST_REPEATED = 50_000_000


@dataclass
class Training:
    samples: list[Sample]  # one for each family
    offsets: Integers
    labels: Array | None = None  # each row's state, or the number of states where it is unknown
    weights: Floats | None = None  # for each sequence
    context: Context = field(default_factory=Context)
    stretch: Stretch | None = None
    owners: Integers | None = None  # for each sequence, which of several models it is of
    response_counts: Integers | None = None  # see `count_responses`

    @property
    def rows(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    @cached_property
    def observed_steps(self) -> float:
        """The steps with anything observed, each times its sequence's weight."""
        if self.weights is None and not all(sample.missing for sample in self.samples):
            return float(self.rows)
        if self.weights is None and self.context.marks is None and len(self.samples) == 1:
            return float(self.samples[0].observed_count)
        observed = reduce(np.logical_or, [sample.observed for sample in self.samples])
        observed = observed if self.context.marks is None else observed | (self.context.marks >= 0)
        return float(
            np.count_nonzero(observed) if self.weights is None else np.repeat(self.weights, self.lengths) @ observed
        )

    @cached_property
    def row_owners(self) -> Array:
        assert self.owners is not None
        return np.repeat(self.owners, self.lengths)

    def give_back(self) -> None:
        """Copy any arrays that are borrowed. That is quicker after a short fit, since the threads have them cached."""
        self.samples[:] = [sample.own() if sample.can_be_lent else sample for sample in self.samples]

    def is_labelled(self, states: int) -> bool:
        """Whether every row's state is known."""
        return self.labels is not None and bool(self.labels.max(initial=0) < states)

    def known_terms(self, emissions: Emissions, states: int) -> list[Term]:
        """Terms that rule out every state but a row's label or mark."""
        marking = emissions.marking(self.context.marks, states)
        if self.labels is None:
            return marking
        allowed = np.vstack([np.eye(states), np.ones(states)])
        return [*marking, Table(log(allowed), self.labels)]

    def terms(self, emissions: Emissions, states: int) -> list[Term]:
        """Every term of the log density: the families', and the labels'."""
        return emissions.terms(self.samples) + self.known_terms(emissions, states)

    def stretches(self, starts: Integers, stops: Integers) -> Training:
        """These runs of rows, each within one sequence, as sequences of their own."""
        offsets = np.append(0, np.cumsum(stops - starts))
        rows = spans(starts, stops)
        owners = np.minimum(np.searchsorted(self.offsets, starts, "right"), len(self.lengths)) - 1
        return Training(
            [sample.take(rows) for sample in self.samples],
            offsets,
            None if self.labels is None else self.labels[rows],
            None if self.weights is None else self.weights[owners],
            self.context.take(rows),
        )

    def as_repeats(self) -> Training:
        """Each sequence as many times as its weight, rounded up, with that weight shared between them."""
        if self.weights is None:
            return self
        repeats = np.ceil(self.weights)
        if repeats @ self.lengths > max(_MOST_REPEATED, self.rows):
            raise DataError(
                f"As repeats, the weights make over {_MOST_REPEATED:,} steps to simulate. If they only say which "
                "sequences matter more, scale them to average 1."
            )
        shared = replace(self, weights=self.weights / repeats)
        return shared.of_sequences(np.repeat(np.arange(len(repeats)), repeats.astype(np.int64)))

    def of_sequences(self, which: Integers) -> Training:
        which = which[self.lengths[which] > 0]
        return self.stretches(self.offsets[which], self.offsets[which + 1])


def count_responses(parts: Parts, rows: Rows, samples: list[Sample], is_counted: Booleans) -> Integers:
    """For each family, as (families, 3): its values that are present, those that open a sequence, and those it uses."""
    emissions = parts.emissions
    is_covered = rows.steps >= emissions.lags - emissions.history
    counts = []
    for values, sample in zip(emissions.unmarked(rows)[0].observed, samples, strict=True):
        is_present = ~find_missing(values).all(axis=tuple(range(1, values.ndim))) & is_counted
        is_opening = is_present & (rows.steps < emissions.lags)
        counts.append([is_present.sum(), is_opening.sum(), (sample.observed & is_counted[is_covered]).sum()])
    return np.array(counts)


def encoded(
    parts: Parts,
    sequences: Sequences,
    labels: Any,
    weights: Floats | None,
    overlap: tuple[int, int] = (0, 0),
    rows: Rows | None = None,
    borrows: bool = False,
) -> Training:
    """Without the sequences that have no weight. `overlap` has the rows at each end that are another chunk's.

    If it `borrows`, it may share the caller's arrays until `give_back`.
    """
    start = parts.emissions.lags - parts.emissions.history
    rows = rows or rows_of(parts, sequences)
    samples, context, offsets = encode(parts, rows, start, parts.emissions.lags, opens=not overlap[0])
    if labels is not None:
        later = sequences.after_first(start)
        labels = parts.states.encode(
            later.own_rows(labels), qualify_locator(later.locate_row, "", " of the labels")
        ).copy()
    samples = [sample if borrows and sample.can_be_lent else sample.own() for sample in samples]
    training = Training(samples, offsets, labels, weights, context)
    if weights is not None and not weights.all():
        training = training.of_sequences(np.flatnonzero(weights > 0))
    if parts.emissions.lags:
        is_counted = np.ones(rows.count, bool) if weights is None else np.repeat(weights > 0, np.diff(rows.offsets))
        is_counted[: overlap[0]] = is_counted[rows.count - overlap[1] :] = False
        training.response_counts = count_responses(parts, rows, samples, is_counted)
    return training


def in_memory(training: Any, use: str) -> Training:
    if not isinstance(training, Training):
        raise DataError(f"{use} needs all the data in memory, but this was read in chunks. Fit a sample of it instead.")
    return training


def read_weights(weights: Any, sequences: Sequences) -> Floats | None:
    """One weight for each sequence: from a list, from `{sequence: weight}`, or from a column."""
    if weights is None:
        return None
    if hasattr(weights, "to_dict") and sequences.names is not None and set(weights.keys()) >= set(sequences.names):
        weights = weights.to_dict()  # a pandas series by sequence, as groupby gives
    if isinstance(weights, str):
        rows = as_floats(sequences.get_extra_column(weights, "numbers", "weights"), "weights")
        weights = rows[np.minimum(sequences.offsets[:-1], len(rows) - 1)]
        if (varies := (rows != np.repeat(weights, np.diff(sequences.offsets))) & (rows == rows)).any():
            raise DataError(
                f"The weight changes within a sequence at {sequences.locate_row(int(varies.argmax()))}. Give it one."
            )
    elif isinstance(weights, Mapping):
        weights = [weights.get(sequences.name(s), np.nan) for s in range(sequences.count)]
    found = as_floats(weights, "weights")
    if found.shape != (sequences.count,):
        raise DataError(
            f"weights must have one number for each of the {sequences.count} sequences, not shape {found.shape}."
        )
    if (bad := ~((found >= 0) & (found < np.inf))).any():
        sequence = int(bad.argmax())
        raise DataError(f"The weight of sequence {sequences.name(sequence)!r} is {found[sequence]}. Make it 0 or more.")
    return found
