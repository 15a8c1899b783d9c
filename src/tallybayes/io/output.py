"""Write a table as it arrives, to CSV, TSV, Excel or Parquet, so that text stays text."""

import codecs
import os
import sys
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import IO

import polars as pl

from tallybayes.errors import TallyError
from tallybayes.io.atomic import atomic_write, is_stream
from tallybayes.io.output_kinds import check_destination
from tallybayes.io.paths import StrPath
from tallybayes.io.writers.delimited import write_csv
from tallybayes.io.writers.parquet import write_parquet
from tallybayes.locale.system_errors import system_reason

_CsvWriter = Callable[[Iterable[pl.DataFrame], IO[bytes], str], None]


def write_table(
    frames: Iterable[pl.DataFrame],
    path: StrPath | None,
    *,
    verbatim: bool = False,
    numeric: Collection[str] = (),
) -> None:
    """Write frames as one table, in the format of the extension, or as CSV to standard output.

    Unless `verbatim`, CSV text that a spreadsheet would run gets a leading apostrophe.
    The `numeric` columns are known to spell numbers or dates, and are not searched for such text.
    """
    as_csv = partial(write_csv, verbatim=verbatim, numeric=numeric)
    try:
        if path is None:
            _write_standard_output(frames, as_csv)
        else:
            _write_file(frames, Path(path), as_csv)
    except BrokenPipeError:
        # The reader has seen enough. Python must not complain when it flushes at exit.
        if path is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _write_file(frames: Iterable[pl.DataFrame], path: Path, as_csv: _CsvWriter) -> None:
    check_destination(path, "table")
    suffix, is_appended = path.suffix.lower(), is_stream(path)
    with atomic_write(path) as temporary, temporary.open("ab" if is_appended else "wb") as file:
        if suffix == ".xlsx":
            from tallybayes.io.writers.excel import write_workbook

            write_workbook(frames, file, str(path))
        elif suffix == ".parquet":
            write_parquet(frames, file)
        else:
            if not is_appended:  # Excel reads UTF-8 only after a byte-order mark
                file.write(codecs.BOM_UTF8)
            as_csv(frames, file, "," if suffix in (".csv", "") else "\t")


def _write_standard_output(frames: Iterable[pl.DataFrame], as_csv: _CsvWriter) -> None:
    try:
        sys.stdout.flush()
        as_csv(frames, sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TallyError(
            "cannot-write",
            "standard output: {reason}.\nThe result is incomplete; check free space.",
            reason=system_reason(error),
        ) from error
