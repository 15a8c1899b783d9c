"""Units, centuries, vectors and missing markers: one reading in a file and in every container."""

import datetime as dt
import json
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tallybayes import TallyError, TallyWarning, read_table
from tallybayes.data.containers import as_batch
from tallybayes.data.inference import first_year_for
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.inputs import frame_source
from tallybayes.data.profiling import profile_column, profile_plain_numbers
from tallybayes.data.schema import Column
from tallybayes.io.reader import open_files

CONTAINERS = [pd.DataFrame, pl.DataFrame, pa.table, dict]


def schema_of(*columns):
    return InputSchema(list(columns), Column("y", "category"), named=True)


@pytest.fixture
def learned(tmp_path):
    """The column that these cells make, which must be the same in a file and in a frame."""

    def column(cells):
        table = {"x": cells, "other": list(range(len(cells)))}
        pl.DataFrame(table).write_csv(tmp_path / "t.csv", separator="\t")
        in_file = open_files(tmp_path / "t.csv").typed().columns[0]
        in_frame = frame_source(table, [0] * len(cells)).columns[0]
        for field in ("type", "units", "decimal", "date_order", "first_year", "length"):
            assert getattr(in_file, field) == getattr(in_frame, field)
        return in_file

    return column


def numbers(column, cells):
    return schema_of(column).read({"x": cells}).numbers(["x"])[:, 0].tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["39.1 mm", "40mm", "NA", "-2 mm"], [39.1, 40, np.nan, -2]),
        (["1,5 kg", "2,25 KG"], [1.5, 2.25]),
        (["1 year", *(f"{n} years" for n in range(2, 10))], range(1, 10)),
        ([f"{n}岁" for n in range(20, 30)], range(20, 30)),
        (["36.6 °C", "37°C"], [36.6, 37]),
        (["1,200.5 km/h", "80 km/h"], [1200.5, 80]),
        (["80.5 m²", "90 m²"], [80.5, 90]),
        (["80.5㎡", "90㎡"], [80.5, 90]),
    ],
)
def test_numbers_with_one_unit_are_numbers(learned, cells, expected):
    np.testing.assert_array_equal(numbers(learned(cells), cells), expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["3G", "4G", "5G"] * 9,
        ["1.5 kg", "2.5 lb"],
        ["1.5 m", "2.5 ms"],
        ["1.2k", "3.4k", "800"],
        [f"{n:03}A" for n in range(30)],
        [f"{n}-{n + 9} years" for n in range(0, 90, 10)] * 5,
        ["1.5 mm", "2.5 mm", "long"],
    ],
    ids=lambda cells: cells[-1],
)
def test_other_numbers_with_letters_are_categories(learned, cells):
    assert learned(cells).type == "category"


def test_a_model_reads_its_unit_or_none_and_refuses_another(learned):
    column = learned(["39.1 mm", "40.5 mm"])
    assert numbers(column, ["41 mm", "42", 43.5]) == [41, 42, 43.5]
    with pytest.raises(TallyError, match="4 cm"):
        numbers(column, ["4 cm"])


@pytest.mark.parametrize(
    "years",
    [
        range(1940, 1990),
        range(1918, 1987),
        [1935, 1948, 1980, 2010],
        range(1995, 2021),
        range(2025, 2035),
        range(2018, 2041),
        range(1926, 2026),
        [2024],
    ],
    ids=str,
)
def test_the_century_is_chosen_for_the_column_as_a_whole(years):
    first = first_year_for({year % 100 for year in years}, today=dt.date(2025, 6, 1))
    assert [first + (year - first) % 100 for year in years] == list(years)


@pytest.mark.parametrize("form", ["%d%b%y", "%d/%m/%y", "%b %d, %y 10:00", "%d/%m/%y 10:00 +0000"])
def test_a_model_keeps_its_century(learned, tmp_path, form):
    births = [dt.date(year, 3, 15) for year in range(1940, 1990)]
    column = learned([day.strftime(form) for day in births])
    with pytest.warns(TallyWarning, match='two-digit years in "x" as 1940 to 1989'):
        read_table(tmp_path / "t.csv")
    later = [dt.date(1925, 3, 15), dt.date(2005, 3, 15)]
    (tmp_path / "new.csv").write_text("x\tn\n" + "".join(f"{day:{form}}\t1\n" for day in later))
    assert read_table(tmp_path / "new.csv", like=schema_of(column))["x"].dt.year().to_list() == [
        1925,
        2005,
    ]
    days = np.floor(numbers(column, [day.strftime(form) for day in later]))
    assert days.tolist() == numbers(column, later)


