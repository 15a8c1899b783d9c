"""Corrections as plain look-up tables, whose axes may have any number of cells."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.kernels.lookup import add_cells, padded
from tallybayes.kernels.validation import require
from tallybayes.terms.base import Columns
from tallybayes.terms.forms import Axis, Categories, Form, LookupTable
from tallybayes.terms.tuned.bins import bins_per_feature
from tallybayes.terms.tuned.correcting_term import CorrectingTerm


class NumberAxis(msgspec.Struct, tag="number", forbid_unknown_fields=True):
    """A cell for each range between these edges, which the feature has too, then for empty."""

    feature: int
    edges: list[float]

    @property
    def size(self) -> int:
        return len(self.edges) + 2


class CategoryAxis(msgspec.Struct, tag="category", forbid_unknown_fields=True):
    """The cell of each of the column's values, then of any other value, then of an empty one."""

    column: str
    cells: list[int]

    @property
    def size(self) -> int:
        return self.cells[-1] + 1


class _Layout(NamedTuple):
    """A row's cell in a table is the sum over its axes of `offsets[shift + code]`."""

    # For each axis of each table: the input whose bin or slot is the code, and the shift.
    inputs: np.ndarray
    shifts: np.ndarray
    offsets: np.ndarray
    first_axes: np.ndarray


class CorrectionTables(CorrectingTerm, tag="correction_tables"):
    # The axes of each table. Its cells are in row order: the last axis changes fastest.
    tables: list[list[NumberAxis | CategoryAxis]]

    def parts(self) -> list[Columns]:
        return [form.columns for form in self.forms()]

    def check(self, classes: int) -> None:
        require(self.tables and all(self.tables), "a table has no axis")
        for axis in (axis for axes in self.tables for axis in axes):
            if isinstance(axis, NumberAxis):
                require(0 <= axis.feature < len(self.features), "a table reads an unknown column")
                is_known = set(self.features[axis.feature].edges).issuperset(axis.edges)
                require(is_known and axis.edges == sorted(axis.edges), "a table has bad edges")
            else:
                require(axis.column in self.values, "a table reads an unknown column")
                require(len(axis.cells) == len(self.values[axis.column]) + 2, "a value has no cell")
                require(all(0 <= cell < axis.size for cell in axis.cells), "a cell is out of range")
        self._check_shared_fields(self._starts[-1], classes)

    @cached_property
    def _starts(self) -> np.ndarray:
        """Where each table's cells start, and then the number of all cells."""
        return np.cumsum([0] + [math.prod(axis.size for axis in axes) for axes in self.tables])

    @cached_property
    def _empty_bin(self) -> int:
        return bins_per_feature(self.features) - 1

    @cached_property
    def _layout(self) -> _Layout:
        inputs, shifts, offsets, used = [], [], [], 0
        place_of = {name: place for place, name in enumerate(self.values)}
        for axes in self.tables:
            stride = math.prod(axis.size for axis in axes)
            for axis in axes:
                if isinstance(axis, NumberAxis):
                    cells = np.full(self._empty_bin + 1, axis.size - 1)
                    tops = [*self.features[axis.feature].edges, math.inf]
                    cells[: len(tops)] = np.searchsorted(axis.edges, tops)
                    inputs.append(axis.feature)
                    shifts.append(used)
                else:
                    cells, place = np.array(axis.cells), place_of[axis.column]
                    inputs.append(len(self.features) + place)
                    shifts.append(used - self._categories.starts[place])
                stride //= axis.size
                offsets.append(cells * stride)
                used += len(cells)
        first_axes = np.cumsum([0, *map(len, self.tables[:-1])])
        joined = np.concatenate(offsets).astype(np.int32)
        return _Layout(np.array(inputs), np.array(shifts, np.int32)[:, None], joined, first_axes)

    def _cells(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        """For a few rows at a time, rows by tables of the cell within each table."""
        inputs, shifts, offsets, first_axes = self._layout
        for span, bins, slots in self._tiles(batch):
            cells = offsets.take(np.concatenate([bins, slots])[inputs] + shifts)
            if len(first_axes) < len(inputs):
                cells = np.add.reduceat(cells, first_axes, dtype=np.int32)
            yield span, cells.T

    @cached_property
    def _table(self) -> np.ndarray:
        return padded(self.evidence)

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        for span, cells in self._cells(batch):
            add_cells(cells, self._starts[:-1], self._table, scores[span])
        return {}

    def _all_cells(self, batch: Batch) -> np.ndarray:
        return np.concatenate([cells for _, cells in self._cells(batch)]) + self._starts[:-1]

    def split(self, batch: Batch) -> np.ndarray:
        return self.evidence.take(self._all_cells(batch), 0)

    def support(self, batch: Batch) -> np.ndarray:
        return self.counts.sum(1).take(self._all_cells(batch))

    def forms(self) -> list[Form]:
        forms: list[Form] = []
        for axes, (start, stop) in zip(self.tables, pairwise(self._starts), strict=True):
            shape = *(axis.size for axis in axes), -1
            evidence, counts = self.evidence[start:stop], self.counts[start:stop]
            described = [self._described(axis) for axis in axes]
            forms.append(LookupTable(described, evidence.reshape(shape), counts.reshape(shape)))
        return forms

    def _described(self, axis: NumberAxis | CategoryAxis) -> Axis:
        if isinstance(axis, NumberAxis):
            return self.features[axis.feature].axis(axis.edges)
        *cells, other, _ = axis.cells
        return Categories(
            axis.column, self.values[axis.column], np.array(cells, int), other, axis.size
        )
