"""Files with a rule for each column, cut into parts that can be read apart.

The columns come from the one rule in `data.inference`. A large file is profiled from a sample,
and each part checks the result as it is read.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, product
from typing import cast

import numpy as np
import polars as pl
from msgspec.structs import replace

from tallybayes.data import inference, parsing
from tallybayes.data.batch import Batch, bad_number
from tallybayes.data.inference import Given, Hints
from tallybayes.data.limits import MAX_CELL_LENGTH
from tallybayes.data.polars_series import PolarsSeries, is_plain
from tallybayes.data.profiling import (
    CODE,
    DOTTED_CODE,
    MANY_VALUES,
    CellProfile,
    profile_column,
    profile_plain_numbers,
)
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
from tallybayes.data.values import MICROSECONDS_A_DAY, array_days
from tallybayes.errors import Message, Option, TallyError, translatable
from tallybayes.io import chunks
from tallybayes.io.chunks import Chunk, OpenFile, Wanted, cell_too_long
from tallybayes.io.options import DATE_ORDER, DECIMAL, KIND, MISSING, ReadOptions
from tallybayes.io.storage import Place

# So many words and nothing else, from all over the file, make a column categories beyond doubt.
_PLENTY_OF_WORDS = 100
# From this many rows on, to read a column's numbers in one call pays for the call.
_BULK_ROWS = 500


@dataclass(frozen=True)
class ColumnRule:
    """A column, with what its profile says about the quickest safe way to read it."""

    column: Column
    # Whether its type was detected, and not given.
    is_detected: bool
    # Whether it comes from a sample. A cell that contradicts it then raises `Retype`.
    is_guessed: bool
    # Matches the cells that could overturn the guess, although they can be read.
    surprises: str | None = None
    # For numbers: the dtype that plain cells are cast to, and whether every cell seen was plain.
    dtype: pl.DataType | None = None
    is_plain: bool = False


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
        is_filled = _without_markers(values, column).is_not_null()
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
            name: _profile_cells(cells, name, rule)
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


def _profile_cells(cells: pl.Series, name: str, rule: Column) -> CellProfile:
    # Most of a file's cells are plain numbers, which are too varied to be looked at one by one.
    if cells.dtype == pl.String and len(cells) >= _BULK_ROWS and not rule.missing:
        filled = cells.drop_nulls()
        numbers = filled.cast(pl.Float64, strict=False).to_numpy()
        if len(numbers) and np.isfinite(numbers).all():
            return profile_plain_numbers(filled.to_list(), numbers)
    return profile_column(Batch.of([PolarsSeries(cells)], None), 0, name, rule)


def _placeholder_pattern(column: Column) -> str:
    cells = (re.escape(cell) for cell in PLACEHOLDERS if cell not in column.missing)
    return rf"^\s*(?:{'|'.join(cells)})\s*$"


def _size(some: Sequence[Chunk]) -> int:
    return max(sum(chunk.size for chunk in some), 1)


# Reading a part


@dataclass(frozen=True)
class TypedChunk:
    """Rows that can be read apart from the others, in any thread or process.

    Series methods are used throughout: a query costs more to start than these take to run.
    """

    chunk: Chunk
    # Adding a row's index to this gives a number that no other row has.
    start: int
    # By the names of the whole table. `names` gives this file's name for each, or None.
    rules: Mapping[str, ColumnRule]
    names: Mapping[str, str | None]
    # Whether the file could have held numbers, so that its strings were meant as strings.
    is_typed: bool

    def read(self, is_finite: bool = True) -> pl.DataFrame:
        """The typed columns. A number column is Int64 where this chunk allows, else Float64.

        Categories may keep the usual missing markers, which a batch finds as it codes the cells.
        """
        wanted = {
            str(self.names[name]): rule.dtype if rule.is_plain else None
            for name, rule in self.rules.items()
        }
        return self._typed(self.chunk.cells(wanted), is_finite)

    def read_with_cells(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Every column as written, and the typed columns, for a batch to read."""
        cells = self.chunk.cells({own: None for own in self.names.values() if own is not None})
        empty = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
        written = {name: empty if own is None else cells[own] for name, own in self.names.items()}
        return pl.DataFrame(written), self._typed(cells, is_finite=True)

    def _typed(self, frame: pl.DataFrame, is_finite: bool) -> pl.DataFrame:
        typed = {}
        for name, rule in self.rules.items():
            # Unnamed, because even on a Series polars takes a name such as ^a$ for a pattern.
            column, cells = rule.column, frame.get_column(str(self.names[name])).alias("")
            if cells.dtype in (pl.Categorical, pl.Enum, pl.Null):
                cells = cells.cast(pl.String)
            if rule.surprises is not None and self._overturns(cells, rule):
                raise Retype(name)
            try:
                typed[column.name] = _values(cells, rule, is_finite)
            except TallyError as error:
                if rule.is_guessed:
                    raise Retype(name) from None
                raise error.at(self.chunk.place(error.fields["row"])) from None
        return pl.DataFrame(typed) if typed else pl.DataFrame(height=frame.height)

    def _overturns(self, cells: pl.Series, rule: ColumnRule) -> bool:
        """Whether the guess would have been another if the sample had held these cells."""
        if cells.dtype != pl.String:
            may_be_codes = rule.is_plain and CODE in str(rule.surprises)
            return may_be_codes and cast(int, cells.max() or 0) >= 10**parsing.MOST_DIGITS
        if not cells.str.contains(str(rule.surprises)).any():
            return False
        if rule.column.type != "category":
            return True
        profile = _profile_cells(cells, "", rule.column)
        return inference.detect_type(profile, self.is_typed) != "category"


