"""Tables whose rows belong together: `evaluate` must foretell the accuracy on new subjects."""

from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_score

from tallybayes import NaiveBayes, TunedNaiveBayes, evaluate
from tallybayes.data import lazy
from tallybayes.evaluation import dataset


def subjects(rows, seed):
    """Columns of many values, by which a model can recognise a subject that it has seen."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 6))).add_prefix("x")
    y = rng.logistic(size=rows) < X[["x0", "x1"]].sum(axis=1)
    for name in ("street", "branch", "agent"):
        X[name] = [f"{name} {number}" for number in rng.integers(300, size=rows)]
    return X.assign(label=y.astype(int))


SPOILERS = {
    "bootstrap": lambda table: table.sample(3 * len(table), replace=True, random_state=0),
    "snapshots": lambda table: pd.concat([table] * 6).assign(
        x5=np.random.default_rng(0).normal(size=6 * len(table))
    ),
    "float32": lambda table: pd.concat(
        [table, table.astype(dict.fromkeys(table.filter(like="x"), "float32"))]
    ),
}


@pytest.mark.parametrize("streamed", [False, True], ids=["held", "streamed"])
@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_accuracy_is_that_on_new_subjects(spoil, streamed, monkeypatch):
    table = pl.from_pandas(spoil(subjects(2000, 0)))
    truth = NaiveBayes().fit(table, "label").score(subjects(10_000, 1), "label")
    if streamed:
        monkeypatch.setattr(dataset, "HELD_BYTES", 0)
        monkeypatch.setattr(lazy, "_BATCH_CELLS", 20_000)
        monkeypatch.setattr(dataset, "_SAMPLE_ROWS", (1500, 1500))
    result = evaluate(table.lazy() if streamed else table, "label", NaiveBayes())
    assert result.accuracy == pytest.approx(truth, abs=0.03)


def test_the_tuned_model_is_not_flattered_by_snapshots():
    table = SPOILERS["snapshots"](subjects(1000, 0))
    truth = TunedNaiveBayes().fit(table, "label").score(subjects(10_000, 1), "label")
    assert evaluate(table, "label", folds=3).accuracy == pytest.approx(truth, abs=0.03)


def test_a_query_of_no_fixed_order_keeps_its_folds(monkeypatch):
    monkeypatch.setattr(dataset, "HELD_BYTES", 0)
    table = subjects(4000, 0).drop(columns=["x0", "x1"])
    query = pl.from_pandas(table).lazy().unique()
    assert evaluate(query, "label", NaiveBayes()).accuracy == pytest.approx(0.5, abs=0.03)


def postcodes(rows):
    codes = np.random.default_rng(0).integers(200, size=rows)
    zones = np.random.default_rng(1).integers(3, size=200)
    return pd.DataFrame(
        {"code": [f"p{code}" for code in codes], "area": codes, "label": zones[codes]}
    )


@pytest.mark.parametrize("how", [{}, {"train_fraction": 0.5}], ids=str)
@pytest.mark.parametrize("streamed", [False, True], ids=["held", "streamed"])
def test_named_groups_give_the_figures_of_strangers_and_of_those_who_return(
    streamed, how, monkeypatch
):
    if streamed:
        monkeypatch.setattr(dataset, "HELD_BYTES", 0)
    table = pl.from_pandas(postcodes(4000))
    result = evaluate(
        table.lazy() if streamed else table, "label", NaiveBayes(), group="area", **how
    )
    assert result.accuracy < 0.5
    assert result.as_dict()["returning"]["accuracy"] > 0.99
    lines = repr(result).splitlines()
    header, accuracies = next(pair for pair in pairwise(lines) if pair[1].startswith("accuracy"))
    assert header.split()[:2] + header.split()[-2:] == ["new", "subjects", "returning", "subjects"]
    assert accuracies.split()[1] == f"{result.accuracy:.1%}"
    assert accuracies.split()[-1] == f"{result.returning.accuracy:.1%}"


def test_only_subjects_that_training_met_count_as_returning():
    table = postcodes(300)
    result = evaluate(table, "label", NaiveBayes(alpha=0.01), group="area")
    assert result.returning.accuracy == 1
    assert result.returning.test_rows <= table["area"].duplicated(keep=False).sum()


def test_related_none_splits_as_scikit_learn_does():
    table = SPOILERS["snapshots"](subjects(500, 0))
    X, y = table.drop(columns="label"), table["label"]
    theirs = cross_val_score(NaiveBayes(), X, y, cv=StratifiedKFold(shuffle=True, random_state=0))
    plain, careful = (evaluate(X, y, NaiveBayes(), related=how) for how in ("none", "auto"))
    assert plain.accuracies == pytest.approx(theirs)
    assert plain.returning is None
    assert careful.returning.accuracy == pytest.approx(plain.accuracy, abs=0.03)
    assert careful.accuracy < plain.accuracy - 0.05


def test_independent_rows_have_one_figure():
    assert "returning" not in evaluate(subjects(500, 0), "label", NaiveBayes()).as_dict()
