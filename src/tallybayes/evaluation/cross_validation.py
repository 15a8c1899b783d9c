"""Training on each split, and predicting the rows that it left out."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch, Binding
from tallybayes.data.source import Part, Rows
from tallybayes.evaluation.candidates import Candidate
from tallybayes.evaluation.counts import one_by_one
from tallybayes.evaluation.metrics import Scores, totals
from tallybayes.evaluation.result import Evaluation, Mistake
from tallybayes.evaluation.splits import UNUSED, Plan, Round, Splitting
from tallybayes.evaluation.table import Table
from tallybayes.learning.classic import Learned
from tallybayes.learning.learners import learn
from tallybayes.learning.runners import Runner
from tallybayes.model.explanation import explain
from tallybayes.model.model import Model, Remarks
from tallybayes.prediction import class_costs, decide

# Rows are scored this many rows x classes at a time.
_SCORED_ENTRIES = 500_000
# Splits train side by side between these numbers of cells. On fewer, threads only wait for each
# other; on more, two models in training would take too much memory.
_FEWEST_CELLS, _MOST_CELLS = 30_000, 1_500_000
_REASONS = 3


@dataclass
class Predicted:
    """One part's rows in one round."""

    repeat: int
    # The rows of its table that come before it.
    start: int
    labels: np.ndarray
    blocks: np.ndarray
    # Candidates by rows: the predicted class, and its probability.
    chosen: np.ndarray
    confidence: np.ndarray


class _Fitted(NamedTuple):
    candidate: int
    block: int
    # Counted over all the rounds.
    split: int
    model: Model
    # Where each of the model's classes stands among the table's.
    places: list[int]


