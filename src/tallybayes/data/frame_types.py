"""Applies the rule of `column_types` to a table in memory.

Most columns of strings are plainly words. Those are judged here, without starting polars.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.column_types import (
    CellProfile,
    agreed_style,
    are_many,
    best_style,
    detect_type,
    type_of_objects,
)
from tallybayes.data.floats import PLAIN_NUMBER, encodable, plain_values
from tallybayes.data.forks import refuse_forked_polars
from tallybayes.data.kinds import TYPE_OF_KIND, with_kind
from tallybayes.data.prose import TEXT_SAMPLE, text_sample
from tallybayes.data.schema import DAY_MONTH_ORDERS, DECIMAL_MARKS, MISSING, Column, ColumnType
from tallybayes.data.values import SEQUENCES, Coded, are_booleans, are_strings, as_level
from tallybayes.errors import Message

# If this many cells from all over a long column are nearly all distinct, they stand for it.
_SPREAD_CELLS, _NEARLY_ALL, _LONG_COLUMN = 5000, 0.9, 20_000
# A column that starts with strings is judged by its text.
_HEAD_ROWS = 20
# This many distinct strings are tested for looking like numbers, dates or times.
_TESTED_CELLS = 50
_MARKERS = frozenset(MISSING)
# The letters that numbers, dates and times may have: months, weekdays, zones, currencies, units.
_VALUE_WORDS = re.compile(
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*"
    r"|days?|[ap]m|utc|gmt|rmb|cny|usd|eur|gbp|[a-z]{0,2}[$¥]|(?<=\d)(?:st|nd|rd|th|[etz])"
    r"|[年月日号元时点分秒]|[上下]午"
)
# Any other letter, a comparison, an interval or a range such as 31-40.
_NOT_IN_A_VALUE = re.compile(r"[^\W\d]|[<>=\[\]]|^\d+ ?- ?\d+$")
_DIGIT = re.compile(r"\d")
_WHOLE_NUMBER = re.compile("[-+]?[0-9]+")


# `map`, or one that uses threads.
Mapper = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]


class TypedColumns(NamedTuple):
    columns: list[Column]
    notes: list[Message]


def type_columns(
    batch: Batch, positions: Mapping[str, int], kinds: Mapping[str, str], each: Mapper = map
) -> TypedColumns:
    """The named columns, with the types that their cells and the user's kinds give them."""
    types = {name: batch.stored_type(position) for name, position in positions.items()}
    for name, kind in kinds.items():
        if TYPE_OF_KIND[kind] in ("category", "text"):
            types[name] = types[name] or TYPE_OF_KIND[kind]
    if untyped := [name for name in types if types[name] is None]:
        strings = _StringColumns(batch, positions)
        found = each(strings.type_of, untyped) if strings.spread else map(strings.type_of, untyped)
        types |= zip(untyped, found, strict=True)
    columns = {name: Column(name, types[name] or "category") for name in types}
    profiles = _profiles(batch, {name: positions[name] for name in untyped if types[name] is None})
    columns |= {column.name: column for column in _profiled_columns(profiles, kinds)}
    notes = _notes({name: profiles[name] for name in profiles if name not in kinds}, columns)
    for name, column in columns.items():
        if name in kinds or column.type == "text":
            columns[name] = _finished(column, batch, positions[name], kinds.get(name))
    return TypedColumns(list(columns.values()), notes)


