"""One table, saved in many ways, always reads as the same frame."""

import csv
import datetime as dt
import gzip
import io
import json
import random
import sys
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from tallybayes.data.input_schema import InputSchema
from tallybayes.errors import TallyWarning
from tallybayes.io.reader import open_files, read_table

NAMES = ["城市", "plan", "spend", "joined", "code", "class"]
DRAW = random.Random(0)
ROWS = [
    [
        DRAW.choice(["上海", "北京", "广州"]),
        DRAW.choice(["basic", "plus", "pro"]) if index != 7 else None,
        round(DRAW.uniform(600, 2400), 2) if index != 4 else None,
        dt.date(2024, 1, 1) + dt.timedelta(DRAW.randrange(360)),
        DRAW.choice(["007", "010", "120"]),
        DRAW.choice(["stay", "leave"]),
    ]
    for index in range(40)
]
EXPECTED = pl.DataFrame(ROWS, NAMES, orient="row")


def text(separator=",", number=str, date=str, missing="", quoting=csv.QUOTE_MINIMAL):
    def cell(value):
        spell = {float: number, dt.date: date, str: str}
        return missing if value is None else spell[type(value)](value)

    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, lineterminator="\n", quoting=quoting)
    writer.writerows([NAMES, *([cell(value) for value in row] for row in ROWS)])
    return buffer.getvalue()


def european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


CLEAN = text()
HEADER, BODY = CLEAN.split("\n", 1)
VARIANTS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "gbk": CLEAN.encode("gbk"),
    "utf-16 tabs": text("\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "gzip of gbk": gzip.compress(CLEAN.encode("gbk")),
    "pipes": text("|"),
    "full-width commas": text("，"),
    "spaces": text(" ", missing="?"),
    "aligned": text(" ", missing="NA").replace(" ", "   ").replace("\n", " \n  "),
    "spaces and decimal commas": text(" ", european, missing="?"),
    "comma and space": text(missing="?").replace(",", ", "),
    "comma, space and quotes": text(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": HEADER + ",\n" + BODY,
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "empty rows": "\n\n" + CLEAN.replace("stay\n", "stay\n\n,,,,,\n  \n") + "\n\n",
    "titles": "客户名单,,,,,\nExported,2024-12-31,,,,\n,,,,,\n" + CLEAN,
    "narrow titles": "Customers, by city\nsep=,\n" + CLEAN,
    "group names": "who,who,what,what,,\n" + CLEAN,
    "units": HEADER + "\n,,元,,,\n" + BODY,
    "totals": CLEAN + "合计,,58000.5,,,\n\n",
    "code fence": "```csv\n" + CLEAN + "```\n",
    "fenced json": "```json\n" + EXPECTED.write_json() + "\n```\n",
    "header spaces": HEADER.replace(",", " ,") + "\n" + BODY,
    "european": text(";", european, lambda day: f"{day:%d.%m.%Y}"),
    "american": text(",", lambda n: f"${n:,.2f}", lambda d: f"{d.month}/{d.day}/{d:%y}", "#N/A"),
    "chinese": text(",", lambda n: f"{n}元", lambda d: f"{d.year}年{d.month}月{d.day}日", "null"),
    "month names": text(date=lambda day: f"{day:%d-%b-%y}", missing="N/A"),
    "case and width": CLEAN.replace("basic", "BASIC ", 2).replace("stay", "ｓｔａｙ", 1),
    "single quotes": text(quoting=csv.QUOTE_ALL).replace('"', "'"),
    "joined": HEADER + "\n" + BODY.replace("stay\n", f"stay\n\ufeff{HEADER}\n", 2),
    "blank rows below": CLEAN + ",,,,,\r\n" * 200_000,
    "markdown": "Customers\n\n"
    + "".join(f"| {line} |\n" for line in text("|").splitlines()).replace("\n", "\n|:--|--:|\n", 1),
    "json under a comment": "// exported\n" + EXPECTED.write_ndjson(),
    "json array": json.dumps(
        [dict(zip(NAMES, r, strict=True)) for r in ROWS], default=str, indent=1
    ),
    "json lines": "\n".join(
        json.dumps(dict(zip(NAMES, r, strict=True)), default=str) for r in ROWS
    ),
}


def save(folder, content, name="export [1] 表.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(paths, **arguments):
    return open_files(paths).typed(**arguments).collect()


@pytest.mark.parametrize("variant", VARIANTS)
def test_reads_as_the_clean_table(tmp_path, variant):
    assert_frame_equal(read(save(tmp_path, VARIANTS[variant])), EXPECTED, check_exact=True)


@pytest.mark.parametrize("trained_on", ["clean", "european", "american"])
@pytest.mark.parametrize("predicting", ["clean", "european", "american"])
def test_a_model_reads_files_saved_in_another_style(tmp_path, trained_on, predicting):
    columns = open_files(save(tmp_path, VARIANTS[trained_on])).typed().columns
    assert_frame_equal(read(save(tmp_path, VARIANTS[predicting]), like=columns), EXPECTED)


def test_one_row_is_read_as_in_training(tmp_path):
    columns = open_files(save(tmp_path, VARIANTS["european"])).typed().columns
    used = [column for column in columns[1:5] if column.name != "plan"]
    model = InputSchema(columns=used, target=columns[-1], named=True)
    path = save(tmp_path, "CODE;Joined ;spend;sent\n120;03.04.2024;1.250;1/2/24\n")
    with pytest.warns(TallyWarning, match="semicolons"):
        table = read_table(path, like=model)
    assert table.columns == ["code", "joined", "spend", "sent"]
    assert table.rows() == [("120", dt.date(2024, 4, 3), 1250, "1/2/24")]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(VARIANTS["gzip of gbk"])))
    assert_frame_equal(read("-"), EXPECTED)


