"""Results for people to read.

A result is built once, as a list of blocks: headings, paragraphs and tables. The same blocks are
shown as terminal text, as a `repr`, as Markdown, and as HTML in a notebook or a report. Blocks hold
users' text as it is; it is made harmless when it is shown.
"""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from html import escape

from rich.cells import cell_len, set_cell_size

# A bar is drawn for any share above this, however short it should be.
_LEAST_SHARE = 0.005


@dataclass(frozen=True)
class Heading:
    """The title of the blocks that follow."""

    text: str


class Paragraph:
    """Lines that stand together. Each is shown with `str`, so it may be a `Message`."""

    def __init__(self, *lines: object) -> None:
        self.lines = lines


@dataclass(frozen=True)
class Bar:
    """A cell drawn as a bar that fills `share` of `width` characters.

    A bar of evidence `against` something has the second colour.
    """

    share: float
    width: int = 20
    against: bool = False

    def length(self, full_length: int) -> int:
        """Its characters, where a share of 1 has `full_length`."""
        return max(round(min(self.share, 1) * full_length), 1) if self.share > _LEAST_SHARE else 0


class Formula(str):
    """A cell or line of our own arithmetic, such as (2+1)/(9+3) = 0.25.

    Markdown typesets its fractions. A user's value, such as the category 1/2, is never one.
    """


@dataclass
class Table:
    """Rows of cells under a header. A cell is a `Bar`, or anything else, shown with `str`."""

    header: Sequence[object]
    rows: Sequence[Sequence[object]]
    _: KW_ONLY
    # The positions of the columns that are set to the left. The others are set to the right.
    left: Container[int] = (0,)
    # Lines directly above and below the table.
    above: Sequence[object] = ()
    below: Sequence[object] = ()
    # What a screen that is too narrow for the table shows in its place.
    narrow: "Table | list[Table] | None" = None


Block = Heading | Paragraph | Table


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


# Users' text on a screen: making it harmless, and making it fit

# Control characters, line breaks, the marks that reorder a line, and lone surrogates.
CONTROL_CHARACTERS = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_ELLIPSIS = "..."
# A word or one Chinese character, with the space before it and any closing punctuation after it.
_UNBREAKABLE = re.compile(r"\s*[（“]*(?:[^\s\u2e80-\uffef]+|\S)[，。；：、？！）”]*")


