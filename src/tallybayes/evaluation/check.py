"""Checking a trained model on new rows: is it still good, and have the rows changed?"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tallybayes.data.source import Source
from tallybayes.decisions import Costs, decision_rule, positive_class
from tallybayes.errors import Message, Option, TallyError
from tallybayes.evaluation.check_result import Check
from tallybayes.evaluation.comparison import Comparison, Rival, Segments
from tallybayes.evaluation.dataset import classes_with_test, held_if_small
from tallybayes.evaluation.drift import Drifts
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.scoring import Lot, Scorer, each_lot
from tallybayes.evaluation.training import Candidate
from tallybayes.evaluation.verdicts import drift_verdicts, label_verdicts, unchecked_columns
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import tally_source
from tallybayes.locale.wording import translatable
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks
from tallybayes.prediction import accuracy as accuracy  # FORWARD

_DOUBTED_LABELS = 10


@dataclass(frozen=True)
class Questions:
    """What the user asked of a check, besides the model and the rows."""

    costs: Costs | None = None
    threshold: Mapping[Any, float] | None = None
    against: Rival | None = None
    by: Segments | None = None


def check_source(
    model: Model, source: Source, runner: Runner, has_labels: bool, questions: Questions
) -> Check:
    """Check a model on a table that is read by its rules."""
    classes, notes = model.classes, list(source.notes)
    source = replace(source, target=model.schema.target)
    if has_labels:
        # Labels that the model lacks take a pass of their own to find.
        source = held_if_small(source, runner)
        if (labels := tally_source(source, [], runner, classes)).rows:
            classes, label_notes = classes_with_test(classes, labels, source.written)
            notes += label_notes
        else:
            notes.append(Message("no-labels", "No row has a label, so only drift is checked."))
    source = source.with_classes(classes)
    rule = decision_rule(classes, questions.costs, threshold=questions.threshold)
    scorer, by = Scorer(model, classes, rule), questions.by
    rival = questions.against and questions.against.oriented(scorer, source)

    drifts, remarks = Drifts(scorer, source.rows), Remarks()
    against = rival and Comparison(rival.name, rule.decisions(classes), source.rows)
    evaluation = Evaluation(
        name=Candidate.of(model.settings).name,
        description=Message("method", "the rows given"),
        target=model.schema.target.name,
        rows=0,
        classes=classes,
        positive=positive_class(model.class_counts) if len(classes) == 2 else None,
        rule=scorer.rule,
        training_rows=[model.rows],
        model=model,
        most_mistakes=_DOUBTED_LABELS,
    )

    def predict(lot: Lot) -> tuple[Any, ...]:
        rows, is_labelled = lot.rows, lot.rows.labels >= 0
        cells = drifts.cells_of(rows)
        kinds = is_labelled, ~is_labelled & (rows.weights > 0)
        ours = [scorer.predict(rows, is_of_kind) for is_of_kind in kinds if is_of_kind.any()]
        return cells, ours, rival and rival.probabilities(scorer, lot.beside[0])

    readers = rival and rival.read, by and by.read
    lots = each_lot(predict, source, runner, translatable("Checking"), len(classes), readers)
    for lot, (cells, ours, theirs) in lots:
        drifts.count_columns(lot.rows, cells)
        for outcomes, met in ours:
            drifts.count_predictions(outcomes)
            if outcomes.labels[0] >= 0:
                evaluation.test(scorer, lot, outcomes, met)
            else:
                remarks += met
            if against:
                against.count(lot, outcomes, theirs[outcomes.positions], scorer)
            if by:
                by.count(outcomes, lot.beside[1], scorer, evaluation.positive)
    if not drifts.weight:
        raise TallyError("no-rows", "there are no rows to check.\nPass at least one row.")

    drifts.close()
    share = evaluation.independent_share = drifts.subjects.independent_share(drifts.sample.labels)
    evaluation.close_splits()
    evaluation.rows = evaluation.test_rows
    # The evaluation has its own note on rows that the prior decided.
    notes += (replace(evaluation.remarks, undecided=0) + remarks).notes()
    check = Check(
        model=model,
        rows=drifts.rows,
        tests=(label_verdicts(model, evaluation) if evaluation.rows else [])
        + drift_verdicts(model, drifts),
        evaluation=evaluation if evaluation.rows else None,
        columns=drifts.columns,
        predictions=drifts.predictions,
        against=against and against.closed(share),
        segmented_by=by and by.name,
        by=by.closed(share) if by else {},
        sample=drifts.sample,
        messages=notes,
    )
    check.messages += _caveats(check, has_weights=drifts.weight != drifts.rows)
    check.messages += [*rival.notes, *against.notes] if rival and against else []
    return check


def _caveats(check: Check, has_weights: bool) -> list[Message]:
    """Notes on what the comparison missed, or may have mistaken for a change."""
    model, notes = check.model, []
    if unknown := unchecked_columns(model, check.columns):
        notes.append(
            Message(
                "unknown-spread",
                "The model does not record how {names:list} were spread in training, so their "
                "drift is not checked. That is so for a sparse matrix, and in a model from an "
                "older version.",
                names=unknown,
            )
        )
    lacks_weights = model.class_counts.sum() != model.rows and not has_weights
    if lacks_weights and (check.drifted or check.failed):
        notes.append(
            Message(
                "weights-differ",
                "The training rows had weights and these have none, which alone can look like "
                "drift. Give them the same kind of weights with {option}.",
                option=Option("--weight", "sample_weight"),
            )
        )
    return notes