def _values(cells: pl.Series, rule: ColumnRule, is_finite: bool) -> pl.Series:
    """The cells in their column's type. An error has the `row` of the cell that it is about."""
    column = rule.column
    if column.type == "vector":
        vectors = PolarsSeries(cells).vectors(column)
        is_filled = pl.Series(~np.isnan(vectors).all(1))
        return pl.select(pl.when(is_filled).then(pl.Series(vectors))).to_series()
    if column.type not in NUMERIC_TYPES:
        return _words(cells, column) if cells.dtype == pl.String else cells
    if column.type != "number" and cells.dtype.is_numeric():
        cells = cells.cast(pl.String)  # such as 20240305, or Excel's day numbers
    parsed = _numbers if column.type == "number" else _moments
    values = parsed(cells, rule) if cells.dtype == pl.String else _standard(cells)
    if column.missing and (marked := parsing.marked_values(column)):
        values = values.set(pl.Series(np.isin(PolarsSeries(values).numbers(column), marked)), None)
    is_suspect = is_finite and values.dtype == pl.Float64 and not math.isfinite(values.sum())
    if is_suspect and len(rows := values.is_infinite().arg_true()):
        raise _in_row(bad_number(column.name, math.inf), rows[0])
    return values


def _in_row(error: TallyError, row: int | None) -> TallyError:
    error.fields["row"] = row
    return error


def _words(cells: pl.Series, column: Column) -> pl.Series:
    lengths = cells.str.len_bytes()
    if cast(int, lengths.max() or 0) > MAX_CELL_LENGTH:
        raise _in_row(cell_too_long(), lengths.arg_max())
    is_usual = column.written and not (column.missing or column.not_missing)
    is_left_to_batch = column.type == "category" and is_usual
    return cells if is_left_to_batch else _without_markers(cells, column)


def _without_markers(cells: pl.Series, column: Column) -> pl.Series:
    if not (is_numeric := column.type in NUMERIC_TYPES):
        cells = cells.fill_null("")  # The user may have said that "" is a value.
    is_marker = cells.str.strip_chars().is_in(column.missing_markers(placeholders=is_numeric))
    return cells.set(is_marker.fill_null(False), None) if is_marker.any() else cells


def _numbers(cells: pl.Series, rule: ColumnRule) -> pl.Series:
    """polars casts the plain numbers, and then such as $1,200. Only the rest are parsed apart."""
    mark = rule.column.decimal
    plain = cells if mark == "." else cells.str.replace_many({".": "x", ",": "."})
    values = _standard(plain.cast(rule.dtype or pl.Float64, strict=False))
    unread = cells.filter(values.is_null()) if values.has_nulls() else None
    if unread is None or not _without_markers(unread, rule.column).count():
        return values
    cells = _without_markers(cells, rule.column)
    bare = reduce(lambda text, unit: text.str.strip_suffix(unit), rule.column.units, cells)
    is_usual = bare.str.strip_chars().str.contains(parsing.usual_numbers(mark)).fill_null(False)
    digits = bare.str.replace_all(f"[^-0-9{mark}]+", "").str.replace(",", ".", literal=True)
    others = _parse_distinct(cells.set(is_usual, None), cells, rule, pl.Float64())
    values = digits.cast(pl.Float64, strict=False).zip_with(is_usual, others)
    has_no_mark = not cells.str.contains(mark, literal=True).any()
    are_whole = has_no_mark and ((values % 1 == 0) & (values.abs() < 2**53)).all()
    return values.cast(pl.Int64) if are_whole else values


