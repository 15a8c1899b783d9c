"""Where the table stands among a file's rows, and what its fields are called."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

import polars as pl

from tallybayes.data.inference import count_words
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import MISSING, PLACEHOLDERS
from tallybayes.data.spelling import folded, match_names, trimmed, unused_names
from tallybayes.errors import Message, TallyError, translatable
from tallybayes.io.chunks import check_width, no_data_rows
from tallybayes.io.options import HEADER, NO_HEADER, SKIP_FOOTER, SKIP_ROWS, ReadOptions
from tallybayes.io.storage import Place

Row = Sequence[str]

HEAD_ROWS = 200
# A column of one of these names is the target, unless the user names another.
TARGET_NAMES = ("class", "label", "target", "类别", "标签")
# An unnamed column that is filled in no more of the rows holds what spilt from other cells.
_SPILT_SHARE = 0.1


@dataclass(frozen=True)
class Layout:
    """How the rows of a file, blank ones apart, make a table."""

    # A name for each field of a row. None marks a field that is empty throughout, and dropped.
    fields: tuple[str | None, ...]
    # How many fields most rows have, and how many a row must have: unnamed ones may be cut off.
    width: int
    fewest_fields: int
    # The header's cells as written, or none if the file has no header.
    header: tuple[str, ...] = ()
    # The rows above the data: titles, the header, a line under it, and units.
    first_data_row: int = 0
    # Unnamed fields that the first rows leave mostly empty. `settled` decides what they are.
    sparse: tuple[str, ...] = ()
    # As in `OpenFile`.
    remarks: tuple[str, ...] = ()
    repeated: tuple[str, ...] = ()
    findings: tuple[Message, ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for name in self.fields if name is not None]

    @property
    def may_repeat_header(self) -> bool:
        """Whether a later row that equals the header is sure to be a copy of it, and no data."""
        words = [cell for cell in self.header if cell.strip() and not VALUE.fullmatch(cell)]
        return len(words) > 1

    def settled(self, table: Iterable[pl.DataFrame]) -> "Layout":
        """The layout, once the filled cells of each sparse field are counted in the whole file."""
        filled, rows = Counter[str](), 0
        for cells in table:
            rows += cells.height
            for name in self.sparse:
                filled[name] += int((cells[name].str.strip_chars() != "").sum())
        empty = {name for name in self.sparse if not filled[name]}
        spilt = tuple(name for name in self.sparse if 0 < filled[name] <= _SPILT_SHARE * rows)
        finding = Message(
            "spilt-cells",
            "the unnamed and nearly empty {names:list} not learned from, as a cell that holds the "
            "separator may have spilt there",
            names=spilt,
        )
        return replace(
            self,
            fields=tuple(None if name in empty else name for name in self.fields),
            sparse=(),
            remarks=self.remarks + spilt,
            findings=(*self.findings, finding) if spilt else self.findings,
        )


def find_layout(
    head: Sequence[Row],
    options: ReadOptions,
    label: Place,
    like: InputSchema | None = None,
    used: Collection[int] | None = None,
) -> Layout:
    """Lay out a table from its first rows that are not blank.

    `used` holds the positions of the fields with content anywhere in the file, if that is known.
    """
    if not head:
        raise no_data_rows(label)
    check_width(max(map(len, head)), label)
    titles = 0 if options.skip_rows is not None else count_titles(head)
    first, below = head[titles], head[titles + 1 :]
    is_underlined = bool(below) and is_rule(below[0]) and options.header is not False
    if is_underlined:
        below = below[1:]
    unnamed = _unnamed_position(first, below, like)
    aligned = first if unnamed is None else [*first[:unnamed], "", *first[unnamed:]]
    has_header = options.header
    if has_header is None:
        has_header = is_underlined or is_header(aligned, below, like)
    if has_header and not below:
        raise no_data_rows(label, first)
    if has_header and any(map(trimmed, first)):
        layout = _named_layout(first, below, unnamed, label)
    else:
        layout = _numbered_layout(below if has_header else head[titles:], used)

    has_units = has_header and options.skip_rows is None and is_units(below[0], below[1:])
    findings = []
    if titles:
        template = translatable("{count:rows} of titles skipped ({option})")
        findings.append(Message("titles", template, count=titles, option=SKIP_ROWS))
    if has_units:
        template = translatable("a row of units under the header skipped ({option})")
        findings.append(Message("units", template, option=SKIP_ROWS))
    findings += layout.findings
    if layout.may_repeat_header and first in below:
        findings.append(Message("repeated-header", "repeats of the header skipped"))
    above_data = titles + has_header + is_underlined + has_units
    return replace(layout, first_data_row=above_data, findings=tuple(findings))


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


def _named_layout(header: Row, body: Sequence[Row], unnamed: int | None, label: Place) -> Layout:
    written = [trimmed(cell) for cell in header]
    if unnamed is not None:
        written.insert(unnamed, "")
    names, repeated = _distinct_names(written, label)
    sparse = tuple(
        name
        for position, name in enumerate(names)
        if not written[position] and count_filled(column_cells(body, position)) < len(body) / 2
    )
    fewest = max(position for position, name in enumerate(names, 1) if name not in sparse)

    fields: list[str | None] = list(names)
    width = usual_width(body)
    # Rows may end in a separator that the header lacks; a cell out there is refused when read.
    if not any(any(column_cells(body, position)) for position in range(len(names), width)):
        fields += [None] * (width - len(names))

    findings = []
    if repeated:
        renamed = [name for name, old in zip(names, written, strict=True) if old and name != old]
        findings.append(Message("renamed", "repeated names read as {names:list}", names=renamed))
    if unnamed == 0:
        findings.append(Message("row-names", "the unnamed first column holds row names"))
    elif unnamed is not None:
        findings.append(
            Message("unnamed-last", "the unnamed last column named {name:q}", name=names[-1])
        )
    return Layout(
        tuple(fields),
        min(width, len(fields)),
        fewest,
        tuple(header),
        sparse=sparse,
        remarks=(names[0],) if unnamed == 0 else (),
        repeated=tuple(repeated),
        findings=tuple(findings),
    )


def _distinct_names(written: Sequence[str], label: Place) -> tuple[list[str], list[str]]:
    """A name of its own for each field, and the names that were written more than once."""
    repeated = [name for name, times in Counter(written).items() if name and times > 1]
    for name in repeated:
        if name.casefold() in TARGET_NAMES:
            raise repeated_target(name, label)
    first_positions = {name: position for position, name in reversed(list(enumerate(written)))}
    first_positions.pop("", None)
    names, numbered = list(written), numbered_names(len(written))
    others = sorted(set(range(len(names))) - set(first_positions.values()))
    wanted = [written[position] or numbered[position] for position in others]
    for position, name in zip(others, unused_names(wanted, first_positions), strict=True):
        names[position] = name
    return names, repeated


def repeated_target(name: str, label: Place) -> TallyError:
    return TallyError(
        "repeated-target",
        "the column name {name:q} is repeated: it appears twice, so the labels could be in "
        "either.\nRename one of them, or pass {option} if the first row is data.",
        name=name,
        option=NO_HEADER,
    ).at(label)


def _numbered_layout(body: Sequence[Row], used: Collection[int] | None) -> Layout:
    """Without names, only empty fields at the ends are surely not columns."""
    width = usual_width(body)
    if used is None:
        filled = [position for position in range(width) if any(column_cells(body, position))]
        start, stop = 0, max(filled, default=0) + 1
    else:
        start, stop = min(used, default=0), max(used, default=0) + 1
    names = numbered_names(stop - start)
    finding = Message(
        "no-header",
        "no header, so the columns are {first} to {last} ({option})",
        first=names[0],
        last=names[-1],
        option=HEADER,
    )
    fields = (*[None] * start, *names, *[None] * (width - stop))
    return Layout(fields, width, stop, findings=(finding,))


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


class _Votes(NamedTuple):
    for_names: int
    for_data: int
    # The row's cells that are numbers or dates, and the step between the columns that voted.
    values: list[str]
    step: int


def is_header(row: Row, below: Sequence[Row], like: InputSchema | None = None) -> bool:
    """Whether the first row of a table names its columns. A model's knowledge comes first."""
    if like and _names_columns_of(like, row):
        return True
    if like and any(len(layout) == len(row) for layout in like.layouts):
        if not below:
            return False
        if like.header == numbered_names(len(like.header)) and like.header:
            # Trained without a header, so only a word above numbers can be a name.
            return _stands_above_values(row, below) and is_header(row, below)
    if is_repeated_header(row, below) or _counts_from_zero(row, below):
        return True
    votes = _count_votes(row, below)
    if not votes.values:
        return votes.for_names >= votes.for_data
    if _rise_evenly(votes.values, votes.step):
        is_year = float(votes.values[0]) > 1900
        return not votes.for_data and (votes.for_names > 0 or len(votes.values) >= 5 or is_year)
    return votes.for_names > votes.for_data + len(votes.values)


