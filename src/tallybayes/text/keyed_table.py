"""A table of keys by classes that stores only its filled cells, as n-grams by classes need."""

from functools import cached_property
from typing import NamedTuple, Self

import msgspec
import numpy as np

from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.hash_table import factorize
from tallybayes.kernels.tallies import require, require_array
from tallybayes.text.sparse_rows import SparseRows

# A key and a class together fit the 53 bits that a number in a model file holds exactly.
KEY_BITS, _CLASS_BITS = 43, 10


class KeyedRows(NamedTuple):
    """Sparse rows whose feature j has the key `keys[j]`. The keys are sorted and distinct."""

    entries: SparseRows
    keys: np.ndarray

    def uses(self) -> np.ndarray:
        """For each feature, its number of entries."""
        return np.bincount(self.entries.ids, minlength=len(self.keys))

    def with_features(self, keep: np.ndarray) -> "KeyedRows":
        """Only the features that `keep` marks."""
        if keep.all():
            return self
        new_ids = np.where(keep, keep.cumsum() - 1, -1).astype(np.int32)
        entries = self.entries._replace(ids=new_ids.take(self.entries.ids))
        return KeyedRows(entries.where(entries.ids >= 0), self.keys[keep])

    def cells(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sorted codes of the cells that these labelled rows fill, and each entry's cell."""
        codes = (self.keys << _CLASS_BITS).take(self.entries.ids)
        codes |= labels.repeat(np.diff(self.entries.bounds))
        return sorted_keys(codes)


def sorted_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in rising order, and each key's position among them.

    This is `np.unique`, but it sorts each distinct key only once.
    """
    ids, firsts = factorize(keys)
    distinct = keys[firsts]
    order = distinct.argsort()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return distinct[order], ranks.take(ids)


class KeyedTable(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    # For each cell, in rising order: its key times 1024, plus its class.
    codes: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))
    values: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        if self.codes.dtype != np.int64:
            require(((self.codes >= 0) & (self.codes < 2**53)).all(), "a key is out of range")
            self.codes = self.codes.astype(np.int64)

    @classmethod
    def of_rows(cls, rows: KeyedRows, labels: np.ndarray, weights: np.ndarray) -> Self:
        """The weighted sum of the rows of each class."""
        codes, cells = rows.cells(labels)
        return cls(codes, sum_by(cells, rows.entries.weighted(weights), len(codes)))

    @classmethod
    def of_array(cls, keys: np.ndarray, array: np.ndarray) -> Self:
        """From a full array of sorted keys by classes."""
        features, classes = np.divmod(np.flatnonzero(array != 0), array.shape[1])
        return cls(keys[features] << _CLASS_BITS | classes, array[features, classes].astype(float))

    @classmethod
    def _summed(cls, codes: np.ndarray, values: np.ndarray) -> Self:
        # A stable sort is a merge where its input is sorted runs.
        order = np.argsort(codes, kind="stable")
        codes = codes[order]
        firsts = np.flatnonzero(_starts_run(codes))
        return cls(codes[firsts], np.add.reduceat(values[order], firsts))

    def cells_of(self, rows: KeyedRows, labels: np.ndarray) -> np.ndarray:
        """The cell that each entry of these labelled rows is counted in, or one past the last."""
        codes, of_entries = rows.cells(labels)
        cells = self.codes.searchsorted(codes)
        cells[np.append(self.codes, -1)[cells] != codes] = len(self.codes)
        return cells.take(of_entries)

    def joined(self, other: Self) -> Self:
        """The sum of both tables."""
        if not (len(self.codes) and len(other.codes)):
            return self if len(self.codes) else other
        return self._summed(np.r_[self.codes, other.codes], np.r_[self.values, other.values])

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        return self._summed(self.codes - self.classes + into[self.classes], self.values)

    def bounded(self, cells: int) -> tuple[Self, float]:
        """The keys of largest total that fit in this many cells, and the sum of the rest."""
        if len(self.codes) <= cells:
            return self, 0.0
        totals = self.cell_totals()
        return self.where(totals > best_left_out(totals, cells))

    def where(self, keep: np.ndarray) -> tuple[Self, float]:
        """The cells that `keep` marks, and the sum of the rest."""
        return type(self)(self.codes[keep], self.values[keep]), float(self.values[~keep].sum())

    @property
    def cell_keys(self) -> np.ndarray:
        return self.codes >> _CLASS_BITS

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
        """Where each key's cells start, and where the last one's stop."""
        return np.append(np.flatnonzero(_starts_run(self.cell_keys)), len(self.codes))

    @cached_property
    def _keys(self) -> np.ndarray:
        """The distinct keys, and one more that is above any key."""
        return np.append(self.codes[self._starts[:-1]] >> _CLASS_BITS, 1 << KEY_BITS)

    @cached_property
    def _totals(self) -> np.ndarray:
        """The sum of the sizes of each key's cells, and then 0."""
        return np.append(np.add.reduceat(np.abs(self.values), self._starts[:-1]), 0)

    def totals(self, keys: np.ndarray) -> np.ndarray:
        """For each key, the sum of the sizes of its cells. That of an unknown key is 0."""
        positions = self._keys.searchsorted(keys)
        return np.where(self._keys[positions] == keys, self._totals[positions], 0)

    def cell_totals(self) -> np.ndarray:
        """For each cell, the total of its key."""
        return np.repeat(self._totals[:-1], np.diff(self._starts))

    def spans(self, keys: np.ndarray) -> np.ndarray:
        """For each key, the start and the stop of its cells."""
        positions = self._keys.searchsorted(keys)
        spans = np.empty((len(keys), 2), np.uint32)
        spans[:, 0] = self._starts[positions]
        spans[:, 1] = self._starts[positions + (self._keys[positions] == keys)]
        return spans

    def add(self, rows: KeyedRows, scores: np.ndarray) -> None:
        """Add each entry's value times its key's cells to the row's scores."""
        add_spans(rows.entries, self.spans(rows.keys), self.classes, self.values, scores)

    def as_array(self, keys: np.ndarray, classes: int) -> np.ndarray:
        """These keys by classes, in full."""
        count, array = len(keys), np.zeros((len(keys), classes))
        each = SparseRows(np.arange(count + 1), np.arange(count, dtype=np.int32), np.ones(count))
        self.add(KeyedRows(each, keys), array)
        return array


def best_left_out(merits: np.ndarray, room: int) -> float:
    """No more than `room` of the merits are above this."""
    return np.partition(merits, -room - 1)[-room - 1] if len(merits) > room else -np.inf


def sum_by(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """The sum of each group's values, as floats even if there are none."""
    return np.bincount(groups, values, size).astype(float, copy=False)


def _starts_run(ordered: np.ndarray) -> np.ndarray:
    """Marks the first of each run of equal values."""
    differs = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=differs[1:])
    return differs


@kernel
def add_spans(
    rows: SparseRows, spans: np.ndarray, classes: np.ndarray, cells: np.ndarray, scores: np.ndarray
) -> None:
    """`KeyedTable.add`, where feature j has the `cells` from `spans[j, 0]` up to `spans[j, 1]`."""
    bounds, ids, values = rows
    for row in range(len(bounds) - 1):
        for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            feature, value = np.uint32(ids[entry]), values[entry]
            for cell in range(spans[feature, 0], spans[feature, 1]):
                scores[row, classes[cell]] += value * cells[cell]
