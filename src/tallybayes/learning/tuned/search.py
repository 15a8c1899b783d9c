"""The search for cells in which the model so far is wrong by more than chance.

Each round tries every *parent* (nothing, one axis, or a crossing found earlier) against every
axis, cut in several ways. The best candidates that beat chance become views: in each cell, a
Newton step on the residuals of the other rows there.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.kernels.compiler import kernel
from tallybayes.learning.tuned.coarse import Coarse, coarsen
from tallybayes.learning.tuned.views import VIEW_BUDGET
from tallybayes.learning.tuned.weights import Fit, as_evidence
from tallybayes.terms.tuned.crossing import MAX_CELLS, MAX_SIDES, Crossing, Side
from tallybayes.terms.tuned.grid import Grid

_SINGLE_ROUNDS = 2
_SINGLES_PER_ROUND = 60
_CROSSED_ROUNDS = 5
_PER_ROUND = 20
_MAX_CROSSINGS = 500
# The newest crossings, this many, may be crossed again.
_PARENTS = 10
# Added to a cell's curvature, which shrinks its correction.
_DAMPING = 1.5
# The least that a candidate should save, in nats.
_MIN_GAIN = 1.0
# Until the model has saved this many nats, a round must also save so many for each view it picked.
_TRUSTED_SAVING, _PICKING_COST = 30.0, 4.0
# A candidate's surprise is compared with these multiples of the log of the number tried: the best
# of a round, until a round has passed; the best after that; and those that follow the best.
_FIRST_GATE, _LATER_GATE, _FOLLOWER_GATE = 0.8, 0.5, 0.3
# Candidates x rows x scores in a round, and cells x scores in a crossing.
_SEARCH_BUDGET = 1 << 27
_CELL_BUDGET = 1 << 15


class _Node(NamedTuple):
    """Cells of some axes, and each row's cell."""

    sides: list[Side]
    cells: np.ndarray
    size: int


class _Found(NamedTuple):
    node: _Node
    # Cells by scores.
    steps: np.ndarray


