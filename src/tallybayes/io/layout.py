"""Where the table stands among a file's rows, and what its fields are called."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, islice, pairwise
from statistics import median_high
from typing import Any

import polars as pl

from tallybayes.data.inference import count_words
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import MISSING, PLACEHOLDERS
from tallybayes.data.spelling import folded, match_names, trimmed, unused_names
from tallybayes.errors import Message, TallyError, translatable
from tallybayes.io.chunks import Chunk, OpenFile, RowChunk, check_width, memory_chunks, no_data_rows
from tallybayes.io.options import HEADER, NO_HEADER, SKIP_FOOTER, SKIP_ROWS, ReadOptions
from tallybayes.io.storage import Place, row_place

Row = Sequence[str]

HEAD_ROWS = 200
# A column of one of these names is the target, unless the user names another.
TARGET_NAMES = ("class", "label", "target", "类别", "标签")
# An unnamed column that is filled in no more of the rows holds what spilt from other cells.
_SPILT_SHARE = 0.1
# For rows that are known to be a header and its data, with nothing around them.
BARE_TABLE = ReadOptions(header=True, skip_rows=0, skip_footer=0)

_FINDINGS = {
    "titles": translatable("{count:rows} of titles skipped ({option})"),
    "units": translatable("a row of units under the header skipped ({option})"),
    "footer": translatable("{count:rows} at the end skipped, {title:q} ({option})"),
    "no-header": translatable("no header, so the columns are {first} to {last} ({option})"),
    "repeated-header": translatable("repeats of the header skipped"),
    "renamed": translatable("repeated names read as {names:list}"),
    "row-names": translatable("the unnamed first column holds row names"),
    "unnamed-last": translatable("the unnamed last column named {name:q}"),
    "spilt-cells": translatable(
        "the unnamed and nearly empty {names:list} not learned from, as a cell that holds the "
        "separator may have spilt there"
    ),
}


@dataclass
class Layout:
    """How the rows of a file, blank ones apart, make a table."""

    # A name for each field of a row. None marks a field that is empty throughout, and dropped.
    fields: Sequence[str | None] = ()
    # How many fields most rows have, and how many a row must have: unnamed ones may be cut off.
    width: int = 1
    fewest_fields: int = 1
    # The header's cells as written, or none if the file has no header.
    header: Row = ()
    # The rows above the data: titles, the header, a line under it, and units.
    first_data_row: int = 0
    # Unnamed fields that the first rows leave mostly empty. `settle` decides what they are.
    sparse: Sequence[str] = ()
    # As in `OpenFile`.
    remarks: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    findings: list[Message] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [name for name in self.fields if name is not None]

    @property
    def may_repeat_header(self) -> bool:
        """Whether a later row that equals the header is sure to be a copy of it, and no data."""
        words = [cell for cell in self.header if cell.strip() and not VALUE.fullmatch(cell)]
        return len(words) > 1

    def note(self, kind: str, **fields: object) -> None:
        self.findings.append(Message(kind, _FINDINGS[kind], **fields))

    def named(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The table's columns, out of a frame with a column for each field."""
        table = frame[:, [name is not None for name in self.fields]]
        table.columns = self.names
        return table

    def count_footer(self, tail: Sequence[Row], options: ReadOptions) -> int:
        """How many of the table's last rows are not data. They are noted."""
        count = int(_ends_in_total(tail)) if options.skip_footer is None else options.skip_footer
        if count := min(count, len(tail)):
            title = next(cell for cell in tail[-count] if cell.strip())
            self.note("footer", count=count, title=title, option=SKIP_FOOTER)
        return count

    def settle(self, table: Iterable[pl.DataFrame]) -> None:
        """Count the filled cells of each sparse field in the whole file, and act on that."""
        filled, rows = Counter[str](), 0
        for cells in table if self.sparse else ():
            rows += cells.height
            filled.update({name: _count_filled(cells[name]) for name in self.sparse})
        empty = {name for name in self.sparse if not filled[name]}
        self.fields = [None if name in empty else name for name in self.fields]
        if spilt := [name for name in self.sparse if 0 < filled[name] <= _SPILT_SHARE * rows]:
            self.remarks += spilt
            self.note("spilt-cells", names=spilt)

    def opened(self, label: Place, chunks: Sequence[Chunk], **more: Any) -> OpenFile:
        if not self.header:
            self.note("no-header", first=self.names[0], last=self.names[-1], option=HEADER)
        more |= {"remarks": self.remarks, "repeated": self.repeated, "findings": self.findings}
        return OpenFile(label, self.names, chunks, has_header=bool(self.header), **more)


