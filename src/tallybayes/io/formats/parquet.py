"""Parquet. Cells keep the file's own types."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl

from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import (
    OpenFile,
    Wanted,
    check_width,
    no_data_rows,
    row_slices,
    rows_per_chunk,
)
from tallybayes.io.storage import Place, StoredFile, row_place

# polars holds no wider decimals.
_MOST_DIGITS = 38
# Each stretch of a sample costs a row group's decoding, so there are fewer than for text.
_SAMPLE_STRETCHES = 4


@dataclass(frozen=True)
class ParquetChunk:
    stored: StoredFile
    names: tuple[str, ...]
    # Stretches of rows, each a start and a length.
    spans: tuple[tuple[int, int], ...]
    # The whole of each column that polars cannot read, as text.
    wide_decimals: dict[str, pl.Series]

    @property
    def size(self) -> int:
        return sum(length for _, length in self.spans)

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        names = list(wanted or self.names)
        return pl.concat([self._read(names, start, length) for start, length in self.spans])

    def _read(self, names: list[str], start: int, length: int) -> pl.DataFrame:
        with _scanned(self.stored) as table:
            readable = [name for name in names if name not in self.wide_decimals]
            frame = table.select(pl.selectors.by_name(readable)).slice(start, length).collect()
        if len(readable) == len(names):
            return frame
        wide = {name: cells.slice(start, length) for name, cells in self.wide_decimals.items()}
        return pl.DataFrame(
            {name: frame.get_column(name, default=wide.get(name)) for name in names}
        )

    def place(self, row: int) -> Place:
        first_row, _ = self.spans[0]
        return row_place(self.stored.label, first_row + row + 1)

    def split(self, max_rows: int) -> list["ParquetChunk"]:
        return [
            replace(self, spans=((start + rows.start, rows.stop - rows.start),))
            for start, length in self.spans
            for rows in row_slices(length, max_rows)
        ]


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

    whole = ParquetChunk(stored, tuple(names), ((0, rows),), wide_decimals)
    step = rows_per_chunk(len(names))
    starts = (rows * index // _SAMPLE_STRETCHES for index in range(_SAMPLE_STRETCHES))
    sample = replace(whole, spans=tuple((start, step // 100 + 1) for start in starts))
    return OpenFile(
        stored.label,
        names,
        whole.split(step),
        sample if rows > step else None,
        findings=[finding] if lost else [],
        is_typed=True,
    )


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
        stored.check_unchanged()
        raise TallyError(
            "bad-parquet",
            "the Parquet file cannot be read ({reason}).\nExport or copy it again.",
            reason=str(error).partition("\n")[0],
        ).at(stored.label) from error
    stored.check_unchanged()
