"""Cells become values: what is missing, what a rule makes of the rest, and what is text."""

import msgspec
import polars as pl

from tallybayes.data.column_types import TEXT_SAMPLE, is_text
from tallybayes.data.forks import refuse_forked_polars
from tallybayes.data.numerals import parse_dates, parse_day_numbers, parse_numbers, plain_numbers
from tallybayes.data.schema import Column, DateOrder, DecimalMark
from tallybayes.errors import TallyError, quoted

DECIMAL_MARKS: tuple[DecimalMark, ...] = (".", ",")
DAY_MONTH_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")


def without(cells: pl.Series, markers: list[str]) -> pl.Series:
    """The cells, with null for the markers."""
    marked = cells.str.strip_chars().is_in(markers)
    return cells.set(marked.fill_null(False), None) if marked.any() else cells


def without_markers(cells: pl.Series, column: Column) -> pl.Series:
    """Categories or texts, with null for what is missing by the column's rule."""
    return without(cells.fill_null(""), column.missing_markers())


def read_cells(cells: pl.Series, column: Column) -> pl.Series:
    """Type text cells by a column's rule. Missing cells become null.

    Numbers and dates are read as in training, unless they only make sense written another way.
    """
    refuse_forked_polars()
    return _read(cells.alias("").cast(pl.String), column).alias(cells.name)


def _read(cells: pl.Series, column: Column) -> pl.Series:
    if column.type in ("category", "text"):
        return without_markers(cells, column)
    cells = without(cells, column.missing_markers(placeholders=True))
    for rule in (column, *_other_styles(column)):
        values = parse(cells, rule)
        if values.null_count() == cells.null_count():
            if rule.date_order == column.date_order or not _reads_both_ways(cells):
                return values
            break
    cell = cells[first_unread(cells, parse(cells, column))]
    raise TallyError(f"{complaint(cell, column)}\nFix the cell, or leave it empty.")


def parse(cells: pl.Series, column: Column) -> pl.Series:
    """The numbers or dates that the cells spell, and null where they spell none."""
    if column.type == "number":
        values = pl.select(plain_numbers(pl.lit(cells), column.decimal).fill_nan(None)).to_series()
        if values.null_count() == cells.null_count():
            return values
        return parse_numbers(cells, column.decimal)
    if cells.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}$").all():
        return cells.str.to_date("%Y-%m-%d", strict=False)
    distinct = cells.drop_nulls().unique()
    dates = parse_dates(distinct, column.date_order)
    if dates.has_nulls():
        dates = dates.fill_null(parse_day_numbers(distinct).cast(dates.dtype))
    return cells.replace_strict(distinct, dates, default=None)


def first_unread(cells: pl.Series, values: pl.Series) -> int:
    """The position of the first cell that holds something but gave no value."""
    return (cells.is_not_null() & values.is_null()).arg_true()[0]


def complaint(cell: str, column: Column) -> str:
    """What is wrong with a cell that the column's rule could not read."""
    name = quoted(column.name)
    if column.type == "date" and not column.date_order and _reads_both_ways(pl.Series([cell])):
        return (
            f"column {name} holds dates, but day and month cannot be told apart in {quoted(cell)}."
        )
    return f"column {name} holds {column.type}s, but this cell is {quoted(cell)}."


def style_flag(cell: str, column: Column) -> str | None:
    """The flag under which this cell would be read, if it is only written in another style."""
    styles = [rule for rule in _other_styles(column) if parse(pl.Series([cell]), rule).count()]
    if column.type == "number":
        return f"--decimal '{styles[0].decimal}'" if styles else None
    return " or ".join(f"--date-order {rule.date_order}" for rule in styles) or None


def _other_styles(column: Column) -> list[Column]:
    change = msgspec.structs.replace
    if column.type == "number":
        return [change(column, decimal=mark) for mark in DECIMAL_MARKS if mark != column.decimal]
    orders = [order for order in DAY_MONTH_ORDERS if order != column.date_order]
    return [change(column, date_order=order) for order in orders]


def _reads_both_ways(cells: pl.Series) -> bool:
    return len({parse_dates(cells, order).count() for order in DAY_MONTH_ORDERS}) == 1 and bool(
        parse_dates(cells, "dmy").count() > parse_dates(cells, None).count()
    )


def looks_like_text(cells: pl.Series) -> bool:
    """`is_text` for a whole column."""
    distinct = cells.alias("").unique().drop_nulls().cast(pl.String)
    if len(distinct) > TEXT_SAMPLE:
        distinct = pl.select(text_sample(pl.lit(distinct))).to_series()
    return is_text(distinct.to_list(), cells.count())


def text_sample(distinct: pl.Expr) -> pl.Expr:
    """A bounded choice among distinct values that does not depend on their order."""
    return distinct.bottom_k_by(distinct.hash(), TEXT_SAMPLE)
