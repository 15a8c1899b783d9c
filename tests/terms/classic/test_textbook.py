"""Published worked examples, through the library and through the command line."""

import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tallybayes import NaiveBayes

FOLDER = Path(__file__).parents[2] / "fixtures" / "textbook"
CASES = json.loads((FOLDER / "expected.json").read_text("utf-8"))
QUERIES = [name for name, case in CASES.items() if "query" in case]
BUYS = Path(__file__).parents[3] / "examples" / "buys_computer_zh.txt"
QUERY = ["年龄=<=30", "收入=中", "是否学生=是", "信誉=中"]


def settings_of(case):
    kinds = dict.fromkeys(case.get("numeric", ()), "gaussian") | case.get("kinds", {})
    return {
        "alpha": case.get("alpha", 0),
        "prior": "smoothed" if "prior_alpha" in case else "empirical",
        "ddof": case.get("ddof", 1),
    }, {"*": "categorical"} | kinds


def fitted(case):
    table = pd.read_csv(FOLDER / case["file"], dtype=str)
    settings, kinds = settings_of(case)
    return NaiveBayes(**settings, kinds=kinds).fit(table, case["target"], case.get("weight")), table


@pytest.mark.parametrize("name", QUERIES)
def test_library(name):
    case = CASES[name]
    model, _ = fitted(case)
    joint = np.exp(model.predict_joint_log_proba([case["query"]]))[0]
    posterior = model.predict_proba([case["query"]])[0]
    for values, wanted in ((joint, case["joint"]), (posterior, case["posterior"])):
        assert dict(zip(model.classes_, values, strict=True)) == pytest.approx(wanted, 1e-9, 0)


@pytest.mark.parametrize("name", QUERIES)
def test_command_line(name, cli):
    case = CASES[name]
    settings, kinds = settings_of(case)
    flags = [f"--{key}={value}" for key, value in settings.items()]
    flags += [f"--kind={column}={kind}" for column, kind in kinds.items()]
    flags += ["--weight", case["weight"]] if "weight" in case else []
    cli("train", FOLDER / case["file"], "--target", case["target"], "--classic", *flags, "-o", "m")
    query = [f"{column}={value}" for column, value in case["query"].items()]
    answer = json.loads(cli("explain", "m", *query, "--json").out)
    joint = {label: math.exp(log) for label, log in answer["log_joint"].items()}
    assert joint == pytest.approx(case["joint"], 1e-9, 0)
    assert answer["probabilities"] == pytest.approx(case["posterior"], 1e-9, 0)
    # The printed factors multiply to the printed product.
    lines = cli("explain", "m", *query).out.split("\nproduct")[0].splitlines()[1:]
    last = math.prod(
        float(line.rsplit(" (μ", 1)[0].split()[-1] if line.endswith(")") else line.split()[-1])
        for line in lines
    )
    assert last == pytest.approx(list(joint.values())[-1], 1e-3, 0)


def test_titanic_matches_e1071():
    case = CASES["titanic"]
    model, table = fitted(case)
    confusion = Counter()
    for guess, (_, row) in zip(model.predict(table), table.iterrows(), strict=True):
        confusion[f"pred={guess},true={row.Survived}"] += int(row.Freq)
    assert confusion == case["confusion"]
    wanted = [list(row.values()) for row in case["first_posteriors"]]
    np.testing.assert_allclose(model.predict_proba(table)[:10], wanted, rtol=1e-9)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("alpha", "yes"), [(0, "0.804505"), (1, "0.753827")])
def test_buys_computer_in_any_row_order(cli, step, alpha, yes):
    header, *rows = BUYS.read_text("utf-8").splitlines()
    Path("buys.txt").write_text("\n".join([header, *rows[::step]]), "utf-8")
    cli("train", "buys.txt", "--target", "购买电脑", "--classic", "--alpha", alpha, "-o", "m")
    shown = cli("explain", "m", *QUERY).out
    assert f"P(是) = {yes}" in shown
    if alpha == 0:
        assert "16/567 = 0.028219" in shown
        assert "6/875 = 0.006857" in shown
    else:
        assert "(2+1)/(9+3)" in shown
