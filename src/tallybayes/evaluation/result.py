"""The one result of judging a model's predictions, with its tables and its JSON."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.source import Rows
from tallybayes.display import Block, Displayable, Paragraph, Table, shortened
from tallybayes.errors import Message, Option, tr, translatable
from tallybayes.evaluation.figures import MAIN_FIGURES, Figures
from tallybayes.evaluation.scoring import Lot, Mistake, Outcomes, Scorer
from tallybayes.explain.description import target_line
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks
from tallybayes.model.settings import Classic, Settings

LABEL_WIDTH = 30
FORMATS = {"accuracy": ".1%", "log_loss": ".3f", "auc": ".3f"}
_MATRIX_CLASSES = 100
_CONFUSIONS_SHOWN = 10
_TOP_K_SHOWN = (1, 2, 3, 5, 10)
# Up to this share a class is rare, and its ranking says more than the accuracy does.
_RARE_SHARE = 0.25
# Abstaining is worth a table with more classes or rows than a class exercise has.
_FEW_CLASSES, _FEW_ROWS = 10, 2000


class Period(NamedTuple):
    """The first and last time that a split tested, as they are shown."""

    first: str
    last: str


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
    >>> result.as_dict()["baseline"]["accuracy"], result.confusion.tolist()
    (0.5, [[4.0, 0.0], [0.0, 4.0]])
    """

    # The model's name, in English.
    name: str
    # What was tested, as a phrase that follows "tested on".
    description: Message
    target: str
    # The labelled rows of the table.
    rows: int = 0
    messages: list[Message] = field(default_factory=list)
    # For each split, the rows that its model learned from and, in order of time, what it tested.
    training_rows: list[int] = field(default_factory=list)
    periods: list[Period] = field(default_factory=list)
    # The model that was tested, if there was only one, and a row that it was tested on.
    model: Model | None = None
    first_tested: Rows | None = None
    returning: Figures | None = None
    # The test rows that the prior decided, and what else scoring met.
    undecided_rows: int = 0
    remarks: Remarks = field(default_factory=Remarks)
    # The surest mistakes, of which so many are kept.
    mistakes: list[Mistake] = field(default_factory=list)
    most_mistakes: int = 0

    def test(
        self, scorer: Scorer, lot: Lot, outcomes: Outcomes, remarks: Remarks, split: int = 0
    ) -> None:
        """Count what a split's model said of some labelled rows."""
        self.count(outcomes, scorer.class_counts, split)
        if self.model and not self.first_tested:
            self.first_tested = lot.rows.take(outcomes.positions[:1], copy=True)
        self.undecided_rows += remarks.undecided
        self.remarks += replace(remarks, undecided=0)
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

    def tables(self, warns_of_calibration: bool = True) -> Iterator[Block]:
        """The main figures, and then each table that serves."""
        yield main_table(self, warns_of_calibration)
        if self.periods:
            yield period_table(self)
        yield from (class_table(self), _confusion(self))
        if self.shows_gains:
            yield gains_table_block(self)
        if self.top_k_accuracy:
            yield top_k_block(self)
        if self.shows_coverage:
            yield coverage_block(self)

    @property
    def shows_gains(self) -> bool:
        """Whether average precision, KS and gains serve: for a rare class, or with a cut-off."""
        return bool(self.gains) and (self.positive_share <= _RARE_SHARE or self.rule.has_cut_off)

    @property
    def shows_coverage(self) -> bool:
        is_large = len(self.classes) > _FEW_CLASSES or self.test_rows / self.repeats > _FEW_ROWS
        return bool(self.coverage) and (is_large or self.rule.has_cut_off)

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.messages))

    @property
    def warnings(self) -> list[Message]:
        """What the predictions showed that the figures alone do not."""
        return [*self.findings, *filter(None, [self.calibration_warning])]

    @property
    def findings(self) -> Iterator[Message]:
        """Notes on the zero probabilities that were met."""
        if undecided := self.undecided_rows:
            yield Message(
                "undecided-rows",
                "Every test row had a zero probability in every class, so the prior decided. "
                "Smoothing avoids this: alpha 1 is Laplace smoothing."
                if undecided == self.test_rows
                else "{undecided:,} of {tested:,} test rows had a zero probability in every class, "
                "so the prior decided. Smoothing avoids this: alpha 1 is Laplace smoothing.",
                undecided=undecided,
                tested=self.test_rows,
            )
        if self.was_untrained.any():
            yield Message(
                "untrained-classes",
                "Rows of {labels:list} were tested by a model that had no such rows to learn "
                "from. They count as errors, each with a log loss of 34.5.",
                labels=[self.classes[k] for k in np.flatnonzero(self.was_untrained)],
            )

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
    def cut_off_remarks(self) -> Iterator[Message]:
        """How costs or a threshold chose the answers, and what that did to the accuracy."""
        if threshold := self.rule.threshold:
            yield Message(
                "threshold",
                "The model answers {label:q} where its probability is at least {least:g}.",
                label=self.classes[threshold.index],
                least=threshold.probability,
            )
        confusion, answered = self.confusion, self.confusion.sum()
        if self.rule.other_decisions and not answered:
            yield Message(
                "only-other-decisions",
                "Every row gets {decisions:list}, none of which is a label. So accuracy does not "
                "apply: judge by the cost.",
                decisions=self.rule.other_decisions,
            )
        elif 0 < answered < self.decided.sum():
            yield Message(
                "other-decisions",
                "{share:.1%} of the rows get {decisions:list}, which counts as not right. Of "
                "the other rows, {accuracy:.1%} are right.",
                share=1 - answered / self.decided.sum(),
                decisions=self.rule.other_decisions,
                accuracy=confusion.trace() / answered,
            )
        elif answered and self.rule.has_cut_off and self.accuracy < self.baseline_accuracy:
            # The class that is answered most beyond its share is the one that the cut-off favours.
            label = self.classes[(confusion.sum(axis=0) - confusion.sum(axis=1)).argmax()]
            yield Message(
                "below-a-guess",
                "Accuracy is below a guess's because the cut-off answers {label:q} even where "
                "another label is likelier. That finds {recall:.0%} of those rows, at the "
                "price of false alarms, and accuracy counts both kinds of mistake alike.",
                label=label,
                recall=np.nan_to_num(self.per_class[label]["recall"]),
            )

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
            figures |= named(self, ["positive_label", "average_precision", "ks"])
            figures["gains"] = [gain._asdict() for gain in self.gains]
        if len(self.classes) > 2:
            figures["top_k_accuracy"] = {str(k): share for k, share in self.top_k_accuracy.items()}
            figures["coverage"] = [line._asdict() for line in self.coverage]
        if self.periods:
            figures["periods"] = [
                period._asdict() | {"rows": split.test_rows} | named(split)
                for period, split in zip(self.periods, self.splits, strict=True)
            ]
        return figures | {
            "baseline": baseline,
            "method": str(self.description),
            "split_accuracies": self.accuracies.tolist(),
            "test_rows": self.test_rows,
            "undecided_rows": self.undecided_rows,
            "classes": self.classes,
            "per_class": {str(label): own for label, own in self.per_class.items()},
            "confusion": self.confusion.tolist(),
            "notes": self.notes + list(map(str, self.warnings)),
        }


