"""The work behind a report: evaluating a model and its variations, and training it on every row."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np
from msgspec import structs

from tallybayes.data.source import Rows
from tallybayes.decisions import DecisionRule
from tallybayes.errors import Message
from tallybayes.evaluation.cross_validation import Candidate, CrossValidation, learning_curve
from tallybayes.evaluation.dataset import Dataset
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.scoring import Scorer
from tallybayes.evaluation.splits import Splitting
from tallybayes.explain.explanation import Explanation
from tallybayes.explain.query import read_query
from tallybayes.learning.learners import learn
from tallybayes.learning.runners import Runner
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic, Settings
from tallybayes.report.page import Report, WorkedRow

_ALPHAS = (0.0, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
_MISTAKES = 8


def report_on(
    dataset: Dataset,
    splitting: Splitting,
    settings: Settings,
    runner: Runner,
    rule: DecisionRule,
    *,
    steps: Sequence[Candidate] = (),
    title: str = "",
    files: Sequence[Message] = (),
    typed_rows: Sequence[str] = (),
) -> Report:
    """`steps` are other models to list beside this one, and `typed_rows` are rows to work out."""
    ours = Candidate.of(settings)
    model, model_notes = learn(ours.source(dataset, splitting), settings, runner)
    # A slip in a typed row is refused before the long work.
    row_notes = [note for text in typed_rows for note in read_query(model, [text]).notes]

    smoothed, by_size = {}, {}
    if isinstance(settings, Classic):
        for alpha in {*_ALPHAS, settings.alpha}:
            smoothed[alpha] = Candidate.of(structs.replace(settings, alpha=alpha))
        by_size = learning_curve(dataset, splitting, ours, runner, rule)
    # Models that are alike are trained only once.
    distinct: list[Candidate] = []
    for candidate in (ours, *smoothed.values(), *steps):
        if candidate not in distinct:
            distinct.append(candidate)
    results = CrossValidation(dataset, splitting, distinct, runner, rule, _MISTAKES).run()
    result = results[0]

    # Where a split's model and the final one note the same thing, the final one's figures stand.
    restated = {note.kind for note in model_notes}
    notes = [note for note in result.messages if note in dataset.notes or note.kind not in restated]
    scorer, sample = Scorer(model, dataset.classes, result.rule), dataset.survey.sample
    sample = sample.with_classes(dataset.classes, dataset.source.target.fold)
    return Report(
        model=model,
        scorer=scorer,
        sample=replace(sample, batch=scorer.bound(sample.batch)),
        evaluation=result,
        messages=list(dict.fromkeys(notes + model_notes + row_notes)),
        title=title,
        files=files,
        worked_rows=list(_worked_rows(result.model or model, result, sample, typed_rows)),
        steps=[_named(results[distinct.index(step)], step.name) for step in steps],
        by_alpha={alpha: results[distinct.index(own)] for alpha, own in smoothed.items()},
        by_size=by_size,
    )


def _named(result: Evaluation, name: str) -> Evaluation:
    named = copy(result)
    named.name = name
    return named


def _worked_rows(
    model: Model, result: Evaluation, sample: Rows, typed_rows: Sequence[str]
) -> Iterator[WorkedRow]:
    """The rows that the user typed or else, for a classic model, one of the table's."""
    # A rule is for the table's classes, and a split may lack one of those.
    rule = result.rule if result.classes == model.classes else DecisionRule()
    for text in typed_rows:
        # The whole table has this row's values, though a split may not.
        row, unknown, _ = read_query(model, [text], allow_unseen=True)
        caption = Message("worked-row", "The row: {text}", text=text)
        yield WorkedRow(caption, Explanation(model, row, unknown), rule)
    if typed_rows or not isinstance(model.settings, Classic):
        return
    first = result.first_tested or sample.take(np.arange(1))
    caption = Message(
        "worked-row",
        "This is a test row, and its true label is {label:q}."
        if result.first_tested
        else "This is a training row, and its true label is {label:q}.",
        label=result.classes[first.labels[0]],
    )
    batch = Scorer(model, result.classes, result.rule).bound(first.batch)
    yield WorkedRow(caption, Explanation(model, batch), rule)
