"""Unconstrained coordinates around a model, scaled so that a step of 1 is about one standard error.

That scaling is what makes direct maximisation quick, and blind to the data's units.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from markova.arrays import Booleans, Floats, Integers, ratio
from markova.learning.design import Design, Models
from markova.learning.evaluation import Evaluation
from markova.parameters.domains import Covariance, Domain, Simplex
from markova.parameters.linear import LINEAR, Linear
from markova.parameters.rules import Rules, Span

Values = dict[Hashable, Floats]


class Block:
    """One parameter. At coordinates of zero it has its present values."""

    size: int

    def at(self, z: Floats) -> Floats:
        raise NotImplementedError

    def pull(self, z: Floats, gradient: Floats) -> Floats:
        """The derivative in the coordinates, from the one that a family gives."""
        raise NotImplementedError


class _Entries(Block):
    def __init__(self, domain: Domain, values: Floats, free: Booleans, scale: Floats) -> None:
        self._domain, self._values, self._free, self._scale = domain, values, free, scale[free]
        self.size = len(self._scale)

    def at(self, z: Floats) -> Floats:
        values = self._values.copy()
        values[self._free] = self._domain.shifted(values[self._free], z * self._scale)
        return values

    def pull(self, z: Floats, gradient: Floats) -> Floats:
        return gradient[self._free] * self._domain.slope(self._values[self._free], z * self._scale) * self._scale


class Proportions(Block):
    """Groups of probabilities, as squares over their sum, so that zero is an ordinary point.

    The largest of each group keeps its root, which leaves one coordinate for each degree of freedom.
    """

    def __init__(self, values: Floats, groups: Integers, free: Booleans, counts: Floats) -> None:
        self._values, self._free = values, np.flatnonzero(free)
        self._groups, present = groups[self._free], values.ravel()[self._free]
        self._mass = np.bincount(self._groups, present, len(counts))[self._groups]
        self._roots = np.sqrt(ratio(present, self._mass))
        order = np.lexsort((-present, self._groups))
        self._moving = np.sort(order[1:][np.diff(self._groups[order]) == 0])
        self._scale = 0.5 / np.sqrt(np.maximum(counts[self._groups] * self._mass, 1.0))[self._moving]
        self.size = len(self._moving)

    def _shares(self, z: Floats) -> tuple[Floats, Floats]:
        roots = self._roots.copy()
        roots[self._moving] += z * self._scale
        return roots, ratio(roots**2, np.bincount(self._groups, roots**2)[self._groups])

    def at(self, z: Floats) -> Floats:
        values = self._values.copy()
        if self.size:
            values.flat[self._free] = self._shares(z)[1] * self._mass
        return values

    def pull(self, z: Floats, gradient: Floats) -> Floats:
        if not self.size:
            return z
        (roots, shares), counts = self._shares(z), gradient.ravel()[self._free]
        excess = counts - shares * np.bincount(self._groups, counts)[self._groups]
        return 2 * ratio(excess * np.sign(roots), np.abs(roots))[self._moving] * self._scale


class _Covariances(Block):
    """Each root is multiplied by a lower triangle that starts as the identity."""

    def __init__(self, values: Floats, free: Booleans, counts: Floats) -> None:
        self._values, self._free = values, free.all(axis=(1, 2))
        self._roots, self._lower = np.linalg.cholesky(values[self._free]), np.tril_indices(values.shape[1])
        self._scale = 1 / np.sqrt(np.maximum(counts[self._free], 1.0))[:, None]
        self._diagonal = self._lower[0] == self._lower[1]
        self.size = len(self._roots) * len(self._diagonal)

    def _factors(self, z: Floats) -> tuple[Floats, Floats]:
        steps, triangle = z.reshape(len(self._roots), len(self._diagonal)) * self._scale, np.zeros_like(self._roots)
        triangle[:, *self._lower] = entries = np.where(self._diagonal, np.exp(steps), steps)
        return self._roots @ triangle, np.where(self._diagonal, entries, 1.0)

    def at(self, z: Floats) -> Floats:
        roots, values = self._factors(z)[0], self._values.copy()
        product = roots @ roots.swapaxes(1, 2)
        values[self._free] = (product + product.swapaxes(1, 2)) / 2
        return values

    def pull(self, z: Floats, gradient: Floats) -> Floats:
        roots, slopes = self._factors(z)
        return (
            2 * (self._roots.swapaxes(1, 2) @ gradient[self._free] @ roots)[:, *self._lower] * slopes * self._scale
        ).ravel()


class _Spanned(Block):
    """A parameter that moves only as the data's features do. `inner` has the entries of those that are free."""

    def __init__(self, inner: Block, values: Floats, span: Span) -> None:
        self._inner, self._values, self._basis, self.size = inner, values, span.basis, inner.size
        self._origin = inner.at(np.zeros(inner.size))

    def at(self, z: Floats) -> Floats:
        change = (self._inner.at(z) - self._origin) @ self._basis.T
        if change.ndim == 3:
            change = self._basis @ change
            change = (change + change.swapaxes(1, 2)) / 2
        return self._values + change

    def pull(self, z: Floats, gradient: Floats) -> Floats:
        return self._inner.pull(z, (gradient if gradient.ndim == 2 else self._basis.T @ gradient) @ self._basis)


class _Shared(Block):
    def __init__(self, one: Block, states: int) -> None:
        self._one, self._states, self.size = one, states, one.size

    def at(self, z: Floats) -> Floats:
        return np.repeat(self._one.at(z), self._states, axis=0)

    def pull(self, z: Floats, gradient: Floats) -> Floats:
        return self._one.pull(z, gradient.sum(axis=0, keepdims=True))


