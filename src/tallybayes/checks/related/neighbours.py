"""Distances between rows, a row's nearest neighbours, and groups of rows that lie close."""

from typing import NamedTuple

import numpy as np

from tallybayes.checks.related.metric import ROUNDING, Metric
from tallybayes.kernels.compiler import kernel

# A tree's leaf has at most this many rows, and each row is compared with so many after it.
_LEAF_ROWS = 16
_MOST_TREES = 12
# Each stage links within a share of the radius, until a tree adds under some share of the links.
_STAGES = ((0.6, 0.05), (0.8, 0.05), (1.0, 0.0005))
# So many rows are worked on at a time, which keeps them in the processor's cache.
_BLOCK_ROWS = 512
# A range that could not be split so many times running holds equal rows.
_MOST_FAILURES = 8
# Each tree avoids half of the columns, by counting their differences for this much.
_AVOIDED = 0.1


class Search(NamedTuple):
    """The rows that are nearest to each of some probe rows, under a metric."""

    probes: np.ndarray
    metric: Metric
    # Probes by neighbours, nearest first.
    neighbours: np.ndarray
    distances: np.ndarray

    def labels_differ(self, labels: np.ndarray) -> np.ndarray:
        """Whether each neighbour's label differs from its probe's."""
        return labels[self.neighbours] != labels[self.probes, None]


def nearest(
    points: np.ndarray, groups: np.ndarray, probes: np.ndarray, metric: Metric, count: int
) -> Search:
    """The `count` nearest rows outside each probe's group. `points` is columns by rows."""
    neighbours = np.zeros((len(probes), count), np.int64)
    distances = np.full((len(probes), count), np.inf, np.float32)
    _scan(points, groups, probes, metric, neighbours, distances)
    return Search(probes, metric, neighbours, distances)


@kernel
def _cost(
    difference: np.float32, slope: np.float32, cap: np.float32, step: np.float32
) -> np.float32:
    """One column's part of a distance."""
    return min(difference * slope, cap) + (step if difference > ROUNDING else np.float32(0))


@kernel
def _scan(
    points: np.ndarray,
    groups: np.ndarray,
    probes: np.ndarray,
    metric: Metric,
    best_rows: np.ndarray,
    best_distances: np.ndarray,
) -> None:
    slopes, caps, steps = metric
    distances = np.empty(_BLOCK_ROWS, np.float32)
    for start in range(0, points.shape[1], _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, points.shape[1] - start)
        for index, probe in enumerate(probes):
            for row in range(size):
                distances[row] = 0
            for column in range(len(caps)):
                slope, cap, step = slopes[column], caps[column], steps[column]
                own, values = points[column, probe], points[column, start : start + size]
                for row in range(size if cap + step else 0):
                    distances[row] += _cost(abs(values[row] - own), slope, cap, step)
            rows, best = best_rows[index], best_distances[index]
            worst = best[-1]
            for row in range(size):
                if distances[row] < worst and groups[start + row] != groups[probe]:
                    place = len(best) - 1
                    while place and best[place - 1] > distances[row]:
                        best[place], rows[place] = best[place - 1], rows[place - 1]
                        place -= 1
                    best[place], rows[place] = distances[row], start + row
                    worst = best[-1]


def link_close_rows(
    points: np.ndarray, firsts: np.ndarray, metric: Metric, radius: float, largest: int
) -> np.ndarray:
    """Join the groups of rows within `radius` of each other. A group is named by its first row.

    No group grows past `largest` rows, so a dense table cannot chain into one. Rows are compared
    only within the leaves of random trees, which are grown until one adds almost no link.
    """
    parents, sizes = firsts.copy(), np.bincount(firsts, minlength=len(firsts))
    links = 0
    # The closest rows are joined first, so that strangers do not take a full group's room.
    for stage, (share, enough) in enumerate(_STAGES):
        for seed in range(stage * _MOST_TREES, (stage + 1) * _MOST_TREES):
            order = _tree_order(points, metric, seed)
            added = _link_nearby(points, metric, order, share * radius, largest, parents, sizes)
            links += added
            if added <= enough * links:
                break
    while not np.array_equal(parents, grandparents := parents[parents]):
        parents = grandparents
    return parents


