"""Blocks as text, for a terminal or a `repr`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tallybayes.display.blocks import Bar, Block, Heading, Paragraph, Table
from tallybayes.display.characters import safe, shortened, text_width, wrapped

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
        widths = _squeezed(columns, widths, table, screen.width)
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
        if header:
            lines.append(screen.styled(header, _BOLD))
        lines += body
    return [*screen.prose(table.above), *lines, *screen.prose(table.below)]


def _cell_width(cell: str | Bar) -> int:
    return cell.length(cell.width) if isinstance(cell, Bar) else text_width(cell)


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + COLUMN_GAP * (len(widths) - 1)


def _squeezed(columns: list[_Cells], widths: list[int], table: Table, room: int) -> list[int]:
    """Narrower widths, taken from the bars first and then from long names. Figures are not cut."""
    bar_floors, name_floors = {}, {}
    for position, cells in enumerate(columns):
        if any(isinstance(cell, Bar) for cell in cells):
            texts = (text_width(cell) for cell in cells if isinstance(cell, str))
            bar_floors[position] = max([_NARROWEST_BAR, *texts])
        elif position in table.left:
            name_floors[position] = _NARROWEST_NAME
    widths = list(widths)
    for floors in (bar_floors, name_floors):
        while _total(widths) > room:
            with_slack = [position for position in floors if widths[position] > floors[position]]
            if not with_slack:
                break
            widths[max(with_slack, key=widths.__getitem__)] -= 1
    return widths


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
