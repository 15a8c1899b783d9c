"""Tallies and evidence for anything that is coded as cells of a table.

All columns share one table with a line per cell and a column per class. `codes` is rows by
columns, and code c of column j is line `offsets[j] + c`. An offset may point past the column's
first line, so that -1 can stand for an empty cell.
"""

import numpy as np

from tallybayes.kernels.compiler import kernel

_LANES = 4


def count_cells(
    codes: np.ndarray,
    offsets: np.ndarray,
    lines: int,
    labels: np.ndarray,
    weights: np.ndarray,
    classes: int,
) -> np.ndarray:
    """The summed weight of each cell and class."""
    counts = np.zeros((lines, classes))
    _count(codes, offsets * classes, labels, weights, counts.ravel(), classes)
    return counts


def padded(evidence: np.ndarray) -> np.ndarray:
    """Lines by classes of evidence, widened for `add_cells`."""
    lines, classes = evidence.shape
    table = np.zeros((lines, -(-classes // _LANES) * _LANES))
    table[:, :classes] = evidence
    return table


def add_cells(
    codes: np.ndarray, offsets: np.ndarray, table: np.ndarray, scores: np.ndarray
) -> None:
    """Add each row's lines of a `padded` table to its scores."""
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
            a = b = c = d = 0.0
            for column in range(codes.shape[1]):
                at = np.uint64(starts[column] + codes[row, column] * width + first)
                a += table[at]
                b += table[at + np.uint64(1)]
                c += table[at + np.uint64(2)]
                d += table[at + np.uint64(3)]
            scores[row, first] += a
            if first + 1 < classes:
                scores[row, first + 1] += b
            if first + 2 < classes:
                scores[row, first + 2] += c
            if first + 3 < classes:
                scores[row, first + 3] += d
