"""Tallies of predictions against true labels. They add across parts and splits."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from tallybayes.evaluation.ranking import RankingTally

# Log loss clips probabilities here, so that one impossible row does not make it infinite.
LEAST_PROBABILITY = 1e-15
# Accuracy is also tallied for the rows whose answer has at least each of these probabilities.
CONFIDENCE_LEVELS = np.array([0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99])


class Outcomes(NamedTuple):
    """Some test rows, and what a model said of them. Classes are given by their positions."""

    labels: np.ndarray
    weights: np.ndarray
    # Rows by classes.
    probabilities: np.ndarray
    chosen: np.ndarray


class Baseline(NamedTuple):
    """The guess to beat, which knows only how common each class is."""

    shares: np.ndarray
    # The class that it always answers.
    guess: int
    # For each true class, the loss of always making the decision that is cheapest on average.
    losses: np.ndarray

    @classmethod
    def of(
        cls, class_counts: np.ndarray, loss: np.ndarray | None, table_counts: np.ndarray | None
    ) -> "Baseline":
        """`loss` is true classes by decisions. Without it, every error costs 1.

        Where one table is split at random, its `table_counts` choose the answer. Otherwise, among
        equal classes, the commonest in the training rows would be the rarest in the test rows.
        """
        counts = class_counts if table_counts is None else table_counts
        if loss is None:
            losses = 1.0 * (np.arange(len(counts)) != counts.argmax())
        else:
            losses = loss[:, (counts @ loss).argmin()]
        return cls(class_counts / class_counts.sum(), int(counts.argmax()), losses)


class Totals(NamedTuple):
    """Sums over test rows. In all but the first, a row counts by its weight."""

    rows: float
    weight: float
    right: float
    log_loss: float
    baseline_right: float
    baseline_log_loss: float
    baseline_cost: float


class SplitFigures(NamedTuple):
    """What the test rows of one split came to."""

    totals: Totals
    # Each class against the rest; NaN where the split tested no row of it, or no other, and
    # where its model never saw the class.
    aucs: np.ndarray
    # For the positive one of two classes, and otherwise NaN and None.
    average_precision: float
    ks: float
    deciles: np.ndarray | None

    @classmethod
    def of(cls, totals: Totals, tally: RankingTally, positive: int | None) -> "SplitFigures":
        rankings = tally.rankings()
        aucs = np.array([ranking.auc() for ranking in rankings])
        if positive is None:
            return cls(totals, aucs, np.nan, np.nan, None)
        ranking = rankings[positive]
        return cls(totals, aucs, ranking.average_precision(), ranking.ks(), ranking.deciles())

    @property
    def accuracy(self) -> float:
        return self.totals.right / self.totals.weight

    @property
    def baseline_accuracy(self) -> float:
        return self.totals.baseline_right / self.totals.weight

    @property
    def log_loss(self) -> float:
        return self.totals.log_loss / self.totals.weight

    @property
    def auc(self) -> float:
        return overall_auc(self.aucs)


class OutcomeTally:
    """The outcomes of one model's test rows.

    Rankings are kept apart for each split, because each split has its own trained model, and the
    probabilities of two models do not rank against each other. `close_splits` reduces them to
    figures. `open_splits` is the number of splits that are tested between two such calls.
    """

    def __init__(self, classes: int, open_splits: int = 1) -> None:
        # True classes by chosen classes.
        self.confusion = np.zeros((classes, classes))
        # The weight of the rows whose true class was the likeliest, the second likeliest, ...
        self.by_rank = np.zeros(classes)
        # For each of the confidence levels, up to the next: the weight of (wrong, right) answers.
        self.by_confidence = np.zeros((len(CONFIDENCE_LEVELS), 2))
        self.splits: list[SplitFigures] = []
        # The rankings of all the closed splits together, for drawing curves.
        self.pooled = RankingTally(classes)
        self._totals: dict[int, np.ndarray] = defaultdict(partial(np.zeros, len(Totals._fields)))
        self._rankings: dict[int, RankingTally] = defaultdict(
            partial(RankingTally, classes, open_splits)
        )
        # By split: whether its model trained on no row of each class.
        self._is_untrained: dict[int, np.ndarray] = {}

    def count(self, split: int, outcomes: Outcomes, baseline: Baseline) -> None:
        """Add some test rows of a split."""
        labels, weights, probabilities, chosen = outcomes
        classes, rows = len(self.confusion), np.arange(len(labels))
        is_right = labels == chosen
        of_truth = probabilities[rows, labels]
        class_weights = np.bincount(labels, weights, classes)
        self._totals[split] += Totals(
            rows=len(labels),
            weight=class_weights.sum(),
            right=(weights * is_right).sum(),
            log_loss=(weights * _surprise(of_truth)).sum(),
            baseline_right=class_weights[baseline.guess],
            baseline_log_loss=class_weights @ _surprise(baseline.shares),
            baseline_cost=class_weights @ baseline.losses,
        )
        self._rankings[split].count(labels, weights, probabilities)
        self._is_untrained[split] = baseline.shares == 0
        np.add.at(self.confusion.ravel(), labels * classes + chosen, weights)
        if classes > 2:
            self.by_rank += np.bincount(_ranks(probabilities, labels), weights, classes)
            levels = np.searchsorted(CONFIDENCE_LEVELS, probabilities[rows, chosen], "right") - 1
            np.add.at(self.by_confidence.ravel(), 2 * levels + is_right, weights)

    def add(self, other: "OutcomeTally") -> None:
        """Add the tally of another part of the table, whose splits are still open."""
        self.confusion += other.confusion
        self.by_rank += other.by_rank
        self.by_confidence += other.by_confidence
        self._is_untrained |= other._is_untrained
        for split, totals in other._totals.items():
            self._totals[split] += totals
            self._rankings[split].add(other._rankings[split])

    def close_splits(self, positive: int | None) -> None:
        """Say that the open splits have had all their rows."""
        for split in sorted(self._totals):
            totals, ranking = Totals(*self._totals.pop(split).tolist()), self._rankings.pop(split)
            figures = SplitFigures.of(totals, ranking, positive)
            # Otherwise one mistyped label would put an AUC of 0.5 into the mean.
            figures.aucs[self._is_untrained.pop(split)] = np.nan
            self.splits.append(figures)
            self.pooled.add(ranking)

    @property
    def totals(self) -> Totals:
        """The sums over all the closed splits."""
        return Totals(*np.sum([split.totals for split in self.splits], axis=0).tolist())


def overall_auc(by_class: np.ndarray) -> float:
    """The mean over the classes. Two classes have one AUC, which is taken from the second."""
    return float(by_class[1] if len(by_class) == 2 else mean_of_known(by_class))


def mean_of_known(values: np.ndarray) -> np.ndarray:
    """The mean along the first axis of what is not NaN; NaN where there is nothing else."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.count_nonzero(~np.isnan(values), axis=0)


def _surprise(probabilities: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probabilities, LEAST_PROBABILITY))


def _ranks(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How many classes come before each row's true class. In a tie, the earlier class does."""
    of_truth = probabilities[np.arange(len(labels)), labels, None]
    is_earlier = np.arange(probabilities.shape[1]) < labels[:, None]
    is_ahead = (probabilities > of_truth) | ((probabilities == of_truth) & is_earlier)
    return np.count_nonzero(is_ahead, axis=1)
