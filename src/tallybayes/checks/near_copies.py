"""Rows that are nearly equal because they are one subject: snapshots, reloads, noisy copies.

A few probe rows are compared with all the others. A probe's *mates* are its neighbours within some
radius, and the rest are *strangers*. Where the columns merely predict the label, the last mates
share the probe's label hardly more often than the first strangers do. Where the mates are the same
subject, there is a step between them. Then all rows within that radius of each other are linked.

The rows come sorted by a hash of their content. So the first rows are a random sample, and the same
one whatever the order of the table.
"""

import math
from typing import NamedTuple

import numpy as np

from tallybayes.checks.neighbours import (
    Metric,
    Search,
    agreement,
    as_points,
    first_metric,
    learned_metric,
    link_close_rows,
    nearest,
)
from tallybayes.data.hashing import Cells

# Rows that make up a larger share of their table are a cluster to learn, not one subject.
MOST_OF_TABLE = 1 / 20
# Mates are linked if most of them stand apart, and their labels are this correlated beyond what
# the columns explain. Or the correlation, times the share of labels that they give away, is this.
# Where near neighbours are true evidence, as with handwriting or brain waves, that is under 0.07.
_LEAST_CORRELATION, _LEAST_LEAKAGE = 0.2, 0.09
# A look with few probes clears most tables. Each further look has three times as many.
_PROBES, _NEIGHBOURS = 32, 48
# So many columns tell a copy from a stranger as well as more would; so many cells are searched.
_MOST_COLUMNS, _SEARCHED_CELLS = 96, 250_000
# Scales, and agreement by chance, are measured on so many rows.
_TYPICAL_ROWS = 384
# So many mates are compared with so many strangers, on either side of the radius.
_COMPARED = 4


class _Mates(NamedTuple):
    """What the probes show, when a row's mates are its neighbours within `radius`."""

    metric: Metric
    radius: float
    # Nine probes in ten have no more mates than this.
    most: int
    # 1 - P(a mate's label differs) / P(a near stranger's label differs).
    correlation: float