class Trial:
    """Candidates on the same splits. `results` are whole once `run` or `predictions` has ended.

    The first candidate also keeps its most confident `mistakes`.
    """

    def __init__(
        self,
        table: Table,
        splitting: Splitting,
        candidates: Sequence[Candidate],
        runner: Runner,
        costs: Mapping[Any, float] | None = None,
        mistakes: int = 0,
    ) -> None:
        if not (table.test or splitting.aside):
            table = one_by_one(table)
        self.table, self.candidates, self.runner = table, candidates, runner
        self._sources = [candidate.source(table, splitting) for candidate in candidates]
        self.plan = Plan(table, splitting)
        self._costs, self._mistakes = class_costs(table.classes, costs), mistakes
        self.results = self._blank_results()
        for result in self.results:
            result.notes, result.repeats = table.notes + self.plan.notes, splitting.repeats

    def run(self) -> list[Evaluation]:
        deque(self.predictions(every_row=False), 0)
        return self.results

    def predictions(self, every_row: bool = True) -> Iterator[Predicted]:
        """The parts in order, round after round.

        With `every_row`, the rows that a round does not test are predicted by its first model.
        """
        table = self.table
        for repeat, splits in enumerate(self.plan):
            models = self._train(repeat, splits)
            for source in filter(None, (table.source, table.test)):
                if source is table.source and table.test and not every_row:
                    continue
                work = partial(self._test, splits, models, source is table.test, every_row)
                outcomes = self.runner.map(work, source.parts)
                if not table.held:
                    outcomes = self.runner.reported(
                        ((len(it[0].labels), it) for it in outcomes), "Testing", source.rows
                    )
                start = 0
                for predicted, results in outcomes:
                    for total, result in zip(self.results, results, strict=True):
                        self._add(total, result, start)
                    yield replace(predicted, repeat=repeat, start=start)
                    start += len(predicted.labels)
        if table.test:
            for result in self.results:
                result.notes += Remarks(result.remarks.unseen).notes()

    def _blank_results(self) -> list[Evaluation]:
        classes, has_costs = self.table.classes, self._costs is not None
        return [
            Evaluation(
                it.name, self.plan.description, classes, Scores.empty(len(classes)), has_costs
            )
            for it in self.candidates
        ]

    def _train(self, repeat: int, splits: Round) -> list[_Fitted]:
        """A small table trains its splits side by side, and a large one each on all threads."""
        source, progress = self.table.source, self.runner.progress
        tasks = [(at, block) for block in splits.tested for at in range(len(self.candidates))]
        first, every = repeat * len(tasks), self.plan.splitting.repeats * len(tasks)
        cells = source.rows * len(source.columns)
        is_small = self.table.held and cells <= _MOST_CELLS and len(tasks) > 1

        def train(number: int) -> Learned:
            at, block = tasks[number]
            keep = partial(splits.training_rows, block)
            rows = self._sources[at].where(keep, splits.training_share(block))
            runner = Runner(1 if is_small else self.runner.jobs)
            if progress and not self.table.held:
                title = f"Model {first + number + 1:,} of {every:,}"
                runner.progress = lambda stage, *done: progress(f"{title}: {stage.lower()}", *done)
            return learn(rows, self.candidates[at].settings, runner)

        is_threaded = is_small and cells > _FEWEST_CELLS
        trained = Runner(self.runner.jobs if is_threaded else 1).map(train, range(len(tasks)))
        place = {label: at for at, label in enumerate(self.table.classes)}
        fitted = []
        for number, (model, notes) in enumerate(trained):
            at, block = tasks[number]
            split = repeat * len(splits.shares) + block
            fitted.append(_Fitted(at, block, split, model, [place[it] for it in model.classes]))
            # Every split would say much the same.
            if repeat == 0 and block == splits.tested[-1]:
                self.results[at].notes = list(dict.fromkeys(self.results[at].notes + notes))
            if progress and self.table.held:
                progress("Evaluating", (first + number + 1) * source.rows, every * source.rows)
        return fitted

    def _test(
        self, splits: Round, models: list[_Fitted], is_test: bool, every_row: bool, part: Part
    ) -> tuple[Predicted, list[Evaluation]]:
        rows = part.read()
        assert rows.labels is not None
        labels, shape = rows.labels.codes, (len(self.candidates), rows.batch.rows)
        blocks = np.where(labels < 0, UNUSED, 1) if is_test else splits.blocks(rows)
        predicted = Predicted(0, 0, labels, blocks, np.zeros(shape, np.int32), np.zeros(shape))
        results, step = self._blank_results(), _SCORED_ENTRIES // len(self.table.classes)
        for fitted in models:
            tested = np.flatnonzero(blocks == fitted.block)
            for start in range(0, len(tested), step):
                some = tested[start : start + step]
                self._count(fitted, rows, some, predicted, results[fitted.candidate])
            if every_row and fitted.block == splits.tested[0]:
                others = np.flatnonzero(blocks < fitted.block)
                for start in range(0, len(others), step):
                    self._predict(fitted, rows, others[start : start + step], predicted)
        return predicted, results

    def _predict(
        self, fitted: _Fitted, rows: Rows, some: np.ndarray, predicted: Predicted
    ) -> tuple[np.ndarray, Remarks]:
        model = fitted.model
        known = np.empty((len(some), len(model.classes)))
        remarks = model.probabilities(_for_model(rows, some, model), known)
        probabilities = np.zeros((len(some), len(self.table.classes)))
        probabilities[:, fitted.places] = known
        chosen = decide(known, None if self._costs is None else self._costs[fitted.places])
        predicted.chosen[fitted.candidate, some] = np.take(fitted.places, chosen)
        predicted.confidence[fitted.candidate, some] = known[np.arange(len(some)), chosen]
        return probabilities, remarks

    def _count(
        self,
        fitted: _Fitted,
        rows: Rows,
        some: np.ndarray,
        predicted: Predicted,
        result: Evaluation,
    ) -> None:
        probabilities, remarks = self._predict(fitted, rows, some, predicted)
        labels, chosen = predicted.labels[some], predicted.chosen[fitted.candidate, some]
        weights = np.ones(len(some)) if rows.weights is None else rows.weights[some]
        training = np.zeros(len(self.table.classes))
        training[fitted.places] = fitted.model.class_counts
        costs = np.ones(len(training)) if self._costs is None else self._costs
        outcome = labels, weights, probabilities, chosen
        result.scores.count(fitted.split, totals(*outcome, training, costs), *outcome)
        result.remarks += remarks
        result.untrained |= set(labels[training[labels] == 0].tolist())
        if self._mistakes and fitted.candidate == 0:
            result.mistakes += self._worst(fitted, rows, some, labels, probabilities, chosen)

    def _worst(
        self,
        fitted: _Fitted,
        rows: Rows,
        some: np.ndarray,
        labels: np.ndarray,
        probabilities: np.ndarray,
        chosen: np.ndarray,
    ) -> list[Mistake]:
        """The most confident mistakes among some rows, explained by the model that made them."""
        wrong, classes = np.flatnonzero(labels != chosen), self.table.classes
        claimed, deserved = (probabilities[wrong, it[wrong]] for it in (chosen, labels))
        margins = np.log(claimed + 1e-300) - np.log(deserved + 1e-300)
        worst = np.lexsort((-margins, -claimed))[: self._mistakes]
        if not len(worst):
            return []
        at = wrong[worst]
        batch = _for_model(rows, some[at], fitted.model)
        prose = [column.name for column in fitted.model.schema.columns if column.type == "text"]
        texts = batch.texts(prose[0]) if prose else [""] * len(at)
        explanation = explain(fitted.model, batch)
        reasons = explanation.reasons(_REASONS, np.searchsorted(fitted.places, chosen[at]))
        places = self.table.as_opened(some[at]).tolist()
        found = zip(places, labels[at], chosen[at], worst, reasons, texts, strict=True)
        return [
            Mistake(row + 1, classes[label], classes[guess], claimed[nth], margins[nth], *why)
            for row, label, guess, nth, *why in found
        ]

    def _add(self, total: Evaluation, part: Evaluation, start: int) -> None:
        total.scores.add(part.scores)
        total.remarks += part.remarks
        total.untrained |= part.untrained
        mistakes = total.mistakes + [it._replace(row=it.row + start) for it in part.mistakes]
        # Repeats may get a row wrong many times, and it is shown once.
        by_row: dict[int, Mistake] = {}
        for mistake in sorted(mistakes, key=lambda it: (-it.probability, -it.margin)):
            by_row.setdefault(mistake.row, mistake)
        total.mistakes = list(by_row.values())[: self._mistakes]


def _for_model(rows: Rows, some: np.ndarray, model: Model) -> Batch:
    """Some rows, with their columns read as the model reads them."""
    positions = [rows.batch.binding.positions[column.name] for column in model.schema.columns]
    return rows.batch.take(some).bound(Binding(model.schema.columns, positions))
