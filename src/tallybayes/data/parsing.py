"""Numbers, dates and times as people write them, parsed with polars."""

import math
import os
from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec.structs import replace

from tallybayes.data.schema import (
    DAY_MONTH_ORDERS,
    DECIMAL_MARKS,
    Column,
    ColumnType,
    DateOrder,
    DecimalMark,
    unreadable_cell,
    wrong_cell,
)
from tallybayes.data.values import (
    MICROSECONDS_A_DAY,
    VECTOR_ITEM,
    WRITTEN_EXCEL_DAYS,
    WRITTEN_VECTOR,
    array_days,
    duration_days,
    numbered_dates,
)
from tallybayes.errors import Message, TallyError

# The processes in which this library has used polars. A forked child inherits its parent's.
_process_ids: set[int] = set()


def refuse_forked_polars() -> None:
    """Call before using polars for a user who may not know of it. After a fork it waits forever."""
    _process_ids.add(os.getpid())
    if len(_process_ids) > 1:
        raise TallyError(
            "forked-polars",
            "files, and numbers or dates written as strings, are read with polars, which cannot "
            'work after a fork.\nStart processes with multiprocessing.get_context("spawn").',
        )


def as_strings(cells: Sequence[str]) -> pl.Series:
    """Python's strings, with any half of a surrogate pair escaped, since polars cannot hold one."""
    refuse_forked_polars()
    escaped = [cell.encode(errors="backslashreplace").decode() for cell in cells]
    return pl.Series(escaped, dtype=pl.String)


# A column's cells, by its rule


def without_empty(cells: pl.Series, column: Column) -> pl.Series:
    """The cells, with null for those that are missing by the column's rule."""
    if cells.dtype == pl.List:
        return pl.select(pl.when(cells.list.len() > 0).then(cells)).to_series()
    if cells.dtype != pl.String:
        return cells
    if column.type in ("category", "text"):  # The user may have said that "" is a value.
        cells, markers = cells.fill_null(""), column.missing_markers()
    else:
        markers = column.missing_markers(placeholders=True) + ["[]"] * (column.type == "vector")
    is_marker = cells.str.strip_chars().is_in(markers)
    return cells.set(is_marker.fill_null(False), None) if is_marker.any() else cells


def read_cells(cells: pl.Series, column: Column) -> pl.Series:
    """Type strings by a column's rule. Missing cells become null.

    Numbers and dates are read as in training, unless they only make sense written another way.
    """
    name, cells = cells.name, without_empty(cells.alias("").cast(pl.String), column)
    if column.type in ("category", "text"):
        return cells.alias(name)
    for rule in (column, *_other_styles(column)):
        values = parse(cells, rule)
        if not has_unread(cells, values):
            if rule.date_order == column.date_order or not _reads_both_ways(cells):
                return values.alias(name)
            break
    cell = cells[first_unread(cells, parse(cells, column))]
    raise unreadable_cell(complaint(cell, column))


def parse(cells: pl.Series, column: Column) -> pl.Series:
    """The values that the cells spell, and null where they spell none."""
    if column.type == "number":
        return _parse_number_column(cells, column)
    if column.type == "time":
        return parse_times(cells)
    if column.type == "vector":
        return as_vectors(cells, column)
    if cells.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}$").all():
        return cells.str.to_date("%Y-%m-%d", strict=False)
    distinct = cells.drop_nulls().unique()
    dates = parse_dates(distinct, column.date_order, column.first_year)
    if dates.has_nulls():
        dates = pl.select(pl.coalesce(dates, _parse_numbered_dates(distinct))).to_series()
    return cells.replace_strict(distinct, dates, default=None)


def _parse_number_column(cells: pl.Series, column: Column) -> pl.Series:
    """Each parser is slower than the last, so it is tried only if cells are still unread."""
    if column.units:
        units = "|".join(map(pl.escape_regex, column.units))
        cells = narrowed(cells).str.replace(f"([0-9.]) *(?:{units})$", "${1}")
    values = pl.select(plain_numbers(pl.lit(cells), column.decimal).fill_nan(None)).to_series()
    if has_unread(cells, values):
        values = parse_numbers(cells, column.decimal)
    if has_unread(cells, values):
        values = values.cast(pl.Float64).fill_null(stored_numbers(cells))
    return values


