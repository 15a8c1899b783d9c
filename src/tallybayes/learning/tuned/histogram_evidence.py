"""Naive Bayes evidence for each training row, from histograms of the other folds.

All inputs share one table of *slots*: each feature's bins, and then each category's values.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.kernels.lookup import add_cells, count_cells, padded
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.learning.tuned.weights import as_scores
from tallybayes.terms.tuned.bins import bins_per_feature
from tallybayes.terms.tuned.category_histograms import CategoryHistograms
from tallybayes.terms.tuned.estimates import ClassTotals, View, log_ratios, made_monotone, smoothed
from tallybayes.terms.tuned.number_histograms import NumberHistograms

_TILE_CELLS = 1 << 18


class Candidates(NamedTuple):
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
        spread = np.einsum("p,pvi->vi", of_pools, self.pools)
        spread[self.views, self.inputs] += of_singles
        return spread


class FoldHistograms:
    """Each fold's class counts, and the evidence that the other folds' counts give it."""

    def __init__(self, rows: TrainingRows, coded: CodedRows) -> None:
        self._rows, self._coded = rows, coded
        self._depth = bins_per_feature(coded.features)
        self._number_slots = len(coded.features) * self._depth
        number_starts = np.arange(len(coded.features)) * self._depth
        # Where each input's slots start, and then the number of slots.
        self._starts = np.append(number_starts, self._number_slots + coded.finder.starts)
        self._offsets = np.append(number_starts, np.full(len(coded.slots), self._number_slots))
        # Folds by slots by classes.
        self.counts = np.array([self._count(fold) for fold in rows.folds])

        unit = float(rows.class_weights.sum() / rows.class_observations.sum())
        self.totals = ClassTotals(rows.class_weights, rows.units, unit)
        # The usual rate for a kernel's width: it narrows with the fifth root of the rows.
        narrowing = float(rows.class_observations.sum()) ** -0.2
        self._views = [View(width * narrowing, []) for width in (0.0, *constants.SMOOTHING_WIDTHS)]
        # Folds by views by slots by classes.
        self.evidence = np.array([self._evidence_without(fold) for fold in range(len(rows.folds))])

    @property
    def view_count(self) -> int:
        return len(self._views)

    def _codes(self, rows: slice | np.ndarray) -> np.ndarray:
        """Rows by inputs: what `_offsets` turns into slots."""
        bins, slots = (
            codes[:, rows] if isinstance(rows, slice) else codes.take(rows, 1)
            for codes in (self._coded.bins, self._coded.slots)
        )
        bins = np.minimum(bins, np.uint8(self._depth - 1))
        return np.concatenate([bins, slots], dtype=np.int32).T

    def _tiles(self, fold: slice) -> list[slice]:
        step = max(_TILE_CELLS // max(len(self._offsets), 1), 1000)
        return [
            slice(start, min(start + step, fold.stop))
            for start in range(fold.start, fold.stop, step)
        ]

    def _count(self, fold: slice) -> np.ndarray:
        rows, slots = self._rows, int(self._starts[-1])
        counts = np.zeros((slots, rows.classes))
        for tile in self._tiles(fold):
            counts += count_cells(
                self._codes(tile),
                self._offsets,
                slots,
                rows.labels[tile],
                rows.weights[tile],
                rows.classes,
            )
        return counts

    @cached_property
    def whole_counts(self) -> np.ndarray:
        return self.counts.sum(0)

    def _by_feature(self, table: np.ndarray) -> np.ndarray:
        """The features' part of a table of slots, as features by bins by classes."""
        return table[: self._number_slots].reshape(-1, self._depth, table.shape[1])

    def of_category(self, table: np.ndarray, place: int) -> np.ndarray:
        """One category column's part of a table whose last axes are slots and classes."""
        start, stop = self._starts[len(self._coded.features) + place :][:2]
        return table[..., start:stop, :]

    def _evidence_without(self, fold: int) -> np.ndarray:
        counts, own = np.maximum(self.whole_counts - self.counts[fold], 0), self._rows.folds[fold]
        shares = self.totals.holding(
            np.maximum(
                self.totals.counts
                - np.bincount(self._rows.labels[own], self._rows.weights[own], self._rows.classes),
                0,
            )
        ).shares.astype(np.float32)
        pseudo_counts = (self.totals.pseudo_counts / self.totals.unit).astype(np.float32)
        counts /= self.totals.unit  # so that float32 can hold them, whatever the weights
        evidence = np.zeros((len(self._views), *counts.shape), np.float32)
        for view, out in zip(self._views, evidence, strict=True):
            # Categories have no neighbours, so only the first view is of them.
            spread = (
                smoothed(self._by_feature(counts), view.width).reshape(-1, len(shares))
                if view.width
                else counts
            )
            out[: len(spread)] = log_ratios(spread.astype(np.float32), shares, pseudo_counts)
        return evidence

    @cached_property
    def significance(self) -> np.ndarray:
        """Views by inputs: by how many standard errors the evidence favours the rows' own classes."""
        observations = (self.counts / self._rows.units).astype(np.float32)
        shares = (self._rows.class_observations / self._rows.class_observations.sum()).astype(
            np.float32
        )
        centred = self.evidence - np.einsum("fvsk,k->fvs", self.evidence, shares)[..., None]
        agreement = np.einsum("fvsk,fsk->vs", centred, observations)
        variance = np.einsum("fvsk,fvsk,fsk->vs", centred, centred, observations)
        agreement, variance = (
            np.add.reduceat(sums, self._starts[:-1], 1) for sums in (agreement, variance)
        )
        return agreement / np.sqrt(variance + 1e-9)

    def candidates(self) -> Candidates:
        """A view that beats chance alone gets a weight of its own.

        The rest share one weight with their like, so that many weak columns can count together
        while noise cannot be picked over.
        """
        coded = self._coded
        is_usable, has_neighbours = np.zeros((2, len(self._offsets)), bool)
        is_usable[coded.usable] = True
        has_neighbours[: len(coded.features)] = [
            len(feature.edges) > 1 for feature in coded.features
        ]
        is_offered = np.array(
            [is_usable & (has_neighbours | (not view.width)) for view in self._views]
        )
        # Of n scores of pure noise, the best stands about sqrt(2 log n) standard errors out.
        chance = np.sqrt(2 * np.log(is_offered.sum() + 1))
        scores = np.where(is_offered, self.significance, -np.inf).ravel()
        best = np.argsort(-scores, kind="stable")[: constants.MAX_FREE_VIEWS]
        views, inputs = np.divmod(np.sort(best[scores[best] > chance]), len(is_usable))

        is_weak = is_offered.copy()
        is_weak[views, inputs] = False
        is_plain = np.zeros_like(is_offered)
        is_plain[0], is_plain[-1] = ~has_neighbours, has_neighbours
        pools = np.array([is_weak & ~is_plain, is_weak & is_plain, is_offered & is_plain])
        return Candidates(views, inputs, pools * 1.0)

    def _table(self, fold: int, weights: np.ndarray) -> np.ndarray:
        """Slots by classes: a fold's evidence with these weights, which are views by inputs."""
        by_slot = weights.repeat(np.diff(self._starts), 1).astype(np.float32)
        return np.einsum("vs,vsk->sk", by_slot, self.evidence[fold])

    def views(self, candidates: Candidates, rows: np.ndarray) -> np.ndarray:
        """Candidates by scores by these rows."""
        blocks = []
        for fold, own_rows in enumerate(self._rows.folds_of(rows)):
            codes = self._codes(own_rows)
            places = (
                codes.T[candidates.inputs]
                + (self._offsets[candidates.inputs] + candidates.views * self._starts[-1])[:, None]
            )
            tables = as_scores(self.evidence[fold].reshape(-1, self._rows.classes), axis=1)
            singles = tables.take(places, 0)
            pooled = np.zeros((len(candidates.pools), len(own_rows), self._rows.classes))
            for members, out in zip(candidates.pools, pooled, strict=True):
                if members.any():
                    add_cells(codes, self._offsets, padded(self._table(fold, members)), out)
            block = np.concatenate([singles, as_scores(pooled, axis=2)], dtype=np.float32)
            blocks.append(block.transpose(0, 2, 1))
        return np.concatenate(
            blocks, axis=2, out=np.empty((*blocks[0].shape[:2], len(rows)), np.float32)
        )

    def add_evidence(self, weights: np.ndarray, scores: np.ndarray) -> None:
        """Add the weighted out-of-fold evidence to all the rows by classes."""
        directions = self._coded.directions
        for fold, rows in enumerate(self._rows.folds):
            table = self._table(fold, weights)
            for index in np.flatnonzero(directions):
                own, counts = (
                    self._by_feature(it)[index, :-1] for it in (table, self.whole_counts)
                )
                own[:] = made_monotone(own, counts.sum(1), directions[index])
            table = padded(table)
            for tile in self._tiles(rows):
                add_cells(self._codes(tile), self._offsets, table, scores[tile])

    def terms(self, weights: np.ndarray) -> list[NumberHistograms | CategoryHistograms]:
        """With the counts of all the training rows."""
        coded, features = self._coded, len(self._coded.features)
        terms: list[NumberHistograms | CategoryHistograms] = []
        if features:
            views = [
                replace(view, weights=own[:features].tolist())
                for view, own in zip(self._views, weights, strict=True)
            ]
            columns = list(dict.fromkeys(coded.columns[:features]))
            counts = self._by_feature(self.whole_counts)
            terms.append(
                NumberHistograms(
                    columns, coded.features, counts, self.totals, views, coded.directions.tolist()
                )
            )
        if coded.categories:
            views = [replace(self._views[0], weights=weights[0, features:].tolist())]
            counts = self.whole_counts[self._number_slots :]
            pooled = counts[coded.finder.other_slots]
            values = replace(
                coded.categories, counts=counts[coded.finder.holds_value], pooled=pooled
            )
            terms.append(CategoryHistograms(values.columns, values, self.totals, views))
        return terms
