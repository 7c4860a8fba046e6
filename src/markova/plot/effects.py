"""What a covariate does to the moves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from markova.arrays import Array, Floats
from markova.data.rows import find_missing
from markova.errors import MarkovaError, format_list, suggest_match
from markova.learning.uncertainty import interval
from markova.model.dynamics import flows, rows_at
from markova.model.hmm import HMM
from markova.parameters.domains import NonNegative, Probability
from markova.plot import style
from markova.plot.subject import model_of

_KINDS = ("transitions", "stationary")
_MOST_LINES = 20


def _typical(values: Array, is_level: bool) -> Any:
    if not is_level:
        return np.quantile(values.astype(float), 0.5, method="lower")
    levels = values.tolist()
    return max(dict.fromkeys(levels), key=levels.count)


def effect(
    model: Any,
    covariate: str,
    data: Any,
    *,
    kind: str = "transitions",
    at: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The chance or rate of each move over a covariate's range in `data`; or for "stationary", the long-run shares.

    Other covariates are as in `at`, or else at their median or commonest level. A fit adds confidence bands.
    """
    fitted, parts = model, model_of(model)._parts
    columns = parts.driver.formula.columns if parts.driver else []
    if kind not in _KINDS:
        raise MarkovaError(f"kind must be one of {format_list(_KINDS)}, not {kind!r}.")
    if parts.driver is None or covariate not in columns:
        raise MarkovaError(
            f"The moves depend on {format_list(columns) or 'no covariate'}, and not on {covariate!r}."
            f"{suggest_match(covariate, columns)}"
        )
    formula, varied = parts.driver.formula, [name for name in columns if name == covariate or name not in (at or {})]
    seen = {
        name: values[~find_missing(values)]
        for name, values in rows_at({name: parts.covariates[name] for name in varied}, data)[0].covariates.items()
    }
    levels = formula.get_column_levels(covariate)
    x = (
        np.arange(len(levels))
        if levels
        else np.linspace(float(seen[covariate].min()), float(seen[covariate].max()), 101)
    )
    points = {name: _typical(values, bool(formula.get_column_levels(name))) for name, values in seen.items()}
    points |= dict(at or {}) | {covariate: levels or x}
    moves = np.argwhere(
        ~parts.driver.structural() if parts.is_timed else parts.matrix.dense * (1 - np.eye(len(parts.states)))
    )

    def curves(of: HMM) -> Floats:
        return (
            of.stationary(points)
            if kind == "stationary"
            else parts.matrix.spread(flows(of._parts, points)[0])[:, *moves.T]
        )

    values, are_rates = curves(model_of(model)), parts.is_timed and kind == "transitions"
    bands = None
    if hasattr(fitted, "errors_of"):
        bands = interval(values, fitted.errors_of(curves), NonNegative() if are_rates else Probability(), level)
    names = (
        list(parts.states) if kind == "stationary" else [f"{parts.states[i]} to {parts.states[j]}" for i, j in moves]
    )
    ax, shown, lines = style.axes(ax), np.sort(np.argsort(-values.max(axis=0))[:_MOST_LINES]), []
    for n, line in enumerate(shown.tolist()):
        own = x + 0.5 * ((n + 0.5) / len(shown) - 0.5) * bool(levels)
        lines += ax.plot(own, values[:, line], **(style.marked(n) | {"linestyle": ""} if levels else style.dashed(n)))
        if bands and levels:
            ax.vlines(own, bands[0][:, line], bands[1][:, line], color=style.colour(n))
        elif bands:
            ax.fill_between(x, bands[0][:, line], bands[1][:, line], color=style.colour(n), alpha=0.15, linewidth=0)
    if levels:
        ax.set_xticks(x, [style.plain(name, 16) for name in levels])
    top = min(ax.get_ylim()[1], 3 * values.max() if are_rates else 1.02)
    ax.set(xlabel=style.plain(covariate), ylim=(0, top))
    ax.set_ylabel("long-run share" if kind == "stationary" else "rate" if are_rates else "chance of the move")
    style.legend(ax, lines, (names[n] for n in shown))
    return ax
