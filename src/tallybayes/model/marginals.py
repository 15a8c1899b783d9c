"""A look-up table as a function of one or two of its inputs, averaged over the others.

An input is one quantity of one column. Several axes may read it, as when a tree cuts it twice, and
those axes always move together.
"""

import math

import numpy as np

from tallybayes.data.spelling import Matcher
from tallybayes.kernels.tallies import ratio
from tallybayes.model.histograms import Histogram, quantity_of
from tallybayes.model.shapley import row_shares
from tallybayes.model.summary import without_infinities
from tallybayes.terms.forms import Axis, Bins, Categories, LookupTable
from tallybayes.terms.plain import cells_of_numbers

Axes = tuple[int, ...]


class Marginal:
    """A table seen in the cells of one histogram for each input that is kept."""

    def __init__(self, table: LookupTable, histograms: list[Histogram]) -> None:
        self._table, self._histograms = table, histograms
        by_input: dict[object, Axes] = {}
        for index, axis in enumerate(table.axes):
            by_input[_input_of(axis)] = (*by_input.get(_input_of(axis), ()), index)
        self._inputs = len(by_input)
        self._kept = [by_input.pop(_input_of(histogram.axis), ()) for histogram in histograms]
        self._others = list(by_input.values())

    @property
    def reads_all(self) -> bool:
        return all(self._kept)

    @property
    def size(self) -> int:
        """The number of cells that the table has for the kept inputs."""
        return math.prod(self._table.axes[index].size for axes in self._kept for index in axes)

    def main_effect(self) -> np.ndarray:
        """Cells by classes: one input's Shapley share of the table, averaged over the others."""
        every_cell = [np.arange(self._histograms[0].axis.size)]
        if not self._others:
            return self._in_cells(self._table.evidence, every_cell)
        own = self._mean(without_infinities(self._table.evidence), self._others)
        # The input keeps only its equal part of the table's overall mean.
        own = own - (1 - 1 / self._inputs) * self._mean(own, self._kept)
        return self._in_cells(own, every_cell)

    def interaction(self, cells: list[np.ndarray]) -> np.ndarray:
        """In these cells of two histograms: what the inputs give beyond their main effects."""
        values = self._mean(without_infinities(self._table.evidence), self._others)
        for axes in self._kept:
            values = values - self._mean(values, [axes])
        return self._in_cells(values, cells)

    def dependence(self, cells: list[np.ndarray]) -> np.ndarray:
        """In these cells, by class: the rows over those that two independent inputs would have."""
        joint = self._table.counts.sum(sum(self._others, ()), keepdims=True)
        first, second = (joint.sum(axes, keepdims=True) for axes in reversed(self._kept))
        total = first.sum(self._kept[0], keepdims=True)
        return self._in_cells(ratio(joint * total, first * second, 1), cells)

    def _mean(self, values: np.ndarray, inputs: list[Axes]) -> np.ndarray:
        for axes in inputs:
            values = (values * row_shares(self._table, axes)).sum(axes, keepdims=True)
        return values

    def _in_cells(self, values: np.ndarray, cells: list[np.ndarray]) -> np.ndarray:
        """Values that depend on the kept inputs alone, on a grid of the histograms' cells."""
        index: list[np.ndarray | int] = [0] * len(self._table.axes)
        for axes, histogram, own in zip(self._kept, self._histograms, np.ix_(*cells), strict=True):
            for axis in axes:
                index[axis] = _cells_in(self._table.axes[axis], histogram)[own]
        return values[tuple(index)]


def _input_of(axis: Axis) -> object:
    return axis.column, quantity_of(axis)


def _cells_in(axis: Axis, histogram: Histogram) -> np.ndarray:
    """For each cell of a histogram, the cell of its typical value on another axis."""
    own = histogram.axis
    if axis is own:
        return np.arange(axis.size)
    if isinstance(axis, Bins):
        assert histogram.positions is not None
        return cells_of_numbers(axis, histogram.positions)
    assert isinstance(own, Categories)
    cells = np.full(own.size, axis.other)
    matches = Matcher(axis.values, fold=False).find(own.values)
    cells[own.cells] = np.append(axis.cells, axis.other)[matches]
    cells[own.other], cells[-1] = axis.other, axis.size - 1
    return cells
