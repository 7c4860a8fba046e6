"""What `fit` was asked for, and the states, moves and start that follow from it."""

from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from markova.arrays import Array, Floats
from markova.data.dialect import ColumnKind
from markova.data.formula import Formula, collect_column_kinds
from markova.data.labels import LabelEncoder, distinct
from markova.data.parameters import distribution
from markova.emissions.columns import Emissions
from markova.errors import Argument, DataError, Message, ModelError, format_list
from markova.model.hmm import HMM
from markova.model.parts import read_states
from markova.transitions.driven import Driven
from markova.transitions.logit import Logit, StartLogit
from markova.transitions.long_run import closed_classes, is_irreducible
from markova.transitions.matrix import Matrix, normalised
from markova.transitions.structures import named_states
from markova.validation import make_type_error

MOST_STATES = 2_000  # in a fit with no transitions given, where every move is a parameter


@dataclass
class Request:
    """The arguments of `fit` that describe the model."""

    states: Any = None
    emission: Any = None
    start: HMM | None = None
    initial: Any = None
    transition: Any = None
    final: Any = None
    fixed: Any = None
    smoothing: float = 0.0

    def starting(self, name: str) -> Any:
        """An argument as given, or else as the model `start` has it."""
        given = getattr(self, name)
        return self._start_arguments.get(name) if given is None else given

    @cached_property
    def _start_arguments(self) -> dict[str, Any]:
        return {} if self.start is None else self.start._arguments()

    @cached_property
    def emissions(self) -> Emissions:
        if self.start is not None and not isinstance(self.start, HMM):
            raise ModelError(f"start must be a model, such as fit.model, not {type(self.start).__name__}.")
        if self.emission is None and self.start is None:
            raise ModelError("fit needs a family for the observations, as in emission=Gaussian(), or start=model.")
        return Emissions.read(
            self.start._parts.emissions.shown() if self.start and self.emission is None else self.emission
        )

    @property
    def opening(self) -> Any:
        initial = self.starting("initial")
        return StartLogit.of(initial) if isinstance(initial, Logit) else None

    @cached_property
    def formulas(self) -> list[Formula]:
        driven = [part for part in (self.starting("transition"), self.opening) if isinstance(part, Driven)]
        return [part.formula for part in (*driven, *self.emissions.families) if part.formula]

    @property
    def covariates(self) -> dict[Any, ColumnKind]:
        kinds = collect_column_kinds(self.formulas, "either")
        if self.start is not None:  # its formulas have settled which columns are numbers
            kinds |= {name: kind for name, kind in self.start._parts.covariates.items() if kinds.get(name) == "either"}
        return kinds

    @property
    def sentinels(self) -> list[Any]:
        """The observed values that identify exact states."""
        exact = getattr(self.starting("transition"), "exact", None)
        return list(exact.values()) if isinstance(exact, dict) else []

    @property
    def remembered(self) -> dict[str, Any]:
        """The sequence and time columns of the model `start`."""
        return self.start._parts.layout if isinstance(self.start, HMM) else {}


def check_states_are_not_lengths(states: Any, row_count: int) -> None:
    """hmmlearn's fit takes the lengths of the sequences where this one takes the states."""
    values = states.tolist() if hasattr(states, "tolist") else states
    if not isinstance(values, list | tuple) or not all(isinstance(v, int | np.integer) and v > 0 for v in values):
        return
    if values and sum(values) == row_count:
        raise ModelError(
            f"states is [{format_list(map(int, values))}], which could be the names of {len(values)} states or, as it "
            f"sums to the {row_count} rows, the lengths of {len(values)} sequences.",
            remedy=Message("Give lengths as ", Argument("lengths"), ", or name the states with strings."),
            argument="states",
            value=states,
        )


def _check_state_count(count: Any, transition: Any) -> None:
    """Before anything of that size is built."""
    if count is not None and count > MOST_STATES and (transition is None or not named_states(transition)):
        raise ModelError(
            f"states is {count:,}, but a fit with every transition allowed is limited to {MOST_STATES:,} states.",
            remedy="Give a sparse transition=.",
            argument="states",
            value=count,
        )


