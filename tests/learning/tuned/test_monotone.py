"""A monotone column never counts against its label, for any row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from tallybayes import TallyError, TunedNaiveBayes, load


def applicants(rng, rows, wiggle):
    """Income helps and debt hurts, apart from a `wiggle` and an interaction that go both ways."""
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["income", "debt", "age", "spend"])
    X["spend"] += 2 * X.income
    X["job"] = rng.choice(["clerk", "cook", "none"], rows)
    X["since"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D")
    odds = X.income - X.debt * (1 + (X.job == "cook")) + (X.age > 0) * (X.job == "none")
    odds += wiggle * (np.sin(4 * X.income) + X.debt * X.age + (X.since.dt.month == 6))
    y = np.where(rng.random(rows) < expit(odds), "good", "bad")
    return X.assign(income=X.income.mask(rng.random(rows) < 0.05)), y


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from(["auto", 0]), st.booleans(), st.booleans())
def test_a_higher_value_never_counts_against_the_label(seed, pairs, updated, with_holes):
    rng = np.random.default_rng(seed)
    wanted = {"income": "good", "debt": "bad", "since": "good"}
    model = TunedNaiveBayes(pairs=pairs, monotone=wanted).fit(*applicants(rng, 3000, wiggle=2))
    if updated:
        X, y = applicants(rng, 6000, wiggle=0)
        model.update(X.assign(income=-X.income, debt=-X.debt), y)
    rows, _ = applicants(rng, 500, wiggle=0)
    if with_holes:
        rows = rows.mask(rng.random(rows.shape) < 0.3)
    for name, label in wanted.items():
        rise = rng.exponential(0.5, len(rows))
        higher = rows.assign(
            **{name: rows[name] + (pd.to_timedelta(200 * rise, "D") if name == "since" else rise)}
        )
        gain = model.predict_proba(higher) - model.predict_proba(rows)
        assert gain[:, list(model.classes_).index(label)].min() > -1e-12


def test_true_directions_cost_next_to_nothing_and_are_saved(tmp_path):
    rng = np.random.default_rng(0)
    training, (new, truth) = applicants(rng, 4000, wiggle=0), applicants(rng, 10_000, wiggle=0)
    TunedNaiveBayes(monotone={"income": "good", "debt": "bad"}).fit(*training).save(
        tmp_path / "m.json"
    )
    constrained, free = load(tmp_path / "m.json"), TunedNaiveBayes().fit(*training)
    assert constrained.monotone == {"income": "good", "debt": "bad"}
    ours, theirs = (
        roc_auc_score(truth, model.predict_proba(new)[:, 1]) for model in (constrained, free)
    )
    assert ours > theirs - 0.005


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"incme": "good"}, 'Did you mean "income"'),
        ({"income": "god"}, 'Did you mean "good"'),
        ({"job": "good"}, "no order"),
    ],
)
def test_a_direction_that_cannot_hold_is_refused(wanted, message):
    with pytest.raises(TallyError, match=message):
        TunedNaiveBayes(monotone=wanted).fit(*applicants(np.random.default_rng(0), 100, wiggle=0))


def test_a_third_class_is_refused():
    X, y = applicants(np.random.default_rng(0), 300, wiggle=0)
    model = TunedNaiveBayes(monotone={"income": "good"})
    with pytest.raises(TallyError, match="two classes"):
        model.fit(X, np.where(X.age > 1, "late", y))
    before = model.fit(X, y).predict_proba(X)
    with pytest.raises(TallyError, match="third class"):
        model.update(X, ["late"] * len(X))
    assert np.array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(("lowest", "is_code"), [(-1.0, True), (-0.37, False)])
def test_only_a_whole_negative_number_escapes_the_rule_as_a_code(lowest, is_code):
    rng = np.random.default_rng(0)
    income = np.r_[np.full(400, lowest), rng.uniform(0, 10, 3000)]
    y = rng.random(3400) < np.where(income < 0, 0.9, expit(income - 5))
    model = TunedNaiveBayes(monotone={"income": True}).fit({"income": income}, y)
    at_lowest, above = model.predict_proba({"income": [lowest, 0.5]})[:, 1]
    assert (at_lowest > above) == is_code
