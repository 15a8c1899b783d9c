"""A column of a polars DataFrame. Files are read into these too."""

import os
from typing import Any, Self

import numpy as np
import polars as pl

from tallybayes.data.schema import ColumnType
from tallybayes.data.series import SMALL_BATCH_ROWS, Series, Stored
from tallybayes.data.values import Coded, code_array, code_objects, without_missing
from tallybayes.errors import TallyError

# The processes in which this library has used polars. A forked child inherits its parent's.
_process_ids: set[int] = set()


def refuse_forked_polars() -> None:
    """Call before using polars for a user who may not know of it. After a fork it waits forever."""
    _process_ids.add(os.getpid())
    if len(_process_ids) > 1:
        raise TallyError(
            "forked-polars",
            "this table is read with polars, which cannot work after a fork.\n"
            'Start processes with multiprocessing.get_context("spawn").',
        )


def is_plain(dtype: pl.DataType) -> bool:
    """Whether NumPy has the same type of number."""
    return dtype.is_float() or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128))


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
        dtype = self.data.dtype
        if dtype.is_numeric() or dtype == pl.Duration:
            return "number"
        if dtype.is_temporal():
            return "time" if dtype == pl.Time else "date"
        return "category" if dtype in (pl.Boolean, pl.Categorical, pl.Enum) else None

    @property
    def nbytes(self) -> int:
        return int(self.data.estimated_size())

    def copy(self) -> Self:
        return self  # Its cells cannot change.

    def array(self) -> np.ndarray:
        cells = self.data
        if cells.dtype == pl.Time:  # NumPy has it as the duration since midnight.
            cells = cells.cast(pl.Duration("us"))
        elif cells.dtype.is_numeric() and not is_plain(cells.dtype):
            cells = cells.cast(pl.Float64)
        return cells.to_numpy()

    def cells(self) -> list[Any]:
        cells = self.data.to_list()
        return cells if self.data.dtype == pl.String else without_missing(cells)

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
