"""Whether some probe rows have mates: near neighbours that give their labels away.

A row's *mates* are its neighbours within some radius, and the others are *strangers*. Where the
columns merely predict the label, the last mates have a row's label hardly more often than the first
strangers do. Where the mates are the same subject, there is a step between them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallybayes.checks.related.metric import Metric
from tallybayes.checks.related.neighbours import Search, nearest

# So many mates are compared with so many strangers, on either side of the radius.
_COMPARED = 3
_RADII = 20
# Mates stand apart if the first stranger is this many times as far as the last mate, and this more.
_GAP_RATIO, _GAP_MARGIN = 2.0, 6.0
# Rows that make up a larger share of their class or table are a cluster to learn, not one subject.
_MOST_OF_CLASS, _MOST_OF_TABLE = 1 / 5, 1 / 30
# A search chooses its radius by leakage, and gives mates that stand apart this much of a say.
_WEIGHT_OF_GAPS = 0.1
# Other rows' mates may be farther than the probes' were: up to this share of the way to a stranger.
_SHARE_OF_GAP = 0.8
# Mates are put down to chance if shuffled columns give this share as many.
_CHANCE_SHARE = 2 / 3
# A nearest neighbour is suspect if its label differs at most this share as often as farther ones'.
_SUSPECT_RATIO = 0.7
# So is a gap among the neighbours of this share of the probes.
_SUSPECT_GAPS = 0.2


class _Bar(NamedTuple):
    """The least that `Mates` must show, and the most of a class that they may make up."""

    correlation: float
    leakage: float = -1.0
    apart: float = 0.0
    class_share: float = 1.0


# These were measured on real tables, clean and with snapshots of their rows. Where near neighbours
# are true evidence, as with letters or brain waves, leakage is about 0.1 and correlation under 0.5.
_MAY_BE_ONE_SUBJECT = _Bar(correlation=0.25, leakage=0.12, class_share=1 / 90)
# Once such rows were linked, less is needed to believe that pieces of them are left.
_MAY_BE_LEFT_OVER = _Bar(correlation=0.2, leakage=0.08)
# The less the mates stand apart, the more surely they must give labels away.
_ARE_ONE_SUBJECT = (
    _Bar(correlation=0.25, apart=0.8),
    _Bar(correlation=0.8, apart=0.15),
    _Bar(correlation=0.85, leakage=0.2),
    _Bar(correlation=0.55, leakage=0.15, class_share=1 / 40),
)


@dataclass
class Mates:
    """What the probes show, when a row's mates are its neighbours within `radius`."""

    metric: Metric
    radius: float
    # The probes that have mates, and the most mates of one.
    probes: np.ndarray
    most: int
    # 1 - P(a mate's label differs) / P(a near stranger's label differs).
    correlation: float
    # The shares of all the probes whose label only a mate gives away, and whose mates stand apart.
    leakage: float
    apart: float
    # A typical probe's mates, as a share of a typical row's class.
    class_share: float

    def are_worth_linking(self, earlier: "Mates | None") -> bool:
        """`earlier` are the mates that were linked last."""
        was_unsure = earlier is not None and not earlier.are_one_subject
        bar = _MAY_BE_LEFT_OVER if was_unsure else _MAY_BE_ONE_SUBJECT
        return self._clear(bar) or self.are_one_subject

    @property
    def are_one_subject(self) -> bool:
        return any(map(self._clear, _ARE_ONE_SUBJECT))

    def _clear(self, bar: _Bar) -> bool:
        return (
            self.correlation >= bar.correlation
            and self.leakage >= bar.leakage
            and self.apart >= bar.apart
            and self.class_share <= bar.class_share
        )

    def could_be_chance(self, points: np.ndarray, groups: np.ndarray) -> bool:
        """Whether probes have nearly as many mates when each column is shuffled on its own."""
        # The rows are in a random order, so turning each column by another amount shuffles them.
        shuffled = np.array([np.roll(values, index) for index, values in enumerate(points)])
        real, by_chance = (
            nearest(table, groups, self.probes[::2], self.metric, self.most).distances
            for table in (points, shuffled)
        )
        # The radius may be wide enough for chance, so the nearer half of the mates are counted.
        reach = np.median(real[real <= self.radius])
        return bool((by_chance <= reach).sum() >= _CHANCE_SHARE * (real <= reach).sum())


