"""A batch over a PyArrow table. Only the columns that are read are ever converted."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from tallybayes.data.batch import Batch, object_vectors
from tallybayes.data.schema import Column, ColumnType
from tallybayes.data.values import Coded, code_objects, python_values, without_missing


class ArrowBatch(Batch):
    data: pa.Table

    def stored_type(self, position: int) -> ColumnType | None:
        dtype = self.data.field(position).type
        if self._is_plain(position) or types.is_decimal(dtype) or types.is_duration(dtype):
            return "number"
        if types.is_date(dtype) or types.is_timestamp(dtype):
            return "date"
        if types.is_time(dtype):
            return "time"
        return "category" if types.is_boolean(dtype) or types.is_dictionary(dtype) else None

    def cells_at(self, position: int) -> list[Any]:
        return without_missing(self.data.column(position).to_pylist())

    def _values(self, position: int) -> np.ndarray:
        return self.data.column(position).to_numpy()

    def _take(self, rows: slice | np.ndarray) -> pa.Table:
        if isinstance(rows, slice):
            return self.data[rows]
        columns = [_take_cells(cells, rows) for cells in self.data.columns]
        return pa.table(columns, self.data.column_names)

    def _select(self, positions: list[int]) -> pa.Table:
        return self.data.select(positions)

    def _join(self, tables: list[pa.Table]) -> pa.Table:
        return pa.concat_tables(tables)

    def _coded(self, position: int) -> Coded:
        cells = self.data.column(position)
        if self._is_plain(position) and not cells.null_count:
            return super()._coded(position)
        try:
            encoded = cells.dictionary_encode().combine_chunks()
        except NotImplementedError:  # Lists and extension types cannot be encoded.
            return code_objects(self.cells_at(position))
        # The dictionary may hold NaN, which is an empty cell.
        code_of_entry, levels = code_objects(encoded.dictionary.to_pylist())
        entries = encoded.indices.cast("int64").fill_null(-1).to_numpy()
        return Coded(np.append(code_of_entry, np.int32(-1))[entries], levels)

    def _numbers(self, position: int, column: Column) -> np.ndarray:
        if self.stored_type(position) in ("number", "date"):
            return super()._numbers(position, column)
        return self._numbers_from_codes(position, column)

    def _order(self, position: int) -> list[Any] | None:
        cells = self.data.column(position)
        is_ordered = types.is_dictionary(cells.type) and cells.type.ordered
        return cells.combine_chunks().dictionary.to_pylist() if is_ordered else None

    def _vectors(self, position: int, column: Column) -> np.ndarray:
        return object_vectors(python_values(self._values(position)), column)

    def _is_plain(self, position: int) -> bool:
        dtype = self.data.field(position).type
        return types.is_integer(dtype) or types.is_floating(dtype)


def _take_cells(cells: pa.ChunkedArray, rows: np.ndarray) -> pa.Array | pa.ChunkedArray:
    try:
        return cells.take(rows)
    except NotImplementedError:  # Arrow cannot gather from its view types.
        values = cells.to_pylist()
        return pa.array([values[row] for row in rows.tolist()], cells.type)
