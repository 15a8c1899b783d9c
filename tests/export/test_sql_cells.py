"""A query reads a cell as the model does, or gives no prediction."""

import unicodedata
from functools import cache

import numpy as np
import pandas as pd
import pytest
from databases import check, score

from tallybayes import NaiveBayes, load
from tallybayes.data.parsing import parse_cells
from tallybayes.data.schema import Column
from tallybayes.export.sql import table_named
from tallybayes.export.sql.dates import DateReader
from tallybayes.export.sql.engine import engine_for
from tallybayes.export.sql.numbers import read_numbers
from tallybayes.export.sql.syntax import call, case

UNREADABLE = "unreadable"


def read_in_sql(db, column, cells, kind="TEXT"):
    """Each cell as a number or a number of days, None if empty, or UNREADABLE."""
    engine = engine_for(db.dialect)
    if column.type == "number":
        (value,) = read_numbers(engine, [column])
    else:
        value = DateReader(engine).read(column)
    is_infinite = call("ABS", value).equals(engine.number(np.inf))
    results = [
        engine.define("fault", case([(is_infinite, UNREADABLE)])),
        engine.define("read", case([(is_infinite, 0.0)], value)),
    ]
    added = [engine.result(results, index) for index in range(2)]
    query = engine.query(table_named("t"), results, added)
    db.store(pd.DataFrame({column.name: pd.array(cells, dtype=object)}), types={column.name: kind})
    return [fault or number for _, fault, number in db.run(query.sql(db.dialect))[1]]


@cache
def read_in_python(column, cell):
    if cell is None or cell.strip() in column.missing_markers(placeholders=True):
        return None
    (value,) = parse_cells([cell], column)
    if value is None or not np.isfinite(value):
        return UNREADABLE
    return value / 86_400e6 if column.type == "date" else value


def rounded(readings):
    """SQLite hands results back with 15 digits."""
    return {
        cell: value if value in (None, UNREADABLE) else float(f"{value:.14g}")
        for cell, value in readings.items()
    }


def assert_read_as(db, column, wanted):
    found = read_in_sql(db, column, list(wanted))
    assert rounded(dict(zip(wanted, found, strict=True))) == rounded(wanted)


def days(text):
    return (pd.Timestamp(text) - pd.Timestamp(0)) / pd.Timedelta(days=1)


def test_written_numbers(db):
    wanted = {"12%": 0.12, "3,130": 3130, " -1.5e3\t": -1500, "+.5": 0.5, "5.": 5, "007": 7}
    wanted |= {"$1,234.50": 1234.5, "US$ 5": 5, "-€5": -5, "$-5": -5, "5 元": 5, "EUR 7": 7}
    wanted |= {"(3.50)": -3.5, "($3)": -3, "42-": -42, "$ -": 0, "１２．５％": 0.125, "−2": -2}
    wanted |= {"1 234": 1234, "1'234": 1234, "12,34,567": 1234567, "True": 1, "false": 0}
    wanted |= dict.fromkeys(["", " ", "?", "NA", " N/A ", "-", "#DIV/0!", "NaN", "unknown", None])
    bad = ["abc", "12abc", "1,5", "1,2345", "0,123", "1.2.3", "--5", "1e", "inf", "1e999", "0x10"]
    wanted |= dict.fromkeys([*bad, "1_000", "$", "%", "1\n2"], UNREADABLE)
    assert_read_as(db, Column("cell", "number", missing=("unknown",)), wanted)


def test_decimal_commas(db):
    column = Column("x", "number", decimal=",")
    wanted = {"1,5": 1.5, "1.234,5": 1234.5, "1.500": 1500, "3,130": 3.13, "1.5": UNREADABLE}
    assert_read_as(db, column, wanted)
    assert read_in_sql(db, column, [1.125, None], "NUMERIC(9, 3)") == [1.125, None]


