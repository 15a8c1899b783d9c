"""A chunk of a file, with the rules that turn its cells into typed columns."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import cast

import polars as pl

from tallybayes.data.cells import (
    complaint,
    first_unread,
    has_unread,
    parse,
    style_flag,
    without,
    without_markers,
)
from tallybayes.data.column_types import detect_type
from tallybayes.data.limits import MAX_CELL_LENGTH
from tallybayes.data.numerals import MOST_DIGITS, is_code, is_dotted_code, parse_numbers
from tallybayes.data.polars_cells import standard
from tallybayes.data.profiling import profile_columns
from tallybayes.data.schema import NUMERIC_TYPES, Column, Retype
from tallybayes.errors import Option, TallyError
from tallybayes.io.chunks import Chunk, cell_too_long
from tallybayes.io.column_rules import ColumnRule
from tallybayes.io.options import DATE_ORDER, DECIMAL, MISSING

_FEW_VALUES = 1000
_LONGEST_MARKER = 32  # bytes, with any spaces around it

# Each category column's distinct values, or None if they are not few.
Distinct = dict[str, list[str] | None]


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
    # The columns whose rules come from a sample. A cell that contradicts one raises `Retype`.
    guessed: frozenset[str]
    # Whether the file could have held numbers, so that its strings were meant as strings.
    is_declared: bool = False

    def read(self, raw: Container[str] = ()) -> pl.DataFrame:
        """The typed columns. A number column is Int64 where this chunk allows, else Float64.

        The `raw` columns of categories keep their missing markers.
        """
        return self.read_with_distinct(raw)[0]

    def read_with_distinct(self, raw: Container[str] = ()) -> tuple[pl.DataFrame, Distinct]:
        """The typed columns, and the categories that were seen on the way."""
        wanted = {str(self.names[name]): rule.parsed_as for name, rule in self.rules.items()}
        return self._typed(self.chunk.cells(wanted), raw)

    def read_with_cells(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Every column as written, and the typed columns, for a batch to read."""
        cells = self.chunk.cells({own: None for own in self.names.values() if own is not None})
        empty = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
        written = {name: empty if own is None else cells[own] for name, own in self.names.items()}
        raw = left_to_batch(rule.column for rule in self.rules.values())
        return pl.DataFrame(written), self._typed(cells, raw)[0]

    def _typed(self, frame: pl.DataFrame, raw: Container[str]) -> tuple[pl.DataFrame, Distinct]:
        typed, doubted = {}, {}
        distinct: Distinct = {}
        for name, rule in self.rules.items():
            column, cells = rule.column, frame.get_column(str(self.names[name]))
            # The commonest case comes first, since a wide table has thousands in each chunk.
            if rule.parsed_as is not None and isinstance(cells.dtype, pl.Float64):
                typed[column.name] = standard(cells, "number")
                continue
            # Unnamed, because even on a Series polars takes a name such as ^a$ for a pattern.
            cells = cells.alias("")
            if cells.dtype in (pl.Categorical, pl.Enum, pl.Null):
                cells = cells.cast(pl.String)
            if column.type in NUMERIC_TYPES:
                cells = self._values(cells, rule, name in self.guessed)
            elif cells.dtype == pl.String:
                if rule.open_to_doubt and name in self.guessed:
                    doubted[name] = cells
                if column.name in raw:
                    self._checked_lengths(cells)
                else:
                    few = distinct[column.name] = _few_values(cells) if rule.repeats else None
                    cells = self._words(cells, column, few)
            typed[column.name] = cells
        self._check_still_categories(doubted)
        return pl.DataFrame(typed) if typed else pl.DataFrame(height=frame.height), distinct

    def _check_still_categories(self, columns: Mapping[str, pl.Series]) -> None:
        if not columns:
            return
        markers_from = self.rules[next(iter(columns))].column
        for name, profile in profile_columns(columns, markers_from).items():
            if detect_type(profile, self.is_declared) != "category":
                raise Retype(name)

    def _words(self, cells: pl.Series, column: Column, few: list[str] | None) -> pl.Series:
        """Categories or texts without their missing markers, which most columns do not have."""
        markers = column.missing_markers()
        if few is None or any(len(cell.encode()) > MAX_CELL_LENGTH for cell in few):
            short = cells.filter(self._checked_lengths(cells) <= _LONGEST_MARKER)
            has_markers = bool(column.missing) or short.str.strip_chars().is_in(markers).any()
        else:
            has_markers = not set(markers).isdisjoint(map(str.strip, few))
        if has_markers or column.not_missing:
            return without_markers(cells, column)
        return cells

    def _checked_lengths(self, cells: pl.Series) -> pl.Series:
        lengths = cells.str.len_bytes()
        if cast(int, lengths.max() or 0) > MAX_CELL_LENGTH:
            raise cell_too_long(self.chunk.place(lengths.arg_max() or 0))
        return lengths

    def _values(self, cells: pl.Series, rule: ColumnRule, is_guessed: bool) -> pl.Series:
        """Numbers, dates or times."""
        column = rule.column
        if cells.dtype.is_numeric() and column.type != "number":
            cells = cells.cast(pl.String)  # such as 20240305, or Excel's day numbers
        if cells.dtype != pl.String:
            may_be_codes = is_guessed and rule.open_to_doubt and rule.parsed_as == pl.Int64
            if may_be_codes and cast(int, cells.max() or 0) >= 10**MOST_DIGITS:
                raise Retype(column.name)
            return _without_marked_numbers(standard(cells, column.type), column)

        # Each step is slower than the last, so it is taken only if cells are still unread.
        values = _plain_numbers(cells, rule)
        if values is None or has_unread(cells, values):
            markers = column.missing_markers(placeholders=rule.placeholders or not is_guessed)
            cells = without(cells, markers)
        if rule.whole and (values is None or has_unread(cells, values)):
            values = parse_numbers(cells, column.decimal)
        if values is None or has_unread(cells, values):
            values = parse(cells, column)

        is_faulty = has_unread(cells, values)
        if is_guessed and (is_faulty or _changes_numbers(cells, rule)):
            raise Retype(column.name)
        if is_faulty:
            row = first_unread(cells, values)
            raise _bad_cell(cells[row], rule).at(self.chunk.place(row))
        return values


