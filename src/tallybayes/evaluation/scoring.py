"""Predicting labelled rows with a trained model, and tallying how that went."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch, Binding
from tallybayes.data.source import Rows
from tallybayes.decisions import DecisionRule
from tallybayes.errors import Message
from tallybayes.evaluation.dataset import label_codes
from tallybayes.evaluation.metrics import Baseline, Outcomes, OutcomeTally
from tallybayes.model.explanation import explain
from tallybayes.model.model import Model
from tallybayes.model.reasons import Reason
from tallybayes.model.remarks import Remarks

# Rows are scored this many rows x classes at a time.
_SCORED_ENTRIES = 500_000
_REASONS = 3
_LEAST_PROBABILITY = np.finfo(float).tiny


class Mistake(NamedTuple):
    """A row whose label the model finds unlikely."""

    # Counted from 1, among the data rows of its table.
    row: int
    actual: Any
    # The likeliest class, and its probability.
    predicted: Any
    probability: float
    # The log odds of the prediction against the label, which still differ where both round to 1.
    margin: float
    reasons: list[Reason]
    # The cell of its first text column, if it has one.
    text: str


@dataclass
class Record:
    """All that testing a model has turned up. It adds across the parts of a table."""

    tally: OutcomeTally
    # How many mistakes to keep.
    most_mistakes: int = 0
    # The most confident first.
    mistakes: list[Mistake] = field(default_factory=list)
    remarks: Remarks = field(default_factory=Remarks)
    # The classes that were tested by a model that had not trained on them.
    untrained: set[int] = field(default_factory=set)

    def add(self, other: "Record", rows_before: int) -> None:
        """Add the record of a part that has so many of the table's rows before it."""
        self.tally.add(other.tally)
        self.remarks += other.remarks
        self.untrained |= other.untrained
        self.keep([mistake._replace(row=mistake.row + rows_before) for mistake in other.mistakes])

    def keep(self, mistakes: list[Mistake]) -> None:
        """Keep the most confident mistakes. A row that several repeats get wrong is kept once."""
        by_row: dict[int, Mistake] = {}
        for mistake in sorted(self.mistakes + mistakes, key=lambda mistake: -mistake.margin):
            by_row.setdefault(mistake.row, mistake)
        self.mistakes = list(by_row.values())[: self.most_mistakes]

    def findings(self, classes: list[Any]) -> list[Message]:
        """Notes on the zero probabilities that were met."""
        found = []
        if undecided := self.remarks.undecided:
            found.append(_undecided_note(undecided, round(self.tally.totals.rows)))
        if self.untrained:
            found.append(
                Message(
                    "untrained-classes",
                    "Rows of {labels:list} were tested by a model that had no such rows to learn "
                    "from. They count as errors, each with a log loss of 34.5.",
                    labels=[classes[index] for index in sorted(self.untrained)],
                )
            )
        return found


def _undecided_note(undecided: int, tested: int) -> Message:
    if undecided == tested:
        return Message(
            "undecided-rows",
            "Every test row had a zero probability in every class, so the prior decided. "
            "Smoothing avoids this: alpha 1 is Laplace smoothing.",
        )
    return Message(
        "undecided-rows",
        "{undecided:,} of {tested:,} test rows had a zero probability in every class, so the prior "
        "decided. Smoothing avoids this: alpha 1 is Laplace smoothing.",
        undecided=undecided,
        tested=tested,
    )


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
        """What the model says of the rows at some positions."""
        probabilities, remarks = self.probabilities(rows.batch.take(positions))
        weights = np.ones(len(positions)) if rows.weights is None else rows.weights[positions]
        chosen = self.rule.decide(probabilities)
        return Outcomes(label_codes(rows)[positions], weights, probabilities, chosen), remarks

    def test(self, rows: Rows, positions: np.ndarray, split: int, record: Record) -> Outcomes:
        """Predict the labelled rows at some positions, and add them to the record."""
        outcomes, remarks = self.predict(rows, positions)
        record.tally.count(split, outcomes, self.baseline)
        record.remarks += remarks
        if (is_untrained := self.baseline.shares == 0).any():
            record.untrained |= set(outcomes.labels[is_untrained[outcomes.labels]].tolist())
        if record.most_mistakes:
            record.keep(self._mistakes(rows, positions, outcomes, record.most_mistakes))
        return outcomes

    def _mistakes(
        self, rows: Rows, positions: np.ndarray, outcomes: Outcomes, most: int
    ) -> list[Mistake]:
        """The rows whose labels are least likely, explained by the model that doubts them."""
        labels, probabilities = outcomes.labels, outcomes.probabilities
        likeliest = probabilities.argmax(1)
        wrong = np.flatnonzero(labels != likeliest)
        claimed = probabilities[wrong, likeliest[wrong]]
        deserved = np.maximum(probabilities[wrong, labels[wrong]], _LEAST_PROBABILITY)
        margins = np.log(claimed) - np.log(deserved)
        worst = np.argsort(-margins, kind="stable")[:most]
        if not len(worst):
            return []
        batch = self.bound(rows.batch.take(positions[wrong[worst]]))
        reasons = explain(self.model, batch).reasons(_REASONS)
        prose = [name for name in self.model.schema.used if batch.column(name).type == "text"]
        texts = batch.texts(prose[0]) if prose else [""] * batch.rows
        return [
            Mistake(
                row=int(positions[wrong[index]]) + 1,
                actual=self.classes[labels[wrong[index]]],
                predicted=self.classes[likeliest[wrong[index]]],
                probability=float(claimed[index]),
                margin=float(margins[index]),
                reasons=why,
                text=text,
            )
            for index, why, text in zip(worst, reasons, texts, strict=True)
        ]

    def _widened(self, by_known_class: np.ndarray) -> np.ndarray:
        """Rows by the model's classes as rows by the table's, with 0 for the others."""
        if self.model.classes == self.classes:
            return by_known_class
        widened = np.zeros((len(by_known_class), len(self.classes)))
        widened[:, self.places] = by_known_class
        return widened
