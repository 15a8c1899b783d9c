"""Labels, weights and groups stay with their rows, or the call is refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tallybayes import NaiveBayes, TallyError
from tallybayes.data import lazy
from tallybayes.data.inputs import frame_source
from tallybayes.learning.dask_runner import dask_source

rng = np.random.default_rng(0)
LABELS = rng.integers(2, size=3000)
FRAME = pd.DataFrame({"x": rng.normal(4 * LABELS), "key": rng.integers(9, size=3000), "y": LABELS})
LOOKUP = pd.DataFrame({"key": range(9), "extra": rng.normal(size=9)})
QUERY = pl.from_pandas(FRAME).lazy()

REORDERED_QUERIES = {
    "join": QUERY.join(pl.from_pandas(LOOKUP).lazy(), on="key"),
    "unique": QUERY.unique(),
    "group_by": QUERY.group_by("x").first(),
    "sort with ties": QUERY.sort("key"),
    "shuffle": QUERY.select(row=pl.struct(pl.all()).shuffle()).unnest("row"),
}
ORDERED_QUERIES = {
    "filter": QUERY.filter(pl.col("key") > 1).with_columns(JOIN=pl.lit("a.unique()\nJOIN")),
    "stable sort": QUERY.sort("key", maintain_order=True),
    "stable unique": pl.concat([QUERY, QUERY]).unique(maintain_order=True).with_row_index(),
}
SHUFFLES = {
    "merge": lambda frame: frame.merge(dd.from_pandas(LOOKUP, 2), on="key", broadcast=False),
    "shuffle": lambda frame: frame.shuffle("key"),
    "set_index": lambda frame: frame.set_index("key"),
}


def refusal(call, *arguments, **options):
    with pytest.raises(TallyError) as caught:
        call(*arguments, **options)
    return caught.value.kind


def first_column(parts):
    return np.concatenate([part.read().batch.numbers(["x"])[:, 0] for part in parts])


@pytest.mark.parametrize("query", REORDERED_QUERIES.values(), ids=REORDERED_QUERIES)
def test_a_query_that_may_reorder_is_never_paired_by_position(query):
    for labels in (query.select("y"), LABELS):
        assert refusal(NaiveBayes().fit, query.drop("y"), labels) == "unordered-labels"
    assert refusal(NaiveBayes().fit, QUERY.drop("y"), query.select("y")) == "unordered-labels"
    model, rows = NaiveBayes().fit(query, "y"), query.collect()
    assert (model.predict(rows) == rows["y"].to_numpy()).mean() > 0.96
    for method in (model.predict, model.predict_proba, model.explain):
        assert refusal(method, query) == "unordered-predictions"


def test_a_query_that_may_reorder_gives_one_order_in_every_pass(monkeypatch):
    monkeypatch.setattr(lazy, "_BATCH_CELLS", 1)
    source = frame_source(REORDERED_QUERIES["shuffle"], "y")
    first, second = first_column(source.parts), first_column(source.parts)
    assert first.tolist() == second.tolist()
    assert sorted(first) == sorted(FRAME.x)


@pytest.mark.parametrize("query", ORDERED_QUERIES.values(), ids=ORDERED_QUERIES)
def test_a_query_that_keeps_its_order_takes_separate_labels(query, monkeypatch):
    monkeypatch.setattr(lazy, "_BATCH_CELLS", 1)
    rows = query.collect()
    wanted = NaiveBayes().fit(rows, "y").predict_proba(rows)
    for labels in (query.select("y"), rows["y"].to_list()):
        found = NaiveBayes().fit(query.drop("y"), labels).predict_proba(query)
        np.testing.assert_allclose(found, wanted, atol=1e-9)


@pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)
def test_a_shuffled_dask_frame_is_never_paired_by_position(shuffle):
    frame = shuffle(dd.from_pandas(FRAME, npartitions=3))
    assert refusal(NaiveBayes().fit, frame.drop(columns="y"), frame.y) == "unordered-labels"
    model = NaiveBayes().fit(frame, "y")
    assert refusal(model.predict, frame) == "unordered-predictions"
    frame = frame.persist()
    assert (model.predict(frame).compute() == frame.y.compute()).mean() > 0.96


def test_a_shuffled_dask_frame_gives_one_order_however_its_rows_arrive():
    orders = []
    for rows in (FRAME, FRAME[::-1].reset_index(drop=True)):
        source = dask_source(dd.from_pandas(rows, 2).shuffle("key"), "y", None, None, None)
        orders.append(first_column(part.compute() for part in source.parts).tolist())
    assert orders[0] == orders[1]


def test_one_index_in_two_orders_is_refused():
    X, y, shuffled = FRAME[["x"]], FRAME.y, FRAME.sample(frac=1, random_state=0)
    assert refusal(NaiveBayes().fit, X, shuffled.y) == "misaligned-index"
    assert refusal(NaiveBayes().fit, X, y, shuffled.key) == "misaligned-index"
    assert refusal(frame_source, X, y, groups=shuffled.key) == "misaligned-index"
    assert refusal(frame_source, {"x": X.x, "key": shuffled.key}, LABELS) == "misaligned-index"
    # Indexes that have nothing to do with each other say nothing about the order.
    assert NaiveBayes().fit(X, y.set_axis(y.index + 5000)).score(X, LABELS) > 0.96


@pytest.mark.parametrize(
    ("columns", "name"),
    [
        (pd.MultiIndex.from_tuples([("x", "mean"), ("x", "count"), ("y", "")]), "y"),
        (pd.MultiIndex.from_tuples([("x", "mean"), ("x", "count"), ("y", "max")]), "y"),
        (pd.MultiIndex.from_tuples([("x", "mean"), ("x", "count"), ("x", "y")]), ("x", "y")),
        ([2, 1, 0], 0),
        ([2, 1, 0], np.int64(0)),
        ([2, 1, 0], "0"),
    ],
)
def test_a_named_label_is_not_evidence(columns, name):
    frame = FRAME.set_axis(columns, axis=1)
    model = NaiveBayes().fit(frame, name)
    assert model.n_features_in_ == 2
    wanted = NaiveBayes().fit(FRAME[["x", "key"]], LABELS).predict_proba(FRAME)
    np.testing.assert_allclose(model.predict_proba(frame), wanted)


def test_a_name_for_several_columns_is_refused():
    columns = pd.MultiIndex.from_tuples([("x", ""), ("y", "min"), ("y", "max")])
    assert refusal(NaiveBayes().fit, FRAME.set_axis(columns, axis=1), "y") == "several-columns"


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, dict])
@pytest.mark.parametrize("named", [True, False])
def test_groups_get_one_key_each_and_an_empty_cell_stands_alone(form, named):
    subjects = [None if row < 2 else row % 7 for row in range(12_000)]
    table = {"x": list(range(12_000)), "y": [0, 1] * 6000} | ({"who": subjects} if named else {})
    source = frame_source(form(table), "y", groups="who" if named else subjects)
    assert [column.name for column in source.columns] == ["x"]
    keys = np.concatenate([part.read().groups for part in source.parts])
    assert len(set(keys)) == len(set(zip(keys, subjects, strict=True))) == 7 + 2


@pytest.mark.parametrize("plan", ["", "[a new way to write plans]", "something else"])
def test_a_polars_plan_that_is_not_understood_is_taken_to_lose_the_order(monkeypatch, plan):
    monkeypatch.setattr(pl.LazyFrame, "explain", lambda *_, **__: plan)
    query = REORDERED_QUERIES["join"]
    assert refusal(NaiveBayes().fit, query.drop("y"), LABELS) == "unordered-labels"
    assert NaiveBayes().fit(query, "y").score(query, "y") > 0.9


def test_dask_tasks_that_are_not_understood_are_taken_to_lose_the_order(monkeypatch):
    monkeypatch.setattr("dask.utils.key_split", lambda _: "task")
    frame = dd.from_pandas(FRAME, 3).shuffle("key")
    assert refusal(NaiveBayes().fit, frame[["x"]], frame["y"]) == "unordered-labels"
    assert NaiveBayes().fit(frame, "y").score(frame, "y") > 0.9


def test_a_dask_frame_can_be_weighted_by_shares_and_updated():
    frame = dd.from_pandas(FRAME.assign(share=1 / len(FRAME)), 3)
    model = NaiveBayes().fit(frame, "y", "share").update(frame, "y")
    expected = NaiveBayes().fit(pd.concat([FRAME] * 2), "y").predict_proba(FRAME)
    np.testing.assert_allclose(model.predict_proba(FRAME), expected)
