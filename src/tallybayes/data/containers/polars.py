"""A batch over a polars DataFrame. Files are read into these too."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tallybayes.data.batch import SMALL_BATCH_ROWS, Batch, as_floats
from tallybayes.data.parsing import as_vectors, has_unread, is_plain, series_numbers, type_of_dtype
from tallybayes.data.schema import Column, ColumnType
from tallybayes.data.values import Coded, code_array, code_objects, without_missing


class PolarsBatch(Batch):
    data: pl.DataFrame

    @cached_property
    def _dtypes(self) -> list[pl.DataType]:
        return self.data.dtypes

    def _series(self, position: int) -> pl.Series:
        # Nameless, because polars takes a name such as ^a$ for a pattern.
        return self.data.to_series(position).alias("")

    def stored_type(self, position: int) -> ColumnType | None:
        return type_of_dtype(self._dtypes[position])

    def cells_at(self, position: int) -> list[Any]:
        return without_missing(self.data.to_series(position).to_list())

    def _values(self, position: int) -> np.ndarray:
        return self._series(position).to_numpy()

    def _take(self, rows: slice | np.ndarray) -> pl.DataFrame:
        return self.data[rows]

    def _copy(self, rows: np.ndarray) -> pl.DataFrame:
        # Gathered strings still point into the whole table's buffers, so they are made anew: a
        # column of categories as codes, which take a quarter of the room.
        binding, columns = self.binding, self.data[rows].get_columns()
        types = {binding.positions[name]: column.type for name, column in binding.columns.items()}
        for position, series in enumerate(columns):
            if series.dtype == pl.String and types.get(position) == "category":
                columns[position] = series.cast(pl.Categorical(pl.Categories("tallybayes")))
            elif series.dtype in (pl.String, pl.Binary, pl.List(pl.String)):
                columns[position] = pl.Series(series.name, series.to_list(), series.dtype)
        return pl.DataFrame(columns)

    def _snapshot(self) -> pl.DataFrame:
        return self.data.clone()

    def _select(self, positions: list[int]) -> pl.DataFrame:
        columns = [self.data.to_series(position) for position in positions]
        return pl.DataFrame(columns) if columns else pl.DataFrame(height=self.rows)

    def _join(self, tables: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(tables, how="vertical_relaxed")

    def _coded(self, position: int) -> Coded:
        if self.rows > SMALL_BATCH_ROWS:
            series = self._series(position)
            if series.dtype in (pl.String, pl.Categorical, pl.Enum):
                return _code_strings(series)
            if (is_plain(series.dtype) or series.dtype == pl.Boolean) and not series.null_count():
                return code_array(self._values(position))
        return code_objects(self.data.to_series(position).to_list())

    def _numbers(self, position: int, column: Column) -> np.ndarray:
        dtype = self._dtypes[position]
        are_many_strings = dtype == pl.String and self.rows > SMALL_BATCH_ROWS
        if dtype.is_numeric() or dtype.is_temporal() or are_many_strings:
            return series_numbers(self._series(position), column)
        return self._numbers_from_codes(position, column)

    def _order(self, position: int) -> list[Any] | None:
        dtype = self._dtypes[position]
        return dtype.categories.to_list() if isinstance(dtype, pl.Enum) else None

    def _vectors(self, position: int, column: Column) -> np.ndarray:
        cells = self._series(position)
        if has_unread(cells, vectors := as_vectors(cells, column)):
            return super()._vectors(position, column)  # which knows markers, and names a fault
        return vectors.to_numpy()

    def _numeric_block(self, names: list[str], exact: bool = False) -> np.ndarray | None:
        positions = self._positions(names)
        dtypes = self._dtypes if positions is None else [self._dtypes[index] for index in positions]
        if not all(map(is_plain, set(map(type, dtypes)))):
            return None
        block = (self.data if positions is None else self._select(positions)).to_numpy()
        return block if exact else as_floats(block)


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
