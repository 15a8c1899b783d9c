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
    def _counts(self) -> np.ndarray:
        """Slots by classes. The empty cells are the rows that no value accounts for."""
        finder, totals = self._finder, self.totals.counts
        counts = np.zeros((finder.starts[-1], len(totals)))
        counts[finder.holds_value] = self.values.counts
        empty = totals - np.add.reduceat(counts, finder.starts[:-1]) - self.values.pooled
        empty[empty < 1e-9 * totals] = 0  # Rounding must not invent an empty cell.
        counts[finder.empty_slots] = empty
        return counts

    @cached_property
    def _evidence(self) -> np.ndarray:
        """Slots by classes."""
        weights = np.repeat(self.weights, np.diff(self._finder.starts))
        evidence = weights[:, None] * self.totals.evidence(self._counts)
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
        add_cells(found.codes, found.offsets, self._table[found.slots], scores)
        return self._finder.count_unseen(found)

    def split(self, batch: Batch) -> np.ndarray:
        return self._evidence.take(self._finder.find(batch).slots_of_cells(), 0)

    def support(self, batch: Batch) -> np.ndarray:
        return self._counts[self._finder.find(batch).slots_of_cells()].sum(2)

    def forms(self) -> list[Form]:
        tables: list[Form] = []
        for index, (name, values) in enumerate(self.categories().items()):
            slots = slice(*self._finder.starts[index : index + 2])
            axis = Categories.each_apart(name, values)
            tables.append(LookupTable([axis], self._evidence[slots], self._counts[slots]))
        return tables
