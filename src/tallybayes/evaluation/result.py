"""The one result of judging a model's predictions, with its tables and its JSON."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.schema import Column
from tallybayes.data.source import Rows
from tallybayes.display import Block, Displayable, Paragraph, Table, shortened
from tallybayes.errors import Message, Option, tr
from tallybayes.evaluation.figures import MAIN_FIGURES, Figures
from tallybayes.evaluation.scoring import Lot, Mistake, Outcomes, Scorer
from tallybayes.explain.description import target_line
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks

LABEL_WIDTH = 30
FORMATS = {"accuracy": ".1%", "log_loss": ".3f", "auc": ".3f"}
_MATRIX_CLASSES = 100
_CONFUSIONS_SHOWN = 10
_TOP_K_SHOWN = (1, 2, 3, 5, 10)
# Up to this share a class is rare, and its ranking says more than the accuracy does.
_RARE_SHARE = 0.25
# Abstaining is worth a table with more classes or rows than a class exercise has.
_FEW_CLASSES, _FEW_ROWS = 10, 2000
_EPOCH = dt.datetime(1970, 1, 1)


class Period(NamedTuple):
    """The first and last time that a split tested, as they are shown."""

    first: str
    last: str

    @classmethod
    def of(cls, column: Column, first: float, last: float) -> "Period":
        """From the numbers of a column, which for dates are days since 1970."""
        if column.type != "date":
            return cls(f"{first:.15g}", f"{last:.15g}")
        moments = (_EPOCH + dt.timedelta(seconds=round(days * 86_400)) for days in (first, last))
        return cls(*(str(moment).removesuffix(" 00:00:00") for moment in moments))


@dataclass(repr=False, eq=False, kw_only=True)
class Evaluation(Figures, Displayable):
    """How a model did on rows that it had not seen. It displays as the command line prints it.

    Accuracy, log loss, cost and the confusion matrix count all test rows together. The figures of
    ranking (AUC, average precision, KS and gains) are found in each split, and then averaged.

    Attributes
    ----------
    classes : list
        The labels, in the order of `confusion`.
    accuracy, log_loss, auc, cost : float
        The main figures. A guess gets `baseline_accuracy`, `baseline_log_loss`, `baseline_cost`.
        `interval("auc")` is the 95% interval of any of the first three.
    returning : Figures or None
        Where rows were held out together, the main figures are for new subjects, and these are
        for subjects that come back.
    accuracies : ndarray
        The accuracy of each split. `spread` is their standard deviation.
    confusion : ndarray
        True classes by predicted classes.
    per_class : dict
        For each label, its precision, recall, f1, auc and rows.
    average_precision, ks : float
        For the rarer of two classes, `positive_label`. `gains` is its table by decile.
    top_k_accuracy : dict
        With more than two classes, how often the label is among the K likeliest, by K.
        `coverage` is accuracy against the share of rows answered.
    notes : list of str
        What was found in the table, and how it was split.

    Examples
    --------
    >>> from tallybayes import NaiveBayes, evaluate
    >>> rows = [[1.0], [1.5], [2.5], [3.1], [7.0], [8.5], [9.0], [9.4]]
    >>> result = evaluate(rows, list("aaaabbbb"), NaiveBayes(), folds=4)
    >>> result.accuracy, result.per_class["b"]["recall"]
    (1.0, 1.0)
    >>> result.as_dict()["baseline"]["accuracy"], result.confusions(3)
    (0.5, [])
    """

    # The model's name, in English.
    name: str
    # What was tested, as a phrase that follows "tested on".
    description: Message
    target: str
    # The labelled rows of the table.
    rows: int
    messages: list[Message] = field(default_factory=list)
    # For each split, the rows that its model learned from and, in order of time, what it tested.
    training_rows: list[int] = field(default_factory=list)
    periods: list[Period] = field(default_factory=list)
    # The model that was tested, if there was only one, and a row that it was tested on.
    model: Model | None = None
    first_tested: Rows | None = None
    returning: Figures | None = None
    # What scoring met, and the surest mistakes, of which so many are kept.
    remarks: Remarks = field(default_factory=Remarks)
    mistakes: list[Mistake] = field(default_factory=list)
    most_mistakes: int = 0

    def test(
        self, scorer: Scorer, lot: Lot, outcomes: Outcomes, remarks: Remarks, split: int = 0
    ) -> None:
        """Count what a split's model said of some labelled rows."""
        self.count(outcomes, scorer.class_counts, split)
        self.remarks += remarks
        if most := self.most_mistakes:
            least = self.mistakes[-1].probability if len(self.mistakes) == most else 0
            found = self.mistakes + scorer.mistakes(lot, outcomes, most, least)
            # A row that several repeats get wrong is kept once.
            by_row: dict[int, Mistake] = {}
            for mistake in sorted(found, key=lambda own: (-own.probability, own.deserved)):
                by_row.setdefault(mistake.row, mistake)
            self.mistakes = list(by_row.values())[:most]

    def blocks(self, chosen_by_name: bool = False) -> list[Block]:
        if self.name == "classic":
            subject = tr("Classic model, tested on {method}.", method=self.description)
        else:
            subject = tr("Tuned model, tested on {method}.", method=self.description)
        return [introduction(self, subject, chosen_by_name), *self.tables()]

    def tables(self, warns_of_calibration: bool = True) -> list[Block]:
        """The main figures, and then each table that serves."""
        blocks: list[Block] = [main_table(self, warns_of_calibration)]
        if self.periods:
            blocks.append(period_table(self))
        blocks += [class_table(self), _confusion(self)]
        if self.shows_gains:
            blocks.append(gains_table_block(self))
        if self.top_k_accuracy:
            blocks.append(top_k_block(self))
        if self.shows_coverage:
            blocks.append(coverage_block(self))
        return blocks

    @property
    def shows_gains(self) -> bool:
        """Whether average precision, KS and gains serve: for a rare class, or with a cut-off."""
        return bool(self.gains) and (self.positive_share <= _RARE_SHARE or self.rule.has_cut_off)

    @property
    def shows_coverage(self) -> bool:
        is_large = len(self.classes) > _FEW_CLASSES or self.test_rows / self.repeats > _FEW_ROWS
        return bool(self.coverage) and (is_large or self.rule.has_cut_off)

    @property
    def method(self) -> str:
        return str(self.description)

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.messages))

    @property
    def warnings(self) -> list[Message]:
        """What the predictions showed that the figures alone do not."""
        return [*self.findings, *filter(None, [self.calibration_warning])]

    @property
    def findings(self) -> list[Message]:
        """Notes on the zero probabilities that were met."""
        found = []
        if undecided := self.remarks.undecided:
            found.append(_undecided_note(undecided, self.test_rows))
        if self.was_untrained.any():
            found.append(
                Message(
                    "untrained-classes",
                    "Rows of {labels:list} were tested by a model that had no such rows to learn "
                    "from. They count as errors, each with a log loss of 34.5.",
                    labels=[self.classes[k] for k in np.flatnonzero(self.was_untrained)],
                )
            )
        return found

    @property
    def returning_remark(self) -> Message | None:
        """Which figures are for whom, where rows were held out together."""
        if not self.returning:
            return None
        return Message(
            "returning",
            "Rows of one subject were held out together, so these figures are for new subjects. "
            "For subjects that come back, the accuracy is {accuracy:.1%} and the log loss "
            "{log_loss:.3f}.",
            accuracy=self.returning.accuracy,
            log_loss=self.returning.log_loss,
        )

    @property
    def cut_off_remarks(self) -> list[Message]:
        """How costs or a threshold chose the answers, and what that did to the accuracy."""
        remarks, decided = [], self.decided
        if threshold := self.rule.threshold:
            remarks.append(
                Message(
                    "threshold",
                    "The model answers {label:q} where its probability is at least {least:g}.",
                    label=self.classes[threshold.index],
                    least=threshold.probability,
                )
            )
        answered = self.confusion.sum()
        if 0 < answered < decided.sum():
            remarks.append(
                Message(
                    "other-decisions",
                    "{share:.1%} of the rows get {decisions:list}, which counts as not right. Of "
                    "the other rows, {accuracy:.1%} are right.",
                    share=1 - answered / decided.sum(),
                    decisions=self.rule.other_decisions,
                    accuracy=self.confusion.trace() / answered,
                )
            )
        elif answered and self.rule.has_cut_off and self.accuracy < self.baseline_accuracy:
            # The class that is answered most beyond its share is the one that the cut-off favours.
            label = self.classes[(decided.sum(axis=0)[: len(decided)] - decided.sum(1)).argmax()]
            remarks.append(
                Message(
                    "below-a-guess",
                    "Accuracy is below a guess's because the cut-off answers {label:q} even where "
                    "another label is likelier. That finds {recall:.0%} of those rows, at the "
                    "price of false alarms, and accuracy counts both kinds of mistake alike.",
                    label=label,
                    recall=np.nan_to_num(self.per_class[label]["recall"]),
                )
            )
        return remarks

    def as_dict(self) -> dict[str, Any]:
        """What `evaluate --json` prints. The keys are the same in every language."""
        baseline = {"accuracy": self.baseline_accuracy, "log_loss": self.baseline_log_loss}
        figures = {"name": self.name, **self.main_figures(), "accuracy_spread": self.spread}
        if self.returning:
            figures["returning"] = self.returning.main_figures()
        if self.has_costs:
            figures["cost"], baseline["cost"] = self.cost, self.baseline_cost
        if others := self.rule.other_decisions:
            by_decision = self.decided[:, len(self.classes) :].T.tolist()
            figures["other_decisions"] = dict(zip(map(str, others), by_decision, strict=True))
        if self.positive is not None:
            figures["positive_label"] = self.positive_label
            figures["average_precision"] = self.average_precision
            figures["ks"] = self.ks
            figures["gains"] = [gain._asdict() for gain in self.gains]
        if len(self.classes) > 2:
            figures["top_k_accuracy"] = {str(k): share for k, share in self.top_k_accuracy.items()}
            figures["coverage"] = [line._asdict() for line in self.coverage]
        if self.periods:
            figures["periods"] = [
                period._asdict()
                | {"rows": round(split.totals.rows)}
                | {name: getattr(split, name) for name in MAIN_FIGURES}
                for period, split in zip(self.periods, self.splits, strict=True)
            ]
        return figures | {
            "baseline": baseline,
            "method": self.method,
            "split_accuracies": self.accuracies.tolist(),
            "test_rows": self.test_rows,
            "undecided_rows": self.remarks.undecided,
            "classes": self.classes,
            "per_class": {str(label): own for label, own in self.per_class.items()},
            "confusion": self.confusion.tolist(),
            "notes": self.notes + list(map(str, self.warnings)),
        }


