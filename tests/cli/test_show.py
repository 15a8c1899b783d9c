"""The show command, and the same descriptions in Python."""

import json
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import MultinomialNB

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes, read_table
from tallybayes.display import text_width

EXAMPLES = Path(__file__).parents[2] / "examples"
WINE, BUYS = EXAMPLES / "wine.csv", EXAMPLES / "buys_computer_zh.txt"


@pytest.fixture
def buys():
    return NaiveBayes(alpha=0).fit(read_table(BUYS), "购买电脑")


def cells_of(html):
    return [cell.text for cell in ElementTree.fromstring(html.replace("<br>", "<br/>")).iter("td")]


@pytest.mark.parametrize("flags", [["--classic"], []], ids=["classic", "tuned"])
def test_every_kind_of_column_is_shown(cli, customers, flags):
    X, y = customers(600)
    table = X.assign(label=y, row=range(len(y)))
    table.to_csv("rows.csv", index=False)
    cli("train", "rows.csv", *flags, "-o", "m")
    columns = json.loads(cli("show", "m", "--json").out)["columns"]
    assert columns[0]["name"] == "review"
    assert sum(column["importance"] for column in columns) == pytest.approx(1)
    assert '"row" was left out' in cli("show", "m").out
    for name in (*X.columns, "row"):
        assert name in cli("show", "m", name).out
    assert "spend (down) and plan (across)" in cli("show", "m", "spend", "plan").out
    values = json.loads(cli("show", "m", "plan", "--json").out)["values"]
    basic = next(value for value in values if value["value"] == "basic")
    assert basic["rows"] == table[table.plan == "basic"].label.value_counts().to_dict()


def test_the_effect_is_what_explain_adds_and_the_rate_is_what_was_seen():
    """The young are mostly new customers. Being new is the risk, and age itself says little."""
    rng = np.random.default_rng(0)
    is_young = rng.random(4000) < 0.4
    is_new = rng.random(4000) < np.where(is_young, 0.8, 0.2)
    is_bad = rng.random(4000) < np.where(is_new, 0.5, 0.1)
    rows = pd.DataFrame({"age": np.where(is_young, "young", "old"), "new": is_new})
    model = TunedNaiveBayes(pairs=0).fit(rows, np.where(is_bad, "bad", "good"))
    header, *lines = repr(model.describe("age")).splitlines()
    assert header.split()[:5] == ["age", "rows", "observed", "rate", "effect"]
    _, count, rate, effect, *_ = next(line for line in lines if line.startswith("young")).split()
    why = model.explain(rows[is_young][:1])
    bad, good = why.contributions[0, why.names.index("age")]
    assert (count, rate) == (f"{is_young.sum():,}", f"{is_bad[is_young].mean():.1%}")
    assert float(effect) == pytest.approx(bad - good, abs=0.005)


def test_the_summary_counts_no_pairs_that_are_not_there(cli):
    summary = cli("train", WINE, "-o", "m").out
    assert "0 pairs" not in summary
    assert "a joint density of" in summary
    assert "Tuned model, 13 columns\n" in cli("train", WINE, "--pairs", 0, "-o", "m").out


def test_many_classes_are_listed_one_below_another(cli):
    labels = [f"c{number}" for number in range(8)] * 20
    pd.DataFrame({"x": [label.upper() for label in labels], "class": labels}).to_csv(
        "a.csv", index=False
    )
    cli("train", "a.csv", "--classic", "-o", "m")
    assert "C3 c3 (20+1)/(20+8) = 0.75" in " ".join(cli("show", "m", "x").out.split())
    cli("train", "a.csv", "-o", "m")
    assert "C3 20 c3 100%" in " ".join(cli("show", "m", "x").out.split())


def test_python_shows_what_the_command_line_shows(cli, buys):
    buys.save("m")
    row = {"年龄": "<=30", "收入": "中", "是否学生": "是", "信誉": "中"}
    assert repr(buys.describe()) + "\n" == cli("show", "m").out
    assert repr(buys.explain(row)) + "\n" == cli("explain", "m", *row.values()).out
    assert buys.describe("收入").as_dict() == json.loads(cli("show", "m", "收入", "--json").out)
    assert len(set(map(text_width, cli("show", "m", "年龄").out.splitlines()))) == 1
    assert "2/9 = 0.222222" in cells_of(buys.describe()._repr_html_())
    assert "16/567 = 0.028219" in cells_of(buys.explain(row)._repr_html_())


