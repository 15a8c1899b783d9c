"""A batch of rows, whatever holds them, read by column name."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tallybayes.data.schema import Column, ColumnType
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Coded, as_level, code_objects, code_small_numbers
from tallybayes.errors import TallyError, counted, listed, quoted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Columns that must be copied into one array are copied this many cells at a time.
BLOCK_CELLS = 1 << 18
# The name of a sparse matrix that is taken as one column.
COUNTS = "counts"


class Binding:
    """Where a model's columns stand in a batch."""

    def __init__(self, columns: Sequence[Column], positions: Sequence[int] | None = None) -> None:
        self.names = [column.name for column in columns]
        self.columns = dict(zip(self.names, columns, strict=True))
        self.positions = dict(
            zip(self.names, range(len(columns)) if positions is None else positions, strict=True)
        )
        self.in_order = positions is None

    def matched(self, batch: "Batch", needed: list[str], named: bool) -> "Binding":
        """The same columns in another batch: by name where both sides have names."""
        if batch.names == self.names or (needed == [COUNTS] and not named):
            return self
        if batch.names is None or not (named or set(needed) <= set(batch.names)):
            if batch.width != len(self.names):
                raise TallyError(
                    f"the rows have {counted(batch.width, 'column')}, but the model was trained "
                    f"on {len(self.names):,}.\nPass these, in order: {listed(self.names)}."
                )
            return self
        found = Matcher(batch.names, fold=True).find(needed).tolist()
        # A loose match may not take a column that another name matches exactly.
        absent = [
            name
            for name, at in zip(needed, found, strict=True)
            if at < 0 or (batch.names[at] != name and batch.names[at] in self.columns)
        ]
        if absent:
            raise TallyError(
                f"the rows lack {'columns' if absent[1:] else 'the column'} {listed(absent)}, "
                "which the model needs.\nAdd what is absent; empty cells count as unknown."
            )
        return Binding([self.columns[name] for name in needed], found)


class Batch(ABC):
    """Rows in a frame or an array. Terms read them through the public methods alone."""

    data: Any
    # None for an array, whose columns have no names.
    names: list[str] | None
    binding = Binding([])

    def __init__(self, data: Any, names: list[str] | None) -> None:
        self.data = data
        self.names = names
        self.rows, self.width = data.shape

    def bound(self, binding: Binding) -> Self:
        self.binding = binding
        return self

    def take(self, rows: slice | np.ndarray) -> Self:
        """Some of the rows: a slice, or an array of positions."""
        return type(self)(self._take(rows), self.names).bound(self.binding)

    def joined(self, other: Self) -> Self:
        return type(self)(self._join(other.data), self.names).bound(self.binding)

    def numbers(self, names: list[str]) -> np.ndarray:
        """Rows by columns, with NaN for empty cells and days for dates. May be a view."""
        block = self._numeric_block(names)
        if block is None:
            block = np.empty((self.rows, len(names)), order="F")
            for at, name in enumerate(names):
                block[:, at] = self._numbers(self.binding.positions[name], self.column(name))
        return block

    def number_blocks(self, names: list[str]) -> Iterator[tuple[slice, np.ndarray]]:
        """`numbers`, a few rows at a time, so that any copy stays small."""
        step = max(BLOCK_CELLS // len(names), 2000)
        if self.rows <= step or self._is_view(names):
            yield slice(None), self.numbers(names)
            return
        for start in range(0, self.rows, step):
            rows = slice(start, start + step)
            yield rows, self.take(rows).numbers(names)

    def categories(self, name: str) -> Coded:
        codes, levels = self._coded(self.binding.positions[name])
        if marked := self._marked(name, levels):
            codes = np.where(np.isin(codes, marked), -1, codes)
        if isinstance(levels, range) or set(map(type, levels)) <= {str}:
            return Coded(codes, levels)
        # Two objects may be written alike, as a date and its own text are.
        places, levels = code_objects([as_level(level) for level in levels])
        return Coded(codes if len(levels) == len(places) else np.append(places, -1)[codes], levels)

    def category_block(self, names: list[str]) -> tuple[np.ndarray, list[Sequence[Any]]]:
        """`categories` for many columns: rows by columns of codes, and each column's values."""
        block = self._numeric_block(names, exact=True)
        if block is not None and (small := code_small_numbers(block)):
            return small.codes, [small.levels] * len(names)
        codes, levels = np.empty((self.rows, len(names)), np.int32, order="F"), []
        for at, name in enumerate(names):
            codes[:, at], values = self.categories(name)
            levels.append(values)
        return codes, levels

    def texts(self, name: str) -> list[str]:
        """A column's cells as strings; an empty cell is ""."""
        cells = self.cells(name)
        if not set(map(type, cells)) <= {str}:
            cells = ["" if cell is None else str(cell) for cell in cells]
        for at in self._marked(name, cells):
            cells[at] = ""
        return cells

    def _marked(self, name: str, cells: Sequence[Any]) -> list[int]:
        """Where cells stand that the training file would have had as missing."""
        column = self.column(name)
        if not column.written or isinstance(cells, range):
            return []
        markers = set(column.missing_markers())
        if markers.isdisjoint(stripped := list(map(str.strip, map(str, cells)))):
            return []
        return [at for at, cell in enumerate(stripped) if cell in markers]

    def cells(self, name: str) -> list[Any]:
        """A column as Python values, with None for an empty cell."""
        return self._cells(self.binding.positions[name])

    def counts(self) -> "csr_array":
        """All the columns as one sparse matrix."""
        from scipy.sparse import csr_array

        columns = [Column(f"x{at}", "number") for at in range(self.width)]
        whole = type(self)(self.data, self.names).bound(Binding(columns))
        return csr_array(whole.numbers(whole.binding.names))

    def column(self, name: str) -> Column:
        return self.binding.columns[name]

    def coded_at(self, position: int) -> Coded:
        """A column's own values, such as labels, with no model's rules applied."""
        return self._coded(position)

    def numbers_at(self, position: int, name: str) -> np.ndarray:
        return self._numbers(position, Column(name, "number"))

    def stored_cells(self) -> int:
        """The amount of work that the batch stands for."""
        return self.rows * self.width

    def _positions(self, names: list[str]) -> list[int] | None:
        """Where the columns stand; None if they are the whole batch, in order."""
        binding = self.binding
        if binding.in_order and len(names) == self.width and names == binding.names:
            return None
        return [binding.positions[name] for name in names]

    def _is_view(self, names: list[str]) -> bool:
        return False

    @abstractmethod
    def types(self) -> list[ColumnType]:
        """Each column's type, judged from its dtype and, for strings, from its cells."""

    @abstractmethod
    def _take(self, rows: slice | np.ndarray) -> Any: ...

    @abstractmethod
    def _join(self, data: Any) -> Any: ...

    @abstractmethod
    def _numeric_block(self, names: list[str], exact: bool = False) -> np.ndarray | None:
        """The columns in one step, if all hold plain numbers. `exact` keeps integers as such."""

    @abstractmethod
    def _numbers(self, position: int, column: Column) -> np.ndarray: ...

    @abstractmethod
    def _coded(self, position: int) -> Coded: ...

    @abstractmethod
    def _cells(self, position: int) -> list[Any]: ...


def check_names(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        repeated = next(name for at, name in enumerate(names) if name in names[:at])
        raise TallyError(f"two columns are named {quoted(repeated)}.\nRename or drop one.")
    return names
