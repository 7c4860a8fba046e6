"""A family's terms over a buffer that stays put, so that a query need only refill it or aim the stages elsewhere.

A slot takes only what needs no further check, and says no to the rest. A value outside the support has no density,
which also sends the query the long way round, where it gets its error.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from markova.arrays import Array
from markova.emissions.categorical import Categorical
from markova.emissions.family import Family
from markova.emissions.gaussian import Gaussian
from markova.emissions.sample import Sample, Symbols
from markova.kernels.terms import Table, Term

_COUNTS = 256


class Slot:
    """Numbers, as they are."""

    def __init__(self, family: Family, rows: int) -> None:
        self._values = np.zeros((rows, *(family.shape or ())))
        self._shape = self._values.shape[1:]
        self.terms: list[Term] = family.terms(Sample(self._values, False))

    def put(self, x: Any) -> bool:
        """One observation."""
        if isinstance(x, float) and not self._shape:
            self._values[0] = x
            return True
        return type(x) is np.ndarray and self.fill(x[None])

    def fill(self, data: Any) -> bool:
        if type(data) is np.ndarray:
            fits = data.dtype.kind in "fi" and data.shape[1:] == self._shape
        else:
            fits = not self._shape and {float, int}.issuperset(map(type, data)) and max(map(abs, data)) < 1e300
        if fits:
            self._values[: len(data)] = data
        return bool(fits)


class _Coded(Slot):
    """Symbols or small counts, by their rows of a table."""

    def __init__(self, codes: Mapping[Any, int], values: Any, terms: list[Term]) -> None:
        self._codes, self._values, self.terms = codes, values, terms

    def put(self, x: Any) -> bool:
        try:
            self._values[0] = self._codes[x]
        except KeyError, TypeError:
            return False
        return True

    def fill(self, data: Any) -> bool:
        try:
            self._values[: len(data)] = list(
                map(self._codes.__getitem__, data.tolist() if type(data) is np.ndarray else data)
            )
        except KeyError, TypeError:
            return False
        return True


def stand_in(family: Family, dtype: np.dtype[Any]) -> tuple[Array, list[Term]] | None:
    """One row of this type, and terms over it that could read any other such array, though nothing has checked it."""
    if type(family) is Gaussian and family.covariance is None and dtype == np.float64:
        values = np.zeros((1, *(family.shape or ())))
        return values, family.terms(Sample(values, False))
    names = family.names if type(family) is Categorical else None
    if names is not None and names.codes_are_values and not names.pooled and dtype in (np.int64, np.uint8):
        [table] = family.terms(Symbols(codes := np.zeros(1, dtype), len(names)))
        assert isinstance(table, Table)
        return codes, [replace(table, limit=len(names))]
    return None


def slot_for(family: Family, rows: int) -> Slot | None:
    codes = np.zeros(rows, np.int64)
    if type(family) is Gaussian:
        return Slot(family, rows) if family.covariance is None else None
    if type(family) is Categorical and family.names is not None:
        return _Coded(family.names.certain_codes(), codes, family.terms(Symbols(codes, len(family.names))))
    if family.support.whole and family.shape == () and not hasattr(family, "symbols"):
        points = np.flatnonzero(family.support.holds(np.arange(_COUNTS)))
        table = Table(family.table(Sample(points * 1.0, False)), codes)
        return _Coded({point: code for code, point in enumerate(points.tolist())}, codes, [table])
    return None
