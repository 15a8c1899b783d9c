"""A batch of rows, whatever holds them, read by column name."""

import datetime as dt
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.schema import (
    NUMERIC_TYPES,
    Column,
    ColumnType,
    marker_set,
    unreadable_cell,
    wrong_cell,
)
from tallybayes.data.spelling import find_column
from tallybayes.data.values import (
    EXCEL_DAY_OF_1970,
    EXCEL_DAYS,
    PLAIN_NUMBER,
    SEQUENCES,
    VECTOR_ITEM,
    WRITTEN_VECTOR,
    Coded,
    Temporal,
    are_strings,
    array_days,
    as_level,
    as_python,
    as_text,
    code_array,
    code_objects,
    code_small_numbers,
    days_of,
    is_number,
    python_values,
    read_numbered_dates,
)
from tallybayes.errors import TallyError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Columns that must be copied into one array are copied this many cells at a time.
BLOCK_CELLS = 1 << 18
_FEWEST_BLOCK_ROWS = 2000
# Up to this many rows, plain Python beats the cost of calling a frame library.
SMALL_BATCH_ROWS = 300
# The name of a sparse matrix that is taken as one column.
COUNTS = "counts"

# By the `kind` of a NumPy or pandas dtype. A duration is a number of days.
TYPE_OF_DTYPE: dict[str, ColumnType] = {
    "i": "number",
    "u": "number",
    "f": "number",
    "m": "number",
    "M": "date",
    "b": "category",
}

# Rows by columns of codes, and each column's values.
CategoryBlock = tuple[np.ndarray, list[Sequence[Any]]]


class Binding:
    """Where a model's columns stand in a batch. Without `positions`, they stand in order."""

    def __init__(self, columns: Sequence[Column], positions: Sequence[int] | None = None) -> None:
        self.names = [column.name for column in columns]
        self.columns = dict(zip(self.names, columns, strict=True))
        self.dates = {column.name for column in columns if column.type == "date"}
        # The columns for which the user named more cells that mean "missing".
        self.marked = {column.name for column in columns if column.missing}
        self.in_order = positions is None
        places = range(len(columns)) if positions is None else positions
        self.positions = dict(zip(self.names, places, strict=True))


