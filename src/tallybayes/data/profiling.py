"""Counts the kinds of cell in a column, of a frame or of a file, for `inference` to judge."""

import datetime as dt
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from tallybayes.data import parsing
from tallybayes.data.batch import Batch
from tallybayes.data.schema import (
    DAY_MONTH_ORDERS,
    DECIMAL_MARKS,
    NUMERIC_TYPES,
    Column,
    ColumnType,
    DateOrder,
    marker_set,
)
from tallybayes.data.series import Series
from tallybayes.data.values import (
    PLAIN_NUMBER,
    SEQUENCES,
    are_strings,
    as_level,
    as_python,
    duration_days,
    is_number,
)
from tallybayes.errors import TallyError

# This many distinct numbers are measurements, not codes.
MANY_VALUES = 21
# Up to this share of words among numbers, or of lists of another length, are mistakes.
STRAY_SHARE = 0.1
# Texts are judged by this many distinct cells, and lists by the first so many.
SAMPLE_SIZE = 1000
# A column that starts with strings is judged by its text.
_HEAD_ROWS = 20
# If this share of so many cells from all over a column are words, no date is sought in the rest.
MOSTLY_WORDS, _TESTED_CELLS = 0.75, 100
_USUAL_RULE = Column("", "date")


@dataclass
class CellProfile:
    """Counts of a column's cells by kind. Profiles add up, so the order of rows never matters.

    A cell can be of several kinds:

    plain          a number that needs no cleaning
    other          any other string, missing markers included
    filled         not missing
    placeholder    "-", "None" and the like
    number         a number with either decimal mark, or a duration, and then:
      ".", ","     one with this decimal mark; these two also count numbers with a unit
      unclear      one with both, but not the same one: 1,234
      percent      one with a percent sign
      whole        digits alone, perhaps signed
      code         digits alone that are no quantity: 007
      dotted_code  a leading zero before a point: 007.1
      day_number   one that could stand for a date
    date           a date in some order, and then:
      clear, dmy, mdy, ymd   one without being told the order, or in this order
    time           a time of day with no date
    fraction       a vector, or a number with a unit, that is not whole
    word           none of these, and no vector or number with a unit
    """

    counts: Counter[str] = field(default_factory=Counter)
    # Some distinct numbers or dates: enough to tell whether there are many.
    values: set[str | float] = field(default_factory=set)
    # The distinct cells with the lowest hashes, plain numbers apart.
    sample: list[str] = field(default_factory=list)
    unclear_number: str | None = None
    # The cells that have each unit, the vectors of each length, and the two-digit years.
    units: Counter[str] = field(default_factory=Counter)
    lengths: Counter[int] = field(default_factory=Counter)
    short_years: Counter[int] = field(default_factory=Counter)
    # The type that cells other than strings show, or why no model can use them.
    stored: ColumnType | None = None
    has_tokens: bool = False
    unusable: TallyError | None = None

    def add(self, other: "CellProfile") -> None:
        for tally in ("counts", "units", "lengths", "short_years"):
            getattr(self, tally).update(getattr(other, tally))
        for fact in ("unclear_number", "stored", "has_tokens", "unusable"):
            setattr(self, fact, getattr(self, fact) or getattr(other, fact))
        if len(self.values) < MANY_VALUES:
            self.values |= other.values
        self.sample = _lowest_hashed(list({*self.sample, *other.sample}))

    @property
    def cells(self) -> int:
        """The number of cells that are neither missing nor placeholders."""
        return self.counts["filled"] - self.counts["placeholder"]

    @property
    def distinct(self) -> float:
        """An estimate from the sample: the k lowest of n hashes reach about k / n."""
        listed = len(self.sample)
        return listed if listed < SAMPLE_SIZE else listed / _hashes(self.sample).max()

    @property
    def are_equally_long(self) -> bool:
        return max(self.lengths.values()) >= (1 - STRAY_SHARE) * self.lengths.total()


def _lowest_hashed(distinct: list[str]) -> list[str]:
    """A sample that is the same whatever the cells' order or their container."""
    if len(distinct) <= SAMPLE_SIZE:
        return distinct
    lowest = np.argpartition(_hashes(distinct), SAMPLE_SIZE)[:SAMPLE_SIZE]
    return [distinct[index] for index in lowest.tolist()]


