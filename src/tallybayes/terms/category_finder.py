"""Finds a batch's categories among those that a term knows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level
from tallybayes.kernels.tallies import count_cells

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

    def __init__(self, columns: list[str], values: Sequence[Sequence[Level]]) -> None:
        self.columns, self._values = columns, values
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
            self._matchers[key] = Matcher(self._values[index], fold=key[1])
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
