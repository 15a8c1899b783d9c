"""The tables that only pages show. The rest are those that the command line prints."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from tallybayes.decisions import DecisionRule
from tallybayes.display import Block, Heading, Paragraph, Table, shortened
from tallybayes.errors import tr
from tallybayes.evaluation.result import LABEL_WIDTH, Evaluation
from tallybayes.explain.description import Description, kind_name
from tallybayes.explain.effects import ranked_columns
from tallybayes.explain.textbook import parameter_tables, prior_table
from tallybayes.model.model import Model

_CUT_OFFS = (0.9, 0.75, 0.5, 0.25, 0.1, 0.05, 0.01)
_CONFUSIONS_SHOWN = 7
_MOST_PARAMETER_COLUMNS = 20
_LINES_PER_TABLE = 12
_MOST_CLASSES_OF_LOSSES = 12


def cut_off_blocks(rule: DecisionRule, classes: Sequence[object]) -> list[Block]:
    """How the probabilities are turned into answers."""
    if threshold := rule.threshold:
        line = tr(
            "Cut-off: the answer is {label:q} where its probability is at least {least:g}.",
            label=classes[threshold.index],
            least=threshold.probability,
        )
        return [Paragraph(line)]
    if rule.losses is None:
        return [Paragraph(tr("Cut-off: none. The answer is the likeliest class."))]
    line = tr("Cut-off: the answer is the decision with the least expected loss.")
    if len(classes) > _MOST_CLASSES_OF_LOSSES:
        return [Paragraph(line)]
    names = [shortened(name, LABEL_WIDTH) for name in rule.decisions(classes)]
    lines = [[names[k], *(f"{loss:g}" for loss in own)] for k, own in enumerate(rule.losses)]
    return [Table([tr("actual \\ predicted"), *names], lines, above=[line])]


def cut_off_table(result: Evaluation) -> Table | None:
    """For two classes: what comes of flagging the rows whose probability reaches a cut-off."""
    if result.positive is None or not (ranking := result.rankings[result.positive]).is_defined:
        return None
    rows, lines = ranking.own + ranking.others, []
    for cut_off in _CUT_OFFS:
        is_flagged = ranking.probabilities >= cut_off
        found, flagged = ranking.own[is_flagged].sum(), rows[is_flagged].sum()
        if flagged:
            shares = flagged / rows.sum(), found / flagged, found / ranking.own.sum()
            lines.append([f"{cut_off:.0%}", *(f"{share:.1%}" for share in shares)])
    header = [tr("cut-off"), tr("rows flagged"), tr("precision"), tr("recall")]
    return Table(header, lines) if lines else None


def confusions_table(result: Evaluation) -> Table | None:
    """For more than two classes: the largest cells off the diagonal of the confusion matrix."""
    labels = [shortened(label, LABEL_WIDTH) for label in result.classes]
    totals = result.confusion.sum(1)
    lines = [
        [labels[actual], labels[predicted], f"{rows:,.0f}", f"{rows / totals[actual]:.1%}"]
        for actual, predicted, rows in result.confusions(_CONFUSIONS_SHOWN)
    ]
    header = [tr("actual"), tr("predicted"), tr("rows"), tr("share of the class")]
    return Table(header, lines, left=(0, 1)) if lines and len(labels) > 2 else None


def columns_table(model: Model, left_out: dict[str, str]) -> Table:
    """Every column, with its kind and importance, or why it was left out."""
    left_out = left_out | model.schema.left_out
    lines = [
        [name, kind_name(model.column_kinds[name]), f"{share:.1%}"]
        for name, share in ranked_columns(model).items()
        if name not in left_out
    ]
    for name, reason in left_out.items():
        lines.append([name, tr("left out, as {reason}", reason=tr(reason)), ""])
    return Table([tr("column"), tr("kind"), tr("importance")], lines, left=(0, 1))


class TextbookTables(NamedTuple):
    """A classic model's parameters, for its leading columns."""

    prior: Table
    # One for each column that is not Gaussian.
    conditionals: list[Table]
    means: Table | None
    variances: Table | None
    columns_not_shown: int

    @classmethod
    def of(cls, model: Model) -> "TextbookTables":
        ranked = [name for name in ranked_columns(model) if name in model.column_kinds]
        names = [name for name in model.schema.used if name in ranked[:_MOST_PARAMETER_COLUMNS]]
        described = Description(model, tuple(names))
        means, variances = described.means, described.variances
        others = [name for name in names if name not in means.to_series()]
        return cls(
            prior_table(model),
            parameter_tables(model, others, _LINES_PER_TABLE),
            _by_class(model, means),
            _by_class(model, variances),
            len(ranked) - len(names),
        )

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [Heading(tr("Prior probabilities")), self.prior]
        if self.means and self.variances:
            blocks += [Heading(tr("Means")), self.means, Heading(tr("Variances")), self.variances]
        if self.conditionals:
            blocks += [Heading(tr("Conditional probabilities")), *self.conditionals]
        return blocks


def _by_class(model: Model, frame: pl.DataFrame) -> Table | None:
    header = [tr("column"), *(shortened(label, LABEL_WIDTH) for label in model.classes)]
    lines = [
        [shortened(name), *(f"{value:.6g}" for value in values)] for name, *values in frame.rows()
    ]
    return Table(header, lines) if lines else None
