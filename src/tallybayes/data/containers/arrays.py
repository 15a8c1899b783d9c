"""Batches over NumPy arrays, SciPy sparse matrices, and Python's own lists and mappings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.floats import as_floats
from tallybayes.data.kinds import COUNT_KINDS, Kinds, kinds_by_column
from tallybayes.data.names import match_names
from tallybayes.data.schema import AbsentValue, Column, ColumnType
from tallybayes.data.values import Coded
from tallybayes.errors import TallyError

if TYPE_CHECKING:
    from scipy.sparse import csr_array


# By the `kind` of a NumPy or pandas dtype. A duration is a number of days.
TYPE_OF_DTYPE: dict[str, ColumnType] = {
    "i": "number",
    "u": "number",
    "f": "number",
    "m": "number",
    "M": "date",
    "b": "category",
}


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


# Mappings: columns by name, or a mapping for each row

Records = Sequence[Mapping[Any, Any]]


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


def is_records(table: object) -> bool:
    """Whether a table is a list with a mapping for each row."""
    if not (isinstance(table, list | tuple) and table and isinstance(table[0], Mapping)):
        return False
    if not all(issubclass(kind, Mapping) for kind in set(map(type, table))):
        raise TallyError(
            "mixed-rows",
            "the first row is a mapping, but some others are not.\n"
            "Give every row as a mapping from column to cell.",
        )
    return True


def records_batch(rows: Records, absent: Mapping[str, AbsentValue]) -> Batch:
    """A column for each key. A row that lacks one gets its value in `absent`, or an empty cell."""
    keys = dict.fromkeys(key for row in rows for key in row)
    given = dict.fromkeys(map(str, keys))
    lacking = [name for name in absent if name not in given]
    # "Age" may stand for the column "age". But as words in a text, "Free" is not "free".
    unknown = [name for name in given if name not in absent]
    respelled = match_names([name for name in lacking if absent[name] is None], unknown)
    names = [*given, *(name for name in lacking if name not in respelled)]
    position_of_name = {name: position for position, name in enumerate(names)}
    position_of_key = {key: position_of_name[str(key)] for key in keys}
    blank_row = [absent.get(name) for name in names]
    cells = np.empty((len(rows), len(names)), object)
    for index, row in enumerate(rows):
        values = blank_row.copy()
        for key, value in row.items():
            values[position_of_key[key]] = value
        cells[index] = np.fromiter(values, object, len(values))
    return ArrayBatch(cells, names)


def absent_values(rows: Records, kinds: Kinds) -> dict[str, AbsentValue]:
    """What an absent key means in each column of training rows; nothing if no key is absent.

    Rows may list only what they have, as {"free": True} or Counter(words) does. An absent key
    then means False or 0. Otherwise it is an empty cell.

    >>> absent_values([{"free": True, "age": 30}, {"hello": True}], None)
    {'free': False, 'age': None, 'hello': False}
    """
    names = list(dict.fromkeys(map(str, dict.fromkeys(key for row in rows for key in row))))
    if all(len(row) == len(names) for row in rows):
        return {}
    given, are_counters = kinds_by_column(kinds, names), isinstance(rows[0], Counter)
    not_flags = {str(key) for row in rows for key, value in row.items() if value is not True}

    def absent_value(name: str) -> AbsentValue:
        if name not in not_flags:
            return False
        return 0 if are_counters or given.get(name) in COUNT_KINDS else None

    return {name: absent_value(name) for name in names}