def open_grid(
    label: Place,
    numbered_rows: Iterable[tuple[int, Row]],
    options: ReadOptions = BARE_TABLE,
    like: InputSchema | None = None,
    locate: Callable[[Place, int], Place] = row_place,
) -> OpenFile:
    """The table among equally long rows, which are held in memory: a sheet, Markdown or JSON."""
    rows = iter(numbered_rows)
    head = list(islice(rows, HEAD_ROWS))
    layout = find_layout([row for _, row in head], options, label, like)
    width, header = len(head[0][1]), layout.header if layout.may_repeat_header else None

    def data() -> Iterable[tuple[int, Row]]:
        for number, row in chain(head[layout.first_data_row :], rows):
            if len(row) != width:
                raise TallyError(
                    "wrong-width",
                    "this row has {found:cells}, but the table has {expected:columns}.\n"
                    "Fix the row. Markdown writes a pipe within a cell as \\|, and JSON an empty "
                    "cell as null.",
                    found=len(row),
                    expected=width,
                ).at(locate(label, number))
            if row != header:
                yield number, row

    if not (parts := memory_chunks(label, numbered_names(width), data())):
        raise no_data_rows(label, layout.header)
    frame = pl.concat(part.rows for part in parts)
    tail = frame.tail(HEAD_ROWS + (options.skip_footer or 0)).fill_null("").rows()
    if (frame := frame.head(frame.height - layout.count_footer(tail, options))).is_empty():
        raise no_data_rows(label, layout.header)
    if not layout.header:
        # The columns at either side may have held nothing but a title.
        is_used = [options.skip_rows == 0 or _count_filled(cells) > 0 for cells in frame]
        used = list(compress(range(width), is_used)) or [0]
        layout.fields = _numbered_fields(width, used[0], used[-1] + 1)
    layout.settle([layout.named(frame)])
    numbers = [number for part in parts for number in part.numbers][: frame.height]
    table = RowChunk(layout.named(frame), numbers, label, locate)
    return layout.opened(label, table.in_parts(len(layout.names)))


def _count_filled(cells: pl.Series) -> int:
    return int((cells.str.strip_chars() != "").sum())


def find_layout(
    head: Sequence[Row], options: ReadOptions, label: Place, like: InputSchema | None
) -> Layout:
    """Lay out a table from its first rows that are not blank."""
    if not (head and head[0]):
        raise no_data_rows(label, skipped=options.skip_rows)
    check_width(max(map(len, head)), label)
    layout = Layout()
    if titles := 0 if options.skip_rows is not None else _count_titles(head):
        layout.note("titles", count=titles, option=SKIP_ROWS)
    first, below = head[titles], head[titles + 1 :]
    is_underlined = bool(below) and _is_rule(below[0]) and options.header is not False
    if is_underlined:
        below = below[1:]
    unnamed = _unnamed_position(first, below, like)
    aligned = first if unnamed is None else [*first[:unnamed], "", *first[unnamed:]]
    has_header = options.header
    if has_header is None:
        has_header = is_underlined or is_header(aligned, below, like)
    layout.first_data_row = titles + has_header + is_underlined

    if not has_header:
        # Without names, only empty fields at the end are surely not columns.
        layout.width = _usual_width(body := head[titles:])
        used = [position for position in range(layout.width) if any(column_cells(body, position))]
        layout.fewest_fields = max(used, default=0) + 1
        layout.fields = _numbered_fields(layout.width, 0, layout.fewest_fields)
        return layout
    if not below:
        raise no_data_rows(label, first)
    if options.skip_rows is None and _is_units(below[0], below[1:]):
        layout.first_data_row += 1
        layout.note("units", option=SKIP_ROWS)
    layout.header = first
    _name_fields(layout, list(map(trimmed, aligned)), below, label)
    if unnamed == 0:
        layout.remarks += layout.names[:1]
        layout.note("row-names")
    elif unnamed is not None:
        layout.note("unnamed-last", name=layout.names[-1])
    if layout.may_repeat_header and first in below:
        layout.note("repeated-header")
    return layout


