"""One column of any dataframe library, as a NumPy array or as Polars text."""

import datetime
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np

from markova.arrays import Array, Integers

if TYPE_CHECKING:
    import polars as pl

_MAX_EXACT_INTEGER = 2**53


def normalize_series(series: nw.Series[Any]) -> nw.Series[Any]:
    """The same values in a type that has every operation: no Arrow view, 128-bit integer or pandas Period."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        if hasattr(native.dtype, "freq"):
            return nw.from_native(native.dt.to_timestamp(), series_only=True)
        if not isinstance(native.dtype, np.dtype) and "_view" in str(native.dtype):
            return _convert_arrow(native.array.__arrow_array__())
    elif series.implementation.is_pyarrow():
        if "_view" in str(native.type):
            return _convert_arrow(native)
    elif series.dtype in (nw.Int128, nw.UInt128):
        is_small = max(abs(series.min() or 0), series.max() or 0) < 2**63
        return series.cast(nw.Int64 if is_small else nw.String)
    return series


def _convert_arrow(values: Any) -> nw.Series[Any]:
    import polars as pl

    return nw.from_native(pl.Series(values), series_only=True)


def convert_to_array(series: nw.Series[Any]) -> Array:
    """Nulls become NaN among numbers and None elsewhere."""
    dtype = series.dtype
    if dtype.is_float() or dtype == nw.Decimal:
        return (series if dtype == nw.Float64 else series.cast(nw.Float64)).to_numpy()
    if not series.null_count():
        return series.to_numpy()
    present = series.drop_nulls().to_numpy()
    is_numeric = dtype.is_numeric() or present.ndim > 1
    fits_floats = is_numeric and np.abs(present).max(initial=0) <= _MAX_EXACT_INTEGER
    values = np.full((len(series), *present.shape[1:]), np.nan if fits_floats else None)
    values[~series.is_null().to_numpy()] = present
    return values


def has_text_type(series: nw.Series[Any]) -> bool:
    return series.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object)


def convert_to_text(series: nw.Series[Any]) -> pl.Series | None:
    """None if no cell is text. Numbers and dates among text, as pandas reads a workbook, become text too."""
    if not has_text_type(series):
        return None
    if series.implementation.is_polars() and series.dtype != nw.Object:
        return series.cast(nw.String).to_native()
    cells = convert_to_array(series).tolist()
    types = set(map(type, cells))
    if not any(issubclass(cell_type, str) for cell_type in types):
        return None
    import polars as pl

    if not types <= {str, type(None)}:
        cells = [cell if cell is None else str(cell) for cell in cells]
    return pl.Series(cells, dtype=pl.String)


def factorize_text(series: nw.Series[Any]) -> tuple[list[str], Integers] | None:
    """The distinct cells, with "" for null, and each row's index among them. None unless all cells are text."""
    if not has_text_type(series):
        return None
    if series.implementation.is_pandas_like():
        try:
            indices, distinct = series.to_native().factorize()
        except TypeError:  # a cell that is a list
            return None
        cells = distinct.tolist()
        return ([*cells, ""], indices) if all(isinstance(cell, str) for cell in cells) else None
    import polars as pl

    text = series.to_polars()
    if text.dtype == pl.Object or text.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    text = text.cast(pl.String).fill_null("")
    distinct = text.unique()
    return distinct.to_list(), text.cast(pl.Enum(distinct)).to_physical().to_numpy()


def convert_to_times(series: nw.Series[Any]) -> Array:
    """Times that are not text, as an array that sorts as they do. Those with a zone are in UTC."""
    if getattr(series.dtype, "time_zone", None):
        return series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
    values = convert_to_array(series)
    if values.dtype.kind == "O" and set(map(type, values)) == {datetime.date}:
        return values.astype("M8[D]")
    return values
