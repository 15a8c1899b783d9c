"""Rows that are nearly equal because they are one subject: snapshots, reloads, rounded copies.

A few probe rows are compared with all the others. In a table with near copies, a typical probe has
some very close neighbours, its *mates*, then a gap, and then *strangers*; and its mates share its
label more often than the nearest strangers do. Only if the probes show that are all rows linked.

Every function here takes the table's distinct rows, sorted by a hash of their content. So the first
rows are a random sample, and the same one whatever the order of the table.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.checks.cells import Cells
from tallybayes.checks.mates import Mates, find_mates
from tallybayes.checks.neighbours import Metric, Neighbours, link_close_rows, nearest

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
    """Group those `rows` of the table, which have these labels. None if they have no near copies."""
    if len(rows) < _FEWEST_ROWS or labels.min() == labels.max():
        return None
    step = -(-len(cells.names) // _MOST_COLUMNS)
    cells = cells.select([index % step == 0 for index in range(len(cells.names))])
    scales = cells.take(rows[:_SCALE_ROWS])
    searched = _one_region(cells, rows)
    points = _points(cells, rows[searched], scales)
    mates = _best_mates(points, labels[searched])
    if mates is None:
        return None
    if len(searched) < len(rows):
        points = _points(cells, rows, scales)
    # Other rows' groups may be somewhat wider and larger than the probes' were.
    firsts = link_close_rows(points, mates.metric, 1.2 * mates.radius + 0.1, 2 * mates.most + 2)
    return NearCopies(firsts, mates.correlation)


def _one_region(cells: Cells, rows: np.ndarray) -> np.ndarray:
    """Positions of few enough rows to search. A random sample would part most rows from their mates,
    so the table is halved along one column after another instead."""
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


def _best_mates(points: np.ndarray, labels: np.ndarray) -> Mates | None:
    """The clearest sign of near copies that any metric gives, if one is convincing."""
    few_probes, many_probes = _probes(labels, _FEW_PROBES), _probes(labels, _MANY_PROBES)
    candidates: list[Mates] = []
    for metric in _metrics(points):
        count = _FEW_NEIGHBOURS
        found, are_alike = _search(points, labels, few_probes, metric, count)
        if are_alike:
            count = max(min(_MANY_NEIGHBOURS, len(labels) // 20), count)
            found, _ = _search(points, labels, few_probes, metric, count)
        if any(mates.are_promising for mates in found):
            candidates += _search(points, labels, many_probes, metric, count)[0]
    candidates.sort(key=lambda mates: -mates.strength)
    return next((mates for mates in candidates if mates.are_convincing(points)), None)


def _metrics(points: np.ndarray) -> list[Metric]:
    """One metric for copies that share most cells exactly, and one for copies that drift in all.

    The first counts the cells that differ, and counts a column of many values as several. The second
    adds the differences in standard deviations, up to 1 for each column.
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


def _search(
    points: np.ndarray, labels: np.ndarray, probes: np.ndarray, metric: Metric, count: int
) -> tuple[list[Mates], bool]:
    """The probes' mates under the metric, and again without the columns that seem to drift.

    Also whether all `count` neighbours look like mates, in which case the gap lies beyond them.
    """
    near = nearest(points, probes, metric, count)
    found = find_mates(labels, probes, near, metric)
    is_steady = _steady_columns(points, labels, probes, near, metric)
    if is_steady.any() and not is_steady.all():
        metric = Metric(metric.slopes, metric.caps * is_steady)
        near = nearest(points, probes, metric, count)
        found += find_mates(labels, probes, near, metric)
    usual_distance = _usual_costs(points, probes, metric).sum()
    are_close = np.median(near.distances[:, -1]) <= 0.1 * usual_distance
    share_labels = (labels[near.rows] == labels[probes, None]).mean() > 0.9
    return found, bool(are_close and share_labels)


def _steady_columns(
    points: np.ndarray, labels: np.ndarray, probes: np.ndarray, near: Neighbours, metric: Metric
) -> np.ndarray:
    """The columns in which a probe's likeliest mates differ at most half as much as any rows do."""
    closest = near.rows[:, :8]
    likeliness = (labels[closest] == labels[probes, None]) / np.arange(1, 9)
    own = points[:, probes].T[:, None]
    among_mates = (metric.costs(own, points.T[closest]) * likeliness[..., None]).sum((0, 1))
    return among_mates <= 0.5 * _usual_costs(points, probes, metric) * likeliness.sum()


def _usual_costs(points: np.ndarray, probes: np.ndarray, metric: Metric) -> np.ndarray:
    """Each column's mean part of the distance between unrelated rows."""
    return metric.costs(points[:, probes].T[:, None], points.T[None, -16:]).mean((0, 1))
