"""Finds a batch's categories among those that a term knows, and scores them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level
from tallybayes.kernels.tallies import ClassCounts, add_cells, count_cells, dense, is_sparse, padded
from tallybayes.terms.base import Term
from tallybayes.terms.forms import Categories, Form, LookupTable

_MOST_REMEMBERED = 8
_PLACE_OF_EMPTY = np.array([-1], np.int32)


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
        self.holds_value = np.ones(self.starts[-1], bool)
        self.holds_value[self.other_slots] = self.holds_value[self.empty_slots] = False
        self._is_other = np.zeros(self.starts[-1], bool)
        self._is_other[self.other_slots] = True
        self._matchers: dict[tuple[int, bool], Matcher] = {}
        # An array of small whole numbers has the same values in every batch.
        self._slots_by_range: dict[range, np.ndarray] = {}

    def find(self, batch: Batch) -> FoundCategories:
        codes, values = batch.category_block(self.columns)
        shared = values[0]
        if not (isinstance(shared, range) and values.count(shared) == len(values)):
            if len(codes) == 1:
                return self._find_one_row(batch, codes[0].tolist(), values)
            offsets, _ = code_offsets(values)
            return FoundCategories(codes, offsets, self._match(batch, values, offsets))
        offsets, _ = code_offsets(values)
        slots = self._slots_by_range.get(shared)
        if slots is None:
            slots = self._match(batch, values, offsets)
            if len(self._slots_by_range) < _MOST_REMEMBERED:
                self._slots_by_range[shared] = slots
        return FoundCategories(codes, offsets, slots)

    def _find_one_row(
        self, batch: Batch, codes: list[int], values: list[Sequence[Any]]
    ) -> FoundCategories:
        """A service scores one row at a time, for which arrays cost more than they save."""
        slots, starts = [], self.starts.tolist()
        for index, code in enumerate(codes):
            empty = slot = starts[index + 1] - 1
            if code >= 0:
                place = self._matcher(batch, index).find([values[index][code]]).item()
                slot = empty - 1 if place < 0 else starts[index] + place
            slots += [empty, slot]
        own_codes = np.array([[min(code, 0) for code in codes]], np.int32)
        return FoundCategories(own_codes, np.arange(1, len(slots), 2), np.array(slots, np.int32))

    def _matcher(self, batch: Batch, index: int) -> Matcher:
        key = index, batch.column(self.columns[index]).fold
        if key not in self._matchers:
            self._matchers[key] = Matcher(self.values[index], fold=key[1])
        return self._matchers[key]

    def _match(self, batch: Batch, values: list[Sequence[Any]], offsets: np.ndarray) -> np.ndarray:
        found = []
        for index, own_values in enumerate(values):
            found += [_PLACE_OF_EMPTY, self._matcher(batch, index).find(own_values)]
        places = np.concatenate(found)
        column = np.arange(len(values)).repeat([len(own) + 1 for own in values])
        slots = np.where(places < 0, self.other_slots[column], self.starts[column] + places)
        slots[offsets - 1] = self.empty_slots
        return slots.astype(np.int32)

    def count_unseen(self, found: FoundCategories) -> dict[str, int]:
        """For each column that has any, the number of cells whose value is not known."""
        is_unseen = self._is_other.take(found.slots)
        if not np.count_nonzero(is_unseen):
            return {}
        rows = len(found.codes)
        one_class = np.zeros(rows, np.int32)
        cells = count_cells(
            found.codes, found.offsets, len(found.slots), one_class, np.ones(rows), 1
        )
        unseen = np.add.reduceat(cells[:, 0] * is_unseen, found.offsets - 1)
        return {self.columns[index]: int(unseen[index]) for index in np.flatnonzero(unseen)}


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

    def _all_evidence(self) -> np.ndarray:
        return self._evidence_of(np.arange(self._finder.starts[-1]))

    def kind(self, name: str) -> str:
        return "categorical"

    @cached_property
    def _finder(self) -> CategoryFinder:
        return CategoryFinder(self.columns, list(self.categories().values()))

    @cached_property
    def _table(self) -> np.ndarray:
        return padded(self._all_evidence())

    def _evidence_at(self, slots: np.ndarray) -> np.ndarray:
        """Sparse counts leave no room for a table of all the evidence."""
        if is_sparse(self._slot_counts):
            return self._evidence_of(slots.ravel()).reshape(*slots.shape, -1)
        return self._table[:, : self._slot_counts.shape[1]][slots]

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
