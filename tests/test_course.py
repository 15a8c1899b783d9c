"""The course's programs, held to the library or to the textbook's formula, and its notebook."""

import importlib
import json
import math
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.naive_bayes import GaussianNB

from tallybayes import NaiveBayes
from tallybayes.locale.choice import using_language

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def lesson(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "by_hand")
    return importlib.import_module


def posteriors(model, rows):
    return np.array([list(model.posterior(row).values()) for row in rows])


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("table", "continuous"),
    [
        (("buys_computer_zh.txt", "购买电脑", " "), ()),
        (("lihang.csv", "y"), ()),
        (("watermelon.csv", "好瓜"), (6, 7)),
        (("wine.csv", "class"), ()),
        (("wine.csv", "class"), range(13)),
    ],
)
def test_naive_bayes_equals_the_library(lesson, table, continuous, alpha):
    by_hand = lesson("naive_bayes")
    X, y = by_hand.read(*table)
    train, _ = by_hand.split(y, 0.7, seed=1)
    seen, labels = [X[i] for i in train], [y[i] for i in train]
    kinds = {j: "gaussian" if j in continuous else "categorical" for j in range(len(X[0]))}
    library = NaiveBayes(alpha=alpha, unseen="count", kinds=kinds).fit(seen, labels)
    model = by_hand.NaiveBayes(alpha, continuous).fit(seen, labels)
    assert posteriors(model, X) == pytest.approx(library.predict_proba(X))


def test_the_split_is_stratified_and_uses_each_row_once(lesson):
    y = ["a"] * 70 + ["b"] * 30
    train, test = lesson("naive_bayes").split(y, 0.3, seed=0)
    assert sorted(train + test) == list(range(100))
    assert sorted(y[i] for i in train) == ["a"] * 21 + ["b"] * 9


def test_the_script_prints_the_textbooks_scores(lesson, capsys):
    lesson("naive_bayes").main()
    printed = capsys.readouterr().out
    assert "P(是) P(x | 是) = 0.028219\nP(否) P(x | 否) = 0.006857" in printed


@pytest.mark.parametrize("alpha", [0.1, 1])
def test_bag_of_words_equals_the_library(lesson, alpha):
    X, y = lesson("naive_bayes").read("reviews.csv", "标签")
    texts = [text.split() for (text,) in X]
    library = NaiveBayes(alpha=alpha).fit(texts[:15], y[:15])
    model = lesson("bag_of_words").BagOfWords(alpha).fit(texts[:15], y[:15])
    assert posteriors(model, texts) == pytest.approx(library.predict_proba(texts))


def test_aode_follows_the_books_formula(lesson):
    X, y = lesson("naive_bayes").read("watermelon.csv", "好瓜")
    X, aode = [x[:6] for x in X], lesson("aode").aode
    assert round(aode(X, y, X[0])["是"], 4) == 0.9633
    # Only 硬滑 is in 12 rows, 6 of each class. These are the other five values' counts among them.
    good, bad = (
        Fraction(6 + 1, 17 + 2 * 2) * math.prod(Fraction(count + 1, 6 + 3) for count in counts)
        for counts in ([2, 5, 4, 6, 5], [2, 2, 2, 0, 2])
    )
    assert aode(X, y, X[0], least=12)["是"] == pytest.approx(float(good / (good + bad)))
    naive = NaiveBayes().fit(X, y).predict_proba(X[:1])[0]
    assert list(aode(X, y, X[0], least=13).values()) == pytest.approx(naive)


@pytest.fixture
def few_labels(lesson):
    X, labels = lesson("naive_bayes").read("wine.csv", "class")
    X, y = np.array(X, dtype=float), np.array(labels, dtype=int) - 1
    seen, hidden = lesson("naive_bayes").split(labels, 0.1, seed=0)
    return X[seen], y[seen], X[hidden]


def test_a_round_of_em_is_a_fit_weighted_by_the_posteriors(lesson, few_labels):
    em, (X, y, hidden) = lesson("semi_supervised"), few_labels
    guessed = GaussianNB(var_smoothing=0).fit(X, y).predict_proba(hidden)
    rows, labels = np.vstack([X, *[hidden] * 3]), np.r_[y, np.arange(3).repeat(len(hidden))]
    weights = np.r_[np.ones(len(y)), guessed.T.ravel()]
    library = NaiveBayes(prior="empirical", ddof=0).fit(rows, labels, weights)
    ours = em.e_step(hidden, em.fit(X, y, hidden, rounds=1))
    assert ours == pytest.approx(library.predict_proba(hidden))


def test_each_round_of_em_raises_the_likelihood(lesson, few_labels):
    em, (X, y, hidden) = lesson("semi_supervised"), few_labels
    models = [em.fit(X, y, hidden, rounds) for rounds in range(6)]
    likelihoods = [
        em.log_joint(X, model)[np.arange(len(y)), y].sum()
        + logsumexp(em.log_joint(hidden, model), axis=1).sum()
        for model in models
    ]
    assert (np.diff(likelihoods) > 0).all()


def test_the_notebook_runs(tmp_path, monkeypatch):
    """Its cells hold their own checks against the library."""
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples"))
    cells = json.loads(Path("wine_lab.ipynb").read_text("utf-8"))["cells"]
    names = {}
    with using_language(None):
        for cell in cells:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), names)
    assert [round(scores.mean(), 1) for scores in names["accuracies"].values()] == [0.4, 0.6, 1.0]
    assert "\\frac" in Path("例题.md").read_text("utf-8")
