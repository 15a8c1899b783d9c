"""What a column holds, and how its cells are read. A model stores this for each column."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

import msgspec

# "time" is a time of day with no date. "counts" is a whole sparse matrix, taken as one column.
# A "vector" cell is a list of floats, such as an embedding, and as long in every row.
ColumnType = Literal["number", "date", "time", "category", "text", "counts", "vector"]
# The types that `Batch.numbers` reads.
NUMERIC_TYPES = ("number", "date", "time")
DecimalMark = Literal[".", ","]
DateOrder = Literal["ymd", "dmy", "mdy"]
DECIMAL_MARKS: tuple[DecimalMark, ...] = (".", ",")
DAY_MONTH_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")
# What a key that a row lacks stands for: False, a count of 0, or an empty cell.
AbsentValue = bool | int | None

# The kinds that a user can give columns, and the type of cell that each one needs.
Kinds = str | Mapping[str, str] | Mapping[int, str] | None
# None stands for counts, which are numbers in a number column and words in any other.
TYPE_OF_KIND: dict[str, ColumnType | None] = {
    "categorical": "category",
    "numeric": "number",
    "gaussian": "number",
    "poisson": "number",
    "date": "date",
    "time": "time",
    "text": "text",
    "vector": "vector",
    "bernoulli": None,
    "set-of-words": None,
    "multinomial": None,
    "complement": None,
}
COUNT_KINDS = ("multinomial", "set-of-words", "complement", "bernoulli", "poisson")
# In a mapping, the kind of every column that is not named.
OTHERS = "*"

MISSING = (
    *("", "?", "？", "NA", "N/A", "n/a", "<NA>", "null", "NULL", "NaN", "nan", r"\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
# These stand for a missing number or date, but are real values among categories.
PLACEHOLDERS = ("-", "--", "---", "–", "—", "——", ".", "/", "None", "none", "na", "NAN", "NaT")
WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+)?")


class Column(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A column's name, type and matching rule."""

    name: str
    type: ColumnType
    # Spellings that differ only in spaces, letter case or width are one value.
    fold: bool = False
    decimal: DecimalMark = "."
    # How to read 03/04/05. None if no date in training left room for doubt.
    date_order: DateOrder | None = None
    # A two-digit year is the first that ends in those digits, from this one on.
    first_year: int = 1969
    # A number may be followed by one of these spellings of its unit. The longest stands first.
    units: tuple[str, ...] = ()
    # Cells that mean "missing" besides the usual markers, and usual markers that do not.
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    # True if training read it from a file, so that its markers mean "missing" in a frame too.
    written: bool = False
    # True for a text column whose training cells were lists of tokens.
    tokens: bool = False
    # How many numbers each cell of a vector column holds.
    length: int = 0

    def missing_markers(self, placeholders: bool = False) -> list[str]:
        """The cells that mean "missing" in a file, once stripped of spaces."""
        usual = MISSING + PLACEHOLDERS if placeholders else MISSING
        markers = [cell for cell in usual if cell not in self.not_missing] + list(self.missing)
        # Beside an empty cell, pandas makes -9 into -9.0.
        for whole in filter(None, map(WHOLE_NUMBER.fullmatch, self.missing)):
            markers += [form for form in (whole[1], f"{whole[1]}.0") if form not in markers]
        return markers


@lru_cache(maxsize=1024)
def marker_set(column: Column, placeholders: bool = False) -> frozenset[str]:
    """`Column.missing_markers`, for looking up cells one at a time."""
    return frozenset(column.missing_markers(placeholders))


class Retype(Exception):
    """A cell contradicts the types guessed from a sample. Settle the files and start again."""
