"""A batch over a pandas DataFrame."""

import sys
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from tallybayes.data.batch import SMALL_BATCH_ROWS, TYPE_OF_DTYPE, Batch, as_floats
from tallybayes.data.schema import Column, ColumnType
from tallybayes.data.values import Coded, code_array, code_objects, without_missing
from tallybayes.errors import TallyError


def column_names(frame: Any) -> list[str]:
    names = frame.columns
    arrow = None if names.nlevels > 1 else _arrow_strings(names.array)
    return list(map(str, names.tolist() if arrow is None else arrow.to_pylist()))


def _arrow_strings(array: Any) -> Any:
    """The Arrow array behind pandas' strings, which gives up a few cells far sooner; else None."""
    return array.__arrow_array__() if type(array).__name__ == "ArrowStringArray" else None


class PandasBatch(Batch):
    @cached_property
    def _arrays(self) -> list[Any]:
        """Each column's own NumPy array or extension array."""
        # For one row, making a Series of each column would take longer than scoring the row.
        with suppress(AttributeError):  # The blocks are private to pandas.
            arrays: list[Any] = [None] * self.width
            for block in self.data._mgr.blocks:
                columns = block.values if block.values.ndim == 2 else [block.values]
                for index, position in enumerate(block.mgr_locs.as_array.tolist()):
                    arrays[position] = columns[index]
            return arrays
        return [
            series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
            for _, series in self.data.items()
        ]

    def position_of(self, key: object) -> int:
        """With a MultiIndex, the first level alone may name a column: "y" for ("y", "")."""
        columns = self.data.columns
        if key not in columns:
            return super().position_of(key)
        positions = np.atleast_1d(np.arange(self.width)[columns.get_loc(key)])
        if len(positions) > 1:
            raise TallyError(
                "several-columns",
                "{name:q} names {count:columns}: {names:list}.\nName exactly one.",
                name=key,
                count=len(positions),
                names=columns[positions].tolist(),
            )
        return int(positions[0])

    def stored_type(self, position: int) -> ColumnType | None:
        dtype = self._arrays[position].dtype
        return "category" if dtype.name == "category" else TYPE_OF_DTYPE.get(dtype.kind)

    def cells_at(self, position: int) -> list[Any]:
        return without_missing(np.asarray(self._arrays[position], object).tolist())

    def _values(self, position: int) -> np.ndarray:
        array = self._arrays[position]
        if isinstance(array, np.ndarray):
            return array
        kind = array.dtype.kind
        if kind in "iuf":
            return array.to_numpy(np.float64, na_value=np.nan)
        # With a time zone, this is the time in UTC.
        is_temporal = hasattr(array, "asi8") and kind in "mM"
        return np.asarray(array, f"{kind}8[us]" if is_temporal else None)

    def _take(self, rows: slice | np.ndarray) -> Any:
        return self.data.iloc[rows]

    def _copy(self, rows: np.ndarray) -> Any:
        taken = self.data.take(rows)  # which copies, unless these are all the rows
        return taken.copy() if len(rows) == self.rows else taken

    def _snapshot(self) -> Any:
        # From version 3 on, pandas copies a column when it is written to.
        return self.data.copy(deep=sys.modules["pandas"].__version__ < "3")

    def _select(self, positions: list[int]) -> Any:
        return self.data.iloc[:, positions]

    def _join(self, tables: list[Any]) -> Any:
        return sys.modules["pandas"].concat(tables, ignore_index=True)

    def _first_cell(self, position: int) -> object:
        array, index = self._arrays[position], 0
        if array.dtype.name == "category" and (code := array.codes[0]) >= 0:
            array, index = array.categories.array, int(code)
        arrow = _arrow_strings(array)
        return array[index] if arrow is None else arrow[index].as_py()

    def _coded(self, position: int) -> Coded:
        array = self._arrays[position]
        is_numpy = isinstance(array.dtype, np.dtype)
        if is_numpy and array.dtype.kind != "O":
            return code_array(np.asarray(array))
        if array.dtype.name == "category" and len(array.categories) <= self.rows:
            return Coded(array.codes.astype(np.int32), array.categories.tolist())
        if self.rows <= SMALL_BATCH_ROWS:
            return code_objects(self.cells_at(position))
        try:
            codes, levels = sys.modules["pandas"].factorize(array)
        except (TypeError, NotImplementedError):  # Lists cannot be hashed.
            return code_objects(self.cells_at(position))
        return Coded(codes, np.asarray(levels, object).tolist())

    def _numbers(self, position: int, column: Column) -> np.ndarray:
        if self._arrays[position].dtype.kind in "OU":
            return self._numbers_from_codes(position, column)
        return super()._numbers(position, column)

    def _order(self, position: int) -> list[Any] | None:
        array = self._arrays[position]
        return array.categories.tolist() if getattr(array, "ordered", False) else None

    def _numeric_block(self, names: list[str], exact: bool = False) -> np.ndarray | None:
        positions = self._positions(names)
        # A frame that is stored as one NumPy array gives it up without a look at each column.
        is_one_array = getattr(self.data, "_can_fast_transpose", False)
        if is_one_array and (positions is None or self.rows <= SMALL_BATCH_ROWS):
            block = self.data.values if positions is None else self.data.values.take(positions, 1)
        else:
            block = self._stacked(positions)
        if block is None or block.dtype.kind not in "iuf":
            return None
        return block if exact else as_floats(block)

    def _stacked(self, positions: list[int] | None) -> np.ndarray | None:
        """The columns as one array, if each is a NumPy array of numbers."""
        arrays = self._arrays if positions is None else [self._arrays[index] for index in positions]
        if set(map(type, arrays)) != {np.ndarray}:
            return None
        if not all(dtype.kind in "iuf" for dtype in {array.dtype for array in arrays}):
            return None
        return np.array(arrays).T
