"""Files with a rule for each column, cut into parts that can be read apart.

The columns come from the one rule in `data.inference`. A large file is profiled from a sample,
and each part checks the result as it is read.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, product

import polars as pl
from msgspec.structs import replace

from tallybayes.data import inference
from tallybayes.data.inference import Given, Hints
from tallybayes.data.profiling import CODE, DOTTED_CODE, MANY_VALUES, CellProfile
from tallybayes.data.schema import (
    DECIMAL_MARKS,
    NUMERIC_TYPES,
    PLACEHOLDERS,
    TYPE_OF_KIND,
    Column,
    DecimalMark,
    Retype,
)
from tallybayes.data.schema import MISSING as MARKERS
from tallybayes.data.spelling import folded, merged_spellings, spelling_notes
from tallybayes.errors import Message, Option, TallyError, translatable
from tallybayes.io import chunks
from tallybayes.io.chunks import Chunk, OpenFile, Wanted
from tallybayes.io.options import DATE_ORDER, DECIMAL, KIND, MISSING, ReadOptions
from tallybayes.io.storage import Place
from tallybayes.io.typed_chunks import ColumnRule, TypedChunk, profile_cells, without_markers

# So many words and nothing else, from all over the file, make a column categories beyond doubt.
_PLENTY_OF_WORDS = 100


class TypedFiles:
    """The files' `columns` and `parts`. If a part raises `Retype`, `settle` and start again."""

    def __init__(
        self,
        files: Sequence[OpenFile],
        names: Sequence[str],
        given: Mapping[str, Given],
        kinds: Mapping[str, str],
        options: ReadOptions,
        is_alone: bool,
    ) -> None:
        self._files, self._names, self._options = files, names, options
        self._given, self._kinds = given, kinds
        # The columns whose strings need no profile, as they are known to be categories or text.
        self._words = {name for name in given if self._needed_type(name) in ("category", "text")}
        marks = {file.decimal_hint for file in files}
        self._doubts_point = marks == {","} and not options.decimal
        is_typed = all(file.is_typed for file in files)
        point: DecimalMark | None = "." if marks == {"."} else None
        self._hints = Hints(is_typed, is_alone, options.decimal, options.date_order, point)
        self._profiles = {name: CellProfile() for name in given}
        self._profiled_rows = self.estimated_rows = 0
        self._is_complete, self.notes = False, list[Message]()
        try:
            self._profile_sample()
            self._infer()
        except Retype:
            self.settle()

    def settle(self) -> None:
        """Type the files from all of their rows, after which no part raises `Retype`."""
        if self._is_complete:
            return
        # Where the sample shows decimal points beyond doubt, the parser can do the counting.
        floats = {
            name: pl.Float64()
            for name, profile in self._profiles.items()
            if profile.counts["plain"] > profile.counts[","]
            and not (
                profile.counts["other"] or profile.counts["dotted_code"] or self._options.missing
            )
        }
        self._profiles |= {name: CellProfile() for name in self._given if name not in floats}
        self._profiled_rows = 0
        for file in self._files:
            self._profile(file.chunks, file.own_names, floats)
        self._is_complete, self.estimated_rows = True, self._profiled_rows
        self._infer()

    def refuse_unusable(self) -> None:
        """Raise the error of any column whose values no model can use, such as a struct."""
        self.refuse_unreadable(self._given)
        for profile in self._profiles.values():
            if profile.unusable:
                raise profile.unusable.at(self._files[0].label)

    def refuse_unreadable(self, names: Iterable[str]) -> None:
        """Raise the error of any of these columns that a file does not hold in full."""
        for name, file in product(names, self._files):
            if error := file.unreadable.get(file.own_names.get(name, "")):
                raise error

    def collect(self) -> pl.DataFrame:
        """The whole table, with spellings merged. `columns` and `notes` then describe it."""
        try:
            # Two at a time, so that one is parsed while the other is fetched and checked.
            with ThreadPoolExecutor(2) as pool:
                frames = list(pool.map(partial(TypedChunk.read, is_finite=False), self.parts))
        except Retype:
            self.settle()
            return self.collect()
        table = pl.concat(frames, how="vertical_relaxed")
        for index, column in enumerate(self.columns):
            cells = table.to_series(index).alias("")
            if column.type == "category" and column.written and cells.dtype == pl.String:
                table.replace_column(index, self._tidied(cells, column).alias(column.name))
        return table

    def _tidied(self, cells: pl.Series, column: Column) -> pl.Series:
        """Categories without their missing markers, and each in its commonest spelling."""
        values, counts = cells.drop_nulls().value_counts().get_columns()
        is_filled = without_markers(values, column).is_not_null()
        mapping: dict[str, str | None] = dict.fromkeys(values.filter(~is_filled))
        # Identifiers in one case, with no spaces or full stops, have only one spelling each.
        may_vary = all(values.str.contains(f"[^-_0-9{case}]").any() for case in ("A-Z", "a-z"))
        if column.fold and may_vary:
            merged = merged_spellings(values.filter(is_filled).to_list(), counts.filter(is_filled))
            self.notes += spelling_notes(column.name, merged)
            mapping |= merged
        return cells.replace(mapping) if mapping else cells

    # From cells to profiles

    def _profile_sample(self) -> None:
        """Profile a bounded sample, which for small files is everything."""
        step = math.ceil(len(self._files) / chunks.SAMPLES)
        for index, file in enumerate(self._files):
            if index % step == 0:
                sample = file.sample or file.chunks
                try:
                    rows_per_size = self._profile(sample, file.own_names, {}) / _size(sample)
                except TallyError:
                    if file.sample:  # Its rows have no true line numbers.
                        raise Retype from None
                    raise
            self.estimated_rows += round(_size(file.chunks) * rows_per_size)
        self._is_complete = step == 1 and not any(file.sample for file in self._files)

    def _profile(self, some: Sequence[Chunk], own_names: Mapping[str, str], floats: Wanted) -> int:
        """Add chunks to the profiles, and return their number of rows."""
        before, work = self._profiled_rows, partial(self._profile_chunk, own_names, floats)
        with ThreadPoolExecutor(2) as pool:
            for rows, profiles in (pool.map if len(some) > 1 else map)(work, some):
                self._profiled_rows += rows
                for name, profile in profiles.items():
                    self._profiles[name].add(profile)
        return self._profiled_rows - before

    def _profile_chunk(
        self, own_names: Mapping[str, str], floats: Wanted, chunk: Chunk
    ) -> tuple[int, dict[str, CellProfile]]:
        frame = chunk.cells({own_names[name]: floats.get(name) for name in self._given})
        rule = self._with_options(Column("", "date", date_order=self._options.date_order))
        columns = {name: frame.get_column(own_names[name]) for name in self._given}
        return frame.height, {
            name: profile_cells(cells, name, rule)
            for name, cells in columns.items()
            if name not in self._words or cells.dtype.is_nested()
        }

    # From profiles to rules

    def _infer(self) -> None:
        """Set the columns, the parts and the notes."""
        profiles = self._profiles
        inferred = inference.infer_columns(profiles, self._given, self._kinds, self._hints)
        columns = {name: self._with_options(column, name) for name, column in inferred.items()}
        numbers = (profiles[name] for name in columns if columns[name].type == "number")
        lacks_mark = self._doubts_point and not inference.agreed_style(numbers, DECIMAL_MARKS)
        rules = {name: self._rule(name, column, lacks_mark) for name, column in columns.items()}

        self.columns = list(columns.values())
        # The table's names for the columns whose every cell is a number, a date or a time.
        self.numeric = {name for name, column in columns.items() if column.type in NUMERIC_TYPES}
        self.parts, start = [], 0
        for file in self._files:
            names = {name: file.own_names.get(name) for name in self._names}
            for chunk in file.chunks:
                self.parts.append(TypedChunk(chunk, start, rules, names, self._hints.is_typed))
                start += chunk.size
        self.notes = _notes(self._files, _findings(rules, self._profiles, self._options))

    def _needed_type(self, name: str) -> str | None:
        known = self._given[name]
        if isinstance(known, Column):
            return known.type
        return known or TYPE_OF_KIND.get(self._kinds.get(name, ""))

    def _with_options(self, column: Column, name: str = "") -> Column:
        """The column with the markers and spellings that the user and the files declare."""
        options, kept, fold = self._options, list[str](), not self._options.case_sensitive
        if not isinstance(self._given.get(name), Column):
            declared = (file.values.get(file.own_names.get(name, ""), ()) for file in self._files)
            values = set(chain.from_iterable(declared))
            kept = [marker for marker in MARKERS if marker and marker in values]
            fold = fold and len(set(map(folded, values))) == len(values)
            column = replace(column, fold=fold and column.type == "category", written=True)
        return replace(
            column,
            missing=tuple(dict.fromkeys((*column.missing, *options.missing))),
            not_missing=tuple(dict.fromkeys((*column.not_missing, *options.not_missing, *kept))),
        )

    def _rule(self, name: str, column: Column, lacks_mark: bool) -> ColumnRule:
        """`lacks_mark` says that the table tells no decimal mark, and that none may be assumed."""
        profile, is_detected = self._profiles[name], self._needed_type(name) is None
        counts, is_from_model = profile.counts, isinstance(self._given[name], Column)
        is_guessed = not (self._is_complete or is_from_model)
        if column.type not in NUMERIC_TYPES:
            has_plenty = profile.cells >= min(_PLENTY_OF_WORDS, self._profiled_rows / 2)
            is_settled = has_plenty and not (counts["number"] or counts["date"] or counts["time"])
            may_change = column.type == "category" and not (is_settled or profile.stored)
            # More digits leave codes as they are. Otherwise any cell may tip the balance.
            surprises = "[^0-9]" if inference.holds_codes(profile) else ""
            is_guessed &= is_detected and may_change
            return ColumnRule(column, is_detected, is_guessed, surprises if is_guessed else None)

        is_number = column.type == "number"
        needs_mark = lacks_mark and is_number and counts["."] == counts[","] and not is_from_model
        is_unclear = needs_mark and counts["unclear"] > 0
        # A unit must be that of every cell, and a century must suit them all.
        needs_all = is_unclear or column.units or profile.short_years
        if is_guessed and (needs_all or inference.misses_cells(column, profile)):
            raise Retype(name)
        if is_unclear:
            raise _unclear_decimal(name, profile).at(self._files[0].label)

        is_whole = is_number and counts["whole"] == counts["number"] and not column.units
        is_plain = counts["plain"] > 0 and not (counts["other"] or column.missing or needs_mark)
        is_surprising = {
            "[.,]": needs_mark,
            _placeholder_pattern(column): is_detected and not counts["placeholder"],
            DOTTED_CODE: is_detected and is_number,
            CODE: is_detected and is_whole,
        }
        surprises = "|".join(filter(is_surprising.get, is_surprising))
        return ColumnRule(
            column,
            is_detected,
            is_guessed,
            surprises if surprises and is_guessed else None,
            dtype=pl.Int64() if is_whole else pl.Float64() if is_number else None,
            is_plain=is_plain and (is_whole or column.decimal == "."),
        )


