"""Empty cells, odd numbers and tiny tables, and scikit-learn's own checks."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks
from tuned_tables import loss, noisy_table

from tallybayes import TallyError, TallyWarning, TunedNaiveBayes, load
from tallybayes.learning.tuned import boosting
from tallybayes.terms.tuned.interactions import Interactions

UNEQUAL = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "A weight says how much a row matters, and copies of a row are one observation.",
)


@parametrize_with_checks([TunedNaiveBayes()], expected_failed_checks=lambda _: UNEQUAL)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["c", "city"])
def test_an_empty_cell_that_predicts_the_class_is_used(name):
    X, y, _ = noisy_table(1000)
    X[name] = X[name].mask((y == 1) & (np.arange(1000) % 2 == 0))
    model = TunedNaiveBayes().fit(X[:700], y[:700])
    assert model.predict_proba(X[700:][X[name][700:].isna()])[:, 1].mean() > 0.95


@pytest.mark.parametrize("pairs", ["auto", 0])
def test_empty_cells_that_training_never_had_give_no_evidence(pairs):
    X, y = load_iris(return_X_y=True)
    model = TunedNaiveBayes(pairs=pairs).fit(X, y)
    X[:, 2] = np.nan
    assert model.explain(X).contributions[:, 2] == pytest.approx(0, abs=1e-12)
    assert model.score(X, y) > 0.8
    assert model.predict_proba(np.full((1, 4), np.nan)).max() < 0.5


def test_a_few_empty_cells_cost_little_among_correlated_numbers():
    X, new, y, labels = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
    model = TunedNaiveBayes().fit(X, y)
    holed = np.where(np.random.default_rng(0).random(new.shape) < 0.15, np.nan, new)
    assert loss(model, holed, labels) < loss(model, new, labels) + 0.05


def test_unseen_categories_and_far_numbers():
    X, y, _ = noisy_table(1000)
    model = TunedNaiveBayes().fit(X, y)
    with pytest.warns(TallyWarning, match="1,000 values"):
        unseen = model.predict_proba(X.assign(plan="new"))
    assert np.array_equal(unseen, model.predict_proba(X.assign(plan=None)))
    for far, near in ((1e300, X.a.max()), (-1e300, X.a.min())):
        assert np.array_equal(*(model.predict_proba(X.assign(a=each)) for each in (far, near)))
    for call in (lambda rows: model.predict(rows), lambda rows: TunedNaiveBayes().fit(rows, y)):
        with pytest.raises(TallyError, match='"b" holds infinity'):
            call(X.assign(b=np.inf))


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e12, 1e300])
def test_units_and_one_wild_number_do_not_matter(scale):
    X, y, _ = noisy_table(2000)
    X = X[list("abcde")]
    odd = X * scale
    odd.loc[0, "a"] = 1e306
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        plain, scaled = (
            loss(TunedNaiveBayes().fit(each[:1000], y[:1000]), each[1000:], y[1000:])
            for each in (X, odd)
        )
    assert scaled < plain + 0.02


@pytest.mark.parametrize("seed", range(4))
def test_huge_frequencies_give_a_model_that_opens_again(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X, y = np.zeros((504, 2)), np.ones(504, int)
    X[0, 1], y[1] = 1, 0
    cases = [(X, y, np.zeros(504)), (rng.normal(size=(9, 1)), np.arange(9), None)]
    for X, y, groups in cases:
        weights = np.full(len(y), 10.0 ** (15 + 5 * seed))
        model = TunedNaiveBayes(pairs=3).fit(X, y, weights, groups=groups)
        model.save(tmp_path / "model.json")
        assert np.array_equal(
            load(tmp_path / "model.json").predict_proba(X), model.predict_proba(X)
        )
        assert model.score(X, y) > 0.99


def test_an_update_with_huge_weights_leaves_the_densities_usable():
    X, y = load_iris(return_X_y=True)
    model = TunedNaiveBayes().fit(X, y).update(X[::50], y[::50], sample_weight=np.full(3, 1e20))
    assert np.array_equal(model.predict(X[::50]), y[::50])


def test_boosters_that_keep_no_tree_add_no_term(monkeypatch):
    grow = boosting.grow_trees

    def grow_without_splits(*arguments):
        grow(*arguments)
        arguments[-1].splits.fill(-1)

    monkeypatch.setattr(boosting, "grow_trees", grow_without_splits)
    X = np.random.default_rng(0).normal(size=(1000, 2))
    model = TunedNaiveBayes().fit(X, np.sin(3 * X[:, 0]) * X[:, 1] > 0)
    assert not any(isinstance(term, Interactions) for term in model.model_.terms)


def test_fourteen_rows_give_modest_probabilities():
    X = pd.DataFrame(
        {
            "outlook": list("SSORRROSSRSOOR"),
            "temperature": list("HHHMCCCMCMMMHM"),
            "humidity": list("HHHHNNNHNNNHNH"),
            "wind": list("WSWWWSSWWWSSWS"),
        }
    )
    y = np.array(list("NNYYYNYNYYYYYN"))
    with pytest.warns(TallyWarning, match="little to tune on"):
        yes = TunedNaiveBayes().fit(X, y).predict_proba(X)[:, 1]
    assert 0.1 < yes.min() < yes.max() < 0.95
    assert yes[y == "Y"].mean() > yes[y == "N"].mean() + 0.1


@pytest.mark.parametrize("pairs", ["auto", 0])
@pytest.mark.parametrize("y", [[7] * 30, [0, 1] * 15, range(30)], ids=["one", "two", "all"])
def test_columns_that_say_nothing(pairs, y, tmp_path):
    X = pd.DataFrame({"same": [1.5] * 30, "empty": np.nan, "word": "w", "none": None})
    y = np.minimum(y, 9)
    TunedNaiveBayes(pairs=pairs).fit(X, y).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    counts = np.unique_counts(y).counts + 1
    assert model.predict_proba(X)[0] == pytest.approx(counts / counts.sum())
    assert not model.explain(X).contributions.any()


def test_a_column_that_comes_empty_costs_what_training_without_it_costs():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(8000, 3))
    X = causes @ rng.normal(size=(3, 12)) + 0.05 * rng.normal(size=(8000, 12))
    y = rng.random(8000) < expit(1.5 * causes.sum(1))
    model = TunedNaiveBayes().fit(X[:3000], y[:3000])
    losses = [
        loss(model, np.where(np.arange(12) == column, np.nan, X[3000:]), y[3000:])
        for column in range(12)
    ]
    rest = np.delete(X, np.argmax(losses), 1)
    assert max(losses) < 1.05 * loss(
        TunedNaiveBayes().fit(rest[:3000], y[:3000]), rest[3000:], y[3000:]
    )
