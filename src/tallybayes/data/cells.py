"""Cells that are strings become values: what is missing, and what a column's rule reads."""

import polars as pl
from msgspec.structs import replace

from tallybayes.data.floats import unreadable_cell, wrong_cell
from tallybayes.data.forks import refuse_forked_polars
from tallybayes.data.numerals import (
    parse_dates,
    parse_day_numbers,
    parse_numbers,
    parse_times,
    plain_numbers,
    stored_numbers,
)
from tallybayes.data.schema import DAY_MONTH_ORDERS, DECIMAL_MARKS, Column
from tallybayes.errors import Message


def without(cells: pl.Series, markers: list[str]) -> pl.Series:
    """The cells, with null for the markers."""
    is_marker = cells.str.strip_chars().is_in(markers)
    return cells.set(is_marker.fill_null(False), None) if is_marker.any() else cells


def without_markers(cells: pl.Series, column: Column) -> pl.Series:
    """Categories or texts, with null for what is missing by the column's rule."""
    return without(cells.fill_null(""), column.missing_markers())


def read_cells(cells: pl.Series, column: Column) -> pl.Series:
    """Type strings by a column's rule. Missing cells become null.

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
        if not has_unread(cells, values):
            if rule.date_order == column.date_order or not _reads_both_ways(cells):
                return values
            break
    cell = cells[first_unread(cells, parse(cells, column))]
    raise unreadable_cell(complaint(cell, column))


def parse(cells: pl.Series, column: Column) -> pl.Series:
    """The numbers, dates or times that the cells spell, and null where they spell none."""
    if column.type == "number":
        return _parse_number_column(cells, column)
    if column.type == "time":
        return parse_times(cells)
    if cells.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}$").all():
        return cells.str.to_date("%Y-%m-%d", strict=False)
    distinct = cells.drop_nulls().unique()
    dates = parse_dates(distinct, column.date_order)
    if dates.has_nulls():
        dates = dates.fill_null(parse_day_numbers(distinct).cast(dates.dtype))
    return cells.replace_strict(distinct, dates, default=None)


def _parse_number_column(cells: pl.Series, column: Column) -> pl.Series:
    """Each parser is slower than the last, so it is tried only if cells are still unread."""
    values = pl.select(plain_numbers(pl.lit(cells), column.decimal).fill_nan(None)).to_series()
    if has_unread(cells, values):
        values = parse_numbers(cells, column.decimal)
    if has_unread(cells, values):
        values = values.cast(pl.Float64).fill_null(stored_numbers(cells))
    return values


def has_unread(cells: pl.Series, values: pl.Series) -> bool:
    """Whether some cell holds something but gave no value."""
    return values.null_count() > cells.null_count()


def first_unread(cells: pl.Series, values: pl.Series) -> int:
    """The position of the first cell that holds something but gave no value."""
    return (cells.is_not_null() & values.is_null()).arg_true()[0]


def complaint(cell: str, column: Column) -> Message:
    """What is wrong with a cell that the column's rule could not read."""
    if column.type == "date" and not column.date_order and _reads_both_ways(pl.Series([cell])):
        return Message(
            "unclear-date",
            "column {name:q} holds dates, but day and month cannot be told apart in {cell:q}.",
            name=column.name,
            cell=cell,
        )
    return wrong_cell(cell, column)


def style_flag(cell: str, column: Column) -> str | None:
    """The flag under which this cell would be read, if it is only written in another style."""
    styles = [rule for rule in _other_styles(column) if parse(pl.Series([cell]), rule).count()]
    if column.type == "number":
        return f"--decimal '{styles[0].decimal}'" if styles else None
    return " / ".join(f"--date-order {rule.date_order}" for rule in styles) or None


def _other_styles(column: Column) -> list[Column]:
    """The column with the other decimal mark, or with another order of day and month."""
    if column.type == "number":
        return [replace(column, decimal=mark) for mark in DECIMAL_MARKS if mark != column.decimal]
    orders = [order for order in DAY_MONTH_ORDERS if order != column.date_order]
    return [replace(column, date_order=order) for order in orders if column.type == "date"]


def _reads_both_ways(cells: pl.Series) -> bool:
    """Whether some dates need an order of day and month, and both orders read as many."""
    day_first, month_first, clear = (
        parse_dates(cells, order).count() for order in (*DAY_MONTH_ORDERS, None)
    )
    return day_first == month_first > clear
