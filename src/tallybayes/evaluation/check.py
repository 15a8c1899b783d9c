"""Checking a trained model on new rows: is it still good, and have the rows changed?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tallybayes.data.source import Source
from tallybayes.decisions import Costs, decision_rule, positive_class
from tallybayes.errors import Message, Option, TallyError
from tallybayes.evaluation.check_result import Check
from tallybayes.evaluation.comparison import Comparison, Rival, Segments
from tallybayes.evaluation.dataset import with_test_labels
from tallybayes.evaluation.drift import Drifts
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.scoring import Lot, Scorer, each_lot
from tallybayes.evaluation.training import Candidate
from tallybayes.evaluation.verdicts import drift_verdicts, label_verdicts, unchecked_columns
from tallybayes.learning.runners import Runner
from tallybayes.locale.wording import translatable
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks

_DOUBTED_LABELS = 10
_NO_LABELS = Message("no-labels", "No row has a label, so only drift is checked.")


def check_source(
    model: Model,
    source: Source,
    runner: Runner,
    *,
    has_labels: bool,
    costs: Costs | None,
    threshold: Mapping[Any, float] | None,
    rival: Rival | None,
    by: Segments | None,
) -> Check:
    """Check a model on a table that is read by its rules."""
    source, classes = replace(source, target=model.schema.target), model.classes
    if has_labels and (found := with_test_labels(source, classes, runner)):
        source, classes, notes = found
    else:
        source, notes = source.with_classes(classes), [_NO_LABELS] if has_labels else []
    notes = source.notes + notes
    scorer = Scorer(model, classes, decision_rule(classes, costs, threshold=threshold))
    drifts, remarks = Drifts(scorer, source.rows), Remarks()
    against = Comparison(rival.oriented(scorer, source), scorer, source.rows) if rival else None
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
        return cells, ours, against and against.rival.probabilities(scorer, lot.beside["rival"])

    readers = {name: own.read for name, own in (("rival", rival), ("by", by)) if own}
    lots = each_lot(predict, source, runner, translatable("Checking"), len(classes), readers)
    for lot, (cells, ours, theirs) in lots:
        drifts.count_columns(lot.rows, cells)
        for outcomes, met in ours:
            drifts.count_predictions(lot.rows, outcomes)
            if outcomes.labels[0] >= 0:
                evaluation.test(scorer, lot, outcomes, met)
            else:
                remarks += met
            if against:
                against.count(lot, outcomes, theirs[outcomes.positions])
            if by:
                by.count(outcomes, lot.beside["by"], scorer, evaluation.positive)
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
        segmented_by=by.name if by else None,
        by=by.closed(share) if by else {},
        sample=drifts.sample,
        messages=notes,
    )
    check.messages += _caveats(check, has_weights=drifts.weight != drifts.rows)
    check.messages += against.notes if against else []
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