def model_name(settings: Settings) -> str:
    return translatable("classic") if isinstance(settings, Classic) else translatable("tuned")


def named(figures: object, names: Iterable[str] = MAIN_FIGURES) -> dict[str, Any]:
    return {name: getattr(figures, name) for name in names}


def figure(value: Any, form: str) -> str:
    """A value as a cell, or a dash where it is undefined.

    The form is a format, or "label" for users' text, or "rows" for summed weights.
    """
    if value is None or (isinstance(value, float) and isnan(value)):
        return "-"
    if form == "label":
        return shortened(value, LABEL_WIDTH)
    if isinstance(value, str):
        return value
    return f"{round(value, 1):,.12g}" if form == "rows" else format(value, form)


def table(header: list[str], forms: list[str], rows: Iterable[Iterable], **layout: Any) -> Table:
    """Rows of values, with a form for each column."""
    return Table(header, [list(map(figure, row, forms)) for row in rows], **layout)


def figure_names() -> dict[str, str]:
    return {"accuracy": tr("accuracy"), "log_loss": tr("log loss"), "auc": tr("AUC")}


def interval_text(low: float, high: float, form: str) -> str:
    ends = {"first": figure(low, form), "last": figure(high, form)}
    return "-" if isnan(low) else tr("{first} to {last}", **ends)


def introduction(result: Evaluation, subject: str, chosen_by_name: bool) -> Paragraph:
    """The target and the table's size, and then `subject`, a sentence on what was tested."""
    size = {"rows": result.rows, "classes": len(result.classes)}
    line = tr("{rows:rows}, {classes:classes}. {subject}", **size, subject=subject)
    return Paragraph(target_line(result.target, chosen_by_name), line)


def main_table(result: Evaluation, warns_of_calibration: bool = True) -> Table:
    """The model beside the baseline, and what needs saying about both."""
    header = ["", tr("model"), tr("baseline"), tr("95% interval")]
    guesses = {"accuracy": result.baseline_accuracy, "log_loss": result.baseline_log_loss}
    lines: list[list[Any]] = []
    for name, form in FORMATS.items():
        pair = figure(getattr(result, name), form), figure(guesses.get(name, 0.5), form)
        lines.append([figure_names()[name], *pair, interval_text(*result.interval(name), form)])
    if result.shows_gains:
        title = tr("average precision for {label:q}", label=result.positive_label)
        # Ranking at random has the precision of flagging every row.
        lines.append([title, result.average_precision, result.positive_share, ""])
        lines.append([tr("KS"), result.ks, 0, ""])
    below: list[object] = [tr("The baseline always guesses the commonest class.")]
    if result.has_costs:
        lines.append([tr("cost per row"), result.cost, result.baseline_cost, ""])
        below = [tr("The baseline always guesses the commonest class (for cost, the cheapest).")]
    if (splits := len(result.splits)) > 1:
        varies = tr(
            "Accuracy varies by ±{spread:.1%} (standard deviation over {splits:,} splits).",
            spread=result.spread,
            splits=splits,
        )
        below.insert(0, varies)
    if result.returning:
        header = ["", tr("new subjects"), *header[2:], tr("returning subjects")]
        again = map(figure, named(result.returning).values(), FORMATS.values())
        lines = [[*line, next(again, "")] for line in lines]
        below.append(
            tr(
                "Related rows were held out together, as one subject. A new subject has no row in "
                "training, and a returning one has some. Go by the kind that you will predict. All "
                "other figures are for new subjects."
            )
        )
    below += result.cut_off_remarks
    below += result.warnings if warns_of_calibration else result.findings
    return table(header, [".3f"] * len(header), lines, below=below)