def test_a_marker_that_is_stored_as_a_number(db):
    column = Column("x", "number", missing=("-999",))
    assert read_in_sql(db, column, [-999, 5], "DOUBLE PRECISION") == [None, 5]


def test_units(db):
    wanted = {
        "39.1 mm": 39.1,
        "7mm": 7,
        "1,200 ｍｍ": 1200,
        "2 m": 2,
        "5": 5,
        "3万元": 3,
        "-9 m": None,
    }
    wanted |= dict.fromkeys(["m", "mm", "4 cm", "4 MM", "4 m m"], UNREADABLE)
    assert_read_as(db, Column("x", "number", units=("万元", "mm", "m"), missing=("-9",)), wanted)


def test_infinity_as_a_marker_does_not_hide_an_unreadable_cell(db):
    column = Column("x", "number", missing=("inf",))
    assert read_in_sql(db, column, [np.inf, 5], "DOUBLE PRECISION") == [None, 5]
    assert_read_as(db, column, {"inf": None, "plenty": UNREADABLE})


def test_two_digit_years_keep_the_century_of_training(db):
    wanted = {
        "1jan25": days("1925-01-01"),
        "1jan99": days("1999-01-01"),
        "1jan24": days("2024-01-01"),
    }
    assert_read_as(db, Column("x", "date", first_year=1925), wanted)


def test_written_dates(db):
    same_day = ["2024-03-05", "2024/3/5", "2024年3月5日", "5 Mar 2024", "05-MAR-24", "5mar2024"]
    same_day += [
        "March 5th, 2024",
        "Tue, 5 March 2024",
        "3/5/2024",
        "03/05/24",
        "20240305",
        "45356",
    ]
    wanted = dict.fromkeys(same_day, days("2024-03-05"))
    times = {
        "2024-03-05T14:30:15.25Z": "2024-03-05 14:30:15.25",
        "2024-03-05 01:00:00+05:30": "2024-03-04 19:30",
        "2024-03-05T23:00-0330": "2024-03-06 02:30",
        "2024-03-05 08:00:00+08": "2024-03-05",
        "3/5/2024 2:30 PM": "2024-03-05 14:30",
        "3/5/2024 12:05 am UTC": "2024-03-05 00:05",
        "2024年3月5日14时5分": "2024-03-05 14:05",
        "2024/3/5 下午 2:30:00": "2024-03-05 14:30",
        "5 Mar 2024 9 am": "2024-03-05 09:00",
        "2024년 3월 5일 14시": "2024-03-05 14:00",
        "Tue Mar 05 14:30:00 +0100 2024": "2024-03-05 13:30",
        "Tue Mar  5 14:30:00 2024": "2024-03-05 14:30",
        "05/Mar/2024:14:30:00 -0100": "2024-03-05 15:30",
        "05MAR24:14:30:00": "2024-03-05 14:30",
        "Tue Mar 05 2024 14:30:00 GMT+0800 (China Standard Time)": "2024-03-05 06:30",
        "1709649000000": "2024-03-05 14:30",
        "1709649000000000000": "2024-03-05 14:30",
        "2/29/2000": "2000-02-29",
        "1/31/69": "1969-01-31",
        "21st August 1900": "1900-08-21",
    }
    wanted |= {cell: days(moment) for cell, moment in times.items()}
    wanted |= dict.fromkeys(["", "?", "NaT", None])
    bad = ["soon", "2024-02-30", "2/29/1900", "31/01/2024", "2024-13-01", "2024-01-00", "2024-03"]
    bad += ["2024-03-05 25:00", "2024-03-05 10:00 EST", "2024-03-05 10:00:61", "14:30", "now", "7"]
    wanted |= dict.fromkeys(bad, UNREADABLE)
    assert_read_as(db, Column("x", "date", date_order="mdy"), wanted)