def find_mates(labels: np.ndarray, search: Search) -> Mates | None:
    """The mates within the radius at which labels show the largest step."""
    probes, metric, _, distances = search
    if not np.isfinite(distances).all():
        return None  # The probes' own groups leave too few other rows.
    radii = _radii(distances)
    # These arrays are radii by probes.
    counts = (distances <= radii[:, None, None]).sum(2)
    room = distances.shape[1] - _COMPARED
    fit_their_class = counts < _largest_groups(labels)[probes]
    has_mates = (counts > 0) & (counts <= room) & fit_their_class
    counts = np.clip(counts, 1, room)
    each = np.arange(len(probes))
    differing = np.zeros((len(probes), distances.shape[1] + 1))
    differing[:, 1:] = search.labels_differ(labels).cumsum(1)

    def differ_between(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        shares = (differing[each, stop] - differing[each, start]) / (stop - start)
        return (shares * has_mates).sum(1)

    mates_differ = differ_between(np.maximum(counts - _COMPARED, 0), counts)
    strangers_differ = differ_between(counts, counts + _COMPARED)
    leakage = (strangers_differ - mates_differ) / len(probes)
    last_mates, first_strangers = distances[each, counts - 1], distances[each, counts]
    stand_apart = has_mates & _is_gap(last_mates, first_strangers)
    # A class of very few subjects shows nothing either way, so its probes are not counted.
    apart = stand_apart.sum(1) / np.maximum(fit_their_class.sum(1), len(probes) / 2)

    best = np.argmax(leakage + _WEIGHT_OF_GAPS * apart)
    if not (chosen := has_mates[best]).any():
        return None
    near_stranger = np.quantile(first_strangers[best, chosen], 0.1)
    return Mates(
        metric=metric,
        radius=float(max(radii[best], _SHARE_OF_GAP * near_stranger)),
        probes=probes[chosen],
        most=int(counts[best, chosen].max()),
        # Half a row is added, so that labels which hardly ever differ count as correlated.
        correlation=float(1 - mates_differ[best] / (strangers_differ[best] + 0.5)),
        leakage=float(leakage[best]),
        apart=float(apart[best]),
        class_share=float(np.median(counts[best, chosen]) / typical_class_size(labels)),
    )


def typical_class_size(labels: np.ndarray) -> float:
    """The mean, over the rows, of the size of a row's class."""
    return float(np.square(np.bincount(labels)).sum() / len(labels))


def _radii(distances: np.ndarray) -> np.ndarray:
    """Radii where the 1st, 2nd, 4th... neighbours lie thickest, and even steps for the gaps."""
    ranks = 2 ** np.arange(distances.shape[1].bit_length()) - 1
    ascending = np.sort(distances[:, ranks], axis=None)
    steps = (np.arange(_RADII) + 0.5) / _RADII
    quantiles = ascending[(steps * len(ascending)).astype(int)]
    return np.sort(np.append(quantiles, quantiles[0] + steps * (quantiles[-1] - quantiles[0])))


def _largest_groups(labels: np.ndarray) -> np.ndarray:
    """For each row, the most rows that one subject of its class can have."""
    by_class = np.minimum(_MOST_OF_CLASS * np.bincount(labels), _MOST_OF_TABLE * len(labels))
    return by_class[labels]


def may_have_mates(labels: np.ndarray, search: Search) -> bool:
    """A lax test for a few probes: the nearest neighbours give labels away, or some stand apart."""
    differs, distances = search.labels_differ(labels), search.distances
    farther = differs[:, -differs.shape[1] // 4 :].mean()
    has_gap = _is_gap(distances[:, :-1], distances[:, 1:]).any(1)
    return bool(differs[:, 0].mean() <= _SUSPECT_RATIO * farther or has_gap.mean() >= _SUSPECT_GAPS)


def _is_gap(nearer: np.ndarray, farther: np.ndarray) -> np.ndarray:
    return farther > _GAP_RATIO * nearer + _GAP_MARGIN
