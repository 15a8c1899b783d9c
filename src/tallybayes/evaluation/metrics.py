"""Tallies of held-out predictions. They add across parts and splits, in bounded memory."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tallybayes.kernels.tallies import ratio

# Log loss clips probabilities here, so that one impossible row does not make it infinite.
LEAST_PROBABILITY = 1e-15
# Rankings are exact up to this many rows x classes. Past it, they round the log odds.
EXACT_ENTRIES = 1_000_000
_MOST_LOG_ODDS = 40
_FINEST_STEP = 1 / 128
_CALIBRATION_BINS = 10


class Totals(NamedTuple):
    """Sums over the test rows of one split, each row counted by its weight."""

    weight: float
    right: float
    loss: float
    cost: float
    # The same for always guessing the commonest class of the training rows, at its shares.
    baseline_right: float
    baseline_loss: float
    baseline_cost: float


def totals(
    labels: np.ndarray,
    weights: np.ndarray,
    probabilities: np.ndarray,
    chosen: np.ndarray,
    training_counts: np.ndarray,
    costs: np.ndarray,
) -> Totals:
    def summed(right: np.ndarray, truth: np.ndarray) -> tuple[float, float, float]:
        losses = -np.log(np.maximum(truth, LEAST_PROBABILITY))
        return (
            weights[right].sum(),
            (weights * losses).sum(),
            (weights * costs[labels])[~right].sum(),
        )

    shares = training_counts / training_counts.sum()
    right, loss, _ = summed(labels == shares.argmax(), shares[labels])
    # Against costs, the guess to beat is the cheapest one.
    cost = summed(labels == (shares * costs).argmax(), shares[labels])[2]
    ours = summed(labels == chosen, probabilities[np.arange(len(labels)), labels])
    return Totals(weights.sum(), *ours, right, loss, cost)


class Ranking(NamedTuple):
    """One class's probabilities, rising, and the weight of its own and other rows at each."""

    probabilities: np.ndarray
    own: np.ndarray
    others: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray, own: np.ndarray, others: np.ndarray) -> "Ranking":
        distinct, at = np.unique(probabilities, return_inverse=True)
        return cls(distinct, np.bincount(at, own), np.bincount(at, others))

    @classmethod
    def joined(cls, rankings: list["Ranking"]) -> "Ranking":
        return cls.of(*map(np.concatenate, zip(*rankings, strict=True)))

    def rounded(self, step: float) -> "Ranking":
        with np.errstate(divide="ignore"):
            odds = np.log(self.probabilities) - np.log1p(-self.probabilities)
        odds = np.round(np.clip(odds, -_MOST_LOG_ODDS, _MOST_LOG_ODDS) / step) * step
        return Ranking.of(1 / (1 + np.exp(-odds)), self.own, self.others)

    @property
    def is_defined(self) -> bool:
        return bool(self.own.any() and self.others.any())

    def auc(self) -> float:
        """The chance that a row of the class outranks another row; a tie counts half."""
        if not self.is_defined:
            return np.nan
        below = self.others.cumsum() - self.others / 2
        return float((self.own * below).sum() / self.own.sum() / self.others.sum())

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates, as the threshold falls."""
        false, true = (np.append(0, side[::-1].cumsum()) for side in (self.others, self.own))
        return false / false[-1], true / true[-1]

    def precision_recall(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision, as the threshold falls."""
        false, true = self.others[::-1].cumsum(), self.own[::-1].cumsum()
        precision = true / (true + false)
        return np.append(0, true / true[-1]), np.append(precision[0], precision)

    def calibration(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each tenth that has rows: the mean claim, how often it held, and the weight."""
        bins = np.minimum(self.probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        rows = self.own + self.others
        weight, claimed, held = (
            np.bincount(bins, it) for it in (rows, rows * self.probabilities, self.own)
        )
        filled = weight > 0
        return claimed[filled] / weight[filled], held[filled] / weight[filled], weight[filled]


@dataclass
class Scores:
    """What the held-out predictions of one model came to."""

    # True classes by predicted classes.
    confusion: np.ndarray
    splits: dict[int, np.ndarray] = field(default_factory=dict)
    rows: int = 0
    # For each class, rankings that are joined only when they are read or grow too long.
    _pieces: list[list[Ranking]] = field(default_factory=list)
    _entries: int = 0
    _is_rounded: bool = False

    @classmethod
    def empty(cls, classes: int) -> "Scores":
        return cls(np.zeros((classes, classes)), _pieces=[[] for _ in range(classes)])

    def count(
        self,
        split: int,
        sums: Totals,
        labels: np.ndarray,
        weights: np.ndarray,
        probabilities: np.ndarray,
        chosen: np.ndarray,
    ) -> None:
        """Add some test rows of a split."""
        self.splits[split] = self.splits.get(split, 0) + np.array(sums)
        self.rows += len(labels)
        np.add.at(self.confusion, (labels, chosen), weights)
        for label, pieces in enumerate(self._pieces):
            own = weights * (labels == label)
            pieces.append(Ranking(probabilities[:, label].copy(), own, weights - own))
        self._grown(probabilities.size)

    def add(self, other: "Scores") -> None:
        for split, sums in other.splits.items():
            self.splits[split] = self.splits.get(split, 0) + sums
        self.rows += other.rows
        self.confusion += other.confusion
        for ours, theirs in zip(self._pieces, other._pieces, strict=True):
            ours += theirs
        self._is_rounded |= other._is_rounded
        self._grown(other._entries)

    def _grown(self, entries: int) -> None:
        self._entries += entries
        if self._entries > EXACT_ENTRIES:
            self._is_rounded = True
            self._pieces = [[ranking] for ranking in self.rankings()]
            self._entries = sum(len(ranking.own) for (ranking,) in self._pieces)

    def rankings(self) -> list[Ranking]:
        """For each class, how its probability ranks its own rows against the rest."""
        joined = map(Ranking.joined, self._pieces)
        if not self._is_rounded:
            return list(joined)
        # The grid of all the classes takes up at most half the room.
        step = max(_FINEST_STEP, 4 * _MOST_LOG_ODDS * len(self._pieces) / EXACT_ENTRIES)
        return [ranking.rounded(step) for ranking in joined]

    def by_split(self, total: str) -> np.ndarray:
        """One of the totals, for each split, as a mean over its rows."""
        sums = np.array([self.splits[split] for split in sorted(self.splits)])
        return sums[:, Totals._fields.index(total)] / sums[:, 0]

    def by_class(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Precision, recall and F1; NaN where a class was never predicted, or never tested."""
        right, predicted, actual = self.confusion.diagonal(), *map(self.confusion.sum, (0, 1))
        return (
            ratio(right, predicted, np.nan),
            ratio(right, actual, np.nan),
            ratio(2 * right, predicted + actual, np.nan),
        )
