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
# There are two grounds for linking mates. Either most probes' mates stand apart from the strangers,
# and their labels have this correlation beyond what the columns explain.
_LEAST_CORRELATION = 0.2
# Or that correlation, times the share of the probes' labels that mates give away, is this. Where
# near neighbours are true evidence, as with handwriting or brain waves, it is under 0.07.
_LEAST_LEAKAGE = 0.09
# Mates stand apart if the first stranger is so many times as far as the last mate, plus these nats.
_APART_FACTOR, _APART_NATS = 2, 6
# A subject has fewer rows than one part in so many of its class.
_CLASS_PARTS = 5
# The probes of each look, and the neighbours of a probe. The first look only learns a metric, and
# the second clears most tables.
_LOOKS, _NEIGHBOURS = (32, 32, 96, 288), 48
# An early look is noisy, and has to reach only this share of the bar to earn a closer one.
_EARLY_BAR = 0.7
# A subject may have more rows than a probe has neighbours, so one row in 8 is searched too. There
# true neighbours lie farther apart and show more of a step, so their bar is 2.2 times as high.
_THINNINGS = {1: 1.0, 8: 2.2}
# A subject may be linked in pieces, so the search runs up to so many times.
_ROUNDS = 3
# A group may grow to so many times the probes' own, which keeps a dense table from chaining.
_GROWTH = 3
# Other rows' mates may lie farther than the probes' did: this share of the way to a near stranger.
_TOWARD_STRANGERS = 0.8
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
    for _ in range(_ROUNDS):
        if (mates := _mates_outside(groups[region], searched, labels[region])) is None:
            break
        points = searched if len(region) == len(rows) else as_points(cells, rows, typical)
        usual = max(mates.most + 1, np.bincount(groups).max())
        largest = int(min(_GROWTH * usual, MOST_OF_TABLE * len(rows)))
        groups = link_close_rows(points, groups, mates.metric, mates.radius, largest)
        found.append(mates)
    if not found:
        return None
    # If most rows still have a mate outside their group, they lie on a continuum, not in subjects.
    probes = np.arange(min(len(region), _TYPICAL_ROWS))
    outside = nearest(searched, groups[region], probes, found[0].metric, 1).distances
    if np.median(outside) <= found[0].radius:
        return None
    return groups, max(mates.correlation for mates in found)


def _mates_outside(groups: np.ndarray, points: np.ndarray, labels: np.ndarray) -> _Mates | None:
    """The mates that some probes have outside their groups, if they are worth linking."""
    for thinning, factor in _THINNINGS.items():
        size = len(labels) // thinning
        if size < 2 * _NEIGHBOURS:
            break
        some = np.ascontiguousarray(points[:, :size])
        if mates := _probe(groups[:size], some, labels[:size], factor * _LEAST_LEAKAGE):
            return mates._replace(most=thinning * mates.most)
    return None


