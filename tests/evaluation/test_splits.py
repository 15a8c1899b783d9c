"""Splits, against scikit-learn, and the ways in which they could flatter."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold, cross_validate

from tallybayes import NaiveBayes, TallyError, TallyWarning, TunedNaiveBayes, evaluate
from tallybayes.data import lazy
from tallybayes.data.inputs import frame_source
from tallybayes.evaluation import cross_validation, dataset
from tallybayes.evaluation.dataset import Dataset
from tallybayes.evaluation.splits import (
    SplitPlan,
    Splitting,
    cut_points,
    stratified_folds,
    stratified_holdout,
)
from tallybayes.learning.runners import Runner

WINE = pd.read_csv(Path(__file__).parents[2] / "examples" / "wine.csv")
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


@pytest.fixture(params=["held", "streamed"])
def table_of(request, monkeypatch):
    """Makes a pandas frame into one that is held in memory, or is read in many parts."""
    if request.param == "streamed":
        monkeypatch.setattr(dataset, "HELD_BYTES", 0)
        monkeypatch.setattr(lazy, "_BATCH_CELLS", 1)
        return lambda frame: pl.DataFrame(frame.to_dict("list")).lazy()
    return lambda frame: frame


def folds_of(frame, **how):
    splitting = Splitting(**how)
    source = frame_source(frame, "class", groups=splitting.group)
    table = Dataset.of(source, Runner(), splitting.time, splitting.related)
    (partition,) = SplitPlan(table, splitting)
    folds = [partition.folds(part.read()) for part in table.source.parts]
    return partition, np.concatenate(folds)


def noise(rows, columns=8, seed=0):
    rng = np.random.default_rng(seed)
    frame = "v" + pd.DataFrame(rng.integers(60, size=(rows, columns)).astype(str)).add_prefix("c")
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
def test_no_fold_is_empty_however_the_values_tie(weights):
    cuts = cut_points(np.arange(4), np.array(weights), np.full(4, 0.25))
    assert cuts.tolist() == [0, 1, 2]


@pytest.mark.parametrize("how", [{}, {"train_fraction": 0.7}])
def test_copies_do_not_flatter(table_of, how):
    frame = pd.concat([noise(600)] * 5).sample(frac=1, random_state=0)
    frame.insert(0, "id", range(len(frame)))
    with pytest.warns(TallyWarning, match="held out together"):
        assert evaluate(table_of(frame), "class", NaiveBayes(), **how).accuracy < 0.58
    X, y = frame.drop(columns=["id", "class"]), frame["class"]
    assert cross_validate(NaiveBayes(), X, y, cv=FOLDS)["test_score"].mean() > 0.75


def test_copied_texts_stay_together():
    texts = noise(200).drop(columns="class").agg(" w".join, axis=1)
    frame = pd.DataFrame({"text": texts, "class": noise(200)["class"]})
    _, folds = folds_of(pd.concat([frame, frame.head(50)]))
    assert folds[200:].tolist() == folds[:50].tolist()


def test_repeats_among_few_categories_are_real_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(["x", "y"], (500, 4)), columns=["a", "b", "c", "class"])
    _, folds = folds_of(frame)
    assert np.flatnonzero(folds == 0).tolist() == list(next(FOLDS.split(frame, frame["class"]))[1])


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
    partition, folds = folds_of(table_of(frame), group="site", **how)
    assert (frame.assign(fold=folds).groupby("site")["fold"].nunique() == 1).all()
    assert set(folds) == set(range(len(partition.shares)))


def test_time_trains_on_the_past_and_ties_stay_together(table_of):
    days = np.random.default_rng(1).integers(40, size=3000).astype(float)
    days[:7] = np.nan
    partition, folds = folds_of(table_of(noise(3000).assign(day=days)), time="day")
    assert len(partition.tested) == 5
    assert np.flatnonzero(folds < 0).tolist() == list(range(7))
    for fold in partition.tested:
        assert days[partition.trains(fold, folds)].max() < days[folds == fold].min()
        assert (folds == fold).sum() == pytest.approx(500, abs=100)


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
    assert next(result.findings).fields["labels"] == [9]


def test_tiny_tables_get_fewer_folds_or_an_error():
    assert len(evaluate([[1.0], [2.0], [8.0]], list("aab")).accuracies) == 3
    assert np.isnan(evaluate([[1.0], [2.0], [8.0]], list("aaa")).auc)
    with pytest.raises(TallyError, match="cannot be split"):
        evaluate([[1.0]], ["a"])


def test_arrays_sparse_counts_and_texts():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    counts = rng.poisson(np.where(np.arange(30) % 2 == y[:, None], 1.5, 0.3))
    texts = [" ".join(np.repeat([f"w{word}" for word in range(30)], row)) for row in counts]
    for X in (counts, sparse.csr_array(counts), texts):
        theirs = cross_validate(NaiveBayes(), X, y, cv=FOLDS, scoring="neg_log_loss")["test_score"]
        assert evaluate(X, y, NaiveBayes()).log_loss == pytest.approx(-theirs.mean())


@pytest.mark.parametrize("how", [{"folds": 7}, {"folds": 3, "time": "day"}], ids=str)
def test_merged_folds_give_the_models_that_fit_gives(customers, how):
    X, y = customers()
    # Whether Chinese comes already cut into words is judged on the whole table.
    X["review"] = X["review"].str.replace("好", "fine").str.replace("难吃", "awful")
    table = X.join(y).assign(**({"day": np.arange(len(y))} if "time" in how else {}))
    partition, folds = folds_of(table, **how)
    losses = []
    for fold in partition.tested:
        trains, tested = partition.trains(fold, folds), folds == fold
        probabilities = NaiveBayes().fit(X[trains], y[trains]).predict_proba(X[tested])
        losses.append(metrics.log_loss(y[tested], probabilities))
    result = evaluate(table, "class", NaiveBayes(), **how)
    assert [split.log_loss for split in result.splits] == pytest.approx(losses)


def test_errors_name_parameters_and_not_flags():
    with pytest.raises(TallyError, match=r"^folds cannot be 1"):
        evaluate(WINE, "class", folds=1)
    with pytest.raises(TallyError, match=r"^folds and train_fraction do not go together"):
        evaluate(WINE, "class", folds=3, train_fraction=0.5)


def test_a_fitted_model_is_told_that_it_is_trained_anew():
    with pytest.warns(TallyWarning, match=r"new models are trained.*model\.check"):
        evaluate(WINE, "class", NaiveBayes().fit(WINE, "class"))


def test_groups_may_be_values_and_reach_the_learner(monkeypatch):
    frame, sites = noise(300), np.arange(300) // 10
    groups_learned = []

    def learn(source, *rest):
        groups_learned.append(np.concatenate([part.read().groups for part in source.parts]))
        return real_learn(source, *rest)

    real_learn = cross_validation.learn
    monkeypatch.setattr(cross_validation, "learn", learn)
    by_values = evaluate(frame, "class", groups=sites, folds=3)
    # The later three models measure the sites that come back.
    assert [len(set(groups)) for groups in groups_learned] == [20, 20, 20, 30, 30, 30]
    by_name = evaluate(frame.assign(site=sites), "class", group="site", folds=3)
    assert by_name.log_loss == by_values.log_loss


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_the_model_measured_is_the_model_that_fit_gives(customers, learner):
    (X, y), (new, truth) = customers(), customers(seed=1)
    rng = np.random.default_rng(0)
    for table in (X, new):
        table["ticket_id"] = np.sort(rng.choice(3000, 300, replace=False))
        table["price"] = rng.permutation(300)
    model, result = learner().fit(X, y), evaluate(X, y, learner(), test=(new, truth))
    assert list(model.left_out_) == ["ticket_id"]
    assert result.log_loss == pytest.approx(metrics.log_loss(truth, model.predict_proba(new)))
    assert set(model.notes_) <= set(result.notes)


def test_the_notes_of_training_are_given():
    X, y = [[1], [2], [3], [3]] * 10, list("aabb") * 10
    notes = NaiveBayes().fit(X, y).notes_
    assert len(notes) == 2
    assert evaluate(X, y, NaiveBayes()).notes == notes
