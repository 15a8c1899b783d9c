"""How to read each column of a file: its type, its decimal mark, its order of day and month.

The type comes from the one rule in `data.column_types`. A column's own cells tell its style.
Failing that the file's other columns do, and then the model.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl
from msgspec.structs import replace

from tallybayes.data.column_types import CellProfile, agreed_style, best_style
from tallybayes.data.prose import TEXT_SAMPLE
from tallybayes.data.schema import (
    DAY_MONTH_ORDERS,
    DECIMAL_MARKS,
    NUMERIC_TYPES,
    Column,
    ColumnType,
    DateOrder,
    DecimalMark,
)
from tallybayes.errors import TallyError
from tallybayes.io.options import DECIMAL, ReadOptions
from tallybayes.io.paths import Place
from tallybayes.io.type_scan import TypeScan, blank_column

# What is known of a column beforehand: a model's rule, a type, or nothing.
Given = Column | ColumnType | None
# So many words and nothing else, from all over the file, make a column categories beyond doubt.
_PLENTY_OF_WORDS = 100


@dataclass(frozen=True)
class ColumnRule:
    """How to read one column of these files."""

    column: Column
    # The type was detected, and cells that the scan did not see could change it.
    open_to_doubt: bool = False

    # For categories: whether they seem to be few.
    repeats: bool = False

    # For numbers, dates and times: whether "-", "None" and the like are missing values,
    placeholders: bool = True
    # and whether the scan saw cells that this rule will refuse.
    has_faults: bool = False

    # For numbers: whether to try Int64 first,
    whole: bool = False
    # whether nothing told the decimal mark, in a file that gives no reason to assume one,
    needs_decimal: bool = False
    # and the type that the CSV parser can give directly, if every cell seen was a plain number.
    parsed_as: pl.DataType | None = None


def make_rules(
    scan: TypeScan,
    given: Mapping[str, Given],
    options: ReadOptions,
    decimal_hint: DecimalMark | None,
) -> dict[str, ColumnRule]:
    profiles = {name: scan.profiles.get(name, CellProfile()) for name in given}
    columns = {name: _column(name, known, scan, options) for name, known in given.items()}

    numbers = [profiles[name] for name, column in columns.items() if column.type == "number"]
    dates = [profiles[name] for name, column in columns.items() if column.type == "date"]
    file_mark = decimal_hint if decimal_hint == "." else agreed_style(numbers, DECIMAL_MARKS)
    file_order = agreed_style(dates, DAY_MONTH_ORDERS)

    rules = {}
    for name, column in columns.items():
        profile, is_detected = profiles[name], given[name] is None
        if column.type == "number":
            mark = options.decimal or best_style(profile, DECIMAL_MARKS) or file_mark
            is_from_model = isinstance(given[name], Column)
            needs_decimal = mark is None and decimal_hint == "," and not is_from_model
            column = replace(column, decimal=mark or column.decimal)
            rules[name] = _number_rule(column, profile, is_detected, needs_decimal)
        elif column.type in NUMERIC_TYPES:
            order = options.date_order or best_style(profile, DAY_MONTH_ORDERS)
            rules[name] = _date_or_time_rule(column, profile, is_detected, order, file_order)
        else:
            is_from_strings = is_detected and name not in scan.stored_types
            rules[name] = _word_rule(column, profile, is_from_strings, scan.rows)
    return rules


def _column(name: str, known: Given, scan: TypeScan, options: ReadOptions) -> Column:
    if isinstance(known, Column):
        return replace(
            known,
            missing=tuple(dict.fromkeys((*known.missing, *options.missing))),
            not_missing=tuple(dict.fromkeys((*known.not_missing, *options.not_missing))),
        )
    column = blank_column(name, known or scan.type_of(name), options)
    is_list = scan.dtypes.get(name) in (pl.List, pl.Array)
    return replace(column, tokens=True) if is_list and column.type == "text" else column


def _number_rule(
    column: Column, profile: CellProfile, is_detected: bool, needs_decimal: bool
) -> ColumnRule:
    counts = profile.counts
    is_whole = counts["whole"] == counts["number"]
    is_plain = counts["plain"] > 0 and not counts["other"] and not column.missing
    parsed_as: pl.DataType | None = None
    if is_plain and is_whole:
        parsed_as = pl.Int64()
    elif is_plain and column.decimal == "." and not needs_decimal:
        parsed_as = pl.Float64()
    has_unread = counts[column.decimal] + counts["placeholder"] < counts["filled"]
    return ColumnRule(
        column,
        open_to_doubt=is_detected,
        placeholders=not is_detected or counts["placeholder"] > 0,
        has_faults=has_unread or (needs_decimal and counts["unclear"] > 0),
        whole=is_whole,
        needs_decimal=needs_decimal,
        parsed_as=parsed_as,
    )


def _date_or_time_rule(
    column: Column,
    profile: CellProfile,
    is_detected: bool,
    own_order: DateOrder | None,
    file_order: DateOrder | None,
) -> ColumnRule:
    counts = profile.counts
    if column.type == "time":
        readable = counts["time"]
    else:
        needs_order = counts["clear"] < counts["date"]
        order = own_order or (file_order if needs_order else None)
        column = replace(column, date_order=order or column.date_order)
        readable = counts[column.date_order or "clear"] + counts["day_number"]
    return ColumnRule(
        column,
        open_to_doubt=is_detected,
        placeholders=not is_detected or counts["placeholder"] > 0,
        has_faults=readable + counts["placeholder"] < counts["filled"],
    )


def _word_rule(column: Column, profile: CellProfile, is_detected: bool, rows: int) -> ColumnRule:
    if column.type == "text":
        return ColumnRule(column)
    counts = profile.counts
    has_plenty = counts["filled"] - counts["placeholder"] >= min(_PLENTY_OF_WORDS, rows / 2)
    is_settled = has_plenty and not (counts["number"] or counts["date"] or counts["time"])
    return ColumnRule(
        column,
        open_to_doubt=is_detected and not is_settled,
        repeats=len(profile.sample) < TEXT_SAMPLE,
    )


def refuse_unclear_decimals(
    rules: Mapping[str, ColumnRule], profiles: Mapping[str, CellProfile], label: Place
) -> None:
    for name, rule in rules.items():
        if rule.needs_decimal and (cell := profiles[name].unclear_number):
            raise TallyError(
                "unclear-decimal",
                "in column {name:q}, {cell:q} could hold a decimal mark or a thousands separator."
                "\nName the decimal mark with {option}: '.' or ','.",
                name=name,
                cell=cell,
                option=DECIMAL,
            ).at(label)
