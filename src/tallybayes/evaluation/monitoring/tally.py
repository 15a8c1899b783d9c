"""One pass over new rows, which tallies all that a check needs."""

from dataclasses import dataclass, replace

import numpy as np

from tallybayes.data.hashing import shuffled_ranks
from tallybayes.data.source import Part, Rows
from tallybayes.decisions import positive_class
from tallybayes.evaluation.dataset import label_codes
from tallybayes.evaluation.metrics import OutcomeTally
from tallybayes.evaluation.scoring import Record, Scorer
from tallybayes.model.histograms import Histogram, prediction_histograms, training_histograms
from tallybayes.model.remarks import Remarks

_DOUBTED_LABELS = 10
# The sample has about this many cells and probabilities, within these numbers of rows.
_SAMPLE_CELLS = 300_000
_SAMPLE_ROWS = (1_000, 10_000)


@dataclass
class CheckTally:
    """What some rows came to. Rows count by their weights."""

    rows: int
    weight: float
    squared_weight: float
    # For each column, the rows in the cells of its training histogram.
    columns: dict[str, np.ndarray]
    # The same for the probability of the positive class, if there is one.
    scores: np.ndarray
    # For each of the model's classes, the sum of its probability.
    probabilities: np.ndarray
    # Of the rows that have a label, and of the others.
    record: Record
    unlabelled_remarks: Remarks
    # Random rows, in the table's order.
    sample: Rows

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size: unequal weights make shares less certain."""
        return self.weight**2 / self.squared_weight


@dataclass
class CheckPass:
    """Tallies parts of a table against a model's training histograms."""

    scorer: Scorer
    columns: dict[str, Histogram]
    # One for each of the model's classes, if it recorded them.
    predictions: list[Histogram] | None
    # Of two classes, the one whose probability is tallied in its histogram.
    positive: int | None

    @classmethod
    def of(cls, scorer: Scorer) -> "CheckPass":
        model = scorer.model
        positive = positive_class(model.class_counts)
        return cls(scorer, training_histograms(model), prediction_histograms(model), positive)

    def tally(self, part: Part) -> CheckTally:
        rows, scorer = part.read(), self.scorer
        weights = np.ones(rows.batch.rows) if rows.weights is None else rows.weights
        batch = scorer.bound(rows.batch)
        for name, position in batch.binding.positions.items():
            if batch.column(name).type == "category":
                # The histograms and the model both read these codes.
                batch.known_codes[position] = batch.coded_at(position)
        tally = CheckTally(
            rows=batch.rows,
            weight=weights.sum(),
            squared_weight=(weights**2).sum(),
            columns={
                name: np.bincount(training.cells(batch), weights, training.axis.size)
                for name, training in self.columns.items()
            },
            scores=np.zeros(self._scores.axis.size if self._scores else 0),
            probabilities=np.zeros(len(scorer.places)),
            record=Record(OutcomeTally(len(scorer.classes)), _DOUBTED_LABELS),
            unlabelled_remarks=Remarks(),
            sample=self._thinned(replace(rows, weights=weights)),
        )
        has_label = label_codes(rows) >= 0
        for positions in scorer.slices(np.flatnonzero(has_label)):
            outcomes = scorer.test(rows, positions, 0, tally.record)
            self._count_predictions(outcomes.probabilities, outcomes.weights, tally)
        for positions in scorer.slices(np.flatnonzero(~has_label & (weights > 0))):
            outcomes, remarks = scorer.predict(rows, positions)
            tally.unlabelled_remarks += remarks
            self._count_predictions(outcomes.probabilities, outcomes.weights, tally)
        return tally

    def add(self, total: CheckTally, later: CheckTally) -> CheckTally:
        """Add the next part's tally to the total, and return the total."""
        total.record.add(later.record, rows_before=total.rows)
        total.rows += later.rows
        total.weight += later.weight
        total.squared_weight += later.squared_weight
        total.columns = {name: total.columns[name] + later.columns[name] for name in self.columns}
        total.scores += later.scores
        total.probabilities += later.probabilities
        total.unlabelled_remarks += later.unlabelled_remarks
        total.sample = self._thinned(self._joined(total.sample, later.sample))
        return total

    @property
    def _scores(self) -> Histogram | None:
        """The training histogram of the positive class's probability."""
        if self.predictions is None or self.positive is None:
            return None
        return self.predictions[self.positive]

    def _count_predictions(
        self, probabilities: np.ndarray, weights: np.ndarray, tally: CheckTally
    ) -> None:
        known = probabilities[:, self.scorer.places]
        tally.probabilities += weights @ known
        if self._scores:
            cells = self._scores.cells_of(known[:, self.positive])
            tally.scores += np.bincount(cells, weights, len(tally.scores))

    def _thinned(self, rows: Rows) -> Rows:
        """The rows of some weight that come first in a fixed shuffle of the table."""
        assert rows.weights is not None
        model = self.scorer.model
        width = len(model.schema.used) + len(model.classes)
        size = int(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS))
        kept = np.flatnonzero(rows.weights)
        if len(kept) > size:
            kept = np.sort(kept[np.argpartition(shuffled_ranks(rows.ids[kept]), size)[:size]])
        return rows.take(kept, copy=True)

    def _joined(self, first: Rows, second: Rows) -> Rows:
        return first.joined(second)
