"""Hidden Markov models: exact, fast, and fitted to the best optimum by default."""

import importlib
from typing import TYPE_CHECKING, Any

from markova.errors import DataError, ImpossibleSequenceError, MarkovaError, ModelError

if TYPE_CHECKING:
    from markova import plot
    from markova._public import *  # noqa: F403

__version__ = "0.1.0"

__all__ = [
    "HMM",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Chunks",
    "Classifier",
    "ContinuousTime",
    "DataError",
    "Exponential",
    "Family",
    "Fit",
    "FitInterrupted",
    "Fits",
    "Gamma",
    "Gaussian",
    "ImpossibleSequenceError",
    "LogNormal",
    "Logit",
    "MarkovaError",
    "Mixture",
    "ModelError",
    "Multinomial",
    "NegativeBinomial",
    "OnlineLearner",
    "Path",
    "Poisson",
    "Precomputed",
    "Regression",
    "SemiMarkov",
    "StudentT",
    "Support",
    "VonMises",
    "ZeroInflated",
    "banded",
    "check_family",
    "domains",
    "fit",
    "fit_classifier",
    "fit_each",
    "fit_mixture",
    "from_hmmlearn",
    "left_to_right",
    "load",
    "plot",
    "save",
    "select",
    "threads",
    "write_report",
]


def __getattr__(name: str) -> Any:
    """Load the library on first use, so that `import markova` and `markova --help` do not wait for Numba."""
    if name not in __all__:
        raise AttributeError(f"module 'markova' has no attribute {name!r}")
    if name == "plot":
        return importlib.import_module("markova.plot")
    globals()[name] = value = getattr(importlib.import_module("markova._public"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