def find_near_copies(
    cells: Cells, rows: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """For each of the `rows`, the first of its group; and how a group's labels correlate."""
    if len(rows) < 2 * _NEIGHBOURS or labels.min() == labels.max():
        return None
    step = math.ceil(len(cells.names) / _MOST_COLUMNS)
    cells = cells.select([index % step == 0 for index in range(len(cells.names))])
    typical = cells.take(rows[:_TYPICAL_ROWS])
    region = _one_region(cells, rows)
    searched = as_points(cells, rows[region], typical)

    groups, found = np.arange(len(rows)), list[_Mates]()
    # A subject may be linked in pieces, so the test is put again to what lies outside each group.
    for _ in range(3):
        if (mates := _mates_outside(groups[region], searched, labels[region])) is None:
            break
        points = searched if len(region) == len(rows) else as_points(cells, rows, typical)
        # Subjects may be larger than the probes' own, but a dense table must not chain into one.
        largest = min(3 * max(mates.most + 1, np.bincount(groups).max()), MOST_OF_TABLE * len(rows))
        groups = link_close_rows(points, groups, mates.metric, mates.radius, int(largest))
        found.append(mates)
    if not found:
        return None
    # Subjects come to an end. Where most rows still have a mate outside, they lie on a continuum.
    probes = np.arange(min(len(region), _TYPICAL_ROWS))
    outside = nearest(searched, groups[region], probes, found[0].metric, 1).distances
    if np.median(outside) <= found[0].radius:
        return None
    return groups, max(mates.correlation for mates in found)


def _mates_outside(groups: np.ndarray, points: np.ndarray, labels: np.ndarray) -> _Mates | None:
    """The mates that some probes have outside their groups, if they are worth linking."""
    # A subject may have more rows than a probe has neighbours. Then a thinned table shows the step.
    # Its true neighbours lie farther apart and show more of a step too, so it must show more.
    for thinning, bar in (1, 1.0), (8, 2.2):
        size = len(labels) // thinning
        if size < 2 * _NEIGHBOURS:
            break
        some = np.ascontiguousarray(points[:, :size])
        if mates := _probe(groups[:size], some, labels[:size], bar):
            return mates._replace(most=thinning * mates.most)
    return None


def _probe(groups: np.ndarray, points: np.ndarray, labels: np.ndarray, bar: float) -> _Mates | None:
    """Each look learns a metric for the next, which has new probes to judge it on."""
    rare_rows = np.flatnonzero(labels != np.bincount(labels).argmax())
    if not len(rare_rows):
        return None
    chance = agreement(np.diff(points[:, :_TYPICAL_ROWS]))
    metric, taken, mates = first_metric(chance), 0, None
    for count in _PROBES, _PROBES, 3 * _PROBES, 9 * _PROBES:
        # Half of the probes are any rows, and up to half are from outside the largest class.
        turns = taken + np.arange(min(count, len(labels)) // 2)
        rare = rare_rows[turns[: len(rare_rows)] % len(rare_rows)]
        probes = np.append(len(labels) - 1 - turns % len(labels), rare)
        # The first look only learns a metric, from the nearest few.
        neighbours = min(_NEIGHBOURS, len(labels) // 4) if taken else _COMPARED
        search = nearest(points, groups, probes, metric, neighbours)
        # An early look is noisy, and only has to show that a closer one is worth its time.
        leniency = 1 if count > 3 * _PROBES else 0.7
        if taken and (mates := _find_mates(labels, search, bar * _LEAST_LEAKAGE, leniency)) is None:
            return None
        taken += len(turns)
        # The likeliest mates are those of a probe's nearest rows that have its label.
        own, ranks = np.nonzero(~search.labels_differ(labels)[:, : _COMPARED - 1])
        if len(own):
            differences = points[:, probes[own]] - points[:, search.neighbours[own, ranks]]
            metric = learned_metric(agreement(differences), chance, len(own))
    assert mates
    return None if _could_be_chance(points, groups, search, mates) else mates


def _find_mates(
    labels: np.ndarray, search: Search, least_leakage: float, leniency: float
) -> _Mates | None:
    """The mates within the radius at which labels show the largest step, if it is large enough."""
    probes, metric, _, distances = search
    if not np.isfinite(distances).all():
        return None  # The probes' own groups leave too few other rows.
    # The radii tried are where the 1st, 2nd, 4th... neighbours lie thickest, and even steps too.
    ranks, steps = 2 ** np.arange(distances.shape[1].bit_length()) - 1, np.linspace(0.02, 0.98, 20)
    thickest = np.sort(distances[:, ranks], axis=None)[
        (steps * ranks.size * len(probes)).astype(int)
    ]
    radii = np.sort(np.append(thickest, thickest[0] + steps * np.ptp(thickest)))

    # These arrays are radii by probes. A subject is a small part of its class and its table.
    counts = (distances <= radii[:, None, None]).sum(2)
    room = np.minimum(np.bincount(labels)[labels[probes]] / 5, MOST_OF_TABLE * len(labels))
    has_mates = (counts > 0) & (counts < room) & (counts <= distances.shape[1] - _COMPARED)
    counts, each = np.clip(counts, 1, distances.shape[1] - _COMPARED), np.arange(len(probes))
    differing = np.zeros((len(probes), distances.shape[1] + 1))
    differing[:, 1:] = search.labels_differ(labels).cumsum(1)

    def differ_between(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        return ((differing[each, stop] - differing[each, start]) / (stop - start) * has_mates).sum(
            1
        )

    mates_differ = differ_between(np.maximum(counts - _COMPARED, 0), counts)
    strangers_differ = differ_between(counts, counts + _COMPARED)
    leakage = (strangers_differ - mates_differ) / len(probes)
    # Mates stand apart if the first stranger is over twice as far, and some nats more.
    last_mates, first_strangers = distances[each, counts - 1], distances[each, counts]
    apart = (has_mates & (first_strangers > 2 * last_mates + 6)).mean(1)

    # Half a row is added, so that labels which hardly ever differ count as correlated.
    correlations = 1 - mates_differ / (strangers_differ + 0.5)
    best = np.argmax(leakage + _LEAST_LEAKAGE * apart)
    correlation, chosen = correlations[best], has_mates[best]
    by_gap = min(2 * apart[best], correlation / _LEAST_CORRELATION)
    if max(by_gap, (leakage * correlations.clip(0)).max() / least_leakage) < leniency:
        return None
    # Other rows' mates may be farther than the probes' were, up to most of the way to a stranger.
    radius = max(radii[best], 0.8 * np.quantile(first_strangers[best, chosen], 0.25))
    return _Mates(
        metric, float(radius), int(np.quantile(counts[best, chosen], 0.9)), float(correlation)
    )


def _could_be_chance(points: np.ndarray, groups: np.ndarray, search: Search, mates: _Mates) -> bool:
    """Whether probes have nearly as many mates when each column is shuffled on its own."""
    # The rows are in a random order, so turning each column by another amount shuffles them.
    shuffled = np.array([np.roll(values, index) for index, values in enumerate(points)])
    real = search.distances[::2, : mates.most]
    by_chance = nearest(shuffled, groups, search.probes[::2], mates.metric, mates.most).distances
    # The radius may be wide enough for chance, so the nearer half of the mates are counted.
    reach = np.median(search.distances[search.distances <= mates.radius])
    return bool(3 * (by_chance <= reach).sum() >= 2 * (real <= reach).sum())


def _one_region(cells: Cells, rows: np.ndarray) -> np.ndarray:
    """The positions of few enough rows to search.

    A random sample would part most rows from their mates, so the table is halved along one column
    after another instead.
    """
    kept = np.arange(len(rows))
    most = max(_SEARCHED_CELLS // min(len(cells.names), 50), len(rows) // 8)
    for values in cells.values:
        if len(kept) <= most:
            break
        own = values[rows[kept]]
        is_low = own <= np.sort(own[:_TYPICAL_ROWS])[min(len(own), _TYPICAL_ROWS) // 2 - 1]
        half = kept[is_low if is_low.mean() <= 0.5 else ~is_low]
        if len(half) >= len(kept) / 4:
            kept = half
    return kept[: 2 * most]
