"""Directions, such as an animal's turning angles."""

from typing import Any

import numpy as np
import scipy

from markova.arrays import Array, Floats, Integers
from markova.data.support import Support
from markova.emissions.family import Family
from markova.parameters.domains import Angle, NonNegative
from markova.parameters.parameter_set import Parameters


class VonMises(Family):
    """`VonMises(mean=, concentration=)`, in radians. A concentration of 0 is uniform; the cdf starts at -pi."""

    domains = {"mean": Angle(), "concentration": NonNegative()}
    support = Support(
        "angles in radians, from -2 pi to 2 pi (multiply degrees by pi / 180)", -6.2832, 6.2832, closed=True
    )
    closed_form = True
    spread = ("concentration", -2)

    def encode(self, raw: Array, locate_row: Any) -> Any:
        sample = super().encode(raw, locate_row)
        return type(sample)(
            np.where(np.abs(sample.values) > np.pi, _wrapped(sample.values), sample.values), sample.missing
        )

    def log_density(self, x: Floats) -> Floats:
        peak = -np.log(2 * np.pi * scipy.special.i0e(self.concentration))
        return peak - 2 * self.concentration * np.sin((x[:, None] - self.mean) / 2) ** 2

    def sample(self, states: Integers, rng: np.random.Generator) -> Array:
        return rng.vonmises(self.mean[states], self.concentration[states])

    def estimate(self, x: Floats, weights: Floats) -> Parameters:
        """The concentration k solves I1(k) / I0(k) = the mean resultant length. Newton's method, from a close guess."""
        east, north = np.cos(x) @ weights, np.sin(x) @ weights
        length = np.minimum(np.hypot(east, north), 1 - 1e-16)
        k = length * (2 - length**2) / (1 - length**2)
        for _ in range(4):
            now = scipy.special.i1e(k) / scipy.special.i0e(k)
            k = np.where((k > 1e-4) & (k < 1e5), k - (now - length) / (1 - now**2 - now / k), k)
        return {"mean": np.arctan2(north, east), "concentration": np.where(length > 1 - 1e-15, np.inf, k)}

    def sufficient(self, x: Floats) -> Floats:
        return np.column_stack([np.cos(x), np.sin(x)])

    def cdf(self, x: Floats) -> Floats:
        from scipy import stats

        centre, k = _wrapped(self.mean), np.maximum(self.concentration, 1e-300)
        return stats.vonmises.cdf(np.clip(x, -np.pi, np.pi)[:, None], k, centre) - stats.vonmises.cdf(-np.pi, k, centre)

    def compute_resultants(self) -> Array:
        return scipy.special.i1e(self.concentration) / scipy.special.i0e(self.concentration) * np.exp(1j * self.mean)

    def units(self) -> Parameters:
        return {"mean": (1 + self.concentration) ** -0.5, "concentration": np.sqrt(1 + self.concentration)}


def _wrapped(angles: Floats) -> Floats:
    return (angles + np.pi) % (2 * np.pi) - np.pi
