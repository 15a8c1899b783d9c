"""Splits and figures, against scikit-learn, and the ways in which they could flatter."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold, cross_val_predict, cross_validate

from tallybayes import NaiveBayes, TallyError, TallyWarning, TunedNaiveBayes, evaluate
from tallybayes.data import inputs
from tallybayes.evaluation import metrics as tallies
from tallybayes.evaluation import table as tables
from tallybayes.evaluation.folds import cut_points, stratified_folds, stratified_holdout
from tallybayes.evaluation.splits import Plan, Splitting
from tallybayes.learning.runners import Runner

WINE = pd.read_csv(Path(__file__).parents[2] / "examples" / "wine.csv")
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


@pytest.fixture(params=["held", "streamed"])
def table_of(request, monkeypatch):
    """Makes a pandas frame into one that is held in memory, or is read in many parts."""
    if request.param == "streamed":
        monkeypatch.setattr(tables, "HELD_BYTES", 0)
        monkeypatch.setattr(inputs, "_LAZY_CELLS", 1)
        return lambda frame: pl.DataFrame(frame.to_dict("list")).lazy()
    return lambda frame: frame


def blocks_of(frame, **how):
    splitting = Splitting(**how)
    table = tables.frame_table((frame, "class"), None, splitting.aside, Runner())
    splits = pickle.loads(pickle.dumps(next(iter(Plan(table, splitting)))))
    return splits, np.concatenate([splits.blocks(part.read()) for part in table.source.parts])


def noise(rows, columns=8, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(60, size=(rows, columns)).astype(str)).add_prefix("c")
    return frame.assign(**{"class": rng.choice(["a", "b"], rows)})


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("seed", range(8))
def test_folds_are_those_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels, folds = rng.geometric(0.3, rng.integers(40, 300)), 2 + seed
    ours = stratified_folds(labels, folds, np.random.RandomState(seed))
    theirs = StratifiedKFold(folds, shuffle=True, random_state=seed).split(labels, labels)
    for fold, (_, test) in enumerate(theirs):
        assert np.flatnonzero(ours == fold).tolist() == test.tolist()


def test_holdout_keeps_class_shares_and_trains_on_every_class():
    labels = np.repeat([0, 1, 2], [700, 299, 1])
    training = labels[stratified_holdout(labels, 0.1, np.random.RandomState(0)) == 0]
    assert len(training) == 100
    assert np.bincount(training) == pytest.approx([70, 30, 1], abs=1)
    assert 2 in training


@pytest.mark.parametrize("weights", [[1, 1, 1, 1000], [1000, 1, 1, 1], [1, 1000, 1, 1]])
def test_no_block_is_empty_however_the_values_tie(weights):
    cuts = cut_points(np.arange(4), np.array(weights), np.full(4, 0.25))
    assert cuts.tolist() == [0, 1, 2]


@pytest.mark.parametrize("model", [NaiveBayes(), TunedNaiveBayes()], ids=repr)
def test_figures_equal_scikit_learns(model, customers):
    X, y = customers()
    result = evaluate(X, y, model)
    scores = cross_validate(model, X, y, cv=FOLDS, scoring=["accuracy", "neg_log_loss"])
    assert result.accuracies == pytest.approx(scores["test_accuracy"])
    assert result.spread == pytest.approx(scores["test_accuracy"].std(ddof=1))
    assert result.log_loss == pytest.approx(-scores["test_neg_log_loss"].mean())
    p = cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba")
    guesses = np.array(result.classes)[p.argmax(1)]
    assert result.auc == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr"))
    assert (result.confusion == metrics.confusion_matrix(y, guesses)).all()
    names = ("precision", "recall", "f1", "rows")
    ours = [[figures[name] for figures in result.per_class.values()] for name in names]
    np.testing.assert_allclose(ours, metrics.precision_recall_fscore_support(y, guesses))
    assert result.baseline_accuracy == pytest.approx(y.value_counts(normalize=True).max(), abs=0.01)


def test_weights_weigh_the_figures(customers):
    (X, y), (new, truth) = customers(), customers(seed=1)
    weights = np.random.default_rng(0).integers(0, 5, len(truth))
    result = evaluate(X, y, NaiveBayes(), test=(new, truth, weights))
    model = NaiveBayes().fit(X, y)
    p, weighted = model.predict_proba(new), {"sample_weight": weights}
    assert result.accuracy == pytest.approx(model.score(new, truth, **weighted))
    assert result.log_loss == pytest.approx(metrics.log_loss(truth, p, **weighted))
    auc = metrics.roc_auc_score(truth, p, multi_class="ovr", **weighted)
    assert result.auc == pytest.approx(auc)


def test_rounded_rankings_are_bounded_and_keep_the_auc(monkeypatch):
    monkeypatch.setattr(tallies, "EXACT_ENTRIES", 20_000)
    rng = np.random.default_rng(0)
    p = rng.beta(0.3, 0.3, 200_000)
    labels, scores = (rng.random(len(p)) < p).astype(int), tallies.Scores.empty(2)
    for rows in np.split(np.arange(len(p)), 40):
        outcome = labels[rows], np.ones(len(rows)), np.c_[1 - p[rows], p[rows]], labels[rows]
        scores.count(0, tallies.totals(*outcome, np.ones(2), np.ones(2)), *outcome)
    ranking = scores.rankings()[1]
    assert len(ranking.own) < 10_000
    assert ranking.auc() == pytest.approx(metrics.roc_auc_score(labels, p), abs=1e-5)
    claimed, held, _ = ranking.calibration()
    assert held == pytest.approx(claimed, abs=0.02)


def test_curves_equal_scikit_learns():
    rng = np.random.default_rng(0)
    p = rng.random(300).round(1)
    truth = rng.random(300) < p
    ranking = tallies.Ranking.of(p, 1.0 * truth, 1.0 * ~truth)
    false, true, _ = metrics.roc_curve(truth, p, drop_intermediate=False)
    np.testing.assert_allclose(ranking.roc(), [false, true])
    precision, recall, _ = metrics.precision_recall_curve(truth, p)
    ours = np.array(ranking.precision_recall())[:, 1:]
    np.testing.assert_allclose(ours, [recall[-2::-1], precision[-2::-1]])


def test_costs_change_decisions_and_not_probabilities(customers):
    X, y = customers()
    plain, costly = (evaluate(X, y, NaiveBayes(), costs=it) for it in (None, {"leave": 20}))
    assert costly.per_class["leave"]["recall"] > plain.per_class["leave"]["recall"]
    assert (costly.log_loss, costly.auc) == (plain.log_loss, plain.auc)
    misses = costly.confusion.sum(1) - costly.confusion.diagonal()
    assert costly.cost == pytest.approx(misses @ [20, 1, 1] / len(y))


@pytest.mark.parametrize("how", [{}, {"train_fraction": 0.7}])
def test_copies_do_not_flatter(table_of, how):
    frame = pd.concat([noise(600)] * 5).sample(frac=1, random_state=0)
    frame.insert(0, "id", range(len(frame)))
    with pytest.warns(TallyWarning, match="copies of a row stay together"):
        assert evaluate(table_of(frame), "class", NaiveBayes(), **how).accuracy < 0.58
    X, y = frame.drop(columns=["id", "class"]), frame["class"]
    assert cross_validate(NaiveBayes(), X, y, cv=FOLDS)["test_score"].mean() > 0.75


def test_copied_texts_stay_together():
    texts = noise(200).drop(columns="class").agg(" w".join, axis=1)
    frame = pd.DataFrame({"text": texts, "class": noise(200)["class"]})
    _, blocks = blocks_of(pd.concat([frame, frame.head(50)]))
    assert blocks[200:].tolist() == blocks[:50].tolist()


def test_repeats_among_few_categories_are_real_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(["x", "y"], (500, 4)), columns=["a", "b", "c", "class"])
    _, blocks = blocks_of(frame)
    assert np.flatnonzero(blocks == 0).tolist() == list(next(FOLDS.split(frame, frame["class"]))[1])


def test_copies_in_a_test_table_are_pointed_out():
    frame = noise(200)
    with pytest.warns(TallyWarning, match=r"copies of training rows \(50 of 100\)"):
        evaluate(frame[:150], "class", NaiveBayes(), test=(frame[100:], "class"))


@pytest.mark.parametrize("model", [NaiveBayes(), TunedNaiveBayes()], ids=repr)
@pytest.mark.parametrize("how", [{}, {"train_fraction": 0.1}])
def test_a_row_number_in_a_sorted_table_does_not_flatter(table_of, model, how):
    frame = noise(1500, 2).sort_values("class").assign(number=range(1500))
    assert evaluate(table_of(frame), "class", model, **how).accuracy < 0.56


@pytest.mark.parametrize("how", [{"folds": 5}, {"train_fraction": 0.5}])
def test_a_group_stays_on_one_side(table_of, how):
    frame = noise(3000).assign(site=np.random.default_rng(1).choice(list("pqrstu"), 3000))
    splits, blocks = blocks_of(table_of(frame), group="site", **how)
    assert (frame.assign(block=blocks).groupby("site")["block"].nunique() == 1).all()
    assert set(blocks) == set(range(len(splits.shares)))


def test_time_trains_on_the_past_and_ties_stay_together(table_of):
    days = np.random.default_rng(1).integers(40, size=3000).astype(float)
    days[:7] = np.nan
    splits, blocks = blocks_of(table_of(noise(3000).assign(day=days)), time="day")
    assert len(splits.tested) == 5
    assert np.flatnonzero(blocks < 0).tolist() == list(range(7))
    for block in splits.tested:
        assert days[splits.trains(block, blocks)].max() < days[blocks == block].min()
        assert (blocks == block).sum() == pytest.approx(500, abs=100)


def test_time_is_a_feature_only_if_it_has_a_kind():
    frame = noise(400, 1).assign(day=np.arange(400) // 2)
    frame["class"] = np.where(frame["day"] < 50, "old", "new")
    how = {"time": "day", "train_fraction": 0.7}
    for kinds in (None, "categorical"):
        assert evaluate(frame, "class", NaiveBayes(kinds=kinds), **how).accuracy < 0.9
    assert evaluate(frame, "class", NaiveBayes(kinds={"day": "gaussian"}), **how).accuracy == 1


def test_streamed_folds_test_each_row_once_and_score_alike(table_of):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(3, size=6000))
    frame = pd.DataFrame({"x": rng.normal(2 * y), "class": y})
    for model in (NaiveBayes(), TunedNaiveBayes()):
        result = evaluate(table_of(frame), "class", model)
        assert result.confusion.sum(1).tolist() == np.bincount(y).tolist()
        # Two boundaries, each one standard deviation from two means.
        assert result.accuracy == pytest.approx(1 - 4 / 3 * 0.1587, abs=0.02)


@pytest.mark.parametrize("model", [NaiveBayes(), TunedNaiveBayes()], ids=repr)
def test_a_class_of_one_row_and_rows_with_no_label(model):
    frame = WINE.astype({"class": object})
    frame.loc[0, "class"], frame.loc[1:3, "class"] = 9, None
    result = evaluate(frame, "class", model)
    assert result.classes == [1, 2, 3, 9]
    assert result.confusion.sum() == 175
    assert result.per_class[9]["recall"] == 0
    assert np.isfinite([result.log_loss, result.auc]).all()
    assert "Left out 3 rows with no label." in result.notes
    assert '"9"' in result.findings[0]


def test_tiny_tables_get_fewer_folds_or_an_error():
    assert len(evaluate([[1.0], [2.0], [8.0]], list("aab")).accuracies) == 3
    assert np.isnan(evaluate([[1.0], [2.0], [8.0]], list("aaa")).auc)
    with pytest.raises(TallyError, match="cannot be split"):
        evaluate([[1.0]], ["a"])


def test_arrays_sparse_counts_and_texts():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    counts = rng.poisson(np.where(np.arange(30) % 2 == y[:, None], 1.5, 0.3))
    texts = [" ".join(np.repeat([f"w{at}" for at in range(30)], row)) for row in counts]
    for X in (counts, sparse.csr_array(counts), texts):
        theirs = cross_validate(NaiveBayes(), X, y, cv=FOLDS, scoring="neg_log_loss")["test_score"]
        assert evaluate(X, y, NaiveBayes()).log_loss == pytest.approx(-theirs.mean())
