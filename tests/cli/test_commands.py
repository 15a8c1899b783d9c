"""The command line, from files to answers."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tallybayes import NaiveBayes, load, read_table
from tallybayes.io import chunks

EXAMPLES = Path(__file__).parents[2] / "examples"
WINE, BUYS = EXAMPLES / "wine.csv", EXAMPLES / "buys_computer_zh.txt"
both_learners = pytest.mark.parametrize("flags", [["--classic"], []], ids=["classic", "tuned"])


@pytest.fixture
def table(cli, customers):
    X, y = customers(600)
    table = X.assign(**{"class": y})
    table.to_csv("rows.csv", index=False)
    return table


def frame_of(outcome):
    return pd.read_csv(io.StringIO(outcome.out), dtype={"prediction": str})


@both_learners
def test_a_model_from_a_file_answers_alike_on_files_and_frames(cli, table, flags):
    summary = cli("train", "rows.csv", *flags, "-o", "m").out
    assert summary.startswith('Target: "class", chosen by its name')
    scored, model = frame_of(cli("predict", "m", "rows.csv")), load("m")
    assert list(scored) == [*table, "prediction", "p_leave", "p_stay", "p_升级"]
    for rows in (table, pd.read_csv("rows.csv"), read_table("rows.csv", like=model)):
        np.testing.assert_allclose(model.predict_proba(rows), scored.iloc[:, -3:], atol=1e-12)
    assert (scored.prediction == model.predict(table)).all()


def test_a_model_from_python_answers_alike_on_a_file(cli, table):
    model = NaiveBayes(kinds={"visits": "categorical"}).fit(table, "class")
    model.save("m")
    scored = frame_of(cli("predict", "m", "rows.csv"))
    np.testing.assert_allclose(scored.iloc[:, -3:], model.predict_proba(table), atol=1e-12)


def test_codes_and_spellings_match_across_files_and_frames(cli):
    Path("a.csv").write_text("code,plan,class\n007,basic,1\n007,BASIC ,1\n010,pro,2\n010,basic,2\n")
    assert '"BASIC " as "basic"' in cli("train", "a.csv", "--classic", "-o", "m").err
    joint = load("m").predict_joint_log_proba(pd.DataFrame({"code": [7.0], "plan": ["Basic"]}))
    np.testing.assert_allclose(np.exp(joint), [[1 / 2 * 3 / 4 * 3 / 4, 1 / 2 * 1 / 4 * 2 / 4]])
    assert load("m").classes_.tolist() == [1, 2]


def test_costs_change_decisions_and_not_probabilities(cli, table):
    cli("train", "rows.csv", "--classic", "-o", "m")
    plain, costly = (
        frame_of(cli("predict", "m", "rows.csv", *flags)) for flags in ([], ["--cost", "leave=20"])
    )
    assert plain.iloc[:, -3:].equals(costly.iloc[:, -3:])
    wanted = (plain.iloc[:, -3:] * [20, 1, 1]).idxmax(axis=1).str[2:]
    assert (costly.prediction == wanted).all()
    assert (costly.prediction != plain.prediction).any()


def test_reasons_unseen_values_and_taken_names(cli):
    cli("train", BUYS, "--target", "购买电脑", "--classic", "-o", "m")
    Path("new.csv").write_text("年龄,收入,是否学生,信誉,prediction\n<=30,巨,是,中,mine\n", "utf-8")
    outcome = cli("predict", "m", "new.csv", "--reasons", 2)
    row = frame_of(outcome).iloc[0]
    assert (row.prediction, row.prediction_2) == ("mine", "是")
    assert (row.reason_1, row.reason_2) == ("是否学生 = 是", "信誉 = 中")
    assert '1 value that training never saw, in "收入"' in outcome.err


def test_cells_do_nothing_to_the_terminal(cli):
    Path("a.csv").write_text("[red]x,class\n\x1b[2J,[/b]\n[bold]y,\x1b]0;z\n" * 1, "utf-8")
    outcomes = [cli("train", "a.csv", "--classic", "-o", "m"), cli("show", "m")]
    outcomes += [cli("explain", "m", "[red]x=\x1b[2J"), cli("show", "m", "\x1b[1m", status=2)]
    assert not any("\x1b" in outcome.out + outcome.err for outcome in outcomes)
    assert "[bold]y" in outcomes[1].out


def test_predict_draws_a_table_on_a_terminal(cli, monkeypatch):
    cli("train", WINE, "--classic", "-o", "m")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "55")
    monkeypatch.setenv("NO_COLOR", "1")
    outcome = cli("predict", "m", WINE)
    header, first, *rest = outcome.out.splitlines()
    assert header.split() == ["class", "alcohol", "prediction", "p_1", "p_2", "p_3"]
    assert first.split()[-4:] == ["1", "1.0000", "0.0000", "0.0000"]
    assert len(rest) == 177
    assert "did not fit the screen" in outcome.err


def test_a_narrow_screen_keeps_the_label_and_the_predictions_own_probability(cli, monkeypatch):
    labels = [*"abcdef"] * 5
    columns = {f"measurement_{number}": labels for number in range(8)}
    pd.DataFrame(columns | {"class": labels}).to_csv("a.csv", index=False)
    cli("train", "a.csv", "--classic", "-o", "m")
    wanted = frame_of(cli("predict", "m", "a.csv")).p_b[1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("NO_COLOR", "1")
    header, _, second, *_ = cli("predict", "m", "a.csv").out.splitlines()
    assert header.split()[-3:] == ["class", "prediction", "probability"]
    assert second.split()[-3:] == ["b", "b", f"{wanted:.4f}"]


def test_top_labels_abstaining_and_reasons_for_a_label(cli, table):
    cli("train", "rows.csv", "--classic", "-o", "m")
    best = load("m").predict_proba(table).max(1)
    flags = ["--top", 2, "--abstain", 0.99, "--reasons-for", "leave", "--reasons", 1]
    scored = frame_of(cli("predict", "m", "rows.csv", *flags))
    added = ["prediction", "top_1", "p_top_1", "top_2", "p_top_2", "reason_1", "strength_1"]
    assert list(scored) == [*table, *added]
    np.testing.assert_allclose(scored.p_top_1, best)
    assert (scored.prediction.isna() == (best < 0.99)).all()


def test_update_and_merge_equal_training_on_everything(cli, table):
    late = (table["class"] == "升级") | (table.plan == "pro")
    table[~late].to_csv("a.csv", index=False)
    table[late].iloc[:, ::-1].to_csv("b.csv", index=False)
    for name in ("a", "b", "rows"):
        cli("train", f"{name}.csv", "--classic", "-o", f"{name}.json")
    cli("train", "a.csv", "b.csv", "--classic", "-o", "both.json")
    cli("merge", "a.json", "b.json", "-o", "merged.json")
    cli("update", "a.json", "b.csv", "-o", "a.json")
    wanted = load("rows.json").predict_proba(table)
    for name in ("both.json", "merged.json", "a.json"):
        np.testing.assert_allclose(load(name).predict_proba(table), wanted, atol=1e-9)


def test_train_in_time_gives_the_model_that_evaluate_measured(cli, table):
    table = table.assign(day=np.arange(600) // 10 + 3 * (table["class"] == "stay"))
    early, late = table[table.day < 40], table[table.day >= 40]
    table.to_csv("rows.csv", index=False)
    flags = ["--classic", "--time", "day"]
    cli("evaluate", "rows.csv", *flags, "--train-fraction", len(early) / 600, "-o", "tested.csv")
    early.to_csv("early.csv", index=False)
    cli("train", "early.csv", *flags, "-o", "m")
    tested = pd.read_csv("tested.csv").loc[late.index, ["p_leave", "p_stay", "p_升级"]]
    np.testing.assert_allclose(load("m").predict_proba(late), tested, atol=1e-9)
    assert "day" in cli("train", "early.csv", *flags, "--kind", "day=numeric", "-o", "m").out


def test_labels_may_come_from_a_second_file(cli, table):
    keyed = table.assign(id=range(600))
    keyed.drop(columns="class").to_csv("x.csv", index=False)
    keyed[["id", "class"]][::-1].to_csv("y.csv", index=False)
    cli("train", "rows.csv", "--classic", "-o", "whole")
    cli("train", "x.csv", "--labels", "y.csv", "--classic", "-o", "joined")
    wanted = load("whole").predict_proba(table)
    np.testing.assert_allclose(load("joined").predict_proba(keyed), wanted, atol=1e-12)
    assert "1,200 rows" in cli("update", "joined", "x.csv", "--labels", "y.csv", "-o", "m").out
    flags = ["--labels", "y.csv", "--classic", "--folds", 2]
    assert "is right on" in cli("report", "x.csv", *flags, "-o", "page.html").out


def test_related_is_a_setting_of_the_saved_model(cli, table):
    cli("train", "rows.csv", "--related", "none", "--pairs", 0, "-o", "m")
    assert load("m").related == "none"


def test_a_tuned_update_says_what_it_keeps(cli, table):
    table[table["class"] != "升级"].to_csv("a.csv", index=False)
    table[table["class"] == "升级"].to_csv("b.csv", index=False)
    cli("train", "a.csv", "-o", "m")
    assert "Retrain" in cli("update", "m", "b.csv", "-o", "m").err
    assert load("m").score(table, table["class"]) > 0.8
    assert "only classic models merge" in cli("merge", "m", "m", "-o", "x", status=2).err


@both_learners
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_many_parts_give_the_model_of_one(cli, customers, monkeypatch, flags, suffix):
    """Sorted by class, with quoted line breaks, and a class and category only in the last row."""
    X, y = customers(4000)
    table = X.assign(review=X.review.str.replace(" ", "\n"), label=y).sort_values("label")
    table.loc[table.index[-1], ["plan", "label"]] = "new", "最后"
    table.to_csv("rows.csv", index=False)
    if suffix == "parquet":
        read_table("rows.csv").write_parquet("rows.parquet", row_group_size=500)
    cli("train", "rows.csv", *flags, "-o", "one")
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 4_000)
    cli("train", f"rows.{suffix}", *flags, "-o", "many")
    wanted = load("one").predict_proba(table)
    assert wanted.shape[1] == 4
    np.testing.assert_allclose(load("many").predict_proba(table), wanted, atol=1e-9)
    scored = frame_of(cli("predict", "many", f"rows.{suffix}"))
    np.testing.assert_allclose(scored.iloc[:, -4:], wanted, atol=1e-9)
    if flags:
        lazy = NaiveBayes().fit(read_table("rows.csv").lazy(), "label")
        np.testing.assert_allclose(lazy.predict_proba(read_table("rows.csv").lazy()), wanted, 1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", BUYS, "-o", "x"], "--target"),
        (["train", "rows.csv", "--target", "clas", "-o", "x"], 'Did you mean "class"'),
        (["train", "rows.csv", "--target", "spend", "-o", "x"], '"spend" is continuous'),
        (["train", "rows.csv", "--alpha", "0", "-o", "x"], "Add --classic"),
        (["train", "rows.csv", "--classic", "--monotone", "age=stay", "-o", "x"], "or --classic"),
        (["train", "rows.csv", "--monotone", "age", "-o", "x"], "Write a column, = and"),
        (["train", "rows.csv", "--kind", "plan=gaussian", "-o", "x"], "line 2"),
        (["train", "rows.csv", "--jobs", "0", "-o", "x"], "jobs"),
        (["train", "rows.csv", "-o", "rows.csv"], "would overwrite"),
        (["train", "rows.csv", "--stop-words", "m", "-o", "m"], "would overwrite"),
        (["evaluate", WINE, "--loss", "rows.csv", "-o", "rows.csv"], "would overwrite"),
        (["train", "rows.csv", "--classic", "--related", "new", "-o", "x"], "or --classic"),
        (["train", "rows.csv", "--time", "dya", "-o", "x"], 'no column "dya"'),
        (["train", "rows.csv"], "--output"),
        (["train", "absent.csv", "-o", "x"], "absent.csv"),
        (["predict", "rows.csv", "rows.csv"], "not a tallybayes model"),
        (["predict", "m", WINE], 'no column "spend"'),
        (["predict", "m", "rows.csv", "--cost", "laeve=2"], 'Did you mean "leave"'),
        (["predict", "m", "rows.csv", "--cost", "leave"], "a label, = and a number"),
        (["explain", "m", "spend=lots"], '"lots"'),
        (["explain", "m", "spend"], "COL=VALUE"),
        (["explain", "m", "--data", "rows.csv", "--row", "601"], "has 600 rows"),
        (["show", "m", "spnd"], 'Did you mean "spend"'),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, table, arguments, message):
    cli("train", "rows.csv", "--classic", "-o", "m")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = cli(*arguments, status=2)
    assert message in outcome.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
