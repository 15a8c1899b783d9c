"""Shares of an interaction against the definition of Shapley values."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from tallybayes import NaiveBayes, TunedNaiveBayes
from tallybayes.explain.explanation import Explanation
from tallybayes.explain.query import read_query
from tallybayes.model.attribution import Attribution
from tallybayes.terms.forms import Bins, LookupTable
from tallybayes.terms.plain import FormReader
from tallybayes.terms.shapley import shapley_values
from tallybayes.terms.tuned.interactions import Interactions


def by_definition(table, cell, independent):
    """Each column's mean gain, over every order in which the columns could become known."""

    def worth(known):
        if not independent:
            agree = tuple(
                [own] if axis.column in known else range(axis.size)
                for axis, own in zip(table.axes, cell, strict=True)
            )
            rows = table.counts.sum(-1)[np.ix_(*agree)].ravel()
            return np.average(table.evidence[np.ix_(*agree)].reshape(len(rows), -1), 0, rows)
        values = table.evidence
        for column in table.columns:
            axes = [index for index, axis in enumerate(table.axes) if axis.column == column]
            others = tuple(set(range(table.counts.ndim)) - set(axes))
            rows = table.counts.sum(others, keepdims=True)
            if column in known:
                rows = np.zeros_like(rows)
                rows[tuple(cell[index] if index in axes else 0 for index in range(len(cell)))] = 1
            values = (values * rows / rows.sum()).sum(tuple(axes), keepdims=True)
        return values.ravel()

    orders = list(permutations(table.columns))
    gains = dict.fromkeys(table.columns, worth(()) / len(table.columns))
    for order in orders:
        for place, column in enumerate(order):
            gain = worth(order[: place + 1]) - worth(order[:place])
            gains[column] = gains[column] + gain / len(orders)
    return list(gains.values())


@pytest.mark.parametrize("columns", ["ab", "abc", "abad", "abcde"])
@pytest.mark.parametrize("independent", [False, True])
def test_the_shares_are_shapley_values(columns, independent):
    rng = np.random.default_rng(0)
    axes = [Bins(name, "number", [0.0, 1.0][: 1 + index % 2]) for index, name in enumerate(columns)]
    shape = (*(axis.size for axis in axes), 3)
    table = LookupTable(axes, rng.normal(size=shape), rng.integers(1, 9, shape) ** 3 * 1.0)
    cell = [rng.integers(axis.size) for axis in axes]
    shares = shapley_values(table.evidence, table.counts.sum(-1), columns, independent)[:, *cell]
    np.testing.assert_allclose(
        shares, by_definition(table, cell, independent), atol=1e-9 if independent else 1e-4
    )
    np.testing.assert_allclose(shares.sum(0), table.evidence[tuple(cell)])


@pytest.mark.parametrize(
    "learner", [TunedNaiveBayes(), NaiveBayes(parents="a"), NaiveBayes(parents="a", alpha=0)]
)
def test_columns_add_up_to_the_score_and_share_an_exclusive_or(learner):
    X = pd.DataFrame(np.random.default_rng(0).choice(["u", "v"], (800, 3)), columns=list("abc"))
    why = learner.fit(X, X.a == X.b).explain(X)
    assert any(len(part) > 1 for part in why.parts)
    by_column = why.by_column()
    assert by_column.names == ["a", "b", "c"]
    np.testing.assert_allclose(by_column.scores, learner.predict_joint_log_proba(X), atol=1e-9)
    assert {reason.text[0] for reason in why.reasons(2)[0]} == {"a", "b"}
    assert all(reason.training_rows > 0 for reason in why.reasons(2)[0])
    assert learner.feature_importances_ == pytest.approx([0.5, 0.5, 0], abs=0.05)


