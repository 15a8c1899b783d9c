"""A column of any values as floats: numbers as they are, and dates and times in days."""

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import replace

from tallybayes.data.schema import Column, marker_set, unreadable_cell, wrong_cell
from tallybayes.data.values import (
    SEQUENCES,
    VECTOR_ITEM,
    WRITTEN_VECTOR,
    Temporal,
    are_strings,
    array_days,
    as_python,
    days_of,
    is_number,
)
from tallybayes.errors import TallyError

# The forms in which programs write values. These are read without starting polars.
PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_PLAIN_DATE = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?)?"
)
_PLAIN_TIME = re.compile(r"[0-9]{2}:[0-9]{2}(?::[0-9]{2})?")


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

    from tallybayes.data.parsing import series_numbers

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


@lru_cache(maxsize=1024)
def marked_values(column: Column) -> tuple[float, ...]:
    """The numbers, or days, that the user declared missing. They are so however they are stored.

    >>> marked_values(Column("x", "number", missing=("-9", "unknown")))
    (-9.0,)
    """
    unmarked, values = replace(column, missing=()), list[float]()
    for marker in column.missing:
        if re.search("[0-9]|^[-+]?[iI]nf", marker):
            with suppress(TallyError):  # -9 is no date, for one.
                values += _written_numbers([marker], unmarked).tolist()
    if column.type == "number":  # -99.9 is another number once it has been a float32.
        values += [float(np.float32(value)) for value in values if value % 1]
    return tuple(dict.fromkeys(values))


def object_vectors(cells: Sequence[Any], column: Column) -> np.ndarray:
    """Lists, arrays or their text as rows of floats. An empty cell or list is all NaN."""
    vectors, markers = np.full((len(cells), column.length), np.nan), marker_set(column, True)
    for row, cell in enumerate(cells):
        if cell is None or (isinstance(cell, str) and cell.strip() in markers):
            continue
        items = cell
        if isinstance(cell, str) and re.fullmatch(WRITTEN_VECTOR, cell):
            items = re.findall(VECTOR_ITEM, cell.replace("null", "nan").replace("None", "nan"))
        try:
            vector = np.asarray(items, np.float64)
        except (TypeError, ValueError):
            raise unreadable_cell(wrong_cell(cell, column)) from None
        if vector.shape == (column.length,):
            vectors[row] = vector
        elif vector.shape != (0,):
            raise TallyError(
                "wrong-length",
                "column {name:q} holds lists of {length:,} numbers, but one cell has {found:,}.\n"
                "Make every list equally long, or leave the cell empty.",
                name=column.name,
                length=column.length,
                found=vector.size,
            )
    return vectors


# Numbers that no model can use


def refuse_bad_numbers(block: np.ndarray, names: list[str], counts: bool = False) -> None:
    """Name the first column that holds infinity, or a negative number where counts belong."""
    is_bad = np.isinf(block) | (block < 0) if counts else np.isinf(block)
    if is_bad.any():
        row, column = np.argwhere(is_bad)[0]
        raise bad_number(names[column], block[row, column])


def bad_number(name: str, value: float) -> TallyError:
    if np.isinf(value):
        return TallyError(
            "infinite-cell",
            "column {name:q} holds infinity.\nUse a finite number, or an empty cell.",
            name=name,
        )
    return TallyError(
        "negative-count",
        "Negative values in data: column {name:q} is read as counts, but holds {value:g}.\n"
        "Fix the cell, or give the column the kind gaussian.",
        name=name,
        value=float(value),
    )
