"""Numbers that stand for cells and rows: equal where those are equal, in any part of a table."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from tallybayes.learning.copies import (
    are_distinct,
    fingerprints,
    judge_repeats,
    matrix_fingerprints,
)
from tallybayes.tables.batch import Batch
from tallybayes.tables.prose import string_type
from tallybayes.tables.schema import Column
from tallybayes.tables.spelling import folded

EMPTY = 0
_NUMERIC = ("number", "date")
_PROSE_ROWS = 1000
# Copies below these shares of the rows and of each class move no figure much: the usual folds stay.
_FEW_COPIES, _FEW_IN_CLASS = 0.01, 0.1


def cell_keys(batch: Batch, column: Column) -> np.ndarray:
    if column.type == "counts":
        return matrix_fingerprints(batch)
    if column.type in _NUMERIC:
        return _number_keys(batch.numbers([column.name])[:, 0])
    codes, levels = batch.categories(column.name)
    fold = column.fold and column.type == "category"
    digests = b"".join(_digest(level, fold) for level in levels)
    return np.frombuffer(digests + bytes(8), np.uint64)[codes]


def _number_keys(numbers: np.ndarray) -> np.ndarray:
    # Adding zero turns -0.0 into 0.0, and inverting the bits keeps that apart from EMPTY.
    keys = np.add(numbers, 0.0, dtype=np.float64).view(np.uint64)
    np.invert(keys, out=keys)
    keys[np.isnan(numbers)] = EMPTY
    return keys


def _digest(level: Any, fold: bool) -> bytes:
    text = folded(str(level)) if fold else repr(level)
    return blake2b(text.encode(errors="replace"), digest_size=8).digest()


def row_keys(batches: Sequence[Batch], columns: Sequence[Column]) -> np.ndarray:
    numeric = [column.name for column in columns if column.type in _NUMERIC]
    others = [column for column in columns if column.type not in _NUMERIC]

    def keys_of(batch: Batch) -> np.ndarray:
        keys = [cell_keys(batch, column) for column in others]
        if numeric:
            keys.append(fingerprints(_number_keys(batch.numbers(numeric)).T))
        return fingerprints(np.array(keys))

    return np.concatenate(list(map(keys_of, batches)))


def with_labels(keys: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return fingerprints(np.array([keys, labels.astype(np.uint64)]))


def _is_prose(batch: Batch, column: Column) -> bool:
    """Two people hardly write the same text, whichever kind its column was given."""
    if column.type != "category":
        return column.type == "text"
    return string_type(batch.take(slice(_PROSE_ROWS)).texts(column.name)) == "text"


def first_equal(keys: np.ndarray) -> np.ndarray:
    """For each key, the position of the first that equals it."""
    _, first, sets = np.unique(keys, return_index=True, return_inverse=True)
    return first[sets]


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
