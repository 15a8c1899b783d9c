"""The outcome of checking a trained model on new rows, with its tables and its JSON."""

from dataclasses import dataclass
from typing import Any

from tallybayes.data.source import Rows
from tallybayes.display import Block, Displayable, Paragraph, Table, shortened
from tallybayes.errors import Message, Option, tr
from tallybayes.evaluation.comparison import Comparison, Segment
from tallybayes.evaluation.drift import Drift
from tallybayes.evaluation.result import (
    FORMATS,
    LABEL_WIDTH,
    Evaluation,
    figure,
    figure_names,
    interval_text,
    main_cells,
    row_count,
)
from tallybayes.evaluation.scoring import Mistake
from tallybayes.evaluation.verdicts import Verdict
from tallybayes.model.model import Model

_TESTS = ("drift", "ranking", "calibration", "label share")
_COLUMNS_SHOWN, _SEGMENTS_SHOWN, _DECISIONS_SHOWN = 15, 50, 4
_SWAPS_SHOWN, _EXCERPT_WIDTH = 15, 40


@dataclass(repr=False, kw_only=True)
class Check(Displayable):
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

    model: Model
    rows: int
    # The outcome of each test that could be made.
    tests: list[Verdict]
    evaluation: Evaluation | None
    columns: dict[str, Drift]
    predictions: Drift | None
    against: Comparison | None
    # The column that cuts the rows into segments, and those, the largest first. None is empty.
    segmented_by: str | None
    by: dict[Any, Segment]
    # Some thousands of the rows, bound to the model's columns.
    sample: Rows
    messages: list[Message]

    @property
    def failed(self) -> list[str]:
        failed = {verdict.test for verdict in self.tests if verdict.failed}
        return [test for test in _TESTS if test in failed]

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
    def drifted(self) -> list[str]:
        return [name for name, drift in self.columns.items() if drift.drifted]

    @property
    def doubtful_labels(self) -> list[Mistake]:
        return self.evaluation.mistakes if self.evaluation else []

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.messages))

    def blocks(self) -> list[Block]:
        target = self.model.schema.target.name
        title = tr("Checked the model of {target:q} on {rows:rows}.", target=target, rows=self.rows)
        blocks = [Paragraph(title, *self.verdicts), *self.against_blocks(), *self.drift_blocks()]
        if self.evaluation:
            # The verdicts have said whether the probabilities are off.
            blocks += self.evaluation.tables(warns_of_calibration=False)
        blocks += self.segment_blocks()
        if self.doubtful_labels:
            blocks.append(_doubtful_labels(self.doubtful_labels))
        return blocks

    def drift_blocks(self) -> list[Block]:
        """What each drift does, and the stability of the columns and predictions."""
        drifts = list(self.columns.values())
        blocks: list[Block] = []
        if any(drift.effect for drift in drifts):
            blocks.append(_effects(drifts[:_COLUMNS_SHOWN]))
        if drifts or self.predictions:
            blocks.append(_stability(drifts, self.predictions))
        return blocks

    def against_blocks(self) -> list[Block]:
        if not (against := self.against):
            return []
        return [_differences(against), _swaps(against)] if against.rows else [_swaps(against)]

    def segment_blocks(self) -> list[Block]:
        return [_segments(self.segmented_by, self.by)] if self.segmented_by else []

    def as_dict(self) -> dict[str, Any]:
        """What `check --json` prints. With labels, it has the keys of `evaluate --json` too."""
        plain: dict[str, Any] = {
            "rows": self.rows,
            "failed": self.failed,
            "drifted": self.drifted,
            "columns": {name: drift.as_dict() for name, drift in self.columns.items()},
            "predictions": self.predictions and self.predictions.as_dict(),
        }
        if self.against:
            plain["against"] = self.against.as_dict()
        if self.segmented_by:
            by = self.by.items()
            plain["by"] = {"" if key is None else str(key): own.as_dict() for key, own in by}
        if not self.evaluation:
            return plain | {"notes": self.notes}
        figures = self.evaluation.as_dict()
        training = self.model.held_out
        plain["training"] = training and {name: getattr(training, name) for name in figure_names()}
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


def _differences(against: Comparison) -> Table:
    lines = []
    for name, (ours, theirs, difference, low, high) in against.differences.items():
        form = FORMATS[name]
        # A lower log loss is the better one.
        better = tr("this model") if (difference < 0) == (name == "log_loss") else tr("other")
        sides = figure_names()[name], figure(ours, form), figure(theirs, form)
        gap = figure(difference, f"+{form}"), interval_text(low, high, f"+{form}")
        lines.append([*sides, *gap, better if low > 0 or high < 0 else tr("not clear")])
    header = ["", tr("this model"), tr("other"), tr("difference"), tr("95% interval"), tr("better")]
    above = tr("Against {name:q}, on the same {rows:rows}:", name=against.name, rows=against.rows)
    return Table(header, lines, left=(0, 5), above=[above])


