"""Columns that only tell rows apart, and real quantities that look like them."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from tallybayes import NaiveBayes, TallyWarning, TunedNaiveBayes, load
from tallybayes.checks.identifiers import Numbering
from tallybayes.data.inputs import frame_source
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import survey

rng = np.random.default_rng(0)
ROWS = np.arange(300)

BLOCKS, MIXED, TREND = "in blocks", "at random", "with a noisy trend"

IDENTIFIERS = {
    "row number": ("n", ROWS + 1, TREND),
    "one repeat": ("n", np.r_[1, 1:300], MIXED),
    "newest first": ("n", 5000 - ROWS, MIXED),
    "two series": ("n", np.r_[1001:1151, 9001:9151], BLOCKS),
    "sixteen rows": ("column_1", ROWS[:16] + 1, MIXED),
    "counted in each class": ("n", np.tile(ROWS[:40] + 1, 2), BLOCKS),
    "counted on each page": ("序号", np.tile(ROWS[:30] + 1, 5), MIXED),
    "steps of ten": ("n", ROWS * 10, BLOCKS),
    "gaps": ("n", np.sort(rng.choice(3000, 300, replace=False)), BLOCKS),
    "three loads": ("n", np.tile(ROWS, 3), BLOCKS),
    "oversampled": ("n", np.append(ROWS, rng.integers(100, size=400)), BLOCKS),
    "subjects sorted by class": ("customer_id", 7000 + ROWS.repeat(12), BLOCKS),
    "scattered": ("ticket_id", rng.choice(10**7, 30, replace=False), MIXED),
    "camel case": ("PassengerId", rng.permutation(300), MIXED),
    "capitals": ("CLIENTNUM", 7 * 10**8 + rng.choice(10**7, 3000, replace=False), MIXED),
    "a number": ("policy_number", rng.choice(10**6, 1000), MIXED),
    "a saved index": ("Unnamed: 0", rng.permutation(1000)[:300], MIXED),
    "Chinese": ("客户编号", rng.permutation(8), MIXED),
    "D1 to D14": ("Day", [f"D{day}" for day in range(1, 15)], MIXED),
    "names that coincide": ("name", [f"n{code}" for code in rng.integers(1600, size=500)], MIXED),
    "codes": ("code", [f"{number:x}" for number in rng.integers(2**40, size=40)], MIXED),
}
EVIDENCE = {
    "years": ("x", 1900 + ROWS[:120], BLOCKS),
    "a sweep of degrees": ("x", 100 + ROWS, TREND),
    "a rank": ("x", 1 + rng.permutation(300), TREND),
    "sorted mileage": ("x", np.sort(rng.integers(500, 200_000, 2000)), TREND),
    "sorted by chance": ("x", ROWS * 10, MIXED),
    "a skewed amount with a cut-off": ("x", np.unique(rng.lognormal(10, 1, 300).round()), BLOCKS),
    "a score with a cut-off": ("x", np.unique(rng.normal(0, 10**4, 300).round()), BLOCKS),
    "ages with a cut-off": ("x", np.sort(rng.integers(18, 90, 1000)), BLOCKS),
    "the outer factor of a grid": ("x", np.arange(180).repeat(10), TREND),
    "the inner factor of a grid": ("x", np.tile(np.arange(180), 10), TREND),
    "months in turn": ("x", ROWS % 12 + 1, BLOCKS),
    "fractions": ("x", ROWS / 2, BLOCKS),
    "a number with many rows each": ("shop_id", rng.integers(200, size=2000), TREND),
    "a count named like an id": ("index", rng.integers(5000, size=1000), TREND),
    "a count with an unlucky name": ("votes_no", rng.choice(10**6, 300), TREND),
    "a name that only ends in id": ("paid", rng.permutation(300), MIXED),
    "a category that comes back": ("customer_id", [f"c{row % 200}" for row in ROWS], BLOCKS),
    "a few that come back": ("name", [f"n{row - (row % 7 == 1)}" for row in ROWS], BLOCKS),
    "a few names": ("animal", ["cat", "dog", "eel", "owl", "bat", "ant", "bee", "elk"], BLOCKS),
}


def table(name, values, labels=BLOCKS):
    rows, rng = len(values), np.random.default_rng(1)
    X = pd.DataFrame({name: values, "noise": rng.normal(size=rows)})
    if labels == BLOCKS:
        return X, np.arange(rows) * 2 // rows
    slope = 8 if labels == TREND else 0
    return X, 1 * (rng.logistic(size=rows) < slope * (X[name].rank(pct=True) - 0.5))


def verdicts(X, y):
    """What the classic model leaves out, and what the tuned model and `evaluate` do."""
    surveyed = survey(frame_source(X, y), Runner(1), 1000)
    return list(NaiveBayes().fit(X, y).left_out_), list(surveyed.left_out)


@pytest.mark.parametrize("case", IDENTIFIERS)
def test_identifiers_are_left_out(case):
    name = IDENTIFIERS[case][0]
    assert verdicts(*table(*IDENTIFIERS[case])) == ([name], [name])


@pytest.mark.parametrize("case", EVIDENCE)
def test_evidence_is_kept(case):
    assert verdicts(*table(*EVIDENCE[case])) == ([], [])


@pytest.mark.parametrize("case", [*IDENTIFIERS.values(), *EVIDENCE.values()])
def test_batches_give_the_verdict_of_one_fit(case):
    (X, y), model = table(*case), NaiveBayes()
    for rows in np.array_split(np.arange(len(y)), 7):
        model.partial_fit(X.iloc[rows], np.asarray(y)[rows])
    assert model.left_out_ == NaiveBayes().fit(X, y).left_out_


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_a_category_gives_one_model_under_any_name(learner):
    codes = np.random.default_rng(0).integers(300, size=500)
    X, y = table("acct", [f"c{code}" for code in codes])[0], codes % 2
    answers = []
    for name in ("acct", "customer_id", "编号"):
        renamed = X.rename(columns={"acct": name})
        answers.append(learner().fit(renamed, y).predict_proba(renamed))
    assert (answers[0].argmax(1) == y).mean() > 0.9
    np.testing.assert_allclose(answers[1:], [answers[0]] * 2, atol=1e-6)


@pytest.mark.parametrize("order", ["in turn", "shuffled"])
@pytest.mark.parametrize(("rows_each", "left_out"), [(1, ["code"]), (5, [])])
def test_too_many_values_to_list_are_still_told_apart(monkeypatch, order, rows_each, left_out):
    monkeypatch.setattr("tallybayes.data.limits.MAX_VALUES", 2000)
    monkeypatch.setattr("tallybayes.data.source._MOST_ROWS", 1000)
    codes = np.tile(np.arange(40_000 // rows_each), rows_each)
    codes = rng.permutation(codes) if order == "shuffled" else codes
    assert verdicts(*table("code", [f"c{code}" for code in codes])) == (left_out, left_out)


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_a_note_says_how_to_keep_the_column(learner):
    X, y = table("n", ROWS)
    with pytest.warns(TallyWarning, match='Left out "n", as an identifier.* kinds'):
        learner().fit(X, y)
    assert not learner(kinds={"n": "numeric"}).fit(X, y).left_out_


def test_a_table_keeps_its_only_column():
    assert not NaiveBayes().fit(ROWS[:, None], ROWS // 150).left_out_


def test_a_row_number_is_found_across_updates_merges_and_files(tmp_path):
    X, y = table("n", ROWS[:12] + 1)
    halves = [NaiveBayes().fit(X[rows], y[rows]) for rows in (slice(6), slice(6, 12))]
    assert not halves[0].left_out_
    assert list(halves[0].merge(halves[1]).left_out_) == ["n"]
    halves[0].save(tmp_path / "half.json")
    assert list(load(tmp_path / "half.json").update(X[6:], y[6:]).left_out_) == ["n"]


def test_the_tallies_of_parts_add_up_to_that_of_the_whole():
    values = np.sort(rng.choice(10**6, 50_000, replace=False)).astype(float)
    labels, classes = np.arange(50_000) // 123 % 2, ["a", "b"]
    whole = Numbering.of(values, labels, classes)
    first, second = (
        Numbering.of(values[rows], labels[rows], classes) for rows in np.s_[:123, 123:]
    )
    joined = first.followed_by(second)
    assert (joined.mean, joined.variance) == pytest.approx((values.mean(), values.var()))
    assert replace(joined, mean=whole.mean, variance=whole.variance) == whole
    assert whole.distinct == pytest.approx(50_000, rel=0.2)
