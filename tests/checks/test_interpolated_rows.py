"""Rows that SMOTE made up."""

import numpy as np
import pytest
from made_up_tables import numbers, related
from sklearn.neighbors import NearestNeighbors


def with_smote(X, y, times):
    """Chawla's method: a random point between a rare row and one of its five nearest."""
    rng = np.random.default_rng(1)
    rare = X[y == 1]
    neighbours = NearestNeighbors(n_neighbors=5).fit(rare).kneighbors()[1]
    starts = rng.integers(len(rare), size=times * len(rare))
    ends = neighbours[starts, rng.integers(5, size=len(starts))]
    made = rare[starts] + rng.random((len(starts), 1)) * (rare[ends] - rare[starts])
    return np.vstack([X, made]), np.append(y, np.ones(len(made), int))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_made_up_rows_are_no_observations(dtype):
    X, y = numbers(1000, bias=-2)
    more_X, more_y = with_smote(X.to_numpy(), y, 5)
    found = related(more_X.astype(dtype), more_y)
    assert found.observations[:1000].mean() > 0.99
    assert found.observations[1000:].mean() < 0.03
    assert found.notes[-1].kind == "interpolated-rows"


def test_real_rows_that_line_up_are_observations():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    one_quantity_in_four_units = rng.normal(size=(600, 1)) * [1, 2.54, 0.3, 7.1]
    a_scaled_grid = np.indices([10, 10, 6]).reshape(3, -1).T / 7
    for X in one_quantity_in_four_units, a_scaled_grid:
        assert (related(X, y).observations == 1).all()
