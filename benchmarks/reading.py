"""read_table beside polars.read_csv, on clean files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from targets import Result, compare

from tallybayes import read_table


def _tables() -> Iterator[tuple[str, pl.DataFrame, Any]]:
    """Each table's name, its frame, and how it is quoted."""
    draw = np.random.default_rng(0)
    rows = 800_000
    words = pl.Series(["alpha", "beta", "gamma", "delta"])
    mixed = pl.DataFrame(
        {f"x{n}": draw.normal(size=rows).round(4) for n in range(8)}
        | {f"n{n}": draw.integers(0, 1000, rows) for n in range(4)}
        | {f"c{n}": words.gather(draw.integers(0, 4, rows)) for n in range(7)}
    )
    prose = pl.concat_str("^c.*$", "^c.*$", "n0", separator=" ").alias("text")
    yield "50 decimal columns", pl.DataFrame(draw.normal(size=(100_000, 50))), "necessary"
    yield "50 integer columns", pl.DataFrame(draw.integers(0, 16, (rows, 50))), "necessary"
    yield "12 numbers, 7 categories", mixed, "necessary"
    yield "the same, strings quoted", mixed, "non_numeric"
    yield "text and a label", mixed.select(prose, "c0"), "necessary"
    yield "2,000 columns", pl.DataFrame(draw.normal(size=(8000, 2000)).round(3)), "necessary"
    yield "12 numbers, 7 categories", mixed[:40_000], "necessary"
    yield "12 numbers, 7 categories", mixed[:200], "necessary"


def clean_files(folder: Path) -> Iterator[Result]:
    path = folder / "table.csv"
    for name, table, quoting in _tables():
        table.write_csv(path, quote_style=quoting)
        reads = (lambda: read_table(path), lambda: pl.read_csv(path))
        yield compare(f"{name}, {path.stat().st_size / 1e6:.3g} MB", "polars.read_csv", *reads, 7)