def as_vectors(cells: pl.Series, column: Column) -> pl.Series:
    """Lists of numbers, or their text, as arrays of floats; null for one of another length."""
    if cells.dtype == pl.String:
        written = cells.str.extract(f"^{WRITTEN_VECTOR}$", 0)
        cells = written.str.extract_all(VECTOR_ITEM).cast(pl.List(pl.Float64), strict=False)
    dtype = pl.Array(pl.Float64, column.length)
    if not (isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric()):
        return pl.repeat(None, len(cells), dtype=dtype, eager=True)
    if cells.dtype == pl.Array(cells.dtype.inner, column.length):
        return cells.cast(dtype)
    lists = cells.cast(pl.List(pl.Float64))
    return pl.select(pl.when(lists.list.len() == column.length).then(lists)).to_series().cast(dtype)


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
        return f'--decimal "{styles[0].decimal}"' if styles else None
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


# Cells that came parsed, in a frame or a typed file


def is_plain(dtype: pl.DataType) -> bool:
    """Whether NumPy has the same type of number."""
    return dtype.is_float() or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128))


def type_of_dtype(dtype: pl.DataType) -> ColumnType | None:
    """The type that a dtype gives a column; None if its cells must be looked at."""
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    if dtype.is_temporal():
        return "time" if dtype == pl.Time else "date"
    return "category" if dtype in (pl.Boolean, pl.Categorical, pl.Enum) else None


def standard(values: pl.Series) -> pl.Series:
    """Values that came parsed, as Int64, Float64 without NaN, Date, Datetime in UTC, or Time.

    A duration becomes days.
    """
    dtype = values.dtype
    if dtype == pl.Datetime:
        return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.cast_time_unit("us")
    if dtype == pl.Duration:
        return pl.Series(array_days(values.to_numpy()), nan_to_null=True)
    if dtype == pl.Boolean or (is_plain(dtype) and dtype.is_integer() and dtype != pl.UInt64):
        return values.cast(pl.Int64)
    if not dtype.is_numeric():
        return values
    floats = values.cast(pl.Float64)
    return floats.fill_nan(None) if math.isnan(floats.sum()) else floats


def as_array(series: pl.Series) -> np.ndarray:
    """The cells in NumPy, where a time of day is the duration since midnight."""
    if series.dtype == pl.Time:
        series = series.cast(pl.Duration("us"))
    elif series.dtype.is_numeric() and not is_plain(series.dtype):
        series = series.cast(pl.Float64)
    return series.to_numpy()


def series_numbers(series: pl.Series, column: Column) -> np.ndarray:
    """Numbers, dates, times or durations, parsed or as strings, as floats."""
    array = as_array(read_cells(series, column) if series.dtype == pl.String else series)
    return array_days(array) if array.dtype.kind in "mM" else array.astype(np.float64, copy=False)


# The written forms. A parser gives null for any other cell.

# Full-width forms, the minus sign, the curly apostrophe and unusual spaces.
TO_ASCII = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)} | {
    "\u2212": "-",
    "\u2019": "'",
    **dict.fromkeys("\u00a0\u2009\u202f\u3000", " "),
}
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|元|RMB|CNY|USD|EUR|GBP)"

_MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {"sept": "9"} | {
    spelling: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3])
}
_YEAR, _DAY, _NAME = "(?<y>[0-9]{4}|[0-9]{2})", "(?<d>[0-9]{1,2})(?:st|nd|rd|th)?", "(?<m>[a-z]+)"
_CLEAR_DATES = (
    r"^(?<y>[0-9]{4}) ?[-/.年년] ?(?<m>[0-9]{1,2}|[a-z]+) ?[-/.月월] ?(?<d>[0-9]{1,2}) ?[日号일]?$",
    rf"^{_DAY}[-/. ]*{_NAME}[-/., ]*{_YEAR}$",
    rf"^{_NAME}[-/. ]+{_DAY}[-/., ]+{_YEAR}$",
)
# Version numbers such as 1.2.10 are not dates: with dots or dashes, a short year needs 01.02.10.
_THREE_NUMBERS = (
    r"^(?:[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}"
    r"|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}|[0-9]{2}[-.][0-9]{2}[-.][0-9]{2})$"
)
_CLOCK = (
    r"(?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))? ?(?<half>[ap]m)?"
)
# Other ways to write a time, and what each is rewritten to, in this order.
_OTHER_CLOCKS = (
    (r"([时点])([0-9]分)", "${1}0${2}"),
    (r"([0-9]{1,2})[时点]([0-9]{2})分([0-9]{2})秒$", "${1}:${2}:${3}"),
    (r"([0-9]{1,2})[时点]([0-9]{2})分$", "${1}:${2}"),
    (r"([ 日])([0-9]{1,2})[时点시]$", "${1}${2}:00"),
    (r"上午 ?([0-9:]+)$", "${1} am"),
    (r"下午 ?([0-9:]+)$", "${1} pm"),
    (r"日([0-9]{1,2}:)", "日 ${1}"),
    (r"(^| )([0-9]{1,2}) ?([ap]m)$", "${1}${2}:00 ${3}"),
    # C, Java and Twitter put the year last. A zone's name, such as CST, may mean several zones.
    (r"^(.*) ([0-9:]{8}(?: [-+][0-9]{4})?)(?: [a-z]{3,4})? ([0-9]{4})$", "${1} ${3} ${2}"),
    (r"([a-z]{3}/?[0-9]{2,4}):([0-9]{2}:[0-9]{2}:)", "${1} ${2}"),  # web servers' logs, and SAS
    (r"gmt([-+][0-9]{4})(?: \(.*\))?$", "${1}"),  # JavaScript
)
_ZONE = r"(?:z|utc|gmt|(?<sign>[+-])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)"
# The time that follows a date.
_TIME = rf"(?:t|,? +){_CLOCK} ?{_ZONE}?$"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+"
MOST_DIGITS = 15  # that a float holds exactly
# Digits that would lose something as a number: leading zeros, or precision.
CODE = rf"^\s*(?:0[0-9]+|[-+]?[0-9]{{{MOST_DIGITS + 1},}})\s*$"
# A leading zero before a point, as in the diagnosis code 007.1.
DOTTED_CODE = r"^\s*0[0-9]+\.[0-9]+\s*$"


def plain_numbers(cells: pl.Expr, decimal: DecimalMark) -> pl.Expr:
    """The quick parser: digits, a sign, a decimal mark and an exponent, and nothing else."""
    if decimal == ",":
        cells = cells.str.replace(".", "x", literal=True).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def parse_numbers(cells: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Read 1,234.5, $12, (3.50), 12% and the like. The result is Int64 if no cell has decimals."""
    group, point = ("[, ']", r"\.") if decimal == "." else ("[. ']", ",")
    # Groups of two before the last one are the Indian style.
    grouped = (
        f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+{group}[0-9]{{3}}"
    )
    number = f"(?:(?:{grouped}|[0-9]+)(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    text = narrowed(cells)
    if text.str.contains(r"[^-+0-9.,]|-$").any():
        text = (
            text.str.replace(f"^(?:{_CURRENCY} *-|- *{_CURRENCY})$", "0")  # "$ -" is zero.
            .str.replace(rf"^([-+(]?) *{_CURRENCY} *| *{_CURRENCY}$", "${1}")
            .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")  # (3) and 3- are negative.
            .str.replace(r" *%$", "e-2")
        )
    valid = text.str.contains(f"^[+-]?(?:{number}|(?i:inf|infinity))$")
    marks = {" ": "", "'": ""} | ({",": ""} if decimal == "." else {".": "", ",": "."})
    digits = pl.select(pl.when(valid).then(text.str.replace_many(marks))).to_series()
    whole = digits.cast(pl.Int64, strict=False)
    if whole.null_count() == digits.null_count():
        return whole
    return digits.cast(pl.Float64, strict=False)


def stored_numbers(cells: pl.Series) -> pl.Series:
    """Read the booleans and durations that a program wrote out, as 0 or 1 and as days."""
    text = cells.str.strip_chars()
    booleans = text.str.to_lowercase().replace_strict({"false": 0.0, "true": 1.0}, default=None)
    durations = text.filter(text.str.contains("day|^-?P")).unique()
    days = pl.Series(map(duration_days, durations), dtype=pl.Float64)
    return booleans.fill_null(text.replace_strict(durations, days, default=None).cast(pl.Float64))


def parse_times(cells: pl.Series) -> pl.Series:
    """Read times of day that have no date, such as 14:30, 14:30:15.5 and 2:30 pm."""
    fields = _with_usual_clock(cells).str.extract_groups(f"^{_CLOCK}$").struct.unnest()
    microseconds = _microseconds(pl.when(pl.col("hour").is_not_null()).then(_clock_seconds()))
    return fields.select((microseconds * 1000).cast(pl.Time)).to_series()


def parse_dates(cells: pl.Series, order: DateOrder | None, first_year: int = 1969) -> pl.Series:
    """Read dates, as Datetime if any has a time of day. A time with a zone becomes UTC.

    Without an order, 03/04/2024 and 31/01/2024 are both left unread, so that one column is never
    read in two ways.
    """
    text = _with_usual_clock(cells)
    timed = text.str.contains(":", literal=True).any()
    day = text.str.replace(_TIME, "") if timed else text
    dates = _days(day.str.replace(_WEEKDAY, ""), order, first_year)
    if not timed:
        return dates
    fields = text.str.extract_groups(_TIME).struct.unnest()
    since_midnight = fields.select(_microseconds(_clock_seconds() - _zone_seconds())).to_series()
    return (dates.cast(pl.Int64) * MICROSECONDS_A_DAY + since_midnight).cast(pl.Datetime("us"))


def _parse_numbered_dates(cells: pl.Series) -> pl.Series:
    """Read what is a date only in a column of dates: Excel's 45356, 20240305, and epoch times."""
    # Of Excel's numbers only the day is read.
    text = cells.str.strip_chars().str.replace(r"^([0-9]{5})[.,][0-9]+$|\.0$", "${1}")
    numbers = text.cast(pl.Int64, strict=False).cast(pl.Float64).to_numpy()
    days = pl.Series(numbered_dates(numbers, WRITTEN_EXCEL_DAYS), nan_to_null=True)
    moments = (days * MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))
    return moments if (days % 1 != 0).any() else moments.dt.date()


