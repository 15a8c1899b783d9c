"""Plain Python values as cells: empty ones, categories, dates, lists of tokens, and their codes."""

import datetime as dt
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from tallybayes.data.schema import ColumnType

# A category, in one of the types that a model file can hold.
Level = bool | int | float | str
# In the text of a cell that held a list of tokens, this follows each token.
TOKEN_END = "\x1f"
# What a cell that holds several values can be.
SEQUENCES = (list, tuple, np.ndarray)
# The types of cell that NumPy makes floats of by itself.
PYTHON_NUMBERS = {float, int, type(None)}
# A number as programs write it.
PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
# Whole numbers below this serve as their own codes, with no hashing.
_SMALL_CODES = 4096
_ALWAYS_SMALL = 64


class Coded(NamedTuple):
    """One column as positions in a list of its values; -1 is an empty cell.

    The list may hold values that no row has.
    """

    codes: np.ndarray
    levels: Sequence[Any]


def is_missing(value: object) -> bool:
    """True for None, NaN, NaT and pandas' NA."""
    if isinstance(value, SEQUENCES):
        return False
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither true nor false.
        return True
    except ValueError:  # A cell holds a Series.
        return False


def is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool | np.timedelta64)


def are_strings(cells: Iterable[object]) -> bool:
    return set(map(type, cells)) <= {str}


def as_python(value: object) -> Any:
    """A NumPy scalar as Python's own. Any other value stays as it is."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return in_microseconds(np.asarray(value)).item()
    return value.item() if isinstance(value, np.generic) else value


def python_values(values: np.ndarray) -> list[Any]:
    """An array's cells as Python values, with None for every form of empty."""
    cells = (in_microseconds(values) if values.dtype.kind in "mM" else values).tolist()
    return without_missing(cells)


def without_missing(cells: list[Any]) -> list[Any]:
    """The cells with None for every form of empty."""
    if are_strings(cells):
        return cells
    return [None if is_missing(cell) else cell for cell in cells]


def as_level(value: Any) -> Level:
    """A category as a model file can hold it.

    >>> [as_level(value) for value in (2.0, 2.5, dt.datetime(2024, 3, 5), (1, 2))]
    [2, 2.5, '2024-03-05', '(1, 2)']
    """
    value = as_python(value)
    if type(value) in (str, int, bool):
        return value
    if is_number(value) and np.isfinite(number := float(value)):
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    if isinstance(value, dt.datetime) and value.time() == dt.time():
        return value.date().isoformat()
    return str(value)


def as_text(cell: object) -> str:
    """A cell of a text column as a string. A list of tokens is marked by `TOKEN_END`."""
    if isinstance(cell, SEQUENCES):
        tokens = without_missing(list(cell))
        return "".join([f"{token}{TOKEN_END}" for token in tokens if token is not None])
    return "" if cell is None else str(cell)


def sort_key(value: object) -> tuple[int, Any]:
    """Orders values of mixed types: numbers first."""
    return (0, value) if isinstance(value, Real) else (1, str(value))


def spelled(value: float, is_date: bool = False) -> str:
    """A number, or a number of days since 1970, as a person would write it."""
    if is_date and abs(value) < 1e15:
        return str(np.datetime64(int(np.floor(value)), "D"))
    return f"{value:,.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:,.6g}"


def spelled_time(hours: float) -> str:
    """A time of day, to the nearest minute.

    >>> spelled_time(14.5)
    '14:30'
    """
    hour, minute = divmod(round(hours * 60), 60)
    return f"{hour:02}:{minute:02}"


def code_objects(values: list[Any]) -> Coded:
    """Codes in order of appearance. If any value cannot be hashed, all are taken as text."""
    try:
        distinct = dict.fromkeys(values)
    except TypeError:
        return code_objects([None if is_missing(value) else str(value) for value in values])
    levels = [value for value in distinct if not is_missing(value)]
    code_of = dict.fromkeys(distinct, -1) | {value: code for code, value in enumerate(levels)}
    return Coded(np.fromiter(map(code_of.__getitem__, values), np.int32, len(values)), levels)


def join_coded(pieces: Sequence[Coded]) -> Coded:
    """One piece after another. The values of the first keep their codes."""
    code_of: dict[Any, int] = {}
    codes = []
    for own_codes, levels in pieces:
        new_codes = [code_of.setdefault(level, len(code_of)) for level in levels]
        codes.append(recoded(own_codes, new_codes))
    return Coded(np.concatenate(codes), list(code_of))


def recoded(codes: np.ndarray, new_codes: Sequence[int] | np.ndarray) -> np.ndarray:
    """Code k becomes `new_codes[k]`. An empty cell's -1 picks the -1 that is appended."""
    return np.append(new_codes, -1).astype(np.int32).take(codes)


def code_small_numbers(values: np.ndarray) -> Coded | None:
    """Codes for an array of any shape that holds only small whole numbers, else None."""
    if not values.size or values.dtype.kind not in "iuf":
        return None
    limit = min(_SMALL_CODES, max(len(values), _ALWAYS_SMALL))
    if values.dtype.kind == "f":
        if not (np.fmin.reduce(values, None) >= 0 and np.fmax.reduce(values, None) < limit):
            return None
        filled = np.fmax(values, -1)  # NaN becomes -1, the code of an empty cell.
        codes = filled.astype(np.int32)
        return Coded(codes, range(codes.max() + 1)) if np.array_equal(codes, filled) else None
    if values.dtype not in (np.int32, np.int64):
        if values.dtype == np.uint64 or not values.dtype.isnative:
            return None
        values = values.astype(np.int64 if values.itemsize > 2 else np.int32)
    # Seen as unsigned, a negative number is huge, so one pass checks both ends.
    largest = int(values.view(f"u{values.itemsize}").max())
    return Coded(values, range(largest + 1)) if largest < limit else None


