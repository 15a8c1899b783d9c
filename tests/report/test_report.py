"""The report: what it says, and what its charts show."""

import gettext
import hashlib
import json
import re
from html import unescape
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

from tallybayes import NaiveBayes, TunedNaiveBayes, evaluate, make_report
from tallybayes.errors import TallyError

WINE = Path(__file__).parents[2] / "examples" / "wine.csv"
LEARNERS = pytest.mark.parametrize("model", [NaiveBayes(), TunedNaiveBayes()], ids=repr)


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
    figures = make_report(table, "class").figures
    assert "nomogram" not in figures
    colours = figures["pair: a × b"].axes[2].collections[0].get_array()
    signs = np.sign(colours[..., 0] - colours[..., 2])  # more red than blue
    assert signs[0, 0] == signs[1, 1] == -signs[0, 1] == -signs[1, 0] != 0


def test_concerns_are_raised_only_where_they_apply():
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.5
    table = pd.DataFrame({"x": rng.normal(y)})
    assert titles(make_report(table, y)) == []
    assert titles(make_report(table[:40], y[:40])) == ["Few rows"]
    rare = ~y | (rng.random(2000) < 0.05)
    assert titles(make_report(table[rare], y[rare])) == ["Imbalanced classes"]
    echoed = table.assign(**{f"x{copy}": table["x"] for copy in range(5)})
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


def text_of(page):
    without_style = re.sub(r"(?s)<style>.*?</style>", "", page)
    return " ".join(unescape(re.sub("<[^>]*>", " ", without_style)).split())


def test_a_classic_report_has_the_textbooks_tables():
    table = pd.DataFrame(
        {"plan": list("xxxxxxyyyy"), "size": np.arange(10.0) ** 2, "class": list("aaaaabaabb")}
    )
    report = make_report(table, "class", NaiveBayes(alpha=0), folds=3)
    page, by_class = text_of(report.html()), table.groupby("class")["size"]
    assert "prior 7/10 = 0.7 3/10 = 0.3" in page
    assert "x 5/7 = 0.714286 1/3 = 0.333333" in page
    for statistic in (by_class.mean(), by_class.var()):
        assert f"size {statistic['a']:.6g} {statistic['b']:.6g}" in page
    first_row = NaiveBayes(alpha=0).fit(table, "class").predict_proba(table[:1])[0]
    assert f"posterior {first_row[0]:.6f} {first_row[1]:.6f}" in page
    sizes, accuracies = report.figures["learning_curve"].axes[0].lines[0].get_data()
    assert (sizes[-1], accuracies[-1]) == (7, report.evaluation.accuracy)


def test_decision_regions_are_those_of_scikit_learn():
    X, y = load_iris(return_X_y=True)
    X = X[:, :2]
    axes = make_report(X, y, NaiveBayes(ddof=0)).figures["decision_regions"].axes[0]
    regions = [shape.get_paths()[0] for shape in axes.collections if getattr(shape, "filled", 0)]
    reference = GaussianNB().fit(X, y)
    clear = X[reference.predict_proba(X).max(1) > 0.55]
    inside = np.array([region.contains_points(clear) for region in regions]).T
    assert (inside == np.eye(3)[reference.predict(clear)]).all()

    axes = make_report(X[:, :1], y, NaiveBayes(ddof=0)).figures["decision_regions"].axes[0]
    posteriors = GaussianNB().fit(X[:, :1], y).predict_proba(axes.lines[0].get_xdata()[:, None])
    drawn = np.array([line.get_ydata() for line in axes.lines]).T
    assert drawn == pytest.approx(posteriors, abs=1e-6)


def test_decision_regions_of_counts_start_at_zero():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=100)
    report = make_report({"visits": rng.poisson(1 + 3 * y)}, y, NaiveBayes(kinds="poisson"))
    assert report.figures["decision_regions"].axes[0].get_xlim()[0] == 0


def test_a_rare_class_is_judged_by_its_ranking():
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.05
    report = make_report({"x": rng.normal(y)}, y)
    assert f"AUC of {report.evaluation.auc:.3f}" in report.verdict
    assert "not clearly better" not in report.verdict
    page = text_of(report.html())
    assert page.index("Average precision") < page.index("Accuracy") < page.index("Gains by decile")
    assert "not clearly better" in make_report({"x": rng.normal(size=3000)}, y).verdict


def test_periods_identifiers_and_related_rows_show():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    table = pd.DataFrame(rng.normal(y, 2, size=(4, 300)).T).add_prefix("x")
    timed = table.assign(ticket_id=range(300), day=rng.integers(100, size=300))
    report = make_report(timed, y, NaiveBayes(), time="day")
    page = text_of(report.html())
    assert page.index('Left out "ticket_id"') < page.index("Where it is right and wrong")
    assert "top 2" in page and "abstain below" not in page
    accuracies = report.figures["periods"].axes[0].lines[0].get_ydata()
    assert accuracies.tolist() == report.evaluation.accuracies.tolist()
    snapshots = pd.concat([table] * 4).assign(month=rng.normal(size=1200))
    report = make_report(snapshots, np.tile(y, 4))
    assert "Rows that belong together" in titles(report)
    result, page = report.evaluation, text_of(report.html())
    assert "Known subjects" in page
    assert f"Accuracy, new subjects {result.accuracy:.1%}" in page
    assert f"Subjects that come back: {result.returning.accuracy:.1%}" in page


