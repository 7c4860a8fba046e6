"""A model in tables that people can read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from markova.arrays import Floats
from markova.errors import MarkovaError
from markova.model.parts import PREFIXES
from markova.text import Table
from markova.transitions.driven import Driven

if TYPE_CHECKING:
    from markova.model.hmm import HMM

_MOST_STATES, _MOST_COLUMNS = 50, 24


def figure(value: float) -> str:
    """Four digits, with no exponent in the everyday range."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}" if value == value else "-"


def probability(value: float) -> str:
    return f"{value:.4f}" if value >= 1e-3 else "0" if value == 0 else f"{value:.1e}"


def _emitting(model: HMM) -> list[Any]:
    return model._parts.states.decode(np.flatnonzero(model._parts.emissions.emitting(model.n_states)))


def _structure(model: HMM, name: str) -> Any:
    return next((part for key, part in model._parts.structures.items() if name.startswith(PREFIXES[key])), None)


def _axis_names(model: HMM, name: str, values: Floats) -> list[Sequence[object]]:
    names: list[Sequence[object]] = [model.states, *map(range, values.shape[1:])]
    if name.partition(".")[0] == "transition":
        names[1] = model.states
    if (part := _structure(model, name)) and name.endswith(("coefficients", "probabilities")):
        names[-1] = part.terms if isinstance(part, Driven) else part.symbols
    emissions = model._parts.emissions
    for key, (prefix, family) in zip(emissions.keys or [None], emissions.prefixed(), strict=True):
        if name.startswith(prefix):
            labels = (
                ()
                if name.endswith("weights")
                else family.get_observation_spec().symbols or (key if isinstance(key, tuple) else ())
            )
            names = [_emitting(model), *(list(labels) if len(labels) == len(axis) else axis for axis in names[1:])]
    return names


def parameter_rows(model: HMM, name: str) -> Iterator[tuple[str, tuple[int, ...], float]]:
    """Each entry of a parameter, but for a structure's placeholders: its label, its index and its value."""
    values, part = model.parameters()[name], _structure(model, name)
    axes = _axis_names(model, name, values)
    skipped = part.held()[name.partition(".")[2]] if isinstance(part, Driven) else np.broadcast_to(False, values.shape)
    for index in np.ndindex(values.shape):
        if not skipped[index]:
            label = ", ".join(str(axis[i]) for axis, i in zip(axes, index, strict=True))
            yield f"{name}[{label}]", index, float(values[index])


def stay_unit(model: HMM) -> str:
    unit = getattr(model._parts.driver, "unit", None)
    return f"{unit}s" if unit else "units of time" if model._parts.is_timed else "steps"


def _by_state(states: Sequence[Any], caption: str, columns: dict[str, Sequence[str]], corner: str = "state") -> Table:
    shown = dict(list(columns.items())[:_MOST_COLUMNS])
    cut = len(shown) < len(columns) or len(states) > _MOST_STATES
    rows = zip(map(str, states[:_MOST_STATES]), *shown.values(), strict=False)
    return Table(caption + " (in part)" * cut, [[corner, *shown], *rows])


def _chain(model: HMM) -> Table:
    columns: dict[str, Any] = (
        {"start": map(probability, start)} if isinstance(start := model.initial, np.ndarray) else {}
    )
    with suppress(MarkovaError):  # which is also where they depend on covariates
        columns["long-run share"] = map(probability, model.stationary()) if model.n_states <= 1000 else None
    with suppress(MarkovaError):
        columns["mean stay"] = ["for good" if stay == np.inf else figure(stay) for stay in model.sojourn_times()]
    columns = {name: column for name, column in columns.items() if column is not None}
    if model.stop is not None:
        columns["stop"] = map(probability, model.stop)
    if model.final is not None:
        columns["may end"] = ("yes" if state in model.final else "no" for state in model.states)
    return _by_state(model.states, "The states", columns)


def _family(model: HMM, prefix: str, family: Any, title: str, states: Sequence[Any]) -> Table:
    columns: dict[str, Any] = {}
    for name, values in family.parameters().items():
        axes, flat = _axis_names(model, prefix + name, values)[1:], values.reshape(len(values), -1)
        chosen = np.sort(np.argsort(-flat.max(axis=0), kind="stable")[: _MOST_COLUMNS + 1])
        for n in chosen:
            within = ", ".join(
                str(axis[i]) for axis, i in zip(axes, np.unravel_index(n, values.shape[1:] or 1), strict=False)
            )
            label = within if name == "probabilities" else f"{name}[{within}]" if within else name
            columns[label] = map(figure, flat[:, n])
    kinds = " of ".join(dict.fromkeys(type(part).__name__ for part in family.members()))
    return _by_state(states, f"{title}: {kinds}" + ", in the mean form" * bool(family.history), columns)


def _square(model: HMM, caption: str, cells: Floats, written: Callable[[float], str]) -> Table:
    columns: dict[str, Any] = {
        f"to {name}": map(written, column) for name, column in zip(model.states, cells.T, strict=False)
    }
    return _by_state(model.states, caption, columns, "from")


def _coefficients(model: HMM, part: Any, caption: str) -> Table:
    """A row for each block that is not a placeholder."""
    rows = [
        [" to ".join(str(model.states[k]) for k in at), *map(figure, part.coefficients[tuple(at)][:_MOST_COLUMNS])]
        for at in np.argwhere(~part.structural())
    ]
    cut = len(rows) > 4 * _MOST_STATES or len(part.terms) > _MOST_COLUMNS
    return Table(caption + " (in part)" * cut, [["", *part.terms[:_MOST_COLUMNS]], *rows[: 4 * _MOST_STATES]])


def _moves(model: HMM) -> Iterator[Table]:
    parts, shown = model._parts, np.arange(min(model.n_states, _MOST_STATES))
    if parts.opening:
        yield _coefficients(model, parts.opening, "The log-odds of each start, against the first state")
    if parts.driver is None:
        moves = np.exp(parts.matrix.log_of(*np.meshgrid(shown, shown, indexing="ij")))
        yield _square(model, "Where a stay leads" if parts.durations else "The chance of each move", moves, probability)
    elif parts.is_timed:
        caption = f"The rate of each move, in {stay_unit(model)}" + ", where every term is 0" * bool(
            parts.driver.formula.columns
        )
        yield _square(model, caption, parts.driver.rates, figure)
    if parts.driver and parts.driver.coefficients is not None:
        meaning = "The log of each rate's ratio" if parts.is_timed else "The log-odds of each move, against staying"
        yield _coefficients(model, parts.driver, meaning)
    if parts.durations:
        title = "The length of a stay" + ", less one step" * (not hasattr(parts.durations, "symbols"))
        yield _family(model, PREFIXES["durations"], parts.durations, title, model.states)


def described(model: HMM) -> list[Table]:
    """The states, what they emit, and their moves."""
    emissions, states = model._parts.emissions.shown(), _chain(model)
    named = zip(emissions.prefixed(), emissions.labels(), strict=True)
    families = [_family(model, *pair, ", ".join(labels), _emitting(model)) for pair, labels in named]
    return [*[states] * (len(states.rows[0]) > 1), *families, *_moves(model)]
