"""Whatever the reading options, every container and every export gives the same probabilities.

Each seed makes a table in three forms: what its cells mean, how a program would store them with
their markers still in place, and how a file spells them. The model is trained on the file.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from databases import opened, score
from test_onnx import run

from tallybayes import load

ROWS = 240


class Table:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.labels = rng.integers(2, size=ROWS)
        self.meant, self.stored, self.written = pd.DataFrame(), pd.DataFrame(), pd.DataFrame()
        self.marker = self.one_of("-9", "999", "-99.9")
        self.flags = [f"--missing={self.marker}"]
        self.is_declared = seed % 4 == 3
        self.add_number()
        self.add_category()
        self.add_code()
        self.add_date()

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, name, values, texts, marker=None, marker_text=None):
        """A tenth of the cells hold the marker, if there is one, and a tenth are empty."""
        values, lot = pd.Series(values), self.rng.integers(10, size=ROWS)
        is_empty, is_marked = lot == 0, (lot == 1) & (marker is not None)
        self.meant[name] = values.mask(is_empty | is_marked)
        self.stored[name] = values.mask(is_marked, marker).mask(is_empty)
        self.written[name] = pd.Series(texts).mask(is_marked, marker_text).mask(is_empty, "?")

    def add_number(self):
        values = self.rng.normal(40 + 10 * self.labels, 8).round(1)
        unit = "" if self.is_declared else self.one_of("", " mm", "公斤")
        mark = "." if self.is_declared else self.one_of(".", ",")
        texts = [f"{value}{unit}".replace(".", mark) for value in values]
        if "." in self.marker and mark == ",":
            self.flags.append("--missing=" + self.marker.replace(".", ","))
        self.add("size", values, texts, float(self.marker), self.marker.replace(".", mark))

    def add_category(self):
        levels = ["AA", "Aa", "NA"] if self.is_declared else ["basic", "pro", "été"]
        if not self.is_declared and self.one_of(False, True):
            levels = ["basic", "Basic", "NA"]
            self.flags += ["--case-sensitive", "--not-missing=NA"]
        values = np.array(levels, object)[self.labels + self.rng.integers(2, size=ROWS)]
        is_loose = levels[1] == "pro"
        texts = [self.one_of(own, own, own, own.upper()) if is_loose else own for own in values]
        self.add("plan", values, texts)

    def add_code(self):
        values = (2 * self.labels + self.rng.integers(4, size=ROWS)).astype(float)
        self.flags.append("--kind=code=categorical")
        self.add("code", values, [f"{own:g}" for own in values], float(self.marker), self.marker)

    def add_date(self):
        days = self.rng.integers(12_000, size=ROWS) + 6000 * self.labels
        values = pd.Timestamp("1940-01-01") + pd.to_timedelta(days, "D")
        form = self.one_of("%Y-%m-%d", "%d%b%y", "%d/%m/%y", "%m/%d/%Y")
        form = "%Y-%m-%d" if self.is_declared else form
        marker = pd.Timestamp("1900-01-01") if "Y" in form else None
        if marker:
            self.flags.append(f"--missing={marker:{form}}")
        self.add("born", values, values.strftime(form), marker, marker and f"{marker:{form}}")

    def save(self):
        lines = self.written.assign(label=self.labels)
        if not self.is_declared:
            lines.to_csv("a.csv", sep=";", index=False)
            return "a.csv"
        kinds = ["numeric", "{AA,Aa,NA}", "numeric", 'date "yyyy-MM-dd"', "{0,1}"]
        header = [f"@attribute {name} {kind}" for name, kind in zip(lines, kinds, strict=True)]
        data = lines.to_csv(header=False, index=False)
        Path("a.arff").write_text("\n".join(["@relation a", *header, "@data", data]))
        return "a.arff"


@pytest.fixture(scope="module")
def databases():
    with opened("sqlite") as sqlite, opened("duckdb") as duckdb:
        yield sqlite, duckdb


@pytest.mark.parametrize("seed", range(12))
def test_one_model_file_gives_one_answer(cli, databases, seed):
    table = Table(seed)
    path, learner = table.save(), ["--classic"] * (seed % 3 != 0)
    cli("train", path, "--target", "label", "-o", "m.json", *learner, *table.flags)
    model = load("m.json")
    wanted = model.predict_proba(table.meant)
    for name in table.meant:
        without = model.predict_proba(
            table.meant.assign(**{name: table.meant[name].mask(wanted[:, 0] >= 0)})
        )
        assert not learner or np.abs(without - wanted).max() > 0.05, f"{name} says nothing"

    found = {}
    table.stored.to_parquet("stored.parquet")
    for source in (path, "stored.parquet"):
        cli("predict", "m.json", source, "-o", "scored.parquet")
        found[source] = pd.read_parquet("scored.parquet")[["p_0", "p_1"]]
    for form, frame in {"stored": table.stored, "written": table.written}.items():
        containers = {
            "pandas": frame,
            "polars": pl.from_pandas(frame),
            "arrow": pa.Table.from_pandas(frame),
            "array": frame.to_numpy(object),
            "records": frame.to_dict("records"),
        }
        found |= {f"{form} {name}": model.predict_proba(X) for name, X in containers.items()}
        found[f"{form} rows"] = [model.predict_proba(row)[0] for row in containers["records"][:20]]
        for db in databases:
            db.store(frame)
            found[f"{form} {db.dialect}"] = score(db, model.to_sql("t", db.dialect), 2)[1]
    for matrix in (False, True):
        rows = table.stored.assign(plan=table.written["plan"])
        found[f"onnx {matrix=}"] = run(model.to_onnx(matrix=matrix), rows)[1]
    assert {len(own) for own in found.values()} == {20, ROWS}
    wrong = [
        name for name, own in found.items() if not np.allclose(own, wanted[: len(own)], 0, 1e-9)
    ]
    assert wrong == []
