import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len
from sklearn.metrics import log_loss

from tallybayes import NaiveBayes, evaluate
from tallybayes.evaluation import dataset
from tallybayes.io import chunks
from tallybayes.io.reader import open_files

EXAMPLES = Path(__file__).parents[2] / "examples"
WINE = EXAMPLES / "wine.csv"


def figures(cli, *arguments):
    return json.loads(cli("evaluate", *arguments, "--json").out)


def test_the_wine_exercise(cli):
    steps = figures(cli, WINE, "--train-fraction", 0.3, "--repeats", 100, "--compare")
    assert [step["accuracy"] for step in steps[:3]] == pytest.approx([0.40, 0.61, 0.96], abs=0.012)
    assert steps[3]["accuracy"] >= 0.97
    assert steps[0]["undecided_rows"] == steps[0]["test_rows"] == 12_500
    assert len({step["name"] for step in steps}) == 4


@pytest.mark.parametrize("columns", [None, ["plan", "member"], ["review"]])
def test_each_step_alone_gives_the_same_figures(cli, customers, columns):
    X, y = customers()
    X = X[columns] if columns else X.assign(number=range(len(X)))
    X.join(y).to_csv("data.csv", index=False)
    steps = figures(cli, "data.csv", "--compare")
    printed = cli("evaluate", "data.csv", "--compare").out.splitlines()[-4:]
    for step, line in zip(steps, printed, strict=True):
        flags = shlex.split(line)[1:] if "--" in line else []
        alone = figures(cli, "data.csv", *flags)
        assert alone["confusion"] == step["confusion"]
        assert alone["log_loss"] == pytest.approx(step["log_loss"])


def test_a_steps_flags_repeat_the_settings_that_were_given(cli):
    given = "--classic", "--alpha", 0.5, "--prior", "1=0.2,2=0.3,3=0.5"
    steps = figures(cli, WINE, "--compare", "--folds", 2, *given)
    printed = cli("evaluate", WINE, "--compare", "--folds", 2, *given).out.splitlines()[-4:-1]
    for step, line in zip(steps, printed, strict=False):
        alone = figures(cli, WINE, "--folds", 2, *shlex.split(line)[1:])
        assert alone["confusion"] == step["confusion"]


def test_a_single_split_shows_rows_and_says_why_maximum_likelihood_fails(cli):
    out = cli("evaluate", WINE, "--train-fraction", 0.3, "--compare").out
    assert "Step 1: Every test row had a zero" in out
    assert {line.split()[1] for line in out.splitlines()[-10:]} == {"train", "test"}


@pytest.mark.parametrize("held", [10**9, 0])
def test_output_has_every_row_as_written(cli, monkeypatch, held):
    monkeypatch.setattr(dataset, "HELD_BYTES", held)
    lines = WINE.read_text().splitlines()
    lines[0], lines[5] = lines[0].replace("hue", "split"), lines[5][1:]
    Path("data.csv").write_text("\n".join(lines))
    result = figures(cli, "data.csv", "--classic", "-o", "out.csv")
    written = Path("out.csv").read_text("utf-8-sig").splitlines()
    assert all(ours.startswith(line + ",") for ours, line in zip(written, lines, strict=True))
    out = pd.read_csv("out.csv")
    assert out["split_2"][4] == "left out"
    right = (out["prediction"] == out["class"]).groupby(out["split_2"]).mean()
    assert right.drop("left out").tolist() == pytest.approx(result["split_accuracies"])


def test_the_cases_of_a_table_of_counts_are_shared_among_the_folds(cli, customers):
    X, y = customers(2000)
    cases = X[["plan", "member"]].join(y).dropna()
    cases.value_counts().rename("n").reset_index().to_csv("counts.csv", index=False)
    result = figures(cli, "counts.csv", "--classic", "--weight", "n", "-o", "out.csv")
    expected = evaluate(cases, "class", NaiveBayes(), related="none").accuracy
    assert result["accuracy"] == pytest.approx(expected, abs=0.02)
    written = pd.read_csv("out.csv")[list(cases)]
    assert written.value_counts().to_dict() == cases.value_counts().to_dict()


def test_output_of_repeats_and_steps(cli):
    how = "--train-fraction", 0.3, "--repeats", 3, "--compare"
    steps, out = figures(cli, WINE, *how, "-o", "out.csv"), pd.read_csv("out.csv")
    assert out.groupby(["repeat", "split"]).size().tolist() == [125, 53] * 3
    test = out[out["split"] == "test"]
    right = test.filter(like="prediction").eq(test["actual"], axis=0).mean()
    assert right.tolist() == pytest.approx([step["accuracy"] for step in steps])
    assert out["split"][:178].tolist() != out["split"][178:356].tolist()