def _undecided_note(undecided: int, tested: int) -> Message:
    if undecided == tested:
        return Message(
            "undecided-rows",
            "Every test row had a zero probability in every class, so the prior decided. "
            "Smoothing avoids this: alpha 1 is Laplace smoothing.",
        )
    return Message(
        "undecided-rows",
        "{undecided:,} of {tested:,} test rows had a zero probability in every class, so the prior "
        "decided. Smoothing avoids this: alpha 1 is Laplace smoothing.",
        undecided=undecided,
        tested=tested,
    )


def introduction(result: Evaluation, subject: str, chosen_by_name: bool) -> Paragraph:
    """The target and the table's size, and then `subject`, a sentence on what was tested."""
    target = target_line(result.target, chosen_by_name)
    size = {"rows": result.rows, "classes": len(result.classes)}
    return Paragraph(
        target, tr("{rows:rows}, {classes:classes}. {subject}", **size, subject=subject)
    )


def figure(value: float, form: str) -> str:
    """A number in a format, or a dash where it is undefined."""
    return "-" if isnan(value) else format(value, form)


def figure_names() -> dict[str, str]:
    return {"accuracy": tr("accuracy"), "log_loss": tr("log loss"), "auc": tr("AUC")}


def main_cells(figures: Any) -> list[str]:
    """The accuracy, log loss and AUC of a result, a split or a segment."""
    return [figure(getattr(figures, name), form) for name, form in FORMATS.items()]


