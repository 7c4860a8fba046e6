"""How a switching regression is learnt: Newton steps in a basis that the data makes well conditioned."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from markova.arrays import Array, Booleans, Floats, ratio
from markova.emissions.equation import Equation
from markova.emissions.gaussian import Moments
from markova.emissions.sample import Sample
from markova.emissions.statistics import added
from markova.emissions.variance_floor import Limits
from markova.errors import DataError
from markova.parameters.linear import LINEAR, Frame, Linear, Score
from markova.parameters.parameter_set import Parameters
from markova.parameters.rules import Rules

_CHUNK = 2**15


class _Pooled(NamedTuple):
    """One least-squares fit to all the data."""

    coefficients: Floats  # (responses, terms and lags)
    scale: Floats  # of each response's errors
    root: Floats  # from one state's coefficients to the basis
    block_root: Floats  # the same, or in the mean form from those of all states
    to_basis: Floats  # from a row
    centre: Floats  # the mean of what the coefficients multiply


class _Sums(NamedTuple):
    """For each inner state, weighted sums of 1, error x error, error x basis, and basis x basis."""

    weight: Floats
    scatter: Floats
    pull: Floats
    gram: Floats


class Regression(Equation, Linear):
    """`Regression(formula, lags=, shared=)`, with values as `coefficients={name: per state}` and `sd`.

    The coefficients are `intercept`, the formula's terms, and `lag1` onward. `response` is "gaussian", "poisson" (with
    a log link) or "bernoulli" (logit). With `form="mean"`, each lag is measured from the mean of its own step's state.
    Under a tuple of columns it is a vector autoregression, with a `covariance`, and `lag1[state, equation, column]`.
    """

    closed_form = sums_exactly = True
    _pooled: _Pooled

    @property
    def linear(self) -> list[str]:
        return self.terms_and_lags

    @property
    def longest_step(self) -> float:  # type: ignore[override]
        return np.inf if self.spread_name and not self.history else 2.0 * len(self.linear) ** 0.5

    def framed(self, sample: Sample, owner: str) -> Self:
        if not len(rows := sample.points):
            raise DataError(f"No row of {owner} has its response and all {self.lags} lags. Give longer sequences.")
        width, terms, lags = self.width, len(self.formula.names), self.lags
        names = self.linear[:terms] + [name for name in self.linear[terms:] for _ in range(width)]
        frame, y = Frame.of(rows[:, width : self.lagged.stop], names, owner), self.link.guess(rows[:, :width])
        size = terms if self.history else len(names)
        root, inverse = frame.root[:size, :size], frame.inverse[:size, :size]
        basis = rows[:, width : width + size] @ inverse
        fitted, centre = basis.T @ y / len(y), rows[:, width : width + size].mean(axis=0)
        fitted += basis.T @ (y - basis @ fitted) / len(y)
        scale = np.sqrt(np.mean((y - basis @ fitted) ** 2, axis=0)) * bool(self.spread_name)
        scale, coefficients = np.where(scale > 0, scale, 1.0), (inverse @ fitted).T
        if not self.history:
            to_basis = np.vstack([np.zeros((width, size)), inverse])
            root = np.kron(np.diag(1 / scale), root)
            return self.changed(_pooled=_Pooled(coefficients, scale, root, root, to_basis, centre))
        from scipy.linalg import block_diag

        # The basis has the terms, the lags as distances from the pooled mean, and the lagged terms.
        to_basis = block_diag(np.zeros((1, 0)), inverse, np.eye(lags) / scale, *[inverse] * lags)
        to_basis[self.lagged.stop :, terms : terms + lags] = -np.kron(np.eye(lags), coefficients.T) / scale
        own = np.append(coefficients, np.zeros(lags))[None]
        root, centre = block_diag(root / scale, np.eye(lags)), np.append(centre, np.zeros(lags))
        return self.changed(_pooled=_Pooled(own, scale, root, np.kron(np.eye(self._count), root), to_basis, centre))

    def _with(self, stacked: Floats) -> Self:
        terms, width, shape = len(self.formula.names), self.width, (len(stacked), *(self.shape or ()))
        values = [stacked[..., n].reshape(shape) for n in range(terms)]
        values += [
            stacked[..., n : n + width].reshape(shape + shape[1:]) for n in range(terms, stacked.shape[2], width)
        ]
        return self.with_parameters(dict(zip(self.linear, values, strict=True)))

    def neutral(self, sample: Sample, states: int) -> Self:
        scale, name = self._pooled.scale, self.spread_name
        spread = (
            {} if name is None else {name: np.repeat([np.diag(scale**2) if self.shape else scale[0]], states, axis=0)}
        )
        return (
            self.changed(_values={})
            .with_parameters(spread)
            ._with(np.repeat([self._pooled.coefficients], states, axis=0))
        )

    def _pooled_errors(self, rows: Floats) -> Floats:
        return rows[:, : self.width] - self.link.mean(
            rows[:, self.width : self.lagged.stop] @ self._pooled.coefficients.T
        )

    def levels(self) -> Floats:
        """The predictor in the data's mean row."""
        return self.stacked(self._values) @ self._pooled.centre

    def features(self, sample: Sample) -> Sample:
        """The pooled errors tell levels apart, and their products with the terms tell slopes apart."""
        rows = sample.values
        errors = self._pooled_errors(rows)
        products = errors[:, :1] * (rows @ self._pooled.to_basis[:, 1 : len(self.linear) * (not self.history)][:, :4])
        return Sample(np.hstack([errors, rows[:, : self.width], products]), sample.missing)

    def started(self, sample: Sample, weights: Floats, rules: Rules, rng: np.random.Generator) -> Self:
        inner = shares = weights.reshape(len(weights), -1, self._count)
        for lag in range(1, self.history + 1):
            earlier = np.roll(ratio(shares, shares.sum(axis=2, keepdims=True)), lag, axis=0)
            inner = (earlier[..., None] * inner[:, :, None]).reshape(*shares.shape[:2], -1)
        family = self
        for _ in range(1 if self.longest_step == np.inf else 2):
            family = family.update(family.weigh(sample, inner.reshape(len(inner), -1)), rules)
        return family

    # Widths.

    def spread_names(self) -> list[str]:
        return [self.spread_name] if self.spread_name else []

    def limits(self, sample: Sample) -> Any:
        if not self.spread_name:
            return None
        errors = self._pooled_errors(rows := sample.subset())
        if self.history:  # the pooled fit has no lags, and they may explain nearly everything
            rest = rows @ self._pooled.to_basis[:, : len(self.linear)]
            errors = errors - rest @ np.linalg.lstsq(rest, errors, rcond=None)[0]
        return Limits(errors)

    def floored(self, limits: Any, levels: Floats, margin: float = 1.0) -> tuple[Self, Booleans]:
        if (name := self.spread_name) is None:
            return super().floored(limits, levels, margin)
        noise, narrow = self.noise.floored(limits, levels, margin)
        return self if noise is self.noise else self.with_parameters({name: noise.parameters()[name]}), narrow

    # Statistics and steps.

    def statistics(self, sample: Sample, totals: list[Floats]) -> _Sums:
        return self._sums(sample.points, totals[0][:-1])

    def weigh(self, sample: Sample, weights: Floats) -> _Sums:
        return self._sums(sample.points, weights[sample.observed] if sample.missing else weights)

    def summed(self, many: Sequence[Any], shares: Sequence[float]) -> _Sums:
        return added(many, shares)

    def _sums(self, points: Floats, weights: Floats) -> _Sums:
        height, width, size = self.height, self.width, self._pooled.to_basis.shape[1]
        scatter, pull = np.zeros((height, width, width)), np.zeros((height * width, size))
        gram, curved = np.zeros((height, size**2)), weights if self.spread_name else np.empty_like(weights)
        for start in range(0, len(points), step := max(16, _CHUNK // max(height * width, size))):
            rows, own = points[start : start + step], weights[start : start + step]
            if self.spread_name:
                errors = (rows @ self.to_errors).reshape(len(rows), height, width)
                weighted = errors * own[..., None]
                scatter += np.einsum("nha,nhb->hab", weighted, errors)
            else:
                predictors = self.predictors(rows)[..., 0]
                weighted = (rows[:, :1] - self.link.mean(predictors)) * own
                curved[start : start + step] = own * self.link.variance(predictors)
            pull += weighted.reshape(len(rows), -1).T @ (rows @ self._pooled.to_basis)
        for start in range(0, len(points), step := max(32, 2 * _CHUNK // max(size, 1) ** 2)):
            basis = self._pooled.to_basis.T @ points[start : start + step].T
            gram += ((basis[:, None] * basis).reshape(size**2, basis.shape[1]) @ curved[start : start + step]).T
        return _Sums(
            np.ones(len(weights)) @ weights,
            scatter,
            pull.reshape(height, width, size),
            gram.reshape(height, size, size),
        )

    def _by_state(self, sums: Floats) -> Floats:
        """From inner states to the present one."""
        return (
            sums.reshape(-1, self._count**self.history, self._count, *sums.shape[1:])
            .sum(axis=1)
            .reshape(-1, *sums.shape[1:])
        )

    @cached_property
    def _jacobian(self) -> Floats:
        """In the mean form: how a step moves each inner state's predictor, as (height, basis, states x size)."""
        terms, lags, own = len(self.formula.names), self.lags, self.stacked(self._values)[:, 0]
        means = (own - self._pooled.coefficients) @ self._pooled.root[:terms].T
        inner, now = np.arange(self.height), self.digits[0]
        jacobian = np.zeros((self.height, self._count, terms + lags * (1 + terms), terms + lags))
        jacobian[inner, now % self._count, : terms + lags] = np.eye(terms + lags)
        for n, then in enumerate(self.digits[1:]):
            rows = slice(terms + lags + n * terms, terms + lags + (n + 1) * terms)
            jacobian[inner, then % self._count, rows, :terms] = -own[now, terms + n, None, None] * np.eye(terms)
            jacobian[inner, now % self._count, rows, terms + n] = -means[then]
        return jacobian.swapaxes(1, 2).reshape(self.height, jacobian.shape[2], -1)

    @cached_property
    def _precision(self) -> Floats:
        return self.noise.precision()[self.digits[0]] * self._pooled.scale[:, None]

    def _slope(self, statistics: _Sums) -> Floats:
        copies = (self.n_states or 0) // self._count
        slope = (self._precision @ statistics.pull).reshape(copies, 1 if self.history else self._count, -1)
        return slope @ self._jacobian.reshape(copies, slope.shape[2], -1) if self.history else slope

    def score(self, statistics: _Sums) -> Score:
        slope, size = self._slope(statistics), statistics.pull[0].size
        curve = (self._precision * self._pooled.scale)[:, :, None, :, None] * statistics.gram[:, None, :, None]
        if not self.history:
            return Score(slope, curve.reshape(len(slope), -1, size, size))
        across = self._jacobian.reshape(len(slope), -1, slope.shape[2])
        information = across.swapaxes(1, 2) @ (curve.reshape(-1, size, size) @ self._jacobian).reshape(across.shape)
        return Score(slope, information[:, None])

    def blocked(self, arrays: Mapping[str, Array], copies: int) -> Array:
        return self.stacked(arrays).reshape(copies, 1 if self.history else self._count, -1)

    def block_root(self) -> Floats:
        return self._pooled.block_root

    def stepped(self, steps: Floats) -> Self:
        own = self.stacked(self._values)
        return self._with(own + steps.reshape(own.shape))

    def update(self, statistics: _Sums, rules: Rules) -> Self:
        """The best coefficients given the present spread, then the best spread given those."""
        steps = self.newton_step(self.score(statistics), rules) if self.linear else statistics.pull
        if (name := self.spread_name) is None:
            return self.stepped(steps)
        count, scatter, pull, gram = statistics
        shift = steps @ self.block_root().T if self.linear else steps
        if self.history:
            shift = self._jacobian.reshape(len(steps), -1, steps.shape[2]) @ shift.swapaxes(1, 2)
        shift = shift.reshape(pull.shape) * self._pooled.scale[:, None]
        half = shift @ (pull - shift @ gram / 2).swapaxes(1, 2)
        scatter = self._by_state(scatter * (1 + 1e-14) - (half + half.swapaxes(1, 2)))  # so rounding leaves it positive
        count, current = self._by_state(count), self._values[name]
        if self.shape:
            spread = rules.average(name, scatter, count[:, None, None], current)
        else:
            spread = rules.hold(name, np.sqrt(np.abs(rules.average(name, scatter.ravel(), count, current**2))), current)
        return self.stepped(steps).with_parameters({name: spread})

    def updates_exactly(self, rules: Rules) -> bool:
        return True

    def gradient(self, statistics: _Sums) -> Parameters:
        gradient = {LINEAR: self._slope(statistics)} if self.linear else {}
        if (name := self.spread_name) is not None:
            count, scatter = self._by_state(statistics.weight)[:, None], self._by_state(statistics.scatter)
            origin = np.zeros((len(count), self.width))
            gradient[name] = self.noise.gradient(
                Moments(origin, count, origin, scatter if self.shape else scatter[:, 0])
            )[name]
        return gradient
