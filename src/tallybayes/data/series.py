"""One column of cells, as NumPy or pandas holds it, or as codes. See also `polars_series`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tallybayes.data.parsing import complaint, read_cells, unreadable_cell, vector_items
from tallybayes.data.schema import NUMERIC_TYPES, Column, ColumnType, marker_set
from tallybayes.data.values import (
    PYTHON_NUMBERS,
    SEQUENCES,
    Coded,
    Temporal,
    are_strings,
    array_days,
    as_python,
    code_array,
    code_objects,
    days_of,
    is_number,
    join_coded,
    python_values,
    without_missing,
)
from tallybayes.errors import TallyError

# Up to this many rows, plain Python beats the cost of calling a frame library.
SMALL_BATCH_ROWS = 300
# A few rows keep up to this many values that none of them has. Dropping those costs more.
_UNUSED_LEVELS = 64

# By the `kind` of a NumPy or pandas dtype. A duration is a number of days.
TYPE_OF_DTYPE: dict[str, ColumnType] = {
    "i": "number",
    "u": "number",
    "f": "number",
    "m": "number",
    "M": "date",
    "b": "category",
}

# A slice of the rows, or an array of their positions.
RowIndex = slice | np.ndarray


class Series:
    """Cells in a NumPy array. A subclass holds another library's column."""

    def __init__(self, data: Any) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, rows: RowIndex) -> Self:
        return self._holding(self.data[rows])

    def _holding(self, data: Any) -> Self:
        return type(self)(data)

    @property
    def type(self) -> ColumnType | None:
        """The type that the dtype gives the column; None if its cells must be looked at."""
        return TYPE_OF_DTYPE.get(self.data.dtype.kind) if self.data.ndim == 1 else None

    def copy(self) -> Self:
        return self._holding(self.data.copy())

    def array(self) -> np.ndarray:
        """NumPy's own numbers, dates or durations where they can hold the cells; else objects."""
        return self.data

    def cells(self) -> list[Any]:
        """Python values, with None for an empty cell."""
        return python_values(self.array())

    def first_cell(self) -> object:
        return self.array()[0]

    def coded(self) -> Coded:
        return code_array(self.data) if self.data.ndim == 1 else code_objects(self.cells())

    def holds_numbers(self) -> bool:
        return self.type == "number" if self.type else any(map(is_number, self.cells()))

    @property
    def nbytes(self) -> int:
        return self.data.nbytes

    def order(self) -> Sequence[Any] | None:
        """The values from lowest to highest, if the dtype declares an order."""
        return None

    def numbers(self, column: Column) -> np.ndarray:
        """Numbers of any width, with NaN for empty cells, and days for dates and times."""
        if self.type in NUMERIC_TYPES and (array := self.array()).dtype.kind != "O":
            return array_days(array) if array.dtype.kind in "mM" else array
        are_objects = type(self.data) is np.ndarray and self.data.dtype.kind == "O"
        if are_objects and set(map(type, self.data.tolist())) <= PYTHON_NUMBERS:
            return self.data.astype(np.float64)
        codes, levels = self.coded()  # so that each distinct value is read once
        return np.append(_object_numbers(levels, column), np.nan)[codes]

    def vectors(self, column: Column) -> np.ndarray:
        """Lists, arrays or their text as rows of floats. An empty cell or list is all NaN."""
        array = self.array()
        if array.shape[1:] == (column.length,) and array.dtype.kind in "iuf":
            return array.astype(np.float64, copy=False)
        vectors, markers = np.full((len(array), column.length), np.nan), marker_set(column, True)
        for row, cell in enumerate(python_values(array)):
            if not (cell is None or (isinstance(cell, str) and cell.strip() in markers)):
                vectors[row] = _vector(cell, column, row)
        return vectors


class TextSeries(Series):
    """A plain list of strings, or of lists of tokens."""

    type = "text"


@dataclass
class CodedSeries(Series):
    """Cells that were coded, so that no part of them need be hashed again."""

    data: np.ndarray
    levels: Sequence[Any]
    type: ColumnType | None = None
    ordered: Sequence[Any] | None = None

    def _holding(self, data: Any) -> Self:
        return replace(self, data=data)

    def array(self) -> np.ndarray:
        codes, levels = self.coded()
        return np.fromiter([*levels, None], object)[codes]

    def coded(self) -> Coded:
        codes, levels = self.data, self.levels
        if len(levels) > max(len(codes), _UNUSED_LEVELS):
            # With a -1 added, the empty cell is always the first of the codes in use.
            used, places = np.unique(np.append(codes, -1), return_inverse=True)
            codes, levels = places[:-1] - 1, [levels[code] for code in used[1:].tolist()]
        return Coded(codes.astype(np.int32, copy=False), levels)

    def order(self) -> Sequence[Any] | None:
        return self.ordered


