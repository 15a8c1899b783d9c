"""A self-contained HTML page: it has no script, and loads nothing."""

from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import jinja2
from markupsafe import Markup

from tallybayes.display import Block, Displayable, as_html, safe, shortened
from tallybayes.errors import tr
from tallybayes.evaluation import result as presentation
from tallybayes.io.atomic import atomic_write
from tallybayes.io.output_kinds import check_destination
from tallybayes.locale import current_language
from tallybayes.report import summary, tables
from tallybayes.report.canvas import Chart
from tallybayes.report.performance_charts import MATRIX_CLASSES
from tallybayes.report.style import COLOURS, styled


class Page(Displayable):
    """Like every result, a page is worded when it is shown, in the language of that moment."""

    # The file in `templates/` that holds its text.
    template: ClassVar[str]

    def __init__(self, title: str) -> None:
        self.title = title
        self._figures_by_language: dict[str, dict[str, Chart]] = {}

    @property
    def figures(self) -> dict[str, Chart]:
        """The charts, by names that are the same in every language."""
        language = current_language()
        if language not in self._figures_by_language:
            with styled():
                self._figures_by_language[language] = self._draw()
        return self._figures_by_language[language]

    def _draw(self) -> dict[str, Chart]:
        raise NotImplementedError

    def _contents(self) -> dict[str, Any]:
        """What the template reads, besides the title and the figures."""
        raise NotImplementedError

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

    def _render(self, is_document: bool) -> str:
        return (
            _templates()
            .get_template(self.template)
            .render(
                is_document=is_document,
                language=current_language(),
                title=self.title,
                figures=self.figures,
                **self._contents(),
            )
        )


@cache
def _templates() -> jinja2.Environment:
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
        "presentation": presentation,
        "summary": summary,
        "tables": tables,
        "COLOURED_CLASSES": len(COLOURS),
        "MATRIX_CLASSES": MATRIX_CLASSES,
    }
    templates.filters |= {"shortened": shortened, "html": _blocks_as_markup, "svg": _svg_as_markup}
    return templates


def _blocks_as_markup(blocks: Block | list[Block]) -> Markup:
    return Markup(as_html(blocks if isinstance(blocks, list) else [blocks]))


def _svg_as_markup(chart: Chart, name: str) -> Markup:
    return Markup(chart.svg_element(name))
