"""Exported queries, run in real databases, give the model's own probabilities."""

import math
import sqlite3

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from databases import Database, check, quote, score
from test_onnx import run

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes, load
from tallybayes.data import limits
from tallybayes.decisions import decision_rule
from tallybayes.export.exportable import ExportableForms

LEARNERS = [NaiveBayes, TunedNaiveBayes]


def with_holes(frame, share=0.2):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < share)


def entangled(rows, seed=0):
    """Classes that depend on an interaction, correlated numbers, the month and the weekday."""
    rng = np.random.default_rng(seed)
    label = rng.integers(3, size=rows)
    a, b, size = rng.normal(size=(3, rows))
    shop = rng.integers(3, size=rows)
    week = np.where(rng.random(rows) < 0.6, 17 * label + rng.integers(17, size=rows), shop * 17)
    days = (
        364 * rng.integers(6, size=rows) + 7 * week + (2 * label + rng.integers(4, size=rows)) % 7
    )
    frame = pd.DataFrame(
        {
            "a": a,
            "b": (label - 1) * a + 0.5 * b,
            "size": np.exp(2 * size + a + label),
            "shop": np.array(["north", "south", "东"])[shop],
            "step": (shop + label + (rng.random(rows) < 0.4)) % 3,
            "day": pd.Timestamp("1967-01-02")
            + pd.to_timedelta(days * 86_400 + rng.integers(86_400, size=rows), "s"),
        }
    )
    return with_holes(frame, 0.05), label


@pytest.fixture(scope="module")
def tuned():
    model = TunedNaiveBayes().fit(*entangled(2000))
    forms = ExportableForms(model.model_)
    assert forms.densities and max(len(table.axes) for table in forms.tables) > 1
    return model


@pytest.mark.parametrize(
    "model",
    [
        NaiveBayes(),
        NaiveBayes(alpha=0, prior="empirical"),
        NaiveBayes(unseen="count", kinds={"visits": "poisson", "member": "bernoulli"}),
        NaiveBayes(prior={"leave": 0, "stay": 0.4, "升级": 0.6}),
        NaiveBayes(parents="tree", alpha=0),
        NaiveBayes(parents="member", unseen="count"),
        NaiveBayes(kinds={"age": "bernoulli"}, binarize=40),
        TunedNaiveBayes(),
        TunedNaiveBayes(pairs=0),
    ],
    ids=repr,
)
def test_a_mixed_table_with_nulls_and_unseen_values(db, customers, model):
    frame, labels = customers()
    model.fit(frame.drop(columns="review"), labels)
    rows = customers(80, seed=1)[0].drop(columns="review")
    rows.loc[:5, "plan"] = "never seen"
    rows.loc[6:7, "joined"] = pd.to_datetime(["1950-06-01", "2200-01-01"])
    assert check(db, model, rows) == ["prediction", "p_leave", "p_stay", "p_升级"]
    check(db, model, rows, types={"joined": "DATE", "spend": "NUMERIC(10, 2)"})


@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize("kind", ["poisson", "bernoulli", "multinomial", "complement"])
def test_counts(db, kind, alpha):
    counts = pd.DataFrame(
        {"a": [3, 1, 0, 0, 2, 0], "b": [0, 0, 2, 1, 0, 0], "c": [1, 0, 1, 4, 0, 2]}
    )
    model = NaiveBayes(alpha=alpha, kinds=kind).fit(counts, list("xxyyzz"))
    check(db, model, counts)
    odd = [[1, 1, 1], [0, 0, 0], [None, 2.5, 0], [5000, 0, 1], [5e-324, 0, 1], [0, 0, 1e200]]
    check(db, model, pd.DataFrame(odd, columns=counts.columns, dtype=float))


@pytest.mark.parametrize("unseen", ["skip", "count"])
def test_the_prior_decides_where_every_class_is_impossible(db, unseen):
    frame = pd.DataFrame({"a": list("ppq"), "b": list("rrs")})
    model = NaiveBayes(alpha=0, prior="empirical", unseen=unseen).fit(frame, list("yyx"))
    rows = pd.DataFrame({"a": ["p", "p", "new", None], "b": ["s", "r", "s", None]})
    assert model.predict_proba(rows)[0] == pytest.approx([1 / 3, 2 / 3])
    check(db, model, rows)


