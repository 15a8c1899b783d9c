"""An interaction's evidence, shared exactly among its columns by their Shapley values.

The worth of a set of columns is the table's mean over the training rows that agree with a row in
those columns, as in TreeSHAP. So a combination of cells that never occurs plays no part, and
columns that say the same share the credit, whichever of them a tree happens to ask first.

With `independent`, the other columns are drawn from training each on its own instead. Those values
change more between like fits, but one that only rises in the table also only rises in its share.
"""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np

from tallybayes.kernels.compiler import kernel

# Where no training row agrees, the mean is that of independent columns, which have this much say.
_SMOOTHING = 1e-6


def shapley_values(
    evidence: np.ndarray, rows: np.ndarray, columns: Sequence[Hashable], independent: bool
) -> np.ndarray:
    """Each distinct column's share of each cell, on a new first axis. They add up to `evidence`.

    `columns` names the column that each axis of `rows` reads. `evidence` also has the class last.
    """
    distinct = list(dict.fromkeys(columns))
    offsets = _offsets(rows.shape, tuple(map(distinct.index, columns)))
    # Minus infinity has no mean. It is given to every column of the cells that hold it.
    is_impossible = np.isneginf(evidence)
    finite = np.where(is_impossible, 0, evidence).reshape(rows.size, -1)
    shares = np.zeros((len(distinct), *finite.shape))
    weights = _weights(np.ascontiguousarray(rows).ravel(), offsets, independent)
    _add_shares(
        np.ascontiguousarray(finite), weights, offsets, _coefficients(len(distinct)), shares
    )
    return np.where(is_impossible, -np.inf, shares.reshape(-1, *evidence.shape))


@lru_cache(256)
def _offsets(shape: tuple[int, ...], owners: tuple[int, ...]) -> np.ndarray:
    """Columns by cells: the part of each cell's number that comes from each column's axes."""
    offsets = np.zeros((max(owners) + 1, math.prod(shape)), np.int64)
    for axis, cells in enumerate(np.indices(shape)):
        offsets[owners[axis]] += cells.ravel() * math.prod(shape[axis + 1 :])
    return offsets


def _weights(rows: np.ndarray, offsets: np.ndarray, independent: bool) -> np.ndarray:
    """The share of the rows in each cell, which is never zero."""
    shares = rows / (rows.sum() or 1)
    product = np.prod([np.bincount(own, shares)[own] + _SMOOTHING**2 for own in offsets], 0)
    return product if independent else shares + _SMOOTHING * product


@lru_cache
def _coefficients(columns: int) -> np.ndarray:
    """Sets by columns: what the worth of a set counts for in a column's value.

    Bit j of a set's number says whether it holds column j.
    """
    coefficients = np.empty((1 << columns, columns))
    for members, column in np.ndindex(coefficients.shape):
        is_member = members >> column & 1
        others = members.bit_count() - is_member
        coefficients[members, column] = (
            (2 * is_member - 1) / columns / math.comb(columns - 1, others)
        )
    # The table's overall mean is no column's doing, so each takes an equal part of it.
    coefficients[0] += 1 / columns
    return coefficients


@kernel
def _add_shares(
    evidence: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    coefficients: np.ndarray,
    shares: np.ndarray,
) -> None:
    """For each set of columns, the cells that agree in them have one key, and one mean."""
    cells, classes = evidence.shape
    for members in range(len(coefficients)):
        keys, totals, sums = np.zeros(cells, np.int64), np.zeros(cells), np.zeros((cells, classes))
        for cell in range(cells):
            for column in range(len(offsets)):
                keys[cell] += offsets[column, cell] * (members >> column & 1)
            totals[keys[cell]] += weights[cell]
            for k in range(classes):
                sums[keys[cell], k] += weights[cell] * evidence[cell, k]
        for cell in range(cells):
            for k in range(classes):
                worth = sums[keys[cell], k] / totals[keys[cell]]
                for column in range(len(offsets)):
                    shares[column, cell, k] += coefficients[members, column] * worth
