"""What every emission family is, and all that follows from its density."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers, least, ratio
from markova.data.arrays import ObservationSpec
from markova.data.formula import Formula
from markova.data.rows import Rows, blanked
from markova.data.support import REAL_NUMBERS, Support
from markova.emissions.sample import Sample
from markova.emissions.statistics import Weighted, condensed, pooled
from markova.emissions.variance_floor import Limits
from markova.errors import DataError, MarkovaError, ModelError, RowLocator
from markova.kernels.terms import Table, Term, weigh
from markova.parallel import run_tasks
from markova.parameters.domains import Real
from markova.parameters.parameter_set import Parameters, ParameterSet
from markova.parameters.rules import Rules, Span

_CHUNK = 2**16  # entries of a table that are worked out at once, so that NumPy's temporaries stay in cache
_FEW_POINTS = 256
_NUDGE = 2e-5  # balances rounding against curvature in a central difference


class Family(ParameterSet):
    """A distribution for each state. The first axis of every parameter is the state.

    A subclass states its `domains` and `support`, and writes `log_density`, `sample` and `estimate` in plain NumPy.
    """

    support: Support = REAL_NUMBERS
    #: Whether `estimate` is the maximum of the weighted likelihood, and not only near it.
    closed_form: ClassVar[bool] = False
    #: If the density has no upper bound: the parameter that goes to an extreme as a state closes in on one point, and
    #: the power of the state's width that it equals. A fit keeps that width from collapsing.
    spread: ClassVar[tuple[str, float] | None] = None
    #: Whether there are local optima even when the states are known.
    has_hidden_parts: ClassVar[bool] = False
    #: Whether the parameters are all that tells the states apart, so that a fit may sort them.
    is_exchangeable: ClassVar[bool] = True
    #: The shape of one observation, or None if the data decides it.
    shape: tuple[int, ...] | None = ()
    # A regression also reads the columns of a formula, earlier rows, and perhaps earlier states.
    formula: Formula | None = None
    lags = 0
    history = 0

    # What a subclass writes.

    def log_density(self, x: Floats) -> Floats:
        """log p(x[n] given state k), as (n, states). No row of `x` is wholly missing."""
        raise NotImplementedError

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        """One draw from each of these states."""
        raise NotImplementedError

    def estimate(self, x: Floats, weights: Floats) -> Parameters:
        """Parameters that suit the data, where `weights` is (n, states) and each of its columns sums to 1."""
        raise NotImplementedError

    def sufficient(self, x: Floats) -> Floats:
        """Optional: the columns whose weighted sums are all that a fit needs of `x`, as (n, columns)."""
        raise NotImplementedError

    def cdf(self, x: Floats) -> Floats:
        """P(X <= x[n] given state k), as (n, states)."""
        raise MarkovaError(f"{type(self).__name__} has no cdf, which quantiles and pseudo-residuals need.")

    @property
    def has_cdf(self) -> bool:
        return type(self).cdf is not Family.cdf

    def atom(self, x: Floats) -> Floats:
        """P(X = x[n] given state k): the step in the cdf there."""
        return self.cdf(x) - self.cdf(x - 1 if self.support.whole else x)

    def redraw(self, x: Array, states: Integers, rng: np.random.Generator) -> Array:
        """A draw in place of each row of `x`, keeping whatever the density is conditional on."""
        return self.sample(states, rng)

    def expectation(self) -> Floats | None:
        """Each state's mean, if there is such a thing."""
        return None

    def compute_resultants(self) -> Array | None:
        """For angles, each state's mean of exp(i x); otherwise None."""
        return None

    # Reading and scoring data.

    def get_observation_spec(self) -> ObservationSpec:
        return ObservationSpec(self.shape)

    def shaped(self, raw: Array) -> Array:
        """Check that the data has as many features as the family."""
        wanted = raw.shape[1:] if self.shape is None else self.shape
        features = raw.shape[1] if raw.ndim > 1 else 1
        if len(raw) and features != (wanted[0] if wanted else 1):
            raise DataError(
                f"The data has shape {raw.shape}, which is {features} feature{'s' * (features != 1)} a step, but "
                f"{type(self).__name__} here takes {wanted[0] if wanted else 1}. A 2-D array is steps x features; "
                "pass several sequences as a list, and several families as {column: family}."
            )
        return raw.reshape(len(raw), *wanted)

    def encode(self, raw: Array, locate_row: RowLocator) -> Sample:
        values, missing = self.support.check(self.shaped(raw), locate_row, type(self).__name__)
        return Sample(values, missing, whole=self.support.whole)

    def read(self, raw: Array, rows: Rows, locate_row: RowLocator, start: int, seen: int) -> Sample:
        """Each sequence from step `start`, with nothing observed before step `seen`."""
        if not seen:
            return self.encode(raw, locate_row)
        return self.encode(blanked(raw, rows.steps < seen), locate_row).take(rows.steps >= start)

    def responses(self, rows: Floats) -> Floats:
        """What is observed, out of a sample's values."""
        return rows

    @property
    def height(self) -> int:
        """The columns of `log_density`."""
        return self.n_states or 0

    def table(self, sample: Sample) -> Floats:
        """The log density at each of the sample's points, then a row of zeros for what is missing."""
        points, states = sample.points, self.height
        table, size = np.zeros((len(points) + 1, states)), max(1, _CHUNK // states)

        def fill(chunk: int) -> None:
            rows = slice(chunk * size, min((chunk + 1) * size, len(points)))
            with np.errstate(all="ignore"):
                part = np.asarray(self.log_density(points[rows]))
            if part.shape != table[rows].shape or not (part < np.inf).all():
                raise ModelError(
                    f"{type(self).__name__}.log_density must give an array of shape {table[rows].shape} with no NaN "
                    f"or +inf. It gave shape {part.shape}, with {np.sum(~(part < np.inf))} such values, for {self!r}."
                )
            table[rows] = part

        run_tasks(fill, -(-len(points) // size))
        return table

    def terms(self, sample: Sample) -> list[Term]:
        return [Table(self.table(sample), sample.codes, once=not sample.is_tallied)]

    def is_separable(self, sample: Sample) -> bool:
        """Whether many models, each on rows of its own, cost little more than one model on all those rows."""
        return sample.is_tallied and len(sample.points) <= _FEW_POINTS

    def spelt(self, draws: Array) -> Array:
        """Draws from `sample`, as a user writes them."""
        return draws

    def drawn(self, rows: Rows, inner: Integers, rng: np.random.Generator) -> Array:
        """An observation for each of these rows, whose states are the chain's own."""
        return self.spelt(self.sample(inner % self.height, rng))

    def redrawn(self, sample: Sample, inner: Integers, offsets: Integers, rng: np.random.Generator) -> Array:
        return self.redraw(sample.values, inner % self.height, rng)

    # Learning.

    def taught(self, rows: Rows, start: int) -> Self:
        """The family with what its formula learns from each sequence's rows from step `start`."""
        return self

    def framed(self, sample: Sample, owner: str) -> Self:
        """Ready to be fitted to this sample."""
        return self

    def levels(self) -> Floats | None:
        """What puts the states in order."""
        return self.expectation()

    def features(self, sample: Sample) -> Sample:
        """What a start may tell the states apart by."""
        return sample

    def prepared(self, raw: Array) -> Self:
        """The family with whatever the data must settle before it is read, such as its symbols."""
        return self if self.shape is not None else self.changed(shape=raw.shape[1:])

    def neutral(self, sample: Sample, states: int) -> Self:
        """The family in which every state suits all of the data."""
        points, weights = Family.weigh(self, sample, np.ones((len(sample.values), 1)))
        with np.errstate(all="ignore"):
            values = self.estimate(points, weights / weights.sum())
            usable = {name: np.where(self.domains[name].holds(v), v, 1.0) for name, v in values.items()}
        return self.with_parameters({name: np.repeat(v, states, axis=0) for name, v in usable.items()})

    def started(self, sample: Sample, weights: Floats, rules: Rules, rng: np.random.Generator) -> Self:
        """A start that suits these weights, one column for each state."""
        return self.update(self.weigh(sample, weights), rules)

    def finished(self, statistics: Any, rules: Rules) -> Self:
        """The family to hand over, once the fit has stopped with these statistics."""
        return self

    def as_new(self, sample: Sample, learnt_from: Sample) -> Sample:
        """`sample`, as it would be read by a family that had seen only `learnt_from`."""
        return sample

    def spans(self, limits: Any) -> dict[str, Span]:
        """The parameters that need only move along the directions in which the data varies."""
        return {}

    def limits(self, sample: Sample) -> Any:
        """How narrow the data lets a state be."""
        return self.spread and Limits(self.straightened(sample.subset()))

    def straightened(self, x: Floats) -> Floats:
        """The data, on the scale on which `spread` is a width."""
        return x

    def floored(self, limits: Any, levels: Floats, margin: float = 1.0) -> tuple[Self, Booleans]:
        """The family with no state narrower than `margin` times its level of `limits`, and the states that were."""
        if self.spread is None or limits is None:
            return self, np.zeros(len(levels), bool)
        name, power = self.spread
        values = self._values[name]
        if power > 0 and not np.count_nonzero(levels) and least(values) > (limits.ample * margin) ** power:
            return self, np.zeros(len(levels), bool)
        floors = limits.floors(levels) * margin
        floors = np.minimum.reduce(floors, 1) if values.ndim == 1 else floors
        bounds = (floors * (1 - 1e-9)) ** power
        if not np.count_nonzero(narrow := values < bounds if power > 0 else values > bounds):
            return self, np.zeros(len(levels), bool)
        collapsed = (narrow.reshape(len(levels), -1) & limits.varies).any(axis=1)
        return self.with_parameters({name: np.where(narrow, floors**power, values)}), collapsed

    def spread_names(self) -> list[str]:
        return [] if self.spread is None else [self.spread[0]]

    def statistics(self, sample: Sample, totals: list[Floats]) -> Any:
        """What an update needs, from the totals of `terms`."""
        return Weighted(sample.points, totals[0][:-1])

    def weigh(self, sample: Sample, weights: Floats) -> Any:
        """The same statistics, from each row's weights given outright."""
        if sample.codes is None:
            return Weighted(sample.points, weights)
        shape_only = np.broadcast_to(0.0, (len(sample.points) + 1, weights.shape[1]))
        return Weighted(sample.points, weigh(Table(shape_only, sample.codes), weights)[:-1])

    @property
    def sums_exactly(self) -> bool:
        """Whether `summed` keeps all that an update needs. If not, it keeps the gradient, and the rest closely."""
        return type(self).sufficient is not Family.sufficient or (self.support.whole and self.shape == ())

    def summed(self, many: Sequence[Any], shares: Sequence[float]) -> Any:
        """Statistics of bounded size that stand for these together, each times its share."""
        tallied = self.support.whole and self.shape == ()
        statistics, exact = pooled(many, shares, repeats=tallied), self.sums_exactly
        if tallied or len(statistics.points) <= _FEW_POINTS * self.height:
            return statistics

        def slopes(state: int, x: Floats) -> Floats:
            with np.errstate(all="ignore"):
                nudged = self.of_states(np.array([state]))._nudged()
                found = [up.log_density(x) - down.log_density(x) for _, _, up, down, _ in nudged]
            return np.nan_to_num(np.hstack(found), posinf=0.0, neginf=0.0)

        return condensed(statistics, (lambda _, x: self.sufficient(x)) if exact else slopes, stratified=not exact)

    def needs_second_pass(self, statistics: Any) -> Self | None:
        """The family to add up statistics with again, if these have lost their digits."""
        return None

    def update(self, statistics: Any, rules: Rules) -> Self:
        """The family that suits the statistics. It is the best one if `updates_exactly`."""
        points, weights = statistics
        if len(self.domains) == 1:
            weights = rules.pool(next(iter(self.domains)), weights.T).T
        if not len(points):
            return self
        counts, updated = weights.sum(axis=0), {}
        with np.errstate(all="ignore"):
            for name, values in self.estimate(points, weights / counts).items():
                current, column = self._values[name], counts.reshape(-1, *[1] * (np.ndim(values) - 1))
                values = np.clip(values, 1e-150, 1e150) if name in self.spread_names() else values
                usable = self.domains[name].holds(values) & (column > 0)
                values = np.where(usable, values, current)
                if name in rules.shared:
                    values = ratio(rules.pool(name, values * column), rules.pool(name, column), current)
                updated[name] = rules.hold(name, values, current)
        return self.with_parameters(updated)

    def updates_exactly(self, rules: Rules) -> bool:
        return self.closed_form and (len(self.domains) == 1 or not (rules.held or rules.shared))

    def expected_log_density(self, statistics: Any) -> Floats:
        """Each state's weighted sum of log densities, which an update maximises."""
        points, weights = statistics
        table = self.table(Sample(points, False))[:-1]
        return np.einsum("nk,nk->k", weights, np.where(weights > 0, table, 0.0))

    def units(self) -> Parameters:
        """For each parameter, roughly the step in its domain that one observation could notice."""
        named = {name: domain.unit if isinstance(domain, Real) else None for name, domain in self.domains.items()}
        return {n: self._values[named[n] or n] if named[n] else np.ones_like(v) for n, v in self._values.items()}

    def _nudged(self) -> Iterator[tuple[str, tuple[Any, ...], Self, Self, Floats]]:
        """Each entry of each parameter, the family with it a little higher and lower, and the distance between."""
        units = self.units()
        for name, values in self._values.items():
            domain = self.domains[name]
            for entry in np.ndindex(values.shape[1:]):  # states do not affect each other, so all move at once
                at, steps = (slice(None), *entry), np.zeros_like(values)
                steps[at] = _NUDGE * units[name][at]
                up, down = domain.shifted(values, steps), domain.shifted(values, -steps)
                run = (up - down)[at] if isinstance(domain, Real) else (2 * steps * domain.slope(values, 0 * steps))[at]
                yield name, at, self.with_parameters({name: up}), self.with_parameters({name: down}), run

    def gradient(self, statistics: Any) -> Parameters:
        """The derivative of `expected_log_density` in each parameter; for a `Simplex`, times the parameter."""
        gradient = {name: np.zeros_like(values) for name, values in self._values.items()}
        for name, at, up, down, run in self._nudged():
            with np.errstate(all="ignore"):
                rise = up.expected_log_density(statistics) - down.expected_log_density(statistics)
                gradient[name][at] = np.nan_to_num(rise / run, posinf=0.0, neginf=0.0)
        return gradient

    def log_priors(self) -> Any:
        """For each state, the penalty that the family's own smoothing amounts to; or just 0."""
        return 0.0
