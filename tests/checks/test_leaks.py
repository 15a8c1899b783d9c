"""Columns that give the label away."""

import warnings

import numpy as np
import pytest
from made_up_tables import numbers, repeated
from scipy.stats import norm

from tallybayes import NaiveBayes, TunedNaiveBayes
from tallybayes.checks.leaks import gaussian_leaks

LEARNERS = [NaiveBayes, TunedNaiveBayes]
LEAKS = {
    "the label": lambda y, noise: y,
    "its name": lambda y, noise: np.char.add("grade ", y.astype(str)),
    "a noisy number": lambda y, noise: 10 * y + noise,
}


def leak_warnings(learner, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        learner().fit(X, y)
    return [str(warning.message) for warning in caught if "leak" in str(warning.message)]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("classes", [2, 40])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_that_gives_the_label_away_is_named(learner, classes, leak):
    X, _ = numbers(400, 2)
    y = np.arange(400) % classes
    (warning,) = leak_warnings(learner, X.assign(outcome=LEAKS[leak](y, X["x0"])), y)
    assert '"outcome" alone predicts the target in 100.0%' in warning


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_amount_that_only_a_rare_class_has(learner):
    X, y = numbers(5000, 2, bias=-4)
    (warning,) = leak_warnings(learner, X.assign(refund=y * np.exp(X["x0"])), y)
    assert '"refund"' in warning


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_target_among_the_columns_of_a_tiny_table(learner):
    X = numbers(12, 2)[0].assign(play=["yes", "no"] * 6)
    (warning,) = leak_warnings(learner, X, X["play"])
    assert '"play"' in warning


@pytest.mark.parametrize("learner", LEARNERS)
def test_strong_columns_sorted_labels_and_copied_rows_are_no_leak(learner):
    X, y = numbers(300, 3)
    X, y = X.assign(strong=X["x2"] + 2.5 * y, constant=1.0).iloc[np.argsort(y)], np.sort(y)
    assert not leak_warnings(learner, X, y)
    assert not leak_warnings(learner, *repeated(X, y, 25)[:2])


def test_the_share_for_two_normal_curves_is_their_overlap():
    counts, means = np.array([[500.0, 500.0]]), np.array([[0.0, 4.4]])
    leaks = gaussian_leaks(["x"], counts, means, np.ones((1, 2)), counts[0], 1000)
    assert leaks["x"] == pytest.approx(norm.cdf(2.2), abs=0.003)
