"""Write CSV in which no cell is a formula that a spreadsheet would run."""

import io
from collections.abc import Iterable
from typing import IO

import polars as pl

from tallybayes.io.flat_columns import flattened

_FORMULA = r"^(?:[\t\r]|\s*[-=+@＝＋－＠])"
_NUMBER = r"\p{Sc}? ?[.,]?[0-9][0-9.,'\u00a0\u202f ]*(?:[eE][-+]?[0-9]+)? ?[%元\p{Sc}]?"
# A lone sign, or a signed number as people write it.
_HARMLESS = rf"^ *(?:[-=+@＝＋－＠]|[-+]{_NUMBER}) *$"


def write_csv(
    frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str, verbatim: bool
) -> None:
    for index, frame in enumerate(map(flattened, frames)):
        if index == 0:
            _write_rows(pl.DataFrame([frame.columns], orient="row"), file, separator, verbatim)
        _write_rows(frame, file, separator, verbatim)


def _write_rows(frame: pl.DataFrame, file: IO[bytes], separator: str, verbatim: bool) -> None:
    if not verbatim:
        frame = frame.with_columns(_defused(frame))
    # Through a buffer, so that a failed write is Python's own OSError.
    buffer = io.BytesIO()
    frame.write_csv(buffer, include_header=False, separator=separator)
    file.write(buffer.getbuffer())


def _defused(frame: pl.DataFrame) -> list[pl.Series]:
    """The text columns that hold formulas, with an apostrophe before each."""
    text = pl.col(pl.String)
    # Most cells that start with a sign are plain numbers, which a cast clears quickly.
    is_number = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    defused = []
    for flags in frame.select(text.str.contains(_FORMULA) & ~is_number):
        if flags.any():
            cells = frame[flags.name].alias("")
            unsafe = (flags.alias("") & ~cells.str.contains(_HARMLESS)).fill_null(False)
            defused.append(("'" + cells).zip_with(unsafe, cells).alias(flags.name))
    return defused
