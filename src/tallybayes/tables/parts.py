"""A part: a piece of a file, and the rules that turn its cells into typed columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from tallybayes.errors import TallyError, quoted
from tallybayes.tables import cells as grammar
from tallybayes.tables.decide import Rule, detect_type
from tallybayes.tables.limits import MAX_CELL_LENGTH
from tallybayes.tables.numerals import is_code, parse_numbers, plain_numbers
from tallybayes.tables.profile import profile
from tallybayes.tables.schema import Retype
from tallybayes.tables.source import Piece, cell_too_long


@dataclass(frozen=True)
class Part:
    """Rows that can be read apart from the others, in any thread or process."""

    piece: Piece
    # Adding a row's index to this gives a number that no other row has.
    start: int
    # By the names of the whole table. `names` gives this file's name for each, or None.
    rules: Mapping[str, Rule]
    names: Mapping[str, str | None]
    # The columns whose rules come from a sample, and so have to be checked.
    guessed: frozenset[str]

    def read(self) -> pl.DataFrame:
        """The typed columns. A number column is Int64 where this part allows, else Float64."""
        wanted = [str(self.names[name]) for name in self.rules]
        return self._typed(self.piece.cells(wanted))

    def read_with_cells(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Every column as written, and the typed columns."""
        cells = self.piece.cells()
        empty = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
        written = {name: empty if own is None else cells[own] for name, own in self.names.items()}
        return pl.DataFrame(written), self._typed(cells)

    def _typed(self, frame: pl.DataFrame) -> pl.DataFrame:
        if not self.rules:
            return pl.DataFrame(height=frame.height)
        rules = list(self.rules.values())
        cells = [
            readable(frame[str(self.names[name])], rule.column.type, self.piece)
            for name, rule in self.rules.items()
        ]
        # Names of our own, because polars reads some names as patterns.
        table = pl.DataFrame({str(index): column for index, column in enumerate(cells)})
        quick, alarms = _quick_reading(table, rules)
        typed = {}
        for index, (name, rule) in enumerate(self.rules.items()):
            column, values = cells[index], quick.to_series(index)
            if alarms[index] or values.null_count() > column.null_count():
                values = self._careful_reading(column, values, rule, name in self.guessed)
            typed[rule.column.name] = values
        if self.guessed:
            self._check_categories(cells, rules)
        return pl.DataFrame(typed)

    def _careful_reading(
        self, cells: pl.Series, quick: pl.Series, rule: Rule, guessed: bool
    ) -> pl.Series:
        column = rule.column
        if cells.dtype != pl.String:
            return quick
        if column.type in ("category", "text"):
            too_long = cells.str.len_bytes() > MAX_CELL_LENGTH
            if too_long.any():
                raise cell_too_long(self.piece.place(too_long.arg_true()[0]))
            return grammar.without(cells, grammar.missing_markers(column))
        markers = grammar.missing_markers(column, rule.placeholders or not guessed)
        cells = grammar.without(cells, markers)
        if column.type == "date":
            values = grammar.parse(cells, column)
        elif quick.null_count() == cells.null_count() and not column.missing:
            values = quick
        else:
            values = parse_numbers(cells, column.decimal)
        unread = values.null_count() > cells.null_count()
        if guessed and (unread or _changes_numbers(cells, rule)):
            raise Retype(column.name)
        if unread:
            row = grammar.first_unread(cells, values)
            raise _bad_cell(self.piece.place(row), cells[row], rule)
        return values

    def _check_categories(self, cells: Sequence[pl.Series], rules: Sequence[Rule]) -> None:
        doubted = {
            rule.column.name: column
            for column, rule in zip(cells, rules, strict=True)
            if rule.open_to_doubt and rule.column.type == "category"
        }
        if doubted:
            for name, found in profile(doubted, rules[0].column).items():
                if detect_type(found) != "category":
                    raise Retype(name)


def readable(cells: pl.Series, type: str | None, piece: Piece) -> pl.Series:
    """Keep Parquet's numbers and dates where such are wanted; anything else becomes text."""
    dtype = cells.dtype
    if dtype == pl.String or (dtype.is_numeric() and type in (None, "number")):
        return cells
    if dtype in (pl.Date, pl.Datetime) and type in (None, "date"):
        return cells
    try:
        return (cells.dt.to_string() if dtype == pl.Duration else cells).cast(pl.String)
    except pl.exceptions.PolarsError:
        raise TallyError(
            f"{piece.place(0)}: column {quoted(cells.name)} holds {dtype}, not single values.\n"
            "Leave it out with --ignore."
        ) from None


def _quick_reading(table: pl.DataFrame, rules: Sequence[Rule]) -> tuple[pl.DataFrame, list[bool]]:
    """Read every column as if it were clean, and say which ones need a closer look."""
    values, alarms = [], []
    for (name, dtype), rule in zip(table.schema.items(), rules, strict=True):
        cells, column = pl.col(name), rule.column
        value, alarm = cells, None
        if dtype == pl.Datetime:
            value = cells.dt.cast_time_unit("us")
            value = value.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        elif dtype.is_numeric():
            fits = dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128)
            value = cells.cast(pl.Int64) if fits else cells.cast(pl.Float64).fill_nan(None)
        elif dtype != pl.String:
            pass
        elif column.type == "date" or (column.type == "number" and column.missing):
            alarm = cells.len() >= 0
        elif column.type == "number" and rule.whole:
            value, alarm = cells.cast(pl.Int64, strict=False), is_code(cells).any()
        elif column.type == "number":
            value = plain_numbers(cells, column.decimal).fill_nan(None)
        else:
            distinct = cells.unique() if column.type == "category" else cells
            marked = distinct.str.strip_chars().is_in(grammar.missing_markers(column))
            alarm = (marked | (distinct.str.len_bytes() > MAX_CELL_LENGTH)).any()
        values.append(value)
        if alarm is not None:
            alarms.append(alarm)
    raised = table.select(alarms).row(0, named=True) if alarms else {}
    return table.select(values), [bool(raised.get(name)) for name in table.columns]


def _changes_numbers(cells: pl.Series, rule: Rule) -> bool:
    """Whether a column of whole numbers turns out to hold codes, or marks that need a meaning."""
    if rule.column.type != "number":
        return False
    if rule.needs_decimal and cells.str.contains("[.,]").any():
        return True
    if not (rule.whole and rule.open_to_doubt):
        return False
    stripped = pl.lit(cells).str.strip_chars()
    return bool(pl.select((is_code(stripped) & stripped.str.contains("^[0-9]+$")).any()).item())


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