def _unnamed_position(first: Row, below: Sequence[Row], like: InputSchema | None) -> int | None:
    """If the first row is one field short of all others, the column that it leaves unnamed.

    R writes no name above its row names. Otherwise it is the label that was left out.
    A model knows which it was in training.
    """
    is_short = all(len(row) == len(first) + 1 for row in below)
    if not (is_short and len(first) > 1 and any(column_cells(below, len(first)))):
        return None
    trained, numbered = like.header if like else [], numbered_names(len(first) + 1)
    if trained[1:2] == [trimmed(first[0])] and trained[0] == numbered[0]:
        return 0
    if trained == [*map(trimmed, first), numbered[-1]]:
        return len(first)
    if len(below) < 2:
        return None
    cells = column_cells(below, 0)
    are_fractions = any(VALUE.fullmatch(cell) and "." in cell for cell in cells)
    return 0 if len(set(cells)) == len(cells) and not are_fractions else len(first)


def _name_fields(layout: Layout, written: list[str], body: Sequence[Row], label: Place) -> None:
    """Give each field a name of its own. A written name stays with the first field that has it."""
    layout.repeated = [name for name, times in Counter(written).items() if name and times > 1]
    for name in layout.repeated:
        if name.casefold() in TARGET_NAMES:
            raise repeated_target(name, label)
    owners = {name: position for position, name in reversed(list(enumerate(written))) if name}
    names, numbered = list(written), numbered_names(len(written))
    others = [position for position, name in enumerate(written) if owners.get(name) != position]
    wanted = [written[position] or numbered[position] for position in others]
    for position, name in zip(others, unused_names(wanted, owners), strict=True):
        names[position] = name
    if layout.repeated:
        layout.note("renamed", names=[names[position] for position in others if written[position]])

    layout.sparse = [
        names[position]
        for position in others
        if not written[position] and sum(map(bool, column_cells(body, position))) < len(body) / 2
    ]
    needed = (number for number, name in enumerate(names, 1) if name not in layout.sparse)
    layout.fewest_fields, width = max(needed, default=1), _usual_width(body)
    # Rows may end in a separator that the header lacks; a cell out there is refused when read.
    is_spare = not any(any(column_cells(body, position)) for position in range(len(names), width))
    layout.fields = [*names, *[None] * (width - len(names))] if is_spare else names
    layout.width = min(width, len(layout.fields))


def _numbered_fields(width: int, start: int, stop: int) -> list[str | None]:
    return [*[None] * start, *numbered_names(stop - start), *[None] * (width - stop)]


def numbered_names(width: int) -> list[str]:
    """The names of the columns of a file with no header."""
    return [f"column_{number}" for number in range(1, width + 1)]


def repeated_target(name: str, label: Place) -> TallyError:
    return TallyError(
        "repeated-target",
        "the column name {name:q} is repeated: it appears twice, so the labels could be in "
        "either.\nRename one of them, or pass {option} if the first row is data.",
        name=name,
        option=NO_HEADER,
    ).at(label)


# Whether a row names the columns, gives their units, or is one more row of data


