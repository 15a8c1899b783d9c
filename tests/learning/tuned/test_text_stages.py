"""The stages of the text learner, each against a plain version."""

import numpy as np
import pytest
from scipy.optimize import minimize

from tallybayes.learning.runners import Runner
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.learning.tuned.text import out_of_fold_views
from tallybayes.learning.tuned.text_linear import (
    Targets,
    newton_step,
    side_by_side,
    support_vector_weights,
)
from tallybayes.terms.tuned.text import NgramCounts, TunedText
from tallybayes.text.keyed_table import KeyedRows
from tallybayes.text.sparse_rows import SparseRows

ROWS, FEATURES = 30, 25
FOLDS = [slice(0, 10), slice(10, 18), slice(18, ROWS)]


def problem(classes):
    """A matrix, its labels, the rows' weights, and some model's errors."""
    rng = np.random.default_rng(classes)
    matrix = rng.random((ROWS, FEATURES)) * (rng.random((ROWS, FEATURES)) < 0.12)
    labels = np.arange(ROWS) % classes
    errors = np.eye(classes)[labels] - rng.dirichlet(np.full(classes, 0.5), ROWS)
    return matrix, labels, rng.uniform(0.5, 2, ROWS), errors


def sparse_rows(matrix):
    rows, ids = matrix.nonzero()
    return SparseRows(
        rows.searchsorted(np.arange(len(matrix) + 1)), ids.astype(np.int32), matrix[rows, ids]
    )


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("sampled", [ROWS, 24], ids=["whole table", "sample"])
@pytest.mark.parametrize("step", [1, 2], ids=["all scored", "half scored"])
def test_views_equal_naive_bayes_on_the_other_folds(classes, sampled, step):
    matrix, labels, weights, _ = problem(classes)
    each = np.arange(ROWS)
    rows = TrainingRows(
        None, each, FOLDS, each, each, labels, classes, weights, weights, None, True, Runner(1)
    )
    counted = rows if sampled == ROWS else rows.take(np.arange(sampled))
    scored = counted.take(np.arange(0, sampled, step))
    table, features, held_out = (
        KeyedRows(sparse_rows(matrix[some.order]), np.arange(FEATURES))
        for some in (rows, counted, scored)
    )
    tally = NgramCounts("words", (0.15, 4.0), 0.4).tally(table, labels, weights, classes)
    term = TunedText(["text"], [tally], rows.class_weights, 1.0, None)
    held_out = features if step == 1 else held_out
    views = out_of_fold_views(term, tally, features, counted, held_out, scored.folds)
    for fold, own in zip(counted.folds, scored.folds, strict=True):
        others = weights.copy()
        others[fold] = 0
        counts = matrix.T @ (np.eye(classes)[labels] * others[:, None])
        masses = counts.sum(0) + max(counts.sum() / others.sum(), 0.4)
        rarity = np.log1p(others.sum() / (counts.sum(1) / 0.4 + 1)) / np.log(others.sum() + 2)
        for view, added, factors in zip(views, (0.15, 4.0), (rarity, 1), strict=True):
            shares = (counts + added * 0.4 * classes * masses / masses.sum()) / masses
            expected = matrix[scored.order[own]] * factors @ np.log(shares)
            np.testing.assert_allclose(np.diff(view[own]), np.diff(expected), atol=1e-9)


@pytest.mark.parametrize("classes", [2, 7])
def test_a_newton_step_equals_its_formula(classes):
    matrix, labels, weights, errors = problem(classes)
    targets = Targets.of(errors, labels, weights).without(FOLDS[0])
    steps = newton_step(sparse_rows(matrix), targets, (FEATURES, classes), 0.3)

    is_unlikely = errors.argsort().argsort() >= constants.RIVALS
    is_rival = np.eye(classes)[labels] == 0
    errors[(is_unlikely & is_rival) | (abs(errors) <= constants.LEAST_ERROR)] = 0
    weights[FOLDS[0]] = 0
    slopes, curvatures = ((matrix.T**power * weights) @ errors**power for power in (1, 2))
    expected = 0.3 * slopes / (curvatures + constants.STEP_SHRINKAGE * 0.3**2)
    np.testing.assert_allclose(steps, expected, atol=1e-6)


@pytest.mark.parametrize("classes", [2, 7])
def test_the_support_vector_machine_finds_the_minimum(classes, monkeypatch):
    monkeypatch.setattr(constants, "MARGIN_PASSES", 50)
    matrix, labels, weights, errors = problem(classes)
    targets = Targets.of(errors, labels, weights).without(FOLDS[0])
    found = support_vector_weights(sparse_rows(matrix), targets, (FEATURES, classes))
    weights[FOLDS[0]] = 0

    def objective(flat):
        scores = np.take_along_axis(matrix @ flat.reshape(found.shape), targets.classes, 1)
        shortfalls = np.maximum(1 - (scores[:, :1] - scores[:, 1:]), 0)
        return flat @ flat / 2 + constants.MARGIN_COST * weights @ (shortfalls**2).sum(1)

    best = minimize(objective, np.zeros(found.size), method="L-BFGS-B", tol=1e-12)
    np.testing.assert_allclose(found.ravel(), best.x, atol=1e-4)


def test_families_are_laid_side_by_side():
    first, second = problem(2)[0], problem(3)[0]
    joined = side_by_side([sparse_rows(first), sparse_rows(second)], [FEATURES, FEATURES])
    for found, expected in zip(joined, sparse_rows(np.hstack([first, second])), strict=True):
        assert np.array_equal(found, expected)