def test_an_explanation_of_many_rows_shows_the_first_few(buys):
    rows = read_table(BUYS)
    shown = repr(buys.explain(rows))
    assert f"Row 2 of 14\n\n{buys.explain(rows[1:2])!r}" in shown
    assert shown.count("Prediction:") == 3
    assert "0 rows" in repr(buys.explain(rows[:0]))


def test_the_frames_hold_the_textbooks_counts(buys):
    description = buys.describe()
    assert description.priors.rows() == [("否", 5, 5 / 14), ("是", 9, 9 / 14)]
    assert description.counts.columns == ["column", "value", "否", "是"]
    assert ("年龄", "<=30", 3, 2) in description.counts.rows()
    young = description.probabilities.filter(value="<=30").row(0)
    assert young[2:] == pytest.approx((3 / 5, 2 / 9))
    assert description.means.is_empty()
    assert buys.describe("信誉").counts.height == 2


def test_the_frames_hold_means_and_variances():
    wine = pd.read_csv(WINE)
    description = NaiveBayes().fit(wine, "class").describe()
    np.testing.assert_allclose(description.means[:, 1:], wine.groupby("class").mean().T)
    np.testing.assert_allclose(description.variances[:, 1:], wine.groupby("class").var().T, 1e-6)


def test_the_frames_hold_words_and_parents():
    model = NaiveBayes().fit(["good good food", "slow food"], ["value", "x"])
    frame = model.describe().probabilities.sort("value")
    wanted = MultinomialNB().fit([[1, 2, 0], [1, 0, 1]], [0, 1]).feature_log_prob_
    assert frame.columns == ["column", "value", "value_2", "x"]
    np.testing.assert_allclose(frame[:, 2:], np.exp(wanted.T))
    spode = NaiveBayes(parents="是否学生").fit(read_table(BUYS), "购买电脑").describe()
    # Of the 6 students who bought, 2 are 30 or younger.
    entry = spode.probabilities.filter(value="<=30", parent="是否学生", parent_value="是")
    assert entry["是"].item() == pytest.approx((2 + 1) / (6 + 3))


def test_a_parent_is_named_beside_each_fraction(cli):
    cli("train", BUYS, "--target", "购买电脑", "--classic", "--parents", "是否学生", "-o", "m")
    assert "(SPODE)" in cli("show", "m").out
    lines = cli("explain", "m", "<=30", "中", "是", "中").out.splitlines()
    assert lines[2].startswith("年龄 = <=30 | 是否学生 = 是")
    assert lines[2].endswith("(2+1)/(6+3) = 0.333333")


def test_a_description_names_at_most_two_known_columns(buys):
    with pytest.raises(TallyError, match="Name one column, or two"):
        buys.describe("年龄", "收入", "信誉")
    with pytest.raises(TallyError, match="no column"):
        buys.describe("age")


def test_a_plot_is_saved(cli):
    cli("train", WINE, "--classic", "-o", "m")
    assert "Name them" in cli("show", "m", "--plot", "a.png", status=2).err
    cli("show", "m", "alcohol", "--plot", "a.png")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_the_settings_the_rules_and_the_version_are_stated(cli):
    wine = pd.read_csv(WINE).query("`class` < 3")
    wine.to_csv("a.csv", index=False)
    cli("train", "a.csv", "--pairs", 0, "--monotone", "alcohol=1", "-o", "m")
    shown = " ".join(cli("show", "m").out.split())
    assert "Settings: pairs=0, related=auto" in shown
    assert 'a higher "alcohol" never counts against "1"' in shown
    assert f"Trained by tallybayes {version('tallybayes')}." in shown
    assert "The weights were learned together" in shown
    assert "No columns act together" in shown
    assert "trees" not in shown
    cli("train", WINE, "--classic", "--alpha", 0.5, "-o", "m")
    assert "Settings: alpha=0.5, prior=smoothed, unseen=skip, ddof=1" in cli("show", "m").out


def test_pairs_counts_the_trees_that_are_shown():
    X = pd.DataFrame(np.random.default_rng(0).choice(["u", "v"], (800, 3)), columns=list("abc"))
    shown = " ".join(repr(TunedNaiveBayes(pairs=3).fit(X, X.a == X.b).describe()).split())
    assert "Interactions (3): trees of up to six yes-or-no questions" in shown


def test_markdown_has_the_fractions_in_latex(cli, buys):
    buys.save("m")
    assert r"$\frac{2}{9}$ = 0.222222" in cli("show", "m", "--markdown").out
    assert cli("show", "m", "年龄", "--markdown").out == buys.describe("年龄").to_markdown() + "\n"
