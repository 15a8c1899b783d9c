"""No output destroys another file, no cell changes on its way through, and no litter stays."""

import datetime as dt
import decimal
import os
import re
import subprocess
import sys
import uuid
import zipfile
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from python_calamine import load_workbook

from tallybayes import TallyError, read_table
from tallybayes.io.destinations import (
    check_destination,
    refuse_overwrite,
    remove_stale_parts,
)
from tallybayes.io.output import write_table
from tallybayes.io.reader import open_files, read_loss_matrix
from tallybayes.io.storage import read_words
from tallybayes.io.temporary import TemporaryFolder

TABLE = "x,class\nu,a\nv,b\n"
CONTENTS = {
    "model": b'{"format":"tallybayes","version":2}',
    "page": b"<!DOCTYPE html>\n<html>",
    "table": b'{"format": "csv", "x": 1}\n',
    "sql": b"WITH evidence AS (",
    "onnx": b"\x08\x0a\x12",
    "picture": b"\x89PNG\r\n",
}
NAMES = {"page": "out.html", "table": "out.csv", "picture": "out.png"}


@pytest.mark.parametrize("existing", CONTENTS)
@pytest.mark.parametrize("kind", CONTENTS)
def test_an_output_replaces_only_its_own_kind(tmp_path, kind, existing):
    path = tmp_path / NAMES.get(kind, "out.json")
    path.write_bytes(CONTENTS[existing])
    if kind == existing:
        check_destination(path, kind)
    else:
        with pytest.raises(TallyError, match="would destroy it"):
            check_destination(path, kind)


def test_the_commands_check_their_outputs(cli):
    Path("a.csv").write_text(TABLE)
    Path("b.dat").write_text(TABLE)
    assert "would destroy it" in cli("train", "a.csv", "-o", "b.dat", status=2).err
    assert '".html"' in cli("report", "a.csv", "-o", "x.pdf", status=2).err
    for _ in range(2):
        cli("train", "a.csv", "--classic", "-o", "m.json")


def test_stale_parts_are_removed_and_nothing_else(tmp_path):
    kept = ["s-00000.csv", "s-00001.csv", "s-20240.csv", "s-notes.csv"]
    for name in [*kept, "s-00002.csv", "s-00003.csv"]:
        (tmp_path / name).write_text(TABLE)
    with pytest.raises(TallyError, match="overwrite the input"):
        refuse_overwrite(tmp_path / "s-*.csv", [tmp_path / "s-00003.csv"])
    remove_stale_parts(tmp_path / "s-*.csv", 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == kept


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet"])
def test_a_file_replaced_between_passes_is_noticed(tmp_path, writer):
    for name, cell in (("a", "x"), ("b", "y")):
        getattr(pl.DataFrame({"n": [1, 2], "word": [cell] * 2}), writer)(tmp_path / name)
    (part,) = open_files(tmp_path / "a").typed().parts
    (tmp_path / "b").replace(tmp_path / "a")
    with pytest.raises(TallyError, match="changed while it was being read"):
        part.read()


@pytest.mark.skipif(os.name != "posix", reason="needs file locks")
def test_the_next_run_removes_what_a_killed_one_left(tmp_path):
    script = (
        "import os, pathlib, sys; from tallybayes.io.temporary import *;"
        "kept = TemporaryFolder(pathlib.Path(sys.argv[1])), TemporaryFolder(); os._exit(9)"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script, tmp_path], env=environment, check=False)
    assert len(list(tmp_path.iterdir())) == 2
    in_use = TemporaryFolder(tmp_path)
    write_table([pl.DataFrame({"a": [1]})], tmp_path / "out.csv")
    assert set(tmp_path.iterdir()) == {in_use.path, tmp_path / "out.csv"}


