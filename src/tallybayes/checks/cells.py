"""A table's cells as plain numbers, so that rows can be compared whatever their columns hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from zlib import crc32

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.hashing import GOLDEN_RATIO, cell_keys, mixed
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.values import Coded

# A float holds this many bits of a hash exactly.
_FLOAT_BITS = 53
# So many rows are worked on at a time, which keeps them in the processor's cache.
_BLOCK_ROWS = 8192


def copy_numbers(keys: np.ndarray, *tie_breakers: np.ndarray) -> np.ndarray:
    """Counts off equal keys from 0, in the order of the `tie_breakers` if there are any."""
    _, sets, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(sizes[sets] > 1)
    order = repeated[np.lexsort([values[repeated] for values in (*tie_breakers, sets)])]
    numbers = np.zeros(len(keys), np.int64)
    numbers[order] = np.arange(len(order)) - np.searchsorted(sets[order], sets[order])
    return numbers


def value_keys(coded: Coded) -> np.ndarray:
    """A hash of each row's value, for a column with few values such as the labels."""
    hashes = [crc32(str(level).encode(errors="replace")) for level in coded.levels]
    return np.array([*hashes, 0], np.uint64)[coded.codes]


@dataclass
class Cells:
    """One array of floats for each column: a number itself, or a hash of any other value."""

    names: list[str]
    values: list[np.ndarray]
    # True for numbers and dates, where near values are alike. An empty one is not finite.
    is_ordered: list[bool]

    @classmethod
    def of(cls, batch: Batch, columns: Sequence[Column]) -> "Cells":
        if not columns:
            return cls([""], [np.zeros(batch.rows)], [False])
        numeric = [column.name for column in columns if column.type in NUMERIC_TYPES]
        numbers = dict(zip(numeric, batch.numbers(numeric).T, strict=True)) if numeric else {}
        # Sorted, so that the order of the columns changes no key.
        columns = sorted(columns, key=lambda column: column.name)
        values = [
            numbers[column.name] if column.name in numbers else _hashed(batch, column)
            for column in columns
        ]
        names = [column.name for column in columns]
        return cls(names, values, [name in numbers for name in names])

    @property
    def rows(self) -> int:
        return len(self.values[0])

    def take(self, rows: np.ndarray) -> "Cells":
        """Some rows, in which empty cells equal each other."""
        values = [_comparable(column[rows]) for column in self.values]
        return Cells(self.names, values, self.is_ordered)

    def select(self, keep: Sequence[bool]) -> "Cells":
        """The columns that `keep` marks."""
        names, values = list(compress(self.names, keep)), list(compress(self.values, keep))
        return Cells(names, values, list(compress(self.is_ordered, keep)))

    def rounded(self) -> "Cells":
        """With numbers as a 32-bit float holds them, which is how copies often come back."""
        with np.errstate(over="ignore"):
            values = [
                column.astype(np.float32).astype(np.float64) if is_ordered else column
                for column, is_ordered in zip(self.values, self.is_ordered, strict=True)
            ]
        return Cells(self.names, values, self.is_ordered)

    def row_keys(self) -> np.ndarray:
        """A hash of each row, which is equal only for equal rows."""
        keys = np.zeros(self.rows, np.uint64)
        for start in range(0, self.rows, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block = keys[rows]
            for values in self.values:
                block ^= _comparable(values[rows]).view(np.uint64)
                # A round float has only high bits, which the product alone would push out.
                block ^= block >> np.uint64(32)
                block *= GOLDEN_RATIO
        return mixed(keys)


def _comparable(numbers: np.ndarray) -> np.ndarray:
    """With one pattern of bits for each value: 0.0 for -0.0, and infinity for NaN."""
    values = np.add(numbers, 0.0, dtype=np.float64)
    return np.fmin(values, np.inf, out=values)


def _hashed(batch: Batch, column: Column) -> np.ndarray:
    return (cell_keys(batch, column) >> np.uint64(64 - _FLOAT_BITS)).astype(np.float64)
