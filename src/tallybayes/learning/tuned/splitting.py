"""Kernels that choose the splits of one symmetric tree.

With y a row's class as 0 or 1, p its probability so far and w its weight, a cell has

    G = sum of w (y - p)      the gradient, or summed residual
    H = sum of w p (1 - p)    the curvature

A Newton step of G / (H + ridge) in the cell saves about G^2 / (H + ridge) / 2 nats of log loss.
The *gain* of a split is G^2 / (H + ridge) summed over all the cells that it makes, less that sum
before it.

For speed, G and H are summed together as one 64-bit integer, with G in its high half.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.kernels.compiler import kernel
from tallybayes.terms.tuned.trees import EMPTY

# G and H are scaled so that neither sums to much more than this.
FIXED_POINT = 2.0**30
# A gain this close to that of no split is only rounding.
_ROUNDING = np.float32(1.00001)
# A tree is offered a multiple of so many inputs, whose slots are read as one 64-bit integer.
PACKED, _SLOT_BITS = 4, np.uint64(0xFFFF)


class Inputs(NamedTuple):
    """The training rows as the search sees them: every input is a code below 256."""

    # Inputs by rows.
    codes: np.ndarray
    # For each input: its number of codes apart from EMPTY, and whether EMPTY occurs.
    sizes: np.ndarray
    has_empty: np.ndarray
    # Whether its codes are categories, so that one code can be split from all the others.
    is_category: np.ndarray
    # +1 or -1 if a higher code may only raise, or only lower, the second class's score.
    directions: np.ndarray


class Slots(NamedTuple):
    """The layout of a histogram that holds all the inputs offered to one tree, categories last."""

    # The input that each place stands for, and where its slots start; then the number of slots.
    inputs: np.ndarray
    starts: np.ndarray
    first_category: int
    # The highest code in each slot, which is -1 for an EMPTY that goes first.
    tops: np.ndarray
    # For every four places, and each drawn row: its four slots, in 16 bits each.
    of_rows: np.ndarray


@kernel
def assign_slots(
    inputs: Inputs, offered: np.ndarray, draws: np.ndarray, bins: int, rows: np.ndarray
) -> Slots:
    """A number gets about `bins` slots, shared by neighbouring codes; EMPTY goes first or last.

    Both choices follow the input's random number in `draws`, so every cut gets its turn.
    """
    starts = np.empty(len(offered) + 1, np.int64)
    tops = np.empty(len(offered) * (EMPTY + 1), np.int64)
    slot_of = np.empty((len(offered), EMPTY + 1), np.uint16)
    slot, first_category = 0, -1
    for place in range(len(offered)):
        index, starts[place] = offered[place], slot
        if inputs.is_category[index] and first_category < 0:
            first_category = slot
        size = inputs.sizes[index]
        width = 1 if inputs.is_category[index] else -(-size // bins)
        empty_goes_last, shift = divmod(int(draws[place] * 2 * width), width)
        if inputs.has_empty[index] and not empty_goes_last:
            slot_of[place, EMPTY], tops[slot] = slot, -1
            slot += 1
        middle, per_code = np.float32(shift + 0.5), np.float32(1 / width)
        for code in range(size):
            slot_of[place, code] = slot + np.int32((np.float32(code) + middle) * per_code)
        for top in range(width - 1 - shift, size + width - 1, width):
            tops[slot] = min(top, size - 1)
            slot += 1
        if inputs.has_empty[index] and empty_goes_last:
            slot_of[place, EMPTY], tops[slot] = slot, EMPTY
            slot += 1
    starts[-1] = slot

    codes, of_rows = inputs.codes, np.empty((len(offered) // PACKED, len(rows)), np.uint64)
    for four in range(len(of_rows)):
        own, tables = offered[PACKED * four :], slot_of[PACKED * four :]
        a, b, c, d = codes[own[0]], codes[own[1]], codes[own[2]], codes[own[3]]
        for position, row in enumerate(rows):
            lower = tables[0, a[row]] | tables[1, b[row]] << 16
            of_rows[four, position] = lower | tables[2, c[row]] << 32 | tables[3, d[row]] << 48
    return Slots(offered, starts, slot if first_category < 0 else first_category, tops, of_rows)


@kernel(reorder=True)
def choose_splits(
    slots: Slots, sums: np.ndarray, ridge: float, one_input: bool, splits: np.ndarray
) -> None:
    """Fill `splits` with (input, low, high), one level at a time, for as long as a split gains.

    `sums` holds each drawn row's G and H, and `ridge` is in their units.
    """
    size, rows = slots.starts[-1], len(sums)
    # For each cell, its G and H summed over an input's slots up to and including each slot.
    histograms = np.empty((1 << (len(splits) - 1), size), np.int64)
    of_cuts, of_singles = np.empty(size, np.float32), np.empty(size, np.float32)
    cells, moved, moved_count = np.empty(rows, np.uint8), np.empty(rows, np.uint32), rows
    answers = np.empty(rows, np.uint8)
    for row in range(rows):
        cells[row], moved[row] = 0, row

    has_gained = False
    for level in range(len(splits)):
        cell_count = 1 << level
        _fill_histograms(slots, sums, moved[:moved_count], cells, cell_count, histograms)
        _sum_gains(
            histograms[:cell_count], np.float32(ridge), slots.first_category, of_cuts, of_singles
        )
        only = splits[0, 0] if one_input and level else -1
        place, low, high = _best_split(slots, of_cuts, of_singles, only)
        has_gained = has_gained or place >= 0
        if not has_gained and not one_input and level < len(slots.inputs):
            # In a balanced exclusive-or no first split gains, so one is made on trust.
            place, high = level, slots.starts[level + 1] - 1
            low = (slots.starts[level] + high) // 2
        if place < 0:
            break
        splits[level, 0] = slots.inputs[place]
        splits[level, 1], splits[level, 2] = slots.tops[low], slots.tops[high]
        if level + 1 == len(splits):
            break

        # The rows on the smaller side move to new cells. The others' sums follow by subtraction.
        four, shift = np.uint64(place // PACKED), np.uint64(16 * (place % PACKED))
        first, span, yes_count = np.uint64(low + 1), np.uint64(high - low), 0
        for row in range(rows):
            answers[row] = (slots.of_rows[four, row] >> shift & _SLOT_BITS) - first < span
            yes_count += answers[row]
        stays, bit, moved_count = np.uint8(2 * yes_count >= rows), np.uint8(cell_count), 0
        for row in range(rows):
            cells[row] |= np.uint8(0) if answers[row] == stays else bit
        for row in range(rows):
            moved[np.uint64(moved_count)] = row
            moved_count += answers[row] ^ stays
    if not has_gained:
        splits.fill(-1)


@kernel
def _fill_histograms(
    slots: Slots,
    sums: np.ndarray,
    moved: np.ndarray,
    cells: np.ndarray,
    cell_count: int,
    histograms: np.ndarray,
) -> None:
    """Sum the rows that moved to the newer half of the cells, and subtract them from the older."""
    older, size = cell_count >> 1, histograms.shape[1]
    for cell in range(older, cell_count):
        for slot in range(size):
            histograms[np.uint64(cell), slot] = 0
    flat = histograms.reshape(-1)
    cell_starts, amounts = np.empty(len(moved), np.uint32), np.empty(len(moved), np.int64)
    for position, row in enumerate(moved):
        cell_starts[position], amounts[position] = cells[row] * size, sums[row]
    for four in range(len(slots.of_rows)):
        for position, row in enumerate(moved):
            start, amount = cell_starts[position], amounts[position]
            packed = slots.of_rows[four, row]
            for nth in range(PACKED):
                flat[start + (packed >> np.uint64(16 * nth) & _SLOT_BITS)] += amount
    for cell in range(np.uint64(older), np.uint64(cell_count)):
        # Every input's slots sum to the cell's total. Less that, one running sum serves them all.
        total = running = 0
        for slot in range(slots.starts[1]):
            total += histograms[cell, slot]
        for place in range(1, len(slots.inputs)):
            histograms[cell, np.uint64(slots.starts[place])] -= total
        for slot in range(size):
            running += histograms[cell, slot]
            histograms[cell, slot] = running
        for slot in range(size if older else 0):
            histograms[cell - np.uint64(older), slot] -= histograms[cell, slot]


@kernel(reorder=True)
def _sum_gains(
    histograms: np.ndarray,
    ridge: np.float32,
    first_category: int,
    of_cuts: np.ndarray,
    of_singles: np.ndarray,
) -> None:
    """Over all cells: the gain of a cut after each slot, and of setting each category apart."""
    size, one = histograms.shape[1], np.uint64(1)
    for slot in range(size):
        of_cuts[slot] = of_singles[slot] = 0
    for cell in range(len(histograms)):
        total = histograms[cell, size - 1]
        if total:
            for slot in range(size):
                of_cuts[slot] += _gain(histograms[cell, slot], total, ridge)
            for slot in range(np.uint64(first_category) + one, np.uint64(size)):
                single = histograms[cell, slot] - histograms[cell, slot - one]
                of_singles[slot] += _gain(single, total, ridge)


@kernel(reorder=True)
def _gain(part: int, total: int, ridge: np.float32) -> np.float32:
    """G^2 / (H + ridge) of a part of a cell plus that of the rest, with one division."""
    rest = total - part
    g_part, h_part = np.float32(np.int32(part >> 32)), np.float32(np.int32(part)) + ridge
    g_rest, h_rest = np.float32(np.int32(rest >> 32)), np.float32(np.int32(rest)) + ridge
    return (g_part * g_part * h_rest + g_rest * g_rest * h_part) / (h_part * h_rest)


@kernel
def _best_split(
    slots: Slots, of_cuts: np.ndarray, of_singles: np.ndarray, only: int
) -> tuple[int, int, int]:
    """The place of the best input, or -1, and the slots between which its answer is yes."""
    # A cut after an input's last slot leaves every row on one side, so it is no split.
    best, found = of_cuts[-1] * _ROUNDING, (-1, 0, 0)
    for place in range(len(slots.inputs)):
        first, last = slots.starts[place], slots.starts[place + 1] - 1
        if only < 0 or slots.inputs[place] == only:
            for slot in range(first, last):
                if of_cuts[slot] > best:
                    best, found = of_cuts[slot], (place, slot, last)
                if slot > first >= slots.first_category and of_singles[slot] > best:
                    best, found = of_singles[slot], (place, slot - 1, slot)
    return found
