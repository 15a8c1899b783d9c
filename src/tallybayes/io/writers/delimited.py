"""Write CSV in which no cell is a formula that a spreadsheet would run."""

import io
import re
from collections.abc import Collection, Iterable
from typing import IO

import polars as pl

from tallybayes.io.writers.flat_columns import flattened

_FORMULA = r"^(?:[\t\r]|\s*[-=+@＝＋－＠])"
_NUMBER = r"\p{Sc}? ?[.,]?[0-9][0-9.,'\u00a0\u202f ]*(?:[eE][-+]?[0-9]+)? ?[%元\p{Sc}]?"
# A lone sign, or a signed number as people write it.
_HARMLESS = rf"^ *(?:[-=+@＝＋－＠]|[-+]{_NUMBER}) *$"
# A column whose first cells have no more distinct values is searched by its distinct values.
_FIRST_CELLS, _FEW_VALUES = 200, 50


def write_csv(
    frames: Iterable[pl.DataFrame],
    file: IO[bytes],
    separator: str,
    verbatim: bool,
    numeric: Collection[str],
) -> None:
    for index, frame in enumerate(map(flattened, frames)):
        if index == 0:
            header = pl.DataFrame([frame.columns], orient="row")
            _write_rows(header if verbatim else _defused(header, ()), file, separator)
        _write_rows(frame if verbatim else _defused(frame, numeric), file, separator)


def _write_rows(frame: pl.DataFrame, file: IO[bytes], separator: str) -> None:
    # Through a buffer, so that a failed write is Python's own OSError.
    buffer = io.BytesIO()
    frame.write_csv(buffer, include_header=False, separator=separator)
    file.write(buffer.getbuffer())


def _defused(frame: pl.DataFrame, numeric: Collection[str]) -> pl.DataFrame:
    """The frame with an apostrophe before each formula."""
    changed = []
    for column in frame:
        if column.dtype == pl.String and column.name not in numeric:
            # Unnamed, because polars takes a name such as ^a$ for a pattern.
            cells = column.alias("")
            if _has_formulas(cells):
                defused = ("'" + cells).zip_with(_are_formulas(cells), cells)
                changed.append(defused.alias(column.name))
    return frame.with_columns(changed) if changed else frame


def _has_formulas(cells: pl.Series) -> bool:
    """Most columns have none, and are cleared here without a search of every cell."""
    first = cells.head(_FIRST_CELLS)
    if len(set(first.to_list())) <= _FEW_VALUES:
        cells = cells.unique()
        if len(cells) <= _FIRST_CELLS and not any(re.match(_FORMULA, cell or "") for cell in cells):
            return False
    elif first.cast(pl.Float64, strict=False).count():
        cells = cells.filter(~cells.cast(pl.Float64, strict=False).is_finite().fill_null(False))
    return _are_formulas(cells.filter(cells.str.contains(_FORMULA))).any()


def _are_formulas(cells: pl.Series) -> pl.Series:
    return (cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)).fill_null(False)
