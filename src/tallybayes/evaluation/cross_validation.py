"""Training on each split, and predicting the rows that it left out."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tallybayes.data.source import Part, Rows, Source
from tallybayes.decisions import DecisionRule, positive_class
from tallybayes.errors import Message
from tallybayes.evaluation.candidates import Candidate
from tallybayes.evaluation.dataset import Dataset, label_codes
from tallybayes.evaluation.frequency_tables import case_by_case
from tallybayes.evaluation.metrics import Outcomes, OutcomeTally
from tallybayes.evaluation.result import Evaluation, Period
from tallybayes.evaluation.scoring import Record, Scorer
from tallybayes.evaluation.split_plan import SplitPlan, times
from tallybayes.evaluation.splits import UNUSED, Partition, Splitting
from tallybayes.evaluation.training import train_splits
from tallybayes.learning.runners import Runner
from tallybayes.locale.wording import translatable

# With more classes, a row's predictions hold the probability of its true label alone.
MOST_CLASSES_LISTED = 10
_LIKELIEST = DecisionRule()


@dataclass
class Predictions:
    """What the candidates said of each row of one part, in one repeat."""

    labels: np.ndarray
    folds: np.ndarray
    # Candidates by rows.
    chosen: np.ndarray
    # The first candidate's probability of the class that it chose,
    confidence: np.ndarray
    # and of every class or, if there are many, of the true one.
    probabilities: np.ndarray
    repeat: int = 0
    # The rows of its table that come before it.
    start: int = 0

    @classmethod
    def blank(
        cls, labels: np.ndarray, folds: np.ndarray, candidates: int, classes: int
    ) -> "Predictions":
        rows, listed = len(labels), classes if classes <= MOST_CLASSES_LISTED else 1
        chosen = np.zeros((candidates, rows), np.int32)
        return cls(labels, folds, chosen, np.zeros(rows), np.zeros((rows, listed)))

    def fill(self, candidate: int, positions: np.ndarray, outcomes: Outcomes) -> None:
        self.chosen[candidate, positions] = outcomes.chosen
        if candidate > 0:
            return
        rows, probabilities = np.arange(len(positions)), outcomes.probabilities
        self.confidence[positions] = probabilities[rows, outcomes.chosen]
        if probabilities.shape[1] > MOST_CLASSES_LISTED:
            of_truth = np.where(outcomes.labels < 0, np.nan, probabilities[rows, outcomes.labels])
            probabilities = of_truth[:, None]
        self.probabilities[positions] = probabilities


@dataclass
class _TestedPart:
    predictions: Predictions
    # One for each candidate.
    records: list[Record]
    # If the folds follow time: the earliest and latest time in each fold that has rows here.
    spans: dict[int, tuple[float, float]]


class CrossValidation:
    """Candidates on the same splits. `results` are whole once `run` or `predictions` has ended.

    `rule` turns probabilities into answers, and the first candidate keeps so many `mistakes`.
    """

    def __init__(
        self,
        dataset: Dataset,
        splitting: Splitting,
        candidates: Sequence[Candidate],
        runner: Runner,
        rule: DecisionRule = _LIKELIEST,
        mistakes: int = 0,
    ) -> None:
        if not (dataset.test or splitting.group or splitting.time):
            dataset = case_by_case(dataset)
        self.dataset, self.candidates, self.runner = dataset, candidates, runner
        self._sources = [candidate.source(dataset, splitting) for candidate in candidates]
        self.plan = SplitPlan(dataset, splitting)
        self._rule, self._mistakes = rule, mistakes
        self._spans: dict[int, tuple[float, float]] = {}
        self.results = list(map(self._blank_result, candidates, self._blank_records()))

    def run(self) -> list[Evaluation]:
        deque(self.predictions(every_row=False), maxlen=0)
        return self.results

    def predictions(self, every_row: bool = True) -> Iterator[Predictions]:
        """The parts in order, repeat after repeat.

        With `every_row`, the rows that a repeat does not test are predicted by its first model.
        Without it, only the labels and folds are filled in.
        """
        dataset, repeats = self.dataset, self.plan.splitting.repeats
        sources = [dataset.source] if every_row or not dataset.test else []
        sources += [dataset.test] if dataset.test else []
        for repeat, partition in enumerate(self.plan):
            scorers = self._train(partition, keep_notes=repeat == 0)
            for source in sources:
                for predictions in self._test_source(source, partition, scorers, every_row):
                    yield replace(predictions, repeat=repeat)
            for result in self.results:
                result.record.tally.close_splits(result.positive)
            if self._counts_repeats and (progress := self.runner.progress):
                rows = dataset.source.rows
                progress(translatable("Evaluating"), (repeat + 1) * rows, repeats * rows)
        for result in self.results:
            self._finish(result)

    @property
    def _counts_repeats(self) -> bool:
        """True if the progress bar moves once for each repeat, since its stages are too short."""
        return self.dataset.held and self.plan.splitting.repeats > 1

    def _blank_records(self) -> list[Record]:
        classes, splits = len(self.dataset.classes), self.plan.splits_per_repeat
        records = [Record(OutcomeTally(classes, splits)) for _ in self.candidates]
        records[0].most_mistakes = self._mistakes
        return records

    def _blank_result(self, candidate: Candidate, record: Record) -> Evaluation:
        dataset, survey = self.dataset, self.dataset.survey
        is_two_classes = len(dataset.classes) == len(survey.tally.classes) == 2
        return Evaluation(
            name=candidate.name,
            description=self.plan.description,
            target=dataset.source.target.name,
            rows=survey.tally.rows,
            classes=dataset.classes,
            record=record,
            positive=positive_class(survey.tally.class_counts) if is_two_classes else None,
            rule=self._rule,
            repeats=self.plan.splitting.repeats,
            independent_share=1.0 if dataset.test else min(survey.related.observations.mean(), 1),
            messages=dataset.notes + self.plan.notes,
        )

    def _train(self, partition: Partition, keep_notes: bool) -> list[dict[int, Scorer]]:
        """For each candidate, the model of each tested fold."""
        runner = Runner(self.runner.jobs) if self._counts_repeats else self.runner
        dataset = self.dataset
        is_random = not (dataset.test or self.plan.splitting.time)
        table_counts = dataset.survey.tally.class_counts if is_random else None
        scorers = []
        for candidate, source, result in zip(
            self.candidates, self._sources, self.results, strict=True
        ):
            learned = train_splits(candidate, source, partition, runner)
            if keep_notes:
                # Every split would say much the same, and the whole table has said some of it.
                result.messages += _of_new_kinds(learned[-1].notes, result.messages)
            result.training_rows += [model.rows for model, _ in learned]
            models = (
                Scorer(model, dataset.classes, self._rule, table_counts) for model, _ in learned
            )
            scorers.append(dict(zip(partition.tested, models, strict=True)))
        return scorers

    def _test_source(
        self,
        source: Source,
        partition: Partition,
        scorers: list[dict[int, Scorer]],
        every_row: bool,
    ) -> Iterator[Predictions]:
        work = partial(self._test_part, partition, scorers, source is self.dataset.test, every_row)
        tested_parts = self.runner.map(work, source.parts)
        if not self.dataset.held:
            sized = ((len(tested.predictions.labels), tested) for tested in tested_parts)
            tested_parts = self.runner.reported(sized, translatable("Testing"), source.rows)
        start = 0
        for tested in tested_parts:
            for result, record in zip(self.results, tested.records, strict=True):
                result.record.add(record, start)
            self._widen_spans(tested.spans)
            yield replace(tested.predictions, start=start)
            start += len(tested.predictions.labels)

    def _test_part(
        self,
        partition: Partition,
        scorers: list[dict[int, Scorer]],
        is_test_table: bool,
        every_row: bool,
        part: Part,
    ) -> _TestedPart:
        rows, records = part.read(), self._blank_records()
        labels = label_codes(rows)
        folds = np.where(labels < 0, UNUSED, 1) if is_test_table else partition.folds(rows)
        predictions = Predictions.blank(labels, folds, len(scorers), len(self.dataset.classes))
        for candidate, by_fold in enumerate(scorers):
            for fold, scorer in by_fold.items():
                for positions in scorer.slices(np.flatnonzero(folds == fold)):
                    outcomes = scorer.test(rows, positions, fold, records[candidate])
                    if every_row:
                        predictions.fill(candidate, positions, outcomes)
            if every_row:
                first_fold = partition.tested[0]
                scorer = by_fold[first_fold]
                for positions in scorer.slices(np.flatnonzero(folds < first_fold)):
                    predictions.fill(candidate, positions, scorer.predict(rows, positions)[0])
        return _TestedPart(predictions, records, self._time_spans(rows, folds))

    def _time_spans(self, rows: Rows, folds: np.ndarray) -> dict[int, tuple[float, float]]:
        if not self.plan.time:
            return {}
        values = times(self.plan.time, rows)
        by_fold = {fold: values[folds == fold] for fold in np.unique(folds[folds > 0]).tolist()}
        return {fold: (within.min(), within.max()) for fold, within in by_fold.items()}

    def _widen_spans(self, spans: dict[int, tuple[float, float]]) -> None:
        for fold, (earliest, latest) in spans.items():
            first, last = self._spans.get(fold, (earliest, latest))
            self._spans[fold] = min(first, earliest), max(last, latest)

    def _finish(self, result: Evaluation) -> None:
        dataset, record = self.dataset, result.record
        if dataset.test:
            result.messages += replace(record.remarks, undecided=0).notes()
        if time := self.plan.time:
            result.periods = [Period.of(time, *span) for _, span in sorted(self._spans.items())]
        if dataset.origins is not None:
            cases, record.mistakes = record.mistakes, []
            record.keep(
                [case._replace(row=int(dataset.origins[case.row - 1]) + 1) for case in cases]
            )


def _of_new_kinds(notes: list[Message], known: list[Message]) -> list[Message]:
    kinds = {note.kind for note in known}
    return [note for note in notes if note.kind not in kinds]
