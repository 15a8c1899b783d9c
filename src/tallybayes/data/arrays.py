"""Batches over NumPy arrays and SciPy sparse matrices."""

import datetime as dt
from typing import TYPE_CHECKING, Any

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.column_types import TEXT_SAMPLE, string_type
from tallybayes.data.schema import Column, ColumnType
from tallybayes.data.values import Coded, code_array, days_of, is_missing, is_number
from tallybayes.errors import TallyError, quoted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TYPE_OF_KIND: dict[str, ColumnType] = {
    "i": "number",
    "u": "number",
    "f": "number",
    "m": "number",
    "M": "date",
    "b": "category",
}


def type_of(values: np.ndarray) -> ColumnType:
    """The type of one column."""
    if values.dtype.kind == "c":
        raise TallyError("Complex data not supported.\nPass its two parts as two columns.")
    if values.dtype.kind in _TYPE_OF_KIND:
        return _TYPE_OF_KIND[values.dtype.kind]
    head = values[:: max(len(values) // TEXT_SAMPLE, 1)].tolist()
    if strings := [cell for cell in head if isinstance(cell, str)]:
        return string_type(strings)
    filled = [cell for cell in values.tolist() if not is_missing(cell)]
    if all(map(is_number, filled)) or all(isinstance(cell, dt.timedelta) for cell in filled):
        return "number" if filled else "category"
    if all(isinstance(cell, dt.date) for cell in filled):
        return "date"
    strings = [cell for cell in filled if isinstance(cell, str)]
    return string_type(strings[:TEXT_SAMPLE]) if strings else "category"


def numbers_of(values: np.ndarray, column: Column) -> np.ndarray:
    """One column as floats; a date as days, a duration as days, a string by the column's rule."""
    kind = values.dtype.kind
    if kind in "iufb":
        return values.astype(np.float64, copy=False)
    if kind in "mM":
        span = values - np.datetime64(0, "D") if kind == "M" else values
        return span / np.timedelta64(1, "D")
    cells = values.tolist()
    numbers = np.array([_number(cell, column) for cell in cells], np.float64)
    if written := [at for at, cell in enumerate(cells) if isinstance(cell, str)]:
        import polars as pl

        from tallybayes.data.cells import read_cells

        typed = read_cells(pl.Series([cells[at] for at in written], dtype=pl.String), column)
        numbers[written] = numbers_of(typed.to_numpy(), column)
    return numbers


def _number(cell: Any, column: Column) -> float:
    if isinstance(cell, str) or is_missing(cell):
        return np.nan
    if isinstance(cell, dt.date):
        return days_of(cell)
    if isinstance(cell, dt.timedelta):
        return cell / dt.timedelta(days=1)
    if is_number(cell) or isinstance(cell, bool | np.bool_):
        return float(cell)
    raise TallyError(
        f"column {quoted(column.name)} holds {column.type}s, but one cell is {quoted(cell)}.\n"
        "Fix the cell, or give the column the kind categorical."
    )


def as_floats(block: np.ndarray) -> np.ndarray:
    """Numbers in one of the two widths that the kernels take."""
    return block if block.dtype in (np.float64, np.float32) else block.astype(np.float64)


class ArrayBatch(Batch):
    """A two-dimensional NumPy array, of numbers or of objects."""

    def types(self) -> list[ColumnType]:
        if self.data.dtype.kind in _TYPE_OF_KIND:
            return [_TYPE_OF_KIND[self.data.dtype.kind]] * self.width
        return [type_of(values) for values in self.data.T]

    def _take(self, rows: slice | np.ndarray) -> Any:
        return self.data[rows]

    def _join(self, data: Any) -> Any:
        return np.concatenate([self.data, data])

    def _is_view(self, names: list[str]) -> bool:
        return self.data.dtype in (np.float64, np.float32) and self._positions(names) is None

    def _numeric_block(self, names: list[str], exact: bool = False) -> np.ndarray | None:
        if self.data.dtype.kind not in ("iuf" if exact else "iufb"):
            return None
        block = self._select(self._positions(names))
        return block if exact else as_floats(block)

    def _select(self, positions: list[int] | None) -> np.ndarray:
        return self.data if positions is None else self.data[:, positions]

    def _values(self, position: int) -> np.ndarray:
        return self.data[:, position]

    def _numbers(self, position: int, column: Column) -> np.ndarray:
        return numbers_of(self._values(position), column)

    def _coded(self, position: int) -> Coded:
        return code_array(self._values(position))

    def _cells(self, position: int) -> list[Any]:
        values = self._values(position)
        cells = (values.astype("M8[us]") if values.dtype.kind == "M" else values).tolist()
        return without_missing(cells)


def without_missing(cells: list[Any]) -> list[Any]:
    """The cells with None for every form of empty."""
    if set(map(type, cells)) <= {str}:
        return cells
    return [None if is_missing(cell) else cell for cell in cells]


class TextBatch(ArrayBatch):
    """A plain list of strings."""

    def types(self) -> list[ColumnType]:
        return ["text"]


class SparseBatch(ArrayBatch):
    """A CSR matrix. Only a term that reads single columns spreads a few rows out at a time."""

    def counts(self) -> "csr_array":
        return self.data

    def stored_cells(self) -> int:
        return self.data.nnz + self.rows

    def types(self) -> list[ColumnType]:
        return ["number"] * self.width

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

    def _join(self, data: Any) -> Any:
        from scipy.sparse import vstack

        return vstack([self.data, data], format="csr")

    def _is_view(self, names: list[str]) -> bool:
        return False

    def _select(self, positions: list[int] | None) -> np.ndarray:
        return super()._select(positions).toarray()  # type: ignore[attr-defined]

    def _values(self, position: int) -> np.ndarray:
        return self._select([position])[:, 0]
