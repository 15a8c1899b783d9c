"""Training on each split, and predicting the rows that it left out."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from tallybayes.checks.identifiers import with_left_out_notes
from tallybayes.data.hashing import shuffled_ranks
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, Source
from tallybayes.decisions import DecisionRule, positive_class
from tallybayes.errors import TallyError, tr, translatable
from tallybayes.evaluation.dataset import Dataset
from tallybayes.evaluation.result import Evaluation, Period, model_name
from tallybayes.evaluation.scoring import Lot, Outcomes, Scorer, each_lot
from tallybayes.evaluation.splits import UNUSED, Partition, SplitPlan, Splitting
from tallybayes.learning.classic import Learned, classic_model, classic_notes, classic_terms
from tallybayes.learning.learners import learn
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Counting, Tally
from tallybayes.learning.tuned.telling_words import identifiers_with_words
from tallybayes.model.remarks import Remarks
from tallybayes.model.settings import Classic, Settings, Tuned

# Splits train side by side between these numbers of cells. On fewer, threads only wait for each
# other; on more, two models in training would take too much memory.
_FEWEST_CELLS, _MOST_CELLS = 30_000, 1_500_000
# A smaller training set is drawn by a shuffle of its own, which says nothing of the folds.
_THINNING_SALT = -1
_CURVE_SHARES = (0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


@dataclass(frozen=True)
class Candidate:
    """A model to train on every split. Two are equal if they train alike, whatever their names."""

    # In English; `tr` words it for display.
    name: str = field(compare=False)
    settings: Settings
    # True to read every column as categories, whatever it holds.
    as_categories: bool = False
    # One word, for the name of its column of predictions.
    key: str = field(default="", compare=False)
    # The share of a split's training rows that it learns from.
    training_share: float = 1.0

    @classmethod
    def of(cls, settings: Settings) -> "Candidate":
        return cls(model_name(settings), settings)

    def source(self, dataset: Dataset, splitting: Splitting) -> Source:
        """The table with the columns that this model learns from.

        Identifiers are judged once, on the whole table, as `train` judges them. A split's own
        verdict could differ, and then the model measured would not be the model saved. Only one
        that the tuned model may read as text is left for each split to judge.
        """
        source = dataset.source
        worded = identifiers_with_words(dataset.survey) if isinstance(self.settings, Tuned) else []
        # A column that is given a kind is never an identifier.
        left_out = set() if self.as_categories else dataset.survey.left_out.keys() - worded
        columns = [column for column in source.columns if column.name not in left_out]
        if splitting.time and (time := dataset.column(splitting.time)).name not in source.kinds:
            columns = [column for column in columns if column.name != time.name]
        if not columns:
            raise TallyError(
                "no-column-left",
                "there is no column to learn from besides {target:q}, identifiers and what splits "
                "the rows.\nGive a column a kind to keep it.",
                target=source.target.name,
            )
        # An empty kind chooses nothing, but spares the column from being judged again.
        kinds = {column.name: source.kinds.get(column.name, "") for column in columns}
        kinds = {name: kind for name, kind in kinds.items() if name not in worded}
        if self.as_categories and columns[0].type != "counts":
            fold = source.target.fold
            columns = [structs.replace(column, type="category", fold=fold) for column in columns]
            kinds = dict.fromkeys(kinds, "categorical")
        return replace(source, columns=columns, kinds=kinds)


def comparison(settings: Settings) -> list[Candidate]:
    """The four steps from counting values to the tuned model. Each learner gets its settings."""
    classic = settings if isinstance(settings, Classic) else Classic()
    tuned = settings if isinstance(settings, Tuned) else Tuned()
    laplace = Classic(prior=classic.prior, unseen="count")
    unsmoothed = structs.replace(laplace, alpha=0.0)
    return [
        Candidate(translatable("categories, maximum likelihood"), unsmoothed, True, "unsmoothed"),
        Candidate(translatable("categories, Laplace smoothing"), laplace, True, "laplace"),
        Candidate(translatable("numbers as Gaussians"), classic, key="gaussian"),
        Candidate(translatable("tuned"), tuned, key="tuned"),
    ]


class Predictions(NamedTuple):
    """What a candidate said of a lot of rows, in one repeat."""

    repeat: int
    lot: Lot
    folds: np.ndarray
    # The rows that are not tested are under `UNUSED`.
    by_fold: dict[int, tuple[Outcomes, Remarks]]

    def in_order(self) -> Outcomes:
        outcomes = Outcomes.joined(own for own, _ in self.by_fold.values())
        return outcomes.take(outcomes.positions.argsort())


@dataclass
class Experiment:
    """The splits of one table, on which any candidate can be trained and tested."""

    dataset: Dataset
    splitting: Splitting
    runner: Runner
    # It turns probabilities into answers.
    rule: DecisionRule

    def __post_init__(self) -> None:
        self.plan = SplitPlan(self.dataset, self.splitting)

    def evaluate(self, candidate: Candidate, mistakes: int = 0) -> Evaluation:
        """The result keeps so many of the surest `mistakes`."""
        result = replace(self.blank_result(candidate), most_mistakes=mistakes)
        deque(self.predictions(candidate, result), maxlen=0)
        return result

    def learning_curve(self, candidate: Candidate) -> dict[int, Evaluation]:
        """Evaluations by their mean number of training rows, rising.

        All are tested on the same rows. Each learns from a larger share of a split's training rows,
        and the last from all of them. Sizes with fewer rows than there are classes are left out.
        """
        results = (self.evaluate(replace(candidate, training_share=own)) for own in _CURVE_SHARES)
        by_size = {round(fmean(result.training_rows)): result for result in results}
        fewest = min(len(self.dataset.classes), max(by_size))
        return {size: result for size, result in by_size.items() if size >= fewest}

    def blank_result(self, candidate: Candidate) -> Evaluation:
        dataset, plan, survey = self.dataset, self.plan, self.dataset.survey
        counts = survey.tally.class_counts
        return Evaluation(
            name=candidate.name,
            description=plan.description,
            target=dataset.source.target.name,
            rows=survey.tally.rows,
            classes=dataset.classes,
            positive=positive_class(counts) if len(dataset.classes) == 2 else None,
            rule=self.rule,
            repeats=self.splitting.repeats,
            independent_share=1 if dataset.test else min(survey.related.observations.mean(), 1),
            table_counts=None if dataset.test or plan.time else counts,
            open_splits=len(plan.tested),
            messages=list(plan.notes),
        )

    def predictions(
        self, candidate: Candidate, result: Evaluation, every_row: bool = False
    ) -> Iterator[Predictions]:
        """The lots in order, repeat after repeat. Once they end, a blank `result` is whole.

        With `every_row`, the rows that a repeat does not test are predicted by its first model.
        """
        plan, source, repeats = self.plan, self.plan.dataset.source, self.splitting.repeats
        # The stages of a repeat in memory are too short to show, so the progress is by repeats.
        quiet, by_repeats = Runner(self.runner.jobs), source.is_held and repeats > 1
        outer, inner = (self.runner, quiet) if by_repeats else (quiet, self.runner)
        sized = ((source.rows, partition) for partition in plan)
        partitions = outer.reported(sized, translatable("Evaluating"), repeats * source.rows)
        for repeat, partition in enumerate(partitions):
            yield from self._round(candidate, partition, result, inner, repeat, every_row)
        result.close()
        if plan.dataset.test:
            result.messages += result.remarks.notes()
        if plan.has_groups and candidate.training_share == 1:
            again = replace(self.blank_result(candidate), repeats=1, independent_share=1)
            deque(self._round(candidate, plan.returning(), again, inner), maxlen=0)
            if again.splits:
                again.close()
                result.returning = again

    def _round(
        self,
        candidate: Candidate,
        partition: Partition,
        result: Evaluation,
        runner: Runner,
        repeat: int = 0,
        every_row: bool = False,
    ) -> Iterator[Predictions]:
        """Train a model for each tested fold of one partition, and count its test rows."""
        plan, dataset, first = self.plan, self.plan.dataset, partition.tested[0]
        learned = _train(candidate, candidate.source(dataset, self.splitting), partition, runner)
        if not result.training_rows:
            # Every split would say much the same, and the whole table has said some of it.
            texts = [own.name for own in learned[-1].model.schema.columns if own.type == "text"]
            if (left_out := dataset.survey.left_out).keys() & texts:
                left_out = {name: why for name, why in left_out.items() if name not in texts}
                others = [note for note in result.messages if note.kind != "identifier"]
                result.messages = with_left_out_notes(others, left_out)
            said = {note.kind for note in result.messages}
            result.messages += [note for note in learned[-1].notes if note.kind not in said]
        result.training_rows += [model.rows for model, _ in learned]
        result.model = learned[0].model if plan.splits == 1 else None
        scorers = [Scorer(model, result.classes, self.rule) for model, _ in learned]

        def predict(is_test_table: bool, lot: Lot) -> Predictions:
            rows = lot.rows
            folds = np.where(rows.labels < 0, UNUSED, 1) if is_test_table else partition.folds(rows)
            wanted = {fold: folds == fold for fold in partition.tested}
            wanted[UNUSED] = (folds < first) & every_row
            by_fold = {
                fold: scorers[max(fold - first, 0)].predict(rows, is_wanted)
                for fold, is_wanted in wanted.items()
                if is_wanted.any()
            }
            numbers = lot.numbers if dataset.origins is None else dataset.origins[lot.numbers]
            return Predictions(repeat, Lot(rows, numbers), folds, by_fold)

        # In order of time: the earliest and the latest time that each fold tested.
        spans: dict[int, Any] = {}
        sources = [dataset.source] if every_row or not dataset.test else []
        for source in filter(None, [*sources, dataset.test]):
            work, stage = partial(predict, source is dataset.test), translatable("Testing")
            for predictions in each_lot(work, source, runner, stage, len(dataset.classes)):
                _, lot, folds, by_fold = predictions
                for fold in sorted(by_fold.keys() - {UNUSED}):
                    result.test(scorers[fold - first], lot, *by_fold[fold], fold)
                    if plan.time:
                        times = np.append(plan.times(lot.rows)[folds == fold], spans.get(fold, []))
                        spans[fold] = times.min(), times.max()
                yield predictions
        result.close_splits()
        result.periods = [_period(plan.time, spans[fold]) for fold in sorted(spans) if plan.time]


def _period(column: Column, span: tuple[float, float]) -> Period:
    """From the numbers of a column, which for dates are days since 1970."""
    if column.type != "date":
        return Period(*(f"{number:.15g}" for number in span))
    moments = (np.datetime64(round(days * 86_400), "s").item() for days in span)
    return Period(*(str(moment).removesuffix(" 00:00:00") for moment in moments))


def _train(
    candidate: Candidate, source: Source, partition: Partition, runner: Runner
) -> list[Learned]:
    """A model for each tested fold, in order."""
    settings, share, tested = candidate.settings, candidate.training_share, partition.tested
    if isinstance(settings, Classic) and share == 1 and len(tested) > 1:
        return _merged_from_folds(source, settings, partition, runner)

    def train(fold: int, runner: Runner) -> Learned:
        is_training = partition.trains(fold, np.arange(len(partition.shares)))
        expected = partition.shares[is_training].sum()
        rows = source.where(lambda rows: partition.trains(fold, partition.folds(rows)), expected)
        return learn(_thinned(rows, share, is_exact=source.is_held), settings, runner)

    cells = source.rows * len(source.columns)
    if source.is_held and cells <= _MOST_CELLS and len(tested) > 1:
        side_by_side = Runner(runner.jobs if cells > _FEWEST_CELLS else 1)
        models = side_by_side.map(lambda fold: (source.rows, train(fold, Runner(1))), tested)
        return list(runner.reported(models, translatable("Training"), len(tested) * source.rows))

    def numbered(fold: int, stage: str, done: int, total: int) -> None:
        facts = {"number": tested.index(fold) + 1, "models": len(tested), "stage": tr(stage)}
        if runner.progress:
            runner.progress(tr("Model {number} of {models}: {stage}", **facts), done, total)

    return [train(fold, Runner(runner.jobs, partial(numbered, fold))) for fold in tested]


def _thinned(source: Source, share: float, is_exact: bool) -> Source:
    """A random share of the rows. Unless it is exact, chance could leave a small table none."""
    if (cut := share) == 1:
        return source
    if is_exact:
        ids = np.concatenate([part.read().ids for part in source.parts])
        cut = float(np.quantile(shuffled_ranks(ids, _THINNING_SALT), share))
    return source.where(lambda rows: shuffled_ranks(rows.ids, _THINNING_SALT) <= cut, share)


def _merged_from_folds(
    source: Source, settings: Classic, partition: Partition, runner: Runner
) -> list[Learned]:
    """Classic models from one pass: a split's tally is the sum of those of its training folds."""
    counting = Counting(source.target, classic_terms(source, settings, runner))

    def tally_folds(rows: Rows) -> list[Tally]:
        folds, count = partition.folds(rows), len(partition.shares)
        return [counting.tally(rows.take(np.flatnonzero(folds == k))) for k in range(count)]

    def merge(first: list[Tally], second: list[Tally]) -> list[Tally]:
        return list(map(Tally.merged, first, second))

    by_fold = runner.reduce(tally_folds, merge, source, translatable("Counting"))
    # Running sums from both ends give every split's tally in a few merges for each fold.
    up_to = list(accumulate(by_fold[:-1], Tally.merged))
    if partition.forward:
        tallies = up_to
    else:
        onward = list(accumulate(by_fold[:0:-1], Tally.merged))[::-1]
        tallies = [onward[0], *map(Tally.merged, up_to[:-1], onward[1:]), up_to[-1]]
        tallies = tallies[partition.tested[0] :]
    # The notes are those of all the folds together, which are what `train` would say.
    whole, notes = classic_model(up_to[-1].merged(by_fold[-1]), source, settings)
    notes += classic_notes(whole, source, runner)
    return [Learned(classic_model(tally, source, settings).model, notes) for tally in tallies]
