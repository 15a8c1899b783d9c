"""Kernels that grow interactions by gradient boosting.

An interaction is a symmetric decision tree: it asks the same few yes-or-no questions of every
row, so it is a look-up table with a cell for each combination of answers. A question, or *split*,
is whether a feature's code lies in a range: low < code <= high.

With y a row's class as 0 or 1, p its probability so far and w its weight,

    G = sum of w (y - p)      the gradient, or summed residual
    H = sum of w p (1 - p)    the curvature

and a cell's Newton step G / (H + ridge) saves about G^2 / (H + ridge) / 2 nats of log loss.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.kernels.compiler import kernel
from tallybayes.terms.tuned.interactions import EMPTY, find_cells

MAX_CATEGORY_CODES = 64
# G and H are summed as one integer, G in its high half. Each is scaled to sum to at most this.
_FIXED_POINT = 2.0**30
_LEAST_PROBABILITY = 1e-9


class Inputs(NamedTuple):
    """The rows as the search sees them: every feature is a small whole number."""

    # The same codes twice: rows by inputs, and inputs by rows.
    by_row: np.ndarray
    by_input: np.ndarray
    # For each feature: its number of codes, apart from EMPTY, and whether EMPTY occurs.
    sizes: np.ndarray
    has_empty: np.ndarray
    # Whether its codes are categories, so that one code can be split from all the others.
    is_category: np.ndarray
    # +1 or -1 if a higher code must favour or not the second class.
    directions: np.ndarray


class Learner(NamedTuple):
    """One boosted sequence: the rows, those that it holds out, and its running probabilities."""

    labels: np.ndarray
    # Zero for the rows that are held out, which lie from `held_start` up to `held_stop`.
    weights: np.ndarray
    held_weights: np.ndarray
    held_start: int
    held_stop: int
    # Classes by rows.
    probabilities: np.ndarray


class Limits(NamedTuple):
    depth: int
    learning_rate: float
    ridge: float
    # The rows and the bins of each feature that a search looks at.
    search_rows: int
    search_bins: int
    # True if an interaction may read only one column.
    one_column: bool
    noise: float
    inherit: float


class Trees(NamedTuple):
    """Some consecutive interactions of one learner."""

    # Trees by depth by (feature, low, high). A feature of -1 ends a tree that is not as deep.
    splits: np.ndarray
    # Trees by scores by cells. Split s gives bit s of a cell's number.
    steps: np.ndarray
    # The log loss of the held-out rows after each tree.
    held_losses: np.ndarray
    promised: np.ndarray


@kernel(reorder=True)
def grow_trees(
    inputs: Inputs,
    learner: Learner,
    limits: Limits,
    offered: np.ndarray,
    draws: np.ndarray,
    trees: Trees,
) -> None:
    """Fill `trees`. Tree t may split the inputs `offered[t]`; `draws[t]` are its random numbers."""
    rows, width = len(learner.labels), offered.shape[1]
    cells = np.empty(rows, np.uint8)
    chances = np.empty(rows, np.float32)
    sample = np.empty(min(limits.search_rows * 3 // 2, rows) + 1, np.int32)
    sums = np.empty(len(sample), np.int64)
    slots = np.empty((len(sample), width), np.uint16)
    most_slots = width * (max(limits.search_bins, 64) + 2)
    histograms = np.empty((1 << (limits.depth - 1), most_slots), np.int64)
    for tree in range(len(offered)):
        label = _class_to_fit(learner, draws[tree, 0])
        size, scale = _draw_rows(
            learner, label, limits.search_rows, draws[tree, 1:3], chances, sample, sums
        )
        starts, tops = _assign_slots(
            inputs, offered[tree], draws[tree, 3:], limits.search_bins, sample[:size], slots
        )
        _choose_splits(
            inputs,
            offered[tree],
            limits,
            starts,
            tops,
            slots,
            sums[:size],
            scale,
            histograms,
            trees.splits[tree],
        )
        find_cells(inputs.by_input, trees.splits[tree], cells)
        _newton_steps(learner, cells, limits, trees.steps[tree], trees.promised[tree])
        _make_monotone(inputs.directions, trees.splits[tree], learner, cells, trees.steps[tree])
        _update_probabilities(learner.probabilities, cells, trees.steps[tree])
        trees.held_losses[tree] = _held_out_loss(learner)


@kernel
def _class_to_fit(learner: Learner, draw: float) -> int:
    """Splits are chosen for one class against the rest: that of a row drawn by its error."""
    if len(learner.probabilities) == 2:
        return 1
    stride = len(learner.labels) // 2000 + 1
    first, total = int(draw * 1e6) % stride, 0.0
    for row in range(first, len(learner.labels), stride):
        total += learner.weights[row] * (1 - learner.probabilities[learner.labels[row], row])
    left = draw * total
    for row in range(first, len(learner.labels), stride):
        left -= learner.weights[row] * (1 - learner.probabilities[learner.labels[row], row])
        if left < 0:
            return learner.labels[row]
    return 0


@kernel(reorder=True)
def _draw_rows(
    learner: Learner,
    label: int,
    wanted: int,
    draws: np.ndarray,
    chances: np.ndarray,
    sample: np.ndarray,
    sums: np.ndarray,
) -> tuple[int, float]:
    """Draw rows in proportion to their residuals, since a row that is already right says little.

    A drawn row's G and H are divided by its chance, so that their sums are right on average.
    Returns how many were drawn, and the factor that turned G and H into integers.
    """
    probabilities, labels, weights = learner.probabilities[label], learner.labels, learner.weights
    one, total = np.float32(1), np.float32(1e-20)
    for row in range(len(labels)):
        residual = one - probabilities[row] if labels[row] == label else probabilities[row]
        chances[row] = weights[row] * residual
        total += chances[row]
    rate = np.float32(wanted) / total
    # |G| and H are each at most the summed chances of the rows, plus 1 / rate for each one drawn.
    scale = _FIXED_POINT / (1.5 * total)
    # Each row's lot depends on its place alone, so a slight change of weights changes few draws.
    step, lot = np.uint32(draws[0] * 2**32), np.uint32(draws[1] * 2**32)
    size, last, threshold = 0, len(sample) - 1, rate * np.float32(2**32)
    for row in range(len(labels)):
        lot = np.uint32(lot + step)
        sample[np.uint64(size)] = row
        size += (np.float32(lot) < chances[row] * threshold) & (size < last)
    for index in range(size):
        row = sample[index]
        p, residual = probabilities[row], max(chances[row], one / rate) * scale
        gradient, curvature = (
            (residual, residual * p) if labels[row] == label else (-residual, residual * (1 - p))
        )
        sums[index] = (np.int64(gradient) << 32) + np.int64(curvature)
    return size, scale


@kernel
def _assign_slots(
    inputs: Inputs,
    offered: np.ndarray,
    draws: np.ndarray,
    bins: int,
    sample: np.ndarray,
    slots: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Give each drawn row's codes their slots in a histogram that holds all the offered inputs.

    Neighbouring codes of a number share a slot, and EMPTY goes first or last. Both are drawn anew
    for each tree, so every cut gets its turn. Returns where each feature's slots start, and the
    highest code in each slot (-1 for an EMPTY that goes first).
    """
    starts = np.zeros(len(offered) + 1, np.int64)
    tops = np.empty(len(offered) * (max(bins, 64) + 2), np.int64)
    slot_of = np.empty((len(offered), EMPTY + 1), np.uint16)
    slot = 0
    for place in range(len(offered)):
        feature = offered[place]
        size = inputs.sizes[feature]
        run = 1 if inputs.is_category[feature] else -(-size // bins)
        offset = int(draws[place] * 2 * run)
        empty_first = inputs.has_empty[feature] and offset >= run
        if empty_first:
            slot_of[place, EMPTY], tops[slot] = slot, -1
            slot += 1
        left = run - offset % run
        for code in range(size):
            slot_of[place, code], tops[slot] = slot, code
            left -= 1
            if left == 0 or code == size - 1:
                slot, left = slot + 1, run
        if not empty_first:
            slot_of[place, EMPTY] = slot - 1
            if inputs.has_empty[feature]:
                slot_of[place, EMPTY], tops[slot] = slot, EMPTY
                slot += 1
        starts[place + 1] = slot
    for index in range(len(sample)):
        codes, out = inputs.by_row[np.uint32(sample[index])], slots[index]
        for place in range(len(offered)):
            out[place] = slot_of[place, codes[np.uint32(offered[place])]]
    return starts, tops


@kernel(reorder=True)
def _choose_splits(
    inputs: Inputs,
    offered: np.ndarray,
    limits: Limits,
    starts: np.ndarray,
    tops: np.ndarray,
    slots: np.ndarray,
    sums: np.ndarray,
    scale: float,
    histograms: np.ndarray,
    splits: np.ndarray,
) -> None:
    """Add one split at a time: that with the largest gain summed over the cells so far.

    `histograms[cell]` holds G and H summed over each feature's slots up to and including each slot.
    A new split needs a pass over the rows on its smaller side only: the rest follows by subtraction.
    """
    size, ridge = starts[-1], np.float32(limits.ridge * scale)
    first_category = size
    for place in range(len(offered) - 1, -1, -1):
        first_category = starts[place] if inputs.is_category[offered[place]] else first_category
    cells, moved = np.zeros(len(sums), np.uint8), np.arange(len(sums), dtype=np.int32)
    gains = np.empty((2, size), np.float32)
    count = len(sums)
    splits[:] = -1
    for depth in range(limits.depth):
        cell_count = 1 << depth
        _fill_histograms(slots, sums, moved[:count], cells, starts, cell_count >> 1, histograms)

        gains[:] = 0
        for cell in range(cell_count):
            running = histograms[cell, :size]
            total = running[size - 1]
            if total:
                _add_gains(running, total, ridge, first_category, gains[0], gains[1])

        best, best_place, low, high = np.float32(0), -1, 0, 0
        for place in range(len(offered)):
            feature, first, last = offered[place], starts[place], starts[place + 1] - 1
            if limits.one_column and depth and feature != splits[0, 0]:
                continue
            # The last slot leaves every row on one side, so its gain is that of no split.
            unsplit = gains[0, last] * np.float32(1.00001)
            for slot in range(first, last):
                if gains[0, slot] - unsplit > best:
                    best, best_place, low, high = gains[0, slot] - unsplit, place, slot, last
                if inputs.is_category[feature] and slot > first and gains[1, slot] - unsplit > best:
                    best, best_place, low, high = gains[1, slot] - unsplit, place, slot - 1, slot
        if best_place < 0 or (depth and best < limits.noise * scale * cell_count):
            return
        feature = offered[best_place]
        splits[depth, 0], splits[depth, 1], splits[depth, 2] = feature, tops[low], tops[high]

        inside = 0
        for index in range(len(sums)):
            inside += (low < slots[index, best_place]) & (slots[index, best_place] <= high)
        smaller, count = 2 * inside < len(sums), 0
        for index in range(len(sums) if depth + 1 < limits.depth else 0):
            moves = (
                (low < slots[index, best_place]) & (slots[index, best_place] <= high)
            ) == smaller
            cells[index] += moves * cell_count
            moved[np.uint64(count)] = index
            count += moves


@kernel
def _fill_histograms(
    slots: np.ndarray,
    sums: np.ndarray,
    moved: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    old_cells: int,
    histograms: np.ndarray,
) -> None:
    """Sum the rows that moved to the new cells, and take them out of the cells that they left."""
    size = starts[-1]
    for cell in range(old_cells, max(2 * old_cells, 1)):
        for slot in range(size):
            histograms[cell, slot] = 0
    for index in moved:
        row = np.uint32(index)
        histogram, own, amount = histograms[cells[row]], slots[row], sums[row]
        for place in range(len(own)):
            histogram[own[place]] += amount
    for cell in range(old_cells, max(2 * old_cells, 1)):
        histogram = histograms[cell]
        for place in range(len(starts) - 1):
            running = 0
            for slot in range(np.uint64(starts[place]), np.uint64(starts[place + 1])):
                running += histogram[slot]
                histogram[slot] = running
        if old_cells:
            parent = histograms[cell - old_cells]
            for slot in range(size):
                parent[slot] -= histogram[slot]


@kernel(reorder=True)
def _add_gains(
    running: np.ndarray,
    total: int,
    ridge: float,
    first_category: int,
    of_cuts: np.ndarray,
    of_singles: np.ndarray,
) -> None:
    """One cell's gain from a cut after each slot, and from setting each category's slot apart."""
    for slot in range(len(running)):
        of_cuts[slot] += _gain(running[slot], total - running[slot], ridge)
    for slot in range(np.uint64(first_category + 1), np.uint64(len(running))):
        single = running[slot] - running[slot - np.uint64(1)]
        of_singles[slot] += _gain(single, total - single, ridge)


@kernel(reorder=True)
def _gain(left: int, right: int, ridge: float) -> float:
    """G^2 / (H + ridge), summed over two sides, with one division."""
    g_left, h_left = np.float32(np.int32(left >> 32)), np.float32(np.int32(left)) + ridge
    g_right, h_right = np.float32(np.int32(right >> 32)), np.float32(np.int32(right)) + ridge
    return (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)


@kernel(reorder=True)
def _newton_steps(
    learner: Learner, cells: np.ndarray, limits: Limits, steps: np.ndarray, promised: np.ndarray
) -> None:
    """Each cell's shrunken step for each score, from every row that is not held out."""
    first_class = len(learner.probabilities) - len(steps)
    labels, weights, one = learner.labels, learner.weights, np.float32(1)
    count = steps.shape[1]
    sums = np.empty((2 * count, 2), np.float32)
    for score in range(len(steps)):
        label = first_class + score
        probabilities = learner.probabilities[label]
        sums[:] = 0
        own = sums[count:]
        for row in range(len(cells)):
            p, weight = probabilities[row], weights[row]
            own[cells[row], 0] += weight * (np.float32(labels[row] == label) - p)
            own[cells[row], 1] += weight * p * (one - p)
        size = count >> 1
        while size:
            for cell in range(size):
                for j in range(2):
                    sums[size + cell, j] = sums[2 * size + cell, j] + sums[3 * size + cell, j]
            size >>= 1
        out = steps[score]
        out[0] = 0
        size = 2
        while size <= count:
            for cell in range(size - 1, -1, -1):
                parent = out[cell & ((size >> 1) - 1)] * limits.inherit
                out[cell] = (sums[size + cell, 0] + limits.ridge * parent) / (
                    sums[size + cell, 1] + limits.ridge
                )
            size <<= 1
        for cell in range(count):
            out[cell] = limits.learning_rate * min(max(out[cell], -4.0), 4.0)
            promised[0] += out[cell] * sums[count + cell, 0]
            promised[1] += out[cell] ** 2 * sums[count + cell, 1] / 2


@kernel
def _make_monotone(
    directions: np.ndarray,
    splits: np.ndarray,
    learner: Learner,
    cells: np.ndarray,
    steps: np.ndarray,
) -> None:
    return


@kernel(reorder=True)
def _update_probabilities(probabilities: np.ndarray, cells: np.ndarray, steps: np.ndarray) -> None:
    """Adding a step to a score multiplies its odds by exp(step), so no row needs an exp."""
    first_class = len(probabilities) - len(steps)
    factors = np.exp(steps)
    totals = np.empty(1024, np.float32)
    least = np.float32(_LEAST_PROBABILITY)
    # A tile of rows at a time, so that it is still in the cache when it is normalised.
    for start in range(0, len(cells), len(totals)):
        tile = cells[start : start + len(totals)]
        for row in range(len(tile)):
            totals[row] = 0
        for label in range(len(probabilities)):
            odds = probabilities[label, start : start + len(tile)]
            if label >= first_class:
                factor = factors[label - first_class]
                for row in range(len(tile)):
                    odds[row] *= factor[tile[row]]
            for row in range(len(tile)):
                totals[row] += odds[row]
        for row in range(len(tile)):
            totals[row] = np.float32(1) / totals[row]
        for label in range(len(probabilities)):
            odds = probabilities[label, start : start + len(tile)]
            for row in range(len(tile)):
                odds[row] = max(odds[row] * totals[row], least)


@kernel
def _held_out_loss(learner: Learner) -> float:
    loss = 0.0
    for row in range(learner.held_start, learner.held_stop):
        weight = learner.held_weights[row - learner.held_start]
        loss -= weight * np.log(learner.probabilities[learner.labels[row], row])
    return loss
