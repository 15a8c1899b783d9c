"""The tuned model's naive Bayes evidence: class counts for each bin of a number, and each category.

For a bin or a value with n_k observations of class k among its n, where class k has the share p_k
of all observations,

    evidence for k = log((n_k + a_k) / (n p_k + a_k))

That is the log of the observed count over the count that chance gives. The pseudo-count a_k pulls
it toward zero until the class has been seen, or missed, several times.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level
from tallybayes.errors import Message
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import (
    ClassCounts,
    NonNegative,
    Weight,
    count_cells,
    dense,
    regroup,
    require,
    require_array,
    summed_rows,
)
from tallybayes.terms.base import Columns, Tallies
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.forms import Form, LookupTable
from tallybayes.terms.lookup import CategoryTerm, LookupTerm
from tallybayes.terms.tuned.bins import (
    BinFinder,
    Feature,
    NumberReader,
    bins_per_feature,
    special_cells,
)


class View(msgspec.Struct, forbid_unknown_fields=True):
    """One way to estimate evidence from counts, and how far it is trusted for each histogram."""

    # How far counts are spread to neighbouring bins, as a share of the rows. 0 is not at all.
    width: NonNegative
    weights: list[Weight]


class ClassTotals(Tallies):
    """What all histograms share. Each field has a value for each class."""

    # The weight of all its rows.
    counts: np.ndarray
    # The weight of one observation: 8 if each row came 8 times, or weighs 8.
    units: np.ndarray
    # The a_k of the formula above, in observations.
    pseudo_counts: np.ndarray

    by_class: ClassVar = ("counts",)

    @property
    def shares(self) -> np.ndarray:
        """Of the observations, with one more for each class so that no share is zero."""
        observations = self.counts / self.units + 1
        return observations / observations.sum()

    def evidence(self, counts: np.ndarray) -> np.ndarray:
        """From summed weights, whose last axis is the class."""
        return log_ratios(counts / self.units, self.shares, self.pseudo_counts)

    def with_counts(self, counts: np.ndarray) -> "ClassTotals":
        return ClassTotals(counts, self.units, self.pseudo_counts)

    def tally(self, rows: Rows) -> "ClassTotals":
        return self.with_counts(np.bincount(rows.labels, rows.weights, rows.classes))

    def regrouped(self, into: np.ndarray, classes: int) -> "ClassTotals":
        units, pseudo_counts = (
            for_new_classes(own, into, classes) for own in (self.units, self.pseudo_counts)
        )
        return ClassTotals(regroup(self.counts, into, classes), units, pseudo_counts)

    def check(self, classes: int) -> None:
        for values in (self.counts, self.units, self.pseudo_counts):
            require_array(values, (classes,))
        require(self.units.min() > 0 and self.pseudo_counts.min() > 0, "bad smoothing")


class NumberHistograms(LookupTerm, tag="number_histograms"):
    """A feature's evidence is the weighted sum of the `views` of its histogram."""

    features: list[Feature]
    # Features by bins by classes. A feature with fewer bins than the others leaves some unused.
    counts: np.ndarray
    totals: ClassTotals
    views: list[View]
    # For each feature: +1 or -1 if its evidence for the second class may only rise or only fall.
    directions: list[int]
    # Evidence that is added, in the shape of `counts`: straight lines, fitted to all the numbers
    # together. More rows do not change them.
    lines: np.ndarray | None = None

    by_class: ClassVar = ("counts", "totals")

    def parts(self) -> list[Columns]:
        """One for each feature, so a date has several."""
        return [(feature.column,) for feature in self.features]

    def tally(self, rows: Rows) -> Self:
        features, depth, _ = self.counts.shape
        starts, counts = np.arange(features) * depth, np.zeros((features * depth, rows.classes))
        for span, bins in self._cells(rows.batch):
            labels, weights = rows.labels[span], rows.weights[span]
            counts += count_cells(bins, starts, len(counts), labels, weights, rows.classes)
        totals = self.totals.tally(rows)
        return replace(self, counts=counts.reshape(features, depth, -1), totals=totals)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        lines = None if self.lines is None else regroup(self.lines, into, classes)
        return replace(super().regrouped(into, classes), lines=lines)

    def check(self, classes: int) -> None:
        for feature in self.features:
            feature.check()
        size, read = len(self.features), {feature.column for feature in self.features}
        require(read == set(self.columns), "a term's columns are wrong")
        require_array(self.counts, (size, bins_per_feature(self.features), classes))
        if self.lines is not None:
            require_array(self.lines, self.counts.shape, signed=True)
        self.totals.check(classes)
        require(all(len(view.weights) == size for view in self.views), "a weight is absent")
        require(len(self.directions) == size, "a direction is absent")
        require(classes == 2 or not any(self.directions), "a direction needs two classes")

    @cached_property
    def _evidence(self) -> np.ndarray:
        """Features by bins by classes."""
        evidence = np.zeros(self.counts.shape) if self.lines is None else self.lines.copy()
        for view in self.views:
            used = np.flatnonzero(view.weights)
            special = special_cells([self.features[index] for index in used])
            counts = smoothed(self.counts[used] / self.totals.units, view.width, special)
            ratios = log_ratios(counts, self.totals.shares, self.totals.pseudo_counts)
            evidence[used] += np.array(view.weights)[used, None, None] * ratios
        for own, counts, feature in zip(evidence, self.counts, self.features, strict=True):
            for unseen in feature.unseen:
                # An update may have brought rows of a bin that training had not seen.
                own[unseen] *= counts[unseen].any()
        # Done here and not in training, so that it still holds after more rows are added.
        for index in np.flatnonzero(self.directions):
            # A special code, like an empty cell, stands outside the order.
            bins = self.features[index].ordinary_bins
            rows = self.counts[index, bins].sum(1)
            evidence[index, bins] = made_monotone(
                evidence[index, bins], rows, self.directions[index]
            )
        return evidence

    @cached_property
    def _joined(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features, depth, classes = self.counts.shape
        evidence, counts = self._evidence.reshape(-1, classes), self.counts.reshape(-1, classes)
        return evidence, counts, np.arange(features) * depth

    @cached_property
    def _binning(self) -> tuple[NumberReader, BinFinder]:
        return NumberReader(self.features), BinFinder(self.features, self.counts.shape[1] - 1)

    def _cells(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        reader, finder = self._binning
        return ((span, finder.find(numbers).T) for span, numbers in reader.tiles(batch))

    def forms(self) -> list[Form]:
        tables: list[Form] = []
        for index, feature in enumerate(self.features):
            cells = index, [*range(len(feature.edges) + 1), -1]
            tables.append(LookupTable([feature.axis()], self._evidence[cells], self.counts[cells]))
        return tables


class CategoryHistograms(CategoryTerm, tag="category_histograms"):
    """A column's evidence is its weight times the log ratios.

    An empty cell is a value like any other. A value that was never counted gives no evidence.
    """

    # The counts are the classic model's; only the evidence drawn from them differs.
    values: Categorical
    totals: ClassTotals
    # How far each column is trusted.
    weights: list[Weight]
    # For a monotone column, its values from the least to the most in favour of the second class.
    ladders: dict[str, list[Level]] = {}  # noqa: RUF012

    by_class: ClassVar = ("values", "totals")

    def categories(self) -> dict[str, list[Any]]:
        return self.values.categories()

    def tally(self, rows: Rows) -> Self:
        return replace(self, values=self.values.tally(rows), totals=self.totals.tally(rows))

    def tidied(self, folded: set[str]) -> tuple[Self, list[Message]]:
        values, notes = self.values.tidied(folded)
        return replace(self, values=values), notes

    def check(self, classes: int) -> None:
        require(self.values.columns == self.columns, "a term's columns are wrong")
        self.values.check(classes)
        self.totals.check(classes)
        require(len(self.weights) == len(self.columns), "a weight is absent")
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
        ratios = self.totals.evidence(dense(self._slot_counts[slots]))
        return np.array(self.weights)[self._finder.columns_of(slots), None] * ratios

    @cached_property
    def _table(self) -> np.ndarray:
        evidence = super()._table
        for name, ladder in self.ladders.items():
            place = self.columns.index(name)
            found = Matcher(self.values.levels[place], fold=True).find(ladder)
            slots = self._finder.starts[place] + found[found >= 0]
            evidence[slots] = made_monotone(evidence[slots], self._slot_counts[slots].sum(1), 1)
        return evidence


def for_new_classes(settings: np.ndarray, into: np.ndarray, classes: int) -> np.ndarray:
    """Each class's setting moved to its new place. A class that is new gets the mean."""
    moved = np.full(classes, settings.mean())
    moved[into] = settings
    return moved


def log_ratios(counts: np.ndarray, shares: np.ndarray, pseudo_counts: np.ndarray) -> np.ndarray:
    """The evidence in the formula above. The last axis of each argument is the class."""
    expected = np.einsum("...k->...", counts)[..., None] * shares
    return np.log((counts + pseudo_counts) / (expected + pseudo_counts))


def saving_by_parting(first: np.ndarray, second: np.ndarray) -> float:
    """The nats saved by giving two sets of class counts a rate each: half the G statistic."""
    counts = np.array([first, second]) + 1e-9
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    return float((counts * np.log(counts / expected)).sum())


def smoothed(
    counts: np.ndarray, width: float, special: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Features by bins by classes, where a row also counts exp(-gap / width) in the other bins.

    The gap is measured in ranks from 0 to 1, so a frequent value stands apart from its
    neighbours. The `special` cells have no neighbours, nor has the last bin, for empty cells.
    """
    if not width:
        return counts
    ordinary = counts.copy()
    ordinary[special] = 0
    spread = ordinary.copy()
    _spread_to_neighbours(ordinary, width, spread)
    spread[special] = counts[special]
    return spread


@kernel
def _spread_to_neighbours(counts: np.ndarray, width: float, spread: np.ndarray) -> None:
    """Sweeps up the bins and then down, carrying a sum that decays at each step."""
    features, bins, classes = counts.shape[0], counts.shape[1] - 1, counts.shape[2]
    rows, decays, carried = np.empty(bins), np.empty(bins), np.empty(classes)
    for feature in range(features):
        own, total = counts[feature], 1e-300
        for index in range(bins):
            rows[index] = 0.0
            for k in range(classes):
                rows[index] += own[index, k]
            total += rows[index]
        for index in range(bins - 1):
            gap = (rows[index] + rows[index + 1]) / 2 / total
            decays[index] = math.exp(-gap / width) if gap else 1.0
        for upward in (True, False):
            for k in range(classes):
                carried[k] = 0.0
            for step in range(bins - 1):
                lower = step if upward else bins - 2 - step
                source, target = (lower, lower + 1) if upward else (lower + 1, lower)
                for k in range(classes):
                    carried[k] = (carried[k] + own[source, k]) * decays[lower]
                    spread[feature, target, k] += carried[k]


def made_monotone(evidence: np.ndarray, rows: np.ndarray, direction: int) -> np.ndarray:
    """Bins by two classes: the nearest evidence whose log odds only rise (+1) or only fall (-1).

    This is isotonic regression, with each bin weighted by its rows.
    """
    from scipy.optimize import isotonic_regression

    weights = rows + 1e-9 * rows.sum() + 1e-300
    log_odds = isotonic_regression(
        evidence[:, 1] - evidence[:, 0], weights=weights, increasing=direction > 0
    ).x
    return np.outer(log_odds, [-0.5, 0.5])
