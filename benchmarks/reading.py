"""Time read_table beside polars.read_csv on clean files: python benchmarks/reading.py"""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from tallybayes.tables.files import read_table

REPEATS = 7


def tables():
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


def seconds(read, path):
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main():
    print("| table | MB | `polars.read_csv`, ms | `read_table`, ms | ratio |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, table, quoting in tables():
            table.write_csv(path, quote_style=quoting)
            runs = [[seconds(r, path) for r in (pl.read_csv, read_table)] for _ in range(REPEATS)]
            peer, ours = np.min(runs, axis=0) * 1000
            size = path.stat().st_size / 1e6
            print(f"| {name} | {size:.3g} | {peer:.0f} | {ours:.0f} | {ours / peer:.1f} |")


if __name__ == "__main__":
    main()
