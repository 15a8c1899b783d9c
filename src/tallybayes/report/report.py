"""Evaluating a model, training it on every row, and putting the two on one page."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from os import PathLike
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from msgspec import structs

from tallybayes.errors import counted
from tallybayes.evaluation.candidates import Candidate
from tallybayes.evaluation.cross_validation import Trial
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.splits import Splitting
from tallybayes.evaluation.table import Table
from tallybayes.io.atomic import atomic_write
from tallybayes.learning.learners import learn
from tallybayes.learning.runners import Runner
from tallybayes.model.explanation import part_name
from tallybayes.model.importance import column_importances, ranked_parts
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic, Settings
from tallybayes.report import canvas, columns, performance, summary
from tallybayes.report.evidence import Lens, factor
from tallybayes.report.nomogram import nomogram

_ALPHAS = (0.0, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
_MISTAKES, _RANKED_COLUMNS, _LEADING_COLUMNS, _LEADING_PAIRS = 8, 15, 8, 4
# Evidence that moves less probability than this is not worth a chart.
_NEGLIGIBLE = 1e-4
_PAGE = ("page.html", "page.css")


class Report:
    """A page to `save`. `figures` holds its charts by name, and `evaluation` its figures."""

    def __init__(
        self,
        title: str,
        table: Table,
        model: Model,
        evaluation: Evaluation,
        notes: list[str],
        by_alpha: Mapping[float, Evaluation],
        steps: Sequence[Evaluation],
    ) -> None:
        self.title, self.model, self.evaluation = title, model, evaluation
        self.notes, self._steps = notes, steps
        self.verdict = summary.verdict(evaluation, model)
        self._lens, self._parts = Lens(model), ranked_parts(model)
        self._leaks = summary.leaks(model, self._parts)
        self.concerns = list(summary.concerns(evaluation, self._lens, self._leaks))
        shares = column_importances(model, self._parts)
        self._importances = dict(sorted(shares.items(), key=lambda item: -item[1]))
        self._left_out = table.survey.left_out | model.schema.left_out
        self._thresholds: list[tuple[float, float, float, float]] = []
        self.figures: dict[str, Figure] = {}
        # The leading columns and pairs, each with a remark on its charts.
        self._columns: dict[str, str] = {}
        self._pairs: dict[str, str] = {}
        with canvas.styled():
            self._draw_performance(by_alpha)
            self._draw_model(table)

    def _draw_performance(self, by_alpha: Mapping[float, Evaluation]) -> None:
        result, figures = self.evaluation, self.figures
        focus = self._lens.focus if len(result.classes) == 2 else None
        figures["confusion"] = performance.confusion(result)
        if not np.isnan(result.auc):
            figures["roc"] = performance.roc(result, focus)
            figures["precision_recall"] = performance.precision_recall(result, focus)
            if focus is not None:
                self._thresholds = performance.thresholds(result.rankings[focus])
        figures["calibration"] = performance.calibration(result, focus)
        if isinstance(settings := self.model.settings, Classic):
            figures["smoothing"] = performance.smoothing(by_alpha, settings.alpha)

    def _draw_model(self, table: Table) -> None:
        lens, figures, sample = self._lens, self.figures, table.survey.sample
        telling = [ranked for ranked in self._parts if ranked.effect > _NEGLIGIBLE]
        if not telling:
            return
        leaders = list(self._importances.items())[:_RANKED_COLUMNS]
        figures["importance"] = columns.importance(dict(leaders))
        single = {ranked.part[0]: ranked for ranked in telling if len(ranked.part) == 1}
        # With many classes, each column's charts are twice as tall.
        most = _LEADING_COLUMNS if lens.has_colours else _LEADING_COLUMNS // 2
        leading = [single[name] for name in self._importances if name in single][:most]
        for ranked in leading:
            (name,) = ranked.part
            charts = columns.column_charts(lens, ranked, sample)
            figures[f"distribution: {name}"], figures[f"evidence: {name}"] = charts[:2]
            self._columns[name] = charts.remark
        for ranked in [it for it in telling if len(it.part) == 2][:_LEADING_PAIRS]:
            name = part_name(ranked.part)
            figures[f"pair: {name}"], self._pairs[name] = columns.pair_chart(lens, ranked)
        if leading and lens.focus is not None:
            figures["nomogram"] = nomogram(lens, leading, sample.batch)

    def html(self) -> str:
        """The page. It has no script, and loads nothing."""
        pages = jinja2.Environment(
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda it: it if isinstance(it, Markup) else canvas.printable(it),
        )
        pages.filters |= {
            "counted": counted,
            "factor": factor,
            "formatted": lambda value, form: "–" if np.isnan(value) else format(value, form),
            "short": canvas.short,
            "svg": lambda name: Markup(canvas.svg(self.figures[name], name)),
        }
        page, style = (files(__package__).joinpath(it).read_text("utf-8") for it in _PAGE)
        model, parts = self.model, self._parts
        return pages.from_string(page).render(
            style=Markup(style),
            title=self.title,
            model=model,
            is_classic=isinstance(model.settings, Classic),
            result=self.evaluation,
            verdict=self.verdict,
            concerns=self.concerns,
            # A leak has its place among the concerns.
            notes=[note for note in self.notes if not (self._leaks and "may be a leak" in note)],
            steps=self._steps,
            figures=self.figures,
            thresholds=self._thresholds,
            lens=self._lens,
            matrix_classes=performance.MATRIX_CLASSES,
            importances=self._importances,
            left_out=self._left_out,
            columns=self._columns,
            pairs=self._pairs,
            larger=[part_name(it.part) for it in parts if len(it.part) > 2][:_LEADING_PAIRS],
        )

    def save(self, path: str | PathLike[str]) -> None:
        page = self.html()
        with atomic_write(path) as temporary:
            temporary.write_text(page, "utf-8")


def report_on(
    table: Table,
    splitting: Splitting,
    settings: Settings,
    runner: Runner,
    costs: Mapping[Any, float] | None = None,
    steps: Sequence[Candidate] = (),
    title: str = "",
) -> Report:
    """`steps` are other models to list beside this one."""
    ours = Candidate.of(settings)
    smoothed = {}
    if isinstance(settings, Classic):
        for alpha in {*_ALPHAS, settings.alpha}:
            smoothed[alpha] = Candidate.of(structs.replace(settings, alpha=alpha))
    candidates = [ours, *smoothed.values(), *steps]
    distinct = [it for at, it in enumerate(candidates) if it not in candidates[:at]]
    results = Trial(table, splitting, distinct, runner, costs, _MISTAKES).run()

    def result_of(candidate: Candidate) -> Evaluation:
        return results[distinct.index(candidate)]

    model, notes = learn(ours.source(table, splitting), settings, runner)
    return Report(
        title,
        table,
        model,
        results[0],
        list(dict.fromkeys(results[0].notes + notes)),
        {alpha: result_of(candidate) for alpha, candidate in smoothed.items()},
        [replace(result_of(step), name=step.name) for step in steps],
    )
