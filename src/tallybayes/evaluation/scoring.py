"""Predicting labelled rows with a trained model, and tallying how that went.

`evaluate`, `check` and `score` all judge predictions here. Tallies add across parts and splits.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from tallybayes.data.batch import Batch, Binding
from tallybayes.data.source import Rows
from tallybayes.decisions import DecisionRule
from tallybayes.explain.effects import column_strengths
from tallybayes.explain.explanation import explain
from tallybayes.explain.reasons import Reason
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks
from tallybayes.ranking import RankingTally, log_losses

# Accuracy is also tallied for the rows whose answer has at least each of these probabilities.
CONFIDENCE_LEVELS = np.array([0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99])
# Rows are scored this many rows x classes at a time.
_SCORED_ENTRIES = 500_000
_REASONS = 3


class Outcomes(NamedTuple):
    """Some rows, and what a model said of them. Classes and decisions are given by position."""

    labels: np.ndarray
    weights: np.ndarray
    # Rows by classes.
    probabilities: np.ndarray
    chosen: np.ndarray

    def take(self, rows: np.ndarray) -> "Outcomes":
        return Outcomes(*(values[rows] for values in self))

    @property
    def of_truth(self) -> np.ndarray:
        """The probability that each row's label got."""
        return self.probabilities[np.arange(len(self.labels)), self.labels]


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
    squared_weight: float
    right: float
    log_loss: float
    squared_log_loss: float
    baseline_right: float
    baseline_log_loss: float
    baseline_cost: float


class SplitFigures(NamedTuple):
    """What the test rows of one split came to."""

    totals: Totals
    # Each class against the rest. NaN where the split tested no row of it, or no other, and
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
    def log_loss(self) -> float:
        return self.totals.log_loss / self.totals.weight

    @property
    def auc(self) -> float:
        return overall_auc(self.aucs)


class Mistake(NamedTuple):
    """A row whose label is not the class that the model finds likeliest."""

    # Counted from 1, among the data rows of its table.
    row: int
    actual: Any
    # The likeliest class, and its probability.
    predicted: Any
    probability: float
    # The probability of the label. It orders the mistakes whose own probability rounds to 1.
    deserved: float
    reasons: list[Reason]
    # The cell of its first text column that has weight, if it has one.
    text: str