class Batch(ABC):
    """Rows in a frame or an array. Terms read them through the public methods alone.

    A subclass says how its container gives up a column. How the cells are then read is decided
    here, once for all containers. What a method returns may be shared, so never write to it.
    """

    binding = Binding([])
    # Several terms read the same columns, so the last block of each sort is kept with its names.
    _last_numbers: tuple[list[str], np.ndarray] | None = None
    _last_categories: tuple[list[str], CategoryBlock] | None = None

    def __init__(self, data: Any, names: list[str] | None) -> None:
        self.data = data
        # None for an array, whose columns have no names.
        self.names = names
        self.rows, self.width = self._shape()
        # By position, columns that are already coded, such as those coded to find their type.
        self.known_codes: dict[int, Coded] = {}
        self._categories: dict[str, Coded] = {}

    def bound(self, binding: Binding) -> Self:
        self.binding = binding
        self._last_numbers = self._last_categories = None
        self._categories = {}
        return self

    def column(self, name: str) -> Column:
        return self.binding.columns[name]

    # Choosing rows and columns

    def take(self, rows: slice | np.ndarray) -> Self:
        """Some of the rows: a slice, or an array of positions."""
        taken = self._holding(self._take(rows))
        for position, (codes, levels) in self.known_codes.items():
            taken.known_codes[position] = Coded(codes[rows], levels)
        return taken

    def copied(self, rows: np.ndarray | None = None) -> Self:
        """Some of the rows, sharing no memory with the table, which may then be freed."""
        return self._holding(self._copy(np.arange(self.rows) if rows is None else rows))

    def snapshot(self) -> Self:
        """All the rows, safe from later changes to the table."""
        return self._holding(self._snapshot())

    def joined(self, *others: Self) -> Self:
        """These rows, and then those of the other batches."""
        return self._holding(self._join([batch.data for batch in (self, *others)]))

    def select(self, positions: list[int]) -> "Batch":
        """Some of the columns, as a batch that is not yet bound."""
        names = self.names and [self.names[position] for position in positions]
        return type(self)(self._select(positions), names)

    def position_of(self, key: object) -> int:
        """Where the column that a user named stands."""
        names = self.names or []
        return names.index(find_column(str(key), names))

    # Reading a model's columns

    def numbers(self, names: list[str]) -> np.ndarray:
        """Rows by columns, with NaN for empty cells, and days for dates and times."""
        if self._last_numbers:
            last_names, last_block = self._last_numbers
            if last_names == names:
                return last_block
            place_of = dict(zip(last_names, range(len(last_names)), strict=True))
            if all(map(place_of.__contains__, names)):
                return last_block.T.take([place_of[name] for name in names], 0).T
        block = self._numeric_block(names)
        if block is None:
            block = np.empty((self.rows, len(names)), order="F")
            for index, name in enumerate(names):
                block[:, index] = self._numbers(self.binding.positions[name], self.column(name))
        if self.binding.dates:
            block = self._with_numbered_dates(block, names)
        if self.binding.marked:
            block = self._without_marked(block, names)
        if block.size <= BLOCK_CELLS:
            self._last_numbers = list(names), block
        return block

    def _with_numbered_dates(self, block: np.ndarray, names: list[str]) -> np.ndarray:
        """A frame may hold a date as a number such as 20240305, just as a file may."""
        dates = [index for index, name in enumerate(names) if name in self.binding.dates]
        if not (dates and (np.abs(block[:, dates]) >= min(EXCEL_DAYS)).any()):
            return block
        block = block.astype(np.float64)  # a copy, since the block may be the user's own
        for index in dates:
            name, days = names[index], block[:, index]
            if self.column(name).written and self._holds_numbers(self.binding.positions[name]):
                days[(days >= min(EXCEL_DAYS)) & (days < max(EXCEL_DAYS))] -= EXCEL_DAY_OF_1970
            block[:, index] = read_numbered_dates(days)
        return block

    def _without_marked(self, block: np.ndarray, names: list[str]) -> np.ndarray:
        """NaN for the values, such as -9, that training was told are missing."""
        sharing: dict[tuple[float, ...], list[int]] = {}
        for index, name in enumerate(names):
            column = self.column(name)
            values = marked_values(column)
            if column.type != "number" and self._holds_numbers(self.binding.positions[name]):
                values += tuple(map(float, filter(PLAIN_NUMBER.fullmatch, column.missing)))
            sharing.setdefault(values, []).append(index)
        is_marked = np.zeros_like(block, bool)
        for values, indexes in sharing.items():
            is_marked[:, indexes] = np.isin(block[:, indexes], np.array(values, block.dtype))
        return np.where(is_marked, np.nan, block) if is_marked.any() else block

    def _holds_numbers(self, position: int) -> bool:
        stored = self.stored_type(position)
        return stored == "number" if stored else any(map(is_number, self.coded_at(position).levels))

    def vectors(self, name: str) -> np.ndarray:
        """Rows by the column's length, as float64. A cell that lacks any number is all NaN."""
        vectors = self._vectors(self.binding.positions[name], self.column(name))
        if (is_finite := np.isfinite(vectors).all(1, keepdims=True)).all():
            return vectors
        if np.isinf(vectors).any():
            raise bad_number(name, np.inf)
        return np.where(is_finite, vectors, np.nan)

    def number_blocks(self, names: list[str]) -> Iterator[tuple[slice, np.ndarray]]:
        """`numbers`, a few rows at a time, so that any copy stays small."""
        step = max(BLOCK_CELLS // len(names), _FEWEST_BLOCK_ROWS)
        if self.rows <= step or self._is_view(names):
            yield slice(None), self.numbers(names)
            return
        for start in range(0, self.rows, step):
            rows = slice(start, start + step)
            yield rows, self.take(rows).numbers(names)

    def categories(self, name: str) -> Coded:
        """A column's codes, and its values as a model file can hold them."""
        if name not in self._categories:
            self._categories[name] = self._read_categories(name)
        return self._categories[name]

    def _read_categories(self, name: str) -> Coded:
        codes, levels = self.coded_at(self.binding.positions[name])
        if markers := self._find_markers(name, levels):
            codes = np.where(np.isin(codes, markers), -1, codes)
        if isinstance(levels, range) or are_strings(levels):
            return Coded(codes, levels)
        # Two objects may be written alike, as a date and its own text are.
        new_codes, levels = code_objects([as_level(level) for level in levels])
        if len(levels) < len(new_codes):
            codes = np.append(new_codes, -1)[codes]
        return Coded(codes, levels)

    def category_order(self, name: str) -> list[Any] | None:
        """The column's values from lowest to highest, if its dtype declares an order."""
        order = self._order(self.binding.positions[name])
        return None if order is None else list(map(as_level, order))

    def category_block(self, names: list[str]) -> CategoryBlock:
        """`categories` for many columns."""
        if (last := self._last_categories) and last[0] == names:
            return last[1]
        is_coded = bool(self.known_codes) and any(
            self.binding.positions[name] in self.known_codes for name in names
        )
        numbers = None if is_coded or self.binding.marked else self._numeric_block(names, True)
        if numbers is not None and (small := code_small_numbers(numbers)):
            return small.codes, [small.levels] * len(names)
        codes = np.zeros((self.rows, len(names)), np.int32, order="F")
        levels: list[Sequence[Any]] = []
        is_one_row = self.rows == 1 and not is_coded
        for index, name in enumerate(names):
            # A service scores one row at a time, and one plain string needs no coding.
            cell = self._first_cell(self.binding.positions[name]) if is_one_row else None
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
        return self.cells_at(self.binding.positions[name])

    def counts(self) -> "csr_array":
        """All the columns as one sparse matrix."""
        from scipy.sparse import csr_array

        columns = [Column(f"x{position}", "number") for position in range(self.width)]
        whole = self._holding(self.data).bound(Binding(columns))
        return csr_array(whole.numbers(whole.binding.names))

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

    # Reading by position, with no model's rules

    def coded_at(self, position: int) -> Coded:
        return self.known_codes.get(position) or self._coded(position)

    def numbers_at(self, position: int, name: str) -> np.ndarray:
        return self._numbers(position, Column(name, "number"))

    def cells_at(self, position: int) -> list[Any]:
        return python_values(self._values(position))

    def stored_bytes(self) -> int:
        return self.data.estimated_size()

    def stored_cells(self) -> int:
        """The amount of work that the batch stands for."""
        return self.rows * self.width

    # What each container supplies, or may do faster

    @abstractmethod
    def stored_type(self, position: int) -> ColumnType | None:
        """The type that a column's dtype gives it; None if its cells must be looked at."""

    @abstractmethod
    def _values(self, position: int) -> np.ndarray: ...

    @abstractmethod
    def _take(self, rows: slice | np.ndarray) -> Any: ...

    @abstractmethod
    def _select(self, positions: list[int]) -> Any: ...

    @abstractmethod
    def _join(self, tables: list[Any]) -> Any: ...

    def _shape(self) -> tuple[int, int]:
        return self.data.shape

    def _copy(self, rows: np.ndarray) -> Any:
        return self._take(rows)

    def _snapshot(self) -> Any:
        return self._copy(np.arange(self.rows))

    def _first_cell(self, position: int) -> object:
        return self.cells_at(position)[0]

    def _coded(self, position: int) -> Coded:
        return code_array(self._values(position))

    def _numbers(self, position: int, column: Column) -> np.ndarray:
        numbers = typed_numbers(self._values(position))
        return self._numbers_from_codes(position, column) if numbers is None else numbers

    def _numbers_from_codes(self, position: int, column: Column) -> np.ndarray:
        """Each distinct value is read once."""
        codes, levels = self.coded_at(position)
        return np.append(object_numbers(levels, column), np.nan)[codes]

    def _order(self, position: int) -> list[Any] | None:
        return None

    def _vectors(self, position: int, column: Column) -> np.ndarray:
        return object_vectors(self.cells_at(position), column)

    def _numeric_block(self, names: list[str], exact: bool = False) -> np.ndarray | None:
        """The columns in one step, if all hold plain numbers. `exact` keeps integers as such."""
        return None

    def _is_view(self, names: list[str]) -> bool:
        """Whether `numbers` copies nothing."""
        return False

    def _positions(self, names: list[str]) -> list[int] | None:
        """Where the columns stand; None if they are the whole batch, in order."""
        binding = self.binding
        if binding.in_order and len(names) == self.width and names == binding.names:
            return None
        return [binding.positions[name] for name in names]

    def _holding(self, data: Any) -> Self:
        return type(self)(data, self.names).bound(self.binding)


# A column of any values as floats: numbers as they are, and dates and times in days

# The forms in which programs write values. These are read without starting polars.
_PLAIN_DATE = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?)?"
)
_PLAIN_TIME = re.compile(r"[0-9]{2}:[0-9]{2}(?::[0-9]{2})?")


