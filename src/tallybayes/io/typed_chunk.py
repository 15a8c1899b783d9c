"""A part: a chunk of a file, and the rules that turn its cells into typed columns."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import cast

import polars as pl

from tallybayes.data import cells as grammar
from tallybayes.data.limits import MAX_CELL_LENGTH
from tallybayes.data.numerals import MOST_DIGITS, is_code, parse_numbers
from tallybayes.data.schema import Column, ColumnType, Retype
from tallybayes.errors import TallyError, quoted
from tallybayes.io.chunks import Chunk, cell_too_long
from tallybayes.io.decide import Rule, detect_type
from tallybayes.io.profile import profile

FEW_VALUES = 1000
_LONGEST_MARKER = 32  # bytes, with any spaces around it

# Each category column's distinct values, or None if they are not few.
Distinct = dict[str, list[str] | None]


@dataclass(frozen=True)
class TypedChunk:
    """Rows that can be read apart from the others, in any thread or process."""

    chunk: Chunk
    # Adding a row's index to this gives a number that no other row has.
    start: int
    # By the names of the whole table. `names` gives this file's name for each, or None.
    rules: Mapping[str, Rule]
    names: Mapping[str, str | None]
    # The columns whose rules come from a sample, and so have to be checked.
    guessed: frozenset[str]

    def read(self, raw: Container[str] = ()) -> pl.DataFrame:
        """The typed columns. A number column is Int64 where this part allows, else Float64.

        The `raw` columns of categories keep their missing markers.
        """
        return self.read_with_distinct(raw)[0]

    def read_with_distinct(self, raw: Container[str] = ()) -> tuple[pl.DataFrame, Distinct]:
        """The typed columns, and the categories that were seen on the way."""
        wanted = {str(self.names[name]): rule.parsed_as for name, rule in self.rules.items()}
        return self._typed(self.chunk.cells(wanted), raw)

    def read_with_cells(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Every column as written, and the typed columns."""
        cells = self.chunk.cells()
        empty = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
        written = {name: empty if own is None else cells[own] for name, own in self.names.items()}
        return pl.DataFrame(written), self._typed(cells)[0]

    def _typed(
        self, frame: pl.DataFrame, raw: Container[str] = ()
    ) -> tuple[pl.DataFrame, Distinct]:
        # Series methods are used throughout: a query costs more to start than these take to run.
        typed, doubted = {}, {}
        distinct: Distinct = {}
        for name, rule in self.rules.items():
            column, cells = rule.column, frame.get_column(str(self.names[name]))
            # The commonest case comes first, since a wide table has thousands in each part.
            if rule.parsed_as is not None and isinstance(cells.dtype, pl.Float64):
                typed[column.name] = _without_nan(cells)
                continue
            cells = readable(cells, column.type, self.chunk)
            if column.type in ("number", "date"):
                typed[column.name] = self._values(cells, rule, name in self.guessed)
                continue
            if column.name in raw:
                self._checked_lengths(cells)
                typed[column.name] = cells
            else:
                few = distinct[column.name] = _few_values(cells) if rule.repeats else None
                typed[column.name] = self._words(cells, column, few)
            if rule.open_to_doubt and name in self.guessed:
                doubted[name] = cells
        if doubted:
            for name, found in profile(doubted, self.rules[next(iter(doubted))].column).items():
                if detect_type(found) != "category":
                    raise Retype(name)
        return pl.DataFrame(typed) if typed else pl.DataFrame(height=frame.height), distinct

    def _words(self, cells: pl.Series, column: Column, few: list[str] | None) -> pl.Series:
        markers = column.missing_markers()
        if few is None or any(len(cell.encode()) > MAX_CELL_LENGTH for cell in few):
            short = cells.filter(self._checked_lengths(cells) <= _LONGEST_MARKER)
            marked = bool(column.missing) or short.str.strip_chars().is_in(markers).any()
        else:
            marked = not set(markers).isdisjoint(map(str.strip, few))
        return grammar.without_markers(cells, column) if marked or column.not_missing else cells

    def _checked_lengths(self, cells: pl.Series) -> pl.Series:
        lengths = cells.str.len_bytes()
        if cast(int, lengths.max() or 0) > MAX_CELL_LENGTH:
            raise cell_too_long(self.chunk.place(lengths.arg_max() or 0))
        return lengths

    def _values(self, cells: pl.Series, rule: Rule, guessed: bool) -> pl.Series:
        column = rule.column
        if cells.dtype != pl.String:
            if guessed and rule.may_be_codes and rule.parsed_as is not None and _is_long(cells):
                raise Retype(column.name)
            return _without_marked(_standard(cells), column)
        values = _plain(cells, rule)
        if values is None or values.null_count() > cells.null_count():
            placeholders = rule.placeholders or not guessed
            cells = grammar.without(cells, column.missing_markers(placeholders))
            if values is None or values.null_count() > cells.null_count():
                numbers = column.type == "number" and rule.whole
                values = (
                    parse_numbers(cells, column.decimal)
                    if numbers
                    else grammar.parse(cells, column)
                )
        unread = values.null_count() > cells.null_count()
        if guessed and (unread or _changes_numbers(cells, rule)):
            raise Retype(column.name)
        if unread:
            row = grammar.first_unread(cells, values)
            raise _bad_cell(self.chunk.place(row), cells[row], rule)
        return values


