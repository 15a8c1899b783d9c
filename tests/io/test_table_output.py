"""Results are written whole, and text in them stays text."""

import csv
import datetime as dt
import errno
import io
import os
import re
import subprocess
import sys
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from python_calamine import load_workbook

from tallybayes.errors import TallyError
from tallybayes.io.destinations import atomic_write, refuse_overwrite
from tallybayes.io.output import write_table

FORMULAS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1", "-inf"]
HARMLESS = ["-", "+", "-5", "+1.5e3", "-1,200.50", "-5%", "-$3", "a=b", "<=30", "上海", 'a,"b"\nc']
CELLS = pl.DataFrame({"=name": FORMULAS + HARMLESS, "p": -0.5})
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def csv_rows(path, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("OUT.TSV", "\t")])
def test_csv_defuses_formulas_only(tmp_path, name, separator):
    write_table([CELLS[:3], CELLS[3:]], tmp_path / name)
    expected = ["'=name", *("'" + cell for cell in FORMULAS), *HARMLESS]
    rows = csv_rows(tmp_path / name, delimiter=separator)
    assert [row[0] for row in rows] == expected
    assert {row[1] for row in rows[1:]} == {"-0.5"}
    assert (tmp_path / name).read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize("ends", [("1", "z"), ("a", "z"), ("1", "9"), ("", "中"), ("中", "文")])
@pytest.mark.parametrize("formula", [*FORMULAS, "\u3000=1"])
def test_a_formula_is_found_among_any_other_cells(capsysbinary, ends, formula):
    write_table([pl.DataFrame({"x": [ends[0], formula, ends[1]]})], None)
    assert f"'{formula}" in capsysbinary.readouterr().out.decode()


def test_verbatim(tmp_path):
    write_table([CELLS], tmp_path / "out.csv", verbatim=True)
    assert [row[0] for row in csv_rows(tmp_path / "out.csv")] == ["=name", *FORMULAS, *HARMLESS]


def test_standard_output(capsysbinary):
    write_table([pl.DataFrame({"^x$": ["=a"], "城市": [[1, 2]]})] * 2, None)
    assert capsysbinary.readouterr().out.decode() == "^x$,城市\n" + '\'=a,"[1, 2]"\n' * 2


def test_excel_holds_no_formula_and_loses_no_digit(tmp_path):
    text = ["=1+1", "{=A1}", "<r><t>x</t></r>"]
    columns = {"text": text, "code": ["007", "120", "9"], "n": ["1.50", "2", None]}
    table = pl.DataFrame(columns | {"id": [10**17 + 1] * 3, "day": [dt.date(2024, 3, 5)] * 3})
    write_table([table], tmp_path / "out.xlsx")
    book = load_workbook(tmp_path / "out.xlsx")
    header, *rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert header == table.columns
    assert [row[0] for row in rows] == text
    assert rows[0][1:] == ["007", 1.5, str(10**17 + 1), dt.date(2024, 3, 5)]
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        assert not re.search(rb"<f[ >]", archive.read("xl/worksheets/sheet1.xml"))


@pytest.mark.parametrize(
    "cells", [["x" * 40_000], ["😀" * 20_000], range(1_048_576)], ids=["long", "emoji", "tall"]
)
def test_excel_refuses_what_it_would_cut(tmp_path, cells):
    with pytest.raises(TallyError, match="holds at most"):
        write_table([pl.DataFrame({"a": cells})], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_parquet_widens_a_column_that_changes_type(tmp_path):
    frames = [pl.DataFrame({"a": [1], "b": ["=x"]}), pl.DataFrame({"a": [1.5], "b": ["y"]})]
    write_table(iter(frames), tmp_path / "out.parquet")
    expected = pl.DataFrame({"a": [1, 1.5], "b": ["=x", "y"]}, strict=False)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), expected)


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
@pytest.mark.parametrize(
    ("fault", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "disk full"), TallyError)],
)
def test_a_failure_leaves_the_old_file_whole(tmp_path, name, fault, seen):
    def frames():
        yield CELLS
        raise fault

    (tmp_path / name).write_text("old")
    with pytest.raises(seen):
        write_table(frames(), tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


@posix
def test_replacing_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "model.json", tmp_path / "link.json"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    with atomic_write(link) as temporary:
        temporary.write_text("new")
        assert target.read_text() == "old"
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert target.stat().st_mode & 0o777 == 0o600
    with pytest.raises(TallyError, match="overwrite the input"):
        refuse_overwrite(link, [tmp_path / "absent.csv", target])
    refuse_overwrite(tmp_path / "other.json", [target])


@pytest.mark.parametrize(("name", "message"), [("a.xls", "extension"), ("no/a.csv", "no folder")])
def test_bad_output_is_refused_early(tmp_path, name, message):
    with pytest.raises(TallyError, match=message):
        write_table([], tmp_path / name)


@posix
def test_a_folder_or_an_impossible_name_is_refused_and_leaves_nothing(tmp_path):
    (tmp_path / "a.csv").mkdir()
    for name, reason in (("a.csv", "this is a folder"), ("n" * 300 + ".csv", "name too long")):
        with pytest.raises(TallyError, match=reason):
            write_table([CELLS], tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.fixture
def predict(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x,class\n" + "u,a\nv,b\n" * 20_000)
    cli("train", "t.csv", "--classic", "-o", "m")
    return ["predict", "m", "t.csv"]


@posix
@pytest.mark.parametrize("output", [[], ["-o", "/dev/stdout"]])
def test_a_closed_pipe_ends_quietly(predict, output):
    command = [sys.executable, "-m", "tallybayes", *predict, *output]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"x,class,prediction")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("code", "status"), [(errno.EPIPE, 0), (errno.EINVAL, 0), (errno.ENOSPC, 2)]
)
def test_a_closed_pipe_is_no_error_on_any_system_but_a_full_disk_is(
    cli, monkeypatch, predict, code, status
):
    class Failing(io.BytesIO):
        def writelines(self, _):
            raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", io.TextIOWrapper(Failing()))
        error = cli(*predict, status=status).err
    assert "standard output: No space left" in error if status else not error