def _probe(
    groups: np.ndarray, points: np.ndarray, labels: np.ndarray, least_leakage: float
) -> _Mates | None:
    """Each look learns a metric for the next, which has new probes to judge it on."""
    rare_rows = np.flatnonzero(labels != np.bincount(labels).argmax())
    if not len(rare_rows):
        return None
    chance = agreement(np.diff(points[:, :_TYPICAL_ROWS]))
    metric, taken, mates = first_metric(chance), 0, None
    for look, count in enumerate(_LOOKS):
        # Half of the probes are any rows, and up to half are from outside the largest class.
        turns = taken + np.arange(min(count, len(labels)) // 2)
        rare = rare_rows[turns[: len(rare_rows)] % len(rare_rows)]
        probes = np.append(len(labels) - 1 - turns % len(labels), rare)
        taken += len(turns)
        neighbours = min(_NEIGHBOURS, len(labels) // 4) if look else _COMPARED
        search = nearest(points, groups, probes, metric, neighbours)
        bar = 1 if look == len(_LOOKS) - 1 else _EARLY_BAR
        if look and (mates := _find_mates(labels, search, least_leakage, bar)) is None:
            return None
        # The likeliest mates are those of a probe's nearest rows that have its label.
        own, ranks = np.nonzero(~search.labels_differ(labels)[:, : _COMPARED - 1])
        if len(own):
            differences = points[:, probes[own]] - points[:, search.neighbours[own, ranks]]
            metric = learned_metric(agreement(differences), chance, len(own))
    assert mates
    return None if _could_be_chance(points, groups, search, mates) else mates


def _find_mates(
    labels: np.ndarray, search: Search, least_leakage: float, bar: float
) -> _Mates | None:
    """The mates within the radius at which labels show the largest step.

    None unless one of the two grounds for linking them is met, to the share `bar`.
    """
    probes, metric, _, distances = search
    if not np.isfinite(distances).all():
        return None  # The probes' own groups leave too few other rows.
    radii, each, most = _radii(distances), np.arange(len(probes)), distances.shape[1] - _COMPARED

    # These arrays are radii by probes. A subject is a small part of its class and its table.
    counts = (distances <= radii[:, None, None]).sum(2)
    class_sizes = np.bincount(labels)[labels[probes]]
    room = np.minimum(class_sizes / _CLASS_PARTS, MOST_OF_TABLE * len(labels))
    has_mates = (counts > 0) & (counts < room) & (counts <= most)
    counts = np.clip(counts, 1, most)
    last_mates, first_strangers = distances[each, counts - 1], distances[each, counts]
    differing = np.pad(search.labels_differ(labels).cumsum(1), ((0, 0), (1, 0)))

    def differ_between(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Summed over the probes: the share of these neighbours whose label is not the probe's."""
        shares = (differing[each, stop] - differing[each, start]) / (stop - start)
        return (shares * has_mates).sum(1)

    # These have a value for each radius.
    mates_differ = differ_between(np.maximum(counts - _COMPARED, 0), counts)
    strangers_differ = differ_between(counts, counts + _COMPARED)
    leakage = (strangers_differ - mates_differ) / len(probes)
    apart = (has_mates & (first_strangers > _APART_FACTOR * last_mates + _APART_NATS)).mean(1)
    # Half a row is added, so that labels which hardly ever differ count as correlated.
    correlations = 1 - mates_differ / (strangers_differ + 0.5)

    best = np.argmax(leakage + _LEAST_LEAKAGE * apart)
    by_gap = min(2 * apart[best], correlations[best] / _LEAST_CORRELATION)
    by_leakage = (leakage * correlations.clip(0)).max() / least_leakage
    if max(by_gap, by_leakage) < bar:
        return None
    near_stranger = np.quantile(first_strangers[best, has_mates[best]], 0.25)
    return _Mates(
        metric,
        radius=float(max(radii[best], _TOWARD_STRANGERS * near_stranger)),
        most=int(np.quantile(counts[best, has_mates[best]], 0.9)),
        correlation=float(correlations[best]),
    )


def _radii(distances: np.ndarray) -> np.ndarray:
    """Those to try: quantiles of the 1st, 2nd, 4th... neighbours' distances, and even steps too."""
    ranks, steps = 2 ** np.arange(distances.shape[1].bit_length()) - 1, np.linspace(0.02, 0.98, 20)
    ordered = np.sort(distances[:, ranks], axis=None)
    quantiles = ordered[(steps * ranks.size * len(distances)).astype(int)]
    return np.sort(np.append(quantiles, quantiles[0] + steps * np.ptp(quantiles)))


def _could_be_chance(points: np.ndarray, groups: np.ndarray, search: Search, mates: _Mates) -> bool:
    """Whether probes have two thirds as many mates when each column is shuffled on its own."""
    # The rows are in a random order, so rolling each column by another amount shuffles them.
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
    # Neither a wide table nor a long one may be left with too few rows.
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
