"""Several models as one row of numbers each, on scales where any number is allowed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import Floats, ratio
from markova.inference.assembly import group_sums
from markova.learning.design import Design, Models
from markova.learning.evaluation import Evaluation
from markova.parameters.domains import Covariance, Domain, NonNegative, Positive, Probability, Simplex
from markova.parameters.linear import LINEAR, Linear


class _Scale(NamedTuple):
    """To the scale and back; and from a part's own gradient, at a point on the scale, to the slope there."""

    to: Callable[[Floats], Floats]
    back: Callable[[Floats], Floats]
    pull: Callable[[Floats, Floats], Floats]


def _shares(total: Callable[[Floats], Floats]) -> _Scale:
    """For probabilities, whose gradient comes as counts. `total` gives each entry the sum of its group."""

    def pull(counts: Floats, roots: Floats) -> Floats:
        return 2 * (ratio(counts, roots) - roots * total(counts))

    return _Scale(np.sqrt, lambda roots: roots**2 / total(roots**2), pull)


_ROWS = _shares(lambda values: values.sum(axis=-1, keepdims=True))
_SCALES: dict[type[Domain], _Scale] = {
    Simplex: _ROWS,
    Covariance: _Scale(np.linalg.cholesky, lambda x: x @ x.swapaxes(1, 2), lambda g, x: 2 * g @ x),
    Probability: _Scale(lambda p: np.arcsin(np.sqrt(p)), lambda x: np.sin(x) ** 2, lambda g, x: g * np.sin(2 * x)),
    NonNegative: _Scale(np.sqrt, np.square, lambda g, x: 2 * g * x),
    Positive: _Scale(np.log, np.exp, lambda g, x: g * np.exp(x)),
    Domain: _Scale(np.asarray, np.asarray, lambda g, _: g),
}


def can_flatten(design: Design, samples: list[Any]) -> bool:
    """Whether every part has a gradient that costs little, and nothing but coefficients is held."""
    parts, families = design.template, design.first.families
    return (
        not (parts.is_timed or parts.durations or parts.moves_first)
        and (design.held_moves is None or parts.driver is not None)
        and (design.held_start is None or parts.opening is not None)
        and not any(rules.held or rules.spans for rules in design.rules)
        and all(f.formula or (f.parameters() and f.is_separable(s)) for f, s in zip(families, samples, strict=True))
    )


class Flat:
    def __init__(self, design: Design) -> None:
        self._design, groups, template = design, design.move_groups, design.template
        self._entries: list[tuple[Any, str, _Scale]] = []
        if template.driver is None:
            self._entries.append((None, "moves", _shares(lambda v: group_sums(v, groups, design.states)[:, groups])))
        if not (design.stationary or template.opening):
            self._entries.append((None, "start", _ROWS))
        for key, part in design.first.by_key().items():
            linear = part.linear if isinstance(part, Linear) else []
            self._entries += [(key, LINEAR, _SCALES[Domain])] * bool(linear)
            for name in [name for name in part.parameters() if name not in linear]:
                kind = next(kind for kind in _SCALES if isinstance(part.domains[name], kind))
                self._entries.append((key, name, _SCALES[kind]))
        self._shapes = [(-1, *values.shape[1:]) for values in self._arrays(design.first)]
        ends = np.cumsum([values.size for values in self._arrays(design.first)]).tolist()
        self._columns = list(map(slice, [0, *ends], ends, strict=False))

    def _arrays(self, models: Models) -> list[Floats]:
        parts = models.by_key()
        return [
            getattr(models, name)
            if key is None
            else parts[key].blocked(parts[key]._values, models.copies)
            if name == LINEAR
            else parts[key]._values[name]
            for key, name, _ in self._entries
        ]

    def _joined(self, arrays: Any, copies: int) -> Floats:
        return np.concatenate([values.reshape(copies, -1) for values in arrays], axis=1)

    def point(self, models: Models) -> Floats:
        pairs = zip(self._entries, self._arrays(models), strict=True)
        return self._joined((scale.to(values) for (_, _, scale), values in pairs), models.copies)

    def models(self, point: Floats, like: Models) -> Models:
        parts, changes = like.by_key(), dict[Any, dict[str, Any]]()
        for (key, name, scale), shape, columns in zip(self._entries, self._shapes, self._columns, strict=True):
            values = scale.back(point[:, columns].reshape(shape))
            if name == LINEAR:
                parts[key] = parts[key].stepped(values - parts[key].blocked(parts[key]._values, like.copies))
            else:
                changes.setdefault(key, {})[name] = values
        own = changes.pop(None, {})
        return replace(like.with_parts(parts | {k: parts[k].with_parameters(v) for k, v in changes.items()}), **own)

    def slope(self, point: Floats, now: Evaluation) -> Floats:
        """The derivative of the objective, at the `point` of the models in `now`."""
        parts, statistics = now.models.by_key(), now.statistics_by_key()
        found = {key: part.gradient(statistics[key]) for key, part in parts.items()}
        found[None] = {
            "moves": now.move_gradient(self._design),
            "start": now.start_counts,
        }
        slopes = (
            found[key][name] @ parts[key].block_root()
            if name == LINEAR
            else scale.pull(found[key][name], point[:, columns].reshape(shape))
            for (key, name, scale), shape, columns in zip(self._entries, self._shapes, self._columns, strict=True)
        )
        return self._joined(slopes, len(point))

    def units(self, models: Models) -> Floats:
        """For each number, a change that is large."""
        parts, found = models.by_key(), []
        for (key, name, scale), values in zip(self._entries, self._arrays(models), strict=True):
            if name == LINEAR:
                unit = 1 / np.linalg.norm(parts[key].block_root(), axis=0)
            elif scale is _SCALES[Covariance]:
                unit = np.sqrt(np.diagonal(values, axis1=1, axis2=2))[..., None] / 2
            else:
                unit = parts[key].units()[name] if scale is _SCALES[Domain] else 0.3 if scale.to is np.sqrt else 0.5
            found.append(np.broadcast_to(unit, values.shape))
        return self._joined(found, models.copies)
