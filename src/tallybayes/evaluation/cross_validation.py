"""Training on each split, and predicting the rows that it left out."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from tallybayes.decisions import DecisionRule, positive_class
from tallybayes.evaluation.dataset import Dataset
from tallybayes.evaluation.result import Evaluation, Period
from tallybayes.evaluation.scoring import Lot, Outcomes, Scorer, each_lot
from tallybayes.evaluation.splits import UNUSED, Partition, SplitPlan, Splitting
from tallybayes.evaluation.training import Candidate, train_splits
from tallybayes.learning.runners import Runner
from tallybayes.locale.wording import translatable
from tallybayes.model.remarks import Remarks

_LIKELIEST = DecisionRule()
_CURVE_SHARES = (0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


class Predictions(NamedTuple):
    """What the candidates said of a lot of rows, in one repeat."""

    repeat: int
    lot: Lot
    folds: np.ndarray
    # For each candidate, by fold. The rows that are not tested are under `UNUSED`.
    by_fold: list[dict[int, tuple[Outcomes, Remarks]]]

    def of(self, candidate: int) -> Outcomes:
        """In the order of the rows."""
        outcomes = Outcomes.joined(own for own, _ in self.by_fold[candidate].values())
        return outcomes.take(outcomes.positions.argsort())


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
        self.dataset, self.candidates, self.rule = dataset, candidates, rule
        self._sources = [candidate.source(dataset, splitting) for candidate in candidates]
        self.plan = SplitPlan(dataset, splitting)
        self._measures_returning = returning and self.plan.has_groups
        # The stages of a repeat in memory are too short to show, so the progress is by repeats.
        quiet, by_repeats = Runner(runner.jobs), dataset.held and splitting.repeats > 1
        self._of_repeats, self._runner = (runner, quiet) if by_repeats else (quiet, runner)
        # In order of time: the earliest and the latest time that each fold tested.
        self._spans: dict[int, tuple[float, float]] = {}
        self.results = self._blank_results(splitting.repeats)
        self.results[0].most_mistakes = mistakes

    def run(self) -> list[Evaluation]:
        deque(self.predictions(every_row=False), maxlen=0)
        return self.results

    def predictions(self, every_row: bool = True) -> Iterator[Predictions]:
        """The lots in order, repeat after repeat.

        With `every_row`, the rows that a repeat does not test are predicted by its first model.
        """
        rows, repeats = self.dataset.source.rows, self.plan.splitting.repeats
        sized = ((rows, partition) for partition in self.plan)
        partitions = self._of_repeats.reported(sized, translatable("Evaluating"), repeats * rows)
        for repeat, partition in enumerate(partitions):
            for predictions in self._round(partition, self.results, repeat, every_row):
                self._note_test_rows(predictions)
                yield predictions
        for result in self.results:
            if self.dataset.test:
                result.messages += replace(result.remarks, undecided=0).notes()
            if time := self.plan.time:
                result.periods = [Period.of(time, *span) for _, span in sorted(self._spans.items())]
        if self._measures_returning:
            again = self._blank_results(repeats=1)
            deque(self._round(self.plan.returning(), again, 0, every_row=False), maxlen=0)
            for result, returning in zip(self.results, again, strict=True):
                returning.independent_share = 1.0
                result.returning = returning if returning.splits else None

    def _blank_results(self, repeats: int) -> list[Evaluation]:
        dataset, plan, survey = self.dataset, self.plan, self.dataset.survey
        counts = survey.tally.class_counts
        return [
            Evaluation(
                name=candidate.name,
                description=plan.description,
                target=dataset.source.target.name,
                rows=survey.tally.rows,
                classes=dataset.classes,
                positive=positive_class(counts) if len(dataset.classes) == 2 else None,
                rule=self.rule,
                repeats=repeats,
                independent_share=1 if dataset.test else min(survey.related.observations.mean(), 1),
                table_counts=None if dataset.test or plan.time else counts,
                open_splits=plan.splits // plan.splitting.repeats,
                messages=dataset.notes + plan.notes,
            )
            for candidate in self.candidates
        ]

    def _trained(self, partition: Partition, index: int, result: Evaluation) -> dict[int, Scorer]:
        """A candidate's model for each tested fold."""
        candidate, source = self.candidates[index], self._sources[index]
        learned = train_splits(candidate, source, partition, self._runner)
        if not result.training_rows:
            # Every split would say much the same, and the whole table has said some of it.
            said = {note.kind for note in result.messages}
            result.messages += [note for note in learned[-1].notes if note.kind not in said]
        result.training_rows += [model.rows for model, _ in learned]
        result.model = learned[0].model if self.plan.splits == 1 else None
        scorers = (Scorer(model, result.classes, self.rule) for model, _ in learned)
        return dict(zip(partition.tested, scorers, strict=True))

    def _round(
        self, partition: Partition, results: list[Evaluation], repeat: int, every_row: bool
    ) -> Iterator[Predictions]:
        """Train the candidates for the splits of one partition, and count their test rows."""
        dataset, first = self.dataset, partition.tested[0]
        scorers = [self._trained(partition, *numbered) for numbered in enumerate(results)]

        def predict(is_test_table: bool, lot: Lot) -> Predictions:
            rows = lot.rows
            folds = np.where(rows.labels < 0, UNUSED, 1) if is_test_table else partition.folds(rows)
            lot = lot._replace(numbers=dataset.as_opened(lot.numbers))
            wanted = {fold: folds == fold for fold in partition.tested}
            wanted[UNUSED] = (folds < first) & every_row
            wanted = {fold: is_wanted for fold, is_wanted in wanted.items() if is_wanted.any()}
            said = [
                {fold: own[max(fold, first)].predict(rows, wanted[fold]) for fold in wanted}
                for own in scorers
            ]
            return Predictions(repeat, lot, folds, said)

        sources = [dataset.source] if every_row or not dataset.test else []
        width, stage = len(scorers) * len(dataset.classes), translatable("Testing")
        for source in [*sources, *filter(None, [dataset.test])]:
            work = partial(predict, source is dataset.test)
            for _, predictions in each_lot(work, source, self._runner, stage, width):
                for result, own, said in zip(results, scorers, predictions.by_fold, strict=True):
                    for fold in sorted(said.keys() - {UNUSED}):
                        result.test(own[fold], predictions.lot, *said[fold], fold)
                yield predictions
        for result in results:
            result.close_splits()

    def _note_test_rows(self, predictions: Predictions) -> None:
        """Keep the first test row of a single split, and the times that each fold tests."""
        rows, result = predictions.lot.rows, self.results[0]
        for fold, (outcomes, _) in predictions.by_fold[0].items():
            if fold != UNUSED and result.model and not result.first_tested:
                result.first_tested = rows.take(outcomes.positions[:1], copy=True)
            if fold != UNUSED and self.plan.time:
                times = np.append(
                    self.plan.times(rows)[outcomes.positions], self._spans.get(fold, [])
                )
                self._spans[fold] = times.min(), times.max()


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
