"""Checking a trained model on new rows: is it still good, and have the rows changed?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from tallybayes.data.sampling import Sample, Sampler
from tallybayes.data.source import Rows, Source
from tallybayes.data.values import as_level
from tallybayes.decisions import Costs, DecisionRule, decision_rule, positive_class
from tallybayes.errors import Message, Option, TallyError
from tallybayes.evaluation.check_result import Check, Segment
from tallybayes.evaluation.comparison import Comparison, PairedTally, Reader, Rival
from tallybayes.evaluation.dataset import classes_with_test, held_if_small
from tallybayes.evaluation.drift import (
    Drift,
    DriftTest,
    Subjects,
    drift_effects,
    far_share,
    with_outer_cells,
)
from tallybayes.evaluation.figures import Figures
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.scoring import Outcomes, OutcomeTally, Scorer
from tallybayes.evaluation.training import Candidate
from tallybayes.evaluation.verdicts import (
    Verdict,
    drift_verdicts,
    label_verdicts,
    unchecked_columns,
)
from tallybayes.explain.effects import column_strengths
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import tally_source
from tallybayes.locale.wording import translatable
from tallybayes.model.histograms import prediction_histograms, training_histograms
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks

_DOUBTED_LABELS = 10
_MOST_SEGMENTS = 1000
# The sample has about this many cells and probabilities, within these numbers of rows.
_SAMPLE_CELLS = 300_000
_SAMPLE_ROWS = (1_000, 10_000)
# Each effect costs a prediction of the sample, so only the largest drifts get one.
_MOST_EFFECTS = 30


class SegmentColumn(NamedTuple):
    name: str
    read: Reader


@dataclass(frozen=True)
class Questions:
    """What the user asked of a check, besides the model and the rows."""

    costs: Costs | None = None
    threshold: Mapping[Any, float] | None = None
    against: Rival | None = None
    by: SegmentColumn | None = None


def check_source(
    model: Model, source: Source, runner: Runner, has_labels: bool, questions: Questions
) -> Check:
    """Check a model on a table that is read by its rules."""
    classes, notes = model.classes, list(source.notes)
    source = replace(source, target=model.schema.target)
    if has_labels:
        source = held_if_small(source, runner)
        classes, label_notes = _classes(model, source, runner)
        notes += label_notes
    source = source.with_classes(classes)
    rule = decision_rule(classes, questions.costs, threshold=questions.threshold)
    scorer = Scorer(model, classes, rule)
    if rival := questions.against:
        rival = rival.oriented(scorer, next(iter(source.parts)).read())
    check_pass = _CheckPass(scorer, source.rows, rival, questions.by)
    tally = check_pass.run(source, runner)
    sample = tally.sample.rows()
    sample.batch = scorer.bound(sample.batch)

    subjects = Subjects.of(scorer, sample, sample.batch.rows / tally.rows, check_pass.columns)
    effective_rows = tally.weight**2 / tally.squared_weight
    test = DriftTest(model.rows, effective_rows, len(check_pass.columns) + 1)
    columns, predictions, drift = _drifts(check_pass, tally, sample, test, subjects)
    share = subjects.independent_share(sample.labels)
    evaluation = _evaluation(scorer, tally.outcomes, share)
    tests = label_verdicts(model, evaluation) if evaluation else []
    # The evaluation has its own note on rows that the prior decided.
    notes += (replace(tally.outcomes.remarks, undecided=0) + tally.unlabelled_remarks).notes()
    decisions = rule.decisions(classes)
    check = Check(
        model=model,
        rows=tally.rows,
        tests=tests + drift,
        evaluation=evaluation,
        columns=columns,
        predictions=predictions,
        against=Comparison.of(rival.name, tally.paired, decisions, share) if rival else None,
        segmented_by=questions.by and questions.by.name,
        by=_segments(scorer, tally.segments, share),
        sample=sample,
        messages=notes,
    )
    check.messages += _caveats(check, tally) + (_rival_notes(rival, tally) if rival else [])
    return check


def accuracy(model: Model, source: Source, runner: Runner) -> tuple[float, Remarks]:
    """The weighted share of the labelled rows whose likeliest class is their label."""
    # One more class, which is never the answer, takes in every label that the model lacks.
    work = partial(_tally_answers, Scorer(model, [*model.classes, None], DecisionRule()))
    tally = runner.reduce(work, OutcomeTally.add, source, translatable("Predicting"))
    if not tally.decided.any():
        raise TallyError("nothing-to-score", "no row has a label.\nPass at least one that has.")
    return float(tally.decided.trace() / tally.decided.sum()), tally.remarks


def _tally_answers(scorer: Scorer, rows: Rows) -> OutcomeTally:
    model = scorer.model
    rows = rows.with_classes(model.classes, model.schema.target.fold)
    rows = replace(rows, labels=np.minimum(rows.labels, len(model.classes)))
    tally = OutcomeTally(len(scorer.classes), scorer.rule)
    for positions in scorer.slices(np.flatnonzero(rows.labels >= 0)):
        outcomes, remarks = scorer.predict(rows, positions)
        tally.count_answers(outcomes)
        tally.remarks += remarks
    tally.remarks.cells = model.coverage.inspect(rows.batch)
    return tally


def _classes(model: Model, source: Source, runner: Runner) -> tuple[list[Any], list[Message]]:
    """The model's classes and any new ones, which take a pass of their own to find."""
    labels = tally_source(source, [], runner, model.classes)
    if labels.rows:
        return classes_with_test(model.classes, labels, source.written)
    return model.classes, [Message("no-labels", "No row has a label, so only drift is checked.")]


