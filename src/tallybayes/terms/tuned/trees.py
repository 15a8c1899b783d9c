"""Kernels that send rows through symmetric trees. `interactions.py` defines codes and splits.

`codes` is inputs by rows, and `splits` is trees by depth by (input, low, high). The loops index
these arrays directly: taking a slice for each tree would cost more than scoring one row.
"""

import numpy as np

from tallybayes.kernels.compiler import kernel

# The code of an empty number, and of a category that training knows nothing about.
EMPTY = 255


@kernel
def find_cells(codes: np.ndarray, splits: np.ndarray, tree: int, cells: np.ndarray) -> None:
    """Each row's cell in one tree."""
    for row in range(len(cells)):
        cells[row] = 0
    for level in range(splits.shape[1]):
        if splits[tree, level, 0] < 0:
            break
        source, bit = np.uint32(splits[tree, level, 0]), np.uint8(1 << level)
        # A code below the first wraps round, so one comparison does, which runs as vectors.
        first = np.uint8(splits[tree, level, 1] + 1)
        span = np.uint8(splits[tree, level, 2] - first)
        for row in range(len(cells)):
            cells[row] |= bit if np.uint8(codes[source, row] - first) <= span else np.uint8(0)


@kernel
def add_trees(
    codes: np.ndarray,
    splits: np.ndarray,
    is_unknown: np.ndarray,
    yes_shares: np.ndarray,
    steps: np.ndarray,
    lines: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add `steps`, trees by scores by cells, to the rows of `sums[lines[tree, score]]`.

    `is_unknown` is inputs by codes: whether no split can answer for that code.
    """
    rows, depth = codes.shape[1], splits.shape[1]
    doubts, has_unknown = np.empty(codes.shape, np.uint8), np.empty(len(codes), np.bool_)
    for index in range(len(codes)):
        found = False
        for row in range(rows):
            found |= is_unknown[index, codes[index, row]]
        has_unknown[index] = found
        for row in range(rows if found else 0):
            doubts[index, row] = is_unknown[index, codes[index, row]]

    cells, unknown = np.empty(rows, np.uint8), np.empty(rows, np.uint8)
    # For each cell: how its steps change if some answers are unknown, and which those were.
    changes, changed_for = np.empty(steps.shape[1:]), np.empty(steps.shape[2], np.uint8)
    for tree in range(len(splits)):
        find_cells(codes, splits, tree, cells)
        for score in range(steps.shape[1]):
            line = np.uint64(lines[tree, score])
            for row in range(rows):
                sums[line, row] += steps[tree, score, cells[row]]

        # A bit for each split whose answer is unknown.
        earlier_bits = np.uint8(0)
        for level in range(depth):
            index, bit = splits[tree, level, 0], np.uint8(1 << level)
            if index >= 0 and has_unknown[index]:
                source = np.uint32(index)
                for row in range(rows):
                    unknown[row] = unknown[row] & earlier_bits | doubts[source, row] * bit
                earlier_bits |= bit
        if not earlier_bits:
            continue

        # Such a row gives back its cell's step, and takes a share of the step of each cell that it
        # may be in. Rows mostly lack the same answers, so a cell's change is kept for the next.
        changed_for[:] = 0
        for row in range(rows):
            bits, cell = unknown[row], cells[row]
            if not bits:
                continue
            if changed_for[cell] != bits:
                changed_for[cell] = bits
                for score in range(steps.shape[1]):
                    changes[score, cell] = 0.0
                guess = np.int64(bits)  # It runs through the subsets of the unknown bits.
                while guess >= 0:
                    chance, other = 1.0, cell & ~bits | guess
                    for level in range(depth):
                        if bits >> level & 1:
                            yes = yes_shares[tree, level]
                            chance *= yes if guess >> level & 1 else 1 - yes
                    for score in range(steps.shape[1]):
                        change = steps[tree, score, other] - steps[tree, score, cell]
                        changes[score, cell] += chance * change
                    guess = (guess - 1) & bits if guess else np.int64(-1)
            for score in range(steps.shape[1]):
                sums[np.uint64(lines[tree, score]), row] += changes[score, cell]
