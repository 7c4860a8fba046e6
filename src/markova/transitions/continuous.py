"""A chain that can jump at any moment, and is seen at irregular times."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers, log
from markova.data.formula import INTERCEPT, Formula
from markova.data.labels import LabelEncoder
from markova.data.parameters import by_label
from markova.data.rows import Rows
from markova.data.units import SECONDS, compute_time_gaps, read_unit
from markova.errors import ModelError
from markova.parameters.domains import Rates, Real
from markova.parameters.linear import Score
from markova.transitions.driven import Chances, Driven, Drivers, distinct_rows
from markova.transitions.exponential import Exponentials, log_product
from markova.transitions.matrix import Matrix, is_mapping, names_in, read_moves
from markova.validation import make_type_error, require_integer

# A point is the formula's terms, the time since the last row, and one of these. They matter only to exact states.
_UNSEEN, _SEEN, _SEEN_AFTER_UNSEEN = range(3)
_CHUNK = 2**16  # matrix entries that are worked on at once
_MOST_JUMPS = 1e9  # between two rows
MOST_STATES = 100


def _is_mask(rates: Any) -> bool:
    if is_mapping(rates):
        return all(isinstance(v, bool) for row in rates.values() if isinstance(row, Mapping) for v in row.values())
    return bool(np.asarray(rates.toarray() if hasattr(rates, "toarray") else rates).dtype == bool)


class ContinuousTime(Driven):
    """`ContinuousTime(rates, exact=)`, for data with `time=`. `rates` is a matrix or `{from: {to: rate}}`.

    For a fit it may be a Boolean mask, or left out. `exact` lists absorbing states that are entered at their row's
    time, or maps each to the value that marks it. With a `formula`, `coefficients[from, to, term]` are log rate
    ratios, and a row's covariates hold until the next row. Dates need the `unit` that the rates are in.
    """

    domains = {"rates": Rates(), "coefficients": Real(dimensions=(3,))}
    longest_step = 2.0
    _mask: Booleans
    _exact: Integers

    def __init__(
        self,
        rates: Any = None,
        exact: Any = (),
        *,
        formula: str = "1",
        coefficients: Any = None,
        unit: str | None = None,
        transforms: Any = None,
    ) -> None:
        rates = by_label(rates)
        self._given = rates
        self._states = None if rates is None else names_in(rates)
        matrix = None if rates is None else read_moves(rates, self._states and LabelEncoder(self._states, "state"))  # type: ignore[arg-type]
        self._size = None if matrix is None else require_integer(matrix.size, "The size of rates", maximum=MOST_STATES)
        super().__init__(None if matrix is None or _is_mask(rates) else matrix.dense, coefficients)
        if isinstance(exact, bool):
            raise make_type_error("exact", "a list of states, or {state: value}", exact, ModelError)
        exact = [exact] if isinstance(exact, str | int) else exact or ()
        self.exact = dict(exact) if isinstance(exact, Mapping) else list(exact)
        self.formula, self.unit = Formula(formula, transforms), read_unit(unit)

    @property
    def terms(self) -> list[str]:
        """What the last axis of `coefficients` stands for."""
        return self.formula.names[1:]

    @property
    def linear(self) -> list[str]:
        return list(self._values)

    def options(self) -> dict[str, Any]:
        options = {"exact": self.exact, "unit": self.unit} | (self.formula.options() if self.formula.columns else {})
        return {name: value for name, value in options.items() if value}

    def missing_parameters(self) -> list[str]:
        return [name for name in super().missing_parameters() if name == "rates" or self.formula.columns]

    def named_states(self) -> list[Any] | int | None:
        return self._states or self._size

    def marks(self, states: LabelEncoder) -> dict[int, Any]:
        exact = self.exact if isinstance(self.exact, dict) else {}
        return {states.position(name, "exact"): value for name, value in exact.items()}

    def bound(self, states: LabelEncoder) -> Self:
        count, exact = len(states), np.array([states.position(name, "exact") for name in self.exact], np.int64)
        if count > MOST_STATES or self.formula.names[:1] != [INTERCEPT]:
            raise ModelError(f"ContinuousTime takes up to {MOST_STATES} states, and a formula with an intercept.")
        bound = self.changed(_exact=exact, _given=None, _states=None, _size=count)
        if self._given is not None:
            given = read_moves(self._given, states).dense
        elif hasattr(self, "_mask"):
            given = self._values.get("rates", self._mask)
        else:
            given = ~np.isin(np.arange(count), exact)[:, None] * np.ones(count)
        if len(given) != count or self._values.get("coefficients", given).shape[:2] != given.shape:
            raise ModelError(f"There are {count} states, so rates and coefficients must begin ({count}, {count}).")
        if "rates" in self._values:
            bound = bound.with_parameters({"rates": Rates().check(given, "rates")})
        mask = (given > 0) & ~np.eye(count, dtype=bool)
        if (left := mask[exact].any(axis=1)).any():
            raise ModelError(f"The exact state {states[exact[left.argmax()]]!r} must be absorbing, but rates leave it.")
        self.check_terms(self.terms, "ContinuousTime")
        reached = np.linalg.matrix_power(mask | np.eye(count, dtype=bool), count)
        return bound.changed(_mask=mask, pattern=Matrix.from_dense(reached / reached.sum(axis=1, keepdims=True)))

    def structural(self) -> Booleans:
        return ~self._mask

    def drivers(self, rows: Rows, observed: Booleans, *, opens: bool) -> Drivers:
        first = rows.steps == 0
        gaps, terms = (
            compute_time_gaps(rows, self.unit),
            self.formula.design(rows, ~np.roll(first, -1) | (first & opens)),
        )
        gaps[first] = np.median(gaps[~first]) if not first.all() else 1.0
        kinds = np.where(first | ~observed, _UNSEEN, np.where(np.roll(observed, 1), _SEEN, _SEEN_AFTER_UNSEEN))
        table = [terms[np.arange(rows.count) - ~first], gaps, kinds * bool(len(self._exact))]
        return Drivers(*distinct_rows(np.column_stack(table)))

    def point(self, rows: Rows, time: float = 1.0) -> Floats:
        return np.column_stack([super().point(rows), np.full(rows.count, time), np.full(rows.count, _UNSEEN)])

    def rates_at(self, points: Floats) -> Floats:
        """The rate matrices, as (copies, points, states, states)."""
        count = len(self._mask)
        rates = np.where(self._mask, self.rates.reshape(-1, 1, count, count), 0.0)
        if self.coefficients is None:
            rates = rates.repeat(len(points), axis=1)
        else:
            slopes = self.coefficients.reshape(len(rates), count**2, -1).swapaxes(1, 2)
            logs = log(rates) + (points[:, 1:-2] @ slopes).reshape(len(rates), -1, count, count)
            rates = np.exp(np.minimum(logs, 300.0))
        return rates - np.eye(count) * rates.sum(axis=3, keepdims=True)

    def excess(self, points: Floats) -> float:
        some = points[:: len(points) // 1000 + 1]
        return float(
            np.log((self.rates_at(some)[0].max(axis=(1, 2)) * some[:, -2]).max(initial=1)) / np.log(_MOST_JUMPS)
        )

    def _groups(self, points: Floats) -> Iterator[Integers]:
        """Points as (groups, members), where a group's members share their rates, and so most of the work."""
        size = max(1, _CHUNK // self._mask.size)
        distinct, which = distinct_rows(points[:, :-2]) if self.formula.columns else (points[:1], np.zeros(len(points)))
        if 40 * len(distinct) > len(points) and len(distinct) > 1:
            yield from np.array_split(np.arange(len(points))[:, None], -(-len(points) * 16 // size) + 1)
            return
        for members in (np.flatnonzero(which == group) for group in range(len(distinct))):
            yield from np.array_split(members[None], -(-len(members) // size), axis=1)

    def _work_out(self, points: Floats) -> tuple[Floats, Any]:
        """The logs for one array of `_groups`, and a function from their counts to a `Score`."""
        rates, exact, kinds = self.rates_at(points[:, 0]), self._exact, points[..., -1, None, None]
        between = Exponentials(rates, points[..., -2])
        logs = between.logs.copy()
        if len(exact):  # to be seen in an exact state is to have jumped there just now, or to have been seen there
            ways = np.where(kinds == _UNSEEN, np.eye(len(self._mask))[:, exact], rates[:, :, None][..., exact])
            logs[..., exact], shared = log_product(logs, log(ways))
            logs[..., exact, exact] = np.where(kinds[..., 0] == _SEEN_AFTER_UNSEEN, -np.inf, 0.0)

        def score(counts: Floats) -> Score:
            last_jumps = np.zeros_like(rates)
            if len(exact):
                before, entering = shared(counts[..., exact])
                counts[..., exact], last_jumps[..., exact] = 0.0, entering.sum(axis=2)
                counts += before
            jumps, waits = between.hidden(counts)
            expected = np.where(self._mask, waits[..., None] * rates, 0.0).reshape(*rates.shape[:2], -1)
            jumps = np.where(self._mask, jumps + last_jumps, 0.0).reshape(expected.shape)
            return Score.of(points[:, 0, :-2] @ self._frame.inverse, jumps - expected, (jumps + expected) / 2)

        return logs, score

    def chances(self, points: Floats) -> Chances:
        source, target, count = self.pattern.source, self.pattern.target, len(self._mask)
        logs, parts = np.empty((len(self.rates) // count, len(points), len(source))), list[Any]()
        for group in filter(np.size, self._groups(points)):
            own, scorer = self._work_out(points[group])
            logs[:, group] = own[..., source, target]
            parts.append((group, scorer if len(parts) < 8 else None))  # each holds many times its logs

        def score(counts: Floats) -> Score:
            scores = []
            for group, scorer in parts:
                square = np.zeros((len(counts), *group.shape, count, count))
                square[..., source, target] = counts[:, group]
                scores.append((scorer or self._work_out(points[group])[1])(square))
            return Score(*map(sum, zip(*scores, strict=True)))  # type: ignore[arg-type]

        return Chances(logs, np.exp(logs), score)

    def blocked(self, arrays: Mapping[str, Array], copies: int) -> Array:
        return np.concatenate([arrays[name].reshape(copies, self._mask.size, -1) for name in self.linear], axis=2)

    def _with(self, rates: Floats, coefficients: Floats) -> Self:
        count = len(self._mask)
        rates = np.where(self._mask, np.clip(rates.reshape(-1, count, count), 1e-290, 1e290), 0.0)
        values = {"rates": (rates - np.eye(count) * rates.sum(axis=2, keepdims=True)).reshape(-1, count)}
        slopes = {"coefficients": coefficients.reshape(-1, count, len(self.terms))} if self.terms else {}
        return self.with_parameters(values | slopes)

    def stepped(self, steps: Floats) -> Self:
        slopes = self.blocked(self._values, len(steps))[..., 1:] + steps[..., 1:]
        return self._with(self.rates.reshape(steps.shape[:2]) * np.exp(steps[..., 0]), slopes)

    def started(self, matrices: Floats, drivers: Drivers, rng: np.random.Generator | None) -> Self:
        staying = np.clip(np.diagonal(matrices, axis1=1, axis2=2), 0.3, 0.999)[..., None]
        ways = (matrices + 1e-4) * self._mask
        rates = -np.log(staying) * ways / np.maximum(ways.sum(axis=2, keepdims=True), 1e-300)
        return self._with(rates / drivers.points[drivers.into, -2].mean(), np.zeros((*rates.shape, len(self.terms))))

    def entry_time(self, point: Floats, source: int, target: int, uniform: float) -> float:
        """Draw when, within a point's gap, an absorbing state was entered, given that it was."""
        from scipy import optimize

        def chance(time: float) -> float:
            return float(
                np.exp(Exponentials(self.rates_at(point[None]), np.array([[time]])).logs[0, 0, 0, source, target])
            )

        level = uniform * chance(point[-2])
        return optimize.brentq(lambda time: chance(time) - level, 0.0, point[-2], xtol=1e-12 * point[-2])

    @property
    def exact_states(self) -> Integers:
        return self._exact

    @property
    def seconds(self) -> float | None:
        """The length of the unit."""
        return SECONDS.get(self.unit or "")