class _Coefficients(Block):
    """All of a part's `linear` parameters, along directions that its information makes independent."""

    def __init__(self, part: Linear, rules: Rules, statistics: Any) -> None:
        self._part, (ways, basis) = part, part.directions(rules)
        self.size, self._shape = ways.shape[2], (1, *ways.shape[:2])
        flat = basis.reshape(np.prod(self._shape), self.size)
        curvature = flat.T @ (basis if statistics is None else part.score(statistics).information[0] @ basis).reshape(
            flat.shape
        )
        sizes, axes = np.linalg.eigh(curvature)
        axes = axes / np.sqrt(np.maximum(sizes, 0) + 0.1)
        self._ways, self._basis = ways @ axes, flat @ axes

    def at(self, z: Floats) -> Any:
        moved = self._part.stepped((self._ways @ z).reshape(self._shape)).parameters()
        return {name: moved[name] for name in self._part.linear}

    def pull(self, z: Floats, gradient: Floats) -> Floats:
        return gradient.ravel() @ self._basis


def family_blocks(family: Any, rules: Rules, visits: Floats, statistics: Any = None) -> dict[Hashable, Block]:
    """For a family or a structure."""
    linear = family.linear if isinstance(family, Linear) else []
    blocks: dict[Hashable, Block] = {LINEAR: _Coefficients(family, rules, statistics)} if linear else {}
    own = {name: values for name, values in family.parameters().items() if name not in linear}
    units = family.units() if own else {}
    for name, values in own.items():
        domain, counts, unit = family.domains[name], visits, units[name]
        free = ~rules.held[name] if name in rules.held else np.ones(values.shape, bool)
        if name in rules.shared:
            values, free, counts, unit = (
                values[:1],
                free[:1],
                visits.sum(keepdims=True),
                unit.min(axis=0, keepdims=True),
            )
        block: Block
        whole, span = values, rules.spans.get(name)
        if span is not None:
            chosen = np.ix_(np.arange(len(values)), *[span.features] * (values.ndim - 1))
            values, free, unit = values[chosen], free[chosen], unit[chosen]
        if isinstance(domain, Simplex):
            block = Proportions(
                values, np.repeat(np.arange(len(values)), values.shape[1]), free, counts / unit[:, 0] ** 2
            )
        elif isinstance(domain, Covariance):
            block = _Covariances(values, free, counts)
        else:
            block = _Entries(domain, values, free, (unit.T / np.sqrt(np.maximum(counts, 1.0))).T)
        block = block if span is None else _Spanned(block, whole, span)
        blocks[name] = _Shared(block, len(visits)) if name in rules.shared else block
    return blocks


class Coordinates:
    def __init__(self, blocks: Mapping[Hashable, Block]) -> None:
        ends = list(accumulate((block.size for block in blocks.values()), initial=0))
        self._blocks = [
            (key, block, slice(a, b)) for (key, block), a, b in zip(blocks.items(), ends, ends[1:], strict=False)
        ]
        self.size = ends[-1]

    def at(self, z: Floats) -> dict[Any, Floats]:
        return {key: block.at(z[part]) for key, block, part in self._blocks}

    def pull(self, z: Floats, gradient: Mapping[Any, Floats]) -> Floats:
        return np.concatenate([np.empty(0), *(block.pull(z[part], gradient[key]) for key, block, part in self._blocks)])


def _free(allowed: Floats, held: Booleans | None) -> Booleans:
    return allowed > 0 if held is None else (allowed > 0) & ~held


def move_block(design: Design, moves: Floats, visits: Floats) -> Block:
    return Proportions(moves, design.move_groups, _free(design.first.moves[0], design.held_moves), visits)


class ModelCoordinates(Coordinates):
    """All that a design leaves free in one model."""

    def __init__(self, design: Design, evaluation: Evaluation) -> None:
        self._design, self._models = design, (models := evaluation.models)
        blocks: dict[Hashable, Block] = {"moves": move_block(design, models.moves, evaluation.visits[0])}
        if not design.stationary:
            free = _free(design.first.start[0], design.held_start)
            blocks["start"] = Proportions(
                models.start, np.zeros(design.states, np.int64), free, evaluation.start_counts.sum(axis=1)
            )
        rules, sums = dict[Any, Rules](enumerate(design.rules)) | design.structure_rules, evaluation.statistics_by_key()
        for key, part in models.by_key().items():
            stays = key == "durations" and evaluation.move_counts.sum() / design.states
            own = family_blocks(
                part, rules[key], np.full(design.states, stays) if stays else evaluation.visits[0], sums.get(key)
            )
            blocks |= {(key, name): block for name, block in own.items()}
        super().__init__(blocks)

    def models_at(self, z: Floats) -> Models:
        values, models = self.at(z), self._models
        moved = {
            key: part.with_parameters(
                values.get((key, LINEAR), {}) | {n: values[key, n] for n in part.domains if (key, n) in values}
            )
            for key, part in models.by_key().items()
        }
        return replace(models.with_parts(moved), moves=values["moves"], start=values.get("start", models.start))

    def gradient(self, z: Floats, evaluation: Evaluation) -> Floats:
        """The derivative of the objective. By Fisher's identity it is that of what the M-step maximises."""
        models, sums = evaluation.models, evaluation.statistics_by_key()
        moves = evaluation.move_gradient(self._design)
        gradient: Values = {"moves": moves, "start": evaluation.start_counts}
        for key, part in models.by_key().items():
            gradient |= {(key, name): slopes for name, slopes in part.gradient(sums[key]).items()}
        return self.pull(z, gradient)