class OutcomeTally:
    """The outcomes of one model's test rows.

    Rankings are kept apart for each split, because each split has its own trained model, and the
    probabilities of two models do not rank against each other. `close_splits` reduces them to
    figures. `open_splits` is the number of splits that are tested between two such calls.
    """

    def __init__(
        self, classes: int, rule: DecisionRule, open_splits: int = 1, most_mistakes: int = 0
    ) -> None:
        # True classes by decisions.
        self.decided = np.zeros((classes, classes + len(rule.other_decisions)))
        # The weight of the rows whose true class was the likeliest, the second likeliest, ...
        self.by_rank = np.zeros(classes)
        # For each of the confidence levels, up to the next: the weight of (wrong, right) answers.
        self.by_confidence = np.zeros((len(CONFIDENCE_LEVELS), 2))
        self.splits: list[SplitFigures] = []
        # The rankings of all the closed splits together, for drawing curves.
        self.pooled = RankingTally(classes)
        # The surest first.
        self.mistakes: list[Mistake] = []
        self.most_mistakes = most_mistakes
        self.remarks = Remarks()
        # Whether each class was tested by a model that had not trained on it.
        self.was_untrained = np.zeros(classes, bool)
        self._open: dict[int, _OpenSplit] = defaultdict(
            partial(_OpenSplit.of, classes, open_splits)
        )

    def count(self, split: int, outcomes: Outcomes, baseline: Baseline) -> None:
        """Add some labelled rows of a split."""
        labels, weights, probabilities, chosen = outcomes
        classes = len(self.decided)
        is_right, losses = labels == chosen, log_losses(outcomes.of_truth)
        class_weights = np.bincount(labels, weights, classes)
        weighted_losses, open_split = weights * losses, self._open[split]
        open_split.totals += Totals(
            rows=len(labels),
            weight=class_weights.sum(),
            squared_weight=(weights**2).sum(),
            right=(weights * is_right).sum(),
            log_loss=weighted_losses.sum(),
            squared_log_loss=(weighted_losses * losses).sum(),
            baseline_right=class_weights[baseline.guess],
            baseline_log_loss=class_weights @ log_losses(baseline.shares),
            baseline_cost=class_weights @ baseline.losses,
        )
        open_split.rankings.count(labels, weights, probabilities)
        open_split.is_untrained = baseline.shares == 0
        self.was_untrained |= open_split.is_untrained & (class_weights > 0)
        self.count_answers(outcomes)
        if classes > 2:
            self.by_rank += np.bincount(_ranks(outcomes), weights, classes)
            # A decision that is no label has no probability, and so the lowest level.
            confidence = probabilities[np.arange(len(labels)), chosen % classes] * (
                chosen < classes
            )
            levels = np.searchsorted(CONFIDENCE_LEVELS, confidence, "right") - 1
            np.add.at(self.by_confidence.ravel(), 2 * levels + is_right, weights)

    def count_answers(self, outcomes: Outcomes) -> None:
        """The part of `count` that accuracy needs."""
        cells = outcomes.labels * self.decided.shape[1] + outcomes.chosen
        np.add.at(self.decided.ravel(), cells, outcomes.weights)

    def add(self, other: Self, rows_before: int = 0) -> Self:
        """Add the open splits of a later part, which has so many of the table's rows before it."""
        self.decided += other.decided
        self.by_rank += other.by_rank
        self.by_confidence += other.by_confidence
        self.remarks += other.remarks
        self.was_untrained |= other.was_untrained
        self.keep([mistake._replace(row=mistake.row + rows_before) for mistake in other.mistakes])
        for split, theirs in other._open.items():
            ours = self._open[split]
            ours.totals += theirs.totals
            ours.rankings.add(theirs.rankings)
            ours.is_untrained = theirs.is_untrained
        return self

    def keep(self, mistakes: list[Mistake]) -> None:
        """Keep the surest mistakes. A row that several repeats get wrong is kept once."""
        by_row: dict[int, Mistake] = {}
        for mistake in sorted(self.mistakes + mistakes, key=lambda m: (-m.probability, m.deserved)):
            by_row.setdefault(mistake.row, mistake)
        self.mistakes = list(by_row.values())[: self.most_mistakes]

    def close_splits(self, positive: int | None) -> None:
        """Say that the open splits have had all their rows."""
        for number in sorted(self._open):
            split = self._open.pop(number)
            figures = SplitFigures.of(Totals(*split.totals.tolist()), split.rankings, positive)
            # Otherwise one mistyped label would put an AUC of 0.5 into the mean.
            figures.aucs[split.is_untrained] = np.nan
            self.splits.append(figures)
            self.pooled.add(split.rankings)


@dataclass
class _OpenSplit:
    totals: np.ndarray
    rankings: RankingTally
    # Whether its model trained on no row of each class.
    is_untrained: np.ndarray

    @classmethod
    def of(cls, classes: int, open_splits: int) -> "_OpenSplit":
        totals = np.zeros(len(Totals._fields))
        return cls(totals, RankingTally(classes, open_splits), np.zeros(classes, bool))


def overall_auc(by_class: np.ndarray) -> float:
    """The mean over the classes. Two classes have one AUC, which is taken from the second."""
    return float(by_class[1] if len(by_class) == 2 else mean_of_known(by_class))


def mean_of_known(values: np.ndarray) -> np.ndarray:
    """The mean along the first axis of what is not NaN; NaN where there is nothing else."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.count_nonzero(~np.isnan(values), axis=0)


def _ranks(outcomes: Outcomes) -> np.ndarray:
    """How many classes come before each row's true class. In a tie, the earlier class does."""
    probabilities, of_truth = outcomes.probabilities, outcomes.of_truth[:, None]
    is_earlier = np.arange(probabilities.shape[1]) < outcomes.labels[:, None]
    is_ahead = (probabilities > of_truth) | ((probabilities == of_truth) & is_earlier)
    return np.count_nonzero(is_ahead, axis=1)


