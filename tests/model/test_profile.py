"""What a model remembers of its training rows, and what it must not."""

import gc
import json
import pickle
import warnings
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax

from tallybayes import NaiveBayes, TallyWarning, TunedNaiveBayes, load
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


def test_the_profile_survives_saving_updating_and_merging(tmp_path):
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


def test_a_sketch_has_the_quantiles_and_class_counts_of_its_numbers():
    X, y = table(2000)
    sketch = NaiveBayes().fit(X, y).model_.profile.sketches["skewed"]
    bins = X.skewed.groupby(pd.qcut(X.skewed, 20, labels=False))
    assert (sketch.lows, sketch.highs) == (bins.min().tolist(), bins.max().tolist())
    assert sketch.means == pytest.approx(bins.mean().tolist())
    assert sketch.counts[:-1].tolist() == pd.crosstab(bins.ngroup(), y).to_numpy().tolist()


def test_one_row_at_a_time_is_sampled_evenly():
    X, y = table(900)
    wide = pd.concat([X.whole.add(0.5).rename(f"c{index}") for index in range(500)], axis=1)
    wide["c0"] = np.sort(X.skewed)
    model = NaiveBayes().fit(wide[:300], y[:300])
    for row in range(300, 900, 2):
        model.update(wide[row : row + 2].to_numpy(), y[row : row + 2])
    assert 400 < model.model_.profile.sample_size < 700
    assert model.model_.profile.sketches["c0"].means[10] == pytest.approx(X.skewed.median(), 0.3)


def all_that_is_told(model, X, tmp_path):
    model.save(tmp_path / "model.json")
    told = [(tmp_path / "model.json").read_text("utf-8")]
    for columns in ([], *([name] for name in X)):
        told += [repr(model.describe(*columns)), str(model.describe(*columns).as_dict())]
    return "".join(told)


def test_addresses_with_no_weight_are_nowhere(tmp_path):
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=1500)
    X = pd.DataFrame({"plan": np.where(rng.random(1500) < 0.3 + 0.4 * y, "basic", "pro")})
    X["email"] = [f"person{number}@example.org" for number in rng.integers(300, size=1500)]
    model = TunedNaiveBayes().fit(X, y)
    assert model.feature_importances_.tolist() == [1, 0]
    assert "@example" not in all_that_is_told(model, X, tmp_path) + repr(model.explain(X[:3]))


def test_numbers_with_no_weight_are_profiled_without_their_values(tmp_path):
    phones = np.random.default_rng(0).integers(13_000_000_000, 19_000_000_000, 300)
    # Both classes have the same numbers.
    X, y = pd.DataFrame({"phone": np.tile(phones, 4)}), np.arange(1200) // 300 % 2
    model = NaiveBayes(kinds="gaussian").fit(X, y)
    told = all_that_is_told(model, X, tmp_path).replace(",", "")
    assert not [phone for phone in phones if str(phone) in told]
    # Their drift can still be told.
    histogram = training_histograms(model.model_)["phone"]
    counts = np.bincount(
        histogram.cells(model.model_.schema.read(X)), minlength=histogram.axis.size
    )
    assert histogram.counts.sum(1) == pytest.approx(counts)
    assert histogram.axis.low <= X.phone.min() < X.phone.max() <= histogram.axis.high


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_a_single_far_row_gets_the_note_of_a_batch(learner, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 1000), "pay": rng.lognormal(8, 1, 1000)})
    fitted = learner().fit(X[:500], X.age[:500] + 10 * rng.normal(size=500) > 50)
    for model in (fitted, reloaded(fitted, tmp_path)):
        for rows in (1, 3, 15):
            with pytest.warns(TallyWarning, match='"age".*outside the range seen in training'):
                model.predict(X[:rows].assign(age=[400] + [40] * (rows - 1)))
        with warnings.catch_warnings(action="error"):
            model.predict({"age": 95, "pay": None})
            model.predict(X[500:])


def test_more_rows_drop_the_held_out_figures(tmp_path):
    X, y = table(300)
    model = NaiveBayes().fit(X, y)
    model.save(tmp_path / "model.json")
    file = json.loads((tmp_path / "model.json").read_text("utf-8"))
    figures = {"accuracy": 0.75, "log_loss": 0.5, "auc": 0.8, "auc_error": 0.01}
    file["model"]["training"]["held_out"] = figures | {"miscalibration": 0.0}
    (tmp_path / "model.json").write_text(json.dumps(file))
    assert "accuracy 75.0%" in repr(load(tmp_path / "model.json").describe())
    assert load(tmp_path / "model.json").update(X, y).model_.held_out is None
    assert load(tmp_path / "model.json").merge(model).model_.held_out is None


def test_an_update_does_not_move_frequent_values_to_other_bins(tmp_path):
    """Years of service: mostly whole, so the rows of a bin lie on a few values."""
    rng = np.random.default_rng(0)
    years = rng.exponential(9, 6000)
    X = pd.DataFrame({"years": np.where(rng.random(6000) < 0.9, years.round(), years.round(1))})
    y = rng.integers(2, size=6000)
    model = reloaded(NaiveBayes().fit(X[:3000], y[:3000]), tmp_path).update(X[3000:], y[3000:])
    assert largest_gap(model, X) < 0.01


def test_predictions_are_profiled_as_those_of_strangers():
    """Twelve snapshots of each customer, who is then recognised with near certainty."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 4)).round(3).repeat(12, 0), columns=list("abcd"))
    X["month"] = np.tile(np.arange(12), 300)
    fitted = TunedNaiveBayes().fit(X, X.a + rng.logistic(size=300).repeat(12) > 1)
    model, why = fitted.model_, fitted.explain(X)
    assert why.names[-1] == "(known subjects)"
    wanted = softmax(why.base + why.contributions[:, :-1].sum(1), axis=1)
    np.testing.assert_allclose(model.as_strangers(why.batch, fitted.predict_proba(X)), wanted)
    sketch = model.profile.predictions[1]
    assert [sketch.lows[0], sketch.highs[-1]] == pytest.approx(np.quantile(wanted[:, 1], [0, 1]))