@pytest.mark.parametrize(
    "cell",
    [
        "Sun Apr 18 14:00:00 +0200 2021",
        "Sun Apr 18 12:00:00 2021",
        "Sun Apr 18 12:00:00 UTC 2021",
        "Sun, 18 Apr 2021 12:00:00 GMT",
        "18/Apr/2021:12:00:00 +0000",
        "18APR2021:12:00:00",
        "Sun Apr 18 2021 20:00:00 GMT+0800 (China Standard Time)",
        "2021년 4월 18일 12시",
        "2021年4月18日12时",
    ],
)
def test_dates_as_programs_write_them(learned, cell):
    column = learned([cell] * 3)
    assert column.type == "date"
    assert numbers(column, [cell]) == numbers(column, [dt.datetime(2021, 4, 18, 12)])


@pytest.mark.parametrize("form", CONTAINERS)
def test_a_model_from_a_file_reads_excels_day_numbers_in_a_frame(learned, form):
    schema = schema_of(learned(["2024-03-05"]))
    # 5 March 2024, and then 1 March 2060.
    for cells, days in ([45356], 19787), ([19787.0], 19787), ([dt.date(2060, 3, 1)], 32932):
        assert schema.read(form({"x": cells})).numbers(["x"]).item() == days


ANSWERS = [f"some earlier loans were repaid late, or not at all ({kind})" for kind in "abc"]


def test_a_few_long_answers_are_categories_beside_other_columns(learned):
    assert learned(ANSWERS * 20).type == "category"
    assert learned(ANSWERS * 2).type == "text"
    assert (
        learned([f"{answer} {row}" for row in range(20) for answer in ANSWERS] * 20).type == "text"
    )
    assert frame_source({"x": ANSWERS * 20}, [0] * 60).columns[0].type == "text"


@pytest.mark.parametrize("form", CONTAINERS)
@pytest.mark.parametrize("copies", [1, 400])
@pytest.mark.parametrize(
    ("column_type", "marker", "cells"),
    [
        ("number", "-9", [-9, 3]),
        ("number", "-9", [-9.0, 3.5]),
        ("number", "-9.0", ["-9", "3"]),
        ("number", "-9", ["-9.00", "$3"]),
        ("number", "-99.9", np.array([-99.9, 3], np.float32)),
        ("category", "9", [9, 3]),
        ("category", "9", [9.0, 3.0]),
        ("category", "-9.0", [" -9", "3"]),
        ("date", "1900-01-01", [dt.date(1900, 1, 1), dt.date(2024, 3, 5)]),
        ("date", "1 Jan 1900", ["1900-01-01", "2024-03-05"]),
        ("date", "0", [0, 20240305]),
        ("date", "99999999", [99999999, 20240305]),
    ],
)
def test_a_marker_is_empty_however_it_is_stored(tmp_path, form, copies, column_type, marker, cells):
    schema = schema_of(Column("x", column_type, missing=(marker,), written=True))
    cells = np.tile(cells, copies) if isinstance(cells, np.ndarray) else cells * copies
    tables = [form({"x": cells})]
    if form is pl.DataFrame:
        for write in (pl.DataFrame.write_csv, pl.DataFrame.write_parquet):
            write(tables[0].with_columns(n=1), tmp_path / "t")
            tables.append(read_table(tmp_path / "t", like=schema))
    for table in tables:
        batch = schema.read(table)
        assert batch.filled(["x"])[:, 0].tolist() == [False, True] * copies
        if column_type == "category":
            assert (schema.read(table).category_block(["x"])[0][::2] < 0).all()


VECTORS = [[0.5, 1.0, -2.0], None, [1.5, 0.0, 3.0], [], [1.0, None, 2.0]]
AS_ROWS = np.array([VECTORS[0], [np.nan] * 3, VECTORS[2], [np.nan] * 3, [np.nan] * 3])


@pytest.mark.parametrize("form", CONTAINERS)
@pytest.mark.parametrize("written", [False, True])
def test_lists_of_floats_are_a_vector(form, written):
    cells = [cell and json.dumps(cell) for cell in VECTORS[:3]] if written else VECTORS
    source = frame_source(form({"x": cells}), [0] * len(cells))
    assert source.columns == [Column("x", "vector", length=3)]
    batch = source.parts[0].read().batch
    np.testing.assert_array_equal(batch.vectors("x"), AS_ROWS[: len(cells)])
    with pytest.raises(TallyError, match=r"lists of 3 numbers, but this cell is .*0\.5"):
        schema_of(*source.columns).read(form({"x": [[0.5, 1.5]]})).vectors("x")