def _placeholder_pattern(column: Column) -> str:
    cells = (re.escape(cell) for cell in PLACEHOLDERS if cell not in column.missing)
    return rf"^\s*(?:{'|'.join(cells)})\s*$"


def _size(some: Sequence[Chunk]) -> int:
    return max(sum(chunk.size for chunk in some), 1)


# Errors, and the guesses that a user may want to overrule

_DATE_ORDERS = {
    "dmy": translatable("day first in {names:list} ({option})"),
    "mdy": translatable("month first in {names:list} ({option})"),
    "ymd": translatable("year first in {names:list} ({option})"),
}
_SOME_PERCENT = translatable(
    "a percent sign in only some cells of {names:list}, where 12% is 0.12 but 12 is 12"
)
_PLACEHOLDERS_MISSING = translatable(
    "placeholders such as - or None as missing in {names:list} ({option})"
)
_MIXED_UNITS = translatable("numbers that do not all have one unit, so categories, in {names:list}")


def _unclear_decimal(name: str, profile: CellProfile) -> TallyError:
    return TallyError(
        "unclear-decimal",
        "in column {name:q}, {cell:q} could hold a decimal mark or a thousands separator.\n"
        'Name the decimal mark with {option}: "." or ",".',
        name=name,
        cell=profile.unclear_number,
        option=DECIMAL,
    )


