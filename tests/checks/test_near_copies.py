"""Snapshots and other rows that are nearly equal."""

import numpy as np
import pandas as pd
import pytest
from made_up_tables import categories, numbers, related, repeated, share_kept_together
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_digits, make_blobs

from tallybayes.checks import near_copies
from tallybayes.checks.neighbours import Metric, link_close_rows, nearest
from tallybayes.data.inputs import frame_source


def with_new_column(X, rng):
    return X.assign(balance=rng.normal(size=len(X)))


def with_load_and_noise(X, rng):
    return X.assign(load=(np.arange(len(X)) % 4).astype(str), noise=rng.normal(size=len(X)))


def with_three_columns_redrawn(X, rng):
    return X.assign(**{name: rng.normal(size=len(X)) for name in ("x0", "x5", "x7")})


def jittered(X, rng):
    return X + rng.normal(0, 0.05, X.shape)


def rounded_in_turn(X, rng):
    return X.where(np.broadcast_to(np.arange(len(X))[:, None] % 2 == 0, X.shape), X.round(3))


def with_cells_missing(X, rng):
    return X.mask(rng.random(X.shape) < 0.04)


@pytest.mark.parametrize(
    ("table", "change"),
    [
        *((numbers, change) for change in (with_new_column, with_load_and_noise, jittered)),
        *((numbers, change) for change in (with_three_columns_redrawn, rounded_in_turn)),
        (numbers, with_cells_missing),
        *((categories, change) for change in (with_new_column, with_load_and_noise)),
    ],
)
def test_snapshots_stay_together_and_count_once(table, change):
    X, y, subjects = repeated(*table(600), 4)
    found = related(change(X, np.random.default_rng(1)), y)
    assert share_kept_together(found.groups, subjects) > 0.97
    assert found.observations.sum() == pytest.approx(600, rel=0.1)
    assert [note.kind for note in found.notes] == ["related-rows"]


def test_subjects_that_drift_in_every_column():
    X, y, subjects = repeated(*numbers(500), 12)
    steps = np.random.default_rng(1).normal(0, 0.1, (500, 12, 8))
    found = related(X + steps.cumsum(1).reshape(X.shape), y)
    assert share_kept_together(found.groups, subjects) > 0.8
    # Subjects whose paths cross are taken for one.
    assert 300 < found.observations.sum() < 550


def test_noisy_measurements_are_held_out_together():
    X, y, subjects = repeated(*numbers(600), 5)
    found = related(X + np.random.default_rng(1).normal(0, 0.2, X.shape), y)
    assert share_kept_together(found.groups, subjects) > 0.75


def test_subjects_with_very_unequal_numbers_of_rows():
    rng = np.random.default_rng(1)
    X, y, subjects = repeated(*numbers(800), np.minimum(rng.zipf(1.8, 800), 50))
    found = related(jittered(with_new_column(X, rng), rng), y)
    assert share_kept_together(found.groups, subjects) > 0.97


def test_skewed_amounts_that_change_by_a_few_percent():
    X, y, subjects = repeated(*numbers(600), 4)
    found = related(np.exp(3 * X) * np.random.default_rng(1).lognormal(0, 0.1, X.shape), y)
    assert share_kept_together(found.groups, subjects) > 0.97


def test_a_hundred_snapshots_of_each_subject():
    X, y, subjects = repeated(*numbers(60), 100)
    found = related(with_new_column(X, np.random.default_rng(1)), y)
    assert share_kept_together(found.groups, subjects) == 1


def test_snapshots_whose_labels_change_are_worth_more_than_one_row():
    rng = np.random.default_rng(1)
    X, y, subjects = repeated(*numbers(500), 6)
    found = related(with_new_column(X, rng), y ^ (rng.random(len(y)) < 0.12))
    assert share_kept_together(found.groups, subjects) == 1
    assert 600 < found.observations.sum() < 1200


def test_a_large_table_is_judged_on_a_region_and_linked_throughout(monkeypatch):
    monkeypatch.setattr(near_copies, "_SEARCHED_CELLS", 0)
    X, y, subjects = repeated(*numbers(5000), 2)
    found = related(with_new_column(X, np.random.default_rng(1)), y)
    assert share_kept_together(found.groups, subjects) > 0.999


