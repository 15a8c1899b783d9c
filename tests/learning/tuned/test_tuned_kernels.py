"""The kernels that bin, tally and weigh, each against a plain version of it."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from scipy.special import softmax
from tuned_tables import coded_table

from tallybayes.learning.runners import Runner
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import MOST_BINS, with_bins
from tallybayes.learning.tuned.histogram_evidence import FoldHistograms
from tallybayes.learning.tuned.tables import CodedAxis, ErrorTallies
from tallybayes.learning.tuned.weights import (
    _drawn_deviations,
    _newton_step,
    _weighted_sum,
    as_scores,
)
from tallybayes.terms.tuned.bins import Feature
from tallybayes.terms.tuned.correction_tables import CategoryAxis
from tallybayes.terms.tuned.trees import EMPTY


def binned(numbers, bins):
    return with_bins([Feature("x", "number", [], 0, 0)], numbers[None], bins, Runner(1))[0]


def plain_edges(numbers, bins):
    """The edges, and the frequent values at the ends."""
    values, sizes = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    capped = np.minimum(sizes, max(sizes.sum() // bins, 1))
    parts = [0.5**n for n in (1, 2, 3) if sizes.sum() // bins * 0.5**n >= 4]
    bounds = sorted([*parts, *range(1, bins), *(bins - part + 1e-9 for part in parts)])
    middles = (capped.cumsum() - capped / 2) * bins / capped.sum()
    bin_of_value = np.searchsorted(bounds, middles, "right")
    is_code = (sizes >= constants.FEWEST_CODE_ROWS) & (len(values) > 2 * constants.CODES_AT_AN_END)
    is_code[constants.CODES_AT_AN_END : -constants.CODES_AT_AN_END] = False
    is_cut = (np.diff(bin_of_value) > 0) | is_code[1:] | is_code[:-1] | (len(values) <= bins)
    return ((values[1:] + values[:-1]) / 2)[is_cut].tolist(), values[is_code].tolist()


@pytest.mark.parametrize("bins", [8, 50, MOST_BINS])
@pytest.mark.parametrize("spread", [0.5, 10, 3000])
def test_edges_are_those_of_plain_quantiles(bins, spread):
    rng = np.random.default_rng(0)
    numbers = np.round(rng.normal(size=3000) * spread)
    numbers[:200] = np.repeat([-99_999, -88_888, -77_777, np.nan, 77_777, 88_888, 99_999, 0], 25)
    feature = binned(numbers, bins)
    assert (feature.edges, feature.special) == plain_edges(numbers, bins)
    assert feature.whole
    # There is still room for a bin at each end, and for the empty cells.
    assert len(feature.edges) + 2 < EMPTY


def test_edges_and_ranges_of_odd_columns():
    assert binned(np.full(5, np.nan), 8) == Feature("x", "number", [], 0, 0, whole=True)
    assert binned(np.array([np.nan, 2.5]), 8) == Feature("x", "number", [], 2.5, 2.5)
    assert binned(np.array([np.nextafter(1, 0), 1]), 8).edges == [np.nextafter(1, 0)]
    wild = binned(np.append(np.arange(999.0), 1e300), 8)
    assert (wild.low, wild.high) == (0, 993 + constants.OUTLIER_REACH * (993 - 6))


@pytest.mark.parametrize("classes", [2, 3])
def test_counts_and_significance_are_those_of_the_rows_one_by_one(classes):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=300)
    X = pd.DataFrame(
        {"x": rng.normal(y), "plan": np.array(list("abcd"))[y + rng.integers(0, 2, 300)]}
    )
    rows, coded = coded_table(X.mask(rng.random(X.shape) < 0.1), y)
    histograms, truth = FoldHistograms(coded), np.eye(classes)[rows.labels]
    expected = np.eye(coded.sizes[1])[coded.slots[0]].T @ truth
    assert np.array_equal(histograms.of_category(histograms.counts, 0), expected)

    for view, index in (0, 0), (1, 0), (2, 0), (0, 1):
        weights = np.zeros((3, 2))
        weights[view, index] = 1
        evidence = histograms.out_of_fold(weights, coded, ())
        agreement = (evidence * (truth - truth.mean(0))).sum(1)
        errors = agreement.sum() / np.sqrt(2 * agreement @ agreement)
        assert histograms.significance[view, index] == pytest.approx(errors, rel=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_tallies_of_errors_are_those_of_the_other_sets(classes):
    rng = np.random.default_rng(0)
    labels, cells = rng.integers(classes, size=80, dtype=np.int32), rng.integers(6, size=80)
    weights, sets = rng.uniform(0.5, 2, 80), np.sort(rng.integers(5, size=80))
    probabilities = softmax(rng.normal(size=(80, classes)), 1).astype(np.float32)
    axis = CodedAxis(CategoryAxis("x", list(range(8))), cells)
    tallies = ErrorTallies([axis], labels, weights, probabilities)

    def plain_views(is_counted):
        added = np.array(constants.TALLY_PSEUDO_COUNTS)[:, None, None]
        counted = is_counted * weights
        observed, expected = (counted @ np.eye(classes)[labels]).T, (counted @ probabilities).T
        return as_scores(np.log((observed + added) / (expected + added)), 1)

    in_other_sets = (cells[:, None] == cells) & (sets[:, None] != sets)
    assert tallies.views(np.arange(80), sets) == pytest.approx(plain_views(in_other_sets), abs=1e-4)
    table = tallies.table(np.array([0, 1.0, 0]), weights, most_keys=4)
    assert set(table.keys) == set(np.argsort(np.bincount(cells, weights))[-4:])
    has_key = table.keys[:, None] == cells
    assert as_scores(table.evidence.T) == pytest.approx(plain_views(has_key)[1], abs=1e-4)
    assert table.counts == pytest.approx(has_key * weights @ np.eye(classes)[labels])


def test_a_weighted_sum_of_views():
    views = np.random.default_rng(0).normal(size=(4, 3, 50)).astype(np.float32)
    weights = np.array([0.5, 0, 2, 0])
    assert _weighted_sum(views, weights) == pytest.approx(np.tensordot(weights, views, 1), abs=1e-5)


@pytest.mark.parametrize("scores", [1, 3])
@pytest.mark.parametrize(("chance", "error"), [(1e6, 1e-4), (1.0, 0.1)], ids=["all", "sampled"])
def test_the_curvature_is_the_covariance_under_each_rows_probabilities(scores, chance, error):
    rng = np.random.default_rng(0)
    views = rng.normal(size=(3, scores, 10_000)).astype(np.float32)
    p = softmax(rng.normal(size=(max(scores, 2), 10_000)), 0)[-scores:].astype(np.float32)
    found = _drawn_deviations(views, np.array([0, 2]), scores, p, p * (1 - p), chance)
    x = np.concatenate([views[[0, 2]], np.eye(scores)[:, :, None].repeat(10_000, 2)])
    means = (x * p).sum(1)
    expected = np.einsum("akn,bkn,kn->ab", x, x, p) - means @ means.T
    assert found @ found.T == pytest.approx(expected, abs=error * expected.max())


def test_a_newton_step_ends_where_non_negative_least_squares_does():
    rng = np.random.default_rng(0)
    A, b, start = rng.normal(size=(200, 6)), 10 * rng.normal(size=200), rng.random(6)
    step = _newton_step(A.T @ (A @ start - b), A.T @ A, np.full(6, 2.0), start, bounded=6)
    best, _ = nnls(np.vstack([A, 2 * np.eye(6)]), np.append(b, np.zeros(6)))
    assert 0 < np.count_nonzero(best) < 6
    assert start + step == pytest.approx(best, abs=1e-3)
