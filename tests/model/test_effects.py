"""Displays describe the model that predicts: effects and importances against `explain`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy import sparse

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes, load
from tallybayes.explain.effects import (
    column_effects,
    column_importances,
    effect_sizes,
    pair_effect,
    ranked_interactions,
)
from tallybayes.model.training import Training
from tallybayes.terms.forms import Density
from tallybayes.terms.plain import FormReader


def importances_by_hand(model, X):
    contributions = model.explain(X).by_column().contributions
    centred = contributions - contributions.mean(2, keepdims=True)
    sizes = np.abs(centred - centred.mean(0)).mean((0, 2))
    return sizes / sizes.sum()


def correlated(rows=4000):
    """The label follows the gap between two numbers that rise together."""
    rng = np.random.default_rng(0)
    common = rng.normal(size=rows)
    X = pd.DataFrame({name: common + 0.4 * rng.normal(size=rows) for name in ("a", "b")})
    X["children"] = rng.poisson(1, rows)
    return X, 3 * (X.a - X.b) + 0.5 * X.children + rng.logistic(size=rows) > 0.5


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_importance_is_the_mean_absolute_centred_contribution(customers, learner, tmp_path):
    X, y = customers()
    model = learner().fit(X, y)
    wanted = importances_by_hand(model, X)
    assert model.feature_importances_ == pytest.approx(wanted, abs=1e-6)
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").feature_importances_ == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_without_a_profile_the_tallies_give_about_the_same(customers, learner):
    X, y = customers(1000)
    model = learner().fit(X, y)
    estimates = column_importances(replace(model.model_, training=Training()))
    assert list(estimates.values()) == pytest.approx(importances_by_hand(model, X), abs=0.07)


def test_models_of_one_class_each_merge_into_true_importances(customers, tmp_path):
    X, y = customers(900)
    X = X.drop(columns="review")
    shards = []
    for label in y.unique():
        NaiveBayes().fit(X[y == label], y[y == label]).save(tmp_path / "shard.json")
        shards.append(load(tmp_path / "shard.json"))
    merged = shards[0].merge(*shards[1:])
    assert merged.feature_importances_ == pytest.approx(importances_by_hand(merged, X), abs=0.02)


def test_a_matrix_has_an_importance_for_each_feature():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=500)
    X = sparse.csr_array(rng.poisson(1 + np.outer(y, np.arange(30) == 7) * 3))
    for learner in (NaiveBayes(), TunedNaiveBayes()):
        importances = learner.fit(X, y).feature_importances_
        assert (importances.shape, importances.argmax()) == ((30,), 7)


@pytest.mark.parametrize("learner", [NaiveBayes(), TunedNaiveBayes(pairs=0), TunedNaiveBayes()])
def test_an_effect_is_the_mean_contribution_beside_the_observed_rate(learner):
    X, y = correlated()
    why = learner.fit(X, y).explain(X).by_column()
    for index, name in enumerate(X):
        (effect,) = column_effects(learner.model_, name, most_cells=8)
        cells = FormReader(why.batch).cells(effect.axes[0])
        log_odds = pd.Series(np.diff(why.contributions[:, index])[:, 0]).groupby(cells)
        is_large = log_odds.size().to_numpy() > 100
        shown = np.diff(effect.evidence)[is_large, 0]
        assert shown == pytest.approx(log_odds.mean()[is_large].to_numpy(), abs=0.25)
        assert effect.observed_rates[:, 1] == pytest.approx(y.groupby(cells).mean().to_numpy())
        assert effect.rows == pytest.approx(log_odds.size().to_numpy())
    assert column_effects(learner.model_, "children")[0].names[0][:3] == ["0", "1", "2"]


def test_a_category_alone_gives_its_textbook_posterior():
    model = NaiveBayes(alpha=0).fit({"sky": ["sun"] * 4 + ["rain", None]}, [1, 1, 1, 0, 0, 1])
    (effect,) = column_effects(model.model_, "sky")
    assert effect.names == [["rain", "sun", "(empty)"]]
    assert effect.counts.tolist() == [[1, 0], [1, 3], [0, 1]]
    wanted = model.predict_proba({"sky": ["rain", "sun", None]})
    odds_of_rarer = np.exp(effect_sizes(model.model_, effect.evidence)[:, 0]) * 2 / 4
    np.testing.assert_allclose(1 / (1 + odds_of_rarer), wanted[:, 1])


def test_with_more_classes_an_effect_is_the_log_of_posterior_over_prior():
    model = NaiveBayes(prior="empirical").fit({"sky": list("ssssrrr")}, list("aabcbcc"))
    (effect,) = column_effects(model.model_, "sky")
    wanted = np.log(model.predict_proba({"sky": ["r", "s"]}) / [2 / 7, 2 / 7, 3 / 7])
    np.testing.assert_allclose(effect_sizes(model.model_, effect.evidence), wanted)


@pytest.mark.parametrize("learner", [TunedNaiveBayes(), NaiveBayes(parents="a")])
def test_a_pair_shows_its_interaction(learner):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(["u", "v"], (2000, 2)), columns=["a", "b"])
    y = (X.a == X.b) ^ (rng.random(2000) < 0.1)
    model = learner.fit(X, y).model_
    assert ranked_interactions(model)[0][0] == ("a", "b")
    effect = pair_effect(model, "b", "a")
    grid = {"b": ["u", "u", "v", "v"], "a": ["u", "v", "u", "v"]}
    shown = np.diff(effect.evidence).ravel()
    wanted = np.diff(learner.predict_joint_log_proba(grid)).ravel()
    assert shown - shown.mean() == pytest.approx(wanted - wanted.mean(), abs=1e-6)
    assert effect.rows.sum(1) == pytest.approx(X.b.value_counts().sort_index().to_numpy())


def test_every_kind_of_column_has_an_effect_and_text_has_no_pair(customers):
    X, y = customers()
    model = NaiveBayes(kinds={"visits": "poisson"}).fit(X, y).model_
    tuned = TunedNaiveBayes().fit(X, y).model_
    for fitted in (model, tuned, replace(tuned, training=Training())):
        for name in X:
            for effect in column_effects(fitted, name):
                assert effect.evidence.shape == effect.counts.shape == (len(effect.names[0]), 3)
                assert np.isfinite(effect.evidence).all()
        assert pair_effect(fitted, "joined", "plan").rows.sum() == pytest.approx(300, rel=0.15)
    # A curve has no cells of its own, so without a profile it has no effect to show.
    assert column_effects(replace(model, training=Training()), "age") == []
    with pytest.raises(TallyError, match="review"):
        pair_effect(model, "age", "review")


def test_a_pair_shows_what_a_joint_density_knows():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    X = pd.DataFrame(rng.normal(size=(4000, 3)), columns=list("abc"))
    X["b"] = 0.6 * X.b + np.where(y, 0.8, -0.2) * X.a
    learner = TunedNaiveBayes().fit(X, y)
    assert any(isinstance(form, Density) for form in learner.model_.forms)
    effect = pair_effect(learner.model_, "a", "b")
    why = learner.explain(X).by_column()
    cells = [FormReader(why.batch).cells(axis) for axis in effect.axes]
    log_odds = pd.Series(np.diff(why.contributions[:, :2].sum(1))[:, 0]).groupby(cells)
    rows = log_odds.size().unstack(fill_value=0).to_numpy()
    gaps = np.abs(np.diff(effect.evidence)[..., 0] - log_odds.mean().unstack().to_numpy())
    assert np.average(gaps[rows > 0], weights=rows[rows > 0]) < 0.15
    assert effect.rows.sum(0) == pytest.approx(rows.sum(0))


@pytest.mark.parametrize("rows", [3000, 30_000])
@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_the_outer_ranges_hold_the_rows_that_they_count(learner, rows):
    """A share of a credit limit, with a few wild values; and a flag, whose ends are plain."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"used": rng.beta(1, 2, rows) * 1.2, "flag": rng.integers(2, size=rows)})
    y = rng.random(rows) < X.used.clip(0.1, 0.7) + 0.2 * X.flag
    X.loc[:4, "used"] = [50, 600, 7000, 80_000, -900]
    model = learner().fit(X, y).model_
    (effect,) = column_effects(model, "used")
    (axis,), (names,) = effect.axes, effect.names
    assert axis.low <= -900 and axis.high >= 80_000
    assert names[-1].endswith("to 80,000") if rows == 3000 else names[-1].startswith("over")
    assert effect.rows[-1] == pytest.approx((X.used > axis.edges[-1]).sum(), rel=0.2)
    assert column_effects(model, "flag")[0].names == [["0", "1"]]