def test_texts_that_were_copied_with_small_changes():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 5)) for _ in range(800)]
    texts = pd.DataFrame({"text": [" ".join(rng.choice(words, 15)) for _ in range(300)]})
    X, y, subjects = repeated(texts, rng.integers(2, size=300), 3)
    assert len(set(related(texts, y[::3]).groups)) == 300
    X["text"] += [f" #{number}" for number in rng.integers(1000, size=len(X))]
    assert share_kept_together(related(X, y).groups, subjects) > 0.97


def parity_with_a_useless_column():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(1000, 6))
    return np.column_stack([bits, rng.normal(size=1000)]), bits.sum(1) % 2


def test_many_rows_of_few_subjects_with_noisy_labels():
    rng = np.random.default_rng(1)
    X, y, subjects = repeated(*numbers(100), 60)
    found = related(with_new_column(X, rng), y ^ (rng.random(len(y)) < 0.2))
    assert share_kept_together(found.groups, subjects) > 0.95


@pytest.mark.parametrize(
    "table",
    [
        parity_with_a_useless_column,
        lambda: make_blobs(900, 5, centers=60, cluster_std=0.05, random_state=0),
        lambda: load_digits(return_X_y=True),
    ],
    ids=["parity", "tight classes", "digits"],
)
def test_structure_that_is_there_to_be_learned_is_not_linked(table):
    found = related(*table())
    assert (found.observations == 1).all()
    assert len(set(found.groups)) == len(found.groups)


def test_the_note_and_the_subject_keys_know_which_columns_change():
    X, y, subjects = repeated(*numbers(300), 3)
    X = with_new_column(X, np.random.default_rng(1))
    found = related(X, y)
    assert found.notes[0].fields["names"] == list(X.columns.drop("balance"))
    batch = next(iter(frame_source(X, y).parts)).read().batch
    keys = found.groups_of(batch)
    assert (share_kept_together(keys, subjects), len(set(keys))) == (1, 300)


@pytest.mark.parametrize("table", [numbers, categories])
@pytest.mark.parametrize("change", [lambda X, rng: X, with_new_column])
def test_the_order_of_rows_and_columns_changes_no_key(table, change):
    rng = np.random.default_rng(1)
    X, y, _ = repeated(*table(500), rng.integers(1, 5, 500))
    X, order = change(X, rng), rng.permutation(len(y))
    first, second = related(X, y), related(X.iloc[order, ::-1], y[order])
    assert (first.groups[order] == second.groups).all()
    np.testing.assert_allclose(first.observations[order], second.observations)


def test_the_kernels_agree_with_comparing_every_pair():
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(5, 200)).repeat(3, 1) + rng.normal(0, 0.01, (5, 600))).astype("f4")
    points[4] = points[4].round(1)
    metric = Metric(*np.array([[1, 1, 1, 1, 0], [1, 1, 2, 0, 0], [0, 0, 0, 0, 0.1]], "f4"))
    differences = np.abs(points.T[:, None] - points.T)
    costs = np.minimum(differences * metric.slopes, metric.caps) + (differences > 0) * metric.steps
    distances, alone = costs.sum(2), np.arange(600)
    np.fill_diagonal(distances, np.inf)

    near = nearest(points, alone, np.arange(0, 600, 50), metric, 5)
    np.testing.assert_allclose(near.distances, np.sort(distances[::50])[:, :5], rtol=1e-5)
    assert (near.neighbours == np.argsort(distances[::50])[:, :5]).all()

    _, components = connected_components(distances <= 0.15)
    firsts = np.unique(components, return_index=True)[1][components]
    # Linking compares only some pairs, so it may miss a link, but it never invents one.
    linked = link_close_rows(points, alone, metric, 0.15, 50)
    assert (components[linked] == components).all()
    assert (linked == firsts).mean() > 0.98
    assert np.bincount(link_close_rows(points, alone, metric, 3.0, 10)).max() <= 10


def test_rows_along_a_line_for_each_class_are_no_subjects():
    X, y = numbers(400, 4)
    found = related(X[["x0", "x1"]].assign(outcome=10 * y + X["x0"]), y)
    assert len(set(found.groups)) == 400
