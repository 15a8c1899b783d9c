"""Evaluating a model, training it on every row, and putting the two on one page."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np
from msgspec import structs

from tallybayes.data.labelled import Labelled
from tallybayes.decisions import DecisionRule
from tallybayes.display import Bar, Block, Paragraph, Table
from tallybayes.errors import Message, TallyWarning, tr
from tallybayes.evaluation.cross_validation import CrossValidation, learning_curve
from tallybayes.evaluation.dataset import Dataset
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.scoring import Scorer
from tallybayes.evaluation.splits import Splitting
from tallybayes.evaluation.training import Candidate
from tallybayes.learning.learners import learn
from tallybayes.learning.runners import Runner
from tallybayes.model.explanation import explain
from tallybayes.model.explanation_display import row_blocks
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic, Settings
from tallybayes.report import performance_charts, summary
from tallybayes.report.canvas import Chart
from tallybayes.report.figure_folder import save_figures
from tallybayes.report.model_charts import ModelCharts
from tallybayes.report.page import Page
from tallybayes.report.tables import TextbookTables

_ALPHAS = (0.0, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
_MISTAKES = 8


@dataclass
class Experiments:
    """The model's own evaluation, and those of its variations on the same splits."""

    evaluation: Evaluation
    # The models of `--compare`.
    steps: list[Evaluation]
    # For a classic model: by smoothing, and by the number of training rows.
    by_alpha: dict[float, Evaluation]
    by_size: dict[int, Evaluation] = field(default_factory=dict)


class Report(Page):
    """One page on how good a model is, where it errs and what it learned.

    It appears in a notebook as that page, and prints as its summary.

    Attributes
    ----------
    verdict : str
        How good the model is, in plain words.
    concerns : list
        The warnings, each with a `title` and a `text`.
    evaluation : Evaluation
        The figures, as `evaluate` gives them.
    figures : dict
        The charts as Matplotlib figures, by name.
    notes : list of str
        What was found in the table.

    Examples
    --------
    >>> from tallybayes import NaiveBayes, make_report
    >>> rows, labels = [[1.0], [1.5], [2.5], [7.0], [8.5], [9.0]], list("aaabbb")
    >>> report = make_report(rows, labels, NaiveBayes(), folds=3)
    >>> [concern.title for concern in report.concerns], "decision_regions" in report.figures
    (['Few rows'], True)
    """

    template = "report.html"

    def __init__(
        self,
        title: str,
        dataset: Dataset,
        model: Model,
        experiments: Experiments,
        messages: list[Message],
    ) -> None:
        super().__init__(title)
        self.model, self.evaluation, self.messages = model, experiments.evaluation, messages
        self._experiments = experiments
        self._left_out = dataset.survey.left_out | model.schema.left_out
        scorer = Scorer(model, dataset.classes, self.evaluation.rule)
        batch, labels, weights, classes = dataset.survey.sample
        # Rare classes are sampled more often, so their rows weigh less.
        weights = weights * dataset.survey.stands_for[labels]
        self._sample = Labelled(scorer.bound(batch), labels, weights, classes)
        self._model_charts = ModelCharts(scorer, self._sample)

    @property
    def verdict(self) -> str:
        return summary.verdict(self.evaluation)

    @property
    def concerns(self) -> list[summary.Concern]:
        return [
            *summary.table_concerns(self.evaluation, self.model, self.messages),
            *summary.prediction_concerns(self.evaluation, self.model),
        ]

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.messages))

    def save_figures(self, folder: str | PathLike[str]) -> None:
        """Save each chart as a PNG file, such as roc.png or evidence-age.png.

        Parameters
        ----------
        folder : str or path
            It is made if need be.
        """
        for note in save_figures(self.figures, folder):
            warnings.warn(str(note), TallyWarning, stacklevel=2)

    def blocks(self) -> list[Block]:
        concerns = [tr("{title}: {text}", **concern._asdict()) for concern in self.concerns]
        return [Paragraph(self.verdict, *concerns), *self.evaluation.blocks()]

    def _draw(self) -> dict[str, Chart]:
        experiments, settings = self._experiments, self.model.settings
        charts = performance_charts.performance_charts(self.evaluation)
        if isinstance(settings, Classic):
            by_alpha = experiments.by_alpha
            charts["smoothing"] = performance_charts.smoothing_chart(by_alpha, settings.alpha)
        charts |= self._model_charts.draw() | performance_charts.decision_charts(self.evaluation)
        if experiments.by_size:
            charts["learning_curve"] = performance_charts.learning_curve_chart(experiments.by_size)
        return charts

    def _contents(self) -> dict[str, Any]:
        is_classic = isinstance(self.model.settings, Classic)
        return {
            "model": self.model,
            "result": self.evaluation,
            "verdict": self.verdict,
            "concerns": self.concerns,
            "notes": [note for note in self.messages if note.kind not in summary.WARNING_NOTES],
            "steps": self._experiments.steps,
            "learned": self._model_charts,
            "left_out": self._left_out,
            "textbook": TextbookTables.of(self.model) if is_classic else None,
            "worked_row": self._worked_row() if is_classic else None,
        }

    def _worked_row(self) -> list[Block]:
        """The arithmetic for one training row, as `explain` prints it."""
        model, sample = self.model, self._sample
        # A rule is for the table's classes, and a test table may have added to those.
        rule = self.evaluation.rule if self.evaluation.classes == model.classes else DecisionRule()
        blocks = row_blocks(explain(model, sample.batch.take(np.arange(1))), rule)
        label = tr("This row's true label is {label:q}.", label=model.classes[sample.labels[0]])
        return [Paragraph(label), *(block for block in blocks if not _has_bars(block))]


