"""Write a table as it arrives, to CSV, TSV, Excel or Parquet, so that text stays text."""

import codecs
import io
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import polars as pl

from tallybayes.errors import TallyError, listed
from tallybayes.io.atomic import atomic_write, check_writable, is_stream

EXTENSIONS = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
_FORMULA = r"^(?:[\t\r]|\s*[-=+@＝＋－＠])"
_NUMBER = r"\p{Sc}? ?[.,]?[0-9][0-9.,'\u00a0\u202f ]*(?:[eE][-+]?[0-9]+)? ?[%元\p{Sc}]?"
# A lone sign, or a signed number as people write it.
_HARMLESS = rf"^ *(?:[-=+@＝＋－＠]|[-+]{_NUMBER}) *$"


def check_output(path: str | os.PathLike[str] | None) -> None:
    """Refuse an unknown extension or a missing folder, before any work is done."""
    if path is None or is_stream(Path(path)):
        return
    check_writable(path)
    if Path(path).suffix.lower() not in EXTENSIONS:
        raise TallyError(
            f"{path}: the extension does not say which format to write.\n"
            f"End the name in one of {listed(EXTENSIONS)}."
        )


def write_table(
    frames: Iterable[pl.DataFrame], path: str | os.PathLike[str] | None, *, verbatim: bool = False
) -> None:
    """Write frames as one table, in the format of the extension, or as CSV to standard output.

    Unless `verbatim`, CSV text that a spreadsheet would run gets a leading apostrophe.
    """
    check_output(path)
    try:
        if path is None:
            _write_standard_output(frames, verbatim)
            return
        suffix = Path(path).suffix.lower()
        stream = is_stream(Path(path))
        with atomic_write(path) as temporary, temporary.open("ab" if stream else "wb") as file:
            if suffix == ".xlsx":
                from tallybayes.io.excel_output import write_workbook

                write_workbook(map(_flattened, frames), file, str(path))
            elif suffix == ".parquet":
                _write_parquet(frames, file)
            else:
                if not stream:  # Excel reads UTF-8 only after a byte-order mark
                    file.write(codecs.BOM_UTF8)
                _write_text(frames, file, "," if suffix in (".csv", "") else "\t", verbatim)
    except BrokenPipeError:
        # The reader has seen enough. Python must not complain when it flushes at exit.
        if path is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _write_standard_output(frames: Iterable[pl.DataFrame], verbatim: bool) -> None:
    try:
        sys.stdout.flush()
        _write_text(frames, sys.stdout.buffer, ",", verbatim)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TallyError(
            f"standard output: {error.strerror}.\nThe result is incomplete; check free space."
        ) from error


def _write_text(
    frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str, verbatim: bool
) -> None:
    for index, frame in enumerate(map(_flattened, frames)):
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
    risky = text.str.contains(_FORMULA) & ~text.cast(
        pl.Float64, strict=False
    ).is_finite().fill_null(False)
    defused = []
    for flags in frame.select(risky):
        if flags.any():
            cells = frame[flags.name].alias("")
            unsafe = (flags.alias("") & ~cells.str.contains(_HARMLESS)).fill_null(False)
            defused.append(("'" + cells).zip_with(unsafe, cells).alias(flags.name))
    return defused


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Only numbers, dates, booleans and strings: the rest, from Parquet, is written as text."""
    texts = []
    for cells in frame:
        dtype = cells.dtype
        if dtype in (pl.Categorical, pl.Enum, pl.Null):
            texts.append(cells.cast(pl.String))
        elif dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            written = [None if cell is None else str(cell) for cell in cells.to_list()]
            texts.append(pl.Series(cells.name, written, pl.String))
    return frame.with_columns(texts) if texts else frame


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Frames wait on disk, because a later one may need a wider type than the first."""
    with tempfile.TemporaryDirectory(prefix="tallybayes-") as folder:
        scans = []
        for index, frame in enumerate(frames):
            path = Path(folder, str(index))
            frame.write_ipc(path, compression="lz4")
            scans.append(pl.scan_ipc(path, glob=False))
        table = (
            pl.concat(scans, how="vertical_relaxed", parallel=False) if scans else pl.LazyFrame()
        )
        table.sink_parquet(file)
