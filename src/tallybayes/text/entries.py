"""Rows of sparse counts, from a matrix or from text, and the two loops over them."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tallybayes.data.bad_numbers import bad_number
from tallybayes.data.batch import Batch
from tallybayes.errors import TallyError
from tallybayes.kernels.compiler import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Entries(NamedTuple):
    """Row i has `values[j]` of feature `ids[j]`, for j from `bounds[i]` up to `bounds[i + 1]`.

    A feature may stand in a row more than once.
    """

    bounds: np.ndarray
    ids: np.ndarray
    values: np.ndarray

    def totals(
        self, features: int, labels: np.ndarray, weights: np.ndarray, classes: int
    ) -> np.ndarray:
        """Features by classes: the summed values."""
        totals = np.zeros((features, classes))
        _accumulate(*self, labels, weights, totals)
        return totals

    def add(self, slopes: np.ndarray, scores: np.ndarray) -> None:
        """Add each value times its feature's line of `slopes` to the row's scores."""
        _add(*self, np.ascontiguousarray(slopes), scores)

    def gathered(self, features: int) -> "Entries":
        """With a feature's sum for a row in its first entry above zero, and 0 in the rest."""
        values = np.zeros(len(self.ids))
        _gather(*self, np.full(features, -1), values)
        return Entries(self.bounds, self.ids, values)

    def present(self, features: int) -> "Entries":
        """With 1 in place of each sum."""
        return self._replace(values=np.sign(self.gathered(features).values))

    def matrix(self, features: int) -> "csr_array":
        from scipy.sparse import csr_array

        bounds = self.bounds.astype(self.ids.dtype, copy=False)
        return csr_array((self.values, self.ids, bounds), (len(bounds) - 1, features))

    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))


def matrix_entries(batch: Batch, width: int, signed: bool = False) -> Entries:
    """The entries of a count matrix. NaN counts as nothing. `signed` allows negatives."""
    if batch.width != width:
        raise TallyError(
            f"the matrix has {batch.width:,} columns, but the model was trained on {width:,}.\n"
            "Build it with the same vocabulary."
        )
    matrix = batch.counts()
    ids, values = matrix.indices, matrix.data
    if values.dtype not in (np.float64, np.int64):
        values = values.astype(np.float64)
    if len(ids) and not 0 <= np.fmin.reduce(values) <= np.fmax.reduce(values) < np.inf:
        for at in np.flatnonzero(((values < 0) & (not signed)) | np.isinf(values))[:1]:
            raise bad_number(f"x{ids[at]}", values[at])
    return Entries(matrix.indptr, ids, values)


def matrix_names(features: np.ndarray) -> list[str]:
    return [f"x{at}" for at in features.tolist()]


@kernel
def _accumulate(
    bounds: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> None:
    for row in range(len(bounds) - 1):
        label, weight = np.uint64(labels[row]), weights[row]
        for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            if values[at] > 0:
                totals[np.uint64(ids[at]), label] += weight * values[at]


@kernel
def _add(
    bounds: np.ndarray, ids: np.ndarray, values: np.ndarray, slopes: np.ndarray, scores: np.ndarray
) -> None:
    classes = scores.shape[1]
    for row in range(len(bounds) - 1):
        start, stop = np.uint64(bounds[row]), np.uint64(bounds[row + 1])
        if classes >= 16:
            for at in range(start, stop):
                value, feature = values[at], np.uint64(ids[at])
                if value > 0:
                    for k in range(classes):
                        scores[row, k] += value * slopes[feature, k]
            continue
        # Too few classes for vectors: two at a time, with the sums in registers.
        for k in range(0, classes, 2):
            other = min(k + 1, classes - 1)
            a = b = 0.0
            for at in range(start, stop):
                value, feature = values[at], np.uint64(ids[at])
                if value > 0:
                    a += value * slopes[feature, np.uint64(k)]
                    b += value * slopes[feature, np.uint64(other)]
            scores[row, k] += a
            if other > k:
                scores[row, other] += b


@kernel
def _gather(
    bounds: np.ndarray, ids: np.ndarray, values: np.ndarray, latest: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(bounds) - 1):
        for at in range(bounds[row], bounds[row + 1]):
            if values[at] > 0:
                if latest[ids[at]] < bounds[row]:
                    latest[ids[at]] = at
                out[latest[ids[at]]] += values[at]
