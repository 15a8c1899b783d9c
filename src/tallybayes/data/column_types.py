"""The one rule for a column's type: numbers, dates, times, categories or text.

It is the same for frames and for files. A dtype settles the type where there is one. Strings
are counted into a `CellProfile`, and `detect_type` judges that.
"""

import datetime as dt
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from tallybayes.data.prose import is_text, text_sample
from tallybayes.data.schema import ColumnType
from tallybayes.data.values import SEQUENCES, as_python, is_number
from tallybayes.errors import TallyError

# This many distinct numbers are measurements, not codes. In a small table, fewer are.
MANY_VALUES = 21
_MANY_IN_A_SMALL_TABLE = 8
# Up to this share of words among numbers are mistakes, not categories.
_STRAY_SHARE = 0.1

Style = TypeVar("Style", bound=str)


@dataclass
class CellProfile:
    """Counts of a column's cells by kind. Profiles add up, so the order of rows never matters.

    A cell can be of several kinds:

    plain          a number that needs no cleaning
    other          any other cell that is not null, missing markers included
    filled         not missing
    placeholder    "-", "None" and the like
    number         a number with either decimal mark, or a duration, and then:
      ".", ","     one with this decimal mark
      unclear      one with both, but not the same one: 1,234
      percent      one with a percent sign
      whole        digits alone, perhaps signed
      code         digits alone that are no quantity: 007
      dotted_code  a leading zero before a point: 007.1
      day_number   one that could stand for a date
    date           a date in some order, and then:
      clear, dmy, mdy, ymd   one without being told the order, or in this order
    time           a time of day with no date
    """

    counts: Counter[str] = field(default_factory=Counter)
    # Some distinct numbers or dates: enough to tell whether there are many.
    values: set[str | float] = field(default_factory=set)
    # The `text_sample` of the cells that are not plain numbers.
    sample: list[str] = field(default_factory=list)
    unclear_number: str | None = None

    def add(self, other: "CellProfile") -> None:
        self.counts.update(other.counts)
        if len(self.values) < MANY_VALUES:
            self.values |= other.values
        self.sample = text_sample(list({*self.sample, *other.sample}))
        self.unclear_number = self.unclear_number or other.unclear_number


def detect_type(profile: CellProfile, declared: bool = False) -> ColumnType:
    """The type of a column of strings.

    In a text file every cell is a string, so a few stray words among many numbers still make a
    number column, and the reader then refuses them. `declared` strings come from a container
    that could have held numbers, such as a frame or Parquet. They are numbers or dates only if
    all of them can be read, and only if they were not made strings on purpose.
    """
    counts = profile.counts
    numbers, dates = counts["number"], counts["date"]
    if counts["time"] and counts["time"] + counts["placeholder"] >= counts["filled"]:
        return "time"
    # Excel's day numbers may stand among dates, but a stray date does not make numbers dates.
    day_numbers = counts["day_number"]
    if dates > day_numbers / 2 and _make_up_column(profile, dates + day_numbers, declared):
        return "date"
    are_codes = holds_codes(profile) or (declared and _are_meant_as_codes(profile))
    if numbers and not are_codes and _make_up_column(profile, numbers, declared):
        return "number"
    words = counts["filled"] - counts["plain"]
    return "text" if words > counts["plain"] and is_text(profile.sample, words) else "category"


def _are_meant_as_codes(profile: CellProfile) -> bool:
    """Whether plain numbers were stored as strings on purpose, as postal codes are.

    Many distinct numbers were not, if they have fractions, or if a blank or a marker among them
    explains why the column stayed strings.
    """
    counts = profile.counts
    if counts["plain"] < counts["number"]:
        return False
    are_only_whole = counts["whole"] == counts["number"] and not counts["other"]
    return are_only_whole or not are_many(len(profile.values), counts["number"])


def are_many(distinct: int, cells: int) -> bool:
    """Whether so many distinct numbers, in so many cells, look like measurements."""
    return distinct >= min(MANY_VALUES, max(cells / 2, _MANY_IN_A_SMALL_TABLE))


def _make_up_column(profile: CellProfile, values: int, declared: bool) -> bool:
    """Whether this many numbers or dates make up the column, apart from gaps and mistakes."""
    counts = profile.counts
    if values >= counts["filled"]:
        return True
    many = are_many(len(profile.values), values) or counts["date"] > 0
    cells = counts["filled"] - counts["placeholder"]
    if values >= cells:
        # Among a few whole numbers, "-" or "None" may be a real category.
        return many or counts["number"] > counts["whole"]
    # Even a small table may have one mistake.
    most_strays = max(_STRAY_SHARE * cells, 1 if values >= _MANY_IN_A_SMALL_TABLE else 0)
    return many and not declared and cells - values <= most_strays


def holds_codes(profile: CellProfile) -> bool:
    """Whether the digits would lose something as numbers: leading zeros, or precision."""
    counts = profile.counts
    return counts["dotted_code"] > 0 or (counts["code"] > 0 and counts["whole"] == counts["number"])


def best_style(profile: CellProfile, styles: Sequence[Style]) -> Style | None:
    """The one of two decimal marks, or orders of day and month, that reads more of the column."""
    first, second = (profile.counts[style] for style in styles)
    if first == second:
        return None
    return styles[0] if first > second else styles[1]


def agreed_style(profiles: Iterable[CellProfile], styles: Sequence[Style]) -> Style | None:
    """The style of all those columns that show one. It serves for a column that shows none."""
    shown = {style for profile in profiles if (style := best_style(profile, styles))}
    return shown.pop() if len(shown) == 1 else None


def type_of_objects(cells: Sequence[Any], name: str) -> ColumnType | None:
    """The type that Python values, none of them empty, give a column; None to judge their text."""
    examples = list(map(as_python, dict(zip(map(type, cells), cells, strict=True)).values()))

    def all_are(*types: type) -> bool:
        return all(isinstance(example, types) for example in examples)

    if any(isinstance(example, complex) for example in examples):
        raise TallyError(
            "complex-numbers", "Complex data not supported.\nPass its two parts as two columns."
        )
    if all_are(bool):  # This is also true of a column with no values.
        return "category"
    if all(map(is_number, examples)) or all_are(dt.timedelta):
        return "number"
    if all_are(dt.date):
        return "date"
    if all_are(dt.time):
        return "time"
    if all_are(*SEQUENCES) and all(map(_holds_tokens, cells)):
        return "text"
    if all_are(*SEQUENCES, dict, set):
        raise TallyError(
            "nested-column",
            "column {name:q} holds several values in a cell, such as {cell:q}, and they are not "
            "words.\nLeave the column out, or split it into a column for each value.",
            name=name,
            cell=examples[0],
        )
    return None


def _holds_tokens(cell: Sequence[Any]) -> bool:
    """Tokens are words, or the whole numbers that stand for them."""
    kinds = set(map(type, cell)) - {type(None)}
    return all(issubclass(kind, str | int | np.integer) for kind in kinds)
