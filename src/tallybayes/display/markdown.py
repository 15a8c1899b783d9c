"""Blocks as Markdown, with GitHub's tables and LaTeX between dollar signs."""

import re
from collections.abc import Iterable

from tallybayes.display.blocks import Bar, Block, Formula, Heading, Paragraph, Table
from tallybayes.display.characters import safe, text_width

# Only what could be read as markup is escaped, since people will edit the result.
_MARKUP = re.compile(
    r"""[\\`*\[\]|$~^#@]
    | (?<![^\W_])_ | _(?![^\W_])  # an underscore, but not inside a word
    | &(?=\#?\w+;)                # an entity
    | :(?=//) | (?<=www)\.        # an address, which would become a link
    """,
    re.VERBOSE | re.IGNORECASE,
)
_TAG = re.compile(r"<(?=[A-Za-z/!?])")
# At the start of a line, these begin a list, a quotation, a rule or a heading's underline.
_LINE_MARKUP = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=>:]))")
_NUMBER = r"\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_SIDE = rf"(?:\(({_NUMBER}(?:\+{_NUMBER})+)\)|({_NUMBER}))"
_FRACTION = re.compile(f"{_SIDE}/{_SIDE}")
_POWER_OF_TEN = re.compile(r"e\+?(-?)0*(\d+)")


def as_markdown(blocks: Iterable[Block]) -> str:
    r"""The blocks as one document, in which users' text stays text.

    >>> print(as_markdown([Table(["sky", "yes"], [["*sun*", Formula("(2+1)/(9+3) = 0.25")]])]))
    | sky     |                      yes |
    | :------ | -----------------------: |
    | \*sun\* | $\frac{2+1}{9+3}$ = 0.25 |
    """
    return "\n\n".join(filter(None, (piece for block in blocks for piece in _pieces(block))))


def _pieces(block: Block) -> list[str]:
    if isinstance(block, Heading):
        return [f"## {_inline(block.text)}"]
    if isinstance(block, Paragraph):
        return [_paragraph(block.lines)]
    return [_paragraph(block.above), _table(block), _paragraph(block.below)]


def _inline(value: object) -> str:
    if isinstance(value, Bar):
        return "█" * value.length(value.width)
    text = _TAG.sub("&lt;", _MARKUP.sub(r"\\\g<0>", safe(value).strip()))
    return _FRACTION.sub(_latex, text) if isinstance(value, Formula) else text


def _latex(fraction: re.Match[str]) -> str:
    above, below = (
        _POWER_OF_TEN.sub(r" \\times 10^{\1\2}", side) for side in fraction.groups() if side
    )
    return rf"$\frac{{{above}}}{{{below}}}$"


def _paragraph(lines: Iterable[object]) -> str:
    # Two spaces at the end of a line keep the break.
    return "  \n".join(_LINE_MARKUP.sub(r"\1\\", line) for line in map(_inline, lines) if line)


def _table(table: Table) -> str:
    columns = []
    for position, cells in enumerate(zip(table.header, *table.rows, strict=True)):
        texts, is_left = list(map(_inline, cells)), position in table.left
        width = max(3, *map(text_width, texts))
        gaps = [" " * (width - text_width(text)) for text in texts]
        header, *body = (
            text + gap if is_left else gap + text for text, gap in zip(texts, gaps, strict=True)
        )
        rule = ":".ljust(width, "-") if is_left else ":".rjust(width, "-")
        columns.append([header, rule, *body])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