def test_the_trees_look_up_the_shapley_values_of_their_forms(customers):
    """With three classes, with trees that cut a column twice, and with empty and unseen cells."""
    X, y = customers(1500)
    X = X.drop(columns="review").assign(age=lambda X: X.age + 30 * (X.member ^ (y == "stay")))
    model = TunedNaiveBayes().fit(X, y).model_
    (trees,) = (term for term in model.terms if isinstance(term, Interactions))
    X.loc[:9, "age"], X.loc[5:14, "plan"] = np.nan, "unseen"
    batch = model.schema.read(X[:50])
    reader, wanted = FormReader(batch), np.zeros((50, len(trees.columns), 3))
    for form in trees.forms():
        columns = [axis.column for axis in form.axes]
        values = shapley_values(form.evidence, form.counts.sum(-1), columns, independent=True)
        for name, own in zip(form.columns, values, strict=True):
            wanted[:, trees.columns.index(name)] += own[tuple(map(reader.cells, form.axes))]
    assert wanted.any()
    np.testing.assert_allclose(trees.shares(independent=True)(batch), wanted, atol=1e-9)
    totals = trees.shares(independent=False)(batch).sum(1)
    np.testing.assert_allclose(totals, wanted.sum(1), atol=1e-9)


def test_a_combination_that_never_occurs_plays_no_part():
    """Two columns that always agree share the credit, whatever the other cells hold."""
    evidence = np.array([[-1, 50], [-7, 1.0]])[..., None]
    shares = shapley_values(evidence, np.eye(2) * 100, "ab", independent=False)
    assert shares[:, 1, 1, 0] == pytest.approx([0.5, 0.5], abs=1e-3)


def test_a_monotone_columns_share_never_falls():
    rng = np.random.default_rng(0)
    debt = rng.normal(size=6000)
    X = pd.DataFrame({"debt": debt, "late": debt + 0.5 * rng.normal(size=6000)})
    X["plan"] = rng.choice(["u", "v"], 6000)
    y = np.where(X.plan == "u", 2, 0) * X.debt - 2 * X.late.abs() + rng.logistic(size=6000) > -1
    model = TunedNaiveBayes(monotone={"debt": True}).fit(X, y)
    assert any(len(part) > 1 and "debt" in part for part in model.explain(X[:1]).parts)
    for row in range(10):
        ladder = X.iloc[[row] * 40].assign(debt=np.linspace(-3, 3, 40))
        shares = np.diff(model.explain(ladder).by_column().contributions[:, 0])[:, 0]
        assert np.diff(shares).min() > -1e-9


def test_a_tree_is_averaged_over_a_column_that_is_left_out(customers):
    X, y = customers(1500)
    X = X.drop(columns="review").assign(age=lambda X: X.age + 30 * (X.member ^ (y == "stay")))
    model = TunedNaiveBayes().fit(X, y).model_
    (trees,) = (term for term in model.terms if isinstance(term, Interactions))
    batch = model.schema.read(X[:50])
    reader, wanted = FormReader(batch), np.zeros((50, 3))
    for form in (form for form in trees.forms() if form.columns != ("member",)):
        others = tuple(place for place, axis in enumerate(form.axes) if axis.column != "member")
        rows = form.counts.sum((*others, -1), keepdims=True)
        own = tuple(set(range(len(form.axes))) - set(others))
        means = (form.evidence * rows / rows.sum()).sum(own)
        wanted += means[tuple(reader.cells(form.axes[place]) for place in others)]
    assert any("member" in part and len(part) > 1 for part in trees.parts())
    for by_column in (False, True):
        parts = Attribution([trees], model.schema.used, 3, by_column, unknown={"member"})
        contributions = parts.contributions(batch)
        np.testing.assert_allclose(contributions.sum(1), wanted, atol=1e-9)
        assert not contributions[:, ["member" in part for part in parts.parts]].any()


def test_reasons_keep_their_columns_when_one_that_only_trees_read_is_left_out():
    X = pd.DataFrame(np.random.default_rng(0).choice(["u", "v"], (800, 2)), columns=list("ab"))
    X.loc[:400, "a"] = "u"
    model = TunedNaiveBayes().fit(X, X.a == X.b).model_
    model = replace(model, terms=[term for term in model.terms if isinstance(term, Interactions)])
    row, unknown, _ = read_query(model, ["b=u"])
    (reasons,) = Explanation(model, row, unknown).reasons(2, against=True)
    assert [reason.text for reason in reasons] == ["b = u"]