def _swaps(against: Comparison) -> Block:
    if not against.swaps:
        return Paragraph(tr("Every row gets the same decision from {name:q}.", name=against.name))
    lines = [
        [
            *("-" if cell is None else shortened(cell, LABEL_WIDTH) for cell in cells),
            row_count(rows),
        ]
        for *cells, rows in against.swaps[:_SWAPS_SHOWN]
    ]
    above = tr(
        "{share:.1%} of the rows get another decision than from {name:q}:",
        share=against.swapped_share,
        name=against.name,
    )
    header = [tr("actual"), tr("other"), tr("this model"), tr("rows")]
    return Table(header, lines, left=(0, 1, 2), above=[above])


def _segments(name: str, segments: dict[Any, Segment]) -> Table:
    shown = dict(list(segments.items())[:_SEGMENTS_SHOWN])
    decisions = list(next(iter(shown.values())).decisions)
    # Of many decisions, those that are made most.
    made = {key: sum(own.rows * own.decisions[key] for own in shown.values()) for key in decisions}
    commonest = sorted(decisions, key=lambda key: -made[key])[:_DECISIONS_SHOWN]
    decisions = [key for key in decisions if key in commonest]
    header = [shortened(name, LABEL_WIDTH), tr("rows")]
    header += [tr("gets {decision}", decision=shortened(key, LABEL_WIDTH)) for key in decisions]
    lines = [
        [
            tr("(empty)") if value is None else shortened(value, LABEL_WIDTH),
            f"{segment.rows:,}",
            *(f"{segment.decisions[key]:.1%}" for key in decisions),
        ]
        for value, segment in shown.items()
    ]
    if any_figures := next((own.figures for own in shown.values() if own.figures), None):
        # Of two classes, how common the rarer one is, to set beside how often it is the answer.
        labels = [] if any_figures.positive is None else [any_figures.positive_label]
        header += [tr("is {label}", label=shortened(label, LABEL_WIDTH)) for label in labels]
        header += figure_names().values()
        for line, segment in zip(lines, shown.values(), strict=True):
            if own := segment.figures:
                line += [*(f"{own.positive_share:.1%}" for _ in labels), *main_cells(own)]
            line += ["-"] * (len(header) - len(line))
    below = []
    if len(shown) < len(segments) or len(decisions) < len(made):
        below.append(
            tr("These are the largest; {option} has them all.", option=Option("--json", "by"))
        )
    return Table(header, lines, above=[tr("By {name:q}:", name=name)], below=below)


def _stability(columns: list[Drift], predictions: Drift | None) -> Table:
    lines = [_stability_line(drift.name, drift) for drift in columns[:_COLUMNS_SHOWN]]
    below = [tr("PSI is the population stability index. Chance explains it up to the limit.")]
    if len(columns) > _COLUMNS_SHOWN:
        below.append(
            tr(
                "These are {shown} of {columns:columns}; {option} has them all.",
                shown=_COLUMNS_SHOWN,
                columns=len(columns),
                option=Option("--json", "columns"),
            )
        )
    if predictions:
        lines.append(_stability_line(tr("(predictions)"), predictions))
        if predictions.psi > predictions.limit and not predictions.drifted:
            below.append(
                tr("The predictions' PSI alone is no alarm: a model is surer of its training rows.")
            )
    header = [tr("column"), tr("PSI"), tr("limit"), tr("drifted"), tr("grew most")]
    if not any(line[-1] for line in lines):
        header, lines = header[:-1], [line[:-1] for line in lines]
    return Table(header, lines, left=(0, 3, 4), below=below)


def _stability_line(name: str, drift: Drift) -> list[str]:
    figures = [shortened(name, LABEL_WIDTH), f"{drift.psi:.3f}", f"{drift.limit:.3f}"]
    if not drift.drifted:
        return [*figures, tr("no"), ""]
    cell = int((drift.shares - drift.training_shares).argmax())
    growth = tr(
        "{cell}: {change}",
        cell=shortened(drift.cells[cell], LABEL_WIDTH),
        change=_change(drift.training_shares[cell], drift.shares[cell]),
    )
    return [*figures, tr("yes"), growth]


def _effects(drifts: list[Drift]) -> Table:
    lines = [
        [
            shortened(drift.name, LABEL_WIDTH),
            f"{effect.changed:.1%}",
            shortened(effect.label, LABEL_WIDTH),
            _change(effect.share_without, effect.share_now),
            _change(effect.probability_without, effect.probability_now),
        ]
        for drift in drifts
        if (effect := drift.effect)
    ]
    header = [tr("column"), tr("answers changed"), tr("label"), tr("share of answers")]
    above = [tr("How far each drift moves the predictions:")]
    return Table([*header, tr("mean probability")], lines, left=(0, 2), above=above)


def _doubtful_labels(mistakes: list[Mistake]) -> Table:
    lines = [
        [
            mistake.row,
            shortened(mistake.actual, LABEL_WIDTH),
            shortened(mistake.predicted, LABEL_WIDTH),
            f"{mistake.probability:.4f}",
            shortened(mistake.reasons[0].text if mistake.reasons else "", _EXCERPT_WIDTH),
        ]
        for mistake in mistakes
    ]
    header = [tr("row"), tr("label"), tr("prediction"), tr("probability"), tr("main reason")]
    above = [tr("The rows whose label is most likely wrong:")]
    return Table(header, lines, left=(1, 2, 4), above=above)


def _change(before: float, after: float) -> str:
    return f"{before:.1%} → {after:.1%}"
