"""Batches over pandas and polars frames, and the door through which every table comes in."""

import sys
from collections.abc import Mapping, Sized
from functools import cached_property
from typing import Any

import numpy as np

from tallybayes.data.arrays import (
    ArrayBatch,
    SparseBatch,
    TextBatch,
    as_floats,
    numbers_of,
    type_of,
    without_missing,
)
from tallybayes.data.batch import Batch, check_names
from tallybayes.data.column_types import TEXT_SAMPLE, string_type
from tallybayes.data.schema import Column, ColumnType
from tallybayes.data.values import Coded, code_array, code_objects, is_missing
from tallybayes.errors import TallyError, quoted

# Below this many rows, Python's dict beats the cost of calling a frame library.
_FEW_ROWS = 300


class PandasBatch(Batch):
    def types(self) -> list[ColumnType]:
        return [self._type(at, dtype) for at, dtype in enumerate(self._dtypes)]

    @cached_property
    def _dtypes(self) -> list[Any]:
        return self.data.dtypes.tolist()

    def _type(self, position: int, dtype: Any) -> ColumnType:
        if dtype.kind in "iuf":
            return "number"
        if dtype.name == "category" or dtype.kind == "b":
            return "category"
        if dtype.type is str:
            sample = self._series(position).array[:: max(self.rows // TEXT_SAMPLE, 1)]
            return string_type(sample.dropna().to_numpy().tolist())
        return type_of(self._values(position))

    def _series(self, position: int) -> Any:
        return self.data[self.data.columns[position]]

    def _values(self, position: int) -> np.ndarray:
        series = self._series(position)
        if getattr(series.dtype, "tz", None):
            series = series.dt.tz_convert(None)
        return series.to_numpy()

    def _take(self, rows: slice | np.ndarray) -> Any:
        return self.data.iloc[rows]

    def _join(self, data: Any) -> Any:
        return sys.modules["pandas"].concat([self.data, data], ignore_index=True)

    def _numeric_block(self, names: list[str], exact: bool = False) -> np.ndarray | None:
        positions = self._positions(names)
        dtypes = self._dtypes if positions is None else [self._dtypes[at] for at in positions]
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(dtypes)):
            return None
        block = (self.data if positions is None else self.data.iloc[:, positions]).to_numpy()
        return block if exact else as_floats(block)

    def _numbers(self, position: int, column: Column) -> np.ndarray:
        return numbers_of(self._values(position), column)

    def _coded(self, position: int) -> Coded:
        series = self._series(position)
        if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
            return code_array(series.to_numpy())
        try:
            codes, levels = series.array.factorize()
        except TypeError:
            return code_objects(series.tolist())
        return Coded(codes, np.asarray(levels, object).tolist())

    def _cells(self, position: int) -> list[Any]:
        return without_missing(self._series(position).to_numpy(object).tolist())


class PolarsBatch(Batch):
    def types(self) -> list[ColumnType]:
        return [self._type(at, dtype) for at, dtype in enumerate(self._dtypes)]

    @cached_property
    def _dtypes(self) -> list[Any]:
        return self.data.dtypes

    def _type(self, position: int, dtype: Any) -> ColumnType:
        import polars as pl

        from tallybayes.data.cells import looks_like_text

        if dtype.is_numeric() or dtype == pl.Duration:
            return "number"
        if dtype in (pl.Date, pl.Datetime):
            return "date"
        is_text = dtype == pl.String and looks_like_text(self._series(position))
        return "text" if is_text else "category"

    def _series(self, position: int) -> Any:
        # Nameless, because polars takes a name such as ^a$ for a pattern.
        return self.data.to_series(position).alias("")

    def _take(self, rows: slice | np.ndarray) -> Any:
        return self.data[rows]

    def _join(self, data: Any) -> Any:
        import polars as pl

        return pl.concat([self.data, data], how="vertical_relaxed")

    def _numeric_block(self, names: list[str], exact: bool = False) -> np.ndarray | None:
        import polars as pl

        positions = self._positions(names)
        dtypes = self._dtypes if positions is None else [self._dtypes[at] for at in positions]
        kinds: set[Any] = set(map(type, dtypes))
        if not all(kind.is_float() or kind.is_integer() for kind in kinds):
            return None
        frame = self.data
        if positions is not None:
            frame = pl.DataFrame([frame.to_series(at) for at in positions])
        block = frame.to_numpy()
        return block if exact else as_floats(block)

    def _numbers(self, position: int, column: Column) -> np.ndarray:
        import polars as pl

        from tallybayes.data.cells import read_cells

        series = self._series(position)
        if series.dtype == pl.String:
            series = read_cells(series, column)
        return numbers_of(series.to_numpy(), column)

    def _coded(self, position: int) -> Coded:
        import polars as pl

        series = self._series(position)
        if self.rows > _FEW_ROWS and series.dtype in (pl.String, pl.Categorical, pl.Enum):
            if series.dtype == pl.Enum:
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
        is_plain = series.dtype.is_numeric() or series.dtype == pl.Boolean
        if self.rows > _FEW_ROWS and is_plain and not series.null_count():
            return code_array(series.to_numpy())
        return code_objects(series.to_list())

    def _cells(self, position: int) -> list[Any]:
        return without_missing(self.data.to_series(position).to_list())


def is_instance(data: object, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: an object's library is already loaded."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def as_batch(data: Any) -> Batch:
    """Any table in memory, as a batch."""
    if type(data) is np.ndarray:
        return _array_batch(data)
    if is_instance(data, "pandas", "DataFrame"):
        return PandasBatch(data, check_names(list(map(str, data.columns.tolist()))))
    if is_instance(data, "polars", "DataFrame"):
        return PolarsBatch(data, data.columns)
    if is_instance(data, "scipy.sparse", "sparray") or is_instance(
        data, "scipy.sparse", "spmatrix"
    ):
        return _sparse_batch(data)
    if hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", (0, 0))) == 2:
        import polars as pl

        return as_batch(pl.DataFrame(data))
    if is_instance(data, "dask.dataframe", "DataFrame"):
        raise TallyError("this needs the rows in memory.\nPass frame.compute(), or a part of it.")
    if isinstance(data, Mapping):
        return _mapping_batch(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        names = dict.fromkeys(name for row in data for name in row)
        return as_batch({name: [row.get(name) for row in data] for name in names})
    return _array_batch(_as_array(data))


def as_column(values: Any, name: str) -> Batch:
    """Labels or weights as a batch of one column."""
    if is_instance(values, "pandas.api.extensions", "ExtensionArray"):
        values = sys.modules["pandas"].Series(values)
    elif getattr(values, "null_count", 0) and hasattr(values, "to_pylist"):
        # NumPy would make floats of Arrow's integers, to have a place for the nulls.
        values = values.to_pylist()
    if is_instance(values, "pandas", "Series") or is_instance(values, "polars", "Series"):
        return as_batch(values.to_frame())
    if is_instance(values, "pandas", "DataFrame") or is_instance(values, "polars", "DataFrame"):
        batch = as_batch(values)
    else:
        array = _as_array(values)
        batch = ArrayBatch(array if array.ndim == 2 else array.reshape(-1, 1), None)
    if batch.width != 1:
        raise TallyError(
            f"{name} should be a 1d array, but it has {batch.width} columns.\n"
            "Pass one value for each row."
        )
    return batch


def _mapping_batch(data: Mapping[Any, Any]) -> Batch:
    """Columns by name, or one row."""
    names = check_names(list(map(str, data)))
    is_column = [isinstance(it, Sized) and not isinstance(it, str | bytes) for it in data.values()]
    columns = [it if many else [it] for it, many in zip(data.values(), is_column, strict=True)]
    rows = len(columns[0]) if columns else 0
    array = np.empty((rows, len(names)), object)
    for at, (name, cells) in enumerate(zip(names, columns, strict=True)):
        if len(cells) != rows:
            raise TallyError(
                f"columns {quoted(names[0])} and {quoted(name)} differ in length: {rows:,} and "
                f"{len(cells):,}.\nUse None for an empty cell."
            )
        array[:, at] = np.fromiter(cells, object, rows)
    return ArrayBatch(array, names)


def _as_array(data: Any) -> np.ndarray:
    if is_instance(data, "numpy.ma", "MaskedArray"):
        gap: Any = np.nan if data.dtype.kind == "f" else None
        return np.where(data.mask, gap, data.data)
    if not isinstance(data, list | tuple):
        return np.asarray(data)
    # As objects, so that NumPy turns no number into a string beside a word.
    array = np.array(data, object)
    types = set(map(type, array.flat))
    if types and all(issubclass(kind, int | float | np.number) for kind in types - {bool}):
        numbers = np.array(data)
        is_rounded = int in types and numbers.dtype.kind == "f" and (abs(numbers) >= 2**53).any()
        return array if is_rounded or (bool in types and len(types) > 1) else numbers
    return array


def _array_batch(array: np.ndarray) -> Batch:
    if array.ndim == 2:
        return ArrayBatch(array, None)
    if array.ndim == 1 and array.dtype.kind in "OUT":
        head = [cell for cell in array[:100].tolist() if not is_missing(cell)]
        if all(isinstance(cell, str) for cell in head):
            return TextBatch(array.reshape(-1, 1), None)
        if isinstance(head[0], list | tuple):
            raise TallyError("the rows differ in length.\nUse None for an empty cell.")
    raise TallyError(
        f"expected a table of rows and columns, but got {array.ndim}-dimensional data.\n"
        "Reshape your data: write one row as [[1, 2, 3]], and one column as [[1], [2], [3]]."
    )


def _sparse_batch(matrix: Any) -> Batch:
    from scipy.sparse import csr_array

    if matrix.ndim != 2:
        return _array_batch(np.empty((0,) * matrix.ndim))
    if matrix.format != "csr":
        matrix = csr_array(matrix)
    return SparseBatch(matrix, None)