def test_a_column_with_no_weight_leaves_no_value_on_the_page():
    rng = np.random.default_rng(0)
    table = loans(900).assign(mail=[f"user{k}@example.org" for k in rng.integers(300, size=900)])
    assert "example.org" not in make_report(table, "class", folds=2).html()


def test_a_report_shows_itself_in_a_notebook():
    report = make_report(pd.read_csv(WINE)[["hue", "class"]], "class", NaiveBayes())
    assert report.verdict in " ".join(repr(report).split())
    assert repr(report.evaluation) in repr(report)
    element = report._repr_html_()
    assert "<svg" in element and "<html" not in element
    # No rule may reach the notebook around it.
    (style,) = re.findall(r"(?s)<style.*?>(.*?)</style>", element)
    selectors = re.findall(r"(?m)^\s*([^@\n]+?) \{", style)
    assert all(part.startswith(".tally") for group in selectors for part in group.split(", "))


class Capitals(gettext.NullTranslations):
    """A language in which every word is "WORD", so that any English left over stands out."""

    def gettext(self, message):
        return re.sub(
            r"\{[^}]*\}|([a-zA-Z]+)", lambda word: "WORD" if word[1] else word[0], message
        )

    def ngettext(self, one, many, count):
        return self.gettext(many)


@LEARNERS
def test_every_word_of_the_page_is_translated(model, monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.4
    size = rng.normal(size=600)
    table = {"甲": size, "乙": np.where(y ^ (size > 0), "是", "否"), "丙": rng.normal(y)}
    report = make_report(pd.DataFrame(table).assign(类=np.where(y, "好", "坏")), "类", model)
    assert '<html lang="en">' in report.html()
    monkeypatch.setenv("TALLYBAYES_LANG", "zh")
    monkeypatch.setattr("tallybayes.errors.catalogue", Capitals)
    assert '<html lang="zh">' in (page := report.html())
    # A setting is stated as it is typed.
    assert set(re.findall("[a-z]{3,}", re.sub(r"\w+=\w+|pairs", "", text_of(page)))) == set()


def test_figures_are_saved_under_safe_names(cli):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=60)
    pd.DataFrame({"../a": rng.normal(y), "A": rng.normal(y), "class": y}).to_csv(
        "t.csv", index=False
    )
    cli("report", "t.csv", "--classic", "-o", "page.html", "--figures", "new/charts")
    pictures = list(Path("new/charts").iterdir())
    names = {path.name.casefold() for path in pictures}
    assert {"roc.png", "decision_regions.png", "evidence-a.png", "evidence-a_2.png"} <= names
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in pictures)
    Path("notes.txt").touch()
    refused = cli("report", "t.csv", "-o", "page.html", "--figures", "notes.txt", status=2)
    assert "Name another folder" in refused.err


def test_a_page_replaces_only_a_page(tmp_path):
    report = make_report([[1.0], [2.0], [3.0], [4.0]], list("aabb"), NaiveBayes(), folds=2)
    (tmp_path / "table.html").write_text("a,b\n1,2\n")
    for name in ("table.html", "page.pdf"):
        with pytest.raises(TallyError):
            report.save(tmp_path / name)
    assert (tmp_path / "table.html").read_text() == "a,b\n1,2\n"
    report.save(tmp_path / "page.html")
    report.save(tmp_path / "page.html")


def test_check_writes_a_page_with_or_without_labels(cli):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=800)
    table = pd.DataFrame({"income": rng.normal(y + 5), "age": rng.normal(y), "class": y})
    table[:400].to_csv("old.csv", index=False)
    later = table[400:].assign(income=2 * table["income"])
    later.to_csv("new.csv", index=False)
    later.drop(columns="class").to_csv("unlabelled.csv", index=False)
    cli("train", "old.csv", "--classic", "-o", "model.json")
    figures = json.loads(cli("check", "model.json", "new.csv", "-o", "page.html", "--json").out)
    page = text_of(Path("page.html").read_text("utf-8"))
    assert re.search('Failed: [^.]*"income"', page)
    assert f"Accuracy {figures['accuracy']:.1%}" in page
    assert f"income PSI {figures['columns']['income']['psi']:.3f}" in page
    cli("check", "model.json", "unlabelled.csv", "-o", "page.html")
    page = text_of(Path("page.html").read_text("utf-8"))
    assert "no labels" in page and "Confusion matrix" not in page
    assert "What it learned" in page


