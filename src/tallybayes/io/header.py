"""Whether a row names the columns, gives their units, or is one more row of data."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.names import match_names
from tallybayes.data.prose import count_words
from tallybayes.data.schema import MISSING, PLACEHOLDERS

Row = Sequence[str]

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
