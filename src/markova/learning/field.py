"""How models stand against each other."""

from dataclasses import dataclass

import numpy as np

from markova.arrays import Booleans, Floats
from markova.learning.design import Design, Models

_FEW_VISITS = 10
_DECISIVE = 0.5  # log-likelihood a step by which a model with a collapsed state must lead, to be preferred


@dataclass(slots=True)
class Field:
    """Models in a race, with their objectives, and whether each rests on a state that is all but a single point."""

    models: Models
    objective: Floats
    suspect: Booleans

    @staticmethod
    def of(design: Design, models: Models, objective: Floats, visits: Floats) -> Field:
        return Field(models, np.where(objective == objective, objective, -np.inf), suspect(design, models, visits))

    @staticmethod
    def join(fields: list[Field]) -> Field:
        objective, doubts = np.concatenate([f.objective for f in fields]), np.concatenate([f.suspect for f in fields])
        return Field(Models.join([f.models for f in fields]), objective, doubts)

    def leaders(self, count: int, apart: float) -> Field:
        """The best `count` sound models, and a few suspect ones. Of those that nearly tie, one stands for all."""
        chosen: list[int] = []
        for doubtful, most in ((False, count), (True, count // 4 + 1)):
            kept: list[int] = []
            for copy in np.argsort(-self.objective, kind="stable").tolist():
                value = self.objective[copy]
                if (
                    self.suspect[copy] == doubtful
                    and value > -np.inf
                    and (not kept or self.objective[kept[-1]] - value >= apart)
                ):
                    kept.append(copy)
            chosen += kept[: most if chosen else count]
        chosen = chosen or [0]
        return Field(self.models.take(chosen), self.objective[chosen], self.suspect[chosen])


def suspect(design: Design, models: Models, visits: Floats) -> Booleans:
    """A state that has collapsed, or is very narrow on the strength of a few steps, is a fluke of the sample."""
    found = models.levels.max(axis=(0, 2)) > 0
    for family, limits in zip(models.families, design.limits, strict=True):
        narrow = family.floored(limits, np.full(visits.size, 0.5))[1].reshape(models.copies, -1)
        found |= (narrow & (visits < _FEW_VISITS)).any(axis=1)
    return found


def standings(field: Field, observed_steps: float) -> list[float]:
    """A sound model wins unless a suspect one is far better."""
    return (field.objective - _DECISIVE * observed_steps * field.suspect).tolist()
