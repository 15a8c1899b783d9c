"""The one page of `report` and `check`. It has no script, and loads nothing.

Its sections are in `templates/`, and each appears if there is something to put in it.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from tallybayes import display
from tallybayes.data.source import Rows
from tallybayes.decisions import DecisionRule
from tallybayes.display import Bar, Block, Displayable, Heading, Paragraph, Table, safe
from tallybayes.errors import Message, TallyWarning, tr
from tallybayes.evaluation import result as evaluation_tables
from tallybayes.evaluation.check import Check
from tallybayes.evaluation.drift import Drift
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.scoring import Scorer
from tallybayes.explain import description
from tallybayes.explain.description import headline, parts_lines, settings_lines
from tallybayes.explain.explanation import Answer, Explanation
from tallybayes.io.destinations import atomic_write, check_destination
from tallybayes.locale import current_language
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.report import performance_charts, summary, tables
from tallybayes.report.canvas import COLOURS, Chart, styled
from tallybayes.report.model_charts import ModelCharts
from tallybayes.report.plots import save_figures
from tallybayes.version import __version__

_DRIFTS_DRAWN = 7
# What the model learned, and all the page's charts by name.
_Drawings = tuple[ModelCharts, dict[str, Chart]]


class WorkedRow(NamedTuple):
    """A row whose answer is shown step by step."""

    # Which row it is.
    caption: Message
    explanation: Explanation
    rule: DecisionRule

    def blocks(self) -> list[Block]:
        blocks = Answer(self.explanation, self.rule).blocks()
        if isinstance(self.explanation.model.settings, Classic):
            # The bars of log odds say again what the arithmetic has said.
            blocks = [block for block in blocks if not _has_bars(block)]
        return [Paragraph(self.caption), *blocks]


def _has_bars(block: Block) -> bool:
    return isinstance(block, Table) and any(isinstance(cell, Bar) for cell in block.rows[0])


@dataclass(repr=False, eq=False, kw_only=True)
class Report(Displayable):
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

    model: Model
    # The model's answers, in the classes of the table, and some of that table's rows.
    scorer: Scorer
    sample: Rows
    # None for a check of rows that have no labels.
    evaluation: Evaluation | None
    messages: list[Message]
    title: str = ""
    # A line for each file that was read.
    files: Sequence[Message] = ()
    check: Check | None = None
    worked_rows: Sequence[WorkedRow] = ()
    # The models of `--compare`; and a classic model by smoothing, and by its training rows.
    steps: Sequence[Evaluation] = ()
    by_alpha: dict[float, Evaluation] = field(default_factory=dict)
    by_size: dict[int, Evaluation] = field(default_factory=dict)
    _by_language: dict[str, _Drawings] = field(default_factory=dict, init=False)

    @classmethod
    def of_check(cls, check: Check, title: str, files: Sequence[Message]) -> "Report":
        """The page of a saved model."""
        result = check.evaluation
        return cls(
            model=check.model,
            scorer=check.scorer,
            sample=check.sample,
            evaluation=result,
            messages=list(dict.fromkeys(check.messages + (result.messages if result else []))),
            title=title,
            files=files,
            check=check,
        )

    @property
    def verdict(self) -> str:
        if self.check:
            return str(self.check.verdict)
        assert self.evaluation
        return summary.verdict(self.evaluation)

    @property
    def concerns(self) -> list[summary.Concern]:
        if not (result := self.evaluation):
            return []
        zeros = [summary.Concern(tr("Zero probabilities"), str(note)) for note in result.findings]
        # A check has its verdicts in place of the others.
        others = [] if self.check else summary.concerns(result, self.model, self.messages)
        return [*others, *zeros]

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.messages))

    @property
    def figures(self) -> dict[str, Chart]:
        """The charts in the current language, by names that are the same in every language."""
        return self._drawings()[1]

    def html(self) -> str:
        """The whole page.

        Returns
        -------
        str
        """
        return self._render(is_document=True)

    def _repr_html_(self) -> str:
        return self._render(is_document=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page.

        Parameters
        ----------
        path : str or path
            A name that ends in .html. A file that is there is replaced only if it is a page.
        """
        check_destination(Path(path), "page")
        page = self.html()
        with atomic_write(path) as temporary:
            temporary.write_text(page, "utf-8")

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
        if self.check:
            return self.check.blocks()
        assert self.evaluation
        concerns = [tr("{title}: {text}", **concern._asdict()) for concern in self.concerns]
        return [Paragraph(self.verdict, *concerns), *self.evaluation.blocks()]

    def to_markdown(self) -> str:
        """The summary, the settings, a classic model's tables and the worked rows, as Markdown.

        Returns
        -------
        str
        """
        blocks = [*self.blocks(), Heading(tr("The model")), *self._facts()]
        if steps := tables.textbook_steps(self._worked_model):
            blocks.append(Paragraph(self._rows_of_steps()))
        for title, caption, parameters in steps:
            blocks += [Heading(title), Paragraph(caption), *parameters]
        for row in self.worked_rows:
            blocks += [Heading(tr("One row, worked out")), *row.blocks()]
        return display.as_markdown(blocks)

    def _facts(self) -> list[Block]:
        """What a reviewer needs to tell this model, and this page, from any other."""
        model = self.model
        parts = [] if isinstance(model.settings, Classic) else parts_lines(model)
        return [
            Paragraph(*headline(model), *settings_lines(model)),
            Paragraph(*parts),
            *tables.cut_off_blocks(self.scorer.rule, self.scorer.classes),
            Paragraph(*self.files),
        ]

    @property
    def _worked_model(self) -> Model:
        """The model that was tested, if there was only one."""
        return (self.evaluation and self.evaluation.model) or self.model

    def _rows_of_steps(self) -> str:
        return tr(
            "These are the steps of the model that was tested, which learned from {rows:rows}."
            if self.check or (self.evaluation and self.evaluation.model)
            else "These steps use all {rows:rows}. "
            "Each split tested a model that learned from fewer.",
            rows=self._worked_model.rows,
        )

    def _drifts(self) -> dict[str, Drift]:
        """By their charts' names: the columns that drifted most, and the predictions."""
        if not (check := self.check):
            return {}
        drifts = {f"drift: {name}": check.columns[name] for name in check.drifted[:_DRIFTS_DRAWN]}
        return drifts | ({"predictions": check.predictions} if check.predictions else {})

    def _drawings(self) -> _Drawings:
        if (language := current_language()) in self._by_language:
            return self._by_language[language]
        result, settings = self.evaluation, self.model.settings
        with styled():
            charts = performance_charts.of_evaluation(result) if result else {}
            if self.by_alpha and isinstance(settings, Classic):
                charts["smoothing"] = performance_charts.smoothing(self.by_alpha, settings.alpha)
            learned = ModelCharts(self.scorer, self.sample)
            charts |= learned.figures
            if self.by_size:
                charts["learning_curve"] = performance_charts.learning_curve(self.by_size)
            charts |= {name: performance_charts.drift(own) for name, own in self._drifts().items()}
        return self._by_language.setdefault(language, (learned, charts))

    def _render(self, is_document: bool) -> str:
        learned, figures = self._drawings()
        return _template().render(
            is_document=is_document,
            language=current_language(),
            page=self,
            model=self.model,
            result=self.evaluation,
            check=self.check,
            figures=figures,
            facts=self._facts(),
            drifts=self._drifts(),
            learned=learned,
            textbook=tables.textbook_steps(self._worked_model),
            rows_of_steps=self._rows_of_steps(),
        )


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # All that is not markup is text: it is escaped, and its control characters spelled out.
        finalize=lambda value: value if isinstance(value, Markup) else safe(value),
    )
    templates.globals |= {
        "tr": tr,
        "version": __version__,
        "presentation": evaluation_tables,
        "description": description,
        "summary": summary,
        "tables": tables,
        "COLOURED_CLASSES": len(COLOURS),
        "MATRIX_CLASSES": performance_charts.MATRIX_CLASSES,
    }
    templates.filters |= {
        "shortened": display.shortened,
        "html": lambda own: Markup(display.as_html(own if isinstance(own, list) else [own])),
        "svg": lambda chart, name: Markup(chart.svg_element(name)),
    }
    return templates.get_template("page.html")
