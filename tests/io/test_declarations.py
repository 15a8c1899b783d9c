"""What a file declares is believed, and a table that only looks as if it did is left alone."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from tallybayes import NaiveBayes, TallyError, TallyWarning, load, read_table

GENES = (
    '@relation genes\n@attribute genotype {AA,Aa,aa}\n@attribute seen date "yy-MM-dd"\n'
    "@attribute class {EU,NA,AS}\n@data\n" + "AA,19-01-02,EU\nAa,19-01-03,NA\naa,?,AS\n" * 5
)


@pytest.fixture
def read(tmp_path):
    def table(content):
        (tmp_path / "table").write_text(content, "utf-8")
        return read_table(tmp_path / "table")

    return table


def arff(declared, *cells):
    rows = "".join(f"{cell},a\n" for cell in cells)
    return f"@relation r\n@attribute x {declared}\n@attribute y {{a}}\n@data\n{rows}"


def test_arff_categories_are_kept_as_declared_and_in_later_files(cli, tmp_path):
    (tmp_path / "genes.arff").write_text(GENES)
    cli("train", "genes.arff", "--classic", "-o", "m")
    model = load("m")
    assert model.classes_.tolist() == ["AS", "EU", "NA"]
    assert model.predict({"genotype": ["Aa", "aa"], "seen": [None] * 2}).tolist() == ["NA", "AS"]
    (tmp_path / "more.csv").write_text("genotype,seen,class\nAa,2019-01-03,NA\n")
    assert "NA (6)" in cli("update", "m", "more.csv", "-o", "m").out


@pytest.mark.parametrize(
    ("declared", "cell", "expected"),
    [
        ('date "yy-MM-dd"', "19-01-02", dt.date(2019, 1, 2)),
        ('date "MM/dd/yyyy"', "01/02/2019", dt.date(2019, 1, 2)),
        ("date yyyyMMdd", "20190102", dt.date(2019, 1, 2)),
        ('date "dd-MMM-yy"', "02-Jan-45", dt.date(1945, 1, 2)),
        ("date \"d.M.yyyy 'at' h:mm a\"", "'2.1.2019 at 3:04 PM'", dt.datetime(2019, 1, 2, 15, 4)),
        ('date "yyyy-MM-dd HH:mmZ"', '"2019-01-02 03:04+0100"', dt.datetime(2019, 1, 2, 2, 4)),
        ("date", "2019-01-02T03:04:05", dt.datetime(2019, 1, 2, 3, 4, 5)),
        ("date HH:mm", "03:04", dt.time(3, 4)),
        ("string", r"'a\tb\\c \'d\' 5\% \u4e2d\ud83d\ude00'", "a\tb\\c 'd' 5% 中😀"),
        ("string", "NA", "NA"),
        (r"{'\'(-inf-3]\'','it\'s'}", r"'\'(-inf-3]\''", "'(-inf-3]'"),
        ("{'a, {b}',null}", "'a, {b}'", "a, {b}"),
        ("{'?',null}", "'?'", "?"),
        ("{'?',null}", "?", None),
        ("real [0.0, 9.0]", "1.5", 1.5),
    ],
)
def test_arff_cells(read, declared, cell, expected):
    assert read(arff(declared, cell))["x"].to_list() == [expected]


@pytest.mark.parametrize(
    ("declared", "cell"),
    [("{a,b}", "A"), ("date yyyy-MM-dd", "02/01/2019"), ("numeric", "1,2"), ("numeric", "one")],
)
def test_arff_refuses_what_it_does_not_declare(read, declared, cell):
    with pytest.raises(TallyError, match="line 5"):
        read(arff(declared, cell))


ORANGE_ROWS = "".join(f"{20 + row}\t{row % 3}\t{row % 2}\t{'ab'[row % 2]}\n" for row in range(12))


@pytest.mark.parametrize(
    "header",
    [
        "age\tD#ward\ti#code\tcD#y\n",
        "age\tward\tcode\ty\nC\tD\tiD\tcD\n",
        "age\tward\tcode\ty\ncontinuous\tdiscrete\tdiscrete ignore\tdiscrete class\n",
        "age\tward\tcode\ty\nc\td\td\ta b\n\t\ti\tclass\n",
    ],
    ids=["in the names", "two rows", "two rows of words", "three rows"],
)
def test_each_orange_flag_counts(cli, tmp_path, header):
    (tmp_path / "t.tab").write_text(header + ORANGE_ROWS)
    assert "12 rows" in cli("train", "t.tab", "--classic", "--kind", "age=numeric", "-o", "m").out
    assert load("m").kinds_ == {"age": "gaussian", "ward": "categorical"}
    assert load("m").classes_.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "shape"),
    [
        ("maths,art\nC,D\nA,B\nB,A\n", (3, 2)),
        ("C#maj,1\nD#min,2\nC#maj,3\n", (3, 2)),
        ("S#1,weight\na,2\nb,3\n", (2, 2)),
    ],
)
def test_grades_and_chords_are_no_orange_flags(read, content, shape):
    table = read(content)
    assert table.shape == shape
    assert not {"maj", "1"} & set(table.columns)


def test_a_total_under_an_orange_table_is_skipped_with_a_note(read):
    with pytest.warns(TallyWarning, match='skipped, "Total"'):
        assert read("D#fruit,C#kilos\npear,1\nplum,2\nTotal,3\n").height == 2


def test_a_fasttext_label_runs_to_the_next_space(read):
    table = read("__label__a,b so good\n__label__NA , so bad\n__label__na, fine\n")
    assert table.rows() == [("a,b", "so good"), ("NA", "so bad"), ("na", "fine")]


def test_a_class_may_be_named_as_a_marker(cli, tmp_path):
    for name in ("NA", "EU"):
        (tmp_path / "mail" / name).mkdir(parents=True)
        (tmp_path / "mail" / name / "1.txt").write_text(f"greetings from {name}")
    assert "EU (1), NA (1)" in cli("train", "mail", "--classic", "-o", "m").out


def test_excel_durations_are_days_and_empty_sheets_need_no_note(cli, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["worked", "began", "label"])
        sheet.write_column(1, 0, [0.25, 1.5, 2], book.add_format({"num_format": "[h]:mm"}))
        sheet.write_column(1, 1, [0.25, 0.5, 0.75], book.add_format({"num_format": "h:mm"}))
        sheet.write_column(1, 2, "aba")
        book.add_worksheet("Sheet2")
    table = read_table("t.xlsx")
    assert table["worked"].to_list() == [0.25, 1.5, 2]
    assert table["began"].to_list() == [dt.time(6), dt.time(12), dt.time(18)]
    assert "Sheet2" not in cli("train", "t.xlsx", "--classic", "-o", "m").err


@pytest.mark.filterwarnings("ignore:.*epoch")
@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_model_of_dates_reads_the_epoch_times_of_pandas(tmp_path, unit):
    days = ["1955-06-01", "1970-02-01", "1972-03-04 05:06:07", "2024-03-05 10:00"]
    table = pd.DataFrame({"day": pd.to_datetime(days, format="ISO8601")})
    model = NaiveBayes().fit(table, list("abab"))
    table.to_json(tmp_path / "t.json", orient="records", date_format="epoch", date_unit=unit)
    rows = slice(None) if unit == "ms" else [0, 3]
    numbers = pd.read_json(tmp_path / "t.json", convert_dates=False)
    for later in (read_table(tmp_path / "t.json", like=model), numbers):
        np.testing.assert_allclose(
            model.predict_proba(later)[rows], model.predict_proba(table)[rows]
        )
