"""Write a table as it arrives, to CSV, TSV, Excel or Parquet, so that text stays text."""

import codecs
import errno
import io
import json
import os
import re
import shutil
import sys
import uuid
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from queue import Full, Queue
from typing import IO, Literal

import polars as pl
from polars.io.plugins import register_io_source

from tallybayes.errors import TallyError, system_reason
from tallybayes.io.chunks import byte_count
from tallybayes.io.destinations import atomic_write, check_destination, is_stream
from tallybayes.io.storage import StrPath
from tallybayes.io.temporary import temporary_folder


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
    if path is None:
        _write_standard_output(_csv_blocks(frames, ",", verbatim, numeric))
        return
    check_destination(target := Path(path), "table")
    suffix, is_appended = target.suffix.lower(), is_stream(target)
    with (
        suppress(BrokenPipeError),  # The reader has seen enough.
        atomic_write(target) as temporary,
        temporary.open("ab" if is_appended else "wb") as file,
    ):
        if suffix == ".xlsx":
            from tallybayes.io.output_excel import write_workbook

            write_workbook(map(flattened, frames), file, str(target))
        elif suffix == ".parquet":
            write_parquet(frames, file)
        else:
            if not is_appended:  # Excel reads UTF-8 only after a byte-order mark
                file.write(codecs.BOM_UTF8)
            separator = "," if suffix in (".csv", "") else "\t"
            file.writelines(_csv_blocks(frames, separator, verbatim, numeric))


def _write_standard_output(blocks: Iterable[bytes]) -> None:
    try:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()
    except OSError as error:
        if isinstance(error, BrokenPipeError) or error.errno == errno.EINVAL:  # as Windows has it
            # The reader has seen enough. Python must not complain when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return
        raise TallyError(
            "cannot-write",
            "standard output: {reason}.\nThe result is incomplete; check free space.",
            reason=system_reason(error),
        ) from error


# CSV, in which no cell is a formula that a spreadsheet would run

_FORMULA = r"^(?:[\t\r]|\s*[-=+@＝＋－＠])"
_NUMBER = r"\p{Sc}? ?[.,]?[0-9][0-9.,'\u00a0\u202f ]*(?:[eE][-+]?[0-9]+)? ?[%元\p{Sc}]?"
# A lone sign, or a signed number as people write it.
_HARMLESS = rf"^ *(?:[-=+@＝＋－＠]|[-+]{_NUMBER}) *$"
# A column whose first cells have no more distinct values is searched by its distinct values.
_FIRST_CELLS, _FEW_VALUES = 200, 50


def _csv_blocks(
    frames: Iterable[pl.DataFrame], separator: str, verbatim: bool, numeric: Collection[str]
) -> Iterator[bytes]:
    """Python writes these, and not polars, so that a failed write is an OSError."""

    def written(rows: pl.DataFrame, quotes: Literal["necessary", "never"]) -> bytes:
        buffer = io.BytesIO()
        rows.write_csv(buffer, include_header=False, separator=separator, quote_style=quotes)
        return buffer.getvalue()

    needs_quotes = False
    for index, frame in enumerate(map(flattened, frames)):
        if index == 0:
            header = pl.DataFrame([frame.columns], orient="row")
            yield written(header if verbatim else _defused(header, ()), "necessary")
        frame = frame if verbatim else _defused(frame, numeric)
        # To check the result takes less time than polars takes to look at each cell.
        if not needs_quotes:
            data, (rows, width) = written(frame, "never"), frame.shape
            has_shape = [byte_count(data, mark) for mark in ("\n", separator)] == [
                rows,
                rows * (width - 1),
            ]
            needs_quotes = not has_shape or width == 1 or b'"' in data or b"\r" in data
        yield written(frame, "necessary") if needs_quotes else data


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


# Columns that only Parquet can hold, as the text that stands for them in CSV or Excel

_UUID_BYTES = 16
_OFFSET = re.compile(r"[-+][0-9]{2}:[0-9]{2}")


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with only numbers, dates, booleans and strings."""
    texts = [
        _as_text(frame.to_series(position).alias("")).alias(name)
        for position, (name, dtype) in enumerate(frame.schema.items())
        if not _is_flat(dtype)
    ]
    return frame.with_columns(texts) if texts else frame


def _is_flat(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Datetime):
        return not _OFFSET.fullmatch(dtype.time_zone or "")
    return dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date)


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype in (pl.Categorical, pl.Enum, pl.Null):
        return cells.cast(pl.String)
    values = cells.to_list()
    if isinstance(cells.dtype, pl.BaseExtension) and cells.dtype.ext_name().startswith("pandas."):
        # Only pandas knows that the stored 648 is the period 2024-01.
        with suppress(ImportError):
            values = _pandas_values(cells)
    return pl.Series([None if value is None else _text(value) for value in values], dtype=pl.String)


def _pandas_values(cells: pl.Series) -> list[object]:
    import pandas.core.arrays.arrow.extension_types  # noqa: F401 (tells pyarrow of them)

    values = cells.alias("cells").to_frame().to_arrow().to_pandas()["cells"]
    return values.astype(object).where(values.notna(), None).tolist()


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_text)
    if isinstance(value, bytes):
        # polars does not say which binary columns were UUIDs.
        return str(uuid.UUID(bytes=value)) if len(value) == _UUID_BYTES else value.hex()
    return str(value)


# Parquet, in bounded memory

_SECONDS_BETWEEN_CHECKS = 0.1
# polars holds a row group's cells, and a few kilobytes for each column of every earlier group.
# With a column for each of 1,000 classes, this size keeps the sum of the two low.
_CELLS_PER_ROW_GROUP = 8_000_000
_MOST_ROWS_PER_GROUP = 250_000


def write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Each run of frames with the same types is written apart, as a later one may be wider."""
    with temporary_folder() as folder:
        runs: list[Path] = []
        for schema, run in groupby(frames, key=lambda frame: frame.schema):
            runs.append(folder / str(len(runs)))
            _sink(run, schema, runs[-1])
        if len(runs) == 1:
            with runs[0].open("rb") as written:
                shutil.copyfileobj(written, file)
        else:
            scans = [pl.scan_parquet(path, glob=False) for path in runs] or [pl.LazyFrame()]
            _write(pl.concat(scans, how="vertical_relaxed", parallel=False), file)


def _write(table: pl.LazyFrame, target: IO[bytes] | Path) -> None:
    width = max(len(table.collect_schema()), 1)
    rows = min(_CELLS_PER_ROW_GROUP // width, _MOST_ROWS_PER_GROUP)
    table.sink_parquet(target, row_group_size=rows)


def _sink(frames: Iterable[pl.DataFrame], schema: pl.Schema, path: Path) -> None:
    """polars pulls its input. It does so from a queue, so that errors arise in this thread."""
    queue: Queue[pl.DataFrame | None] = Queue(maxsize=1)

    def source(*_: object) -> Iterator[pl.DataFrame]:
        while (frame := queue.get()) is not None:
            yield frame

    def offer(frame: pl.DataFrame | None) -> None:
        while not writing.done():
            with suppress(Full):
                queue.put(frame, timeout=_SECONDS_BETWEEN_CHECKS)
                return
        writing.result()

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(_write, register_io_source(source, schema=schema), path)
        try:
            for frame in frames:
                offer(frame)
        finally:
            offer(None)
        writing.result()