def is_surely_header(row: Row, below: Sequence[Row]) -> bool:
    votes = _count_votes(row, below)
    return votes.for_names >= 2 and not votes.for_data and not votes.values


def is_repeated_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row recurs now and then as a header, as in files joined end to end."""
    others = [other for other in below if other != row]
    copies = len(below) - len(others)
    return 0 < copies <= len(below) / 4 and is_surely_header(row, others)


def is_rule(row: Row) -> bool:
    """Whether a row is a line drawn with dashes. Two or fewer could stand for an empty cell."""
    return _RULE.fullmatch(" ".join(row)) is not None


def is_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row holds only short words or dashes, and those only above numbers."""
    filled = [(position, cell.strip()) for position, cell in enumerate(row) if cell.strip()]
    return len(below) > 1 and all(
        cell not in MISSING
        and len(cell) <= _LONGEST_UNIT
        and not VALUE.fullmatch(cell)
        and _vote(cell, _filled_column(below, position)) == _ABOVE_VALUES
        for position, cell in filled
    )


def numbered_names(width: int) -> list[str]:
    """The names of the columns of a file with no header."""
    return [f"column_{number}" for number in range(1, width + 1)]


def column_cells(rows: Sequence[Row], position: int) -> list[str]:
    return [row[position].strip() for row in rows if position < len(row)]