def readable(cells: pl.Series, type: ColumnType | None, chunk: Chunk) -> pl.Series:
    """Keep parsed numbers and dates where such are wanted; anything else becomes text."""
    # Unnamed, because even on a Series polars takes a name such as ^a$ for a pattern.
    name, dtype, cells = cells.name, cells.dtype, cells.alias("")
    if dtype == pl.String or (dtype.is_numeric() and type in (None, "number")):
        return cells
    if dtype in (pl.Date, pl.Datetime) and type in (None, "date"):
        return cells
    try:
        return (cells.dt.to_string() if dtype == pl.Duration else cells).cast(pl.String)
    except pl.exceptions.PolarsError:
        raise TallyError(
            f"{chunk.place(0)}: column {quoted(name)} holds {dtype}, not single values.\n"
            "Leave it out with --ignore."
        ) from None


def _few_values(cells: pl.Series) -> list[str] | None:
    distinct = cells.unique()
    if len(distinct) > FEW_VALUES:
        return None
    return [cell for cell in distinct.to_list() if cell is not None]


def _standard(values: pl.Series) -> pl.Series:
    """Values that came parsed, as Int64, Float64 without NaN, Date, or Datetime in UTC."""
    dtype = values.dtype
    if dtype == pl.Date:
        return values
    if dtype == pl.Datetime:
        return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.cast_time_unit("us")
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return values if dtype == pl.Int64 else values.cast(pl.Int64)
    return _without_nan(values if dtype == pl.Float64 else values.cast(pl.Float64))


def _without_nan(values: pl.Series) -> pl.Series:
    return values.alias("").fill_nan(None) if math.isnan(values.sum()) else values


def _without_marked(values: pl.Series, column: Column) -> pl.Series:
    """Null for the numbers, such as -999, that the user declared missing."""
    if not column.missing or column.type != "number":
        return values
    markers = pl.Series(column.missing).cast(pl.Float64, strict=False).to_list()
    return values.set(values.cast(pl.Float64).is_in(markers).fill_null(False), None)


def _plain(cells: pl.Series, rule: Rule) -> pl.Series | None:
    """The numbers that need no cleaning, if a cast can be trusted with this column."""
    column = rule.column
    if column.type != "number" or column.missing or (column.decimal == "," and not rule.whole):
        return None
    return _standard(cells.cast(pl.Int64 if rule.whole else pl.Float64, strict=False))


def _is_long(values: pl.Series) -> bool:
    return cast(int, values.max() or 0) >= 10**MOST_DIGITS


def _changes_numbers(cells: pl.Series, rule: Rule) -> bool:
    """Whether whole numbers turn out to include codes, or marks that need a meaning."""
    if rule.needs_decimal and cells.str.contains("[.,]").any():
        return True
    if not rule.may_be_codes:
        return False
    stripped = pl.lit(cells).str.strip_chars()
    suspects = pl.select(stripped.filter(is_code(stripped))).to_series()
    return suspects.str.contains("^[0-9]+$").any()


def _bad_cell(place: str, cell: str, rule: Rule) -> TallyError:
    column = rule.column
    if flag := grammar.style_flag(cell, column):
        remedy = f"Write the whole column in one style, or say which is meant with {flag}."
    elif rule.open_to_doubt:
        remedy = (
            f"Fix the cell, count it as missing with --missing {quoted(cell)}, or read the column "
            f"as categories with --kind {column.name}=categorical."
        )
    else:
        remedy = f"Fix the cell, or count it as missing with --missing {quoted(cell)}."
    return TallyError(f"{place}: {grammar.complaint(cell, column)}\n{remedy}")
