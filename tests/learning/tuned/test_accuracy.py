"""The tuned model finds what there is to find, on generated tables of each kind."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_wine
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits
from tuned_tables import loss, noise, noisy_table

from tallybayes import TunedNaiveBayes, load
from tallybayes.learning.tuned import constants


@pytest.mark.parametrize("pairs", ["auto", 0])
def test_probabilities_are_near_the_true_ones(pairs):
    X, y, truth = noisy_table(8000)
    model = TunedNaiveBayes(pairs=pairs).fit(X[:6000], y[:6000])
    assert np.abs(model.predict_proba(X[6000:])[:, 1] - truth[6000:]).mean() < 0.04


@pytest.mark.parametrize("kind", ["numbers", "categories"])
def test_an_exclusive_or_among_noise_is_found(kind):
    rng = np.random.default_rng(0)
    signs = rng.normal(size=(2000, 22))
    X = pd.DataFrame(signs if kind == "numbers" else signs > 0).add_prefix("x")
    y = (signs[:, 7] > 0) ^ (signs[:, 15] > 0)
    model = TunedNaiveBayes().fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.95
    assert ("x7", "x15") in model.explain(X[:1]).parts
    assert TunedNaiveBayes(pairs=0).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) < 0.6


def test_a_rule_over_three_columns_is_found():
    X = np.random.default_rng(0).random((4000, 8))
    y = (X[:, 0] > 0.3) & (X[:, 1] < 0.6) ^ (X[:, 2] > 0.8)
    assert TunedNaiveBayes().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.97


@pytest.mark.parametrize("pairs", [1, 3])
def test_pairs_is_a_limit(pairs):
    X = np.random.default_rng(0).integers(2, size=(3000, 12))
    y = (X[:, ::2] ^ X[:, 1::2]).sum(1) > 3
    parts = TunedNaiveBayes(pairs=pairs).fit(X, y).explain(X[:1]).parts
    assert 0 < sum(len(part) > 1 for part in parts) <= pairs


def test_without_pairs_each_column_speaks_alone():
    X, y = load_wine(return_X_y=True)
    model = TunedNaiveBayes(pairs=0).fit(X, y)
    changed = X.copy()
    changed[:, 0] = X[::-1, 0]
    before, after = (model.explain(each).contributions for each in (X, changed))
    assert before.shape[1] == X.shape[1]
    assert np.array_equal(before[:, 1:], after[:, 1:])


@pytest.mark.parametrize("pairs", ["auto", 0])
def test_a_wide_table_is_scored_from_the_columns_that_count(pairs):
    X, y, _ = noisy_table(3000)
    X = pd.concat([noise("numbers", 3000, 300, np.random.default_rng(1)), X], axis=1)
    model = TunedNaiveBayes(pairs=pairs).fit(X[:2000], y[:2000])
    plain = TunedNaiveBayes(pairs=pairs).fit(X.iloc[:2000, 300:], y[:2000])
    assert loss(model, X[2000:], y[2000:]) < loss(plain, X[2000:], y[2000:]) + 0.02
    assert model.predict_joint_log_proba(X[:50]) == pytest.approx(model.explain(X[:50]).scores)


def test_wine_from_three_rows_in_ten():
    splits = StratifiedShuffleSplit(50, train_size=0.3, random_state=0)
    assert cross_val_score(TunedNaiveBayes(), *load_wine(return_X_y=True), cv=splits).mean() >= 0.97


def test_month_and_weekday_are_read_from_a_date():
    days = pd.Series(pd.date_range("2015-01-01", periods=3300))
    y = (days.dt.day_of_week >= 5) | (days.dt.month == 12)
    model = TunedNaiveBayes().fit(days[:2500].to_frame("day"), y[:2500])
    assert model.score(days[2500:].to_frame("day"), y[2500:]) == 1


def test_the_model_is_the_same_on_any_number_of_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "SAMPLE_ROWS", (5000, 5000))
    X = np.random.default_rng(0).normal(size=(70_000, 64))
    y = (X[:, 0] * X[:, 1] > 0).astype(int) + (X[:, 2:].sum(1) > 0)
    for threads in (1, 3):
        with threadpool_limits(threads):
            TunedNaiveBayes(n_jobs=threads).fit(X, y).save(tmp_path / f"{threads}.json")
    assert (tmp_path / "1.json").read_bytes() == (tmp_path / "3.json").read_bytes()


def test_a_sample_of_a_sorted_table_is_nearly_as_good_as_all_of_it(monkeypatch):
    X, y, _ = noisy_table(45_000)
    rows = np.flatnonzero((y == 0) | (np.arange(len(y)) % 20 == 0))
    train, test = rows[:15_000], rows[15_000:]
    train = train[np.argsort(y[train])]
    whole = TunedNaiveBayes().fit(X.iloc[train], y[train])
    monkeypatch.setattr(constants, "SAMPLE_ROWS", (3000, 3000))
    monkeypatch.setattr(constants, "MAX_SCORES", 3000)
    sampled = TunedNaiveBayes().fit(X.iloc[train], y[train])
    # A fifth of the rows costs from 0 to 3%, depending on the seed.
    assert loss(sampled, X.iloc[test], y[test]) < 1.04 * loss(whole, X.iloc[test], y[test])


@pytest.mark.parametrize("pairs", ["auto", 0])
def test_an_update_sharpens_the_tallies_and_learns_a_new_class(pairs):
    X, y, _ = noisy_table(6000)
    model = TunedNaiveBayes(pairs=pairs).fit(X[:300], y[:300])
    before = loss(model, X[4000:], y[4000:])
    assert loss(model.update(X[300:4000], y[300:4000]), X[4000:], y[4000:]) < before
    others = X[:1500].assign(a=X.a[:1500] + 6, plan="trial")
    assert model.update(others, [-1] * 1500).score(others, [-1] * 1500) > 0.95


@pytest.mark.parametrize("columns", [["a", "b"], ["plan", "city"]])
def test_a_new_class_can_join_a_model_of_one_kind_of_column(columns, tmp_path):
    X, y, _ = noisy_table(1000)
    others = X[:300].assign(a=X.a[:300] + 6, plan="trial")[columns]
    TunedNaiveBayes().fit(X[columns], y).update(others, [2] * 300).save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").score(others, [2] * 300) > 0.9


def many_numbers(rng, rows):
    """Each class is several clouds."""
    centres, cloud = np.random.default_rng(1).normal(size=(12, 6)), rng.integers(12, size=rows)
    return pd.DataFrame(centres[cloud] + 0.6 * rng.normal(size=(rows, 6))), cloud % 2


def threshold_rules(rng, rows):
    X, odds, rules = rng.normal(size=(rows, 10)), np.zeros(rows), np.random.default_rng(1)
    for _ in range(15):
        columns = rules.choice(10, 3, replace=False)
        odds += 3 * rules.normal() * (X[:, columns] > 0.5 * rules.normal(size=3)).all(1)
    return pd.DataFrame(X), rng.random(rows) < expit(odds)


def many_categories(rng, rows):
    """A pair matters: shops of one kind reverse what the product says."""
    shop_effects, product_effects = np.random.default_rng(1).normal(size=(2, 1000))
    shop, product = (1000 * rng.random((2, rows)) ** 3).astype(int)
    odds = 1.5 * shop_effects[shop] + product_effects[product] * (1 + 2 * (shop_effects[shop] > 0))
    X = pd.DataFrame({"shop": shop, "product": product}).astype(pd.CategoricalDtype(range(1000)))
    return X, rng.random(rows) < expit(odds)


def sparse_counts(rng, rows):
    X = rng.poisson(0.08, (rows, 150))
    return pd.DataFrame(X), rng.random(rows) < expit(X[:, :60] @ np.resize([1.0, -1.0], 60))


def real_repeats(rng, rows):
    X = rng.integers(3, size=(rows, 6))
    odds = 2 * ((X[:, 0] == X[:, 1]) * 2 - (X[:, 2] > X[:, 3]) * 2 + (X[:, 4] == 1) * (X[:, 5] - 1))
    return pd.DataFrame(X).astype("category"), rng.random(rows) < expit(odds)


@pytest.mark.parametrize("table", [many_numbers, threshold_rules, sparse_counts, real_repeats])
def test_as_accurate_as_gradient_boosting(table):
    rng = np.random.default_rng(0)
    (X, y), (new, truth) = table(rng, 5000), table(rng, 5000)
    with threadpool_limits(1):
        boosting = HistGradientBoostingClassifier(max_iter=60).fit(X.to_numpy(float), y)
    assert loss(TunedNaiveBayes().fit(X, y), new, truth) < 1.02 * loss(
        boosting, new.to_numpy(float), truth
    )


def test_columns_of_many_categories_gain_from_their_pair():
    rng = np.random.default_rng(0)
    (X, y), (new, truth) = many_categories(rng, 20_000), many_categories(rng, 10_000)
    encoded = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()).fit(X, y)
    assert loss(TunedNaiveBayes().fit(X, y), new, truth) < loss(encoded, new, truth)


def test_more_rows_keep_helping():
    rng = np.random.default_rng(0)
    (X, y), (new, truth) = threshold_rules(rng, 200_000), threshold_rules(rng, 20_000)
    few, many, most = (
        loss(TunedNaiveBayes().fit(X[:rows], y[:rows]), new, truth)
        for rows in (10_000, 100_000, 200_000)
    )
    assert most < many < (few + most) / 2
