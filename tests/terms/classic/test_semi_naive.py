"""TAN and SPODE, against a plain version that counts rows each time it needs a probability."""

import math
from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from tallybayes import NaiveBayes, TallyError, TallyWarning, load
from tallybayes.explain.textbook import workings
from tallybayes.terms.classic import dependent

NAMES = list("abcde")


def table(rows, seed=0, empty=0.1, order=NAMES):
    """Each column copies the one before it in `order`, more or less often by class."""
    rng = np.random.default_rng(seed)
    labels, codes, columns = rng.integers(3, size=rows), rng.integers(4, size=rows), {}
    for position, name in enumerate(order):
        copies = rng.random(rows) < 0.5 + 0.15 * labels
        codes = np.where(copies, codes, rng.integers(2 + position, size=rows))
        values = np.char.add(name, codes.astype(str)).astype(object)
        columns[name] = np.where(rng.random(rows) < empty, None, values)
    return pd.DataFrame(columns, dtype=object)[NAMES], labels


def information(rows, labels, first, second):
    pairs = [(row[first], row[second], label) for row, label in zip(rows, labels, strict=True)]
    pairs = [pair for pair in pairs if None not in pair]
    firsts, seconds = Counter((a, k) for a, _, k in pairs), Counter((b, k) for _, b, k in pairs)
    classes = Counter(k for _, _, k in pairs)
    return sum(
        count / len(pairs) * math.log(count * classes[k] / (firsts[a, k] * seconds[b, k]))
        for (a, b, k), count in Counter(pairs).items()
    )


def plain_parents(rows, labels, setting):
    if setting != "tree":
        return {name: setting for name in NAMES if name != setting}
    weights = {frozenset(pair): information(rows, labels, *pair) for pair in combinations(NAMES, 2)}
    parents = {}
    while outside := [name for name in NAMES[1:] if name not in parents]:
        edges = [(child, parent) for child in outside for parent in [NAMES[0], *parents]]
        child, parent = max(edges, key=lambda edge: weights[frozenset(edge)])
        parents[child] = parent
    return parents


def plain_joint(rows, labels, parents, query, alpha, unseen):
    values = {name: {row[name] for row in rows} - {None} for name in NAMES}
    counted = {
        name: value
        for name, value in query.items()
        if value in values[name] or (value is not None and unseen == "count")
    }
    joints = []
    for k in range(3):
        own = [row for row, label in zip(rows, labels, strict=True) if label == k]
        joint = (len(own) + alpha) / (len(rows) + 3 * alpha)
        for name, value in counted.items():
            parent = parents.get(name)
            alike = [row for row in own if parent not in counted or row[parent] == query[parent]]
            cells = [row[name] for row in alike if row[name] is not None]
            total = len(cells) + alpha * len(values[name])
            joint *= (cells.count(value) + alpha) / total if total else 1 / len(values[name])
        joints.append(joint)
    return joints


def parents_of(model):
    return {
        part[1]: part[0] for term in model.model_.terms for part in term.parts() if len(part) == 2
    }


@pytest.mark.parametrize(("alpha", "unseen"), [(1, "skip"), (0.5, "count"), (0, "skip")])
@pytest.mark.parametrize("setting", ["tree", "c"])
def test_joint_probabilities_equal_the_plain_version(setting, alpha, unseen):
    (X, y), (queries, _) = table(200, order="dbeac"), table(40, 1)
    queries.iloc[::5, 2] = queries.iloc[::7, 1] = "new"
    rows = X.to_dict("records")
    parents = plain_parents(rows, y, setting)
    model = NaiveBayes(alpha, unseen=unseen, parents=setting).fit(X, y)
    expected = [
        plain_joint(rows, y, parents, query, alpha, unseen) for query in queries.to_dict("records")
    ]
    assert parents_of(model) == parents
    np.testing.assert_allclose(np.exp(model.predict_joint_log_proba(queries)), expected, 1e-9)
    np.testing.assert_allclose(np.exp(model.explain(queries).scores), expected, 1e-9)
    for index in range(8):
        lines = workings(model.model_, model.explain(queries[index : index + 1]).batch)
        np.testing.assert_allclose(np.exp(sum(line.values for line in lines)), expected[index])


