"""What a model remembers of its training rows, and what it must not."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tallybayes import NaiveBayes, TunedNaiveBayes, load
from tallybayes.model.histograms import prediction_histograms, training_histograms


def table(rows, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    X = pd.DataFrame(
        {
            "skewed": np.exp(rng.normal(y + shift, 1.5)),
            "mostly_zero": rng.exponential(size=rows) * (rng.random(rows) < 0.3),
            "whole": rng.poisson(3 + y),
            "gappy": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "town": rng.zipf(1.5, rows).clip(max=200).astype(str),
        }
    )
    return X.assign(town="town " + X.town), y


def largest_gap(estimator, X):
    """Between the shares that the model remembers and those of these rows."""
    model = estimator.model_
    histograms = training_histograms(model)
    assert list(histograms) == list(X)
    batch, gaps = model.schema.read(X), []
    for histogram in histograms.values():
        shares = np.bincount(histogram.cells(batch), minlength=histogram.axis.size) / len(X)
        gaps.append(np.abs(shares - histogram.shares).max())
    return max(gaps)


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.json")
    return load(tmp_path / "model.json")


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_a_small_table_is_remembered_exactly(learner, tmp_path):
    X, y = table(1000)
    model = reloaded(learner().fit(X, y), tmp_path)
    assert largest_gap(model, X) < 1e-9
    means = [histogram.mean for histogram in prediction_histograms(model.model_)]
    assert means == pytest.approx(model.predict_proba(X).mean(0))


def test_a_large_sorted_table_is_sampled_from_end_to_end():
    X, y = table(150_000)
    order = np.argsort(X.skewed.to_numpy())
    model = NaiveBayes().fit(X.iloc[order], y[order])
    assert model.model_.training.sample.rows().batch.rows < 5000
    assert largest_gap(model, X) < 0.02


def test_the_summary_survives_saving_updating_and_merging(tmp_path):
    pieces = [table(rows, seed, seed) for seed, rows in enumerate([3000, 1000, 2000])]
    first, third = (reloaded(NaiveBayes().fit(*pieces[index]), tmp_path) for index in (0, 2))
    model = reloaded(first.update(*pieces[1]), tmp_path).merge(third)
    assert largest_gap(model, pd.concat([X for X, _ in pieces])) < 0.015


def test_many_small_batches_keep_a_bounded_and_even_sample():
    X, y = table(20_000)
    X, model = X[["skewed", "whole"]].sort_values("skewed"), NaiveBayes()
    for start in range(0, len(X), 200):
        model.partial_fit(X[start : start + 200], y[start : start + 200])
    samples = model.model_.training.sample.pieces
    assert len(samples) <= 32
    assert sum(sample.batch.rows for sample in samples) <= 8192
    assert largest_gap(model, X) < 0.02


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_no_row_leaves_the_process(learner, tmp_path):
    X, y = table(200)
    X["customer_id"] = [f"secret-{number}" for number in range(200)]
    model = learner().fit(X, y)
    assert model.model_.training.sample
    model.save(tmp_path / "model.json")
    for data in (pickle.dumps(model), (tmp_path / "model.json").read_bytes()):
        assert b"secret" not in data
    copy = pickle.loads(pickle.dumps(model))
    assert not copy.model_.training.sample
    assert (copy.feature_importances_ == model.feature_importances_).all()


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_the_users_table_is_neither_kept_nor_watched(learner):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    X = rng.normal(y[:, None] * [1, 0.2])
    wanted = learner().fit(X.copy(), y).feature_importances_
    model, alive = learner().fit(X, y), weakref.ref(X)
    X[:, 0] = 0
    del X
    gc.collect()
    assert alive() is None
    assert (model.feature_importances_ == wanted).all()


def test_updates_may_come_in_any_container():
    X, y = table(300)
    forms = [X, pl.from_pandas(X), X.to_dict("list"), X.to_dict("series"), X.to_dict("records")]
    forms += [X[X.columns[::-1]], X.astype({"whole": str, "town": "category"})]
    model = NaiveBayes().fit(X, y)
    for rows in forms * 2:
        model.update(rows, y)
    assert largest_gap(model, X) < 1e-9
