"""What kinds of cell each column holds. Profiles add up, so the order of rows never matters."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tallybayes.data.cells import DAY_MONTH_ORDERS, text_sample
from tallybayes.data.column_types import TEXT_SAMPLE
from tallybayes.data.numerals import is_code, parse_dates, parse_numbers, plain_numbers
from tallybayes.data.schema import PLACEHOLDERS, Column

MANY_VALUES = 21
_CELL, _ROWS = pl.col("cell"), pl.col("rows")


@dataclass
class Profile:
    """Counts of a column's cells by kind. A cell can be of several kinds.

    plain        a number that needs no cleaning
    other        any other cell that is not null, missing markers included
    filled       not missing
    placeholder  "-", "None" and the like
    number       a number with either decimal mark, and then:
      ".", ","   one with this decimal mark
      unclear    one with both, but not the same one: 1,234
      percent    one with a percent sign
      whole      digits alone, perhaps signed
      code       digits alone that are no quantity: 007
      day_number one that could stand for a date
    date         a date in some order, and then:
      clear, dmy, mdy, ymd   one without being told the order, or in this order
    """

    counts: Counter[str] = field(default_factory=Counter)
    # Some distinct numbers or dates: enough to tell whether there are many.
    values: set[str | float] = field(default_factory=set)
    # The text sample of the cells that are not plain numbers.
    sample: list[str] = field(default_factory=list)
    unclear_number: str | None = None

    def add(self, other: "Profile") -> None:
        self.counts.update(other.counts)
        if len(self.values) < MANY_VALUES:
            self.values |= other.values
        self.sample = list({*self.sample, *other.sample})
        if len(self.sample) > TEXT_SAMPLE:
            self.sample = (
                pl.select(text_sample(pl.lit(pl.Series(self.sample)))).to_series().to_list()
            )
        self.unclear_number = self.unclear_number or other.unclear_number


def profile(cells: Mapping[str, pl.Series], rule: Column) -> dict[str, Profile]:
    """Profile columns, all in one stack so that a wide table costs no more than a long one.

    The rule gives the missing markers and the order of dates, if the user gave one.
    """
    profiles = [Profile() for _ in cells]
    texts = {}
    for index, column in enumerate(cells.values()):
        if column.dtype == pl.String:
            texts[index] = column
        else:
            profiles[index] = _typed_profile(column)
    if texts:
        stack = _stacked(texts)
        value = plain_numbers(_CELL, ".").fill_nan(None)
        if rule.missing:
            value = pl.when(~_CELL.is_in(rule.missing)).then(value)
        stack = stack.with_columns(value=value)
        _add_plain_numbers(profiles, stack.filter(pl.col("value").is_not_null()))
        _add_others(profiles, stack.filter(pl.col("value").is_null()), rule)
    return dict(zip(cells, profiles, strict=True))


def _stacked(columns: Mapping[int, pl.Series]) -> pl.DataFrame:
    """Cells with their column's index and their number of rows. Long columns are counted first."""
    cells, rows = [], []
    for column in columns.values():
        if len(column) > 5000:
            column, counts = column.alias("cell").value_counts().get_columns()
            rows.append(counts.to_numpy())
        else:
            rows.append(np.ones(len(column), np.uint32))
        cells.append(column)
    indexes = np.repeat(list(columns), [len(column) for column in cells])
    stack = {"column": indexes, "cell": pl.concat(cells), "rows": np.concatenate(rows)}
    return pl.DataFrame(stack).drop_nulls()


def _typed_profile(column: pl.Series) -> Profile:
    kinds, values = ["filled", "date", "clear", "dmy", "mdy", "ymd"], set()
    if column.dtype.is_numeric():
        kinds = ["filled", "number", ".", *[",", "whole"] * column.dtype.is_integer()]
        values = set(column.drop_nulls().head(1000).unique().head(MANY_VALUES))
    # An empty column of a typed format still has its type.
    return Profile(Counter(dict.fromkeys(kinds, max(column.count(), 1))), values)