def _has_bars(block: Block) -> bool:
    """The bars of log odds say again what the arithmetic has said."""
    return isinstance(block, Table) and any(isinstance(cell, Bar) for cell in block.rows[0])


def report_on(
    dataset: Dataset,
    splitting: Splitting,
    settings: Settings,
    runner: Runner,
    rule: DecisionRule,
    steps: Sequence[Candidate] = (),
    title: str = "",
) -> Report:
    """`steps` are other models to list beside this one."""
    ours = Candidate.of(settings)
    experiments = _cross_validate(dataset, splitting, ours, steps, runner, rule)
    if isinstance(settings, Classic):
        experiments.by_size = learning_curve(dataset, splitting, ours, runner, rule)
    model, model_notes = learn(ours.source(dataset, splitting), settings, runner)
    # Where a split's model and the final one note the same thing, the final one's figures stand.
    restated = {note.kind for note in model_notes}
    notes = [
        note
        for note in experiments.evaluation.messages
        if note in dataset.notes or note.kind not in restated
    ]
    return Report(title, dataset, model, experiments, list(dict.fromkeys(notes + model_notes)))


def _cross_validate(
    dataset: Dataset,
    splitting: Splitting,
    ours: Candidate,
    steps: Sequence[Candidate],
    runner: Runner,
    rule: DecisionRule,
) -> Experiments:
    """Our model, the steps and each smoothing, with those that are alike trained only once."""
    smoothed = {}
    if isinstance(settings := ours.settings, Classic):
        for alpha in {*_ALPHAS, settings.alpha}:
            smoothed[alpha] = Candidate.of(structs.replace(settings, alpha=alpha))
    distinct: list[Candidate] = []
    for candidate in (ours, *smoothed.values(), *steps):
        if candidate not in distinct:
            distinct.append(candidate)
    results = CrossValidation(dataset, splitting, distinct, runner, rule, _MISTAKES).run()
    return Experiments(
        results[0],
        [replace(results[distinct.index(step)], name=step.name) for step in steps],
        {alpha: results[distinct.index(candidate)] for alpha, candidate in smoothed.items()},
    )