GAPS = frozenset(MISSING + PLACEHOLDERS)
# Roughly a number or a date. Types are decided elsewhere; this only tells values from names.
VALUE = re.compile(r"[-+−($€£¥￥ ]*[.,]?\d[-+\d.,:/'%()eETZ年月日元$€\s]*")
_RULE = re.compile(r"(?=.*[-=]{3})[-=+\s]+")
_MOST_VOTERS = 24
# The votes of a word that stands above numbers or dates, which is the surest sign of a name.
_ABOVE_VALUES = 4
_LONGEST_UNIT = 12
# A column is of one sort, such as numbers, if more than this share of its cells are.
_MOSTLY = 0.7
# Cells of this many words on average are sentences.
_PROSE_WORDS = 5
_TOO_MANY_WORDS_FOR_A_NAME = 4


def is_header(row: Row, below: Sequence[Row], like: InputSchema | None = None) -> bool:
    """Whether the first row of a table names its columns. A model's knowledge comes first."""
    if like:
        # A column named 0 or 1 proves nothing, since data holds such cells too.
        words = [name for name in like.used if not VALUE.fullmatch(name)]
        if len(match_names(words, row)) > len(like.used) / 2:
            return True
        # After training without a header, only a word above numbers can be a name.
        had_none = like.header[:1] and like.header == numbered_names(len(like.header))
        is_unproven = not below or (had_none and _ABOVE_VALUES not in _votes(row, below))
        if is_unproven and len(row) in map(len, like.layouts):
            return False
    # The row may recur now and then, as the header does in files joined end to end.
    others = [other for other in below if other != row]
    if 0 < len(below) - len(others) <= len(below) / 4 and is_surely_header(row, others):
        return True
    cells = [cell.strip() for cell in row]
    if _counts_from_zero(cells, below):
        return True
    values = list(filter(VALUE.fullmatch, cells))
    if not _rise_evenly(values):
        return sum(_votes(row, below)) >= bool(values)
    votes = _votes(["" if VALUE.fullmatch(cell) else cell for cell in cells], below)
    return -1 not in votes and (any(votes) or len(values) >= 5 or int(values[0]) > 1900)


def is_surely_header(row: Row, below: Sequence[Row]) -> bool:
    votes = _votes(row, below)
    return sum(votes) >= 2 and -1 not in votes


