"""Parquet. Cells keep the file's own types."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import polars as pl

from tallybayes.errors import Message, TallyError, translatable
from tallybayes.io.chunks import OpenFile, RowChunk, check_width, no_data_rows
from tallybayes.io.storage import StoredFile

# polars holds no wider decimals.
_MOST_DIGITS = 38
# Each stretch of a sample costs a row group's decoding, so there are fewer than for text.
_SAMPLE_STRETCHES = 4


def is_parquet(stored: StoredFile) -> bool:
    """A table's first column could be named PAR1, but text would follow that."""
    return stored.read(0, 4) == b"PAR1" and not stored.read(4, 8).decode("latin-1").isprintable()


def open_parquet(stored: StoredFile) -> OpenFile:
    with _scanned(stored) as table:
        schema = table.collect_schema()
        check_width(len(schema), stored.label)
        rows = table.select(pl.len()).collect().item()
    if not rows or not schema:
        raise no_data_rows(stored.label)
    too_wide = [
        name
        for name, dtype in schema.items()
        if isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > _MOST_DIGITS
    ]
    wide: dict[str, pl.Series] = {}
    with suppress(ImportError):
        if too_wide:
            from pyarrow.parquet import ParquetFile

            decimals = ParquetFile(stored.path).read(too_wide)
            wide = {name: pl.Series(decimals[name].cast("string")) for name in too_wide}
    names = [name for name in schema if name in wide or name not in too_wide]

    read = partial(_read, stored, names, wide)
    whole = RowChunk(range(rows), range(1, rows + 1), stored.label, read=read)
    opened = OpenFile(stored.label, names, parts := whole.in_parts(len(names)), is_typed=True)
    if len(parts) > 1:
        starts = (rows * index // _SAMPLE_STRETCHES for index in range(_SAMPLE_STRETCHES))
        opened.sample = [whole.sliced(start, parts[0].size // 100 + 1) for start in starts]
    if too_wide and not wide:
        template = translatable("{names:list} skipped, as such wide decimals need pyarrow")
        opened.findings.append(Message("wide-decimals", template, names=too_wide))
    return opened


def _read(
    stored: StoredFile, names: list[str], wide: dict[str, pl.Series], rows: range, wanted: Any
) -> pl.DataFrame:
    """`wide` holds the whole of each column that polars cannot read, as text."""
    names = list(wanted or names)
    with _scanned(stored) as table:
        readable = pl.selectors.by_name([name for name in names if name not in wide])
        columns = table.select(readable).slice(rows.start, len(rows)).collect().to_dict()
    columns |= {name: cells.slice(rows.start, len(rows)) for name, cells in wide.items()}
    return pl.DataFrame({name: columns[name] for name in names})


@contextmanager
def _scanned(stored: StoredFile) -> Iterator[pl.LazyFrame]:
    # Without this, polars panics at a time zone given as an offset, such as +05:30.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    try:
        yield pl.scan_parquet(stored.path, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        stored.read(0, 0)  # A change to the file would be the better reason.
        raise TallyError(
            "bad-parquet",
            "the Parquet file cannot be read ({reason}).\nExport or copy it again.",
            reason=str(error).partition("\n")[0],
        ).at(stored.label) from error
    stored.read(0, 0)  # polars opened the path itself, so it may have read another file.
