"""The tuned model's naive Bayes evidence from categories: class counts for each value."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level
from tallybayes.errors import Message
from tallybayes.kernels.sparse_counts import is_sparse, summed_rows
from tallybayes.kernels.tallies import add_cells, padded, require
from tallybayes.terms.base import Term
from tallybayes.terms.category_finder import CategoryFinder
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.forms import Categories, Form, LookupTable
from tallybayes.terms.tuned.estimates import (
    ClassTotals,
    check_weights,
    made_monotone,
    refuse_third_class,
)


class CategoryHistograms(Term, tag="category_histograms"):
    """A column's evidence is its weight times the log ratios of `estimates.py`.

    An empty cell is a value like any other. A value that was never counted gives no evidence.
    """

    # The counts are the classic model's; only the evidence drawn from them differs.
    values: Categorical
    totals: ClassTotals
    # How far each column is trusted.
    weights: list[float]
    # For a monotone column, its values from the least to the most in favour of the second class.
    ladders: dict[str, list[Level]] = {}  # noqa: RUF012

    def kind(self, name: str) -> str:
        return "categorical"

    def categories(self) -> dict[str, list[Any]]:
        return self.values.categories()

    def tally(self, rows: Rows) -> Self:
        totals = self.totals.with_counts(np.bincount(rows.labels, rows.weights, rows.classes))
        return replace(self, values=self.values.tally(rows), totals=totals)

    def merged(self, other: Self) -> Self:
        totals = self.totals.with_counts(self.totals.counts + other.totals.counts)
        return replace(self, values=self.values.merged(other.values), totals=totals)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        refuse_third_class(bool(self.ladders), classes)
        return replace(
            self,
            values=self.values.regrouped(into, classes),
            totals=self.totals.regrouped(into, classes),
        )

    def tidied(self, folded: set[str]) -> tuple[Self, list[Message]]:
        values, notes = self.values.tidied(folded)
        return replace(self, values=values), notes

    def check(self, classes: int) -> None:
        require(self.values.columns == self.columns, "a term's columns are wrong")
        self.values.check(classes)
        self.totals.check(classes)
        check_weights(self.weights, len(self.columns))
        require(self.ladders.keys() <= set(self.columns), "a term's columns are wrong")
        require(classes == 2 or not self.ladders, "a direction needs two classes")

    @cached_property
    def _finder(self) -> CategoryFinder:
        return CategoryFinder(self.columns, self.values.levels)

    @cached_property
    def _counts(self) -> Any:
        """Slots by classes, perhaps sparse. The empty cells are the rows that no value counts."""
        finder, totals = self._finder, self.totals.counts
        columns = range(len(self.columns))
        of_values = [self.values.value_counts(column).counts.sum(0) for column in columns]
        empty = totals - of_values - self.values.pooled
        empty[empty < 1e-9 * totals] = 0  # Rounding must not invent an empty cell.
        slots = np.append(np.flatnonzero(finder.holds_value), finder.empty_slots)
        counts = summed_rows([self.values.counts, empty], slots, finder.starts[-1])
        return counts if is_sparse(self.values.counts) else np.asarray(counts)

    def _evidence_of(self, slots: np.ndarray) -> np.ndarray:
        """These slots by classes, before any monotone rule."""
        columns = np.searchsorted(self._finder.starts, slots, "right") - 1
        evidence = self.totals.evidence(np.asarray(self._counts[slots]))
        return np.array(self.weights)[columns, None] * evidence

    @cached_property
    def _evidence(self) -> np.ndarray:
        """Slots by classes."""
        evidence = self._evidence_of(np.arange(self._finder.starts[-1]))
        for name, ladder in self.ladders.items():
            place = self.columns.index(name)
            found = Matcher(self.values.levels[place], fold=True).find(ladder)
            slots = self._finder.starts[place] + found[found >= 0]
            evidence[slots] = made_monotone(evidence[slots], self._counts[slots].sum(1), 1)
        return evidence

    @cached_property
    def _table(self) -> np.ndarray:
        return padded(self._evidence)

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        found = self._finder.find(batch)
        if is_sparse(self._counts):
            for slots in found.slots_of_cells().T:
                scores += self._evidence_of(slots)
        else:
            add_cells(found.codes, found.offsets, self._table.take(found.slots, 0), scores)
        return self._finder.count_unseen(found)

    def split(self, batch: Batch) -> np.ndarray:
        slots = self._finder.find(batch).slots_of_cells()
        if is_sparse(self._counts):
            return self._evidence_of(slots.ravel()).reshape(*slots.shape, -1)
        return self._evidence.take(slots, 0)

    @cached_property
    def _rows_in_slots(self) -> np.ndarray:
        return self._counts.sum(1)

    def support(self, batch: Batch) -> np.ndarray:
        return self._rows_in_slots[self._finder.find(batch).slots_of_cells()]

    def forms(self) -> list[Form]:
        tables: list[Form] = []
        for index, (name, values) in enumerate(self.categories().items()):
            slots = slice(*self._finder.starts[index : index + 2])
            axis = Categories.each_apart(name, values)
            tables.append(
                LookupTable([axis], self._evidence[slots], np.asarray(self._counts[slots]))
            )
        return tables
