"""Dates, times of day and durations as Python values. Each is counted in days."""

import datetime as dt
import re
from contextlib import suppress

import numpy as np

MICROSECONDS_A_DAY = 86_400_000_000
# As a number of days this would be 50,000 years from now.
FIRST_COMPACT_DATE = 19_000_101

# As pandas and Python write a duration: "3 days 02:00:00", "-1 day, 22:00:00" or "3 days".
WRITTEN_DURATION = (
    r"(?P<days>-?[0-9]{1,9}) days?"
    r"(?:,? \+?(?P<hours>[0-9]{1,2}):(?P<minutes>[0-9]{2}):(?P<seconds>[0-9]{2}(?:\.[0-9]+)?))?"
)
_WRITTEN_DURATION = re.compile(WRITTEN_DURATION)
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


def read_compact_dates(days: np.ndarray) -> np.ndarray:
    """Days since 1970, in which a number such as 20240305 is taken for the date that it spells.

    >>> read_compact_dates(np.array([19_787.5, 20_240_305.0])).tolist()
    [19787.5, 19787.0]
    """
    read = days.copy()
    for number in np.unique(days[days >= FIRST_COMPACT_DATE]).tolist():
        with suppress(ValueError):
            read[days == number] = days_of(dt.date.fromisoformat(f"{number:.0f}"))
    return read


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