def narrowed(cells: pl.Series) -> pl.Series:
    """The cells in ASCII digits and signs, without spaces at their ends."""
    if cells.str.contains(r"[^\x00-\x7f]").any():
        cells = cells.str.replace_many(TO_ASCII)
    return cells.str.strip_chars()


def _with_usual_clock(cells: pl.Series) -> pl.Series:
    """The cells in lower case, with any time of day written as `_CLOCK` expects."""
    text = narrowed(cells).str.to_lowercase()
    if text.str.contains("[分午时点시]|日[0-9]|[ap]m$|[a-z]{3}.*:").any():
        for pattern, replacement in _OTHER_CLOCKS:
            text = text.str.replace(pattern, replacement)
    return text


def _days(text: pl.Series, order: DateOrder | None, first_year: int) -> pl.Series:
    """Read dates that have no time or weekday."""
    dates = pl.repeat(None, len(text), dtype=pl.Date, eager=True)
    for pattern in _CLEAR_DATES:
        if text.str.contains(pattern).any():
            dates = dates.fill_null(_assembled(text.str.extract_groups(pattern), first_year))
    unclear = text.str.contains(_THREE_NUMBERS)
    if unclear.any():
        pattern = "[-/.]".join(f"(?<{part}>[0-9]+)" for part in order or "dmy")
        fields = text.str.extract_groups(pattern)
        if order is None:  # Only a date such as 05/05/2024 is the same in both orders.
            unclear &= fields.struct["d"].str.zfill(2) == fields.struct["m"].str.zfill(2)
        read = pl.when(unclear).then(_assembled(fields, first_year))
        dates = dates.fill_null(pl.select(read).to_series())
    return dates


def _assembled(fields: pl.Series, first_year: int) -> pl.Series:
    """Dates from structs with the strings y, m and d."""
    year = pl.col("y")
    in_full = first_year + (year.cast(pl.Int32, strict=False) - first_year) % 100
    year = pl.when(year.str.len_bytes() == 2).then(in_full.cast(pl.String)).otherwise(year)
    iso = pl.concat_str(year, pl.col("m").replace(MONTH_NUMBERS), "d", separator="-")
    date = pl.when(year.str.len_bytes() == 4).then(iso.str.to_date("%Y-%m-%d", strict=False))
    return fields.struct.unnest().select(date).to_series()


def _field(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64).fill_null(0)


def _clock_seconds() -> pl.Expr:
    """Seconds since midnight, from the fields of `_CLOCK`. 12 am is midnight."""
    hour_of_half = _field("hour") % 12 + 12 * (pl.col("half") == "pm")
    hour = pl.when(pl.col("half").is_null()).then(_field("hour")).otherwise(hour_of_half)
    return (hour * 60 + _field("minute")) * 60 + _field("second")


def _zone_seconds() -> pl.Expr:
    """Seconds ahead of UTC, from the fields of `_ZONE`."""
    seconds = (_field("zone_hour") * 60 + _field("zone_minute")) * 60
    return pl.when(pl.col("sign") == "-").then(-seconds).otherwise(seconds)


def _microseconds(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1e6).round().cast(pl.Int64)
