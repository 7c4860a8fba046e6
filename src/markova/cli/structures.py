"""The options of `markova fit` that go beyond a plain chain."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from markova.cli.options import Fitting, Structuring
from markova.data.formula import Formula
from markova.data.labels import LabelEncoder
from markova.emissions.family import Family
from markova.emissions.negative_binomial import NegativeBinomial
from markova.emissions.poisson import Poisson
from markova.emissions.regression import Regression
from markova.errors import MarkovaError
from markova.transitions.continuous import ContinuousTime
from markova.transitions.logit import Logit
from markova.transitions.semi_markov import SemiMarkov


def formulas(asked: Structuring) -> list[Formula]:
    return [Formula(text) for text in (asked.covariates, asked.initial_covariates, asked.regressors) if text]


def is_regression(asked: Structuring) -> bool:
    return bool(asked.regressors or asked.lags or asked.form)


def regression(column: Hashable, family: Family, asked: Structuring, fitting: Fitting) -> Regression:
    if (response := type(family).__name__.lower()) not in ("gaussian", "poisson", "bernoulli"):
        raise MarkovaError(
            f"--regressors and --lags need gaussian, poisson or bernoulli columns, and {column!r} is not."
        )
    options: dict[str, Any] = {"lags": asked.lags, "form": asked.form or "intercept", "shared": fitting.shared}
    return Regression(asked.regressors or "1", response=response, **options)


def _mask(asked: Structuring, states: Any) -> Any:
    if asked.moves is None:
        return None
    if not isinstance(states, int | list):
        raise MarkovaError("--moves names states, so give them too, as in --states well,ill,dead.")
    names = LabelEncoder(range(states) if isinstance(states, int) else states, "state")
    mask = np.eye(len(names), dtype=bool)
    for move in asked.moves.split(","):
        if len(ends := move.split(":")) != 2:
            raise MarkovaError(f"--moves takes pairs such as well:ill,ill:dead, and {move!r} is not one.")
        mask[tuple(names.position(end.strip(), "--moves") for end in ends)] = True
    return mask


def _value(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def _exact(asked: Structuring) -> Any:
    pairs = [text.partition("=") for text in asked.exact]
    if len({sign for _, sign, _ in pairs}) > 1:
        raise MarkovaError("Give every --exact state a value, as in --exact dead=999, or give none of them one.")
    return {name: _value(value) for name, sign, value in pairs if sign} or list(asked.exact)


def list_sentinels(asked: Structuring) -> list[Any]:
    exact = _exact(asked)
    return list(exact.values()) if isinstance(exact, dict) else []


def transition(asked: Structuring, states: Any) -> Any:
    mask, durations = _mask(asked, states), asked.durations
    if durations and (asked.continuous or asked.covariates):
        raise MarkovaError("--durations sets the length of a stay, so it cannot go with --continuous or --covariates.")
    if (asked.exact or asked.unit) and not asked.continuous:
        raise MarkovaError("--exact and --unit are for continuous time. Add --continuous.")
    if asked.covariate_lag and (asked.continuous or not asked.covariates):
        raise MarkovaError("--covariate-lag goes with --covariates, in a chain that is not --continuous.")
    if asked.continuous:
        return ContinuousTime(mask, _exact(asked), formula=asked.covariates or "1", unit=asked.unit)
    if durations:
        kinds = {"poisson": Poisson(), "negative-binomial": NegativeBinomial()}
        if durations.lower() not in kinds and not durations.isdecimal():
            raise MarkovaError(
                f"--durations takes poisson, negative-binomial or a table's longest stay, not {durations!r}."
            )
        return SemiMarkov(mask, kinds.get(durations.lower()) or int(durations))
    return Logit(asked.covariates, lag=asked.covariate_lag, allowed=mask) if asked.covariates else mask
