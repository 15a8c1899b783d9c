"""The tuned terms' arithmetic against plain versions and SciPy, and their checks on loading."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.stats import multivariate_t

from tallybayes import TallyError, TallyWarning, TunedNaiveBayes, load
from tallybayes.model.arrays import decode_array
from tallybayes.terms.forms import Standardised
from tallybayes.terms.tuned.bins import BinFinder, Feature, special_cells
from tallybayes.terms.tuned.histograms import smoothed
from tallybayes.terms.tuned.student_t import (
    Shrinkage,
    StudentT,
    log_densities,
    log_densities_by_number,
)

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
    y = ((X.a > 0) ^ (X.plan == "x")) + 2 * (X.b > X.c)
    models = [TunedNaiveBayes(pairs).fit(X, y) for pairs in (10, 0)]

    user, item = rng.integers(80, size=(2, 30_000))
    X = pd.DataFrame({"user": user, "item": item}, dtype="category")
    models.append(TunedNaiveBayes(related="none").fit(X, rng.random((80, 80))[user, item] < 0.5))

    subjects = np.arange(500).repeat(8)
    X = np.column_stack([rng.normal(size=(500, 7))[subjects], rng.normal(size=4000)])
    with pytest.warns(TallyWarning, match="one subject"):
        models.append(TunedNaiveBayes().fit(X, rng.integers(2, size=500)[subjects]))

    for model in models:
        path = tmp_path_factory.mktemp("tuned") / "model.json"
        model.save(path)
        for place, term in enumerate(json.loads(path.read_bytes())["model"]["terms"]):
            files.setdefault(term["term"], (path, place))
    projected = damaged(
        files, tmp_path_factory.mktemp("tuned"), "student_t projection", stored(np.eye(3))
    )
    files["projected"] = projected, files["student_t"][1]
    for path, _ in files.values():
        load(path)  # Only the damage may be the reason for a refusal.
    return files


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("number_histograms features 0 edges", [2.0, 1.0]),
        ("number_histograms features 0 edges", list(range(200))),
        ("number_histograms views 1 width", -1),
        ("number_histograms views 0 weights", [1.0]),
        ("number_histograms directions", [1, 0, 0]),
        ("number_histograms features 0 quantity", {"to": "no such column"}),
        ("interactions features 0 quantity", {"to": "no such column"}),
        ("number_histograms lines", {"shape": [1, 1, 4], "values": [0, 0, 0, 0]}),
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
    with pytest.raises(TallyError, match="damaged"):
        load(damaged(saved, tmp_path, place, value))


def stored(array):
    return {"shape": np.shape(array), "values": np.ravel(array).tolist()}


@pytest.mark.parametrize("tag", ["sparse_tables", "known_subjects"])
@pytest.mark.parametrize(
    ("place", "value", "reason"),
    [
        ("keys", [], "no keys"),
        ("keys 0", stored([]), "no keys"),
        ("keys 0", lambda keys: keys[None], "no keys"),
        ("keys 0", lambda keys: keys[1:], "has the shape"),
        ("keys 0", lambda keys: keys[::-1], "out of order"),
        ("keys 0", lambda keys: keys - keys[0] - 1, "out of order"),
        ("keys 0", lambda keys: keys + 2.0**53, "out of order"),
        ("keys 0", lambda keys: keys + 0.5, "whole number"),
        ("factors 0", [], "factor is absent"),
        ("factors 0 0", 0, "factor is out of range"),
        ("factors 0 0", 2**60, "factor is out of range"),
        ("tables 0", [], "no axis"),
        ("tables 0 0", {"type": "number", "feature": 99, "edges": []}, "unknown column"),
        ("tables 0 0", {"type": "category", "column": "?", "cells": [0, 1]}, "unknown column"),
        ("tables 0 0", {"type": "signature", "column": "?", "slot": 16}, "<= 15"),
        ("evidence", lambda table: table[1:], "has the shape"),
        ("evidence", lambda table: table[:, :1], "has the shape"),
        ("counts", lambda table: -table, "negative"),
    ],
)
def test_damaged_sparse_tables_are_refused(saved, tmp_path, tag, place, value, reason):
    with pytest.raises(TallyError, match=f"damaged: .*{reason}"):
        load(damaged(saved, tmp_path, f"{tag} {place}", value))


@pytest.mark.parametrize(
    ("place", "value", "reason"),
    [
        ("sparse_tables tables 0 0 cells", [0, 1], "no cell"),
        ("sparse_tables tables 0 0 cells 0", -1, ">= 0"),
        ("projected projection", lambda array: array[:, 1:], "has the shape"),
        ("projected projection", lambda array: array[0], "has the shape"),
        ("projected projection", lambda array: array[0, 0], "has the shape"),
        ("projected projection", lambda array: array[1:], "density|partner"),
        ("projected projection", lambda array: array[:0], "density"),
    ],
)
def test_a_damaged_axis_or_projection_is_refused(saved, tmp_path, place, value, reason):
    with pytest.raises(TallyError, match=f"damaged: .*({reason})"):
        load(damaged(saved, tmp_path, place, value))


def damaged(saved, folder, place, value):
    """A model file with this value in a term, or with an array changed by this function."""
    tag, *steps, last = (int(step) if step.isdigit() else step for step in place.split())
    path, term = saved[tag]
    file = json.loads(path.read_bytes())
    inner = file["model"]["terms"][term]
    for step in steps:
        inner = inner[step]
    inner[last] = stored(value(decode_array(inner[last]))) if callable(value) else value
    (folder / "model.json").write_text(json.dumps(file))
    return folder / "model.json"
