"""Predicting a table's rows with a trained model, in the one pass of `evaluate` and `check`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tallybayes.data.batch import Batch, Binding
from tallybayes.data.source import Rows, Source
from tallybayes.decisions import DecisionRule, positive_class
from tallybayes.explain.effects import column_strengths
from tallybayes.explain.explanation import Explanation
from tallybayes.explain.reasons import Reason
from tallybayes.learning.runners import Runner
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks
from tallybayes.prediction import PROBABILITIES_AT_A_TIME

Result = TypeVar("Result")
_REASONS = 3


class Lot(NamedTuple):
    """As many neighbouring rows as are predicted at a time."""

    rows: Rows
    # Where they stand in their table, from 0.
    numbers: np.ndarray


def each_lot(
    work: Callable[[Lot], Result], source: Source, runner: Runner, stage: str, width: int
) -> Iterator[Result]:
    """One pass, whose `work` makes `width` probabilities for each row.

    Threads read and predict. The results come in order, so the caller simply counts them, and the
    number of threads changes no figure.
    """
    step = max(PROBABILITIES_AT_A_TIME // width, 1)

    def cut(parts: Iterable[Rows]) -> Iterator[Lot]:
        before = 0
        for rows in parts:
            for start in range(0, rows.batch.rows, step):
                own: Any = slice(start, min(start + step, rows.batch.rows))
                yield Lot(rows.take(own), before + np.arange(own.start, own.stop))
            before += rows.batch.rows

    with runner.standing_threads() as threads:
        lots = cut(threads.map(lambda part: part.read(), source.parts))
        # A list of one lot needs no thread.
        lots_in_hand = list(lots) if source.is_held else lots
        done = threads.map(lambda lot: (len(lot.numbers), work(lot)), lots_in_hand)
        yield from runner.reported(done, stage, source.rows)


class Outcomes(NamedTuple):
    """Some rows of a lot, and what a model said of them. Classes and decisions are numbers."""

    # Where they stand in the lot.
    positions: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    # Rows by classes.
    probabilities: np.ndarray
    chosen: np.ndarray

    @classmethod
    def joined(cls, pieces: Iterable["Outcomes"]) -> "Outcomes":
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def take(self, rows: np.ndarray) -> "Outcomes":
        return Outcomes(*(values[rows] for values in self))

    @property
    def of_truth(self) -> np.ndarray:
        """The probability that each row's label got."""
        return self.probabilities[np.arange(len(self.labels)), self.labels]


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


class Scorer:
    """A trained model that answers in the classes of a whole table, even those it never saw."""

    def __init__(self, model: Model, classes: list[Any], rule: DecisionRule) -> None:
        self.model, self.classes = model, classes
        position = {label: index for index, label in enumerate(classes)}
        # Where each of the model's classes stands among the table's.
        self.places = np.array([position[label] for label in model.classes])
        self.class_counts = self._widened(model.class_counts[None])[0]
        self.rule = rule.without_empty_classes(self.class_counts)
        self.positive = positive_class(self.class_counts)

    def bound(self, batch: Batch) -> Batch:
        """The same rows, with their columns read as the model reads them."""
        found = batch.binding.positions
        columns = [column for column in self.model.schema.columns if column.name in found]
        binding = Binding(columns, [found[column.name] for column in columns])
        return batch.take(slice(0, batch.rows)).bound(binding)

    def probabilities(self, batch: Batch) -> tuple[np.ndarray, Remarks]:
        """Rows by the table's classes."""
        known = np.empty((batch.rows, len(self.model.classes)))
        remarks = self.model.probabilities(self.bound(batch), known)
        return self._widened(known), remarks

    def predict(self, rows: Rows, is_wanted: np.ndarray) -> tuple[Outcomes, Remarks]:
        positions = np.flatnonzero(is_wanted)
        batch = rows.batch if is_wanted.all() else rows.batch.take(positions)
        probabilities, remarks = self.probabilities(batch)
        given = rows.labels[positions], rows.weights[positions]
        return Outcomes(positions, *given, probabilities, self.rule.decide(probabilities)), remarks

    def mistakes(self, lot: Lot, outcomes: Outcomes, most: int, least: float) -> list[Mistake]:
        """The `most` surest mistakes whose probability is at `least` that, with their reasons."""
        wrong = outcomes.take(np.flatnonzero(outcomes.of_truth <= 1 - least + 1e-9))
        likeliest, claimed = wrong.probabilities.argmax(1), wrong.probabilities.max(1)
        deserved, rows = wrong.of_truth, np.flatnonzero(wrong.labels != likeliest)
        if not len(surest := rows[np.lexsort((deserved[rows], -claimed[rows]))[:most]]):
            return []
        batch = self.bound(lot.rows.batch.take(wrong.positions[surest]))
        reasons = Explanation(self.model, batch).reasons(_REASONS)
        prose = [name for name in self.model.schema.used if batch.column(name).type == "text"]
        # The cells of a column with no weight are never shown.
        prose = [name for name in prose if column_strengths(self.model)[name] > 0]
        texts = batch.texts(prose[0]) if prose else [""] * batch.rows
        return [
            Mistake(
                row=int(lot.numbers[wrong.positions[index]]) + 1,
                actual=self.classes[wrong.labels[index]],
                predicted=self.classes[likeliest[index]],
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
