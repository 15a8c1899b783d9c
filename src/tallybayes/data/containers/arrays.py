"""Batches over NumPy arrays, SciPy sparse matrices, and mappings of columns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tallybayes.data.batch import TYPE_OF_DTYPE, Batch, as_floats
from tallybayes.data.schema import Column, ColumnType
from tallybayes.data.values import Coded

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class ArrayBatch(Batch):
    """A two-dimensional NumPy array, of numbers or of objects."""

    def stored_type(self, position: int) -> ColumnType | None:
        return TYPE_OF_DTYPE.get(self.data.dtype.kind)

    def _values(self, position: int) -> np.ndarray:
        return self.data[:, position]

    def _first_cell(self, position: int) -> object:
        return self._values(position)[0]

    def _take(self, rows: slice | np.ndarray) -> Any:
        return self.data[rows]

    def _select(self, positions: list[int]) -> Any:
        return self.data[:, positions]

    def _join(self, tables: list[Any]) -> Any:
        return np.concatenate(tables)

    def _numbers(self, position: int, column: Column) -> np.ndarray:
        values = self._values(position)
        if values.dtype.kind == "O" and set(map(type, values)) <= {float, int, type(None)}:
            return values.astype(np.float64)
        return super()._numbers(position, column)

    def _numeric_block(self, names: list[str], exact: bool = False) -> np.ndarray | None:
        if self.data.dtype.kind not in ("iuf" if exact else "iufb"):
            return None
        block = self._dense(self._positions(names))
        return block if exact else as_floats(block)

    def _dense(self, positions: list[int] | None) -> Any:
        return self.data if positions is None else self._select(positions)

    def _is_view(self, names: list[str]) -> bool:
        return self.data.dtype in (np.float64, np.float32) and self._positions(names) is None


class TextBatch(ArrayBatch):
    """One column of texts with no name: a list of strings, or of lists of tokens."""

    def stored_type(self, position: int) -> ColumnType:
        return "text"


class SparseBatch(ArrayBatch):
    """A CSR matrix. Only a term that reads single columns makes a few rows dense at a time."""

    def counts(self) -> "csr_array":
        return self.data

    def stored_cells(self) -> int:
        return self.data.nnz + self.rows

    def stored_type(self, position: int) -> ColumnType:
        return "number"

    def _values(self, position: int) -> np.ndarray:
        return self._dense([position])[:, 0]

    def _take(self, rows: slice | np.ndarray) -> Any:
        if not isinstance(rows, slice):
            return self.data[rows]
        # SciPy's own slicing copies the entries.
        start, stop, _ = rows.indices(self.rows)
        bounds = self.data.indptr[start : stop + 1]
        part = type(self.data)((stop - start, self.width))
        part.indptr = bounds - bounds[0]
        part.indices = self.data.indices[bounds[0] : bounds[-1]]
        part.data = self.data.data[bounds[0] : bounds[-1]]
        return part

    def _join(self, tables: list[Any]) -> Any:
        from scipy.sparse import vstack

        return vstack(tables, format="csr")

    def _dense(self, positions: list[int] | None) -> np.ndarray:
        return super()._dense(positions).toarray()

    def _is_view(self, names: list[str]) -> bool:
        return False


class ColumnsBatch(Batch):
    """A list of batches of one column, each in a container of its own."""

    data: list[Batch]

    def stored_type(self, position: int) -> ColumnType | None:
        return self.data[position].stored_type(0)

    def cells_at(self, position: int) -> list[Any]:
        return self.data[position].cells_at(0)

    def _shape(self) -> tuple[int, int]:
        return self.data[0].rows if self.data else 0, len(self.data)

    def _values(self, position: int) -> np.ndarray:
        return self.data[position]._values(0)

    def _coded(self, position: int) -> Coded:
        return self.data[position].coded_at(0)

    def _numbers(self, position: int, column: Column) -> np.ndarray:
        return self.data[position]._numbers(0, column)

    def _order(self, position: int) -> list[Any] | None:
        return self.data[position]._order(0)

    def _vectors(self, position: int, column: Column) -> np.ndarray:
        return self.data[position]._vectors(0, column)

    def _take(self, rows: slice | np.ndarray) -> list[Batch]:
        return [column.take(rows) for column in self.data]

    def _copy(self, rows: np.ndarray) -> list[Batch]:
        return [column.copied(rows) for column in self.data]

    def _select(self, positions: list[int]) -> list[Batch]:
        return [self.data[position] for position in positions]

    def _join(self, tables: list[list[Batch]]) -> list[Batch]:
        return [first.joined(*others) for first, *others in zip(*tables, strict=True)]
