"""Numbers, dates, times and vectors as people write them, in a file or in a frame's strings.

Only distinct cells come here. A date is counted in microseconds since 1970, and a time of day in
microseconds since midnight. A parser gives None for a cell that is not of its form.
"""

import datetime as dt
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.data.schema import (
    DAY_MONTH_ORDERS,
    DECIMAL_MARKS,
    Column,
    DateOrder,
    DecimalMark,
    marker_set,
)
from tallybayes.data.values import MICROSECONDS_A_DAY, PLAIN_NUMBER, days_of, duration_days
from tallybayes.errors import Message, TallyError, translatable

# A column's cells, by its rule


def read_cells(cells: Sequence[str], column: Column) -> np.ndarray:
    """Floats, with NaN for missing cells, and days for dates and times.

    Cells are read as in training, unless they only make sense in one other style.
    """
    markers = marker_set(column, placeholders=True)
    is_filled = [cell.strip() not in markers for cell in cells]
    values = parse_cells(filled := list(compress(cells, is_filled)), column)
    if None in values:
        if len(styles := other_styles(filled, column)) != 1:
            raise unreadable_cell(filled[values.index(None)], column)
        values = parse_cells(filled, styles[0])
    numbers = np.full(len(cells), np.nan)
    numbers[np.array(is_filled, bool)] = values
    return numbers if column.type == "number" else numbers / MICROSECONDS_A_DAY


def parse_cells(cells: Sequence[str], column: Column) -> Sequence[float | None]:
    """The values of cells that are not missing. As programs write them, they are read in bulk."""
    if column.type == "date":
        return plain_dates(cells) or [_date_of(cell, column) for cell in cells]
    if column.type == "time":
        return [None if day else time for day, time in map(split_time, cells)]
    if column.decimal == "." and all(map(PLAIN_NUMBER.fullmatch, cells)):
        return list(map(float, cells))
    return _parse_numbers(cells, column)


def other_styles(cells: Sequence[str], column: Column) -> list[Column]:
    """The column with another decimal mark, or order of day and month, that reads all the cells."""
    styles = [replace(column, decimal=mark) for mark in DECIMAL_MARKS]
    if column.type == "date":
        styles = [replace(column, date_order=order) for order in DAY_MONTH_ORDERS]
    return [style for style in styles if style != column and None not in parse_cells(cells, style)]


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
                values += read_cells([marker], unmarked).tolist()
    if column.type == "number":  # -99.9 is another number once it has been a float32.
        values += [float(np.float32(value)) for value in values if value % 1]
    return tuple(dict.fromkeys(values))


_WRONG_CELL = {
    "number": translatable("column {name:q} holds numbers, but this cell is {cell:q}."),
    "date": translatable("column {name:q} holds dates, but this cell is {cell:q}."),
    "time": translatable("column {name:q} holds times of day, but this cell is {cell:q}."),
    "vector": translatable(
        "column {name:q} holds lists of {length:,} numbers, but this cell is {cell:q}."
    ),
}
_UNCLEAR_DATE = translatable(
    "column {name:q} holds dates, but day and month cannot be told apart in {cell:q}."
)


def complaint(cell: object, column: Column) -> Message:
    """What is wrong with a cell that the column's rule could not read."""
    template = _WRONG_CELL.get(column.type, _WRONG_CELL["number"])
    if column.type == "date" and len(other_styles([str(cell)], column)) > 1:
        template = _UNCLEAR_DATE
    return Message("wrong-cell", template, name=column.name, cell=cell, length=column.length)


def unreadable_cell(cell: object, column: Column) -> TallyError:
    return TallyError(
        "unreadable-cell",
        "{complaint}\nFix the cell, leave it empty, or train with the column as categorical.",
        complaint=complaint(cell, column),
    )


# Full-width forms, the minus sign, the curly apostrophe and unusual spaces.
TO_ASCII = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)} | {
    "\u2212": "-",
    "\u2019": "'",
    **dict.fromkeys("\u00a0\u2009\u202f\u3000", " "),
}
_NARROW = str.maketrans(TO_ASCII)


def narrowed(cell: str) -> str:
    """The cell in ASCII digits and signs, without spaces at its ends."""
    return (cell if cell.isascii() else cell.translate(_NARROW)).strip()


