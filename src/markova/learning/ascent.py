"""Quasi-Newton ascent from the origin of some coordinates."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from markova.arrays import Floats
from markova.errors import ModelError

_FULL_MEMORY = 150  # coordinates up to which the whole curvature is learnt, which crosses flat ridges much sooner

Objective = Callable[[Floats], tuple[float, Floats]]


def ascend(
    objective: Objective, size: int, base: float, go_on: Callable[[Floats, float], bool], *, keen: bool = False
) -> None:
    """Climb from a value of `base`. `go_on` is told each better point, and the gain that reached it.

    That point is always the latest one that `objective` saw. If `keen`, it follows even the faintest slope.
    """
    from scipy import optimize

    reached, latest = 0.0, (np.zeros(size), 0.0)

    def loss(z: Floats) -> tuple[float, Floats]:
        nonlocal latest
        # A trial step can land where a density overflows. Calling that a big loss makes the search step back.
        with suppress(ModelError, np.linalg.LinAlgError), np.errstate(all="ignore"):
            value, gradient = objective(z)
            if np.isfinite(value) and np.isfinite(gradient).all():
                latest = z.copy(), value - base
                return base - value, -gradient
        latest = z.copy(), -np.inf
        return 1e3 + abs(reached), np.zeros(size)

    def accept(z: Floats) -> None:
        nonlocal reached
        if not np.array_equal(z, latest[0]):
            loss(z)
        gain, reached = latest[1] - reached, latest[1]
        if not (gain > 0 and go_on(latest[0], gain)):
            raise StopIteration

    flat = max(1e-6, float(np.sqrt(3e-14 * np.nan_to_num(abs(base), posinf=0.0))))  # a lesser slope gains only rounding
    flat *= 1e-3 if keen else 1.0
    if size > _FULL_MEMORY:
        options = {"maxcor": 30, "maxiter": 10**9, "maxfun": 10**9, "maxls": 8, "ftol": 0.0, "gtol": flat}
        optimize.minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", callback=accept, options=options)
    elif size:
        options = {"maxiter": 10**9, "gtol": flat, "c2": 0.7}
        optimize.minimize(loss, np.zeros(size), jac=True, method="BFGS", callback=accept, options=options)


def climb(objective: Objective, size: int, base: float) -> Floats:
    """The top of a cheap objective."""
    points = [np.zeros(size)]

    def go_on(z: Floats, gain: float) -> bool:
        points.append(z)
        return gain > 1e-11 and len(points) < 100

    ascend(objective, size, base, go_on)
    return points[-1]
