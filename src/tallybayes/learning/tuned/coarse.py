"""Each axis in a few groups, with a menu of ways to join them, for the search to choose from."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tallybayes.terms.tuned.crossing import Side
from tallybayes.terms.tuned.grid import Grid

# A number is usually cut into this many ranges, times (rows per class)^0.25, and at the finest into
# this many times more.
_USUAL = 1.6
_FINER = 4
_MAX_RANGES = 48
_MAX_LEVELS = 48


class Coarse(NamedTuple):
    """A *cutting* is a rising list of groups at which an axis is cut, with both ends."""

    axes: list[int]
    # Each axis at its finest, its number of groups, and axes by rows of groups.
    sides: list[Side]
    sizes: np.ndarray
    codes: np.ndarray
    # Axis a has the cuttings from menus[a] up to menus[a + 1], and the one called plain[a].
    menus: np.ndarray
    plain: list[int]
    # Cutting c is cuts[bounds[c] : bounds[c + 1]].
    bounds: np.ndarray
    cuts: np.ndarray

    def side(self, at: int, cutting: int) -> tuple[Side, np.ndarray]:
        """A cutting as a side, and the place there of each group."""
        side, cuts = self.sides[at], self.cuts[self.bounds[cutting] : self.bounds[cutting + 1]]
        if not side.levels:
            edges = [side.edges[cut - 1] for cut in cuts[1 : -1 - side.empty].tolist()]
            side = Side(side.axis, edges, empty=side.empty)
        return side, np.arange(len(cuts) - 1, dtype=np.int32).repeat(cuts[1:] - cuts[:-1])


def coarsen(grid: Grid, axes: np.ndarray, lines: np.ndarray, rows_per_class: float) -> Coarse:
    """The axes that vary, in the order given."""
    usual = min(max(round(_USUAL * rows_per_class**0.25), 2), 16)
    totals = grid.line_counts.sum(1)
    groups = np.zeros(len(totals), np.uint8)
    cuttings: list[list[int]] = []
    sides, menus, plain = [], [0], []
    for axis in axes.tolist():
        counts = totals[grid.lines_of(axis)]
        if axis < len(grid.features):
            side = _ranges(grid, axis, counts, min(_FINER * usual, _MAX_RANGES))
            menu = _menu(len(side.edges) + 1, side.empty, usual)
        else:
            side = _levels(grid, axis, counts)
            menu = [list(range(side.size + 1))]
        if side.size > 1 and (side.levels or axis < len(grid.features)):
            groups[grid.lines_of(axis)] = np.maximum(side.groups(grid), 0)
            sides.append(side)
            plain.append(len(cuttings))
            cuttings += menu
            menus.append(len(cuttings))
    kept = [side.axis for side in sides]
    codes = np.empty((len(kept), lines.shape[1]), np.uint8)
    for axis, out in zip(kept, codes, strict=True):
        groups.take(lines[axis], out=out, mode="clip")
    return Coarse(
        kept,
        sides,
        np.array([side.size for side in sides]),
        codes,
        np.array(menus),
        plain,
        np.cumsum([0, *map(len, cuttings)]),
        np.array([cut for cutting in cuttings for cut in cutting]),
    )


def _ranges(grid: Grid, axis: int, counts: np.ndarray, most: int) -> Side:
    edges = grid.features[axis].edges
    if len(edges) >= most:
        edges = [edges[(len(edges) + 1) * cut // most - 1] for cut in range(1, most)]
    return Side(axis, edges, empty=bool(counts[-1]))


def _levels(grid: Grid, axis: int, counts: np.ndarray) -> Side:
    levels = grid.categories.levels[axis - len(grid.features)]
    if len(levels) <= _MAX_LEVELS:
        return Side(axis, levels=levels, empty=bool(counts[-1]))
    common = np.sort(np.argsort(-counts[:-2], kind="stable")[:_MAX_LEVELS])
    return Side(axis, levels=[levels[at] for at in common], other=True, empty=bool(counts[-1]))


@cache
def _menu(ranges: int, empty: bool, usual: int) -> list[list[int]]:
    """Even cuttings, the usual one first, and every cut in two. Empty cells stay apart."""
    parts = (min(count, ranges) for count in (usual, (usual + 1) // 2, 2 * usual, ranges))
    even = [tuple(ranges * cut // count for cut in range(count + 1)) for count in parts]
    halves = [(0, cut, ranges) for cut in range(1, ranges)]
    menu = [cuts for cuts in dict.fromkeys(even + halves) if len(cuts) + empty > 2]
    return [[*cuts, *[ranges + 1] * empty] for cuts in menu]
