"""An explanation for people: the textbook's arithmetic, the decision, and the evidence as bars."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tallybayes.decisions import DecisionRule
from tallybayes.display import Bar, Block, Heading, Paragraph, Table, shortened
from tallybayes.errors import tr
from tallybayes.locale.wording import joined
from tallybayes.model.explanation import Explanation
from tallybayes.model.reasons import Reason, log_odds
from tallybayes.model.settings import Classic
from tallybayes.model.workings import exact_product, number_from_log, workings

REASONS_SHOWN = 12
_ROWS_SHOWN = 3
_CLASSES_SHOWN = 4
_DECISIONS_SHOWN = 10
_BAR_WIDTH = 12
_EVERY_REASON = 10**9


def explanation_blocks(explanation: Explanation) -> list[Block]:
    """What `explain` prints, for each of the first few rows."""
    rows = explanation.batch.rows
    if rows == 1:
        return row_blocks(explanation, DecisionRule())
    blocks: list[Block] = []
    for row in range(min(rows, _ROWS_SHOWN)):
        blocks.append(Heading(tr("Row {row:,} of {rows:,}", row=row + 1, rows=rows)))
        blocks += row_blocks(explanation.of_row(row), DecisionRule())
    if rows > _ROWS_SHOWN or not rows:
        blocks.append(Paragraph(tr("to_frame() and reasons() have all {rows:rows}.", rows=rows)))
    return blocks


def row_blocks(explanation: Explanation, rule: DecisionRule) -> list[Block]:
    """Why the only row of an explanation gets the answer that `rule` gives it."""
    probabilities = explanation.probabilities[0]
    likeliest = np.argsort(-probabilities, kind="stable")[:_CLASSES_SHOWN].tolist()
    chosen = int(rule.decide(explanation.probabilities)[0])
    blocks: list[Block] = []
    if isinstance(explanation.model.settings, Classic):
        blocks.append(_arithmetic(explanation, sorted(likeliest)))
    if rule.losses is not None:
        blocks.append(_risks(explanation, rule.losses, chosen))
    blocks.append(_answer(explanation, rule, chosen, likeliest))
    if len(probabilities) > 1 and np.isfinite(explanation.scores).any():
        blocks.append(_evidence_bars(explanation, chosen))
    return blocks


def _arithmetic(explanation: Explanation, shown: list[int]) -> Table:
    """The prior and each conditional probability, their product, and the posterior."""
    factors = workings(explanation.model, explanation.batch)
    header = ["", *(shortened(explanation.classes[k]) for k in shown)]
    totals = [
        [
            tr("product"),
            *(_equation(exact_product(factors, k), explanation.scores[0, k]) for k in shown),
        ],
        [tr("posterior"), *(f"{explanation.probabilities[0, k]:.6f}" for k in shown)],
    ]
    equations, figures, sources = [], [], []
    for name, logs, formulas in factors:
        name = shortened(name, 60)
        equations.append([name, *(_equation(formulas[k], logs[k]) for k in shown)])
        figures.append([name, *(number_from_log(logs[k]) for k in shown)])
        sources.append([name, *(formulas[k] for k in shown)])
    # On a narrow screen the classes stay side by side, and the formulas follow apart.
    narrow = [
        Table(header, figures + totals),
        Table(header, sources, above=[tr("Where those factors come from:")]),
    ]
    return Table(header, equations + totals, narrow=narrow)


def _equation(formula: str, log: float) -> str:
    return f"{formula} = {number_from_log(log)}" if formula else number_from_log(log)


def _risks(explanation: Explanation, losses: np.ndarray, chosen: int) -> Table:
    """R(decision | row) = sum over classes of loss(class, decision) P(class | row)."""
    probabilities = explanation.probabilities[0]
    risks = probabilities @ losses

    def sum_written_out(decision: int) -> str:
        pairs = zip(losses[:, decision], probabilities, strict=True)
        products = " + ".join(f"{loss:g} × {probability:.6f}" for loss, probability in pairs)
        return f"{products} = {risks[decision]:.6f}"

    def table(risk_of: Callable[[int], str]) -> Table:
        rows = [
            [shortened(explanation.classes[k]), risk_of(k), tr("least") if k == chosen else ""]
            for k in sorted(np.argsort(risks, kind="stable")[:_DECISIONS_SHOWN].tolist())
        ]
        return Table([tr("decision"), tr("conditional risk"), ""], rows, left=(0, 2))

    figures_only = table(lambda decision: f"{risks[decision]:.6f}")
    if len(risks) > _CLASSES_SHOWN:
        return figures_only
    return replace(table(sum_written_out), narrow=figures_only)


def _answer(
    explanation: Explanation, rule: DecisionRule, chosen: int, likeliest: list[int]
) -> Paragraph:
    classes, probabilities = explanation.classes, explanation.probabilities[0]
    shares = [f"P({shortened(classes[k])}) = {probabilities[k]:.6f}" for k in likeliest]
    if len(classes) > len(likeliest):
        shares.append("...")
    lines = [tr("Prediction: {label}", label=classes[chosen]), joined(shares)]
    if rule.threshold is not None:
        index, least = rule.threshold
        lines.append(
            tr(
                "{label:q} is predicted when its probability is at least {least:g}.",
                label=classes[index],
                least=least,
            )
        )
    elif chosen != likeliest[0]:
        lines.append(
            tr(
                "{likeliest:q} is likelier, but {chosen:q} has the least risk.",
                likeliest=classes[likeliest[0]],
                chosen=classes[chosen],
            )
        )
    return Paragraph(*lines)


def _evidence_bars(explanation: Explanation, chosen: int) -> Table:
    """The log odds between the answer and the best other class, as a sum over the columns."""
    answers = np.array([chosen])
    rival = int(explanation.rivals(answers)[1][0])
    found = explanation.reason_table(_EVERY_REASON, answers, against=True)
    # A word has only the rows of its whole column, which would overstate its support.
    found = found._replace(training_rows=np.where(found.is_word, 0, found.training_rows))
    (reasons,) = found.by_row(1)
    base_odds = float(log_odds(explanation.base[chosen], explanation.base[rival]))
    entries = [Reason(tr("base"), base_odds, explanation.model.rows)]
    # A last line sums the rest, unless that would be only one.
    shown = REASONS_SHOWN if len(reasons) > REASONS_SHOWN + 1 else len(reasons)
    entries += sorted(reasons[:shown], key=lambda reason: -reason.strength)
    if weaker := reasons[shown:]:
        name = tr("{count:,} weaker reasons", count=len(weaker))
        entries.append(Reason(name, sum(reason.strength for reason in weaker), 0))
    sizes = [abs(entry.strength) for entry in entries]
    longest = max(filter(math.isfinite, sizes), default=0) or 1
    sides = [
        tr("for {label}", label=shortened(explanation.classes[k], _BAR_WIDTH))
        for k in (rival, chosen)
    ]
    rows = [
        [
            shortened(entry.text, 60),
            Bar(max(-entry.strength, 0) / longest, _BAR_WIDTH, against=True),
            Bar(max(entry.strength, 0) / longest, _BAR_WIDTH),
            f"{entry.strength:+.2f}",
            f"{entry.training_rows:,.0f}" if entry.training_rows else "",
        ]
        for entry in entries
    ]
    return Table([tr("evidence"), *sides, tr("log odds"), tr("training rows")], rows, left=(0, 2))
