"""The look that all plots share. Colour is never the only thing that tells two states apart."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from markova.arrays import Array, Floats

#: Okabe and Ito's colours, which colour-blind readers can tell apart. The counts of these three share no factor.
_COLOURS = to_rgba_array(["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#222222"])
_MARKERS = "os^Dv"
_DASHES = ["-", "--", "-.", ":"]
GREY, PALE = "#555555", "#d4d4d4"
MOST_NAMED = 40


def colour(state: int | Array) -> Floats:
    return _COLOURS[state % len(_COLOURS)]


def marked(state: int) -> dict[str, Any]:
    return {"color": colour(state), "marker": _MARKERS[state % len(_MARKERS)]}


def dashed(state: int) -> dict[str, Any]:
    return {"color": colour(state), "linestyle": _DASHES[state % len(_DASHES)]}


def plain(name: object, most: int = 28) -> str:
    """A name as Matplotlib will show it unchanged: between two dollar signs it would set a formula."""
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(name))
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def axes(ax: Axes | None, size: tuple[float, float] = (8, 3.6)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def lanes_height(count: int) -> float:
    """The inches that a named lane for each state needs."""
    return 0.17 * min(count, MOST_NAMED)


def name_rows(ax: Axes, names: Sequence[object], offset: float = 0.0) -> None:
    """Name rows 0, 1, 2 and so on of the y axis, or some of them if there are many."""
    rows = np.arange(0, len(names), -(-len(names) // MOST_NAMED))
    ax.set_yticks(
        rows + offset, [plain(names[row]) for row in rows.tolist()], fontsize="small" if len(rows) > 8 else None
    )
    ax.tick_params(axis="y", length=0)


def legend(
    ax: Axes, handles: Sequence[Any], names: Iterable[object], title: str | None = None, offset: float = 0.0
) -> None:
    """To the right of the plot, where it hides nothing. `offset` leaves room for a second axis."""
    labels = [plain(name, 48) for name in names][:MOST_NAMED]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1 + offset, 1), "ncols": -(-len(labels) // 14)}
    ax.legend(handles[:MOST_NAMED], labels, title=title, frameon=False, fontsize="small", handlelength=3, **place)
