"""Blocks as HTML. Styles are inline and colours inherited, so that it suits any notebook theme."""

import re
from collections.abc import Iterable
from html import escape

from tallybayes.display.blocks import Bar, Block, Heading, Paragraph, Table
from tallybayes.display.characters import safe

_BLUE, _ORANGE = "#3b7dd8", "#e8833a"
_EM_PER_BAR_CHARACTER = 0.55
# Notebooks would otherwise typeset a user's "$5 to $10" as mathematics.
_CLASSES = "tallybayes tex2jax_ignore mathjax_ignore"
# What follows a formula's value, such as (μ = 0.5, σ = 0.1). A line breaks before it.
_PARAMETERS = re.compile(r"[(（][^()（）]*=[^()（）]*[)）]$")


def as_html(blocks: Iterable[Block]) -> str:
    """The blocks as one HTML element, with all their text escaped."""
    return f'<div class="{_CLASSES}">\n' + "\n".join(map(_element, blocks)) + "\n</div>"


def _element(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<h4>{_text(block.text)}</h4>"
    if isinstance(block, Paragraph):
        return _paragraph(block.lines)
    return _paragraph(block.above) + _table(block) + _paragraph(block.below)


def _text(value: object) -> str:
    # JupyterLab looks for mathematics between dollar signs in one run of text.
    text = escape(safe(value)).replace("$", "<span>$</span>")
    return _PARAMETERS.sub(r'<span style="display:inline-block">\g<0></span>', text)


def _paragraph(lines: Iterable[object]) -> str:
    content = "<br>".join(map(_text, lines))
    return f"<p>{content}</p>" if content else ""


def _table(table: Table) -> str:
    def row(cells: Iterable[object], tag: str) -> str:
        parts = []
        for position, cell in enumerate(cells):
            alignment = "left" if position in table.left else "right"
            content = _bar(cell) if isinstance(cell, Bar) else _text(cell)
            parts.append(f'<{tag} style="text-align:{alignment}">{content}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>\n"

    head = f"<thead>{row(table.header, 'th')}</thead>" if any(map(str, table.header)) else ""
    body = "".join(row(cells, "td") for cells in table.rows)
    return (
        '<div style="overflow-x:auto"><table style="font-variant-numeric:tabular-nums">'
        f"{head}<tbody>\n{body}</tbody></table></div>"
    )


def _bar(bar: Bar) -> str:
    if not bar.share > 0:
        return ""
    length = min(bar.share, 1) * bar.width * _EM_PER_BAR_CHARACTER
    colour = _ORANGE if bar.against else _BLUE
    style = f"display:inline-block;height:0.8em;width:{length:.2f}em;background:{colour}"
    return f'<span style="{style}"></span>'