@dataclass
class _SegmentTally:
    rows: int
    # The weight of the rows that get each decision, with a label or without.
    decided: np.ndarray
    outcomes: OutcomeTally

    def add(self, other: Self) -> None:
        self.rows += other.rows
        self.decided += other.decided
        self.outcomes.add(other.outcomes)


@dataclass
class _CheckTally:
    """What some rows came to. Rows count by their weights."""

    rows: int
    weight: float
    squared_weight: float
    # For each column, the rows in the cells of its training histogram.
    columns: dict[str, np.ndarray]
    # The same for the probability of the positive class, if there is one.
    scores: np.ndarray
    # For each of the model's classes, the sum of its probability.
    probabilities: np.ndarray
    outcomes: OutcomeTally
    sample: Sample
    unlabelled_remarks: Remarks = field(default_factory=Remarks)
    paired: PairedTally = field(default_factory=PairedTally)
    segments: dict[Any, _SegmentTally] = field(default_factory=dict)

    def add_segment(self, value: Any, segment: _SegmentTally) -> None:
        if value in self.segments:
            self.segments[value].add(segment)
        else:
            self.segments[value] = segment


class _CheckPass:
    """Tallies the parts of a table: against the training histograms, the labels and a rival."""

    def __init__(
        self, scorer: Scorer, rows: int, rival: Rival | None, by: SegmentColumn | None
    ) -> None:
        model = scorer.model
        self.scorer, self._rival, self._by = scorer, rival, by
        histograms = training_histograms(model)
        self.columns = {name: with_outer_cells(histograms[name]) for name in histograms}
        # For each of the model's classes, if it recorded them, and for the positive one of two.
        self.predictions = prediction_histograms(model)
        self._positive = positive_class(model.class_counts)
        has_scores = self.predictions and self._positive is not None
        self.scores = self.predictions[self._positive] if has_scores else None  # type: ignore[index]
        width = len(model.schema.used) + len(model.classes)
        self._sampler = Sampler(int(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS)), rows)

    def run(self, source: Source, runner: Runner) -> _CheckTally:
        tallies = runner.scan(self._tally, source, translatable("Checking"))
        if total := next(tallies, None):
            total = reduce(self._added, tallies, total)
        if total is None or not total.weight:
            raise TallyError("no-rows", "there are no rows to check.\nPass at least one row.")
        return total

    def _tally(self, rows: Rows) -> _CheckTally:
        scorer, weights = self.scorer, rows.weights
        batch = scorer.bound(rows.batch)
        for name, position in batch.binding.positions.items():
            if batch.column(name).type == "category":
                # The histograms and the model both read these codes.
                batch.known_codes[position] = batch.coded_at(position)
        tally = _CheckTally(
            rows=batch.rows,
            weight=weights.sum(),
            squared_weight=(weights**2).sum(),
            columns={
                name: np.bincount(training.cells(batch), weights, training.axis.size)
                for name, training in self.columns.items()
            },
            scores=np.zeros(self.scores.axis.size if self.scores else 0),
            probabilities=np.zeros(len(scorer.places)),
            outcomes=OutcomeTally(len(scorer.classes), scorer.rule, most_mistakes=_DOUBTED_LABELS),
            sample=self._sampler.draw(
                rows if weights.all() else rows.take(np.flatnonzero(weights))
            ),
        )
        if not batch.rows:
            return tally
        theirs = self._rival.probabilities(scorer, rows) if self._rival else None
        segments = self._by.read(rows).coded_at(0) if self._by else None
        for positions, outcomes in self._outcomes(rows, tally):
            self._count_predictions(outcomes, tally)
            if theirs is not None:
                said = theirs[positions]
                rival = outcomes._replace(probabilities=said, chosen=scorer.rule.decide(said))
                tally.paired.count(rows.ids[positions], outcomes, rival)
            if segments is not None:
                self._count_segments(outcomes, segments.codes[positions], segments.levels, tally)
        return tally

    def _outcomes(self, rows: Rows, tally: _CheckTally) -> Iterator[tuple[np.ndarray, Outcomes]]:
        """Predict every row of some weight, and test those that have a label."""
        for positions in self.scorer.slices(np.flatnonzero(rows.labels >= 0)):
            yield positions, self.scorer.test(rows, positions, 0, tally.outcomes)
        for positions in self.scorer.slices(np.flatnonzero((rows.labels < 0) & (rows.weights > 0))):
            outcomes, remarks = self.scorer.predict(rows, positions)
            tally.unlabelled_remarks += remarks
            yield positions, outcomes

    def _count_predictions(self, outcomes: Outcomes, tally: _CheckTally) -> None:
        known = outcomes.probabilities[:, self.scorer.places]
        tally.probabilities += outcomes.weights @ known
        if self.scores:
            cells = self.scores.cells_of(known[:, self._positive])
            tally.scores += np.bincount(cells, outcomes.weights, len(tally.scores))

    def _count_segments(
        self, outcomes: Outcomes, codes: np.ndarray, values: Sequence[Any], tally: _CheckTally
    ) -> None:
        order = np.argsort(codes, kind="stable")
        present, starts = np.unique(codes[order], return_index=True)
        self._refuse_many_segments(len(present))
        for code, rows in zip(present.tolist(), np.split(order, starts[1:]), strict=True):
            own = outcomes.take(rows)
            tested = OutcomeTally(len(self.scorer.classes), self.scorer.rule, open_splits=10)
            if own.labels[0] >= 0:
                tested.count(0, own, self.scorer.baseline)
            decided = np.bincount(own.chosen, own.weights, tested.decided.shape[1])
            value = as_level(values[code]) if code >= 0 else None
            tally.add_segment(value, _SegmentTally(len(rows), decided, tested))

    def _refuse_many_segments(self, count: int) -> None:
        if self._by and count > _MOST_SEGMENTS:
            raise TallyError(
                "many-segments",
                "{name:q} has over {most:,} values.\nGive {option} a column of fewer values.",
                name=self._by.name,
                most=_MOST_SEGMENTS,
                option=Option("--by", "by"),
            )

    def _added(self, total: _CheckTally, later: _CheckTally) -> _CheckTally:
        total.outcomes.add(later.outcomes, rows_before=total.rows)
        total.rows += later.rows
        total.weight += later.weight
        total.squared_weight += later.squared_weight
        total.columns = {name: total.columns[name] + later.columns[name] for name in self.columns}
        total.scores += later.scores
        total.probabilities += later.probabilities
        total.sample = total.sample.merged(later.sample)
        total.unlabelled_remarks += later.unlabelled_remarks
        total.paired.add(later.paired)
        for value, segment in later.segments.items():
            total.add_segment(value, segment)
        self._refuse_many_segments(len(total.segments))
        return total


