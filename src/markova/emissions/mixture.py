"""Several distributions within each state."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from markova.arrays import Array, Floats, Integers, log, ratio
from markova.data.arrays import ObservationSpec
from markova.emissions.categorical import draw_columns, members_of
from markova.emissions.compound import Compound, Divided
from markova.emissions.family import Family
from markova.emissions.gaussian import Gaussian
from markova.emissions.mixture_tiles import MixtureTerm
from markova.emissions.sample import Sample
from markova.emissions.statistics import Weighted
from markova.errors import ModelError, RowLocator
from markova.kernels.terms import Term
from markova.parameters.domains import Simplex
from markova.parameters.parameter_set import show
from markova.parameters.rules import Rules
from markova.validation import require_integer

MAX_COMPONENT_COUNT = 10_000


class Mixture(Compound):
    """`Mixture([family, ...], weights=)`, where `weights` is (states, components) and each family has all the states.

    `Mixture(Gaussian(), components=3)` is short for three alike. The first component's parameters are named
    "0.mean" and so on.
    """

    own = "weights"
    has_hidden_parts = True

    def __init__(
        self, families: Any, components: int | None = None, *, weights: Any = None, shared: Iterable[str] = ()
    ) -> None:
        if not isinstance(families, list | tuple):
            if getattr(families, "n_states", None):
                raise ModelError("With values, give Mixture a list of families, one for each component.")
            families = [families] * require_integer(
                2 if components is None else components, "components", minimum=1, maximum=MAX_COMPONENT_COUNT
            )
        if not families or components not in (None, len(families)):
            raise ModelError(f"Mixture was given {len(families)} families, but needs one for each component.")
        self._assemble(Simplex(), weights, shared, families, [f"{c}." for c in range(len(families))])
        if weights is not None and self.weights.shape[1] != len(families):
            raise ModelError(f"Mixture weights must be (states, {len(families)} components), not {self.weights.shape}.")
        kinds = {(part.support, getattr(part, "symbols", ())) for part in self.parts}
        if len(kinds) > 1 or len({part.shape for part in self.parts} - {None}) > 1:
            raise ModelError(
                "The components of a Mixture must emit the same kind of value, with the same features or symbols."
            )
        self.support = self.parts[0].support

    @property
    def components(self) -> tuple[Family, ...]:
        return self.parts

    @property
    def symbols(self) -> tuple[Any, ...] | None:
        return getattr(self.parts[0], "symbols", None)

    @property
    def probabilities(self) -> Floats:
        """Of each symbol in each state, if the components have them."""
        return self._averaged([part.probabilities for part in self.parts], "k")

    def __repr__(self) -> str:
        return f"Mixture({list(self.parts)!r}" + (")" if self.weights is None else f", weights={show(self.weights)})")

    def get_observation_spec(self) -> ObservationSpec:
        return self.parts[0].get_observation_spec()

    def encode(self, raw: Array, locate_row: RowLocator) -> Sample:
        return self.parts[0].encode(raw, locate_row)

    def spelt(self, draws: Array) -> Array:
        return self.parts[0].spelt(draws)

    def _joint(self, x: Floats) -> Floats:
        """log P(component, x given the state), as (components, n, states)."""
        with np.errstate(all="ignore"):
            return np.array([part.log_density(x) for part in self.parts]) + log(self.weights.T)[:, None, :]

    def log_density(self, x: Floats) -> Floats:
        return np.logaddexp.reduce(self._joint(x))

    def _is_tiled(self, sample: Sample) -> bool:
        """Whether it can be worked out a tile at a time, with no table of all the rows."""
        if sample.missing or any(type(part) is not Gaussian for part in self.parts):
            return False
        return len({part.covariance is None for part in self.parts}) == 1

    def terms(self, sample: Sample) -> list[Term]:
        if not self._is_tiled(sample):
            return super().terms(sample)
        parts: Any = [part.terms(sample)[0] for part in self.parts]
        return [MixtureTerm.of(parts, log(self.weights))]

    def is_separable(self, sample: Sample) -> bool:
        return self._is_tiled(sample) or super().is_separable(sample)

    def statistics(self, sample: Sample, totals: list[Floats]) -> Divided:
        if not self._is_tiled(sample):
            return super().statistics(sample, totals)
        parts = [part.statistics(sample, [own]) for part, own in zip(self.parts, totals[0], strict=True)]
        return Divided(np.column_stack([moments.weight[:, 0] for moments in parts]), parts)

    def needs_second_pass(self, statistics: Divided) -> Self | None:
        again = [part.needs_second_pass(own) for part, own in zip(self.parts, statistics.parts, strict=True)]
        parts = (new or old for new, old in zip(again, self.parts, strict=True))
        return self._with_parts(parts) if any(again) else None

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        members = members_of(draw_columns(self.weights, states, rng), len(self.parts))
        draws = np.concatenate([part.sample(states[rows], rng) for part, rows in zip(self.parts, members, strict=True)])
        return draws[np.argsort(np.concatenate(members))]

    def _averaged(self, values: list[Any], axes: str) -> Floats:
        return np.einsum(f"kc,c{axes}...->{axes}...", self.weights, np.array(values))

    def cdf(self, x: Floats) -> Floats:
        return self._averaged([part.cdf(x) for part in self.parts], "nk")

    def atom(self, x: Floats) -> Floats:
        return self._averaged([part.atom(x) for part in self.parts], "nk")

    def expectation(self) -> Floats | None:
        means = [part.expectation() for part in self.parts]
        return None if any(mean is None for mean in means) else self._averaged(means, "k")

    def compute_resultants(self) -> Array | None:
        resultants = [part.compute_resultants() for part in self.parts]
        return None if any(values is None for values in resultants) else self._averaged(resultants, "k")

    def limits(self, sample: Sample) -> Any:
        return [part.limits(sample) for part in self.parts]

    def neutral(self, sample: Sample, states: int) -> Self:
        even = np.full((states, len(self.parts)), 1 / len(self.parts))
        return self._with_parts((part.neutral(sample, states) for part in self.parts), even)

    def started(self, sample: Sample, weights: Floats, rules: Rules, rng: np.random.Generator) -> Self:
        """Split each state's steps between the components, by their level or by their distance from the middle."""
        values, count = np.nan_to_num(sample.values.reshape(len(weights), -1).astype(float)), len(self.parts)
        shares = np.empty((count, *weights.shape))
        for k, own in enumerate(weights.T):
            order = np.argsort(values[:, rng.integers(values.shape[1])], kind="stable")
            level = np.empty(len(own))
            level[order] = np.cumsum(own[order]) / own.sum()
            cuts = np.cumsum(rng.dirichlet(np.full(count, 4.0)))[:-1]
            chosen = np.searchsorted(cuts, level if rng.random() < 0.7 else np.abs(2 * level - 1))
            shares[:, :, k] = own * ((chosen == np.arange(count)[:, None]) + 0.01)
        parts = (
            p.started(sample, w, r, rng) for p, w, r in zip(self.parts, shares, self._part_rules(rules), strict=True)
        )
        return self._with_parts(parts, self._own_update(shares.sum(axis=1).T, rules))

    def _divide(self, statistics: Weighted) -> Divided:
        joint, points = self._joint(statistics.points), Sample.of(statistics.points)
        odds = np.exp(joint - np.nan_to_num(joint.max(axis=0), neginf=0.0))
        shares = odds * ratio(statistics.weights, odds.sum(axis=0))
        parts = [part.weigh(points, share) for part, share in zip(self.parts, shares, strict=True)]
        return Divided(shares.sum(axis=1).T, parts)

    def _own_logs(self) -> Floats:
        return log(self.weights)

    def _own_update(self, counts: Floats, rules: Rules) -> Floats:
        return rules.proportions("weights", counts, self.weights)

    def _own_gradient(self, counts: Floats) -> Floats:
        return counts
