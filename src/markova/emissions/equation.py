"""A switching regression as a distribution: its arguments, the rows that it reads, its density and its draws."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers
from markova.data.formula import Formula
from markova.data.labels import LabelEncoder
from markova.data.rows import Rows
from markova.emissions.family import Family
from markova.emissions.gaussian import Gaussian
from markova.emissions.links import LINKS, Link
from markova.emissions.sample import Sample
from markova.emissions.special import LOG_ROOT_TWO_PI
from markova.errors import DataError, MarkovaError, ModelError, RowLocator, format_list, suggest_match
from markova.parameters.domains import Covariance, Domain, Positive, Real
from markova.validation import require_integer, require_names

MOST_LAGS = 500
MAX_COEFFICIENT_COUNT = 10_000  # in a fit, which holds a square matrix of them
_SPREADS: dict[str, Domain] = {"sd": Positive(), "covariance": Covariance()}


class Equation(Family):
    """A row is the response, the terms, the lagged responses and, in the mean form, the lagged terms.

    The predictor is linear in that row. In the mean form it depends on the latest `lags + 1` states, which are the
    digits of an inner state, so the density has a column for each of those.
    """

    formula: Formula
    _count: int  # the states of one model
    _shape: tuple[int, ...] | None = None

    def __init__(
        self,
        formula: str = "1",
        coefficients: Any = None,
        *,
        sd: Any = None,
        covariance: Any = None,
        lags: int = 0,
        response: str = "gaussian",
        form: str = "intercept",
        shared: Iterable[str] = (),
        transforms: Any = None,
    ) -> None:
        self.formula, self.lags = Formula(formula, transforms), require_integer(lags, "Regression lags")
        self.response, self.form = str(response).lower(), form
        if self.response not in LINKS or form not in ("intercept", "mean") or self.lags > MOST_LAGS:
            raise ModelError(
                f"Regression takes a response among {format_list(LINKS)}, the form 'intercept' or 'mean', and up to "
                f"{MOST_LAGS} lags. It was given {response!r:.40}, {form!r:.40} and {lags}."
            )
        spreads = {name: value for name, value in (("sd", sd), ("covariance", covariance)) if value is not None}
        if len(spreads) > 1 or (self.response != "gaussian" and (spreads or form == "mean")):
            raise ModelError("Only a Gaussian response has form='mean', and it has one of sd and covariance.")
        if not isinstance(coefficients, Mapping | None) or set(coefficients or ()) & set(_SPREADS):
            raise ModelError("coefficients must be {term: a value for each state}, as in {'intercept': [0, 1]}.")
        self.support, self.history = self.link.support, self.lags * (form == "mean")
        given = dict(coefficients or {}) | spreads
        self.__dict__["domains"] = {name: _SPREADS.get(name) or Real(dimensions=(1, 2, 3)) for name in given}
        self.__dict__.update(self._filled(given), shared=frozenset(require_names(shared, "shared")))

    @property
    def link(self) -> Link:
        return LINKS[self.response]

    @property
    def coefficients(self) -> dict[str, Floats]:
        return {name: values for name, values in self._values.items() if name not in _SPREADS}

    @cached_property
    def terms_and_lags(self) -> list[str]:
        return self.formula.names + [f"lag{n}" for n in range(1, self.lags + 1)]

    @property
    def shape(self) -> tuple[int, ...] | None:  # type: ignore[override]
        return next((values.shape[1:2] for values in self._values.values()), self._shape)

    @cached_property
    def width(self) -> int:
        """How many responses there are."""
        return (self.shape or (1,))[0]

    @property
    def spread_name(self) -> str | None:
        return None if self.response != "gaussian" else "covariance" if self.shape else "sd"

    def options(self) -> dict[str, Any]:
        options = {"lags": self.lags, "response": self.response, "form": self.form}
        return self.formula.options() | {k: v for k, v in options.items() if v not in (0, "gaussian", "intercept")}

    def arguments(self) -> dict[str, Any]:
        others = {name: value for name, value in super().arguments().items() if name in (*_SPREADS, "shared")}
        return self.options() | {"coefficients": self.coefficients} | others

    def prepared(self, raw: Array) -> Self:
        return self.changed(_shape=raw.shape[1:] if raw.shape[1:] != (1,) else ())

    def taught(self, rows: Rows, start: int) -> Self:
        formula = self.formula.fit_transforms(rows, rows.steps >= start)
        if (count := self.width * (len(formula.names) + self.lags * self.width)) > MAX_COEFFICIENT_COUNT:
            raise ModelError(
                f"{self.width} columns with {self.lags} lags make {count:,} coefficients in each state, past the "
                f"limit of {MAX_COEFFICIENT_COUNT:,}.",
                remedy="Use fewer lags or columns.",
                argument="lags",
                value=self.lags,
            )
        return self.changed(formula=formula)

    def aligned(self, states: LabelEncoder) -> Self:
        """Also lay out the parameters, which the terms decide."""
        names, shape = self.terms_and_lags, self.shape or ()
        if shape and (self.history or self.response != "gaussian"):
            raise ModelError("A Regression of several columns must be Gaussian, with form='intercept'.")
        if not (names or self.spread_name):
            raise ModelError(f"A {self.response} Regression with no terms has no parameters.", remedy="Add a term.")
        if len(set(names) | set(_SPREADS)) < len(names) + 2:
            raise ModelError(
                f"A Regression needs terms other than sd and lag1, but has {format_list(names)}. Rename that."
            )
        shapes = {name: shape * (1 + (n >= len(self.formula.names))) for n, name in enumerate(names)}
        shapes |= {self.spread_name: shape * 2} if self.spread_name else {}
        for name, values in self._values.items():
            if name not in shapes:
                raise ModelError(
                    f"This Regression has no parameter {name!r}. It has {format_list(shapes, 20)}."
                    f"{suggest_match(name, shapes)} If a column is categorical, write C(name, levels=[...])."
                )
            if values.shape[1:] != shapes[name]:
                raise ModelError(
                    f"Regression {name} must have shape {(len(values), *shapes[name])}, not {values.shape}."
                )
        domains = {name: _SPREADS.get(name) or Real(dimensions=(1 + len(own),)) for name, own in shapes.items()}
        laid = super().aligned(states).changed(domains=domains, shared=self._shared(list(shapes)), _count=len(states))
        return laid.with_parameters({})

    def _shared(self, names: list[str]) -> frozenset[str]:
        """ "lags" stands for every lag, and a factor or a spline for all its terms."""
        found: set[str] = set()
        for word in self.shared:
            pattern = r"lag\d+" if word == "lags" else "sd|covariance" if word in _SPREADS else None
            own = {n for n in names if n == word or re.fullmatch(pattern or re.escape(f"{word}[") + r"[^:]*", n)}
            if not own:
                raise ModelError(
                    f"shared names {word!r}, but this Regression has {format_list(names, 20)}."
                    f"{suggest_match(word, names)}"
                )
            found |= own
        return frozenset(found)

    # Rows.

    def laid_out(self, y: Floats, rows: Rows, modelled: Booleans) -> Floats:
        """Lags that would reach before a sequence repeat its first row."""
        earlier = [np.arange(rows.count) - np.minimum(rows.steps, n) for n in range(1, self.lags + 1)]
        used = modelled.copy()
        for source in earlier[: self.history]:
            used[source[modelled]] = True
        terms = self.formula.design(rows, used)
        return np.hstack([y, terms, *(y[at] for at in earlier), *(terms[at] for at in earlier[: self.history])])

    def read_responses(self, raw: Array, locate_row: RowLocator) -> Floats:
        y = (
            self.support.check(self.shaped(raw), locate_row, "Regression")[0]
            .astype(float)
            .reshape(len(raw), self.width)
        )
        if self.width > 1 and (partial := np.isnan(y).any(axis=1) & ~np.isnan(y).all(axis=1)).any():
            location = locate_row(int(partial.argmax()))
            raise DataError(
                f"A Regression of several columns needs all of them or none, but {location} has only some.",
                remedy="Fill it in, or make them all missing.",
                argument="data",
                location=location,
            )
        return y

    def read(self, raw: Array, rows: Rows, locate_row: RowLocator, start: int, seen: int) -> Sample:
        y = self.read_responses(raw, locate_row)
        gaps = np.append(0, np.cumsum(np.isnan(y[:, 0])))
        modelled = (rows.steps >= seen) & (gaps[1:] == gaps[np.maximum(np.arange(len(y)) - self.lags, 0)])
        table = self.laid_out(y, rows, modelled)
        table[~modelled] = np.nan
        return Sample(table[rows.steps >= start] if start else table, not modelled[rows.steps >= start].all())

    def responses(self, rows: Floats) -> Floats:
        return rows[:, : self.width].reshape(len(rows), *(self.shape or ()))

    @property
    def lagged(self) -> slice:
        """Where a row has its lagged responses."""
        first = self.width + len(self.formula.names)
        return slice(first, first + self.lags * self.width)

    # The predictor.

    @property
    def height(self) -> int:
        return (self.n_states or 0) * self._count**self.history

    @cached_property
    def digits(self) -> Integers:
        """For each inner state of each copy, the state now and at each lag, as (history + 1, height)."""
        size = self._count ** (self.history + 1)
        copy, inner = np.divmod(np.arange(self.height), size)
        return inner // self._count ** np.arange(self.history + 1)[:, None] % self._count + copy * self._count

    def stacked(self, arrays: Mapping[str, Array]) -> Array:
        """The coefficients as (states, responses, terms and lags)."""
        parts = [arrays[name] for name in self.terms_and_lags]
        if not parts:  # the formula "0"
            return np.zeros((self.n_states or 0, self.width, 0), int)
        return np.concatenate([part.reshape(len(part), self.width, -1) for part in parts], axis=2)

    @cached_property
    def slopes(self) -> Floats:
        """What multiplies the rest of a row, as (height, responses, entries)."""
        own, terms = self.stacked(self._values), len(self.formula.names)
        if not self.history:
            return own
        now = own[self.digits[0]]
        earlier = (-now[..., terms + n, None] * own[at, :, :terms] for n, at in enumerate(self.digits[1:]))
        return np.concatenate([now, *earlier], axis=2)

    def predictors(self, rows: Floats) -> Floats:
        """As (rows, height, responses)."""
        flat = rows[:, self.width :] @ self.slopes.reshape(self.height * self.width, self.slopes.shape[2]).T
        return flat.reshape(len(rows), self.height, self.width)

    @cached_property
    def to_errors(self) -> Floats:
        """The matrix from a row to its responses less their predictors."""
        own = np.broadcast_to(np.eye(self.width), (self.height, self.width, self.width))
        return np.concatenate([own, -self.slopes], axis=2).reshape(self.height * self.width, -1).T

    @cached_property
    def noise(self) -> Gaussian:
        """The errors of a Gaussian response, or else standard ones."""
        count, name = self.n_states or 0, self.spread_name
        spread = {"sd": np.ones(count)} if name is None else {name: self._values[name]}
        return _GAUSSIAN.with_parameters({"mean": np.zeros((count, *(self.shape or ())))} | spread)

    @cached_property
    def _whitened(self) -> tuple[Floats, Floats]:
        """The matrix from a row to its standard errors over the root of 2, and the log of each peak density."""
        root = np.linalg.cholesky(self.covariance) if self.shape else self.sd[:, None, None]
        inverse = (np.linalg.inv(root) if self.shape else 1 / root)[self.digits[0]] * np.sqrt(0.5)
        peak = -(np.log(np.diagonal(root, axis1=1, axis2=2)) + LOG_ROOT_TWO_PI).sum(axis=1)
        whole = np.concatenate([inverse, -inverse @ self.slopes], axis=2)
        return np.ascontiguousarray(whole.reshape(-1, whole.shape[2]).T), peak[self.digits[0]]

    def log_density(self, x: Floats) -> Floats:
        if self.spread_name is None:
            return self.link.log_density(x[:, :1], self.predictors(x)[..., 0])
        squares = x @ self._whitened[0]
        squares *= squares
        squares = squares.reshape(len(x), -1, self.width).sum(axis=2) if self.shape else squares
        return np.subtract(self._whitened[1], squares, out=squares)

    def cdf(self, x: Floats) -> Floats:
        levels = self.link.cdf(x[:, None, : self.width], self.predictors(x), self.noise.sds[self.digits[0]])
        return levels if self.shape else levels[..., 0]

    def atom(self, x: Floats) -> Floats:
        return (
            np.exp(self.log_density(x)) if self.support.whole else np.zeros((len(x), self.height, *(self.shape or ())))
        )

    # Draws.

    def simulated(self, rows: Floats, inner: Integers, opens: Booleans, rng: np.random.Generator) -> Floats:
        """The rows with new responses. Where a row `opens` a run it keeps its lags, and otherwise they follow."""
        rows, width, lagged = rows.copy(), self.width, self.lagged
        noise = self.noise.sample(inner % self._count, rng).reshape(len(rows), width)
        at, goes_on = np.flatnonzero(opens | (not self.lags)), np.append(~opens & bool(self.lags), False)
        while len(at):
            with np.errstate(all="ignore"):
                predictor = (self.slopes[inner[at]] @ rows[at, width:, None])[..., 0]
            if not (np.abs(predictor) < (43 if self.response == "poisson" else 1e300)).all():
                raise MarkovaError("This autoregression explodes, so it cannot be simulated so far. Try fewer steps.")
            rows[at, :width] = self.link.draw(predictor, noise[at], rng)
            at = at[goes_on[at + 1]] + 1
            rows[at, lagged] = np.hstack([rows[at - 1, :width], rows[at - 1, lagged]])[:, : self.lags * width]
        return rows

    def redrawn(self, sample: Sample, inner: Integers, offsets: Integers, rng: np.random.Generator) -> Array:
        seen, rows = np.array(sample.observed), sample.values.copy()
        opens = np.isin(np.arange(len(seen)), offsets) | ~np.roll(seen, 1)
        rows[seen] = self.simulated(rows[seen], inner[seen] % self.height, opens[seen], rng)
        return rows

    def drawn(self, rows: Rows, inner: Integers, rng: np.random.Generator) -> Array:
        """Each sequence's lags begin where its first state would come to rest, or at 0 if it would not."""
        table = self.laid_out(np.zeros((rows.count, self.width)), rows, np.ones(rows.count, bool))
        opens, inner, terms = rows.steps == 0, inner % self.height, len(self.formula.names)
        if self.lags and self.spread_name:
            slopes = self.slopes[inner[opens]]
            total = (
                slopes[..., terms : terms + self.lags * self.width]
                .reshape(len(slopes), self.width, self.lags, -1)
                .sum(axis=2)
            )
            rests = np.abs(np.linalg.eigvals(total)).max(axis=1, initial=0.0) < 1
            pull = np.linalg.pinv(np.eye(self.width) - total) @ slopes @ table[opens, self.width :, None]
            table[opens, self.lagged] = np.tile(pull[..., 0] * rests[:, None], self.lags)
        y = self.responses(self.simulated(table, inner, opens, rng))
        return y.astype(np.int64) if self.support.whole else y


_GAUSSIAN = Gaussian()