class _StringColumns:
    """A table's columns of strings or objects, with samples that spare a look at every cell."""

    def __init__(self, batch: Batch, positions: Mapping[str, int]) -> None:
        self.batch, self.positions = batch, positions
        self.head = batch.take(slice(_HEAD_ROWS))
        self.spread: Batch | None = None
        if batch.rows >= _LONG_COLUMN:
            self.spread = batch.take(slice(None, None, batch.rows // _SPREAD_CELLS))

    def type_of(self, name: str) -> ColumnType | None:
        """A column's type; None if it must be profiled."""
        position = self.positions[name]
        first_cells = _filled(self.head.cells_at(position))
        if not (first_cells and are_strings(first_cells)):
            found = type_of_objects(_filled(self.batch.cells_at(position)), name)
            if found:
                return found
        if self.spread:
            coded = self.spread.coded_at(position)
            is_varied = len(coded.levels) >= _NEARLY_ALL * self.spread.rows
            if is_varied and (found := _type_of_words(coded)):
                return found
        codes, levels = coded = self.batch.coded_at(position)
        if len(levels) <= TEXT_SAMPLE:
            self.batch.known_codes[position] = Coded(codes.astype(np.int32, copy=False), levels)
        if _are_plain_dates(levels):
            return "date"
        return "category" if _are_whole_numbers(levels) else _type_of_words(coded)


def _are_plain_dates(levels: Sequence[Any]) -> bool:
    """Whether all are written as 2024-03-05 is, perhaps with a time, which needs no profile."""
    return are_strings(levels) and plain_values(levels, Column("", "date")) is not None


def _are_whole_numbers(levels: Sequence[Any]) -> bool:
    """Whether all are strings such as "12", which the rule takes for codes without a profile."""
    return are_strings(levels) and all(map(_WHOLE_NUMBER.fullmatch, levels))


def _filled(cells: list[Any]) -> list[Any]:
    return [cell for cell in cells if cell is not None]


def _written(levels: Sequence[Any]) -> Sequence[str]:
    return levels if are_strings(levels) else [str(as_level(level)) for level in levels]


def _type_of_words(coded: Coded) -> ColumnType | None:
    """Categories or text; None if the cells may be numbers, dates or times."""
    cells = _written(coded.levels)
    is_filled = np.array([cell.strip() not in _MARKERS for cell in cells], bool)
    is_plain = np.array([PLAIN_NUMBER.fullmatch(cell) is not None for cell in cells], bool)
    sample = text_sample([cells[index] for index in np.flatnonzero(is_filled & ~is_plain).tolist()])
    tested = sorted(sample)[:: len(sample) // _TESTED_CELLS + 1]
    if sum(map(_may_be_value, tested)) > len(tested) / 4:
        return None
    filled, plain = _count_rows(is_filled, coded.codes), _count_rows(is_plain, coded.codes)
    if plain > filled / 2 and are_many(int(is_plain.sum()), plain):
        return None
    profile = CellProfile(sample=sample)
    profile.counts.update(filled=filled, plain=plain)
    return detect_type(profile, declared=True)


def _count_rows(is_counted: np.ndarray, codes: np.ndarray) -> int:
    """The number of rows whose value is one of those marked."""
    if not is_counted.any():
        return 0
    rows = codes >= 0 if is_counted.all() else np.append(is_counted, False)[codes]
    return int(np.count_nonzero(rows))


def _may_be_value(cell: str) -> bool:
    """A loose test, which every number, date and time passes."""
    rest = _VALUE_WORDS.sub(" ", cell.lower())
    return _DIGIT.search(rest) is not None and _NOT_IN_A_VALUE.search(rest) is None


def _profiles(batch: Batch, positions: Mapping[str, int]) -> dict[str, CellProfile]:
    if not positions:
        return {}
    import polars as pl

    from tallybayes.data.profiling import profile_columns

    refuse_forked_polars()
    strings = {}
    for name, position in positions.items():
        codes, levels = batch.coded_at(position)
        distinct = pl.Series(encodable(_written(levels)), dtype=pl.String)
        strings[name] = distinct.gather(codes[codes >= 0])
    return profile_columns(strings, Column("", "date"))


def _profiled_columns(
    profiles: Mapping[str, CellProfile], kinds: Mapping[str, str]
) -> Iterator[Column]:
    """Each column's type, with the decimal mark or the order of day and month that reads it."""
    # With a kind, the user has said that the strings are not categories.
    columns = [
        with_kind(Column(name, detect_type(profile, declared=name not in kinds)), kinds.get(name))
        for name, profile in profiles.items()
    ]
    numbers = [profiles[column.name] for column in columns if column.type == "number"]
    table_mark = agreed_style(numbers, DECIMAL_MARKS)
    table_order = agreed_style(profiles.values(), DAY_MONTH_ORDERS)
    for column in columns:
        profile, unread = profiles[column.name], 0
        if column.type == "number":
            mark = best_style(profile, DECIMAL_MARKS) or table_mark or "."
            column = replace(column, decimal=mark)
            unread = profile.counts["number"] - profile.counts[mark]
        elif column.type == "date" and profile.counts["clear"] < profile.counts["date"]:
            order = best_style(profile, DAY_MONTH_ORDERS) or table_order
            column = replace(column, date_order=order)
            unread = profile.counts["date"] - profile.counts[order or "clear"]
        yield Column(column.name, "category") if unread and column.name not in kinds else column


def _finished(column: Column, batch: Batch, position: int, kind: str | None) -> Column:
    """The column with the type that its kind needs, and marked if it holds lists of tokens."""
    counts_categories = kind and TYPE_OF_KIND[kind] is None and column.type == "category"
    is_boolean = bool(counts_categories) and are_booleans(batch.coded_at(position).levels)
    column = with_kind(column, kind, is_boolean)
    if column.type != "text":
        return column
    first_cells = batch.take(slice(TEXT_SAMPLE)).cells_at(position)
    return replace(column, tokens=any(isinstance(cell, SEQUENCES) for cell in first_cells))


def _notes(profiles: Mapping[str, CellProfile], columns: Mapping[str, Column]) -> list[Message]:
    """The guesses about strings that a user may want to overrule."""
    numbers, mostly_values = [], []
    for name, profile in profiles.items():
        if columns[name].type == "number":
            numbers.append(name)
        elif columns[name].type == "category" and detect_type(profile) in ("number", "date"):
            mostly_values.append(name)
    notes = []
    if numbers:
        note = Message(
            "strings-as-numbers",
            "Read the strings in {names:list} as numbers. If they are codes, give them the kind "
            "categorical.",
            names=numbers,
        )
        notes.append(note)
    if mostly_values:
        note = Message(
            "values-as-categories",
            "Read {names:list} as categories, because only some of the strings are clearly "
            "numbers or dates. To use them as such, convert the column first.",
            names=mostly_values,
        )
        notes.append(note)
    return notes