class PandasSeries(Series):
    """The array behind a pandas column: an extension array, or NumPy's objects."""

    @property
    def type(self) -> ColumnType | None:
        return "category" if hasattr(self.data, "categories") else super().type

    def array(self) -> np.ndarray:
        kind = self.data.dtype.kind
        if kind in "iuf":
            return self.data.to_numpy(np.float64, na_value=np.nan)
        # With a time zone, this is the time in UTC.
        is_temporal = hasattr(self.data, "asi8") and kind in "mM"
        return np.asarray(self.data, f"{kind}8[us]" if is_temporal else object)

    def cells(self) -> list[Any]:
        return without_missing(np.asarray(self.data, object).tolist())

    def first_cell(self) -> object:
        array, index = self.data, 0
        if hasattr(array, "categories") and (code := array.codes[0]) >= 0:
            array, index = array.categories.array, int(code)
        arrow = arrow_strings(array)
        return array[index] if arrow is None else arrow[index].as_py()

    def coded(self) -> Coded:
        array = self.data
        if hasattr(array, "categories") and len(array.categories) <= len(array):
            return Coded(array.codes.astype(np.int32), array.categories.tolist())
        if len(array) > SMALL_BATCH_ROWS:
            with suppress(TypeError, NotImplementedError):  # Lists cannot be hashed.
                codes, levels = sys.modules["pandas"].factorize(array)
                return Coded(codes.astype(np.int32), np.asarray(levels, object).tolist())
        return code_objects(self.cells())

    def order(self) -> Sequence[Any] | None:
        return self.data.categories.tolist() if getattr(self.data, "ordered", False) else None


def arrow_strings(array: Any) -> Any:
    """The Arrow array behind pandas' strings, which gives up a few cells far sooner; else None."""
    return array.__arrow_array__() if type(array).__name__ == "ArrowStringArray" else None


# A batch holds NumPy's arrays bare, since a wide table has thousands to cut and to copy.
Stored = np.ndarray | Series


def as_series(stored: Stored) -> Series:
    return stored if isinstance(stored, Series) else Series(stored)


def joined(stored: Sequence[Any], column: Column) -> Stored:
    """The pieces' cells in one new NumPy array, or as codes if they are categories."""
    dtypes = {piece.dtype if type(piece) is np.ndarray else object for piece in stored}
    if len(dtypes) == 1 and np.dtype(dtypes.pop()).kind in TYPE_OF_DTYPE:
        return np.concatenate(stored)
    pieces = list(map(as_series, stored))
    if column.type == "category":
        codes, levels = join_coded([piece.coded() for piece in pieces])
        narrow = codes.astype(np.min_scalar_type(-1 - len(levels)))
        return CodedSeries(narrow, levels, "category", pieces[0].order())
    arrays = [piece.array() for piece in pieces]
    if len({"f" if array.dtype.kind in "iu" else array.dtype.kind for array in arrays}) > 1:
        arrays = [np.fromiter(piece.cells(), object) for piece in pieces]
    return np.concatenate(arrays)


def _object_numbers(values: Sequence[Any], column: Column) -> np.ndarray:
    """Python values, none of them empty, as floats. Others are read from their text."""
    if are_strings(values):
        return read_cells(values, column)
    numbers, written = np.empty(len(values)), {}
    for index, value in enumerate(map(as_python, values)):
        if isinstance(value, Temporal):
            numbers[index] = days_of(value)
        elif isinstance(value, bool) or is_number(value):
            numbers[index] = float(value)
        elif isinstance(value, (*SEQUENCES, dict, complex)):
            raise unreadable_cell(value, column)
        else:
            written[index] = str(value)
    if written:
        numbers[list(written)] = read_cells(list(written.values()), column)
    return numbers


def _vector(cell: Any, column: Column, row: int) -> np.ndarray | float:
    with suppress(TypeError, ValueError):
        vector = np.asarray(vector_items(cell) if isinstance(cell, str) else cell, np.float64)
        if vector.shape in ((column.length,), (0,)):
            return vector if vector.size else np.nan
    raise TallyError(
        "bad-vector",
        "{complaint}\nMake every list equally long, or leave the cell empty.",
        complaint=complaint(cell, column),
        row=row,
    )