def state_names(request: Request, emissions: Emissions, labels: Array | None) -> LabelEncoder:
    states, transition = request.states, request.transition
    count = states if isinstance(states, int | np.integer) else None
    if isinstance(states, str):  # it would be a state for each character
        raise make_type_error("states", "a count or a list of names", states, ModelError)
    if states is None and request.start is not None:
        return request.start._parts.states
    _check_state_count(len(states) if isinstance(states, Sized) else count, request.starting("transition"))
    if isinstance(states, bool) or (states is not None and count is None):
        return cast(LabelEncoder, read_states(states, None))
    if isinstance(named := named_states(transition), list):
        if count not in (None, len(named)):
            raise ModelError(f"states is {count}, but transition names {len(named)} states. Make them agree.")
        return LabelEncoder(named, "state")
    marked = len(exact) if isinstance(exact := getattr(transition, "exact", ()), dict) else 0
    if count is None:
        count = named or next((f.n_states + marked for f in emissions.families if f.n_states), None)
    if request.start is not None and count == request.start.n_states:
        return request.start._parts.states
    if labels is not None:
        seen = distinct(labels, "label")
        if count is None or not set(seen) <= set(range(count)):
            if count is not None and len(seen) > count:
                raise DataError(
                    f"The labels name {len(seen)} states, but the model has {count}. Raise states, or leave it out."
                )
            spare = [f"unlabelled {n + 1}" for n in range((count or 0) - len(seen))]
            if seen:
                return LabelEncoder(seen + spare, "state")
    if count is None:
        raise ModelError("fit needs the states: give states=3, labels=, or start=model. To compare counts, use select.")
    names = read_states(count, None, transition)
    assert names is not None
    return names


def starting_moves(request: Request, matrix: Matrix | None, names: LabelEncoder) -> tuple[Matrix, Floats | None, bool]:
    """The transitions, the stops, and whether their values were given and not only their pattern."""
    start, size = request.start, len(names)
    stop = None if start is None else start.stop
    if matrix is None:
        _check_state_count(size, None)
        matrix, is_mask = Matrix.from_dense(np.ones((size, size))), True
    elif start is not None and matrix is start._parts.matrix and start._parts.driver is None:
        return matrix, stop, True
    else:
        is_mask = bool((matrix.values == 1).all() and (matrix.row_sums(matrix.values) != 1).any())
    if is_mask:
        ways = matrix.row_sums(matrix.values)
        if not ways.all():
            raise ModelError(
                f"transition allows no move from state {names[int(ways.argmin())]!r}. Allow it to stay where it is."
            )
        matrix = matrix.with_values(((1 if stop is None else 1 - stop) / ways)[matrix.source])
    return *normalised(matrix, names, stop), not is_mask


def starting_distribution(
    request: Request, names: LabelEncoder, matrix: Matrix, one_sequence: bool
) -> tuple[Floats | None, bool, bool]:
    """The start, whether it is state0, and whether its values were given."""
    initial, start = request.initial, request.start
    if isinstance(request.starting("initial"), Logit):
        return np.full(len(names), 1 / len(names)), False, False
    if initial is None and start is not None:
        if start._parts.start is not None or request.transition is None or is_irreducible(matrix):
            return start._parts.start, start._parts.moves_first, True
        initial = "free"  # the new moves leave states that a stationary start would never visit
    if initial is None:
        held = {request.fixed} if isinstance(request.fixed, str) else set(request.fixed or ())
        initial = "stationary" if one_sequence and "initial" not in held and is_irreducible(matrix) else "free"
    if not isinstance(initial, str):
        return distribution(initial, "initial", names), False, True
    if initial not in ("stationary", "free"):
        raise ModelError(f"initial must be 'stationary', 'free' or probabilities, not {initial!r}.")
    if initial == "free":
        known = start is not None and isinstance(start.initial, np.ndarray)
        return start.initial if start and known else np.full(len(names), 1 / len(names)), False, known
    if start is not None and start.stop is not None:
        raise ModelError("A chain that stops has no stationary distribution. Use initial='free'.")
    if (left := closed_classes(matrix) < 0).any():
        raise ModelError(
            f"The chain leaves state {names[int(left.argmax())]!r} for good, so a stationary start would never "
            "visit it. Use initial='free'."
        )
    return None, False, False
