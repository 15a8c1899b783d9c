"""read_table on clean files of each format, beside the reader that a user would otherwise call."""

import gzip
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import generated
import pandas as pd
import polars as pl
from generated import labelled_frame
from scipy.io.arff import loadarff
from sklearn.datasets import dump_svmlight_file, load_files, load_svmlight_file
from stopwatch import Stopwatch

from cases.case import Case, Comparison, Setup

_SMALL_ROWS = 100
_LARGE_FILE_TARGETS = {"json-lines": 0.5}


class Format(NamedTuple):
    about: str
    suffix: str
    rows: int
    write: Callable[[int, Path], object]
    beside: str
    read: Callable[[Path], Any]


def _documents(rows: int) -> pl.DataFrame:
    y = generated.labels(rows, 5)
    return pl.DataFrame({"class": y, "text": generated.texts(y, 30)})


def _decimals(rows: int, columns: int) -> pl.DataFrame:
    return pl.DataFrame(generated.numbers(generated.labels(rows, 5), columns).round(4))


def _write_gzip(rows: int, path: Path) -> None:
    path.write_bytes(gzip.compress(labelled_frame(rows).write_csv().encode(), compresslevel=1))


def _write_gbk(rows: int, path: Path) -> None:
    path.write_text(labelled_frame(rows).write_csv().replace("level ", "等级"), "gbk")


def _write_arff(rows: int, path: Path) -> None:
    table = labelled_frame(rows).with_columns(pl.col(pl.String).str.replace(" ", "_"))
    lines = ["@relation generated"]
    for column in table:
        values = "{" + ",".join(map(str, column.unique().sort())) + "}"
        lines.append(f"@attribute {column.name} {'numeric' if column.dtype.is_float() else values}")
    path.write_text("\n".join([*lines, "@data", table.write_csv(include_header=False)]))


def _write_libsvm(rows: int, path: Path) -> None:
    y = generated.labels(rows, 2)
    X = generated.numbers(y, 100).round(3)
    dump_svmlight_file(X * (X > 1), y, str(path), zero_based=False)


def _write_folder(rows: int, path: Path) -> None:
    for index, (label, text) in enumerate(_documents(rows).iter_rows()):
        folder = path / f"topic{label}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{index}.txt").write_text(text)


def _write_fasttext(rows: int, path: Path) -> None:
    lines = (f"__label__{label} {text}\n" for label, text in _documents(rows).iter_rows())
    path.write_text("".join(lines))


def _read_fasttext(path: Path) -> pd.DataFrame:
    lines = path.read_text().splitlines()
    return pd.DataFrame([line.removeprefix("__label__").split(" ", 1) for line in lines])


def _write_markdown(rows: int, path: Path) -> None:
    table = labelled_frame(rows)
    header, *body = table.write_csv(separator="|").splitlines()
    rule = "|".join(["---"] * table.width)
    path.write_text("".join(f"|{line}|\n" for line in [header, rule, *body]))


def _write_orange(rows: int, path: Path) -> None:
    table = labelled_frame(rows)
    types = ["continuous" if dtype.is_float() else "discrete" for dtype in table.dtypes]
    roles = ["class" if name == "class" else "" for name in table.columns]
    preamble = "".join("\t".join(line) + "\n" for line in (table.columns, types, roles))
    path.write_text(preamble + table.write_csv(separator="\t", include_header=False))


def _csv(about: str, rows: int, table: Callable[[int], pl.DataFrame]) -> Format:
    def write(rows: int, path: Path) -> None:
        table(rows).write_csv(path)

    return Format(about, ".csv", rows, write, "polars.read_csv", pl.read_csv)


def _by_polars(method: str) -> Callable[[int, Path], object]:
    return lambda rows, path: getattr(labelled_frame(rows), method)(path)


_CSV_FILES = {
    "mixed": _csv("20 mixed columns", 500_000, labelled_frame),
    "wide": _csv("2,000 decimal columns", 3000, partial(_decimals, columns=2000)),
    "text": _csv("text and a label", 200_000, _documents),
}
_OTHER_FORMATS = {
    "gzip": Format("gzipped CSV", ".csv.gz", 50_000, _write_gzip, "polars.read_csv", pl.read_csv),
    "gbk": Format(
        "CSV in GBK", ".csv", 50_000, _write_gbk, "pandas", partial(pd.read_csv, encoding="gbk")
    ),
    "parquet": Format(
        "Parquet", ".parquet", 500_000, _by_polars("write_parquet"), "polars", pl.read_parquet
    ),
    "excel": Format(
        "Excel",
        ".xlsx",
        5000,
        _by_polars("write_excel"),
        "pandas with calamine",
        partial(pd.read_excel, engine="calamine"),
    ),
    "json-lines": Format(
        "JSON Lines", ".jsonl", 100_000, _by_polars("write_ndjson"), "polars", pl.read_ndjson
    ),
    "json": Format("JSON array", ".json", 30_000, _by_polars("write_json"), "polars", pl.read_json),
    "arff": Format("ARFF", ".arff", 20_000, _write_arff, "SciPy's loadarff", loadarff),
    "libsvm": Format(
        "libsvm", ".svm", 20_000, _write_libsvm, "load_svmlight_file", load_svmlight_file
    ),
    "folder": Format(
        "folders of texts",
        "",
        5000,
        _write_folder,
        "load_files",
        partial(load_files, encoding="utf-8"),
    ),
    "fasttext": Format("fastText", ".txt", 50_000, _write_fasttext, "str.split", _read_fasttext),
    "markdown": Format(
        "Markdown",
        ".md",
        5000,
        _write_markdown,
        "pandas",
        partial(pd.read_csv, sep="|", skiprows=[1]),
    ),
    "orange": Format(
        "Orange",
        ".tab",
        50_000,
        _write_orange,
        "pandas",
        partial(pd.read_csv, sep="\t", skiprows=[1, 2]),
    ),
}


def cases(setup: Setup) -> Iterator[Case]:
    for section, formats in (("csv", _CSV_FILES), ("formats", _OTHER_FORMATS)):
        for name, kind in formats.items():
            sizes = {f"read {rows:,} rows": rows for rows in (_SMALL_ROWS, setup.rows(kind.rows))}
            ours, peer = (
                partial(_time_reading, setup, name, kind, sizes, read)
                for read in (_read_table, kind.read)
            )
            targets = None, _LARGE_FILE_TARGETS.get(name)
            comparisons = list(map(Comparison, sizes, [kind.beside] * 2, targets))
            yield Case(f"read-{name}", section, kind.about, ours, peer, comparisons)


def _read_table(path: Path) -> pl.DataFrame:
    from tallybayes import read_table

    return read_table(path)


def _time_reading(
    setup: Setup,
    name: str,
    kind: Format,
    sizes: dict[str, int],
    read: Callable[[Path], Any],
    stopwatch: Stopwatch,
) -> None:
    for step, rows in sizes.items():
        path = setup.file(f"{name}-{rows}{kind.suffix}", partial(kind.write, rows))
        stopwatch.call(step, partial(read, path))
