"""A fit in plain text."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from markova.data.sequences import Sequences
from markova.learning.uncertainty import Uncertainty, interval
from markova.model.description import parameter_rows
from markova.model.hmm import HMM

_MOST_ROWS = 100  # of one parameter


def _number(value: float, error: float) -> str:
    """Five digits, or as many as the error needs."""
    digits = 3 + math.ceil(math.log10(abs(value) / error)) if error > 0 and value else 5
    return f"{value:.{min(max(digits, 5), 16)}g}"


def parameter_table(model: HMM, found: Uncertainty | None) -> list[list[str]]:
    rows = [["parameter", "estimate", *(["std. error", "95% interval"] if found else [])]]
    for name, values in model.parameters().items():
        low, high = interval(values, found.errors[name], found.domains[name], 0.95) if found else (values, values)
        for label, index, value in islice(parameter_rows(model, name), _MOST_ROWS):
            error = float(found.errors[name][index]) if found else 0.0
            row = [label, _number(value, error)]
            if found and error > 0:
                row += [f"{error:.3g}", f"{_number(float(low[index]), error)} to {_number(float(high[index]), error)}"]
            elif found:
                row += [
                    "-",
                    "on a boundary" if found.boundary[name][index] else "fixed" if error == 0 else "not determined",
                ]
            rows.append(row)
        if values.size > _MOST_ROWS:
            rows.append([f"... and {values.size - _MOST_ROWS:,} more", *[""] * (len(rows[0]) - 1)])
    return rows


def describe_dropped_rows(model: HMM, response_counts: Any) -> Iterator[str]:
    """A regression with lags cannot use a value that follows a missing one."""
    if response_counts is None:
        return
    for labels, (present, opening, used) in zip(model._parts.emissions.labels(), response_counts.tolist(), strict=True):
        if after_gap := present - opening - used:
            yield (
                f"The fit used {used:,} of the {present:,} rows in which {', '.join(labels)} is present, and dropped "
                f"{present - used:,}: {after_gap:,} whose lags are missing, and {opening:,} at the start of a sequence."
            )


def spacing_note(sequences: Sequences) -> str | None:
    times = sequences.times
    if times is None or times.dtype.kind not in "iufM":
        return None
    gaps = np.diff(times)[sequences.has_next()[:-1]]
    if not len(gaps) or gaps.max() - gaps.min() <= gaps.min() / 10**6:
        return None
    if times.dtype.kind == "M":
        days = gaps / np.timedelta64(1, "D")
        if (
            days.min() >= 28
            and days.max() - days.min() <= 3
            and len(set(np.diff(times.astype("M8[M]"))[sequences.has_next()[:-1]].tolist())) == 1
        ):
            return None  # calendar months, quarters or years
        span = f"{days.min():.6g} to {days.max():.6g} days"
    else:
        span = f"{gaps.min():.6g} to {gaps.max():.6g}"
    return f"The times are unevenly spaced, with gaps of {span}. The chain takes one step a row, whatever the gap."