def comparison_table(results: Sequence[Evaluation]) -> Table:
    """Several models that were tested on the same splits, below the baseline."""
    first, below = results[0], []
    names = [f"{step}. {tr(result.name)}" for step, result in enumerate(results, 1)]
    columns = {
        tr("model"): [tr("baseline: the commonest class"), *names],
        tr("accuracy"): [f"{first.baseline_accuracy:.1%}", *(f"{r.accuracy:.1%}" for r in results)],
        tr("spread"): ["", *(f"±{result.spread:.1%}" for result in results)],
        tr("log loss"): [first.baseline_log_loss, *(result.log_loss for result in results)],
        tr("AUC"): [0.5, *(result.auc for result in results)],
    }
    if first.has_costs:
        columns[tr("cost")] = [first.baseline_cost, *(result.cost for result in results)]
    if first.returning:
        columns[tr("returning")] = ["", *(f"{(r.returning or r).accuracy:.1%}" for r in results)]
        below.append(
            tr(
                "The last column is the accuracy for subjects that come back; the rest, for new "
                "ones."
            )
        )
    return table(
        list(columns), [".3f"] * len(columns), zip(*columns.values(), strict=True), below=below
    )


def period_table(result: Evaluation) -> Table:
    header = [tr("from"), tr("to"), tr("rows"), tr("accuracy"), tr("baseline"), tr("log loss")]
    lines = [
        (*period, own.test_rows, own.accuracy, own.baseline_accuracy, own.log_loss, own.auc)
        for period, own in zip(result.periods, result.splits, strict=True)
    ]
    forms = ["", "", "rows", ".1%", ".1%", ".3f", ".3f"]
    above = [tr("Each period, predicted from the rows before it:")]
    return table([*header, tr("AUC")], forms, lines, left=(0, 1), above=above)


def class_table(result: Evaluation) -> Table:
    header = [tr("class"), tr("precision"), tr("recall"), tr("F1"), tr("rows")]
    lines = [
        (label, own["precision"], own["recall"], own["f1"], own["rows"])
        for label, own in result.per_class.items()
    ]
    return table(header, ["label", ".1%", ".1%", ".1%", "rows"], lines)


def _confusion(result: Evaluation) -> Table:
    """The matrix where it fits the screen, and otherwise its largest errors."""
    classes, errors = result.classes, result.confusion * (1 - np.eye(len(result.classes)))
    largest = np.argsort(-errors, axis=None, kind="stable")[:_CONFUSIONS_SHOWN]
    cells = zip(*np.unravel_index(largest, errors.shape), strict=True)
    lines = [(classes[i], classes[j], errors[i, j]) for i, j in cells if errors[i, j]]
    header, option = [tr("actual"), tr("predicted"), tr("rows")], Option("--json", "confusion")
    above = [tr("The commonest confusions ({option} has the whole matrix):", option=option)]
    narrow = table(header, ["label", "label", "rows"], lines, left=(0, 1), above=above)
    if len(classes) > _MATRIX_CLASSES:
        return narrow
    names = [figure(decision, "label") for decision in result.rule.decisions(classes)]
    matrix = [(name, *row) for name, row in zip(names, result.decided, strict=False)]
    header = [tr("actual \\ predicted"), *names]
    return table(header, ["rows"] * len(header), matrix, narrow=narrow)


def gains_table_block(result: Evaluation) -> Table:
    header = [tr("decile"), tr("rows"), tr("predicted"), tr("observed"), tr("lift")]
    forms = ["rows", "rows", ".1%", ".1%", ".2f", ".1%"]
    above = [tr("Gains for {label:q}, with the likeliest rows first:", label=result.positive_label)]
    return table([*header, tr("found so far")], forms, result.gains, above=above)


def top_k_block(result: Evaluation) -> Table:
    shown = {k: share for k, share in result.top_k_accuracy.items() if k in _TOP_K_SHOWN}
    header = [tr("top {count}", count=count) for count in shown]
    return Table(["", *header], [[tr("accuracy"), *(f"{share:.1%}" for share in shown.values())]])


def coverage_block(result: Evaluation) -> Table:
    header = [tr("abstain below"), tr("rows answered"), tr("accuracy")]
    return table(header, ["g", ".1%", ".1%"], result.coverage)