def interval_text(low: float, high: float, form: str) -> str:
    return (
        "-" if isnan(low) else tr("{first} to {last}", first=f"{low:{form}}", last=f"{high:{form}}")
    )


def main_table(result: Evaluation, warns_of_calibration: bool = True) -> Table:
    """The model beside the baseline, and what needs saying about both."""
    guesses = f"{result.baseline_accuracy:.1%}", f"{result.baseline_log_loss:.3f}", "0.500"
    intervals = (interval_text(*result.interval(name), form) for name, form in FORMATS.items())
    columns = figure_names().values(), main_cells(result), guesses, intervals
    lines = [list(line) for line in zip(*columns, strict=True)]
    header = ["", tr("model"), tr("baseline"), tr("95% interval")]
    if result.shows_gains:
        name = tr("average precision for {label:q}", label=result.positive_label)
        # Ranking at random has the precision of flagging every row.
        lines += [
            [name, figure(result.average_precision, ".3f"), f"{result.positive_share:.3f}", ""],
            [tr("KS"), figure(result.ks, ".3f"), "0.000", ""],
        ]
    below: list[object] = []
    if (splits := len(result.splits)) > 1:
        below.append(
            tr(
                "Accuracy varies by ±{spread:.1%} (standard deviation over {splits:,} splits).",
                spread=result.spread,
                splits=splits,
            )
        )
    if result.has_costs:
        lines.append([tr("cost per row"), f"{result.cost:.3f}", f"{result.baseline_cost:.3f}", ""])
        below.append(
            tr("The baseline always guesses the commonest class (for cost, the cheapest).")
        )
    else:
        below.append(tr("The baseline always guesses the commonest class."))
    if result.returning:
        header = ["", tr("new subjects"), *header[2:], tr("returning subjects")]
        again = zip_longest(lines, main_cells(result.returning), fillvalue="")
        lines = [[*line, cell] for line, cell in again]
        below.append(
            tr(
                "Related rows were held out together, as one subject. A new subject has no row in "
                "training, and a returning one has some. Go by the kind that you will predict. All "
                "other figures are for new subjects."
            )
        )
    below += result.cut_off_remarks
    below += result.warnings if warns_of_calibration else result.findings
    return Table(header, lines, below=below)


