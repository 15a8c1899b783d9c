"""Naive Bayes evidence for each training row, from histograms of the other folds.

All inputs share one table of *slots*: each feature's bins, and then each category's values. A
fold's table of evidence has those slots as counted, and then the features' again for each smoothed
view.
"""

from functools import cached_property

import numpy as np
from msgspec.structs import replace

from tallybayes.kernels.lookup import add_cells, count_cells, padded
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.candidates import Candidates
from tallybayes.learning.tuned.folds import pieces_of
from tallybayes.learning.tuned.weights import as_scores, score_count
from tallybayes.terms.tuned.bins import bins_per_feature
from tallybayes.terms.tuned.category_histograms import CategoryHistograms
from tallybayes.terms.tuned.estimates import ClassTotals, View, log_ratios, made_monotone, smoothed
from tallybayes.terms.tuned.number_histograms import NumberHistograms

_TILE_CELLS = 1 << 18
_FEWEST_TILE_ROWS = 1000


class FoldHistograms:
    """Each fold's class counts, and the evidence that the other folds' counts give it."""

    def __init__(self, coded: CodedRows) -> None:
        rows = coded.rows
        self._rows, self._coded = rows, coded
        features, self._depth = len(coded.features), bins_per_feature(coded.features)
        self._number_slots = features * self._depth
        self._slots = self._number_slots + int(coded.finder.starts[-1])
        number_starts = np.arange(features) * self._depth
        # Where each input's slots start, and what turns its code into a slot.
        self._starts = np.append(number_starts, self._number_slots + coded.finder.starts[:-1])
        self._offsets = np.append(number_starts, np.full(len(coded.slots), self._number_slots))
        self._tile_rows = max(_TILE_CELLS // max(len(self._offsets), 1), _FEWEST_TILE_ROWS)

        # The usual rate for a kernel's width: it narrows with the fifth root of the rows.
        narrowing = float(rows.class_observations.sum()) ** -0.2
        self.widths = [0.0, *(width * narrowing for width in constants.SMOOTHING_WIDTHS)]
        # Where each view starts in a table of evidence.
        self._view_starts = np.append(
            0, self._slots + self._number_slots * np.arange(len(self.widths) - 1)
        )
        # Each class has one observation as its pseudo-count: Laplace's rule.
        self.totals = ClassTotals(
            rows.class_weights, rows.units, pseudo_counts=np.ones(rows.classes)
        )

        self._fold_counts = list(rows.threads.map(self._count, rows.folds))
        # Slots by classes, of all the rows; and for each fold its table of evidence.
        self.counts = np.sum(self._fold_counts, 0)
        self.evidence = list(rows.threads.map(self._evidence_without, range(len(rows.folds))))

    def _codes(self, coded: CodedRows, tile: slice) -> np.ndarray:
        """Rows by inputs of the codes that `_offsets` turns into slots."""
        bins = np.minimum(coded.bins[:, tile], np.uint8(self._depth - 1))  # EMPTY is the last bin.
        return np.concatenate([bins, coded.slots[:, tile]], dtype=np.int32).T

    def _count(self, fold: slice) -> np.ndarray:
        rows = self._rows
        counts = np.zeros((self._slots, rows.classes))
        for tile in pieces_of(fold, self._tile_rows):
            labels, weights = rows.labels[tile], rows.weights[tile]
            counts += count_cells(
                self._codes(self._coded, tile),
                self._offsets,
                self._slots,
                labels,
                weights,
                rows.classes,
            )
        return counts

    def _of_features(self, table: np.ndarray) -> np.ndarray:
        """The features' part of a table of slots by classes, as features by bins by classes."""
        return table[: self._number_slots].reshape(-1, self._depth, table.shape[1])

    def of_category(self, table: np.ndarray, place: int) -> np.ndarray:
        """One category column's part of a table of slots by classes."""
        start, stop = self._number_slots + self._coded.finder.starts[place : place + 2]
        return table[start:stop]

    def _evidence_without(self, fold: int) -> np.ndarray:
        rows, own = self._rows, self._rows.folds[fold]
        held_weights = np.bincount(rows.labels[own], rows.weights[own], rows.classes)
        shares = self.totals.with_counts(np.maximum(self.totals.counts - held_weights, 0)).shares
        counts = np.maximum(self.counts - self._fold_counts[fold], 0) / rows.units
        spread = [
            smoothed(self._of_features(counts), width).reshape(-1, rows.classes)
            for width in self.widths[1:]
        ]
        every_view = np.concatenate([counts, *spread], dtype=np.float32)
        return log_ratios(
            every_view, shares.astype(np.float32), self.totals.pseudo_counts.astype(np.float32)
        )

    @cached_property
    def significance(self) -> np.ndarray:
        """Views by inputs: by how many standard errors the evidence favours the rows' own classes.

        A row's agreement is its class's evidence less the mean over classes. Under chance their sum
        has a mean of zero. Its variance is twice their summed squares, because a chance match
        between two rows raises the evidence of both.
        """
        rows, smoothed_views = self._rows, len(self.widths) - 1
        shares = (rows.class_observations / rows.class_observations.sum()).astype(np.float32)

        def sums_of(fold: int) -> np.ndarray:
            counts = (self._fold_counts[fold] / rows.units).astype(np.float32)
            counts = np.concatenate([counts, *[counts[: self._number_slots]] * smoothed_views])
            evidence = self.evidence[fold]
            agreements = evidence - np.einsum("sk,k->s", evidence, shares)[:, None]
            counts *= agreements
            return np.array([np.einsum("sk->s", counts), np.einsum("sk,sk->s", counts, agreements)])

        by_slot = np.sum(list(rows.threads.map(sums_of, range(len(rows.folds)))), 0)
        significance = np.zeros((len(self.widths), len(self._starts)))
        for view, (sums, squares) in enumerate(np.split(by_slot, self._view_starts[1:], axis=1)):
            starts = self._starts[self._starts < len(sums)]
            errors = np.sqrt(2 * np.add.reduceat(squares, starts) + 1e-9)
            significance[view, : len(starts)] = np.add.reduceat(sums, starts) / errors
        return significance

    def _weighted_table(self, fold: int, weights: np.ndarray) -> np.ndarray:
        """Slots by classes: a fold's evidence, summed with weights that are views by inputs."""
        by_slot = weights.astype(np.float32).repeat(np.diff(self._starts, append=self._slots), 1)
        table = np.zeros((self._slots, self._rows.classes), np.float32)
        for view_weights, evidence in zip(
            by_slot, np.split(self.evidence[fold], self._view_starts[1:]), strict=True
        ):
            if view_weights.any():
                table[: len(evidence)] += view_weights[: len(evidence), None] * evidence
        return table

    def views(self, candidates: Candidates, coded: CodedRows) -> np.ndarray:
        """Candidates by scores by rows, for some or all of the rows that were counted."""
        rows, singles = coded.rows, len(candidates.views)
        views = np.zeros((len(candidates), score_count(rows.classes), len(rows.labels)), np.float32)
        shifts = self._view_starts[candidates.views] + self._offsets[candidates.inputs]

        def fill(fold: int) -> None:
            own = rows.folds[fold]
            codes = self._codes(coded, own)
            places = codes.T[candidates.inputs] + shifts[:, None]
            evidence = self.evidence[fold].take(places, 0)
            views[:singles, :, own] = as_scores(evidence.transpose(0, 2, 1), axis=1)
            for members, view in zip(candidates.pools, views[singles:], strict=True):
                if members.any():
                    pooled = np.zeros((len(codes), rows.classes))
                    add_cells(
                        codes, self._offsets, padded(self._weighted_table(fold, members)), pooled
                    )
                    view[:, own] = as_scores(pooled.T)

        list(rows.threads.map(fill, range(len(rows.folds))))
        return views

    def out_of_fold(self, weights: np.ndarray, coded: CodedRows) -> np.ndarray:
        """Rows by classes: the evidence, summed with weights that are views by inputs."""
        rows, directions = coded.rows, coded.directions
        evidence = np.zeros((len(rows.labels), rows.classes))

        def fill(fold: int) -> None:
            table = self._weighted_table(fold, weights)
            for index in np.flatnonzero(directions):
                bins = self._of_features(table)[index, :-1]
                counts = self._of_features(self.counts)[index, :-1]
                bins[:] = made_monotone(bins, counts.sum(1), directions[index])
            table = padded(table)
            for tile in pieces_of(rows.folds[fold], self._tile_rows):
                add_cells(self._codes(coded, tile), self._offsets, table, evidence[tile])

        list(rows.threads.map(fill, range(len(rows.folds))))
        return evidence

    def terms(self, weights: np.ndarray) -> list[NumberHistograms | CategoryHistograms]:
        """With the counts of all the training rows, and these weights."""
        coded = self._coded
        of_features, of_categories = np.split(weights, [len(coded.features)], axis=1)
        terms: list[NumberHistograms | CategoryHistograms] = []
        if coded.features:
            term = NumberHistograms(
                columns=list(dict.fromkeys(feature.column for feature in coded.features)),
                features=coded.features,
                counts=self._of_features(self.counts),
                totals=self.totals,
                views=list(map(View, self.widths, of_features.tolist())),
                directions=coded.directions.tolist(),
            )
            terms.append(term)
        if coded.categories:
            counts, finder = self.counts[self._number_slots :], coded.finder
            values = replace(
                coded.categories,
                counts=counts[finder.holds_value],
                pooled=counts[finder.other_slots],
            )
            terms.append(
                CategoryHistograms(values.columns, values, self.totals, of_categories[0].tolist())
            )
        return terms