def _notes(files: Sequence[OpenFile], about_columns: list[Message]) -> list[Message]:
    """One note for each way in which files were saved."""
    labels: dict[tuple[Message, ...], list[Place]] = {}
    for file in files:
        labels.setdefault((*file.findings, *about_columns), []).append(file.label)
    return [
        Message("how-read", "{files}: {findings:join}.", files=_file_names(same), findings=findings)
        for findings, same in labels.items()
        if findings
    ]


def _file_names(labels: Sequence[Place]) -> Place:
    if len(labels) == 1:
        return labels[0]
    return Message("files", "{first} and {more:,} more", first=labels[0], more=len(labels) - 1)


def _findings(
    rules: Mapping[str, ColumnRule], profiles: Mapping[str, CellProfile], options: ReadOptions
) -> list[Message]:
    """A phrase for each sort of guess, which names all the columns that it was made for."""
    names_by_guess: dict[tuple[str, Option | None], list[str]] = {}
    for name, rule in rules.items():
        for guess in _guesses(rule, profiles[name], options):
            names_by_guess.setdefault(guess, []).append(name)
    centuries = (
        inference.century_finding(rule.column, profiles[name]) for name, rule in rules.items()
    )
    return [
        Message("guess", template, names=names, option=option)
        for (template, option), names in names_by_guess.items()
    ] + list(filter(None, centuries))


