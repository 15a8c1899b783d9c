"""Naive Bayes evidence for each training row, from histograms of the other folds.

All inputs share one table of *slots*: each feature's bins, and then each category's values. A
fold's table of evidence has those slots as counted, and then the features' again for each smoothed
view.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from tallybayes.kernels.compiler import kernel
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.weights import as_evidence, score_count
from tallybayes.terms.tuned.bins import bins_per_feature, special_cells
from tallybayes.terms.tuned.histograms import (
    CategoryHistograms,
    ClassTotals,
    NumberHistograms,
    View,
    made_monotone,
    smoothed,
)


class FoldHistograms:
    """Each fold's class counts, and the evidence that the other folds' counts give it."""

    def __init__(self, coded: CodedRows) -> None:
        rows = coded.rows
        self._rows, self._coded = rows, coded
        self._depth = bins_per_feature(coded.features)
        self._number_slots = len(coded.features) * self._depth
        # Where each input's slots start, and then the number of slots.
        self._starts = np.append(
            np.arange(len(coded.features)) * self._depth, self._number_slots + coded.finder.starts
        )
        slots = self._starts[-1]

        # As in kernel density estimation, the width narrows with the fifth root of the rows.
        narrowing = float(rows.effective_size) ** -0.2
        self.widths = [0.0, *(width * narrowing for width in constants.SMOOTHING_WIDTHS)]
        # Where each view starts in a table of evidence, and then the table's length.
        self._view_starts = np.append(0, slots + self._number_slots * np.arange(len(self.widths)))
        # Each class has one observation as its pseudo-count: Laplace's rule.
        self.totals = ClassTotals(
            rows.class_weights, rows.units, pseudo_counts=np.ones(rows.classes)
        )

        # Folds by slots by classes, and the same of all the rows.
        self.fold_counts = np.zeros((len(rows.folds), slots, rows.classes))
        list(rows.threads.map(self._count, range(len(rows.folds))))
        self.counts = self.fold_counts.sum(0)

        # For each fold, scores by its table of evidence.
        self._special = special_cells(coded.features)
        folds = rows.threads.map(self._evidence_without, range(len(rows.folds)))
        self._evidence, agreements = zip(*folds, strict=True)
        sums, squares = np.sum(agreements, 0)
        # Views by inputs: by how many standard errors the evidence favours the rows' own classes.
        # Under chance the sum has a mean of zero. Its variance is twice the summed squares, because
        # a chance match between two rows raises the evidence of both.
        self.significance = sums / np.sqrt(2 * squares + 1e-9)

    def _count(self, fold: int) -> None:
        coded, rows, own = self._coded, self._rows, self._rows.folds[fold]
        labelled, counts = (rows.labels[own], rows.weights[own]), self.fold_counts[fold]
        _count_slots(coded.bins, coded.slots, own.start, self._starts, *labelled, counts)

    def _of_features(self, table: np.ndarray) -> np.ndarray:
        """The features' part of a table of slots by classes, as features by bins by classes."""
        return table[: self._number_slots].reshape(-1, self._depth, table.shape[1])

    def of_category(self, table: np.ndarray, place: int) -> np.ndarray:
        """One category column's part of a table of slots by classes."""
        start, stop = self._number_slots + self._coded.finder.starts[place : place + 2]
        return table[..., start:stop, :]

    def _evidence_without(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The fold's table of evidence, and its rows' agreement with it."""
        rows, own = self._rows, self._rows.folds[fold]
        held_weights = np.bincount(rows.labels[own], rows.weights[own], rows.classes)
        shares = self.totals.with_counts(np.maximum(self.totals.counts - held_weights, 0)).shares
        # The class shares of all the rows, without the smoothing that `shares` has.
        frequencies = rows.class_observations / rows.effective_size
        per_weight = np.tile(1 / rows.units, (len(self.counts), 1))
        held = self.fold_counts[fold] * per_weight
        others = np.maximum(self.counts * per_weight - held, 0)

        evidence = np.zeros((score_count(rows.classes), self._view_starts[-1]), np.float32)
        agreement = np.zeros((2, len(self.widths), len(self._starts) - 1))
        for view, width in enumerate(self.widths):
            counts = smoothed(self._of_features(others), width, self._special) if view else others
            counts, start = counts.reshape(-1, rows.classes), self._view_starts[view]
            sums, starts = agreement[:, view], self._starts[self._starts <= len(counts)]
            _fill_evidence(counts, held, starts, shares, frequencies, evidence, start, sums)
        return evidence, agreement

    @cached_property
    def usable(self) -> np.ndarray:
        """The usable inputs, less the columns of rare values, like addresses, that say nothing."""
        coded = self._coded
        is_noise = np.zeros(len(coded.columns), bool)
        for place, index in enumerate(range(len(coded.features), len(is_noise))):
            sizes = np.sort(self.of_category(self.counts, place).sum(1))[::-1]
            # The trees could still use a column if most of its rows lie in values that they know.
            common = sizes[: constants.MANY_VALUES]
            in_common = common.sum(where=common >= constants.FEW_ROWS * self._rows.weights.mean())
            if np.count_nonzero(sizes) > constants.MANY_VALUES and 2 * in_common < sizes.sum():
                is_noise[index] = self.significance[0, index] < constants.CLEAR_ERRORS
        return coded.usable[~is_noise[coded.usable]]

    def candidates(self, most_singles: int) -> np.ndarray:
        """Candidates by views by inputs: 1 for each of the views that share a candidate's weight.

        A view that beats chance alone is a candidate by itself. The rest share one weight with
        their like, in a *pool*, so that many weak columns can count together while noise cannot be
        picked over. The last candidate is plain naive Bayes.
        """
        coded, significance = self._coded, self.significance
        is_usable, has_neighbours = np.zeros((2, significance.shape[1]), bool)
        is_usable[self.usable] = True
        # A passing date is tallied later. Here it would take weight from its month and weekday,
        # which are all that a later date has.
        is_usable[coded.passing] = False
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

        singles = np.zeros((len(views), *is_offered.shape), bool)
        singles[np.arange(len(views)), views, inputs] = True

        is_weak = is_offered & ~singles.any(0)
        is_plain = np.zeros_like(is_offered)
        is_plain[0], is_plain[-1] = ~has_neighbours, has_neighbours
        pools = [is_weak & ~is_plain, is_weak & is_plain, is_offered & is_plain]
        return np.concatenate([singles, pools], dtype=np.float32)

    def views(self, weights: np.ndarray, coded: CodedRows) -> np.ndarray:
        """Weighted sums of out-of-fold evidence, for some or all of the rows that were counted.

        `weights` is sums by views by inputs, and the result is sums by scores by rows.
        """
        rows = coded.rows
        sums = np.zeros((len(weights), score_count(rows.classes), len(rows.labels)), np.float32)
        members = np.argwhere(weights.any(1))

        def fill(fold: int) -> None:
            own, layout = rows.folds[fold], (self._starts, self._view_starts)
            codes = coded.bins, coded.slots, own.start, own.stop
            _add_evidence(*codes, *layout, self._evidence[fold], members, weights, sums)

        list(rows.threads.map(fill, range(len(rows.folds))))
        return sums

    def out_of_fold(
        self, weights: np.ndarray, coded: CodedRows, monotone: Iterable[int]
    ) -> np.ndarray:
        """Rows by classes: the evidence, summed with weights that are views by inputs.

        For the `monotone` inputs, each fold's evidence is first put in order, as the term's is.
        """
        scores = self.views(weights[None].astype(np.float32), coded)[0]
        for index in monotone:
            start, stop = self._starts[index : index + 2]
            ladder, views = coded.monotone_codes[index], np.flatnonzero(weights[:, index])
            places = self._view_starts[views, None] + start + ladder
            sizes = self.counts[start + ladder].sum(1)
            slots = np.minimum(coded.codes_of(index), stop - start - 1)
            for fold, evidence in zip(coded.rows.folds, self._evidence, strict=True):
                free, change = weights[views, index] @ evidence[0, places], np.zeros(stop - start)
                ordered = made_monotone(as_evidence(free[:, None]), sizes, 1)
                change[ladder] = ordered[:, 1] - ordered[:, 0] - free
                scores[0, fold] += change[slots[fold]]
        return as_evidence(scores.T)

    def terms(
        self, weights: np.ndarray, lines: np.ndarray | None = None
    ) -> list[NumberHistograms | CategoryHistograms]:
        """With the counts of all the training rows, these weights, and any straight lines."""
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
                lines=lines,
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


@kernel
def _count_slots(
    bins: np.ndarray,
    categories: np.ndarray,
    first: int,
    starts: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add the weights of the rows from `first` on to `counts`, which is slots by classes."""
    slots = np.empty(len(labels), np.uint32)
    for index in range(len(starts) - 1):
        _find_slots(bins, categories, first, starts, index, slots)
        for row in range(len(labels)):
            counts[np.uint64(starts[index]) + slots[row], np.uint32(labels[row])] += weights[row]


@kernel
def _find_slots(
    bins: np.ndarray,
    categories: np.ndarray,
    first: int,
    starts: np.ndarray,
    index: int,
    slots: np.ndarray,
) -> None:
    """Fill `slots` for one input and the rows from `first` on. An empty number has the last."""
    last, rows = np.uint32(starts[index + 1] - starts[index] - 1), np.uint64(len(slots))
    if index < len(bins):
        for row in range(rows):
            slots[row] = min(np.uint32(bins[np.uint64(index), np.uint64(first) + row]), last)
    else:
        for row in range(rows):
            slots[row] = categories[np.uint64(index - len(bins)), np.uint64(first) + row]


@kernel
def _fill_evidence(
    counts: np.ndarray,
    held: np.ndarray,
    starts: np.ndarray,
    shares: np.ndarray,
    frequencies: np.ndarray,
    evidence: np.ndarray,
    start: int,
    agreement: np.ndarray,
) -> None:
    """Write the evidence of `counts` from `start` on, and sum how the `held` counts agree with it.

    The evidence is that of `histograms.log_ratios`. A row's *agreement* is its own class's evidence
    less the mean over the classes, by their `frequencies`. Each input sums it, and its square.
    """
    classes, logs = len(shares), np.zeros(len(shares), np.float32)
    # Only differences matter, so of two classes the first needs no logarithm.
    first_scored = classes - len(evidence)
    for index in range(len(starts) - 1):
        for slot in range(starts[index], starts[index + 1]):
            total, mean = 0.0, 0.0
            for k in range(classes):
                total += counts[slot, k]
            if not total:
                continue
            first_inverse = (total * shares[0] + 1) / (counts[slot, 0] + 1) if first_scored else 1.0
            for k in range(first_scored, classes):
                ratio = first_inverse * (counts[slot, k] + 1) / (total * shares[k] + 1)
                logs[k] = evidence[k - first_scored, start + slot] = np.log(np.float32(ratio))
                mean += frequencies[k] * logs[k]
            for k in range(classes):
                agreement[0, index] += held[slot, k] * (logs[k] - mean)
                agreement[1, index] += held[slot, k] * (logs[k] - mean) ** 2


@kernel
def _add_evidence(
    bins: np.ndarray,
    categories: np.ndarray,
    first: int,
    stop: int,
    starts: np.ndarray,
    view_starts: np.ndarray,
    evidence: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each (sum, input) of `members`, add the input's weighted views for one fold's rows."""
    slots, table = np.empty(stop - first, np.uint32), np.empty(starts[-1], np.float32)
    for member in range(len(members)):
        target, index = members[member, 0], members[member, 1]
        _find_slots(bins, categories, first, starts, index, slots)
        size = np.uint64(starts[index + 1] - starts[index])
        for score in range(len(evidence)):
            for slot in range(size):
                table[slot] = 0
            for view in range(weights.shape[1] if index < len(bins) else 1):
                weight = weights[target, view, index]
                start = np.uint64(view_starts[view] + starts[index])
                for slot in range(size if weight else np.uint64(0)):
                    table[slot] += weight * evidence[score, start + slot]
            for row in range(np.uint64(len(slots))):
                sums[np.uint64(target), score, np.uint64(first) + row] += table[slots[row]]
