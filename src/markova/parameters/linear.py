"""Coefficients that act together through linear predictors, so that they must be moved together.

Slopes are taken in a basis in which the terms are uncorrelated. So a covariate's units and origin do not matter.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from markova.arrays import Array, Floats
from markova.errors import DataError, format_list
from markova.parameters.parameter_set import ParameterSet
from markova.parameters.rules import Rules

#: What stands for all of a set's coefficients where parameters are keyed by name. No term can be called this.
LINEAR = ""
_COLLINEAR = 1e-11


class Frame(NamedTuple):
    """The terms are `basis @ root`, where the columns of the basis are orthogonal and have a mean square of 1."""

    root: Floats
    inverse: Floats

    @classmethod
    def of(cls, design: Floats, names: Sequence[str], owner: str) -> Frame:
        """Refuse terms that the data cannot tell apart."""
        padded = design if len(design) >= len(names) else np.vstack([design, np.zeros((len(names),) * 2)])
        root = np.linalg.qr(padded, mode="r") / np.sqrt(max(len(design), 1))
        sizes = np.linalg.norm(root, axis=0)
        if (dependent := np.abs(np.diag(root)) <= _COLLINEAR * sizes).any():
            n = int(dependent.argmax())
            shares = np.abs(np.linalg.solve(root[:n, :n], root[:n, n])) * sizes[:n]
            others = [name for name, share in zip(names, shares, strict=False) if share > 1e-6 * sizes[n]]
            problem = f"collinear with {format_list(others)}" if others else "always 0"
            raise DataError(
                f"The term {names[n]!r} of {owner} is {problem} "
                f"in the {len(design):,} rows that use it, so its coefficient cannot be learnt. Drop it."
            )
        return cls(root, np.linalg.inv(root))


class Score(NamedTuple):
    """The slope and curvature of the expected log-likelihood, for blocks of coefficients that do not interact."""

    gradient: Floats  # (copies, blocks, size)
    information: Floats  # (copies, blocks, size, size)

    @classmethod
    def of(cls, basis: Floats, slopes: Floats, curvatures: Floats) -> Score:
        """From the derivatives in each block's predictor at each point, as (copies, points, blocks)."""
        across = curvatures.swapaxes(1, 2)
        information = np.stack([across @ (basis * column[:, None]) for column in basis.T], axis=2)
        return cls(slopes.swapaxes(1, 2) @ basis, information)


class Linear(ParameterSet):
    """A set some of whose parameters are coefficients."""

    #: The most that one update may change a predictor, as a root mean square.
    longest_step: float = 3.0

    @property
    def linear(self) -> list[str]:
        return list(self.domains)

    def blocked(self, arrays: Mapping[str, Array], copies: int) -> Array:
        """Arrays shaped like the `linear` parameters, laid out as a `Score`'s gradient is."""
        raise NotImplementedError

    def stepped(self, steps: Floats) -> Self:
        """The set with these steps, in that layout, added to its coefficients."""
        raise NotImplementedError

    def block_root(self) -> Floats:
        """The matrix that takes a block of coefficients to the basis of a `Score`."""
        raise NotImplementedError

    def score(self, statistics: Any) -> Score:
        return statistics

    def directions(self, rules: Rules) -> tuple[Floats, Floats]:
        """How the rules let one model move, as (blocks, size, ways): in coefficients, and in the basis."""
        slots, count = {}, 0
        for name in self.linear:
            shape = (len(self._values[name]) // rules.copies, *self._values[name].shape[1:])
            own = (1, *shape[1:]) if name in rules.shared else shape
            slots[name] = np.broadcast_to(count + np.arange(np.prod(own)).reshape(own), shape)
            if name in rules.held:
                slots[name] = np.where(rules.held[name][: shape[0]], -1, slots[name])
            count += int(np.prod(own))
        layout = self.blocked(slots, 1)[0]
        free = (layout[..., None] == np.unique(layout[layout >= 0])) * 1.0
        basis, root = np.linalg.qr((self.block_root() @ free).reshape(layout.size, free.shape[2]))
        return free @ np.linalg.inv(root), basis.reshape(free.shape)

    def newton_step(self, score: Score, rules: Rules) -> Floats:
        ways, basis = rules.remembered("directions", lambda: self.directions(rules))
        copies, count = len(score.gradient), ways.shape[2]
        flat = basis.reshape(score.gradient[0].size, count)
        curvature = flat.T @ (score.information @ basis).reshape(copies, len(flat), count)
        ridge = 1e-7 + 1e-12 * curvature.max(axis=(1, 2), keepdims=True, initial=0.0)
        slope = score.gradient.reshape(copies, -1) @ flat
        step = np.linalg.solve(curvature + ridge * np.eye(count), slope[..., None])[..., 0]
        step[~np.isfinite(step)] = 0.0
        if self.longest_step < np.inf:
            lengths = np.linalg.norm((step @ flat.T).reshape(score.gradient.shape), axis=2).max(axis=1, initial=0.0)
            step /= np.maximum(lengths / self.longest_step, 1.0)[:, None]
        return (step @ ways.reshape(flat.shape).T).reshape(score.gradient.shape)