@pytest.mark.parametrize(("order", "meant"), [("dmy", days("2024-04-03")), (None, UNREADABLE)])
def test_day_and_month_keep_the_order_of_training(db, order, meant):
    wanted = {"03.04.2024": meant, "3/03/2024": days("2024-03-03")}
    assert_read_as(db, Column("x", "date", date_order=order), wanted)


def test_times_of_day(db):
    wanted = {"6:00": 0.25, "18:00:00": 0.75, "12:00 AM": 0, "6:00pm": 0.75, "": None}
    assert_read_as(db, Column("x", "time"), wanted | {"24:00": UNREADABLE, "6": UNREADABLE})
    assert read_in_sql(db, Column("x", "time"), ["18:00:00"], "TIME") == [0.75]


def test_stored_timestamps_do_not_depend_on_the_session(db):
    settings = {"postgres": ["SET DateStyle = 'SQL, DMY'"], "duckdb": []}.get(db.dialect)
    if settings is None:
        pytest.skip("SQLite has no sessions")
    frame = pd.DataFrame({"x": pd.date_range("2024-03-01", periods=8, freq="5h", tz="UTC")})
    model = NaiveBayes().fit(frame, list("aaabaabb"))
    db.store(frame.astype(str), types={"x": "TIMESTAMPTZ"})
    for setting in ["SET TimeZone = 'Asia/Kolkata'", *settings]:
        db.connection.execute(setting)
    found = db.run(f"SELECT p_a FROM ({model.to_sql('t', db.dialect)}) q")[1]
    db.connection.execute("RESET ALL" if settings else "RESET TimeZone")
    np.testing.assert_allclose(np.ravel(found), model.predict_proba(frame)[:, 0], 0, 1e-9)


@pytest.mark.parametrize("decimal", ".,")
def test_a_number_that_sql_reads_is_the_number_that_python_reads(db, decimal):
    rng = np.random.default_rng(0)
    pieces = ["0", "1", "25", "340", "340", ".", ",", ",", " ", "-", "+", "e", "%", "$", "(", ")"]
    cells = list({"".join(rng.choice(pieces, rng.integers(1, 6))): 0 for _ in range(800)})
    column = Column("x", "number", decimal=decimal)
    pairs = zip(cells, read_in_sql(db, column, cells), strict=True)
    read = {cell: number for cell, number in pairs if number != UNREADABLE}
    assert len(read) > 50
    assert rounded(read) == rounded({cell: read_in_python(column, cell) for cell in read})


@pytest.mark.parametrize("options", [["--classic"], []], ids=["classic", "tuned"])
def test_the_training_file_loaded_as_text(db, cli, tmp_path, options):
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=300)
    joined = pd.Timestamp("2023-01-01") + pd.to_timedelta(
        rng.integers(200, size=300) + 90 * label, "D"
    )
    frame = pd.DataFrame(
        {
            "rate": [f"{value}%" for value in rng.integers(30, size=300) + 10 * label],
            "income": [f"{value:,}" for value in 10 * rng.integers(400, size=300) + 1500 * label],
            "joined": joined.strftime("%m/%d/%Y"),
            "called": [f"{hour}:30" for hour in rng.integers(15, size=300) + 8 * label],
            "plan": np.array(["Basic", " basic", "Pro", "PRO."])[label + rng.integers(3, size=300)],
        }
    )
    markers = rng.choice(["?", "NA", ""], frame.shape)
    frame = frame.mask(rng.random(frame.shape) < 0.1, markers).assign(label=label)
    frame.to_csv(tmp_path / "a.csv", index=False)
    cli("train", "a.csv", "-o", "m.json", *options)
    cli("predict", "m.json", "a.csv", "-o", "scored.parquet")
    db.store(frame)
    query = cli("export", "m.json", "--sql", db.dialect, "--table", "t").out
    wanted = pd.read_parquet("scored.parquet")[["p_0", "p_1"]]
    np.testing.assert_allclose(score(db, query, 2)[1], wanted, 0, 1e-9)


