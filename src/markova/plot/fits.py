"""How a fit went, and how fits compare."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from markova.errors import MarkovaError
from markova.learning.result import Fit
from markova.learning.selection import Selection
from markova.plot import style


def history(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The log-likelihood after each update of the winning run."""
    if not isinstance(fit, Fit):
        raise MarkovaError(f"history takes what markova.fit returns, not {type(fit).__name__}.")
    ax = style.axes(ax, (6, 3.6))
    ax.plot(fit.history, **style.marked(0), markersize=4 if len(fit.history) <= 60 else 0)
    ax.set(xlabel=f"update ({fit.stop_reason.replace('_', ' ')})", ylabel="log-likelihood")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    return ax


def selection(search: Selection, *, ax: Axes | None = None) -> Axes:
    """The criteria against the number of states, with a ring around the choice."""
    if not isinstance(search, Selection):
        raise MarkovaError(f"selection takes what markova.select returns, not {type(search).__name__}.")
    ax, table, held_out = style.axes(ax, (6, 3.6)), search._columns, search.criterion == "held_out"
    shown = {"held_out": "held out"} if held_out else {"bic": "BIC", "aic": "AIC"}
    lines = [
        ax.plot(table["states"], table[name], **style.marked(n) | style.dashed(n))[0] for n, name in enumerate(shown)
    ]
    best = search.best.model.n_states
    ring = ax.plot(best, np.array(table[search.criterion])[table["states"].index(best)], "ok", mfc="none", ms=14)
    style.legend(ax, lines + ring, [*shown.values(), "chosen"])
    ax.set(xlabel="states", ylabel="log-likelihood (higher is better)" if held_out else "lower is better")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    return ax
