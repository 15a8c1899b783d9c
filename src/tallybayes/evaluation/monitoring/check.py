"""Checking a trained model on new rows: is it still accurate, and have the rows changed?"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from tallybayes.checks.related_rows import find_related_rows
from tallybayes.data.inputs import frame_source
from tallybayes.data.labelled import Labelled
from tallybayes.data.source import Rows, Source
from tallybayes.decisions import Costs, decision_rule, positive_class
from tallybayes.errors import Message, Option, TallyError, TallyWarning
from tallybayes.evaluation.candidates import Candidate
from tallybayes.evaluation.dataset import classes_with_test, label_codes, with_coded_labels
from tallybayes.evaluation.held_parts import held_if_small
from tallybayes.evaluation.monitoring.drift import Drift, DriftTest
from tallybayes.evaluation.monitoring.impact import drift_effects
from tallybayes.evaluation.monitoring.result import Check
from tallybayes.evaluation.monitoring.tally import CheckPass, CheckTally
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.scoring import Scorer
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import tally_source
from tallybayes.locale.wording import translatable
from tallybayes.model.model import Model

# Each effect costs a prediction of the sample, so only the largest drifts get one.
_MOST_EFFECTS = 30


def check_model(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    costs: Costs | None = None,
    threshold: Mapping[Any, float] | None = None,
    n_jobs: int | None = None,
) -> Check:
    """Check a model on a table from Python. Its notes are also given as warnings."""
    source = frame_source(X, y, sample_weight, like=model.schema)
    check = check_source(model, source, Runner(n_jobs), y is not None, costs, threshold)
    for note in check.notes:
        warnings.warn(note, TallyWarning, stacklevel=3)
    return check


def check_source(
    model: Model,
    source: Source,
    runner: Runner,
    has_labels: bool,
    costs: Costs | None = None,
    threshold: Mapping[Any, float] | None = None,
) -> Check:
    """Check a model on a table that is read by its rules."""
    classes, notes = model.classes, list(source.notes)
    if has_labels:
        source = replace(held_if_small(source, runner), target=model.schema.target)
        classes, label_notes = _classes(model, source, runner)
        notes += label_notes
    scorer = Scorer(model, classes, decision_rule(classes, costs, threshold=threshold))
    check_pass = CheckPass.of(scorer)
    tally = _tally_rows(check_pass, source, runner)

    test = DriftTest(
        training_rows=model.rows,
        rows=tally.effective_rows,
        independent_share=_independent_share(scorer, tally.sample),
        comparisons=len(check_pass.columns) + 1,
    )
    columns = _column_drifts(check_pass, tally, test)
    predictions = _prediction_drift(check_pass, tally, test, columns)
    # The evaluation has its own note on rows that the prior decided.
    notes += (replace(tally.record.remarks, undecided=0) + tally.unlabelled_remarks).notes()
    notes += _caveats(model, columns, tally)
    return Check(model, tally.rows, _evaluation(scorer, tally, test), columns, predictions, notes)


def _classes(model: Model, source: Source, runner: Runner) -> tuple[list[Any], list[Message]]:
    """The model's classes and any new ones, which take a pass of their own to find."""
    labels = tally_source(source, [], runner, model.classes, summarised=False)
    if labels.rows:
        return classes_with_test(model.classes, labels, source.written)
    return model.classes, [Message("no-labels", "No row has a label, so only drift is checked.")]


def _tally_rows(check_pass: CheckPass, source: Source, runner: Runner) -> CheckTally:
    parts = with_coded_labels(source, check_pass.scorer.classes).parts
    sized = ((tally.rows, tally) for tally in runner.map(check_pass.tally, parts))
    tallies = runner.reported(sized, translatable("Checking"), source.rows)
    if total := next(tallies, None):
        total = reduce(check_pass.add, tallies, total)
    if total is None or not total.weight:
        raise TallyError("no-rows", "there are no rows to check.\nPass at least one row.")
    total.sample.batch = check_pass.scorer.bound(total.sample.batch)
    return total


def _independent_share(scorer: Scorer, sample: Rows) -> float:
    """The independent observations in a row: 1/12 if every customer has 12 snapshots.

    Near copies are told by their shared labels, for which answers are a weak stand-in. So the new
    rows are taken to be no more independent than the training rows were.
    """
    model, batch, labels = scorer.model, sample.batch, label_codes(sample)
    if (labels < 0).any():
        labels = np.where(labels < 0, scorer.probabilities(batch)[0].argmax(1), labels)
    rows = Labelled(batch, labels.astype(np.int32), np.ones(batch.rows), len(scorer.classes))
    related = find_related_rows(rows, [batch.column(name) for name in model.schema.used])
    return min(float(related.observations.mean()), model.training.independence)


def _column_drifts(check_pass: CheckPass, tally: CheckTally, test: DriftTest) -> dict[str, Drift]:
    """The columns that drifted and then the others, each with the largest PSI first."""
    histograms = check_pass.columns
    drifts = [test.of_column(name, histograms[name], tally.columns[name]) for name in histograms]
    drifts.sort(key=lambda drift: (not drift.drifted, -drift.psi))
    drifted = [drift.name for drift in drifts if drift.drifted]
    largest = {name: histograms[name] for name in drifted[:_MOST_EFFECTS]}
    effects = drift_effects(check_pass.scorer, tally.sample, largest) if largest else {}
    return {drift.name: replace(drift, effect=effects.get(drift.name)) for drift in drifts}


def _prediction_drift(
    check_pass: CheckPass, tally: CheckTally, test: DriftTest, columns: dict[str, Drift]
) -> Drift | None:
    """Of the positive class's probability or, with more classes, of the mean probabilities."""
    if not (training := check_pass.predictions):
        return None
    classes = check_pass.scorer.model.classes
    means = test.of_mean_probabilities(classes, training, tally.probabilities)
    if check_pass.positive is None:
        return means
    has_cause = any(drift.drifted for drift in (means, *columns.values()))
    return test.of_scores(training[check_pass.positive], tally.scores, has_cause)


def _evaluation(scorer: Scorer, tally: CheckTally, test: DriftTest) -> Evaluation | None:
    """The figures of the labelled rows, if there are any."""
    model, outcomes = scorer.model, tally.record.tally
    positive = positive_class(model.class_counts) if len(scorer.classes) == 2 else None
    outcomes.close_splits(positive)
    if not outcomes.splits:
        return None
    return Evaluation(
        name=Candidate.of(model.settings).name,
        description=Message("method", "the rows given"),
        target=model.schema.target.name,
        rows=round(outcomes.totals.rows),
        classes=scorer.classes,
        record=tally.record,
        positive=positive,
        rule=scorer.rule,
        independent_share=test.independent_share,
        training_rows=[model.rows],
    )


def _caveats(model: Model, columns: dict[str, Drift], tally: CheckTally) -> list[Message]:
    """Notes on what the comparison missed, or may have mistaken for drift."""
    notes = []
    if unknown := [name for name in model.schema.used if name not in columns]:
        notes.append(
            Message(
                "unknown-spread",
                "The model does not record how {names:list} were spread in training, so their "
                "drift is not checked. That is so for a sparse matrix, and in a model from an "
                "older version.",
                names=unknown,
            )
        )
    lacks_weights = model.class_counts.sum() != model.rows and tally.weight == tally.rows
    if lacks_weights and any(drift.drifted for drift in columns.values()):
        notes.append(
            Message(
                "weights-differ",
                "The training rows had weights and these have none, which alone can look like "
                "drift. Give them the same kind of weights with {option}.",
                option=Option("--weight", "sample_weight"),
            )
        )
    return notes