# Numbers

MOST_DIGITS = 15  # that a float holds exactly
# Unicode's currency symbols, for a set in a regular expression.
CURRENCY_SIGNS = (
    "$¢-¥\u058f\u060b\u07fe\u07ff\u09f2\u09f3\u09fb\u0af1\u0bf9฿\u17db\u20a0-\u20c0"
    "\ua838\ufdfc\ufe69＄￠￡￥￦"
)
_CURRENCY = f"(?:[A-Z]{{0,2}}[{CURRENCY_SIGNS}]|元|RMB|CNY|USD|EUR|GBP)"
# By decimal mark: digits in groups, and then any fraction. Groups of two are the Indian style.
_DIGITS = {
    ".": r"(?:[0-9]+|[1-9][0-9]{0,2}(?:[, '][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+[, '][0-9]{3})"
    r"(?:\.[0-9]*)?|\.[0-9]+",
    ",": r"(?:[0-9]+|[1-9][0-9]{0,2}(?:[. '][0-9]{3})+)(?:,[0-9]*)?|,[0-9]+",
}
_UNGROUPED = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_NUMBER = {
    mark: re.compile(
        rf"(?P<before>[-+(]?)(?: *(?P<currency>{_CURRENCY}) *(?P<between>[-+(]?))?"
        rf"(?P<digits>(?:{digits})(?P<exponent>[eE][-+]?[0-9]+)?)(?(exponent)|(?: *%)?)"
        rf"(?P<after>\)|(?<=[0-9])-)?(?(currency)|(?: *{_CURRENCY})?)"
    )
    for mark, digits in _DIGITS.items()
}
# The signs that may stand around the digits. Accountants write (3) or 3- for minus 3.
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
ACCOUNTANTS_ZERO = re.compile(f"{_CURRENCY} *-|- *{_CURRENCY}")
INFINITIES = {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")
}
_SPELT_NUMBERS = INFINITIES | {"false": 0.0, "true": 1.0}
_ONE_DIGIT = str.maketrans("23456789", "11111111")


class NumberLayout(NamedTuple):
    sign: int
    digits: slice
    is_percent: bool


def usual_numbers(decimal: DecimalMark) -> str:
    """Matches the numbers that are plain once their currency and their groups' marks are gone."""
    digits = f"(?:{_DIGITS[decimal]})"
    return f"^-?(?:{_CURRENCY} *{digits}|{digits}(?: *{_CURRENCY})?)$"


def shapes_of(cells: Sequence[str]) -> list[str]:
    """The cells with 1 for any digit but 0. Many numbers share a shape, which is parsed once."""
    return _translated(cells, _ONE_DIGIT)


def _translated(cells: Sequence[str], table: dict[int, Any]) -> list[str]:
    """One call for all the cells is far quicker, unless some hold a line break."""
    lines = "\n".join(cells).translate(table).split("\n")
    return lines if len(lines) == len(cells) else [cell.translate(table) for cell in cells]


@lru_cache(maxsize=1 << 12)
def number_layout(shape: str, decimal: DecimalMark) -> NumberLayout | None:
    """How to read narrowed cells of a shape such as 1,111.0, $11, (1.10) or 11%."""
    if not (found := _NUMBER[decimal].fullmatch(shape)):
        return None
    sign = _SIGNS.get(found["before"] + (found["between"] or "") + (found["after"] or ""))
    return NumberLayout(sign, slice(*found.span("digits")), "%" in shape) if sign else None


def _parse_numbers(cells: Sequence[str], column: Column) -> list[float | None]:
    texts = list(map(narrowed, cells))
    for unit in column.units:
        texts = [text.removesuffix(unit).rstrip() for text in texts]
    layouts = [number_layout(shape, column.decimal) for shape in shapes_of(texts)]
    digits = [
        text[layout.digits] + "e-2" * layout.is_percent if layout else ""
        for text, layout in zip(texts, layouts, strict=True)
    ]
    plain = _translated(digits, _UNGROUPED[column.decimal])
    return [
        layout.sign * float(number) if layout else _spelt_number(narrowed(cell))
        for cell, layout, number in zip(cells, layouts, plain, strict=True)
    ]


