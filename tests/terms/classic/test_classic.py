"""The classic model on awkward tables."""

import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats

from tallybayes import NaiveBayes, TallyError, TallyWarning, load
from tallybayes.data import limits

rng = np.random.default_rng(0)
ABBB = ["a", "b", "b", "b"]
AWKWARD = {
    "unseen category": ([["x"], ["y"], ["x"], ["y"]], ABBB, [["z"]]),
    "empty cells": ([[1.0], [np.nan], [2.0], [None]], ABBB, [[np.nan], [3.0]]),
    "a class with no value": ([[None, None], [1.0, "x"], [2.0, "y"], [4.0, "x"]], ABBB, [[1, "x"]]),
    "no value at all": ([[None], [None], [None], [None]], ABBB, [["x"]]),
    "a class with one row": ([[1.0], [2.0], [3.5], [4.0]], ABBB, [[1.0], [1e300]]),
    "one class": ([[1.0], [2.0]], ["a", "a"], [[9.0]]),
    "one row": ([[1.0, "x"]], ["a"], [[2.0, "y"]]),
    "wide": (rng.normal(size=(30, 2000)), np.arange(30) % 3, rng.normal(size=(5, 2000)) * 9),
    "no words": (["", "!", None, "?"], ABBB, ["word", ""]),
}


def peak_bytes(work):
    work()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("name", AWKWARD)
def test_probabilities_are_always_probabilities(name, alpha):
    X, y, rows = AWKWARD[name]
    model = NaiveBayes(alpha).fit(X, y)
    probabilities = model.predict_proba(rows)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert (model.classes_[probabilities.argmax(1)] == model.predict(rows)).all()
    assert np.isfinite(model.feature_importances_).all()


@pytest.mark.parametrize("value", [5, 0.1])
def test_a_constant_column_leaves_the_prior(value):
    model = NaiveBayes(prior="empirical").fit([[value]] * 4, ABBB)
    np.testing.assert_allclose(model.predict_proba([[value], [99]]), [[0.25, 0.75]] * 2)


def test_a_class_with_no_spread_borrows_the_pooled_variance():
    model = NaiveBayes(prior="uniform").fit([[0], [1], [3], [5]], ABBB)
    wanted = np.log(0.5) + stats.norm.logpdf(2, [0, 3], 2)
    np.testing.assert_allclose(model.predict_joint_log_proba([[2]])[0], wanted)


def test_a_column_that_is_constant_in_each_class_separates_them():
    y = np.arange(40) % 2
    assert NaiveBayes().fit(y[:, None] * 0.5, y).predict_proba([[0.5]])[0, 1] > 0.999


def test_variance_survives_float32_far_from_zero():
    X = (10_000 + rng.normal(size=(200_000, 1))).astype(np.float32)
    peak = NaiveBayes().fit(X, np.zeros(len(X))).predict_joint_log_proba([[X.mean(dtype=float)]])
    assert np.exp(-2 * peak[0, 0]) / (2 * np.pi) == pytest.approx(X.var(dtype=float, ddof=1), 1e-9)


def test_a_large_code_costs_no_more_memory_than_a_small_one():
    y = np.arange(100) % 2
    small, large = (
        peak_bytes(lambda code=code: NaiveBayes(kinds="categorical").fit(y[:, None] * code, y))
        for code in (1, 1_000_000)
    )
    assert large < small + 20_000


@pytest.mark.parametrize("kinds", ["gaussian", "categorical"])
def test_fitting_adds_a_tenth_of_the_input_at_most(kinds):
    X, y = rng.integers(9, size=(400_000, 50)), rng.integers(5, size=400_000)
    assert peak_bytes(lambda: NaiveBayes(kinds=kinds, n_jobs=2).fit(X, y)) < X.nbytes / 10


def test_a_sparse_matrix_is_never_made_dense():
    X = sparse.eye_array(20_000, 100_000, format="csr")
    fit = NaiveBayes().fit
    assert peak_bytes(lambda: fit(X, np.arange(20_000) % 2).predict(X)) < 30e6


def test_unseen_values_are_skipped_or_counted():
    X = [["x"], ["y"], ["x"], ["y"]]
    with pytest.warns(TallyWarning, match=r'2 values .* "x0" \(2\)'):
        skipped = NaiveBayes().fit(X, ABBB).predict_joint_log_proba([["z"], ["w"], [None]])
    np.testing.assert_allclose(np.exp(skipped), [[2 / 6, 4 / 6]] * 3)
    counted = NaiveBayes(unseen="count").fit(X, ABBB).predict_joint_log_proba([["z"], [None]])
    np.testing.assert_allclose(np.exp(counted), [[2 / 6 / 3, 4 / 6 / 5], [2 / 6, 4 / 6]])


