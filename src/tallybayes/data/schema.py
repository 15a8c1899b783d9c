"""What a column holds, and how its cells are read. A model stores this for each column."""

from functools import lru_cache
from typing import Literal

import msgspec

# "time" is a time of day with no date. "counts" is a whole sparse matrix, taken as one column.
ColumnType = Literal["number", "date", "time", "category", "text", "counts"]
# The types that `Batch.numbers` reads.
NUMERIC_TYPES = ("number", "date", "time")
DecimalMark = Literal[".", ","]
DateOrder = Literal["ymd", "dmy", "mdy"]
DECIMAL_MARKS: tuple[DecimalMark, ...] = (".", ",")
DAY_MONTH_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")
# What a key that a row lacks stands for: False, a count of 0, or an empty cell.
AbsentValue = bool | int | None

MISSING = (
    *("", "?", "？", "NA", "N/A", "n/a", "<NA>", "null", "NULL", "NaN", "nan", r"\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
# These stand for a missing number or date, but are real values among categories.
PLACEHOLDERS = ("-", "--", "---", "–", "—", "——", ".", "/", "None", "none", "na", "NAN", "NaT")


class Column(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A column's name, type and matching rule."""

    name: str
    type: ColumnType
    # Spellings that differ only in spaces, letter case or width are one value.
    fold: bool = False
    decimal: DecimalMark = "."
    # How to read 03/04/05. None if no date in training left room for doubt.
    date_order: DateOrder | None = None
    # Cells that mean "missing" besides the usual markers, and usual markers that do not.
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    # True if training read it from a file, so that its markers mean "missing" in a frame too.
    written: bool = False
    # True for a text column whose training cells were lists of tokens.
    tokens: bool = False

    def missing_markers(self, placeholders: bool = False) -> list[str]:
        """The cells that mean "missing" in a file, once stripped of spaces."""
        usual = MISSING + PLACEHOLDERS if placeholders else MISSING
        return [cell for cell in usual if cell not in self.not_missing] + list(self.missing)


@lru_cache(maxsize=1024)
def marker_set(column: Column, placeholders: bool = False) -> frozenset[str]:
    """`Column.missing_markers`, for looking up cells one at a time."""
    return frozenset(column.missing_markers(placeholders))


class Retype(Exception):
    """A cell contradicts the types guessed from a sample. Settle the files and start again."""
