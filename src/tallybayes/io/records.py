"""Parquet and JSON Lines: formats that name their own columns, and have no layout to find."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, pairwise

import msgspec
import polars as pl

from tallybayes.errors import TallyError
from tallybayes.io import chunks as sizes
from tallybayes.io.chunks import OpenFile, Wanted, check_width, no_rows
from tallybayes.io.dialect import LINES
from tallybayes.io.storage import Stored, undecodable

# Python's json module writes these constants, though JSON has none.
_STRING_OR_CONSTANT = re.compile(rb'("(?:[^"\\\n]++|\\.)*+"?)|NaN|-?Infinity')


@dataclass(frozen=True)
class ParquetChunk:
    """Stretches of rows, each a start and a length. Cells keep the file's own types."""

    stored: Stored
    spans: tuple[tuple[int, int], ...]

    @property
    def size(self) -> int:
        return sum(length for _, length in self.spans)

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        with _parquet(self.stored) as table:
            if wanted:
                table = table.select(pl.selectors.by_name(*wanted))
            return pl.concat([table.slice(*span).collect() for span in self.spans])

    def place(self, row: int) -> str:
        return f"{self.stored.label}, row {self.spans[0][0] + row + 1}"


def open_parquet(stored: Stored) -> OpenFile:
    with _parquet(stored) as table:
        names = table.collect_schema().names()
        check_width(len(names), stored.label)
        rows = table.select(pl.len()).collect().item()
    if not rows or not names:
        raise no_rows(stored.label)
    step = sizes.CHUNK_CELLS // max(len(names), sizes.NARROW) + 1
    chunks = [ParquetChunk(stored, ((at, min(step, rows - at)),)) for at in range(0, rows, step)]
    # Each stretch costs a row group's decoding, so there are fewer than for text.
    spans = tuple((rows * quarter // 4, step // 100 + 1) for quarter in range(4))
    return OpenFile(
        stored.label, names, chunks, ParquetChunk(stored, spans) if rows > step else None
    )


@contextmanager
def _parquet(stored: Stored) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(stored.path, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise TallyError(
            f"{stored.label}: the Parquet file cannot be read ({str(error).splitlines()[0]}).\n"
            "Export or copy it again."
        ) from error


@dataclass(frozen=True)
class JsonChunk:
    """Whole lines of a UTF-8 file, one object to a line. Every value is read as text."""

    stored: Stored
    names: tuple[str, ...]
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        schema = dict.fromkeys(wanted or self.names, pl.String)
        try:
            return pl.read_ndjson(b"\n".join(line for _, line in self._lines()), schema=schema)
        except pl.exceptions.PolarsError as error:
            raise TallyError(f"{self.stored.label}: {error}.\nCheck the JSON.") from error

    def place(self, row: int) -> str:
        return self._place(next(islice(self._lines(), row, None))[0])

    def keys(self) -> dict[str, object]:
        """Every key of its objects, in order of appearance. This also checks each line."""
        keys: dict[str, object] = {}
        for index, line in self._lines():
            try:
                record = msgspec.json.decode(line)
            except UnicodeDecodeError:
                raise undecodable(self._place(index), "UTF-8") from None
            except (msgspec.DecodeError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise TallyError(
                    f"{self._place(index)}: this line is not a JSON object.\n"
                    'JSON Lines holds one row on each line, such as {"age": 40}.'
                )
            keys |= record
        return keys

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        data = self.stored.read(self.start, self.stop)
        if b"NaN" in data or b"Infinity" in data:
            data = _STRING_OR_CONSTANT.sub(lambda found: found[1] or b'"%b"' % found[0], data)
        return ((index, line) for index, line in enumerate(data.splitlines()) if line.strip())

    def _place(self, index: int) -> str:
        return f"{self.stored.label}, line {self.stored.line_at(self.start) + index}"


def open_json_lines(stored: Stored) -> OpenFile:
    names: dict[str, None] = {}
    spans = []
    for span in pairwise(LINES.cuts(stored, stored.text_start, sizes.CHUNK_BYTES)):
        if keys := JsonChunk(stored, (), *span).keys():
            spans.append(span)
        names |= dict.fromkeys(keys)
        check_width(len(names), stored.label)
    if not names:
        raise no_rows(stored.label)
    chunks = [JsonChunk(stored, (*names,), *span) for span in spans]
    return OpenFile(stored.label, [*names], chunks, decimal_hint=".")
