"""What a regression's response is, given its linear predictor."""

import numpy as np
import scipy

from markova.arrays import Floats
from markova.data.support import COUNTS, REAL_NUMBERS, Support
from markova.emissions.special import log_poisson


class Link:
    """The Gaussian response. `sd` is ignored by the others. Each link is canonical: the slope is y minus the mean."""

    support = REAL_NUMBERS

    def mean(self, predictor: Floats) -> Floats:
        return predictor

    def variance(self, predictor: Floats) -> Floats:
        """As a multiple of the square of any sd."""
        return np.ones_like(predictor)

    def guess(self, y: Floats) -> Floats:
        """A predictor that roughly suits each response."""
        return y

    def log_density(self, y: Floats, predictor: Floats) -> Floats:
        raise NotImplementedError

    def cdf(self, y: Floats, predictor: Floats, sd: Floats) -> Floats:
        return scipy.special.ndtr((y - predictor) / sd)

    def draw(self, predictor: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
        return predictor + noise


class _Log(Link):
    support = COUNTS

    def mean(self, predictor: Floats) -> Floats:
        return np.exp(np.minimum(predictor, 700.0))

    variance = mean

    def guess(self, y: Floats) -> Floats:
        return np.log(y + 0.5)

    def log_density(self, y: Floats, predictor: Floats) -> Floats:
        bounded = np.maximum(predictor, -600.0)  # below this the mean would underflow, but its log need not
        return log_poisson(y, self.mean(bounded)) + y * (predictor - bounded)

    def cdf(self, y: Floats, predictor: Floats, sd: Floats) -> Floats:
        return np.where(y < 0, 0.0, scipy.special.pdtr(np.maximum(y, 0), self.mean(predictor)))

    def draw(self, predictor: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
        return rng.poisson(self.mean(predictor))


class _Logit(Link):
    support = Support("0 and 1", 0, 1, whole=True, closed=True)

    def mean(self, predictor: Floats) -> Floats:
        return scipy.special.expit(predictor)

    def variance(self, predictor: Floats) -> Floats:
        return self.mean(predictor) * self.mean(-predictor)

    def guess(self, y: Floats) -> Floats:
        return 2 * y - 1

    def log_density(self, y: Floats, predictor: Floats) -> Floats:
        return scipy.special.log_expit((2 * y - 1) * predictor)

    def cdf(self, y: Floats, predictor: Floats, sd: Floats) -> Floats:
        return np.where(y < 0, 0.0, np.where(y < 1, self.mean(-predictor), 1.0))

    def draw(self, predictor: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
        return rng.random(predictor.shape) < self.mean(predictor)


LINKS = {"gaussian": Link(), "poisson": _Log(), "bernoulli": _Logit()}
