"""Standard errors from the observed information, and intervals from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from markova.arrays import Booleans, Floats
from markova.errors import MarkovaError
from markova.learning.chunked import Data
from markova.learning.coordinates import ModelCoordinates
from markova.learning.design import Design, Models
from markova.learning.evaluation import Evaluation, evaluate
from markova.model.hmm import HMM
from markova.model.parts import PREFIXES
from markova.parameters.domains import Covariance, Domain, Simplex
from markova.parameters.rules import Rules
from markova.transitions.driven import Driven
from markova.validation import require_number

MOST_PARAMETERS = 3_000  # each costs two passes over the data

_STEP = 0.01  # in coordinates, where 1 is about a standard error
_NEGLIGIBLE = 1e-3  # an expected count this small is a probability on its way to 0
_FLAT = 1e-5  # the share of the information left, with the states hidden, below which a direction is undetermined


@dataclass(frozen=True)
class Uncertainty:
    """Each is keyed like `parameters()`."""

    errors: dict[str, Floats]
    boundary: dict[str, Booleans]
    domains: dict[str, Domain]
    model_at: Callable[[Floats], HMM]
    axes: Floats  # in those coordinates, each a standard error along a direction that the data decides

    def errors_of(self, function: Callable[[HMM], Any]) -> Floats:
        """The delta method."""
        at = np.asarray(function(self.model_at(np.zeros(self.axes.shape[1]))), float)
        with np.errstate(invalid="ignore"):
            steps = (axis * _STEP / np.linalg.norm(axis) for axis in self.axes)
            runs = [np.subtract(function(self.model_at(step)), function(self.model_at(-step))) for step in steps]
        return np.sqrt(
            sum((run * np.linalg.norm(axis) / (2 * _STEP)) ** 2 for run, axis in zip(runs, self.axes, strict=True))
            + np.zeros_like(at)
        )


def domains_of(model: HMM) -> dict[str, Domain]:
    parts = model._parts
    families = [*parts.emissions.prefixed(), *((PREFIXES[key], part) for key, part in parts.structures.items())]
    own = {prefix + name: family.domains[name] for prefix, family in families for name in family.parameters()}
    return {name: own.get(name, Simplex()) for name in model.parameters()}


def _held_on_edges(part: Any, statistics: Any, rules: Rules, visits: Floats) -> Rules:
    """Also hold the entries that could be moved onto a boundary at no cost in likelihood."""
    if isinstance(part, Driven):
        edges = part.held(np.trace(statistics.information[0], axis1=1, axis2=2) < _NEGLIGIBLE)
    else:
        edges, units = {}, part.units()
        for name, values in part.parameters().items():
            domain, counts = part.domains[name], rules.pool(name, visits)
            if isinstance(domain, Simplex):
                edges[name] = rules.pool(name, part.gradient(statistics)[name]) < _NEGLIGIBLE
            else:
                edges[name] = ((domain.room(values) / units[name]).T ** 2 * np.maximum(counts, 1.0)).T < _NEGLIGIBLE
    return replace(rules, held={name: edge | rules.held.get(name, False) for name, edge in edges.items()})


def _interior(design: Design, top: Evaluation) -> Design:
    """The design that holds whatever is on a boundary, where the usual theory does not apply."""
    design, visits = design.holding_widths(top.models), top.visits[0]
    rules = tuple(
        _held_on_edges(*own, visits) for own in zip(top.models.families, top.statistics, design.rules, strict=True)
    )
    structure_rules = {
        key: _held_on_edges(part, top.structure_statistics[key], design.structure_rules[key], visits)
        for key, part in top.models.structures.items()
    }
    # Under a stationary start, a move that is never made can still be what lets the first state be reached.
    moves = (top.move_counts[0] < _NEGLIGIBLE) & ~(
        design.stationary & (top.models.moves[0] * np.maximum(visits, 1)[design.move_groups] > _NEGLIGIBLE)
    )
    moves, start = (
        mask if held is None else mask | held
        for mask, held in ((moves, design.held_moves), (top.start_counts[0] < _NEGLIGIBLE, design.held_start))
    )
    return replace(design, rules=rules, held_moves=moves, held_start=start, structure_rules=structure_rules)


def _flat_parameters(design: Design, models: Models) -> Floats:
    return np.concatenate([values.ravel() for values in HMM._of(design.parts(models)).parameters().values()])


def _create_coordinates(design: Design, top: Evaluation) -> ModelCoordinates:
    coordinates = ModelCoordinates(design, top)
    if coordinates.size > MOST_PARAMETERS:
        raise MarkovaError(
            f"Standard errors are limited to {MOST_PARAMETERS:,} free parameters, and there are {coordinates.size:,}. "
            "Use bootstrap()."
        )
    return coordinates


def _differences(design: Design, top: Evaluation, training: Data) -> tuple[Floats, Floats]:
    """Along each coordinate: the change in every parameter, and in the gradient."""
    coordinates = _create_coordinates(design, top)
    slopes, information = (
        np.empty((coordinates.size, len(_flat_parameters(design, top.models)))),
        np.zeros((coordinates.size,) * 2),
    )
    for i, step in enumerate(np.eye(coordinates.size) * _STEP):
        up, down = coordinates.models_at(step), coordinates.models_at(-step)
        slopes[i] = (_flat_parameters(design, up) - _flat_parameters(design, down)) / (2 * _STEP)
        above, below = (coordinates.gradient(z, evaluate(design, m, training)) for z, m in ((step, up), (-step, down)))
        information[i] = (below - above) / (2 * _STEP)
    return slopes, (information + information.T) / 2


def _find_free_entries(design: Design, top: Evaluation) -> Booleans:
    """The entries that some coordinate moves. The step is one-sided, since at a boundary the map is symmetric."""
    coordinates = _create_coordinates(design, top)
    values = _flat_parameters(design, coordinates.models_at(np.zeros(coordinates.size)))
    is_free = np.zeros(len(values), bool)
    for step in np.eye(coordinates.size) * _STEP:
        is_free |= np.abs(_flat_parameters(design, coordinates.models_at(step)) - values) > 1e-14 * np.abs(values)
    return is_free


def uncertainty(design: Design, fitted: Evaluation, training: Data) -> Uncertainty:
    """The information is the central difference of the gradient, and the delta method carries it to each parameter."""
    models = fitted.models
    top, model = evaluate(design, models, training), HMM._of(design.parts(models))
    if not np.isclose(top.log_likelihood[0], fitted.log_likelihood[0], rtol=1e-11, atol=1e-9):
        raise MarkovaError("The data has been changed in place since the fit. Fit again, or fit a copy of it.")
    values = model.parameters()
    domains = domains_of(model)
    ends = np.cumsum([array.size for array in values.values()])[:-1]

    def named(flat: Floats) -> dict[str, Floats]:
        return {name: part.reshape(values[name].shape) for name, part in zip(values, np.split(flat, ends), strict=True)}

    slopes, information = _differences(interior := _interior(design, top), top, training)
    for name, part in zip(values, np.split(slopes, ends, axis=1), strict=True):
        part[:] = domains[name].difference(part * 2 * _STEP) / (2 * _STEP)
    sizes, directions = np.linalg.eigh(information)
    loadings, firm = (directions.T @ slopes) ** 2, sizes > _FLAT
    errors = np.sqrt((loadings[firm] / sizes[firm, None]).sum(axis=0))
    undetermined = loadings[~firm].sum(axis=0) > 1e-6 * loadings.sum(axis=0)

    # An entry is on a boundary if only that keeps it from moving, or if it is a probability of exactly 0 or 1.
    loose = replace(
        top,
        models=replace(
            models,
            moves=models.moves + 0.01 * (design.first.moves > 0),
            start=models.start + 0.01 * (design.first.start > 0),
        ),
    )
    tiny = 1e-14 * np.abs(_flat_parameters(design, models))
    free = _find_free_entries(design, loose)
    still = (np.abs(slopes) <= 100 * tiny).all(axis=0)
    extreme = np.concatenate([np.isin(v, domains[name].bounds).ravel() for name, v in values.items()])
    boundary = still & (free | extreme)
    errors = np.where(boundary | undetermined, np.nan, np.where(still, 0.0, errors))
    edges, axes = (
        {name: flags > 0 for name, flags in named(boundary * 1.0).items()},
        directions[:, firm] / np.sqrt(sizes[firm]),
    )
    return Uncertainty(
        named(errors), edges, domains, partial(_model_at, design, ModelCoordinates(interior, top)), axes.T
    )


def _model_at(design: Design, coordinates: ModelCoordinates, z: Floats) -> HMM:
    return HMM._of(design.parts(coordinates.models_at(z)))


def check_level(level: float) -> float:
    if not 0 < require_number(level, "level") < 1:
        raise MarkovaError(f"level must be above 0 and below 1, such as 0.95, not {level!r}.")
    return level


def interval(values: Floats, errors: Floats, domain: Domain, level: float) -> tuple[Floats, Floats]:
    """A normal interval on the scale where the parameter has no bounds (its log or log-odds), mapped back."""
    from scipy import special

    reach = special.ndtri(0.5 + check_level(level) / 2) * np.array([-errors, errors])
    with np.errstate(all="ignore"):
        if domain.bounds == (0.0, 1.0):
            ends = special.expit(special.logit(values) + reach / (values * (1 - values)))
        elif domain.bounds[0] == 0:
            ends = values * np.exp(reach / values)
        elif isinstance(domain, Covariance):
            ends = np.where(np.eye(values.shape[1], dtype=bool), values * np.exp(reach / values), values + reach)
        else:
            ends = values + reach
    return np.where(errors == 0, values, ends[0]), np.where(errors == 0, values, ends[1])
