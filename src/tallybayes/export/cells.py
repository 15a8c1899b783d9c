"""Cells once another program has stored them: a category's spellings, and a date's parts."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal, InvalidOperation
from math import floor
from typing import Any, TypeVar

import numpy as np

from tallybayes.data.spelling import Matcher
from tallybayes.data.values import MILLISECONDS_A_DAY, MILLISECONDS_AN_HOUR, Level

Spelling = TypeVar("Spelling", str, float)

_ISO_DATE = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[ T](.+))?")
# From here on, a double stands for more than one whole number.
_FIRST_INEXACT = 2**53
# The calendar repeats after 400 years, and one such era began on 1 March 2000.
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS, _MARCH_2000 = 146_097, 1461, 11_017


def stored_spellings(value: Level) -> list[str]:
    """A value's own text, and how it reads when it has been kept as a boolean or a timestamp."""
    text = str(value)
    if text.lower() in ("true", "false"):
        return [text, text.lower(), text.title(), text.upper()]
    if date := _ISO_DATE.fullmatch(text):
        day, time = date[1], date[2] or "00:00:00"
        return [text, f"{day} {time}", f"{day}T{time}"]
    return [text]


def meanings(
    known: list[Level], fold: bool, spellings: Callable[[Level], Iterable[Spelling]]
) -> dict[Spelling, int]:
    """Spellings of the known values, each with the index of the value that the model takes it for.

    A spelling that the model would not accept is left out.

    >>> meanings([True, "Basic"], fold=False, spellings=stored_spellings)
    {'True': 0, 'true': 0, 'TRUE': 0, 'Basic': 1}
    """
    texts = list(dict.fromkeys(text for value in known for text in spellings(value)))
    indexes = Matcher(known, fold).find(texts).tolist()
    return {text: index for text, index in zip(texts, indexes, strict=True) if index >= 0}


def code_of(value: Level) -> Decimal | None:
    """The number that a value spells, if any."""
    try:
        code = Decimal(str(value))
    except InvalidOperation:
        return None
    return code if code.is_finite() and "_" not in str(value) else None


def stored_doubles(value: Level) -> list[float]:
    """The doubles that a code may be stored as. One that a double would round has none."""
    code = code_of(value)
    if code is None or abs(code) >= _FIRST_INEXACT or Decimal(repr(float(code))) != code:
        return []
    # A fraction may also have passed through a four-byte float, in either direction.
    narrow = np.float32(float(code))
    return [float(code), float(narrow), float(str(narrow))] if code % 1 else [float(code)]


def read_calendar(days: Any, quantity: object) -> Any:
    """`data.values.read_quantity` in bare arithmetic, which SQL and ONNX can both follow.

    >>> [read_calendar(19_787.75, quantity) for quantity in ("month", "weekday", "hour")]
    [3, 2, 18.0]
    """
    day = floor(days)
    if quantity == "hour":
        return floor((days - day) * MILLISECONDS_A_DAY + 0.5) / float(MILLISECONDS_AN_HOUR)
    if quantity == "weekday":
        return _remainder(day + 3, 7) + 1  # 1970 began on a Thursday.
    # Years start in March, so that a leap day comes last. Counted in quarter days, every century
    # and then every year has the same length; and every five months have 153 days.
    of_century = floor(_remainder(4 * (day - _MARCH_2000) + 3, _DAYS_IN_400_YEARS) / 4.0)
    of_year = floor(_remainder(4 * of_century + 3, _DAYS_IN_4_YEARS) / 4.0)
    since_march = floor((5 * of_year + 2) / 153.0)
    return _remainder(since_march + 2, 12) + 1


def _remainder(number: Any, divisor: int) -> Any:
    return number - floor(number / float(divisor)) * divisor
