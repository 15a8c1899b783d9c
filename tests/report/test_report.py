"""The report: what it says, what its charts show, and how a browser lays it out."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tallybayes import NaiveBayes, TunedNaiveBayes, evaluate, make_report

WINE = Path(__file__).parents[2] / "examples" / "wine.csv"
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
HOSTILE = ["<script>alert(1)</script>", "$x_1$", '_"a" & {{ b }}', "会员等级", "</svg><!--"]
LEARNERS = pytest.mark.parametrize("model", [NaiveBayes(), TunedNaiveBayes()], ids=repr)


def hostile_table():
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=400)
    cells = {name: np.take(HOSTILE, label + rng.integers(4, size=400)) for name in HOSTILE[:3]}
    cells |= {name: rng.normal(label) for name in HOSTILE[3:]}
    return pd.DataFrame(cells), pd.Series(np.take(["$是$", "_<b>no"], label), name="<i>y")


def titles(report):
    return [concern.title for concern in report.concerns]


def labels_of(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_the_command_writes_a_page_that_loads_nothing(cli):
    out = cli("report", WINE, "--classic", "--compare", "-o", "page.html").out
    page = Path("page.html").read_text("utf-8")
    accuracy = json.loads(cli("evaluate", WINE, "--classic", "--json").out)["accuracy"]
    assert f"right on {accuracy:.1%}" in out
    assert f"<b>{accuracy:.1%}</b>" in page
    for heading in ("ROC curve", "Accuracy against smoothing", "flavanoids", "Laplace smoothing"):
        assert heading in page
    assert not re.search(r'<script|<link|<img|src=|href="[^#]|url\([^#]', page)
    ids = re.findall(r' id="([^"]*)"', page)
    assert len(ids) == len(set(ids))


@LEARNERS
def test_every_kind_of_column_is_drawn(model, customers, tmp_path):
    X, y = customers(600)
    before = dict(mpl.rcParams)
    report = make_report(X, y, model)
    assert report.evaluation.accuracy == evaluate(X, y, model).accuracy
    for name in X:
        assert {f"distribution: {name}", f"evidence: {name}"} <= report.figures.keys()
    assert ("smoothing" in report.figures) == isinstance(model, NaiveBayes)
    assert "企业" in labels_of(report.figures["evidence: plan"].axes[0].yaxis)
    report.figures["roc"].savefig(tmp_path / "roc.png")
    assert (tmp_path / "roc.png").read_bytes().startswith(b"\x89PNG")
    assert dict(mpl.rcParams) == before


def test_evidence_and_the_nomogram_give_the_textbook_answer():
    table = pd.DataFrame({"plan": list("xxxxxxyyyy"), "class": list("aaaaabaabb")})
    report = make_report(table, "class", NaiveBayes(alpha=0), test=(table, "class"))
    axes = report.figures["evidence: plan"].axes[0]
    assert labels_of(axes.yaxis) == ["y", "x"]
    ratios = [(2 / 3) / (2 / 7), (1 / 3) / (5 / 7)]
    assert np.exp([bar.get_width() for bar in axes.patches]) == pytest.approx(ratios)
    rulers, scale = report.figures["nomogram"].axes
    # Half of the rows with plan y are b.
    even = scale.get_xticks()[labels_of(scale.xaxis).index("50%")]
    assert max(rulers.lines[0].get_xdata()) == pytest.approx(even)


def test_smoothing_chart_shows_each_alphas_own_accuracy(customers):
    X, y = customers(60)
    axes = make_report(X[["plan", "review"]], y, NaiveBayes(alpha=2)).figures["smoothing"].axes[0]
    models = [NaiveBayes(float(alpha)) for alpha in labels_of(axes.xaxis)]
    accuracies = [evaluate(X[["plan", "review"]], y, model).accuracy for model in models]
    assert axes.lines[0].get_ydata().tolist() == accuracies
    assert len(set(accuracies)) > 1


def test_a_planted_wrong_label_is_the_first_mistake():
    wine = pd.read_csv(WINE)
    wine.loc[169, "class"] = 2
    report = make_report(wine[["class", "flavanoids", "color_intensity", "hue"]], "class")
    first = report.evaluation.mistakes[0]
    assert (first.row, first.actual, first.predicted) == (170, 2, 3)
    assert first.reasons[0].text in report.html()


def test_an_exclusive_or_is_drawn_as_a_pair():
    a, b = np.random.default_rng(0).integers(2, size=(2, 500))
    table = pd.DataFrame({"a": a.astype(str), "b": b.astype(str), "class": a ^ b})
    (pair,) = (it for name, it in make_report(table, "class").figures.items() if "×" in name)
    signs = np.sign(pair.axes[0].collections[0].get_array())
    assert signs[0, 0] == signs[1, 1] == -signs[0, 1] == -signs[1, 0] != 0


def test_concerns_are_raised_only_where_they_apply():
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.5
    table = pd.DataFrame({"x": rng.normal(y)})
    assert titles(make_report(table, y)) == []
    assert titles(make_report(table[:40], y[:40])) == ["Few rows"]
    rare = ~y | (rng.random(2000) < 0.05)
    assert titles(make_report(table[rare], y[rare])) == ["Imbalanced classes"]
    echoed = table.assign(**{f"x{at}": table["x"] for at in range(5)})
    assert titles(make_report(echoed, y, NaiveBayes())) == ["Probabilities are off"]
    for model, leak in ((NaiveBayes(), rng.normal(y, 0.1)), (TunedNaiveBayes(), y.astype(str))):
        (concern,) = make_report(table.assign(refund=leak), y, model).concerns
        assert concern.title == "A possible leak"
        assert '"refund"' in concern.text
    assert "not clearly better" in make_report(table, rng.permutation(y)).verdict


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning:matplotlib")
@pytest.mark.parametrize("model", [NaiveBayes(alpha=0), TunedNaiveBayes()], ids=repr)
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1.0], [2.0], [3.0]], "aaa"),
        ([[5, None]] * 4, "abbb"),
        ([["x", 1e-30], ["x", 3e-30], ["y", 1e30], ["y", None]] * 3, "aabb" * 3),
        (sparse.csr_array(np.tile([[2, 0, 1], [0, 3, 1]], (10, 1))), "ab" * 10),
    ],
    ids=["one class", "no evidence", "extremes", "sparse"],
)
def test_odd_tables_give_a_page_with_no_nan(model, X, y):
    assert not re.search(r"\b(nan|inf)\b", make_report(X, list(y), model).html())


# Runs in a page that frames the report at several widths, since a window cannot be so narrow.
_PROBE = """<body><script>
const results = [];
for (const width of [375, 1200]) {
  const frame = document.body.appendChild(document.createElement("iframe"));
  frame.style = `width:${width}px;height:800px;border:0`;
  frame.onload = () => {
    const page = frame.contentDocument, root = page.documentElement;
    if (!page.querySelector("h1")) return;
    const texts = [...page.querySelectorAll("svg text")];
    const spills = texts.filter(text => {
      const box = text.getBoundingClientRect(), chart = text.closest("svg").getBoundingClientRect();
      return box.left < chart.left - 8 || box.right > chart.right + 8;
    });
    results.push({
      overflow: root.scrollWidth - root.clientWidth,
      injected: page.querySelectorAll("script, i, img").length,
      heading: page.querySelector("h1").textContent,
      texts: texts.map(text => text.textContent),
      spills: spills.map(text => text.textContent),
      smallest: Math.min(...texts.map(text => parseFloat(getComputedStyle(text).fontSize)
        * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b))),
    });
    document.querySelector("pre").textContent = JSON.stringify(results);
  };
  frame.src = "page.html";
}
</script><pre></pre>"""


def in_browser(report, folder):
    report.save(folder / "page.html")
    (folder / "probe.html").write_text(_PROBE)
    command = [
        BROWSER,
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", f"--user-data-dir={folder / 'profile'}"),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
        *("--dump-dom", (folder / "probe.html").as_uri()),
    ]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    views = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    assert len(views) == 2
    for view in views:
        assert view["overflow"] == view["injected"] == 0
        assert view["spills"] == []
        assert view["smallest"] >= 7
    return views[0]


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_hostile_names_appear_as_written_in_a_browser(tmp_path):
    view = in_browser(make_report(*hostile_table(), NaiveBayes()), tmp_path)
    assert view["heading"] == "Predicting <i>y"
    assert {*HOSTILE, "$是$", "_<b>no"} <= set(view["texts"])


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_26_classes_and_500_columns_fit_a_phone(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(26, size=600)
    X = pd.DataFrame(rng.normal(rng.normal(0, 0.2, (26, 500))[y])).add_prefix("measurement ")
    report = make_report(X, [f"class {chr(65 + k)}" for k in y], train_fraction=0.7)
    assert "class Z" in in_browser(report, tmp_path)["texts"]
    assert (tmp_path / "page.html").stat().st_size < 3_000_000