@pytest.mark.parametrize(
    "table",
    [
        {"x": AS_ROWS[[0]]},
        {"x": VECTORS[0]},
        {"x": AS_ROWS[0], "unused": 1},
        [{"x": VECTORS[0]}],
        {"x": "[ 0.5  1.  -2. ]"},
        pl.DataFrame({"x": AS_ROWS[[0]].astype(np.float32)}),
        pa.table({"x": pa.array(VECTORS[:1], pa.list_(pa.float32(), 3))}),
    ],
)
def test_one_vector_in_any_form(table):
    batch = schema_of(Column("x", "vector", length=3)).read(table)
    assert batch.vectors("x").tolist() == VECTORS[:1]


@pytest.mark.parametrize("writer", ["write_parquet", "write_ndjson", "write_json"])
def test_vectors_in_files(tmp_path, writer):
    getattr(pl.DataFrame({"x": VECTORS * 9, "n": 1}), writer)(tmp_path / "t")
    table = read_table(tmp_path / "t")
    batch = frame_source(table, "n").parts[0].read().batch
    np.testing.assert_array_equal(batch.vectors("x"), np.tile(AS_ROWS, (9, 1)))
    getattr(pl.DataFrame({"x": [*VECTORS * 9, [0.5]], "n": 1}), writer)(tmp_path / "t")
    with pytest.raises(TallyError, match=r"(row|line) 46: .* lists of 3 numbers"):
        read_table(tmp_path / "t")


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (Column("x", "number"), ["1,234.5", "-$1,200", "(3.50)", "7.1%", "1 000 €", "1e3", "NA"]),
        (Column("x", "number", decimal=","), ["1.234,5", "-0,25", "EUR 3", "5-", "", "-"]),
        (Column("x", "number", units=("m2",)), ["1,200.5 m2", "80m2", "7"]),
        (Column("x", "time"), ["12:05 AM", "12:05 pm", "1:07:09.25 PM", "23:59", "18时37分", "?"]),
        (
            Column("x", "date", date_order="mdy"),
            ["3/5/2024 12:30 am", "2024-03-05T23:59:59.5-05:30", "2024/3/5 下午 2:30:00", "45356"],
        ),
        (Column("x", "date"), ["Sun Apr 18 14:01:02 +0200 2021", "18/Apr/2021:12:01:02", "-"]),
    ],
)
def test_a_file_gives_the_values_that_a_frame_does(tmp_path, column, cells):
    pl.DataFrame({"x": cells, "n": 1}).write_csv(tmp_path / "t.csv", separator="\t")
    table = read_table(tmp_path / "t.csv", like=schema_of(column), decimal=column.decimal)
    np.testing.assert_array_equal(numbers(column, table["x"]), numbers(column, cells))


def test_intervals_and_token_numbers_are_no_vectors(learned):
    assert learned(["[0.5, 1.5]", "[1.5, 2.5]"] * 20).type == "category"
    assert frame_source({"x": [[1, 2], [3, 4]]}, [0, 1]).columns[0].type == "text"
    (column,) = frame_source({"x": [[1, 2], [3, 4]]}, [0, 1], kinds="vector").columns
    assert column == Column("x", "vector", length=2)


@pytest.mark.parametrize(("digits", "expected"), [(15, "number"), (16, "category")])
def test_a_sign_is_not_one_of_the_digits_of_a_code(tmp_path, digits, expected):
    (tmp_path / "t.csv").write_text(f"x,y\n-{'1' * digits},a\n5,b\n7,a\n")
    assert open_files(tmp_path / "t.csv").typed().columns[0].type == expected


def test_plain_numbers_are_profiled_by_their_shapes_as_they_are_one_by_one():
    forms = [
        "1",
        "007",
        "1.234",
        "-0.5",
        "1e5",
        "+3",
        ".5",
        "5.",
        "20240305",
        "45000",
        "99000",
        "007.1",
        "1234567890123456789",
    ]
    for some in combinations(forms, 3):
        cells = [*some, *some[:2], some[0]]
        quick = profile_plain_numbers(cells, np.array(cells, float))
        plain = profile_column(as_batch({"x": cells}), 0, "x")
        assert (+quick.counts, quick.values) == (+plain.counts, plain.values)
