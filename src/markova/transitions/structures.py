"""Read `transition=`, whichever kind of thing it is."""

from typing import Any

from markova.data.labels import LabelEncoder
from markova.emissions.family import Family
from markova.errors import ModelError
from markova.transitions.continuous import ContinuousTime
from markova.transitions.driven import Driven
from markova.transitions.logit import Logit
from markova.transitions.matrix import Matrix, names_in, read_moves
from markova.transitions.semi_markov import SemiMarkov

STRUCTURES: dict[str, Any] = {kind.__name__: kind for kind in (Logit, ContinuousTime, SemiMarkov)}


def named_states(transition: Any) -> list[Any] | int | None:
    """The states, or their number, if the transitions give them away."""
    if isinstance(transition, type) and transition in STRUCTURES.values():
        raise ModelError(f"transition must be an instance. Write {transition.__name__}(...), with the brackets.")
    if isinstance(transition, Driven):
        return transition.named_states()
    if isinstance(transition, SemiMarkov):
        return named_states(transition.transition) or transition.durations.n_states
    return None if transition is None else names_in(transition) or read_moves(transition, None).size


def read_transition(transition: Any, states: LabelEncoder) -> tuple[Matrix, Driven | None, Family | None]:
    """The moves, not yet normalised; whatever drives them; and any durations."""
    if isinstance(transition, Driven):
        driver = transition.bound(states)
        return driver.pattern, driver, None
    if isinstance(transition, SemiMarkov):
        if (count := transition.durations.n_states) not in (None, len(states)):
            raise ModelError(f"There are {len(states)} states, but the durations have {count}. Make them agree.")
        return transition.moves(states), None, transition.durations.aligned(states)
    matrix = read_moves(transition, states)
    if matrix.size != len(states):
        raise ModelError(
            f"There are {len(states)} states, but transition is {matrix.size} x {matrix.size}. Make them agree."
        )
    return matrix, None, None
