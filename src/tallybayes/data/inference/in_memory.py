"""The columns of a table in memory.

Most columns of strings are plainly words. Those are profiled here, without starting polars.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.floats import PLAIN_NUMBER, encodable, plain_values
from tallybayes.data.inference.rule import (
    WITH_UNIT,
    CellProfile,
    Hints,
    are_many,
    are_measured,
    are_one_unit,
    century_finding,
    detect_type,
    infer_columns,
    profile_objects,
)
from tallybayes.data.inference.text_detection import TEXT_SAMPLE, text_sample
from tallybayes.data.kinds import TYPE_OF_KIND, with_kind
from tallybayes.data.polars_guards import refuse_forked_polars
from tallybayes.data.schema import MISSING, Column
from tallybayes.data.values import SEQUENCES, WRITTEN_VECTOR, Coded, are_strings, as_level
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
    r"|[年月日号元时点分秒년월일시]|[上下]午|(?<=:\d\d )[a-z]{3,4}|(?<=\d{4} )\(.*\)"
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
    columns, unsettled = {}, []
    for name, position in positions.items():
        stored = batch.stored_type(position)
        columns[name] = with_kind(Column(name, stored or "category"), kinds.get(name))
        if stored in (None, "text") or (stored == "category" and name in kinds):
            unsettled.append(name)
    if not unsettled:
        return TypedColumns(list(columns.values()), [])

    profiler = _QuickProfiler(batch, positions, kinds)
    quick = dict(
        zip(unsettled, (each if profiler.spread else map)(profiler.profile, unsettled), strict=True)
    )
    full = _full_profiles(batch, {name: positions[name] for name in quick if quick[name] is None})
    profiles = {name: profile or full[name] for name, profile in quick.items()}
    columns |= infer_columns(profiles, {}, kinds, Hints(is_alone=len(positions) == 1))
    notes = _notes({name: full[name] for name in full if name not in kinds}, columns)
    return TypedColumns(list(columns.values()), notes)


class _QuickProfiler:
    """Profiles columns of strings or objects, with samples that spare a look at every cell."""

    def __init__(
        self, batch: Batch, positions: Mapping[str, int], kinds: Mapping[str, str]
    ) -> None:
        self.batch, self.positions, self.kinds = batch, positions, kinds
        self.head = batch.take(slice(_HEAD_ROWS))
        self.spread: Batch | None = None
        if batch.rows >= _LONG_COLUMN:
            self.spread = batch.take(slice(None, None, batch.rows // _SPREAD_CELLS))

    def profile(self, name: str) -> CellProfile | None:
        """None if the cells may be numbers, dates, times or vectors, which only polars can tell."""
        batch, position = self.batch, self.positions[name]
        stored, needed = batch.stored_type(position), TYPE_OF_KIND.get(self.kinds.get(name, ""))
        if "text" in (stored, needed):
            first_cells = batch.take(slice(TEXT_SAMPLE)).cells_at(position)
            has_tokens = any(isinstance(cell, SEQUENCES) for cell in first_cells)
            return CellProfile(stored=Column("", "text", tokens=has_tokens))
        if stored or needed == "category":
            levels = [] if needed else batch.coded_at(position).levels
            return CellProfile(stored=Column("", "category"), sample=list(_written(levels)))

        first_cells = _filled(self.head.cells_at(position))
        if not (first_cells and are_strings(first_cells)):
            are_lists = any(isinstance(cell, SEQUENCES) for cell in first_cells)
            rows = batch.take(slice(TEXT_SAMPLE)) if are_lists else batch
            if profile := profile_objects(_filled(rows.cells_at(position)), name):
                if profile.unusable:
                    raise profile.unusable
                return profile
        if self.spread:
            coded = self.spread.coded_at(position)
            is_varied = len(coded.levels) >= _NEARLY_ALL * self.spread.rows
            if is_varied and (profile := _profile_words(coded)):
                return profile
        codes, levels = coded = batch.coded_at(position)
        if len(levels) <= TEXT_SAMPLE:
            batch.known_codes[position] = Coded(codes.astype(np.int32, copy=False), levels)
        # The rule takes strings such as "2024-03-05" for dates, and such as "12" for codes.
        if are_strings(levels) and plain_values(levels, Column("", "date")) is not None:
            return CellProfile(stored=Column("", "date"))
        if are_strings(levels) and all(map(_WHOLE_NUMBER.fullmatch, levels)):
            return CellProfile(stored=Column("", "category"))
        return _profile_words(coded)


def _filled(cells: list[Any]) -> list[Any]:
    return [cell for cell in cells if cell is not None]


def _written(levels: Sequence[Any]) -> Sequence[str]:
    return levels if are_strings(levels) else [str(as_level(level)) for level in levels]


def _profile_words(coded: Coded) -> CellProfile | None:
    """Enough of a profile to tell text from categories; None if the cells may be neither."""
    cells = _written(coded.levels)
    is_filled = np.array([cell.strip() not in _MARKERS for cell in cells], bool)
    is_plain = np.array([PLAIN_NUMBER.fullmatch(cell) is not None for cell in cells], bool)
    sample = text_sample([cells[index] for index in np.flatnonzero(is_filled & ~is_plain).tolist()])
    tested = sorted(sample)[:: len(sample) // _TESTED_CELLS + 1]
    if sum(map(_may_be_value, tested)) > len(tested) / 4 or _may_have_unit(tested):
        return None
    filled, plain = _count_rows(is_filled, coded.codes), _count_rows(is_plain, coded.codes)
    if plain > filled / 2 and are_many(int(is_plain.sum()), plain):
        return None
    profile = CellProfile(sample=sample)
    profile.counts.update(filled=filled, plain=plain)
    return profile


def _count_rows(is_counted: np.ndarray, codes: np.ndarray) -> int:
    """The number of rows whose value is one of those marked."""
    if not is_counted.any():
        return 0
    rows = codes >= 0 if is_counted.all() else np.append(is_counted, False)[codes]
    return int(np.count_nonzero(rows))


def _may_be_value(cell: str) -> bool:
    """A loose test, which every number, date, time and vector passes."""
    if "[" in cell and re.fullmatch(WRITTEN_VECTOR, cell):
        return True
    rest = _VALUE_WORDS.sub(" ", cell.lower())
    return _DIGIT.search(rest) is not None and _NOT_IN_A_VALUE.search(rest) is None


def _may_have_unit(cells: Sequence[str]) -> bool:
    narrow = (unicodedata.normalize("NFKC", cell).strip() for cell in cells)
    found = [match for cell in narrow if (match := re.match(WITH_UNIT, cell))]
    if len(found) <= len(cells) / 2 or not are_one_unit(match[2] for match in found):
        return False
    return are_measured(len(cells), any(not match[1].isdigit() for match in found))


def _full_profiles(batch: Batch, positions: Mapping[str, int]) -> dict[str, CellProfile]:
    if not positions:
        return {}
    import polars as pl

    from tallybayes.data.inference.profiling import profile_columns

    refuse_forked_polars()
    strings = {}
    for name, position in positions.items():
        codes, levels = batch.coded_at(position)
        distinct = pl.Series(encodable(_written(levels)), dtype=pl.String)
        strings[name] = distinct.gather(codes[codes >= 0])
    return profile_columns(strings, Column("", "date"))


def _notes(profiles: Mapping[str, CellProfile], columns: Mapping[str, Column]) -> list[Message]:
    """The guesses about strings that a user may want to overrule."""
    numbers, mostly_values = [], []
    for name, profile in profiles.items():
        if columns[name].type == "number":
            numbers.append(name)
        elif columns[name].type == "category" and detect_type(profile) in ("number", "date"):
            mostly_values.append(name)
    notes = [
        Message("century", "Read {years}.", years=finding)
        for name, profile in profiles.items()
        if (finding := century_finding(columns[name], profile))
    ]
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