def test_the_prior_decides_where_every_class_is_impossible():
    model = NaiveBayes(alpha=0).fit([["x", "p"], ["y", "q"], ["y", "q"], ["y", "q"]], ABBB)
    with pytest.warns(TallyWarning, match="1 row every class has probability zero.*Smooth"):
        probabilities = model.predict_proba([["x", "q"], ["x", "p"]])
    np.testing.assert_allclose(probabilities, [[0.25, 0.75], [1, 0]])


def test_unsmoothed_bernoulli_text_rules_out_by_presence_and_by_absence():
    model = NaiveBayes(0, kinds="bernoulli").fit(["up", "up down", "down", "down"], list("aabb"))
    joint = np.exp(model.predict_joint_log_proba(["up", "down", "other"]))
    np.testing.assert_allclose(joint, [[0.25, 0], [0, 0.5], [0, 0]])


def test_dates_are_held_within_the_training_range():
    days = [[dt.date(2024, 1, day)] for day in (1, 5, 9, 20)]
    model = NaiveBayes().fit(days, list("aabb"))
    late, last = model.predict_proba([[dt.date(2090, 1, 1)], [dt.date(2024, 1, 20)]])
    np.testing.assert_allclose(late, last)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: pl.DataFrame(frame.astype(object).where(frame.notna(), None).to_dict("list")),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"plan": "category", "review": object}),
        lambda frame: frame.assign(
            joined=frame.joined.dt.tz_localize("UTC").dt.tz_convert("+08:00")
        ),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: frame.to_dict("records"),
    ],
)
@pytest.mark.parametrize("rows", [100, 1000])
def test_every_kind_of_table_gives_the_same_model(customers, convert, rows):
    X, y = customers(rows)
    wanted, model = NaiveBayes().fit(X, y), NaiveBayes().fit(convert(X), y.tolist())
    kinds = ["gaussian"] * 3 + ["categorical"] * 2 + ["gaussian", "multinomial"]
    assert list(model.kinds_.values()) == kinds
    np.testing.assert_allclose(model.predict_proba(convert(X)), wanted.predict_proba(X), 1e-9)
    np.testing.assert_allclose(wanted.predict_proba(convert(X)), wanted.predict_proba(X), 1e-9)


def test_arrow_tables():
    arrow = pytest.importorskip("pyarrow")
    columns = {"size": [1.0, 2.0, None, 5.0], "colour": ["x", None, "y", "y"]}
    model = NaiveBayes().fit(arrow.table(columns), arrow.chunked_array([ABBB]))
    wanted = NaiveBayes().fit(columns, ABBB).predict_proba(columns)
    np.testing.assert_allclose(model.predict_proba(arrow.table(columns)), wanted)


def test_columns_are_matched_by_name(customers):
    X, y = customers()
    model = NaiveBayes().fit(X, y)
    shuffled = X[X.columns[::-1]].assign(extra="?")
    assert (model.predict_proba(shuffled) == model.predict_proba(X)).all()
    with pytest.raises(TallyError, match='"plan"'):
        model.predict(X.drop(columns="plan"))


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [-1, 10**12],
        [0.5, 1.5],
        [" A", "a"],
        ["01", "1"],
        [dt.date(2024, 1, 1), dt.date(2024, 1, 2)],
    ],
)
def test_labels_come_back_as_they_went_in(labels, tmp_path):
    model = NaiveBayes().fit([["x"], ["y"]] * 2, labels * 2)
    model.save(tmp_path / "m")
    for estimator in (model, load(tmp_path / "m")):
        found = estimator.predict([["x"], ["y"]]).tolist()
        assert found == labels
        assert list(map(type, found)) == list(map(type, labels))


def test_values_from_python_are_never_merged():
    model = NaiveBayes().fit([["a"], ["A"], ["a "]] * 3, [0, 1, 2] * 3)
    assert model.predict([["a"], ["A"], ["a "]]).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "identifier", [np.arange(300) + 1000, [f"C{number}" for number in range(300)]]
)
def test_an_identifier_in_a_sorted_table_is_left_out(identifier):
    X, y = pd.DataFrame({"id": identifier, "x": rng.normal(size=300)}), np.arange(300) // 100
    with pytest.warns(TallyWarning, match='Left out "id"'):
        model = NaiveBayes().fit(X, y)
    wanted = NaiveBayes().fit(X[["x"]], y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X[["x"]]), wanted)
    stream = NaiveBayes()
    for start in range(0, 300, 7):
        stream.partial_fit(X[start : start + 7], y[start : start + 7])
    np.testing.assert_allclose(stream.predict_proba(X), wanted)
    assert not NaiveBayes(kinds={"id": "categorical"}).fit(X, y).left_out_


@pytest.mark.parametrize(
    "values", [rng.choice(10**5, 300, False), rng.integers(400, size=300), np.arange(300) * 0.5]
)
def test_other_distinct_numbers_are_kept(values):
    assert not NaiveBayes().fit(values[:, None], np.arange(300) % 2).left_out_


