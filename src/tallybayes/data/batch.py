"""A batch of rows, whatever held them, read by a model's rules for each column."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tallybayes.data.parsing import EXCEL_DAYS, marked_values, numbered_date
from tallybayes.data.schema import NUMERIC_TYPES, Column, marker_set
from tallybayes.data.series import CodedSeries, RowIndex, Series, Stored, as_series, joined
from tallybayes.data.values import (
    PLAIN_NUMBER,
    PYTHON_NUMBERS,
    Coded,
    are_strings,
    as_level,
    as_text,
    code_objects,
    code_small_numbers,
    recoded,
)
from tallybayes.errors import TallyError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Columns that must be copied into one array are copied this many cells at a time.
BLOCK_CELLS = 1 << 18
_FEWEST_BLOCK_ROWS = 2000
# The name of a sparse matrix that is taken as one column.
COUNTS = "counts"

# Rows by columns of codes, and each column's values.
CategoryBlock = tuple[np.ndarray, list[Sequence[Any]]]


class Binding:
    """Where a model's columns stand in a batch. Without `positions`, they stand in order."""

    def __init__(self, columns: Sequence[Column], positions: Sequence[int] | None = None) -> None:
        self.names = [column.name for column in columns]
        self.columns = dict(zip(self.names, columns, strict=True))
        self.dates = {column.name for column in columns if column.type == "date"}
        # Whether a number can stand for something else: for a date, or for an empty cell.
        self.has_stand_ins = any(column.type == "date" or column.missing for column in columns)
        self.in_order = positions is None
        places = range(len(columns)) if positions is None else positions
        self.positions = dict(zip(self.names, places, strict=True))


