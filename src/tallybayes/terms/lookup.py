"""Terms whose evidence is looked up in tables, and finding a batch's categories in those."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level
from tallybayes.kernels.tallies import ClassCounts, add_cells, dense, is_sparse
from tallybayes.terms.base import Term
from tallybayes.terms.forms import Categories, Form, LookupTable

_MOST_REMEMBERED = 8


class LookupTerm(Term):
    """A term in which each part of a row reads one cell of a table."""

    @cached_property
    def _joined(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tables end to end: cells by classes of evidence and of counts, and their starts."""
        raise NotImplementedError

    def _cells(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        """A few rows at a time: their place, and rows by parts of cells in the parts' tables."""
        raise NotImplementedError

    def _joined_cells(self, batch: Batch) -> np.ndarray:
        return np.concatenate([cells for _, cells in self._cells(batch)]) + self._joined[2]

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        evidence, _, starts = self._joined
        for span, cells in self._cells(batch):
            add_cells(cells, starts, evidence, scores[span])
        return {}

    def split(self, batch: Batch) -> np.ndarray:
        return self._joined[0].take(self._joined_cells(batch), 0)

    @cached_property
    def _rows_in_cells(self) -> np.ndarray:
        return self._joined[1].sum(1)

    def support(self, batch: Batch) -> np.ndarray:
        return self._rows_in_cells.take(self._joined_cells(batch))


class FoundCategories(NamedTuple):
    """The cell in row i and column j has the slot `slots[offsets[j] + codes[i, j]]`.

    The codes are the batch's own, so only its distinct values had to be matched.
    """

    codes: np.ndarray
    offsets: np.ndarray
    slots: np.ndarray

    def slots_of_cells(self) -> np.ndarray:
        """Rows by columns of slots."""
        return self.slots[self.codes + self.offsets]


class CategoryFinder:
    """Numbers the *slots* of some columns, as the rows of one table.

    Each column has a slot for each known value, then one for any other value, then one for an
    empty cell. Column j's slots run from `starts[j]` up to `starts[j + 1]`.
    """

    def __init__(self, columns: list[str], values: Sequence[list[Level]]) -> None:
        self.columns, self.values = columns, values
        self.starts = np.cumsum([0, *(len(known) + 2 for known in values)])
        self.other_slots, self.empty_slots = self.starts[1:] - 2, self.starts[1:] - 1
        self._is_other, is_empty = np.zeros((2, self.starts[-1]), bool)
        self._is_other[self.other_slots] = is_empty[self.empty_slots] = True
        self.holds_value = ~(self._is_other | is_empty)
        self._spans = list(pairwise(self.starts.tolist()))
        self._matchers: dict[tuple[bool, ...], list[Matcher]] = {}
        # An array of small whole numbers has the same values in every batch.
        self._slots_by_range: dict[range, np.ndarray] = {}

    def find(self, batch: Batch) -> FoundCategories:
        codes, values = batch.category_block(self.columns)
        offsets, _ = code_offsets(values)
        shared = values[0]
        if not (isinstance(shared, range) and values.count(shared) == len(values)):
            return FoundCategories(codes, offsets, self._match(batch, values))
        if (slots := self._slots_by_range.get(shared)) is None:
            slots = self._match(batch, values)
            if len(self._slots_by_range) < _MOST_REMEMBERED:
                self._slots_by_range[shared] = slots
        return FoundCategories(codes, offsets, slots)

    def _match(self, batch: Batch, values: list[Sequence[Any]]) -> np.ndarray:
        folds = tuple([batch.binding.columns[name].fold for name in self.columns])
        if (matchers := self._matchers.get(folds)) is None:
            matchers = self._matchers[folds] = list(map(Matcher, self.values, folds))
        slots = []
        for matcher, own, (start, stop) in zip(matchers, values, self._spans, strict=True):
            slots.append(stop - 1)
            for place in matcher.places(own):
                slots.append(stop - 2 if place < 0 else start + place)
        return np.array(slots, np.int32)

    def columns_of(self, slots: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, slots, "right") - 1

    def count_unseen(self, found: FoundCategories) -> dict[str, int]:
        """For each column that has any, the number of cells whose value is not known."""
        is_unseen = self._is_other.take(found.slots)
        if not np.count_nonzero(is_unseen):
            return {}
        has_any = np.flatnonzero(np.add.reduceat(is_unseen, found.offsets - 1))
        cells = is_unseen[found.codes[:, has_any] + found.offsets[has_any]].sum(0)
        return {self.columns[has_any[j]]: int(cells[j]) for j in np.flatnonzero(cells)}


def code_offsets(values: list[Sequence[Any]]) -> tuple[np.ndarray, int]:
    """Where each column's codes start among all of a batch's codes, and how many there are.

    One place is left before each column's, for its empty cells, whose code is -1.
    """
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    ends = (sizes + 1).cumsum()
    return ends - sizes, int(ends[-1])


class CategoryTerm(Term):
    """A term with evidence for each slot of its columns. A subclass has its counts and formula."""

    @cached_property
    def _slot_counts(self) -> ClassCounts:
        """Slots by classes."""
        raise NotImplementedError

    def _evidence_of(self, slots: np.ndarray) -> np.ndarray:
        """These slots by classes, worked out from the counts."""
        raise NotImplementedError

    @cached_property
    def _table(self) -> np.ndarray:
        """The evidence of all the slots."""
        return self._evidence_of(np.arange(self._finder.starts[-1]))

    @cached_property
    def _finder(self) -> CategoryFinder:
        return CategoryFinder(self.columns, list(self.categories().values()))

    def _evidence_at(self, slots: np.ndarray) -> np.ndarray:
        """Sparse counts leave no room for a table of all the evidence."""
        if is_sparse(self._slot_counts):
            return self._evidence_of(slots.ravel()).reshape(*slots.shape, -1)
        return self._table.take(slots, 0)

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        found = self._finder.find(batch)
        if is_sparse(self._slot_counts):
            for slots in found.slots_of_cells().T:
                scores += self._evidence_of(slots)
        else:
            add_cells(found.codes, found.offsets, self._table.take(found.slots, 0), scores)
        return self._finder.count_unseen(found)

    def split(self, batch: Batch) -> np.ndarray:
        return self._evidence_at(self._finder.find(batch).slots_of_cells())

    @cached_property
    def _rows_in_slots(self) -> np.ndarray:
        return self._slot_counts.sum(1)

    def support(self, batch: Batch) -> np.ndarray:
        return self._rows_in_slots[self._finder.find(batch).slots_of_cells()]

    def forms(self) -> list[Form]:
        return [self._table_of(column) for column in range(len(self.columns))]

    def _table_of(self, column: int) -> LookupTable:
        slots = np.arange(*self._finder.starts[column : column + 2])
        axis = Categories.each_apart(self.columns[column], self._finder.values[column])
        return LookupTable([axis], self._evidence_at(slots), dense(self._slot_counts[slots]))
