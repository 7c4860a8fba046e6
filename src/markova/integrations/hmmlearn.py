"""Models from hmmlearn. It is never imported: a model is known by its class's name and its attributes."""

from typing import Any

import numpy as np

from markova.arrays import Floats
from markova.emissions.categorical import Categorical
from markova.emissions.gaussian import Gaussian
from markova.emissions.mixture import Mixture
from markova.emissions.multinomial import Multinomial
from markova.emissions.poisson import Poisson
from markova.errors import ModelError, format_list
from markova.model.hmm import HMM


def _gaussian(means: Floats, spread: Floats, kind: str, *, tied: bool = False) -> Gaussian:
    """`spread` has variances or covariances, with the state first."""
    spread = np.reshape(spread, (len(means), -1))
    if means.shape[1] == 1:
        return Gaussian(means[:, 0], np.sqrt(spread[:, 0]), shared=["sd"] * tied)
    if kind in ("diag", "spherical"):
        return Gaussian(means, np.sqrt(spread if kind == "diag" else spread[:, 0]))
    return Gaussian(means, covariance=spread.reshape(*means.shape, -1), shared=["covariance"] * tied)


def _one_gaussian(fitted: Any) -> Gaussian:
    means, spread, kind = np.asarray(fitted.means_), np.asarray(fitted._covars_), fitted.covariance_type
    return _gaussian(means, np.array([spread] * len(means)) if kind == "tied" else spread, kind, tied=kind == "tied")


def _mixture(fitted: Any) -> Mixture:
    means, spread, kind = np.asarray(fitted.means_), np.asarray(fitted.covars_), fitted.covariance_type
    parts = [_gaussian(means[:, c], spread if kind == "tied" else spread[:, c], kind) for c in range(means.shape[1])]
    return Mixture(parts, weights=fitted.weights_)


def _poisson(fitted: Any) -> Any:
    columns = list(map(Poisson, np.transpose(fitted.lambdas_)))
    return columns[0] if len(columns) == 1 else dict(enumerate(columns))


def _multinomial(fitted: Any) -> Multinomial:
    totals = np.unique(0 if fitted.n_trials is None else fitted.n_trials)
    return Multinomial(fitted.emissionprob_, int(totals[0]) if len(totals) == 1 and totals[0] else None)


_EMISSIONS: dict[str, Any] = {
    "CategoricalHMM": lambda fitted: Categorical(fitted.emissionprob_),
    "MultinomialHMM": _multinomial,
    "PoissonHMM": _poisson,
    "GaussianHMM": _one_gaussian,
    "GMMHMM": _mixture,
}


def from_hmmlearn(fitted: Any) -> HMM:
    """The same model as a `CategoricalHMM`, `MultinomialHMM`, `PoissonHMM`, `GaussianHMM` or `GMMHMM` of hmmlearn."""
    kind = type(fitted)
    if kind.__name__ not in _EMISSIONS or not kind.__module__.startswith("hmmlearn"):
        raise ModelError(f"from_hmmlearn takes one of hmmlearn's {format_list(_EMISSIONS)}, not {kind.__name__}.")
    try:
        return HMM(initial=fitted.startprob_, transition=fitted.transmat_, emission=_EMISSIONS[kind.__name__](fitted))
    except AttributeError as error:
        raise ModelError(f"This {kind.__name__} has no {error.name}. Fit it first, or set that.") from None