def _hashes(cells: Sequence[str]) -> np.ndarray:
    """A fixed number from 0 to 1 for each cell, as if drawn at random."""
    checksums = [crc32(cell.encode(errors="replace")) for cell in cells]
    # Multiplying by the golden ratio scatters the checksums of cells that are much alike.
    return (np.array(checksums, np.uint32) * np.uint32(0x9E3779B1)) / 2**32


def profile_column(
    batch: Batch, position: int, name: str, rule: Column = _USUAL_RULE
) -> CellProfile:
    """The rule gives the missing markers, and the order of dates if the user gave one."""
    series = batch.series_at(position)
    if series.type and series.type in NUMERIC_TYPES:
        return _profile_parsed(series, series.type)
    head = [] if series.type else filled_cells(series, _HEAD_ROWS) or filled_cells(series)
    if not are_strings(head):
        are_nested = isinstance(head[0], (*SEQUENCES, dict))
        cells = filled_cells(series, SAMPLE_SIZE if are_nested else None) or head
        if profile := _profile_objects(cells, name):
            return profile
    codes, levels = batch.coded_at(position)
    texts = levels if are_strings(levels) else [str(as_level(level)) for level in levels]
    counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:].tolist()
    rows_of = {text: rows for text, rows in zip(texts, counts, strict=True) if rows}
    profile = _profile_strings(rows_of, rule)
    profile.stored = series.type
    return profile


def filled_cells(series: Series, first_rows: int | None = None) -> list[Any]:
    return [cell for cell in series[:first_rows].cells() if cell is not None]


# Cells that are not strings

_PARSED_KINDS = {
    "number": ("filled", "number", *DECIMAL_MARKS),
    "date": ("filled", "date", "clear", "ymd", *DAY_MONTH_ORDERS),
    "time": ("filled", "time"),
}


def _profile_parsed(series: Series, stored: ColumnType) -> CellProfile:
    """The dtype settles the type. The cells are counted too, as another file may have strings."""
    numbers = series.numbers(Column("", stored))
    numbers = numbers[~np.isnan(numbers)]
    kinds = _PARSED_KINDS[stored] + ("whole",) * (numbers.dtype.kind in "iu")
    counts = Counter(dict.fromkeys(kinds, max(len(numbers), 1)))
    return CellProfile(counts, set(numbers[:SAMPLE_SIZE].tolist()), stored=stored)


def _profile_objects(cells: Sequence[Any], name: str) -> CellProfile | None:
    """What Python values, none of them empty, show by their classes; None to judge their text."""
    examples = list(map(as_python, dict(zip(map(type, cells), cells, strict=True)).values()))

    def all_are(*types: type) -> bool:
        return all(isinstance(example, types) for example in examples)

    if any(isinstance(example, complex) for example in examples):
        raise TallyError(
            "complex-numbers", "Complex data not supported.\nPass its two parts as two columns."
        )
    if all(map(is_number, examples)) or all_are(dt.timedelta):
        return CellProfile(stored="number")
    if all_are(dt.date) or all_are(dt.time):
        return CellProfile(stored="date" if all_are(dt.date) else "time")
    if not all_are(*SEQUENCES, dict, set):
        return None
    if all_are(*SEQUENCES):
        item_types = {kind for cell in cells for kind in set(map(type, cell))} - {type(None)}
        lengths = Counter(filter(None, map(len, cells)))
        # Tokens are words, or the whole numbers that stand for them.
        if all(issubclass(kind, str | int | np.integer) for kind in item_types):
            return CellProfile(stored="text", has_tokens=True, lengths=lengths)
        profile = CellProfile(stored="vector", lengths=lengths)
        if all(issubclass(kind, Real) for kind in item_types) and profile.are_equally_long:
            return profile
    unusable = TallyError(
        "nested-column",
        "column {name:q} holds several values in a cell, such as {cell:q}, and they are neither "
        "words nor equally many numbers.\n"
        "Leave the column out, or split it into a column for each value.",
        name=name,
        cell=examples[0],
    )
    return CellProfile(stored="category", unusable=unusable)


# Strings

