"""One kit that checks any emission family, built in or your own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

from markova.arrays import Floats, Seed
from markova.emissions.family import Family
from markova.errors import Location
from markova.learning.coordinates import ModelCoordinates
from markova.learning.evaluation import evaluate
from markova.learning.fitting import fit
from markova.learning.request import Request
from markova.learning.setup import set_up
from markova.model.hmm import HMM

__all__ = ["check_family"]

_STEPS = 4000
_SIGMAS = 5.0  # a sound family passes a test at this many standard errors all but once in a million


def check_family(family: Family, reference: Callable[[Any, int], Any] | None = None, *, rng: Seed = 0) -> None:
    """Check a family that has values for two or more well-separated states. Raise `AssertionError` if it is wrong.

    `reference(x, state)` is an independent log density, such as one from SciPy. The other checks need none: that
    samples follow the density, cdf and mean; the gradient; missing data; and that a fit recovers the values.
    """
    generator, states = np.random.default_rng(rng), family.n_states or 0
    assert states >= 2, "Give the family values for two or more states."
    model = HMM(initial="stationary", transition=0.9 * np.eye(states) + 0.1 / states, emission=family)
    x = model.sample(_STEPS, rng=generator).observations
    if reference is not None:
        expected = np.column_stack([reference(x, state) for state in range(states)])
        assert_allclose(
            _log_densities(family, x), expected, rtol=1e-9, atol=1e-9, err_msg="The density differs from the reference."
        )
    _check_samples(family, generator)
    _check_missing(model, x)
    _check_gradient(model, x[:300], generator)
    _check_recovery(model, x, generator)


def _log_densities(family: Family, x: Any) -> Floats:
    sample = family.encode(np.asarray(x), lambda row: Location(f"row {row}", row))
    table = family.table(sample)
    return table[:-1] if sample.codes is None else table[sample.codes]


def _near(values: Floats, expected: Any, message: str) -> None:
    error = values.std(axis=0) / np.sqrt(len(values))
    assert (np.abs(values.mean(axis=0) - expected) <= _SIGMAS * error + 1e-9 * np.abs(expected)).all(), message


def _check_samples(family: Family, rng: np.random.Generator) -> None:
    """In an even mixture of the states, each state's posterior must average its share, whatever the family."""
    count = family.n_states or 0
    states = np.arange(5 * _STEPS * count) % count
    x = family.spelt(family.sample(states, rng))
    logs = _log_densities(family, x)
    posterior = np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))
    _near(posterior - np.eye(count)[states], 0.0, "Samples do not follow the density, or it does not sum to 1.")
    means = family.expectation()
    for state in range(count):
        own = x[states == state]
        if means is not None:
            _near(own.astype(float), means[state], "Samples do not have the mean that expectation() gives.")
        if family.has_cdf:
            own = own[:_STEPS].astype(float)
            levels = family.cdf(own)[:, state] - rng.random(own.shape) * family.atom(own)[:, state]
            for level in (0.1, 0.5, 0.9):
                _near((levels < level) * 1.0, level, "Samples do not follow the cdf.")


def _check_missing(model: HMM, x: Any) -> None:
    gappy = np.array(x[:3], object)
    gappy[1] = None
    first, last = np.exp(_log_densities(model.emission, x[[0, 2]]))
    expected = np.log((model.initial * first) @ model.transition @ model.transition @ last)
    assert_allclose(model.log_likelihood(gappy), expected, rtol=1e-9, err_msg="A missing step does not drop out.")


def _check_gradient(model: HMM, x: Any, rng: np.random.Generator) -> None:
    setup = set_up(x, Request(start=model), None, None, {})
    design, training = setup.design, setup.training
    coordinates = ModelCoordinates(design, evaluate(design, design.first, training))
    z = rng.normal(0, 0.3, coordinates.size)

    def at(point: Floats) -> Any:
        return evaluate(design, coordinates.models_at(point), training)

    differences = [(at(z + step).objective[0] - at(z - step).objective[0]) / 2e-3 for step in 1e-3 * np.eye(len(z))]
    assert_allclose(coordinates.gradient(z, at(z)), differences, rtol=1e-4, atol=1e-5, err_msg="The gradient is wrong.")


def _check_recovery(model: HMM, x: Any, rng: np.random.Generator) -> None:
    """From a start that is clearly wrong, EM and direct maximisation must reach one optimum, near the truth."""
    setup = set_up(x, Request(start=model), None, None, {})
    coordinates = ModelCoordinates(setup.design, evaluate(setup.design, setup.design.first, setup.training))
    start = HMM._of(setup.design.parts(coordinates.models_at(rng.choice([-8.0, 8.0], coordinates.size))))
    truth, slack = model.log_likelihood(x), coordinates.size / 2 + _SIGMAS * np.sqrt(2 * coordinates.size)
    assert start.log_likelihood(x) < truth - 10, "The likelihood hardly depends on the parameters."
    direct = fit(x, start=start, initial="free", method="direct")
    assert truth - 1e-6 <= direct.log_likelihood <= truth + slack, (
        "The fit is far from the truth. Check that estimate is a closed form, if the family says so."
    )
    em = fit(x, start=start, initial="free", method="em", max_iterations=15)
    assert (np.diff(em.history) > -1e-7).all(), "An EM update lowered the likelihood. Is estimate really a closed form?"
    again = fit(x, start=direct.model, method="em", max_iterations=1)
    assert abs(again.log_likelihood - direct.log_likelihood) < 1e-4, (
        "EM leaves the optimum. Is estimate really a closed form?"
    )
    fresh = fit(x[:1500], model.n_states, model.emission.without_values(), initial="free", restarts=12, rng=rng)
    assert fresh.log_likelihood >= model.log_likelihood(x[:1500]), (
        "A fit from nothing is worse than the truth. Check estimate."
    )