def test_rare_values_are_pooled_past_the_bound(monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 10)
    cells = ["x"] * 50 + ["y"] * 50 + [f"rare {number}" for number in range(40)]
    with pytest.warns(TallyWarning, match="37 rows, were pooled"):
        model = NaiveBayes().fit(pd.DataFrame({"c": cells}), [0] * 50 + [1] * 90)
    joint = np.exp(model.predict_joint_log_proba({"c": ["x", "rare 39"]}))
    np.testing.assert_allclose(joint[:, 1], np.array([1, 38]) / (90 + 6) * 91 / 142)


def test_priors_and_costs():
    model = NaiveBayes(prior={"b": 0.1, "a": 0.9}).fit([[5]] * 4, ABBB)
    np.testing.assert_allclose(model.predict_proba([[5]]), [[0.9, 0.1]])
    assert model.predict([[5]], costs={"b": 8})[0] == "a"
    assert model.predict([[5]], costs={"b": 10})[0] == "b"


def test_rows_without_a_label_are_left_out_and_counted():
    with pytest.warns(TallyWarning, match="2 rows with no label"):
        model = NaiveBayes(0).fit([[5]] * 6, [*ABBB, None, np.nan])
    np.testing.assert_allclose(model.predict_proba([[5]]), [[0.25, 0.75]])


def test_partial_fit_makes_room_for_announced_classes():
    model = NaiveBayes().partial_fit([[1.0], [2.0]], ["b", "b"], classes=["a", "b"])
    assert model.classes_.tolist() == ["a", "b"]
    assert model.predict_proba([[None], [99.0]]).tolist() == [[0, 1], [0, 1]]


FRAME = pd.DataFrame({"size": [1.0, 2, 3, 5], "w": [1, -1, 1, 1], "y": ABBB})


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, (FRAME, "y", "w"), 'weights in "w"'),
        ({}, (FRAME.replace(5, np.inf), "y"), '"size" holds infinity'),
        ({"kinds": {"w": "poisson"}}, (FRAME, "y"), '"w" is read as counts'),
        ({"kinds": {"sise": "poisson"}}, (FRAME, "y"), 'Did you mean "size"'),
        ({"kinds": "gausian"}, (FRAME, "y"), 'Did you mean "gaussian"'),
        ({"prior": {"a": -1, "b": 2}}, (FRAME, "y"), 'prior of "a"'),
        ({"prior": {"a": 0.5, "c": 0.5}}, (FRAME, "y"), 'no probability for "b"'),
        ({"alpha": -1}, (FRAME, "y"), "alpha"),
        ({}, ([[1]] * 9, pd.Series(rng.random(9), name="price")), '"price" is continuous'),
        ({}, (FRAME, ["a"]), "4 rows but 1"),
        ({}, ([[1, 2], [3]], ["a", "b"]), "differ in length"),
        ({}, (sparse.csr_array([[0, -1.0]]), ["a"]), '"x1" is read as counts'),
    ],
)
def test_bad_input_is_named(settings, arguments, message):
    with pytest.raises(TallyError, match=message):
        NaiveBayes(**settings).fit(*arguments)


def test_infinity_is_refused_when_predicting():
    with pytest.raises(TallyError, match='"size" holds infinity'):
        NaiveBayes().fit(FRAME, "y").predict(FRAME.replace(5, -np.inf))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (NaiveBayes(alpha=2).fit(FRAME, "y"), "alpha is 1.0 in one and 2.0"),
        (NaiveBayes().fit(FRAME.drop(columns="w"), "y"), 'only one has "w"'),
        (NaiveBayes(kinds={"w": "categorical"}).fit(FRAME, "y"), '"w" is gaussian in one and cat'),
    ],
)
def test_merge_names_the_difference(other, message):
    with pytest.raises(TallyError, match=message):
        NaiveBayes().fit(FRAME, "y").merge(other)


@pytest.mark.parametrize(
    ("values", "kinds", "is_noted"),
    [
        ([1, 2, 3] * 5, None, True),
        ([1, 2, None] * 5, None, True),
        ([1, 2, 3] * 5, "gaussian", False),
        ([1, 2.5, 3.5] * 5, None, False),
        ([*range(7), *range(8)], None, False),
    ],
)
def test_a_few_whole_values_get_a_note(values, kinds, is_noted):
    notes = NaiveBayes(kinds=kinds).fit({"x": values}, [0] * 6 + [1] * 9).notes_
    assert any('"categorical" with kinds' in note for note in notes) == is_noted


def test_a_time_of_day_is_read_in_hours():
    hours = [8, 9, 10, 15, 17, 22]
    times = {"t": [dt.time(hour) for hour in hours]}
    expected = NaiveBayes().fit({"t": hours}, list("aaabbb")).predict_joint_log_proba({"t": hours})
    found = NaiveBayes().fit(times, list("aaabbb")).predict_joint_log_proba(times)
    np.testing.assert_allclose(found, expected)
