"""The rows around a table that are no part of it: blank ones, titles above, and totals below."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

from tallybayes.data.spelling import folded
from tallybayes.errors import Message
from tallybayes.io.header import (
    GAPS,
    VALUE,
    Row,
    column_cells,
    is_header,
    is_rule,
    is_surely_header,
)
from tallybayes.io.options import SKIP_FOOTER, ReadOptions

BLANKS = " \t\r\n\0\x1a\xa0\u3000\ufeff"
_MOST_TITLES = 30
_TOTAL = re.compile(
    r"((grand|sub) ?)?totals?:?|sum:?|(合 ?计|总 ?计|小 ?计|共计|汇总|总和|合計|總計):?"
)


def is_blank(row: Row) -> bool:
    return not "".join(row).strip(BLANKS)


def count_titles(head: Sequence[Row]) -> int:
    """How many of a file's first rows, blank ones apart, stand above the table."""
    filled = [count_filled(row) for row in head[: 2 * _MOST_TITLES]]
    # The later half of these rows shows what the table's own rows are like.
    middle = len(filled) // 2
    usually_filled, width = median_high(filled[middle:]), usual_width(head[middle:])
    # pandas and R leave the name of their row numbers empty.
    if len(head[0]) == width == filled[0] + 1 and not head[0][0].strip():
        return 0

    def may_be_title(index: int) -> bool:
        row = head[index]
        is_narrow = filled[index] <= usually_filled / 2 or len(row) < width - 1
        if is_rule(row) or (filled[index] < usually_filled and is_narrow):
            return True
        # A fuller row can still be a title or a row of group names, if names clearly follow it.
        is_next_fuller = filled[index] < filled[index + 1]
        return is_next_fuller and is_surely_header(head[index + 1], head[index + 2 :])

    candidates = range(min(_MOST_TITLES, len(head) - 1))
    titles = next((index for index in candidates if not may_be_title(index)), 0)
    return titles if titles and _are_titles(head[:titles], head[titles:], width) else 0


def _are_titles(above: Sequence[Row], table: Sequence[Row], width: int) -> bool:
    """Sparse rows are titles if they have no separator or a header follows; else perhaps data."""
    if (width > 2 and all(len(row) == 1 for row in above)) or is_rule(table[1]):
        return True
    # A row as wide as the table may be data or a header with gaps: dropping it takes proof.
    is_doubtful = any(len(row) == width and count_filled(row) > 1 for row in above)
    names_columns = is_surely_header if is_doubtful else is_header
    return names_columns(table[0], table[1:])


def count_footer(tail: Sequence[Row], options: ReadOptions) -> int:
    """How many of the table's last rows, blank ones apart, are not data."""
    if options.skip_footer is not None:
        return options.skip_footer
    if len(tail) < 2 or is_blank(tail[-1]):
        return 0
    filled = [(position, cell) for position, cell in enumerate(tail[-1]) if cell.strip()]
    (position, title), figures = filled[0], [cell for _, cell in filled[1:]]
    is_total = (
        _TOTAL.fullmatch(folded(title)) is not None
        and any(map(VALUE.fullmatch, figures))
        and all(VALUE.fullmatch(cell) or cell.strip() in GAPS for cell in figures)
        and folded(title) not in map(folded, column_cells(tail[:-1], position))
    )
    return int(is_total or is_rule(tail[-1]))


def footer_finding(footer: Sequence[Row]) -> Message:
    return Message(
        "footer",
        "{count:rows} at the end skipped, {title:q} ({option})",
        count=len(footer),
        title=next(cell for cell in footer[0] if cell.strip()),
        option=SKIP_FOOTER,
    )


def count_filled(cells: Row) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]
