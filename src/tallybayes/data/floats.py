"""A column of any values as floats: numbers as they are, and dates and times in days."""

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from tallybayes.data.schema import Column, marker_set
from tallybayes.data.times import Temporal, array_days, days_of
from tallybayes.data.values import SEQUENCES, are_strings, as_python, is_number
from tallybayes.errors import Message, TallyError, translatable

# The forms in which programs write values. These are read without starting polars.
PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_PLAIN_DATE = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?)?"
)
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
    if are_strings(values):
        return _written_numbers(values, column)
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


def _written_numbers(cells: Sequence[str], column: Column) -> np.ndarray:
    markers = marker_set(column, placeholders=True)
    is_filled = [cell.strip() not in markers for cell in cells]
    plain = plain_values(list(compress(cells, is_filled)), column)
    if plain is not None:
        numbers = np.full(len(cells), np.nan)
        numbers[np.array(is_filled, bool)] = plain
        return numbers

    import polars as pl

    from tallybayes.data.polars_cells import series_numbers

    return series_numbers(pl.Series(encodable(cells), dtype=pl.String), column)


def plain_values(cells: Sequence[str], column: Column) -> Sequence[float] | np.ndarray | None:
    """The cells as floats, if every one is in the plain form of the column's type."""
    with suppress(ValueError):  # The 30th of February has the form of a date.
        if column.type == "date" and all(map(_PLAIN_DATE.fullmatch, cells)):
            return array_days(np.array(cells, "M8[us]"))
        if column.type == "time" and all(map(_PLAIN_TIME.fullmatch, cells)):
            return [days_of(dt.time.fromisoformat(cell)) for cell in cells]
    has_point = column.type == "number" and column.decimal == "."
    if has_point and all(map(PLAIN_NUMBER.fullmatch, cells)):
        return list(map(float, cells))
    return None


def encodable(cells: Sequence[str]) -> list[str]:
    """The cells with any half of a surrogate pair escaped, since polars cannot hold one."""
    return [cell.encode(errors="backslashreplace").decode() for cell in cells]
