"""How well a class's probability ranks its own rows above the others, and how true it is."""

from typing import Any, NamedTuple

import numpy as np

# Log loss clips probabilities here, so that one impossible row does not make it infinite.
LEAST_PROBABILITY = 1e-15
# Rankings are exact up to this many rows x classes. Past it, log odds are rounded to a grid.
EXACT_ENTRIES = 1_000_000
# The grid runs from -40 to 40. With many classes its step grows, to bound the cells of all grids.
_MOST_LOG_ODDS = 40
_FINEST_STEP = 1 / 128
_MOST_GRID_CELLS = 250_000
_CALIBRATION_BINS = 10
# Of a calibration bin's gap, this many standard errors are put down to chance.
_CHANCE = 2
_DECILES = np.linspace(0, 1, 11)


class Calibration(NamedTuple):
    """Probabilities beside outcomes, for each tenth of the scale from 0 to 1 that has rows."""

    predicted: np.ndarray
    observed: np.ndarray
    weights: np.ndarray

    def gaps(self, predictions: float) -> np.ndarray:
        """By bin, the events that are miscounted beyond chance, as a share of all unlikely events.

        Measured against the less likely outcome, 7% predicted for 13% observed is a large gap, and
        47% for 53% is not. `predictions` is the number of independent predictions in all the bins.
        """
        predicted, observed, weights = self
        counts = weights / weights.sum() * predictions
        unlikely = np.maximum(*(np.minimum(share, 1 - share) for share in (predicted, observed)))
        # Adding one event keeps a bin of a few rows, all alike, from looking certain.
        standard_errors = np.sqrt(counts * unlikely * (1 - unlikely) + 1)
        miscounted = counts * np.abs(observed - predicted) - _CHANCE * standard_errors
        return np.maximum(miscounted, 0) / max((counts * unlikely).sum(), 1)


