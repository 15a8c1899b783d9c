"""An interaction's evidence, shared exactly among its columns by their Shapley values.

The worth of a set of columns is the table's mean when those columns hold the row's values and each
of the others is drawn from training on its own. With E[i] for the mean over column i, all the
Shapley values of a table T follow from one potential (Hart and Mas-Colell, 1989):

    P = integral from 0 to 1 of (product over i of (t + (1 - t) E[i])) T / t dt
    value of column j = P - E[j] P

Apart from a constant, which the difference removes, the integrand is a polynomial in t. A few
Gauss-Legendre points therefore give it exactly, with no sum over all sets of columns.
"""

from functools import cache

import numpy as np

from tallybayes.terms.forms import LookupTable


class SharedTable:
    """A table, ready to be split among its columns for any rows."""

    def __init__(self, table: LookupTable) -> None:
        self.table, self.columns = table, table.columns
        self._axes = [
            tuple(index for index, axis in enumerate(table.axes) if axis.column == column)
            for column in self.columns
        ]
        self._row_shares = [row_shares(table, axes) for axes in self._axes]
        # Minus infinity has no mean. It is given to every column of the cells that hold it.
        is_impossible = np.isneginf(table.evidence)
        evidence = np.where(is_impossible, 0, table.evidence)
        potential = self._potential(evidence)
        # The table's overall mean is no column's doing. Each takes an equal part, so that the
        # shares add up to the table.
        overall = evidence
        for column in range(len(self.columns)):
            overall = self._mean(overall, column)
        self._gains = np.where(is_impossible, -np.inf, potential + overall / len(self.columns))
        self._means = [self._mean(potential, column) for column in range(len(self.columns))]

    def shares(self, cells: list[np.ndarray]) -> list[np.ndarray]:
        """For each column, rows by classes, given each axis's cell in every row."""
        gains = _look_up(self._gains, cells)
        return [gains - _look_up(mean, cells) for mean in self._means]

    def _mean(self, values: np.ndarray, column: int) -> np.ndarray:
        return (values * self._row_shares[column]).sum(self._axes[column], keepdims=True)

    def _potential(self, evidence: np.ndarray) -> np.ndarray:
        points, weights = _quadrature((len(self.columns) + 1) // 2)
        # All the points are worked at once: the classes are repeated for each of them.
        t = points.repeat(evidence.shape[-1])
        blended = np.tile(evidence, len(points))
        for column in range(len(self.columns)):
            blended = t * blended + (1 - t) * self._mean(blended, column)
        return (weights / points) @ blended.reshape(*evidence.shape[:-1], len(points), -1)


def row_shares(table: LookupTable, axes: tuple[int, ...]) -> np.ndarray:
    """The share of training rows in each cell of these axes, shaped to multiply the table."""
    others = tuple(axis for axis in range(table.counts.ndim) if axis not in axes)
    rows = table.counts.sum(others, keepdims=True)
    return rows / rows.sum() if rows.any() else np.full(rows.shape, 1 / rows.size)


def _look_up(table: np.ndarray, cells: list[np.ndarray]) -> np.ndarray:
    """Rows by classes. An axis that has been averaged away is not read."""
    position = np.zeros(len(cells[0]), np.int64)
    for size, cell in zip(table.shape, cells, strict=False):
        if size > 1:
            position *= size
            position += cell
    return table.reshape(-1, table.shape[-1]).take(position, 0)


@cache
def _quadrature(points: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points and weights from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return (nodes + 1) / 2, weights / 2
