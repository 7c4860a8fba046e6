"""What families that are built from other families share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from markova.arrays import Array, Booleans, Floats, frozen
from markova.emissions.family import Family
from markova.emissions.sample import Sample
from markova.emissions.statistics import Weighted, added
from markova.errors import ModelError
from markova.parameters.domains import Domain
from markova.parameters.parameter_set import Parameters
from markova.parameters.rules import Rules


class Divided(NamedTuple):
    """Each state's expected counts for a compound's own parameter, and each part's statistics."""

    counts: Floats
    parts: list[Any]


class Compound(Family):
    """A family with one parameter of its own, and `parts` whose parameters it shows under their `prefixes`.

    A subclass says how each point's weight divides between the parts. They are then updated as if they stood alone.
    """

    own: str
    parts: tuple[Family, ...]
    prefixes: tuple[str, ...]

    def _assemble(
        self, domain: Domain, value: Any, shared: Iterable[str], parts: Sequence[Any], prefixes: Sequence[str]
    ) -> None:
        for part in parts:
            if not isinstance(part, Family) or not (part.domains or part.formula):
                raise ModelError(
                    f"{type(self).__name__} is built from families with parameters, such as Gamma(), not {part!r:.60}."
                )
            if part.formula is not None:
                raise ModelError(f"A Regression cannot be inside {type(self).__name__}. Give it more states instead.")
        self.parts, self.prefixes = tuple(parts), tuple(prefixes)
        if self.own in self._gathered(lambda part: part.domains):
            raise ModelError(f"{type(self).__name__} cannot wrap a family that has a parameter {self.own!r} too.")
        self.domains = {self.own: domain}
        super().__init__(value, shared=shared)
        self.__dict__["domains"] = self.domains | self._gathered(lambda part: part.domains)
        self._labels.update(self._gathered(lambda part: part._labels))
        self.__dict__.update(self._with_parts(parts).__dict__)
        if len({len(values) for values in self.parameters().values()}) > 1:
            raise ModelError(f"The parts of {self!r} have different numbers of states. Make them agree.")

    def _gathered(self, answer: Any, *others: Iterable[Any]) -> dict[str, Any]:
        """Each part's `{name: value}`, under our names."""
        answers = zip(self.prefixes, map(answer, self.parts, *others, strict=True), strict=True)
        return {prefix + name: value for prefix, found in answers for name, value in found.items()}

    def _with_parts(self, parts: Iterable[Family], own: Floats | None = None) -> Self:
        family = self.changed(parts=tuple(parts))
        own = self._values.get(self.own) if own is None else frozen(np.ascontiguousarray(own))
        shared = family._gathered(lambda part: dict.fromkeys(part.shared))
        values = ({} if own is None else {self.own: own}) | family._gathered(Family.parameters)
        family.__dict__.update(_values=values, shared=frozenset(shared) | (self.shared & {self.own}))
        return family

    def _for_part(self, prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
        return {n.removeprefix(prefix): value for n, value in named.items() if n != self.own and n.startswith(prefix)}

    def _part_rules(self, rules: Rules) -> list[Rules]:
        shared = dict.fromkeys(rules.shared)
        return [
            Rules(self._for_part(p, rules.held), frozenset(self._for_part(p, shared)), rules.copies)
            for p in self.prefixes
        ]

    def with_parameters(self, values: Mapping[str, Floats]) -> Self:
        parts = (
            part.with_parameters(self._for_part(prefix, values))
            for prefix, part in zip(self.prefixes, self.parts, strict=True)
        )
        return self._with_parts(parts, values.get(self.own))

    def arguments(self) -> dict[str, Any]:
        shared = {"shared": [self.own]} if self.own in self.shared else {}
        return {self.own: self._values[self.own], **shared, "of": self.parts if self.prefixes[0] else self.parts[0]}

    def members(self) -> list[Any]:
        return [self, *(member for part in self.parts for member in part.members())]

    def without_values(self) -> Self:
        return super().without_values()._with_parts(part.without_values() for part in self.parts)

    def missing_parameters(self) -> list[str]:
        return [self.own] * (self.own not in self._values) + list(
            self._gathered(lambda part: dict.fromkeys(part.missing_parameters()))
        )

    @property
    def shape(self) -> tuple[int, ...] | None:  # type: ignore[override]
        return next((part.shape for part in self.parts if part.shape is not None), None)

    @property
    def has_cdf(self) -> bool:
        return all(part.has_cdf for part in self.parts)

    def prepared(self, raw: Array) -> Self:
        return self._with_parts(part.prepared(raw) for part in self.parts)

    def spread_names(self) -> list[str]:
        return list(self._gathered(lambda part: dict.fromkeys(part.spread_names())))

    def floored(self, limits: Any, levels: Floats, margin: float = 1.0) -> tuple[Self, Booleans]:
        parts, narrow = zip(
            *(part.floored(own, levels, margin) for part, own in zip(self.parts, limits, strict=True)), strict=True
        )
        same = all(new is old for new, old in zip(parts, self.parts, strict=True))
        return self if same else self._with_parts(parts), np.any(narrow, axis=0)

    def spans(self, limits: Any) -> dict[str, Any]:
        return self._gathered(lambda part, own: part.spans(own), limits)

    def units(self) -> Parameters:
        return {self.own: np.ones_like(self._values[self.own])} | self._gathered(lambda part: part.units())

    def log_priors(self) -> Any:
        return sum(part.log_priors() for part in self.parts)

    def _divide(self, statistics: Weighted) -> Divided:
        raise NotImplementedError

    def _own_logs(self) -> Floats:
        """The log probabilities of what `Divided.counts` counts."""
        raise NotImplementedError

    def _own_update(self, counts: Floats, rules: Rules) -> Floats:
        raise NotImplementedError

    def _own_gradient(self, counts: Floats) -> Floats:
        raise NotImplementedError

    def statistics(self, sample: Sample, totals: list[Floats]) -> Divided:
        return self._divide(super().statistics(sample, totals))

    def weigh(self, sample: Sample, weights: Floats) -> Divided:
        return self._divide(super().weigh(sample, weights))

    @property
    def sums_exactly(self) -> bool:
        return all(part.sums_exactly for part in self.parts)

    def summed(self, many: Sequence[Any], shares: Sequence[float]) -> Divided:
        parts = [part.summed([own.parts[n] for own in many], shares) for n, part in enumerate(self.parts)]
        return Divided(added([own.counts for own in many], shares), parts)

    def expected_log_density(self, statistics: Divided) -> Floats:
        """That of the data together with the part that emitted it."""
        counts, shares = statistics
        own = (counts * np.where(counts > 0, self._own_logs(), 0.0)).sum(axis=1)
        return own + sum(part.expected_log_density(share) for part, share in zip(self.parts, shares, strict=True))

    def update(self, statistics: Any, rules: Rules) -> Self:
        counts, shares = statistics
        parts = (part.update(*rest) for part, *rest in zip(self.parts, shares, self._part_rules(rules), strict=True))
        return self._with_parts(parts, self._own_update(counts, rules))

    def updates_exactly(self, rules: Rules) -> bool:
        return all(part.updates_exactly(own) for part, own in zip(self.parts, self._part_rules(rules), strict=True))

    def gradient(self, statistics: Any) -> Parameters:
        counts, shares = statistics
        return {self.own: self._own_gradient(counts)} | self._gathered(lambda part, share: part.gradient(share), shares)
