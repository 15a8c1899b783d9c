"""The numbers that can be read from a cell: a date also has a month, a weekday and an hour."""

from typing import Literal

import numpy as np

from tallybayes.data.schema import ColumnType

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
