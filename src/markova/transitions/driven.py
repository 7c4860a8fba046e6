"""What the structures share whose probabilities depend on each row's covariates or time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers
from markova.data.formula import Formula
from markova.data.labels import LabelEncoder
from markova.data.rows import Rows
from markova.emissions.statistics import added
from markova.errors import ModelError, format_list
from markova.parameters.linear import LINEAR, Frame, Linear, Score
from markova.parameters.rules import Rules
from markova.transitions.matrix import Matrix


def distinct_rows(table: Floats) -> tuple[Floats, Integers]:
    """Rows, and which of them each of the table's is. Where few repeat, it does not pay to look for those that do."""
    as_bytes = np.ascontiguousarray(table).view(f"V{8 * table.shape[1]}").ravel()
    if len(table) > 20_000 and len(np.unique(some := as_bytes[:: len(table) // 10_000])) > 0.8 * len(some):
        return table, np.arange(len(table))
    _, firsts, which = np.unique(as_bytes, return_index=True, return_inverse=True)
    return table[firsts], which


@dataclass(frozen=True, slots=True)
class Drivers:
    """The move into row t is set by `points[into[t]]`. At a sequence's first row, that is its first matrix."""

    points: Floats
    into: Integers

    def take(self, rows: Array) -> Drivers:
        used, into = np.unique(self.into[rows], return_inverse=True)
        return Drivers(self.points[used], into)


class Chances(NamedTuple):
    """The weight of each move at each point, as (copies, points, moves). `score` takes counts of that shape."""

    logs: Floats
    plain: Floats
    score: Callable[[Floats], Score]


class Driven(Linear):
    """Coefficients of a formula's terms, for each move. `pattern` lists the moves that a step can make."""

    formula: Formula
    pattern: Matrix
    _frame: Frame

    def named_states(self) -> list[Any] | int | None:
        """The states, or their number, if the arguments give them away."""
        raise NotImplementedError

    def bound(self, states: LabelEncoder) -> Self:
        """The structure for a model with these states."""
        raise NotImplementedError

    def drivers(self, rows: Rows, observed: Booleans, *, opens: bool) -> Drivers:
        """`opens` says whether each sequence's first matrix is needed."""
        raise NotImplementedError

    def chances(self, points: Floats) -> Chances:
        raise NotImplementedError

    def point(self, rows: Rows) -> Floats:
        """The points for one step at each row's own covariates."""
        return self.formula.design(rows, np.ones(rows.count, bool))

    def structural(self) -> Booleans:
        """The blocks of coefficients that are not parameters, shaped like the leading axes of one."""
        raise NotImplementedError

    def started(self, matrices: Floats, drivers: Drivers, rng: np.random.Generator | None) -> Self:
        """Values that give about these matrices, (copies, states, states), on an average step."""
        raise NotImplementedError

    def permuted(self, order: Integers) -> Self:
        return self.with_parameters({name: v[np.ix_(order, order)] for name, v in self._values.items()})

    def held(self, unused: Booleans | None = None) -> dict[str, Booleans]:
        """What no fit may change, and the blocks marked `unused` as well."""
        blocks = self.structural() if unused is None else self.structural() | unused.reshape(self.structural().shape)
        return {name: np.broadcast_to(blocks.T, values.T.shape).T for name, values in self._values.items()}

    def taught(self, rows: Rows) -> Self:
        return self.changed(formula=self.formula.fit_transforms(rows, np.ones(rows.count, bool)))

    def framed(self, points: Floats, owner: str) -> Self:
        """Ready to be fitted to these points, which are those of the moves that the data makes."""
        names = self.formula.names
        return self.changed(_frame=Frame.of(points[:, : len(names)], names, owner))

    def check_terms(self, names: list[str], owner: str) -> None:
        coefficients = self._values.get("coefficients")
        if coefficients is not None and coefficients.shape[-1] != len(names):
            raise ModelError(
                f"{owner} has {coefficients.shape[-1]} coefficients on its last axis, but {len(names)} terms: "
                f"{format_list(names, 20)}. If a column is categorical, write C(name, levels=[...])."
            )

    def excess(self, points: Floats) -> float:
        """Above 1 where a fit has run away, and only cost lies further on."""
        return 0.0

    def block_root(self) -> Floats:
        return self._frame.root

    def summed(self, many: Sequence[Score], shares: Sequence[float]) -> Score:
        return added(many, shares)

    def update(self, score: Score, rules: Rules) -> Self:
        return self.stepped(self.newton_step(score, rules))

    def updates_exactly(self, rules: Rules) -> bool:
        return True

    def gradient(self, score: Score) -> dict[str, Floats]:
        return {LINEAR: score.gradient}