def test_pooled_values(db, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 4)
    frame = pd.DataFrame({"a": list("ppppqqqrstuv")})
    model = NaiveBayes(kinds="categorical").fit(frame, list("xxxyyyxyyyyx"))
    assert len(ExportableForms(model.model_).finest_axes["a", None].values) <= 4
    check(db, model, pd.DataFrame({"a": ["p", "q", "r", "new", None]}))


def test_interactions_densities_and_dates(db, tuned):
    rows = with_holes(entangled(300, seed=1)[0])
    rows.loc[:9, "shop"] = "new"
    check(db, tuned, rows)


@pytest.fixture(scope="module")
def snapshots():
    """A model of customers who come back, and rows of both them and strangers."""
    rng = np.random.default_rng(0)
    customers = pd.DataFrame(rng.normal(size=(400, 4)).round(3), columns=list("abcd"))
    customers["town"] = rng.choice(list("pqrst"), 400)
    labels = (rng.logistic(size=400) < customers["a"]).to_numpy()
    who = np.arange(300).repeat(6)
    rows = customers.iloc[who].assign(spend=rng.normal(size=len(who)))
    model = TunedNaiveBayes().fit(rows, labels[who])
    assert ExportableForms(model.model_).sparse_tables
    return model, with_holes(customers[250:350].assign(spend=0.5), 0.05)


def test_known_subjects_and_strangers(db, snapshots):
    model, rows = snapshots
    check(db, model, rows)
    np.testing.assert_allclose(run(model.to_onnx(), rows)[1], model.predict_proba(rows), 0, 1e-9)


@pytest.mark.filterwarnings("ignore::tallybayes.TallyWarning")
def test_stretches_of_a_log_and_later_rows(db):
    rng = np.random.default_rng(0)
    faults = rng.integers(2, size=40).repeat(15)
    log = pd.DataFrame({"at": pd.date_range("2024-03-01", periods=600, freq="7min")})
    log["current"] = rng.normal(faults)
    model, rows = TunedNaiveBayes().fit(log[:500], faults[:500]), log[400:]
    assert model.model_.known_subjects
    check(db, model, rows)
    np.testing.assert_allclose(run(model.to_onnx(), rows)[1], model.predict_proba(rows), 0, 1e-9)


def test_gaps_between_dates_and_between_numbers(db):
    rng = np.random.default_rng(0)
    hours, waits, used = rng.integers([9000, 500, 40], size=(1500, 3)).T
    ordered = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    table = pd.DataFrame({"ordered": ordered, "sent": ordered + pd.to_timedelta(waits, "h")})
    table = table.assign(before=hours / 7, after=hours / 7 + used)
    model = TunedNaiveBayes().fit(table, (waits > 250) ^ (used > 20))
    assert model.score(table, (waits > 250) ^ (used > 20)) > 0.97
    rows = with_holes(table[:100], 0.1)
    check(db, model, rows)
    np.testing.assert_allclose(run(model.to_onnx(), rows)[1], model.predict_proba(rows), 0, 1e-9)


def test_a_vector_is_refused():
    vectors = np.random.default_rng(0).normal(size=(200, 8))
    model = TunedNaiveBayes().fit(pd.DataFrame({"embedding": list(vectors)}), vectors[:, 0] > 0)
    for export in (model.to_onnx, lambda: model.to_sql("t")):
        with pytest.raises(TallyError, match=r'"embedding" as vectors.\nTrain on a table'):
            export()


def test_an_updated_model(db):
    model = TunedNaiveBayes().fit(*entangled(600))
    more, labels = entangled(200, seed=3)
    more.loc[:40, "shop"] = "east"
    model.update(more, labels)
    check(db, model, more)


