"""From profiles to rules: each column's type, decimal mark and order of day and month."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import msgspec
import polars as pl

from tallybayes.data.cells import DAY_MONTH_ORDERS, DECIMAL_MARKS
from tallybayes.data.column_types import TEXT_SAMPLE, is_text
from tallybayes.data.schema import Column, ColumnType, DecimalMark
from tallybayes.errors import TallyError, listed, quoted
from tallybayes.io.options import ReadOptions
from tallybayes.io.profile import MANY_VALUES, Profile

_RARE = 0.1
_WITH_UNIT = re.compile(r" *[-+]?[0-9][0-9.,]* ?[^\d\s]{1,5} *")
_Style = TypeVar("_Style", bound=str)


@dataclass(frozen=True)
class Rule:
    """How to read one column of these files."""

    column: Column
    # Try Int64 first.
    whole: bool = False
    # Whether "-", "None" and the like are missing values.
    placeholders: bool = True
    # The profile holds cells that this rule will refuse.
    has_faults: bool = False
    # The type was detected, and cells that the profile did not see could change it.
    open_to_doubt: bool = False
    # Nothing told the decimal mark, in a file that gives no reason to assume one.
    needs_decimal: bool = False
    # The type that the CSV parser can give it directly, as every cell seen was a plain number.
    parsed_as: pl.DataType | None = None
    # Whether it seems to have few distinct values.
    repeats: bool = False

    @property
    def may_be_codes(self) -> bool:
        return self.whole and self.open_to_doubt


def blank_column(name: str, type: ColumnType, options: ReadOptions) -> Column:
    """A column with what the options say, before anything is known of its cells."""
    return Column(
        name,
        type,
        fold=type == "category" and not options.case_sensitive,
        date_order=options.date_order if type == "date" else None,
        missing=tuple(options.missing),
        not_missing=tuple(options.not_missing),
        written=True,
    )


def detect_type(found: Profile) -> ColumnType:
    """A column with a few stray words among many numbers is a number column, to be refused."""
    counts = found.counts
    numbers, dates = counts["number"], counts["date"]
    # Excel's day numbers may stand among dates, but a stray date does not make numbers dates.
    if dates > counts["day_number"] / 2 and _mostly(found, dates + counts["day_number"]):
        return "date"
    if numbers and not _is_codes(found) and _mostly(found, numbers):
        return "number"
    words = counts["filled"] - numbers
    return "text" if words > numbers and is_text(found.sample, words) else "category"


def _mostly(found: Profile, values: int) -> bool:
    filled, gaps = found.counts["filled"], found.counts["placeholder"]
    if values >= filled:
        return True
    many = len(found.values) >= min(MANY_VALUES, max(values / 2, 8)) or found.counts["date"] > 0
    if values + gaps >= filled:
        return many or 0 < found.counts["number"] > found.counts["whole"]
    return many and filled - gaps - values <= max(_RARE * (filled - gaps), values >= 8)


def _is_codes(found: Profile) -> bool:
    return found.counts["code"] > 0 and found.counts["whole"] == found.counts["number"]


def make_rules(
    profiles: Mapping[str, Profile],
    given: Mapping[str, Column | ColumnType | None],
    options: ReadOptions,
    decimal_hint: DecimalMark | None,
    rows: int,
) -> dict[str, Rule]:
    """A rule for each column, which is given as a model stored it, by its type, or not at all.

    A column's own cells tell its style. Failing that the other columns do, and then the model.
    """
    columns = {}
    for name, known in given.items():
        if isinstance(known, Column):
            columns[name] = _with_markers(known, options)
        else:
            columns[name] = blank_column(name, known or detect_type(profiles[name]), options)
    marks = {n: _own(profiles[n], DECIMAL_MARKS) for n, c in columns.items() if c.type == "number"}
    orders = {
        n: _own(profiles[n], DAY_MONTH_ORDERS) for n, c in columns.items() if c.type == "date"
    }
    file_mark = decimal_hint if decimal_hint == "." else _agreed(marks)
    file_order = _agreed(orders)

    rules = {}
    for name, column in columns.items():
        found, detected = profiles.get(name, Profile()), given[name] is None
        stored = isinstance(given[name], Column)
        counts, needs_decimal = found.counts, False
        if column.type == "number":
            mark = options.decimal or marks[name] or file_mark
            needs_decimal = mark is None and decimal_hint == "," and not stored
            column = msgspec.structs.replace(column, decimal=mark or column.decimal)
            readable = counts[column.decimal]
        elif column.type == "date":
            order = options.date_order or orders[name]
            if counts["clear"] < counts["date"]:
                order = order or file_order
            column = msgspec.structs.replace(column, date_order=order or column.date_order)
            readable = counts[column.date_order or "clear"] + counts["day_number"]
        else:
            # Plenty of words and nothing else, from all over the file, settle the matter.
            settled = counts["filled"] - counts["placeholder"] >= min(100, rows / 2)
            doubt = detected and not (settled and counts["number"] + counts["date"] == 0)
            labels = column.type == "category"
            repeats = labels and len(found.sample) < TEXT_SAMPLE
            rules[name] = Rule(column, open_to_doubt=doubt and labels, repeats=repeats)
            continue
        whole = column.type == "number" and counts["whole"] == counts["number"]
        plain = column.type == "number" and counts["plain"] > 0 and not counts["other"]
        plain = (
            plain
            and not column.missing
            and (whole or (column.decimal == "." and not needs_decimal))
        )
        rules[name] = Rule(
            column,
            whole=whole,
            parsed_as=(pl.Int64() if whole else pl.Float64()) if plain else None,
            placeholders=not detected or counts["placeholder"] > 0,
            has_faults=readable + counts["placeholder"] < counts["filled"]
            or (needs_decimal and counts["unclear"] > 0),
            open_to_doubt=detected,
            needs_decimal=needs_decimal,
        )
    return rules


def _with_markers(column: Column, options: ReadOptions) -> Column:
    return msgspec.structs.replace(
        column,
        missing=tuple(dict.fromkeys((*column.missing, *options.missing))),
        not_missing=tuple(dict.fromkeys((*column.not_missing, *options.not_missing))),
    )


def _own(found: Profile, styles: Sequence[_Style]) -> _Style | None:
    """The one of two styles that reads more of the column."""
    first, second = (found.counts[style] for style in styles)
    return None if first == second else styles[first < second]


def _agreed(styles: Mapping[str, _Style | None]) -> _Style | None:
    told = {style for style in styles.values() if style}
    return told.pop() if len(told) == 1 else None


def refuse_unclear_decimals(
    rules: Mapping[str, Rule], profiles: Mapping[str, Profile], label: str
) -> None:
    for name, rule in rules.items():
        if rule.needs_decimal and (cell := profiles[name].unclear_number):
            raise TallyError(
                f"{label}: in column {quoted(name)}, {quoted(cell)} could hold a decimal mark or "
                "a thousands separator.\nName the decimal mark: --decimal '.' or --decimal ','."
            )


def findings(
    rules: Mapping[str, Rule],
    profiles: Mapping[str, Profile],
    detected: Container[str],
    options: ReadOptions,
) -> list[str]:
    """The guesses that a user may want to overrule, as phrases for one note."""
    columns: dict[str, list[str]] = {}
    for name, rule in rules.items():
        column, found = rule.column, profiles.get(name, Profile())
        counts, phrases = found.counts, []
        if column.type == "number" and not options.decimal:
            if column.decimal == "," and counts["whole"] < counts["number"]:
                phrases.append("decimal commas in {} (--decimal)")
            elif counts["."] == counts[","] and "," in (found.unclear_number or ""):
                phrases.append("commas as thousands separators in {} (--decimal)")
        if column.type == "number" and 0 < counts["percent"] < counts["number"]:
            phrases.append(
                "a percent sign in only some cells of {}, where 12% is 0.12 but 12 is 12"
            )
        if column.date_order and not options.date_order and counts["clear"] < counts["date"]:
            first = {"d": "day", "m": "month", "y": "year"}[column.date_order[0]]
            phrases.append(first + " first in {} (--date-order)")
        if column.type in ("number", "date") and counts["placeholder"]:
            phrases.append("placeholders such as - or None as missing in {} (--kind)")
        if column.type == "category" and name in detected and (phrase := _near_numbers(found)):
            phrases.append(phrase)
        for phrase in phrases:
            columns.setdefault(phrase, []).append(name)
    return [phrase.format(listed(names, 3)) for phrase, names in columns.items()]


def _near_numbers(found: Profile) -> str | None:
    """Why a column that a user may think of as numbers is read as categories."""
    counts = found.counts
    if _is_codes(found):
        return "codes, not numbers, in {} (--kind)" if len(found.values) >= MANY_VALUES else None
    if len(found.values) >= 5 and counts["number"] + counts["date"] > counts["filled"] / 2:
        return "words among values, so categories, in {} (--missing)"
    if len(found.sample) >= MANY_VALUES and all(map(_WITH_UNIT.fullmatch, found.sample)):
        return "numbers with units, so categories, in {} (remove the units to use them as numbers)"
    return None
