"""Numbers, dates and times as people write them. Any other cell comes back as null."""

import polars as pl

from tallybayes.data.schema import DateOrder, DecimalMark
from tallybayes.data.times import MICROSECONDS_A_DAY, duration_days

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
    r"^(?<y>[0-9]{4}) ?[-/.年] ?(?<m>[0-9]{1,2}|[a-z]+) ?[-/.月] ?(?<d>[0-9]{1,2}) ?[日号]?$",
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
    (r"上午 ?([0-9:]+)$", "${1} am"),
    (r"下午 ?([0-9:]+)$", "${1} pm"),
    (r"日([0-9]{1,2}:)", "日 ${1}"),
    (r"(^| )([0-9]{1,2}) ?([ap]m)$", "${1}${2}:00 ${3}"),
)
_ZONE = r"(?:z|utc|gmt|(?<sign>[+-])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)"
# The time that follows a date.
_TIME = rf"(?:t|,? +){_CLOCK} ?{_ZONE}?$"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+"
MOST_DIGITS = 15  # that a float holds exactly
EXCEL_DAY_OF_1970 = 25_569


def plain_numbers(cells: pl.Expr, decimal: DecimalMark) -> pl.Expr:
    """The quick parser: digits, a sign, a decimal mark and an exponent, and nothing else."""
    if decimal == ",":
        cells = cells.str.replace(".", "x", literal=True).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def is_code(cells: pl.Expr) -> pl.Expr:
    """Whether digits would lose something as a number: leading zeros, or precision."""
    length = cells.str.len_bytes()
    return (cells.str.starts_with("0") & (length > 1)) | (length > MOST_DIGITS)


def is_dotted_code(cells: pl.Expr) -> pl.Expr:
    """Whether digits with a point have a leading zero, as the diagnosis code 007.1 does."""
    return cells.str.contains(r"^0[0-9]+\.[0-9]+$")


def parse_numbers(cells: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Read 1,234.5, $12, (3.50), 12% and the like. The result is Int64 if no cell has decimals."""
    group, point = ("[, ']", r"\.") if decimal == "." else ("[. ']", ",")
    # Groups of two before the last one are the Indian style.
    grouped = (
        f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+{group}[0-9]{{3}}"
    )
    number = f"(?:(?:{grouped}|[0-9]+)(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    text = _narrowed(cells)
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


def parse_dates(cells: pl.Series, order: DateOrder | None) -> pl.Series:
    """Read dates, as Datetime if any has a time of day. A time with a zone becomes UTC.

    Without an order, 03/04/2024 and 31/01/2024 are both left unread, so that one column is never
    read in two ways.
    """
    text = _with_usual_clock(cells)
    timed = text.str.contains(":", literal=True).any()
    day = text.str.replace(_TIME, "") if timed else text
    dates = _days(day.str.replace(_WEEKDAY, ""), order)
    if not timed:
        return dates
    fields = text.str.extract_groups(_TIME).struct.unnest()
    since_midnight = fields.select(_microseconds(_clock_seconds() - _zone_seconds())).to_series()
    return (dates.cast(pl.Int64) * MICROSECONDS_A_DAY + since_midnight).cast(pl.Datetime("us"))


def parse_day_numbers(cells: pl.Series) -> pl.Series:
    """Read what is a date only in a column of dates: Excel's 45356, and 20240305."""
    text = cells.str.strip_chars()
    serial = text.str.extract(r"^([1-7][0-9]{4})(?:[.,][0-9]+)?$").cast(pl.Int32)
    compact = text.str.extract(r"^((?:19|20)[0-9]{6})$").str.to_date("%Y%m%d", strict=False)
    return (serial - EXCEL_DAY_OF_1970).cast(pl.Date).fill_null(compact)


def _narrowed(cells: pl.Series) -> pl.Series:
    """The cells in ASCII digits and signs, without spaces at their ends."""
    if cells.str.contains(r"[^\x00-\x7f]").any():
        cells = cells.str.replace_many(TO_ASCII)
    return cells.str.strip_chars()


def _with_usual_clock(cells: pl.Series) -> pl.Series:
    """The cells in lower case, with any time of day written as `_CLOCK` expects."""
    text = _narrowed(cells).str.to_lowercase()
    if text.str.contains("[分午]|日[0-9]|[ap]m$").any():
        for pattern, replacement in _OTHER_CLOCKS:
            text = text.str.replace(pattern, replacement)
    return text


def _days(text: pl.Series, order: DateOrder | None) -> pl.Series:
    """Read dates that have no time or weekday."""
    dates = pl.repeat(None, len(text), dtype=pl.Date, eager=True)
    for pattern in _CLEAR_DATES:
        if text.str.contains(pattern).any():
            dates = dates.fill_null(_assembled(text.str.extract_groups(pattern)))
    unclear = text.str.contains(_THREE_NUMBERS)
    if unclear.any():
        pattern = "[-/.]".join(f"(?<{part}>[0-9]+)" for part in order or "dmy")
        fields = text.str.extract_groups(pattern)
        if order is None:  # Only a date such as 05/05/2024 is the same in both orders.
            unclear &= fields.struct["d"].str.zfill(2) == fields.struct["m"].str.zfill(2)
        dates = dates.fill_null(pl.select(pl.when(unclear).then(_assembled(fields))).to_series())
    return dates


def _assembled(fields: pl.Series) -> pl.Series:
    """Dates from structs with the strings y, m and d."""
    year = pl.col("y")
    # Two-digit years turn over at 1969, as in C and Python.
    century = pl.when(year >= "69").then(pl.lit("19")).otherwise(pl.lit("20"))
    year = pl.when(year.str.len_bytes() == 2).then(century + year).otherwise(year)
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
