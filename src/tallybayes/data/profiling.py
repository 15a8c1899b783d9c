"""Counts the kinds of cell in columns of strings, for the rule in `column_types`."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tallybayes.data.column_types import MANY_VALUES, CellProfile
from tallybayes.data.numerals import (
    is_code,
    is_dotted_code,
    parse_dates,
    parse_numbers,
    parse_times,
    plain_numbers,
)
from tallybayes.data.prose import text_sample
from tallybayes.data.schema import DAY_MONTH_ORDERS, PLACEHOLDERS, Column
from tallybayes.data.times import FIRST_COMPACT_DATE, WRITTEN_DURATION

# A longer column is reduced to its distinct cells first.
_LONG_COLUMN = 5000
_LONGEST_VALUE = 64  # bytes, of a number or a date
_INT64_DIGITS = 18
_CELL, _ROWS, _VALUE = pl.col("cell"), pl.col("rows"), pl.col("value")


def profile_columns(cells: Mapping[str, pl.Series], rule: Column) -> dict[str, CellProfile]:
    """Profile columns, all in one stack, so that a wide table costs no more than a long one.

    The rule gives the missing markers, and the order of dates if the user gave one. A column
    that is not strings must be in the form that `polars_cells.standard` gives.
    """
    profiles = [CellProfile() for _ in cells]
    strings = {}
    for index, column in enumerate(cells.values()):
        if column.dtype == pl.String:
            strings[index] = column
        else:
            profiles[index] = _parsed_profile(column)
    if strings:
        value = plain_numbers(_CELL, ".").fill_nan(None)
        if rule.missing:
            value = pl.when(~_CELL.is_in(rule.missing)).then(value)
        stack = _stacked(strings).with_columns(value=value)
        _add_plain_numbers(profiles, stack.filter(_VALUE.is_not_null()))
        _add_others(profiles, stack.filter(_VALUE.is_null()), rule)
    return dict(zip(cells, profiles, strict=True))


def _stacked(columns: Mapping[int, pl.Series]) -> pl.DataFrame:
    """Cells, each with the index of its column and the number of rows that it stands for."""
    cells, rows = [], []
    for column in columns.values():
        if len(column) > _LONG_COLUMN:
            column, counts = column.alias("cell").value_counts().get_columns()
            rows.append(counts.to_numpy())
        else:
            rows.append(np.ones(len(column), np.uint32))
        cells.append(column)
    indexes = np.repeat(list(columns), [len(column) for column in cells])
    stack = {"column": indexes, "cell": pl.concat(cells), "rows": np.concatenate(rows)}
    return pl.DataFrame(stack).drop_nulls()


def _parsed_profile(column: pl.Series) -> CellProfile:
    """The profile that gives a parsed column the type of its dtype, even if it is empty."""
    profile, kinds = CellProfile(), ["filled"]
    if column.dtype.is_numeric():
        kinds += ["number", ".", ",", "whole"] if column.dtype.is_integer() else ["number", "."]
        profile.values = set(column.drop_nulls().head(1000).unique().head(MANY_VALUES))
    elif column.dtype == pl.Time:
        kinds += ["time"]
    elif column.dtype.is_temporal():
        kinds += ["date", "clear", "dmy", "mdy", "ymd"]
    profile.counts.update(dict.fromkeys(kinds, max(column.count(), 1)))
    return profile


def _add_plain_numbers(profiles: list[CellProfile], stack: pl.DataFrame) -> None:
    if stack.is_empty():
        return
    has_point = _CELL.str.contains(".", literal=True)
    is_whole = _CELL.cast(pl.Int64, strict=False).is_not_null()
    is_whole |= (_CELL.str.len_bytes() > _INT64_DIGITS) & ~has_point
    is_excel_day = _VALUE.is_between(10_000, 79_999)
    is_compact_date = _VALUE.is_between(FIRST_COMPACT_DATE, 20_991_231)
    kinds = {
        "has_point": has_point,
        "unclear": _CELL.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"),
        "whole": is_whole,
        "code": is_whole & is_code(_CELL),
        "dotted_code": is_dotted_code(_CELL),
        "day_number": is_excel_day | is_compact_date,
    }
    totals = (
        stack.with_columns(**{kind: test * _ROWS for kind, test in kinds.items()})
        .group_by("column")
        .agg(
            *(pl.col(kind).sum() for kind in kinds),
            plain=_ROWS.sum(),
            values=_VALUE.unique().head(MANY_VALUES),
            example=_CELL.filter(pl.col("unclear") > 0).first(),
        )
    )
    for total in totals.iter_rows(named=True):
        profile, plain = profiles[total.pop("column")], total["plain"]
        profile.values.update(total.pop("values"))
        profile.unclear_number = total.pop("example")
        # With a decimal comma, a point can only separate thousands.
        with_comma = plain - total.pop("has_point") + total["unclear"]
        profile.counts.update(
            total | {"filled": plain, "number": plain, ".": plain, ",": with_comma}
        )


def _add_others(profiles: list[CellProfile], stack: pl.DataFrame, rule: Column) -> None:
    if stack.is_empty():
        return
    distinct = stack.group_by("column", "cell").agg(_ROWS.sum())
    for index, rows in distinct.group_by("column").agg(_ROWS.sum()).iter_rows():
        profiles[index].counts["other"] = rows
    filled = distinct.filter(~_CELL.str.strip_chars().is_in(rule.missing_markers()))
    placeholders = [cell for cell in PLACEHOLDERS if cell not in rule.not_missing]
    totals = filled.group_by("column").agg(
        filled=_ROWS.sum(),
        placeholder=_ROWS.filter(_CELL.str.strip_chars().is_in(placeholders)).sum(),
        distinct=_CELL,
    )
    for total in totals.iter_rows(named=True):
        profile = profiles[total.pop("column")]
        profile.sample = text_sample(total.pop("distinct"))
        profile.counts.update(total)
    has_digit_or_currency = _CELL.str.contains(r"[0-9０-９\p{Sc}]")
    candidates = filled.filter(_CELL.str.len_bytes() <= _LONGEST_VALUE, has_digit_or_currency)
    if not candidates.is_empty():
        _add_written_values(profiles, candidates, rule)


def _add_written_values(profiles: list[CellProfile], stack: pl.DataFrame, rule: Column) -> None:
    """Count the numbers, dates and times that are written as people write them."""
    kinds = _kinds_of_cells(stack["cell"], rule)
    totals = (
        stack.with_columns(**kinds)
        .group_by("column")
        .agg(
            *(_ROWS.filter(pl.col(kind)).sum().alias(kind) for kind in kinds),
            values=_CELL.filter(pl.col("number") | pl.col("date")).head(MANY_VALUES),
            example=_CELL.filter("unclear").first(),
        )
    )
    for total in totals.iter_rows(named=True):
        profile = profiles[total.pop("column")]
        profile.values.update(total.pop("values"))
        profile.unclear_number = total.pop("example") or profile.unclear_number
        profile.counts.update(total)


def _kinds_of_cells(cells: pl.Series, rule: Column) -> dict[str, pl.Series]:
    with_point, with_comma = parse_numbers(cells, "."), parse_numbers(cells, ",")
    stripped = cells.str.strip_chars()
    is_number = with_point.is_not_null() | with_comma.is_not_null()
    is_duration = stripped.str.contains(f"^{WRITTEN_DURATION}$")
    is_digits = stripped.str.contains("^[0-9]+$")
    kinds = {
        "number": is_number | is_duration,
        ".": with_point.is_not_null() | is_duration,
        ",": with_comma.is_not_null() | is_duration,
        "unclear": (with_point != with_comma).fill_null(False),
        "percent": is_number & stripped.str.ends_with("%"),
        "whole": is_digits,
        "code": is_digits & pl.select(is_code(pl.lit(stripped))).to_series(),
        "dotted_code": pl.select(is_dotted_code(pl.lit(stripped))).to_series(),
        "date": pl.repeat(False, len(cells), eager=True),
    }
    # Hours alone, such as 7AM and 2PM, usually name a few slots, so they stay categories.
    if (has_minutes := cells.str.contains("[:：分]")).any():
        kinds["time"] = has_minutes & parse_times(cells).is_not_null()
    if (~kinds["number"] & cells.str.contains(r"\d.*\d.*\d")).any():
        for order in {None, rule.date_order, *DAY_MONTH_ORDERS}:
            kinds[order or "clear"] = parse_dates(cells, order).is_not_null()
            kinds["date"] |= kinds[order or "clear"]
    return kinds
