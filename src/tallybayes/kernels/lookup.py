"""Tallies and evidence for anything that is coded as cells of a table.

All input columns share one table of cells by classes. `codes` is rows by input columns, and code c
of column j is the cell `offsets[j] + c`. An offset may point past the column's first cell, so that
-1 can stand for an empty value.
"""

import numpy as np

from tallybayes.kernels.compiler import kernel

_LANES = 4


def count_cells(
    codes: np.ndarray,
    offsets: np.ndarray,
    cells: int,
    labels: np.ndarray,
    weights: np.ndarray,
    classes: int,
) -> np.ndarray:
    """The summed weight of each cell and class."""
    counts = np.zeros((cells, classes))
    _count(codes, offsets * classes, labels, weights, counts.ravel(), classes)
    return counts


def padded(evidence: np.ndarray) -> np.ndarray:
    """Cells by classes of evidence, widened for `add_cells`."""
    cells, classes = evidence.shape
    table = np.zeros((cells, -(-classes // _LANES) * _LANES))
    table[:, :classes] = evidence
    return table


def add_cells(
    codes: np.ndarray, offsets: np.ndarray, table: np.ndarray, scores: np.ndarray
) -> None:
    """Add each row's cells of a `padded` table to its scores."""
    width = table.shape[1]
    _add(codes, offsets * width, table.ravel(), width, scores)


@kernel
def _count(
    codes: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    classes: int,
) -> None:
    for row in range(codes.shape[0]):
        label, weight = labels[row], weights[row]
        for column in range(codes.shape[1]):
            counts[np.uint64(starts[column] + codes[row, column] * classes + label)] += weight


@kernel
def _add(
    codes: np.ndarray, starts: np.ndarray, table: np.ndarray, width: int, scores: np.ndarray
) -> None:
    classes = scores.shape[1]
    for row in range(codes.shape[0]):
        # Four classes at a time, so that the sums stay in registers across all the columns.
        for first in range(0, classes, _LANES):
            sum0 = sum1 = sum2 = sum3 = 0.0
            for column in range(codes.shape[1]):
                cell = np.uint64(starts[column] + codes[row, column] * width + first)
                sum0 += table[cell]
                sum1 += table[cell + np.uint64(1)]
                sum2 += table[cell + np.uint64(2)]
                sum3 += table[cell + np.uint64(3)]
            scores[row, first] += sum0
            if first + 1 < classes:
                scores[row, first + 1] += sum1
            if first + 2 < classes:
                scores[row, first + 2] += sum2
            if first + 3 < classes:
                scores[row, first + 3] += sum3