def test_an_old_model_says_what_its_effects_leave_out():
    model = load(Path(__file__).parents[1] / "fixtures" / "models" / "v2-tuned.json")
    name = next(form for form in model.model_.forms if isinstance(form, Density)).columns[0]
    assert "leaves out the column's share" in repr(model.describe(name))
    assert "leaves out" not in repr(TunedNaiveBayes().fit(*correlated()).describe("a"))


def test_a_special_code_has_a_line_of_its_own():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"days": np.where(np.arange(20_000) < 200, -8888, rng.integers(400, size=20_000))}
    )
    y = rng.random(20_000) < np.where(X.days < 0, 0.05, 0.6 - X.days / 1000)
    (effect,) = column_effects(TunedNaiveBayes(pairs=0).fit(X, y).model_, "days")
    assert (effect.names[0][0], effect.rows[0]) == ("-8,888", 200)
    assert effect.names[0][1].startswith("up to")
    assert 0 <= effect.positions[1] < effect.positions[2]


def test_a_special_codes_effect_is_what_explain_gives_it():
    """The code is too rare for a twentieth of the rows, and its column is in a joint density."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"days": rng.integers(400, size=8000), "pay": rng.lognormal(8, 1, 8000)})
    X.loc[:199, "days"] = -8888
    y = rng.random(8000) < np.where(X.days < 0, 0.05, 0.6 - X.days / 1000)
    model = TunedNaiveBayes().fit(X, y)
    (effect,) = column_effects(model.model_, "days")
    wanted = np.diff(model.explain(X[:200]).by_column().contributions[:, 0]).mean()
    assert np.diff(effect.evidence[0]) == pytest.approx([wanted], abs=0.05)


def test_an_interactions_size_is_in_log_odds_and_a_cut_grid_says_so():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(["u", "v"], (4000, 2)), columns=["a", "b"])
    X["town"] = rng.choice([f"t{number}" for number in range(13)], 4000)
    y = (X.a == X.b) ^ (rng.random(4000) < 0.1)
    (pair,) = NaiveBayes(parents="a").fit(X[["a", "b"]], y).describe().as_dict()["pairs"]
    assert pair["effect"] == pytest.approx(np.log(0.9 / 0.1), rel=0.1)
    model = NaiveBayes().fit(X, y)
    assert 'commonest values of "town"' in repr(model.describe("a", "town"))
    assert "commonest" not in repr(model.describe("a", "b"))