def left_to_batch(columns: Iterable[Column]) -> set[str]:
    """The categories whose missing markers a batch finds anyway, as it codes their cells.

    Leaving those in place saves hashing every cell twice.
    """
    categories = (column for column in columns if column.type == "category" and column.written)
    return {column.name for column in categories if not (column.missing or column.not_missing)}


def _few_values(cells: pl.Series) -> list[str] | None:
    distinct = cells.unique()
    return distinct.drop_nulls().to_list() if len(distinct) <= _FEW_VALUES else None


def _without_marked_numbers(values: pl.Series, column: Column) -> pl.Series:
    """Null for the numbers, such as -999, that the user declared missing."""
    if not column.missing or not values.dtype.is_numeric():
        return values
    markers = pl.Series(column.missing).cast(pl.Float64, strict=False).to_list()
    return values.set(values.cast(pl.Float64).is_in(markers).fill_null(False), None)


def _plain_numbers(cells: pl.Series, rule: ColumnRule) -> pl.Series | None:
    """The numbers that need no cleaning, if a cast can be trusted with this column."""
    column = rule.column
    if column.type != "number" or column.missing or (column.decimal == "," and not rule.whole):
        return None
    return standard(cells.cast(pl.Int64 if rule.whole else pl.Float64, strict=False), "number")


def _changes_numbers(cells: pl.Series, rule: ColumnRule) -> bool:
    """Whether numbers turn out to include codes, or marks that need a meaning."""
    if rule.needs_decimal and cells.str.contains("[.,]").any():
        return True
    if not rule.open_to_doubt or rule.column.type != "number":
        return False
    stripped = pl.lit(cells).str.strip_chars()
    if not rule.whole:
        return pl.select(is_dotted_code(stripped).any()).item()
    suspects = pl.select(stripped.filter(is_code(stripped))).to_series()
    return suspects.str.contains(r"^[0-9]+$|^0[0-9]+\.").any()


def _bad_cell(cell: str, rule: ColumnRule) -> TallyError:
    column = rule.column
    fault = complaint(cell, column)
    if flags := style_flag(cell, column):
        parameter = (DECIMAL if column.type == "number" else DATE_ORDER).parameter
        return TallyError(
            "mixed-styles",
            "{complaint}\nWrite the whole column in one style, or say which is meant with "
            "{option}.",
            complaint=fault,
            option=Option(flags, parameter),
        )
    as_missing = Option(f'{MISSING.flag} "{cell[:60]}"', f"missing=[{cell[:60]!r}]")
    if rule.open_to_doubt:
        return TallyError(
            "bad-cell",
            "{complaint}\nFix the cell, count it as missing with {as_missing}, or read the column "
            "as categories with {as_categories}.",
            complaint=fault,
            as_missing=as_missing,
            as_categories=Option(
                f"--kind {column.name}=categorical", f"kinds={{{column.name!r}: 'categorical'}}"
            ),
        )
    return TallyError(
        "bad-cell",
        "{complaint}\nFix the cell, or count it as missing with {as_missing}.",
        complaint=fault,
        as_missing=as_missing,
    )
