"""Distances between rows, a row's nearest neighbours, and groups of rows that lie close."""

from typing import NamedTuple

import numpy as np

from tallybayes.kernels.compiler import kernel

# A tree's leaf has at most this many rows, and each row is compared with so many before it.
_LEAF_ROWS = 24
_MOST_TREES = 16
# A range that could not be split so many times running holds equal rows.
_MOST_FAILURES = 8


class Metric(NamedTuple):
    """distance(a, b) = sum over columns j of min(|a[j] - b[j]| slopes[j], caps[j])."""

    slopes: np.ndarray
    caps: np.ndarray

    def costs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Each column's part of the distance. The column is the last axis."""
        return np.minimum(np.abs(first - second) * self.slopes, self.caps)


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


def nearest(points: np.ndarray, probes: np.ndarray, metric: Metric, count: int) -> Search:
    """The `count` nearest rows to each probe row, by a full scan. `points` is columns by rows."""
    neighbours = np.zeros((len(probes), count), np.int64)
    distances = np.full((len(probes), count), np.inf, np.float32)
    _scan(points, probes, metric.slopes, metric.caps, neighbours, distances)
    return Search(probes, metric, neighbours, distances)


@kernel
def _scan(
    points: np.ndarray,
    probes: np.ndarray,
    slopes: np.ndarray,
    caps: np.ndarray,
    best_rows: np.ndarray,
    best_distances: np.ndarray,
) -> None:
    # A block of rows stays in the cache while every probe visits it.
    block = 512
    distances = np.empty(block, np.float32)
    for start in range(0, points.shape[1], block):
        size = min(block, points.shape[1] - start)
        for index, probe in enumerate(probes):
            for row in range(size):
                distances[row] = 0
            for column in range(len(caps)):
                own, slope, cap = points[column, probe], slopes[column], caps[column]
                values = points[column, start : start + size]
                for row in range(size if cap else 0):
                    distances[row] += min(abs(values[row] - own) * slope, cap)
            rows, best = best_rows[index], best_distances[index]
            worst = best[-1]
            for row in range(size):
                if distances[row] < worst and start + row != probe:
                    place = len(best) - 1
                    while place and best[place - 1] > distances[row]:
                        best[place], rows[place] = best[place - 1], rows[place - 1]
                        place -= 1
                    best[place], rows[place] = distances[row], start + row
                    worst = best[-1]


def link_close_rows(points: np.ndarray, metric: Metric, radius: float, largest: int) -> np.ndarray:
    """For each row, the first row of its group: rows within `radius` of each other are joined.

    No group grows past `largest` rows, so a dense table cannot chain into one. Rows are compared
    only within the leaves of random trees, which are grown until one adds almost no link.
    """
    used = np.flatnonzero(metric.caps)
    by_row = np.ascontiguousarray(points[used].T)
    slopes, caps = metric.slopes[used], metric.caps[used]
    parents, sizes = np.arange(len(by_row)), np.ones(len(by_row), np.int64)
    links = 0
    # The closest rows are joined first, so that strangers do not take a full group's room.
    for stage, reach in enumerate((radius / 2, radius)):
        for seed in range(stage * _MOST_TREES, (stage + 1) * _MOST_TREES):
            order = _tree_order(by_row, slopes, caps, seed)
            added = _link_nearby(by_row, slopes, caps, order, reach, largest, parents, sizes)
            links += added
            if added <= 0.001 * links:
                break
    while not np.array_equal(parents, grandparents := parents[parents]):
        parents = grandparents
    return parents


@kernel(reorder=True)
def _distance(
    points: np.ndarray, first: int, second: int, slopes: np.ndarray, caps: np.ndarray
) -> np.float32:
    total = np.float32(0)
    for column in range(len(caps)):
        total += min(
            abs(points[first, column] - points[second, column]) * slopes[column], caps[column]
        )
    return total


@kernel
def _tree_order(points: np.ndarray, slopes: np.ndarray, caps: np.ndarray, seed: int) -> np.ndarray:
    """The rows in an order in which close rows tend to stand together.

    It is the order of the leaves of a random k-d tree. Two random rows split a range, half-way
    between them, in a column in which they lie far apart.
    """
    order = np.arange(len(points))
    state = seed + 1
    ranges = [(0, len(points), 0)]
    while ranges:
        start, stop, failures = ranges.pop()
        if stop - start <= _LEAF_ROWS or failures == _MOST_FAILURES:
            continue
        state = _next_random(state)
        first = points[order[start + state % (stop - start)]]
        state = _next_random(state)
        second = points[order[start + state % (stop - start)]]
        best_column, best_score = 0, 0.0
        for column in range(len(caps)):
            state = _next_random(state)
            score = min(abs(first[column] - second[column]) * slopes[column], caps[column]) * state
            if score > best_score:
                best_column, best_score = column, score
        cut = (np.float64(first[best_column]) + second[best_column]) / 2
        middle = start
        for place in range(start, stop):
            if points[order[place], best_column] < cut:
                order[middle], order[place] = order[place], order[middle]
                middle += 1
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
    slopes: np.ndarray,
    caps: np.ndarray,
    order: np.ndarray,
    radius: float,
    largest: int,
    parents: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Join the groups of close rows that stand near each other in `order` (union-find)."""
    links = 0
    for place in range(len(order)):
        for earlier in range(max(place - _LEAF_ROWS, 0), place):
            first, second = order[earlier], order[place]
            if (
                parents[first] == parents[second]
                or _distance(points, first, second, slopes, caps) > radius
            ):
                continue
            first, second = _root(parents, first), _root(parents, second)
            if first != second and sizes[first] + sizes[second] <= largest:
                root, child = min(first, second), max(first, second)
                parents[child] = root
                sizes[root] += sizes[child]
                links += 1
    return links


@kernel
def _root(parents: np.ndarray, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row
