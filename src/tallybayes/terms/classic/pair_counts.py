"""Counts of each two values that stand in one row, by class, as TAN and SPODE need them."""

from typing import NamedTuple

import numpy as np

from tallybayes.data.source import Rows
from tallybayes.errors import Option, TallyError
from tallybayes.kernels.lookup import count_cells

# A column with more values is in no pair: few of its pairs of values would have any rows.
MAX_PAIRED_VALUES = 300
# The most counts in a tally of pairs, at 8 bytes each.
MAX_PAIR_COUNTS = 25_000_000


class PairLayout(NamedTuple):
    """Where each column's values stand in a tally of parent values by child values by classes."""

    parents: dict[str, slice]
    children: dict[str, slice]

    @classmethod
    def of(cls, sizes: dict[str, int], parent: str | None) -> "PairLayout":
        """For columns with these numbers of values. With no `parent`, each may be one."""
        candidates = {name: size for name, size in sizes.items() if parent in (None, name)}
        return cls(_end_to_end(candidates), _end_to_end(sizes))

    @property
    def shape(self) -> tuple[int, int]:
        return _length(self.parents), _length(self.children)

    def zeros(self, classes: int) -> np.ndarray:
        parent_values, child_values = self.shape
        if (needed := parent_values * child_values * classes) > MAX_PAIR_COUNTS:
            raise TallyError(
                "too-many-pairs",
                "{option} needs {needed:,} counts for the pairs of values in this table, and the "
                "limit is {limit:,}.\nLeave out some columns, or name as the parent one column "
                "with few values.",
                option=Option("--parents", "parents"),
                needed=needed,
                limit=MAX_PAIR_COUNTS,
            )
        return np.zeros((parent_values, child_values, classes))

    def tally(self, codes: np.ndarray, rows: Rows) -> np.ndarray:
        """The tally of some rows. `codes` has a column for each child, with -1 for no value."""
        pairs, size = self.zeros(rows.classes), self.shape[1]
        starts = np.array([span.start for span in self.children.values()], np.int64)
        # Empty cells are counted in one place more on each axis, which is then dropped.
        children = np.where(codes < 0, size - starts, codes).astype(np.int32, order="C")
        for column, name in enumerate(self.children):
            if span := self.parents.get(name):
                values = span.stop - span.start
                # A parent's value and the class together act as the class of a naive tally.
                parent = np.where(codes[:, column] < 0, values, codes[:, column])
                labels = (parent * rows.classes + rows.labels).astype(np.int32)
                width = (values + 1) * rows.classes
                counts = count_cells(children, starts, size + 1, labels, rows.weights, width)
                counts = counts.reshape(size + 1, values + 1, rows.classes)
                pairs[span] = counts[:-1, :-1].swapaxes(0, 1)
        return pairs

    def moved(
        self, tally: np.ndarray, target: "PairLayout", positions: dict[str, np.ndarray]
    ) -> np.ndarray:
        """A tally in the target's layout, which may add, drop and reorder columns and values.

        `positions` gives, for each column of both, the new position of each old value.
        """
        old_parents, new_parents = _places(self.parents, target.parents, positions)
        old_children, new_children = _places(self.children, target.children, positions)
        moved, places = target.zeros(tally.shape[2]), np.ix_(new_parents, new_children)
        kept = tally.take(old_parents, 0).take(old_children, 1)
        if len(set(new_children.tolist())) == len(new_children):
            moved[places] = kept
        else:
            np.add.at(moved, places, kept)
        return moved


def _end_to_end(sizes: dict[str, int]) -> dict[str, slice]:
    spans, start = {}, 0
    for name, size in sizes.items():
        spans[name] = slice(start, start + size)
        start += size
    return spans


def _length(spans: dict[str, slice]) -> int:
    return max((span.stop for span in spans.values()), default=0)


def _places(
    old: dict[str, slice], new: dict[str, slice], positions: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The places on one axis of the values that stay, before and after the move."""
    places = np.full(_length(old), -1)
    for name in old.keys() & new.keys():
        places[old[name]] = new[name].start + positions[name]
    staying = np.flatnonzero(places >= 0)
    return staying, places[staying]
