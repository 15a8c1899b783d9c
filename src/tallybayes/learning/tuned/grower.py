"""Kernels that grow symmetric trees by gradient boosting. `splitting.py` defines G and H."""

import math
from typing import NamedTuple

import numpy as np

from tallybayes.kernels.compiler import kernel
from tallybayes.learning.tuned.constants import CLASS_DRAW_ROWS, LARGEST_STEP, LEAST_PROBABILITY
from tallybayes.learning.tuned.splitting import FIXED_POINT, Inputs, assign_slots, choose_splits
from tallybayes.terms.tuned.trees import find_cells

# Each tree takes this many random numbers, and one more for each input that it is offered.
DRAWS_PER_TREE = 3
_LEAST_PROBABILITY = np.float32(LEAST_PROBABILITY)
_TILE_ROWS = 1024


class BoostedRows(NamedTuple):
    """One booster's rows and running probabilities. A stretch of the rows is held out."""

    labels: np.ndarray
    # Zero for the held-out rows, which start at `held_start` and have weights of their own.
    weights: np.ndarray
    held_start: int
    held_weights: np.ndarray
    # 32 random bits from each row's content.
    hashes: np.ndarray
    # Classes by rows.
    probabilities: np.ndarray


class TreeSettings(NamedTuple):
    learning_rate: float
    ridge: float
    # About how many rows, and how many bins of each number, the choice of splits looks at.
    search_rows: int
    search_bins: int
    # True if all of a tree's splits must read one input.
    one_input: bool


class Trees(NamedTuple):
    """Some consecutive trees of one booster."""

    # Trees by depth by (input, low, high), and trees by scores by cells.
    splits: np.ndarray
    steps: np.ndarray
    # The log loss of the held-out rows after each tree.
    held_losses: np.ndarray
    # For each tree, sum(step G) and sum(step^2 H) / 2. Their difference is the training loss saved.
    savings: np.ndarray


@kernel
def grow_trees(
    inputs: Inputs,
    rows: BoostedRows,
    settings: TreeSettings,
    offered: np.ndarray,
    draws: np.ndarray,
    trees: Trees,
) -> None:
    """Fill `trees`, whose splits start as -1. Tree t may split the inputs `offered[t]`."""
    cells, sizes = np.empty(len(rows.labels), np.uint8), np.empty(len(rows.labels), np.float32)
    for tree in range(len(offered)):
        splits, steps = trees.splits[tree], trees.steps[tree]

        # The splits are chosen for one class against the rest, on a draw of the rows.
        label = _class_to_fit(rows, draws[tree, 0])
        drawn, sums, scale = draw_rows(
            rows, label, settings.search_rows, draws[tree, 1], draws[tree, 2], sizes
        )
        slots = assign_slots(
            inputs, offered[tree], draws[tree, DRAWS_PER_TREE:], settings.search_bins, drawn
        )
        choose_splits(slots, sums, settings.ridge * scale, settings.one_input, splits)

        # The steps are for every class, from every row.
        find_cells(inputs.codes, trees.splits, tree, cells)
        for score in range(len(steps)):
            scored_class = len(rows.probabilities) - len(steps) + score
            cell_sums = sum_cells(rows, scored_class, cells, steps.shape[1])
            newton_steps(cell_sums, settings, steps[score])
            make_monotone(inputs.directions, splits, cell_sums[:, 1], steps[score])
            for cell in range(steps.shape[1]):
                trees.savings[tree, 0] += steps[score, cell] * cell_sums[cell, 0]
                trees.savings[tree, 1] += steps[score, cell] ** 2 * cell_sums[cell, 1] / 2
        if splits[0, 0] >= 0:
            update_probabilities(rows.probabilities, cells, steps)
        trees.held_losses[tree] = held_out_loss(rows)


