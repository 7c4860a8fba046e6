"""The values that a parameter may take, and a smooth map onto them from the whole real line."""

import numpy as np

from markova.arrays import Booleans, Floats
from markova.data.parameters import check_weights, row_divisors
from markova.errors import ModelError


class Domain:
    """Any finite number. `dimensions` counts the axes of a parameter, the first of which is the state."""

    description = "a finite number"
    dimensions: tuple[int, ...] = (1,)
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def __init__(self, *, dimensions: tuple[int, ...] | None = None) -> None:
        self.dimensions = dimensions or self.dimensions

    def holds(self, values: Floats) -> Booleans:
        return np.isfinite(values) & (values >= self.bounds[0]) & (values <= self.bounds[1])

    def check(self, values: Floats, name: str) -> Floats:
        """Return the values to keep, or say which is wrong."""
        bad = ~self.holds(values)
        if bad.any():
            index = [int(i) for i in np.unravel_index(int(bad.argmax()), bad.shape)]
            raise ModelError(f"{name}{index} is {values[tuple(index)]}, but it must be {self.description}.")
        return values

    def shifted(self, values: Floats, steps: Floats) -> Floats:
        """Where `values` end up after these steps on the real line."""
        return values + steps

    def slope(self, values: Floats, steps: Floats) -> Floats:
        """The derivative of `shifted` in `steps`."""
        return np.ones_like(values)

    def room(self, values: Floats) -> Floats:
        """The steps from each value to a boundary that it could reach."""
        return np.full_like(values, np.inf)

    def difference(self, change: Floats) -> Floats:
        """How far apart two values are, given one minus the other."""
        return change


class Real(Domain):
    """Any finite number. `unit` names the parameter that says how far is far, such as the sd for a mean."""

    def __init__(self, *, unit: str | None = None, dimensions: tuple[int, ...] | None = None) -> None:
        super().__init__(dimensions=dimensions)
        self.unit = unit


class Angle(Domain):
    description = "an angle in radians"

    def shifted(self, values: Floats, steps: Floats) -> Floats:
        return np.where(steps == 0, values, (values + steps + np.pi) % (2 * np.pi) - np.pi)

    def difference(self, change: Floats) -> Floats:
        return change - 2 * np.pi * np.round(change / (2 * np.pi))


class Positive(Domain):
    description = "a finite number above 0"
    bounds = (0.0, np.inf)

    def holds(self, values: Floats) -> Booleans:
        return (values > 1e-300) & (values < np.inf)

    def shifted(self, values: Floats, steps: Floats) -> Floats:
        return values * np.exp(steps)

    def slope(self, values: Floats, steps: Floats) -> Floats:
        return self.shifted(values, steps)


class Shape(Positive):
    """A positive number at whose infinite limit the family becomes a simpler one, as a t becomes a Gaussian.

    Steps are taken in 1 / sqrt(value), where that limit is an ordinary point.
    """

    LARGEST = 1e16

    def shifted(self, values: Floats, steps: Floats) -> Floats:
        return np.where(steps == 0, values, 1 / np.maximum((values**-0.5 + steps) ** 2, 1 / self.LARGEST))

    def slope(self, values: Floats, steps: Floats) -> Floats:
        return -2 * np.sign(values**-0.5 + steps) * self.shifted(values, steps) ** 1.5

    def room(self, values: Floats) -> Floats:
        return values**-0.5


class NonNegative(Domain):
    """Zero or more. Steps are taken in the square root, where an optimum at zero is as easy to find as any."""

    description = "a finite number of 0 or more"
    bounds = (0.0, np.inf)

    def shifted(self, values: Floats, steps: Floats) -> Floats:
        return np.where(steps == 0, values, (np.sqrt(values) + steps) ** 2)

    def slope(self, values: Floats, steps: Floats) -> Floats:
        return 2 * (np.sqrt(values) + steps)

    def room(self, values: Floats) -> Floats:
        return np.sqrt(values)


class Probability(Domain):
    """From 0 to 1. Steps are taken in the angle whose squared sine it is."""

    bounds = (0.0, 1.0)

    def __init__(self, *, closed: bool = True) -> None:
        super().__init__()
        self._closed = closed
        self.description = "a probability, from 0 to 1" if closed else "above 0 and below 1"

    def holds(self, values: Floats) -> Booleans:
        return super().holds(values) if self._closed else (values > 0) & (values < 1)

    def shifted(self, values: Floats, steps: Floats) -> Floats:
        return np.where(steps == 0, values, np.sin(np.arcsin(np.sqrt(values)) + steps) ** 2)

    def slope(self, values: Floats, steps: Floats) -> Floats:
        return np.sin(2 * (np.arcsin(np.sqrt(values)) + steps))

    def room(self, values: Floats) -> Floats:
        return np.arcsin(np.sqrt(np.minimum(values, 1 - values))) if self._closed else super().room(values)


class Simplex(Domain):
    """For each state, probabilities that sum to 1."""

    dimensions = (2,)
    bounds = (0.0, 1.0)

    def check(self, values: Floats, name: str, by: str = "row") -> Floats:
        check_weights(values, lambda index: f"{name}{list(divmod(index, values.shape[1]))}")
        sums = values.sum(axis=1)
        return values / row_divisors(sums, lambda k: f"{by.title()} {k} of {name}", values.sum(axis=0), by)[:, None]


class Rates(Domain):
    """A square matrix of rates, with minus each row's total on its diagonal."""

    dimensions = (2,)
    bounds = (0.0, np.inf)

    def check(self, values: Floats, name: str) -> Floats:
        away = NonNegative().check(np.where(np.eye(len(values)), 0.0, values), name)
        totals, given = away.sum(axis=1), np.diag(values)
        if (bad := (given != 0) & ~(np.abs(given + totals) <= 0.02 * totals)).any():
            k = int(bad.argmax())
            raise ModelError(
                f"{name}[{k}, {k}] is {given[k]}, but the diagonal must be 0 or minus the rest of its row, which is "
                f"{-totals[k]:.6g}. Rates are not probabilities, and rows are 'from'."
            )
        return away - np.diag(totals)


class Covariance(Domain):
    """For each state, a symmetric positive definite matrix."""

    dimensions = (3,)

    def check(self, values: Floats, name: str) -> Floats:
        super().check(values, name)
        if values.shape[1] != values.shape[2]:
            raise ModelError(f"{name} must have shape (states, features, features), not {values.shape}.")
        for k, matrix in enumerate(values):
            sd = np.sqrt(np.abs(np.diag(matrix)))
            if (np.abs(matrix - matrix.T) > 1e-8 * np.outer(sd, sd)).any():
                raise ModelError(f"{name}[{k}] is not symmetric. Make entry [i, j] equal to entry [j, i].")
            try:
                definite = all(np.diag(np.linalg.cholesky(matrix)) > 3e-8 * sd)  # more than rounding is left
            except np.linalg.LinAlgError:
                definite = False
            if not definite:
                raise ModelError(
                    f"{name}[{k}] is not positive definite. Variances must be above 0 and correlations between -1 "
                    "and 1; drop any feature that is a combination of the others."
                )
        return (values + values.transpose(0, 2, 1)) / 2
