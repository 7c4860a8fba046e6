"""The plot of a forecast."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from markova.arrays import Array, Floats
from markova.model.forecast import read_future_rows
from markova.plot import style
from markova.plot.over_time import format_time_axis
from markova.plot.subject import Subject, model_of, pick
from markova.validation import require_integer

_BANDS = (0.95, 0.8, 0.5)
_MAX_LINES = 7
_MAX_MARKED_STEPS = 40


def _draw_fan(ax: Axes, x: Floats, quantiles: Floats) -> tuple[list[Any], list[str]]:
    """`quantiles` has the median and then the ends of each band, as (steps, levels). Return a legend's entries."""
    median, *ends = quantiles.T
    gaps = np.diff(x) if len(x) > 1 else np.ones(1)
    edges = np.concatenate([x[:1] - gaps[0] / 2, (x[1:] + x[:-1]) / 2, x[-1:] + gaps[-1] / 2])
    bands = [
        ax.stairs(high, edges, baseline=low, fill=True, color=style.colour(0), alpha=0.2 + 0.15 * n)
        for n, (low, high) in enumerate(zip(ends[::2], ends[1::2], strict=True))
    ]
    line = ax.stairs(median, edges, baseline=None, color="k")
    ax.use_sticky_edges = False
    return [line, *bands[::-1]], ["median", *(f"{band:.0%}" for band in _BANDS[::-1])]


def _draw_probabilities(ax: Axes, x: Floats, table: Floats, first_style: int = 0) -> list[Any]:
    styles = range(first_style, first_style + table.shape[1])
    looks = (style.dashed(n) | (style.marked(n) if len(x) <= _MAX_MARKED_STEPS else {}) for n in styles)
    lines = [ax.plot(x, column, **look)[0] for column, look in zip(table.T, looks, strict=True)]
    ax.set_ylim(0, None)
    return lines


def _set_up_axis(ax: Axes, future: Any, subject: Subject | None, history_length: int) -> tuple[Floats, Array]:
    """The positions of the steps to come and of the latest ones: their times if all have them, or else a count."""
    past_times = np.empty(0) if subject is None else subject.times
    times = future.times
    if times is not None and times.dtype.kind in "iufM" and past_times is not None:
        times = np.concatenate([past_times[-history_length:], times]) if len(past_times) else times
        x = format_time_axis(ax, times, future.keys)
        return x[-future.rows :], x[: -future.rows]
    ax.set_xlabel("step" if subject is None else "steps after the data")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    past_count = 0 if subject is None else min(history_length, subject.sequences.rows)
    return np.arange(1.0, future.rows + 1), np.arange(1 - past_count, 1)


def forecast(
    model: Any, steps: Any, after: Any = None, *, column: Any = None, ax: Axes | None = None, **where: Any
) -> Axes:
    """A fan of quantiles after the end of the data or, for symbols, the probabilities of the likeliest.

    A state that a value marks, such as death, has a line for its probability.
    """
    model = model_of(model)
    subject = None if after is None else Subject.of(model, after, **where)
    if subject is not None:
        subject.sequences.require_one("A forecast's plot")
    steps = steps if hasattr(steps, "columns") or hasattr(steps, "keys") else require_integer(steps, "steps", minimum=1)
    _, future = read_future_rows(model._parts, steps, None, where.get("sequence"), where.get("time"), "forecast")
    future.require_one("A forecast's plot")
    result = model.forecast(future, subject and subject.given)
    result = result[0] if isinstance(result, list) else result
    emissions = (subject or model._parts).emissions
    features = [(name, part, n) for part, names in enumerate(emissions.labels()) for n, name in enumerate(names)]
    name, part, feature = features[pick([name for name, *_ in features], column)]
    family, ax = emissions.families[part], style.axes(ax)
    x, past_x = _set_up_axis(ax, future, subject, max(40, 3 * future.rows))
    marked_states = [state for state, _ in emissions.marks]
    marked = result.state_probabilities[:, marked_states]
    marked_names = [model.states[state] for state in marked_states]

    def select_column(answer: Any) -> Floats:
        return answer[(emissions.keys or ())[part]] if emissions.named else answer

    if symbols := getattr(family, "symbols", None):
        # A forecast's symbols are conditional on a state that emits them.
        table = np.nan_to_num(select_column(result.symbol_probabilities)) * (1 - marked.sum(axis=1, keepdims=True))
        shown = np.sort(np.argsort(-table.max(axis=0))[:_MAX_LINES])
        lines = _draw_probabilities(ax, x, np.hstack([table[:, shown], marked]))
        style.legend(ax, lines, [*(symbols[n] for n in shown), *marked_names], style.plain(name))
        ax.set_ylabel("probability")
        return ax
    if subject is not None:
        ax.plot(past_x, subject.column(name).values[-len(past_x) :], ".-", color=style.GREY, linewidth=0.8)
    levels = [0.5, *(0.5 + side * band / 2 for band in _BANDS for side in (-1, 1))]
    quantiles = select_column(result.quantile(levels)).reshape(future.rows, -1, len(levels))[:, feature]
    handles, labels = _draw_fan(ax, x, quantiles)
    ax.yaxis.set_major_locator(ticker.MaxNLocator(integer=family.support.whole))
    ax.set_ylabel(style.plain(name) + "".join(f", if not {style.plain(state)}" for state in marked_names))
    if marked_states:
        twin = ax.twinx()
        handles += _draw_probabilities(twin, x, marked, first_style=1)
        labels += [f"P({state})" for state in marked_names]
        twin.set(ylim=(0, 1), ylabel="probability")
        twin.spines["top"].set_visible(False)
    style.legend(ax, handles, labels, offset=0.12 * bool(marked_states))
    return ax
