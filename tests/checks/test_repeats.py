"""Equal rows and weights: copies, real repeats, and tables of frequencies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up_tables import categories, numbers, related, repeated, share_kept_together
from scipy.sparse import random_array
from sklearn.datasets import load_iris

TITANIC = pd.read_csv(Path(__file__).parents[1] / "fixtures" / "textbook" / "titanic_counts.csv")


def assert_independent(found):
    assert len(set(found.groups)) == len(found.groups)
    assert (found.observations == 1).all()
    assert not found.notes


@pytest.mark.parametrize("table", [numbers, categories])
def test_rows_that_were_drawn_apart_are_independent(table):
    assert_independent(related(*table(2000)))


@pytest.mark.parametrize("encode", [pd.DataFrame, pd.get_dummies])
def test_the_people_on_the_titanic_are_each_an_observation(encode):
    people = TITANIC.loc[TITANIC.index.repeat(TITANIC.iloc[:, 4])]
    assert_independent(related(encode(people.iloc[:, :3]), people.iloc[:, 3]))


def test_a_label_that_one_column_decides_has_real_repeats():
    plans = np.arange(300) % 3
    assert_independent(related(pd.DataFrame({"plan": plans.astype(str)}), plans))


@pytest.mark.parametrize("encode", [pd.DataFrame, pd.get_dummies])
@pytest.mark.parametrize("columns", [3, 5])
def test_a_rule_over_a_few_categories_has_real_repeats(encode, columns):
    values = np.random.default_rng(0).integers(4, size=(3000, columns))
    X = pd.DataFrame(np.array(list("abcd"))[values]).add_prefix("x")
    assert_independent(related(encode(X), values[:, :3].sum(1) % 3))


def test_a_few_rows_may_have_most_of_the_copies():
    times = np.minimum(np.random.default_rng(0).zipf(1.8, 1000), 150)
    X, y, subjects = repeated(*numbers(1000), times)
    assert share_kept_together(related(X, y).groups, subjects) == 1


def test_equal_rows_that_mean_no_record_are_independent():
    X, y = numbers(2000)
    blank = pd.DataFrame(-9.0, index=range(300), columns=X.columns)
    assert_independent(related(pd.concat([X, blank]), np.append(y, np.arange(300) % 2)))


@pytest.mark.parametrize("table", [numbers, categories])
@pytest.mark.parametrize("how", ["bootstrap", "oversampling", "twice"])
def test_copies_stay_together_and_count_once(table, how):
    X, y = table(1500, bias=-2.5)
    rng = np.random.default_rng(1)
    drawn = {
        "bootstrap": rng.integers(1500, size=1500),
        "oversampling": np.append(np.arange(1500), rng.choice(np.flatnonzero(y), 7 * y.sum())),
        "twice": np.arange(3000) // 2,
    }[how]
    found = related(X.iloc[drawn], y[drawn])
    assert share_kept_together(found.groups, drawn) == 1
    assert found.observations.sum() == pytest.approx(len(set(drawn)), rel=0.2)
    assert [note.kind for note in found.notes] == ["related-rows"]


def test_repeated_loads_of_a_table_whose_rows_also_repeat_by_chance():
    X, y = categories(500)
    X, y, _ = repeated(X[["x0", "x1", "x2"]], y, 5)
    found = related(X, y)
    np.testing.assert_allclose(found.observations, 1 / 5)
    assert (np.unique_counts(found.groups).counts == 5).all()


def test_two_rounded_measurements_of_the_irises_repeat_by_chance():
    X, y = load_iris(return_X_y=True)
    assert_independent(related(X[:, 2:], y))


def test_copied_rows_of_a_sparse_matrix():
    matrix = random_array((300, 500), density=0.04, format="csr", rng=0)
    subjects = np.arange(900) // 3
    found = related(matrix[subjects], subjects % 2)
    assert share_kept_together(found.groups, subjects) == 1
    np.testing.assert_allclose(found.observations, 1 / 3)


def test_the_weights_of_a_frequency_table_are_observations():
    counts = TITANIC.iloc[:, 4]
    found = related(TITANIC.iloc[:, :3], TITANIC.iloc[:, 3], counts)
    np.testing.assert_allclose(found.observations, counts[counts > 0])

    exclusive_or = pd.DataFrame({"a": list("0011"), "b": list("0101")})
    np.testing.assert_allclose(related(exclusive_or, [0, 1, 1, 0], [25] * 4).observations, 25)

    X, y = categories(20_000)
    lines = X.assign(y=y).value_counts().reset_index()
    found = related(lines[X.columns], lines["y"], lines["count"])
    assert found.observations.sum() == pytest.approx(20_000)


@pytest.mark.parametrize("table", [numbers, categories])
@pytest.mark.parametrize("distinct", [False, True])
def test_class_weights_and_survey_weights_are_not(table, distinct):
    X, y = table(1500, bias=-1)
    if distinct:
        X = X.drop_duplicates()
        y = y[X.index]
    for weights in np.where(y, 8, 1), np.random.default_rng(0).integers(500, 3000, len(y)):
        assert_independent(related(X, y, weights))


def test_class_weights_on_a_table_of_every_combination_are_not():
    X = pd.DataFrame(np.indices([3] * 5).reshape(5, -1).T).add_prefix("x")
    y = (X.sum(axis=1) > 6).to_numpy()
    assert_independent(related(X, y, np.where(y, 8, 2)))


def test_a_small_change_in_the_weights_changes_little():
    X, y = categories(1000)
    exact, nudged = (related(X, y, np.where(y, weight, 1)) for weight in (8, 8.001))
    assert (exact.groups == nudged.groups).all()
    counts = TITANIC.iloc[:, 4]
    exact, nudged = (
        related(TITANIC.iloc[:, :3], TITANIC.iloc[:, 3], counts * f) for f in (1, 0.999)
    )
    np.testing.assert_allclose(exact.observations, nudged.observations, rtol=0.02)


def test_named_groups_hold_rows_together_but_leave_them_observations():
    hospitals = np.arange(1000) % 10
    found = related(*numbers(1000), groups=hospitals)
    assert share_kept_together(found.groups, hospitals) == 1
    assert len(set(found.groups)) == 10
    assert (found.observations == 1).all()


def test_named_groups_replace_the_search():
    X, y, subjects = repeated(*numbers(500), 2)
    assert_independent(related(X, y, groups=np.arange(1000)))
    found = related(X, y, groups=subjects)
    assert share_kept_together(found.groups, subjects) == 1
    np.testing.assert_allclose(found.observations, 1 / 2)


@pytest.mark.parametrize("tables", [2, 3, 12])
def test_stacked_tables_of_frequencies_are_frequencies(tables):
    drawn = (categories(5000, seed=seed) for seed in range(tables))
    lines = pd.concat(X.iloc[:, :4].assign(y=y).value_counts().reset_index() for X, y in drawn)
    found = related(lines.iloc[:, :4], lines["y"], lines["count"])
    assert found.observations.sum() == pytest.approx(5000 * tables)


def test_a_repeated_line_leaves_a_table_of_frequencies_one():
    lines = pd.concat([TITANIC, TITANIC.nlargest(1, TITANIC.columns[4])])
    found = related(lines.iloc[:, :3], lines.iloc[:, 3], lines.iloc[:, 4])
    assert found.observations.sum() == pytest.approx(lines.iloc[:, 4].sum())


@pytest.mark.parametrize(("rows", "columns"), [(40, 6), (40, 2), (300, 3), (1500, 4)])
def test_a_survey_of_few_questions_is_no_table_of_frequencies(rows, columns):
    for seed in range(5):
        X, y = categories(rows, seed=seed)
        weights = np.random.default_rng(seed).integers(500, 4000, rows)
        assert related(X.iloc[:, :columns], y, weights).observations.max() == 1


def test_a_code_beside_its_name_makes_no_copies():
    X, y = categories(6000)
    shop = np.random.default_rng(1).integers(200, size=6000)
    assert_independent(related(X[["x0"]].assign(code=shop * 7, name=[f"s{s}" for s in shop]), y))


@pytest.mark.parametrize("seed", range(4))
def test_members_who_vote_alike_are_no_copies_until_they_are_copied(seed):
    rng = np.random.default_rng(seed)
    party, loyalty = rng.integers(2, size=450), rng.beta(6, 1, (450, 1))
    usual = np.where(party[:, None], *rng.integers(2, size=(2, 16)))
    X = pd.DataFrame(np.where(usual ^ (rng.random((450, 16)) > loyalty), "y", "n"))
    assert len(set(related(X, party).groups)) == 450
    drawn = np.repeat(np.arange(450), rng.integers(1, 6, 450))
    rare = ~X.duplicated(keep=False).to_numpy()[drawn]
    found = related(X.iloc[drawn[rare]], party[drawn[rare]])
    assert share_kept_together(found.groups, drawn[rare]) == 1