def test_a_test_file_with_new_labels_and_other_columns(cli):
    wine = pd.read_csv(WINE)
    wine[wine["class"] < 3][::2].to_csv("train.csv", index=False)
    wine[1::2].iloc[:, ::-1].assign(extra="x").to_csv("test.csv", index=False)
    outcome = cli("evaluate", "train.csv", "--test", "test.csv", "--json", "-o", "out.csv")
    result, out = json.loads(outcome.out), pd.read_csv("out.csv")
    assert 'labels that training lacks: "3"' in outcome.err
    assert result["per_class"]["3"]["recall"] == 0
    assert result["per_class"]["3"]["precision"] is None
    assert out["split"].tolist() == ["train"] * 65 + ["test"] * 89
    assert out["proline"][65:].tolist() == wine["proline"][1::2].tolist()
    assert (out["prediction"] == out["class"])[65:].mean() == pytest.approx(result["accuracy"])


def test_seed_decides_the_result_and_threads_do_not(cli, customers):
    X, y = customers(5000)
    X.drop(columns="review").assign(more=X["age"] ** 2).join(y).to_csv("data.csv", index=False)
    one, two, other = (
        figures(cli, "data.csv", *flags) for flags in (["--jobs", 1], ["--jobs", 2], ["--seed", 1])
    )
    assert one == two != other


def test_chinese_lines_up_and_control_characters_are_spelled(cli):
    Path("data.csv").write_text("x,类别\n" + "1,是\n5,否定\x1b[31m\n2,是\n" * 5, "utf-8")
    out = cli("evaluate", "data.csv", "--classic").out
    assert "\x1b" not in out
    (matrix,) = (block for block in out.split("\n\n") if block.startswith("actual"))
    assert len({cell_len(line) for line in matrix.splitlines()}) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--folds 1", "--folds cannot be 1"),
        ("--train-fraction 30", "between 0 and 1"),
        ("--folds 3 --train-fraction 0.5", "do not go together"),
        ("--time x --repeats 3", "do not go together"),
        ("--group klass", 'Did you mean "class"'),
        ("--group class", "is the target"),
        ("--time word", "no order in time"),
        ("--group same", "only one group"),
        ("--cost c=2", 'no label "c"'),
        ("-o data.csv", "overwrite"),
        ("--test unlabelled.csv", "no label"),
    ],
)
def test_bad_input_is_named(cli, arguments, message):
    Path("data.csv").write_text("x,word,same,class\n1,p,s,a\n2,q,s,a\n7,p,s,b\n9,q,s,b\n")
    Path("unlabelled.csv").write_text("x,word,same,class\n1,p,s,\n")
    assert message in cli("evaluate", "data.csv", *arguments.split(), status=2).err


