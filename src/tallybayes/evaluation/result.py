"""The outcome of evaluating one model."""

import datetime as dt
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.schema import Column
from tallybayes.decisions import DecisionRule
from tallybayes.display import Block, Displayable
from tallybayes.errors import Message
from tallybayes.evaluation.calibration import calibration_warning
from tallybayes.evaluation.cut_offs import (
    Coverage,
    Gain,
    coverage_table,
    gains_table,
    top_k_table,
)
from tallybayes.evaluation.json_form import evaluation_dict
from tallybayes.evaluation.metrics import SplitFigures, Totals, mean_of_known, overall_auc
from tallybayes.evaluation.presentation import evaluation_blocks
from tallybayes.evaluation.ranking import Calibration, Ranking
from tallybayes.evaluation.scoring import Mistake, Record
from tallybayes.kernels.tallies import ratio

_EPOCH = dt.datetime(1970, 1, 1)


class Period(NamedTuple):
    """The first and last time that a split tested, as they are shown."""

    first: str
    last: str

    @classmethod
    def of(cls, column: Column, first: float, last: float) -> "Period":
        """From the numbers of a column, which for dates are days since 1970."""
        if column.type != "date":
            return cls(f"{first:.15g}", f"{last:.15g}")
        moments = (_EPOCH + dt.timedelta(seconds=round(days * 86_400)) for days in (first, last))
        return cls(*(str(moment).removesuffix(" 00:00:00") for moment in moments))