@pytest.mark.parametrize("setting", ["tree", "c"])
def test_update_merge_and_saving_equal_one_training(setting, tmp_path):
    (first, y1), (second, y2) = table(60, 2), table(600, 3, order="ceadb")
    first, y1 = first[y1 > 0], y1[y1 > 0]
    both = pd.concat([first, second])
    whole = NaiveBayes(parents=setting).fit(both, np.r_[y1, y2])
    early = NaiveBayes(parents=setting).fit(first, y1)
    assert setting != "tree" or parents_of(early) != parents_of(whole)
    early.save(tmp_path / "model.json")
    merged = early.merge(NaiveBayes(parents=setting).fit(second[NAMES[::-1]], y2))
    for model in (merged, load(tmp_path / "model.json").update(second, y2)):
        assert parents_of(model) == parents_of(whole)
        np.testing.assert_allclose(model.predict_proba(both), whole.predict_proba(both))


def test_a_weight_is_a_number_of_rows():
    (X, y), times = table(100), np.arange(100) % 3 + 1
    weighted = NaiveBayes(parents="tree").fit(X, y, times)
    repeated = NaiveBayes(parents="tree").fit(X.loc[X.index.repeat(times)], y.repeat(times))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))


def test_spellings_in_a_file_are_merged_in_the_pairs_too(cli):
    X, y = table(120, empty=0)
    X.assign(y=y).to_csv("clean.csv", index=False)
    X.assign(b=X.b.where(X.index % 4 > 0, X.b.str.upper()), y=y).to_csv("messy.csv", index=False)
    for name in ("clean", "messy"):
        cli("train", f"{name}.csv", "--target", "y", "--classic", "--parents", "tree", "-o", name)
    np.testing.assert_allclose(load("messy").predict_proba(X), load("clean").predict_proba(X))


def test_numbers_and_identifiers_take_no_part():
    X, y = table(100)
    numbers = pd.DataFrame({"x": np.random.default_rng(0).normal(y)})
    wide = pd.concat([pd.DataFrame({"id": [f"row {i}" for i in range(100)]}), X, numbers], axis=1)
    model, alone = (NaiveBayes(parents="tree").fit(frame, y) for frame in (wide, X))
    density = NaiveBayes().fit(numbers, y).explain(numbers).contributions[:, 0]
    expected = alone.predict_joint_log_proba(X) + density
    np.testing.assert_allclose(model.predict_joint_log_proba(wide), expected)


def test_fractions_are_shown():
    rows = {"wind": ["no", "no", "yes", "no"], "sky": ["sun", "rain", "sun", "sun"]}
    term = NaiveBayes(parents="wind").fit(rows, list("aaab")).model_.terms[0]
    formulas = {line.name: line.formulas for line in term.parameters("sky")}
    assert formulas["sun | wind = no"] == ["(1+1)/(2+2)", "(1+1)/(1+2)"]
    assert formulas["rain | wind = yes"] == ["(0+1)/(1+2)", "(0+1)/(0+2)"]


def test_a_column_of_many_values_stays_naive(monkeypatch):
    monkeypatch.setattr(dependent, "MAX_PAIRED_VALUES", 5)
    X, y = table(300)
    with pytest.warns(TallyWarning, match='stay naive: "e"'):
        whole = NaiveBayes(parents="tree").fit(X, y)
    few = X.e.isin(["e0", "e1"]).to_numpy()
    grown = NaiveBayes(parents="tree").fit(X[few], y[few]).update(X[~few], y[~few])
    assert set(parents_of(whole)) == set("bcd")
    np.testing.assert_allclose(grown.predict_proba(X), whole.predict_proba(X))


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(dependent, "MAX_PAIR_COUNTS", 500)
    with pytest.raises(TallyError, match="limit is 500"):
        NaiveBayes(parents="tree").fit(*table(100))
    assert parents_of(NaiveBayes(parents=0).fit(*table(100))) == dict.fromkeys("bcde", "a")


@pytest.mark.parametrize(
    ("parents", "message"),
    [("aa", 'Did you mean "a"'), ("x", "not read as categories"), (["a"], '"tree" for TAN')],
)
def test_a_bad_parent_is_named(parents, message):
    X, y = table(30)
    with pytest.raises(TallyError, match=message):
        NaiveBayes(parents=parents).fit(X.assign(x=0.5), y)