class Scorer:
    """A trained model that answers in the classes of a whole table, even those it never saw."""

    def __init__(
        self,
        model: Model,
        classes: list[Any],
        rule: DecisionRule,
        table_counts: np.ndarray | None = None,
    ) -> None:
        self.model, self.classes = model, classes
        position = {label: index for index, label in enumerate(classes)}
        # Where each of the model's classes stands among the table's.
        self.places = np.array([position[label] for label in model.classes])
        class_counts = self._widened(model.class_counts[None])[0]
        self.rule = rule.without_empty_classes(class_counts)
        self.baseline = Baseline.of(class_counts, rule.losses, table_counts)

    def bound(self, batch: Batch) -> Batch:
        """The batch, changed to read its columns as the model reads them."""
        found = batch.binding.positions
        columns = [column for column in self.model.schema.columns if column.name in found]
        return batch.bound(Binding(columns, [found[column.name] for column in columns]))

    def slices(self, positions: np.ndarray) -> Iterator[np.ndarray]:
        """The positions, in lots that are small enough to score at once."""
        step = _SCORED_ENTRIES // len(self.classes)
        return (positions[start : start + step] for start in range(0, len(positions), step))

    def probabilities(self, batch: Batch) -> tuple[np.ndarray, Remarks]:
        """Rows by the table's classes."""
        known = np.empty((batch.rows, len(self.model.classes)))
        remarks = self.model.probabilities(self.bound(batch), known)
        return self._widened(known), remarks

    def predict(self, rows: Rows, positions: np.ndarray) -> tuple[Outcomes, Remarks]:
        """What the model says of the rows at some positions, which rise."""
        is_every_row = len(positions) == rows.batch.rows
        batch = rows.batch.take(slice(0, len(positions)) if is_every_row else positions)
        probabilities, remarks = self.probabilities(batch)
        weights = rows.weights[positions]
        chosen = self.rule.decide(probabilities)
        return Outcomes(rows.labels[positions], weights, probabilities, chosen), remarks

    def test(self, rows: Rows, positions: np.ndarray, split: int, tally: OutcomeTally) -> Outcomes:
        """Predict the labelled rows at some positions, and add them to the tally."""
        outcomes, remarks = self.predict(rows, positions)
        tally.count(split, outcomes, self.baseline)
        tally.remarks += remarks
        if tally.most_mistakes:
            tally.keep(self._mistakes(rows, positions, outcomes, tally.most_mistakes))
        return outcomes

    def _mistakes(
        self, rows: Rows, positions: np.ndarray, outcomes: Outcomes, most: int
    ) -> list[Mistake]:
        """The surest mistakes, explained by the model that made them."""
        likeliest = outcomes.probabilities.argmax(1)
        wrong = np.flatnonzero(outcomes.labels != likeliest)
        claimed, deserved = (
            outcomes.probabilities[wrong, likeliest[wrong]],
            outcomes.of_truth[wrong],
        )
        surest = np.lexsort((deserved, -claimed))[:most]
        if not len(surest):
            return []
        batch = self.bound(rows.batch.take(positions[wrong[surest]]))
        reasons = explain(self.model, batch).reasons(_REASONS)
        prose = [name for name in self.model.schema.used if batch.column(name).type == "text"]
        # The cells of a column with no weight are never shown.
        prose = [name for name in prose if column_strengths(self.model)[name] > 0]
        texts = batch.texts(prose[0]) if prose else [""] * batch.rows
        return [
            Mistake(
                row=int(positions[wrong[index]]) + 1,
                actual=self.classes[outcomes.labels[wrong[index]]],
                predicted=self.classes[likeliest[wrong[index]]],
                probability=float(claimed[index]),
                deserved=float(deserved[index]),
                reasons=why,
                text=text,
            )
            for index, why, text in zip(surest, reasons, texts, strict=True)
        ]

    def _widened(self, by_known_class: np.ndarray) -> np.ndarray:
        """Rows by the model's classes as rows by the table's, with 0 for the others."""
        if self.model.classes == self.classes:
            return by_known_class
        widened = np.zeros((len(by_known_class), len(self.classes)))
        widened[:, self.places] = by_known_class
        return widened
