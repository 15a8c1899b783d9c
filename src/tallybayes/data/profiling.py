"""Counts the kinds of cell in columns of strings, for `inference` to judge."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from tallybayes.data.inference import (
    MANY_VALUES,
    WITH_UNIT,
    CellProfile,
    profile_objects,
    text_sample,
)
from tallybayes.data.parsing import (
    CODE,
    DOTTED_CODE,
    narrowed,
    parse_dates,
    parse_numbers,
    parse_times,
    plain_numbers,
    standard,
    type_of_dtype,
)
from tallybayes.data.schema import DAY_MONTH_ORDERS, NUMERIC_TYPES, Column
from tallybayes.data.values import (
    COMPACT_DATES,
    VECTOR_ITEM,
    WRITTEN_DURATION,
    WRITTEN_EXCEL_DAYS,
    WRITTEN_VECTOR,
)

# A longer column is reduced to its distinct cells first.
_LONG_COLUMN = 5000
_LONGEST_VALUE = 64  # bytes, of a number or a date
_INT64_DIGITS = 18
# Lists and other objects are judged by this many cells.
_NESTED_SAMPLE = 1000
# Two-digit years are told from others by reading them in this century, which no table is about.
# Its leap years are those of 2000 to 2099.
_FAR_CENTURY = 1200
_CELL, _ROWS, _VALUE = pl.col("cell"), pl.col("rows"), pl.col("value")
_CODES = {"code": _CELL.str.contains(CODE), "dotted_code": _CELL.str.contains(DOTTED_CODE)}


def profile_columns(cells: Mapping[str, pl.Series], rule: Column) -> dict[str, CellProfile]:
    """Profile columns, all in one stack, so that a wide table costs no more than a long one.

    The rule gives the missing markers, and the order of dates if the user gave one.
    """
    profiles = [CellProfile() for _ in cells]
    strings = {}
    for index, (name, column) in enumerate(cells.items()):
        if column.dtype in (pl.Categorical, pl.Enum):
            profiles[index].stored = Column("", "category")
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            strings[index] = column.alias("").cast(pl.String)
        else:
            profiles[index] = _parsed_profile(column.alias(""), name)
    if strings:
        value = plain_numbers(_CELL, ".").fill_nan(None)
        if rule.missing:
            value = pl.when(~_CELL.is_in(rule.missing)).then(value)
        stack = _stacked(strings).with_columns(value=value)
        if len(plain := stack.filter(_VALUE.is_not_null())):
            _add_plain_numbers(profiles, plain)
        if len(others := stack.filter(_VALUE.is_null())):
            _add_others(profiles, others, rule)
    return dict(zip(cells, profiles, strict=True))


def _stacked(columns: Mapping[int, pl.Series]) -> pl.DataFrame:
    """Cells, each with the index of its column and the number of rows that it stands for."""
    cells, rows = [], []
    for column in columns.values():
        counts: Any = np.ones(len(column), np.uint32)
        if len(column) > _LONG_COLUMN:
            column, counts = column.alias("cell").value_counts().get_columns()
        cells.append(column)
        rows.append(counts)
    indexes = np.repeat(list(columns), [len(column) for column in cells])
    stack = {"column": indexes, "cell": pl.concat(cells), "rows": np.concatenate(rows)}
    return pl.DataFrame(stack).drop_nulls()


def _parsed_profile(column: pl.Series, name: str) -> CellProfile:
    """What a dtype shows. The cells are counted too, since another file may have strings."""
    stored = type_of_dtype(column.dtype)
    if stored not in NUMERIC_TYPES:
        cells = column.drop_nulls().head(_NESTED_SAMPLE).to_list()
        return profile_objects(cells, name) or CellProfile(stored=Column("", "category"))
    profile, kinds = CellProfile(stored=Column("", stored)), ["filled"]
    column = standard(column)
    if column.dtype.is_numeric():
        kinds += ["number", ".", ",", "whole"] if column.dtype.is_integer() else ["number", "."]
        profile.values = set(column.drop_nulls().head(1000).unique().head(MANY_VALUES))
    elif column.dtype == pl.Time:
        kinds += ["time"]
    else:
        kinds += ["date", "clear", "dmy", "mdy", "ymd"]
    profile.counts.update(dict.fromkeys(kinds, max(column.count(), 1)))
    return profile


def _add_counts(
    profiles: list[CellProfile],
    stack: pl.DataFrame,
    kinds: Mapping[str, pl.Expr | pl.Series],
    values: pl.Expr | None = None,
) -> None:
    """Count the rows of each kind, and keep some `values` and an example of an unclear number."""
    examples = {} if values is None else {"values": values.unique().head(MANY_VALUES)}
    if "unclear" in kinds:
        examples["example"] = _CELL.filter("unclear").min()
    counts = (_ROWS.filter(pl.col(kind)).sum().alias(kind) for kind in kinds)
    totals = stack.with_columns(**kinds).group_by("column").agg(*counts, **examples)
    for total in totals.iter_rows(named=True):
        profile = profiles[total.pop("column")]
        profile.values.update(total.pop("values", ()))
        profile.unclear_number = total.pop("example", None) or profile.unclear_number
        profile.counts.update(total)


def _rows_by(stack: pl.DataFrame, key: str) -> Iterator[tuple[int, Any, int]]:
    """The index of a column, a key, and the number of its rows that have that key."""
    return stack.group_by("column", key).agg(_ROWS.sum()).iter_rows()


def _add_plain_numbers(profiles: list[CellProfile], stack: pl.DataFrame) -> None:
    has_point = _CELL.str.contains(".", literal=True)
    is_whole = _CELL.cast(pl.Int64, strict=False).is_not_null()
    is_whole |= (_CELL.str.len_bytes() > _INT64_DIGITS) & ~has_point
    is_unclear = _CELL.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$")
    kinds = {
        **dict.fromkeys(("plain", "filled", "number", "."), pl.lit(True)),
        ",": ~has_point | is_unclear,  # With a decimal comma, a point only separates thousands.
        "unclear": is_unclear,
        "whole": is_whole,
        "day_number": _VALUE.is_between(*WRITTEN_EXCEL_DAYS, "left")
        | _VALUE.is_between(*COMPACT_DATES),
    }
    _add_counts(profiles, stack, kinds | _CODES, _VALUE)


def _add_others(profiles: list[CellProfile], stack: pl.DataFrame, rule: Column) -> None:
    stack, stripped = stack.group_by("column", "cell").agg(_ROWS.sum()), _CELL.str.strip_chars()
    is_filled = ~stripped.is_in(rule.missing_markers())
    is_placeholder = is_filled & stripped.is_in(rule.missing_markers(placeholders=True))
    kinds = {"other": pl.lit(True), "filled": is_filled, "placeholder": is_placeholder}
    _add_counts(profiles, stack, kinds)
    filled = stack.filter(is_filled)
    for index, cells in filled.group_by("column").agg(_CELL).iter_rows():
        profiles[index].sample = text_sample(cells)
    if filled["cell"].str.contains(r"^\s*\[").any():
        _add_vectors(profiles, filled.filter(_CELL.str.contains(f"^{WRITTEN_VECTOR}$")))
    has_digit_or_currency = _CELL.str.contains(r"[0-9０-９\p{Sc}]")
    if len(some := filled.filter(_CELL.str.len_bytes() <= _LONGEST_VALUE, has_digit_or_currency)):
        _add_written_values(profiles, some, rule)


def _add_vectors(profiles: list[CellProfile], stack: pl.DataFrame) -> None:
    stack, length = (
        stack.with_columns(length=_CELL.str.count_matches(VECTOR_ITEM)),
        pl.col("length"),
    )
    _add_counts(
        profiles, stack, {"fraction": _CELL.str.contains("[.]"), "placeholder": length == 0}
    )
    for index, items, rows in _rows_by(stack.filter(length > 0), "length"):
        profiles[index].lengths[items] += rows


def _add_written_values(profiles: list[CellProfile], stack: pl.DataFrame, rule: Column) -> None:
    """Count the numbers, dates and times that are written as people write them."""
    cells, stripped = stack["cell"], stack["cell"].str.strip_chars()
    kinds = _number_styles(cells)
    is_number = kinds["."] | kinds[","]
    is_duration = stripped.str.contains(f"^{WRITTEN_DURATION}$")
    kinds |= {
        "number": is_number | is_duration,
        ".": kinds["."] | is_duration,
        ",": kinds[","] | is_duration,
        "percent": is_number & stripped.str.ends_with("%"),
        "whole": stripped.str.contains("^[0-9]+$"),
        "date": pl.repeat(False, len(cells), eager=True),
    }
    # Hours alone, such as 7AM and 2PM, usually name a few slots, so they stay categories.
    if (has_minutes := cells.str.contains("[:：分]")).any():
        kinds["time"] = has_minutes & parse_times(cells).is_not_null()
    if (~kinds["number"] & cells.str.contains(r"\d.*\d.*\d")).any():
        years = []
        for order in {None, rule.date_order, *DAY_MONTH_ORDERS}:
            dates = parse_dates(cells, order, _FAR_CENTURY)
            kinds[order or "clear"] = dates.is_not_null()
            kinds["date"] |= dates.is_not_null()
            if order == rule.date_order or not rule.date_order:
                years.append(stack.with_columns(year=dates.dt.year() - _FAR_CENTURY))
        is_short = pl.col("year").is_between(0, 99) & ~_CELL.str.contains("^[0-9]{4}|[0-9]{4}$")
        for index, year, rows in _rows_by(pl.concat(years).filter(is_short), "year"):
            profiles[index].short_years[year] += rows
    _add_counts(profiles, stack, kinds | _CODES, _CELL.filter(pl.col("number") | pl.col("date")))
    if len(words := stack.filter(~kinds["number"] & ~kinds["date"])):
        _add_units(profiles, words)


def _add_units(profiles: list[CellProfile], stack: pl.DataFrame) -> None:
    number, unit = narrowed(stack["cell"]).str.extract_groups(WITH_UNIT).struct.unnest()
    stack = stack.with_columns(cell=number, unit=unit)
    stack = stack.filter(~_CELL.str.contains("^0[0-9]"))  # 007A is a code.
    if stack.is_empty():
        return
    kinds = _number_styles(stack["cell"]) | {"fraction": stack["cell"].str.contains("[.,]")}
    _add_counts(profiles, stack, kinds)
    for index, spelling, rows in _rows_by(stack.filter(kinds["."] | kinds[","]), "unit"):
        profiles[index].units[spelling] += rows


def _number_styles(cells: pl.Series) -> dict[str, pl.Series]:
    with_point, with_comma = parse_numbers(cells, "."), parse_numbers(cells, ",")
    is_unclear = (with_point != with_comma).fill_null(False)
    return {".": with_point.is_not_null(), ",": with_comma.is_not_null(), "unclear": is_unclear}
