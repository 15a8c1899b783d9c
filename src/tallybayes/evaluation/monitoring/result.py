"""The outcome of checking a trained model on new rows."""

from dataclasses import dataclass
from typing import Any

from tallybayes.display import Block, Displayable
from tallybayes.errors import Message
from tallybayes.evaluation.monitoring.drift import Drift
from tallybayes.evaluation.monitoring.presentation import check_blocks
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.scoring import Mistake
from tallybayes.model.model import Model


@dataclass(repr=False)
class Check(Displayable):
    """How a trained model stands on new rows. It displays as the command line prints it.

    Attributes
    ----------
    drifted : list of str
        The columns that differ from training by more than chance, the largest drift first.
    columns : dict
        For each column, its `psi`, the `limit` that chance explains, whether it `drifted`, and
        the `effect` of that on the predictions.
    predictions
        The same for the predicted probabilities. None for a model from an older version.
    evaluation : Evaluation or None
        With labels, the figures of `evaluate` for this very model.
    doubtful_labels : list
        With labels, the rows whose label is most likely wrong. `row` counts from 1.
    notes : list of str
        What was met in the rows, such as values that training never saw.

    Examples
    --------
    >>> from tallybayes import NaiveBayes
    >>> sizes = [[float(size % 50)] for size in range(200)]
    >>> model = NaiveBayes().fit(sizes, [size > 30 for (size,) in sizes])
    >>> model.check(sizes[:100]).drifted
    []
    >>> model.check([[size / 2] for (size,) in sizes]).drifted
    ['x0']
    """

    model: Model
    rows: int
    evaluation: Evaluation | None
    columns: dict[str, Drift]
    predictions: Drift | None
    messages: list[Message]

    def blocks(self) -> list[Block]:
        return check_blocks(self)

    @property
    def drifted(self) -> list[str]:
        return [name for name, drift in self.columns.items() if drift.drifted]

    @property
    def doubtful_labels(self) -> list[Mistake]:
        return self.evaluation.mistakes if self.evaluation else []

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.messages))

    @property
    def verdict(self) -> Message:
        """What drifted, in a sentence."""
        if self.drifted:
            return Message("drifted", "Drifted beyond chance: {names:list}.", names=self.drifted)
        if self.predictions and self.predictions.drifted:
            return Message(
                "predictions-drifted", "The predictions drifted, although no single column did."
            )
        if not (self.columns or self.predictions):
            return Message("drift-unknown", "Drift cannot be checked for this model.")
        if len(self.columns) < len(self.model.schema.used):
            return Message("no-drift", "Nothing that can be checked drifted beyond chance.")
        return Message("no-drift", "Nothing drifted beyond chance.")

    def as_dict(self) -> dict[str, Any]:
        """What `check --json` prints. With labels, it has the keys of `evaluate --json` too."""
        drift = {
            "rows": self.rows,
            "drifted": self.drifted,
            "columns": {name: drift.as_dict() for name, drift in self.columns.items()},
            "predictions": self.predictions and self.predictions.as_dict(),
        }
        if not self.evaluation:
            return drift | {"notes": self.notes}
        figures = self.evaluation.as_dict()
        doubted = [
            {
                "row": mistake.row,
                "label": mistake.actual,
                "prediction": mistake.predicted,
                "probability": mistake.probability,
                "reasons": [reason.text for reason in mistake.reasons],
            }
            for mistake in self.doubtful_labels
        ]
        return (
            drift | figures | {"doubtful_labels": doubted, "notes": self.notes + figures["notes"]}
        )
