"""The explain command: slips in a query, the arithmetic, and decisions of least risk."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

from tallybayes import load
from tallybayes.display import text_width

EXAMPLES = Path(__file__).parents[2] / "examples"
QUERY = ["年龄=<=30", "收入=中", "是否学生=是", "信誉=中"]
# Han and Kamber's worked example.
YES, NO = 9 / 14 * 2 / 9 * 4 / 9 * 6 / 9 * 6 / 9, 5 / 14 * 3 / 5 * 2 / 5 * 1 / 5 * 2 / 5
P_YES = YES / (YES + NO)


@pytest.fixture
def train_buys(cli):
    def train(*flags):
        table = EXAMPLES / "buys_computer_zh.txt"
        cli("train", table, "--target", "购买电脑", "--classic", "--alpha", 0, *flags, "-o", "m")

    train()
    return train


@pytest.fixture
def explain(cli):
    return lambda *words: json.loads(cli("explain", "m", *words, "--json").out)


@pytest.mark.parametrize(
    "words",
    [
        QUERY,
        ["年龄=≤30", *QUERY[1:]],
        ["年龄<=30", *QUERY[1:]],
        ["年龄≤30", *QUERY[1:]],
        ["年龄＝＜＝３０", *QUERY[1:]],
        ["年龄=<=30,", "收入=中，", "是否学生=是、", "信誉=中;"],
        ["，".join(QUERY)],
        [", ".join(QUERY) + ","],
        [" ".join(QUERY)],
        ["年龄=<=30", ",", "收入", "=", "中", "是否学生='是'", "信誉=“中”"],
        ["年龄：<=30, 收入：中， 是否学生：是， 信誉：中"],
        ["年龄：<=30,", "收入：中，", "是否学生：是，", "信誉：中。"],
        ["年龄:", "<=30,", "收入:", "中,", "是否学生", ":", "是,", "信誉=中"],
        ["X = (年龄 = <=30, 收入 = 中, 是否学生 = 是, 信誉 = 中)"],
        ["(<=30, 中, 是, 中)"],
        ["(<=30,", "中,", "是,", "中)"],
        ["x=（≤30，中，是，中）^T"],
        ["<=30", "中", "是", "中"],
        ["≤30,", "中,", "是,", "中"],
        ["<=30 中 是 中,"],
        ["['<=30', '中', '是', '中']"],
    ],
)
def test_what_is_plainly_meant_gets_the_textbooks_answer(train_buys, explain, words):
    assert explain(*words)["probabilities"]["是"] == pytest.approx(P_YES)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["收入=中等"], 'Use one of "中", "低", "高", or add --allow-unseen'),
        (["收入=中,高"], 'never saw "中,高"'),
        (["收入=中，信用=中"], 'no column "信用"'),
        (["收入：中，信用：中", "--allow-unseen"], 'no column "信用"'),
        (["中", "<=30", "是", "中"], 'never saw "中" in column "年龄"'),
        (["收人=中"], 'no column "收人"'),
        (["年令=<=30", "中", "是", "中"], 'no column "年令"'),
        (["中", "是", "中"], "has 3 values, but the model reads 4 columns"),
        (["收入=中", "是"], "COL=VALUE"),
        (["收入=中", "收入=高"], "twice"),
        (["<=30 高 否 中 否,"], 'its label, "否"'),
        ([*QUERY, "购买电脑=是"], "the column that the model predicts"),
    ],
)
def test_a_slip_is_refused(cli, train_buys, words, message):
    outcome = cli("explain", "m", *words, status=2)
    assert message in outcome.err
    assert not outcome.out


def test_an_unseen_value_can_be_let_through(cli, train_buys, explain):
    assert explain("收入=中等", "--allow-unseen")["probabilities"]["是"] == pytest.approx(9 / 14)
    train_buys("--unseen", "count")
    assert "never saw" in cli("explain", "m", "收入=中等").err


def test_the_tuned_model_refuses_a_slip_too(cli, customers):
    X, y = customers()
    X.assign(label=y).to_csv("rows.csv", index=False)
    cli("train", "rows.csv", "-o", "m")
    assert '"basic"' in cli("explain", "m", "plan=basik", status=2).err
    assert cli("explain", "m", "plan=BASIC,").out == cli("explain", "m", "plan=BASIC").out


def test_an_empty_value_gets_a_note_on_the_shell(cli, train_buys):
    assert '"年龄=>40"' in cli("explain", "m", "年龄=", "收入=中").err
    assert "shell" not in cli("explain", "m", "年龄=?", "收入=中").err


def test_loose_words_are_one_text_and_unknown_words_get_a_note(cli, explain):
    texts = {"text": ["win cash now", "see you soon"], "class": ["spam", "ham"]}
    pd.DataFrame(texts).to_csv("a.csv", index=False)
    cli("train", "a.csv", "--classic", "--kind", "text", "-o", "m")
    assert explain("win", "cash")["probabilities"]["spam"] == pytest.approx(0.8)
    assert "the base alone decides" in cli("explain", "m", "hello", "there").err


def test_values_that_hold_commas_and_signs_are_kept_whole(cli, explain):
    rows = {"town": ["Troy, NY", "Troy", "a=b"], "pay": [-1.5, 1250, 7.5], "class": [*"xyy"]}
    pd.DataFrame(rows).to_csv("a.csv", index=False)
    cli("train", "a.csv", "--classic", "-o", "m")
    for words, town, pay in [
        (["Troy, NY", "-1.5"], "Troy, NY", -1.5),
        (["town=Troy, NY,pay=1,250,"], "Troy, NY", 1250),
        (["town=a=b", "pay=2"], "a=b", 2),
    ]:
        wanted = load("m").predict_joint_log_proba(pd.DataFrame({"town": [town], "pay": [pay]}))
        assert list(explain(*words)["log_joint"].values()) == pytest.approx(wanted[0])


def test_li_hangs_sample_is_read_as_he_writes_it(cli, explain):
    table = Path(__file__).parents[1] / "fixtures" / "textbook" / "lihang.csv"
    flags = ["--classic", "--alpha", 0, "--kind", "categorical", "--unseen", "count"]
    cli("train", table, "--target", pd.read_csv(table).columns[-1], *flags, "-o", "m")
    for words in (["(2, S)"], ["x = (2,S)^T"]):
        assert explain(*words)["probabilities"] == pytest.approx({"-1": 0.75, "1": 0.25})
    assert "x2 = S " in cli("explain", "m", "(2, S)").out
    assert r"$\frac{1}{15}$" in cli("explain", "m", "(2, S)", "--markdown").out


def test_brackets_and_colons_of_a_value_are_kept(cli, explain):
    rows = {"band": ["(0,5]", "(none)"] * 2, "at": ["1:2", "[a)"] * 2, "class": [*"xyxy"]}
    pd.DataFrame(rows).to_csv("a.csv", index=False)
    cli("train", "a.csv", "--classic", "--kind", "categorical", "-o", "m")
    assert explain("(none)", "[a)")["probabilities"]["y"] == pytest.approx(0.9)
    assert explain("(0,5]", "1:2")["probabilities"]["x"] == pytest.approx(0.9)
    assert explain("band: (0,5], at: 1:2")["probabilities"]["x"] == pytest.approx(0.9)


def test_a_colon_inside_a_text_names_no_column(cli, explain):
    rows = {"note": ["price high", "all fine"], "price": [1, 1], "class": ["sad", "glad"]}
    pd.DataFrame(rows).to_csv("a.csv", index=False)
    cli("train", "a.csv", "--classic", "--kind", "note=text", "-o", "m")
    assert explain("note=well, price: high")["probabilities"]["sad"] == pytest.approx(0.8)
    assert explain("note: high, price: 1")["probabilities"]["sad"] == pytest.approx(2 / 3)


def test_a_gaussian_step_reads_as_in_zhous_book(cli):
    melons = pd.read_csv(Path(__file__).parents[1] / "fixtures" / "textbook" / "watermelon3.csv")
    melons[["密度", "好瓜"]].to_csv("a.csv", index=False)
    cli("train", "a.csv", "--target", "好瓜", "--classic", "-o", "m")
    assert "p(0.697 | 是) = 1.959 (μ = 0.574, σ = 0.129)" in cli("explain", "m", "0.697").out


def test_a_decision_that_is_no_label_is_named(cli, train_buys, explain):
    Path("loss.csv").write_text("truth,否,是,review\n否,0,5,0.1\n是,1,0,0.1\n", "utf-8")
    answer = explain(*QUERY, "--loss", "loss.csv")
    assert (answer["prediction"], answer["risks"]["review"]) == ("review", pytest.approx(0.1))
    assert "Prediction: review" in cli("explain", "m", *QUERY, "--loss", "loss.csv").out


def test_a_loss_matrix_picks_the_decision_of_least_risk(cli, train_buys, explain):
    Path("loss.csv").write_text("truth,否,是\n否,0,5\n是,1,0\n", "utf-8")
    answer = explain(*QUERY, "--loss", "loss.csv")
    assert answer["risks"] == pytest.approx({"否": P_YES, "是": 5 * (1 - P_YES)})
    assert answer["prediction"] == "否"
    assert explain(*QUERY, "--cost", "否=5") == answer
    shown = cli("explain", "m", *QUERY, "--loss", "loss.csv").out
    assert "5 × 0.195495 + 0 × 0.804505 = 0.977" in shown
    assert "Prediction: 否" in shown
    assert (
        "--cost and --loss" in cli("explain", "m", *QUERY, "--loss=a", "--cost=b=1", status=2).err
    )


@pytest.mark.parametrize("corner", ["决策\\真实", "Predicted / Actual"])
def test_a_loss_matrix_is_read_as_its_corner_says(train_buys, explain, corner):
    Path("loss.csv").write_text(f"{corner},否,是\n否,0,1\n是,5,0\n", "utf-8")
    risks = explain(*QUERY, "--loss", "loss.csv")["risks"]
    assert risks == pytest.approx({"否": P_YES, "是": 5 * (1 - P_YES)})


def test_a_value_that_means_empty_gets_a_note(cli, train_buys):
    assert '"NA" in "收入" is taken as empty' in cli("explain", "m", "收入=NA", "信誉=中").err
    assert "empty" not in cli("explain", "m", *QUERY).err


def test_a_threshold_decides(train_buys, explain):
    assert explain(*QUERY, "--threshold", "否=0.19")["prediction"] == "否"
    assert explain(*QUERY, "--threshold", "否=0.2")["prediction"] == "是"


def test_the_log_of_zero_is_null(cli, train_buys, explain):
    assert explain("年龄=31~40")["log_joint"]["否"] is None
    assert "0/5 = 0" in cli("explain", "m", "年龄=31~40").out


def test_gaussian_factors_stay_side_by_side_at_80_columns(cli, monkeypatch):
    cli("train", EXAMPLES / "wine.csv", "--classic", "-o", "m")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("NO_COLOR", "1")
    lines = cli("explain", "m", "--data", EXAMPLES / "wine.csv", "--row", 1).out.splitlines()
    assert max(map(text_width, lines)) <= 80
    assert lines[2].split()[:3] == ["alcohol", "=", "14.23"]
    assert len(lines[2].split()) == 6
    assert lines[15].startswith("product")


@pytest.mark.parametrize("flags", [["--classic"], []], ids=["classic", "tuned"])
def test_explain_agrees_with_predict(cli, explain, customers, flags):
    X, y = customers(600)
    X.assign(label=y).to_csv("rows.csv", index=False)
    cli("train", "rows.csv", *flags, "-o", "m")
    cells = pd.read_csv("rows.csv", dtype=str, keep_default_na=False).iloc[4].drop("label")
    named = [f"{name}={cell}" for name, cell in cells.items()]
    for words in (named, list(cells), ["--data", "rows.csv", "--row", 5]):
        probabilities = list(explain(*words)["probabilities"].values())
        assert probabilities == pytest.approx(load("m").predict_proba(X[4:5])[0], rel=1e-9)
    shown = cli("explain", "m", "spend=1250", "plan=basic").out
    assert "spend = 1,250" in shown
    assert "plan = basic" in shown
    assert "age" not in shown


@pytest.mark.parametrize("flags", [[], ["--classic"]])
def test_a_number_far_from_those_of_training_gets_a_note(cli, flags):
    cli("train", EXAMPLES / "wine.csv", *flags, "-o", "m")
    # The wines have from 11.03 to 14.83 per cent.
    assert not cli("explain", "m", "alcohol=15", "hue=1").err
    notes = " ".join(cli("explain", "m", "alcohol=132", "hue=1").err.split())
    assert 'In "alcohol", this row is far outside the range' in notes


def test_a_word_does_not_claim_the_rows_of_its_whole_column(cli):
    Path("t.csv").write_text("text,class\ngood food,yes\nslow food,no\ngood wine,yes\n")
    cli("train", "t.csv", "--classic", "--kind", "multinomial", "-o", "m")
    lines = cli("explain", "m", "good").out.splitlines()
    (bar,) = [line for line in lines if line.startswith("text: good") and "█" in line]
    # P(good | yes) / P(good | no) = (3/8) / (1/6)
    assert bar.split()[-1] == "+0.81"