def test_a_row_that_the_model_refuses_has_no_prediction(db):
    frame = pd.DataFrame({"x": [1.0, 2, 4, 7], "n": [0, 1, 2, 5]})
    frame["day"] = pd.date_range("2024-01-01", periods=4)
    model = NaiveBayes(kinds={"n": "poisson"}).fit(frame, list("aabb"))
    day = "2024-01-02"
    cells = [["1", 1, day], ["one", 1, day], ["1", -1, day], ["1", np.inf, day], ["1", 1, "May"]]
    db.store(pd.DataFrame(cells, columns=frame.columns))
    predictions, probabilities = score(db, model.to_sql("t", db.dialect), 2)
    assert predictions == ["a", None, None, None, None]
    assert np.isnan(probabilities[1:]).all()


def model_of_values(cli, values):
    """Trained from a file, with a class for each value."""
    lines = pd.DataFrame({"cell": values * 2, "class": [*range(len(values))] * 2})
    lines.to_csv("values.csv", index=False)
    cli("train", "values.csv", "--classic", "--kind", "categorical", "-o", "m.json")
    return load("m.json")


def test_spellings_of_a_category(db, cli):
    values = [
        "Crème brûlée",
        "Straße",
        "ΟΔΟΣ",
        "Москва",
        "한국",
        "ガス",
        "A级(大)",
        "it's",
        "7",
        "007",
        "2.5",
    ]
    model = model_of_values(cli, values)
    cells = [unicodedata.normalize("NFD", value) for value in values]
    cells += [
        " CRÈME \t BRÛLÉE.",
        "STRASSE",
        "οδος",
        "мОСКВА",
        "ｶﾞｽ",
        "ａ级（大）",
        "it’s\u200b",
        "７",
    ]
    cells += ["7.00", "07", "2.50", "creme brulee", "Моск", "7.", "级", "NA", " ? ", "Na", None]
    check(db, model, pd.DataFrame({"cell": cells}))


def test_a_collation_does_not_change_what_matches(db):
    if db.dialect == "postgres":
        rules = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
        db.connection.execute(f"CREATE COLLATION nocase ({rules})")
    frame = pd.DataFrame({"plan": ["a", "A", "a", "b"]})
    model = NaiveBayes().fit(frame, list("xyxy"))
    rows = pd.DataFrame({"plan": ["a", "A", "B", "b "]})
    check(db, model, rows, types={"plan": "TEXT COLLATE NOCASE"})


@pytest.mark.parametrize("kind", ["BIGINT", "DOUBLE PRECISION", "NUMERIC(18, 2)", "TEXT"])
@pytest.mark.parametrize(
    "levels", [[1, 10**15, 7], [1.0, 1e15, 7.0], ["1", str(10**15), "007"]], ids=str
)
def test_coded_categories_in_a_column_of_any_type(db, levels, kind):
    frame = pd.DataFrame({"code": [*levels, *levels[1:], levels[2]]})
    model = NaiveBayes(kinds="categorical").fit(frame, list("xyzxzz"))
    rows = pd.DataFrame({"code": pd.array([1, 10**15, 7, 9, None], dtype=object)})
    check(db, model, rows, types={"code": kind})


def test_yes_and_no_that_were_loaded_as_booleans(db, cli):
    model = model_of_values(cli, ["Yes", "No"])
    check(db, model, pd.DataFrame({"cell": ["No", "Yes"]}), pd.DataFrame({"cell": [False, True]}))


def test_export_names_the_categories_that_it_may_miss(cli):
    model_of_values(cli, ["7", "007", "12345678901234567890", "Việt", "café"])
    notes = cli("export", "m.json", "--sql", "sqlite", "--table", "t").err
    assert '"007", "12345678901234567890" if they are stored as doubles' in notes
    assert '"Việt" if' in notes
    assert "café" not in notes