@pytest.mark.parametrize("learner", LEARNERS)
def test_unlikely_and_huge_numbers(db, learner):
    frame = pd.DataFrame({"a": [-1.0, 1, 4, 8, 9, 3] * 9, "b": [0.1, 0.3, 0.2, 0.9, 0.6, 0.8] * 9})
    model = learner().fit(frame, list("xxyyyy") * 9)
    sizes = [0, 5e-324, 1e-170, 40, 57, 1e4, 1e30, 1e100, 1e152, 1e200, 1.7e308]
    odd = [sign * size for size in sizes for sign in (1, -1)]
    check(db, model, pd.DataFrame({"a": odd + [2] * len(odd), "b": [0.5] * len(odd) + odd}))


@pytest.mark.parametrize("options", [["--classic"], []], ids=["classic", "tuned"])
def test_a_model_from_a_file_matches_other_spellings(db, cli, tmp_path, options):
    lines = ["Basic,True,x", "Pro,False,y", "Été,True,y", "Basic,False,x", "Pro,False,x"] * 20
    (tmp_path / "a.csv").write_text("\n".join(["plan,member,class", *lines]), "utf-8")
    cli("train", "a.csv", "-o", "m.json", *options)
    model = load("m.json")
    plans = [" basic", "PRO\t", "ÉTÉ", "été\u3000", "new"]
    check(db, model, pd.DataFrame({"plan": plans, "member": [True, False, True, False, True]}))
    printed = cli("export", "m.json", "--sql", db.dialect, "--table", "t").out
    assert db.run(printed) == db.run(model.to_sql("t", db.dialect))


@pytest.mark.parametrize("learner", LEARNERS)
def test_names_and_values_stay_text(db, learner):
    odd = ["o'neil", 'a"b', "back\\", "\\'; --", "100%s", "a\n  b", "\x1b[0m", "年龄", ":x ?", "$1"]
    frame = pd.DataFrame({name: np.roll(odd * 8, shift) for shift, name in enumerate(odd)})
    frame = frame.assign(x_1=np.arange(80) % 10 / 2, value=frame[odd[0]], select=frame[odd[1]])
    frame = frame.assign(cell=np.arange(80) % 7 / 2, edge=np.arange(80) % 10, letter=frame["$1"])
    model = learner(kinds=dict.fromkeys(odd, "categorical")).fit(frame, odd * 8)
    table = quote('it\'s "a".表')
    names = check(db, model, frame, table=table, given=table)
    assert names == ["prediction", *(f"p_{label}" for label in sorted(odd))]


def test_a_schema_a_view_and_an_outer_filter(db, tuned):
    rows = entangled(50)[0]
    db.connection.execute("ATTACH ':memory:' AS s" if db.dialect == "sqlite" else "CREATE SCHEMA s")
    check(db, tuned, rows, table='s."My table"', given="s.My table")
    db.connection.execute('CREATE TEMP VIEW v AS SELECT * FROM s."My table"')
    query = f"SELECT COUNT(*) FROM ({tuned.to_sql('v', db.dialect)}) q WHERE prediction = 1"
    assert db.run(query)[1] == [((tuned.predict(rows) == 1).sum(),)]


def test_new_names_never_clash(db):
    frame = pd.DataFrame({"prediction": [1.0, 2, 4, 7]})
    model = NaiveBayes().fit(frame, ["A", "a", "长" * 30 + "1", "长" * 30 + "2"])
    names = check(db, model, frame)
    if db.dialect == "postgres":
        assert names == ["prediction_2", "p_A", "p_a", "p_" + "长" * 20, "p_" + "长" * 19 + "_2"]
    else:
        assert names[:3] == ["prediction_2", "p_A", "p_a_2"]


@pytest.mark.parametrize("labels", [[-1, 10**12], [False, True], [1.0, 2.0], ["only"] * 2], ids=str)
def test_labels_keep_their_type_and_a_tie_goes_to_the_first(db, labels):
    model = NaiveBayes().fit(pd.DataFrame({"a": ["p", "q"]}), labels)
    check(db, model, pd.DataFrame({"a": ["p", "q", None]}))


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_model_with_no_usable_column(db, learner):
    frame = pd.DataFrame({"id": range(200), "same": 1.0, "blank": math.nan})
    for rows in (frame, frame[["id"]]):
        check(db, learner().fit(rows, ["x", "y", "y", "y"] * 50), rows.head(3))


