"""Counts the kinds of cell in columns of strings, for `rule` to judge."""

from collections.abc import Mapping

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
    is_code,
    is_dotted_code,
    narrowed,
    parse_dates,
    parse_numbers,
    parse_times,
    plain_numbers,
    standard,
    type_of_dtype,
)
from tallybayes.data.schema import DAY_MONTH_ORDERS, NUMERIC_TYPES, PLACEHOLDERS, Column
from tallybayes.data.values import FIRST_COMPACT_DATE, VECTOR_ITEM, WRITTEN_DURATION, WRITTEN_VECTOR

# A longer column is reduced to its distinct cells first.
_LONG_COLUMN = 5000
_LONGEST_VALUE = 64  # bytes, of a number or a date
_INT64_DIGITS = 18
# Lists and other objects are judged by this many cells.
_NESTED_SAMPLE = 1000
# Two-digit years are told from others by reading them in this century, which no table is about.
_FAR_CENTURY = 1200
_CELL, _ROWS, _VALUE = pl.col("cell"), pl.col("rows"), pl.col("value")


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


def _parsed_profile(column: pl.Series, name: str) -> CellProfile:
    """What a dtype shows. The cells are counted too, since another file may have strings."""
    stored = type_of_dtype(column.dtype)
    if stored not in NUMERIC_TYPES:
        cells = column.drop_nulls().head(_NESTED_SAMPLE).to_list()
        return profile_objects(cells, name) or CellProfile(stored=Column("", "category"))
    profile, kinds = CellProfile(stored=Column("", stored)), ["filled"]
    column = standard(column, stored)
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
        examples["example"] = _CELL.filter("unclear").first()
    counts = (_ROWS.filter(pl.col(kind)).sum().alias(kind) for kind in kinds)
    totals = stack.with_columns(**kinds).group_by("column").agg(*counts, **examples)
    for total in totals.iter_rows(named=True):
        profile = profiles[total.pop("column")]
        profile.values.update(total.pop("values", ()))
        profile.unclear_number = total.pop("example", None) or profile.unclear_number
        profile.counts.update(total)


def _add_plain_numbers(profiles: list[CellProfile], stack: pl.DataFrame) -> None:
    if stack.is_empty():
        return
    has_point = _CELL.str.contains(".", literal=True)
    is_whole = _CELL.cast(pl.Int64, strict=False).is_not_null()
    is_whole |= (_CELL.str.len_bytes() > _INT64_DIGITS) & ~has_point
    is_excel_day = _VALUE.is_between(10_000, 79_999)
    is_compact_date = _VALUE.is_between(FIRST_COMPACT_DATE, 20_991_231)
    is_unclear = _CELL.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$")
    kinds = {
        **dict.fromkeys(("plain", "filled", "number", "."), pl.lit(True)),
        ",": ~has_point | is_unclear,  # With a decimal comma, a point only separates thousands.
        "unclear": is_unclear,
        "whole": is_whole,
        "code": is_whole & is_code(_CELL),
        "dotted_code": is_dotted_code(_CELL),
        "day_number": is_excel_day | is_compact_date,
    }
    _add_counts(profiles, stack, kinds, _VALUE)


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
    if filled["cell"].str.contains(r"^\s*\[").any():
        _add_vectors(profiles, filled.filter(_CELL.str.contains(f"^{WRITTEN_VECTOR}$")))
    has_digit_or_currency = _CELL.str.contains(r"[0-9０-９\p{Sc}]")
    candidates = filled.filter(_CELL.str.len_bytes() <= _LONGEST_VALUE, has_digit_or_currency)
    if not candidates.is_empty():
        _add_written_values(profiles, candidates, rule)


def _add_vectors(profiles: list[CellProfile], stack: pl.DataFrame) -> None:
    length, fractions = _CELL.str.count_matches(VECTOR_ITEM), _CELL.str.contains("[.]") * _ROWS
    totals = stack.group_by("column", length).agg(_ROWS.sum(), fraction=fractions.sum())
    for index, items, rows, fraction in totals.iter_rows():
        profiles[index].lengths.update({items: rows} if items else {})
        profiles[index].counts.update(fraction=fraction, placeholder=0 if items else rows)


def _add_written_values(profiles: list[CellProfile], stack: pl.DataFrame, rule: Column) -> None:
    """Count the numbers, dates and times that are written as people write them."""
    kinds = _kinds_of_cells(stack["cell"], rule)
    _add_counts(profiles, stack, kinds, _CELL.filter(pl.col("number") | pl.col("date")))
    _add_short_years(profiles, stack.filter(kinds["date"]), rule)
    if not (words := stack.filter(~kinds["number"] & ~kinds["date"])).is_empty():
        _add_units(profiles, words)


def _add_short_years(profiles: list[CellProfile], stack: pl.DataFrame, rule: Column) -> None:
    stack = stack.filter(~_CELL.str.contains("^[0-9]{4}|[0-9]{4}$"))  # which spares most cells
    for order in {rule.date_order} if rule.date_order else DAY_MONTH_ORDERS:
        if not stack.is_empty():
            years = parse_dates(stack["cell"], order, _FAR_CENTURY).dt.year() - _FAR_CENTURY
            found = pl.DataFrame({"column": stack["column"], "year": years})
            for index, year in found.filter(years.is_between(0, 99)).unique().iter_rows():
                profiles[index].short_years.add(year)


def _add_units(profiles: list[CellProfile], stack: pl.DataFrame) -> None:
    number, unit = narrowed(stack["cell"]).str.extract_groups(WITH_UNIT).struct.unnest()
    stack = stack.with_columns(cell=number, unit=unit)
    stack = stack.filter(~_CELL.str.contains("^0[0-9]"))  # 007A is a code.
    if stack.is_empty():
        return
    kinds = _number_styles(stack["cell"]) | {"fraction": stack["cell"].str.contains("[.,]")}
    _add_counts(profiles, stack, kinds)
    units = stack.filter(kinds["."] | kinds[","]).group_by("column", "unit").agg(_ROWS.sum())
    for index, spelling, rows in units.iter_rows():
        profiles[index].units[spelling] += rows


def _number_styles(cells: pl.Series) -> dict[str, pl.Series]:
    with_point, with_comma = parse_numbers(cells, "."), parse_numbers(cells, ",")
    is_unclear = (with_point != with_comma).fill_null(False)
    return {".": with_point.is_not_null(), ",": with_comma.is_not_null(), "unclear": is_unclear}


def _kinds_of_cells(cells: pl.Series, rule: Column) -> dict[str, pl.Series]:
    styles, stripped = _number_styles(cells), cells.str.strip_chars()
    is_number = styles["."] | styles[","]
    is_duration = stripped.str.contains(f"^{WRITTEN_DURATION}$")
    is_digits = stripped.str.contains("^[0-9]+$")
    kinds = {
        "number": is_number | is_duration,
        ".": styles["."] | is_duration,
        ",": styles[","] | is_duration,
        "unclear": styles["unclear"],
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
