"""One table gives one answer, whatever it comes in, in training and in predicting."""

import datetime as dt
import pickle
from decimal import Decimal
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tallybayes import NaiveBayes, TunedNaiveBayes, load

pytestmark = pytest.mark.filterwarnings("ignore::tallybayes.TallyWarning")

ROWS = 1300
# Columns that hold numbers or moments, but are to be taken as categories or flags.
KINDS = {"grade": "categorical", "shift": "categorical", "term": "categorical"}
TYPES = {
    "amount": "number",
    "visits": "number",
    "price": "number",
    "charges": "number",
    "wait": "number",
    "day": "date",
    "stamp": "date",
    "written_day": "date",
    "clock": "time",
    "written_clock": "time",
    "member": "category",
    "plan": "category",
    "diagnosis": "category",
    "grade": "category",
    "shift": "category",
    "term": "category",
    "phrase": "text",
    "merchant": "text",
}


def make_table():
    """Columns as lists of Python values, each of which depends on the label."""
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=ROWS)
    start = dt.datetime(2024, 1, 1)

    def draw(choices):
        return (rng.integers(choices - choices // 3, size=ROWS) + label * (choices // 3)).tolist()

    def word(number):
        return "".join("bdfgklmnpr"[int(digit)] + "a" for digit in f"{number:02}")

    table = {
        "amount": [number / 8 for number in draw(900)],
        "visits": draw(30),
        "price": [Decimal(number).scaleb(-2) for number in draw(900)],
        "charges": [f"{number / 4}" if number % 50 else " " for number in draw(900)],
        "wait": [dt.timedelta(hours=number) for number in draw(90)],
        "day": [start.date() + dt.timedelta(number) for number in draw(300)],
        "stamp": [start + dt.timedelta(minutes=45 * number) for number in draw(9000)],
        "written_day": [f"{start + dt.timedelta(number):%d/%m/%Y}" for number in draw(300)],
        "clock": [dt.time(*divmod(number, 60)) for number in draw(1440)],
        "written_clock": [f"{number // 60}:{number % 60:02}" for number in draw(1440)],
        "member": [number > 1 for number in draw(4)],
        "plan": [["basic", "pro", "企业"][number] for number in draw(3)],
        "diagnosis": [["007.1", "038.11", "250.0"][number] for number in draw(3)],
        "grade": [[0.1, 0.2, 0.7][number] for number in draw(3)],
        "shift": [start + dt.timedelta(hours=12 * number) for number in draw(3)],
        "term": [dt.timedelta(hours=18 * number) for number in draw(3)],
        "phrase": [f"{word(row % 40)} {word(row % 1200 // 40)} road" for row in range(ROWS)],
        "merchant": [f"{word(number).upper()} {row}" for row, number in enumerate(draw(6))],
    }
    for name in ("amount", "wait", "day", "stamp", "clock", "member", "plan", "grade"):
        table[name] = [None if rng.random() < 0.05 else cell for cell in table[name]]
    return table | {"y": np.array(["no", "yes"])[label].tolist()}


TABLE = make_table()


def as_pandas():
    return pd.DataFrame(TABLE).astype({"grade": "float32"})


def as_polars():
    return pl.DataFrame(TABLE, schema_overrides={"grade": pl.Float32})


def as_zoned_pandas():
    frame = as_pandas().astype({"plan": "category", "visits": "Int16", "member": "boolean"})
    return frame.assign(stamp=frame.stamp.dt.tz_localize("UTC").dt.tz_convert("+05:30"))


def as_numpy_columns():
    dtypes = {"day": "M8[D]", "stamp": "M8[ns]", "shift": "M8[ns]", "wait": "m8[ns]"}
    return {name: np.array(cells, dtypes.get(name)) for name, cells in TABLE.items()}


def as_records(columns=TABLE):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


CONTAINERS = {
    "pandas": as_pandas,
    "pandas with zones": as_zoned_pandas,
    "pandas on Arrow": lambda: pa.table(TABLE).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda: pd.DataFrame(TABLE, dtype=object),
    "polars": as_polars,
    "lazy polars": lambda: as_polars().lazy(),
    "Arrow": lambda: as_polars().to_arrow(),
    "Arrow with zones": lambda: pa.Table.from_pandas(as_zoned_pandas()),
    "lists": lambda: TABLE,
    "NumPy columns": as_numpy_columns,
    "Arrow columns": lambda: {name: pa.array(cells) for name, cells in TABLE.items()},
    "Series": lambda: dict(as_pandas().items()),
    "records": as_records,
    "NumPy records": lambda: as_records(as_numpy_columns()),
}


def write_excel(path):
    # A sheet has no type for durations or float32.
    durations = pl.col("wait", "term").map_elements(lambda span: str(pd.Timedelta(span)), pl.String)
    as_polars().with_columns(durations).write_excel(path)


FILES = {
    "table.csv": lambda path: as_pandas().to_csv(path, index=False),
    "table.parquet": lambda path: as_polars().write_parquet(path),
    "table.xlsx": write_excel,
}


@pytest.fixture(scope="module")
def tables():
    return {name: make() for name, make in CONTAINERS.items()}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for name, write in FILES.items():
        write(folder / name)
    return {name: folder / name for name in FILES}


@pytest.fixture(scope="module")
def expected():
    return NaiveBayes(kinds=KINDS).fit(TABLE, "y").predict_joint_log_proba(TABLE)


@pytest.fixture
def train(tables, files, cli):
    """Train from a container or a file, into model.json."""

    def trained(name, learner=NaiveBayes):
        if name in files:
            flags = [f"--kind={column}={kind}" for column, kind in KINDS.items()]
            flags += ["--classic"] * (learner is NaiveBayes)
            cli("train", files[name], "--target", "y", *flags, "-o", "model.json")
        else:
            learner(kinds=KINDS).fit(tables[name], "y").save("model.json")
        return load("model.json")

    return trained


@pytest.mark.parametrize("trained_from", [*CONTAINERS, *FILES])
def test_every_container_trains_and_predicts_alike(
    trained_from, train, tables, files, expected, cli
):
    model = train(trained_from)
    assert {column.name: column.type for column in model.model_.schema.columns} == TYPES
    for name, table in tables.items():
        found = model.predict_joint_log_proba(table)
        np.testing.assert_allclose(found, expected, rtol=1e-9, err_msg=name)
    for name, path in files.items():
        cli("predict", "model.json", path, "-o", "scored.parquet")
        odds = pl.read_parquet("scored.parquet")["p_yes"].to_numpy()
        wanted = 1 / (1 + np.exp(expected[:, 0] - expected[:, 1]))
        np.testing.assert_allclose(odds, wanted, atol=1e-6, err_msg=name)


def test_the_tuned_model_is_the_same_from_any_container(train):
    wanted = train("lists", TunedNaiveBayes).predict_proba(TABLE)
    for name in ("pandas with zones", "polars", "Arrow", *FILES):
        found = train(name, TunedNaiveBayes).predict_proba(TABLE)
        np.testing.assert_allclose(found, wanted, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("first", ["lists", "pandas", "table.csv"])
@pytest.mark.parametrize("second", ["lists", "Arrow", "table.csv"])
def test_a_model_can_be_updated_from_another_container(first, second, train, tables, files, cli):
    model = train(first)
    if second in files:
        cli("update", "model.json", files[second], "-o", "twice.json")
        model = load("twice.json")
    else:
        model.update(tables[second], "y")
    twice = NaiveBayes(kinds=KINDS).fit(TABLE, "y").update(TABLE, "y")
    np.testing.assert_allclose(model.predict_proba(TABLE), twice.predict_proba(TABLE), atol=1e-9)


def test_a_row_alone_is_read_as_in_its_table(tables, expected):
    model = NaiveBayes(kinds=KINDS).fit(TABLE, "y")
    sliced = [name for name in tables if not isinstance(tables[name], dict)]
    for row, name in product(range(12), sliced):
        found = model.predict_joint_log_proba(tables[name][row : row + 1])
        np.testing.assert_allclose(found[0], expected[row], rtol=1e-9, err_msg=name)
    np.testing.assert_allclose(model.predict_joint_log_proba(tables["records"][3]), expected[3:4])


def test_rows_as_lists_are_read_by_position(expected):
    rows = [list(row.values())[:-1] for row in as_records()]
    kinds = {np.int64(list(TABLE).index(name)): kind for name, kind in KINDS.items()}
    model = NaiveBayes(kinds=kinds).fit(rows, TABLE["y"])
    np.testing.assert_allclose(model.predict_joint_log_proba(rows), expected, rtol=1e-9)


def test_rows_from_different_containers_can_be_joined_and_pickled(tables):
    model = NaiveBayes(kinds=KINDS).fit(TABLE, "y")
    schema, rows = model.input_schema_, np.arange(0, ROWS, 3)
    first, *others = (schema.read(table).copied(rows) for table in tables.values())
    joined = pickle.loads(pickle.dumps(first.joined(*others)))
    found = np.empty((joined.rows, 2))
    model.model_.probabilities(joined, found)
    np.testing.assert_allclose(found, np.tile(model.predict_proba(TABLE)[rows], (len(tables), 1)))
