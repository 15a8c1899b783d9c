"""Parquet. Cells keep the file's own types."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import polars as pl

from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import (
    OpenFile,
    RowChunk,
    Wanted,
    check_width,
    no_data_rows,
)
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
    wide_decimals = _read_with_pyarrow(stored, too_wide) if too_wide else {}
    lost = [name for name in too_wide if name not in wide_decimals]
    names = [name for name in schema if name not in lost]
    finding = Message(
        "wide-decimals", "{names:list} skipped, as such wide decimals need pyarrow", names=lost
    )

    read = partial(_read, stored, names, wide_decimals)
    whole = RowChunk(range(rows), range(1, rows + 1), stored.label, read=read)
    parts = whole.in_parts(len(names))
    starts = (rows * index // _SAMPLE_STRETCHES for index in range(_SAMPLE_STRETCHES))
    sample = (
        [whole.sliced(start, parts[0].size // 100 + 1) for start in starts] if parts[1:] else []
    )
    findings = [finding] if lost else []
    return OpenFile(stored.label, names, parts, sample, findings=findings, is_typed=True)


def _read(
    stored: StoredFile,
    names: list[str],
    wide: dict[str, pl.Series],
    rows: range,
    wanted: Wanted | None,
) -> pl.DataFrame:
    """`wide` holds the whole of each column that polars cannot read, as text."""
    names = list(wanted or names)
    with _scanned(stored) as table:
        readable = pl.selectors.by_name([name for name in names if name not in wide])
        frame = table.select(readable).slice(rows.start, len(rows)).collect()
    if frame.width == len(names):
        return frame
    columns = frame.to_dict() | {name: wide[name].slice(rows.start, len(rows)) for name in wide}
    return pl.DataFrame({name: columns[name] for name in names})


def _read_with_pyarrow(stored: StoredFile, names: list[str]) -> dict[str, pl.Series]:
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        return {}
    table = ParquetFile(stored.path).read(names)
    return {name: pl.Series(name, table[name].cast("string")) for name in names}


@contextmanager
def _scanned(stored: StoredFile) -> Iterator[pl.LazyFrame]:
    # Without this, polars panics at a time zone given as an offset, such as +05:30.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    try:
        yield pl.scan_parquet(stored.path, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        stored.read(0, 0)
        raise TallyError(
            "bad-parquet",
            "the Parquet file cannot be read ({reason}).\nExport or copy it again.",
            reason=str(error).partition("\n")[0],
        ).at(stored.label) from error
    stored.read(0, 0)
