"""Whether some probe rows have mates: neighbours that stand apart, and that share their labels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallybayes.checks.neighbours import Metric, Search, link_close_rows, nearest

# There is a gap where the next neighbour is this many times as far, and this much more.
_GAP_RATIO, _GAP_MARGIN = 1.5, 0.3
# Rounding leaves a far wider gap, which narrow gaps that arose by chance must not hide.
_WIDE_GAP_RATIO = 20
# Rows that make up a larger share of their class or table are a cluster to learn, not one subject.
_MOST_OF_CLASS, _MOST_OF_TABLE = 1 / 5, 1 / 30


class LinkRule(NamedTuple):
    """A rule for linking: join rows within `radius`, into groups of up to `largest` rows."""

    metric: Metric
    radius: float
    largest: int
    # The correlation of labels within a group, beyond what the columns explain.
    correlation: float

    def groups(self, points: np.ndarray) -> np.ndarray:
        return link_close_rows(points, self.metric, self.radius, self.largest)

    def could_be_chance(self, points: np.ndarray, probes: np.ndarray) -> bool:
        """Whether probes have half as many mates when each column is shuffled on its own."""
        # The rows are in a random order, so turning each column by another amount shuffles them.
        shuffled = np.array([np.roll(values, index) for index, values in enumerate(points)])
        real, by_chance = (
            nearest(table, probes, self.metric, self.largest).distances
            for table in (points, shuffled)
        )
        return bool((by_chance <= self.radius).sum() >= (real <= self.radius).sum() / 2)


@dataclass
class Mates:
    """What the probes show, when a row's mates are its neighbours within `radius`."""

    metric: Metric
    radius: float
    # Nine in ten of the probes have no stranger nearer than this.
    strangers_from: float
    # The probes that have mates and then a gap, their share of all, and the most mates of one.
    probes: np.ndarray
    share: float
    most: int
    # 1 - P(a mate's label differs) / P(a near stranger's label differs).
    correlation: float
    # The share of all the probes whose label only a mate gives away.
    leakage: float
    # The median of (distance to the last mate / distance to the first stranger).
    tightness: float

    @property
    def link(self) -> LinkRule:
        """Other rows' groups may be somewhat wider and larger than the probes' were."""
        wider = max(1.2 * self.radius + 0.1, self.strangers_from / 2)
        radius = max(min(wider, 0.9 * self.strangers_from), self.radius)
        return LinkRule(self.metric, radius, 2 * (self.most + 1), self.correlation)

    @property
    def strength(self) -> float:
        """Ranks metrics. Of two that find as much, the tighter makes fewer false links."""
        return self.share * self.correlation - 0.05 * self.tightness

    @property
    def are_promising(self) -> bool:
        """A lax form of `are_convincing`, for a few probes."""
        are_some = self.correlation >= 0.6 and (self.leakage >= 0.04 or self._are_rounded_copies)
        return are_some or (self.share >= 0.7 and self.tightness <= 0.4 and self.correlation >= 0.1)

    def are_convincing(self, points: np.ndarray) -> bool:
        """Either some rows have mates that give their labels away, or nearly all have clear mates.

        The second case covers labels that change between snapshots, and labels so easy to predict
        that even strangers agree.
        """
        are_some = self.correlation >= 0.8 and (self.leakage >= 0.07 or self._are_rounded_copies)
        are_all = self.share >= 0.8 and self.tightness <= 0.4 and self.correlation >= 0.25
        seen = LinkRule(self.metric, self.radius, self.most, self.correlation)
        return (are_some or are_all) and not seen.could_be_chance(points, self.probes)

    @property
    def _are_rounded_copies(self) -> bool:
        reads_every_column = bool(self.metric.caps.all())
        return self.share >= 0.15 and self.tightness <= 1 / _WIDE_GAP_RATIO and reads_every_column


