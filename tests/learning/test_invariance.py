"""What must not change a model's answers."""

from copy import deepcopy
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes import NaiveBayes, TallyWarning, TunedNaiveBayes, load

seeds, sizes = st.integers(0, 10**6), st.integers(3, 60)
KINDS = st.fixed_dictionaries(
    {
        "visits": st.sampled_from(["gaussian", "poisson", "bernoulli", "categorical"]),
        "review": st.sampled_from(["multinomial", "bernoulli", "complement"]),
        "plan": st.just("categorical"),
        "spend": st.just("gaussian"),
        "joined": st.just("date"),
    }
)


@pytest.fixture(scope="module")
def customers(customers):
    """With commas between words. Whether Chinese was cut at spaces is judged from the first batch,
    and a batch of one row may be judged otherwise than its table."""

    def with_commas(*arguments, **keywords):
        X, y = customers(*arguments, **keywords)
        return X.assign(review=X["review"].str.replace(" ", ", ")), y

    return with_commas


@pytest.fixture(scope="module")
def same(customers):
    fresh = customers(40, seed=99)[0]

    def check(a, b, rows=fresh, other_rows=None):
        assert a.classes_.tolist() == b.classes_.tolist()
        theirs = b.predict_proba(rows if other_rows is None else other_rows)
        np.testing.assert_allclose(a.predict_proba(rows), theirs, atol=1e-9)
        np.testing.assert_allclose(theirs.sum(1), 1)

    return check


@given(seeds, sizes, KINDS, st.sampled_from([1e-9, 1e-3, 7, 1e12]))
def test_units(same, customers, seed, rows, kinds, scale):
    X, y = customers(rows, seed)
    scaled = X.assign(spend=(X.spend - 500) * scale)
    same(NaiveBayes(kinds=kinds).fit(X, y), NaiveBayes(kinds=kinds).fit(scaled, y), X, scaled)


@given(seeds, sizes, KINDS)
def test_row_and_column_order(same, customers, seed, rows, kinds):
    X, y = customers(rows, seed)
    mixed = X.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    same(NaiveBayes(kinds=kinds).fit(X, y), NaiveBayes(kinds=kinds).fit(mixed, y[mixed.index]))


@given(seeds, st.integers(3, 25), KINDS, st.sampled_from([1, 2, 7]))
def test_batches_by_partial_fit_update_or_merge(same, customers, seed, rows, kinds, size):
    X, y = customers(rows, seed)
    batches = [(X[start : start + size], y[start : start + size]) for start in range(0, rows, size)]
    whole, stream = NaiveBayes(kinds=kinds).fit(X, y), NaiveBayes(kinds=kinds)
    for batch in batches:
        stream.partial_fit(*batch)
    same(whole, stream)
    models = [NaiveBayes(kinds=kinds).fit(*batch) for batch in batches]
    same(whole, models[0].merge(*models[1:]))
    same(whole, reduce(lambda model, batch: model.update(*batch), batches[1:], models[0]))


@given(seeds, sizes, KINDS)
def test_a_weight_is_a_number_of_copies(same, customers, seed, rows, kinds):
    X, y = customers(rows, seed)
    weights = np.random.default_rng(seed).integers(4, size=rows)
    weights[:2] = 0, 2
    X.loc[0, ["spend", "plan", "joined"]] = 1e30, "outlier", pd.Timestamp("2200-01-01")
    copies = np.repeat(np.arange(rows), weights)
    weighted = NaiveBayes(kinds=kinds).fit(X, y, weights)
    same(weighted, NaiveBayes(kinds=kinds).fit(X.iloc[copies], y.iloc[copies]))


@given(seeds, sizes, KINDS, st.sampled_from([0, 1]))
def test_saving_and_loading(same, customers, tmp_path, seed, rows, kinds, alpha):
    model = NaiveBayes(alpha, kinds=kinds).fit(*customers(rows, seed))
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    same(model, loaded)
    assert loaded.get_params() == model.get_params()


def test_thread_count_changes_no_bit(customers):
    X, y = customers(3000)
    X, y = pd.concat([X] * 80), pd.concat([y] * 80)
    X = X.drop(columns="review").assign(age=X.age + np.arange(len(X)) * 1e-7)
    one, *others = (NaiveBayes(n_jobs=jobs).fit(X, y).predict_proba(X) for jobs in (1, 2, 5))
    assert all((one == other).all() for other in others)


@pytest.fixture(scope="module")
def tuned(customers):
    """A table with some copied rows, and the tuned model of it."""
    X, y = customers(600)
    rows = np.append(np.arange(600), np.arange(0, 600, 5))
    X, y = X.iloc[rows].reset_index(drop=True), y.iloc[rows].reset_index(drop=True)
    with pytest.warns(TallyWarning, match="copies of other rows"):
        return X, y, TunedNaiveBayes().fit(X, y)


def test_tuned_row_order(same, tuned):
    X, y, model = tuned
    shuffled = X.sample(frac=1, random_state=0)
    same(model, TunedNaiveBayes().fit(shuffled, y[shuffled.index]))


def test_tuned_threads_and_saving(same, tuned, tmp_path):
    X, y, model = tuned
    same(model, TunedNaiveBayes(n_jobs=3).fit(X, y))
    model.save(tmp_path / "model.json")
    same(model, load(tmp_path / "model.json"))


def test_tuned_rows_of_no_weight_are_absent(same, tuned, customers):
    X, y, model = tuned
    more_X, more_y = customers(50, seed=1)
    weights = np.repeat([1, 0], [len(y), 50])
    same(model, TunedNaiveBayes().fit(pd.concat([X, more_X]), pd.concat([y, more_y]), weights))


def test_tuned_updates_add_up(same, tuned, customers):
    *_, model = tuned
    more_X, more_y = customers(60, seed=1)
    at_once = deepcopy(model).update(more_X, more_y)
    same(at_once, deepcopy(model).update(more_X[:25], more_y[:25]).update(more_X[25:], more_y[25:]))


def test_tuned_changes_smoothly_with_a_weight(tuned):
    X, y, _ = tuned
    whole, nudged = (
        TunedNaiveBayes().fit(X, y, np.where(y == "leave", weight, 1)).predict_proba(X)
        for weight in (8, 8.001)
    )
    np.testing.assert_allclose(whole, nudged, atol=0.02)


def test_tuned_units_and_column_order_change_no_more_than_the_folds_do(tuned):
    X, y, model = tuned
    changed = X.assign(spend=X.spend * 100).iloc[:, ::-1]
    difference = TunedNaiveBayes().fit(changed, y).predict_proba(changed) - model.predict_proba(X)
    assert np.abs(difference).mean() < 0.02


@pytest.mark.parametrize("has_groups", [False, True])
def test_values_that_only_their_weights_tell_apart_do_not_follow_the_order(has_groups):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": np.repeat(list("abcdefghijkl"), 5)})
    y = np.repeat(np.arange(12) % 2, 5) ^ (np.arange(60) % 5 == 0)
    weights, groups = rng.uniform(0.5, 2, 60), rng.integers(30, size=60)

    def fitted(order):
        own_groups = groups[order] if has_groups else None
        model = TunedNaiveBayes().fit(X.iloc[order], y[order], weights[order], groups=own_groups)
        return model.predict_proba(X)

    assert fitted(rng.permutation(60)) == pytest.approx(fitted(np.arange(60)), abs=1e-9)