@pytest.mark.parametrize("learner", [["--classic"], ["--pairs", 0]], ids=["classic", "tuned"])
@pytest.mark.parametrize("how", [[], ["--time", "day"], ["--group", "day"]], ids=str)
def test_a_sorted_file_in_many_parts(cli, customers, monkeypatch, learner, how):
    X, y = customers(1200)
    table = X.join(y).assign(day=np.arange(1200) // 30, size=np.arange(1200) % 7, w=[1, 2, 0] * 400)
    table = table.astype({"size": object})
    table.loc[1198, ["size", "class"]] = "more", "late"
    table.to_csv("data.csv", index=False)
    arguments = "data.csv", "--weight", "w", *learner, *how
    held = figures(cli, *arguments)
    monkeypatch.setattr(dataset, "HELD_BYTES", 0)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(chunks, "SAMPLE_BYTES", 500)
    assert len(open_files("data.csv").sources[0].chunks) > 5
    streamed, out = figures(cli, *arguments, "-o", "out.csv"), pd.read_csv("out.csv")
    assert streamed["accuracy"] == pytest.approx(held["accuracy"], abs=0.03)
    assert out["actual"].fillna("").tolist() == table["class"].where(table["w"] > 0, "").tolist()
    tested = out[out["split"].str.startswith("fold")]
    right = tested["w"][tested["prediction"] == tested["class"]].sum()
    assert right == np.trace(streamed["confusion"])


def test_output_has_each_class_probability(cli):
    result = figures(cli, WINE, "--classic", "-o", "out.csv")
    out = pd.read_csv("out.csv")
    assert log_loss(out["actual"], out[["p_1", "p_2", "p_3"]]) == pytest.approx(result["log_loss"])


def test_output_of_many_classes_has_the_true_labels_probability(cli):
    labels = np.arange(240) % 12
    sizes = np.random.default_rng(0).normal(labels)
    pd.DataFrame({"size": sizes, "class": labels}).to_csv("data.csv", index=False)
    result, out = figures(cli, "data.csv", "--classic", "-o", "out.csv"), pd.read_csv("out.csv")
    assert out.filter(regex="^p_").columns.tolist() == ["p_actual"]
    assert -np.log(out["p_actual"]).mean() == pytest.approx(result["log_loss"])


def test_a_threshold_and_a_loss_matrix_decide(cli):
    figures(cli, WINE, "--classic", "--threshold", "2=0.001", "-o", "out.csv")
    out = pd.read_csv("out.csv")
    assert ((out["prediction"] == 2) == (out["p_2"] >= 0.001)).all()
    Path("loss.csv").write_text("true,1,2,3\n1,0,1,1\n2,500,0,90\n3,1,1,0\n")
    result = figures(cli, WINE, "--classic", "--loss", "loss.csv", "-o", "out.csv")
    out, losses = pd.read_csv("out.csv"), pd.read_csv("loss.csv", index_col=0).to_numpy()
    assert (out["prediction"] - 1 == (out.filter(regex="^p_") @ losses).idxmin(axis=1)).all()
    assert result["cost"] == pytest.approx(losses[out["actual"] - 1, out["prediction"] - 1].mean())


def test_time_shows_each_period(cli, customers):
    X, y = customers(360)
    months = pd.date_range("2025-01-01", periods=6, freq="MS").repeat(60)
    X[["spend", "age"]].join(y).assign(month=months).to_csv("data.csv", index=False)
    arguments = "data.csv", "--classic", "--time", "month"
    periods = figures(cli, *arguments, "-o", "out.csv")["periods"]
    tested = pd.read_csv("out.csv").query("split != 'train'")
    right = (tested["prediction"] == tested["class"]).groupby(tested["month"]).mean()
    assert {period["first"]: period["accuracy"] for period in periods} == right.to_dict()
    assert "2025-06-01  2025-06-01    60" in cli("evaluate", *arguments).out


def test_a_notebook_shows_what_the_command_prints(cli):
    result = evaluate(pd.read_csv(WINE), "class", NaiveBayes())
    printed = cli("evaluate", WINE, "--classic", "--target", "class").out
    assert repr(result).strip() == printed.strip()
    assert f"{result.accuracy:.1%}</td>" in result._repr_html_()


def test_a_streamed_file_gives_one_result_however_much_of_it_is_copied(cli, customers, monkeypatch):
    X, y = customers(1200)
    X.join(y).to_csv("data.csv", index=False)
    monkeypatch.setattr(dataset, "HELD_BYTES", 0)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 20_000)
    results = []
    # No part, the first part alone, and every part.
    for share in (0, 1e-15, 0.25):
        monkeypatch.setattr(dataset, "_SHARE_OF_DISK", share)
        results.append(figures(cli, "data.csv", "--classic"))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("kind", [[], ["--kind", "day=numeric"]], ids=str)
def test_train_in_time_gives_the_model_that_was_measured(cli, customers, kind):
    X, y = customers(400)
    table = X[["spend", "plan"]].join(y).assign(day=np.arange(400) // 4)
    table.to_csv("all.csv", index=False)
    table[:200].to_csv("past.csv", index=False)
    table[200:].to_csv("later.csv", index=False)
    flags = "--time", "day", "--classic", *kind
    measured = figures(cli, "all.csv", *flags, "--train-fraction", 0.5)
    cli("train", "past.csv", *flags, "-o", "model.json")
    checked = json.loads(cli("check", "model.json", "later.csv", "--json").out)
    assert checked["log_loss"] == pytest.approx(measured["log_loss"])
    assert ("day" in checked["columns"]) == bool(kind)


def test_labels_may_stand_in_a_second_file(cli):
    wine = pd.read_csv(WINE)
    wine.drop(columns="class").to_csv("X.csv", index=False)
    wine[["class"]].to_csv("y.csv", index=False)
    joined = figures(cli, "X.csv", "--labels", "y.csv", "--classic")
    assert joined["confusion"] == figures(cli, WINE, "--classic")["confusion"]
    cli("train", WINE, "--classic", "-o", "model.json")
    checked = json.loads(cli("check", "model.json", "X.csv", "--labels", "y.csv", "--json").out)
    assert checked["accuracy"] == pytest.approx(
        NaiveBayes().fit(wine, "class").score(wine, "class")
    )
