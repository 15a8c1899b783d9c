"""Reading dates and times in SQL, whether they are stored as such or as people write them.

This follows `data/numerals.py`. A stored date is first written out, so all take one route. While
a text is taken apart, a piece that makes no sense is NULL, and so then is the whole.
"""

import math
from string import ascii_lowercase

import numpy as np

from tallybayes.data.numerals import EXCEL_DAY_OF_1970, MONTH_NUMBERS, TO_ASCII
from tallybayes.data.schema import Column, DateOrder
from tallybayes.data.times import MICROSECONDS_A_DAY
from tallybayes.export.sql.characters import DIGITS, translated, trimmed, unless_marker
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.nodes import (
    Node,
    above,
    all_of,
    at_most,
    bracketed,
    call,
    case,
    cast,
    concatenated,
    divided,
    equal,
    first_not_null,
    integer,
    is_between,
    is_in,
    is_null,
    minus,
    negated,
    null,
    only_if,
    plus,
    replaced,
    string,
    substring,
    times,
    total,
)
from tallybayes.export.sql.selects import table_cell
from tallybayes.export.sql.steps import Steps

_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_ORDINALS = {"1st": "1", "2nd": "2", "3rd": "3", "th": ""}
_PLAIN_CHARACTERS = {old: new.lower() for old, new in TO_ASCII.items()}
_PLAIN_CHARACTERS |= {"年": "-", "月": "-", "日": " ", "号": "", "点": "时", "分": ":", "秒": ""}
_HALVES = {"上午": "am", "下午": "pm"}
_WITH_MINUTES = {" am": "am", " pm": "pm", "am": ":00am", "pm": ":00pm"}
_SEPARATORS = "-/., "
# By month, the days since 1 March. Years are counted from then, so that a leap day comes last.
_DAYS_SINCE_MARCH = np.array([306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275])
_MARCH_OF_YEAR_0_TO_1970 = 719_468
_TWO_DIGITS = "[0-9][0-9]"


