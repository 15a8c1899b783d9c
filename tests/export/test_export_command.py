"""The export command's options, and what it writes where."""

import sys
from pathlib import Path

import pandas as pd
import pytest
from databases import opened, score

from tallybayes import NaiveBayes

FRAME = pd.DataFrame({"plan": list("ppqq")})
QUERY = ["--sql", "sqlite", "--table", "t"]


@pytest.fixture
def export(cli):
    NaiveBayes().fit(FRAME, list("aabb")).save("m.json")
    return lambda *options, status=0: cli("export", "m.json", *options, status=status)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ([], "Choose --sql DIALECT, --onnx or --scorecard"),
        (["--onnx", "--scorecard"], "one format"),
        (["--sql", "sqlite"], "Add --table"),
        (["--onnx"], "Add -o"),
        (["--onnx", "-o", "m.json"], "overwrite the input"),
        (["--onnx", "-o", "x.onnx", "--threshold", "a=0.2"], "only --sql takes"),
        ([*QUERY, "--max-bins", "5"], "only --scorecard takes"),
        ([*QUERY, "--matrix"], "only --onnx takes --matrix"),
        ([*QUERY, "--threshold", "c=0.2"], 'no label "c"'),
        (["--scorecard", "-o", "card.pdf"], '".xlsx"'),
        (["--scorecard", "--max-bins", "1"], "--max-bins cannot be 1"),
        (["--scorecard", "--base-odds", "0"], "--base-odds cannot be 0"),
        (["--scorecard", "--base-score", "nan"], "--base-score cannot be nan"),
        (["--scorecard", "--points-for", "c"], 'no label "c"'),
    ],
)
def test_bad_options_name_the_remedy(export, options, remedy):
    assert remedy in export(*options, status=2).err


@pytest.mark.parametrize("options", [QUERY, ["--onnx"]])
def test_an_output_replaces_only_its_own_kind(export, options):
    export(*options, "-o", "out")
    export(*options, "-o", "out")
    Path("out").write_text("a,b\n1,2\n")
    export(*options, "-o", "out", status=2)
    assert Path("out").read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize("options", [["--threshold", "b=0.2"], ["--cost", "b=5"]])
def test_a_cut_off_reaches_the_query(export, options):
    with opened("sqlite") as db:
        db.store(FRAME)
        assert score(db, export(*QUERY, *options).out, 2)[0] == list("bbbb")


def test_no_escape_code_reaches_a_terminal(cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    NaiveBayes().fit({"plan": ["\x1b[2J", "\u202e"]}, [0, 1]).save("values.json")
    printed = cli("export", "values.json", *QUERY).out
    assert "\x1b" not in printed and "\u202e" not in printed
    NaiveBayes().fit({"\x1b[2J": ["p", "q"]}, [0, 1]).save("names.json")
    refusal = cli("export", "names.json", *QUERY, status=2)
    assert "\x1b" not in refusal.out + refusal.err and "-o" in refusal.err
    cli("export", "names.json", *QUERY, "-o", "score.sql")
    assert '"\x1b[2J"' in Path("score.sql").read_text("utf-8")


def test_a_scorecard_needs_two_classes(cli):
    NaiveBayes().fit(FRAME, list("aabc")).save("m.json")
    assert "needs two classes" in cli("export", "m.json", "--scorecard", status=2).err
