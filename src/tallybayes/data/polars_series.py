"""A column of a polars DataFrame. Files are read into these too."""

from typing import Any, Self

import numpy as np
import polars as pl

from tallybayes.data.parsing import as_array, is_plain, series_numbers, type_of_dtype
from tallybayes.data.schema import Column, ColumnType
from tallybayes.data.series import SMALL_BATCH_ROWS, Series, Stored
from tallybayes.data.values import Coded, code_array, code_objects, without_missing


def polars_series(cells: pl.Series) -> Stored:
    """NumPy is far quicker to call, so it takes the numbers that it can share with polars."""
    is_shared = _suits_numpy(cells) and cells.n_chunks() == 1
    return cells.to_numpy() if is_shared else PolarsSeries(cells)


def _suits_numpy(cells: pl.Series) -> bool:
    return (is_plain(dtype := cells.dtype) or dtype == pl.Boolean) and not cells.null_count()


class PolarsSeries(Series):
    data: pl.Series

    @property
    def type(self) -> ColumnType | None:
        return type_of_dtype(self.data.dtype)

    @property
    def nbytes(self) -> int:
        return int(self.data.estimated_size())

    def copy(self) -> Self:
        return self  # Its cells cannot change.

    def array(self) -> np.ndarray:
        return as_array(self.data)

    def cells(self) -> list[Any]:
        return without_missing(self.data.to_list())

    def first_cell(self) -> object:
        return self.data.to_list()[0]

    def coded(self) -> Coded:
        if len(self.data) > SMALL_BATCH_ROWS:
            if self.data.dtype in (pl.String, pl.Categorical, pl.Enum):
                # Nameless, because polars takes a name such as ^a$ for a pattern.
                return _code_strings(self.data.alias(""))
            if _suits_numpy(self.data):
                return code_array(self.array())
        return code_objects(self.data.to_list())

    def order(self) -> list[Any] | None:
        dtype = self.data.dtype
        return dtype.categories.to_list() if isinstance(dtype, pl.Enum) else None

    def numbers(self, column: Column) -> np.ndarray:
        if not self.type and self.data.dtype == pl.String and len(self.data) > SMALL_BATCH_ROWS:
            return series_numbers(self.data, column)
        return super().numbers(column)


def _code_strings(series: pl.Series) -> Coded:
    if isinstance(series.dtype, pl.Enum):
        levels = series.dtype.categories
    else:
        # Categories of its own, so that nothing outlives the batch.
        categories = pl.Categories.random()
        series = series.cast(pl.String).cast(pl.Categorical(categories))
        levels = categories.to_series()
    codes = series.to_physical()
    if codes.null_count():
        codes = codes.cast(pl.Int32).fill_null(-1)
    return Coded(codes.to_numpy().astype(np.int32), levels.to_list())