def _guesses(
    rule: ColumnRule, profile: CellProfile, options: ReadOptions
) -> Iterator[tuple[str, Option | None]]:
    """The phrases that fit a column, each with the option that overrules it."""
    column, counts = rule.column, profile.counts
    if column.type == "number" and not options.decimal:
        if column.decimal == "," and counts["whole"] < counts[","]:
            yield translatable("decimal commas in {names:list} ({option})"), DECIMAL
        elif counts["."] == counts[","] and "," in (profile.unclear_number or ""):
            yield translatable("commas as thousands separators in {names:list} ({option})"), DECIMAL
    if column.type == "number" and 0 < counts["percent"] < counts["number"]:
        yield _SOME_PERCENT, None
    if column.date_order and not options.date_order and counts["clear"] < counts["date"]:
        yield _DATE_ORDERS[column.date_order], DATE_ORDER
    if column.type in NUMERIC_TYPES and counts["placeholder"]:
        yield _PLACEHOLDERS_MISSING, KIND
    if column.type != "category" or not rule.is_detected:
        return
    # Why a column that a user may think of as numbers is read as categories.
    values = counts["number"] + counts["date"]
    if inference.holds_codes(profile):
        if len(profile.values) >= MANY_VALUES or counts["dotted_code"]:
            yield translatable("codes, not numbers, in {names:list} ({option})"), KIND
    elif len(profile.values) >= 5 and counts["filled"] / 2 < values < counts["filled"]:
        yield translatable("words among values, so categories, in {names:list} ({option})"), MISSING
    elif len(profile.sample) >= MANY_VALUES and profile.units.total() > counts["filled"] / 2:
        yield _MIXED_UNITS, None
