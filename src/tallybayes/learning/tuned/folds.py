"""The rows that the tuned model is fitted on: their folds, and how much each row counts.

Every stage of the fit is judged on rows that it did not learn from. That is only a fair test if a
row's copies and near copies are held out with it, so related rows share a fold.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from tallybayes.checks.related_rows import RelatedRows
from tallybayes.data.batch import Batch
from tallybayes.data.hashing import are_distinct, mixed
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.kernels.tallies import ratio
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey
from tallybayes.learning.tuned import constants

# With fewer cells than this, threads cost more time than they save.
_CELLS_WORTH_THREADS = 800_000


@dataclass
class TrainingRows:
    """Rows of the sample, fold after fold, in an order that does not depend on the table's."""

    sample: Batch
    # Where each row stands in the sample. A row of a frequency table stands in several folds.
    order: np.ndarray
    folds: list[slice]
    # Related rows have the same group, and stand next to each other.
    groups: np.ndarray
    # 32 random bits from each row's content. Draws follow them, so dropping rows changes few.
    hashes: np.ndarray
    labels: np.ndarray
    classes: int
    # What each row adds to the tallies, in the units of the user's weights.
    weights: np.ndarray
    # What it counts for in the loss. These sum, in each class, to its independent observations.
    observations: np.ndarray
    # By class, the weight of the whole table.
    table_counts: np.ndarray
    # True if these are all the table's rows, so that their tallies are the table's.
    is_whole: bool
    # This machine's threads, or one thread if the rows are too few to gain from more.
    threads: Runner

    @cached_property
    def batch(self) -> Batch:
        return self.sample.take(self.order)

    @cached_property
    def class_weights(self) -> np.ndarray:
        return np.bincount(self.labels, self.weights, self.classes)

    @cached_property
    def class_observations(self) -> np.ndarray:
        return np.bincount(self.labels, self.observations, self.classes)

    @cached_property
    def effective_size(self) -> float:
        """The number of independent observations that the rows are worth."""
        return self.class_observations.sum()

    @cached_property
    def scale_to_table(self) -> np.ndarray:
        """By class, the table's weight over that of these rows."""
        return np.ones(self.classes) if self.is_whole else self.table_counts / self.class_weights

    @cached_property
    def table_weights(self) -> np.ndarray:
        """The weight that each row stands for in the whole table, for the counts in displays."""
        return self.weights * self.scale_to_table[self.labels]

    @cached_property
    def units(self) -> np.ndarray:
        """By class, the weight of one observation: 8 if each row came 8 times, or weighs 8."""
        return self.class_weights / self.class_observations

    def take(self, positions: np.ndarray) -> "TrainingRows":
        """Some of the rows, in rising order. Each stays in its fold."""
        starts = np.searchsorted(positions, [fold.start for fold in self.folds]).tolist()
        return replace(
            self,
            order=self.order[positions],
            folds=[slice(*bounds) for bounds in pairwise([*starts, len(positions)])],
            groups=self.groups[positions],
            hashes=self.hashes[positions],
            labels=self.labels[positions],
            weights=self.weights[positions],
            observations=self.observations[positions],
            is_whole=False,
        )

    def draw(self, most: int) -> slice | np.ndarray:
        """A random sample of about this many of the rows, or all of them."""
        size = len(self.hashes)
        return slice(None) if size <= most else np.flatnonzero(self.hashes < 2**32 * most // size)

    def draw_by_class(self, most: int) -> np.ndarray:
        """The positions of about `most` of the rows. The largest classes are thinned first."""
        if len(self.labels) <= most:
            return np.arange(len(self.labels))
        sizes = np.bincount(self.labels)
        ascending = np.sort(sizes)
        # If the i smallest classes are kept whole, the others can each have this many rows.
        room = (most - ascending.cumsum() + ascending) / np.arange(len(sizes), 0, -1)
        quota = max(int(room[np.argmax(room < ascending)]), 1)
        by_class = np.argsort(self.labels.astype(np.int64) << 32 | self.hashes, kind="stable")
        places = np.arange(len(by_class)) - np.repeat(sizes.cumsum() - sizes, sizes)
        return np.sort(by_class[places < quota])


def pieces_of(rows: slice, size: int) -> list[slice]:
    """Consecutive slices of at most this size."""
    return [
        slice(start, min(start + size, rows.stop)) for start in range(rows.start, rows.stop, size)
    ]


def text_columns(columns: list[Column]) -> list[Column]:
    """Texts and sparse matrices, which are learned alike."""
    return [column for column in columns if column.type in ("text", "counts")]


def assign_folds(table: Survey, related: RelatedRows, threads: Runner) -> TrainingRows:
    """The sample's rows, weighted and sorted into stratified folds that keep groups whole."""
    sample = table.sample
    order = _content_order(related)
    groups, labels = related.groups[order], sample.labels[order]
    # How many independent observations each row is: 1/12 for one of 12 copies, 35 for a count.
    independence = related.observations[order]

    weights = _without_dominant_groups(sample.weights[order], independence, labels)
    observations = _observations(weights, independence, labels)
    count = _fold_count(table)
    folds = _fold_of_groups(groups, labels, count)
    pieces, folds, shares = _spread_frequencies(independence, folds, count)

    by_fold = np.argsort(folds.astype(np.uint8), kind="stable")
    pieces, shares = pieces[by_fold], shares[by_fold]
    bounds = np.cumsum([0, *np.bincount(folds)]).tolist()
    hashes = mixed(related.own_keys[order[pieces]], folds[by_fold]) >> np.uint64(32)
    return TrainingRows(
        sample=sample.batch,
        order=order[pieces],
        folds=[slice(start, stop) for start, stop in pairwise(bounds) if start < stop],
        groups=groups[pieces],
        hashes=hashes.astype(np.uint32),
        labels=labels[pieces],
        classes=sample.classes,
        weights=weights[pieces] * shares,
        observations=(observations[pieces] * shares).astype(np.float32),
        table_counts=table.tally.class_counts,
        is_whole=table.is_whole,
        threads=threads if len(order) * len(table.columns) > _CELLS_WORTH_THREADS else Runner(1),
    )


def _content_order(related: RelatedRows) -> np.ndarray:
    """The rows by group, and within a group by their own keys."""
    if are_distinct(related.groups):
        return np.argsort(related.groups)
    return np.lexsort((related.own_keys, related.groups))


def _without_dominant_groups(
    weights: np.ndarray, independence: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """A row that was copied thousands of times would be all that its class's tallies show.

    Such rows give up weight to the rest of their class, whose total stays as it is.
    """
    if independence.min() >= 1:
        return weights
    copies = 1 / np.minimum(independence, 1)
    usual_copies = ratio(np.bincount(labels), np.bincount(labels, 1 / copies), 1)
    kept = weights * np.minimum(constants.MOST_COPIES * usual_copies[labels] / copies, 1)
    return kept * ratio(np.bincount(labels, weights), np.bincount(labels, kept), 1)[labels]


def _observations(weights: np.ndarray, independence: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's weight in the loss. Unequal weights w are worth (sum w)^2 / sum w^2 rows (Kish).

    This is done within each class, so a class weight changes the prior and nothing else.
    """
    importance = weights / np.maximum(independence, 1)
    importance /= importance.max()
    sums, squares = (np.bincount(labels, independence * importance**power) for power in (1, 2))
    return independence * importance * ratio(sums, squares, 0)[labels]


def _fold_count(table: Survey) -> int:
    """Each fold has tallies of its own, so very many categories and classes get fewer folds."""
    numbers = sum(column.type in NUMERIC_TYPES for column in table.columns)
    counts = numbers * constants.FEWEST_BINS * table.sample.classes
    counts += table.categories.counts.size if table.categories else 0
    return int(np.clip(constants.FOLD_BUDGET // max(counts, 1), 2, constants.FOLDS))


def _fold_of_groups(groups: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """A group's fold follows from its key, so that dropping some rows moves no others.

    A class with few groups gives them to the folds in turn instead, so that every fold gets some.
    """
    is_first = np.append(True, groups[1:] != groups[:-1])
    if np.count_nonzero(is_first) == 1 < len(groups):
        # One group leaves nothing to hold out but its own rows.
        return _fold_of_groups(mixed(np.arange(len(groups))), labels, count)
    turns, classes = (groups[is_first] >> np.uint64(1)).astype(np.int64), labels[is_first]
    few = np.flatnonzero(np.bincount(classes)[classes] < count * constants.FEW_GROUPS_PER_FOLD)
    turns[few[np.argsort(classes[few], kind="stable")]] = np.arange(len(few))
    return (turns % count)[is_first.cumsum() - 1]


def _spread_frequencies(
    independence: np.ndarray, folds: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row that counts several observations is split among the folds, as they would be.

    Returns each piece's row, fold and share of the row.
    """
    if independence.max() <= 1:
        return np.arange(len(folds)), folds, np.ones(len(folds))
    pieces = np.minimum(np.ceil(independence), count).astype(int)
    rows = np.arange(len(folds)).repeat(pieces)
    nth = np.arange(len(rows)) - (pieces.cumsum() - pieces)[rows]
    # The last piece is what is left over, so that the shares change smoothly with the weight.
    size = np.maximum(independence / count, 1)[rows]
    shares = np.minimum(size, independence[rows] - nth * size) / independence[rows]
    return rows, (folds[rows] + nth) % count, shares