# A clock's digits, with what stands before and after them.
_CLOCK = r"^(|.*?[ T])([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?(|[^.:0-9].*)$"


def _moments(cells: pl.Series, rule: ColumnRule) -> pl.Series:
    """Dates or times. Timestamps all differ, but set back to noon or midnight they are few."""
    few = cells = _without_markers(cells, rule.column)
    microseconds: pl.Series | int = 0
    if has_time := cells.str.contains(":", literal=True).any():
        before, *clock, after = cells.str.extract_groups(_CLOCK).struct.unnest()
        hour, minute, second = (part.cast(pl.Float64).fill_null(0) for part in clock)
        start = pl.Series(["00:00:00", "12:00:00"]).gather((hour >= 12).cast(pl.UInt32))
        few = (before + start + after).fill_null(cells)
        microseconds = (((hour % 12 * 60 + minute) * 60 + second) * 1e6).round().cast(pl.Int64)
    values = _parse_distinct(few, cells, rule, pl.Int64()) + microseconds
    if rule.column.type == "time":
        return (values * 1000).cast(pl.Time)
    moments = values.cast(pl.Datetime("us"))
    return moments if has_time or (values % MICROSECONDS_A_DAY != 0).any() else moments.dt.date()


def _parse_distinct(
    cells: pl.Series, written: pl.Series, rule: ColumnRule, dtype: pl.DataType
) -> pl.Series:
    """Each cell's value. An error quotes the cell as it was `written`."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    values = parsing.parse_cells(distinct.to_list(), rule.column)
    if None in values:
        row = cells.index_of(distinct[values.index(None)]) or 0
        raise _in_row(_bad_cell(written[row], rule), row)
    return cells.replace_strict(distinct, pl.Series(values, dtype=dtype), default=None).cast(dtype)


def _standard(values: pl.Series) -> pl.Series:
    """Parsed values as Int64, Float64 without NaN, Date, Datetime in UTC, or Time."""
    dtype = values.dtype
    if dtype == pl.Datetime:
        return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.cast_time_unit("us")
    if dtype == pl.Duration:
        return pl.Series(array_days(values.to_numpy()), nan_to_null=True)
    if dtype == pl.Boolean or (is_plain(dtype) and dtype.is_integer() and dtype != pl.UInt64):
        return values.cast(pl.Int64)
    if not dtype.is_numeric():
        return values
    floats = values.cast(pl.Float64)
    return floats.fill_nan(None) if math.isnan(floats.sum()) else floats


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


def _bad_cell(cell: str, rule: ColumnRule) -> TallyError:
    column = rule.column
    fault = parsing.complaint(cell, column)
    if styles := parsing.other_styles([cell], column):
        option = Option(f'{DECIMAL.flag} "{styles[0].decimal}"', DECIMAL.parameter)
        if column.type == "date":
            flags = " / ".join(f"{DATE_ORDER.flag} {style.date_order}" for style in styles)
            option = Option(flags, DATE_ORDER.parameter)
        return TallyError(
            "mixed-styles",
            "{complaint}\nWrite the whole column in one style, or say which is meant with "
            "{option}.",
            complaint=fault,
            option=option,
        )
    if rule.is_detected:
        template = translatable(
            "{complaint}\nFix the cell, count it as missing with {as_missing}, or read the column "
            "as categories with {as_categories}."
        )
    else:
        template = translatable(
            "{complaint}\nFix the cell, or count it as missing with {as_missing}."
        )
    kinds = {column.name: "categorical"}
    return TallyError(
        "bad-cell",
        template,
        complaint=fault,
        as_missing=Option(f'{MISSING.flag} "{cell[:60]}"', f"missing=[{cell[:60]!r}]"),
        as_categories=Option(f"--kind {column.name}=categorical", f"kinds={kinds}"),
    )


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
