"""Whether some probe rows have mates: neighbours that stand apart, and that share their labels."""

from dataclasses import dataclass

import numpy as np

from tallybayes.checks.neighbours import Metric, Neighbours, nearest

# There is a gap where the next neighbour is this many times as far, and this much more.
_GAP_RATIO, _GAP_MARGIN = 1.5, 0.3
# Rounding leaves a far wider gap, which narrow gaps that arose by chance must not hide.
_WIDE_GAP_RATIO = 20
# Rows that make up a larger share of their class or table are a cluster to learn, not one subject.
_MOST_OF_CLASS, _MOST_OF_TABLE = 1 / 5, 1 / 30


@dataclass
class Mates:
    """What the probes show, when a row's mates are its neighbours within `radius`."""

    metric: Metric
    radius: float
    # The probes that have mates and then a gap, how many mates each has, and their share of all.
    probes: np.ndarray
    counts: np.ndarray
    share: float
    # 1 - P(a mate's label differs) / P(a near stranger's label differs).
    correlation: float
    # The share of all the probes whose label only a mate gives away.
    leakage: float
    # The median of (distance to the last mate / distance to the first stranger).
    tightness: float

    @property
    def most(self) -> int:
        return int(self.counts.max())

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
        return (are_some or are_all) and not self._could_be_chance(points)

    @property
    def _are_rounded_copies(self) -> bool:
        return (
            self.share >= 0.15 and self.tightness <= 1 / _WIDE_GAP_RATIO and self.metric.caps.all()
        )

    def _could_be_chance(self, points: np.ndarray) -> bool:
        """Whether rows have half as many mates when each column is shuffled apart from the rest."""
        # The rows are in a random order, so turning each column by another amount shuffles them.
        shuffled = np.array([np.roll(values, index) for index, values in enumerate(points)])
        near = nearest(shuffled, self.probes, self.metric, self.most)
        return bool(np.count_nonzero(near.distances <= self.radius) >= self.counts.sum() / 2)


def find_mates(
    labels: np.ndarray, probes: np.ndarray, near: Neighbours, metric: Metric
) -> list[Mates]:
    """The mates that stand before a gap, and those that stand before a wide one."""
    found = (_mates(labels, probes, near, metric, ratio) for ratio in (_GAP_RATIO, _WIDE_GAP_RATIO))
    return [mates for mates in found if mates]


def _mates(
    labels: np.ndarray, probes: np.ndarray, near: Neighbours, metric: Metric, gap_ratio: float
) -> Mates | None:
    """The mates within the radius that falls in the gap of the most probes."""
    distances = near.distances
    # Entry [p, k] is about the gap that may follow probe p's first k + 1 neighbours.
    inner, outer = distances[:, :-1], distances[:, 1:]
    largest = np.minimum(
        _MOST_OF_CLASS * np.bincount(labels)[labels[probes]], _MOST_OF_TABLE * len(labels)
    )
    group_sizes = np.arange(2, distances.shape[1] + 1)
    is_gap = (outer > gap_ratio * inner + _GAP_MARGIN) & (group_sizes <= largest[:, None])
    if not is_gap.any():
        return None
    starts, ends = np.sort(inner[is_gap]), np.sort(outer[is_gap])
    gaps_open = np.searchsorted(starts, starts, "right") - np.searchsorted(ends, starts, "right")
    radius = starts[gaps_open.argmax()]

    found, last = np.nonzero(is_gap & (inner <= radius) & (radius < outer))
    differs = labels[near.rows[found]] != labels[probes[found], None]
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
        probes=probes[found],
        counts=counts,
        share=len(found) / len(probes),
        correlation=float(correlation),
        leakage=float(strangers_differ - mates_differ) / len(probes),
        tightness=float(np.median(inner[found, last] / outer[found, last])),
    )
