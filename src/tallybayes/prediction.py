"""Probabilities, decisions and accuracy for the rows of a table, in threads."""

from collections.abc import Callable
from functools import partial
from operator import add

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.series import SMALL_BATCH_ROWS
from tallybayes.data.source import Rows, Source, part_ranges
from tallybayes.decisions import DecisionRule
from tallybayes.errors import TallyError, translatable
from tallybayes.learning.runners import Runner
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks

# A method of the model that fills rows by classes, such as `Model.probabilities`.
Scoring = Callable[[Model, Batch, np.ndarray], Remarks]

# The most probabilities that one thread works on at a time. Written as text, they take 10 MB.
PROBABILITIES_AT_A_TIME = 500_000


def score_rows(
    model: Model, scoring: Scoring, batch: Batch, jobs: int | None
) -> tuple[np.ndarray, Remarks]:
    """Rows by classes for a bound batch."""
    out = np.empty((batch.rows, len(model.classes)))
    return out, _in_threads(lambda part, rows: scoring(model, part, out[rows]), model, batch, jobs)


def decide_rows(
    model: Model, rule: DecisionRule, batch: Batch, jobs: int | None
) -> tuple[np.ndarray, Remarks]:
    """Each row's decision. Only a few rows' probabilities are held at a time."""
    chosen = np.empty(batch.rows, np.int64)

    def decide(part: Batch, rows: slice) -> Remarks:
        probabilities = np.empty((part.rows, len(model.classes)))
        remarks = model.probabilities(part, probabilities)
        chosen[rows] = rule.decide(probabilities)
        return remarks

    return chosen, _in_threads(decide, model, batch, jobs)


def accuracy(model: Model, source: Source, runner: Runner) -> tuple[float, Remarks]:
    """The weighted share of the labelled rows whose likeliest class is their label."""
    stage = translatable("Predicting")
    by_part = runner.reduce(partial(_right_answers, model), add, source, stage)
    right, labelled, remarks = zip(*by_part, strict=True)
    if not sum(labelled):
        raise TallyError("nothing-to-score", "no row has a label.\nPass at least one that has.")
    return float(sum(right) / sum(labelled)), sum(remarks, Remarks())


def _right_answers(model: Model, rows: Rows) -> list[tuple[float, float, Remarks]]:
    # A label that the model lacks comes after its classes, and so is never the answer.
    rows = rows.with_classes(model.classes, model.schema.target.fold).counted()
    chosen, remarks = decide_rows(model, DecisionRule(), rows.batch, jobs=1)
    return [((rows.weights * (chosen == rows.labels)).sum(), rows.weights.sum(), remarks)]


def _in_threads(
    work: Callable[[Batch, slice], Remarks], model: Model, batch: Batch, jobs: int | None
) -> Remarks:
    step, ranges = PROBABILITIES_AT_A_TIME // len(model.classes), []
    for rows in part_ranges(batch) if batch.rows > SMALL_BATCH_ROWS else ():
        starts = range(rows.start, rows.stop, step)
        ranges += [slice(start, min(start + step, rows.stop)) for start in starts]
    if len(ranges) < 2:
        remarks = work(batch, slice(None))
    else:
        by_range = Runner(jobs).map(lambda rows: work(batch.take(rows), rows), ranges)
        remarks = sum(by_range, Remarks())
    remarks.cells = model.coverage.inspect(batch)
    return remarks
