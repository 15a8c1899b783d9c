"""The outcome of evaluating one model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tallybayes.errors import counted, listed
from tallybayes.evaluation.metrics import Ranking, Scores
from tallybayes.model.explanation import Reason
from tallybayes.model.model import Remarks


class Mistake(NamedTuple):
    # Counted from 1, among the data rows of its table.
    row: int
    actual: Any
    predicted: Any
    probability: float
    # The log odds of the prediction against the truth, which still differ where both round to 1.
    margin: float
    reasons: list[Reason]
    # The cell of its first text column, if it has one.
    text: str


@dataclass(repr=False)
class Evaluation:
    """How a model did on rows that it had not seen.

    Accuracy, log loss and cost are means over the splits. The other figures pool all test rows.
    """

    name: str
    # How the rows were split, in words.
    method: str
    classes: list[Any]
    scores: Scores
    has_costs: bool = False
    repeats: int = 1
    remarks: Remarks = field(default_factory=Remarks)
    # The classes that some split tested without having trained on them.
    untrained: set[int] = field(default_factory=set)
    mistakes: list[Mistake] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return (
            f"<Evaluation of {self.name} on {self.method}: accuracy {self.accuracy:.1%} "
            f"(baseline {self.baseline_accuracy:.1%}), log loss {self.log_loss:.3f}>"
        )

    @property
    def accuracies(self) -> np.ndarray:
        """One for each split."""
        return self.scores.by_split("right")

    @property
    def accuracy(self) -> float:
        return self._mean("right")

    @property
    def spread(self) -> float:
        """The standard deviation of accuracy over the splits; for one split, its standard error."""
        if len(self.scores.splits) > 1:
            return float(self.accuracies.std(ddof=1))
        return (max(self.accuracy * (1 - self.accuracy), 0) / self.scores.rows) ** 0.5

    @property
    def log_loss(self) -> float:
        return self._mean("loss")

    @property
    def cost(self) -> float:
        """The mean cost of a row's miss. With no costs given, this is the error rate."""
        return self._mean("cost")

    @property
    def baseline_accuracy(self) -> float:
        """Of always guessing the commonest class of the training rows."""
        return self._mean("baseline_right")

    @property
    def baseline_log_loss(self) -> float:
        return self._mean("baseline_loss")

    @property
    def baseline_cost(self) -> float:
        return self._mean("baseline_cost")

    @property
    def confusion(self) -> np.ndarray:
        """True classes by predicted classes."""
        return self.scores.confusion

    def confusions(self, most: int) -> list[tuple[int, int, float]]:
        """The largest cells off the diagonal: true class, predicted class and rows."""
        errors = self.confusion * (1 - np.eye(len(self.classes)))
        cells = np.argsort(-errors, axis=None, kind="stable")[:most].tolist()
        found = ((*divmod(cell, len(errors)), errors.flat[cell]) for cell in cells)
        return [cell for cell in found if cell[2] > 0]

    @cached_property
    def rankings(self) -> list[Ranking]:
        return self.scores.rankings()

    @property
    def auc(self) -> float:
        """The mean over the classes, each against the rest. NaN if only one class was tested."""
        rankings = self.rankings[1:] if len(self.classes) == 2 else self.rankings
        known = [ranking.auc() for ranking in rankings if ranking.is_defined]
        return float(np.mean(known)) if known else np.nan

    @property
    def per_class(self) -> dict[Any, dict[str, float]]:
        names = ("precision", "recall", "f1", "auc", "rows")
        aucs = [ranking.auc() for ranking in self.rankings]
        figures = np.array([*self.scores.by_class(), aucs, self.confusion.sum(1)]).T.tolist()
        return {
            label: dict(zip(names, values, strict=True))
            for label, values in zip(self.classes, figures, strict=True)
        }

    def as_dict(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        baseline = {"accuracy": self.baseline_accuracy, "log_loss": self.baseline_log_loss}
        return {
            "name": self.name,
            "accuracy": self.accuracy,
            "accuracy_spread": self.spread,
            "log_loss": self.log_loss,
            "auc": self.auc,
            **({"cost": self.cost} if self.has_costs else {}),
            "baseline": baseline | ({"cost": self.baseline_cost} if self.has_costs else {}),
            "method": self.method,
            "split_accuracies": self.accuracies.tolist(),
            "test_rows": self.scores.rows,
            "undecided_rows": self.remarks.undecided,
            "classes": self.classes,
            "per_class": {str(label): figures for label, figures in self.per_class.items()},
            "confusion": self.confusion.tolist(),
            "notes": self.notes + self.findings,
        }

    @property
    def findings(self) -> list[str]:
        """What the predictions showed that the figures alone do not."""
        found = []
        if zeros := self.remarks.undecided:
            rows = self.scores.rows
            which = (
                "Every test row" if zeros == rows else f"{zeros:,} of {counted(rows, 'test row')}"
            )
            found.append(
                f"{which} had a zero probability in every class, so the prior decided. "
                "Smoothing avoids this: alpha 1 is Laplace smoothing."
            )
        if self.untrained:
            labels = listed(self.classes[at] for at in sorted(self.untrained))
            found.append(
                f"Rows of {labels} were tested by a model that had no such rows to learn from. "
                "They count as errors, each with a log loss of 34.5."
            )
        return found

    def _mean(self, total: str) -> float:
        return float(self.scores.by_split(total).mean())
