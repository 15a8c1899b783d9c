"""Rows that are nearly equal because they are one subject: snapshots, reloads, noisy copies.

A few probe rows are compared with all the others. If their nearest neighbours give their labels
away, the metric is learned from those neighbours, and the search is repeated. Only if the probes
then have mates are all rows linked. The same test is then put to the neighbours that are left
outside each group, so that a subject which was linked in pieces is joined up.

Every function here takes the table's distinct rows, sorted by a hash of their content. So the first
rows are a random sample, and the same one whatever the order of the table.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallybayes.checks.cells import Cells
from tallybayes.checks.related.mates import (
    Mates,
    find_mates,
    may_have_mates,
    typical_class_size,
)
from tallybayes.checks.related.metric import (
    Metric,
    agreement,
    as_points,
    chance_shares,
    first_metric,
    learned_metric,
)
from tallybayes.checks.related.neighbours import Search, link_close_rows, nearest

_FEWEST_ROWS = 100
# So many columns tell a copy from a stranger as well as any more would.
_MOST_COLUMNS = 96
# The probes search about this many cells, but at least these rows and one row in so many.
_SEARCHED_CELLS, _SEARCHED_ROWS, _SEARCHED_PART = 250_000, 5_000, 8
# A column's scale is measured on this many rows.
_SCALE_ROWS = 256
# A quick look with few probes clears most tables. Any other gets closer looks.
_FEW_PROBES, _SOME_PROBES, _MANY_PROBES = 32, 96, 256
# The metric is learned from so many of a probe's nearest rows.
_LIKELY_MATES = 3
_FEW_NEIGHBOURS, _MANY_NEIGHBOURS = 40, 64
# Subjects with more rows than that are looked for in a sample of one row in so many.
_THINNING = 8
# Neighbours all look like mates if no more of their labels differ than this.
_ALL_ALIKE = 0.2
_MOST_PASSES = 3
# A subject may have this many times the rows of the largest seen, up to this share of the table.
_ROOM_TO_GROW, _MOST_OF_TABLE = 4, 1 / 20
# Rows that only may be one subject form groups of at most this size, and this many to a class.
_LARGEST_UNSURE, _UNSURE_IN_A_CLASS = 128, 32


class NearCopies(NamedTuple):
    """Each array gives every row the first row of its group."""

    # Rows that may be one subject, and those of them that clearly are.
    groups: np.ndarray
    subjects: np.ndarray
    # The correlation of labels within a subject, beyond what the columns explain. 0 if none.
    correlation: float


def find_near_copies(cells: Cells, rows: np.ndarray, labels: np.ndarray) -> NearCopies | None:
    """Group those `rows` of the table, which have these labels. None if none are near copies."""
    if len(rows) < _FEWEST_ROWS or labels.min() == labels.max():
        return None
    step = math.ceil(len(cells.names) / _MOST_COLUMNS)
    cells = cells.select([index % step == 0 for index in range(len(cells.names))])
    typical = cells.take(rows[:_SCALE_ROWS])
    region = _one_region(cells, rows)
    searched = as_points(cells, rows[region], typical)

    mates = _mates_outside(np.arange(len(region)), searched, labels[region])
    if mates is None:
        return None
    points = searched if len(region) == len(rows) else as_points(cells, rows, typical)
    groups = subjects = np.arange(len(rows))
    correlation = 0.0
    for _ in range(_MOST_PASSES):
        if (largest := _largest_group(mates, groups, labels)) < 2:
            break
        groups = link_close_rows(points, groups, mates.metric, mates.radius, largest)
        if mates.are_one_subject:
            subjects, correlation = groups, mates.correlation
        mates = _mates_outside(groups[region], searched, labels[region], mates)
        if mates is None:
            break
    return NearCopies(groups, subjects, correlation)


def _largest_group(mates: Mates, groups: np.ndarray, labels: np.ndarray) -> int:
    """The size at which linking stops, so that a dense table cannot chain into one group."""
    if mates.are_one_subject:
        # Other subjects may be larger than those of the probes, or lie in several pieces.
        seen = max(mates.most + 1, np.bincount(groups).max())
        return int(min(_ROOM_TO_GROW * seen, _MOST_OF_TABLE * len(labels)))
    # These may be true neighbours. Holding out large parts of a class would hide what they teach.
    return int(min(_LARGEST_UNSURE, typical_class_size(labels) / _UNSURE_IN_A_CLASS))


def _mates_outside(
    groups: np.ndarray, points: np.ndarray, labels: np.ndarray, earlier: Mates | None = None
) -> Mates | None:
    """The mates that some probes have outside their groups, if they are worth linking."""
    prober = _Prober(points, groups, labels, earlier)
    if (search := prober.quick_look()) is None:
        return None
    if mates := prober.close_look(search):
        return mates

    # If all the neighbours look like mates, the strangers lie beyond them, so the rows are thinned.
    some = len(labels) // _THINNING
    if some < _FEWEST_ROWS or search.labels_differ(labels).mean() > _ALL_ALIKE:
        return None
    prober = _Prober(np.ascontiguousarray(points[:, :some]), groups[:some], labels[:some], earlier)
    mates = prober.close_look(search) if (search := prober.quick_look()) else None
    if mates and mates.are_one_subject:
        return replace(mates, most=_THINNING * mates.most)
    return None


class _Prober:
    """Searches from new probe rows each time, so that no metric is judged where it was learned."""

    def __init__(
        self, points: np.ndarray, groups: np.ndarray, labels: np.ndarray, earlier: Mates | None
    ) -> None:
        self._points, self._groups, self._labels = points, groups, labels
        self._earlier = earlier
        self._chance = chance_shares(points)
        self._rare_rows = np.flatnonzero(labels != np.bincount(labels).argmax())
        self._taken = 0

    def quick_look(self) -> Search | None:
        """A search under a first learned metric, unless it shows no sign of mates."""
        if not len(self._rare_rows):
            return None
        metric = self._earlier.metric if self._earlier else first_metric(self._chance)
        first = self._search(metric, _FEW_PROBES, _FEW_NEIGHBOURS)
        second = self._search(self._learned(first), _FEW_PROBES, _FEW_NEIGHBOURS)
        is_suspect = any(may_have_mates(self._labels, one) for one in (first, second))
        return second if is_suspect else None

    def close_look(self, search: Search) -> Mates | None:
        """Learns the metric further, for as long as the probes show mates."""
        for probes in _SOME_PROBES, _MANY_PROBES:
            search = self._search(self._learned(search), probes, _MANY_NEIGHBOURS)
            mates = find_mates(self._labels, search)
            if mates is None or not mates.are_worth_linking(self._earlier):
                return None
        assert mates
        return None if mates.could_be_chance(self._points, self._groups) else mates

    def _search(self, metric: Metric, probe_count: int, count: int) -> Search:
        """Half of the probes are any rows, and up to half are from outside the largest class."""
        rows = len(self._labels)
        turns = self._taken + np.arange(min(probe_count, rows) // 2)
        self._taken += len(turns)
        rare_turns = turns[: len(self._rare_rows)] % len(self._rare_rows)
        probes = np.append(rows - 1 - turns % rows, self._rare_rows[rare_turns])
        return nearest(self._points, self._groups, probes, metric, min(count, rows // 4))

    def _learned(self, search: Search) -> Metric:
        """The likeliest mates are those of a probe's nearest rows that have its label."""
        probes, ranks = np.nonzero(~search.labels_differ(self._labels)[:, :_LIKELY_MATES])
        if not len(probes):
            return search.metric
        own, others = search.probes[probes], search.neighbours[probes, ranks]
        mates = agreement(self._points[:, own] - self._points[:, others])
        return learned_metric(mates, self._chance, len(probes))


def _one_region(cells: Cells, rows: np.ndarray) -> np.ndarray:
    """The positions of few enough rows to search.

    A random sample would part most rows from their mates, so the table is halved along one column
    after another instead.
    """
    kept = np.arange(len(rows))
    most = max(_SEARCHED_CELLS // len(cells.names), _SEARCHED_ROWS, len(rows) // _SEARCHED_PART)
    for values in cells.values:
        if len(kept) <= most:
            break
        own = values[rows[kept]]
        is_low = own <= np.sort(own[:_SCALE_ROWS])[_SCALE_ROWS // 2 - 1]
        half = kept[is_low if is_low.mean() <= 0.5 else ~is_low]
        if len(half) >= len(kept) / 4:
            kept = half
    return kept[: 2 * most]
