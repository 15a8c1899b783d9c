"""Reading one part of a file by its columns' rules, and checking the guesses behind them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import cast

import numpy as np
import polars as pl

from tallybayes.data import inference, parsing
from tallybayes.data.batch import Batch, bad_number
from tallybayes.data.limits import MAX_CELL_LENGTH
from tallybayes.data.polars_series import PolarsSeries, is_plain
from tallybayes.data.profiling import CODE, CellProfile, profile_column, profile_plain_numbers
from tallybayes.data.schema import NUMERIC_TYPES, Column, Retype
from tallybayes.data.values import MICROSECONDS_A_DAY, array_days
from tallybayes.errors import Option, TallyError, translatable
from tallybayes.io.chunks import Chunk, cell_too_long
from tallybayes.io.options import DATE_ORDER, DECIMAL, MISSING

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
        profile = profile_cells(cells, "", rule.column)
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
    return cells if is_left_to_batch else without_markers(cells, column)


def without_markers(cells: pl.Series, column: Column) -> pl.Series:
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
    if unread is None or not without_markers(unread, rule.column).count():
        return values
    cells = without_markers(cells, rule.column)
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
    few = cells = without_markers(cells, rule.column)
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


def profile_cells(cells: pl.Series, name: str, rule: Column) -> CellProfile:
    # Most of a file's cells are plain numbers, which are too varied to be looked at one by one.
    if cells.dtype == pl.String and len(cells) >= _BULK_ROWS and not rule.missing:
        filled = cells.drop_nulls()
        numbers = filled.cast(pl.Float64, strict=False).to_numpy()
        if len(numbers) and np.isfinite(numbers).all():
            return profile_plain_numbers(filled.to_list(), numbers)
    return profile_column(Batch.of([PolarsSeries(cells)], None), 0, name, rule)
