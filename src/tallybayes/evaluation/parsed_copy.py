"""A temporary copy of a large file's typed rows, so that its text is parsed only once."""

import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from tallybayes.data.containers.polars import PolarsBatch
from tallybayes.data.source import Part, Rows

# The copy stops growing at this share of the disk's free space. The rest is then parsed again.
_SHARE_OF_DISK = 0.25
# Coding a column pays only if it has this many rows for each distinct value.
_ROWS_PER_VALUE = 10


class ParsedCopy:
    """Stores each part as it is first read, and from then on gives it from the copy.

    The file has no name, so the system removes it however the process ends.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as its parts do.
        weakref.finalize(self, self._file.close)
        self._size = 0
        self._most_bytes = _SHARE_OF_DISK * shutil.disk_usage(tempfile.gettempdir()).free
        # By part: where its bytes start, and how many they are.
        self._extents: dict[int, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def of(self, parts: Iterable[Part]) -> list[Part]:
        return [_CopiedPart(self, number, part) for number, part in enumerate(parts)]

    def read(self, number: int, part: Part) -> Rows:
        if number not in self._extents:
            rows = part.read()
            if self._size < self._most_bytes:
                self._store(number, pickle.dumps(_compact(rows), pickle.HIGHEST_PROTOCOL))
            return rows
        start, length = self._extents[number]
        with self._lock:
            self._file.seek(start)
            stored = self._file.read(length)
        return _with_codes_known(pickle.loads(stored))

    def _store(self, number: int, stored: bytes) -> None:
        with self._lock:
            self._file.seek(self._size)
            self._file.write(stored)
            self._extents[number] = self._size, len(stored)
            self._size += len(stored)


@dataclass
class _CopiedPart:
    copy: ParsedCopy
    number: int
    part: Part

    def read(self) -> Rows:
        return self.copy.read(self.number, self.part)


class _CodedBatch(PolarsBatch):
    """A batch with categories as polars Enums, whose codes differ from part to part."""

    def _order(self, position: int) -> None:
        """The order of such an Enum is an accident."""

    def _join(self, tables: list[pl.DataFrame]) -> pl.DataFrame:
        return super()._join([table.cast({pl.selectors.enum(): pl.String}) for table in tables])


def _compact(rows: Rows) -> Rows:
    """The rows with their categories stored as codes, which are smaller and faster to read."""
    batch, columns = rows.batch, rows.batch.data.get_columns()
    for name, position in batch.binding.positions.items():
        if batch.column(name).type != "category" or columns[position].dtype != pl.String:
            continue
        # Whoever reads the original batch next finds the column already coded.
        codes, levels = batch.known_codes[position] = batch.coded_at(position)
        if len(levels) * _ROWS_PER_VALUE <= batch.rows:
            values = pl.Series(columns[position].name, [*levels, None], pl.Enum(levels))
            columns[position] = values.gather(codes)
    return replace(rows, batch=_CodedBatch(pl.DataFrame(columns), batch.names).bound(batch.binding))


def _with_codes_known(rows: Rows) -> Rows:
    """Takes the stored codes out once, for all the folds that will be cut from these rows."""
    batch = rows.batch
    for position, dtype in enumerate(batch.data.dtypes):
        if dtype == pl.Enum:
            batch.known_codes[position] = batch.coded_at(position)
    return rows