def _spelt_number(text: str) -> float | None:
    """Excel's "$ -", and the booleans, infinities and durations that programs write."""
    if ACCOUNTANTS_ZERO.fullmatch(text):
        return 0.0
    return _SPELT_NUMBERS.get(text.lower(), duration_days(text))


# As JSON, Python or NumPy writes one.
_VECTOR = re.compile(r"\s*\[((?:[-+0-9.eE,\s]++|null|None|NaN|nan)*+)\]\s*")


def vector_items(cell: str) -> list[str] | None:
    if not (found := _VECTOR.fullmatch(cell)):
        return None
    return found[1].replace("null", "nan").replace("None", "nan").replace(",", " ").split()


# Dates

_MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {"sept": "9"} | {
    spelling: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3])
}
_PLAIN_DATE = re.compile(
    r"(?!0000)[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?Z?)?"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+")
_YEAR, _DAY = "(?P<y>[0-9]{4}|[0-9]{2})", "(?P<d>[0-9]{1,2})"
_CLEAR_DATES = (
    re.compile(
        rf"(?P<y>[0-9]{{4}}) ?[-/.年년] ?(?P<m>[0-9]{{1,2}}|[a-z]+) ?[-/.月월] ?{_DAY} ?[日号일]?"
    ),
    re.compile(rf"{_DAY}(?:st|nd|rd|th)?[-/. ]*(?P<m>[a-z]+)[-/., ]*{_YEAR}"),
    re.compile(rf"(?P<m>[a-z]+)[-/. ]+{_DAY}(?:st|nd|rd|th)?[-/., ]+{_YEAR}"),
)
# Version numbers such as 1.2.10 are not dates: with dots or dashes, a short year needs 01.02.10.
_THREE_NUMBERS = re.compile(
    r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}"
    r"|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}|[0-9]{2}[-.][0-9]{2}[-.][0-9]{2}"
)
# A whole number. Of Excel's numbers, which have five digits, only the day is read.
_DAY_NUMBER = re.compile(r"([0-9]{5})[.,][0-9]+|([-+]?[0-9]{1,19})(?:\.0)?")

# Dates written as 20240305. As numbers of days they would be 50,000 years from now.
COMPACT_DATES = (19_000_101, 21_000_000)
EXCEL_DAY_OF_1970 = 25_569
# Excel's numbers for 1982 to 2119. As days since 1970 they would start in 2052.
EXCEL_DAYS = (30_000, 80_000)
# Written out, a number is never days since 1970, so Excel's are known from 1927 on.
WRITTEN_EXCEL_DAYS = (10_000, 80_000)
# pandas' `to_json` writes a date as the time since 1970, in milliseconds unless told otherwise.
# By the least size of such a number: its ticks in a day. Seconds cannot be told from early 1970.
EPOCH_TICKS = {10**10: 86_400e3, 10**14: 86_400e6, 10**17: 86_400e9}


def plain_dates(cells: Sequence[str]) -> list[int] | None:
    """The cells' values, if all are dates in the form of 2024-03-05 10:00."""
    with suppress(ValueError):  # The 30th of February has that form too.
        if all(map(_PLAIN_DATE.fullmatch, cells)):
            return np.array([cell.rstrip("Z") for cell in cells], "M8[us]").view(np.int64).tolist()
    return None


def _date_of(cell: str, column: Column) -> int | None:
    day, time = split_time(cell)
    days = parse_day(day, column.date_order, column.first_year)
    if days is None and (found := _DAY_NUMBER.fullmatch(cell.strip())):
        days = numbered_date(float(found[1] or found[2]), WRITTEN_EXCEL_DAYS)
    return None if days is None else round(days * MICROSECONDS_A_DAY) + (time or 0)


@lru_cache(maxsize=1 << 14)
def parse_day(text: str, order: DateOrder | None, first_year: int) -> float | None:
    """The days since 1970 of a date that has no time.

    Without an order, 03/04/2024 and 31/01/2024 are both left unread, so that one column is never
    read in two ways. Only a date such as 05/05/2024 is the same in both.
    """
    text = _WEEKDAY.sub("", text)
    if _THREE_NUMBERS.fullmatch(text):
        parts = dict(zip(order or "dmy", re.split("[-/.]", text), strict=True))
        if not order and int(parts["d"]) != int(parts["m"]):
            return None
    elif found := next(filter(None, (form.fullmatch(text) for form in _CLEAR_DATES)), None):
        parts = found.groupdict()
    else:
        return None
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year = first_year + (year - first_year) % 100
    with suppress(ValueError):
        date = dt.date(year, int(MONTH_NUMBERS.get(parts["m"], parts["m"])), int(parts["d"]))
        return days_of(date) if len(parts["y"]) > 1 else None
    return None


