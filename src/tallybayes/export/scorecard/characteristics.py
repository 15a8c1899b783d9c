"""One column's part of a scorecard: a few lines, each with its points."""

from dataclasses import dataclass, replace

import numpy as np

from tallybayes.data.values import Level
from tallybayes.errors import tr
from tallybayes.export.scorecard.bins import merge_neighbours
from tallybayes.export.scorecard.ranges import characteristic_name, exact_ranges, listed_values
from tallybayes.terms.forms import Axis, Bins, Categories, LookupTable


@dataclass
class Characteristic:
    """The lines are the cells of `axis`. `counts` is lines by classes."""

    axis: Axis
    counts: np.ndarray
    # Before rounding, and zero for the average training row.
    points: np.ndarray
    # For each of the model's own cells: its counts, and the points that merging gave or took.
    unmerged_counts: np.ndarray
    shifts: np.ndarray

    @classmethod
    def of(cls, table: LookupTable, points: np.ndarray, most_lines: int) -> "Characteristic":
        """From a table of one axis and each of its cells' points."""
        (axis,), rows = table.axes, table.counts.sum(1)
        merged_axis: Axis
        if isinstance(axis, Bins):
            merged_axis, line_of_cell, line_points = _merge_ranges(axis, points, rows, most_lines)
        else:
            merged_axis, line_of_cell, line_points = _merge_values(axis, points, rows, most_lines)
        counts = np.zeros((merged_axis.size, table.counts.shape[1]))
        np.add.at(counts, line_of_cell, table.counts)
        shifts = line_points[line_of_cell] - points
        return cls(merged_axis, counts, line_points, table.counts, shifts)

    @property
    def name(self) -> str:
        return characteristic_name(self.axis)

    @property
    def whole_points(self) -> np.ndarray:
        return np.round(self.points).astype(np.int64)

    def line_names(self) -> list[str]:
        axis = self.axis
        if isinstance(axis, Bins):
            return [*exact_ranges(axis), tr("(empty)")]
        values: list[list[Level]] = [[] for _ in range(axis.other)]
        for value, line in zip(axis.values, axis.cells.tolist(), strict=True):
            values[line].append(value)
        return [*map(listed_values, values), tr("(any other)"), tr("(empty)")]


def _merge_ranges(
    axis: Bins, points: np.ndarray, rows: np.ndarray, most_lines: int
) -> tuple[Bins, np.ndarray, np.ndarray]:
    """The empty cell keeps a line of its own."""
    lines, line_points = merge_neighbours(points[:-1], rows[:-1], most_lines - 1)
    edges = np.array(axis.edges)[np.diff(lines) > 0].tolist()
    line_of_cell = np.append(lines, len(line_points))
    return replace(axis, edges=edges), line_of_cell, np.append(line_points, points[-1])


def _merge_values(
    axis: Categories, points: np.ndarray, rows: np.ndarray, most_lines: int
) -> tuple[Categories, np.ndarray, np.ndarray]:
    """Categories are neighbours in the order of their points. Other and empty keep their lines."""
    if axis.size <= most_lines:
        return axis, np.arange(axis.size), points
    order = np.argsort(points[:-2], kind="stable")
    lines, line_points = merge_neighbours(points[order], rows[order], most_lines - 2)
    line_of_value, other = lines[np.argsort(order)], len(line_points)
    merged = Categories(axis.column, axis.values, line_of_value, other, other + 2)
    return merged, np.append(line_of_value, [other, other + 1]), np.append(line_points, points[-2:])
