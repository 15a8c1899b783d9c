"""The sample of a table that is too large to learn from whole."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tallybayes.data.inputs import frame_source
from tallybayes.data.source import Reiterable
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import survey

ROWS = 120_000


def sample_frame(found):
    return pd.DataFrame(found.sample.batch.numbers(["a", "b"]), columns=["a", "b"])


def surveyed(X, y, streamed, size=6000, **extras):
    source = frame_source(X, y, **extras)
    if streamed:
        parts = source.parts
        source = replace(source, parts=Reiterable(lambda: parts))
    return survey(source, Runner(1), size)


def drawn_rows(found):
    rows = sample_frame(found).assign(label=found.sample.labels)
    return rows.sort_values(list(rows)).to_numpy()


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(ROWS, 2)), columns=["a", "b"])
    return X, np.digitize(X["a"], [0, 3.2])


@pytest.mark.parametrize("streamed", [False, True])
def test_the_sample_does_not_depend_on_the_order_of_rows(table, streamed):
    X, y = table
    order = np.argsort(y)
    found = surveyed(X, y, streamed)
    assert np.array_equal(
        drawn_rows(found), drawn_rows(surveyed(X.iloc[order], y[order], streamed))
    )
    assert found.sample.batch.rows == pytest.approx(6000, rel=0.05)
    # The rare class is kept whole.
    assert found.stands_for == pytest.approx([20, 20, 1], rel=0.06)


@pytest.mark.parametrize("streamed", [False, True])
def test_copies_are_drawn_together(table, streamed):
    X, y = table
    rows = np.arange(ROWS) % (ROWS // 3)
    found = surveyed(X.iloc[rows], y[rows] > 0, streamed)
    assert set(sample_frame(found).value_counts()) == {3}


@pytest.mark.parametrize("streamed", [False, True])
def test_common_rows_are_drawn_in_proportion(table, streamed):
    X, y = table[0].round(), table[0]["a"].to_numpy() > 0.2
    found = surveyed(X, y, streamed)
    shares = sample_frame(found).value_counts(normalize=True)
    assert shares.sub(X.value_counts(normalize=True), fill_value=0).abs().max() < 0.015
    assert np.array_equal(drawn_rows(found), drawn_rows(surveyed(X[::-1], y[::-1], streamed)))


@pytest.mark.parametrize("estimate", [0.5, 1.05, 3])
def test_the_sample_does_not_depend_on_the_estimate_of_the_rows(table, estimate):
    source = frame_source(*table).mapped(lambda rows: rows)
    found = survey(replace(source, rows=int(estimate * ROWS)), Runner(1), 6000)
    assert np.array_equal(drawn_rows(found), drawn_rows(surveyed(*table, streamed=False)))


def test_large_rows_share_the_room_whatever_their_order(table):
    def room(batch):
        return np.abs(batch.numbers(["b"])[:, 0]) / 1000

    X, y = table
    found, by_size = (
        survey(frame_source(X.iloc[order], y[order] > 0), Runner(1), 10**6, room=room)
        for order in (np.arange(ROWS), np.argsort(X["b"].abs().to_numpy()))
    )
    assert room(found.sample.batch).sum() == pytest.approx(1, rel=0.1)
    assert np.array_equal(drawn_rows(found), drawn_rows(by_size))


def test_the_sample_stays_bounded_when_the_table_is_longer_than_its_estimate(table):
    source = frame_source(*table).mapped(lambda rows: rows)
    source.rows = 1000
    assert survey(source, Runner(1), 2000).sample.batch.rows < 4500


def test_sampled_rows_keep_their_labels_weights_and_groups(table):
    X, y = table
    found = surveyed(X, y, False, weights=X["b"].abs(), groups=X["b"] > 0)
    rows = sample_frame(found)
    assert (found.sample.labels == np.digitize(rows["a"], [0, 3.2])).all()
    assert (found.sample.weights == rows["b"].abs()).all()
    assert (
        (found.sample.groups == found.sample.groups[0]) == (rows["b"] * rows["b"].iloc[0] > 0)
    ).all()
