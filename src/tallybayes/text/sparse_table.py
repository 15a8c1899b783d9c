"""A table of keys by classes that stores only its filled cells, as phrases by classes needs."""

from functools import cached_property
from typing import NamedTuple, Self

import msgspec
import numpy as np

from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.validation import require, require_array
from tallybayes.text.sparse_rows import SparseRows

# A key and a class together fit the 53 bits that a number in a model file holds exactly.
KEY_BITS, _CLASS_BITS = 43, 10


class KeyedRows(NamedTuple):
    """Rows whose features are positions in `keys`, which are sorted. None stands twice in a row."""

    entries: SparseRows
    keys: np.ndarray


class Keyed(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    # For each cell, in rising order: its key times 1024, plus its class.
    codes: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))
    values: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        if self.codes.dtype != np.int64:
            require(((self.codes >= 0) & (self.codes < 2**53)).all(), "a key is out of range")
            self.codes = self.codes.astype(np.int64)

    @classmethod
    def totalled(
        cls, rows: KeyedRows, at: np.ndarray, classes: np.ndarray, amounts: np.ndarray
    ) -> Self:
        """The sum, for each i, of row `at[i]` times `amounts[i]` in class `classes[i]`."""
        from scipy.sparse import csr_array

        matrix = rows.entries.matrix(len(rows.keys))
        places = (classes.astype(np.int32), at.astype(np.int32))
        shares = csr_array((amounts, places), (classes.max(initial=0) + 1, matrix.shape[0]))
        cells = (shares @ matrix).tocsc()
        keys = np.repeat(rows.keys << _CLASS_BITS, np.diff(cells.indptr))
        return cls(keys | cells.indices, cells.data)

    @classmethod
    def _summed(cls, codes: np.ndarray, values: np.ndarray) -> Self:
        # A stable sort is a merge where its input is sorted runs.
        order = np.argsort(codes, kind="stable")
        codes = codes[order]
        firsts = _firsts(codes)
        return cls(codes[firsts], np.add.reduceat(values[order], firsts))

    def joined(self, other: Self) -> Self:
        if not (len(self.codes) and len(other.codes)):
            return self if len(self.codes) else other
        return self._summed(np.r_[self.codes, other.codes], np.r_[self.values, other.values])

    def regrouped(self, into: np.ndarray) -> Self:
        return self._summed(self.codes - self.classes + into[self.classes], self.values)

    def bounded(self, cells: int) -> tuple[Self, float]:
        """The commonest keys that fit in this many cells, and the sum of the rest.

        The choice never looks at the classes, so a row's label cannot be read from it.
        """
        if len(self.codes) <= cells:
            return self, 0.0
        totals = self.cell_totals()
        kept = totals > np.partition(totals, -cells - 1)[-cells - 1]
        return type(self)(self.codes[kept], self.values[kept]), float(self.values[~kept].sum())

    def check(self, classes: int, signed: bool = False) -> None:
        require_array(self.codes, (self.codes.size,))
        require_array(self.values, self.codes.shape, signed)
        require((np.diff(self.codes) > 0).all(), "keys are out of order")
        require((self.classes < classes).all(), "a cell's class is unknown")

    @cached_property
    def classes(self) -> np.ndarray:
        """The class of each cell."""
        return (self.codes & ((1 << _CLASS_BITS) - 1)).astype(np.uint16)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.append(_firsts(self.codes >> _CLASS_BITS), len(self.codes))

    @cached_property
    def _keys(self) -> np.ndarray:
        """The distinct keys, and one more that is above any key."""
        return np.append(self.codes[self._starts[:-1]] >> _CLASS_BITS, 1 << KEY_BITS)

    def cell_totals(self) -> np.ndarray:
        """For each cell, its key's sum over classes."""
        return np.repeat(np.add.reduceat(self.values, self._starts[:-1]), np.diff(self._starts))

    def at(self, codes: np.ndarray) -> np.ndarray:
        """The values of these cells, with zero for an empty one."""
        if np.array_equal(codes, self.codes):
            return self.values
        places = self.codes.searchsorted(codes)
        return np.append(self.values, 0)[places] * (np.append(self.codes, -1)[places] == codes)

    def spans(self, keys: np.ndarray) -> np.ndarray:
        """For each key, the start and stop of its cells."""
        at = self._keys.searchsorted(keys)
        spans = np.empty((len(keys), 2), np.uint32)
        spans[:, 0], spans[:, 1] = self._starts[at], self._starts[at + (self._keys[at] == keys)]
        return spans

    def add(self, rows: KeyedRows, scores: np.ndarray) -> None:
        """Add each entry's value times its key's line to the row's scores."""
        _add(*rows.entries, self.spans(rows.keys), self.classes, self.values, scores)

    def lines(self, keys: np.ndarray, classes: int) -> np.ndarray:
        """These keys by classes, in full."""
        count, lines = len(keys), np.zeros((len(keys), classes))
        each = SparseRows(np.arange(count + 1), np.arange(count, dtype=np.int32), np.ones(count))
        self.add(KeyedRows(each, keys), lines)
        return lines


def _firsts(ordered: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts."""
    differs = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=differs[1:])
    return np.flatnonzero(differs)


@kernel
def _add(
    bounds: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    spans: np.ndarray,
    classes: np.ndarray,
    table: np.ndarray,
    scores: np.ndarray,
) -> None:
    for row in range(len(bounds) - 1):
        for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            feature, value = np.uint32(ids[at]), values[at]
            for cell in range(spans[feature, 0], spans[feature, 1]):
                scores[row, classes[cell]] += value * table[cell]