def _drifts(
    check_pass: _CheckPass, tally: _CheckTally, sample: Rows, test: DriftTest, subjects: Subjects
) -> tuple[dict[str, Drift], Drift | None, list[Verdict]]:
    """The drift of each column, by its effect and then its PSI; of the predictions; and of all."""
    scorer, histograms = check_pass.scorer, check_pass.columns
    drifts = []
    for name, training in histograms.items():
        share = subjects.independent_share(training.cells(sample.batch))
        drifts.append(
            replace(test, independent_share=share).of_column(name, training, tally.columns[name])
        )
    drifted = [drift.name for drift in sorted(drifts, key=lambda d: -d.psi) if drift.drifted]
    strengths = column_strengths(scorer.model) if drifted else {}
    # In a wide table, the columns that the model leans on are the ones to measure.
    weightiest = sorted(drifted, key=lambda name: -strengths[name])[:_MOST_EFFECTS]
    effects, together = drift_effects(scorer, sample, {key: histograms[key] for key in weightiest})
    for drift in drifts:
        drift.effect = effects.get(drift.name)
        if drift.drifted:
            drift.far_share = far_share(sample, histograms[drift.name])
    drifts.sort(key=lambda d: (not d.drifted, -d.effect.size if d.effect else 0, -d.psi))
    columns = {drift.name: drift for drift in drifts}

    means = predictions = None
    # Predictions are taken to be the same throughout a subject.
    test = replace(test, independent_share=subjects.independent_share(np.zeros(1)))
    if check_pass.predictions:
        classes, sums = scorer.model.classes, tally.probabilities
        means = predictions = test.of_mean_probabilities(classes, check_pass.predictions, sums)
    means_drifted = bool(means and means.drifted)
    if check_pass.scores:
        predictions = test.of_scores(check_pass.scores, tally.scores)
        # A model is surer of its training rows than of any others, which alone can pass the limit.
        predictions.drifted &= means_drifted or any(strengths[name] > 0 for name in drifted)
    verdicts = drift_verdicts(scorer.model, columns, predictions, means_drifted, together)
    return columns, predictions, verdicts


