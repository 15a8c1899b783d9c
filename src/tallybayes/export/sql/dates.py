"""Reading dates and times in SQL, whether they are stored as such or as people write them.

This follows `data/parsing.py`. A stored date is first written out, so all take one route. While
a text is taken apart, a piece that makes no sense is NULL, and so then is the whole.
"""

import math
from string import ascii_lowercase, digits

import numpy as np

from tallybayes.data.parsing import EPOCH_TICKS, EXCEL_DAY_OF_1970, MONTH_NUMBERS, TO_ASCII
from tallybayes.data.schema import Column, DateOrder
from tallybayes.data.values import MICROSECONDS_A_DAY
from tallybayes.export.cells import read_calendar
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.numbers import plain_number, unless_marked
from tallybayes.export.sql.syntax import Sql, call, case, cast, coalesce, joined, table_cell

_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_ORDINALS = {"1st": "1", "2nd": "2", "3rd": "3", "th": ""}
_PLAIN_CHARACTERS = {old: new.lower() for old, new in TO_ASCII.items()}
_PLAIN_CHARACTERS |= {"年": "-", "月": "-", "日": " ", "号": "", "点": "时", "分": ":", "秒": ""}
_PLAIN_CHARACTERS |= {"년": "-", "월": "-", "일": " ", "시": "时"}
_HALVES = {"上午": "am", "下午": "pm"}
_WITH_MINUTES = {" am": "am", " pm": "pm", "am": ":00am", "pm": ":00pm"}
_SEPARATORS = "-/., "
# By month, the days since 1 March. Years are counted from then, so that a leap day comes last.
_DAYS_SINCE_MARCH = np.array([306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275])
_MARCH_OF_YEAR_0_TO_1970 = 719_468
_TWO_DIGITS = "[0-9][0-9]"


