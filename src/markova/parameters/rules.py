"""The constraints that an update must keep."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Booleans, Floats, Integers, ratio


class Span(NamedTuple):
    """Every feature is `basis` times the `features` listed, plus a constant."""

    features: Integers
    basis: Floats


@dataclass(slots=True)
class Rules:
    """`held` marks the entries that keep their values, and a `shared` parameter is the same in every state.

    Several models can be updated at once, as one family with all their states in turn: `copies` says how many.
    """

    held: dict[str, Booleans] = field(default_factory=dict)
    shared: frozenset[str] = frozenset()
    copies: int = 1
    spans: dict[str, Span] = field(default_factory=dict)  # see `Family.spans`
    _known: dict[str, Any] = field(default_factory=dict, init=False, compare=False)

    def for_copies(self, copies: int) -> Rules:
        def repeated() -> Rules:
            return Rules(
                {name: np.concatenate([mask] * copies) for name, mask in self.held.items()}, self.shared, copies
            )

        return self.remembered(f"{copies} copies", repeated)

    def remembered(self, name: str, make: Callable[[], Any]) -> Any:
        """Something that follows from these rules, and is the same at every update."""
        if name not in self._known:
            self._known[name] = make()
        return self._known[name]

    def pool(self, name: str, sums: Floats) -> Floats:
        """Give each state the total over its model's states, if the parameter is shared."""
        if name not in self.shared:
            return sums
        grouped = sums.reshape(self.copies, -1, *sums.shape[1:])
        return np.repeat(grouped.sum(axis=1), grouped.shape[1], axis=0)

    def average(self, name: str, sums: Floats, counts: Floats, current: Floats) -> Floats:
        """`sums / counts`, pooled if shared. Entries that are held, or have no data, stay as they are."""
        return self.hold(name, ratio(self.pool(name, sums), self.pool(name, counts), current), current)

    def hold(self, name: str, values: Floats, current: Floats) -> Floats:
        return np.where(self.held[name], current, values) if name in self.held else values

    def proportions(self, name: str, counts: Floats, current: Floats) -> Floats:
        """Rows of probabilities in proportion to `counts`."""
        rows, held = np.repeat(np.arange(len(counts)), counts.shape[1]), self.held.get(name)
        flat = apportion(self.pool(name, counts).ravel(), rows, current.ravel(), None if held is None else held.ravel())
        return flat.reshape(counts.shape)


def apportion(counts: Floats, groups: Integers, current: Floats, held: Booleans | None) -> Floats:
    """Share each group's probability between its entries that are not held, in proportion to their counts."""
    if held is None:
        return ratio(counts, np.bincount(groups, counts)[groups], current)
    counts = np.where(held, 0.0, counts)
    free = np.bincount(groups, np.where(held, 0.0, current))[groups]
    return np.where(held, current, ratio(counts * free, np.bincount(groups, counts)[groups], current))
