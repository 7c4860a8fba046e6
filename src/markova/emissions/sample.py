"""One family's share of the data, checked."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers
from markova.parallel import in_parts


@lru_cache(16)
def _scattered(count: int, rows: int) -> Integers:
    """So many of the rows, in no period."""
    return (np.arange(count) * ((5**0.5 - 1) / 2) % 1 * rows).astype(np.int64)


class Sample:
    """`values` has a row for each step, with NaN for what is missing.

    `points` are the values at which the density is needed, and `codes` gives each step its point. A step with nothing
    observed has the code `len(points)`. With no codes, step t has point t.
    """

    def __init__(self, values: Array, missing: bool, *, whole: bool = False) -> None:
        self.values = values
        self.missing = missing
        self._whole = whole

    @staticmethod
    def of(points: Array) -> Sample:
        """Values that have been checked already, each its own point."""
        values = np.ascontiguousarray(points, float)
        return Sample(values, bool(np.isnan(values).any()))

    def take(self, rows: Array | slice) -> Sample:
        return Sample(self.values[rows], self.missing, whole=self._whole)

    def followed_by(self, others: Sequence[Sample]) -> Sample:
        joined = self.take(slice(0))
        joined.values = np.concatenate([sample.values for sample in (self, *others)])
        joined.missing = any(sample.missing for sample in (self, *others))
        return joined.take(slice(None))

    @property
    def can_be_lent(self) -> bool:
        """Whether kernels may read the caller's own array, as its values are never indices."""
        return not self._whole and self.values.dtype.kind == "f"

    def own(self) -> Sample:
        """A sample that the caller cannot change later. Huge float arrays stay shared."""
        shared = self.values.dtype.kind == "f" and self.values.size > 2**23
        return self if shared else Sample(self.values.copy(), self.missing, whole=self._whole)

    def subset(self, most: int = 2_000) -> Floats:
        """Observed rows from all over the data, and all of them if there are few."""
        values = self.values[self.observed] if self.missing else self.values
        if len(values) > most:
            return values.take(_scattered(most, len(values)), axis=0).astype(float, copy=False)
        return values.astype(float)

    @cached_property
    def observed(self) -> Booleans:
        if not self.missing:
            return np.broadcast_to(True, len(self.values))
        return np.logical_not(np.isnan(self.values).all(axis=tuple(range(1, self.values.ndim))))

    @cached_property
    def observed_count(self) -> int:
        """With no mask as long as the data."""
        return sum(in_parts(lambda part: int(np.count_nonzero(self.take(part).observed)), len(self.values)))

    @property
    def is_tallied(self) -> bool:
        """Whether steps share points."""
        return self._whole and self.values.ndim == 1

    @cached_property
    def _coded(self) -> tuple[Floats, Array | None]:
        seen = self.values[self.observed] if self.missing else self.values
        if self.is_tallied and len(seen):
            top = int(seen.max())
            if top < max(64, len(seen) // 16):
                points, which = np.arange(top + 1), seen.astype(np.int64, copy=False)
            else:
                points, which = np.unique(seen, return_inverse=True)
        else:
            points, which = seen, None
        points = points.astype(float, copy=False)
        if not self.missing:
            return points, which
        codes = np.full(len(self.values), len(points))
        codes[self.observed] = np.arange(len(points)) if which is None else which
        return points, codes

    @property
    def points(self) -> Floats:
        return self._coded[0]

    @property
    def codes(self) -> Array | None:
        return self._coded[1]


class Symbols(Sample):
    """A sample whose values are their own codes."""

    def __init__(self, codes: Array, count: int) -> None:
        super().__init__(codes, missing=True, whole=True)
        self._coded = np.arange(count, dtype=float), codes

    def take(self, rows: Array | slice) -> Sample:
        return Symbols(np.ascontiguousarray(self.values[rows]), len(self.points))

    def own(self) -> Sample:
        copy = np.empty(len(self.values), np.uint8 if len(self.points) < 256 else np.int64)
        in_parts(lambda part: np.copyto(copy[part], self.values[part], "unsafe"), len(copy))
        return Symbols(copy, len(self.points))

    @cached_property
    def observed(self) -> Booleans:
        return self.values != len(self.points)
