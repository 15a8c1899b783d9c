"""Naive Bayes evidence for each training row, from histograms of the other folds.

All inputs share one table of *slots*: each feature's bins, and then each category's values. A
fold's table of evidence has those slots as counted, and then the features' again for each smoothed
view.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from tallybayes.kernels.tallies import add_cells, count_cells, padded
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.folds import pieces_of
from tallybayes.learning.tuned.weights import as_scores, score_count
from tallybayes.terms.tuned.bins import bins_per_feature, special_cells
from tallybayes.terms.tuned.category_histograms import CategoryHistograms
from tallybayes.terms.tuned.estimates import ClassTotals, View, log_ratios, made_monotone, smoothed
from tallybayes.terms.tuned.number_histograms import NumberHistograms

_TILE_CELLS = 1 << 18
_FEWEST_TILE_ROWS = 1000


@dataclass
class Candidates:
    """What gets a weight: single views of single inputs, and then *pools* of many."""

    # The view and the input of each single one.
    views: np.ndarray
    inputs: np.ndarray
    # Pools by views by inputs: 1 for each member. The last pool is plain naive Bayes.
    pools: np.ndarray

    def __len__(self) -> int:
        return len(self.views) + len(self.pools)

    def weights_by_view(self, weights: np.ndarray) -> np.ndarray:
        """Views by inputs, from a weight for each candidate."""
        of_singles, of_pools = np.split(weights, [len(self.views)])
        by_view = np.einsum("p,pvi->vi", of_pools, self.pools)
        by_view[self.views, self.inputs] += of_singles
        return by_view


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

        self._special = special_cells(coded.features)
        self.fold_counts = list(rows.threads.map(self._count, rows.folds))
        # Slots by classes, of all the rows; and for each fold its table of evidence.
        self.counts = np.sum(self.fold_counts, 0)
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
        counts = np.maximum(self.counts - self.fold_counts[fold], 0) / rows.units
        spread = [
            smoothed(self._of_features(counts), width, self._special).reshape(-1, rows.classes)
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
            counts = (self.fold_counts[fold] / rows.units).astype(np.float32)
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

    @cached_property
    def usable(self) -> np.ndarray:
        """The usable inputs, less the columns of rare values, like addresses, that say nothing."""
        coded = self._coded
        is_noise = np.zeros(len(self._starts), bool)
        for place, index in enumerate(range(len(coded.features), len(is_noise))):
            sizes = np.sort(self.of_category(self.counts, place).sum(1))[::-1]
            # The trees could still use a column if most of its rows lie in values that they know.
            common = sizes[: constants.MANY_VALUES]
            in_common = common.sum(where=common >= constants.FEW_ROWS * self._rows.weights.mean())
            if np.count_nonzero(sizes) > constants.MANY_VALUES and 2 * in_common < sizes.sum():
                is_noise[index] = self.significance[0, index] < constants.CLEAR_ERRORS
        return coded.usable[~is_noise[coded.usable]]

    def candidates(self, most_singles: int) -> Candidates:
        """A view that beats chance alone gets a weight of its own.

        The rest share one weight with their like, so that many weak columns can count together
        while noise cannot be picked over.
        """
        coded, significance = self._coded, self.significance
        is_usable, has_neighbours = np.zeros((2, significance.shape[1]), bool)
        is_usable[self.usable] = True
        is_usable[coded.passing] = (
            False  # The calendar must get the whole weight that it has later.
        )
        has_neighbours[: len(coded.features)] = [
            len(feature.edges) > 1 for feature in coded.features
        ]
        # The first view is the counts as they are. The others are smoothed, the last one most.
        is_offered = np.tile(is_usable & has_neighbours, (len(significance), 1))
        # A number's own bins are offered only if they beat their smoothing: they would add cliffs.
        is_offered[0] = is_usable & (~has_neighbours | (significance[0] > significance[1:].max(0)))

        # Of n scores of pure noise, the best stands about sqrt(2 log n) standard errors out.
        chance = np.sqrt(2 * np.log(is_offered.sum() + 1))
        scores = np.where(is_offered, significance, -np.inf).ravel()
        best = np.argsort(-scores, kind="stable")[:most_singles]
        views, inputs = np.divmod(np.sort(best[scores[best] > chance]), len(is_usable))

        is_weak = is_offered.copy()
        is_weak[views, inputs] = False
        is_plain = np.zeros_like(is_offered)
        is_plain[0], is_plain[-1] = ~has_neighbours, has_neighbours
        pools = np.array([is_weak & ~is_plain, is_weak & is_plain, is_offered & is_plain])
        return Candidates(views, inputs, pools * 1.0)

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

    def out_of_fold(
        self, weights: np.ndarray, coded: CodedRows, monotone: Iterable[int]
    ) -> np.ndarray:
        """Rows by classes: the evidence, summed with weights that are views by inputs."""
        rows = coded.rows
        evidence = np.zeros((len(rows.labels), rows.classes))
        ladders = [self._starts[index] + coded.monotone_codes[index] for index in monotone]

        def fill(fold: int) -> None:
            table = self._weighted_table(fold, weights)
            for slots in ladders:
                table[slots] = made_monotone(table[slots], self.counts[slots].sum(1), 1)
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
        # A column with no weight leaves none of its values in the model.
        if coded.categories and (used := np.flatnonzero(of_categories[0])).size:
            counts, finder = self.counts[self._number_slots :], coded.finder
            names = [finder.columns[place] for place in used]
            values = replace(
                coded.categories,
                counts=counts[finder.holds_value],
                pooled=counts[finder.other_slots],
            ).select(names)
            ladders = {name: own for name, own in coded.ladders.items() if name in names}
            of_used = of_categories[0, used].tolist()
            terms.append(CategoryHistograms(names, values, self.totals, of_used, ladders))
        return terms
