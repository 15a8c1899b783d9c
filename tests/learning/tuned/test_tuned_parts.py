"""Each fast part of the tuned model against a plain version of it."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import multivariate_t

from tallybayes import TallyError, TunedNaiveBayes, load
from tallybayes.learning.tuned.binning import choose_bins
from tallybayes.learning.tuned.views import joint_views, table_views
from tallybayes.learning.tuned.weights import Fit, as_scores
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.tuned.bins import BinFinder, Feature, smoothed
from tallybayes.terms.tuned.grid import Grid
from tallybayes.terms.tuned.joint import FREEDOM, Joint, Scale

FINITE = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-5, 5).map(float)


@given(
    st.lists(st.lists(FINITE, unique=True, max_size=40), min_size=1, max_size=3), st.lists(FINITE)
)
def test_bins_are_those_of_a_binary_search(edges, others):
    features = [Feature("x", "number", sorted(it), 0, 1) for it in edges]
    on_edges = np.concatenate(edges)
    beside = [np.nextafter(on_edges, side * np.finfo(float).max) for side in (-1, 1)]
    numbers = np.concatenate([on_edges, *beside, others, [np.nan]])
    finder, found = BinFinder(features), np.empty((len(edges), len(numbers)), np.int32)
    assert not finder.find(np.tile(numbers, (len(edges), 1)), found)
    for at, feature in enumerate(features):
        expected = np.append(np.searchsorted(feature.edges, numbers[:-1]), finder.lines - 1)
        assert np.array_equal(found[at] - at * finder.lines, expected)


def test_a_frequent_value_takes_one_bin_and_leaves_the_rest_to_share():
    rng = np.random.default_rng(0)
    numbers = np.array([np.r_[np.zeros(9000), rng.random(1000) + 1], rng.integers(4, size=10_000)])
    spiked, few = choose_bins(["a", "b"], ["number"] * 2, numbers, 2)
    assert 0 < spiked.edges[0] < 1
    assert len(spiked.edges) > 150
    assert few.edges == [0.5, 1.5, 2.5]


def test_smoothing_is_a_kernel_over_ranks():
    counts = np.random.default_rng(0).poisson(2, (1, 30, 3)).astype(float)
    rows = counts[0].sum(1)
    ranks = (rows.cumsum() - rows / 2) / rows.sum()
    kernel = np.exp(-np.abs(ranks[:, None] - ranks) / 0.01)
    assert smoothed(counts, 0.01)[0] == pytest.approx(kernel @ counts[0])


def counted_joint(z, labels, weights, binned=False):
    joint = Joint([Scale(at, 0, 1) for at in range(len(z))], binned)
    return replace(joint, products=joint.sum_products(z, labels, weights, 3))


@pytest.fixture
def cloud():
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    return rng.normal(size=(6, 6)) @ rng.normal(size=(6, 90)) / 2 + labels / 2, labels


@pytest.mark.parametrize("own", [False, True])
def test_a_bell_is_a_student_t_density(cloud, own):
    z, labels = cloud
    bell = counted_joint(z, labels, np.ones(90)).bell(own)
    assert bell.means == pytest.approx(pd.DataFrame(z.T).groupby(labels).mean(), abs=1e-3)
    shapes = np.linalg.inv(bell.whiten.transpose(0, 2, 1) @ bell.whiten)
    expected = [
        multivariate_t(*it, FREEDOM).logpdf(z.T) for it in zip(bell.means, shapes, strict=True)
    ]
    assert np.ptp(bell.evidence(z) - expected) < 1e-9
    z[np.random.default_rng(1).random(z.shape) < 0.3] = np.nan
    assert bell.split(z).sum(1) == pytest.approx(bell.evidence(z))


def test_bells_without_a_row_are_those_of_counting_again(cloud):
    z, labels = cloud
    views = joint_views(counted_joint(z, labels, np.ones(90)), z, labels, np.ones(90))
    for own, view in enumerate(views):
        again = [
            counted_joint(z, labels, 1 - np.eye(90)[row]).bell(own).evidence(z)[:, row]
            for row in range(90)
        ]
        within = counted_joint(z, labels, np.ones(90)).bell(own).evidence(z)
        # The row stays in the small part of each covariance that is borrowed.
        errors = [np.abs(np.diff(it - np.array(again).T, axis=0)).mean() for it in (view, within)]
        assert errors[0] < errors[1] / 8


@pytest.mark.parametrize("classes", [2, 3])
def test_tables_without_a_row_are_those_of_counting_again(classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=200)
    lines = ((labels + rng.binomial(4, 0.3, 200)) % 5).astype(np.int32)[None]

    def counted(weights):
        grid = Grid(
            [Feature("x", "number", [0.5, 1.5, 2.5, 3.5], 0, 4)], Categorical([]), width=0.2
        )
        rows = np.bincount(labels, weights)
        return replace(grid, counts=grid.count_bins(lines, labels, weights, classes), rows=rows)

    ones = np.ones(200)
    found = table_views(counted(ones), np.array([0]), lines, ones, Fit(labels, ones, ones, classes))
    for row in range(20):
        grid = counted(1 - np.eye(200)[row])
        for view, members in zip(found.views, found.members, strict=True):
            expected = grid.evidence(members)[lines[0, row]]
            gaps = view[:, row] if classes == 2 else np.diff(view[:, row])
            assert gaps == pytest.approx(np.diff(expected), abs=0.01)


@pytest.mark.parametrize("classes", [2, 4])
def test_weights_are_those_of_a_general_optimiser(classes):
    rng = np.random.default_rng(0)
    labels, sizes = rng.integers(classes, size=3000), rng.uniform(0.5, 1.5, 3000)
    truth = labels == np.arange(classes)[:, None]
    views = rng.normal(size=(5, classes, 3000)) + np.multiply.outer([1, 0.5, 0, -1, 0.2], truth)
    views[1] += views[0]
    fit = Fit(labels, np.ones(3000), sizes, classes)
    fit.add(as_scores(views, 1).astype(np.float32), ridge=3)

    def objective(found):
        scores = np.tensordot(found[:5], views, 1) + found[5:, None]
        return -(log_softmax(scores, 0) * truth * sizes).sum() + 3 * (found[:5] ** 2).sum()

    bounds = [(0, None)] * 5 + [(None, None)] * classes
    best = minimize(objective, np.zeros(len(bounds)), bounds=bounds).x
    assert fit.fitted[0] == pytest.approx(best[:5], abs=0.02)
    assert fit.fitted[0][3] == 0


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=list("abc")).assign(
        plan=rng.choice(list("xyz"), 1500)
    )
    path = tmp_path_factory.mktemp("tuned") / "model.json"
    TunedNaiveBayes().fit(X, ((X.a > 0) ^ (X.plan == "x")) + 2 * (X.b > X.c)).save(path)
    return path


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("crossings 0 sides 0 axis", 4),
        ("crossings 0 sides 0 axis", -1),
        ("crossings 0 sides", []),
        ("crossings 0 cells 0", 5000),
        ("crossings 0 sides 0 edges", [0.123]),
        ("grid features 0 edges", [2.0, 1.0]),
        ("grid features 0 edges", list(range(200))),
        ("grid width", 0),
        ("joint scales 0 feature", 3),
        ("joint scales 0 partner", -1),
        ("joint scales", []),
        ("joint products values 15", -1e9),
        ("joint", None),
        ("weights tables", [1.0]),
    ],
)
def test_a_damaged_term_is_refused(saved, tmp_path, place, value):
    file = json.loads(saved.read_bytes())
    *path, last = (int(step) if step.isdigit() else step for step in place.split())
    inner = file["model"]["terms"][0]
    for step in path:
        inner = inner[step]
    inner[last] = value
    (tmp_path / "model.json").write_text(json.dumps(file))
    with pytest.raises(TallyError, match="damaged"):
        load(tmp_path / "model.json")
