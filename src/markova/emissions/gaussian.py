"""Gaussians on one feature or several."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers, ratio
from markova.emissions import gaussian_gaps
from markova.emissions.categorical import members_of
from markova.emissions.family import Family
from markova.emissions.gaussian_tiles import GaussianTerm
from markova.emissions.sample import Sample
from markova.emissions.special import LOG_ROOT_TWO_PI
from markova.emissions.statistics import added
from markova.emissions.variance_floor import Limits
from markova.errors import ModelError, format_list
from markova.kernels.terms import Table, Term, tabulate, weigh
from markova.parameters.domains import Covariance, Positive, Real
from markova.parameters.parameter_set import Parameters
from markova.parameters.rules import Rules, Span

_FORMS = ("full", "tied", "diagonal", "spherical")
MAX_CORRELATED_FEATURES = 5_000  # in a fit


class Moments(NamedTuple):
    """Weighted sums about `centre`. All are (states, features), but for a full covariance `second` is square."""

    centre: Floats
    weight: Floats
    first: Floats
    second: Floats

    def deviation(self, mean: Floats) -> Floats:
        """`first`, taken about `mean` instead."""
        return self.first - self.weight * (mean - self.centre)

    def scatter(self, mean: Floats) -> Floats:
        """`second`, taken about `mean` instead."""
        shift = mean - self.centre
        if self.second.ndim == 2:
            return self.second - shift * (2 * self.first - self.weight * shift)
        half = shift[:, :, None] * (self.first - self.weight * shift / 2)[:, None, :]
        return self.second - (half + half.swapaxes(1, 2))


class Gaussian(Family):
    """`Gaussian(mean=, sd=)` or `Gaussian(mean=, covariance=)`.

    `mean` is (states,) or (states, features). An `sd` of the same shape makes the features independent, and one of
    (states,) gives them all the same. `covariance` is (states, features, features). For a fit it may instead name
    what to learn: "full" (the default on several features), "tied", "diagonal" or "spherical".
    """

    domains = {"mean": Real(dimensions=(1, 2)), "sd": Positive(dimensions=(1, 2)), "covariance": Covariance()}
    closed_form = sums_exactly = True
    spread = ("sd", 1)
    _shape: tuple[int, ...] | None = None  # as the data settled it
    _centre: Floats | None = None  # where statistics are taken about, if not the mean

    def __init__(self, mean: Any = None, sd: Any = None, covariance: Any = None, *, shared: Iterable[str] = ()) -> None:
        self.form = covariance if isinstance(covariance, str) else None
        if self.form not in (None, *_FORMS):
            raise ModelError(f"covariance must be an array or one of {format_list(_FORMS)}, not {covariance!r}.")
        if sd is not None and covariance is not None and self.form not in ("diagonal", "spherical"):
            raise ModelError("Gaussian takes sd (independent features) or covariance, not both. Drop one.")
        super().__init__(mean, sd, None if self.form else covariance, shared=shared)
        shapes = {name: values.shape for name, values in self._values.items()}
        features = {shape[1] for shape in shapes.values() if len(shape) > 1}
        if len(features) > 1 or (features and len(shapes.get("mean", (0, 0))) == 1):
            raise ModelError(
                f"Gaussian's shapes disagree: {shapes}. With several features, mean and sd are (states, features) "
                "and covariance is (states, features, features); with one, mean and sd are (states,)."
            )

    @property
    def shape(self) -> tuple[int, ...] | None:  # type: ignore[override]
        if self.mean is not None:
            return self.mean.shape[1:]
        return next((values.shape[1:2] for values in self._values.values() if values.ndim > 1), self._shape)

    def options(self) -> dict[str, Any]:
        return {"covariance": self.form} if self.form and self.missing_parameters() else {}

    def without_values(self) -> Self:
        return self.changed(_values={}, form=self._form())

    def _form(self) -> str:
        if self.form or self.covariance is not None:
            return self.form or "full"
        if self.sd is None:
            return "diagonal" if "sd" in self.shared else "full"
        return "spherical" if self.sd.ndim == 1 else "diagonal"

    def missing_parameters(self) -> list[str]:
        return ["mean"] * (self.mean is None) + ["sd"] * (self.sd is None and self.covariance is None)

    @cached_property
    def _means(self) -> Floats:
        return self.mean.reshape(len(self.mean), -1)

    @cached_property
    def sds(self) -> Floats:
        """Each feature's own standard deviation, as (states, features)."""
        if self.sd is None:
            return np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))
        return self.sd.reshape(len(self.sd), -1) * np.ones_like(self._means)

    @cached_property
    def _root(self) -> Floats:
        return np.linalg.cholesky(self.covariance)

    @cached_property
    def _packed(self) -> Floats:
        if self.covariance is None:
            packed, sds = np.empty((*self._means.shape, 3)), self.sd.reshape(len(self._means), -1)
            packed[..., 0], packed[..., 1], packed[..., 2] = self._means, 0.5**0.5 / sds, -LOG_ROOT_TWO_PI - np.log(sds)
            return packed
        peak = -(np.log(np.diagonal(self._root, axis1=1, axis2=2)) + LOG_ROOT_TWO_PI).sum(axis=1)
        whitener = np.linalg.inv(self._root / self.sds[:, :, None]) / self.sds[:, None, :]
        return np.column_stack([self._means, peak, np.sqrt(0.5) * whitener.reshape(len(peak), -1)])

    def _partial_rows(self, sample: Sample) -> Booleans | None:
        """The rows whose missing features must be integrated out of a full covariance."""
        if self.covariance is None or not sample.missing:
            return None
        partial = sample.observed & np.isnan(sample.values).any(axis=1)
        return partial if partial.any() else None

    @property
    def _origin(self) -> Floats:
        return self._means if self._centre is None else self._centre

    def _whole_rows(self, sample: Sample) -> GaussianTerm:
        return GaussianTerm(sample.values, self._packed, self._origin, self.covariance is not None)

    def terms(self, sample: Sample) -> list[Term]:
        terms: list[Term] = [self._whole_rows(sample)]
        if (partial := self._partial_rows(sample)) is not None:
            table = gaussian_gaps.marginal_logs(sample.values[partial], self._means, self.covariance)
            codes = np.where(partial, np.cumsum(partial) - 1, len(table))
            terms.append(Table(np.vstack([table, np.zeros(len(self.mean))]), codes))
        return terms

    def is_separable(self, sample: Sample) -> bool:
        return self._partial_rows(sample) is None

    def log_density(self, x: Floats) -> Floats:
        return tabulate(self.terms(Sample.of(self.shaped(np.asarray(x)))), len(self.mean), 0, len(x))

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((len(states), self._means.shape[1]))
        if self.covariance is None:
            noise *= self.sds[states]
        else:
            for root, members in zip(self._root, members_of(states, len(self._root)), strict=True):
                noise[members] = noise[members] @ root.T
        return (self._means[states] + noise).reshape(len(states), *self.mean.shape[1:])

    def cdf(self, x: Floats) -> Floats:
        from scipy import special

        return special.ndtr((x[:, None] - self.mean) / self.sds.reshape(self.mean.shape))

    def expectation(self) -> Floats:
        return self.mean

    def prepared(self, raw: Array) -> Self:
        if self.mean is not None:
            return self
        return self.changed(_shape=raw.shape[1:] if raw.shape[1:] != (1,) else ())

    def neutral(self, sample: Sample, states: int) -> Self:
        x = sample.subset()
        with np.errstate(all="ignore"):
            mean = np.nan_to_num(np.nansum(x, axis=0) / (x == x).sum(axis=0))
            sd = np.sqrt(np.nan_to_num(np.nansum((x - mean) ** 2, axis=0) / (x == x).sum(axis=0)))
        mean, sd = (np.repeat(np.array(v)[None], states, axis=0) for v in (mean, np.where(sd > 0, sd, 1.0)))
        shared = self.shared | ({"covariance"} if self.form == "tied" else set())
        form = self._form()
        full = mean.ndim > 1 and form in ("full", "tied")
        if full and mean.shape[1] > MAX_CORRELATED_FEATURES:
            raise ModelError(
                f"A full covariance of {mean.shape[1]:,} features is past the limit of {MAX_CORRELATED_FEATURES:,}.",
                remedy="Each row of the data must be a step. If it is, use covariance='diagonal'.",
                argument="covariance",
            )
        name, other = ("covariance", "sd") if full else ("sd", "covariance")
        spread = (
            np.eye(sd.shape[1]) * sd[:, :, None] ** 2
            if full
            else sd.mean(axis=-1)
            if form == "spherical" and sd.ndim > 1
            else sd
        )
        shared = frozenset(name if item == other else item for item in shared)
        return self.changed(_values={}, shared=shared).with_parameters({"mean": mean, name: spread})

    def floored(self, limits: Limits, levels: Floats, margin: float = 1.0) -> tuple[Self, Booleans]:
        if self.covariance is None:
            return super().floored(limits, levels, margin)
        covariance, collapsed = limits.floored_covariance(self.covariance, levels, margin)
        return self if covariance is self.covariance else self.with_parameters({"covariance": covariance}), collapsed

    def spans(self, limits: Limits) -> dict[str, Span]:
        span = limits.span(combinations=self.covariance is not None)
        return {} if span is None else {name: span for name, values in self._values.items() if values.ndim > 1}

    def spread_names(self) -> list[str]:
        return ["sd" if self.covariance is None else "covariance"]

    def statistics(self, sample: Sample, totals: list[Floats]) -> Moments:
        sums, centre = totals[0], self._origin
        count, first, second = sums[..., 0], sums[..., 1], sums[..., 2]
        if self.covariance is not None:
            below = np.concatenate([sums[..., 3:], np.zeros_like(sums[..., :1])], axis=2)
            second = below + below.swapaxes(1, 2) + second[..., None] * np.eye(centre.shape[1])
        if len(totals) > 1:
            x, weights = sample.values[self._partial_rows(sample)], totals[1][:-1]
            more = gaussian_gaps.expected_moments(x, weights, self._means, self.covariance, centre)
            count, first, second = count + weights.sum(axis=0)[:, None], first + more[0], second + more[1]
        return Moments(centre, count, first, second)

    def weigh(self, sample: Sample, weights: Floats) -> Moments:
        partial = self._partial_rows(sample)
        totals = [
            weigh(self._whole_rows(sample), weights),
            *([] if partial is None else [np.vstack([weights[partial], weights[:1]])]),
        ]
        moments = self.statistics(sample, totals)
        again = self.needs_second_pass(moments)
        return moments if again is None else again.weigh(sample, weights)

    def summed(self, many: Sequence[Any], shares: Sequence[float]) -> Moments:
        """About their common mean, where no digits are lost."""
        weight = added([part.weight for part in many], shares)
        centre = self._means + ratio(added([part.deviation(self._means) for part in many], shares), weight)
        first, second = [part.deviation(centre) for part in many], [part.scatter(centre) for part in many]
        return Moments(centre, weight, added(first, shares), added(second, shares))

    def needs_second_pass(self, statistics: Moments) -> Self | None:
        """Squares taken about a centre that is thousands of sds from the data have lost the variance's digits."""
        shift = ratio(statistics.first, statistics.weight)
        squares = statistics.second if self.covariance is None else np.diagonal(statistics.second, axis1=1, axis2=2)
        if self._centre is None and np.count_nonzero(shift * statistics.first > (1 - 1e-5) * squares):
            return self.changed(_centre=statistics.centre + shift)
        return None

    def update(self, statistics: Moments, rules: Rules) -> Self:
        """The best mean given the present spread, then the best spread given that mean."""
        centre, count, first, _ = statistics
        mean = centre + ratio(first, count)
        mean = mean if centre is self._means else np.where(count > 0, mean, self._means)
        if "mean" in rules.shared:
            pull, weight = self._pull(statistics), self.precision() * count[:, :, None]
            total = rules.pool("mean", weight)
            total += np.eye(mean.shape[1]) * (np.diagonal(total, axis1=1, axis2=2) == 0)[:, None]
            mean = self._means + np.linalg.solve(total, rules.pool("mean", pull)[..., None])[..., 0]
        mean = rules.hold("mean", mean.reshape(self.mean.shape), self.mean)
        scatter = statistics.scatter(mean.reshape(centre.shape))
        if self.covariance is not None:
            covariance = rules.average("covariance", scatter, count[:, :, None], self.covariance)
            return self.with_parameters({"mean": mean, "covariance": covariance})
        scatter, count = rules.pool("sd", self._like_sd(scatter)), rules.pool("sd", self._like_sd(count))
        variance = ratio(scatter, count, self.sd**2)
        return self.with_parameters({"mean": mean, "sd": rules.hold("sd", np.sqrt(np.maximum(variance, 0)), self.sd)})

    def updates_exactly(self, rules: Rules) -> bool:
        """Or at least always upwards. Only part of a correlated mean being held rules that out."""
        held = rules.held.get("mean")
        return self.covariance is None or held is None or bool((held.all(axis=1) == held.any(axis=1)).all())

    def _like_sd(self, sums: Floats) -> Floats:
        return sums if self.sd.ndim == 2 else sums[:, 0] if sums.shape[1] == 1 else sums.sum(axis=1)

    def precision(self) -> Floats:
        if self.covariance is None:
            return np.eye(self.sds.shape[1]) / self.sds[:, :, None] ** 2
        scale = self.sds[:, :, None] * self.sds[:, None, :]
        return np.linalg.inv(self.covariance / scale) / scale

    def _pull(self, statistics: Moments) -> Floats:
        """The derivative in the mean."""
        deviation = statistics.deviation(self._means)
        return deviation / self.sds**2 if self.covariance is None else (self.precision() @ deviation[..., None])[..., 0]

    def expected_log_density(self, statistics: Moments) -> Floats:
        scatter = statistics.scatter(self._means)
        if self.covariance is None:
            return (statistics.weight * self._packed[..., 2] - 0.5 * scatter / self.sds**2).sum(axis=1)
        peak = self._packed[:, self._means.shape[1]]
        return statistics.weight[:, 0] * peak - 0.5 * (self.precision() * scatter).sum(axis=(1, 2))

    def units(self) -> Parameters:
        return super().units() | {"mean": self.sds.reshape(self.mean.shape)}

    def gradient(self, statistics: Moments) -> Parameters:
        scatter, mean = statistics.scatter(self._means), self._pull(statistics).reshape(self.mean.shape)
        if self.covariance is None:
            return {"mean": mean, "sd": self._like_sd((scatter / self.sds**2 - statistics.weight) / self.sds)}
        precision = self.precision()
        return {
            "mean": mean,
            "covariance": (precision @ scatter @ precision - statistics.weight[:, :, None] * precision) / 2,
        }
