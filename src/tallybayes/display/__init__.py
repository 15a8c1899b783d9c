"""Results for people to read.

A result is built once, as a list of blocks: headings, paragraphs and tables. The same blocks are
shown as terminal text, as a `repr`, and as HTML in a notebook or a report. Blocks hold users' text
as it is; it is made harmless when it is shown.
"""

from tallybayes.display.blocks import Bar, Block, Heading, Paragraph, Table
from tallybayes.display.characters import safe, shortened, text_width
from tallybayes.display.displayable import Displayable
from tallybayes.display.html import as_html
from tallybayes.display.text import as_text

__all__ = [
    "Bar",
    "Block",
    "Displayable",
    "Heading",
    "Paragraph",
    "Table",
    "as_html",
    "as_text",
    "safe",
    "shortened",
    "text_width",
]