def _closed(scorer: Scorer, tally: OutcomeTally, independent_share: float) -> dict[str, Any]:
    """The fields of the `Figures` of a tally. None of them, if it has no labelled row."""
    positive = positive_class(scorer.model.class_counts) if len(scorer.classes) == 2 else None
    tally.close_splits(positive)
    fields = {"classes": scorer.classes, "tally": tally, "positive": positive, "rule": scorer.rule}
    return fields | {"independent_share": independent_share} if tally.splits else {}


def _evaluation(scorer: Scorer, tally: OutcomeTally, independent_share: float) -> Evaluation | None:
    if not (fields := _closed(scorer, tally, independent_share)):
        return None
    model = scorer.model
    return Evaluation(
        name=Candidate.of(model.settings).name,
        description=Message("method", "the rows given"),
        target=model.schema.target.name,
        rows=round(tally.splits[0].totals.rows),
        training_rows=[model.rows],
        model=model,
        **fields,
    )


def _segments(
    scorer: Scorer, tallies: dict[Any, _SegmentTally], independent_share: float
) -> dict[Any, Segment]:
    segments, decisions = {}, scorer.rule.decisions(scorer.classes)
    for value in sorted(tallies, key=lambda value: (-tallies[value].rows, str(value))):
        tally = tallies[value]
        shares = dict(zip(decisions, (tally.decided / tally.decided.sum()).tolist(), strict=True))
        fields = _closed(scorer, tally.outcomes, independent_share)
        segments[value] = Segment(tally.rows, shares, Figures(**fields) if fields else None)
    return segments


def _caveats(check: Check, tally: _CheckTally) -> list[Message]:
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
    lacks_weights = model.class_counts.sum() != model.rows and tally.weight == tally.rows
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


def _rival_notes(rival: Rival, tally: _CheckTally) -> list[Message]:
    notes = []
    if rival.labels and len(rival.labels) == 1 and rival.name != f"p_{rival.labels[0]}":
        notes.append(
            Message(
                "rival-label",
                "Took {name:q} for the probability of {label:q}. A name such as p_LABEL says which "
                "label a column is for.",
                name=rival.name,
                label=rival.labels[0],
            )
        )
    if unscored := tally.paired.unscored:
        notes.append(
            Message(
                "unscored-rows",
                "Left out of the comparison {rows:rows} with no {name:q}.",
                rows=unscored,
                name=rival.name,
            )
        )
    return notes
