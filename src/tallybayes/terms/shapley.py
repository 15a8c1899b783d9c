"""An interaction's evidence, shared exactly among its columns by their Shapley values.

The worth of a set of columns is the table's mean when those columns hold the row's values and each
of the others is drawn from training on its own. With E[i] for the mean over column i, all the
Shapley values of a table T follow from one potential (Hart and Mas-Colell, 1989):

    P = integral from 0 to 1 of (product over i of (t + (1 - t) E[i])) T / t dt
    value of column j = P - E[j] P

Apart from a constant, which the difference removes, the integrand is a polynomial in t. A few
Gauss-Legendre points therefore give it exactly, with no sum over all sets of columns.
"""

from collections.abc import Hashable, Sequence
from functools import cache

import numpy as np

from tallybayes.kernels.tallies import ratio

Axes = tuple[int, ...]


def shapley_values(
    evidence: np.ndarray, counts: np.ndarray, columns: Sequence[Hashable]
) -> np.ndarray:
    """Each distinct column's share of each cell, on a new first axis. They add up to `evidence`.

    `columns` names the column that each of the first axes reads, and the last axis is the class.
    Any axes between stack several tables of one shape.
    """
    groups = [
        tuple(axis for axis, own in enumerate(columns) if own == name)
        for name in dict.fromkeys(columns)
    ]
    shares = [row_shares(counts, axes, len(columns)) for axes in groups]

    def mean(values: np.ndarray, column: int) -> np.ndarray:
        return (values * shares[column]).sum(groups[column], keepdims=True)

    # Minus infinity has no mean. It is given to every column of the cells that hold it.
    is_impossible = np.isneginf(evidence)
    overall = finite = np.where(is_impossible, 0, evidence)
    potential = np.zeros(evidence.shape)
    for t, weight in _quadrature((len(groups) + 1) // 2):
        blended = finite
        for column in range(len(groups)):
            blended = t * blended + (1 - t) * mean(blended, column)
        potential += weight / t * blended
    # The table's overall mean is no column's doing, so each takes an equal part of it.
    for column in range(len(groups)):
        overall = mean(overall, column)
    gains = np.where(is_impossible, -np.inf, potential + overall / len(groups))
    return np.stack([gains - mean(potential, column) for column in range(len(groups))])


def row_shares(counts: np.ndarray, axes: Axes, depth: int) -> np.ndarray:
    """The share of training rows in each cell of some of a table's `depth` axes.

    It is shaped to multiply the table. The cells of a table with no rows have equal shares.
    """
    rows = counts.sum((*(axis for axis in range(depth) if axis not in axes), -1), keepdims=True)
    return ratio(rows, rows.sum(axes, keepdims=True), 1 / np.prod(rows.shape[:depth]))


@cache
def _quadrature(points: int) -> list[tuple[float, float]]:
    """Gauss-Legendre points from 0 to 1, each with its weight."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return list(zip((nodes + 1) / 2, weights / 2, strict=True))