def as_floats(block: np.ndarray) -> np.ndarray:
    """Numbers in one of the two widths that the kernels take."""
    return block if block.dtype in (np.float64, np.float32) else block.astype(np.float64)


def typed_numbers(values: np.ndarray) -> np.ndarray | None:
    """A column as floats, if its dtype is one of numbers, booleans, dates or durations."""
    if values.dtype.kind in "iufb":
        return values.astype(np.float64, copy=False)
    return array_days(values) if values.dtype.kind in "mM" else None


def object_numbers(values: Sequence[Any], column: Column) -> np.ndarray:
    """Python values, none of them empty, as floats. Others are read from their text."""
    if are_strings(values):
        return _written_numbers(values, column)
    numbers, written = np.empty(len(values)), {}
    for index, value in enumerate(map(as_python, values)):
        if isinstance(value, str):
            written[index] = value
        elif isinstance(value, Temporal):
            numbers[index] = days_of(value)
        elif isinstance(value, bool) or is_number(value):
            numbers[index] = float(value)
        elif isinstance(value, (*SEQUENCES, dict, complex)):
            raise unreadable_cell(wrong_cell(value, column))
        else:
            written[index] = str(value)
    if written:
        numbers[list(written)] = _written_numbers(list(written.values()), column)
    return numbers


