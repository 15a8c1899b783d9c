"""Write a table as it arrives, to CSV, TSV, Excel or Parquet, so that text stays text."""

import codecs
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import polars as pl

from tallybayes.errors import TallyError
from tallybayes.io.atomic import atomic_write, is_stream
from tallybayes.io.csv_output import write_csv
from tallybayes.io.output_kinds import check_destination
from tallybayes.io.paths import StrPath
from tallybayes.io.temporary import temporary_folder


def write_table(
    frames: Iterable[pl.DataFrame], path: StrPath | None, *, verbatim: bool = False
) -> None:
    """Write frames as one table, in the format of the extension, or as CSV to standard output.

    Unless `verbatim`, CSV text that a spreadsheet would run gets a leading apostrophe.
    """
    try:
        if path is None:
            _write_standard_output(frames, verbatim)
        else:
            _write_file(frames, Path(path), verbatim)
    except BrokenPipeError:
        # The reader has seen enough. Python must not complain when it flushes at exit.
        if path is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _write_file(frames: Iterable[pl.DataFrame], path: Path, verbatim: bool) -> None:
    check_destination(path, "table")
    suffix, is_appended = path.suffix.lower(), is_stream(path)
    with atomic_write(path) as temporary, temporary.open("ab" if is_appended else "wb") as file:
        if suffix == ".xlsx":
            from tallybayes.io.excel_output import write_workbook

            write_workbook(frames, file, str(path))
        elif suffix == ".parquet":
            _write_parquet(frames, file)
        else:
            if not is_appended:  # Excel reads UTF-8 only after a byte-order mark
                file.write(codecs.BOM_UTF8)
            write_csv(frames, file, "," if suffix in (".csv", "") else "\t", verbatim)


def _write_standard_output(frames: Iterable[pl.DataFrame], verbatim: bool) -> None:
    try:
        sys.stdout.flush()
        write_csv(frames, sys.stdout.buffer, ",", verbatim)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TallyError(
            "cannot-write",
            "standard output: {reason}.\nThe result is incomplete; check free space.",
            reason=error.strerror,
        ) from error


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Frames wait on disk, because a later one may need a wider type than the first."""
    folder, scans = temporary_folder(), []
    try:
        for index, frame in enumerate(frames):
            path = folder.path / str(index)
            frame.write_ipc(path, compression="lz4")
            scans.append(pl.scan_ipc(path, glob=False))
        table = pl.concat(scans or [pl.LazyFrame()], how="vertical_relaxed", parallel=False)
        table.sink_parquet(file)
    finally:
        folder.remove()
