"""States as points, and moves as lines between them."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch

from markova.arrays import Floats
from markova.errors import MarkovaError
from markova.inference import ranking
from markova.model.dynamics import flows
from markova.model.hmm import HMM
from markova.plot import style
from markova.plot.subject import Subject, model_of
from markova.validation import require_integer

_MOST_IN_RING = 30
_BEND = 0.16
_MOST_STEPS = 200


def _chance(value: float) -> str:
    """Two digits of the chance, or of what it lacks of 1."""
    if value > 1:
        return "∞" if value == np.inf else f"{value:.3g}"
    return f"{value:.2g}" if value < 0.99 or value == 1 else f"{value:.{min(1 - int(np.log10(1 - value)), 9)}f}"


def _as_image(ax: Axes, matrix: Floats, names: tuple[Any, ...]) -> Axes:
    image = ax.imshow(matrix, cmap="Blues", norm="log")
    ax.figure.colorbar(image, ax=ax, label="probability")
    style.name_rows(ax, names)
    ax.set(xlabel="to, in the same order", ylabel="from", xticks=[])
    return ax


def _drawn(model: HMM, at: Any) -> tuple[Floats, str]:
    """What goes in the circles and on the arrows, as one matrix, and a note that says so."""
    parts, count = model._parts, model.n_states
    if not (parts.is_timed or parts.durations):
        return model.transition_at(at).reshape(-1, count, count).mean(axis=0), "In each circle, the chance of staying."
    moves = parts.matrix.spread(flows(parts, at)[0].mean(axis=0))
    with np.errstate(divide="ignore"):
        stays = np.diag(1 / moves.sum(axis=1))
    if parts.is_timed:
        return moves + stays, "In each circle, the mean stay; on the arrows, rates."
    return parts.matrix.dense * (1 - np.eye(count)) + stays, "In each circle, the mean stay; then where it leads."


def transitions(model: Any, *, at: Any = None, ax: Axes | None = None) -> Axes:
    """The states in a ring, each with its chance of staying, and an arrow for each move. Past 30 states, the matrix.

    `at` gives any covariates. If it has several rows, the mean over them is drawn.
    """
    model = model_of(model)
    count, (matrix, note) = model.n_states, _drawn(model, at)
    ax = style.axes(ax, (6, 4.4) if count <= 6 else (8, 7))
    if count > _MOST_IN_RING:
        return _as_image(ax, np.where(matrix < np.inf, matrix, 0.0), model.states)
    places = -np.exp(-2j * np.pi * np.arange(count) / count)
    radius, circles = min(0.24, 2.1 / count), []
    for state, place in enumerate(places):
        tint = style.colour(state) * [1, 1, 1, 0.25]
        circles.append(ax.add_patch(Circle((place.real, place.imag), radius, fc=tint, ec=style.colour(state), lw=2)))
        ax.text(
            place.real, place.imag, _chance(matrix[state, state]), ha="center", va="center", size=min(10, 150 / count)
        )
        label, side = place * (1.05 + radius), round(place.real * 2)
        across, down = (
            ["right", "center", "left"][np.sign(side) + 1],
            "center" if side else ["top", "bottom"][int(place.imag > 0)],
        )
        ax.text(label.real, label.imag, style.plain(model.states[state]), ha=across, va=down, weight="bold")
    moves = np.where(np.eye(count), 0.0, matrix)
    shown = (moves > 0) & (moves >= 1e-4 * moves.max(axis=1, keepdims=True))
    if count > 5:
        shown &= np.argsort(np.argsort(-moves, axis=1), axis=1) < 2
    for source, target in np.argwhere(shown).tolist():
        a, b, tint = places[source], places[target], style.colour(source)
        inwards = np.copysign((0.1 + 0.9 * (1 - abs(b - a) / 2) ** 2) * (1 + 0.4 * (source > target)), (a / b).imag)
        bend = _BEND if count <= 5 else inwards  # so that no arrow crosses a circle
        looks: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 14, "connectionstyle": f"arc3,rad={bend}"}
        looks |= {"color": tint, "linewidth": 0.6 + 2.4 * (moves[source, target] / moves.max()) ** 0.5}
        ax.add_patch(
            FancyArrowPatch((a.real, a.imag), (b.real, b.imag), patchA=circles[source], patchB=circles[target], **looks)
        )
        if shown.sum() <= 20:
            at, box = a + (b - a) * (0.4 - 0.48j * bend), {"fc": "white", "ec": "none", "pad": 1}
            ax.text(at.real, at.imag, _chance(moves[source, target]), ha="center", va="center", size="small", bbox=box)
    note += " Unlikely moves are left out." * bool((moves > 0).sum() > shown.sum())
    tall = 0.6 if count <= 2 else 1.45
    ax.set(xlim=(-1.6, 1.6), ylim=(-tall, tall), aspect="equal", xticks=[], yticks=[], frame_on=False)
    ax.set_xlabel(note, color=style.GREY, size="small")
    return ax


def trellis(
    model: Any, data: Any, n: int = 3, *, steps: slice = slice(40), ax: Axes | None = None, **where: Any
) -> Axes:
    """One sequence's n likeliest paths, over a dot for each step and state that grows with its probability."""
    subject = Subject.of(model, data, **where)
    subject.sequences.require_one("A trellis")
    names, x = subject.model.states, np.arange(subject.sequences.rows)[steps if isinstance(steps, slice) else []]
    if not 0 < len(x) <= _MOST_STEPS:
        raise MarkovaError(f"steps must be a slice of 1 to {_MOST_STEPS} of the data's steps, such as slice(100, 140).")
    paths, logs = ranking.best_paths(subject.paths_problem, require_integer(n, "n", minimum=1))
    ax = style.axes(ax, (9, 2.6 + style.lanes_height(len(names))))
    dots = 3 + min(260, 6000 / len(x), 2000 / len(names)) * subject.smoothed[x].ravel()
    ax.scatter(np.repeat(x, len(names)), np.tile(np.arange(len(names)), len(x)), dots, style.PALE, linewidths=0)
    lines = [
        ax.plot(x, path[x] + 0.3 * rank / max(len(paths), 5), **style.dashed(rank), lw=1.4 if rank else 2.4)[0]
        for rank, path in enumerate(paths)
    ]
    shares = np.exp(logs - subject.model.log_likelihood(subject.given))
    style.legend(ax, lines, (f"{rank}: {share:.3g}" for rank, share in enumerate(shares, 1)), "P(path | data)")
    style.name_rows(ax, names)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.set(xlabel="step" + f", of {subject.sequences.rows:,}" * (len(x) < subject.sequences.rows))
    ax.set_ylim(-0.5, len(names) - 0.5)
    if (symbols := subject.columns[0].symbols) is not None and len(x) <= 40:
        seen = [style.plain(symbols[int(code)], 12) if code == code else "" for code in subject.columns[0].values[x]]
        ax.set_xticks(x, seen, rotation=0 if sum(map(len, seen)) < 70 else 90)
        ax.set_xlabel(f"what was seen at steps {x[0]:,} to {x[-1]:,}")
    return ax
