"""Applies the rule of `column_types` to a table in memory.

Most columns of strings are plainly words. Those are judged here, without starting polars.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import FEW_ROWS, Batch
from tallybayes.data.column_types import (
    CellProfile,
    are_many,
    best_style,
    detect_type,
    type_of_objects,
)
from tallybayes.data.floats import PLAIN_NUMBER
from tallybayes.data.forks import refuse_forked_polars
from tallybayes.data.kinds import TYPE_OF_KIND, with_kind
from tallybayes.data.prose import TEXT_SAMPLE, text_sample
from tallybayes.data.schema import DAY_MONTH_ORDERS, DECIMAL_MARKS, MISSING, Column, ColumnType
from tallybayes.data.values import SEQUENCES, are_booleans, are_strings, as_level
from tallybayes.errors import Message

# If this many cells from all over a long column are nearly all distinct, they stand for it.
_SPREAD_CELLS, _NEARLY_ALL = 5000, 0.9
_MARKERS = frozenset(MISSING)
# The letters that numbers, dates and times may have: months, weekdays, zones, currencies, units.
_VALUE_WORDS = re.compile(
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*"
    r"|days?|[ap]m|utc|gmt|rmb|cny|usd|eur|gbp|[a-z]{0,2}[$¥]|(?<=\d)(?:st|nd|rd|th|[etz])"
    r"|[年月日号元]"
)
_NOT_IN_A_VALUE = re.compile(r"[^\W\d]|[<>=\[\]]|^\d+ ?- ?\d+$")
_DIGIT = re.compile(r"\d")


class TypedColumns(NamedTuple):
    columns: list[Column]
    notes: list[Message]


def type_columns(
    batch: Batch, positions: Mapping[str, int], kinds: Mapping[str, str]
) -> TypedColumns:
    """The named columns, with the types that their cells and the user's kinds give them."""
    columns, to_profile = {}, {}
    for name, position in positions.items():
        needed = TYPE_OF_KIND[kinds[name]] if name in kinds else None
        found = batch.stored_type(position)
        if found is None:
            found = needed if needed in ("category", "text") else _quick_type(batch, position, name)
        if found is None:
            to_profile[name] = position
        columns[name] = Column(name, found or "category")
    notes = []
    if to_profile:
        profiles = _profiles(batch, to_profile)
        for name, profile in profiles.items():
            columns[name] = _column_from_profile(name, profile, kinds.get(name))
        notes = _notes({name: profiles[name] for name in profiles if name not in kinds}, columns)
    finished = [
        _finished(column, batch, positions[name], kinds.get(name))
        if name in kinds or column.type == "text"
        else column
        for name, column in columns.items()
    ]
    return TypedColumns(finished, notes)


def _quick_type(batch: Batch, position: int, name: str) -> ColumnType | None:
    """The type of a column of strings or objects; None if it must be profiled."""
    column = batch.select([position])
    first_cells = _filled(column.take(slice(FEW_ROWS)).cells_at(0))
    if not (first_cells and are_strings(first_cells)) and (
        found := type_of_objects(_filled(column.cells_at(0)), name)
    ):
        return found
    if batch.rows > 4 * _SPREAD_CELLS and len(set(map(str, first_cells))) > FEW_ROWS / 2:
        spread = column.take(slice(None, None, batch.rows // _SPREAD_CELLS))
        codes, levels = spread.coded_at(0)
        if len(levels) >= _NEARLY_ALL * spread.rows:
            return _type_of_words(levels, codes)
    coded = codes, levels = column.coded_at(0)
    if len(levels) <= TEXT_SAMPLE:
        batch.known_codes[position] = coded
    return _type_of_words(levels, codes)


def _filled(cells: list[Any]) -> list[Any]:
    return [cell for cell in cells if cell is not None]


def _written(levels: Sequence[Any]) -> Sequence[str]:
    return levels if are_strings(levels) else [str(as_level(level)) for level in levels]


def _type_of_words(levels: Sequence[Any], codes: np.ndarray) -> ColumnType | None:
    """Categories or text; None if the cells may be numbers, dates or times."""
    cells = _written(levels)
    is_filled = np.array([cell.strip() not in _MARKERS for cell in cells], bool)
    is_plain = np.array([PLAIN_NUMBER.fullmatch(cell) is not None for cell in cells], bool)
    sample = text_sample([cells[index] for index in np.flatnonzero(is_filled & ~is_plain).tolist()])
    looked_at = sorted(sample)[:: len(sample) // 50 + 1]
    if sum(map(_may_be_value, looked_at)) > len(looked_at) / 4:
        return None
    rows = np.bincount(codes + 1, minlength=len(cells) + 1)[1:]
    filled, plain = int(rows[is_filled].sum()), int(rows[is_plain].sum())
    if plain > filled / 2 and are_many(int(is_plain.sum()), plain):
        return None
    profile = CellProfile(sample=sample)
    profile.counts.update(filled=filled, plain=plain)
    return detect_type(profile, declared=True)


def _may_be_value(cell: str) -> bool:
    """A loose test, which every number, date and time passes."""
    rest = _VALUE_WORDS.sub(" ", cell.lower())
    return _DIGIT.search(rest) is not None and _NOT_IN_A_VALUE.search(rest) is None


def _profiles(batch: Batch, positions: Mapping[str, int]) -> dict[str, CellProfile]:
    import polars as pl

    from tallybayes.data.profiling import profile_columns

    refuse_forked_polars()
    strings = {}
    for name, position in positions.items():
        codes, levels = batch.coded_at(position)
        strings[name] = pl.Series(_written(levels), dtype=pl.String).gather(codes[codes >= 0])
    return profile_columns(strings, Column("", "date"))


def _column_from_profile(name: str, profile: CellProfile, kind: str | None) -> Column:
    """Its type, with the decimal mark or the order of day and month that reads most cells."""
    counts = profile.counts
    # With a kind, the user has said that these are not categories.
    column = with_kind(Column(name, detect_type(profile, declared=kind is None)), kind)
    if column.type == "number":
        column = replace(column, decimal=best_style(profile, DECIMAL_MARKS) or ".")
        unread = counts["number"] - counts[column.decimal]
    elif column.type == "date":
        column = replace(column, date_order=best_style(profile, DAY_MONTH_ORDERS))
        unread = counts["date"] - counts[column.date_order or "clear"]
    else:
        return column
    return Column(name, "category") if unread and kind is None else column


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
    numbers, nearly = [], []
    for name, profile in profiles.items():
        if columns[name].type == "number":
            numbers.append(name)
        elif columns[name].type == "category" and detect_type(profile) in ("number", "date"):
            nearly.append(name)
    notes = []
    if numbers:
        note = Message(
            "strings-as-numbers",
            "Read the strings in {names:list} as numbers. If they are codes, give them the kind "
            "categorical.",
            names=numbers,
        )
        notes.append(note)
    if nearly:
        note = Message(
            "values-as-categories",
            "Read {names:list} as categories, because only some of the strings are clearly "
            "numbers or dates. To use them as such, convert the column first.",
            names=nearly,
        )
        notes.append(note)
    return notes
