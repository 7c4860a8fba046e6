"""Plots that run along the sequence."""

from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from markova.arrays import Array, Floats, Integers, ratio
from markova.data.keys import Keys
from markova.plot import style
from markova.plot.subject import Column, Subject

_BINS = 1200  # about one for each pixel
_MOST_POINTS = 12_000
_MOST_SYMBOLS = 20


def _time_axis(ax: Axes, subject: Subject) -> Floats:
    """Label the axis, and return each step's place on it. Several sequences lie end to end."""
    times, sequences = subject.times, subject.sequences
    if times is None:
        ax.set_xlabel("step" if sequences.count == 1 else f"step, with {sequences.count:,} sequences end to end")
        ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
        ax.xaxis.set_major_locator(ticker.MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
        for offset in sequences.offsets[1:-1] if sequences.count <= 50 else ():
            ax.axvline(offset - 0.5, color=style.GREY, linewidth=0.6, linestyle=":")
        return np.arange(sequences.rows, dtype=float)
    return format_time_axis(ax, times, sequences.keys)


def format_time_axis(ax: Axes, times: Array, keys: Keys) -> Floats:
    """Label an axis of numbers or dates, and return the position of each on it."""
    ax.set_xlabel("date" if keys.is_time_implicit else style.plain(keys.time))
    if times.dtype.kind != "M":
        ax.ticklabel_format(axis="x", useOffset=False)
        return times.astype(float)
    ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return dates.date2num(times)  # type: ignore[no-untyped-call]


def _bins(x: Floats, most: int = _BINS) -> tuple[Integers, Floats]:
    """The bin of each step, and the bins' edges."""
    which = np.arange(len(x)) * min(most, len(x)) // len(x)
    ends = [2 * x[0] - x[1], 2 * x[-1] - x[-2]] if len(x) > 1 else [x[0] - 1, x[0] + 1]
    padded, firsts = np.concatenate([ends[:1], x, ends[1:]]), np.searchsorted(which, np.arange(which[-1] + 2))
    return which, (padded[firsts] + padded[firsts + 1]) / 2


def _shares(which: Integers, values: Integers, count: int) -> Floats:
    """The share of each of 0 to `count` - 1 in each bin, as (count, bins)."""
    bins = which[-1] + 1
    return np.bincount(values * bins + which, minlength=count * bins).reshape(count, bins) / np.bincount(which)


def _lanes(ax: Axes, subject: Subject, x: Floats, share: float) -> None:
    """A named lane for each state, in the top `share` of the axes. A visit too short to fill a pixel still shows."""
    which, edges = _bins(x)
    count = subject.model.n_states
    shares, lanes = _shares(which, subject.path, count), ax.inset_axes((0, 1 - share, 1, share), sharex=ax)
    image = np.repeat(style.colour(np.arange(count))[:, None], len(edges) - 1, axis=1)
    image[..., 3] = np.where(shares > 0, 0.2 + 0.8 * shares, 0.0)
    lanes.pcolormesh(edges, np.arange(count + 1), image, rasterized=True)
    lanes.tick_params(axis="x", bottom=False, labelbottom=False)
    lanes.set_facecolor("#f6f6f6")
    lanes.spines[:].set_visible(False)
    style.name_rows(lanes, subject.model.states, 0.5)
    (low, high), rest = ax.get_ylim(), 0.98 - share
    ax.yaxis.set_major_locator(ticker.FixedLocator([tick for tick in ax.get_yticks() if tick <= high]))
    ax.set(xlim=edges[[0, -1]], ylim=(low, low + (high - low) / rest))
    ax.spines["left"].set_bounds(low, high)
    ax.yaxis.label.set_y(rest / 2)


def _thinned(y: Floats) -> Integers:
    """Steps from all over, with the highest and lowest of each stretch, so that no outlier is lost."""
    size = -(-len(y) // _BINS)
    table = np.append(y, np.full(-len(y) % size, np.nan)).reshape(-1, size)
    extremes = [np.nan_to_num(sign * table, nan=-np.inf).argmax(axis=1) for sign in (1, -1)]
    spread = np.random.default_rng(0).integers(len(y), size=_MOST_POINTS)
    return np.union1d(spread, extremes + np.arange(len(table)) * size)


def _points(ax: Axes, subject: Subject, x: Floats, y: Floats) -> None:
    if len(x) > 1500:
        rows = _thinned(y) if len(x) > _MOST_POINTS else np.arange(len(x))
        ax.scatter(x[rows], y[rows], 4, style.colour(subject.path[rows]), linewidths=0, rasterized=True)
        return
    breaks = subject.sequences.offsets[1:-1]
    ax.plot(np.insert(x, breaks, np.nan), np.insert(y, breaks, np.nan), color=style.PALE, linewidth=0.8)
    for state in np.unique(subject.path).tolist():
        own = subject.path == state
        ax.plot(x[own], y[own], linestyle="", markersize=4.5 if len(x) < 300 else 2.5, **style.marked(state))


def _symbol_shares(ax: Axes, subject: Subject, x: Floats, column: Column) -> None:
    """Too many steps to read one by one: each common symbol's share of a window, over the window's main state."""
    which, edges = _bins(x, min(80, len(x) // 30))
    symbols, shown = column.symbols or (), column.commonest(4)
    shares = _shares(which, np.nan_to_num(column.values, nan=len(symbols)).astype(np.int64), len(symbols) + 1)
    shares, middles = ratio(shares[shown], 1 - shares[-1], np.nan), (edges[1:] + edges[:-1]) / 2
    main = style.colour(_shares(which, subject.path, subject.model.n_states).argmax(axis=0))[None] * [1, 1, 1, 0.25]
    lines = [
        ax.plot(middles, row, color="k", ls=style.dashed(n)["linestyle"], lw=1.1)[0] for n, row in enumerate(shares)
    ]
    ax.pcolormesh(edges, ax.get_ylim(), main, rasterized=True, zorder=0)
    ax.set_ylabel(f"share of {len(x) // len(middles):,} steps")
    style.legend(ax, lines, (symbols[n] for n in shown), style.plain(column.name))


def states(model: Any, data: Any, *, column: Any = None, ax: Axes | None = None, **where: Any) -> Axes:
    """One column of the data, coloured by the state on the likeliest path, under a lane for each state."""
    subject = Subject.of(model, data, **where)
    shown, height = subject.column(column), style.lanes_height(subject.model.n_states)
    ax = style.axes(ax, (9, 3.2 + height))
    x, y = _time_axis(ax, subject), shown.values
    ax.set_ylabel(style.plain(shown.name))
    if shown.symbols is not None and len(x) > 300:
        _symbol_shares(ax, subject, x, shown)
    elif shown.symbols is not None:
        common = shown.commonest(_MOST_SYMBOLS)
        rows = np.full(len(shown.symbols) + 1, float(len(common)))
        rows[common], rows[-1] = np.arange(len(common)), np.nan
        _points(ax, subject, x, rows[np.nan_to_num(y, nan=-1).astype(int)])
        style.name_rows(ax, [shown.symbols[n] for n in common] + ["(others)"] * (len(common) < len(shown.symbols)))
    else:
        _points(ax, subject, x, y)
    _lanes(ax, subject, x, height / (2.5 + height))
    return ax


def probabilities(model: Any, data: Any, *, ax: Axes | None = None, **where: Any) -> Axes:
    """Each state's probability given all the data, in a lane of its own that runs from 0 to 1."""
    subject = Subject.of(model, data, **where)
    count = subject.model.n_states
    ax = style.axes(ax, (9, 2 + style.lanes_height(count)))
    which, edges = _bins(_time_axis(ax, subject))
    for state, chances in enumerate(subject.smoothed.T):
        means = np.bincount(which, chances) / np.bincount(which)
        ax.axhspan(state, state + 0.9, color="#f0f0f0", linewidth=0, zorder=0)
        ax.stairs(state + 0.9 * means, edges, baseline=state, fill=True, color=style.colour(state), rasterized=True)
    style.name_rows(ax, subject.model.states, 0.45)
    ax.set(xlim=edges[[0, -1]], ylim=(0, count - 0.1), ylabel="probability, 0 to 1")
    ax.spines["left"].set_visible(False)
    return ax