def comparison_table(results: Sequence[Evaluation]) -> Table:
    """Several models that were tested on the same splits, below the baseline."""
    first = results[0]
    header = [tr("model"), tr("accuracy"), tr("spread"), tr("log loss"), tr("AUC")]
    guesses = f"{first.baseline_accuracy:.1%}", "", f"{first.baseline_log_loss:.3f}", "0.500"
    lines = [[tr("baseline: the commonest class"), *guesses]]
    for step, result in enumerate(results, 1):
        accuracy, *others = main_cells(result)
        lines.append([f"{step}. {tr(result.name)}", accuracy, f"±{result.spread:.1%}", *others])
    if first.has_costs:
        header.append(tr("cost"))
        costs = [first.baseline_cost, *(result.cost for result in results)]
        lines = [[*line, f"{cost:.3f}"] for line, cost in zip(lines, costs, strict=True)]
    if not first.returning:
        return Table(header, lines)
    header.append(tr("returning"))
    again = ["", *(f"{(result.returning or result).accuracy:.1%}" for result in results)]
    below = tr(
        "The last column is the accuracy for subjects that come back; the rest, for new ones."
    )
    return Table(
        header, [[*line, cell] for line, cell in zip(lines, again, strict=True)], below=[below]
    )


def period_table(result: Evaluation) -> Table:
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


def class_table(result: Evaluation) -> Table:
    lines = [
        [
            shortened(label, LABEL_WIDTH),
            *(figure(figures[name], ".1%") for name in ("precision", "recall", "f1")),
            row_count(figures["rows"]),
        ]
        for label, figures in result.per_class.items()
    ]
    return Table([tr("class"), tr("precision"), tr("recall"), tr("F1"), tr("rows")], lines)


def _confusion(result: Evaluation) -> Table:
    """The matrix where it fits the screen, and otherwise its largest errors."""
    labels = [shortened(label, LABEL_WIDTH) for label in result.classes]
    largest_errors = Table(
        [tr("actual"), tr("predicted"), tr("rows")],
        [
            [labels[actual], labels[predicted], row_count(rows)]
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
    decided, others = result.decided, result.rule.other_decisions
    header = [
        tr("actual \\ predicted"),
        *labels,
        *(shortened(name, LABEL_WIDTH) for name in others),
    ]
    lines = [[label, *map(row_count, row)] for label, row in zip(labels, decided, strict=True)]
    return Table(header, lines, narrow=largest_errors)


def gains_table_block(result: Evaluation) -> Table:
    header = [tr("decile"), tr("rows"), tr("predicted"), tr("observed"), tr("lift")]
    lines = [
        [
            gain.decile,
            row_count(gain.rows),
            f"{gain.predicted:.1%}",
            f"{gain.observed:.1%}",
            f"{gain.lift:.2f}",
            f"{gain.captured:.1%}",
        ]
        for gain in result.gains
    ]
    above = [tr("Gains for {label:q}, with the likeliest rows first:", label=result.positive_label)]
    return Table([*header, tr("found so far")], lines, above=above)


def top_k_block(result: Evaluation) -> Table:
    shown = {k: share for k, share in result.top_k_accuracy.items() if k in _TOP_K_SHOWN}
    header = [tr("top {count}", count=count) for count in shown]
    return Table(["", *header], [[tr("accuracy"), *(f"{share:.1%}" for share in shown.values())]])


def coverage_block(result: Evaluation) -> Table:
    lines = [
        [f"{line.least_probability:g}", f"{line.answered:.1%}", f"{line.accuracy:.1%}"]
        for line in result.coverage
    ]
    return Table([tr("abstain below"), tr("rows answered"), tr("accuracy")], lines)


def row_count(weight: float) -> str:
    """Summed weights, as a whole number where they are one."""
    return f"{round(weight, 1):,.12g}"
