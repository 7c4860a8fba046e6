"""A formula: from columns to the terms of a linear predictor. Formulaic parses it, and supplies the transforms."""

import copy
import math
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache, reduce
from typing import Any, Literal

import numpy as np

from markova.arrays import Array, Booleans, Floats
from markova.data.contrasts import Contrasts, choose_contrasts
from markova.data.dialect import ColumnKind
from markova.data.expressions import MAX_COLUMN_COUNT, Expression
from markova.data.labels import LabelEncoder, distinct
from markova.data.rows import Rows, find_missing
from markova.data.support import REAL_NUMBERS
from markova.errors import DataError, Location, MarkovaError, ModelError, RowLocator, format_list, qualify_locator

MAX_FORMULA_LENGTH = 5_000
INTERCEPT = "intercept"
#: The entry of `transforms` that fixes the contrasts, where a saved model's are not those that Formulaic would choose.
CONTRASTS_KEY = "<contrasts>"

Columns = dict[str, Floats]


def _bound_term_count(node: Any) -> float:
    """A bound on the terms that a parsed formula expands to, found without expanding it."""
    if not hasattr(node, "operator"):
        return 1
    counts, symbol = list(map(_bound_term_count, node.args)), node.operator.symbol
    if symbol in ("**", "^"):
        if counts[0] == 1:
            raise ModelError("a power only crosses terms, so for a square write I(x**2) or poly(x, 2)")
        power = str(getattr(node.args[1], "token", ""))
        return min(counts[0], 1e6) ** min(int(power), 20) if power.isdecimal() else 1
    return math.prod(counts) + sum(counts) * (symbol != ":") if symbol in (":", "*") else sum(counts)


@lru_cache(256)
def _parse_terms(text: str) -> list[list[Expression]]:
    """Each term's factors. The intercept has none."""
    if text.strip() in ("", "1"):
        return [[]]
    import formulaic
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser(feature_flags=set())
    try:
        if len(text) > MAX_FORMULA_LENGTH or _bound_term_count(parser.get_ast(text)) > 10 * MAX_COLUMN_COUNT:
            raise ModelError(f"it is past the limit of {MAX_FORMULA_LENGTH:,} letters or {MAX_COLUMN_COUNT:,} terms")
        terms = [[f for f in term.factors if f.expr != "1"] for term in formulaic.Formula(text, _parser=parser)]
    except (formulaic.errors.FormulaicError, SyntaxError, RecursionError, LookupError, TypeError, ValueError) as error:
        reason = "give only what follows the ~" if "~" in text else str(error).splitlines()[0].rstrip(".")
        raise ModelError(f"Cannot read the formula {text!r:.80}: {reason}.", argument="formula", value=text) from None
    return [[Expression(f.expr, is_column=f.eval_method.value == "lookup") for f in term] for term in terms]


def _is_text(values: Array) -> bool:
    """Words with numbers among them are more likely numbers with a typing error."""
    return values.dtype.kind in "US" or (values.dtype.kind == "O" and all(isinstance(v, str) for v in values.tolist()))


def _read_numbers(values: Mapping[str, Array], locate_row: RowLocator, name: str) -> Floats:
    if not len(values[name]):  # only the names of the terms are needed, but a transform must have an input
        return np.ones(1)
    locate_cell = qualify_locator(locate_row, f"column {name!r}, ", ",")
    return REAL_NUMBERS.check(
        values[name], locate_cell, "the formula", f"Correct it or, for categories, write C({name})."
    )[0]


def _cross_columns(first: Columns, second: Columns) -> Columns:
    return {f"{a}:{b}": x * y for b, y in second.items() for a, x in first.items()}