@dataclass(repr=False, kw_only=True)
class Evaluation(Displayable):
    """How a model did on rows that it had not seen. It displays as the command line prints it.

    Accuracy, log loss, cost and the confusion matrix count all test rows together. The figures of
    ranking (AUC, average precision, KS and gains) are found in each split, and then averaged.

    Attributes
    ----------
    classes : list
        The labels, in the order of `confusion`.
    accuracy, log_loss, auc, cost : float
        The main figures. A guess gets `baseline_accuracy`, `baseline_log_loss`, `baseline_cost`.
    accuracies : ndarray
        The accuracy of each split. `spread` is their standard deviation.
    confusion : ndarray
        True classes by predicted classes.
    per_class : dict
        For each label, its precision, recall, f1, auc and rows.
    average_precision, ks : float
        For the rarer of two classes, `positive_label`. `gains` is its table by decile.
    top_k_accuracy : dict
        With more than two classes, how often the label is among the K likeliest, by K.
        `coverage` is accuracy against the share of rows answered.
    notes : list of str
        What was found in the table, and how it was split.

    Examples
    --------
    >>> from tallybayes import NaiveBayes, evaluate
    >>> rows = [[1.0], [1.5], [2.5], [3.1], [7.0], [8.5], [9.0], [9.4]]
    >>> result = evaluate(rows, list("aaaabbbb"), NaiveBayes(), folds=4)
    >>> result.accuracy, result.per_class["b"]["recall"]
    (1.0, 1.0)
    >>> result.as_dict()["baseline"]["accuracy"], result.confusions(3)
    (0.5, [])
    """

    # The model's name, in English.
    name: str
    # What was tested, as a phrase that follows "tested on".
    description: Message
    target: str
    # The labelled rows of the table.
    rows: int
    classes: list[Any]
    record: Record
    # Of two classes, the position of the one that is looked for.
    positive: int | None
    rule: DecisionRule
    repeats: int = 1
    # The independent observations in a row: less than 1 where rows belong together.
    independent_share: float = 1.0
    messages: list[Message] = field(default_factory=list)
    # For each split, the rows that its model learned from and, in order of time, what it tested.
    training_rows: list[int] = field(default_factory=list)
    periods: list[Period] = field(default_factory=list)

    def blocks(self) -> list[Block]:
        return evaluation_blocks(self)

    @property
    def method(self) -> str:
        return str(self.description)

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.messages))

    @property
    def findings(self) -> list[Message]:
        """What the predictions showed that the figures alone do not."""
        return self.record.findings(self.classes)

    @property
    def mistakes(self) -> list[Mistake]:
        return self.record.mistakes

    @property
    def splits(self) -> list[SplitFigures]:
        return self.record.tally.splits

    @property
    def test_rows(self) -> int:
        """A row counts once for each repeat that tested it."""
        return round(self._totals.rows)

    @property
    def observations(self) -> float:
        """The independent test rows of one repeat, which set how far chance moves a figure."""
        return self.test_rows / self.repeats * self.independent_share

    @property
    def accuracy(self) -> float:
        return self._totals.right / self._totals.weight

    @property
    def accuracies(self) -> np.ndarray:
        return np.array([split.accuracy for split in self.splits])

    @property
    def standard_error(self) -> float:
        """Of the accuracy."""
        return (max(self.accuracy * (1 - self.accuracy), 0) / self.observations) ** 0.5

    @property
    def spread(self) -> float:
        """The standard deviation of accuracy over the splits; for one split, its standard error."""
        return float(self.accuracies.std(ddof=1)) if len(self.splits) > 1 else self.standard_error

    @property
    def log_loss(self) -> float:
        return self._totals.log_loss / self._totals.weight

    @property
    def has_costs(self) -> bool:
        return self.rule.losses is not None

    @property
    def cost(self) -> float:
        """The mean loss of a row's decision. With no costs given, this is the error rate."""
        if (losses := self.rule.losses) is None:
            return 1 - self.accuracy
        return float((self.confusion * losses).sum() / self._totals.weight)

    @property
    def baseline_accuracy(self) -> float:
        """Of always guessing the commonest class of the training rows."""
        return self._totals.baseline_right / self._totals.weight

    @property
    def baseline_log_loss(self) -> float:
        return self._totals.baseline_log_loss / self._totals.weight

    @property
    def baseline_cost(self) -> float:
        return self._totals.baseline_cost / self._totals.weight

    @property
    def confusion(self) -> np.ndarray:
        return self.record.tally.confusion

    def confusions(self, most: int) -> list[tuple[int, int, float]]:
        """The `most` largest errors: true and predicted class, as places in `classes`, and rows."""
        errors = self.confusion * (1 - np.eye(len(self.classes)))
        cells = np.argsort(-errors, axis=None, kind="stable")[:most].tolist()
        largest = ((*divmod(cell, len(errors)), errors.flat[cell]) for cell in cells)
        return [(actual, predicted, rows) for actual, predicted, rows in largest if rows > 0]

    @cached_property
    def rankings(self) -> list[Ranking]:
        """Each class's ranking of the test rows of all splits together, for drawing curves."""
        return self.record.tally.pooled.rankings()

    @cached_property
    def class_aucs(self) -> np.ndarray:
        """Each class against the rest; NaN for a class that was never tested."""
        return mean_of_known(np.array([split.aucs for split in self._ranked_splits]))

    @property
    def auc(self) -> float:
        """The mean over the classes. NaN if only one class was tested."""
        return overall_auc(self.class_aucs)

    @property
    def positive_label(self) -> Any:
        return None if self.positive is None else self.classes[self.positive]

    @property
    def positive_share(self) -> float:
        """Of two classes, the share of the test rows that have the rarer."""
        return float(self.confusion[self.positive].sum() / self.confusion.sum())

    @property
    def average_precision(self) -> float:
        by_split = [split.average_precision for split in self._ranked_splits]
        return float(mean_of_known(np.array(by_split)))

    @property
    def ks(self) -> float:
        return float(mean_of_known(np.array([split.ks for split in self._ranked_splits])))

    @property
    def gains(self) -> list[Gain]:
        return gains_table(self._ranked_splits)

    @property
    def top_k_accuracy(self) -> dict[int, float]:
        return top_k_table(self.record.tally)

    @property
    def coverage(self) -> list[Coverage]:
        return coverage_table(self.record.tally)

    @property
    def per_class(self) -> dict[Any, dict[str, float]]:
        """A figure is NaN where its class was never predicted, or never tested."""
        right = self.confusion.diagonal()
        predicted, actual = self.confusion.sum(axis=0), self.confusion.sum(axis=1)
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

    @cached_property
    def calibration(self) -> Calibration:
        """Of the positive class's probabilities or, with more classes, of all of them."""
        if self.positive is None:
            return Ranking.joined(self.rankings).calibration()
        return self.rankings[self.positive].calibration()

    @property
    def calibration_warning(self) -> Message | None:
        probabilities_in_a_row = len(self.classes) if self.positive is None else 1
        observations = self.observations * probabilities_in_a_row
        return calibration_warning(self.calibration, observations, self.positive_label)

    def as_dict(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        return evaluation_dict(self)

    @cached_property
    def _totals(self) -> Totals:
        return self.record.tally.totals

    @cached_property
    def _ranked_splits(self) -> list[SplitFigures]:
        """The splits, or all their rows as one if none has two classes, as in leave-one-out."""
        if any(not np.isnan(split.auc) for split in self.splits):
            return self.splits
        return [SplitFigures.of(self._totals, self.record.tally.pooled, self.positive)]