_LONGEST_VALUE = 200  # characters, of a number or a date
_MAY_BE_VALUE = re.compile(rf"[0-9０-９\[{parsing.CURRENCY_SIGNS}]|^[-+]?(?i:inf)")
# Digits that would lose something as a number: leading zeros, or precision.
CODE = rf"^\s*(?:0[0-9]+|[-+]?[0-9]{{{parsing.MOST_DIGITS + 1},}})\s*$"
# A leading zero before a point, as in the diagnosis code 007.1.
DOTTED_CODE = r"^\s*0[0-9]+\.[0-9]+\s*$"
# A number and its unit: "39.1 mm", "20岁", "5 km/h", "80 m2". But 007A is a code.
_WITH_UNIT = re.compile(
    r"(?!0[0-9])([-+]?[0-9][0-9.,]*) ?"
    r"([^0-9\s.,:;/+<>=()\[\]-][^0-9\s,:;+<>=()\[\]-]{0,11}[23]?)"
)


class _Form(NamedTuple):
    """All that a profile takes from a cell that is not missing."""

    kinds: frozenset[str]
    unit: str | None = None
    length: int = 0
    short_years: frozenset[int] = frozenset()


def _form(is_of_kind: Mapping[str, object], **details: Any) -> _Form:
    return _Form(frozenset(filter(is_of_kind.get, is_of_kind)), **details)


_WORD, _PLACEHOLDER = _Form(frozenset({"word"})), _Form(frozenset({"placeholder"}))


def _profile_strings(rows_of: Mapping[str, int], rule: Column) -> CellProfile:
    """`rows_of` gives each distinct cell's number of rows."""
    markers = marker_set(rule)
    cells = [cell for cell in rows_of if cell.strip() not in markers]
    profile = CellProfile(Counter(filled=sum(map(rows_of.__getitem__, cells))))
    counts, sample = profile.counts, []
    if parsing.plain_dates(cells):
        counts.update(dict.fromkeys(_PARSED_KINDS["date"][1:], counts["filled"]))
        cells = []
    for form, alike in _by_form(cells, rows_of, rule).items():
        rows = sum(map(rows_of.__getitem__, alike))
        counts.update(dict.fromkeys(form.kinds, rows))
        profile.short_years.update(dict.fromkeys(form.short_years, rows))
        if form.unit:
            profile.units[form.unit] += rows
        if form.length:
            profile.lengths[form.length] += rows
        if "unclear" in form.kinds:
            profile.unclear_number = min(*alike, profile.unclear_number or alike[0])
        if "plain" in form.kinds:
            profile.values.update(map(float, alike[:MANY_VALUES]))
            days = compress(alike, _may_be_days(np.array(list(map(float, alike)))))
            counts["day_number"] += sum(map(rows_of.__getitem__, days))
            continue
        sample += alike
        if form.kinds & {"number", "date"}:
            profile.values.update(alike[:MANY_VALUES])
    counts["other"] = sum(rows_of.values()) - counts["plain"]
    profile.sample = _lowest_hashed(sample)
    return profile


def profile_plain_numbers(cells: list[str], numbers: np.ndarray) -> CellProfile:
    """For cells that were read as these numbers, one cell of each shape tells the rest."""
    shapes = parsing.shapes_of(cells)
    examples = dict(zip(shapes, cells, strict=True))
    rows_of = {examples[shape]: rows for shape, rows in Counter(shapes).items()}
    profile = _profile_strings(rows_of, _USUAL_RULE)
    profile.values = set(np.unique(numbers)[:MANY_VALUES].tolist())
    profile.counts["day_number"] = int(np.count_nonzero(_may_be_days(numbers)))
    return profile


