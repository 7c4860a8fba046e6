"""Probabilities that depend on covariates, through a multinomial logit."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers, log
from markova.data.formula import Formula
from markova.data.labels import LabelEncoder
from markova.data.rows import Rows, find_missing
from markova.errors import ModelError
from markova.parameters.domains import Real
from markova.parameters.linear import Score
from markova.transitions.driven import Chances, Driven, Drivers, distinct_rows
from markova.transitions.matrix import Matrix, names_in, read_moves
from markova.validation import make_type_error, require_integer


class Logit(Driven):
    """`Logit(formula, coefficients=)`, where `coefficients[from, to, term]` gives the log-odds against staying put.

    Row t drives the move into t or, with `lag=1`, row t - 1 does. `allowed` is a mask of the possible moves.
    As a model's `initial`, `coefficients[state, term]` gives the log-odds against the first state.
    """

    domains = {"coefficients": Real(dimensions=(2, 3))}
    _mask: Booleans  # (sources, states)

    def __init__(
        self, formula: str = "1", coefficients: Any = None, *, lag: int = 0, allowed: Any = None, transforms: Any = None
    ) -> None:
        super().__init__(coefficients)
        self.formula, self.lag, self.allowed = Formula(formula, transforms), require_integer(lag, "Logit lag"), allowed
        if not self.formula.terms:
            raise ModelError(
                f"Logit's formula {formula!r} has no terms.", remedy="Add one, such as 1.", argument="formula"
            )
        if self.lag > 1:
            raise ModelError(f"Logit lag must be 0 or 1, not {lag}. For a longer one, shift the column.")

    @property
    def terms(self) -> list[str]:
        """What the last axis of `coefficients` stands for."""
        return list(self.formula.names)

    def options(self) -> dict[str, Any]:
        allowed = {} if self.allowed is None else {"allowed": self.allowed}
        return self.formula.options() | ({"lag": self.lag} if self.lag else {}) | allowed

    def named_states(self) -> list[Any] | int | None:
        if self.allowed is None:
            return self.n_states
        return names_in(self.allowed) or read_moves(self.allowed, None).size

    def _with_mask(self, mask: Booleans, owner: str) -> Self:
        bound, coefficients = self.changed(_mask=mask), self._values.get("coefficients")
        self.check_terms(self.formula.names, owner)
        if coefficients is None:
            return bound
        if coefficients.shape[:-1] != (wanted := bound.structural().shape):
            raise ModelError(
                f"{owner} needs coefficients of shape {(*wanted, len(self.terms))}, not {coefficients.shape}."
            )
        return bound._with(coefficients)

    def bound(self, states: LabelEncoder) -> Self:
        count = len(states)
        allowed = np.ones((count, count)) if self.allowed is None else read_moves(self.allowed, states).dense
        if not np.isin(allowed, (0, 1)).all():
            raise make_type_error("allowed", "a Boolean mask", self.allowed, ModelError)
        mask = allowed != 0
        if len(mask) != count:
            raise ModelError(f"There are {count} states, but Logit allowed is {len(mask)} x {len(mask)}.")
        if not (ways := mask.sum(axis=1)).all():
            raise ModelError(f"Logit allows no move from state {states[int(ways.argmin())]!r}. Allow it to stay.")
        bound = self.changed(
            allowed=None if mask.all() else mask.tolist(), pattern=Matrix.from_dense(mask / ways[:, None])
        )
        return bound._with_mask(mask, "Logit")

    @property
    def _references(self) -> Integers:
        """Staying put or, where that is not allowed, the first move that is."""
        return (self._mask * (1 + np.eye(*self._mask.shape))).argmax(axis=1)

    def structural(self) -> Booleans:
        return ~self._mask | (np.arange(self._mask.shape[1]) == self._references[:, None])

    def _square(self, coefficients: Floats) -> Floats:
        return coefficients.reshape(-1, *self._mask.shape, coefficients.shape[-1])

    def _with(self, coefficients: Floats) -> Self:
        """The same probabilities, with the references at 0."""
        square = self._square(coefficients)
        square = (square - square[:, np.arange(len(self._mask)), self._references][:, :, None]) * self._mask[..., None]
        return self.with_parameters(
            {"coefficients": square.reshape(-1, *self.structural().shape[1:], square.shape[-1]) + 0.0}
        )

    def drivers(self, rows: Rows, observed: Booleans, *, opens: bool) -> Drivers:
        own, first = np.arange(rows.count), rows.steps == 0
        source = own - self.lag * ~first
        if not self.lag:  # no move leads into a first row, so the next one's matrix can stand for its own
            gaps = np.any([find_missing(rows.covariates[name]) for name in self.formula.columns], axis=0)
            source += first & gaps & ~np.roll(first, -1)
        used = np.zeros(rows.count, bool)
        used[source if opens else source[~first]] = True
        points, which = distinct_rows(terms := self.formula.design(rows, used))
        return Drivers(points, which[source]) if 2 * len(points) < rows.count else Drivers(terms[source], own)

    def chances(self, points: Floats) -> Chances:
        mask, coefficients = self._mask, self._square(self.coefficients)
        logs = coefficients @ points.T  # points come last, so that sums over states run along whole vectors
        logs[:, ~mask] = -np.inf
        logs -= logs.max(axis=2, keepdims=True)
        shares = np.exp(logs)
        totals = shares.sum(axis=2, keepdims=True)
        shares /= totals
        logs -= np.log(totals)
        cells = slice(None) if mask.all() else np.flatnonzero(mask)

        def by_move(table: Floats) -> Floats:
            return table.reshape(len(table), mask.size, -1).swapaxes(1, 2)

        def score(counts: Floats) -> Score:
            excess = np.zeros_like(shares)
            by_move(excess)[..., cells] = counts
            expected = excess.sum(axis=2, keepdims=True) * shares
            excess -= expected
            expected *= 1 - shares
            return Score.of(points @ self._frame.inverse, by_move(excess), by_move(expected))

        return Chances(by_move(logs)[..., cells], by_move(shares)[..., cells], score)

    def blocked(self, arrays: Mapping[str, Array], copies: int) -> Array:
        return arrays["coefficients"].reshape(copies, self._mask.size, -1)

    def stepped(self, steps: Floats) -> Self:
        return self.with_parameters({"coefficients": self.coefficients + steps.reshape(self.coefficients.shape)})

    def started(self, matrices: Floats, drivers: Drivers, rng: np.random.Generator | None) -> Self:
        basis = drivers.points[:: len(drivers.points) // 2000 + 1] @ self._frame.inverse
        basis = basis[basis.any(axis=1)]
        level = np.linalg.lstsq(basis, np.ones(len(basis)), rcond=1e-8)[0]
        slopes = np.maximum(log(matrices), -12)[..., None] * level
        if rng is not None:
            noise = rng.standard_normal(slopes.shape) * rng.choice([0, 0, 0.7], (len(slopes), 1, 1, 1))
            slopes += noise - (noise @ level)[..., None] * level
        return self._with(slopes @ self._frame.inverse.T)


class StartLogit(Logit):
    """A `Logit` for the first state, driven by a sequence's first row."""

    @classmethod
    def of(cls, given: Logit) -> StartLogit:
        if isinstance(given, StartLogit):
            return given
        if given.lag or given.allowed is not None:
            raise ModelError("A Logit for the initial distribution takes no lag and no allowed moves. Drop them.")
        return cls(coefficients=given.coefficients, **given.formula.options())

    def __repr__(self) -> str:
        return super().__repr__().removeprefix("Start")

    def bound(self, states: LabelEncoder) -> Self:
        return self._with_mask(np.ones((1, len(states)), bool), "The initial Logit")

    def structural(self) -> Booleans:
        return super().structural()[0]

    def drivers(self, rows: Rows, observed: Booleans, *, opens: bool) -> Drivers:
        first = rows.steps == 0
        points, which = distinct_rows(self.formula.design(rows.where(first), np.ones(first.sum(), bool)))
        return Drivers(points, which[np.cumsum(first) - 1])

    def taught(self, rows: Rows) -> Self:
        return super().taught(rows.where(rows.steps == 0))

    def permuted(self, order: Integers) -> Self:
        return self._with(self.coefficients[order])
