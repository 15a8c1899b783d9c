"""The tuned model's naive Bayes evidence from categories: class counts for each value."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.source import Rows
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level
from tallybayes.errors import Message
from tallybayes.kernels.tallies import ClassCounts, dense, require, summed_rows
from tallybayes.terms.category_finder import CategoryTerm
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.tuned.estimates import (
    ClassTotals,
    check_weights,
    made_monotone,
    refuse_third_class,
)


class CategoryHistograms(CategoryTerm, tag="category_histograms"):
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
        values = self.values.regrouped(into, classes)
        return replace(self, values=values, totals=self.totals.regrouped(into, classes))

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
    def _slot_counts(self) -> ClassCounts:
        """Slots by classes, perhaps sparse. The empty cells are the rows that no value counts."""
        finder, totals = self._finder, self.totals.counts
        empty = totals - self.values.class_totals
        empty[empty < 1e-9 * totals] = 0  # Rounding must not invent an empty cell.
        of_slots = (self.values.counts, np.flatnonzero(finder.holds_value))
        return summed_rows(finder.starts[-1], of_slots, (empty, finder.empty_slots))

    def _evidence_of(self, slots: np.ndarray) -> np.ndarray:
        """These slots by classes, before any monotone rule."""
        columns = np.searchsorted(self._finder.starts, slots, "right") - 1
        evidence = self.totals.evidence(dense(self._slot_counts[slots]))
        return np.array(self.weights)[columns, None] * evidence

    def _all_evidence(self) -> np.ndarray:
        """Slots by classes."""
        evidence = super()._all_evidence()
        for name, ladder in self.ladders.items():
            place = self.columns.index(name)
            found = Matcher(self.values.levels[place], fold=True).find(ladder)
            slots = self._finder.starts[place] + found[found >= 0]
            evidence[slots] = made_monotone(evidence[slots], self._slot_counts[slots].sum(1), 1)
        return evidence