@kernel
def _class_to_fit(rows: BoostedRows, draw: float) -> int:
    """A class, drawn in proportion to the errors of some of its rows."""
    if len(rows.probabilities) == 2:
        return 1
    stride = len(rows.labels) // CLASS_DRAW_ROWS + 1
    errors, total = np.empty(len(rows.probabilities)), 0.0
    for label in range(len(errors)):
        errors[label] = 0.0
    for row in range(int(draw * 1e6) % stride, len(rows.labels), stride):
        error = rows.weights[row] * (1.0 - rows.probabilities[rows.labels[row], row])
        errors[rows.labels[row]] += error
        total += error
    label, left = 0, draw * total
    while label < len(errors) - 1 and left >= errors[label]:
        left -= errors[label]
        label += 1
    return label


@kernel(reorder=True)
def draw_rows(
    rows: BoostedRows, label: int, wanted: int, stride: float, start: float, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Draw about `wanted` rows in proportion to w |y - p|: a row that is already right says little.

    Returns them, their G and H divided by their chance of being drawn, and the factor that made
    those whole numbers. `stride` and `start` are random numbers, and `sizes` is work space.
    """
    probabilities, labels, weights = rows.probabilities[label], rows.labels, rows.weights
    one, total = np.float32(1), np.float32(1e-20)
    for row in range(len(labels)):
        sizes[row] = weights[row] * (
            one - probabilities[row] if labels[row] == label else probabilities[row]
        )
        total += sizes[row]
    certain_size = total / np.float32(wanted)

    # A row's `lot` is its uniform random number for this tree. It follows from the row's hash, so
    # a slight change of the table changes few draws. From `certain_size` up, a row is always drawn.
    drawn, count = np.empty(len(labels) + 1, np.uint32), 0
    first_lot, factor = np.uint32(start * 2**32), np.uint32(stride * 2**32) | np.uint32(1)
    to_lot = np.float32(2**31) / certain_size
    is_drawn = np.empty(len(labels), np.uint8)
    for row in range(len(labels)):
        lot = np.uint32(first_lot + rows.hashes[row] * factor)
        is_drawn[row] = np.float32(np.int32(lot >> np.uint32(1))) < sizes[row] * to_lot
    for row in range(len(labels)):
        drawn[np.uint64(count)] = row
        count += is_drawn[row]
    count = min(count, wanted * 3 // 2)

    # The drawn rows' |G| sum to at most 2.5 times the total, and H = |G| (1 - |y - p|) to less.
    sums, scale = np.empty(count, np.int64), FIXED_POINT / (1.5 * total)
    for position in range(count):
        row = drawn[position]
        size, is_own = max(sizes[row], certain_size) * scale, labels[row] == label
        curvature = size * abs(np.float32(not is_own) - probabilities[row])
        sums[position] = (np.int64(size) * (2 * is_own - 1) << 32) + np.int64(curvature)
    return drawn[:count], sums, np.float64(scale)


@kernel(reorder=True)
def sum_cells(rows: BoostedRows, label: int, cells: np.ndarray, cell_count: int) -> np.ndarray:
    """Cells by (G, H), for one class."""
    probabilities, labels, weights = rows.probabilities[label], rows.labels, rows.weights
    sums, one = np.empty((cell_count, 2)), np.float32(1)
    for cell in range(cell_count):
        sums[cell, 0] = sums[cell, 1] = 0.0
    # Within a tile, each row's G and H are one whole number, so that it takes one addition.
    packed, tile_sums = np.empty(_TILE_ROWS, np.int64), np.empty((2, cell_count), np.int64)
    for start in range(0, len(cells), _TILE_ROWS):
        first, size = np.uint64(start), np.uint64(min(_TILE_ROWS, len(cells) - start))
        total = np.float32(1e-20)
        for row in range(size):
            p = probabilities[first + row]
            total += weights[first + row] * (one - p if labels[first + row] == label else p)
        scale = np.float32(FIXED_POINT) / total
        for row in range(size):
            p, weight = probabilities[first + row], weights[first + row] * scale
            gradient = weight * (one - p if labels[first + row] == label else -p)
            packed[row] = (np.int64(np.int32(gradient)) << 32) + np.int32(weight * p * (one - p))
        for cell in range(cell_count):
            tile_sums[0, cell] = tile_sums[1, cell] = 0
        for row in range(size):
            # Neighbouring rows add to different copies, so that neither waits for the other.
            tile_sums[row & np.uint64(1), cells[first + row]] += packed[row]
        unit = 1.0 / scale
        for cell in range(cell_count):
            both = tile_sums[0, cell] + tile_sums[1, cell]
            sums[cell, 0] += np.int32(both >> 32) * unit
            sums[cell, 1] += np.int32(both) * unit
    return sums


@kernel
def newton_steps(cell_sums: np.ndarray, settings: TreeSettings, steps: np.ndarray) -> None:
    """step = (G + ridge * parent's step) / (H + ridge), level after level, times the learning rate.

    A cell's parent is the cell that its last split divided. So a cell with few rows stays near it.
    """
    steps[0], size = 0.0, 2
    while size <= len(steps):
        # Downward, so that a parent's step is still there when its two cells need it.
        for cell in range(size - 1, -1, -1):
            gradient = curvature = 0.0
            for member in range(cell, len(steps), size):
                gradient += cell_sums[member, 0]
                curvature += cell_sums[member, 1]
            parent_step = steps[cell % (size >> 1)]
            steps[cell] = (gradient + settings.ridge * parent_step) / (curvature + settings.ridge)
        size <<= 1
    for cell in range(len(steps)):
        steps[cell] = settings.learning_rate * min(max(steps[cell], -LARGEST_STEP), LARGEST_STEP)


@kernel
def make_monotone(
    directions: np.ndarray, splits: np.ndarray, curvatures: np.ndarray, steps: np.ndarray
) -> None:
    """Change the steps so that no yes to a split of a monotone input goes against its direction.

    Two cells that are out of order first get their mean, weighted by H. That can disturb another
    split's order, so a last sweep moves the yes cell alone, which leaves none out of order.
    """
    for sweep in range(len(splits) + 1):
        for level in range(len(splits)):
            direction = directions[splits[level, 0]] if splits[level, 0] >= 0 else 0
            bit = 1 << level
            for no in range(len(steps) if direction else 0):
                yes = no | bit
                if direction * (steps[yes] - steps[no]) < 0:
                    if sweep < len(splits):
                        yes_share = (curvatures[yes] + 1e-9) / (
                            curvatures[yes] + curvatures[no] + 2e-9
                        )
                        steps[no] += yes_share * (steps[yes] - steps[no])
                    steps[yes] = steps[no]


@kernel(reorder=True)
def update_probabilities(probabilities: np.ndarray, cells: np.ndarray, steps: np.ndarray) -> None:
    """Adding a step to a score multiplies its odds by exp(step), so no row needs an exp."""
    classes, cell_count = len(probabilities), steps.shape[1]
    first_class = classes - len(steps)
    factors, totals = np.empty((classes, cell_count), np.float32), np.empty(_TILE_ROWS, np.float32)
    for label in range(first_class, classes):
        for cell in range(cell_count):
            factors[label, cell] = math.exp(steps[label - first_class, cell])
    # A tile of rows at a time, so that it is still in the cache when it is normalised.
    for start in range(0, len(cells), _TILE_ROWS):
        first, size = np.uint64(start), np.uint64(min(_TILE_ROWS, len(cells) - start))
        for row in range(size):
            totals[row] = 0
        for label in range(classes):
            for row in range(size if label >= first_class else np.uint64(0)):
                probabilities[label, first + row] *= factors[label, cells[first + row]]
            for row in range(size):
                totals[row] += probabilities[label, first + row]
        for row in range(size):
            totals[row] = np.float32(1) / totals[row]
        for label in range(classes):
            for row in range(size):
                p = probabilities[label, first + row] * totals[row]
                probabilities[label, first + row] = (
                    p if p > _LEAST_PROBABILITY else _LEAST_PROBABILITY
                )


@kernel
def held_out_loss(rows: BoostedRows) -> float:
    loss = 0.0
    for position in range(len(rows.held_weights)):
        row = np.uint64(rows.held_start + position)
        loss -= rows.held_weights[position] * np.log(
            rows.probabilities[np.uint32(rows.labels[row]), row]
        )
    return loss