def loans(rows, seed=0):
    rng = np.random.default_rng(seed)
    debt, region = rng.normal(size=rows), rng.choice(["north", "south"], rows)
    is_bad = rng.logistic(size=rows) < 1.5 * debt + (region == "north") - 1
    return pd.DataFrame({"debt": debt, "region": region, "class": np.where(is_bad, "bad", "good")})


def test_the_page_of_a_check_describes_the_saved_model(cli):
    loans(1000).to_csv("old.csv", index=False)
    loans(600, 1).to_csv("new.csv", index=False)
    cli("train", "old.csv", "--monotone", "debt=bad", "--pairs", 0, "-o", "ours.json")
    cli("train", "old.csv", "--classic", "-o", "theirs.json")
    flags = ["--against", "theirs.json", "--by", "region", "--threshold", "bad=0.02"]
    cli("check", "ours.json", "new.csv", *flags, "-o", "page.html")
    page = text_of(Path("page.html").read_text("utf-8"))
    for fact in (
        "the saved model, which learned from 1,000 rows",
        "pairs=0",
        'a higher "debt" never counts against "bad"',
        'the answer is "bad" where its probability is at least 0.02',
        "Accuracy is below a guess's because",
        f"ours.json (SHA-256 {hashlib.sha256(Path('ours.json').read_bytes()).hexdigest()})",
        "Files read: new.csv",
        "Against the other model",
        'By "region"',
        "Nomogram",
    ):
        assert fact in page
    refused = cli("report", "ours.json", "-o", "other.html", status=2)
    assert "tallybayes check MODEL DATA" in refused.err


def test_a_hold_out_works_the_model_that_was_tested(cli):
    table = pd.DataFrame({"plan": list("xxxy" * 5 + "xy" * 5), "class": list("a" * 20 + "b" * 10)})
    table.to_csv("t.csv", index=False)
    command = ["report", "t.csv", "--classic", "-o", "page.html", "--markdown"]
    printed = cli(*command, "--train-fraction", 0.5, "--explain", "plan：y").out
    page = text_of(Path("page.html").read_text("utf-8"))
    assert "the model that was tested, which learned from 15 rows" in page
    assert page.count("(10+1)/(15+2)") == printed.count(r"$\frac{10+1}{15+2}$") == 2
    assert "plan = y" in page and "(20+1)" not in page
    cli(*command)
    page = text_of(Path("page.html").read_text("utf-8"))
    assert "These steps use all 30 rows" in page and "(20+1)/(30+2)" in page
    assert '"z"' in cli(*command, "--explain", "plan=z", status=2).err


def test_a_gaussian_histogram_has_the_fitted_curves_on_its_own_scale():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    x = rng.normal(10 + y, 1 + y)
    axes = make_report({"x": x}, y, NaiveBayes(), folds=2).figures["distribution: x"].axes[0]
    for label, (curve, bars) in enumerate(zip(axes.lines, axes.patches[::2], strict=True)):
        own, (shares, edges, _) = x[y == label], bars.get_data()
        density = stats.norm.pdf(curve.get_xdata(), own.mean(), own.std(ddof=1))
        assert curve.get_ydata() == pytest.approx(density * (edges[1] - edges[0]), rel=1e-4)
        assert shares == pytest.approx(np.histogram(own, edges)[0] / len(own), abs=0.03)


def test_ranking_figures_show_only_where_they_serve():
    table = loans(400)[["region", "class"]].assign(x=np.arange(400) % 2)
    table["class"] = np.where(table["x"], "bad", "good")
    plain = make_report(table, "class", NaiveBayes(), folds=2)
    assert "gains" not in plain.figures and "KS" not in text_of(plain.html())
    assert "gains" in make_report(table, "class", NaiveBayes(), folds=2, costs={"bad": 3}).figures


@pytest.mark.parametrize("name", ["v1-classic", "v2-tuned"])
def test_an_older_model_has_a_page(cli, name):
    folder = Path(__file__).parents[1] / "fixtures" / "models"
    cli("check", folder / f"{name}.json", folder / "rows.csv", "-o", "page.html")
    page = text_of(Path("page.html").read_text("utf-8"))
    assert "Trained by an older version" in page and "Which columns matter" in page


def test_a_vector_is_ranked_but_not_drawn():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    table = pd.DataFrame({"v": rng.normal(y / 2, size=(16, 400)).T.tolist(), "x": rng.normal(y)})
    figures = make_report(table, y, TunedNaiveBayes(pairs=0), folds=2).figures
    assert "v" in labels_of(figures["importance"].axes[0].yaxis)
    assert not {"evidence: v", "nomogram"} & figures.keys()


def test_a_vector_that_interacts_is_in_no_pair():
    rng = np.random.default_rng(0)
    vectors, side = rng.normal(size=(1500, 4)), rng.choice(["left", "right"], 1500)
    y = (vectors[:, 0] > 0) ^ (side == "left")
    report = make_report(pd.DataFrame({"v": vectors.tolist(), "side": side}), y, folds=2)
    assert report.evaluation.accuracy > 0.9
    assert not [name for name in report.figures if name.startswith("pair")]
