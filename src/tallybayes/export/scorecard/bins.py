"""A column's tables summed into one, and its neighbouring cells merged until few are left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallybayes.export.exportable import cells_of_values
from tallybayes.terms.forms import Bins, Categories, LookupTable

# The weight of a cell with no rows, which must not be zero if a mean is to be taken over it.
_NO_ROWS = 1e-9


def summed(tables: Sequence[LookupTable]) -> LookupTable:
    """One table with the evidence of all. They have one axis each, over the same values."""
    axes = [table.axes[0] for table in tables]
    bins = [axis for axis in axes if isinstance(axis, Bins)]
    if bins:
        axis, own_cells, counts = _common_bins(bins, tables)
    else:
        categories = [axis for axis in axes if isinstance(axis, Categories)]
        axis, own_cells, counts = _common_categories(categories, tables)
    parts = [table.evidence[cells] for table, cells in zip(tables, own_cells, strict=True)]
    return LookupTable([axis], np.sum(parts, 0), counts)


# A common axis; for each table, its own cell for each common cell; and the common cells' counts.
_Common = tuple[Bins | Categories, list[np.ndarray], np.ndarray]


def _common_bins(axes: list[Bins], tables: Sequence[LookupTable]) -> _Common:
    """Ranges between the edges of all the axes.

    A table knows how many rows lie below each of its own edges, so the counts stay exact. One
    that was tallied on a sample is scaled up.
    """
    edges = np.unique([edge for axis in axes for edge in axis.edges])
    own_cells = [
        np.append(np.searchsorted(axis.edges, [*edges, np.inf]), axis.size - 1) for axis in axes
    ]
    by_size = sorted(zip(axes, tables, strict=True), key=lambda pair: _rank(pair[1]))
    fullest_axis, fullest = by_size[-1]
    totals = fullest.counts[:-1].sum(0)
    below = np.zeros((len(edges), len(totals)))
    for axis, table in by_size:
        own_below = table.counts[:-1].cumsum(0)
        scale = totals / np.maximum(own_below[-1], _NO_ROWS)
        below[np.searchsorted(edges, axis.edges)] = own_below[:-1] * scale
    below = np.maximum.accumulate(np.vstack([np.zeros_like(totals), below, totals]))
    counts = np.vstack([np.diff(below, axis=0), fullest.counts[-1]])
    return replace(fullest_axis, edges=edges.tolist()), own_cells, counts


def _common_categories(axes: list[Categories], tables: Sequence[LookupTable]) -> _Common:
    """A cell for each value. Values that share a cell in the fullest table share its rows."""
    values = list(dict.fromkeys(value for axis in axes for value in axis.values))
    own_cells = [cells_of_values(axis, values) for axis in axes]
    table, cells = max(zip(tables, own_cells, strict=True), key=lambda pair: _rank(pair[0]))
    counts = table.counts[cells] / np.bincount(cells)[cells, None]
    return Categories.each_apart(axes[0].column, values), own_cells, counts


def _rank(table: LookupTable) -> tuple[int, int]:
    """Counts are best taken from the table with the most rows, and then the most cells."""
    return round(table.counts.sum()), len(table.counts)


@dataclass
class _Run:
    """Neighbouring cells that will share a line of the card."""

    cells: list[int]
    rows: float
    points: float

    def joined(self, other: "_Run") -> "_Run":
        rows = self.rows + other.rows
        points = self.points + (other.points - self.points) * other.rows / rows
        return _Run(self.cells + other.cells, rows, points)

    def cost_of_joining(self, other: "_Run") -> float:
        """The rise in the squared error of the rows' points (Ward's criterion)."""
        return (self.points - other.points) ** 2 * self.rows * other.rows / (self.rows + other.rows)


def merge_neighbours(
    points: np.ndarray, rows: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Join neighbouring cells into at most `most` runs. Returns each cell's run, and runs' points.

    A run gets the mean of its rows' points. That lies between its cells' own, so points that only
    rise from cell to cell still only rise from run to run.

    >>> merge_neighbours(np.array([0.0, 2, 30, 60]), np.array([1, 1, 5, 5]), 3)
    (array([0, 0, 1, 2]), array([ 1., 30., 60.]))
    """
    weights = np.maximum(rows, _NO_ROWS)
    runs = [_Run([cell], float(weights[cell]), float(points[cell])) for cell in range(len(points))]
    runs = _without_repeats(runs)
    while len(runs) > most:
        costs = list(map(_Run.cost_of_joining, runs, runs[1:]))
        cheapest = costs.index(min(costs))
        runs[cheapest : cheapest + 2] = [runs[cheapest].joined(runs[cheapest + 1])]
    runs = _without_repeats(runs)
    run_of_cell = np.repeat(np.arange(len(runs)), [len(run.cells) for run in runs])
    return run_of_cell, np.array([run.points for run in runs])


def _without_repeats(runs: list[_Run]) -> list[_Run]:
    """Neighbours whose points round to the same number need only one line."""
    kept: list[_Run] = []
    for run in runs:
        if kept and round(kept[-1].points) == round(run.points):
            kept[-1] = kept[-1].joined(run)
        else:
            kept.append(run)
    return kept
