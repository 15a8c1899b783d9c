"""Rows that are nearly equal because they are one subject: snapshots, reloads, rounded copies.

A few probe rows are compared with all the others. In a table with near copies, a typical probe has
some very close neighbours, its *mates*, then a gap, and then *strangers*; and its mates share its
label more often than the nearest strangers do. Only if the probes show that are all rows linked.

Every function here takes the table's distinct rows, sorted by a hash of their content. So the first
rows are a random sample, and the same one whatever the order of the table.
"""

import math
from typing import NamedTuple

import numpy as np

from tallybayes.checks.cells import Cells
from tallybayes.checks.mates import LinkRule, drifting_link, find_mates, nearest_give_labels_away
from tallybayes.checks.neighbours import Metric, Search, nearest

_FEWEST_ROWS = 100
# So many columns tell a copy from a stranger as well as any more would.
_MOST_COLUMNS = 128
# The probes search at most about this many rows.
_SEARCHED_ROWS = 20_000
# A column's scale is measured on this many rows.
_SCALE_ROWS = 512
# A quick look with few probes clears most tables. Any other gets a closer look.
_FEW_PROBES, _MANY_PROBES = 24, 128
_FEW_NEIGHBOURS, _MANY_NEIGHBOURS = 40, 400
# Where an empty or extreme number stands, in standard deviations.
_FAR = 1e9
# Numbers that differ by under 1 / this many standard deviations count as equal.
_EQUALITY_SLOPE = 1e5


class NearCopies(NamedTuple):
    # For each row, the first row of its group.
    firsts: np.ndarray
    # The correlation of labels within a group, beyond what the columns explain.
    correlation: float


def find_near_copies(cells: Cells, rows: np.ndarray, labels: np.ndarray) -> NearCopies | None:
    """Group those `rows` of the table, which have these labels. None if none are near copies."""
    if len(rows) < _FEWEST_ROWS or labels.min() == labels.max():
        return None
    step = math.ceil(len(cells.names) / _MOST_COLUMNS)
    cells = cells.select([index % step == 0 for index in range(len(cells.names))])
    scales = cells.take(rows[:_SCALE_ROWS])
    region = _one_region(cells, rows)
    points = _points(cells, rows[region], scales)
    link = _best_link(points, labels[region])
    if link is None:
        return None
    if len(region) < len(rows):
        points = _points(cells, rows, scales)
    return NearCopies(link.groups(points), link.correlation)


