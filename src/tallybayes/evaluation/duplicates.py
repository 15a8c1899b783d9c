"""Which rows copy others, and so must stay with them on one side of a split."""

from collections.abc import Sequence

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.column_types import string_type
from tallybayes.data.hashing import are_distinct, cell_keys, fingerprints, first_equal, row_keys
from tallybayes.data.schema import Column
from tallybayes.learning.tuned.copies import judge_repeats

_PROSE_ROWS = 1000
# Copies below these shares of the rows and of each class move no figure much: the usual folds stay.
_FEW_COPIES, _FEW_IN_CLASS = 0.01, 0.1


def with_labels(keys: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return fingerprints(np.array([keys, labels.astype(np.uint64)]))


def _is_prose(batch: Batch, column: Column) -> bool:
    """Two people hardly write the same text, whichever kind its column was given."""
    if column.type != "category":
        return column.type == "text"
    return string_type(batch.take(slice(_PROSE_ROWS)).texts(column.name)) == "text"


def originals(
    batches: Sequence[Batch], columns: Sequence[Column], labels: np.ndarray, share: float = 1.0
) -> np.ndarray | None:
    """For each row, the position of the row that it copies, or its own. None if copies are few.

    Rows with a negative label are no one's copies. The rows are `share` of their table.
    """
    if are_distinct(every := row_keys(batches, columns)):
        return None
    usable = np.flatnonzero(labels >= 0)
    keys, labels = every[usable], labels[usable]

    def collision(distinct: np.ndarray) -> float:
        if any(_is_prose(batches[0], column) for column in columns):
            return 0.0
        chance = 1.0
        for column in columns:
            cells = np.concatenate([cell_keys(batch, column) for batch in batches])
            counts = np.unique_counts(cells[usable[distinct]]).counts
            chance *= (counts**2).sum() / len(distinct) ** 2
        return chance

    def are_few(copies: np.ndarray) -> bool:
        # A sample holds a copy only if it also drew the original.
        in_class = np.maximum(_FEW_IN_CLASS * share * np.bincount(labels), 2)
        in_all = max(_FEW_COPIES * share * len(labels), 2)
        return bool(copies.sum() < in_all and (np.bincount(labels, copies) < in_class).all())

    positions, first = np.arange(len(keys)), first_equal(with_labels(keys, labels))
    if are_few(first != positions):
        return None
    seen = judge_repeats(keys, labels, np.ones(len(keys)), collision)
    # Equal rows may be several real observations, each copied a number of times.
    copies = np.ones(len(keys), np.int64)
    copies[seen.rows] = seen.held.round()
    order = np.argsort(first, kind="stable")
    nth = positions - np.searchsorted(first[order], first[order])
    first[order] = order[positions - nth % copies[first[order]]]
    if are_few(first != positions):
        return None
    found = np.arange(len(every))
    found[usable] = usable[first]
    return found
