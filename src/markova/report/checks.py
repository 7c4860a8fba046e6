"""Checks of fit. Each compares the data with what the model forecast one step before."""

from collections.abc import Iterator

import numpy as np

from markova.arrays import Floats
from markova.inference.residuals import autocorrelations
from markova.plot.subject import Column, Subject
from markova.text import Table

_FAR = 3.0  # standard errors
_LEAST = 20  # observations for a verdict
_TAIL = 0.0026998  # the chance that a standard normal is past 3


def _verdict(gap: float, error: float, high: str, low: str) -> str:
    return "as expected" if abs(gap) <= _FAR * error else high if gap > 0 else low


def _of_residuals(name: str, values: Floats, subject: Subject) -> Table:
    seen = values[values == values]
    count, mean, sd, far = len(seen), float(seen.mean()), float(seen.std()), int((np.abs(seen) > 3).sum())
    correlation, pairs = (float(x[0]) for x in autocorrelations(values, subject.sequences.offsets, 1))
    outliers = _verdict(far - count * _TAIL, (count * _TAIL + 0.3) ** 0.5, "too many outliers", "too few outliers")
    memory = _verdict(correlation, max(pairs, 1) ** -0.5, "some persistence is missed", "some alternation is missed")
    rows = [
        ["mean", f"{mean:.3f}", "0", _verdict(mean, count**-0.5, "forecasts run low", "forecasts run high")],
        ["sd", f"{sd:.3f}", "1", _verdict(sd - 1, (2 * count) ** -0.5, "forecasts too narrow", "forecasts too wide")],
        ["beyond 3", f"{far:,}", f"{count * _TAIL:,.1f}", outliers],
        ["correlation with the step before", f"{correlation:.3f}", "0", memory],
    ]
    return Table(f"Pseudo-residuals of {name}", [["check", "found", "if the model is right", "verdict"], *rows])


def _of_pairs(column: Column, subject: Subject) -> Table:
    """How often one common symbol follows another, and how often the model expected it to."""
    symbols, common, values = column.symbols or (), column.commonest(20), column.values
    rows = np.flatnonzero(subject.sequences.has_next()[:-1] & (values[1:] == values[1:]))
    seen, expected = np.zeros((2, len(common), len(common)))
    for n, symbol in enumerate(common):
        after = rows[values[rows] == symbol] + 1
        seen[n] = np.bincount(values[after].astype(int), minlength=len(symbols))[common]
        expected[n] = (
            subject.emissions.weights_for(column.family, subject.predicted[after]).sum(axis=0)
            @ column.family.probabilities[:, common]
        )
    errors = np.sqrt(expected + 1) * (1 + 0.1 * np.log(expected.size))  # wider, as these are the worst of many
    table = [["pair", "found", "if the model is right", "verdict"]]
    for worst in np.argsort(-np.abs(seen - expected) / errors, axis=None)[:5]:
        at = first, second = divmod(int(worst), len(common))
        verdict = _verdict(seen[at] - expected[at], errors[at], "too common", "too rare")
        pair = f"{symbols[common[first]]}, then {symbols[common[second]]}"
        table.append([pair, f"{seen[at]:,.0f}", f"{expected[at]:,.1f}", verdict])
    return Table(f"The pairs of {column.name} that the model forecasts worst", table)


def checks(subject: Subject, columns: list[Column]) -> Iterator[tuple[Column, Table]]:
    for column in columns:
        if np.count_nonzero(column.values == column.values) >= _LEAST:
            if column.family.has_cdf:
                yield column, _of_residuals(column.name, subject.residuals[column.name], subject)
            elif column.symbols is not None:
                yield column, _of_pairs(column, subject)