def find_mates(labels: np.ndarray, search: Search) -> list[Mates]:
    """The mates that stand before a gap, and those that stand before a wide one."""
    found = (_mates(labels, search, ratio) for ratio in (_GAP_RATIO, _WIDE_GAP_RATIO))
    return [mates for mates in found if mates]


def _mates(labels: np.ndarray, search: Search, gap_ratio: float) -> Mates | None:
    """The mates within the radius that falls in the gap of the most probes."""
    probes, metric, _, distances = search
    # Entry [p, k] is about the gap that may follow probe p's first k + 1 neighbours.
    inner, outer = distances[:, :-1], distances[:, 1:]
    largest = _largest_groups(labels)[probes]
    group_sizes = np.arange(2, distances.shape[1] + 1)
    is_gap = (outer > gap_ratio * inner + _GAP_MARGIN) & (group_sizes <= largest[:, None])
    if not is_gap.any():
        return None
    # Each gap is a range of radii. The most ranges overlap at the start of one of them.
    starts, ends = np.sort(inner[is_gap]), np.sort(outer[is_gap])
    gaps_open = np.searchsorted(starts, starts, "right") - np.searchsorted(ends, starts, "right")
    radius = starts[gaps_open.argmax()]

    found, last = np.nonzero(is_gap & (inner <= radius) & (radius < outer))
    # The mates are compared with a few more of the next neighbours.
    differs = search.labels_differ(labels)[found]
    ranks, counts = np.arange(distances.shape[1]), last + 1
    is_mate = ranks < counts[:, None]
    is_stranger = ~is_mate & (ranks < 2 * counts[:, None] + 2)
    mates_differ = differs.mean(1, where=is_mate).sum()
    strangers_differ = differs.mean(1, where=is_stranger).sum()
    # Half a row is added, so that labels which hardly ever differ count as correlated.
    correlation = 1 - mates_differ / (strangers_differ + 0.5)
    return Mates(
        metric=metric,
        radius=float(radius),
        strangers_from=float(np.quantile(outer[found, last], 0.1)),
        probes=probes[found],
        most=int(counts.max()),
        share=len(found) / len(probes),
        correlation=float(correlation),
        leakage=float(strangers_differ - mates_differ) / len(probes),
        tightness=float(np.median(inner[found, last] / outer[found, last])),
    )


def _largest_groups(labels: np.ndarray) -> np.ndarray:
    """For each row, the most rows that one subject of its class can have."""
    by_class = np.minimum(_MOST_OF_CLASS * np.bincount(labels), _MOST_OF_TABLE * len(labels))
    return by_class[labels]


def nearest_give_labels_away(labels: np.ndarray, search: Search) -> bool:
    """Whether a probe's nearest neighbour nearly always has its label, and farther ones do not."""
    differs = search.labels_differ(labels)
    farther = differs[:, differs.shape[1] // 2 :].mean()
    return bool(farther >= 0.2 and differs[:, 0].mean() <= 0.2 * farther)


def drifting_link(points: np.ndarray, labels: np.ndarray, search: Search) -> LinkRule | None:
    """A link for subjects that drift, so that their own later rows fill the gap.

    Each row is joined to its nearest. Unrelated rows would then either stay alone or chain without
    end, so the link is kept only if nearly all rows end up in groups of a modest size.
    """
    if not nearest_give_labels_away(labels, search):
        return None
    typical_step = float(np.quantile(search.distances[:, 0], 0.75))
    most = search.distances.shape[1]
    for stretch in 1.6, 1.3, 1.1:
        link = LinkRule(search.metric, stretch * typical_step, 2 * most, correlation=1.0)
        firsts = link.groups(points)
        sizes = np.bincount(firsts)[firsts]
        is_modest = (sizes > 2) & (sizes <= np.minimum(most, _largest_groups(labels)))
        if is_modest.mean() >= 0.75:
            return None if link.could_be_chance(points, search.probes) else link
        if (sizes <= 2).mean() > 0.25:
            break
    return None