@pytest.mark.parametrize(("columns", "classes"), [(1050, 2), (3, 140)])
def test_many_columns_or_classes(db, columns, classes):
    if db.dialect == "duckdb":
        # It has no limit on columns to approach, and takes long to compile a very wide query.
        columns = min(columns, 120)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(420, columns))).add_prefix("c")
    check(db, NaiveBayes().fit(frame, np.arange(420) % classes), with_holes(frame.head(5)))


@pytest.mark.parametrize(
    "options",
    [
        {"costs": {"leave": 4, "stay": 0.5}},
        {"costs": {"leave": {"stay": 9, "升级": 0.2}, "stay": {"stay": -1}}},
        {"threshold": {"stay": 0.1}},
        {"threshold": {"leave": 0.9}},
    ],
    ids=str,
)
def test_costs_or_a_threshold_change_the_decision_alone(db, customers, options):
    frame, labels = customers()
    frame = frame[["age", "plan", "visits"]]
    model = NaiveBayes().fit(frame, labels)
    wanted = model.predict_proba(frame)
    chosen = model.classes_[decision_rule(model.classes_, **options).decide(wanted)]
    assert (chosen != model.predict(frame)).any()
    db.store(frame)
    query = model.to_sql("t", db.dialect, **options)
    predictions, probabilities = score(db, query, 3)
    assert predictions == chosen.tolist()
    np.testing.assert_allclose(probabilities, wanted, 0, 1e-9)


@pytest.mark.parametrize("labels", [["bad", "good"], [0, 1]], ids=str)
def test_a_decision_that_is_no_label(db, labels):
    frame = pd.DataFrame({"x": [0.0, 1, 2, 4, 3, 5, 6, 7]})
    model = NaiveBayes().fit(frame, np.repeat(labels, 4))
    losses = {label: {"review": 0.2} for label in labels}
    db.store(pd.DataFrame({"x": [0, 3.5, 7]}))
    predictions, _ = score(db, model.to_sql("t", db.dialect, costs=losses), 2)
    assert predictions == [str(labels[0]), "review", str(labels[1])]


def test_many_levels(db):
    frame = pd.DataFrame({"zip": [f"z{index % 300}" for index in range(2000)]})
    model = NaiveBayes(unseen="count").fit(frame, np.random.default_rng(0).integers(3, size=2000))
    check(db, model, pd.DataFrame({"zip": ["z0", "z77", "z299", "z300", None]}))


def test_sqlite_text_cells_and_utf16(tuned):
    db = Database("sqlite", sqlite3.connect(":memory:"))
    db.connection.execute("PRAGMA encoding = 'UTF-16le'")
    rows = entangled(100)[0]
    stored = rows.assign(
        step=rows["step"].map(str, "ignore").fillna(""),
        day=(rows["day"] + pd.Timedelta(hours=8)).dt.strftime("%Y-%m-%dT%H:%M:%S+08:00"),
    )
    check(db, tuned, rows, stored)
    db.connection.close()


@pytest.mark.parametrize("learner", LEARNERS)
def test_text_and_sparse_matrices_are_refused(customers, learner):
    with pytest.raises(TallyError, match='"review" as text'):
        learner().fit(*customers()).to_sql("t")
    with pytest.raises(TallyError, match="sparse matrix"):
        learner().fit(scipy.sparse.csr_array(np.eye(4)), [0, 1, 0, 1]).to_sql("t")


@pytest.mark.parametrize(
    ("columns", "table", "dialect", "message"),
    [
        (["a"], "t", "oracle", 'no SQL dialect "oracle"'),
        (["a"], "s..t", "sqlite", "name of a table"),
        (["a"], "", "sqlite", "name of a table"),
        (["a", "A"], "t", "duckdb", '"a" and "A" have the same name'),
        ([f"c{index}" for index in range(1700)], "t", "postgresql", "PostgreSQL allows 1,664"),
    ],
)
def test_what_cannot_work_is_refused(columns, table, dialect, message):
    frame = pd.DataFrame([["p"] * len(columns), ["q"] * len(columns)], columns=columns)
    with pytest.raises(TallyError, match=message):
        NaiveBayes().fit(frame, [0, 1]).to_sql(table, dialect)