def _by_form(cells: list[str], rows_of: Mapping[str, int], rule: Column) -> dict[_Form, list[str]]:
    placeholders, order = marker_set(rule, placeholders=True), rule.date_order
    # Identifiers hold digits too, and to try every parser on each of them would take long.
    may_be_value = _MAY_BE_VALUE.search
    if len(cells) > SAMPLE_SIZE:
        ends = np.cumsum([rows_of[cell] for cell in cells])
        tested = [cells[at] for at in ends.searchsorted(np.linspace(1, ends[-1], _TESTED_CELLS))]
        if len(_by_form(tested, rows_of, rule)[_WORD]) > MOSTLY_WORDS * len(tested):
            may_be_value = PLAIN_NUMBER.fullmatch

    by_shape, by_form = defaultdict(list), defaultdict[_Form, list[str]](list)
    for cell, shape in zip(cells, parsing.shapes_of(cells), strict=True):
        by_shape[shape].append(cell)
    for shape, alike in by_shape.items():
        if not may_be_value(shape):
            by_form[_PLACEHOLDER if shape.strip() in placeholders else _WORD] += alike
        elif len(shape) <= _LONGEST_VALUE and (form := _number_form(shape)):
            by_form[form] += alike
        else:
            for cell in alike:
                by_form[_other_form(cell, order) or _WORD].append(cell)
    return by_form


@lru_cache(maxsize=1 << 12)
def _number_form(shape: str) -> _Form | None:
    """The form of all the numbers that have this shape, with or without a unit."""
    text, is_infinite = parsing.narrowed(shape), shape.lower() in parsing.INFINITIES
    is_duration = "day" in text and duration_days(text) is not None
    if is_infinite or is_duration or parsing.ACCOUNTANTS_ZERO.fullmatch(text):
        return _form({"number": True, ".": True, ",": True, "plain": is_infinite})
    if not (marks := _marks_of(text)):
        return _unit_form(text)
    kinds = {
        "number": True,
        "plain": PLAIN_NUMBER.fullmatch(shape),
        "percent": text.endswith("%"),
        "whole": re.fullmatch(r"\s*[-+]?[0-9]+\s*", shape),
        "code": re.match(CODE, shape),
        "dotted_code": re.match(DOTTED_CODE, shape),
    }
    return _form(kinds | marks)


def _marks_of(number: str) -> dict[str, object]:
    """The decimal marks with which a number can be read; nothing if it is none."""
    is_scientific = re.search(r"\.[0-9]+[eE]", number)  # No thousands are parted in 1.234e5.
    tried = DECIMAL_MARKS[:1] if is_scientific else DECIMAL_MARKS
    marks: dict[str, object] = {mark: True for mark in tried if parsing.number_layout(number, mark)}
    return marks and marks | {"unclear": len(marks) > 1 and re.search("[.,]", number)}


def _unit_form(text: str) -> _Form | None:
    if (found := _WITH_UNIT.fullmatch(text)) and (marks := _marks_of(found[1])):
        return _form(marks | {"fraction": re.search("[.,]", found[1])}, unit=found[2])
    return None


def _other_form(cell: str, order: DateOrder | None) -> _Form | None:
    """The form of a cell whose shape does not tell: a vector, a time, a date, or a number of m2."""
    if "[" in cell and (items := parsing.vector_items(cell)) is not None:
        return _form({"fraction": "." in cell, "placeholder": not items}, length=len(items))
    if len(cell) > _LONGEST_VALUE:
        return None
    day, time = parsing.split_time(cell)
    # Hours alone, such as 7AM and 2PM, usually name a few slots, so they stay categories.
    if not day and time is not None and re.search("[:：分]", cell):
        return _form({"time": True})
    return _date_form(day, order) or _unit_form(parsing.narrowed(cell))


@lru_cache(maxsize=1 << 14)
def _date_form(day: str, given: DateOrder | None) -> _Form | None:
    kinds, short_years = set[str](), set[int]()
    for order in {None, given, *DAY_MONTH_ORDERS}:
        if (days := parsing.parse_day(day, order, 2000)) is not None:
            kinds |= {"date", order or "clear"}
            # Only a year of two digits moves with the century.
            if given in (None, order) and days != parsing.parse_day(day, order, 2400):
                short_years.add((dt.date(1970, 1, 1) + dt.timedelta(days)).year - 2000)
    return _Form(frozenset(kinds), short_years=frozenset(short_years)) if kinds else None


def _may_be_days(numbers: np.ndarray) -> np.ndarray:
    (first, last), (earliest, latest) = parsing.WRITTEN_EXCEL_DAYS, parsing.COMPACT_DATES
    return ((first <= numbers) & (numbers < last)) | ((earliest <= numbers) & (numbers < latest))
