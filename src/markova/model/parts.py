"""The parts of a model, and the checks that make them valid."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from markova.arrays import Booleans, Floats, log
from markova.data.dialect import ColumnKind
from markova.data.formula import Formula, collect_column_kinds
from markova.data.inputs import read_sequences
from markova.data.keys import Key
from markova.data.labels import LabelEncoder
from markova.data.parameters import distribution, per_state
from markova.data.sequences import Sequences
from markova.emissions.columns import Emissions
from markova.emissions.family import Family
from markova.emissions.precomputed import Precomputed
from markova.errors import Argument, Message, ModelError, format_list
from markova.inference.assembly import Process
from markova.inference.chain import Chain
from markova.inference.standing import ReadyQueries
from markova.transitions.ages import never_left
from markova.transitions.continuous import ContinuousTime
from markova.transitions.driven import Driven
from markova.transitions.logit import Logit, StartLogit
from markova.transitions.long_run import log_long_run
from markova.transitions.matrix import Matrix, normalised
from markova.transitions.structures import named_states, read_transition
from markova.validation import make_type_error

MAX_JOINT_STATE_COUNT = 20_000
#: The structures that a model may have, and what goes before the names of their parameters.
PREFIXES = {"driver": "transition.", "opening": "initial.", "durations": "durations."}


@dataclass
class Parts:
    """A model as plain values, which never change. Nothing here checks them: `read_parts` does."""

    states: LabelEncoder
    matrix: Matrix
    emissions: Emissions
    start: Floats | None  # None for the stationary distribution
    moves_first: bool = False  # whether `start` is state0, one move before the first observation
    stop: Floats | None = None
    final: Booleans | None = None
    layout: dict[str, Any] = field(default_factory=dict)  # the columns that a fit had as `sequence` and `time`
    driver: Driven | None = None  # with one, `matrix` only lists the moves
    opening: Driven | None = None  # with one, `start` is unused
    durations: Family | None = None  # with these, `matrix` has the moves between stays
    structures: dict[str, Any] = field(init=False)  # those of the last three that it has
    #: Whether it has one matrix, one start, and no use for anything but each row's own observation.
    is_plain: bool = field(init=False)

    def __post_init__(self) -> None:
        self.structures = {name: part for name in PREFIXES if (part := getattr(self, name)) is not None}
        self.is_plain = not (self.structures or any(family.formula for family in self.emissions.families))

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # the chain holds addresses

    @property
    def is_timed(self) -> bool:
        return isinstance(self.driver, ContinuousTime)

    @property
    def formulas(self) -> list[Formula]:
        return [part.formula for part in (self.driver, self.opening, *self.emissions.families) if part and part.formula]

    @cached_property
    def covariates(self) -> dict[Any, ColumnKind]:
        return collect_column_kinds(self.formulas, "numbers")

    @property
    def margin(self) -> int:
        """The rows before which a later one looks no further back."""
        return self.emissions.lags + self.emissions.history + 2

    @property
    def width(self) -> int:
        """Roughly the numbers that are held for each row of data."""
        inputs = (
            len(self.emissions.columns) + len(self.covariates)
            or (self.emissions.get_observation_spec().shape or (1,))[0]
        )
        return len(self.states) ** (self.emissions.history + 1) + inputs * (1 + self.emissions.lags)

    def require_outside_covariates(self) -> None:
        if fed := set(self.covariates) & set(self.emissions.columns):
            raise ModelError(
                f"{format_list(fed)} is both observed and a covariate, and a simulation keeps its covariates as given. "
                "Simulate a model of that column first, and then one of the rest."
            )

    def read_sequences(self, data: Any, lengths: Any = None, sequence: Key = None, time: Key = None) -> Sequences:
        """A dataframe's sequence and time columns default to those of the fit."""
        return read_sequences(data, self.emissions.get_observation_spec(), lengths, sequence, time, self.layout)

    @cached_property
    def log_initial(self) -> Floats:
        """The state at the first observation."""
        if self.start is None:
            return log_long_run(self.matrix)
        return self.matrix.log_push(log(self.start)) if self.moves_first else log(self.start)

    @property
    def ending(self) -> Floats | None:
        return self.stop if self.final is None else self.final * (1.0 if self.stop is None else self.stop)

    def process(self, *, ends: bool = True) -> Process:
        log_start, ending = None if self.start is None else self.log_initial[None], self.ending if ends else None
        return Process(
            self.matrix, self.matrix.values[None], log_start, ending, history=self.emissions.history, **self.structures
        )

    @cached_property
    def chain(self) -> Chain:
        """Of a plain model."""
        return Chain(self.matrix, self.log_initial, self.ending)

    @cached_property
    def ready(self) -> ReadyQueries | None:
        return ReadyQueries(self.chain, self.emissions) if self.is_plain and len(self.emissions.families) == 1 else None

    @cached_property
    def endless_chain(self) -> Chain:
        return self.chain.ending_with(None)


