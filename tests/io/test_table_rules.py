"""Headers, column types, overrides and refusals, on small files."""

import datetime as dt
import gzip

import polars as pl
import pytest
import xlsxwriter

from tallybayes.data.schema import Column
from tallybayes.errors import TallyError, naming_flags
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import open_files

NUMBERS = [f"{index * 1.5 + 0.25}" for index in range(40)]


@pytest.fixture
def files(tmp_path):
    def opened(content, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_files(path, ReadOptions(**options))

    return opened


def column(cells, separator="\t"):
    return f"x{separator}y\n" + "".join(f"{cell}{separator}a\n" for cell in cells)


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1,14.2,1.7\n1,13.2,1.8\n2,12.3,0.9\n", None, 3),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,other\n", None, 3),
        ("sunny,hot,no\nsunny,mild,no\nrain,hot,yes\n", None, 3),
        (
            "ham\tsee you at the station\nspam\twin a big prize now\nham\tok see you there then\n",
            None,
            3,
        ),
        ("1,,,\n2,3,4,5\n3,4,5,7\n", None, 3),
        ("5.1,3.5,red\n", None, 1),
        ("outlook,play\nsunny,no\n", ["outlook", "play"], 1),
        (
            "text,spam\nsee you at the station later,ham\nwin a big prize right now,spam\n",
            ["text", "spam"],
            2,
        ),
        ("0,1,2,class\n.1,.2,.3,a\n.4,.5,.6,a\n.7,.8,.9,a\n", ["0", "1", "2", "class"], 3),
        ("name,2020,2021\nAnn,5,6\nBo,7,8\n", ["name", "2020", "2021"], 2),
        (",a,b\n0,x,y\n1,x,z\n", ["column_1", "a", "b"], 2),
        (",a\nr1,x\nr2,y\nr3,y\n", ["column_1", "a"], 3),
        ("a,,b,\nx,u,y,v\nx,u,z,v\n", ["a", "column_2", "b", "column_4"], 2),
        ("text\ngood food\nbad food\nslow service\n", ["text"], 3),
        ("^a.*$,*,A,a\nu,x,2,3\nU,x,2,3\n", ["^a.*$", "*", "A", "a"], 2),
        ("k,v\nx^,1\ntotal,2\nz,3\ntotal,4\n", ["k", "v"], 4),
        ("Title\na,b\n1,x\n2,y\n", ["a", "b"], 2),
    ],
)
def test_header(files, content, names, rows):
    table = files(content).typed().collect()
    assert table.columns == (names or [f"column_{n + 1}" for n in range(table.width)])
    assert table.height == rows


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "2", "?", " ", "NA"], [1, 2, None, None, None]),
        (["12%", "7.5 %"], [0.12, 0.075]),
        (["(1,200.50)", "-$3", "€ 4", "5-", "−６"], [-1200.5, -3, 4, -5, -6]),
        (["1 234,5", "0,25"], [1234.5, 0.25]),
        (["1,234", "12"], [1234, 12]),
        (["0.5", "-", "None", "1.5"], [0.5, None, None, 1.5]),
        (["2", "4", "more"], ["2", "4", "more"]),
        (["+", "-", "None", "null"], ["+", "-", "None", None]),
        (["120", "007"], ["120", "007"]),
        (
            ["110101199003071234", "110101199003071235"],
            ["110101199003071234", "110101199003071235"],
        ),
        (["1.2.10", "1.2.11"], ["1.2.10", "1.2.11"]),
        (['5" nail', '"27" screen"', '"a ""b"""'], ['5" nail', '27" screen', 'a "b"']),
        (['"two\r\nlines"', "one"], ["two\r\nlines", "one"]),
        (["March 5th, 2024", "2024/3/5", "45356"], [dt.date(2024, 3, 5)] * 3),
        (["2024-03-05T10:00:00+02:00", "2024-03-05 8:00 AM"], [dt.datetime(2024, 3, 5, 8)] * 2),
    ],
)
def test_values(files, cells, expected):
    assert files(column(cells), header=True).typed().collect()["x"].to_list() == expected


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (column(["1,234"], ";"), {"decimal": ","}, [1.234]),
        (column(["1,234"], ";"), {"decimal": "."}, [1234]),
        (column(["01/02/03"]), {"date_order": "dmy"}, [dt.date(2003, 2, 1)]),
        (column(["01/02/03"]), {"date_order": "ymd"}, [dt.date(2001, 2, 3)]),
        (column(["1", "-999", "n.k."]), {"missing": ["-999", "n.k."]}, [1, None, None]),
        (column(["EU", "NA"]), {"not_missing": "NA"}, ["EU", "NA"]),
        (column(["a", "A"]), {"case_sensitive": True}, ["a", "A"]),
        (column(['"open', "b"]), {"quotes": False}, ['"open', "b"]),
        (column(["a,b"], ":"), {"separator": ":"}, ["a,b"]),
        ('p,"q\n\nr,s\nx,y\n1,2\n', {"skip_rows": 3}, [1]),
        ("x,y\n1,2\nSource: us\n", {"skip_footer": 1}, [1]),
        ("x,y\na,2\nTotal,2\n", {"skip_footer": 0}, ["a", "Total"]),
        (column(["вода"]).encode("koi8-r"), {"encoding": "koi8-r"}, ["вода"]),
    ],
)
def test_options_override_guesses(files, content, options, expected):
    assert files(content, **options).typed().collect()["x"].to_list() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n,,\n", "empty"),
        ("a,b\n", "only a header"),
        ("class,b,class\n1,2,3\n", '"class" is repeated'),
        ('a,b\n1,"x\ny"\n\n2,3,4\n5,6\n', "line 5: too many fields"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3: too few fields"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8,9\n1,2,3\n", "line 3: too few fields"),
        ("a,b\n1,2,3,4\n4,5,6,7\n", "line 2: too many fields"),
        ('a,b\n1,2\n3,"x\n4,5\n6,"y"\n', "line 3: an open quote"),
        ("a,b\n" + "1,2,\n" * 300 + "1,2,3\n", 'line 302: field 3 holds "3"'),
        (column([*NUMBERS, "forty"]), 'line 42: column "x" holds numbers.*"forty"'),
        (column(["forty", *NUMBERS]), "(?s)line 2: .*--kind x=categorical"),
        (column([*NUMBERS, "1,5"]), "(?s)line 42.*--decimal"),
        (column(["01/02/2024", "03/04/2024"]), "(?s)line 2.*day and month.*--date-order"),
        (column(["31/01/2024", "01/31/2024"]), "--date-order"),
        (column(["2024-01-01"] * 20 + ["2024-02-30"]), 'line 22.*"2024-02-30"'),
        (column(["1,234", "2,345"], ";"), "--decimal"),
        ("城市,b\n上海广州,2\n".encode() + b"\x81,3\n", "(?s)line 3.*--encoding"),
        ('"<=30 高 否 中 否",\n">40 中 否 中 是",\n', "Remove the quotes and brackets"),
        ("data = [\n  [1, 'S', -1],\n  [2, 'M', 1]\n]\n", "Remove the quotes and brackets"),
        ("dataSet = [['青绿', '是'],\n ['乌黑', '否']]\n", "Remove the quotes and brackets"),
        (gzip.compress(b"a,b\n1,2\n" * 99)[:-9], "compressed file is damaged"),
        (b"PK\x03\x04 nothing more", "workbook"),
        (b"PAR1\x15\x00 cut short", "Parquet"),
        ('{"a": 1}\n\n{"a": \n', "line 3.*JSON"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals_name_the_cause(files, content, message):
    with naming_flags(), pytest.raises(TallyError, match=message):
        files(content).typed().collect()


@pytest.mark.parametrize(
    "options",
    [{"separator": "ab"}, {"decimal": ";"}, {"encoding": "hex"}, {"skip_rows": -1}],
)
def test_bad_options_are_named(options):
    with pytest.raises(TallyError, match=f"^{next(iter(options))} cannot be"):
        ReadOptions(**options)


def test_skipping_every_row_names_the_flag(files, tmp_path):
    pl.DataFrame({"x": [1], "y": [2]}).write_excel(tmp_path / "t.xlsx")
    for content in ("x,y\n1,2\n", (tmp_path / "t.xlsx").read_bytes()):
        with naming_flags(), pytest.raises(TallyError, match=r"(?s)first 5,000.*--skip-rows"):
            files(content, skip_rows=5000)


def test_absent_things_are_named(files, tmp_path):
    with pytest.raises(TallyError, match='Did you mean "spend"'):
        files("spend,y\n1,2\n").typed(like=[Column("spent", "number")])
    with pytest.raises(TallyError, match="no such file"):
        open_files(tmp_path / "nothing.csv")
    (tmp_path / "u.csv").write_text("spend\n1\n")
    with pytest.raises(TallyError, match=r'u\.csv: there is no column "y"'):
        open_files([tmp_path / "t.csv", tmp_path / "u.csv"]).typed()


@pytest.mark.parametrize(
    ("content", "name", "flag"),
    [
        ("1,2\n3,4\n", "y", "--header"),
        ("sun,yes\nrain,no\n", "column_2", "--no-header"),
        ("x y;z\n1 2;3\n", "y", "--separator"),
    ],
)
def test_an_absent_column_names_the_guess_that_may_hide_it(files, content, name, flag):
    with naming_flags(), pytest.raises(TallyError, match=f"How the file was read: .*{flag}"):
        files(content).find([name])


def test_forced_types_and_ignored_columns(files):
    opened = files("x,y,z\n" + "".join(f"{n},007,1.0\n" for n in [*NUMBERS, "forty"]))
    table = opened.typed({"Y": "number", "z": "category"}, only=["y", "z"]).collect()
    assert table.row(0, named=True) == {"y": 7, "z": "1.0"}


def test_a_file_without_header_is_matched_by_position(files):
    like = [Column("column_2", "number"), Column("column_3", "category")]
    layouts = [["column_1", "column_2", "column_3"], ["column_2", "column_3"]]
    for content in ("1.5,7\n", "a,1.5,7\n"):
        assert files(content).typed(like=like, only=[], layouts=layouts).collect().to_dicts() == [
            {"column_2": 1.5, "column_3": "7"}
        ]


def test_a_model_keeps_its_missing_markers(files):
    like = files(column(["1", "-999"]), missing=["-999"]).typed().columns
    assert files(column(["-999"])).typed(like=like).collect()["x"].to_list() == [None]


def test_a_word_in_an_excel_number_column_is_refused_by_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("first").write_column(0, 0, ["y", 1])
        book.add_worksheet("second").write_column(2, 1, ["x", *range(300), "forty"])
    for sheet in ("Second", "2"):
        with pytest.raises(TallyError, match=r'"second", row 304.*"forty"'):
            open_files(tmp_path / "t.xlsx", ReadOptions(sheet=sheet)).typed().collect()
    with pytest.raises(TallyError, match='Did you mean "second"'):
        open_files(tmp_path / "t.xlsx", ReadOptions(sheet="secnd"))


def test_a_sheet_of_one_column_is_read_if_no_visible_sheet_has_more(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("empty")
        hidden = book.add_worksheet("hidden")
        hidden.write_row(0, 0, "ab")
        hidden.write_row(1, 0, [1, 2])
        hidden.hide()
        book.add_worksheet("narrow").write_column(0, 0, ["x", 3, 4])
    assert open_files(tmp_path / "t.xlsx").typed().collect()["x"].to_list() == [3, 4]


def test_json_lines_with_late_keys_and_nan(files):
    table = files('{"a": NaN}\n{"a": 2.5, "b": "NaN here"}\n').typed().collect()
    assert table.to_dicts() == [{"a": None, "b": None}, {"a": 2.5, "b": "NaN here"}]


def test_parquet_types(tmp_path):
    table = pl.DataFrame(
        {
            "n": pl.Series([1.5, float("nan")], dtype=pl.Float32),
            "flag": [True, False],
            "at": pl.Series([dt.datetime(2024, 3, 5, 8)] * 2).dt.replace_time_zone("Asia/Shanghai"),
            "nested": [[1.5], [2.5, 3.5]],
        }
    )
    table.write_parquet(tmp_path / "t.parquet")
    opened = open_files(tmp_path / "t.parquet")
    midnight = dt.datetime(2024, 3, 5)
    rows = opened.typed(only=["n", "flag", "at"]).collect().rows()
    assert rows == [(1.5, True, midnight), (None, False, midnight)]
    with pytest.raises(TallyError, match='"nested" holds several values'):
        opened.typed().refuse_unusable()


def test_excel_merged_cells_and_numbers_under_a_model_with_decimal_commas(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 1, ["region", "x"])
        sheet.merge_range(2, 1, 3, 1, "north")
        sheet.write_column(2, 2, [1.234, 2.345, 3.456])
    table = open_files(tmp_path / "t.xlsx").typed(like=[Column("x", "number", decimal=",")])
    assert table.collect().rows() == [("north", 1.234), ("north", 2.345), (None, 3.456)]
