"""What polars' dtypes mean, for a frame and for a typed file such as Parquet alike."""

import math

import numpy as np
import polars as pl

from tallybayes.data.cells import read_cells
from tallybayes.data.column_types import type_of_objects
from tallybayes.data.schema import NUMERIC_TYPES, Column, ColumnType
from tallybayes.data.times import MICROSECONDS_A_DAY, array_days

_NANOSECONDS_A_MICROSECOND = 1000
_NESTED_SAMPLE = 1000


def is_plain(dtype: pl.DataType | type[pl.DataType]) -> bool:
    """Whether NumPy has the same type of number."""
    return dtype.is_float() or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128))


def type_of_dtype(dtype: pl.DataType) -> ColumnType | None:
    """The type that a dtype gives a column; None if its cells must be looked at."""
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    if dtype.is_temporal():
        return "time" if dtype == pl.Time else "date"
    return "category" if dtype in (pl.Boolean, pl.Categorical, pl.Enum) else None


def type_of_series(series: pl.Series) -> ColumnType | None:
    """The type of a file's column; None for strings, which must be profiled."""
    if series.dtype == pl.String:
        return None
    if stored := type_of_dtype(series.dtype):
        return stored
    cells = series.alias("").drop_nulls().head(_NESTED_SAMPLE).to_list()
    return type_of_objects(cells, series.name) or "category"


def standard(values: pl.Series, column_type: ColumnType) -> pl.Series:
    """Values that came parsed, as Int64, Float64 without NaN, Date, Datetime in UTC, or Time.

    A duration becomes days. Categories and texts stay as they are, for a batch to read.
    """
    dtype = values.dtype
    if column_type not in NUMERIC_TYPES or dtype in (pl.Int64, pl.Date, pl.Time, pl.String):
        return values
    values = values.alias("")
    if dtype == pl.Datetime:
        return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.cast_time_unit("us")
    if dtype == pl.Duration:
        return pl.Series(array_days(values.to_numpy()), nan_to_null=True)
    if dtype == pl.Boolean or (is_plain(dtype) and dtype.is_integer() and dtype != pl.UInt64):
        return values.cast(pl.Int64)
    if not dtype.is_numeric():
        return values
    floats = values.cast(pl.Float64)
    return floats.fill_nan(None) if math.isnan(floats.sum()) else floats


def series_numbers(series: pl.Series, column: Column) -> np.ndarray:
    """Numbers, dates, times or durations, parsed or as strings, as floats."""
    if series.dtype == pl.String:
        series = read_cells(series, column)
    if series.dtype == pl.Time:
        microseconds = series.to_physical() // _NANOSECONDS_A_MICROSECOND
        return microseconds.to_numpy() / MICROSECONDS_A_DAY
    if series.dtype.is_temporal():
        return array_days(series.to_numpy())
    if not is_plain(series.dtype):
        series = series.cast(pl.Float64)
    return series.to_numpy().astype(np.float64, copy=False)
