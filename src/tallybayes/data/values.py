"""Plain Python values as categories, numbers and days."""

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

Level = bool | int | float | str
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_DAY = dt.timedelta(days=1)
# Whole numbers below this serve as their own codes, with no hashing.
_SMALL_CODES = 4096


class Coded(NamedTuple):
    """One column as positions in a list of its values; -1 is an empty cell.

    The list may hold values that no row has.
    """

    codes: np.ndarray
    levels: Sequence[Any]


def is_missing(value: object) -> bool:
    """True for None, NaN, NaT and pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True
    except ValueError:  # an array in a cell
        return False


def is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def as_level(value: Any) -> Level:
    """A category as a model file can hold it."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (str, int, bool):
        return value
    if is_number(value) and np.isfinite(number := float(value)):
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    if isinstance(value, dt.datetime) and value.time() == dt.time():
        return value.date().isoformat()
    return str(value)


def sort_key(value: Any) -> tuple[int, Any]:
    """Orders values of mixed types: numbers first."""
    return (0, value) if isinstance(value, Real) else (1, str(value))


def days_of(value: dt.date) -> float:
    """Days since 1970, in UTC where the value has a time zone."""
    if isinstance(value, dt.datetime):
        return (value.replace(tzinfo=value.tzinfo or dt.UTC) - _EPOCH) / _DAY
    return float((value - _EPOCH.date()).days)


def spelled(value: float, is_date: bool = False) -> str:
    """A number, or a number of days, as a person would write it."""
    if is_date and abs(value) < 1e15:
        return str(np.datetime64(int(np.floor(value)), "D"))
    return f"{value:,.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:,.6g}"


def code_objects(values: list[Any]) -> Coded:
    try:
        distinct = dict.fromkeys(values)
    except TypeError:
        return code_objects([None if value is None else str(value) for value in values])
    levels = [value for value in distinct if not is_missing(value)]
    index = dict.fromkeys(distinct, -1) | {value: code for code, value in enumerate(levels)}
    return Coded(np.fromiter(map(index.__getitem__, values), np.int32, len(values)), levels)


def code_small_numbers(values: np.ndarray) -> Coded | None:
    """Codes for an array of any shape that holds only small whole numbers, else None."""
    if not values.size or values.dtype.kind not in "iuf":
        return None
    limit = min(_SMALL_CODES, max(len(values), 64))
    if values.dtype.kind == "f":
        if not (np.fmin.reduce(values, None) >= 0 and np.fmax.reduce(values, None) < limit):
            return None
        filled = np.fmax(values, -1)
        codes = filled.astype(np.int32)
        return Coded(codes, range(codes.max() + 1)) if np.array_equal(codes, filled) else None
    if values.dtype not in (np.int32, np.int64):
        if values.dtype == np.uint64 or not values.dtype.isnative:
            return None
        values = values.astype(np.int64 if values.itemsize > 2 else np.int32)
    # Seen as unsigned, a negative number is huge, so one pass checks both ends.
    top = int(values.view(f"u{values.itemsize}").max())
    return Coded(values, range(top + 1)) if top < limit else None


def code_array(values: np.ndarray) -> Coded:
    if values.dtype.kind == "b":
        return Coded(values.astype(np.int32), [False, True])
    if values.dtype.kind == "M":
        values = values.astype("M8[us]")
    if values.dtype.kind not in "iuf":
        return code_objects(values.tolist())
    if small := code_small_numbers(values):
        is_float = values.dtype.kind == "f"
        return Coded(small.codes, list(map(float, small.levels))) if is_float else small
    distinct, codes = np.unique(values, return_inverse=True)
    filled = distinct == distinct
    return Coded(np.where(filled[codes], codes, -1).astype(np.int32), distinct[filled].tolist())