class Batch:
    """Some rows, stored column by column. Once it is `bound`, terms read it by name.

    What a method returns may be shared, so never write to it.
    """

    def __init__(self, data: Any, names: list[str] | None, shape: tuple[int, int]) -> None:
        self._data = data
        # None for an array, whose columns have no names.
        self.names = names
        self.rows, self.width = shape
        self.bound(_UNBOUND)

    @staticmethod
    def of(columns: Sequence[Stored], names: list[str] | None, rows: int = 0) -> "Batch":
        """`rows` matters only if there is no column."""
        return Batch(list(columns), names, (len(columns[0]) if columns else rows, len(columns)))

    def bound(self, binding: Binding) -> Self:
        self.binding = binding
        # Several terms read the same columns, so the last block of each sort is kept.
        self._last_numbers: tuple[list[str], np.ndarray] | None = None
        self._last_categories: tuple[list[str], CategoryBlock] | None = None
        self._categories: dict[str, Coded] = {}
        return self

    def column(self, name: str) -> Column:
        return self.binding.columns[name]

    # Reading by position, with no model's rules

    def series_at(self, position: int) -> Series:
        return as_series(self._stored_at(position))

    def _stored_at(self, position: int) -> Stored:
        return self._data[position]

    def coded_at(self, position: int) -> Coded:
        """Strings and objects are slow to code, so they stay coded, also in rows that are taken."""
        series = self.series_at(position)
        coded = series.coded()
        if not (series.type or isinstance(series, CodedSeries)):
            self._data[position] = CodedSeries(*coded)
        return coded

    @property
    def is_texts(self) -> bool:
        """True for a plain list of strings, or of lists of tokens."""
        return self.names is None and self.width == 1 and self.series_at(0).type == "text"

    def stored_cells(self) -> int:
        """The amount of work that the batch stands for."""
        return self.rows * self.width

    def stored_bytes(self) -> int:
        return sum(stored.nbytes for stored in self._data)

    # Choosing rows and columns

    def take(self, rows: RowIndex) -> "Batch":
        count = len(range(self.rows)[rows] if isinstance(rows, slice) else rows)
        taken = [stored[rows] for stored in self._data]
        return Batch.of(taken, self.names, count).bound(self.binding)

    def select(self, positions: list[int]) -> "Batch":
        """Some of the columns, as a batch that is not yet bound."""
        columns = list(map(self._stored_at, positions))
        return Batch.of(columns, self._names_at(positions), self.rows)

    def joined(self, *others: "Batch") -> "Batch":
        """The bound columns of these rows and then of the others, in memory of their own."""
        batches, columns = (self, *others), list(self.binding.columns.values())
        stored = (map(one._stored_named, self.binding.names) for one in batches)
        series = [joined(pieces, column) for column, *pieces in zip(columns, *stored, strict=True)]
        names = self._names_at(list(self.binding.positions.values()))
        return Batch.of(series, names, sum(one.rows for one in batches)).bound(Binding(columns))

    def copied(self, rows: np.ndarray | None = None) -> "Batch":
        """Some of the rows, sharing no memory with the table, which may then be freed."""
        return (self if rows is None else self.take(rows)).joined()

    def snapshot(self) -> "Batch":
        """All the rows as they are stored, safe from later changes to the table."""
        copies = [stored.copy() for stored in self._data]
        return Batch.of(copies, self.names, self.rows).bound(self.binding)

    def _names_at(self, positions: list[int]) -> list[str] | None:
        return self.names and [self.names[position] for position in positions]

    def _stored_named(self, name: str) -> Stored:
        return self._stored_at(self.binding.positions[name])

    def _series(self, name: str) -> Series:
        return as_series(self._stored_at(self.binding.positions[name]))

    # Reading a model's columns

    def numbers(self, names: list[str]) -> np.ndarray:
        """Rows by columns, with NaN for empty cells, and days for dates and times."""
        if self._last_numbers:
            last_names, last_block = self._last_numbers
            if last_names == names:
                return last_block
            if (places := _places(tuple(names), tuple(last_names))) is not None:
                return last_block.T.take(places, 0).T
        block = self._plain_block(names, as_floats=True)
        if block is None:
            columns = list(map(self._numbers, names))
            block = np.array(columns, np.float64).reshape(len(names), self.rows).T
        if block.size <= BLOCK_CELLS:
            self._last_numbers = list(names), block
        return block

    def _plain_block(self, names: list[str], as_floats: bool) -> np.ndarray | None:
        """The columns in one step, if they are NumPy's numbers and each stands for itself.

        Kernels take floats of two widths. Without `as_floats`, integers stay as they are.
        """
        arrays = [self._data[self.binding.positions[name]] for name in names]
        if self.binding.has_stand_ins or set(map(type, arrays)) != {np.ndarray}:
            return None
        dtypes = {array.dtype for array in arrays}
        # Rows that came as lists or mappings hold Python's own numbers.
        are_objects = as_floats and dtypes == {np.dtype(object)}
        if are_objects and set(map(type, chain(*arrays))) <= PYTHON_NUMBERS:
            return np.array(arrays).astype(np.float64).T
        if any(dtype.kind not in "iuf" for dtype in dtypes):
            return None
        is_widened = as_floats and dtypes != {np.dtype(np.float32)}
        cells = np.concatenate(arrays, dtype=np.float64 if is_widened else None)
        return cells.reshape(len(names), self.rows).T

    def _numbers(self, name: str) -> np.ndarray:
        column, series = self.column(name), self._series(name)
        numbers = series.numbers(column)
        # A frame may hold a date as a number such as 20240305, just as a file may.
        if column.type == "date" and (np.abs(numbers) >= min(EXCEL_DAYS)).any():
            is_excel = column.written and series.holds_numbers()
            distinct, places = np.unique(numbers, return_inverse=True)
            large = np.flatnonzero(np.abs(distinct := distinct.astype(np.float64)) >= EXCEL_DAYS[0])
            for index, number in zip(large, distinct[large].tolist(), strict=True):
                days = numbered_date(number, EXCEL_DAYS if is_excel else (0, 0))
                distinct[index] = number if days is None else days
            numbers = distinct[places]
        if column.missing:
            marked = marked_values(column)
            if column.type != "number" and series.holds_numbers():
                marked += tuple(map(float, filter(PLAIN_NUMBER.fullmatch, column.missing)))
            for value in marked:
                numbers = np.where(numbers == value, np.nan, numbers)
        return numbers

    def number_blocks(self, names: list[str]) -> Iterator[tuple[slice, np.ndarray]]:
        """`numbers`, a few rows at a time, so that any copy stays small."""
        step = max(BLOCK_CELLS // len(names), _FEWEST_BLOCK_ROWS)
        if self.rows <= step:
            yield slice(None), self.numbers(names)
            return
        for start in range(0, self.rows, step):
            rows = slice(start, start + step)
            yield rows, self.take(rows).numbers(names)

    def vectors(self, name: str) -> np.ndarray:
        """Rows by the column's length, as float64. A cell that lacks any number is all NaN."""
        vectors = self._series(name).vectors(self.column(name))
        if (is_finite := np.isfinite(vectors).all(1, keepdims=True)).all():
            return vectors
        if np.isinf(vectors).any():
            raise bad_number(name, np.inf)
        return np.where(is_finite, vectors, np.nan)

    def categories(self, name: str) -> Coded:
        """A column's codes, and its values as a model file can hold them."""
        if name not in self._categories:
            codes, levels = self.coded_at(self.binding.positions[name])
            if markers := self._find_markers(name, levels):
                codes = np.where(np.isin(codes, markers), -1, codes)
            if not (isinstance(levels, range) or are_strings(levels)):
                # Two objects may be written alike, as a date and its own text are.
                new_codes, levels = code_objects([as_level(level) for level in levels])
                codes = recoded(codes, new_codes) if len(levels) < len(new_codes) else codes
            self._categories[name] = Coded(codes, levels)
        return self._categories[name]

    def category_order(self, name: str) -> list[Any] | None:
        """The column's values from lowest to highest, if its dtype declares an order."""
        order = self._series(name).order()
        return None if order is None else list(map(as_level, order))

    def category_block(self, names: list[str]) -> CategoryBlock:
        """`categories` for many columns."""
        if (last := self._last_categories) and last[0] == names:
            return last[1]
        numbers = self._plain_block(names, as_floats=False)
        if numbers is not None and (small := code_small_numbers(numbers)):
            return small.codes, [small.levels] * len(names)
        codes = np.zeros((self.rows, len(names)), np.int32, order="F")
        levels: list[Sequence[Any]] = []
        for index, name in enumerate(names):
            # A service scores one row at a time, and one plain string needs no coding.
            cell = self._series(name).first_cell() if self.rows == 1 else None
            if type(cell) is str and not self._find_markers(name, [cell]):
                levels.append([cell])
            else:
                codes[:, index], values = self.categories(name)
                levels.append(values)
                self._categories[name] = Coded(codes[:, index], values)  # One copy serves both.
        self._last_categories = list(names), (codes, levels)
        return codes, levels

    def texts(self, name: str) -> list[str]:
        """A column's cells as strings; an empty cell is ""."""
        cells = self.cells(name)
        if not are_strings(cells):
            cells = list(map(as_text, cells))
        for row in self._find_markers(name, cells):
            cells[row] = ""
        return cells

    def cells(self, name: str) -> list[Any]:
        """A column as Python values, with None for an empty cell."""
        return self._series(name).cells()

    def counts(self) -> "csr_array":
        """All the columns as one sparse matrix."""
        from scipy.sparse import csr_array

        unbound = self.select(list(range(self.width)))
        columns = [Column(f"x{position}", "number") for position in range(self.width)]
        return csr_array(unbound.bound(Binding(columns)).numbers(unbound.binding.names))

    def filled(self, names: list[str]) -> np.ndarray:
        """Rows by columns: whether each cell holds a value."""
        filled = np.ones((self.rows, len(names)), bool, order="F")
        for index, name in enumerate(names):
            column_type = self.column(name).type
            if column_type in NUMERIC_TYPES:
                filled[:, index] = ~np.isnan(self.numbers([name])[:, 0])
            elif column_type == "category":
                filled[:, index] = self.categories(name).codes >= 0
            elif column_type == "text":
                filled[:, index] = list(map(bool, self.texts(name)))
            elif column_type == "vector":
                filled[:, index] = ~np.isnan(self.vectors(name)[:, 0])
        return filled

    def _find_markers(self, name: str, cells: Sequence[Any]) -> list[int]:
        """The positions of the cells that the training file would have had as missing."""
        column = self.column(name)
        if not column.written or (isinstance(cells, range) and not column.missing):
            return []
        markers = marker_set(column)
        if markers.isdisjoint(stripped := list(map(str.strip, map(str, cells)))):
            return []
        return [index for index, cell in enumerate(stripped) if cell in markers]


_UNBOUND = Binding([])


class MatrixBatch(Batch):
    """A two-dimensional NumPy array of numbers, whose columns are read in one step."""

    def __init__(self, matrix: Any, names: list[str] | None = None) -> None:
        super().__init__(matrix, names, matrix.shape)

    def _holding(self, matrix: Any) -> Self:
        return type(self)(matrix, self.names).bound(self.binding)

    def _stored_at(self, position: int) -> Stored:
        return self._data[:, position]

    def take(self, rows: RowIndex) -> Batch:
        return self._holding(self._data[rows])

    def select(self, positions: list[int]) -> Batch:
        if not positions or positions != list(range(positions[0], positions[-1] + 1)):
            return super().select(positions)
        neighbours = self._data[:, positions[0] : positions[-1] + 1]
        return type(self)(neighbours, self._names_at(positions))

    def joined(self, *others: Batch) -> Batch:
        layout = type(self), self.width, self.binding.positions
        if any((type(other), other.width, other.binding.positions) != layout for other in others):
            return super().joined(*others)
        return self._holding(self._concatenated([batch._data for batch in (self, *others)]))

    def snapshot(self) -> Batch:
        return self.joined()

    def _concatenated(self, matrices: list[Any]) -> Any:
        return np.concatenate(matrices)

    def _plain_block(self, names: list[str], as_floats: bool) -> np.ndarray | None:
        if self.binding.has_stand_ins:
            return None
        block, binding = self._data, self.binding
        if not (binding.in_order and len(names) == self.width and names == binding.names):
            block = block[:, [binding.positions[name] for name in names]]
        block = block if isinstance(block, np.ndarray) else block.toarray()
        is_widened = as_floats and block.dtype not in (np.float64, np.float32)
        return block.astype(np.float64) if is_widened else block


class SparseBatch(MatrixBatch):
    """A CSR matrix. Only a term that reads single columns makes a few rows dense at a time."""

    def counts(self) -> "csr_array":
        return self._data

    def stored_cells(self) -> int:
        return self._data.nnz + self.rows

    def _stored_at(self, position: int) -> Stored:
        return self._data[:, [position]].toarray()[:, 0]

    def take(self, rows: RowIndex) -> Batch:
        if not isinstance(rows, slice):
            return super().take(rows)
        # SciPy's own slicing copies the entries.
        start, stop, _ = rows.indices(self.rows)
        bounds = self._data.indptr[start : stop + 1]
        part = type(self._data)((stop - start, self.width))
        part.indptr = bounds - bounds[0]
        part.indices = self._data.indices[bounds[0] : bounds[-1]]
        part.data = self._data.data[bounds[0] : bounds[-1]]
        return self._holding(part)

    def _concatenated(self, matrices: list[Any]) -> Any:
        from scipy.sparse import vstack

        return vstack(matrices, format="csr")


@lru_cache(maxsize=64)
def _places(wanted: tuple[str, ...], names: tuple[str, ...]) -> np.ndarray | None:
    """Where some names stand among others. A service asks the same for every row that it scores."""
    place_of = {name: place for place, name in enumerate(names)}
    places = [place_of.get(name, -1) for name in wanted]
    return None if -1 in places else np.array(places, np.intp)


# Numbers that no model can use


def refuse_bad_numbers(block: np.ndarray, names: list[str], counts: bool = False) -> None:
    """Name the first column that holds infinity, or a negative number where counts belong."""
    is_bad = np.isinf(block) | (block < 0) if counts else np.isinf(block)
    if is_bad.any():
        row, column = np.argwhere(is_bad)[0]
        raise bad_number(names[column], block[row, column])


def bad_number(name: str, value: float) -> TallyError:
    if np.isinf(value):
        return TallyError(
            "infinite-cell",
            "column {name:q} holds infinity.\nUse a finite number, or an empty cell.",
            name=name,
        )
    return TallyError(
        "negative-count",
        "Negative values in data: column {name:q} is read as counts, but holds {value:g}.\n"
        "Fix the cell, or give the column the kind gaussian.",
        name=name,
        value=float(value),
    )