class DateReader:
    """Writes the steps that read a column of dates, or of times of day."""

    def __init__(self, engine: Engine, steps: Steps) -> None:
        self._engine, self._define = engine, steps.define

    def read(self, column: Column) -> Node:
        """Days since 1970 in UTC, or since midnight; NULL if empty, and infinity if unreadable."""
        engine = self._engine
        text = self._cleaned(column)
        if column.type == "time":
            microseconds = self._time_of_day(text)
        else:
            date, time = self._split_at_time(text)
            days = self._days(date, column.date_order)
            whole_days = times(days, engine.number(MICROSECONDS_A_DAY))
            microseconds = total([whole_days, self._time_of_day(time)])
        read = divided(microseconds, engine.number(MICROSECONDS_A_DAY))
        unreadable = engine.number(math.inf)
        return self._define("x", case([(is_null(text), null())], first_not_null(read, unreadable)))

    def _cleaned(self, column: Column) -> Node:
        engine, markers = self._engine, column.missing_markers(placeholders=True)
        text = self._define("date", engine.date_as_text(table_cell(column.name)))
        text = self._define("date", trimmed(engine, unless_marker(engine, text, markers)))
        text = self._define("date", call("LOWER", translated(engine, text, _PLAIN_CHARACTERS)))
        return self._with_usual_clock(text)

    def _with_usual_clock(self, text: Node) -> Node:
        """14时5分, 下午2:30 and 2pm become 14:05, 2:30pm and 2:00pm."""
        matches = self._engine.matches
        padded = case([(matches(text, "*时[0-9]:*"), replaced(text, {"时": ":0"}))], text)
        text = self._define("date", call("RTRIM", replaced(padded, {"时": ":"}), string(" :")))
        rewrites = [
            (matches(text, f"*{word}*"), concatenated(replaced(text, {word: " "}), string(half)))
            for word, half in _HALVES.items()
        ]
        is_whole_hour = all_of([matches(text, "*[ap]m"), negated(matches(text, "*:*"))])
        rewrites.append((is_whole_hour, replaced(text, _WITH_MINUTES)))
        return self._define("date", call("LTRIM", case(rewrites, text)))

    def _split_at_time(self, text: Node) -> tuple[Node, Node]:
        """The time starts with the digits before the first colon. A date alone is at midnight."""
        colon = self._engine.position(text, string(":"))
        up_to_colon = substring(text, 1, minus(colon, integer(1)))
        before_hour = call("RTRIM", up_to_colon, string(DIGITS))
        head = self._define("head", only_if(above(colon, integer(0)), before_hour))
        is_apart = self._engine.matches(head, "*[t ]")
        date = case([(is_null(head), text), (is_apart, call("RTRIM", head, string("t ,")))])
        time = first_not_null(substring(text, plus(_length(head), integer(1))), string("00:00"))
        return self._define("date", date), self._define("time", time)

    # The date

    def _days(self, text: Node, order: DateOrder | None) -> Node:
        """Whole days since 1970."""
        matches = self._engine.matches
        has_weekday = is_in(substring(text, 1, 3), map(string, _WEEKDAYS))
        after_weekday = call("LTRIM", call("LTRIM", text, string(ascii_lowercase)), string("., "))
        is_compact = matches(text, "19" + _TWO_DIGITS * 3, "20" + _TWO_DIGITS * 3)
        dashed = substring(text, 1, 4)
        for start in (5, 7):
            dashed = concatenated(concatenated(dashed, string("-")), substring(text, start, 2))
        tidied = case([(is_compact, dashed), (has_weekday, after_weekday)], text)
        fields = self._three_fields(self._define("date", replaced(tidied, _ORDINALS)))
        written = self._days_of(*self._year_month_day(fields, order))
        is_serial = matches(text, "[1-7]" + _TWO_DIGITS * 2)
        serial = minus(cast(text, "DOUBLE"), integer(EXCEL_DAY_OF_1970))
        return self._define("days", case([(is_serial, serial)], written))

    def _three_fields(self, text: Node) -> list[Node]:
        """The two leading runs of digits or of letters, and what follows them."""
        fields = []
        for _ in range(2):
            is_number = self._engine.matches(text, "[0-9]*")
            run = case([(is_number, string(DIGITS))], string(ascii_lowercase))
            rest = self._define("rest", call("LTRIM", text, run))
            field = substring(text, 1, minus(_length(text), _length(rest)))
            fields.append(self._define("field", field))
            text = self._define("rest", call("LTRIM", rest, string(_SEPARATORS)))
        return [*fields, text]

    def _year_month_day(self, fields: list[Node], order: DateOrder | None) -> list[Node]:
        """A long year or a month's name shows the order. Otherwise it is the order of training."""
        first, second, _ = fields
        orders = [
            (self._engine.matches(first, _TWO_DIGITS * 2), "ymd"),
            (self._engine.matches(second, "[a-z]*"), "dmy"),
            (self._engine.matches(first, "[a-z]*"), "mdy"),
        ]
        if order is None:
            # Only a date such as 3/3/2024 is the same in both orders.
            unpadded = (call("LTRIM", field, string("0")) for field in (first, second))
            orders.append((equal(*unpadded), "dmy"))
        parts = []
        for part in "ymd":
            choices = [(fits, fields[its_order.index(part)]) for fits, its_order in orders]
            parts.append(self._define("field", case(choices, order and fields[order.index(part)])))
        return parts

    def _days_of(self, year_text: Node, month_text: Node, day_text: Node) -> Node:
        engine = self._engine
        # Two-digit years turn over at 1969, as in C and Python.
        digits = cast(year_text, "DOUBLE")
        year = case(
            [
                (engine.matches(year_text, _TWO_DIGITS * 2), digits),
                (engine.matches(year_text, "69", "[7-9][0-9]"), plus(digits, integer(1900))),
                (engine.matches(year_text, _TWO_DIGITS), plus(digits, integer(2000))),
            ]
        )
        names = list(map(string, MONTH_NUMBERS))
        named_month = engine.look_up(month_text, names, list(map(int, MONTH_NUMBERS.values())))
        month = self._define("month", first_not_null(self._small(month_text), named_month))
        month = self._define("month", only_if(is_between(month, 1, 12), month))
        day = self._define("day", self._small(day_text))

        is_before_march = case([(at_most(month, integer(2)), integer(1))], integer(0))
        years = self._define("years", minus(year, is_before_march))
        fourth, hundredth, four_hundredth = (
            call("FLOOR", divided(years, engine.number(period))) for period in (4, 100, 400)
        )
        leap_days = minus(plus(fourth, four_hundredth), hundredth)
        since_year_0 = total(
            [times(years, integer(365)), leap_days, engine.element(_DAYS_SINCE_MARCH, month), day]
        )
        days = self._define("days", minus(since_year_0, integer(_MARCH_OF_YEAR_0_TO_1970 + 1)))
        # A day that the month lacks, such as 30 February, lands in another month.
        return only_if(equal(engine.month(days), month), days)

    def _small(self, text: Node) -> Node:
        return only_if(self._engine.matches(text, "[0-9]", _TWO_DIGITS), cast(text, "INT"))

    # The time

    def _time_of_day(self, text: Node) -> Node:
        """Microseconds since midnight in UTC, from H:MM[:SS[.fff]][ am|pm][ zone]."""
        engine, matches = self._engine, self._engine.matches
        padded = case(
            [
                (matches(text, "[0-9]:[0-5][0-9]*"), concatenated(string("0"), text)),
                (matches(text, "[01][0-9]:[0-5][0-9]*", "2[0-3]:[0-5][0-9]*"), text),
            ]
        )
        time = self._define("time", padded)
        second, suffix = self._seconds_and_suffix(self._define("rest", substring(time, 6)))

        hour, half = cast(substring(time, 1, 2), "INT"), substring(suffix, 1, 2)
        in_half = case([(above(hour, integer(11)), minus(hour, integer(12)))], hour)
        halves = [(string("am"), in_half), (string("pm"), plus(in_half, integer(12)))]
        hour = case(halves, hour, of=half)
        has_half = is_in(half, [string("am"), string("pm")])
        zone = self._define("zone", case([(has_half, substring(suffix, 3))], suffix))

        minutes = plus(times(hour, integer(60)), cast(substring(time, 4, 2), "INT"))
        minutes = bracketed(minus(minutes, self._zone_minutes(zone)))
        seconds = total([times(minutes, integer(60)), second])
        return self._define("time", call("ROUND", times(seconds, engine.number(1e6))))

    def _seconds_and_suffix(self, text: Node) -> tuple[Node, Node]:
        """From what follows the minutes. The suffix loses its spaces."""
        matches = self._engine.matches
        has_seconds = matches(text, ":[0-5][0-9]*")
        after_seconds = call("LTRIM", substring(text, 2), string(DIGITS + "."))
        rest = self._define("rest", case([(has_seconds, after_seconds)], text))
        length = minus(minus(_length(text), _length(rest)), integer(1))
        seconds = case([(has_seconds, substring(text, 2, length))], string("00"))
        digits = self._define("field", seconds)
        is_valid = all_of([matches(digits, "??", "??.?*"), negated(matches(digits, "*.*.*"))])
        suffix = self._define("suffix", replaced(rest, {" ": ""}))
        return only_if(is_valid, cast(digits, "DOUBLE")), suffix

    def _zone_minutes(self, zone: Node) -> Node:
        """How far a zone such as +05:30 is ahead of UTC."""
        is_utc = is_in(zone, map(string, ("", "z", "utc", "gmt")))
        offsets = ("[+-]" + _TWO_DIGITS + rest for rest in ("", _TWO_DIGITS, ":" + _TWO_DIGITS))
        hours = cast(substring(zone, 1, 3), "INT")
        signed_zero = concatenated(substring(zone, 1, 1), string("0"))
        minutes = cast(concatenated(signed_zero, substring(replaced(zone, {":": ""}), 4)), "INT")
        offset = plus(times(hours, integer(60)), minutes)
        return case([(is_utc, integer(0)), (self._engine.matches(zone, *offsets), offset)])


def _length(text: Node) -> Node:
    return call("LENGTH", text)