def find_crossings(
    grid: Grid, axes: np.ndarray, lines: np.ndarray, fit: Fit, counts: np.ndarray, most: int | None
) -> list[Crossing]:
    """Add stages of corrections to the fit, crossing at most `most` times.

    `axes` are strongest first, and `counts` is the weight that each row stands for in the table.
    """
    coarse = coarsen(grid, axes, lines, fit.counts.sum() / fit.classes)
    if not coarse.axes:
        return []
    root = _Node([], np.zeros(lines.shape[1], np.int32), 1)
    first = len(fit.fitted)
    stages: list[list[_Found]] = []
    alone = np.argwhere(np.ones((1, len(coarse.axes))))
    for _ in range(_SINGLE_ROUNDS if most != 0 else 2 * _SINGLE_ROUNDS):
        if not (found := _round(coarse, [root], alone, fit, _SINGLES_PER_ROUND, bool(stages))):
            break
        stages.append(found)
    left = _CROSSED_ROUNDS * _PER_ROUND if most is None else min(most, _MAX_CROSSINGS)
    parents: list[_Node] = []
    # Among more columns than there are rows, hardly any pair could stand out from chance.
    affordable = min(int((2 * _SEARCH_BUDGET / fit.probabilities.size) ** 0.5), len(root.cells))
    width = min(len(alone), max(affordable, 2))
    plain = [_extended(root, coarse, at, coarse.plain[at]) for at in range(width) if left]
    for turn in range(max(_CROSSED_ROUNDS, -(-left // _PER_ROUND))):
        if left <= 0:
            break
        nodes = [root, *plain, *parents]
        candidates = _candidates(grid, coarse, nodes, width, turn)
        if not (
            found := _round(coarse, nodes, candidates, fit, min(_PER_ROUND, left), bool(stages))
        ):
            break
        stages.append(found)
        left -= sum(len(it.node.sides) > 1 for it in found)
        fresh = [it.node for it, weight in zip(found, fit.fitted[-1], strict=True) if weight > 0]
        room = min(_max_cells(fit) // 2, len(root.cells) // 4)
        fresh = [it for it in fresh if len(it.sides) < MAX_SIDES and it.size <= room]
        parents = (fresh + parents)[:_PARENTS]
    return [
        _crossing(it, weight, fit, counts)
        for found, weights in zip(stages, fit.fitted[first:], strict=True)
        for it, weight in zip(found, weights, strict=True)
        if weight > 0
    ]


def _max_cells(fit: Fit) -> int:
    return min(MAX_CELLS, _CELL_BUDGET // fit.width)


def _candidates(
    grid: Grid, coarse: Coarse, nodes: list[_Node], width: int, turn: int
) -> np.ndarray:
    """Pairs of a node and a coarse axis. Nodes 1 to `width` are the axes themselves."""
    column = {name: at for at, name in enumerate(grid.columns)}
    owners = np.array([column[grid.columns[axis]] for axis in coarse.axes[:width]])
    allowed = np.ones((len(nodes), width), bool)
    for at, node in enumerate(nodes):
        for side in node.sides:
            allowed[at] &= owners != column[grid.columns[side.axis]]
    # Of two axes, the one with more ways to cut it comes second; equals take turns.
    order = np.arange(width) * (-1) ** turn + (np.diff(coarse.menus)[:width] > 1) * 2 * width
    allowed[1 : width + 1] &= order[:, None] < order
    return np.argwhere(allowed)


def _round(
    coarse: Coarse, nodes: list[_Node], candidates: np.ndarray, fit: Fit, most: int, proven: bool
) -> list[_Found]:
    """Add the best candidates that beat chance to the fit, as one stage."""
    residuals = fit.residuals()
    signals = np.concatenate([residuals, residuals**2 / fit.counts]).T.copy()
    sizes = np.array([node.size for node in nodes])
    # Just above zero, so that a candidate with no gain divides safely.
    results = np.full((len(candidates), 4), 1e-9)
    deepest = (sizes.max() * (coarse.sizes.max() + 1)) * signals.shape[1]
    _score(
        np.array([node.cells for node in nodes]),
        sizes,
        coarse.codes,
        coarse.sizes,
        np.ascontiguousarray(candidates),
        coarse.menus,
        coarse.cuts,
        coarse.bounds,
        signals,
        _max_cells(fit),
        np.empty(deepest, np.float32),
        results,
    )
    gains, sums, squares, cuttings = results.T
    # By chance a gain is a scaled chi-square less its mean. This is minus the log of its tail.
    scale = squares / sums * (fit.classes / (fit.classes - 1) if fit.width > 1 else 1)
    surprise = (gains - sums * np.log1p(gains / sums)) / (2 * scale) * (gains > _MIN_GAIN)
    chance = np.log(np.diff(coarse.menus)[candidates[:, 1]].sum() + 1)
    if surprise.max(initial=0) <= (_LATER_GATE if proven else _FIRST_GATE) * chance:
        return []
    passed = np.flatnonzero(surprise > _FOLLOWER_GATE * chance)
    most = min(most, max(VIEW_BUDGET // residuals.size, 1))
    chosen: dict[object, _Node] = {}
    for at in passed[np.argsort(-gains[passed], kind="stable")].tolist():
        parent, axis = nodes[candidates[at, 0]], candidates[at, 1]
        key = frozenset([side.axis for side in parent.sides] + [coarse.axes[axis]])
        if key not in chosen:
            chosen[key] = _extended(parent, coarse, axis, int(cuttings[at]))
            if len(chosen) == most:
                break
    views = np.empty((len(chosen), *residuals.shape), np.float32)
    variances, found = fit.variances(), []
    for node, view in zip(chosen.values(), views, strict=True):
        sums = np.zeros((fit.width, node.size, 2))
        _step(node.cells, residuals, variances, fit.counts, sums, view)
        found.append(_Found(node, (sums[:, :, 0] / (sums[:, :, 1] + _DAMPING)).T))
    fit.add(views, chance=0 if fit.saved > _TRUSTED_SAVING else chance + _PICKING_COST * len(views))
    return found


def _extended(parent: _Node, coarse: Coarse, at: int, cutting: int) -> _Node:
    side, groups = coarse.side(at, cutting)
    cells = parent.cells * side.size + groups.take(coarse.codes[at])
    return _Node([*parent.sides, side], cells, parent.size * side.size)


def _crossing(found: _Found, weight: float, fit: Fit, counts: np.ndarray) -> Crossing:
    """With its sides in the order of the axes, so that equal sets of columns have one name."""
    sides, cells, size = found.node
    order = sorted(range(len(sides)), key=lambda at: sides[at].axis)
    moved = np.arange(size).reshape([side.size for side in sides]).transpose(order).ravel()
    tally = np.bincount(cells * fit.classes + fit.labels, counts, size * fit.classes)
    tally = tally.reshape(size, fit.classes)[moved]
    kept = np.flatnonzero(tally.any(1))
    # Most cells say nothing about most classes, and rounding lets an export leave those out.
    evidence = np.round(as_evidence(weight * found.steps[moved[kept]]), 3)
    return Crossing([sides[at] for at in order], kept.tolist(), tally[kept], evidence)


@kernel(reorder=True)
def _score(
    parents: np.ndarray,
    parent_sizes: np.ndarray,
    codes: np.ndarray,
    sizes: np.ndarray,
    candidates: np.ndarray,
    menus: np.ndarray,
    cuts: np.ndarray,
    bounds: np.ndarray,
    signals: np.ndarray,
    max_cells: int,
    sums: np.ndarray,
    results: np.ndarray,
) -> None:
    """For each candidate: its best gain, the sums of w and w^2 there, and that cutting.

    With G a cell's summed residuals and Q their summed squares, the gain is the sum of
    (G^2 - Q) / (Q + 2): what leave-one-out steps would save, and zero on average by chance.
    A cell's share in the sum is w = Q / (Q + 2).
    """
    width = np.uint64(signals.shape[1])
    half, one = width // np.uint64(2), np.uint64(1)
    for at in range(len(candidates)):
        parent, axis = candidates[at, 0], candidates[at, 1]
        cells, groups, count = parents[parent], codes[axis], np.uint64(parent_sizes[parent])
        # A block for each group, after a block of zeros; then each block adds those before it.
        block = count * width
        end = np.uint64(sizes[axis] + 1) * block
        for j in range(end):
            sums[j] = 0
        if half == one:
            for i in range(len(cells)):
                place = (np.uint64(groups[i]) + one) * block + np.uint64(2 * cells[i])
                sums[place] += signals[i, 0]
                sums[place + one] += signals[i, 1]
        else:
            for i in range(len(cells)):
                place = (np.uint64(groups[i]) + one) * block + np.uint64(cells[i]) * width
                for k in range(width):
                    sums[place + k] += signals[i, k]
        for j in range(block, end):
            sums[j] += sums[j - block]
        for cutting in range(menus[axis], menus[axis + 1]):
            if (bounds[cutting + 1] - bounds[cutting] - 1) * parent_sizes[parent] > max_cells:
                continue
            gain = shares = squares = np.float32(0)
            for cut in range(bounds[cutting], bounds[cutting + 1] - 1):
                low, high = np.uint64(cuts[cut]) * block, np.uint64(cuts[cut + 1]) * block
                for cell in range(count):
                    for k in range(cell * width, cell * width + half):
                        g = sums[high + k] - sums[low + k]
                        q = sums[high + k + half] - sums[low + k + half]
                        scale = np.float32(1) / (q + np.float32(2))
                        gain += (g * g - q) * scale
                        shares += q * scale
                        squares += q * q * scale * scale
            if gain > results[at, 0]:
                results[at, 0], results[at, 1] = gain, shares
                results[at, 2], results[at, 3] = squares, cutting


@kernel
def _step(
    cells: np.ndarray,
    residuals: np.ndarray,
    variances: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    view: np.ndarray,
) -> None:
    """Sum each cell's residuals and variances, and give each row the step without itself."""
    for k in range(residuals.shape[0]):
        for i in range(len(cells)):
            cell = np.uint64(cells[i])
            sums[k, cell, 0] += residuals[k, i]
            sums[k, cell, 1] += variances[k, i]
        for i in range(len(cells)):
            cell = np.uint64(cells[i])
            top = sums[k, cell, 0] * counts[i] - residuals[k, i]
            view[k, i] = top / ((sums[k, cell, 1] + _DAMPING) * counts[i] - variances[k, i])
