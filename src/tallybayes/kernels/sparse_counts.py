"""Counts of values by classes: an array, or with many of both a SciPy sparse array.

Both can be sliced and summed alike, and the rest of what they need is here. SciPy is slow to
import, so only a sparse table does that.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    ClassCounts = Any
else:
    ClassCounts = object  # With this type, msgspec leaves a field to the model file's own reader.

# A table is sparse if it has this many classes and cells. Fewer are quicker in full.
_MANY_CLASSES, _MANY_CELLS = 32, 4_000_000


def should_be_sparse(values: int, classes: int) -> bool:
    return classes >= _MANY_CLASSES and values * classes > _MANY_CELLS


def is_sparse(table: ClassCounts) -> bool:
    return not isinstance(table, np.ndarray)


def sparse(*arguments: Any) -> ClassCounts:
    """SciPy's `csr_array`, which sums the counts of a pair that is listed twice."""
    from scipy.sparse import csr_array

    return csr_array(*arguments)


def dense(table: ClassCounts) -> np.ndarray:
    return table.toarray() if is_sparse(table) else table


def stacked(tables: list[ClassCounts]) -> ClassCounts:
    """The tables end to end: sparse if any is, or if together they should be."""
    size = sum(table.shape[0] for table in tables)
    if not (should_be_sparse(size, tables[0].shape[1]) or any(map(is_sparse, tables))):
        return np.concatenate(tables)
    from scipy.sparse import vstack

    return vstack(list(map(sparse, tables)), "csr")


def summed_rows(size: int, *pieces: tuple[ClassCounts, slice | np.ndarray]) -> ClassCounts:
    """A table of this many rows, sparse if any piece is. A piece is a table, and where its rows go.

    >>> summed_rows(2, (np.array([[1, 2], [3, 4]]), np.array([1, 1]))).tolist()
    [[0.0, 0.0], [4.0, 6.0]]
    """
    shape = size, *pieces[0][0].shape[1:]
    if any(is_sparse(table) for table, _ in pieces):
        places, listed = np.arange(size), [(sparse(table).tocoo(), into) for table, into in pieces]
        entries = [(pairs.data, places[into][pairs.row], pairs.col) for pairs, into in listed]
        counts, rows, classes = map(np.concatenate, zip(*entries, strict=True))
        return sparse((counts, (rows, classes)), shape)
    total = np.zeros(shape)
    for table, into in pieces:
        if isinstance(into, slice) or np.bincount(into).max(initial=0) < 2:
            total[into] += table
        else:
            np.add.at(total, into, table)
    return total


def two_largest(table: ClassCounts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: its largest count, its second largest, and the class of the largest."""
    if not is_sparse(table):
        ordered = np.sort(table, axis=1)
        second = ordered[:, -2] if table.shape[1] > 1 else np.zeros(len(table))
        return ordered[:, -1], second, table.argmax(1)
    pairs = table.tocoo()
    order = np.lexsort((-pairs.data, pairs.row))
    rows = pairs.row[order]
    ranks = np.arange(len(rows)) - table.indptr[rows]
    largest, best = np.zeros((2, table.shape[0])), np.zeros(table.shape[0], np.int64)
    largest[ranks[ranks < 2], rows[ranks < 2]] = pairs.data[order[ranks < 2]]
    best[rows[ranks == 0]] = pairs.col[order[ranks == 0]]
    return largest[0], largest[1], best
