"""Counting how predictions went, what that comes to, and how far chance could move it."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tallybayes.decisions import DecisionRule, chosen_probabilities
from tallybayes.errors import Message
from tallybayes.evaluation.scoring import Outcomes
from tallybayes.kernels.tallies import ratio
from tallybayes.ranking import Calibration, Ranking, RankingTally, log_losses, mean_auc

MAIN_FIGURES = ("accuracy", "log_loss", "auc")
# A 95% interval reaches this many standard errors to each side.
Z_95 = 1.959964
# Probabilities are called off when they miscount the less likely outcome by this share.
MOST_MISCALIBRATION = 0.2
_MOST_LISTED = 10
# Accuracy is also counted for the rows whose answer has at least each of these probabilities.
_CONFIDENCE_LEVELS = np.array([0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99])


class Gain(NamedTuple):
    """A tenth of the rows, ranked by their probability of the positive class."""

    # From 1, for the likeliest tenth.
    decile: int
    rows: float
    # The mean probability, and the share of these rows that are positive.
    predicted: float
    observed: float
    # The observed share over that of all rows.
    lift: float
    # The share of all positive rows that this decile and those above it hold.
    captured: float


class Coverage(NamedTuple):
    """What comes of answering only where the answer has at least some probability."""

    least_probability: float
    # The share of the rows that are answered, and the accuracy on those.
    answered: float
    accuracy: float


class _Means:
    """The figures that are means over the test rows."""

    # By name. In all but "rows", a row counts by its weight.
    sums: Counter[str]

    def _take_means(self) -> None:
        means = {name: float(total / self.sums["weight"]) for name, total in self.sums.items()}
        # A row counts once for each repeat that tested it.
        self.test_rows = self.sums["rows"]
        self.accuracy, self.log_loss = means["right"], means["log_loss"]
        # Those of a guess that knows only how common each class is.
        self.baseline_accuracy = means["baseline_right"]
        self.baseline_log_loss = means["baseline_log_loss"]
        self.baseline_cost = means["baseline_cost"]


class Split(_Means):
    """The test rows of one trained model. The probabilities of two do not rank together."""

    # These are for the positive one of two classes.
    average_precision = ks = np.nan
    deciles: np.ndarray | None = None

    def __init__(self, tally: RankingTally, is_untrained: np.ndarray | bool = False) -> None:
        self.sums, self.tally, self._is_untrained = Counter(), tally, is_untrained

    def ranked(self, positive: int | None) -> Self:
        """With the figures of ranking in place of the rows."""
        rankings = self.tally.rankings()
        del self.tally
        # A class that the model never saw has none, or one mistyped label would count as 0.5.
        self.aucs = np.where(self._is_untrained, np.nan, [ranking.auc() for ranking in rankings])
        self.auc = _overall_auc(self.aucs)
        if positive is not None:
            self.deciles = (ranking := rankings[positive]).deciles()
            if ranking.is_defined:
                self.average_precision, self.ks = ranking.average_precision(), ranking.ks()
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class Figures(_Means):
    """How predictions compare with their labels. `count` them, `close`, and then read."""

    classes: list[Any]
    # Of two classes, the position of the one that is looked for.
    positive: int | None
    rule: DecisionRule
    repeats: int = 1
    # The independent observations in a row: less than 1 where rows belong together.
    independent_share: float = 1.0
    # Where one table is split at random, its counts choose the baseline's answer. Otherwise, among
    # equal classes, the commonest in the training rows would be the rarest in the test rows.
    table_counts: np.ndarray | None = None
    # How many splits are counted at a time, and so share the memory for ranking.
    open_splits: int = 1

    def __post_init__(self) -> None:
        classes = len(self.classes)
        self.sums = Counter()
        self.splits: list[Split] = []
        # True classes by decisions.
        self.decided = np.zeros((classes, classes + len(self.rule.other_decisions)))
        # Whether each class was tested by a model that had not trained on it.
        self.was_untrained = np.zeros(classes, bool)
        # The weight of the rows whose true class was the likeliest, the second likeliest, ...
        self._by_rank = np.zeros(classes)
        # For each of the confidence levels, up to the next: the weight of (wrong, right) answers.
        self._by_confidence = np.zeros((len(_CONFIDENCE_LEVELS), 2))
        self._open: dict[int, Split] = {}
        self._pooled = RankingTally(classes)

    def count(self, outcomes: Outcomes, trained_on: np.ndarray, split: int = 0) -> None:
        """Add labelled rows of a split, whose model was `trained_on` so much of each class."""
        _, labels, weights, probabilities, chosen = outcomes
        classes, is_right, costs = len(self.classes), labels == chosen, self.rule.losses
        by_class, losses = np.bincount(labels, weights, classes), log_losses(outcomes.of_truth)
        known = trained_on if self.table_counts is None else self.table_counts
        sums = {
            "rows": len(labels),
            "weight": weights.sum(),
            "squared_weight": (weights**2).sum(),
            "right": (weights * is_right).sum(),
            "log_loss": (weights * losses).sum(),
            "squared_log_loss": (weights * losses**2).sum(),
            "baseline_right": by_class[known.argmax()],
            "baseline_log_loss": by_class @ log_losses(trained_on / trained_on.sum()),
            "baseline_cost": by_class.sum() - by_class[known.argmax()]
            if costs is None
            else by_class @ costs[:, (known @ costs).argmin()],
        }
        if split not in self._open:
            self._open[split] = Split(RankingTally(classes, self.open_splits), trained_on == 0)
        self._open[split].tally.count(labels, weights, probabilities)
        self._open[split].sums.update(sums)
        self.sums.update(sums)
        self.was_untrained |= (trained_on == 0) & (by_class > 0)
        np.add.at(self.decided.ravel(), labels * self.decided.shape[1] + chosen, weights)
        if classes > 2:
            self._by_rank += np.bincount(_ranks(outcomes), weights, classes)
            # A decision that is no label has no probability, and so the lowest level.
            confidence = np.nan_to_num(chosen_probabilities(probabilities, chosen))
            levels = np.searchsorted(_CONFIDENCE_LEVELS, confidence, "right") - 1
            np.add.at(self._by_confidence.ravel(), 2 * levels + is_right, weights)

    def close_splits(self) -> None:
        """Say that the splits counted so far have had all their rows."""
        for number in sorted(self._open):
            split = self._open.pop(number)
            self._pooled.add(split.tally)
            split._take_means()
            self.splits.append(split.ranked(self.positive))

    def close(self) -> None:
        """Work out the figures. Those that take longer are worked out when they are read."""
        self.close_splits()
        self._take_means()
        weight, losses = self.sums["weight"], self.rule.losses
        # The independent test rows of one repeat, which set how far chance moves a figure. It is
        # Kish's effective sample size: unequal weights make a mean less certain.
        rows = weight**2 / self.sums["squared_weight"]
        self.observations = rows / self.repeats * self.independent_share
        self.label_shares = self.decided.sum(axis=1) / weight
        self.positive_label = None if self.positive is None else self.classes[self.positive]
        self.positive_share = float(self.label_shares[self.positive or 0])

        self.confusion = self.decided[:, : len(self.classes)]
        self.accuracies = np.array([split.accuracy for split in self.splits])
        variance = max(self.accuracy * (1 - self.accuracy), 0) / self.observations
        self.spread = self.standard_error = math.sqrt(variance)
        if len(self.splits) > 1:
            self.spread = float(self.accuracies.std(ddof=1))
        # The mean loss of a row's decision. With no costs given, this is the error rate.
        self.has_costs, self.cost = losses is not None, 1 - self.accuracy
        if losses is not None:
            self.cost = float((self.decided * losses).sum() / weight)

        # If no split has two classes, as in leave-one-out, all their rows are ranked as one.
        ranked = self.splits
        if all(np.isnan(split.auc) for split in ranked):
            ranked = [Split(self._pooled).ranked(self.positive)]
        # Each class against the rest; NaN for a class that was never tested.
        self.class_aucs = _mean_of_known([split.aucs for split in ranked])
        self.auc = _overall_auc(self.class_aucs)
        self.average_precision = float(_mean_of_known([own.average_precision for own in ranked]))
        self.ks = float(_mean_of_known([split.ks for split in ranked]))
        self.gains = self._gains([own.deciles for own in ranked if own.deciles is not None])

    def _gains(self, by_split: list[np.ndarray]) -> list[Gain]:
        """Each split is cut into its own tenths. Empty unless there are two classes."""
        if not (by_split and self.positive_share):
            return []
        rows, positives, expected = np.sum(by_split, axis=0).T
        observed = positives / rows
        lift, captured = observed / self.positive_share, positives.cumsum() / positives.sum()
        lines = np.column_stack([rows, expected / rows, observed, lift, captured]).tolist()
        return [Gain(decile, *line) for decile, line in enumerate(lines, 1)]

    @property
    def per_class(self) -> dict[Any, dict[str, float]]:
        """A figure is NaN where its class was never predicted, or never tested."""
        right = self.confusion.diagonal()
        predicted, actual = self.confusion.sum(axis=0), self.decided.sum(axis=1)
        figures = {
            "precision": ratio(right, predicted, np.nan),
            "recall": ratio(right, actual, np.nan),
            "f1": ratio(2 * right, predicted + actual, np.nan),
            "auc": self.class_aucs,
            "rows": actual,
        }
        return {
            label: {name: float(values[index]) for name, values in figures.items()}
            for index, label in enumerate(self.classes)
        }

    @property
    def top_k_accuracy(self) -> dict[int, float]:
        """By K, the share of rows whose label is among the K likeliest. Empty for two classes."""
        if not (by_rank := self._by_rank).any():
            return {}
        return dict(enumerate((by_rank.cumsum() / by_rank.sum())[:-1][:_MOST_LISTED].tolist(), 1))

    @property
    def coverage(self) -> list[Coverage]:
        """A line for each confidence that changes the rows answered. Empty for two classes."""
        wrong, right = self._by_confidence[::-1].cumsum(axis=0)[::-1].T
        answered = wrong + right
        is_new = (np.diff(answered, prepend=0) != 0) & (answered > 0)
        lines = np.column_stack([_CONFIDENCE_LEVELS, answered, right])[is_new].tolist()
        return [Coverage(least, rows / lines[0][1], hits / rows) for least, rows, hits in lines]

    @cached_property
    def rankings(self) -> list[Ranking]:
        """Each class's ranking of the test rows of all splits together, for drawing curves."""
        return self._pooled.rankings()

    @property
    def auc_rankings(self) -> list[Ranking]:
        """The rankings of the classes that count in the AUC."""
        return [self.rankings[index] for index in np.flatnonzero(~np.isnan(self.class_aucs))]

    @cached_property
    def auc_error(self) -> float:
        return mean_auc(self.auc_rankings, self.observations)[1]

    @cached_property
    def calibration(self) -> Calibration:
        """Of the positive class's probabilities or, with more classes, of all of them."""
        if self.positive is None:
            return Ranking.joined(self.rankings).calibration()
        return self.rankings[self.positive].calibration()

    @cached_property
    def calibration_gaps(self) -> np.ndarray:
        classes = len(self.classes) if self.positive is None else 1
        return self.calibration.gaps(self.observations * classes)

    @property
    def calibration_warning(self) -> Message | None:
        """A warning if the probabilities are off, with the bin that shows it best."""
        gaps, label = self.calibration_gaps, self.positive_label
        if gaps.sum() <= MOST_MISCALIBRATION:
            return None
        # Among all classes, a sure answer that is wrong says more than a long shot that is right.
        is_sure = (self.calibration.predicted > 0.5) & (gaps > 0) & (label is None)
        worst = (gaps * is_sure if is_sure.any() else gaps).argmax()
        predicted, observed = self.calibration.predicted[worst], self.calibration.observed[worst]
        # Enough decimal places of a percentage to show the gap, however small both shares are.
        places = max(1, -math.floor(math.log10(100 * abs(predicted - observed))))
        facts = {"label": label, "predicted": predicted, "observed": observed, "places": places}
        return Message(
            "miscalibrated",
            "The probabilities are off: a class that is given about {predicted:.{places}%} is "
            "the true one {observed:.{places}%} of the time."
            if label is None
            else "The probabilities are off: of the rows that are given about "
            "{predicted:.{places}%} for {label:q}, {observed:.{places}%} have that label.",
            **facts,
        )

    def interval(self, figure: str) -> tuple[float, float]:
        """The 95% interval of "accuracy", "log_loss" or "auc"."""
        value, rows = getattr(self, figure), self.observations
        if figure == "accuracy":
            # Wilson's interval, which has some width even where every answer is right.
            padding = Z_95**2 / rows
            error = math.sqrt(self.standard_error**2 + padding / rows / 4) / (1 + padding)
            value = (value + padding / 2) / (1 + padding)
        elif figure == "log_loss":
            variance = self.sums["squared_log_loss"] / self.sums["weight"] - value**2
            # A few sure mistakes skew the loss upward, so the interval is taken on a log scale.
            factor = math.exp(Z_95 * math.sqrt(max(variance, 0) / rows) / value) if value else 1
            return value / factor, value * factor
        else:
            error = self.auc_error
        low, high = np.clip([value - Z_95 * error, value + Z_95 * error], 0, 1).tolist()
        return low, high

    def main_figures(self) -> dict[str, Any]:
        """Accuracy, log loss and AUC, with their intervals, as plain values for JSON."""
        figures = {name: getattr(self, name) for name in MAIN_FIGURES}
        return figures | {"intervals": {name: list(self.interval(name)) for name in MAIN_FIGURES}}


def _overall_auc(by_class: np.ndarray) -> float:
    """The mean over the classes. Two classes have one AUC, which is taken from the second."""
    return float(by_class[1] if len(by_class) == 2 else _mean_of_known(by_class))


def _mean_of_known(values: Any) -> np.ndarray:
    """The mean along the first axis of what is not NaN; NaN where there is nothing else."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.count_nonzero(~np.isnan(values), axis=0)


def _ranks(outcomes: Outcomes) -> np.ndarray:
    """How many classes come before each row's true class. In a tie, the earlier class does."""
    probabilities, of_truth = outcomes.probabilities, outcomes.of_truth[:, None]
    is_earlier = np.arange(probabilities.shape[1]) < outcomes.labels[:, None]
    is_ahead = (probabilities > of_truth) | ((probabilities == of_truth) & is_earlier)
    return np.count_nonzero(is_ahead, axis=1)
