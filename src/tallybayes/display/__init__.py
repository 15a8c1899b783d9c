"""Results for people to read.

A result is built once, as a list of blocks: headings, paragraphs and tables. The same blocks are
shown as terminal text, as a `repr`, as Markdown, and as HTML in a notebook or a report. Blocks hold
users' text as it is; it is made harmless when it is shown.
"""

from tallybayes.display.blocks import Bar, Block, Formula, Heading, Paragraph, Table
from tallybayes.display.characters import safe, shortened, text_width
from tallybayes.display.html import as_html
from tallybayes.display.markdown import as_markdown
from tallybayes.display.text import as_text

__all__ = [
    "Bar",
    "Block",
    "Displayable",
    "Formula",
    "Heading",
    "Paragraph",
    "Table",
    "as_html",
    "as_markdown",
    "as_text",
    "safe",
    "shortened",
    "text_width",
]


class Displayable:
    """A result that prints, and appears in a notebook, as the command line shows it.

    A dataclass that inherits from this needs `repr=False`.
    """

    def blocks(self) -> list[Block]:
        """What to show, in the current language."""
        raise NotImplementedError

    def to_markdown(self) -> str:
        """The result as Markdown that can be edited, with its fractions in LaTeX.

        Returns
        -------
        str
        """
        return as_markdown(self.blocks())

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())