def test_unused_columns_of_any_type_come_back(cli):
    wide, key = decimal.Decimal("1" * 45 + ".25"), uuid.UUID(int=7)
    frame = pd.DataFrame({"x": ["u", "v"], "class": ["a", "b"]})
    frame["period"], frame["range"] = (
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.interval_range(0, 2),
    )
    table = pa.Table.from_pandas(frame)
    for name, cells in {
        "key": pa.array([key.bytes] * 2, pa.uuid()),
        "json": pa.array(['{"a": 1}'] * 2, pa.json_()),
        "list": pa.array([[1.5], []]),
        "wide": pa.array([wide] * 2, pa.decimal256(50, 2)),
        "when": pa.array([dt.datetime(2024, 1, 1)] * 2, pa.timestamp("us", "+05:30")),
    }.items():
        table = table.append_column(name, cells)
    pq.write_table(table, "odd.parquet")
    Path("a.csv").write_text(TABLE)
    cli("train", "a.csv", "--classic", "-o", "m")
    for name in ("out.csv", "out.xlsx", "out.parquet"):
        cli("predict", "m", "odd.parquet", "-o", name)
    assert pl.read_csv("out.csv", infer_schema=False).row(0)[2:9] == (
        *("2024-01", "(0, 1]", str(key), '{"a": 1}', "[1.5]", str(wide)),
        "2024-01-01 05:30:00+05:30",
    )
    same = ["period", "range", "json", "list", "when"]
    assert pq.read_table("out.parquet", columns=same).to_pylist() == table.select(same).to_pylist()


@pytest.mark.parametrize("result", [b"<v>0</v>", b"<v></v>", b""])
def test_a_formula_with_no_stored_result_is_named(cli, result):
    with xlsxwriter.Workbook("made.xlsx") as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(
            [["x", "twice", "class"], ["u", "=2*3", "a"], ["v", "=2*4", "b"]]
        ):
            sheet.write_row(index, 1, row)
    with zipfile.ZipFile("made.xlsx") as made, zipfile.ZipFile("a.xlsx", "w") as changed:
        for name in made.namelist():
            changed.writestr(name, re.sub(b"(?<=</f>)<v>0</v>", result, made.read(name)))
    with pytest.raises(TallyError, match='row 2: column "twice" holds a formula with no stored'):
        read_table("a.xlsx")
    assert "no stored result" in cli("train", "a.xlsx", "--classic", "-o", "m", status=2).err
    cli("train", "a.xlsx", "--ignore", "twice", "--classic", "-o", "m")
    assert "\nu,,a,a," in cli("predict", "m", "a.xlsx").out


def test_a_formula_with_a_result_is_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "x")
        for row, result in enumerate((6, 0), 1):
            sheet.write_formula(row, 0, f"={result}", value=result)
    assert read_table(tmp_path / "a.xlsx")["x"].to_list() == [6, 0]


def test_excel_output_rounds_nothing(tmp_path):
    long, short = decimal.Decimal("0.12345678901234567890"), decimal.Decimal("1.5")
    write_table([pl.DataFrame({"d": [long, short], "f": [0.1 + 0.2, 1e-20]})], tmp_path / "a.xlsx")
    rows = load_workbook(tmp_path / "a.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert rows.to_python()[1:] == [[str(long), 0.1 + 0.2], [1.5, 1e-20]]


def test_word_lists_and_loss_matrices(tmp_path):
    path = tmp_path / "file"
    path.write_text("的\r\n了 和\r\n，\r\n", "gbk")
    assert read_words(path) == ["的", "了", "和", "，"]
    for text in (",0,1\n0,0,1.5\n1,10,0\n", "0 1\n0 0 1.5\n1 10 0\n", "true;0;1\n0;0;1,5\n1;10;0"):
        path.write_text(text)
        assert read_loss_matrix(path) == {"0": {"0": 0, "1": 1.5}, "1": {"0": 10, "1": 0}}
    path.write_text("true,a,b\na,0,1\nb,,0\n")
    with pytest.raises(TallyError, match="line 3"):
        read_loss_matrix(path)


@pytest.mark.parametrize(
    "command",
    [
        "evaluate a.csv --classic --loss loss.csv -o loss.csv",
        "evaluate a.csv --classic --stop-words words.txt -o words.txt",
        "evaluate a.csv --classic --labels words.txt -o words.txt",
        "evaluate mail --classic --test a.csv -o a.csv",
        "predict m.json mail -o mail/ham/1.txt",
        "predict m.json mail/ham -o ./mail/../mail/ham/1.txt",
        "predict m.json s-00001.csv -o s-*.csv",
        "export m.json --scorecard --loss loss.csv -o loss.csv",
    ],
)
def test_no_output_replaces_any_input(cli, tmp_path, command):
    names = ["a.csv", "loss.csv", "words.txt", "s-00001.csv", "mail/ham/1.txt", "mail/spam/1.txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(TABLE)
    # A file beside the classes' folders is no input.
    for _ in range(2):
        cli("train", "mail", "--classic", "-o", "mail/m.json")
    (tmp_path / "mail" / "m.json").rename("m.json")
    assert "overwrite the input" in cli(*command.split(), status=2).err
    assert {(tmp_path / name).read_text() for name in names} == {TABLE}