def code_array(values: np.ndarray) -> Coded:
    """Codes for one column of any dtype."""
    kind = values.dtype.kind
    if kind == "b":
        return Coded(values.astype(np.int32), [False, True])
    if kind not in "iuf":
        return code_objects((in_microseconds(values) if kind in "mM" else values).tolist())
    if small := code_small_numbers(values):
        return Coded(small.codes, list(map(float, small.levels))) if kind == "f" else small
    distinct, codes = np.unique(values, return_inverse=True)
    is_filled = ~np.isnan(distinct)
    codes = np.where(is_filled[codes], codes, -1).astype(np.int32)
    return Coded(codes, distinct[is_filled].tolist())


# Dates, times of day and durations, each counted in days

MICROSECONDS_A_DAY = 86_400_000_000

# As pandas and Python write a duration: "3 days 02:00:00", "-1 day, 22:00:00" or "3 days".
_WRITTEN_DURATION = re.compile(
    r"(?P<days>-?[0-9]{1,9}) days?"
    r"(?:,? \+?(?P<hours>[0-9]{1,2}):(?P<minutes>[0-9]{2}):(?P<seconds>[0-9]{2}(?:\.[0-9]+)?))?"
)
# As ISO 8601 and polars write one: "P3DT2H".
_ISO_DURATION = re.compile(
    r"-?P(?=.*[0-9])(?:(?P<days>[0-9]{1,9})D)?(?:T(?:(?P<hours>[0-9]{1,9})H)?"
    r"(?:(?P<minutes>[0-9]{1,9})M)?(?:(?P<seconds>[0-9]{1,12}(?:\.[0-9]+)?)S)?)?"
)
_SECONDS_IN = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_DAY = dt.timedelta(days=1)

Temporal = dt.date | dt.time | dt.timedelta


def days_of(value: Temporal) -> float:
    """A date as days since 1970 (UTC), a time as the part of a day, or a duration as days.

    >>> days_of(dt.date(1970, 1, 3)), days_of(dt.time(18)), days_of(dt.timedelta(hours=36))
    (2.0, 0.75, 1.5)
    """
    if isinstance(value, dt.timedelta):
        return value / _DAY
    if isinstance(value, dt.time):
        return days_of(dt.datetime.combine(_EPOCH, value)) % 1
    if isinstance(value, dt.datetime):
        return (value.replace(tzinfo=value.tzinfo or dt.UTC) - _EPOCH) / _DAY
    return float((value - _EPOCH.date()).days)


def in_microseconds(values: np.ndarray) -> np.ndarray:
    """NumPy dates or durations in the unit of Python's own, which every container can hold."""
    return values.astype(f"{values.dtype.kind}8[us]", copy=False)


def array_days(values: np.ndarray) -> np.ndarray:
    """`days_of` for an array of NumPy dates or durations. NaT becomes NaN."""
    days = in_microseconds(values).view(np.int64) / MICROSECONDS_A_DAY
    days[np.isnat(values)] = np.nan
    return days


def duration_days(text: str) -> float | None:
    """The days in a written duration, or None if the text is not one.

    >>> [duration_days(text) for text in ("1 days 12:00:00", "-1 days +18:00:00", "-PT6H", "soon")]
    [1.5, -0.25, -0.25, None]
    """
    found = _WRITTEN_DURATION.fullmatch(text) or _ISO_DURATION.fullmatch(text)
    if not found:
        return None
    seconds = sum(float(found[unit] or 0) * size for unit, size in _SECONDS_IN.items())
    days = round(seconds * 1e6) / MICROSECONDS_A_DAY
    return -days if text.startswith("-P") else days


# The numbers that can be read from a cell: a date also has a month, a weekday and an hour

# A date is days since 1970, months run from 1 (January), weekdays from 1 (Monday), and the hour
# is the time of day from 0 up to 24, with its fraction.
Quantity = Literal["number", "date", "month", "weekday", "hour"]

# What each type of column offers. The first is the cell's own value, which the classic model uses.
QUANTITIES: dict[ColumnType, tuple[Quantity, ...]] = {
    "number": ("number",),
    "date": ("date", "month", "weekday", "hour"),
    "time": ("hour",),
}

MILLISECONDS_A_DAY = 86_400_000
MILLISECONDS_AN_HOUR = 3_600_000
_WEEKDAY_OF_DAY_ZERO = 4  # 1970 began on a Thursday.


def read_quantity(values: np.ndarray, quantity: Quantity) -> np.ndarray:
    """A quantity from what `Batch.numbers` gives, which for dates and times is days.

    NaN and infinity stay as they are.

    >>> days = np.array([19_787.75, np.nan])  # 6 pm on Tuesday, 5 March 2024
    >>> [read_quantity(days, quantity).tolist() for quantity in ("month", "weekday", "hour")]
    [[3.0, nan], [2.0, nan], [18.0, nan]]
    """
    if quantity in ("number", "date"):
        return values
    is_known = np.isfinite(values)
    days = np.where(is_known, values, 0).astype(np.float64, copy=False)
    whole_days = np.floor(days)
    if quantity == "hour":
        # Rounded, so that one time of day is one number on every date.
        milliseconds = np.rint((days - whole_days) * MILLISECONDS_A_DAY)
        result = milliseconds / MILLISECONDS_AN_HOUR
    elif quantity == "weekday":
        result = (whole_days + _WEEKDAY_OF_DAY_ZERO - 1) % 7 + 1
    else:
        months_since_1970 = whole_days.astype(np.int64).astype("M8[D]").astype("M8[M]")
        result = months_since_1970.astype(np.float64) % 12 + 1
    return np.where(is_known, result, values)
