"""The tables that only pages show. The rest are those that the command line prints."""

from collections.abc import Sequence

from tallybayes.decisions import DecisionRule
from tallybayes.display import Block, Paragraph, Table, shortened
from tallybayes.errors import tr, translatable
from tallybayes.evaluation.result import LABEL_WIDTH, Evaluation, table
from tallybayes.explain.description import Description
from tallybayes.explain.effects import ranked_columns
from tallybayes.explain.textbook import parameter_tables, prior_table
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic

_CUT_OFFS = (0.9, 0.75, 0.5, 0.25, 0.1, 0.05, 0.01)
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
    own, rows, lines = ranking.own, ranking.own + ranking.others, []
    for cut_off in _CUT_OFFS:
        is_flagged = ranking.probabilities >= cut_off
        found, flagged = own[is_flagged].sum(), rows[is_flagged].sum()
        if flagged:
            lines.append([cut_off, flagged / rows.sum(), found / flagged, found / own.sum()])
    header = [tr("cut-off"), tr("rows flagged"), tr("precision"), tr("recall")]
    return table(header, [".0%", ".1%", ".1%", ".1%"], lines) if lines else None


def textbook_steps(model: Model) -> list[tuple[str, str, list[Table]]]:
    """A classic model's parameters for its leading columns, as titles, captions and tables."""
    if not isinstance(model.settings, Classic):
        return []
    ranked = [name for name in ranked_columns(model) if name in model.column_kinds]
    names = [name for name in model.schema.used if name in ranked[:_MOST_PARAMETER_COLUMNS]]
    described, alpha = Description(model, tuple(names)), model.settings.alpha
    means, labels = described.means, [shortened(label, LABEL_WIDTH) for label in model.classes]
    steps, tables = [(tr("Prior probabilities"), "", [prior_table(model)])], []
    if means.height:
        for title, frame in ((tr("Means"), means), (tr("Variances"), described.variances)):
            lines = [[shortened(name), *(f"{x:.6g}" for x in own)] for name, *own in frame.rows()]
            tables.append(Table([title, *labels], lines))
        caption = tr("Within each class, a number is taken to follow a normal distribution.")
        steps.append((tr("Means and variances"), caption, tables))
    if counted := [name for name in names if name not in means.to_series()]:
        caption = tr(
            "P(value | class) for each column, with alpha = {alpha:g} added to every count."
            if alpha
            else "P(value | class) for each column, by maximum likelihood, with no smoothing.",
            alpha=alpha,
        )
        tables = parameter_tables(model, counted, _LINES_PER_TABLE)
        steps.append((tr("Conditional probabilities"), caption, tables))
    if hidden := len(ranked) - len(names):
        left_out = translatable(
            "These are the most important columns. The tables leave out {count:columns}."
        )
        tables[-1].below = [*tables[-1].below, tr(left_out, count=hidden)]
    return steps
