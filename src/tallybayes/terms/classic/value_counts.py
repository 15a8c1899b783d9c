"""Counts kept by value, for categories and words: joining, sorting and bounding them."""

from collections.abc import Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data import limits
from tallybayes.data.spelling import merged_spellings, spelling_note
from tallybayes.data.values import sort_key


class ByValue(NamedTuple):
    """Distinct values, and a line of class counts for each."""

    values: list[Any]
    counts: np.ndarray

    def joined(self, other: "ByValue") -> "ByValue":
        if self.values == other.values:
            return ByValue(self.values, self.counts + other.counts)
        # The other is usually one part's, and so the quicker to index.
        index = dict(zip(other.values, range(len(other.values)), strict=True))
        lines = np.fromiter(map(index.get, self.values, repeat(-1)), np.int64, len(self.values))
        shared, is_new = np.flatnonzero(lines >= 0), np.ones(len(other.values), bool)
        is_new[lines[shared]] = False
        values, rest = other.where(is_new)
        counts = np.concatenate([self.counts, rest])
        counts[shared] += other.counts.take(lines[shared], 0)
        return ByValue(self.values + values, counts)

    def sorted(self) -> "ByValue":
        values = self.values
        keys = values if len(set(map(type, values))) <= 1 else list(map(sort_key, values))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return ByValue([values[at] for at in order], self.counts[order])

    def where(self, keep: np.ndarray) -> "ByValue":
        return ByValue(list(compress(self.values, keep.tolist())), self.counts[keep])

    def bounded(self) -> tuple["ByValue", np.ndarray]:
        """The commonest values if there are too many, and the class counts of the rest."""
        if len(self.values) <= limits.MAX_VALUES:
            return self, np.zeros(self.counts.shape[1])
        keep = np.zeros(len(self.values), bool)
        keep[np.argsort(-self.counts.sum(1), kind="stable")[: limits.MAX_VALUES // 2]] = True
        return self.where(keep), self.counts[~keep].sum(0)

    def respelled(self, name: str) -> tuple["ByValue", list[str]]:
        """With the spellings of one value merged, and a note if there were any."""
        mapping = merged_spellings(list(map(str, self.values)), self.counts.sum(1))
        if not mapping:
            return self, []
        values = [mapping.get(str(value), value) for value in self.values]
        return _summed(values, self.counts), [spelling_note(name, mapping)]


def _summed(values: Sequence[Any], counts: np.ndarray) -> ByValue:
    """Counts by value, where a value may stand more than once."""
    distinct = dict.fromkeys(values)
    if len(distinct) == len(values):
        return ByValue(list(values), counts)
    index = {value: at for at, value in enumerate(distinct)}
    total = np.zeros((len(index), counts.shape[1]))
    np.add.at(total, [index[value] for value in values], counts)
    return ByValue(list(index), total)
