"""Where the table stands among a file's rows: titles above, the header, totals below."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from tallybayes.data.column_types import count_words
from tallybayes.data.schema import MISSING, PLACEHOLDERS
from tallybayes.data.spelling import folded, trimmed
from tallybayes.errors import TallyError, counted, quoted
from tallybayes.io.chunks import check_width, no_rows
from tallybayes.io.options import ReadOptions

HEAD_ROWS = 200
_MOST_TITLES = 30
_MOST_VOTERS = 24
_ABOVE_VALUES = 4  # the votes of a word that stands above numbers or dates
_BLANKS = " \t\r\n\0\x1a\xa0\u3000\ufeff"
_GAPS = frozenset(MISSING + PLACEHOLDERS)
# Roughly a number or a date. Types are decided elsewhere; this only tells values from names.
_VALUE = re.compile(r"[-+−($€£¥￥ ]*[.,]?\d[-+\d.,:/'%()eETZ年月日元$€\s]*")
_TOTAL = re.compile(
    r"((grand|sub) ?)?totals?:?|sum:?|(合 ?计|总 ?计|小 ?计|共计|汇总|总和|合計|總計):?"
)

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    """How the rows of a file, blank ones apart, make a table."""

    # A name for each field of a row. None marks a field that is empty throughout, and dropped.
    fields: tuple[str | None, ...]
    # How many fields most rows have, which trailing separators can make fewer.
    width: int
    titles: int
    has_header: bool
    # Whether a row of units stands under the header.
    has_units: bool = False

    @property
    def names(self) -> list[str]:
        return [name for name in self.fields if name is not None]

    @property
    def first_data_row(self) -> int:
        return self.titles + self.has_header + self.has_units

    @property
    def fewest_fields(self) -> int:
        return max(position for position, name in enumerate(self.fields, 1) if name is not None)

    def findings(self) -> list[str]:
        titles = f"{counted(self.titles, 'title row')} skipped (--skip-rows)"
        numbered = f"no header, so the columns are {self.names[0]} to {self.names[-1]} (--header)"
        units = "a row of units under the header skipped (--skip-rows)"
        found = {titles: self.titles, numbered: not self.has_header, units: self.has_units}
        return [finding for finding, applies in found.items() if applies]


def is_blank(row: Row) -> bool:
    return not "".join(row).strip(_BLANKS)


def without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    # One column without a blank cell proves that there is no blank row.
    for cells in frame[:, 1:6]:
        if not cells.has_nulls() and (cells.dtype != pl.String or str(cells.min()) >= "!"):
            return frame
    blank = pl.col(pl.String).str.strip_chars(_BLANKS).fill_null("") == ""
    return frame.filter(~pl.all_horizontal(blank, pl.exclude(pl.String).is_null()))


def find_layout(
    head: Sequence[Row], options: ReadOptions, label: str, used: Collection[int] | None = None
) -> Layout:
    """Lay out a table from its first rows that are not blank.

    `used` holds the positions of the fields with content anywhere in the file, if that is known.
    """
    if not head:
        raise no_rows(label)
    check_width(max(map(len, head)), label)
    titles = 0 if options.skip_rows is not None else _count_titles(head)
    first, below = head[titles], head[titles + 1 :]
    has_header = _is_header(first, below) if options.header is None else options.header
    body = below if has_header else head[titles:]
    if not body:
        raise no_rows(label, first)
    width = _usual_width(body)
    names = [trimmed(cell) for cell in first] if has_header else []
    if not any(names):
        # Without names, only empty fields at the ends are surely not columns.
        filled = [p for p in range(width) if _holds_something(body, p, used)] or [0]
        start = filled[0] if used is not None else 0
        numbered = [f"column_{number}" for number in range(1, filled[-1] - start + 2)]
        fields = [*[None] * start, *numbered, *[None] * (width - filled[-1] - 1)]
        return Layout(tuple(fields), width, titles, has_header)
    _refuse_repeats(names, label)
    fields = [
        name or (_spare_name(p, names) if _holds_something(body, p, used) else None)
        for p, name in enumerate(names)
    ]
    # Rows may end in a separator that the header lacks; a cell out there is refused when read.
    if not any(_holds_something(body, p, None) for p in range(len(fields), width)):
        fields += [None] * (width - len(fields))
    has_units = options.skip_rows is None and _is_units(body[0], body[1:])
    return Layout(tuple(fields), min(width, len(fields)), titles, has_header, has_units)


def count_footer(tail: Sequence[Row], options: ReadOptions) -> int:
    """How many of the table's last rows, blank ones apart, are not data."""
    if options.skip_footer is not None:
        return options.skip_footer
    if len(tail) < 2:
        return 0
    filled = [(position, cell) for position, cell in enumerate(tail[-1]) if cell.strip()]
    if not filled:
        return 0
    (position, title), *figures = filled
    if title.strip() == "```" and not figures:
        return 1
    return int(
        _TOTAL.fullmatch(folded(title)) is not None
        and any(_VALUE.fullmatch(cell) for _, cell in figures)
        and all(_VALUE.fullmatch(cell) or cell.strip() in _GAPS for _, cell in figures)
        and folded(title) not in map(folded, _column(tail[:-1], position))
    )


