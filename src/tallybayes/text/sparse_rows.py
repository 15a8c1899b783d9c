"""Rows of sparse counts, from a matrix or from text, and the loops over them."""

from typing import NamedTuple

import numpy as np

from tallybayes.data.batch import Batch, bad_number
from tallybayes.data.source import Rows
from tallybayes.errors import TallyError
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import LANES, lanes


class SparseRows(NamedTuple):
    """Row i has `values[j]` of feature `ids[j]`, for j from `bounds[i]` up to `bounds[i + 1]`.

    This is SciPy's CSR layout. A feature may stand in a row more than once.
    """

    bounds: np.ndarray
    ids: np.ndarray
    values: np.ndarray

    def totals(self, features: int, rows: Rows) -> np.ndarray:
        """Features by classes: the sum of the values, with these rows' labels and weights."""
        totals = np.zeros((features, rows.classes))
        accumulate(self, rows.labels, rows.weights, totals)
        return totals

    def add(self, slopes: np.ndarray, scores: np.ndarray) -> None:
        """Add each value times its feature's row of `slopes` to the row's scores."""
        _add(self, np.ascontiguousarray(slopes), scores)

    def products(self, slopes: np.ndarray) -> np.ndarray:
        """Entries by classes: what `add` would sum for each row."""
        products = slopes.take(self.ids, 0)
        products *= self.values[:, None]
        return products

    def as_counts(self) -> "SparseRows":
        """Without the entries that are zero or NaN. Any other value that is no count is refused."""
        if self.values.min(initial=1) > 0 and self.values.max(initial=1) < np.inf:
            return self
        return self.check().where(self.values > 0)

    def check(self, signed: bool = False) -> "SparseRows":
        """Refuse infinity, and negative values unless they are allowed."""
        bad = np.isinf(self.values) if signed else (self.values < 0) | (self.values == np.inf)
        if bad.any():
            first = bad.argmax()
            raise bad_number(f"x{self.ids[first]}", self.values[first])
        return self

    def summed(self, features: int) -> tuple["SparseRows", np.ndarray]:
        """Each feature once in a row, with its sum, and the position where it first stood.

        Values that are not above zero are dropped.
        """
        size = len(self.ids)
        bounds, firsts = np.zeros(len(self.bounds), np.int64), np.empty(size, np.int64)
        summed = SparseRows(bounds, np.empty(size, np.int32), np.empty(size))
        _sum_repeats(self, np.full(features, -1), summed, firsts)
        size = bounds[-1]
        return SparseRows(bounds, summed.ids[:size], summed.values[:size]), firsts[:size]

    def present(self, features: int, threshold: float = 0.0) -> "SparseRows":
        """Each feature once in a row, with the value 1, if its sum is above the threshold."""
        summed, _ = self.summed(features)
        present = summed.where(summed.values > threshold)
        return present._replace(values=np.ones(len(present.ids)))

    def where(self, keep: np.ndarray) -> "SparseRows":
        """Only the entries that `keep` marks."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        return SparseRows(kept.searchsorted(self.bounds), self.ids[kept], self.values[kept])

    def of_rows(self, rows: slice) -> "SparseRows":
        """A range of the rows. Its bounds still point into all the entries."""
        return self._replace(bounds=self.bounds[rows.start : rows.stop + 1])

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        """Each entry's value times its row's weight."""
        return self.values * weights.repeat(np.diff(self.bounds))

    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))


def matrix_rows(batch: Batch, width: int) -> SparseRows:
    """The rows of a sparse matrix, which must have this many columns."""
    if batch.width != width:
        raise TallyError(
            "matrix-width",
            "the matrix has {found:columns}, but the model was trained on {expected:,}.\n"
            "Build it with the same vocabulary.",
            found=batch.width,
            expected=width,
        )
    matrix = batch.counts()
    values = matrix.data
    if values.dtype not in (np.float64, np.int64):
        values = values.astype(np.float64)
    return SparseRows(matrix.indptr, matrix.indices, values)


def matrix_names(features: np.ndarray) -> list[str]:
    return [f"x{feature}" for feature in features.tolist()]


@kernel
def accumulate(
    rows: SparseRows, labels: np.ndarray, weights: np.ndarray, totals: np.ndarray
) -> None:
    """Add each row's values, times its weight, to its class's totals."""
    bounds, ids, values = rows
    for row in range(len(bounds) - 1):
        label, weight = np.uint64(labels[row]), weights[row]
        if weight == 0:
            continue
        for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            totals[np.uint32(ids[entry]), label] += weight * values[entry]


@kernel
def _add(rows: SparseRows, slopes: np.ndarray, scores: np.ndarray) -> None:
    (bounds, ids, values), last = rows, scores.shape[1] - 1
    for row in range(len(bounds) - 1):
        # A few classes at a time, so that the sums stay in registers across the row's entries.
        for first in range(0, last + 1, LANES):
            a, b, c, d, e = lanes(first, last)
            sum0 = sum1 = sum2 = sum3 = sum4 = 0.0
            for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                value, feature = values[entry], np.uint32(ids[entry])
                sum0 += value * slopes[feature, a]
                sum1 += value * slopes[feature, b]
                if last > 1:
                    sum2 += value * slopes[feature, c]
                    sum3 += value * slopes[feature, d]
                    sum4 += value * slopes[feature, e]
            sums = sum0, sum1, sum2, sum3, sum4
            for k in range(first, min(first + LANES, last + 1)):
                scores[row, k] += sums[k - first]


@kernel
def _sum_repeats(rows: SparseRows, latest: np.ndarray, out: SparseRows, firsts: np.ndarray) -> None:
    """`latest` holds each feature's latest entry in the output, which may be of an earlier row."""
    (bounds, ids, values), (new_bounds, new_ids, sums) = rows, out
    size = 0
    for row in range(len(bounds) - 1):
        for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            feature, value = np.uint64(ids[entry]), values[entry]
            if not value > 0:
                continue
            if latest[feature] >= new_bounds[row]:
                sums[latest[feature]] += value
            else:
                latest[feature] = size
                new_ids[size], sums[size], firsts[size] = feature, value, entry
                size += 1
        new_bounds[row + 1] = size