@kernel
def _tree_order(points: np.ndarray, metric: Metric, seed: int) -> np.ndarray:
    """The rows in an order in which close rows tend to stand together.

    It is the order of the leaves of a random k-d tree. Two random rows split a range, half-way
    between them, in a column in which they lie far apart.
    """
    slopes, caps, steps = metric
    order = np.arange(points.shape[1])
    state = _next_random(seed + 1)
    # Rows that differ in a few columns stay together only in a tree that avoids just those.
    preferences = np.ones(len(caps))
    for column in range(len(caps)):
        state = _next_random(state)
        if state % 2:
            preferences[column] = _AVOIDED
    ranges = [(0, len(order), 0)]
    while ranges:
        start, stop, failures = ranges.pop()
        if stop - start <= _LEAF_ROWS or failures == _MOST_FAILURES:
            continue
        state = _next_random(state)
        first = order[start + state % (stop - start)]
        state = _next_random(state)
        second = order[start + state % (stop - start)]
        best_column, best_score = 0, 0.0
        for column in range(len(caps)):
            state = _next_random(state)
            difference = abs(points[column, first] - points[column, second])
            cost = _cost(difference, slopes[column], caps[column], steps[column])
            score = cost * preferences[column] * state
            if score > best_score:
                best_column, best_score = column, score
        values = points[best_column]
        cut = (np.float64(values[first]) + values[second]) / 2
        middle = start
        for place in range(start, stop):
            # Swapping every row is faster than a branch that cannot be foreseen.
            row = order[place]
            order[place], order[middle] = order[middle], row
            middle += values[row] < cut
        if start < middle < stop:
            ranges.append((start, middle, 0))
            ranges.append((middle, stop, 0))
        else:
            ranges.append((start, stop, failures + 1))
    return order


@kernel
def _next_random(state: int) -> int:
    """The Park-Miller generator, which needs no state that threads would share."""
    return state * 48271 % 2147483647


@kernel
def _link_nearby(
    points: np.ndarray,
    metric: Metric,
    order: np.ndarray,
    radius: float,
    largest: int,
    parents: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Join the groups of close rows that stand near each other in `order` (union-find)."""
    slopes, caps, steps = metric
    # Entry [lag, k] is the distance from a block's row k to the row lag + 1 places after it.
    distances = np.empty((_LEAF_ROWS, _BLOCK_ROWS), np.float32)
    values = np.zeros(_BLOCK_ROWS + _LEAF_ROWS, np.float32)
    links = 0
    for start in range(0, len(order), _BLOCK_ROWS):
        rows = order[start : start + len(values)]
        distances.fill(0)
        for column in range(len(caps)):
            slope, cap, step = slopes[column], caps[column], steps[column]
            for place in range(len(rows)):
                values[place] = points[column, rows[place]]
            for lag in range(_LEAF_ROWS if cap + step else 0):
                later, sums = values[lag + 1 :], distances[lag]
                for place in range(_BLOCK_ROWS):
                    sums[place] += _cost(abs(values[place] - later[place]), slope, cap, step)
        for lag in range(_LEAF_ROWS):
            for place in range(min(_BLOCK_ROWS, len(rows) - lag - 1)):
                first, second = rows[place], rows[place + lag + 1]
                if distances[lag, place] <= radius and parents[first] != parents[second]:
                    links += _join(parents, sizes, first, second, largest)
    return links


@kernel
def _join(parents: np.ndarray, sizes: np.ndarray, first: int, second: int, largest: int) -> bool:
    first, second = _root(parents, first), _root(parents, second)
    if first == second or sizes[first] + sizes[second] > largest:
        return False
    root, child = min(first, second), max(first, second)
    parents[child] = root
    sizes[root] += sizes[child]
    return True


@kernel
def _root(parents: np.ndarray, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row