class Ranking(NamedTuple):
    """One class's distinct probabilities, rising, and the weight of the rows at each."""

    probabilities: np.ndarray
    # The rows that are of the class, and those that are not.
    own: np.ndarray
    others: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray, own: np.ndarray, others: np.ndarray) -> "Ranking":
        """The ranking of rows that come in any order."""
        distinct, places = np.unique(probabilities, return_inverse=True)
        return cls(distinct, np.bincount(places, own), np.bincount(places, others))

    @classmethod
    def of_class(
        cls, label: int, labels: np.ndarray, weights: np.ndarray, probabilities: np.ndarray
    ) -> "Ranking":
        """From rows by classes of probabilities."""
        is_own = labels == label
        return cls.of(probabilities[:, label], weights * is_own, weights * ~is_own)

    @classmethod
    def joined(cls, rankings: list["Ranking"]) -> "Ranking":
        return cls.of(*map(np.concatenate, zip(*rankings, strict=True)))

    @property
    def is_defined(self) -> bool:
        """Most figures need rows both of the class and of others."""
        return bool(self.own.any() and self.others.any())

    def auc(self) -> float:
        """The chance that a row of the class outranks another row; a tie counts half."""
        if not self.is_defined:
            return np.nan
        return float(np.average(self.placements()[0], weights=self.own))

    def placements(self) -> tuple[np.ndarray, np.ndarray]:
        """At each probability, the share of the others below it, and of the own rows above it."""
        below = (self.others.cumsum() - self.others / 2) / self.others.sum()
        return below, 1 - (self.own.cumsum() - self.own / 2) / self.own.sum()

    def auc_variance(self, observations: float) -> float:
        """DeLong's estimate, if the rows are so many independent observations."""
        auc, total, variance = self.auc(), self.own.sum() + self.others.sum(), 0.0
        for placements, weights in zip(self.placements(), (self.own, self.others), strict=True):
            rows = observations * weights.sum() / total
            # One more row, placed at random, keeps a few rows from looking certain.
            squares = rows * np.average((placements - auc) ** 2, weights=weights) + 1 / 12
            variance += squares / max(rows, 1) ** 2
        return float(variance)

    def mean_probability(self) -> float:
        return float(np.average(self.probabilities, weights=self.own + self.others))

    def promised_auc(self) -> float:
        """The AUC that these rows would have if their probabilities were true."""
        weights, chances = self.own + self.others, self.probabilities
        return Ranking(chances, weights * chances, weights * (1 - chances)).auc()

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates, as the threshold falls."""
        false, true = _from_the_top(self.others), _from_the_top(self.own)
        return false / false[-1], true / true[-1]

    def precision_recall(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision, as the threshold falls."""
        false, true = _from_the_top(self.others), _from_the_top(self.own)
        precision = true[1:] / (true[1:] + false[1:])
        return true / true[-1], np.append(precision[0], precision)

    def average_precision(self) -> float:
        """The sum over thresholds of precision times the recall gained there."""
        recall, precision = self.precision_recall()
        return float((np.diff(recall) * precision[1:]).sum())

    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: max (true positive rate - false positive rate).

        It is one-sided, so that a ranking that is upside down scores 0 and not 1.
        """
        false_rate, true_rate = self.roc()
        return float((true_rate - false_rate).max())

    def deciles(self) -> np.ndarray:
        """Each tenth of the rows, likeliest first: its weight, own weight, and sum of probability.

        Rows that tie across a boundary are shared between the two tenths.
        """
        weights = self.own + self.others
        reached = _from_the_top(weights)
        totals = [
            np.interp(_DECILES * reached[-1], reached, _from_the_top(amounts))
            for amounts in (weights, self.own, weights * self.probabilities)
        ]
        return np.diff(totals).T

    def calibration(self) -> Calibration:
        bins = np.minimum(self.probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        rows = self.own + self.others
        amounts = rows * self.probabilities, self.own, rows
        sums = np.array([np.bincount(bins, amount) for amount in amounts])
        predicted, observed, weights = sums[:, sums[-1] > 0]
        return Calibration(predicted / weights, observed / weights, weights)


def mean_auc(rankings: list[Ranking], observations: float) -> tuple[float, float]:
    """The mean AUC of some classes, and its standard error. NaN if none of them has one."""
    if not (defined := [ranking for ranking in rankings if ranking.is_defined]):
        return np.nan, np.nan
    variances = [ranking.auc_variance(observations) for ranking in defined]
    # Classes share their errors. At most, each confusion counts against two of them.
    variance = np.mean(variances) * min(2 / len(defined), 1)
    return float(np.mean([ranking.auc() for ranking in defined])), float(np.sqrt(variance))


def log_losses(probabilities: np.ndarray) -> np.ndarray:
    """The log loss of each probability that was given to a true class."""
    return -np.log(np.maximum(probabilities, LEAST_PROBABILITY))


def _from_the_top(amounts: np.ndarray) -> np.ndarray:
    """Running totals from the highest probability down, starting with 0."""
    return np.append(0, amounts[::-1].cumsum())


class RankingTally:
    """Collects predictions for every class's ranking, in bounded memory.

    It keeps the rows themselves while they are few, and then a histogram of their log odds.
    Tallies that are in memory together share the room for rows: `sharing` is their number.
    """

    def __init__(self, classes: int, sharing: int = 1) -> None:
        self._classes = classes
        self._step = max(_FINEST_STEP, 2 * _MOST_LOG_ODDS * classes / _MOST_GRID_CELLS)
        # The grid has this many cells on each side of 0.
        self._reach = round(_MOST_LOG_ODDS / self._step)
        self._cells = 2 * self._reach + 1
        # Rounding saves nothing until the rows outgrow the histogram.
        self._most_rows = max(EXACT_ENTRIES // (sharing * classes), self._cells)
        # Batches of labels, weights, and probabilities as rows by classes.
        self._batches: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._rows = 0
        # Classes by cells by (others, own), once any row is rounded.
        self._histogram: Any = 0

    def count(self, labels: np.ndarray, weights: np.ndarray, probabilities: np.ndarray) -> None:
        self._batches.append((labels, weights, probabilities))
        self._rows += len(labels)
        if self._rows > self._most_rows:
            self._round_rows()

    def add(self, other: "RankingTally") -> None:
        for batch in other._batches:
            self.count(*batch)
        self._histogram = self._histogram + other._histogram

    def rankings(self) -> list[Ranking]:
        """For each class, how its probability ranks its own rows against the rest."""
        if not np.ndim(self._histogram):
            rows = list(map(np.concatenate, zip(*self._batches, strict=True)))
            return [Ranking.of_class(label, *rows) for label in range(self._classes)]
        if self._batches:
            self._round_rows()
        grid = 1 / (1 + np.exp(-(np.arange(self._cells) - self._reach) * self._step))
        by_class = zip(self._histogram, self._histogram.any(axis=2), strict=True)
        return [Ranking(grid[used], cells[used, 1], cells[used, 0]) for cells, used in by_class]

    def _round_rows(self) -> None:
        """Move the rows into the histogram."""
        labels, weights, probabilities = map(np.concatenate, zip(*self._batches, strict=True))
        self._batches, self._rows = [], 0
        with np.errstate(divide="ignore", over="ignore"):
            steps = np.log(probabilities / (1 - probabilities)) / self._step
        cells = np.rint(np.clip(steps, -self._reach, self._reach)).astype(np.int64) + self._reach
        places = 2 * (cells + np.arange(self._classes) * self._cells)
        places[np.arange(len(labels)), labels] += 1
        size = self._classes * self._cells * 2
        counted = np.bincount(places.ravel(), weights.repeat(self._classes), size)
        self._histogram = self._histogram + counted.reshape(self._classes, self._cells, 2)
