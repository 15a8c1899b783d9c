"""An evaluation as people read it, on a terminal or in a notebook."""

from collections.abc import Sequence
from math import isnan
from typing import TYPE_CHECKING

from tallybayes.display import Block, Paragraph, Table, shortened
from tallybayes.errors import Option, tr
from tallybayes.model.description.overview import target_line

if TYPE_CHECKING:
    from tallybayes.evaluation.result import Evaluation

LABEL_WIDTH = 30
_MATRIX_CLASSES = 100
_CONFUSIONS_SHOWN = 10
_TOP_K_SHOWN = (1, 2, 3, 5, 10)


def evaluation_blocks(result: "Evaluation", chosen_by_name: bool = False) -> list[Block]:
    if result.name == "classic":
        subject = tr("Classic model, tested on {method}.", method=result.description)
    else:
        subject = tr("Tuned model, tested on {method}.", method=result.description)
    return [introduction(result, subject, chosen_by_name), *figure_blocks(result)]


def introduction(result: "Evaluation", subject: str, chosen_by_name: bool) -> Paragraph:
    """The target and the table's size, and then `subject`, a sentence on what was tested."""
    target = target_line(result.target, chosen_by_name)
    size = {"rows": result.rows, "classes": len(result.classes)}
    return Paragraph(
        target, tr("{rows:rows}, {classes:classes}. {subject}", **size, subject=subject)
    )


def figure_blocks(result: "Evaluation") -> list[Block]:
    """The main figures, and then each table that applies."""
    blocks: list[Block] = [_main_figures(result)]
    if result.periods:
        blocks.append(period_table(result))
    blocks += [class_table(result), _confusion(result)]
    if result.gains:
        blocks.append(gains_table_block(result))
    if result.top_k_accuracy:
        blocks += [top_k_block(result), coverage_block(result)]
    return blocks


def figure(value: float, form: str) -> str:
    """A number in a format, or a dash where it is undefined."""
    return "-" if isnan(value) else format(value, form)


def comparison_table(results: Sequence["Evaluation"]) -> Table:
    """Several models that were tested on the same splits, below the baseline."""
    first = results[0]
    header = [tr("model"), tr("accuracy"), tr("spread"), tr("log loss"), tr("AUC"), tr("cost")]
    lines = [
        [
            tr("baseline: the commonest class"),
            f"{first.baseline_accuracy:.1%}",
            "",
            f"{first.baseline_log_loss:.3f}",
            "0.500",
            f"{first.baseline_cost:.3f}",
        ]
    ]
    for step, result in enumerate(results, 1):
        accuracy = f"{result.accuracy:.1%}", f"±{result.spread:.1%}"
        others = (figure(value, ".3f") for value in (result.log_loss, result.auc, result.cost))
        lines.append([f"{step}. {tr(result.name)}", *accuracy, *others])
    shown = slice(None if first.has_costs else -1)
    return Table(header[shown], [line[shown] for line in lines])


def _main_figures(result: "Evaluation") -> Table:
    if (splits := len(result.splits)) > 1:
        spread = tr(
            "±{spread:.1%} (standard deviation over {splits:,} splits)",
            spread=result.spread,
            splits=splits,
        )
    else:
        spread = tr("±{spread:.1%} (standard error)", spread=result.spread)
    lines = [
        [tr("accuracy"), f"{result.accuracy:.1%}", f"{result.baseline_accuracy:.1%}", spread],
        [tr("log loss"), f"{result.log_loss:.3f}", f"{result.baseline_log_loss:.3f}", ""],
        [tr("AUC"), figure(result.auc, ".3f"), "0.500", ""],
    ]
    if result.positive is not None:
        label = result.positive_label
        # Ranking at random has the precision of flagging every row.
        share = result.positive_share
        precision = figure(result.average_precision, ".3f")
        lines += [
            [tr("average precision"), precision, f"{share:.3f}", tr("for {label:q}", label=label)],
            [tr("KS"), figure(result.ks, ".3f"), "0.000", ""],
        ]
    if result.has_costs:
        lines.append([tr("cost per row"), f"{result.cost:.3f}", f"{result.baseline_cost:.3f}", ""])
    below = [*_rule_lines(result), *result.findings, *filter(None, [result.calibration_warning])]
    return Table(["", tr("model"), tr("baseline"), ""], lines, left=(0, 3), below=below)


