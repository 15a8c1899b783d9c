"""How far apart two rows are, a row's nearest neighbours, and groups of rows that lie close.

The distance is that of record linkage, after Fellegi and Sunter. Two cells are equal, near or far.
If that happens in a share m of a subject's own pairs of rows, and in a share u of any pairs, then
it is evidence of ln(m / u) that the rows are one subject. The distance between two rows is how
much less evidence they have than equal rows would, in nats.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.data.hashing import Cells
from tallybayes.kernels.compiler import kernel

# The differences that may count as near, from about 0.01 to 1 standard deviation.
_TOLERANCES = (0.4 * 0.5 ** np.arange(7)).astype(np.float32)
# Differences below this are rounding.
_ROUNDING = np.float32(1e-6)
# No share of pairs is taken for less than this, so that no column is a veto.
_LEAST_SHARE = 1e-3
# Before any metric is learned: the slope and the cap of every column, and its step for each nat of
# surprise that two unrelated cells are equal.
_FIRST_SLOPE, _FIRST_CAP, _FIRST_STEP = 5, 3, 0.4
# Linking sorts the rows by a random tree of so many levels, and compares each with the next few.
_LEVELS, _WINDOW = 64, 16
# It does so at these shares of the radius in turn, with up to so many trees for each. The closest
# rows are joined first, so that strangers do not take a full group's room.
_REACHES, _MOST_TREES = (0.6, 0.8, 1), 12
# No more trees are grown once one adds under this share of the links.
_FEW_LINKS = 1e-3
# So many rows are worked on at a time, which keeps them in the processor's cache.
_BLOCK_ROWS = 512


class Metric(NamedTuple):
    """distance = sum over columns of min(difference x slope, cap) + step, unless they are equal."""

    slopes: np.ndarray
    caps: np.ndarray
    steps: np.ndarray


def as_points(cells: Cells, rows: np.ndarray, typical: Cells) -> np.ndarray:
    """Columns by rows. A number becomes about its rank, from -1 to 1, and any other an integer.

    z / (1 + |z|) is nearly as good as a rank at spreading out a skewed column, and needs no sort.
    The `typical` rows give each column's centre and spread.
    """
    points = np.empty((len(cells.values), len(rows)), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        centres = _finite_medians(np.array(typical.values))
        offsets = np.abs(typical.values - centres[:, None])
        spreads = 2 * _finite_medians(np.where(offsets > 0, offsets, np.inf))
        for index, values in enumerate(cells.values):
            if cells.is_ordered[index]:
                offsets = values[rows] - centres[index]
                # An empty cell stands at 4, far from every number.
                points[index] = np.fmin(offsets / ((spreads[index] or 1) + np.abs(offsets)), 4)
            else:
                # The 24 bits of its hash that a 32-bit float holds exactly.
                points[index] = values[rows].astype(np.int64) & 0xFFFFFF
    return points


def _finite_medians(columns: np.ndarray) -> np.ndarray:
    middles = (columns < np.inf).sum(1) // 2
    medians = np.sort(columns, axis=1)[np.arange(len(columns)), middles]
    return np.where(np.isfinite(medians), medians, 0)


def agreement(differences: np.ndarray) -> np.ndarray:
    """Levels by columns: the share of pairs that are equal, and that are within each tolerance."""
    return (np.abs(differences) <= np.append(_ROUNDING, _TOLERANCES)[:, None, None]).mean(2)


def first_metric(chance: np.ndarray) -> Metric:
    """A start from the agreement of unrelated rows alone: rare agreement counts for more."""
    steps = -_FIRST_STEP * np.log(chance[0] + 2 * _LEAST_SHARE, dtype=np.float32)
    return Metric(np.full_like(steps, _FIRST_SLOPE), np.full_like(steps, _FIRST_CAP), steps)


def learned_metric(mates: np.ndarray, chance: np.ndarray, pairs: int) -> Metric:
    """The metric that best tells so many pairs of mates from unrelated rows."""
    m, u = _equal_near_far(mates), _equal_near_far(chance)
    # Laplace's rule: two more pairs agree only by chance.
    m, u = m + 2 * u / pairs + _LEAST_SHARE, u + _LEAST_SHARE
    evidence = np.log(m / u)
    # Each column takes the tolerance that gives mates the most evidence on average.
    best = (m * evidence).sum(0).argmax(0)
    equal, near, far = evidence[:, best, np.arange(len(best))]
    caps = np.maximum(near - far, 0)
    steps = np.maximum(equal - far - caps, 0)
    # The cost reaches its cap at three tolerances, as a normal error ends at three deviations.
    return Metric(*np.array([caps / (3 * _TOLERANCES[best]), caps, steps], np.float32))


def _equal_near_far(shares: np.ndarray) -> np.ndarray:
    """The shares of pairs that are equal, near and far, each as tolerances by columns."""
    equal, within = np.broadcast_arrays(shares[0], shares[1:])
    return np.array([equal, within - equal, 1 - within])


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
    return min(difference * slope, cap) + (step if difference > _ROUNDING else np.float32(0))


@kernel
def _scan(
    points: np.ndarray,
    groups: np.ndarray,
    probes: np.ndarray,
    metric: Metric,
    best_rows: np.ndarray,
    best_distances: np.ndarray,
) -> None:
    """Measure every row against every probe, and keep each probe's nearest by insertion sort."""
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
    links, random = 0, np.random.default_rng(0)
    for reach in radius * np.array(_REACHES):
        for _ in range(_MOST_TREES):
            order = _tree_order(points, metric, random)
            added = _link_nearby(points, metric, order, reach, largest, parents, sizes)
            links += added
            if added <= _FEW_LINKS * links:
                break
    while not np.array_equal(parents, grandparents := parents[parents]):
        parents = grandparents
    return parents


