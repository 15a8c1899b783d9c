"""Updating and merging equal one fit; what they refuse, and say."""

import pickle

import numpy as np
import pandas as pd
import pytest

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes, load


@pytest.mark.parametrize(
    ("settings", "change", "difference"),
    [
        ({"alpha": 2}, lambda X, y: (X, y), "alpha is 1.0 in one and 2.0 in the other"),
        ({}, lambda X, y: (X, y.rename("plan b")), 'one predicts "class" and the other "plan b"'),
        ({}, lambda X, y: (X.drop(columns="age"), y), 'only one has "age"'),
        ({"kinds": {"visits": "poisson"}}, lambda X, y: (X, y), '"visits" is gaussian in one'),
    ],
)
def test_merging_names_the_difference(customers, settings, change, difference):
    X, y = customers(60)
    with pytest.raises(TallyError, match=difference) as caught:
        NaiveBayes().fit(X, y).merge(NaiveBayes(**settings).fit(*change(X, y)))
    assert caught.value.kind == "models-differ"


def test_a_setting_that_decides_what_is_counted_cannot_change(customers):
    X, y = customers(60)
    model = NaiveBayes().fit(X, y).set_params(stop_words=["the"])
    with pytest.raises(TallyError, match="stop_words has changed"):
        model.update(X, y)


def test_a_tuned_update_names_a_class_that_it_was_not_tuned_for(customers):
    X, y = customers(100)
    is_old = y != "stay"
    model = TunedNaiveBayes().fit(X[is_old], y[is_old]).update(X[~is_old], y[~is_old])
    assert 'to tune for "stay"' in model.notes_[-1]


@pytest.mark.parametrize("parents", [None, "tree"])
@pytest.mark.parametrize("step", [1, -1])
def test_merging_joins_a_category_that_two_containers_spell_apart(parents, step):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"paid": rng.random(60) < 0.5, "plan": rng.choice(list("abc"), 60)})
    y = rng.integers(2, size=60)
    first, second = [X, X.assign(paid=X["paid"].map({True: "true", False: "false"}))][::step]
    merged = NaiveBayes(parents=parents).fit(first[:30], y[:30])
    merged = merged.merge(NaiveBayes(parents=parents).fit(second[30:], y[30:]))
    whole = NaiveBayes(parents=parents).fit(X, y)
    np.testing.assert_allclose(merged.predict_proba(X), whole.predict_proba(X))


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_updating_joins_a_category_that_two_containers_spell_apart(learner):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"paid": rng.random(400) < 0.5, "plan": rng.choice(list("abc"), 400)})
    y = X["paid"] ^ (rng.random(400) < 0.2)
    written = X.assign(paid=X["paid"].map({True: "true", False: "false"}))
    alike, apart = (
        learner().fit(X[:200], y[:200]).update(rows[200:], y[200:]) for rows in (X, written)
    )
    np.testing.assert_allclose(apart.predict_proba(X), alike.predict_proba(X))


def shops(rows, count=300):
    """In the first 40 rows every shop is new, so `shop` and `shop_id` look like identifiers."""
    rng = np.random.default_rng(0)
    shop = np.r_[rng.choice(count, 40, replace=False), rng.integers(count, size=rows - 40)]
    X = pd.DataFrame({"shop": [f"shop-{code}" for code in shop], "shop_id": 90_000 + shop})
    X["plan"], X["spend"] = rng.choice(list("abc"), rows), rng.normal(size=rows)
    return X, 1 * ((shop % 2 == 0) ^ (rng.random(rows) < 0.2))


@pytest.fixture(params=["in memory", "saved", "pickled"])
def passed_on(request, tmp_path):
    def pass_on(model):
        if request.param == "pickled":
            return pickle.loads(pickle.dumps(model))
        if request.param == "saved":
            model.save(tmp_path / "model.json")
            return load(tmp_path / "model.json")
        return model

    return pass_on


@pytest.mark.parametrize("parents", [None, "tree"])
def test_a_shard_that_takes_a_column_for_an_identifier_loses_nothing(passed_on, parents):
    X, y = shops(4000)
    small, large = (
        passed_on(NaiveBayes(parents=parents).fit(X[rows], y[rows])) for rows in np.s_[:40, 40:]
    )
    assert set(small.left_out_) == {"shop", "shop_id"}
    whole = NaiveBayes(parents=parents).fit(X, y).predict_proba(X)
    for model in (small.merge(large), large.merge(small), small.update(X[40:], y[40:])):
        assert not model.left_out_
        np.testing.assert_allclose(passed_on(model).predict_proba(X), whole)


def test_shards_that_all_take_a_column_for_an_identifier_merge_to_one_fit():
    X, y = shops(2000, count=1000)
    first, *others = (NaiveBayes().fit(X[start::100], y[start::100]) for start in range(100))
    whole = NaiveBayes().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(first.merge(*others).predict_proba(X), whole)


def test_a_saved_model_lists_no_value_of_an_identifier(tmp_path):
    X, y = shops(40)
    model = NaiveBayes().fit(X, y)
    model.save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert not any(str(value) in text for value in [*X["shop"], *X["shop_id"].astype(float)])
    assert b"shop-" not in pickle.dumps(model)


def test_a_true_identifier_stays_out_and_need_not_be_in_later_rows(passed_on):
    X, y = shops(400)
    X["shop"], X["shop_id"] = [f"shop-{row}" for row in range(400)], np.arange(400) * 7 % 401
    model = passed_on(NaiveBayes().fit(X[:200], y[:200])).update(X[200:300], y[200:300])
    assert not model.notes_
    model = passed_on(model).update(X[300:].drop(columns=["shop", "shop_id"]), y[300:])
    assert set(model.left_out_) == {"shop", "shop_id"}
    np.testing.assert_allclose(model.predict_proba(X), NaiveBayes().fit(X, y).predict_proba(X))


def test_a_column_whose_tallies_are_gone_is_kept_if_most_rows_have_it(monkeypatch):
    monkeypatch.setattr("tallybayes.model.training._MOST_WITHHELD_ROWS", 10)
    X, y = shops(4000)
    small = pickle.loads(pickle.dumps(NaiveBayes().fit(X[:40], y[:40])))
    merged = small.merge(NaiveBayes().fit(X[40:], y[40:]))
    assert merged.notes_[0].startswith('Kept "shop"')
    X.loc[:39, "shop"] = None
    X["shop_id"] = X["shop_id"].mask(X.index < 40)
    np.testing.assert_allclose(merged.predict_proba(X), NaiveBayes().fit(X, y).predict_proba(X))
    assert merged.feature_importances_.argmax() == 0


@pytest.mark.parametrize("kind", ["categorical", "poisson"])
@pytest.mark.parametrize("step", [1, -1])
def test_such_a_column_comes_back_with_the_kind_that_the_others_gave_it(monkeypatch, kind, step):
    monkeypatch.setattr("tallybayes.model.training._MOST_WITHHELD_ROWS", 10)
    X, y = shops(1000)
    X, learner = X.drop(columns="shop"), NaiveBayes(kinds={"shop_id": kind})
    small = pickle.loads(pickle.dumps(NaiveBayes().fit(X[:40], y[:40])))
    first, second = [small, learner.fit(X[40:], y[40:])][::step]
    merged = first.merge(second)
    X["shop_id"] = X["shop_id"].mask(X.index < 40)
    np.testing.assert_allclose(merged.predict_proba(X), learner.fit(X, y).predict_proba(X))