class DateReader:
    """Writes the steps that read a column of dates, or of times of day."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._define, self._matches = engine, engine.define, engine.matches

    def read(self, column: Column) -> Sql:
        """Days since 1970 in UTC, or since midnight; NULL if empty, and infinity if unreadable."""
        text, day = self._cleaned(column), float(MICROSECONDS_A_DAY)
        if column.type == "time":
            microseconds = self._time_of_day(text)
        else:
            date, time = self._split_at_time(self._with_time_last(text))
            written = self._days(date, column) * day + self._time_of_day(time)
            microseconds = coalesce(written, self._since_epoch(text))
        read = coalesce(microseconds / day, self._engine.number(math.inf))
        return self._define("x", unless_marked(read, column).only_if(~text.is_null()))

    def _cleaned(self, column: Column) -> Sql:
        engine, markers = self._engine, column.missing_markers(placeholders=True)
        text = self._define("date", engine.date_as_text(table_cell(column.name)))
        text = self._define("date", engine.trimmed(text, markers))
        text = self._define("date", call("LOWER", engine.translated(text, _PLAIN_CHARACTERS)))
        return self._with_usual_clock(text)

    def _with_usual_clock(self, text: Sql) -> Sql:
        """14时5分, 下午2:30 and 2pm become 14:05, 2:30pm and 2:00pm."""
        matches = self._matches
        one_digit = matches(text, "*时[0-9]:*"), text.replaced({"时": ":0"})
        padded = case([one_digit, (matches(text, "*时"), text.replaced({"时": ":00"}))], text)
        text = self._define("date", call("RTRIM", padded.replaced({"时": ":"}), " :"))
        rewrites = [
            (matches(text, f"*{word}*"), joined([text.replaced({word: " "}), half]))
            for word, half in _HALVES.items()
        ]
        is_whole_hour = matches(text, "*[ap]m") & ~matches(text, "*:*")
        rewrites.append((is_whole_hour, text.replaced(_WITH_MINUTES)))
        return self._define("date", call("LTRIM", case(rewrites, text)))

    def _with_time_last(self, text: Sql) -> Sql:
        """From Apr 18 12:48:00 +0000 2021, from 18/Apr/2021:12:48:00, and from GMT+0800 (CST)."""
        colon, bracket = (self._engine.position(text, mark) for mark in ":(")
        year, clock = text.part(text.length() - 3), text.part(colon - 2, text.length() - colon - 2)
        rewrites: dict[str, list[Sql | str]] = {
            "* ??:??:??* [12][0-9][0-9][0-9]": [text.part(1, colon - 3), year, " ", clock],
            "*[a-z]*[0-9]:??:??:??*": [text.part(1, colon - 1), " ", text.part(colon + 1)],
            "* gmt[+-]???? (*)": [text.part(1, bracket - 2)],
        }
        branches = [(self._matches(text, own), joined(rewrites[own])) for own in rewrites]
        return self._define("date", case(branches, text).replaced({"gmt+": "+", "gmt-": "-"}))

    def _since_epoch(self, text: Sql) -> Sql:
        """Microseconds from a count of milliseconds, microseconds or nanoseconds, told by size."""
        ticks = self._define("ticks", plain_number(self._engine, text))
        size, days = call("ABS", ticks), ticks / EPOCH_TICKS[min(EPOCH_TICKS)]
        by_size = [(size >= least, a_day) for least, a_day in sorted(EPOCH_TICKS.items())[::-1]]
        is_midnight = (size > 0) & days.equals(call("FLOOR", days))
        a_day = case([(size >= 2.0**63, None), *by_size, (is_midnight, by_size[-1][1])])
        return ticks * (float(MICROSECONDS_A_DAY) / a_day)

    def _split_at_time(self, text: Sql) -> tuple[Sql, Sql]:
        """The time starts with the digits before the first colon. A date alone is at midnight."""
        colon = self._engine.position(text, ":")
        before_hour = call("RTRIM", text.part(1, colon - 1), digits)
        head = self._define("head", before_hour.only_if(colon > 0))
        is_apart = self._matches(head, "*[t ]")
        date = case([(head.is_null(), text), (is_apart, call("RTRIM", head, "t ,"))])
        time = coalesce(text.part(head.length() + 1), "00:00")
        return self._define("date", date), self._define("time", time)

    # The date

    def _days(self, text: Sql, column: Column) -> Sql:
        """Whole days since 1970."""
        has_weekday = text.part(1, 3).is_in(_WEEKDAYS)
        after_weekday = call("LTRIM", call("LTRIM", text, ascii_lowercase), "., ")
        is_compact = self._matches(text, "19" + _TWO_DIGITS * 3, "20" + _TWO_DIGITS * 3)
        dashed = joined([text.part(1, 4), "-", text.part(5, 2), "-", text.part(7, 2)])
        tidied = case([(is_compact, dashed), (has_weekday, after_weekday)], text)
        fields = self._three_fields(self._define("date", tidied.replaced(_ORDINALS)))
        year, month, day = self._year_month_day(fields, column.date_order)
        written = self._days_of(self._year(year, column.first_year), month, day)
        is_serial = self._matches(text, "[1-7]" + _TWO_DIGITS * 2)
        serial = cast(text, "DOUBLE") - EXCEL_DAY_OF_1970
        return self._define("days", case([(is_serial, serial)], written))

    def _three_fields(self, text: Sql) -> list[Sql]:
        """The two leading runs of digits or of letters, and what follows them."""
        fields = []
        for _ in range(2):
            run = case([(self._matches(text, "[0-9]*"), digits)], ascii_lowercase)
            rest = self._define("rest", call("LTRIM", text, run))
            fields.append(self._define("field", text.part(1, text.length() - rest.length())))
            text = self._define("rest", call("LTRIM", rest, _SEPARATORS))
        return [*fields, text]

    def _year_month_day(self, fields: list[Sql], order: DateOrder | None) -> list[Sql]:
        """A long year or a month's name shows the order. Otherwise it is the order of training."""
        first, second, _ = fields
        orders = [
            (self._matches(first, _TWO_DIGITS * 2), "ymd"),
            (self._matches(second, "[a-z]*"), "dmy"),
            (self._matches(first, "[a-z]*"), "mdy"),
        ]
        if order is None:
            # Only a date such as 3/3/2024 is the same in both orders.
            orders.append((call("LTRIM", first, "0").equals(call("LTRIM", second, "0")), "dmy"))
        parts = []
        for part in "ymd":
            choices = [(fits, fields[its_order.index(part)]) for fits, its_order in orders]
            parts.append(self._define("field", case(choices, order and fields[order.index(part)])))
        return parts

    def _year(self, text: Sql, first_year: int) -> Sql:
        """Two digits stand for one of the hundred years that start with `first_year`."""
        number, (century, turn) = cast(text, "DOUBLE"), divmod(first_year, 100)
        widened = number + 100 * century + case([(number < turn, 100)], 0)
        is_long, is_short = (self._matches(text, _TWO_DIGITS * pairs) for pairs in (2, 1))
        return case([(is_long, number), (is_short, widened)])

    def _days_of(self, year: Sql, month_text: Sql, day_text: Sql) -> Sql:
        engine = self._engine
        names = [(name, int(number)) for name, number in MONTH_NUMBERS.items()]
        month = coalesce(self._small(month_text), engine.look_up(month_text, names))
        month = self._define("month", month)
        month = self._define("month", month.only_if((month >= 1) & (month <= 12)))
        day = self._define("day", self._small(day_text))

        years = self._define("years", year - case([(month <= 2, 1)], 0))
        fourth, hundredth, four_hundredth = (call("FLOOR", years / n) for n in (4.0, 100.0, 400.0))
        leap_days = fourth - hundredth + four_hundredth
        since_year_0 = years * 365 + leap_days + engine.element(_DAYS_SINCE_MARCH, month) + day - 1
        days = self._define("days", since_year_0 - _MARCH_OF_YEAR_0_TO_1970)
        # A day that the month lacks, such as 30 February, lands in another month.
        return days.only_if(read_calendar(days, "month").equals(month))

    def _small(self, text: Sql) -> Sql:
        return cast(text, "INT").only_if(self._matches(text, "[0-9]", _TWO_DIGITS))

    # The time

    def _time_of_day(self, text: Sql) -> Sql:
        """Microseconds since midnight in UTC, from H:MM[:SS[.fff]][ am|pm][ zone]."""
        is_short = self._matches(text, "[0-9]:[0-5][0-9]*")
        is_padded = self._matches(text, "[01][0-9]:[0-5][0-9]*", "2[0-3]:[0-5][0-9]*")
        padded = case([(is_short, joined(["0", text])), (is_padded, text)])
        time = self._define("time", padded)
        second, suffix = self._seconds_and_suffix(self._define("rest", time.part(6)))

        hour, half = cast(time.part(1, 2), "INT"), suffix.part(1, 2)
        in_half = case([(hour > 11, hour - 12)], hour)
        hour = case([("am", in_half), ("pm", in_half + 12)], hour, of=half)
        zone = self._define("zone", case([(half.is_in(["am", "pm"]), suffix.part(3))], suffix))
        minutes = hour * 60 + cast(time.part(4, 2), "INT") - self._zone_minutes(zone)
        return self._define("time", call("ROUND", (minutes * 60 + second) * 1e6))

    def _seconds_and_suffix(self, text: Sql) -> tuple[Sql, Sql]:
        """From what follows the minutes. The suffix loses its spaces."""
        has_seconds = self._matches(text, ":[0-5][0-9]*")
        after_seconds = call("LTRIM", text.part(2), digits + ".")
        rest = self._define("rest", case([(has_seconds, after_seconds)], text))
        written = text.part(2, text.length() - rest.length() - 1)
        seconds = self._define("field", case([(has_seconds, written)], "00"))
        is_valid = self._matches(seconds, "??", "??.?*") & ~self._matches(seconds, "*.*.*")
        suffix = self._define("suffix", rest.replaced({" ": ""}))
        return cast(seconds, "DOUBLE").only_if(is_valid), suffix

    def _zone_minutes(self, zone: Sql) -> Sql:
        """How far a zone such as +05:30 is ahead of UTC."""
        offsets = ("[+-]" + _TWO_DIGITS + rest for rest in ("", _TWO_DIGITS, ":" + _TWO_DIGITS))
        signed_minutes = joined([zone.part(1, 1), "0", zone.replaced({":": ""}).part(4)])
        offset = cast(zone.part(1, 3), "INT") * 60 + cast(signed_minutes, "INT")
        is_utc = zone.is_in(["", "z", "utc", "gmt"])
        return case([(is_utc, 0), (self._matches(zone, *offsets), offset)])
