"""Noise, copies and weights do not make the tuned model sure of what it does not know."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from tuned_tables import loss, noise, noisy_table

from tallybayes import TallyWarning, TunedNaiveBayes
from tallybayes.learning.tuned import constants


@pytest.mark.parametrize(
    ("kind", "rows", "columns", "classes", "shuffles"),
    [
        ("numbers", 20, 200, 2, 80),
        ("numbers", 40, 10, 2, 20),
        ("numbers", 60, 300, 2, 10),
        ("numbers", 100, 50, 3, 10),
        ("categories", 60, 60, 2, 10),
        ("id", 500, 5, 2, 5),
        ("rare", 30_000, 2, 2, 3),
    ],
)
def test_shuffled_labels_give_the_prior(kind, rows, columns, classes, shuffles):
    rng = np.random.default_rng(0)
    X, losses = noise(kind, rows + 500, columns, rng), []
    for _ in range(shuffles):
        y, new = (rng.permutation(np.arange(size) % classes) for size in (rows, 500))
        model = TunedNaiveBayes(kinds={"id": "categorical"} if kind == "id" else None)
        losses.append(loss(model.fit(X[:rows], y), X[rows:], new))
    assert np.mean(losses) < 1.02 * np.log(classes)


def test_a_row_number_that_was_copied_with_its_row_is_left_out():
    X, y, *_ = noisy_table(300)
    rng, order = np.random.default_rng(0), np.argsort(y, kind="stable")
    drawn = np.append(np.arange(300), rng.integers(100, size=400))
    copied = X.iloc[order].assign(n=range(300)).iloc[drawn]
    assert list(TunedNaiveBayes().fit(copied, y[order][drawn]).left_out_) == ["n"]
    # The same integers are a measurement where they repeat in different rows.
    measured = copied.assign(n=rng.permutation(drawn))
    assert not TunedNaiveBayes().fit(measured, y[order][drawn]).left_out_


def test_a_row_number_in_a_sorted_table_is_left_out():
    X, y, _ = noisy_table(600)
    order = np.argsort(y)
    with pytest.warns(TallyWarning, match='"row"'):
        model = TunedNaiveBayes().fit(X.iloc[order].assign(row=range(600)), y[order])
    first, last = (model.predict_proba(X.assign(row=row)) for row in (0, 599))
    assert np.array_equal(first, last)


@pytest.mark.parametrize(("name", "jitter"), [("a", 0), ("plan", 0), ("a", 0.01)])
def test_ten_copies_of_a_column_hardly_move_the_probabilities(name, jitter):
    X, y, _ = noisy_table(2000)
    wider, rng = X.copy(), np.random.default_rng(1)
    for copy in range(10):
        wider[f"copy {copy}"] = X[name] + rng.normal(0, jitter, len(X)) if jitter else X[name]
    plain, copied = (
        TunedNaiveBayes().fit(each[:1500], y[:1500]).predict_proba(each[1500:])
        for each in (X, wider)
    )
    assert np.abs(plain - copied).mean() < (0.04 if jitter else 0.02)


@pytest.mark.parametrize("columns", [list("abcde"), ["a", "plan", "city"], ["plan", "city"]])
def test_five_copies_of_every_row_or_a_weight_of_five_change_nothing(columns):
    # Copies deal the folds anew, which moves one small table's loss by a few percent either way.
    ratios = []
    for seed in range(8):
        X, y, _ = noisy_table(6000, seed)
        X, new, y, new_y = X[columns][:500], X[columns][500:], y[:500], y[500:]
        once = TunedNaiveBayes().fit(X, y)
        rows = np.tile(np.arange(500), 5)
        copied = TunedNaiveBayes().fit(X.iloc[rows], y[rows])
        ratios.append(loss(copied, new, new_y) / loss(once, new, new_y))
        weighted = TunedNaiveBayes().fit(X, y, sample_weight=np.full(500, 5))
        assert np.abs(weighted.predict_proba(new) - once.predict_proba(new)).max() < 0.03
    assert np.mean(ratios) == pytest.approx(1, abs=0.02)


def test_copies_outside_the_sample_do_not_vouch_for_a_row(monkeypatch):
    monkeypatch.setattr(constants, "SAMPLE_ROWS", (4000, 4000))
    X, y, _ = noisy_table(5000)
    X["shop"] = pd.Categorical(np.random.default_rng(1).integers(2000, size=len(X)))
    rows = np.tile(np.arange(3000), 5)
    once, copied = (TunedNaiveBayes().fit(X.iloc[each], y[each]) for each in (rows[:3000], rows))
    assert loss(copied, X[3000:], y[3000:]) < loss(once, X[3000:], y[3000:]) + 0.02


@pytest.mark.parametrize("kind", ["number", "text"])
def test_uneven_copies_of_a_single_column_do_not_vouch_for_each_other(kind):
    rng = np.random.default_rng(0)
    words = [" ".join(f"w{each}" for each in row) for row in rng.integers(3000, size=(1000, 12))]
    X = pd.DataFrame({"x": rng.normal(size=1000) if kind == "number" else words})
    y, rows = np.arange(1000) % 2, np.repeat(np.arange(500), rng.integers(1, 20, 500))
    assert loss(TunedNaiveBayes().fit(X.iloc[rows], y[rows]), X[500:], y[500:]) < 1.02 * np.log(2)


def test_an_oversampled_class_moves_only_the_prior():
    X, y, _ = noisy_table(2000)
    rows = np.r_[0:1000, np.repeat(np.flatnonzero(y[:1000]), 3)]
    once, copied = (TunedNaiveBayes().fit(X.iloc[each], y[each]) for each in (rows[:1000], rows))
    shift = np.diff(copied.predict_log_proba(X[1000:]) - once.predict_log_proba(X[1000:]))
    assert shift.mean() == pytest.approx(np.log(4), abs=0.1)
    rebalanced = copied.predict_proba(X[1000:]) / [1, 4]
    rebalanced /= rebalanced.sum(1, keepdims=True)
    assert log_loss(y[1000:], rebalanced) < 1.02 * loss(once, X[1000:], y[1000:])


def test_weights_count_rows_in_a_table_of_counts():
    X = pd.DataFrame({"deck": list("aabbaabb"), "adult": [True] * 4 + [False] * 4})
    y, counts = np.tile([0, 1], 4), np.array([901, 100, 500, 500, 200, 800, 700, 300])
    weighted = TunedNaiveBayes().fit(X, y, sample_weight=counts)
    rows = np.repeat(np.arange(8), counts)
    written_out = TunedNaiveBayes().fit(X.iloc[rows], y[rows])
    assert weighted.predict_proba(X[::2])[:, 1] == pytest.approx([0.1, 0.5, 0.8, 0.3], abs=0.025)
    assert weighted.predict_proba(X) == pytest.approx(written_out.predict_proba(X), abs=0.025)


def test_a_class_with_one_row_stays_rare():
    X, y, _ = noisy_table(1000)
    model = TunedNaiveBayes().fit(X[:500], np.r_[2, y[1:500]])
    rare = model.predict_proba(X[500:])[:, 2]
    assert 0.0005 < rare.mean() < 0.01
    assert rare.max() < 0.3


@pytest.mark.parametrize(("rows", "gap"), [(1000, 0), (20_000, 0), (20_000, 3)])
def test_one_positive_in_a_thousand(rows, gap):
    y = np.arange(rows + 20_000) % 1000 == 0
    X = np.random.default_rng(0).normal(size=(len(y), 5))
    X[y, 0] += gap
    found = TunedNaiveBayes().fit(X[:rows], y[:rows]).predict_proba(X[rows:])[:, 1]
    assert 0.0005 < found.mean() < 0.0025
    assert found[y[rows:]].mean() > 0.1 if gap else found.max() < 0.02


@pytest.mark.parametrize("leak", [lambda y, X: y + X.c / 100, lambda y, X: np.array(["n", "y"])[y]])
def test_a_column_that_gives_the_answer_away_is_named(leak):
    X, y, _ = noisy_table(400)
    with pytest.warns(TallyWarning, match='"outcome" alone .* leak'):
        TunedNaiveBayes().fit(X.assign(outcome=leak(y, X)), y)
    with warnings.catch_warnings():
        warnings.simplefilter("error", TallyWarning)
        TunedNaiveBayes().fit(X, y)


def weak_signal(rows, bias=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("x")
    return X, (rng.random(rows) < expit(bias + X.iloc[:, :4].sum(axis=1) / 2)).to_numpy().astype(
        int
    )


def as_categories(X):
    return X.iloc[:, :6].apply(lambda x: pd.cut(x, [-9, -0.7, 0, 0.7, 9], labels=list("abcd")))


@pytest.mark.parametrize("form", [pd.DataFrame, as_categories])
@pytest.mark.parametrize("spoiling", ["snapshots", "bootstrap", "loads", "survey weights"])
def test_rows_that_belong_together_cost_little(form, spoiling):
    (X, y), (new, truth), rng = (
        weak_signal(1000),
        weak_signal(10_000, seed=1),
        np.random.default_rng(2),
    )
    rows, weights = np.arange(1000), None
    if spoiling == "survey weights":
        weights = rng.integers(500, 3000, 1000)
    else:
        rows = rng.integers(1000, size=5000) if spoiling == "bootstrap" else rows.repeat(6)
    spoilt = X.iloc[rows].reset_index(drop=True)
    if spoiling == "snapshots":
        spoilt["x7"] = rng.normal(size=len(rows))
    clean = loss(TunedNaiveBayes().fit(form(X), y), form(new), truth)
    assert (
        loss(TunedNaiveBayes().fit(form(spoilt), y[rows], weights), form(new), truth) < 1.05 * clean
    )


def test_named_subjects_are_held_out_together():
    rng = np.random.default_rng(0)
    subjects = np.arange(150).repeat(20)
    X, y = rng.normal(size=(150, 6))[subjects] + 0.4 * rng.normal(size=(3000, 6)), subjects % 2
    model = TunedNaiveBayes().fit(X, y, groups=subjects)
    assert loss(model, rng.normal(size=(2000, 6)), np.arange(2000) % 2) < 1.05 * np.log(2)


@pytest.mark.parametrize("form", [pd.DataFrame, as_categories])
def test_results_are_continuous_in_the_weights(form):
    X, y = weak_signal(2000, bias=-2.5)
    whole, near = (
        TunedNaiveBayes().fit(form(X), y, np.where(y, weight, 1)).predict_proba(form(X))
        for weight in (8, 8.001)
    )
    assert whole == pytest.approx(near, abs=1e-3)


def test_a_class_weight_moves_the_prior_and_nothing_else():
    X, y, _ = noisy_table(1500)
    plain, weighted = (TunedNaiveBayes().fit(X, y, np.where(y, weight, 1)) for weight in (1, 8))
    shift = np.diff(weighted.predict_log_proba(X) - plain.predict_log_proba(X))
    assert shift == pytest.approx(np.log(8), abs=1e-3)


@pytest.mark.parametrize("weights", [[100, 120, 90, 110], [100] * 4, [90, 210, 210, 90]])
def test_an_exclusive_or_in_four_weighted_rows(weights):
    X = pd.DataFrame({"a": list("nnyy"), "b": list("nyny")})
    model = TunedNaiveBayes().fit(X, [0, 1, 1, 0], sample_weight=weights)
    assert model.predict_proba(X)[:, 1] == pytest.approx([0, 1, 1, 0], abs=0.05)


@pytest.mark.parametrize("kind", ["number", "category"])
@pytest.mark.parametrize("seed", range(3))
def test_a_value_with_no_positive_in_fifty_rows_is_weak_evidence(kind, seed):
    (X, y), rng = weak_signal(10_000, bias=-3.3, seed=seed), np.random.default_rng(seed)
    X["owed"] = 0.0
    X.loc[rng.choice(np.flatnonzero(y == 0), 50, replace=False), "owed"] = rng.lognormal(6, 1, 50)
    riskiest = X.iloc[[X.iloc[:, :4].sum(axis=1).argmax()] * 2].assign(owed=[0, 400])
    if kind == "category":
        X, riskiest = (table.assign(owed=table.owed > 0) for table in (X, riskiest))
    without, with_debt = np.diff(TunedNaiveBayes().fit(X, y).predict_log_proba(riskiest))[:, 0]
    assert without - with_debt < np.log(4)


def test_round_values_that_say_nothing_special_make_no_cliffs():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(6.5, 0.5, 4000)
    amounts = np.where(rng.random(4000) < 0.7, (amounts / 50).round() * 50, amounts.round())
    y = rng.random(4000) < expit((amounts - 1200) / 600)
    model = TunedNaiveBayes().fit(amounts[:, None], y)
    assert (
        np.abs(np.diff(model.predict_proba(np.arange(400.0, 900, 5)[:, None])[:, 1])).max() < 0.04
    )
