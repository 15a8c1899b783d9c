"""Training on each split, and predicting the rows that it left out."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np

from tallybayes.data.source import Part, Rows, Source
from tallybayes.decisions import DecisionRule, chosen_probabilities, positive_class
from tallybayes.errors import Message
from tallybayes.evaluation.dataset import Dataset
from tallybayes.evaluation.figures import Figures
from tallybayes.evaluation.result import Evaluation, Period
from tallybayes.evaluation.scoring import Outcomes, OutcomeTally, Scorer
from tallybayes.evaluation.splits import UNUSED, Partition, SplitPlan, Splitting, times
from tallybayes.evaluation.training import Candidate, train_splits
from tallybayes.learning.classic import Learned
from tallybayes.learning.runners import Runner
from tallybayes.locale.wording import translatable

# With more classes, a row's predictions hold the probability of its true label alone.
MOST_CLASSES_LISTED = 10
_LIKELIEST = DecisionRule()
_CURVE_SHARES = (0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


@dataclass
class Predictions:
    """What the candidates said of each row of one part, in one repeat."""

    labels: np.ndarray
    folds: np.ndarray
    # Candidates by rows.
    chosen: np.ndarray
    # The first candidate's probability of the class that it chose.
    confidence: np.ndarray
    # Its probability of every class or, if there are many, of the true one.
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
        probabilities = outcomes.probabilities
        self.confidence[positions] = chosen_probabilities(probabilities, outcomes.chosen)
        if probabilities.shape[1] > MOST_CLASSES_LISTED:
            probabilities = np.where(outcomes.labels < 0, np.nan, outcomes.of_truth)[:, None]
        self.probabilities[positions] = probabilities


@dataclass
class _TestedPart:
    predictions: Predictions
    # One for each candidate.
    tallies: list[OutcomeTally]
    # If the folds follow time: the earliest and latest time in each fold that has rows here.
    spans: dict[int, tuple[float, float]]


class CrossValidation:
    """Candidates on the same splits. `results` are whole once `run` or `predictions` has ended.

    `rule` turns probabilities into answers, and the first candidate keeps so many `mistakes`.
    Where rows are held out together, `returning` also measures the subjects that come back.
    """

    def __init__(
        self,
        dataset: Dataset,
        splitting: Splitting,
        candidates: Sequence[Candidate],
        runner: Runner,
        rule: DecisionRule = _LIKELIEST,
        mistakes: int = 0,
        returning: bool = True,
    ) -> None:
        if not (dataset.test or splitting.group or splitting.time):
            dataset = dataset.case_by_case()
        self.dataset, self.candidates, self.runner = dataset, candidates, runner
        self._sources = [candidate.source(dataset, splitting) for candidate in candidates]
        self.plan = SplitPlan(dataset, splitting)
        self.rule, self._mistakes = rule, mistakes
        self._measures_returning = returning and self.plan.has_groups
        self._spans: dict[int, tuple[float, float]] = {}
        self.results = list(map(self._blank_result, candidates, self._blank_tallies()))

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
        tallies = [result.tally for result in self.results]
        for repeat, partition in enumerate(self.plan):
            learned = self._train(partition)
            for result, models in zip(self.results, learned, strict=True):
                self._note_training(result, partition, models)
            for source in sources:
                for predictions in self._test(source, partition, learned, tallies, every_row):
                    yield replace(predictions, repeat=repeat)
            for result in self.results:
                result.tally.close_splits(result.positive)
            if self._counts_repeats and (progress := self.runner.progress):
                rows = dataset.source.rows
                progress(translatable("Evaluating"), (repeat + 1) * rows, repeats * rows)
        for result in self.results:
            self._finish(result)
        if self._measures_returning:
            self._measure_returning()

    @property
    def _counts_repeats(self) -> bool:
        """True if the progress bar moves once for each repeat, since its stages are too short."""
        return self.dataset.held and self.plan.splitting.repeats > 1

    def _blank_tallies(self) -> list[OutcomeTally]:
        classes, splits = len(self.dataset.classes), self.plan.splits_per_repeat
        tallies = [OutcomeTally(classes, self.rule, splits) for _ in self.candidates]
        tallies[0].most_mistakes = self._mistakes
        return tallies

    def _blank_result(self, candidate: Candidate, tally: OutcomeTally) -> Evaluation:
        dataset, survey = self.dataset, self.dataset.survey
        is_two_classes = len(dataset.classes) == len(survey.tally.classes) == 2
        return Evaluation(
            name=candidate.name,
            description=self.plan.description,
            target=dataset.source.target.name,
            rows=survey.tally.rows,
            classes=dataset.classes,
            tally=tally,
            positive=positive_class(survey.tally.class_counts) if is_two_classes else None,
            rule=self.rule,
            repeats=self.plan.splitting.repeats,
            independent_share=1.0 if dataset.test else min(survey.related.observations.mean(), 1),
            messages=dataset.notes + self.plan.notes,
        )

    def _train(self, partition: Partition) -> list[list[Learned]]:
        """For each candidate, the model of each tested fold."""
        runner = Runner(self.runner.jobs) if self._counts_repeats else self.runner
        pairs = zip(self.candidates, self._sources, strict=True)
        return [train_splits(candidate, source, partition, runner) for candidate, source in pairs]

    def _note_training(
        self, result: Evaluation, partition: Partition, learned: list[Learned]
    ) -> None:
        if not result.training_rows:
            # Every split would say much the same, and the whole table has said some of it.
            result.messages += _of_new_kinds(learned[-1].notes, result.messages)
        result.training_rows += [model.rows for model, _ in learned]
        if self.plan.splits == 1:
            result.model, result.first_tested = learned[0].model, self._first_tested(partition)

    def _first_tested(self, partition: Partition) -> Rows | None:
        test = self.dataset.test
        for part in (test or self.dataset.source).parts:
            rows = part.read()
            if len(
                tested := np.flatnonzero(rows.labels >= 0 if test else partition.folds(rows) > 0)
            ):
                return rows.take(tested[:1])
        return None

    def _test(
        self,
        source: Source,
        partition: Partition,
        learned: list[list[Learned]],
        tallies: list[OutcomeTally],
        every_row: bool,
    ) -> Iterator[Predictions]:
        """Predict each part, and add its outcomes to the candidates' tallies."""
        dataset = self.dataset
        is_random = not (dataset.test or self.plan.time)
        table_counts = dataset.survey.tally.class_counts if is_random else None
        scorers = [
            {
                fold: Scorer(model, dataset.classes, self.rule, table_counts)
                for fold, (model, _) in zip(partition.tested, models, strict=True)
            }
            for models in learned
        ]
        work = partial(self._test_part, partition, scorers, source is dataset.test, every_row)
        tested_parts = self.runner.map(work, source.parts)
        if not self.dataset.held:
            sized = ((len(tested.predictions.labels), tested) for tested in tested_parts)
            tested_parts = self.runner.reported(sized, translatable("Testing"), source.rows)
        start = 0
        for tested in tested_parts:
            for tally, of_part in zip(tallies, tested.tallies, strict=True):
                tally.add(of_part, start)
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
        rows, tallies = part.read(), self._blank_tallies()
        labels = rows.labels
        folds = np.where(labels < 0, UNUSED, 1) if is_test_table else partition.folds(rows)
        predictions = Predictions.blank(labels, folds, len(scorers), len(self.dataset.classes))
        for candidate, by_fold in enumerate(scorers):
            for fold, scorer in by_fold.items():
                for positions in scorer.slices(np.flatnonzero(folds == fold)):
                    outcomes = scorer.test(rows, positions, fold, tallies[candidate])
                    if every_row:
                        predictions.fill(candidate, positions, outcomes)
            if every_row:
                first_fold = partition.tested[0]
                scorer = by_fold[first_fold]
                for positions in scorer.slices(np.flatnonzero(folds < first_fold)):
                    predictions.fill(candidate, positions, scorer.predict(rows, positions)[0])
        return _TestedPart(predictions, tallies, self._time_spans(rows, folds))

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
        dataset, tally = self.dataset, result.tally
        if dataset.test:
            result.messages += replace(tally.remarks, undecided=0).notes()
        if time := self.plan.time:
            result.periods = [Period.of(time, *span) for _, span in sorted(self._spans.items())]
        if dataset.origins is not None:
            cases, tally.mistakes = tally.mistakes, []
            tally.keep(
                [case._replace(row=int(dataset.origins[case.row - 1]) + 1) for case in cases]
            )

    def _measure_returning(self) -> None:
        partition, tallies = self.plan.returning(), self._blank_tallies()
        learned = self._train(partition)
        deque(self._test(self.dataset.source, partition, learned, tallies, False), maxlen=0)
        for result, tally in zip(self.results, tallies, strict=True):
            tally.close_splits(result.positive)
            if tally.splits:
                result.returning = Figures(
                    classes=result.classes, tally=tally, positive=result.positive, rule=self.rule
                )


def learning_curve(
    dataset: Dataset, splitting: Splitting, candidate: Candidate, runner: Runner, rule: DecisionRule
) -> dict[int, Evaluation]:
    """Evaluations by their mean number of training rows, rising.

    All are tested on the same rows. Each learns from a larger share of a split's training rows,
    and the last from all of them. Sizes with fewer rows than there are classes are left out.
    """
    candidates = [replace(candidate, training_share=share) for share in _CURVE_SHARES]
    results = CrossValidation(dataset, splitting, candidates, runner, rule, returning=False).run()
    by_size = {round(fmean(result.training_rows)): result for result in results}
    fewest = min(len(dataset.classes), max(by_size))
    return {size: result for size, result in by_size.items() if size >= fewest}


def _of_new_kinds(notes: list[Message], known: list[Message]) -> list[Message]:
    kinds = {note.kind for note in known}
    return [note for note in notes if note.kind not in kinds]