def _written_numbers(cells: Sequence[str], column: Column) -> np.ndarray:
    markers = marker_set(column, placeholders=True)
    is_filled = [cell.strip() not in markers for cell in cells]
    plain = plain_values(list(compress(cells, is_filled)), column)
    if plain is not None:
        numbers = np.full(len(cells), np.nan)
        numbers[np.array(is_filled, bool)] = plain
        return numbers

    import polars as pl

    from tallybayes.data.parsing import series_numbers

    return series_numbers(pl.Series(encodable(cells), dtype=pl.String), column)


def plain_values(cells: Sequence[str], column: Column) -> Sequence[float] | np.ndarray | None:
    """The cells as floats, if every one is in the plain form of the column's type."""
    with suppress(ValueError):  # The 30th of February has the form of a date.
        if column.type == "date" and all(map(_PLAIN_DATE.fullmatch, cells)):
            return array_days(np.array(cells, "M8[us]"))
        if column.type == "time" and all(map(_PLAIN_TIME.fullmatch, cells)):
            return [days_of(dt.time.fromisoformat(cell)) for cell in cells]
    has_point = column.type == "number" and column.decimal == "."
    if has_point and all(map(PLAIN_NUMBER.fullmatch, cells)):
        return list(map(float, cells))
    return None


def encodable(cells: Sequence[str]) -> list[str]:
    """The cells with any half of a surrogate pair escaped, since polars cannot hold one."""
    return [cell.encode(errors="backslashreplace").decode() for cell in cells]


@lru_cache(maxsize=1024)
def marked_values(column: Column) -> tuple[float, ...]:
    """The numbers, or days, that the user declared missing. They are so however they are stored.

    >>> marked_values(Column("x", "number", missing=("-9", "unknown")))
    (-9.0,)
    """
    unmarked, values = replace(column, missing=()), list[float]()
    for marker in column.missing:
        if re.search("[0-9]|^[-+]?[iI]nf", marker):
            with suppress(TallyError):  # -9 is no date, for one.
                values += _written_numbers([marker], unmarked).tolist()
    if column.type == "number":  # -99.9 is another number once it has been a float32.
        values += [float(np.float32(value)) for value in values if value % 1]
    return tuple(dict.fromkeys(values))


def object_vectors(cells: Sequence[Any], column: Column) -> np.ndarray:
    """Lists, arrays or their text as rows of floats. An empty cell or list is all NaN."""
    vectors, markers = np.full((len(cells), column.length), np.nan), marker_set(column, True)
    for row, cell in enumerate(cells):
        if cell is None or (isinstance(cell, str) and cell.strip() in markers):
            continue
        items = cell
        if isinstance(cell, str) and re.fullmatch(WRITTEN_VECTOR, cell):
            items = re.findall(VECTOR_ITEM, cell.replace("null", "nan").replace("None", "nan"))
        try:
            vector = np.asarray(items, np.float64)
        except (TypeError, ValueError):
            raise unreadable_cell(wrong_cell(cell, column)) from None
        if vector.shape == (column.length,):
            vectors[row] = vector
        elif vector.shape != (0,):
            raise TallyError(
                "wrong-length",
                "column {name:q} holds lists of {length:,} numbers, but one cell has {found:,}.\n"
                "Make every list equally long, or leave the cell empty.",
                name=column.name,
                length=column.length,
                found=vector.size,
            )
    return vectors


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
