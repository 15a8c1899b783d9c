"""The work behind a report: evaluating a model and its variations, and training it on every row."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np
from msgspec import structs

from tallybayes.data.source import Rows
from tallybayes.decisions import DecisionRule
from tallybayes.errors import Message
from tallybayes.evaluation.cross_validation import Candidate, Experiment
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.scoring import Scorer
from tallybayes.explain.explanation import Explanation
from tallybayes.explain.query import read_query
from tallybayes.learning.learners import learn
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic, Settings
from tallybayes.report.page import Report, WorkedRow

_ALPHAS = (0.0, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
_MISTAKES = 8


def report_on(
    experiment: Experiment,
    settings: Settings,
    *,
    steps: Sequence[Candidate] = (),
    title: str = "",
    files: Sequence[Message] = (),
    typed_rows: Sequence[str] = (),
) -> Report:
    """`steps` are other models to list beside this one, and `typed_rows` are rows to work out."""
    ours, dataset = Candidate.of(settings), experiment.dataset
    source = ours.source(dataset, experiment.splitting)
    model, model_notes = learn(source, settings, experiment.runner)
    # A slip in a typed row is refused before the long work.
    row_notes = [note for text in typed_rows for note in read_query(model, [text]).notes]

    result, by_alpha, by_size = experiment.evaluate(ours, _MISTAKES), {}, {}

    def evaluated(candidate: Candidate) -> Evaluation:
        """One that trains as ours does needs only its own name."""
        own = copy(result) if candidate == ours else experiment.evaluate(candidate)
        own.name = candidate.name
        return own

    if isinstance(settings, Classic):
        for alpha in {*_ALPHAS, settings.alpha}:
            by_alpha[alpha] = evaluated(Candidate.of(structs.replace(settings, alpha=alpha)))
        by_size = experiment.learning_curve(ours)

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
        steps=list(map(evaluated, steps)),
        by_alpha=by_alpha,
        by_size=by_size,
    )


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