def read_states(states: Any, count: int | None, transition: Any = None) -> LabelEncoder | None:
    if states is None:
        states = named_states(transition) or count
    if isinstance(states, str) and not states.isalpha():  # "3" or "low,high" would be a state for each character
        raise make_type_error("states", "a count or a list of names", states, ModelError)
    if isinstance(states, int | np.integer):
        if isinstance(states, bool) or not 0 < states <= 10_000_000:
            raise ModelError(f"states must be a list of names, or a count from 1 to 10,000,000, not {states}.")
        size = None if transition is None or states <= 1000 else named_states(transition)
        if isinstance(size, int) and size != states:  # before so many names are built
            raise ModelError(f"There are {states:,} states, but transition has {size:,}.", remedy="Make them agree.")
        states = range(states)
    return None if states is None else LabelEncoder(states, "state")


def read_final(final: Any, states: LabelEncoder) -> Booleans | None:
    if final is None:
        return None
    if isinstance(final, Mapping):
        raise make_type_error("final", "a list of states", final, ModelError)
    allowed = np.zeros(len(states), bool)
    for name in [final] if isinstance(final, str) or not hasattr(final, "__iter__") else final:
        if isinstance(name, bool | np.bool_) and not isinstance(states[0], bool):
            raise ModelError("final lists the states that may end a sequence, by name. It is not a mask.")
        allowed[states.position(name, "final")] = True
    if not allowed.any():
        raise ModelError("final lists no state, so no sequence could end. Name at least one, or leave final out.")
    return allowed


def marks_of(driver: Driven | None, states: LabelEncoder) -> tuple[tuple[int, Any], ...]:
    return tuple(driver.marks(states).items()) if isinstance(driver, ContinuousTime) else ()


def fitted_to(emissions: Emissions, states: LabelEncoder) -> Emissions:
    """Check that the families have the states that emit, and give them all. `Precomputed` takes a column for each."""
    emitting: Any = emissions.marks and emissions.emitting(len(states))
    names = LabelEncoder(states.decode(np.flatnonzero(emitting)), "state") if emissions.marks else states
    for prefix, family in emissions.prefixed():
        if family.n_states not in (None, len(names)):
            raise ModelError(
                f"{prefix[:-1]} has {family.n_states} states, but the chain has {len(names)}"
                f"{' that no value marks' * bool(emissions.marks)}. "
                f"The first axis of each of {type(family).__name__}'s parameters is the state."
            )
    families = [
        f.changed(shape=(len(states),)) if isinstance(f, Precomputed) else f.aligned(names) for f in emissions.families
    ]
    if emissions.marks:
        families = [family.of_states(np.maximum(np.cumsum(emitting) - 1, 0)).aligned(states) for family in families]
    return emissions.with_families(families)


