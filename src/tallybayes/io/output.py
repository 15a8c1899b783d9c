"""Write a table as it arrives, to CSV, TSV, Excel or Parquet, so that text stays text."""

import codecs
import io
import json
import re
import sys
import uuid
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from tallybayes.io.destinations import atomic_write, check_destination, is_stream
from tallybayes.io.storage import StrPath, blocks_of
from tallybayes.io.temporary import TemporaryFolder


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
    if path is None:  # The command line deals with a closed pipe or a full disk, as for any print.
        sys.stdout.flush()
        sys.stdout.buffer.writelines(_csv_blocks(frames, ",", verbatim, numeric))
        sys.stdout.buffer.flush()
        return
    check_destination(target := Path(path), "table")
    suffix = target.suffix.lower()
    with atomic_write(target) as temporary, temporary.open("ab") as file:
        if suffix == ".xlsx":
            from tallybayes.io.output_excel import workbook

            file.write(workbook(map(_flattened, frames), str(target)))
        elif suffix == ".parquet":
            file.writelines(_parquet_blocks(frames))
        else:
            if not is_stream(target):  # Excel reads UTF-8 only after a byte-order mark
                file.write(codecs.BOM_UTF8)
            separator = "," if suffix in (".csv", "") else "\t"
            file.writelines(_csv_blocks(frames, separator, verbatim, numeric))


# CSV, in which no cell is a formula that a spreadsheet would run

_FORMULA = r"^(?:[\t\r]|\s*[-=+@＝＋－＠])"
_NUMBER = r"\p{Sc}? ?[.,]?[0-9][0-9.,'\u00a0\u202f ]*(?:[eE][-+]?[0-9]+)? ?[%元\p{Sc}]?"
# A lone sign, or a signed number as people write it.
_HARMLESS = rf"^ *(?:[-=+@＝＋－＠]|[-+]{_NUMBER}) *$"


def _csv_blocks(
    frames: Iterable[pl.DataFrame], separator: str, verbatim: bool, numeric: Collection[str]
) -> Iterator[bytes]:
    """Python writes these, and not polars, so that a failed write is an OSError."""
    for index, frame in enumerate(map(_flattened, frames)):
        header = [pl.DataFrame([frame.columns], orient="row")] if index == 0 else []
        for rows in (*header, frame):
            text = io.BytesIO()
            safe = rows if verbatim else _defused(rows, numeric if rows is frame else ())
            safe.write_csv(text, include_header=False, separator=separator)
            yield text.getvalue()


def _defused(frame: pl.DataFrame, numeric: Collection[str]) -> pl.DataFrame:
    """The frame with an apostrophe before each formula."""
    changed = []
    for column in frame:
        if column.dtype == pl.String and column.name not in numeric and _may_hold_sign(column):
            # Unnamed, because polars takes a name such as ^a$ for a pattern.
            cells = column.alias("")
            signed = (distinct := cells.unique()).filter(distinct.str.contains(_FORMULA))
            if len(signed) and len(formulas := signed.filter(~signed.str.contains(_HARMLESS))):
                changed.append(cells.replace(formulas, "'" + formulas).alias(column.name))
    return frame.with_columns(changed) if changed else frame


def _may_hold_sign(cells: pl.Series) -> bool:
    """If the least and the greatest cell start with letters, or with digits, so do all between."""
    starts = "".join(str(cell or "")[:1] for cell in (cells.min(), cells.max()))
    return not re.fullmatch("[A-z]{2}|[0-9]{2}|[\u4e00-\u9fff]{2}", starts)


# Columns that only Parquet can hold, as the text that stands for them in CSV or Excel

_UUID_BYTES = 16
_OFFSET = re.compile(r"[-+][0-9]{2}:[0-9]{2}")


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with only numbers, dates, booleans and strings."""
    texts = [_as_text(column) for column in frame if not _is_flat(column.dtype)]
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
            import pandas.core.arrays.arrow.extension_types  # noqa: F401 (tells pyarrow of them)

            known = cells.to_frame().to_arrow().to_pandas()[cells.name]
            values = known.astype(object).where(known.notna(), None).tolist()
    texts = [None if value is None else _text(value) for value in values]
    return pl.Series(cells.name, texts, pl.String)


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_text)
    if isinstance(value, bytes):
        # polars does not say which binary columns were UUIDs.
        return str(uuid.UUID(bytes=value)) if len(value) == _UUID_BYTES else value.hex()
    return str(value)


# Parquet, in bounded memory

# polars holds a row group's cells, and a few kilobytes for each column of every earlier group.
# With a column for each of 1,000 classes, this size keeps the sum of the two low.
_CELLS_PER_ROW_GROUP = 8_000_000
_MOST_ROWS_PER_GROUP = 250_000


def _parquet_blocks(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Each run of frames with the same types is written apart, as a later one may be wider."""
    # In the main thread, polars would raise Ctrl-C a second time, during the clearing up.
    with TemporaryFolder() as folder, ThreadPoolExecutor(1) as pool:
        files: list[Path] = []

        def sink(table: pl.LazyFrame) -> None:
            rows = _CELLS_PER_ROW_GROUP // max(len(table.collect_schema()), 1)
            files.append(folder / str(len(files)))
            size = min(rows, _MOST_ROWS_PER_GROUP)
            pool.submit(table.sink_parquet, files[-1], row_group_size=size).result()

        for schema, run in groupby(frames, key=lambda frame: frame.schema):
            sink(register_io_source(lambda *_, run=run: run, schema=schema))  # noqa: B031
        if len(files) != 1:
            scans = [pl.scan_parquet(path, glob=False) for path in files] or [pl.LazyFrame()]
            sink(pl.concat(scans, how="vertical_relaxed", parallel=False))
        with files[-1].open("rb") as whole:
            yield from blocks_of(whole)
