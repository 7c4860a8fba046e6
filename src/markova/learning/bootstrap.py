"""The parametric bootstrap: simulate data like the training data from the fit, and fit each again."""

from dataclasses import dataclass, replace

import numpy as np

from markova.arrays import Floats, Integers
from markova.emissions.family import Family
from markova.emissions.sample import Sample, Symbols
from markova.errors import MarkovaError
from markova.inference.assembly import Assembly
from markova.inference.sampling import prior_paths
from markova.learning.design import Design, Models
from markova.learning.evaluation import evaluate
from markova.learning.polish import Climb, Stopping
from markova.learning.progress import Progress
from markova.learning.setup import Setup
from markova.learning.starts import softened
from markova.learning.training import Training, in_memory
from markova.learning.uncertainty import check_level, domains_of
from markova.model.hmm import HMM


@dataclass(frozen=True)
class Bootstrap:
    """`samples[name][i]` is that parameter in refit i. `converged[i]` says whether that refit converged.

    Angles are given within half a turn of the estimate.
    """

    samples: dict[str, Floats]
    converged: list[bool]

    def standard_errors(self) -> dict[str, Floats]:
        return {name: values.std(axis=0, ddof=1) for name, values in self.samples.items()}

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Floats, Floats]]:
        """Percentile intervals, as (lower, upper)."""
        tail = (1 - check_level(level)) / 2
        return {
            name: (np.quantile(v, tail, axis=0), np.quantile(v, 1 - tail, axis=0)) for name, v in self.samples.items()
        }


def _like(sample: Sample, family: Family, path: Integers, offsets: Integers, rng: np.random.Generator) -> Sample:
    """New observations, missing where the old ones were."""
    draws = family.redrawn(sample, path, offsets, rng)
    if isinstance(sample, Symbols):
        return Symbols(np.where(sample.observed, draws, len(sample.points)), len(sample.points))
    return Sample(np.where(np.isnan(sample.values), np.nan, draws), sample.missing, whole=family.support.whole)


def _simulated(design: Design, models: Models, training: Training, rng: np.random.Generator) -> Training:
    offsets, labels = training.offsets, training.labels
    path = prior_paths(Assembly(design.process(models), training.context, offsets).chain, offsets, rng)
    samples = [
        _like(sample, family, path, offsets, rng)
        for sample, family in zip(training.samples, models.families, strict=True)
    ]
    return replace(
        training,
        samples=samples,
        labels=None if labels is None else np.where(labels < design.states, path % design.states, design.states),
    )


def bootstrap(
    setup: Setup, models: Models, stopping: Stopping, n: int, rng: np.random.Generator, progress: bool | None
) -> Bootstrap:
    """Each refit starts from the fit itself, softened so that an estimate on a boundary can leave it.

    Its states are not sorted again: where means are close, that would swap them from one refit to the next.
    """
    if len(getattr(setup.design.template.driver, "exact_states", ())):
        raise MarkovaError(
            "With exact states, when a subject is seen depends on its path, and the data does not say when it would "
            "have been seen on another. Use standard_errors(), or sample() with a schedule of your own."
        )
    setup.design.template.require_outside_covariates()
    design, like, found, converged = setup.design, in_memory(setup.training, "The bootstrap").as_repeats(), [], []
    with Progress(progress) as bar:
        for i in range(n):
            training = _simulated(design, models, like, rng)
            first = evaluate(design, softened(design, models, 1e-3), training)
            climb = Climb(design, training, replace(stopping, patience=3), first).run()
            found.append(HMM._of(design.parts(climb.top.models)).parameters())
            converged.append(climb.converged)
            bar.show(f"refit {i + 1} of {n}", (i + 1) / n)
    model = HMM._of(design.parts(models))
    samples, domains = {}, domains_of(model)
    for name, estimate in model.parameters().items():
        refits = np.array([one[name] for one in found])
        change = refits - estimate
        samples[name] = refits + (domains[name].difference(change) - change)
    return Bootstrap(samples, converged)
