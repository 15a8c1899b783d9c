"""A column of any values as floats: numbers as they are, and dates and times in days."""

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tallybayes.data.schema import Column, marker_set
from tallybayes.data.times import Temporal, array_days, days_of
from tallybayes.data.values import SEQUENCES, as_python, is_number
from tallybayes.errors import Message, TallyError, translatable

# The forms in which programs write values. These are read without starting polars.
PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_PLAIN_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)?")
_PLAIN_TIME = re.compile(r"[0-9]{2}:[0-9]{2}(?::[0-9]{2})?")

_WRONG_CELL = {
    "number": translatable("column {name:q} holds numbers, but this cell is {cell:q}."),
    "date": translatable("column {name:q} holds dates, but this cell is {cell:q}."),
    "time": translatable("column {name:q} holds times of day, but this cell is {cell:q}."),
}


def wrong_cell(cell: object, column: Column) -> Message:
    """Says that a cell is not of its column's type."""
    template = _WRONG_CELL.get(column.type, _WRONG_CELL["number"])
    return Message("wrong-cell", template, name=column.name, cell=cell)


def unreadable_cell(complaint: Message) -> TallyError:
    return TallyError(
        "unreadable-cell",
        "{complaint}\nFix the cell, leave it empty, or train with the column as categorical.",
        complaint=complaint,
    )


def as_floats(block: np.ndarray) -> np.ndarray:
    """Numbers in one of the two widths that the kernels take."""
    return block if block.dtype in (np.float64, np.float32) else block.astype(np.float64)


def typed_numbers(values: np.ndarray) -> np.ndarray | None:
    """A column as floats, if its dtype is one of numbers, booleans, dates or durations."""
    if values.dtype.kind in "iufb":
        return values.astype(np.float64, copy=False)
    return array_days(values) if values.dtype.kind in "mM" else None


def object_numbers(values: Sequence[Any], column: Column) -> np.ndarray:
    """Python values, none of them empty, as floats. Others are read from their text."""
    numbers, written = np.empty(len(values)), {}
    for index, value in enumerate(map(as_python, values)):
        if isinstance(value, str):
            written[index] = value
        elif isinstance(value, Temporal):
            numbers[index] = days_of(value)
        elif isinstance(value, bool) or is_number(value):
            numbers[index] = float(value)
        elif isinstance(value, (*SEQUENCES, dict, complex)):
            raise unreadable_cell(wrong_cell(value, column))
        else:
            written[index] = str(value)
    if written:
        numbers[list(written)] = _written_numbers(list(written.values()), column)
    return numbers


def _written_numbers(cells: list[str], column: Column) -> Sequence[float] | np.ndarray:
    markers = marker_set(column, placeholders=True)
    with suppress(ValueError):
        return [np.nan if cell.strip() in markers else _plain(cell, column) for cell in cells]

    import polars as pl

    from tallybayes.data.polars_cells import series_numbers

    return series_numbers(pl.Series(cells, dtype=pl.String), column)


def _plain(cell: str, column: Column) -> float:
    """The value of a cell in a plain form. Any other cell raises ValueError."""
    if column.type == "date" and _PLAIN_DATE.fullmatch(cell):
        return days_of(dt.datetime.fromisoformat(cell))
    if column.type == "time" and _PLAIN_TIME.fullmatch(cell):
        return days_of(dt.time.fromisoformat(cell))
    if column.type == "number" and column.decimal == "." and PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    raise ValueError(cell)
