"""Rows, labels and settings in the less common forms that Python users pass."""

import datetime as dt
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes
from tallybayes.data.schema import TYPE_OF_KIND
from tallybayes.data.spelling import kinds_by_column

X = np.random.default_rng(0).normal(size=(400, 2))
y = (X[:, 0] > 0.5) * 1


def test_a_series_of_priors_is_read_by_label():
    prior = pd.Series({1: 0.9, 0: 0.1})
    assert NaiveBayes(prior=prior).fit(X * 0, y).predict_proba([[0, 0]])[0] == pytest.approx(
        [0.1, 0.9]
    )


@pytest.mark.parametrize("dtype", [float, int])
def test_masked_cells_are_empty(dtype):
    masked = np.ma.masked_less((X * 100).astype(dtype), -80)
    plain = masked.astype(float).filled(np.nan)
    np.testing.assert_allclose(
        NaiveBayes().fit(masked, y).predict_proba(masked),
        NaiveBayes().fit(plain, y).predict_proba(plain),
    )


@pytest.mark.parametrize(
    ("form", "classes"),
    [
        (pl.Series, [dt.date(2020, 1, 1), dt.date(2021, 1, 1)]),
        (list, [1, 2**64 - 2, 2**64 - 1]),
        (lambda labels: np.array(labels, np.uint64), [1, 2**64 - 2, 2**64 - 1]),
        (lambda labels: pd.array([None, *labels[1:]]), [3, 4]),
        (lambda labels: pa.array([None, *labels[1:]]), [3, 4]),
    ],
)
def test_labels_keep_their_type(form, classes):
    found = NaiveBayes().fit(X, form((classes * 200)[:400])).classes_.tolist()
    assert [(type(label), label) for label in found] == [(type(it), it) for it in classes]


@pytest.mark.parametrize("name", ["spend", "plan", "joined", "review"])
@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize("alone", [False, True])
def test_a_column_waits_for_its_first_value_to_take_a_kind(customers, name, gap, alone):
    rows, labels = customers()
    rows = rows[[name]] if alone else rows
    first, later = (rows[:30].assign(**{name: gap}), labels[:30]), (rows[30:], labels[30:])
    rows = rows.assign(**{name: rows[name].mask(rows.index < 30)})
    whole = NaiveBayes().fit(rows, labels)
    for model in (
        NaiveBayes().partial_fit(*first).partial_fit(*later),
        NaiveBayes().fit(*first).update(*later),
        NaiveBayes().fit(*first).merge(NaiveBayes().fit(*later)),
    ):
        assert model.kinds_ == whole.kinds_
        np.testing.assert_allclose(model.predict_proba(rows), whole.predict_proba(rows), rtol=1e-9)


def test_objects_that_are_written_alike_are_one_category_in_any_batch():
    rows, labels = [[dt.date(2020, 1, 1)], ["2020-01-01"], ["x"], ["x"]], [0, 1, 1, 0]
    model = NaiveBayes(kinds="categorical").fit(rows[2:], labels[2:]).update(rows, labels)
    model.update(rows[:1], labels[:1])
    # Class 0 has the date in 2 of its 4 rows, and class 1 in 1 of its 3.
    joint = [(4 + 1) / 9 * (2 + 1) / 6, (3 + 1) / 9 * (1 + 1) / 5]
    assert np.exp(model.predict_joint_log_proba(rows[:1]))[0] == pytest.approx(joint)


def test_partial_fit_follows_changed_settings(customers):
    rows, labels = customers()
    model = NaiveBayes().fit(rows[:99], labels[:99]).set_params(alpha=5, ddof=0)
    np.testing.assert_allclose(
        model.partial_fit(rows[99:], labels[99:]).predict_proba(rows),
        NaiveBayes(alpha=5, ddof=0).fit(rows, labels).predict_proba(rows),
    )


def test_repeated_entries_of_a_sparse_row_add_up():
    model = NaiveBayes(kinds="poisson").fit(sparse.csr_array([[1, 0], [4, 2]]), [0, 1])
    apart = sparse.csr_array(([1.0, 1, 1], [0, 0, 0], [0, 3]), shape=(1, 2))
    np.testing.assert_allclose(
        model.predict_joint_log_proba(apart), model.predict_joint_log_proba([[3, 0]])
    )


def test_durations_are_days_in_any_container():
    frame = pd.DataFrame({"wait": pd.to_timedelta(X[:, 0].round(3), "D")})
    wanted = NaiveBayes().fit(X[:, :1].round(3), y).predict_proba(X[:, :1].round(3))
    for rows in (frame, frame.to_dict("records")):
        np.testing.assert_allclose(NaiveBayes().fit(rows, y).predict_proba(rows), wanted)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda model: model.predict({"x0": [1, 2], "x1": [1]}), "differ in length: 2 and 1"),
        (lambda model: model.predict({"x0": X, "x1": X}), "holds numbers, but this cell"),
        (lambda model: model.predict(X, costs=[1, 2]), "costs must say which label"),
        (lambda model: model.merge([model]), "Pass each one apart"),
        (lambda model: NaiveBayes(kinds=["gaussian"]).fit(X, y), "mapping from column to kind"),
    ],
)
def test_a_misshapen_argument_is_named(work, message):
    with pytest.raises(TallyError, match=message):
        work(NaiveBayes().fit(X, y))


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_threads_share_a_model(customers, learner):
    rows, labels = customers()
    wanted, fresh = learner().fit(rows, labels).predict_proba(rows), learner().fit(rows, labels)
    with ThreadPoolExecutor(4) as pool:
        assert all((found == wanted).all() for found in pool.map(fresh.predict_proba, [rows] * 8))


FORKING = """
import multiprocessing, sys, pandas as pd, pyarrow as pa
from tallybayes import NaiveBayes, TallyError, read_table

rows = pd.DataFrame([{"n": n + 0.5, "text": f"word {n % 3} of a long text"} for n in range(400)])
tables = [rows, pa.table(rows), rows.assign(n=rows.n.map("${}".format))]
rows.to_csv(sys.argv[1], index=False)

def work(index):
    try:
        table = tables[index] if tables[index:] else read_table(sys.argv[1])
        return NaiveBayes().fit(table, rows.n >= 200).predict(table).sum()
    except TallyError as error:
        return error.kind

print(*map(work, range(4)))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map(work, range(4)))
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_a_forked_child_works_or_says_why_it_cannot(tmp_path):
    command = [sys.executable, "-c", FORKING, tmp_path / "t.csv"]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert done.stdout.split() == [b"200"] * 7 + [b"forked-polars"], done.stderr


def test_an_unknown_kind_is_answered_with_every_kind():
    with pytest.raises(TallyError) as raised:
        kinds_by_column("xyz", ["age"])
    assert all(f'"{kind}"' in str(raised.value) for kind in TYPE_OF_KIND)


@pytest.mark.parametrize(
    "cells",
    [
        pd.array([2**60 + 1, None, 2**60 + 2]),
        pl.Series([2**60 + 1, None, 2**60 + 2]),
        pa.array([2**60 + 1, None, 2**60 + 2]),
    ],
)
def test_a_copy_keeps_every_digit_of_its_categories(cells):
    schema = NaiveBayes(kinds="categorical").fit({"x": cells}, [0, 1, 1]).input_schema_
    copy = schema.read({"x": cells}).copied(np.array([2, 1, 0]))
    assert copy.cells("x") == [2**60 + 2, None, 2**60 + 1]