def _rule_lines(result: "Evaluation") -> list[str]:
    """How the baseline answers, and the model too if that needs saying."""
    if result.has_costs:
        return [tr("The baseline always guesses the commonest class (for cost, the cheapest).")]
    lines = [tr("The baseline always guesses the commonest class.")]
    if threshold := result.rule.threshold:
        lines.append(
            tr(
                "The model answers {label:q} where its probability is at least {least:g}.",
                label=result.classes[threshold.index],
                least=threshold.probability,
            )
        )
    return lines


def period_table(result: "Evaluation") -> Table:
    header = [tr("from"), tr("to"), tr("rows"), tr("accuracy"), tr("baseline"), tr("log loss")]
    lines = [
        [
            *period,
            f"{split.totals.rows:,.0f}",
            f"{split.accuracy:.1%}",
            f"{split.baseline_accuracy:.1%}",
            f"{split.log_loss:.3f}",
            figure(split.auc, ".3f"),
        ]
        for period, split in zip(result.periods, result.splits, strict=True)
    ]
    above = [tr("Each period, predicted from the rows before it:")]
    return Table([*header, tr("AUC")], lines, left=(0, 1), above=above)


def class_table(result: "Evaluation") -> Table:
    lines = [
        [
            shortened(label, LABEL_WIDTH),
            *(figure(figures[name], ".1%") for name in ("precision", "recall", "f1")),
            _rows(figures["rows"]),
        ]
        for label, figures in result.per_class.items()
    ]
    return Table([tr("class"), tr("precision"), tr("recall"), tr("F1"), tr("rows")], lines)


def _confusion(result: "Evaluation") -> Table:
    """The matrix where it fits the screen, and otherwise its largest errors."""
    labels = [shortened(label, LABEL_WIDTH) for label in result.classes]
    largest_errors = Table(
        [tr("actual"), tr("predicted"), tr("rows")],
        [
            [labels[actual], labels[predicted], _rows(rows)]
            for actual, predicted, rows in result.confusions(_CONFUSIONS_SHOWN)
        ],
        left=(0, 1),
        above=[
            tr(
                "The commonest confusions ({option} has the whole matrix):",
                option=Option("--json", "confusion"),
            )
        ],
    )
    if len(labels) > _MATRIX_CLASSES:
        return largest_errors
    lines = [[label, *map(_rows, row)] for label, row in zip(labels, result.confusion, strict=True)]
    return Table([tr("actual \\ predicted"), *labels], lines, narrow=largest_errors)


def gains_table_block(result: "Evaluation") -> Table:
    header = [tr("decile"), tr("rows"), tr("predicted"), tr("observed"), tr("lift")]
    lines = [
        [
            gain.decile,
            _rows(gain.rows),
            f"{gain.predicted:.1%}",
            f"{gain.observed:.1%}",
            f"{gain.lift:.2f}",
            f"{gain.captured:.1%}",
        ]
        for gain in result.gains
    ]
    above = [tr("Gains for {label:q}, with the likeliest rows first:", label=result.positive_label)]
    return Table([*header, tr("found so far")], lines, above=above)


def top_k_block(result: "Evaluation") -> Table:
    shown = {k: share for k, share in result.top_k_accuracy.items() if k in _TOP_K_SHOWN}
    header = [tr("top {count}", count=count) for count in shown]
    return Table(["", *header], [[tr("accuracy"), *(f"{share:.1%}" for share in shown.values())]])


def coverage_block(result: "Evaluation") -> Table:
    lines = [
        [f"{line.least_probability:g}", f"{line.answered:.1%}", f"{line.accuracy:.1%}"]
        for line in result.coverage
    ]
    return Table([tr("abstain below"), tr("rows answered"), tr("accuracy")], lines)


def _rows(weight: float) -> str:
    return f"{round(weight, 1):,.12g}"
