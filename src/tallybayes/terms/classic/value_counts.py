"""Counts kept by value, for categories and words: joining, sorting and bounding them."""

from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data import limits
from tallybayes.data.spelling import merged_spellings
from tallybayes.data.values import sort_key


class ValueCounts(NamedTuple):
    """Distinct values, and a row of class counts for each."""

    values: list[Any]
    counts: np.ndarray

    def joined(self, other: "ValueCounts") -> "ValueCounts":
        """The sum of both. Our values keep their places, and new ones follow."""
        if self.values == other.values:
            return ValueCounts(self.values, self.counts + other.counts)
        # The other is usually one batch's, and so the quicker to index.
        their_rows = positions_in(other.values, self.values)
        shared = np.flatnonzero(their_rows >= 0)
        is_new = np.ones(len(other.values), bool)
        is_new[their_rows[shared]] = False
        new = other.where(is_new)
        counts = np.concatenate([self.counts, new.counts])
        counts[shared] += other.counts.take(their_rows[shared], 0)
        return ValueCounts(self.values + new.values, counts)

    def sorted(self) -> "ValueCounts":
        values = self.values
        keys = values if len(set(map(type, values))) <= 1 else list(map(sort_key, values))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return ValueCounts([values[index] for index in order], self.counts[order])

    def where(self, keep: np.ndarray) -> "ValueCounts":
        return ValueCounts(list(compress(self.values, keep.tolist())), self.counts[keep])

    def bounded(self) -> tuple["ValueCounts", np.ndarray]:
        """The commonest values if there are too many, and the class counts of the rest."""
        if len(self.values) <= limits.MAX_VALUES:
            return self, np.zeros(self.counts.shape[1])
        commonest_first = np.argsort(-self.counts.sum(1), kind="stable")
        keep = np.zeros(len(self.values), bool)
        keep[commonest_first[: limits.MAX_VALUES // 2]] = True
        return self.where(keep), self.counts[~keep].sum(0)

    def spellings(self) -> dict[str, str]:
        """Maps each variant spelling to the commonest spelling of its value."""
        return merged_spellings(list(map(str, self.values)), self.counts.sum(1))

    def respelled(self, spellings: dict[str, str]) -> "ValueCounts":
        """With the counts of each variant spelling added to those of its value."""
        if not spellings:
            return self
        values = respell(self.values, spellings)
        distinct = list(dict.fromkeys(values))
        counts = np.zeros((len(distinct), self.counts.shape[1]))
        np.add.at(counts, positions_in(distinct, values), self.counts)
        return ValueCounts(distinct, counts)


def respell(values: list[Any], spellings: dict[str, str]) -> list[Any]:
    return [spellings.get(str(value), value) for value in values]


def positions_in(known: list[Any], values: list[Any]) -> np.ndarray:
    """Each value's position among the known ones, or -1."""
    position_of = dict(zip(known, range(len(known)), strict=True))
    return np.fromiter(map(position_of.get, values, repeat(-1)), np.int64, len(values))
