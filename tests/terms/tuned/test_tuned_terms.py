"""The tuned terms' arithmetic against plain versions and SciPy, and their checks on loading."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.stats import multivariate_t

from tallybayes import TallyError, TunedNaiveBayes, load
from tallybayes.terms.forms import Standardised
from tallybayes.terms.tuned.bins import BinFinder, Feature, special_cells
from tallybayes.terms.tuned.densities import Shrinkage, log_densities, log_densities_by_number
from tallybayes.terms.tuned.estimates import smoothed
from tallybayes.terms.tuned.student_t import StudentT

FINITE = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-5, 5).map(float)


@given(
    st.lists(st.lists(FINITE, unique=True, max_size=40), min_size=1, max_size=3), st.lists(FINITE)
)
def test_bins_are_those_of_a_binary_search(edges, others):
    features = [Feature("x", "number", sorted(own), 0, 1) for own in edges]
    on_edges = np.concatenate(edges)
    beside = [np.nextafter(on_edges, side * np.finfo(float).max) for side in (-1, 1)]
    numbers = np.concatenate([on_edges, *beside, others, [np.nan]])
    found = BinFinder(features, empty_bin=99).find(np.tile(numbers, (len(edges), 1)))
    for bins, feature in zip(found, features, strict=True):
        assert bins.tolist() == [*np.searchsorted(feature.edges, numbers[:-1]), 99]


def test_smoothing_is_a_kernel_over_ranks_that_leaves_the_empty_cells_apart():
    counts = np.random.default_rng(0).poisson(2, (1, 31, 3)).astype(float)
    rows = counts[0, :-1].sum(1)
    ranks = (rows.cumsum() - rows / 2) / rows.sum()
    kernel = np.exp(-np.abs(ranks[:, None] - ranks) / 0.01)
    assert smoothed(counts, 0.01, special_cells([]))[0] == pytest.approx(
        np.vstack([kernel @ counts[0, :-1], counts[0, -1]])
    )


@pytest.mark.parametrize("empty", [None, 0, 2, 4])
@pytest.mark.parametrize("own", [False, True])
def test_a_density_is_a_student_t_of_the_numbers_that_are_known(own, empty):
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    z = rng.normal(size=(5, 5)) @ rng.normal(size=(5, 90)) * (1 + labels) + labels
    numbers = [Standardised(name, "number", -99, 99, 0, 1, 0) for name in "abcde"]
    unshrunk = Shrinkage(0, 0, 0, 0)
    term = StudentT(
        list("abcde"),
        numbers,
        [1, 0, 0, 0, 0],
        [0.5] * 5,
        5.0,
        1.0,
        unshrunk,
        np.ones(3),
        np.zeros(0),
        1,
        1,
    )
    density = replace(term, products=term.sum_products(z, labels, np.ones(90))).densities[own]

    known = np.arange(5) != empty
    covariances = np.array([np.cov(z[known][:, labels == label]) for label in range(3)])
    expected = [
        multivariate_t(
            z[known][:, labels == label].mean(1),
            covariances[label] if own else covariances.mean(0),
            df=5,
        ).logpdf(z[known].T)
        for label in range(3)
    ]
    holed = np.where(known[:, None], z, np.nan)
    found = log_densities(density, holed)
    # The constant that all classes share is left out.
    assert np.ptp(found - expected) == pytest.approx(0, abs=1e-9)
    assert log_densities_by_number(density, holed).sum(1) == pytest.approx(found)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    rng, files = np.random.default_rng(0), {}
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=list("abc"))
    X["plan"] = rng.choice(list("xyz"), 1500)
    for pairs in (10, 0):
        path = tmp_path_factory.mktemp("tuned") / "model.json"
        TunedNaiveBayes(pairs).fit(X, ((X.a > 0) ^ (X.plan == "x")) + 2 * (X.b > X.c)).save(path)
        files |= {term["term"]: path for term in json.loads(path.read_bytes())["model"]["terms"]}
    return files


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("number_histograms features 0 edges", [2.0, 1.0]),
        ("number_histograms features 0 edges", list(range(200))),
        ("number_histograms views 1 width", -1),
        ("number_histograms views 0 weights", [1.0]),
        ("number_histograms directions", [1, 0, 0]),
        ("category_histograms totals units values 0", 0),
        ("student_t partners 0", -1),
        ("student_t numbers", []),
        ("student_t products values 20", -1e9),
        ("interactions splits values 0", 40),
        ("interactions splits values 0", -1),
        ("interactions splits values 2", 300),
        ("interactions encodings 0 codes", [0]),
        ("interactions places_empty", []),
        ("correction_tables tables 0", []),
        ("correction_tables tables 0 0 feature", 7),
        ("correction_tables tables 0 0 edges", [0.123]),
    ],
)
def test_a_damaged_term_is_refused(saved, tmp_path, place, value):
    tag, *path, last = (int(step) if step.isdigit() else step for step in place.split())
    file = json.loads(saved[tag].read_bytes())
    inner = next(term for term in file["model"]["terms"] if term["term"] == tag)
    for step in path:
        inner = inner[step]
    inner[last] = value
    (tmp_path / "model.json").write_text(json.dumps(file))
    with pytest.raises(TallyError, match="damaged"):
        load(tmp_path / "model.json")
