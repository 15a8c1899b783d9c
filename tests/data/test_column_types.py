"""Which type a column of a frame gets, and what happens to one that cannot be used."""

import datetime as dt
import uuid
from collections import Counter
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes, load
from tallybayes.data.inputs import frame_source
from tallybayes.data.schema import Column
from tallybayes.data.values import TOKEN_END
from tallybayes.io.options import ReadOptions
from tallybayes.io.reader import open_files
from tallybayes.learning.dask_runner import dask_source

SHOPS = ["PETROMAX", "FRESHMART", "GASUP", "GROCO"]
CHINESE_SHOPS = ["沃尔玛", "中石化", "星巴克"]
MEASURES = [f"{number * 1.25}" for number in range(100)]
WORDS = [first + second + "n" for first in "bcdfghjklmnprstvwz" for second in ("ar", "el", "oo")]


def typed(cells, kind=None):
    source = frame_source({"x": cells}, [0] * len(cells), kinds=kind)
    return source.columns[0], [note.kind for note in source.notes]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Chinese Beijing Chinese", "Chinese Macao", "Tokyo Japan Chinese"], "text"),
        (["很快，好吃，味道足", "送餐太慢了不会再点", "菜都凉了"], "text"),
        ([f"my card number {row} has not arrived" for row in range(3000)] * 5, "text"),
        ([f"{SHOPS[row % 4]} {row}" for row in range(60)], "text"),
        ([f"{SHOPS[row % 4]} #{row}" for row in range(30_000)], "text"),
        ([f"{CHINESE_SHOPS[row % 3]}{row}" for row in range(60)], "text"),
        ([f"{first} {second}" for first in WORDS for second in WORDS] * 10, "category"),
        ([f"{first} {second}".title() for first in WORDS for second in WORDS[:9]], "category"),
        ([f"{first} {second}".upper() for first in WORDS for second in WORDS[:9]], "category"),
        ([f"Customer {row}" for row in range(200)], "category"),
        ([f"{row} {'kg' if row % 2 else 'lb'}" for row in range(200)], "category"),
        (["Bank transfer (automatic)", "Credit card (automatic)", "Mailed check"] * 5, "category"),
        (["北京市朝阳区", "上海市浦东新区"] * 5, "category"),
        ([str(uuid.UUID(int=row * 7919**9)) for row in range(200)], "category"),
        ([*MEASURES, " ", "?", "-"], "number"),
        (["$1,200", "$35", "(4.50)"] * 9, "number"),
        (["5%", "10%"] * 9, "number"),
        (["3 days 02:00:00", "0 days 00:00:30"], "number"),
        ([f"{row:05}" for row in range(100)], "category"),
        (["007.1", *MEASURES], "category"),
        (["2024-03-05", "5 Mar 2024", "2024年3月5日", "Tue, March 5th, 2024 2:30 PM"], "date"),
        (["2024-03-05T10:00:00Z", "2024-03-05T10:00:00+05:30"], "date"),
        (["9:05", "14:30:15", "2:30 pm", "-"], "time"),
        (["9:05", "25:30"], "category"),
        (["7AM", "2PM"], "category"),
        (["<=30", "31-40", ">40"], "category"),
        (["10:00-11:00", "11:00-12:00"], "category"),
        (["1.234e5", "2.500e-3", "$4"], "number"),
        (["80.5 m2", "90 m2"], "number"),
        (["80.5 m2", "90 m3"], "category"),
        # Long columns, in which a few cells say whether the rest are worth parsing.
        ([f"${row:,}" for row in range(3000)] + ["NA"] * 20_000, "number"),
        ([f"{row * 7919**3:x}" for row in range(3000)], "category"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_strings_get_one_type_in_a_frame_and_in_a_file(tmp_path, cells, expected):
    pl.DataFrame({"x": cells, "y": 1}).write_csv(tmp_path / "t.csv")
    in_file = open_files(tmp_path / "t.csv", ReadOptions(separator=",", header=True)).typed(
        only=["x"]
    )
    assert typed(cells)[0].type == typed(cells[::-1])[0].type == in_file.columns[0].type == expected


@pytest.mark.parametrize(
    ("cells", "expected", "notes"),
    [
        ([*MEASURES, " "], "number", ["strings-as-numbers"]),
        ([*map(float, MEASURES), " "], "number", ["strings-as-numbers"]),
        ([*map(str, range(40))] * 5, "category", []),
        ([*map(str, range(40)), None] * 5, "category", []),
        ([*map(str, range(40)), " "] * 5, "number", ["strings-as-numbers"]),
        (MEASURES, "number", ["strings-as-numbers"]),
        (["1", "2", "3", " "] * 30, "category", []),
        ([*MEASURES, "unknown"], "category", ["values-as-categories"]),
        ([*MEASURES, "5 kg"], "category", ["values-as-categories"]),
        (["01/02/2024", "03/04/2024"], "category", ["values-as-categories"]),
    ],
)
def test_a_frame_keeps_strings_that_are_not_clearly_values(cells, expected, notes):
    column, found = typed(cells)
    assert (column.type, found) == (expected, notes)


def test_a_kind_still_takes_its_style_from_the_cells():
    assert typed(["1,5", "2,25"], "gaussian")[0].decimal == ","
    assert typed(["01/02/2024", "01/31/2024"], "date")[0].date_order == "mdy"


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
@pytest.mark.parametrize("form", [str, lambda time: time, lambda time: f"{time:%I:%M %p}"])
def test_the_time_of_day_is_evidence(learner, form):
    minutes = np.random.default_rng(0).integers(1440, size=600)
    table = {"time": [form(dt.time(*divmod(minute, 60))) for minute in minutes.tolist()]}
    model = learner().fit(table, (minutes > 540) & (minutes < 1020))
    assert model.predict({"time": ["03:01", "13:01", "22:01"]}).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("cell", "usual"),
    [
        ("14时30分", "14:30"),
        ("上午12:30", "00:30"),
        ("下午2点30分15秒", "14:30:15"),
        ("2024/3/5 下午 2:30:00", "2024-03-05 14:30"),
        ("2024年3月5日14:30", "2024-03-05 14:30"),
        ("5 Mar 2024 9 am", "2024-03-05 09:00"),
    ],
)
def test_other_ways_to_write_a_time(cell, usual):
    source = frame_source({"cell": [cell], "usual": [usual]}, [0])
    ((found, wanted),) = source.parts[0].read().batch.numbers(["cell", "usual"])
    assert source.columns[0].type == source.columns[1].type
    assert found == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_number_that_spells_a_date_is_that_date(form):
    days = ["2024-01-01", "2024-01-20", "2024-02-01", "2024-02-20"]
    model = NaiveBayes().fit({"day": days}, list("aabb"))
    wanted = model.predict_proba({"day": ["2024-01-25", None]})
    np.testing.assert_allclose(model.predict_proba(form({"day": [20240125, None]})), wanted)


