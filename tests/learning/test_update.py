"""What updating and merging refuse, and say."""

import numpy as np
import pandas as pd
import pytest

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes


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
