"""Corrections for coarse cells of one axis, or of several axes crossed."""

import math
from typing import NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.values import Level
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.lookup import padded
from tallybayes.kernels.tallies import regroup
from tallybayes.kernels.validation import require, require_array
from tallybayes.terms.tuned.grid import Grid

MAX_SIDES = 6
MAX_CELLS = 4096
# Added to a cell's number, this leaves it negative whatever the other sides add.
_NOWHERE = -2 * MAX_CELLS


class Side(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """An axis of the grid in groups. A value that is in no group gets no correction."""

    axis: int
    # A feature has a group for each range between edges; a number on an edge goes below it.
    edges: list[float] = []
    # A category has one for each level, and then perhaps one for all other values.
    levels: list[Level] = []
    other: bool = False
    # Whether a last group holds the empty cells.
    empty: bool = False

    @property
    def size(self) -> int:
        values = len(self.levels) + self.other if self.levels else len(self.edges) + 1
        return values + self.empty

    def groups(self, grid: Grid) -> np.ndarray:
        """The group of each of the axis's lines, or -1."""
        lines = grid.lines_of(self.axis)
        groups = np.full(lines.stop - lines.start, len(self.levels) if self.other else -1)
        if self.levels:
            found = grid.find_levels(self.axis, self.levels)
            groups[found[found >= 0]] = np.flatnonzero(found >= 0)
        else:
            groups[:] = np.searchsorted(self.edges, grid.tops(self.axis))
        groups[-1] = self.size - 1 if self.empty else -1
        return groups

    def names(self, grid: Grid) -> list[str]:
        if self.axis < len(grid.features):
            names = grid.features[self.axis].ranges(self.edges)
        else:
            names = [*map(str, self.levels), *["(other)"] * self.other]
        return names + ["(empty)"] * self.empty


class Crossing(msgspec.Struct, eq=False, forbid_unknown_fields=True):
    """Learned with the weights, from where the model before it was wrong, and kept like them."""

    sides: list[Side]
    # The cells that held rows, numbered with the last side changing fastest.
    cells: list[int]
    # Cells by classes: the rows that it was learned from, and the evidence.
    counts: np.ndarray
    evidence: np.ndarray

    @property
    def size(self) -> int:
        return math.prod(side.size for side in self.sides)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Counts or evidence for every cell."""
        table = np.zeros((self.size, values.shape[1]))
        table[self.cells] = values
        return table

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        counts, evidence = (regroup(it, into, classes) for it in (self.counts, self.evidence))
        return replace(self, counts=counts, evidence=evidence)

    def check(self, grid: Grid, classes: int) -> None:
        require(0 < len(self.sides) <= MAX_SIDES and self.size <= MAX_CELLS, "a crossing's size")
        for side in self.sides:
            require(0 <= side.axis < len(grid.columns), "a crossing reads an unknown column")
            if side.axis < len(grid.features):
                known = set(grid.features[side.axis].edges).issuperset(side.edges)
                require(known and side.edges == sorted(side.edges), "a crossing has bad edges")
            require(bool(side.levels) == (side.axis >= len(grid.features)), "a crossing's levels")
        least, most = min(self.cells, default=0), max(self.cells, default=0)
        require(least >= 0 and most < self.size, "a cell is out of range")
        require_array(self.counts, (len(self.cells), classes))
        require_array(self.evidence, (len(self.cells), classes), signed=True)


class Crossings(NamedTuple):
    """Many crossings laid out for scoring. Each has a line of zeros, and then its cells."""

    # For each side: its axis, and where `steps` holds what each of the grid's lines adds.
    axes: np.ndarray
    shifts: np.ndarray
    steps: np.ndarray
    # For each crossing: where its sides start, and its first line.
    bounds: np.ndarray
    offsets: np.ndarray
    table: np.ndarray
    rows: np.ndarray

    def find(self, lines: np.ndarray) -> np.ndarray:
        """Rows by crossings of codes to add to `offsets`, from axes by rows of lines."""
        codes = np.empty((len(self.offsets), lines.shape[1]), np.int32)
        _find(lines, self.axes, self.shifts, self.steps, self.bounds, codes)
        return codes.T


def lay_out(crossings: list[Crossing], grid: Grid) -> Crossings:
    sides = [side for crossing in crossings for side in crossing.sides]
    steps = []
    for crossing in crossings:
        stride = crossing.size
        for side in crossing.sides:
            stride //= side.size
            groups = side.groups(grid)
            steps.append(np.where(groups < 0, _NOWHERE, groups * stride))
    axes = np.array([side.axis for side in sides])
    shifts = np.cumsum([0, *map(len, steps[:-1])]) - grid.starts[axes]
    bounds = np.cumsum([0] + [len(crossing.sides) for crossing in crossings])
    starts = np.cumsum([0] + [crossing.size + 1 for crossing in crossings])
    table, rows = padded(np.zeros((starts[-1], len(grid.rows)))), np.zeros(starts[-1])
    for start, crossing in zip(starts, crossings, strict=False):
        lines = start + 1 + np.array(crossing.cells, int)
        table[lines, : len(grid.rows)], rows[lines] = crossing.evidence, crossing.counts.sum(1)
    joined = np.concatenate(steps, dtype=np.int32, casting="same_kind")
    return Crossings(axes, shifts, joined, bounds, starts[:-1], table, rows)


@kernel
def _find(
    lines: np.ndarray,
    axes: np.ndarray,
    shifts: np.ndarray,
    steps: np.ndarray,
    bounds: np.ndarray,
    codes: np.ndarray,
) -> None:
    for crossing in range(codes.shape[0]):
        code = codes[crossing]
        for i in range(len(code)):
            code[i] = 1
        for side in range(bounds[crossing], bounds[crossing + 1]):
            line, shift = lines[axes[side]], shifts[side]
            for i in range(len(code)):
                code[i] += steps[np.uint64(shift + line[i])]
        for i in range(len(code)):
            code[i] = code[i] if code[i] > 0 else 0
