"""Dataframes and series of any library that Narwhals knows: their columns in, and results back out.

A file is read into a dataframe of text, so Python, the command line and chunked data all parse their cells here.
"""

from collections.abc import Hashable, Sequence
from enum import Enum
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import narwhals as nw
import numpy as np

from markova.arrays import Array, Booleans, Integers
from markova.data.dialect import CellLocator, ColumnKind, Dialect, format_column_name
from markova.data.parsing.symbols import parse_symbols
from markova.data.series import convert_to_array, convert_to_text, factorize_text, has_text_type, normalize_series
from markova.errors import DataError, Location, RowLocator, format_list, suggest_match

if TYPE_CHECKING:
    import polars as pl

SERIES_COLUMN = "value"

#: What has been inferred about each column's text, by (column, aspect). The parts of one table share it.
Formats = dict[tuple[Hashable, str], Any]


class Index(Enum):
    """The key of a pandas index of dates, which need not have a name."""

    DATES = "index"

    def __str__(self) -> str:
        return self.value

    __repr__ = __str__


def open_frame(data: Any) -> Frame | None:
    """Wrap a dataframe or series; None for anything else."""
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(data, arrow.Array | arrow.RecordBatch):
        data = arrow.chunked_array([data]) if isinstance(data, arrow.Array) else arrow.table(data)
    try:
        wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"Each column of the dataframe needs its own name. {error}", argument="data") from None
    if isinstance(wrapped, nw.Series):
        return Frame(wrapped.alias(SERIES_COLUMN).to_frame(), is_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise DataError("This dataframe is lazy.", remedy="Collect it first.", argument="data")
    return Frame(wrapped) if isinstance(wrapped, nw.DataFrame) else None


def create_frame(columns: dict[Any, Any]) -> Any:
    """A pandas dataframe, for a result whose input was not a table."""
    return nw.from_dict(columns, backend="pandas").to_native()


def locate_table_row(row: int) -> Location:
    return Location(f"row {row} (counting from 0)", row)


def open_rows(options: dict[str, Any], table: Any, rows: Any) -> Frame:
    """Some rows of a larger table, which `options` describes as `Frame`'s arguments. `rows` has their indices in it."""
    locate_row = partial(locate_subset_row, options.get("locate_row", locate_table_row), rows)
    options = options | {"locate_row": locate_row, "formats": dict(options.get("formats", {}))}
    return Frame(table, **options)


def locate_subset_row(locate_row: RowLocator, rows: Any, row: int) -> Location:
    return locate_row(int(rows[row]))


class Frame:
    """A caller's table. `observed` lists the columns that a bare family may take, if not all may be."""

    def __init__(
        self,
        table: Any,
        *,
        is_series: bool = False,
        locate_row: RowLocator = locate_table_row,
        dialect: Dialect = Dialect(),  # noqa: B008
        formats: Formats | None = None,
        observed: Sequence[Hashable] | None = None,
    ) -> None:
        table = nw.from_native(table, eager_only=True)
        # A cheap copy, so that the caller may sort or drop rows in place while results still refer to them.
        self._is_pandas = table.implementation.is_pandas_like()
        self._table: nw.DataFrame[Any] = (
            nw.from_native(table.to_native().copy(deep=False), eager_only=True) if self._is_pandas else table.clone()
        )
        self.is_series = is_series
        self.locate_row = locate_row
        self.dialect = dialect
        self.formats: Formats = {} if formats is None else formats
        self.observed = observed
        self.row_count = len(table)
        self.columns: list[Any] = self._table.columns
        self._parsed: dict[tuple[Hashable, ColumnKind], Array] = {}

    @property
    def native(self) -> Any:
        return self._table.to_native()

    def take_rows(self, rows: Integers) -> Frame:
        """These rows, which keep their locations."""
        is_whole = np.array_equal(rows, np.arange(self.row_count))
        return Frame(
            self._table if is_whole else self._take(rows),
            is_series=self.is_series,
            locate_row=partial(locate_subset_row, self.locate_row, rows),
            dialect=self.dialect,
            formats=self.formats,
            observed=self.observed,
        )

    def _take(self, rows: Integers) -> nw.DataFrame[Any]:
        if not self._table.implementation.is_pyarrow() or "_view" not in str(self.native.schema):
            return self._table[rows]
        return nw.from_native(self._table.to_polars()[rows].to_arrow())  # PyArrow cannot take rows of a view

    # Finding columns.

    @cached_property
    def index_names(self) -> list[Hashable]:
        return list(self.native.index.names) if self._is_pandas else []

    @cached_property
    def date_level(self) -> int | None:
        """The one level of a pandas index that holds dates or periods."""
        if not self._is_pandas:
            return None
        index = self.native.index
        if index.dtype.kind in "iuf":
            return None
        kinds = [level.inferred_type for level in getattr(index, "levels", [index])]
        levels = [level for level, kind in enumerate(kinds) if kind in ("datetime64", "datetime", "date", "period")]
        return levels[0] if len(levels) == 1 else None

    def find_column(self, name: Any) -> Hashable | None:
        """The column's full name. Under a pandas header of several rows, a unique first part is enough."""
        if not isinstance(name, Hashable):
            return None
        if name in self._column_set:
            return name
        if not self._is_pandas:  # other libraries, and files, name columns only with text
            return (
                text
                if name is not None
                and name is not Index.DATES
                and (text := format_column_name(name)) in self._column_set
                else None
            )
        matches = [column for column in self.columns if isinstance(column, tuple) and column[0] == name]
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _column_set(self) -> frozenset[Hashable]:
        return frozenset(self.columns)

    def has_key(self, name: Any) -> bool:
        """Whether a column or a level of the index has this name."""
        return self.find_column(name) is not None or (isinstance(name, Hashable) and name in self.index_names)

    def get_series(self, name: Any, argument: str) -> nw.Series[Any]:
        """A column or a level of the index. `argument` is the one that names it."""
        if (column := self.find_column(name)) is not None:
            if self._is_pandas:
                return normalize_series(nw.from_native(self.native[column], series_only=True))
            return normalize_series(self._table.get_column(cast(str, column)))
        if name is Index.DATES or self.has_key(name):
            return self.get_index_level(self._find_level(name))
        columns = [*self.columns, *filter(None, self.index_names)]
        raise DataError(
            f"There is no column {name!r:.60} for {argument}. The columns are {format_list(columns, 20)}.",
            remedy=suggest_match(name, columns).strip() or "Rename a column, or name one of these.",
            argument=argument,
            value=name,
        )

    def _find_level(self, name: Hashable) -> int:
        return self.date_level or 0 if name is Index.DATES else self.index_names.index(name)

    def get_index_level(self, level: int) -> nw.Series[Any]:
        values = nw.get_native_namespace(self._table).Series(self.native.index.get_level_values(level))
        return normalize_series(nw.from_native(values, series_only=True))

    def get_row(self, row: int) -> Sequence[Any]:
        return self.native.iloc[row].tolist() if self._is_pandas else self._table.row(row)

    # Reading columns.

    def resolve_kind(self, name: Hashable, kind: ColumnKind, argument: str) -> ColumnKind:
        """Decide "either". Where a source has types, text that is all integers was made text to be categories."""
        if kind != "either":
            return kind
        if (name, "kind") not in self.formats:
            series = self.get_series(name, argument)
            text = convert_to_text(series)
            if text is None:
                is_numeric = series.dtype.is_numeric() or series.dtype in (nw.Boolean, nw.Object)
            else:
                from markova.data.parsing.numbers import is_numeric_column

                is_typed = not self.dialect.is_untyped
                is_categorical = series.dtype in (nw.Categorical, nw.Enum) or text.str.contains(r"^\d+$").all()
                is_numeric = is_numeric_column(text) and not (is_typed and is_categorical)
            self.formats[name, "kind"] = "numbers" if is_numeric else "symbols"
        return self.formats[name, "kind"]

    def read_column(self, name: Hashable, kind: ColumnKind, argument: str, sentinels: Sequence[Any] = ()) -> Array:
        """The values, with any text parsed as `kind`. Among numbers, text that is one of `sentinels` is kept."""
        series = self.get_series(name, argument)
        if not has_text_type(series):
            return convert_to_array(series)
        kind = self.resolve_kind(name, kind, argument)
        if (name, kind) not in self._parsed:
            values = (
                self._read_numbers(name, series, sentinels) if kind == "numbers" else self._read_symbols(series, kind)
            )
            self._parsed[name, kind] = convert_to_array(series) if values is None else values
        return self._parsed[name, kind]

    def _read_symbols(self, series: nw.Series[Any], kind: ColumnKind) -> Array | None:
        if (factorized := factorize_text(series)) is None:
            return None
        cells, indices = factorized
        labels = None if isinstance(kind, str) else kind
        return parse_symbols(cells, labels, is_untyped=self.dialect.is_untyped)[indices]

    def _read_numbers(self, name: Hashable, series: nw.Series[Any], sentinels: Sequence[Any]) -> Array | None:
        if (text := convert_to_text(series)) is None:
            return None
        words = [value for value in sentinels if isinstance(value, str)]
        if not words:
            return self.parse_numbers(name, text)
        is_sentinel = text.is_in(words).fill_null(False)
        numbers = self.parse_numbers(name, text.set(is_sentinel, None))
        return np.where(is_sentinel.to_numpy(), text.to_numpy(), numbers.astype(object))

    def parse_numbers(self, name: Hashable, text: pl.Series) -> Array:
        from markova.data.parsing.numbers import parse_numbers

        separator = self.dialect.decimal or self.formats.get((name, "decimal"))
        locator = CellLocator(name, self.locate_row)
        values, self.formats[name, "decimal"] = parse_numbers(text, locator, self.dialect, separator, self._sample_text)
        return values.to_numpy()

    def _sample_text(self, row_count: int) -> pl.Series:
        import polars as pl

        columns = (convert_to_text(normalize_series(series)) for series in self._table.head(row_count).iter_columns())
        return pl.concat([pl.Series(dtype=pl.String), *(text.alias("") for text in columns if text is not None)])

    def get_levels(self, name: Hashable) -> list[Any] | None:
        """The categories of a column whose type has them; or an empty list, if it gives them no order."""
        series = self.get_series(name, "formula")
        if series.dtype not in (nw.Categorical, nw.Enum):
            return None
        if isinstance(series.dtype, nw.Enum):
            return list(series.dtype.categories)
        return list(series.to_native().dtype.categories) if series.implementation.is_pandas_like() else []

    def is_permutation_of(self, other: Frame) -> bool:
        """Whether two pandas objects label the same rows, but in another order."""
        if not (self._is_pandas and other._is_pandas):
            return False
        index = self.native.index
        return not index.equals(other.native.index) and bool(index.isin(other.native.index).all())

    # Results.

    def create_frame(self, columns: dict[str, Any]) -> Any:
        """A dataframe of the caller's library, with rows of its own."""
        return nw.from_dict(columns, backend=self._table.implementation).to_native()

    def with_columns(self, columns: dict[Any, Array], kept: Booleans | None) -> Any:
        """The `kept` rows of the caller's table, with these columns or index levels added or replaced."""
        if self._is_pandas:
            table = self.native.copy()
            for name, values in columns.items():
                if name is Index.DATES or (self.find_column(name) is None and name in self.index_names):
                    levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
                    levels[self._find_level(name)] = values
                    table = table.set_index(levels).rename_axis(self.index_names)
                else:
                    table[name] = values
            return table if kept is None else table[kept]
        table = self._table.with_columns(*map(self._create_series, columns, columns.values(), strict=True))
        return (table if kept is None else table.filter(kept.tolist())).to_native()

    def _create_series(self, name: Hashable, values: Any) -> nw.Series[Any]:
        values = values.tolist() if getattr(values, "dtype", None) == np.dtype(object) else values
        return nw.new_series(str(name), values, backend=self._table.implementation)

    def format_output(
        self, columns: dict[Hashable, Any], keys: Sequence[Hashable] = (), *, with_nulls: bool = False
    ) -> Any:
        """A dataframe of the caller's library and index: those of `keys` that are columns, and then `columns`."""
        names = {f"{key}_" if key in columns else key: self.find_column(key) for key in keys}
        names = {name: column for name, column in names.items() if column is not None}
        if self._is_pandas:
            arrays = {name: self.native[column].array.copy() for name, column in names.items()}
            return nw.get_native_namespace(self._table).DataFrame(arrays | columns, index=self.native.index, copy=False)
        if len(set(map(str, columns))) < len(columns):
            raise DataError(
                f"The names {format_list(columns)} are not all different as text, so they cannot name columns.",
                remedy="Rename one in the model.",
            )
        series = {str(name): self._table.get_column(cast(str, column)) for name, column in names.items()}
        series |= {str(name): self._create_series(name, values) for name, values in columns.items()}
        # Narwhals would pass its own series to Polars through PyArrow, which need not be installed.
        natives = {name: column.to_native() for name, column in series.items()}
        table = nw.from_dict(natives, backend=self._table.implementation)
        return (table.with_columns(nw.all().fill_nan(None)) if with_nulls else table).to_native()
