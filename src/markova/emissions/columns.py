"""Which family emits which columns of the data."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import is_
from typing import TYPE_CHECKING, Any

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers, log, ratio
from markova.data.arrays import ObservationSpec
from markova.data.dialect import ColumnKind, format_column_name
from markova.data.rows import Rows, blanked, find_missing
from markova.data.sequences import Sequences
from markova.emissions.family import Family
from markova.emissions.sample import Sample
from markova.errors import DataError, ModelError, RowLocator, format_list, qualify_locator
from markova.kernels.terms import Table, Term
from markova.validation import make_type_error

if TYPE_CHECKING:
    from markova.data.frames import Frame


@dataclass
class Emissions:
    """Families that are independent given the state.

    `keys` has a column's name, or a tuple of names, for each family. A bare family is not `named`, and has a key
    only once it has been fitted to a dataframe. Each of `marks` is a state, and the value of the first column that
    stands for it. The families have a place for such a state, but it is never used or shown.
    """

    families: tuple[Family, ...]
    keys: tuple[Hashable, ...] | None = None
    named: bool = False
    marks: tuple[tuple[int, Any], ...] = ()
    lags: int = field(init=False)  # the most that any family has
    history: int = field(init=False)

    def __post_init__(self) -> None:
        self.lags = self.history = 0
        for family in self.families:
            self.lags, self.history = max(self.lags, family.lags), max(self.history, family.history)

    @classmethod
    def read(cls, emission: Any, columns: Any = None) -> Emissions:
        if isinstance(emission, Emissions):
            return emission
        named = isinstance(emission, Mapping)
        if isinstance(columns, Mapping | set | frozenset):
            raise make_type_error("columns", "a name or a tuple of names", columns, ModelError)
        if hasattr(columns, "__len__") and not isinstance(columns, str):
            columns = (
                None
                if not len(columns) or (named and tuple(columns) == tuple(cls.read(emission).columns))
                else tuple(columns)
            )
        families = tuple(emission.values()) if named else (emission,)
        for family in families or (emission,):
            if not isinstance(family, Family):
                hint = (
                    f"Write {family.__name__}(), with the brackets."
                    if isinstance(family, type)
                    else "Wrap a matrix in Categorical(...)."
                )
                raise ModelError(f"emission must be a family or {{column: family}}, not {family!r:.60}. {hint}")
        if named and columns is not None:
            raise ModelError("columns= is for a bare family. With {column: family}, the keys name the columns.")
        keys = tuple(emission) if named else None if columns is None else (columns,)
        emissions = cls(families, keys, named)
        if len(set(emissions.columns)) < len(emissions.columns):
            raise ModelError(f"A column is used twice in {format_list(emissions.columns)}. Give each to one family.")
        for key, family in zip(keys or (), families, strict=False):
            if family.shape is not None and len(_list_names(key, family)) != (features := (family.shape or (1,))[0]):
                raise ModelError(
                    f"{type(family).__name__} here has {features} features, so it needs as many columns, not {key!r}."
                )
        return emissions

    def with_families(self, families: Sequence[Family]) -> Emissions:
        same = all(map(is_, families, self.families, strict=True))
        return self if same else Emissions(tuple(families), self.keys, self.named, self.marks)

    def emitting(self, states: int) -> Booleans:
        """The states that no value marks."""
        emitting = np.ones(states, bool)
        for state, _ in self.marks:
            emitting[state] = False
        return emitting

    def shown(self) -> Emissions:
        """As the user gives them."""
        if not self.marks:
            return self
        count = max(family.n_states or 0 for family in self.families)
        own = np.flatnonzero(self.emitting(count) if count else [])
        return Emissions(tuple(family.of_states(own) for family in self.families), self.keys, self.named)

    def weights_for(self, family: Family, inner: Floats) -> Floats:
        """Probabilities of the chain's states as those of a family's, given that it is the family that emits."""
        weights = inner.reshape(len(inner), inner.shape[1] // family.height, family.height).sum(axis=1)
        if not self.marks:
            return weights
        weights = weights * self.emitting(family.height)
        return ratio(weights, weights.sum(axis=1, keepdims=True), np.nan)

    @property
    def columns(self) -> list[Hashable]:
        return [name for names in self._list_columns() for name in names]

    def _list_columns(self) -> list[tuple[Hashable, ...]]:
        return list(map(_list_names, self.keys or (), self.families, strict=False))

    def get_column_kinds(self) -> dict[Hashable, ColumnKind]:
        pairs = zip(self._list_columns(), self.families, strict=False)
        return {name: family.get_observation_spec().kind for names, family in pairs for name in names}

    def labels(self) -> list[list[str]]:
        """What to call each family's features in a table or a plot."""
        if self.keys is not None:
            return [list(map(format_column_name, names)) for names in self._list_columns()]
        shape = self.families[0].shape
        return [[f"feature {n}" for n in range(shape[0])] if shape else ["value"]]

    def prefixed(self) -> list[tuple[str, Family]]:
        """Each family, with what goes before the names of its parameters."""
        if not self.named:
            return [("emission.", self.families[0])]
        pairs = zip(self.labels(), self.families, strict=True)
        return [(f"emission.{','.join(labels)}.", family) for labels, family in pairs]

    def parameters(self) -> dict[str, Floats]:
        return {
            prefix + name: v for prefix, family in self.shown().prefixed() for name, v in family.parameters().items()
        }

    def by_key(self, results: Sequence[Any]) -> Any:
        """One result for each family, as the user gave the families: alone, or by column."""
        return dict(zip(self.keys or (), results, strict=True)) if self.named else results[0]

    def get_observation_spec(self) -> ObservationSpec:
        return (
            self.families[0].get_observation_spec()
            if len(self.families) == 1
            else ObservationSpec((len(self.columns),))
        )

    def for_data(self, sequences: Sequences) -> Emissions:
        """Give a bare family the columns of a dataframe that leaves no choice."""
        frame, family = sequences.frame, self.families[0]
        if self.keys is not None or frame is None or frame.is_series:
            return self
        others = sequences.list_unused_columns()
        if len(others) != (family.shape or (1,))[0]:
            example = tuple(others[:2]) if family.shape != () and len(others) > 1 else others[-1] if others else "x"
            raise DataError(
                f"The dataframe has the columns {format_list(others, 20)}, and it is not clear which to use.",
                remedy=f"Name them, as in emission={{{example!r}: {type(family).__name__}(...)}}, or pass only those.",
                argument="emission",
            )
        return replace(self, keys=(tuple(others) if family.shape or isinstance(others[0], tuple) else others[0],))

    def raw(self, sequences: Sequences, sentinels: Sequence[Any] = ()) -> list[Array]:
        """Each family's values, in time order. `sentinels` are those of `marks`, if a fit has yet to set them."""
        frame, values = sequences.frame, sequences.values
        if values is None:
            assert frame is not None
            sentinels = sentinels or [value for _, value in self.marks]
            if not frame.is_series:
                pairs = zip(self.for_data(sequences).keys or (), self.families, strict=True)
                return [sequences.in_time_order(_read_columns(frame, *pair, sentinels)) for pair in pairs]
            values = _read_columns(frame, frame.columns[0], self.families[0], sentinels)
        values = sequences.in_time_order(values)
        if len(self.families) == 1:
            return [values]
        if len(values) and values.shape[1:] != (len(self.columns),):
            raise DataError(
                f"The model takes the columns {format_list(self.columns)}, but the data has shape {values.shape}. "
                "Pass a dataframe, or an array with those columns in that order."
            )
        ends = np.cumsum(list(map(len, self._list_columns())))
        return np.split(values.reshape(len(values), ends[-1]), ends[:-1], axis=1)

    def _make_locators(self, locate_row: RowLocator) -> list[RowLocator]:
        return [
            locate_row if key is None else qualify_locator(locate_row, f"column {key!r}, ")
            for key in self.keys or (None,)
        ]

    def encode(self, sequences: Sequences) -> list[Sample]:
        found = zip(self.families, self.raw(sequences), self._make_locators(sequences.locate_row), strict=True)
        return [family.encode(values, locate_row) for family, values, locate_row in found]

    def encode_rows(self, rows: Rows, start: int, seen: int) -> list[Sample]:
        """See `Family.read`."""
        found = zip(self.families, rows.observed, self._make_locators(rows.locate_row), strict=True)
        return [family.read(values, rows, locate_row, start, seen) for family, values, locate_row in found]

    def unmarked(self, rows: Rows) -> tuple[Rows, Integers | None]:
        """The rows with marked ones made missing, and for each its mark, or -2 if it has none, or -1 if it is blank."""
        if not self.marks:
            return rows, None
        codes, first = np.where(rows.is_observed, -2, -1), rows.observed[0]
        first = first[:, 0] if first.ndim > 1 else first
        present = ~find_missing(first)
        values = first[present].astype(object)
        for number, (_, value) in enumerate(self.marks):
            codes[np.flatnonzero(present)[(values == value) | (values == str(value))]] = number
        return replace(rows, observed=[blanked(values, codes >= 0) for values in rows.observed]), codes

    def marking(self, codes: Integers | None, states: int) -> list[Term]:
        """The term that ties marked rows to their states."""
        if codes is None:
            return []
        allowed = np.vstack(
            [np.eye(states)[[state for state, _ in self.marks]], self.emitting(states), np.ones(states)]
        )
        return [Table(log(allowed), codes % len(allowed))]

    def terms(self, samples: Sequence[Sample]) -> list[Term]:
        return [term for family, sample in zip(self.families, samples, strict=True) for term in family.terms(sample)]

    def drawn(self, rows: Rows, inner: Integers, rng: np.random.Generator) -> list[Array]:
        """Each family's observations, from these states of the chain."""
        draws = [family.drawn(rows, inner, rng) for family in self.families]
        for state, value in self.marks:
            draws = [blanked(draw, inner == state) for draw in draws]
            draws[0] = draws[0] if isinstance(value, int | float) else draws[0].astype(object)
            draws[0].reshape(len(inner), -1)[inner == state, 0] = value
        return draws

    def by_column(self, draws: Sequence[Array]) -> dict[Hashable, Array]:
        columns = [column for draw in draws for column in (draw.T if draw.ndim > 1 else [draw])]
        return dict(zip(self.columns, columns, strict=True))


def _list_names(key: Hashable, family: Family) -> tuple[Hashable, ...]:
    """A tuple names a column for each feature. For a scalar family, it is one name in a header of several rows."""
    return key if isinstance(key, tuple) and (family.shape != () or len(key) == 1) else (key,)


def _read_columns(frame: Frame, key: Hashable, family: Family, sentinels: Sequence[Any]) -> Array:
    is_one_column = family.shape is None and isinstance(key, tuple) and frame.find_column(key) is not None
    names = (key,) if is_one_column else _list_names(key, family)
    if names == (key,) and isinstance(key, tuple) and not frame.has_key(key) and all(map(frame.has_key, key)):
        raise ModelError(
            f"{type(family).__name__} here has 1 feature, so it needs one column, not {key!r}.",
            remedy="Give each column a family of its own.",
            argument="emission",
            value=key,
        )
    kind = family.get_observation_spec().kind
    columns = [frame.read_column(name, kind, "emission", sentinels) for name in names]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)
