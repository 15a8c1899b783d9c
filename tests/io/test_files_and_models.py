"""What a model remembers of its training files, and what it makes of later ones."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tallybayes import NaiveBayes, TallyWarning, TunedNaiveBayes, load, read_table

WINE = Path(__file__).parents[2] / "examples" / "wine.csv"
TEXTBOOK = Path(__file__).parents[1] / "fixtures" / "textbook"
TITANIC = [TEXTBOOK / "titanic_counts.csv", "--target", "Survived", "--weight", "Freq", "--classic"]


def write(name, text):
    Path(name).write_text(text, "utf-8")
    return name


def shares(outcome):
    return pd.read_csv(io.StringIO(outcome.out)).filter(like="p_").to_numpy()


@pytest.mark.parametrize("marker", ["?", "NA", ""])
@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_a_marker_means_the_same_in_files_and_frames(cli, marker, learner):
    write("n.csv", "q,class\n" + f"{marker},a\n" * 30 + "u,b\n" * 20 + "v,a\nv,b\n" * 5)
    frame = pd.read_csv("n.csv", keep_default_na=False)
    cli("train", "n.csv", *["--classic"] * (learner is NaiveBayes), "-o", "from_file")
    learner().fit(frame, "class").save("from_frame")
    for name in ("from_file", "from_frame"):
        wanted, model = shares(cli("predict", name, "n.csv")), load(name)
        for rows in (frame, read_table("n.csv", like=model)):
            np.testing.assert_allclose(model.predict_proba(rows), wanted)
        cli("update", name, "n.csv", "-o", "twice")
        np.testing.assert_allclose(
            model.update(frame, "class").predict_proba(frame),
            shares(cli("predict", "twice", "n.csv")),
        )


def test_a_file_with_no_header_may_lack_the_label(cli):
    wine = pd.read_csv(WINE)
    for name, start in (("all", 0), ("unlabelled", 1), ("short", 4)):
        wine.iloc[:, start:].to_csv(name, header=False, index=False)
    cli("train", "all", "--target", "column_1", "--ignore", "column_14", "--classic", "-o", "m")
    wanted = NaiveBayes().fit(wine.iloc[:, :-1], "class").predict_proba(wine)
    for name in ("all", "unlabelled"):
        np.testing.assert_allclose(shares(cli("predict", "m", name)), wanted)
    assert "no header and 10 columns" in cli("predict", "m", "short", status=2).err


def test_update_remembers_the_weights(cli):
    cli("train", *TITANIC, "-o", "m")
    assert "No (2,980), Yes (1,422)" in cli("update", "m", TITANIC[0], "-o", "twice").out
    pd.read_csv(TITANIC[0]).drop(columns="Freq").to_csv("plain.csv", index=False)
    assert "each counts once" in cli("update", "m", "plain.csv", "-o", "twice").err


def test_update_types_a_column_that_was_empty(cli):
    cli("train", write("a.csv", "x,z,class\n,u,a\n,v,b\n"), "--classic", "-o", "m")
    write("b.csv", "x,z,class\n1.5,u,a\n1.7,u,a\n9.5,v,b\n9.9,u,b\n")
    cli("update", "m", "b.csv", "-o", "m")
    cli("train", "a.csv", "b.csv", "--classic", "-o", "whole")
    assert load("m").kinds_["x"] == "gaussian"
    np.testing.assert_allclose(*(shares(cli("predict", it, "b.csv")) for it in ("m", "whole")))


def test_a_table_of_counts_is_evaluated_as_its_rows_would_be(cli):
    result = json.loads(cli("evaluate", *TITANIC, "--json", "-o", "out.csv").out)
    # Naive Bayes gets 1,713 of the 2,201 people right when it is trained on all of them.
    assert result["accuracy"] == pytest.approx(1713 / 2201, abs=0.01)
    tested = pd.read_csv("out.csv").query("split != 'left out'")
    assert len(tested) == 2201
    assert (tested["Survived"] == tested["actual"]).all()
    assert "no label" not in cli("report", *TITANIC, "-o", "page.html").err


@pytest.mark.parametrize(("name", "kept"), [("编号", False), ("ID", False), ("hours", True)])
def test_a_small_table_names_its_row_numbers(name, kept):
    rows = pd.DataFrame({name: range(1, 9), "colour": list("rgrgrggg")})
    assert (name in NaiveBayes().fit(rows, list("aaaabbbb")).kinds_) == kept


@pytest.mark.parametrize("style", ['"${:,.2f}"', "{:.1f}%", '"{:.0f},25"', "{:.2f}元"])
def test_a_continuous_target_is_refused_however_it_is_written(cli, style):
    rows = "".join(f"{at % 3},{style.format(at * 97.3)}\n" for at in range(30))
    outcome = cli("train", write("a.csv", "x,class\n" + rows), "-o", "m", status=2)
    assert "is continuous" in outcome.err


def test_an_accountants_zero_and_mixed_percentages(cli):
    write("a.csv", 'cost,share\n" $1,200.50 ",5%\n $-   ,6\n $3.00 ,7%\n')
    with pytest.warns(TallyWarning, match='percent sign in only some cells of "share"'):
        assert read_table("a.csv").rows() == [(1200.5, 0.05), (0, 6), (3, 0.07)]


def test_a_title_above_rows_with_no_header_and_a_chinese_list_comma(cli):
    assert read_table(write("a", "|a title\n" + "1, x, 2\n3, y, 4\n" * 3)).shape == (6, 3)
    assert read_table(write("b", "天气、温度\n晴、高\n雨、低\n")).columns == ["天气", "温度"]


def test_a_marker_that_is_named_only_when_predicting(cli):
    cli("train", write("a.csv", "q,n,class\nu,1,a\nv,2,a\nv,3,b\nv,5,b\n"), "--classic", "-o", "m")
    empty = shares(cli("predict", "m", write("empty.csv", "q,n\n?,?\n")))
    write("new.csv", "q,n\nu,-9\n")
    marked = shares(cli("predict", "m", "new.csv", "--missing", "u", "--missing=-9"))
    np.testing.assert_allclose(marked, empty)
