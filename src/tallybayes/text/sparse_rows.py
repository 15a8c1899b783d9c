"""Rows of sparse counts, from a matrix or from text, and the loops over them."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tallybayes.data.bad_numbers import bad_number
from tallybayes.data.batch import Batch
from tallybayes.errors import TallyError
from tallybayes.kernels.compiler import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# From this many classes, the loop over classes is long enough for vector instructions.
_MANY_CLASSES = 16
_LANES = 4


class SparseRows(NamedTuple):
    """Row i has `values[j]` of feature `ids[j]`, for j from `bounds[i]` up to `bounds[i + 1]`.

    This is SciPy's CSR layout. A feature may stand in a row more than once. NaN counts as 0.
    """

    bounds: np.ndarray
    ids: np.ndarray
    values: np.ndarray

    def totals(
        self, features: int, labels: np.ndarray, weights: np.ndarray, classes: int
    ) -> np.ndarray:
        """Features by classes: the weighted sum of the values, which must be counts."""
        totals = np.zeros((features, classes))
        if _accumulate(*self, labels, weights, totals):
            self.check()
        return totals

    def add(self, slopes: np.ndarray, scores: np.ndarray) -> None:
        """Add each count times its feature's row of `slopes` to the row's scores."""
        add = _add_many_classes if scores.shape[1] >= _MANY_CLASSES else _add_few_classes
        if add(*self, np.ascontiguousarray(slopes), scores):
            self.check()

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
        summed = SparseRows(
            np.zeros(len(self.bounds), np.int64), np.empty(size, np.int32), np.empty(size)
        )
        firsts = np.empty(size, np.int64)
        _sum_repeats(*self, np.full(features, -1), *summed, firsts)
        size = summed.bounds[-1]
        return SparseRows(summed.bounds, summed.ids[:size], summed.values[:size]), firsts[:size]

    def present(self, features: int, threshold: float = 0.0) -> "SparseRows":
        """Each feature once in a row: 1 if its sum is above the threshold, and otherwise 0."""
        summed, _ = self.summed(features)
        return summed._replace(values=(summed.values > threshold) * 1.0)

    def where(self, keep: np.ndarray) -> "SparseRows":
        """Only the entries that `keep` marks."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        return SparseRows(kept.searchsorted(self.bounds), self.ids[kept], self.values[kept])

    def matrix(self, features: int) -> "csr_array":
        from scipy.sparse import csr_array

        bounds = self.bounds.astype(self.ids.dtype, copy=False)
        return csr_array((self.values, self.ids, bounds), (len(bounds) - 1, features))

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
def _accumulate(
    bounds: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> bool:
    """Like the two kernels below, it returns True if it met a value that is not a count."""
    suspect = False
    for row in range(len(bounds) - 1):
        label, weight = np.uint64(labels[row]), weights[row]
        for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            value = values[entry]
            if 0 < value < np.inf:
                totals[np.uint64(ids[entry]), label] += weight * value
            elif value != 0:
                suspect = True
    return suspect


@kernel
def _add_many_classes(
    bounds: np.ndarray, ids: np.ndarray, values: np.ndarray, slopes: np.ndarray, scores: np.ndarray
) -> bool:
    suspect = False
    for row in range(len(bounds) - 1):
        for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            value, feature = values[entry], np.uint64(ids[entry])
            if 0 < value < np.inf:
                for k in range(scores.shape[1]):
                    scores[row, k] += value * slopes[feature, k]
            elif value != 0:
                suspect = True
    return suspect


@kernel
def _add_few_classes(
    bounds: np.ndarray, ids: np.ndarray, values: np.ndarray, slopes: np.ndarray, scores: np.ndarray
) -> bool:
    """Four classes at a time, so that their sums stay in registers along the row."""
    suspect = False
    last = scores.shape[1] - 1
    for row in range(len(bounds) - 1):
        for first in range(0, last + 1, _LANES):
            k0, k1 = np.uint64(first), np.uint64(min(first + 1, last))
            k2, k3 = np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
            sum0, sum1 = scores[row, k0], scores[row, k1]
            sum2, sum3 = scores[row, k2], scores[row, k3]
            for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                value, feature = values[entry], np.uint64(ids[entry])
                if 0 < value < np.inf:
                    sum0 += value * slopes[feature, k0]
                    sum1 += value * slopes[feature, k1]
                    sum2 += value * slopes[feature, k2]
                    sum3 += value * slopes[feature, k3]
                elif value != 0:
                    suspect = True
            # Spare lanes repeat the last class, so they write the same sum again.
            scores[row, k0], scores[row, k1] = sum0, sum1
            scores[row, k2], scores[row, k3] = sum2, sum3
    return suspect


@kernel
def _sum_repeats(
    bounds: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    latest: np.ndarray,
    new_bounds: np.ndarray,
    new_ids: np.ndarray,
    sums: np.ndarray,
    firsts: np.ndarray,
) -> None:
    """`latest` holds each feature's latest entry in the output, which may be of an earlier row."""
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
