"""The tuned model's naive Bayes evidence from numbers and dates: class counts in bins."""

from functools import cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.kernels.tallies import (
    add_cells,
    count_cells,
    padded,
    regroup,
    require,
    require_array,
)
from tallybayes.terms.base import Columns, Term
from tallybayes.terms.forms import Form, LookupTable
from tallybayes.terms.tuned.bins import (
    BinFinder,
    Feature,
    NumberReader,
    bins_per_feature,
    special_cells,
)
from tallybayes.terms.tuned.estimates import (
    ClassTotals,
    View,
    log_ratios,
    made_monotone,
    refuse_third_class,
    smoothed,
)

# Scoring skips the features that have no weight if there are this many, as in a wide table.
_MANY_UNUSED = 32


class NumberHistograms(Term, tag="number_histograms"):
    """A feature's evidence is the weighted sum of the `views` of its histogram."""

    features: list[Feature]
    # Features by bins by classes. A feature with fewer bins than the others leaves some unused.
    counts: np.ndarray
    totals: ClassTotals
    views: list[View]
    # For each feature: +1 or -1 if its evidence for the second class may only rise or only fall.
    directions: list[int]

    def parts(self) -> list[Columns]:
        """One for each feature, so a date has several."""
        return [(feature.column,) for feature in self.features]

    def kind(self, name: str) -> str:
        return self._kinds[name]

    @cached_property
    def _kinds(self) -> dict[str, str]:
        """A column's kind is that of its first feature."""
        kinds = {"number": "numeric", "hour": "time"}
        return {
            feature.column: kinds.get(own, "date")
            if isinstance(own := feature.quantity, str)
            else "vector"
            for feature in reversed(self.features)
        }

    def tally(self, rows: Rows) -> Self:
        slots = len(self.features) * self._depth
        counts = np.zeros((slots, rows.classes))
        for span, numbers in self._reader.tiles(rows.batch):
            bins = self._finder.find(numbers).T
            counts += count_cells(
                bins, self._offsets, slots, rows.labels[span], rows.weights[span], rows.classes
            )
        totals = self.totals.with_counts(np.bincount(rows.labels, rows.weights, rows.classes))
        return replace(self, counts=counts.reshape(-1, self._depth, rows.classes), totals=totals)

    def merged(self, other: Self) -> Self:
        totals = self.totals.with_counts(self.totals.counts + other.totals.counts)
        return replace(self, counts=self.counts + other.counts, totals=totals)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        refuse_third_class(any(self.directions), classes)
        counts = regroup(self.counts, into, classes)
        return replace(self, counts=counts, totals=self.totals.regrouped(into, classes))

    def check(self, classes: int) -> None:
        for feature in self.features:
            feature.check()
        require(self._kinds.keys() == set(self.columns), "a term's columns are wrong")
        require_array(self.counts, (len(self.features), self._depth, classes))
        self.totals.check(classes)
        for view in self.views:
            view.check(len(self.features))
        require(len(self.directions) == len(self.features), "a direction is absent")
        require(classes == 2 or not any(self.directions), "a direction needs two classes")

    @cached_property
    def _depth(self) -> int:
        return bins_per_feature(self.features)

    @cached_property
    def _offsets(self) -> np.ndarray:
        return np.arange(len(self.features)) * self._depth

    @cached_property
    def _reader(self) -> NumberReader:
        return NumberReader(self.features)

    @cached_property
    def _finder(self) -> BinFinder:
        return BinFinder(self.features, empty_bin=self._depth - 1)

    @cached_property
    def _evidence(self) -> np.ndarray:
        """Features by bins by classes."""
        evidence = np.zeros(self.counts.shape)
        for view in self.views:
            used = np.flatnonzero(view.weights)
            special = special_cells([self.features[index] for index in used])
            counts = smoothed(self.counts[used] / self.totals.units, view.width, special)
            ratios = log_ratios(counts, self.totals.shares, self.totals.pseudo_counts)
            evidence[used] += np.array(view.weights)[used, None, None] * ratios
        for own, counts, feature in zip(evidence, self.counts, self.features, strict=True):
            # An update may have brought rows of a bin that training had not seen.
            own[[index for index in feature.unseen if not counts[index].any()]] = 0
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
    def _scorer(self) -> tuple[NumberReader, BinFinder, np.ndarray, np.ndarray]:
        """The reader, finder and offsets of the features worth reading, and the evidence."""
        table = padded(self._evidence.reshape(-1, self.counts.shape[2]))
        used = np.flatnonzero(self._evidence.any((1, 2)))
        if len(self.features) - len(used) < _MANY_UNUSED:
            return self._reader, self._finder, self._offsets, table
        features = [self.features[index] for index in used]
        finder = BinFinder(features, empty_bin=self._depth - 1)
        return NumberReader(features), finder, self._offsets[used], table

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        reader, finder, offsets, table = self._scorer
        for span, numbers in reader.tiles(batch):
            add_cells(finder.find(numbers).T, offsets, table, scores[span])
        return {}

    def _slots(self, batch: Batch) -> np.ndarray:
        """Rows by features: where each cell's bin stands among the bins of all features."""
        bins = [self._finder.find(numbers).T for _, numbers in self._reader.tiles(batch)]
        return np.concatenate(bins) + self._offsets

    def split(self, batch: Batch) -> np.ndarray:
        return self._evidence.reshape(-1, self.counts.shape[2]).take(self._slots(batch), 0)

    @cached_property
    def _rows_in_bins(self) -> np.ndarray:
        return self.counts.sum(2)

    def support(self, batch: Batch) -> np.ndarray:
        return self._rows_in_bins.take(self._slots(batch))

    def forms(self) -> list[Form]:
        tables: list[Form] = []
        for index, feature in enumerate(self.features):
            cells = index, [*range(len(feature.edges) + 1), -1]
            tables.append(LookupTable([feature.axis()], self._evidence[cells], self.counts[cells]))
        return tables