def check_combination(parts: Parts) -> None:
    """Refuse parts that have no meaning together."""
    if parts.is_plain:
        return
    history, semi = parts.emissions.history, parts.durations is not None
    if len(parts.states) ** (history + 1) > MAX_JOINT_STATE_COUNT and history:
        raise ModelError(
            f"With form='mean', {len(parts.states)} states and {history} lags make {len(parts.states)}^{history + 1} "
            f"joint states, past the limit of {MAX_JOINT_STATE_COUNT:,}.",
            remedy=Message("Use fewer, or ", Argument("form", "intercept"), "."),
            argument="lags",
            value=history,
        )
    at_once = [part.formula for part in (parts.opening, parts.driver) if isinstance(part, Logit) and not part.lag]
    circular = {name for formula in at_once for name in formula.columns} & set(parts.emissions.columns)
    for key, family in zip(parts.emissions.keys or (), parts.emissions.families, strict=False):
        circular |= set(family.formula.columns if family.formula else ()) & set(
            key if isinstance(key, tuple) else [key]
        )
    reasons = {
        f"{format_list(circular)} would explain itself in the same row. Use Regression's lags=, or Logit's lag=1.": (
            bool(circular)
        ),
        "stop belongs to a plain chain, so it cannot go with a structure or a Regression. Use final.": (
            parts.stop is not None
        ),
        "state0 is one move before the first row, and this transition has no such move. Give initial.": (
            parts.moves_first and (parts.driver is not None or semi)
        ),
        "form='mean' needs a chain that takes one Markov step a row. Use form='intercept' with this transition.": (
            history and (semi or parts.is_timed)
        ),
        "Regressions with form='mean' in one model must have the same lags.": (
            len({family.history for family in parts.emissions.families} - {0}) > 1
        ),
        "A stay in a state that is never left has no equilibrium. Give initial as probabilities.": (
            semi and parts.start is None and len(parts.states) > 1 and never_left(parts.matrix).any()
        ),
    }
    for reason, applies in reasons.items():
        if applies:
            raise ModelError(reason)


def read_parts(
    *,
    states: Any,
    initial: Any,
    state0: Any,
    transition: Any,
    emission: Any,
    final: Any,
    stop: Any,
    columns: Any,
    by: str = "row",
) -> Parts:
    if (names := read_states(states, None, transition)) is None:
        raise ModelError(f"transition is {transition!r}, with no values. Give them, or learn them with markova.fit.")
    matrix, driver, durations = read_transition(transition, names)
    if (initial is None) == (state0 is None):
        raise ModelError(
            "Give exactly one of initial (the state at the first observation, or 'stationary') and state0 "
            "(the state one step before it)."
        )
    if stop is not None and (state0 is not None or isinstance(initial, str)):
        raise ModelError("stop cannot go with state0 or a stationary start. Give initial as probabilities.")
    matrix, stop = normalised(matrix, names, None if stop is None else per_state(stop, "stop", names), by)
    final = read_final(final, names)
    if stop is not None and not (stop if final is None else stop[final]).any():
        raise ModelError("stop is 0 in every state that may end a sequence, so none could. Raise it, or leave it out.")
    if isinstance(initial, str) and initial != "stationary":
        raise ModelError(
            f"initial must be probabilities or 'stationary', not {initial!r}. For one state, write {{{initial!r}: 1}}."
        )
    given, label = (initial, "initial") if state0 is None else (state0, "state0")
    opening = StartLogit.of(initial).bound(names) if isinstance(initial, Logit) else None
    given = given if opening is None else np.full(len(names), 1 / len(names))
    start = None if isinstance(initial, str) else distribution(given, label, names)

    emissions = fitted_to(replace(Emissions.read(emission, columns), marks=marks_of(driver, names)), names)
    parts = Parts(names, matrix, emissions, start, state0 is not None, stop, final, {}, driver, opening, durations)
    for prefix, part in [*emissions.prefixed(), *((PREFIXES[name], part) for name, part in parts.structures.items())]:
        if missing := part.missing_parameters():
            raise ModelError(
                f"{prefix[:-1]} is {part!r}, with no value for {' or '.join(missing)}. "
                "Give values, or learn them with markova.fit."
            )
    check_combination(parts)
    _ = parts.log_initial  # an ambiguous stationary start is refused now
    return parts