def numbered_date(number: float, excel_days: tuple[int, int]) -> float | None:
    """The days since 1970 that a number stands for in a column of dates.

    >>> [numbered_date(n, EXCEL_DAYS) for n in (45_356.0, 20_240_305, 1_709_596_800_000, 12.5)]
    [19787.0, 19787.0, 19787.0, None]
    """
    if excel_days[0] <= number < excel_days[1]:
        return number - EXCEL_DAY_OF_1970
    if COMPACT_DATES[0] <= number < COMPACT_DATES[1]:
        return parse_day(re.sub("(....)(..)", r"\1-\2-", f"{number:.0f}"), None, 0)
    ticks = [ticks for least, ticks in EPOCH_TICKS.items() if least <= abs(number) < math.inf]
    days = number / max(ticks, default=min(EPOCH_TICKS.values()))
    # A smaller number counts if it is a midnight.
    return days if ticks or (days and days.is_integer()) else None


# Times of day

_TIME = re.compile(
    r"(?:^|t|,? +)([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))? ?([ap]m)? ?"
    r"(?P<zone>z|utc|gmt|([-+])([0-9]{2}):?([0-9]{2})?)?$"
)
_MAY_HAVE_TIME = re.compile("[:时点시]|[ap]m$")
# Other ways to write a time, and what each is rewritten to, in this order.
_OTHER_TIMES = {
    re.compile(r"([时点])([0-9]分)"): r"\g<1>0\2",
    re.compile(r"([0-9]{1,2})[时点]([0-9]{2})分([0-9]{2})秒$"): r"\1:\2:\3",
    re.compile(r"([0-9]{1,2})[时点]([0-9]{2})分$"): r"\1:\2",
    re.compile(r"([ 日])([0-9]{1,2})[时点시]$"): r"\1\2:00",
    re.compile(r"上午 ?([0-9:]+)$"): r"\1 am",
    re.compile(r"下午 ?([0-9:]+)$"): r"\1 pm",
    re.compile(r"日([0-9]{1,2}:)"): r"日 \1",
    re.compile(r"(^| )([0-9]{1,2}) ?([ap]m)$"): r"\1\2:00 \3",
    # C, Java and Twitter put the year last. A zone's name, such as CST, may mean several zones.
    re.compile(r" ([0-9:]{8}(?: [-+][0-9]{4})?)(?: [a-z]{3,4})? ([0-9]{4})$"): r" \2 \1",
    re.compile(r"([a-z]{3}/?[0-9]{2,4}):([0-9]{2}:[0-9]{2}:)"): r"\1 \2",  # servers' logs, and SAS
    re.compile(r"gmt([-+][0-9]{4})(?: \(.*\))?$"): r"\1",  # JavaScript
}


def split_time(cell: str) -> tuple[str, int | None]:
    """What stands before a cell's time of day, in lower case, and that time in UTC if it has one.

    >>> [split_time(cell) for cell in ("5 Mar 2024 01:00:01+01", "12:00:01 AM", "10:00-11:00")]
    [('5 mar 2024', 1000000), ('', 1000000), ('10:00-11:00', None)]
    """
    text = narrowed(cell).lower()
    found = None if "午" in text else _TIME.search(text)
    if not found and _MAY_HAVE_TIME.search(text):
        for pattern, usual in _OTHER_TIMES.items():
            text = pattern.sub(usual, text) if pattern.search(text) else text
        found = _TIME.search(text)
    if not found or (found["zone"] and not found.start()):  # Only a date's time has a zone.
        return text, None
    hour, minute, second, half, _, zone_sign, zone_hour, zone_minute = found.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "pm")
    ahead = int(zone_sign + zone_hour) * 60 + int(zone_sign + zone_minute)
    return text[: found.start()], round(
        ((hours * 60 + int(minute) - ahead) * 60 + float(second)) * 1e6
    )