def _add_plain_numbers(profiles: list[Profile], stack: pl.DataFrame) -> None:
    if stack.is_empty():
        return
    pointed = _CELL.str.contains(".", literal=True)
    whole = _CELL.cast(pl.Int64, strict=False).is_not_null()
    whole |= (_CELL.str.len_bytes() > 18) & ~pointed
    kinds = {
        "pointed": pointed,
        "unclear": _CELL.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"),
        "whole": whole,
        "code": whole & is_code(_CELL),
        "day_number": pl.col("value").is_between(10_000, 79_999)
        | pl.col("value").is_between(19_000_101, 20_991_231),
    }
    totals = (
        stack.with_columns(**{kind: test * _ROWS for kind, test in kinds.items()})
        .group_by("column")
        .agg(
            *(pl.col(kind).sum() for kind in kinds),
            number=_ROWS.sum(),
            plain=_ROWS.sum(),
            values=pl.col("value").unique().head(MANY_VALUES),
            example=_CELL.filter(pl.col("unclear") > 0).first(),
        )
    )
    for total in totals.iter_rows(named=True):
        found = profiles[total.pop("column")]
        found.values.update(total.pop("values"))
        found.unclear_number = total.pop("example")
        with_comma = total["number"] - total.pop("pointed") + total["unclear"]
        found.counts.update(
            total | {"filled": total["number"], ".": total["number"], ",": with_comma}
        )


def _add_others(profiles: list[Profile], stack: pl.DataFrame, rule: Column) -> None:
    if stack.is_empty():
        return
    distinct = stack.group_by("column", "cell").agg(_ROWS.sum())
    for index, rows in distinct.group_by("column").agg(_ROWS.sum()).iter_rows():
        profiles[index].counts["other"] = rows
    distinct = distinct.filter(~_CELL.str.strip_chars().is_in(rule.missing_markers()))
    placeholders = [cell for cell in PLACEHOLDERS if cell not in rule.not_missing]
    totals = distinct.group_by("column").agg(
        filled=_ROWS.sum(),
        placeholder=_ROWS.filter(_CELL.str.strip_chars().is_in(placeholders)).sum(),
        sample=text_sample(_CELL),
    )
    for total in totals.iter_rows(named=True):
        found = profiles[total.pop("column")]
        found.sample = total.pop("sample")
        found.counts.update(total)
    candidates = distinct.filter(
        _CELL.str.len_bytes() <= 64, _CELL.str.contains(r"[0-9０-９\p{Sc}]")
    )
    if candidates.is_empty():
        return
    kinds = _kinds(candidates["cell"], rule)
    totals = (
        candidates.with_columns(**kinds)
        .group_by("column")
        .agg(
            *(_ROWS.filter(pl.col(kind)).sum().alias(kind) for kind in kinds),
            values=_CELL.filter(pl.col("number") | pl.col("date")).head(MANY_VALUES),
            example=_CELL.filter("unclear").first(),
        )
    )
    for total in totals.iter_rows(named=True):
        found = profiles[total.pop("column")]
        found.values.update(total.pop("values"))
        found.unclear_number = total.pop("example") or found.unclear_number
        found.counts.update(total)


def _kinds(cells: pl.Series, rule: Column) -> dict[str, pl.Series]:
    with_point, with_comma = parse_numbers(cells, "."), parse_numbers(cells, ",")
    stripped = cells.str.strip_chars()
    digits = stripped.str.contains("^[0-9]+$")
    kinds = {
        "number": with_point.is_not_null() | with_comma.is_not_null(),
        ".": with_point.is_not_null(),
        ",": with_comma.is_not_null(),
        "unclear": (with_point != with_comma).fill_null(False),
        "percent": with_point.fill_null(with_comma).is_not_null() & stripped.str.ends_with("%"),
        "whole": digits,
        "code": digits & pl.select(is_code(pl.lit(stripped))).to_series(),
        "date": pl.repeat(False, len(cells), eager=True),
    }
    if (~kinds["number"] & cells.str.contains(r"\d.*\d.*\d")).any():
        for order in {None, rule.date_order, *DAY_MONTH_ORDERS}:
            kinds[order or "clear"] = parse_dates(cells, order).is_not_null()
            kinds["date"] |= kinds[order or "clear"]
    return kinds