def test_parquet(tmp_path):
    path = tmp_path / "table[1].parquet"
    EXPECTED.with_columns(pl.col("plan").cast(pl.Categorical)).write_parquet(path)
    assert_frame_equal(read(path), EXPECTED)


def test_excel_with_a_cover_a_title_a_margin_and_totals(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "d/m/yy"}) as book:
        book.add_worksheet("Cover").write(0, 0, "Read me")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Customers")
        for number, row in enumerate([NAMES, *ROWS, ["Total", None, 58000.5]], 3):
            sheet.write_row(number, 2, row)
    typed = open_files(path).typed()
    assert_frame_equal(typed.collect(), EXPECTED)
    assert [found.kind for found in typed.notes[0].fields["findings"]] == [
        "sheet-chosen",
        "titles",
        "footer",
    ]


def test_excel_97():
    # NAMES and ROWS, saved with xlwt.
    assert_frame_equal(read(Path(__file__).parents[1] / "fixtures" / "same_table.xls"), EXPECTED)


def test_many_files_are_matched_by_name(tmp_path):
    first = save(tmp_path, EXPECTED[:25].write_csv(), "a.csv")
    EXPECTED[25:].select(NAMES[::-1]).rename({"plan": "PLAN"}).write_parquet(tmp_path / "b.parquet")
    assert_frame_equal(read([first, tmp_path / "b.parquet"]), EXPECTED)


@pytest.mark.filterwarnings("error")
def test_a_clean_file_needs_no_note(tmp_path):
    assert read_table(save(tmp_path, CLEAN)).height == 40


def test_cells_come_back_as_written(tmp_path):
    (part,) = open_files(save(tmp_path, VARIANTS["american"])).typed(only=["spend"]).parts
    cells, typed = part.read_with_cells()
    assert cells.rows() == list(map(tuple, csv.reader(io.StringIO(VARIANTS["american"]))))[1:]
    assert_frame_equal(typed, EXPECTED.select("spend"))


@pytest.mark.parametrize("cell", ["−1", "Sië Dômä-Neçmîmö", "å£1.50", "㎡℃№", "👩‍🎨\x1b[0m"])
def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path, cell):
    path = save(tmp_path, f"a,b\n{cell},x\n{cell},y\n")
    assert open_files(path).typed({"a": "text"}).collect()["a"].to_list() == [cell, cell]


def test_gbk_that_starts_late(tmp_path):
    content = "city,n\n" + "Paris,1\n" * 30_000 + "上海市浦东新区,2\n北京市朝阳区,3\n"
    assert read(save(tmp_path, content.encode("gbk")))["city"][-1] == "北京市朝阳区"