def footer_finding(footer: Sequence[Row]) -> str:
    title = next(cell for cell in footer[0] if cell.strip())
    return f"{counted(len(footer), 'row')} at the end skipped, {quoted(title)} (--skip-footer)"


def _count_titles(head: Sequence[Row]) -> int:
    """Sparse rows are titles if they have no separator or a header follows; else perhaps data."""
    sizes = [_count_filled(row) for row in head[: 2 * _MOST_TITLES]]
    later = sorted(sizes[len(sizes) // 2 :])
    usual, width = later[len(later) // 2], _usual_width(head[len(sizes) // 2 :])
    for index, row in enumerate(head[: min(_MOST_TITLES, len(head) - 1)]):
        # pandas and R leave the name of their row numbers empty.
        if index == 0 and len(row) == width == sizes[0] + 1 and not row[0].strip():
            return 0
        if sizes[index] < usual and (sizes[index] <= usual / 2 or len(row) < width - 1):
            continue
        # A fuller row can still be a title or a row of group names, if names clearly follow it.
        following = head[index + 1]
        if sizes[index] < sizes[index + 1] and _is_header(following, head[index + 2 :], sure=True):
            continue
        if width > 2 and all(len(title) == 1 for title in head[:index]):
            return index
        # A row as wide as the table may be data or a header with gaps: dropping it takes proof.
        doubtful = any(len(head[i]) == width and sizes[i] > 1 for i in range(index))
        return index if index and _is_header(row, head[index + 1 :], sure=doubtful) else 0
    return 0


def _is_header(row: Row, below: Sequence[Row], sure: bool = False) -> bool:
    """Each column votes on whether its first cell is a name or one more value."""
    below = [other for other in below if len(other) >= len(row) - 1]
    step = -(-len(row) // _MOST_VOTERS)
    for_names = for_data = 0
    values = []
    for position in sorted({*range(0, len(row), step), len(row) - 1}):
        cell = row[position].strip()
        if cell in _GAPS:
            continue
        if _VALUE.fullmatch(cell):
            values.append(cell)
            continue
        vote = _vote(cell, _filled_column(below, position))
        for_names += max(vote, 0)
        for_data += max(-vote, 0)
    if sure:
        return for_names >= 2 and not for_data and not values
    if not values:
        return for_names >= for_data
    if _are_numbered_names(values, step):
        return not for_data and (for_names > 0 or len(values) >= 5 or float(values[0]) > 1900)
    return for_names > for_data + len(values)


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row holds only short words or dashes, and those only above numbers."""
    filled = [(position, cell.strip()) for position, cell in enumerate(row) if cell.strip()]
    return len(below) > 1 and all(
        cell not in MISSING
        and len(cell) <= 12
        and not _VALUE.fullmatch(cell)
        and _vote(cell, _filled_column(below, position)) == _ABOVE_VALUES
        for position, cell in filled
    )


def _vote(word: str, column: list[str]) -> int:
    """Positive if the word is unlike the cells below it, negative if it is one of their kind."""
    if not column:
        return 0
    distinct = set(column)
    if word in distinct:
        return -1
    sample = column[:10]
    if sum(_VALUE.fullmatch(cell) is not None for cell in sample) > 0.7 * len(sample):
        return _ABOVE_VALUES
    if sum(map(count_words, sample)) >= 5 * len(sample):
        return -1 if count_words(word) >= 4 else 1
    return int(len(distinct) < len(column) * 0.7)


def _are_numbered_names(values: list[str], step: int) -> bool:
    """Years, wavelengths and the 0, 1, 2 that pandas writes rise in even steps."""
    if len(values) < 2 or not all(value.isdecimal() and len(value) < 9 for value in values):
        return False
    steps = [int(after) - int(before) for before, after in pairwise(values)]
    even = len(set(steps[:-1] if step > 1 else steps)) == 1
    return min(steps) > 0 and even and (steps[0] == 1 or len(steps) > 1)


def _column(rows: Sequence[Row], position: int) -> list[str]:
    return [row[position].strip() for row in rows if position < len(row)]


def _filled_column(rows: Sequence[Row], position: int) -> list[str]:
    return [cell for cell in _column(rows, position) if cell not in _GAPS]


def _count_filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _holds_something(body: Sequence[Row], position: int, used: Collection[int] | None) -> bool:
    return position in used if used is not None else any(_column(body, position))


def _spare_name(position: int, taken: Sequence[str]) -> str:
    name = f"column_{position + 1}"
    while name in taken:
        name += "_"
    return name


def _refuse_repeats(names: Sequence[str], label: str) -> None:
    seen: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name and seen.setdefault(name, position) != position:
            raise TallyError(
                f"{label}: the column name {quoted(name)} is repeated: it appears twice, "
                f"as columns {seen[name]} and {position}.\n"
                "Rename one of them, or pass --no-header if the first row is data."
            )