def _names_columns_of(like: InputSchema, row: Row) -> bool:
    # A column named 0 or 1 proves nothing, since data holds such cells too.
    words = [name for name in like.used if not VALUE.fullmatch(name)]
    return len(match_names(words, row)) > len(like.used) / 2


def _counts_from_zero(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row is 0, 1, 2 and so on, as pandas names columns, above other kinds of cell."""
    names = [cell.strip() for cell in row]
    first = 0 if names[0] else 1  # the index has no name
    if len(names) < 2 or names[first:] != list(map(str, range(len(names) - first))):
        return False
    # A row of data could well be 0, 1, so two columns need words below them, not only fractions.
    is_alike = str.isdecimal if len(names) > 2 else VALUE.fullmatch
    columns = (_filled_column(below, position) for position in range(len(names)))
    return any(column and not any(map(is_alike, column)) for column in columns)


def _stands_above_values(row: Row, below: Sequence[Row]) -> bool:
    return _count_votes(row, below).for_names >= _ABOVE_VALUES and any(
        _vote(cell, _filled_column(below, position)) == _ABOVE_VALUES
        for position, cell in enumerate(row)
        if not VALUE.fullmatch(cell)
    )


def _count_votes(row: Row, below: Sequence[Row]) -> _Votes:
    """Each column votes on whether its first cell is a name or one more value."""
    below = [other for other in below if len(other) >= len(row) - 1]
    step = math.ceil(len(row) / _MOST_VOTERS)
    for_names = for_data = 0
    values = []
    for position in sorted({*range(0, len(row), step), len(row) - 1}):
        cell = row[position].strip()
        if cell in GAPS:
            continue
        if VALUE.fullmatch(cell):
            values.append(cell)
            continue
        vote = _vote(cell, _filled_column(below, position))
        for_names += max(vote, 0)
        for_data += max(-vote, 0)
    return _Votes(for_names, for_data, values, step)


def _vote(word: str, column: list[str]) -> int:
    """Positive if the word is unlike the cells below it, negative if it is one of their kind."""
    if not column:
        return 0
    distinct = set(column)
    if word in distinct:
        return -1
    sample = column[:10]
    if sum(VALUE.fullmatch(cell) is not None for cell in sample) > _MOSTLY * len(sample):
        return _ABOVE_VALUES
    is_prose = sum(map(count_words, sample)) >= _PROSE_WORDS * len(sample)
    if is_prose:
        return -1 if count_words(word) >= _TOO_MANY_WORDS_FOR_A_NAME else 1
    # Among values that recur, one that never does is probably their name.
    return int(len(distinct) < 0.7 * len(column))


def _rise_evenly(values: list[str], step: int) -> bool:
    """Numbers that name columns rise in even steps, as years and wavelengths do."""
    if len(values) < 2 or not all(value.isdecimal() and len(value) < 9 for value in values):
        return False
    rises = [int(after) - int(before) for before, after in pairwise(values)]
    # The last column always votes, however near it is to the one before.
    is_even = len(set(rises[:-1] if step > 1 else rises)) == 1
    return min(rises) > 0 and is_even and (rises[0] == 1 or len(rises) > 1)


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
