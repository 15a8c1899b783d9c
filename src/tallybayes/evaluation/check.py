"""Checking a trained model on new rows: is it still good, and have the rows changed?"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tallybayes.data.source import Source
from tallybayes.decisions import Costs, decision_rule
from tallybayes.display import Block, Displayable, Paragraph, Table, shortened
from tallybayes.errors import Message, Option, TallyError, tr, translatable
from tallybayes.evaluation.comparison import Beside, Comparison, Segments
from tallybayes.evaluation.dataset import with_test_labels
from tallybayes.evaluation.drift import Drift, Drifts
from tallybayes.evaluation.result import Evaluation, figure, model_name, named, table
from tallybayes.evaluation.scoring import Lot, Mistake, Scorer, each_lot
from tallybayes.evaluation.verdicts import drift_verdicts, label_verdicts
from tallybayes.learning.runners import Runner
from tallybayes.model.model import Model

_TESTS = ("drift", "ranking", "calibration", "label share")
_DOUBTED_LABELS, _COLUMNS_SHOWN, _EXCERPT_WIDTH = 10, 15, 40
_NO_LABELS = Message("no-labels", "No row has a label, so only drift is checked.")


class Check(Drifts, Displayable):
    """How a trained model stands on new rows. It displays as the command line prints it.

    Attributes
    ----------
    failed : list of str
        What failed, out of "drift", "ranking", "calibration" and "label share".
    drifted : list of str
        The columns that differ from training by more than chance. Those that move the predictions
        most come first.
    columns : dict
        For each column, its `psi`, the `limit` that chance explains, whether it `drifted`, and
        the `effect` of that on the predictions.
    predictions
        The same for the predicted probabilities. None for a model from an older version.
    evaluation : Evaluation or None
        With labels, the figures of `evaluate` for this very model.
    against : Comparison or None
        The `differences` from another model, and the `swaps` of decisions.
    by : dict
        For each value of a column, its `rows`, the share of each of the `decisions`, and with
        labels its `figures`.
    doubtful_labels : list
        With labels, the rows whose label is most likely wrong. `row` counts from 1.
    notes : list of str
        What was met in the rows, such as values that training never saw.

    Examples
    --------
    >>> from tallybayes import NaiveBayes
    >>> sizes = [[float(size % 50)] for size in range(200)]
    >>> model = NaiveBayes().fit(sizes, [size > 30 for (size,) in sizes])
    >>> model.check(sizes[:100]).drifted
    []
    >>> model.check([[size / 2] for (size,) in sizes]).drifted
    ['x0']
    """

    def __init__(
        self,
        model: Model,
        source: Source,
        runner: Runner,
        *,
        has_labels: bool,
        costs: Costs | None,
        threshold: Mapping[Any, float] | None,
        against: Beside | None,
        by: Beside | None,
    ) -> None:
        """Check a model on a table that is read by its rules."""
        source, classes = replace(source, target=model.schema.target), model.classes
        if has_labels and (found := with_test_labels(source, classes, runner)):
            source, classes, notes = found
        else:
            source, notes = source.with_classes(classes), [_NO_LABELS] if has_labels else []
        scorer = Scorer(model, classes, decision_rule(classes, costs, threshold=threshold))
        super().__init__(scorer, source.rows)
        self.against = Comparison(against, scorer, source.rows) if against else None
        self.segments = Segments(by, scorer) if by else None
        evaluation = Evaluation(
            name=model_name(model.settings),
            description=Message("method", "the rows given"),
            target=model.schema.target.name,
            classes=classes,
            positive=scorer.positive,
            rule=scorer.rule,
            model=model,
            most_mistakes=_DOUBTED_LABELS,
        )
        self._count(source, runner, evaluation)

        self.close()
        evaluation.independent_share = self.independent_share(self.sample.labels)
        for asked in (self.against, self.segments):
            if asked:
                asked.close(evaluation.independent_share)
        self.by = self.segments.by_value if self.segments else {}
        self.doubtful_labels = evaluation.mistakes
        # The outcome of each test that could be made.
        self.evaluation, self.tests = None, drift_verdicts(self)
        if evaluation.sums:
            evaluation.close()
            evaluation.rows = evaluation.test_rows
            self.evaluation, self.tests = evaluation, label_verdicts(model, evaluation) + self.tests
        failed = {verdict.test for verdict in self.tests if verdict.failed}
        self.failed = [test for test in _TESTS if test in failed]
        self.messages = [*source.notes, *notes, *evaluation.remarks.notes(), *self._caveats()]

    def _count(self, source: Source, runner: Runner, evaluation: Evaluation) -> None:
        """The pass that predicts every row."""
        scorer, against, segments = self.scorer, self.against, self.segments

        def predict(lot: Lot) -> tuple[Any, ...]:
            rows = replace(lot.rows, batch=scorer.bound(lot.rows.batch))
            # The cells come first, so that the model finds the categories already coded.
            cells, is_labelled = self.cells_of(rows), rows.labels >= 0
            kinds = is_labelled, ~is_labelled & (rows.weights > 0)
            said = [scorer.predict(rows, is_of_kind) for is_of_kind in kinds if is_of_kind.any()]
            beside = (asked and asked.read(rows) for asked in (against, segments))
            return lot, said, cells, *beside

        lots = each_lot(predict, source, runner, translatable("Checking"), len(scorer.classes))
        for lot, said, cells, theirs, segmenting in lots:
            self.count_columns(lot.rows, cells)
            for outcomes, met in said:
                self.count_predictions(lot.rows, outcomes)
                if outcomes.labels[0] >= 0:
                    evaluation.test(scorer, lot, outcomes, met)
                else:
                    evaluation.remarks += met
                if against:
                    against.count(lot, outcomes, theirs)
                if segments:
                    segments.count(outcomes, segmenting)
        if not self.weight:
            raise TallyError("no-rows", "there are no rows to check.\nPass at least one row.")

    def _caveats(self) -> Iterator[Message]:
        """Notes on what the comparisons missed, or may have mistaken for a change."""
        if self.unchecked:
            yield Message(
                "unknown-spread",
                "The model does not record how {names:list} were spread in training, so their "
                "drift is not checked. That is so for a sparse matrix, and in a model from an "
                "older version.",
                names=self.unchecked,
            )
        had_weights = self.model.class_counts.sum() != self.model.rows
        if had_weights and self.weight == self.rows and (self.drifted or self.failed):
            yield Message(
                "weights-differ",
                "The training rows had weights and these have none, which alone can look like "
                "drift. Give them the same kind of weights with {option}.",
                option=Option("--weight", "sample_weight"),
            )
        yield from self.against.notes if self.against else ()

    @property
    def verdicts(self) -> list[Message]:
        """A sentence on each test, with those that failed first."""
        failures = [
            Message(message.kind, "Failed: {verdict}", verdict=message)
            for _, failed, message in self.tests
            if failed
        ]
        in_order = sorted(self.tests, key=lambda verdict: _TESTS.index(verdict.test))
        passed = [message for _, failed, message in in_order if not failed]
        # Beside a failure, "nothing drifted" would only reassure.
        return failures + [said for said in passed if not (failures and said.kind == "no-drift")]

    @property
    def verdict(self) -> Message:
        return self.verdicts[0]

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.messages))

    def blocks(self) -> list[Block]:
        target = self.model.schema.target.name
        title = tr("Checked the model of {target:q} on {rows:rows}.", target=target, rows=self.rows)
        blocks: list[Block] = [Paragraph(title, *self.verdicts)]
        blocks += self.against.blocks() if self.against else []
        blocks += self.drift_blocks()
        # The verdicts have said whether the probabilities are off.
        blocks += self.evaluation.tables(warns_of_calibration=False) if self.evaluation else []
        blocks += [self.segments.table()] if self.segments else []
        return blocks + ([_doubtful_labels(self.doubtful_labels)] if self.doubtful_labels else [])

    def drift_blocks(self) -> list[Block]:
        """What each drift does, and the stability of the columns and predictions."""
        drifts = list(self.columns.values())
        blocks: list[Block] = []
        if any(drift.effect for drift in drifts):
            blocks.append(_effects(drifts[:_COLUMNS_SHOWN]))
        if drifts or self.predictions:
            blocks.append(_stability(drifts, self.predictions))
        return blocks

    def as_dict(self) -> dict[str, Any]:
        """What `check --json` prints. With labels, it has the keys of `evaluate --json` too."""
        plain = named(self, ["rows", "failed", "drifted"])
        plain["columns"] = {name: drift.as_dict() for name, drift in self.columns.items()}
        plain["predictions"] = self.predictions and self.predictions.as_dict()
        if self.against:
            plain["against"] = self.against.as_dict()
        if self.segments:
            by = self.by.items()
            plain["by"] = {"" if key is None else str(key): own.as_dict() for key, own in by}
        if not self.evaluation:
            return plain | {"notes": self.notes}
        figures = self.evaluation.as_dict()
        plain["training"] = self.model.held_out and named(self.model.held_out)
        plain["doubtful_labels"] = [
            {
                "row": mistake.row,
                "label": mistake.actual,
                "prediction": mistake.predicted,
                "probability": mistake.probability,
                "reasons": [reason.text for reason in mistake.reasons],
            }
            for mistake in self.doubtful_labels
        ]
        return plain | figures | {"notes": self.notes + figures["notes"]}


def _stability(columns: list[Drift], predictions: Drift | None) -> Table:
    lines = [_stability_line(drift.name, drift) for drift in columns[:_COLUMNS_SHOWN]]
    below = [tr("PSI is the population stability index. Chance explains it up to the limit.")]
    if len(columns) > _COLUMNS_SHOWN:
        counts = {"shown": _COLUMNS_SHOWN, "columns": len(columns)}
        option = Option("--json", "columns")
        below.append(
            tr(
                "These are {shown} of {columns:columns}; {option} has them all.",
                **counts,
                option=option,
            )
        )
    if predictions:
        lines.append(_stability_line(tr("(predictions)"), predictions))
        if predictions.psi > predictions.limit and not predictions.drifted:
            below.append(
                tr("The predictions' PSI alone is no alarm: a model is surer of its training rows.")
            )
    header = [tr("column"), tr("PSI"), tr("limit"), tr("drifted")]
    header += [tr("grew most")] if any(line[-1] for line in lines) else []
    forms = ["label", ".3f", ".3f", "", ""][: len(header)]
    return table(header, forms, lines, left=(0, 3, 4), below=below)


def _stability_line(name: str, drift: Drift) -> tuple[Any, ...]:
    if not drift.drifted:
        return name, drift.psi, drift.limit, tr("no"), ""
    cell = int((drift.shares - drift.training_shares).argmax())
    change = _change(drift.training_shares[cell], drift.shares[cell])
    growth = tr("{cell}: {change}", cell=figure(drift.cells[cell], "label"), change=change)
    return name, drift.psi, drift.limit, tr("yes"), growth


def _effects(drifts: list[Drift]) -> Table:
    lines = []
    for drift in drifts:
        if effect := drift.effect:
            answers = _change(effect.share_without, effect.share_now)
            probabilities = _change(effect.probability_without, effect.probability_now)
            lines.append([drift.name, effect.changed, effect.label, answers, probabilities])
    header = [tr("column"), tr("answers changed"), tr("label"), tr("share of answers")]
    forms = ["label", ".1%", "label", "", ""]
    above = [tr("How far each drift moves the predictions:")]
    return table([*header, tr("mean probability")], forms, lines, left=(0, 2), above=above)


def _doubtful_labels(mistakes: list[Mistake]) -> Table:
    lines = []
    for own in mistakes:
        reason = shortened(own.reasons[0].text if own.reasons else "", _EXCERPT_WIDTH)
        lines.append([own.row, own.actual, own.predicted, own.probability, reason])
    header = [tr("row"), tr("label"), tr("prediction"), tr("probability"), tr("main reason")]
    above = [tr("The rows whose label is most likely wrong:")]
    return table(header, ["", "label", "label", ".4f", ""], lines, left=(1, 2, 4), above=above)


def _change(before: float, after: float) -> str:
    return f"{before:.1%} → {after:.1%}"
