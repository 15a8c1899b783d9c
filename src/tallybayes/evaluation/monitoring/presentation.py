"""A check as people read it, on a terminal or in a notebook."""

from typing import TYPE_CHECKING

from tallybayes.display import Block, Paragraph, Table, shortened
from tallybayes.errors import Option, tr
from tallybayes.evaluation.monitoring.drift import Drift
from tallybayes.evaluation.presentation import LABEL_WIDTH, figure_blocks
from tallybayes.evaluation.scoring import Mistake

if TYPE_CHECKING:
    from tallybayes.evaluation.monitoring.result import Check

_COLUMNS_SHOWN = 15
_EXCERPT_WIDTH = 40


def check_blocks(check: "Check") -> list[Block]:
    blocks: list[Block] = [
        Paragraph(
            tr(
                "Checked the model of {target:q} on {rows:rows}.",
                target=check.model.schema.target.name,
                rows=check.rows,
            ),
            check.verdict,
        ),
        *drift_blocks(check),
    ]
    if check.evaluation:
        blocks += figure_blocks(check.evaluation)
    if check.doubtful_labels:
        blocks.append(_doubtful_labels(check.doubtful_labels))
    return blocks


def drift_blocks(check: "Check") -> list[Block]:
    """The stability of the columns and predictions, and what each drift does."""
    drifts = list(check.columns.values())
    blocks: list[Block] = []
    if drifts or check.predictions:
        blocks.append(_stability(drifts, check.predictions))
    if any(drift.effect for drift in drifts):
        blocks.append(_effects(drifts[:_COLUMNS_SHOWN]))
    return blocks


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