class Formula:
    """`transforms` holds the levels of categorical factors, and the constants of transforms such as splines."""

    def __init__(self, text: Any, transforms: Any = None) -> None:
        if not isinstance(text, str):
            raise ModelError(f"A formula must be text, such as 'age + sex', not {text!r:.60}.", argument="formula")
        transforms = transforms or {}
        if not isinstance(transforms, Mapping) or not all(isinstance(v, Mapping) for v in transforms.values()):
            raise ModelError("transforms must be those of a fitted model, or {column: {'levels': [...]}}.")
        self.text = text
        self.transforms: dict[str, Any] = copy.deepcopy(dict(transforms))
        terms = _parse_terms(text.strip().removeprefix("~"))
        self.terms = tuple(tuple(factor.text for factor in term) for term in terms)
        self._factors = {factor.text: factor for term in terms for factor in term}
        self.columns = list(dict.fromkeys(name for factor in self._factors.values() for name in factor.columns))

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (self.text, self.transforms)

    def options(self) -> dict[str, Any]:
        return {"formula": self.text} | ({"transforms": copy.deepcopy(self.transforms)} if self.transforms else {})

    def get_column_levels(self, column: str) -> list[Any] | None:
        """The values that a column may take, if it is a categorical factor."""
        factors = (factor for factor in self._factors.values() if factor.column == column)
        return next(filter(None, map(self._get_levels, factors)), None)

    def is_categorical(self, column: str) -> bool:
        return any(factor.column == column and factor.is_categorical for factor in self._factors.values())

    def _get_levels(self, factor: Expression) -> Any:
        return factor.levels or self.transforms.get(factor.text, {}).get("levels")

    @property
    def categorical_factors(self) -> frozenset[str]:
        return frozenset(text for text, factor in self._factors.items() if self._get_levels(factor))

    @property
    def uncentered_splines(self) -> frozenset[str]:
        """The cubic splines whose columns sum to 1. A centered one leaves the constant to another term."""
        states = {text: self.transforms.get(f.spline_key or "") for text, f in self._factors.items()}
        return frozenset(text for text, state in states.items() if state and "constraints" not in state)

    def _can_center_splines(self) -> bool:
        """Whether other terms supply the constant of every cubic spline, as an intercept does for cr(x)."""
        splines = frozenset(text for text, factor in self._factors.items() if factor.spline_key)
        if not splines:
            return True
        centered = choose_contrasts(self.terms, self.categorical_factors)
        as_reduced = {
            frozenset((text, is_reduced or text in splines) for text, is_reduced in block) for block in centered
        }
        return as_reduced == set(map(frozenset, choose_contrasts(self.terms, self.categorical_factors | splines)))

    @cached_property
    def contrasts(self) -> Contrasts:
        """Known once the levels and transforms are."""
        if CONTRASTS_KEY not in self.transforms:
            return choose_contrasts(self.terms, self.categorical_factors | self.uncentered_splines)
        blocks = self.transforms[CONTRASTS_KEY].get("reduced")
        if not isinstance(blocks, list) or not all(
            isinstance(b, dict) and b.keys() <= self._factors.keys() for b in blocks
        ):
            raise ModelError(
                f"transforms[{CONTRASTS_KEY!r}] is not of the formula {self.text!r:.80}.", remedy="Delete it."
            )
        return tuple(tuple(block.items()) for block in blocks)

    @cached_property
    def names(self) -> list[str]:
        """The columns of the design matrix."""
        return list(self._build_columns({name: np.empty(0) for name in self.columns}, 0, lambda _: Location("")))

    def fit_transforms(self, rows: Rows, used: Booleans) -> Formula:
        """The formula with any levels and constants that it lacks estimated from the complete rows among `used`."""
        for name in self.columns:
            used = used & ~find_missing(rows.covariates[name])
        if not used.any():
            raise DataError(
                f"No row past any lags has a value for each covariate in {self.text!r:.80}.", remedy="Give more rows."
            )
        fitted = Formula(self.text, self.transforms)
        values, locate_row = self._select_rows(rows, used)

        def evaluate(factor: Expression, *, centers_splines: bool = True) -> Any:
            return factor.evaluate(
                lambda name: _read_numbers(values, locate_row, name),
                fitted.transforms,
                is_fitting=True,
                centers_splines=centers_splines,
            )

        for text, factor in self._factors.items():
            column = values.get(factor.column or "")
            is_text = column is not None and _is_text(column)
            if not self._get_levels(factor) and (factor.is_categorical or factor.column in rows.levels or is_text):
                present = distinct(evaluate(factor) if column is None else column, "level")
                declared = [level for level in rows.levels.get(factor.column or "", ()) if level in set(present)]
                fitted.transforms[text] = {"levels": declared or present}
        centers_splines = fitted._can_center_splines()
        for text, factor in self._factors.items():
            if text not in fitted.categorical_factors:
                evaluate(factor, centers_splines=centers_splines)
        _ = fitted.names  # too many terms are refused before any is built
        fitted.design(rows, used)  # a term that is not finite is refused now
        return fitted

    def _select_rows(self, rows: Rows, used: Booleans) -> tuple[dict[str, Array], RowLocator]:
        def locate_row(row: int) -> Location:
            return rows.locate_row(int(np.flatnonzero(used)[row]))

        indices = slice(None) if used.all() else np.flatnonzero(used)
        values = {name: rows.covariates[name][indices] for name in self.columns}
        for name, column in values.items():
            if (is_missing := find_missing(column)).any():
                location = locate_row(int(is_missing.argmax()))
                raise DataError(
                    f"The covariate {name!r} is missing in {location}, which uses it.",
                    remedy="Fill it in, or drop that row.",
                    argument="data",
                    location=location,
                )
        return values, locate_row

    def design(self, rows: Rows, used: Booleans) -> Floats:
        """The design matrix, as (rows, terms). Rows that are not used hold zeros, and need no covariates."""
        values, locate_row = self._select_rows(rows, used)
        columns = self._build_columns(values, int(used.sum()), locate_row)
        table = np.zeros((rows.count, len(columns)))
        indices = slice(None) if used.all() else np.flatnonzero(used)
        for index, (name, column) in enumerate(columns.items()):
            if (is_invalid := ~np.isfinite(column)).any():
                row = int(is_invalid.argmax())
                raise DataError(
                    f"The term {name} is {column[row]} in {locate_row(row)}.",
                    remedy="Correct that row, or the formula.",
                    argument="data",
                    location=locate_row(row),
                )
            table[indices, index] = column
        return table

    def _build_columns(self, values: dict[str, Array], row_count: int, locate_row: RowLocator) -> Columns:
        factors = {text: self._encode_factor(f, values, row_count, locate_row) for text, f in self._factors.items()}
        columns = Columns()
        for block in self.contrasts:
            coded = [
                self._reduce_factor(text, factors[text]) if is_reduced else factors[text] for text, is_reduced in block
            ]
            if len(columns) + math.prod(map(len, coded)) > MAX_COLUMN_COUNT:
                raise ModelError(
                    f"The formula {self.text!r:.80} has more than the limit of {MAX_COLUMN_COUNT:,} terms."
                )
            crossed = reduce(_cross_columns, coded) if coded else {INTERCEPT: np.ones(row_count)}
            if repeated := set(crossed) & set(columns):
                raise ModelError(
                    f"Two terms of {self.text!r:.80} are named {format_list(repeated)}.", remedy="Rename that column."
                )
            columns |= crossed
        return columns

    def _reduce_factor(self, text: str, columns: Columns) -> Columns:
        """Without the first column. A level's name then has a T, for its treatment contrast."""
        prefix = f"{text}[T." if text in self.categorical_factors else f"{text}["
        return {prefix + name[len(text) + 1 :]: column for name, column in list(columns.items())[1:]}

    def _encode_factor(
        self, factor: Expression, values: dict[str, Array], row_count: int, locate_row: RowLocator
    ) -> Columns:
        def evaluate() -> Any:
            return factor.evaluate(lambda name: _read_numbers(values, locate_row, name), self.transforms)

        text, levels = factor.text, self._get_levels(factor)
        if not levels:
            if factor.is_categorical:
                raise ModelError(
                    f"The levels of {text} are learnt from data.", remedy="Fit the model, or give C(..., levels=[...])."
                )
            result = evaluate()
            named = {f"{text}[{key}]": v for key, v in result.items()} if isinstance(result, dict) else {text: result}
            return {name: np.broadcast_to(v, row_count) if row_count else np.empty(0) for name, v in named.items()}
        if len(levels) > MAX_COLUMN_COUNT:
            raise MarkovaError(
                f"{text} has {len(levels):,} levels, past the limit of {MAX_COLUMN_COUNT:,}.", remedy="Group them."
            )
        encoder = LabelEncoder(levels, "level", by_name=True)
        column = evaluate()[:row_count] if factor.column is None else values[factor.column]
        codes = encoder.encode(column, qualify_locator(locate_row, "", f", in {text}"))
        return {f"{text}[{level}]": codes == code for code, level in enumerate(encoder)}


def collect_column_kinds(formulas: Iterable[Formula], default: Literal["numbers", "either"]) -> dict[Any, ColumnKind]:
    """How to read each covariate. `default` is for one with no levels: "either" before a fit, and "numbers" after."""
    kinds: dict[Any, ColumnKind] = {}
    for formula in formulas:
        for name in formula.columns:
            if levels := formula.get_column_levels(name):
                kinds[name] = LabelEncoder(levels, "level", by_name=True)
            elif formula.is_categorical(name):
                kinds[name] = "symbols"
            else:
                kinds.setdefault(name, default)
    return kinds