def _tree_order(points: np.ndarray, metric: Metric, random: np.random.Generator) -> np.ndarray:
    """The rows in the order of a random tree's leaves, in which close rows tend to stand together.

    Each level cuts a column half-way between two random rows, and prefers one where they lie apart.
    """
    columns, size = points.shape
    first, second = (points[:, own].T for own in random.integers(size, size=(2, _LEVELS)))
    gaps = np.abs(first - second)
    costs = np.minimum(gaps * metric.slopes, metric.caps) + metric.steps * (gaps > _ROUNDING)
    # Rows that differ in a few columns stay together only in a tree that avoids just those.
    preferences = random.choice([0.1, 1], columns) * random.random(costs.shape)
    cut_columns = (costs * preferences).argmax(1)
    leaves = _leaves(points, cut_columns, (first + second)[np.arange(_LEVELS), cut_columns] / 2)
    # Rows in one leaf keep their order. This is several times quicker than a stable sort.
    _, ranks = np.unique(leaves, return_inverse=True)
    return np.sort(ranks << 32 | np.arange(size)) & 0xFFFFFFFF


@kernel
def _leaves(points: np.ndarray, columns: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """For each row, a bit for each cut: whether its point lies below it."""
    leaves = np.zeros(points.shape[1], np.uint64)
    for level, column in enumerate(columns):
        values, cut = points[column], cuts[level]
        for row in range(len(leaves)):
            leaves[row] = leaves[row] << np.uint64(1) | np.uint64(values[row] < cut)
    return leaves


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
    distances = np.empty((_WINDOW, _BLOCK_ROWS), np.float32)
    values = np.zeros(_BLOCK_ROWS + _WINDOW, np.float32)
    links = 0
    for start in range(0, len(order), _BLOCK_ROWS):
        rows = order[start : start + len(values)]
        distances.fill(0)
        for column in range(len(caps)):
            slope, cap, step = slopes[column], caps[column], steps[column]
            for place in range(len(rows)):
                values[place] = points[column, rows[place]]
            for lag in range(_WINDOW if cap + step else 0):
                later, sums = values[lag + 1 :], distances[lag]
                for place in range(_BLOCK_ROWS):
                    sums[place] += _cost(abs(values[place] - later[place]), slope, cap, step)
        for lag in range(_WINDOW):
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
