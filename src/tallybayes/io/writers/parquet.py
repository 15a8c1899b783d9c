"""Write frames to one Parquet file as they arrive, in bounded memory."""

import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from queue import Full, Queue
from typing import IO

import polars as pl
from polars.io.plugins import register_io_source

from tallybayes.io.temporary import temporary_folder

_SECONDS_BETWEEN_CHECKS = 0.1
# polars holds a row group's cells, and a few kilobytes for each column of every earlier group.
# With a column for each of 1,000 classes, this size keeps the sum of the two low.
_CELLS_PER_ROW_GROUP = 8_000_000
_MOST_ROWS_PER_GROUP = 250_000


def write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Each run of frames with the same types is written apart, as a later one may be wider."""
    folder, runs = temporary_folder(), list[Path]()
    try:
        for schema, run in groupby(frames, key=lambda frame: frame.schema):
            runs.append(folder.path / str(len(runs)))
            _sink(run, schema, runs[-1])
        if len(runs) == 1:
            with runs[0].open("rb") as written:
                shutil.copyfileobj(written, file)
        else:
            scans = [pl.scan_parquet(path, glob=False) for path in runs] or [pl.LazyFrame()]
            _write(pl.concat(scans, how="vertical_relaxed", parallel=False), file)
    finally:
        folder.remove()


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