def safe(value: object) -> str:
    r"""A value as one line of text that does nothing to a terminal, a page or a chart.

    >>> print(safe("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(value))


def text_width(text: str) -> int:
    """The columns that safe text takes in a terminal, where a Chinese character takes two."""
    return cell_len(text)


def shortened(value: object, width: int = 40) -> str:
    """A value as safe text, cut to at most `width` columns of a terminal.

    >>> shortened("青绿色的西瓜", 9)
    '青绿色...'
    """
    text = safe(value)
    if text_width(text) <= width:
        return text
    return set_cell_size(text, max(width - len(_ELLIPSIS), 0)).rstrip() + _ELLIPSIS


def wrapped(text: str, width: int) -> list[str]:
    """Safe text broken into lines: at spaces, or between Chinese characters.

    >>> wrapped("先验概率，即 prior probability", 8)
    ['先验概', '率，即', 'prior', 'probability']
    """
    lines = [""]
    for piece in _UNBREAKABLE.findall(text):
        if lines[-1] and text_width(lines[-1] + piece) > width:
            lines.append(piece.lstrip())
        else:
            lines[-1] += piece
    return lines


# As text, for a terminal or a `repr`

COLUMN_GAP = 2
# On a narrow screen, bars and names are squeezed down to these widths before a table is split.
_NARROWEST_BAR = 6
_NARROWEST_NAME = 28
_BOLD, _BLUE, _ORANGE, _RESET = "\x1b[1m", "\x1b[34m", "\x1b[38;5;208m", "\x1b[0m"

# A column of a table from its header down, with its text made safe.
_Cells = list[str | Bar]


@dataclass(frozen=True)
class Screen:
    """What the place where text will be shown can do. A `width` of None has no limit."""

    width: int | None = None
    colour: bool = False
    bar_character: str = "█"

    def styled(self, text: str, style: str) -> str:
        return f"{style}{text}{_RESET}" if self.colour and text else text

    def prose(self, lines: Iterable[object]) -> list[str]:
        """Safe lines that fit, since a terminal would break them inside a word."""
        texts = list(map(safe, lines))
        return [own for text in texts for own in wrapped(text, self.width)] if self.width else texts


def as_text(blocks: Iterable[Block], screen: Screen | None = None) -> str:
    """The blocks as lines of text, with a blank line between them.

    >>> print(as_text([Table(["瓜", "rows", ""], [["好瓜", 8, Bar(0.5, 8)]], left=(0, 2))]))
    瓜    rows
    好瓜     8  ████
    """
    screen = screen or Screen()
    return "\n\n".join("\n".join(_lines(block, screen)) for block in blocks)


def _lines(block: Block, screen: Screen) -> list[str]:
    if isinstance(block, Heading):
        return [screen.styled(safe(block.text), _BOLD)]
    if isinstance(block, Paragraph):
        return screen.prose(block.lines)
    return _table_lines(block, screen)


def _table_lines(table: Table, screen: Screen) -> list[str]:
    """A table that is too wide gives way to its narrow form, or is squeezed, or is split."""
    columns: list[_Cells] = [
        [cell if isinstance(cell, Bar) else safe(cell) for cell in cells]
        for cells in zip(table.header, *table.rows, strict=True)
    ]
    widths = [max(map(_cell_width, cells)) for cells in columns]
    if screen.width is not None and _total(widths) > screen.width:
        if table.narrow is not None:
            tables = [table.narrow] if isinstance(table.narrow, Table) else table.narrow
            return as_text(tables, screen).split("\n")
        _squeeze(widths, columns, table, screen.width)
    drawn = [
        _draw_column(cells, width, position in table.left, screen)
        for position, (cells, width) in enumerate(zip(columns, widths, strict=True))
    ]
    lines: list[str] = []
    for panel in _panels(widths, screen.width):
        rows = zip(*(drawn[position] for position in panel), strict=True)
        header, *body = ((" " * COLUMN_GAP).join(row).rstrip() for row in rows)
        if lines:
            lines.append("")
        lines += [screen.styled(header, _BOLD), *body] if header else body
    return [*screen.prose(table.above), *lines, *screen.prose(table.below)]


def _cell_width(cell: str | Bar) -> int:
    return cell.length(cell.width) if isinstance(cell, Bar) else text_width(cell)


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + COLUMN_GAP * (len(widths) - 1)


def _squeeze(widths: list[int], columns: list[_Cells], table: Table, room: int) -> None:
    """Narrow the widths of the bars first, and then those of long names. Figures are not cut."""
    bar_floors = {
        position: max([_NARROWEST_BAR, *(text_width(own) for own in cells if isinstance(own, str))])
        for position, cells in enumerate(columns)
        if any(isinstance(cell, Bar) for cell in cells)
    }
    name_floors = {own: _NARROWEST_NAME for own in range(len(widths)) if own in table.left}
    for floors in (bar_floors, name_floors):
        while _total(widths) > room and (slack := [i for i in floors if widths[i] > floors[i]]):
            widths[max(slack, key=widths.__getitem__)] -= 1


def _panels(widths: list[int], room: int | None) -> list[list[int]]:
    """The columns in groups that each fit the screen. Every group starts with the first column."""
    panels = [[0]]
    for position in range(1, len(widths)):
        needed = _total([widths[kept] for kept in (*panels[-1], position)])
        if room is not None and needed > room and len(panels[-1]) > 1:
            panels.append([0])
        panels[-1].append(position)
    return panels


def _draw_column(cells: _Cells, width: int, is_left: bool, screen: Screen) -> list[str]:
    bar_scale = width / (max(map(_cell_width, cells)) or 1)
    drawn = []
    for cell in cells:
        if isinstance(cell, Bar):
            length = min(cell.length(round(cell.width * bar_scale)), width)
            text = screen.styled(screen.bar_character * length, _ORANGE if cell.against else _BLUE)
        else:
            text = shortened(cell, width)
            length = text_width(text)
        padding = " " * (width - length)
        drawn.append(text + padding if is_left else padding + text)
    return drawn


# As Markdown, with GitHub's tables and LaTeX between dollar signs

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
    return "\n\n".join(filter(None, map(_markdown_block, _with_lines_apart(blocks))))


def _with_lines_apart(blocks: Iterable[Block]) -> Iterator[Block]:
    """In a document, the lines above and below a table are paragraphs of their own."""
    for block in blocks:
        if isinstance(block, Table):
            yield from (Paragraph(*block.above), block, Paragraph(*block.below))
        else:
            yield block


def _markdown_block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"## {_markdown_text(block.text)}"
    if isinstance(block, Table):
        return _markdown_table(block)
    lines = filter(None, map(_markdown_text, block.lines))
    # Two spaces at the end of a line keep the break.
    return "  \n".join(_LINE_MARKUP.sub(r"\1\\", line) for line in lines)


def _markdown_text(value: object) -> str:
    if isinstance(value, Bar):
        return "█" * value.length(value.width)
    text = _TAG.sub("&lt;", _MARKUP.sub(r"\\\g<0>", safe(value).strip()))
    return _FRACTION.sub(_latex, text) if isinstance(value, Formula) else text


def _latex(fraction: re.Match[str]) -> str:
    above, below = (
        _POWER_OF_TEN.sub(r" \\times 10^{\1\2}", side) for side in fraction.groups() if side
    )
    return rf"$\frac{{{above}}}{{{below}}}$"


def _markdown_table(table: Table) -> str:
    columns = []
    for position, cells in enumerate(zip(table.header, *table.rows, strict=True)):
        texts: _Cells = list(map(_markdown_text, cells))
        width, is_left = max(3, *map(_cell_width, texts)), position in table.left
        header, *body = _draw_column(texts, width, is_left, Screen())
        rule = ":".ljust(width, "-") if is_left else ":".rjust(width, "-")
        columns.append([header, rule, *body])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


# As HTML. Styles are inline and colours inherited, so that it suits any notebook theme.

_HTML_BLUE, _HTML_ORANGE = "#3b7dd8", "#e8833a"
_EM_PER_BAR_CHARACTER = 0.55
# Notebooks would otherwise typeset a user's "$5 to $10" as mathematics.
_CLASSES = "tallybayes tex2jax_ignore mathjax_ignore"
# What follows a formula's value, such as (μ = 0.5, σ = 0.1). A line breaks before it.
_PARAMETERS = re.compile(r"[(（][^()（）]*=[^()（）]*[)）]$")


def as_html(blocks: Iterable[Block]) -> str:
    """The blocks as one HTML element, with all their text escaped."""
    elements = filter(None, map(_html_block, _with_lines_apart(blocks)))
    return "\n".join([f'<div class="{_CLASSES}">', *elements, "</div>"])


def _html_block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<h4>{_html_text(block.text)}</h4>"
    if isinstance(block, Table):
        return _html_table(block)
    content = "<br>".join(map(_html_text, block.lines))
    return f"<p>{content}</p>" if content else ""


def _html_text(value: object) -> str:
    if isinstance(value, Bar):
        length = min(value.share, 1) * value.width * _EM_PER_BAR_CHARACTER
        colour = _HTML_ORANGE if value.against else _HTML_BLUE
        style = f"display:inline-block;height:0.8em;width:{length:.2f}em;background:{colour}"
        return f'<span style="{style}"></span>' if value.share > 0 else ""
    # JupyterLab looks for mathematics between dollar signs in one run of text.
    text = escape(safe(value)).replace("$", "<span>$</span>")
    return _PARAMETERS.sub(r'<span style="display:inline-block">\g<0></span>', text)


def _html_table(table: Table) -> str:
    def row(cells: Iterable[object], tag: str) -> str:
        parts = []
        for position, cell in enumerate(cells):
            alignment = "left" if position in table.left else "right"
            parts.append(f'<{tag} style="text-align:{alignment}">{_html_text(cell)}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>\n"

    head = f"<thead>{row(table.header, 'th')}</thead>" if any(map(str, table.header)) else ""
    body = "".join(row(cells, "td") for cells in table.rows)
    return (
        '<div style="overflow-x:auto"><table style="font-variant-numeric:tabular-nums">'
        f"{head}<tbody>\n{body}</tbody></table></div>"
    )