def _is_rule(row: Row) -> bool:
    """Whether a row is a line drawn with dashes. Two or fewer could stand for an empty cell."""
    return _RULE.fullmatch(" ".join(row)) is not None


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row holds only short words or dashes, and those only above numbers."""
    filled = [(position, cell.strip()) for position, cell in enumerate(row) if cell.strip()]
    return len(below) > 1 and all(
        cell not in MISSING
        and len(cell) <= _LONGEST_UNIT
        and _vote(cell, _filled_column(below, position)) == _ABOVE_VALUES
        for position, cell in filled
    )


def _counts_from_zero(names: Row, below: Sequence[Row]) -> bool:
    """Whether the row is 0, 1, 2 and so on, as pandas names columns, above other kinds of cell."""
    first = 0 if names[0] else 1  # the index has no name
    if len(names) < 2 or names[first:] != list(map(str, range(len(names) - first))):
        return False
    # A row of data could well be 0, 1, so two columns need words below them, not only fractions.
    is_alike = str.isdecimal if len(names) > 2 else VALUE.fullmatch
    columns = (_filled_column(below, position) for position in range(len(names)))
    return any(column and not any(map(is_alike, column)) for column in columns)


def _votes(row: Row, below: Sequence[Row]) -> list[int]:
    """The votes of some columns, spread over the row, on whether their first cell is a name."""
    below = [other for other in below if len(other) >= len(row) - 1]
    voters = {*range(0, len(row), math.ceil(len(row) / _MOST_VOTERS)), len(row) - 1}
    cells = {position: row[position].strip() for position in voters}
    return [_vote(cells[at], _filled_column(below, at)) for at in voters if cells[at] not in GAPS]


def _vote(cell: str, column: list[str]) -> int:
    """Positive for a word that is unlike the cells below it, and -1 for one more value."""
    distinct, sample = set(column), column[:10]
    if cell in distinct or VALUE.fullmatch(cell):
        return -1
    if sum(VALUE.fullmatch(other) is not None for other in sample) > _MOSTLY * len(sample):
        return _ABOVE_VALUES
    if sample and sum(map(count_words, sample)) >= _PROSE_WORDS * len(sample):
        return -1 if count_words(cell) >= _TOO_MANY_WORDS_FOR_A_NAME else 1
    # Among values that recur, one that never does is probably their name.
    return int(len(distinct) < _MOSTLY * len(column))


def _rise_evenly(values: list[str]) -> bool:
    """Numbers that name columns rise in even steps, as years and wavelengths do."""
    if not all(value.isdecimal() and len(value) < 9 for value in values):
        return False
    rises = {int(after) - int(before) for before, after in pairwise(values)}
    return rises == {1} or (len(rises) == 1 and min(rises) > 0 and len(values) > 2)


def column_cells(rows: Sequence[Row], position: int) -> list[str]:
    return [row[position].strip() for row in rows if position < len(row)]


def _filled_column(rows: Sequence[Row], position: int) -> list[str]:
    return [cell for cell in column_cells(rows, position) if cell not in GAPS]


# The rows around a table: blank ones, titles above, and totals below

BLANKS = " \t\r\n\0\x1a\xa0\u3000\ufeff"
_MOST_TITLES = 30
_TOTAL = re.compile(
    r"((grand|sub) ?)?totals?:?|sum:?|(合 ?计|总 ?计|小 ?计|共计|汇总|总和|合計|總計):?"
)


def is_blank(row: Row) -> bool:
    return not "".join(row).strip(BLANKS)


def _count_titles(head: Sequence[Row]) -> int:
    """How many of a file's first rows, blank ones apart, stand above the table."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in head[: 2 * _MOST_TITLES]]
    # The later half of these rows shows what the table's own rows are like.
    middle = len(filled) // 2
    usually_filled, width = median_high(filled[middle:]), _usual_width(head[middle:])
    # pandas and R leave the name of their row numbers empty.
    if len(head[0]) == width == filled[0] + 1 and not head[0][0].strip():
        return 0

    def may_be_title(index: int) -> bool:
        row = head[index]
        is_narrow = filled[index] <= usually_filled / 2 or len(row) < width - 1
        if _is_rule(row) or (filled[index] < usually_filled and is_narrow):
            return True
        # A fuller row can still be a title or a row of group names, if names clearly follow it.
        is_next_fuller = filled[index] < filled[index + 1]
        return is_next_fuller and is_surely_header(head[index + 1], head[index + 2 :])

    candidates = range(min(_MOST_TITLES, len(head) - 1))
    if not (titles := next((index for index in candidates if not may_be_title(index)), 0)):
        return 0
    # Sparse rows are titles if they have no separator or a header follows; else perhaps data.
    above, first, below = head[:titles], head[titles], head[titles + 1 :]
    if (width > 2 and all(len(row) == 1 for row in above)) or _is_rule(below[0]):
        return titles
    # A row as wide as the table may be data or a header with gaps: dropping it takes proof.
    is_doubtful = any(len(head[index]) == width and filled[index] > 1 for index in range(titles))
    return titles if (is_surely_header if is_doubtful else is_header)(first, below) else 0


def _ends_in_total(tail: Sequence[Row]) -> bool:
    """Whether the last row is one of figures that is named as a total, or a line of dashes."""
    if len(tail) < 2 or is_blank(tail[-1]):
        return False
    filled = [(position, cell) for position, cell in enumerate(tail[-1]) if cell.strip()]
    (position, title), figures = filled[0], [cell for _, cell in filled[1:]]
    return _is_rule(tail[-1]) or (
        _TOTAL.fullmatch(folded(title)) is not None
        and any(map(VALUE.fullmatch, figures))
        and all(VALUE.fullmatch(cell) or cell.strip() in GAPS for cell in figures)
        and folded(title) not in map(folded, column_cells(tail[:-1], position))
    )


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]
