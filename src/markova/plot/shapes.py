"""The data's distribution beside the model's."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from markova.arrays import Floats, ratio
from markova.emissions.multinomial import Multinomial
from markova.emissions.precomputed import Precomputed
from markova.errors import DataError, MarkovaError, format_list
from markova.inference.residuals import autocorrelations
from markova.plot import style
from markova.plot.subject import Column, Subject, pick

_KINDS = ("quantiles", "autocorrelation")


def _symbols(ax: Axes, subject: Subject, column: Column) -> list[Any]:
    if column.symbols is None:
        own = [other for other in subject.columns if other.part == column.part]
        names, counts = [other.name for other in own], np.array([np.nansum(other.values) for other in own])
        shown = np.arange(min(len(names), 25))
    else:
        names, shown = list(column.symbols), column.commonest(25)
        counts = np.bincount(column.values[column.values == column.values].astype(int), minlength=len(names))
    x, count = np.arange(len(shown)), subject.model.n_states
    bars = ax.bar(x, ratio(counts[shown], counts.sum()), 0.85, color=style.PALE)
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right"} if sum(len(str(names[n])) + 2 for n in shown) > 70 else {}
    ax.set_xticks(x, [style.plain(names[n], 16) for n in shown], **slanted)
    ax.set_ylabel("probability")
    return [bars] + [
        ax.plot(x + 0.7 * ((k + 0.5) / count - 0.5), row[shown], linestyle="", markersize=5, **style.marked(k))[0]
        for k, row in zip(subject.emitting, column.family.probabilities[subject.emitting], strict=True)
    ]


def _edges(values: Floats, whole: bool) -> Floats:
    """Bins over the bulk of the data, so that a far outlier does not squash the rest."""
    low, high = np.quantile(values, [0.005, 0.995])
    low, high = max(values.min(), low - (high - low) / 2), min(values.max(), high + (high - low) / 2)
    bins = int(np.clip(2 * len(values) ** 0.5, 12, 80))
    if whole:
        width = np.ceil((high - low + 1) / max(bins, 45))
        return np.floor(low) - 0.5 + width * np.arange(np.ceil((high - np.floor(low) + 1) / width) + 1)
    return np.linspace(*((low, high) if high > low else (low - 0.5, low + 0.5)), bins + 1)


def _densities(column: Column, edges: Floats) -> Floats:
    """Each state's mean density between these edges, as (bins, states)."""
    family = column.family
    with np.errstate(all="ignore"):
        if not family.has_cdf:
            middles = (edges[1:] + edges[:-1]) / 2
            return np.exp(family.log_density(np.round(middles) if family.support.whole else middles))
        at = np.floor(edges) if family.support.whole else np.append(np.nextafter(edges[0], -np.inf), edges[1:])
        levels = family.cdf(np.repeat(at[:, None], family.shape[0], axis=1) if family.shape else at)
    levels = np.where(at[:, None] < family.support.low, 0.0, levels[..., column.feature] if family.shape else levels)
    return np.diff(levels, axis=0) / np.diff(edges)[:, None]


def _numbers(ax: Axes, subject: Subject, column: Column) -> list[Any]:
    seen, support = column.values == column.values, column.family.support
    values, edges = column.values[seen], _edges(column.values[seen], support.whole)
    counts = np.histogram(values, edges)[0]
    heights = counts / np.diff(edges) / len(values)
    bars = ax.stairs(heights, edges, fill=True, color=style.PALE)
    grid = edges if support.whole or support.and_zero else np.linspace(edges[0], edges[-1], 400)
    curves, x = _densities(column, grid) * (seen @ subject.smoothed / len(values)), (grid[1:] + grid[:-1]) / 2
    total = ax.plot(x, curves.sum(axis=1), color=style.GREY, linewidth=0.8)
    lines = [ax.plot(x, curves[:, k], **style.dashed(k), linewidth=1.8)[0] for k in subject.emitting]
    ax.set(ylabel="density", ylim=(0, min(ax.get_ylim()[1], 1.6 * heights.max())))
    if hidden := len(values) - counts.sum():
        ax.set_xlabel(f"{ax.get_xlabel()} ({hidden:,} far value{'s' * int(hidden > 1)} not shown)")
    return [bars, *lines, *total]


def has_distribution(column: Column) -> bool:
    family = column.family
    drawable = family.has_cdf or not family.shape or isinstance(family, Multinomial)
    return drawable and not (isinstance(family, Precomputed) or family.formula) and not np.isnan(column.values).all()


def distributions(model: Any, data: Any, *, column: Any = None, ax: Axes | None = None, **where: Any) -> Axes:
    """Each state's distribution over the data's histogram. Densities are scaled by the state's share of the data."""
    subject = Subject.of(model, data, **where)
    shown = subject.column(column)
    if not has_distribution(shown):
        raise DataError(
            f"{shown.name!r} has no one distribution to draw: it has no value, its family has no cdf, or it is a "
            "Regression's. Try residuals()."
        )
    ax, counted = style.axes(ax), isinstance(shown.family, Multinomial)
    ax.set_xlabel("" if counted else style.plain(shown.name))
    handles = (_symbols if counted or shown.symbols is not None else _numbers)(ax, subject, shown)
    style.legend(
        ax, handles, ["the data", *(subject.model.states[k] for k in subject.emitting), "all states"][: len(handles)]
    )
    return ax


def residuals(
    model: Any, data: Any, *, kind: str = "quantiles", column: Any = None, ax: Axes | None = None, **where: Any
) -> Axes:
    """Pseudo-residuals, as "quantiles" against the normal's or as their "autocorrelation".

    If the model is right, about 95% of what is drawn lies in the grey band.
    """
    from scipy import special

    if kind not in _KINDS:
        raise MarkovaError(f"kind must be one of {format_list(_KINDS)}, not {kind!r}.")
    subject = Subject.of(model, data, **where)
    name, values = list(subject.residuals.items())[pick(list(subject.residuals), column)]
    ax, ordered = style.axes(ax, (4.6, 3.6)), np.sort(values[values == values])
    if len(ordered) < 2:
        raise DataError(f"{name!r} has fewer than two values, so its residuals have no pattern to show.")
    if kind == "autocorrelation":
        found, pairs = autocorrelations(values, subject.sequences.offsets, 20)
        lags, band = np.arange(1, len(found) + 1), 1.96 / np.sqrt(np.maximum(pairs, 1))
        ax.stairs(band, np.arange(len(lags) + 1) + 0.5, baseline=-band, fill=True, color=style.PALE)
        ax.bar(lags, found, 0.5, color=style.colour(0))
        ax.use_sticky_edges = False
        ax.set(
            xlabel="lag", ylabel=f"autocorrelation, {style.plain(name)}", xticks=lags[4::5] if len(lags) > 9 else lags
        )
        return ax
    count = len(ordered)
    tail = np.unique(np.geomspace(1, count, 400).astype(int)) if count > 800 else np.arange(1, count + 1)
    ranks = np.union1d(tail, count + 1 - tail)
    low, middle, high = (special.ndtri(special.betaincinv(ranks, count + 1 - ranks, p)) for p in (0.025, 0.5, 0.975))
    ax.fill_between(middle, low, high, color=style.PALE, linewidth=0)
    ax.plot(middle, middle, color=style.GREY, linewidth=0.8)
    ax.plot(middle, ordered[ranks - 1], linestyle="", markersize=2.5, **style.marked(0))
    ax.set(xlabel="normal quantile", ylabel=f"pseudo-residual, {style.plain(name)}")
    return ax
