"""Each fast stage of the tuned fit against a plain version of it."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from tuned_tables import coded_table

from tallybayes.data.source import Rows
from tallybayes.learning.tuned.density_evidence import fit_densities
from tallybayes.learning.tuned.grower import (
    DRAWS_PER_TREE,
    BoostedRows,
    Trees,
    TreeSettings,
    draw_rows,
    grow_trees,
)
from tallybayes.learning.tuned.histogram_evidence import FoldHistograms
from tallybayes.learning.tuned.splitting import Inputs, assign_slots, choose_splits
from tallybayes.learning.tuned.weights import WeightFit, as_scores
from tallybayes.terms.tuned.trees import EMPTY


def test_a_frequent_value_takes_one_bin_and_leaves_the_rest_to_share():
    rng = np.random.default_rng(0)
    X = np.c_[
        np.r_[np.zeros(9000), rng.random(1000) + 1],
        rng.integers(4, size=10_000),
        rng.random(10_000),
    ]
    spiked, few, _ = coded_table(X, np.arange(10_000) % 2)[1].features
    assert 0 < spiked.edges[0] < 1
    assert len(spiked.edges) > 150
    assert (few.edges, few.whole, spiked.whole) == ([0.5, 1.5, 2.5], True, False)


@pytest.mark.parametrize("classes", [2, 3])
def test_out_of_fold_evidence_is_that_of_terms_tallied_without_the_fold(classes):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=400)
    X = pd.DataFrame(rng.normal(size=(400, 3)) + y[:, None], columns=list("abc"))
    X = X.assign(plan=np.array(list("wxyz"))[y + rng.integers(2, size=400)]).mask(
        rng.random((400, 4)) < 0.1
    )
    rows, coded = coded_table(X, y, rng.uniform(0.5, 3, 400))
    histograms, densities = FoldHistograms(coded), fit_densities(coded, np.arange(3))
    weights = rng.random((3, 4))
    found = as_scores(histograms.out_of_fold(weights, coded, ()).T) + densities.views(coded).sum(0)

    for fold in rows.folds:
        others = np.delete(np.arange(400), fold)
        training = Rows(
            rows.batch.take(others), rows.labels[others], rows.weights[others], range(classes)
        )
        expected = np.zeros((fold.stop - fold.start, classes))
        for term in (*histograms.terms(weights), densities.term):
            term.tally(training).add(rows.batch.take(fold), expected)
        gaps = found[:, fold] - as_scores(expected.T)
        assert gaps - (gaps[0] if classes > 2 else 0) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_weights_are_those_of_a_general_optimiser(classes):
    rng = np.random.default_rng(0)
    labels, sizes = rng.integers(classes, size=3000), rng.uniform(0.5, 1.5, 3000)
    truth = labels == np.arange(classes)[:, None]
    views = rng.normal(size=(5, classes, 3000)) + np.multiply.outer([1, 0.5, 0, -1, 0.2], truth)
    views[1] += views[0]
    fit = WeightFit(labels, sizes, classes)
    fit.add_stage(as_scores(views, 1).astype(np.float32), ridge=3, chance=0)

    def objective(found):
        scores = np.tensordot(found[:5], views, 1) + found[5:, None]
        return -(log_softmax(scores, 0) * truth * sizes).sum() + 3 * (found[:5] ** 2).sum()

    bounds = [(0, None)] * 5 + [(None, None)] * classes
    best = minimize(objective, np.zeros(len(bounds)), bounds=bounds).x
    assert fit.weights[0] == pytest.approx(best[:5], abs=0.02)
    assert fit.weights[0][3] == 0


# Whole packs of four, with the categories last.
OFFERED = np.array([0, 1, 2, 0, 1, 2, 3, 4])


def random_inputs(rng, rows):
    """Three numbers, the first with empty cells, and two categories."""
    sizes = np.array([9, 20, 2, 5, 3])
    codes = rng.integers(sizes[:, None], size=(5, rows)).astype(np.uint8)
    codes[0, rng.random(rows) < 0.2] = EMPTY
    return Inputs(codes, sizes, np.arange(5) == 0, np.arange(5) > 2, np.zeros(5, np.int64))


def answers(inputs, index, low, high):
    return (low < inputs.codes[index].astype(int)) & (inputs.codes[index] <= high)


def plain_splits(inputs, gradients, curvatures, ridge, depth):
    """Tries every split at every level, with empty cells above the highest code."""
    options = [
        (index, low, EMPTY) for index, size in enumerate(inputs.sizes) for low in range(size)
    ]
    options += [(index, low, low + 1) for index in (3, 4) for low in range(inputs.sizes[index] - 1)]
    cells, chosen = np.zeros(len(gradients), int), []

    def gain(option):
        finer = 2 * cells + answers(inputs, *option)
        return (np.bincount(finer, gradients) ** 2 / (np.bincount(finer, curvatures) + ridge)).sum()

    for _ in range(depth):
        chosen.append(max(options, key=gain))
        cells = 2 * cells + answers(inputs, *chosen[-1])
    return chosen


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_splits_that_trying_them_all_finds(seed):
    rng = np.random.default_rng(seed)
    inputs, splits = random_inputs(rng, 2000), np.full((5, 3), -1, np.int32)
    pattern = 300 * (inputs.codes[3] == 2) * (inputs.codes[1] > 11) + 100 * (
        inputs.codes[0] == EMPTY
    )
    gradients, curvatures = rng.integers(-500, 500, 2000) + pattern, rng.integers(100, 300, 2000)
    slots = assign_slots(inputs, OFFERED, np.full(8, 0.5), 32, np.arange(2000, dtype=np.uint32))
    choose_splits(slots, (gradients << 32) + curvatures, 1000.0, False, splits)
    for found, expected in zip(
        splits, plain_splits(inputs, gradients, curvatures, 1000, 5), strict=True
    ):
        assert np.array_equal(answers(inputs, *found), answers(inputs, *expected))


def random_rows(rng, rows, classes):
    weights = rng.uniform(0.5, 2, rows).astype(np.float32)
    held_weights, weights[:100] = weights[:100].copy(), 0
    probabilities = softmax(rng.normal(size=(classes, rows)), 0).astype(np.float32)
    return BoostedRows(
        rng.integers(classes, size=rows, dtype=np.int32),
        weights,
        0,
        held_weights,
        rng.integers(2**32, size=rows, dtype=np.uint32),
        probabilities,
    )


def test_drawn_rows_stand_for_all_the_rows():
    rng = np.random.default_rng(0)
    rows, estimates = random_rows(rng, 3000, 3), []
    for _ in range(300):
        drawn, sums, scale = draw_rows(rows, 1, 500, *rng.random(2), np.empty(3000, np.float32))
        assert drawn.min() >= 100
        estimates.append([np.abs(sums >> 32).sum() / scale, (sums & 0xFFFFFFFF).sum() / scale])
    p = rows.probabilities[1]
    expected = [rows.weights @ abs((rows.labels == 1) - p), rows.weights @ (p * (1 - p))]
    assert np.mean(estimates, 0) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("classes", [2, 4])
def test_steps_and_losses_are_those_of_plain_boosting(classes):
    rng, scores = np.random.default_rng(0), 1 if classes == 2 else classes
    inputs, rows = random_inputs(rng, 3000), random_rows(rng, 3000, classes)
    logs, truth = (
        np.log(rows.probabilities, dtype=float),
        rows.labels == np.arange(classes)[:, None],
    )
    trees = Trees(
        np.full((4, 3, 3), -1, np.int32),
        np.empty((4, scores, 8), np.float32),
        np.empty(4),
        np.zeros((4, 2)),
    )
    offered, draws = np.tile(OFFERED, (4, 1)), rng.random((4, DRAWS_PER_TREE + 8))
    grow_trees(inputs, rows, TreeSettings(0.5, 5.0, 1000, 32, False), offered, draws, trees)

    for splits, steps, held_loss in zip(*trees[:3], strict=True):
        p, step = softmax(logs, 0), np.zeros((classes, 3000))
        cells = np.zeros(3000, int)
        for level, split in enumerate(splits):
            cells += answers(inputs, *split) << level
            for label, cell in product(range(classes), np.unique(cells)):
                own = rows.weights * (cells == cell)
                gradient, curvature = (
                    own @ (truth[label] - p[label]),
                    own @ (p[label] * (1 - p[label])),
                )
                step[label, cells == cell] = (gradient + 5 * step[label, cells == cell]) / (
                    curvature + 5
                )
        assert steps[:, cells] == pytest.approx(0.5 * step[-scores:], abs=1e-4)
        logs[-scores:] += 0.5 * step[-scores:]
        expected = -(log_softmax(logs, 0) * truth).sum(0)[:100] @ rows.held_weights
        assert held_loss == pytest.approx(expected, rel=1e-4)
