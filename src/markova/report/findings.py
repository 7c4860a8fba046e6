"""What the states are in this data, in words and tables."""

from functools import cached_property

import numpy as np

from markova.arrays import Floats, ratio
from markova.data.paths import Path
from markova.data.sequences import Sequences
from markova.emissions.family import Family
from markova.emissions.von_mises import VonMises
from markova.emissions.zero_inflated import ZeroInflated
from markova.model.description import figure, stay_unit
from markova.plot.subject import Column, Subject
from markova.text import Table

MOST_STATES, MOST_SEGMENTS, _MOST_COLUMNS = 50, 500, 4


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * int(number != 1)}"


def percent(share: float) -> str:
    return f"{share:.0%}" if 0.1 <= share <= 0.99 or share in (0, 1) else f"{100 * share:.{2 if share < 0.1 else 4}g}%"


def _describe_family(family: Family, feature: int) -> list[str] | None:
    """For each state; or None if the family has no mean, as where it depends on covariates."""

    def select_feature(values: Floats) -> Floats:
        table = values.reshape(len(values), -1)
        return table[:MOST_STATES, feature % table.shape[1]]

    if isinstance(family, ZeroInflated) and (inner := _describe_family(family.family, feature)):
        pairs = zip(family.zero, inner, strict=False)
        return [f"is 0 with probability {figure(zero)}, and otherwise {description}" for zero, description in pairs]
    if isinstance(family, VonMises):
        return [f"has a mean direction of {figure(angle)} radians" for angle in select_feature(family.mean)]
    if (means := family.expectation()) is None:
        return None
    descriptions = [f"averages {figure(mean)}" for mean in select_feature(means)]
    for name, phrase in (("sd", "an sd"), ("scale", "a scale")):
        if name in family.parameters():
            pairs = zip(select_feature(family.parameters()[name]), descriptions, strict=True)
            return [f"{description}, with {phrase} of {figure(value)}" for value, description in pairs]
    return descriptions


class Findings:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._model = subject, subject.model
        path = Path(subject.path, 0.0, self._model._parts.states, Sequences(None, subject.sequences.offsets))
        self._owners, self._starts, self._stops, self._states = path.runs()
        self._lengths = self._stops - self._starts
        self._shares = subject.smoothed.mean(axis=0)
        with np.errstate(divide="ignore"):  # with covariates, at the data's mean pace of leaving
            self._stays = 1 / np.atleast_2d(1 / self._model.sojourn_times(subject.covariates)).mean(axis=0)
        self._unit = stay_unit(self._model)

    def _describe_column(self, column: Column) -> list[str]:
        """What a column is like in each state. Any figure that the tables of parameters have too is the model's."""
        if (symbols := column.symbols) is not None:
            rows = column.family.probabilities[:MOST_STATES]
            tops = (
                [f"{symbols[n]} ({percent(row[n])})" for n in np.argsort(-row)[:3] if row[n] > 1e-4] for row in rows
            )
            return [f"{column.name} is most often {', then '.join(top)}" for top in tops]
        if descriptions := _describe_family(column.family, column.feature):
            return [f"{column.name} {description}" for description in descriptions]
        is_observed = column.values == column.values
        weights = self._subject.smoothed[is_observed, :MOST_STATES]
        means = column.values[is_observed] @ ratio(weights, weights.sum(axis=0))
        return [f"{column.name} averages {figure(mean)} in this data" for mean in means]

    @cached_property
    def sentences(self) -> list[tuple[object, str]]:
        """Each state's name, and what there is to say of it."""
        columns = [column for column in self._subject.columns[:_MOST_COLUMNS] if not np.isnan(column.values).all()]
        looks, found = list(map(self._describe_column, columns)), []
        for state, name in enumerate(self._model.states[:MOST_STATES]):
            runs, stay = int((self._states == state).sum()), self._stays[state]
            words = f"covers {percent(self._shares[state])} of the steps, in {counted(runs, 'segment')}."
            words = (
                words
                if runs
                else f"covers {percent(self._shares[state])} of the steps, but is never on the likeliest path."
            )
            if looks and self._shares[state] > 0 and state in self._subject.emitting:
                words += f" In it, {'; '.join(look[state] for look in looks)}."
            words += (
                " It is never left."
                if stay == np.inf
                else f" A stay is expected to last {stay:,.{1 if stay >= 1 else 3}f} {self._unit}."
            )
            found.append((name, words if self._shares[state] > 0 else "does not occur in this data."))
        return found

    def durations(self) -> Table:
        rows = [["state", "expected stay", "segments", "mean", "median", "shortest", "longest"]]
        for state, name in enumerate(self._model.states[:MOST_STATES]):
            own, stay = self._lengths[self._states == state], self._stays[state]
            seen = [figure(float(f(own))) if len(own) else "-" for f in (np.mean, np.median, np.min, np.max)]
            rows.append([str(name), "for good" if stay == np.inf else figure(stay), f"{len(own):,}", *seen])
        return Table(
            f"A stay in each state: the {self._unit} that the model expects, and the steps on the likeliest path", rows
        )

    def segments(self) -> Table:
        """All of them or, if there are many, the longest."""
        sequences, count = self._subject.sequences, len(self._starts)
        chosen = np.sort(np.argsort(-self._lengths, kind="stable")[:MOST_SEGMENTS])
        rows = [["state", *["sequence"] * (sequences.count > 1), "first", "last", "steps", "mean probability"]]
        for n in chosen.tolist():
            offset, state = sequences.offsets[self._owners[n]], self._states[n]
            start, stop = offset + self._starts[n], offset + self._stops[n]
            ends = [f"{self._starts[n] + sequences.skipped + 1:,}", f"{self._stops[n] + sequences.skipped:,}"]
            if (times := sequences.times) is not None:
                ends = [
                    np.datetime_as_string(t, "auto")
                    if times.dtype.kind == "M"
                    else f"{t:.8g}"
                    if times.dtype.kind == "f" and abs(t) < 1e6
                    else str(t)
                    for t in times[[start, stop - 1]]
                ]
            owner = [str(sequences.name(int(self._owners[n])))] * (sequences.count > 1)
            sure = f"{self._subject.smoothed[start:stop, state].mean():.3f}"
            rows.append([str(self._model.states[state]), *owner, *ends, f"{stop - start:,}", sure])
        caption = (
            counted(count, "segment") if count == len(chosen) else f"The {len(chosen)} longest of {count:,} segments"
        )
        return Table(caption + ", with steps counted from 1" * (sequences.times is None), rows)

    def certainty(self) -> str:
        subject = self._subject
        chances = subject.smoothed[np.arange(len(subject.path)), subject.path]
        return (
            f"The likeliest path is expected to have the right state at {percent(chances.mean())} of the steps. "
            f"At {percent((chances < 0.8).mean())} of them its state has a probability under 0.8."
        )