def _one_region(cells: Cells, rows: np.ndarray) -> np.ndarray:
    """The positions of few enough rows to search.

    A random sample would part most rows from their mates, so the table is halved along one column
    after another instead.
    """
    kept = np.arange(len(rows))
    for values in cells.values:
        if len(kept) <= _SEARCHED_ROWS:
            break
        own = values[rows[kept]]
        is_low = own <= np.sort(own[:_SCALE_ROWS])[_SCALE_ROWS // 2 - 1]
        half = kept[is_low if is_low.mean() <= 0.5 else ~is_low]
        if len(half) >= len(kept) / 4:
            kept = half
    return kept[: 2 * _SEARCHED_ROWS]


def _points(cells: Cells, rows: np.ndarray, scales: Cells) -> np.ndarray:
    """Columns by rows: numbers in standard deviations, and other values as integers far apart."""
    points = np.empty((len(cells.values), len(rows)), np.float32)
    head = np.array(scales.values)
    is_filled = np.isfinite(head)
    filled = np.maximum(is_filled.sum(1), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        centres = head.sum(1, where=is_filled) / filled
        spreads = np.sqrt(np.square(head - centres[:, None]).sum(1, where=is_filled) / filled)
        slopes = 1 / np.where(spreads > 0, spreads, 1)
        for index, values in enumerate(cells.values):
            if cells.is_ordered[index]:
                points[index] = (values[rows] - centres[index]) * slopes[index]
            else:
                # The 24 bits of its hash that a 32-bit float holds exactly.
                points[index] = values[rows].astype(np.int64) & 0xFFFFFF
    return np.fmax(np.fmin(points, _FAR, out=points), -_FAR, out=points)


def _best_link(points: np.ndarray, labels: np.ndarray) -> LinkRule | None:
    """The rule for linking rows that the probes support best, if any is convincing."""
    searches: list[Search] = []
    for metric in _metrics(points):
        quick = _searches(points, labels, metric, _FEW_PROBES, _FEW_NEIGHBOURS)
        count = _FEW_NEIGHBOURS
        if _are_all_alike(points, labels, quick[-1]):
            count = max(min(_MANY_NEIGHBOURS, len(labels) // 20), count)
            quick = _searches(points, labels, metric, _FEW_PROBES, count)
        if any(_is_promising(labels, search) for search in quick):
            searches += _searches(points, labels, metric, _MANY_PROBES, count)

    candidates = [mates for search in searches for mates in find_mates(labels, search)]
    for mates in sorted(candidates, key=lambda mates: -mates.strength):
        if mates.are_convincing(points):
            return mates.link
    links = (drifting_link(points, labels, search) for search in reversed(searches))
    return next(filter(None, links), None)


def _is_promising(labels: np.ndarray, search: Search) -> bool:
    has_mates = any(mates.are_promising for mates in find_mates(labels, search))
    return has_mates or nearest_give_labels_away(labels, search)


def _are_all_alike(points: np.ndarray, labels: np.ndarray, search: Search) -> bool:
    """Whether every neighbour looks like a mate, in which case the gap lies beyond them."""
    usual_distance = _usual_costs(points, search).sum()
    are_close = np.median(search.distances[:, -1]) <= 0.1 * usual_distance
    return bool(are_close and search.labels_differ(labels).mean() < 0.1)


def _metrics(points: np.ndarray) -> list[Metric]:
    """One metric for copies that share most cells exactly, and one for copies that drift in all.

    The first counts the cells that differ, and counts a column of many values as several. The
    second adds the differences in standard deviations, up to 1 for each column.
    """
    head = np.sort(points[:, :_SCALE_ROWS], axis=1)
    distinct = 1 + (head[:, 1:] != head[:, :-1]).sum(1)
    ones = np.ones(len(points), np.float32)
    importance = np.maximum(np.log(distinct) - 2, 1).astype(np.float32)
    return [Metric(ones * _EQUALITY_SLOPE, importance), Metric(ones, ones)]


def _probes(labels: np.ndarray, count: int) -> np.ndarray:
    """Half are any rows, and half are from outside the largest class."""
    half = count // 2
    others = np.flatnonzero(labels[half:] != np.bincount(labels).argmax())[:half] + half
    return np.concatenate([np.arange(half), others])


def _searches(
    points: np.ndarray, labels: np.ndarray, metric: Metric, probe_count: int, count: int
) -> list[Search]:
    """The probes' neighbours under the metric, and again without the columns that change."""
    probes = _probes(labels, probe_count)
    search = nearest(points, probes, metric, count)
    is_steady = _steady_columns(points, labels, search)
    if is_steady.all() or not is_steady.any():
        return [search]
    return [search, nearest(points, probes, Metric(metric.slopes, metric.caps * is_steady), count)]


def _steady_columns(points: np.ndarray, labels: np.ndarray, search: Search) -> np.ndarray:
    """The columns in which a probe's likeliest mates differ at most half as much as any rows do."""
    closest = search.neighbours[:, :8]
    likeliness = ~search.labels_differ(labels)[:, :8] / np.arange(1, 9)
    costs = search.metric.costs(points.T[search.probes, None], points.T[closest])
    among_mates = (costs * likeliness[..., None]).sum((0, 1))
    return among_mates <= 0.5 * _usual_costs(points, search) * likeliness.sum()


def _usual_costs(points: np.ndarray, search: Search) -> np.ndarray:
    """Each column's mean part of the distance between unrelated rows."""
    any_rows = points.T[None, -16:]
    return search.metric.costs(points.T[search.probes, None], any_rows).mean((0, 1))
