"""Explicit durations, as users give them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from markova.data.labels import LabelEncoder
from markova.emissions.categorical import Categorical
from markova.emissions.family import Family
from markova.emissions.negative_binomial import NegativeBinomial
from markova.emissions.poisson import Poisson
from markova.errors import ModelError
from markova.parameters.parameter_set import show
from markova.transitions.matrix import Matrix, read_moves
from markova.validation import require_integer


@dataclass(frozen=True, init=False, repr=False, eq=False)
class SemiMarkov:
    """`SemiMarkov(transition, durations)`: stay for a drawn number of steps, then move to another state.

    - `transition`: where a stay leads, with zeros on the diagonal. For a fit it may be a mask, or left out.
    - `durations`: `Poisson` or `NegativeBinomial`, for the steps after the first; or a table of (states, longest) whose
      first column is a stay of one step. For a fit, give a family with no values, or the longest stay of a table.
    """

    transition: Any
    durations: Family

    def __init__(self, transition: Any = None, durations: Any = None) -> None:
        if isinstance(transition, Family) and durations is None:
            transition, durations = None, transition
        if isinstance(durations, int | np.integer):
            if require_integer(durations, "The longest stay", minimum=1) > 10_000:
                raise ModelError("A table of durations is limited to 10,000 steps. Use NegativeBinomial().")
            durations = Categorical(symbols=range(1, durations + 1))
        elif durations is None:
            durations = NegativeBinomial()
        elif not isinstance(durations, Family | type | str):
            durations = Categorical(durations)
        if isinstance(durations, Categorical) and durations.names is not None:
            if durations.symbols not in [tuple(range(n, n + len(durations.names))) for n in (0, 1)]:
                raise ModelError("The columns of a table of durations must be the stays 1, 2, 3 and so on, in order.")
            durations = durations.changed(names=LabelEncoder(range(1, len(durations.names) + 1), "symbol"))
        elif not isinstance(durations, Poisson | NegativeBinomial):
            raise ModelError(
                "SemiMarkov durations must be Poisson(), NegativeBinomial(), a table of probabilities, or the longest "
                f"stay of a table to learn, not {durations!r:.60}."
            )
        object.__setattr__(self, "transition", transition)
        object.__setattr__(self, "durations", durations)

    def __repr__(self) -> str:
        shown = show(self.transition) if isinstance(self.transition, np.ndarray) else repr(self.transition)
        return f"SemiMarkov(transition={shown}, durations={self.durations!r})"

    def moves(self, states: LabelEncoder) -> Matrix:
        """The moves between stays, not yet checked. Only a state that is never left leads to itself."""
        count = len(states)
        matrix = read_moves(np.ones((count, count)) if self.transition is None else self.transition, states)
        if matrix.size != count:
            raise ModelError(f"There are {count} states, but SemiMarkov has moves for {matrix.size}. Make them agree.")
        stays = (matrix.source == matrix.target) & (np.bincount(matrix.source, minlength=count) > 1)[matrix.source]
        if stays.any() and not (matrix.values == 1).all():
            raise ModelError(
                f"SemiMarkov's transition lets state {states[matrix.source[stays.argmax()]]!r} follow itself, but "
                "durations say how long it lasts. Put 0 on the diagonal."
            )
        return Matrix(count, matrix.source[~stays], matrix.target[~stays], matrix.values[~stays])