NUMBERS, LABELS = [1.0, 2.0, 8.0, 9.0], list("aabb")
ODD_ARROW_COLUMNS = {
    "uuid": pa.array([uuid.UUID(int=row).bytes for row in range(4)], pa.uuid()),
    "json": pa.array(["{}"] * 4, pa.json_()),
    "interval": pa.array([(1, 2, 3)] * 4, pa.month_day_nano_interval()),
    "wide": pa.array([Decimal(10) ** 60 * row for row in range(4)], pa.decimal256(70)),
    "zoned": pa.array(range(4), pa.timestamp("s", "+05:30")),
    "view": pa.array(list("aabb"), pa.string_view()),
    "chunks": pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (["a", "a"], ["b", None])]
    ),
    "bytes": pa.array([b"\xff"] * 4),
}
ODD_PANDAS = pd.DataFrame(
    {
        "month": pd.period_range("2024-01", periods=4, freq="M"),
        "day": pd.period_range("2024-01-01", periods=4, freq="D"),
        "interval": pd.interval_range(0, 4),
        "uuid": [uuid.UUID(int=row // 2) for row in range(4)],
        "sparse": pd.arrays.SparseArray([0, 0, 1, 2]),
    }
)
ODD_TABLES = {
    "Arrow": pa.table(ODD_ARROW_COLUMNS | {"x": NUMBERS}),
    "pandas": ODD_PANDAS.assign(x=NUMBERS),
    "pandas in Arrow": pa.Table.from_pandas(
        ODD_PANDAS.drop(columns=["sparse", "interval"]).assign(x=NUMBERS)
    ),
    "polars": pl.DataFrame(
        {
            "wide": pl.Series([2**100 * row for row in range(4)], dtype=pl.Int128),
            "object": pl.Series([uuid.UUID(int=row // 2) for row in range(4)], dtype=pl.Object),
            "null": [None] * 4,
            "x": NUMBERS,
        }
    ),
}
NESTED = {"x": NUMBERS, "nested": [{"a": 1}] * 4, "ragged": [[0.5, 0.1], [0.5]] * 2}


@pytest.mark.parametrize("name", ODD_TABLES)
def test_odd_columns_can_be_ignored_or_learned_from(name):
    table = ODD_TABLES[name]
    model = NaiveBayes().fit({"x": NUMBERS}, LABELS)
    assert model.update(table, LABELS).predict(table).tolist() == LABELS
    # An empty label makes the learner take only some of the rows.
    assert NaiveBayes().fit(table, [*LABELS[:3], None]).predict(table).tolist()[:3] == LABELS[:3]


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_nested_columns_can_be_ignored_but_not_learned_from(form):
    assert NaiveBayes().fit({"x": NUMBERS}, LABELS).predict(form(NESTED)).tolist() == LABELS
    for name in ("nested", "ragged"):
        with pytest.raises(TallyError, match=f'"{name}" holds several values'):
            NaiveBayes().fit(form({name: NESTED[name]}), LABELS)
        with pytest.raises(TallyError, match=f'"{name}" holds numbers'):
            NaiveBayes().fit({name: NUMBERS}, LABELS).predict(form(NESTED))


def test_a_record_array_has_named_columns():
    records = pd.DataFrame({"x": NUMBERS, "y": LABELS}).to_records(index=False)
    assert NaiveBayes().fit(records, "y").predict({"x": 9}).tolist() == ["b"]


def test_lazy_labels_for_rows_in_memory_need_a_fixed_order():
    labels = pl.LazyFrame({"y": LABELS})
    assert NaiveBayes().fit({"x": NUMBERS}, labels).predict({"x": 9}).tolist() == ["b"]
    with pytest.raises(TallyError, match="another order"):
        NaiveBayes().fit({"x": NUMBERS[:2]}, labels.unique())


def test_a_repeated_name_matters_only_if_the_column_is_used():
    frame = pd.DataFrame([[1.0, 0, 0]], columns=["x", "note", "note"])
    assert NaiveBayes().fit({"x": NUMBERS}, LABELS).predict(frame).tolist() == ["a"]
    with pytest.raises(TallyError, match='two columns are named "note"'):
        NaiveBayes().fit({"note": NUMBERS}, LABELS).predict(frame)


TOKENS = [["New York", "好吃"], [], None, ["难吃"]]


@pytest.mark.parametrize(
    "table",
    [
        TOKENS,
        pd.Series(TOKENS),
        {"text": TOKENS},
        [{"text": tokens} for tokens in TOKENS],
        pd.DataFrame({"text": TOKENS}),
        pl.DataFrame({"text": TOKENS}),
        pa.table({"text": TOKENS}),
        pa.table({"text": TOKENS}).to_pandas(),
    ],
    ids=lambda table: type(table).__module__,
)
def test_a_list_of_tokens_reaches_the_tokenizer_as_it_was_cut(table):
    source = frame_source(table, LABELS)
    assert source.columns == [Column("text", "text", tokens=True)]
    texts = source.parts[0].read().batch.texts("text")
    assert [text.split(TOKEN_END)[:-1] for text in texts] == [tokens or [] for tokens in TOKENS]


def test_one_text_can_be_given_in_any_form():
    model = NaiveBayes().fit([["good", "food"], ["good"], ["bad", "food"], ["bad"]], LABELS)
    # (2 + 1) / (3 + 3) against (0 + 1) / (3 + 3), and "food" is the same for both.
    for text in ("good food", ["good food"], [["good", "food"]], [["good"]], {"text": "good"}):
        assert model.predict_proba(text)[0] == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(
    ("row", "absent", "kinds"),
    [
        (lambda words: dict.fromkeys(words, True), False, None),
        (Counter, 0, None),
        (lambda words: dict(Counter(words)), 0, "bernoulli"),
    ],
)
def test_a_row_may_list_only_the_words_that_it_has(row, absent, kinds, tmp_path):
    rows = [row(text.split()) for text in ("free cash", "free free", "hello", "hello cash")]
    spelt_out = [dict.fromkeys(["free", "cash", "hello"], absent) | dict(row) for row in rows]
    wanted = NaiveBayes(kinds=kinds).fit(spelt_out, LABELS).predict_joint_log_proba(spelt_out)
    NaiveBayes(kinds=kinds).fit(rows, LABELS).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    np.testing.assert_allclose(model.predict_joint_log_proba(rows), wanted)
    np.testing.assert_allclose(model.predict_joint_log_proba(row(["hello", "new"])), wanted[2:3])


def test_a_misspelt_key_is_refused_if_training_rows_had_every_key():
    model = NaiveBayes().fit([{"age": number, "plan": "pro"} for number in NUMBERS], LABELS)
    with pytest.raises(TallyError, match='lack the column "age"'):
        model.predict({"aeg": 3, "plan": "pro"})


def test_a_key_that_may_be_absent_is_still_matched_in_another_case():
    rows = [*({"age": number} for number in NUMBERS), {}]
    assert NaiveBayes().fit(rows, [*LABELS, "a"]).predict({"Age": 9}).tolist() == ["b"]


def test_a_column_that_shows_no_style_takes_that_of_the_others():
    table = {"from": ["01/02/2024"], "to": ["25/02/2024"], "net": ["1,250"], "tax": ["0,5"]}
    batch = frame_source(table, [0]).parts[0].read().batch
    assert batch.numbers(["from", "to", "net"]).tolist() == [[19_754, 19_778, 1.25]]


def test_a_dask_frame_is_typed_from_more_than_its_first_partition():
    table = pd.DataFrame(
        {"code": [*MEASURES, *["unknown"] * 100], "late": [None] * 150 + WORDS[:50]}
    )
    table = table.assign(level=pd.Categorical(range(200)), y=[0, 1] * 100)
    source = dask_source(dd.from_pandas(table, npartitions=8), "y", None, None, None)
    assert source.columns == frame_source(table, "y").columns
