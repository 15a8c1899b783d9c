"""Columns that only tell rows apart, and real quantities that look like them."""

import numpy as np
import pandas as pd
import pytest

from tallybayes import NaiveBayes, TallyWarning, TunedNaiveBayes, load
from tallybayes.checks.numbering import Numbering
from tallybayes.data.inputs import frame_source
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import survey

rng = np.random.default_rng(0)
ROWS = np.arange(300)

IDENTIFIERS = {
    "row number": ("n", ROWS + 1),
    "one repeat": ("n", np.r_[1, 1:300]),
    "steps of ten": ("n", ROWS * 10),
    "gaps": ("n", np.sort(rng.choice(3000, 300, replace=False))),
    "newest first": ("n", 5000 - ROWS),
    "three loads": ("n", np.tile(ROWS, 3)),
    "oversampled": ("n", np.append(ROWS, rng.integers(100, size=400))),
    "sixteen rows": ("column_1", ROWS[:16] + 1),
    "scattered": ("ticket_id", rng.choice(10**7, 30, replace=False)),
    "camel case": ("PassengerId", rng.permutation(300)),
    "bootstrapped": ("id", rng.integers(300, size=300)),
    "snapshots": ("customer_id", 7000 + ROWS.repeat(12)),
    "a saved index": ("Unnamed: 0", rng.permutation(1000)[:300]),
    "Chinese": ("客户编号", rng.permutation(8)),
    "D1 to D14": ("Day", [f"D{day}" for day in range(1, 15)]),
    "codes": ("code", [f"{number:x}" for number in rng.integers(2**40, size=40)]),
}
QUANTITIES = {
    "years": ("x", 1900 + ROWS[:120]),
    "shuffled years": ("year", 1800 + rng.permutation(200)),
    "shuffled prices": ("x", 100 + rng.permutation(300)),
    "sorted prices": ("price", 100 + ROWS),
    "a sorted skewed amount": ("x", np.unique(rng.lognormal(10, 1, 300).round())),
    "sorted ages": ("x", np.sort(rng.integers(18, 90, 1000))),
    "months in turn": ("x", ROWS % 12 + 1),
    "fractions": ("x", ROWS / 2),
    "a code with many rows each": ("shop_id", rng.integers(200, size=2000)),
    "a name that only ends in id": ("paid", rng.permutation(300)),
    "a few names": ("animal", ["cat", "dog", "eel", "owl", "bat", "ant", "bee", "elk"]),
}


def table(name, values):
    rows = len(values)
    noise = np.random.default_rng(1).normal(size=rows)
    return pd.DataFrame({name: values, "noise": noise}), np.arange(rows) * 2 // rows


def verdicts(X, y):
    """What the classic model leaves out, and what the tuned model and `evaluate` do."""
    surveyed = survey(frame_source(X, y), Runner(1), 1000)
    return list(NaiveBayes().fit(X, y).left_out_), list(surveyed.left_out)


@pytest.mark.parametrize("case", IDENTIFIERS)
def test_identifiers_are_left_out(case):
    name, values = IDENTIFIERS[case]
    assert verdicts(*table(name, values)) == ([name], [name])


@pytest.mark.parametrize("case", QUANTITIES)
def test_quantities_are_kept(case):
    assert verdicts(*table(*QUANTITIES[case])) == ([], [])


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
    whole = Numbering.of(values)
    assert Numbering.of(values[:123]).followed_by(Numbering.of(values[123:])) == whole
    assert whole.distinct == pytest.approx(50_000, rel=0.2)
