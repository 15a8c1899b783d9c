"""Counts of values by classes, where there may be too many of both to give each pair a number."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from tallybayes.kernels.tallies import require, require_array

# A table is sparse if it has this many classes and cells. Fewer are quicker in full.
_MANY_CLASSES, _MANY_CELLS = 32, 4_000_000


class SparseCounts(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    """Holds only the pairs that occur. It has the few methods of an array that tallies need."""

    shape: tuple[int, int]
    # In rising order, each pair's place in the full table, and its count.
    cells: np.ndarray
    counts: np.ndarray

    @classmethod
    def summed(
        cls, shape: tuple[int, int], rows: np.ndarray, classes: np.ndarray, counts: np.ndarray
    ) -> "SparseCounts":
        cells, pairs = np.unique(rows.astype(np.int64) * shape[1] + classes, return_inverse=True)
        return cls(shape, cells, np.bincount(pairs, counts, len(cells)).astype(float))

    @classmethod
    def of(cls, table: "ClassCounts") -> "SparseCounts":
        if isinstance(table, SparseCounts):
            return table
        cells = np.flatnonzero(table)
        return cls((len(table), table.shape[1]), cells, table.ravel()[cells])

    @cached_property
    def rows(self) -> np.ndarray:
        return self.cells.astype(np.int64) // self.shape[1]

    @cached_property
    def classes(self) -> np.ndarray:
        return self.cells.astype(np.int64) % self.shape[1]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.searchsorted(self.rows, np.arange(len(self) + 1))

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> "SparseCounts":
        is_positions = isinstance(rows, np.ndarray) and rows.dtype != bool
        chosen = np.asarray(rows if is_positions else np.arange(len(self))[rows])
        stops = self._starts[chosen + 1]
        sizes = stops - self._starts[chosen]
        pairs = np.arange(sizes.sum()) + np.repeat(stops - sizes.cumsum(), sizes)
        cells = np.arange(len(chosen)).repeat(sizes) * self.shape[1] + self.classes[pairs]
        return SparseCounts((len(chosen), self.shape[1]), cells, self.counts[pairs])

    def sum(self, axis: int) -> np.ndarray:
        kept = self.rows if axis else self.classes
        return np.bincount(kept, self.counts, self.shape[1 - axis]).astype(float)

    def regrouped(self, into: np.ndarray, classes: int) -> "SparseCounts":
        return self.summed((len(self), classes), self.rows, into[self.classes], self.counts)

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        table = np.zeros(self.shape)
        table[self.rows, self.classes] = self.counts
        return table

    def check(self, shape: tuple[int, int]) -> None:
        require(self.shape == shape, f"a table has the shape {self.shape}, not {shape}")
        require_array(self.cells, (self.counts.size,))
        require_array(self.counts, self.cells.shape)
        steps = np.diff(self.cells.astype(np.int64), append=self.size)
        require((steps > 0).all(), "a table's cells are out of order")


if TYPE_CHECKING:
    ClassCounts = np.ndarray | SparseCounts
else:
    ClassCounts = object  # msgspec cannot choose between these, so the file's own reader does.


def should_be_sparse(values: int, classes: int) -> bool:
    return classes >= _MANY_CLASSES and values * classes > _MANY_CELLS


def summed_rows(tables: Sequence[ClassCounts], into: np.ndarray, size: int) -> SparseCounts:
    """The tables end to end, with row i added to row `into[i]` of a table of this size."""
    starts = np.cumsum([0, *map(len, tables[:-1])]).tolist()
    pairs = [
        (into[start + table.rows], table.classes, table.counts)
        for start, table in zip(starts, map(SparseCounts.of, tables), strict=True)
    ]
    columns = map(np.concatenate, zip(*pairs, strict=True))
    return SparseCounts.summed((size, tables[0].shape[1]), *columns)


def is_sparse(*tables: ClassCounts) -> bool:
    return SparseCounts in map(type, tables)


def two_largest(table: ClassCounts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: its largest count, its second largest, and the class of the largest."""
    if not isinstance(table, SparseCounts):
        ordered = np.sort(table, axis=1)
        second = ordered[:, -2] if table.shape[1] > 1 else np.zeros(len(table))
        return ordered[:, -1], second, table.argmax(1)
    order = np.lexsort((-table.counts, table.rows))
    rows = table.rows[order]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    largest, best = np.zeros((2, len(table))), np.zeros(len(table), np.int64)
    largest[ranks[ranks < 2], rows[ranks < 2]] = table.counts[order[ranks < 2]]
    best[rows[ranks == 0]] = table.classes[order[ranks == 0]]
    return largest[0], largest[1], best
