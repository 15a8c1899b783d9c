"""Many values by many classes are counted as the pairs that occur, with the same answers."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from tallybayes import NaiveBayes, TallyError, load


def table(rows, values, classes):
    rng = np.random.default_rng(0)
    codes = rng.integers(values, size=(rows, 2))
    X = pd.DataFrame({"a": codes[:, 0], "b": codes[:, 1]}).map("v{}".format)
    y = np.where(rng.random(rows) < 0.7, codes[:, 0] % classes, rng.integers(classes, size=rows))
    return X.mask(rng.random(X.shape) < 0.05), y, rng.uniform(0.5, 2, rows)


@pytest.mark.parametrize("most_values", [200_000, 150])
@pytest.mark.parametrize("settings", [{}, {"alpha": 0}, {"unseen": "count"}, {"parents": "a"}])
def test_sparse_counts_give_the_answers_of_full_ones(monkeypatch, tmp_path, settings, most_values):
    monkeypatch.setattr("tallybayes.data.limits.MAX_VALUES", most_values)
    X, y, weights = table(3000, 200, 40)
    new = pd.concat([X[:50], pd.DataFrame({"a": ["new"], "b": ["v1"]})])

    def fitted():
        first, second, third = np.s_[:50, 50:1500, 1500:]
        model = NaiveBayes(**settings, kinds="categorical").fit(X[first], y[first], weights[first])
        other = NaiveBayes(**settings, kinds="categorical").fit(X[third], y[third], weights[third])
        model.update(X[second], y[second], weights[second]).merge(other).save(tmp_path / "m.json")
        return load(tmp_path / "m.json")

    full = fitted()
    monkeypatch.setattr("tallybayes.kernels.tallies._MANY_CELLS", 6000)
    sparse = fitted()
    assert not isinstance(sparse.model_.terms[0].counts, np.ndarray)
    np.testing.assert_allclose(sparse.predict_proba(new), full.predict_proba(new), atol=1e-12)
    np.testing.assert_allclose(sparse.explain(new).contributions, full.explain(new).contributions)
    assert repr(sparse.explain(new[:1])) == repr(full.explain(new[:1]))
    assert repr(sparse.describe("b")) == repr(full.describe("b"))


def test_a_leak_is_found_in_sparse_counts(monkeypatch):
    monkeypatch.setattr("tallybayes.kernels.tallies._MANY_CELLS", 6000)
    X, y, _ = table(3000, 200, 40)
    (note,) = NaiveBayes().fit(X.assign(c=list(map("c{}".format, y))), y).notes_
    assert note.startswith('Column "c" alone predicts the target in 100.0%')


def test_memory_follows_the_pairs_that_occur():
    X, y, _ = table(30_000, 10_000, 1000)
    NaiveBayes().fit(X[:500], y[:500] % 3).predict(X[:500])
    tracemalloc.start()
    NaiveBayes().fit(X, y).predict(X[:500])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 20_000 * 1000 / 4


def test_a_vector_is_refused_with_a_remedy():
    X = {"embedding": np.random.default_rng(0).normal(size=(30, 8)).tolist()}
    with pytest.raises(TallyError, match="Use the tuned model"):
        NaiveBayes().fit(X, [0, 1] * 15)


@pytest.mark.parametrize(
    "damage",
    [
        lambda counts: counts.update(shape=[10**12, 40]),
        lambda counts: counts.update(shape=[counts["shape"][0], 41]),
        lambda counts: counts["cells"]["values"].__setitem__(0, 10**9),
        lambda counts: counts["counts"]["values"].__setitem__(0, -1),
    ],
)
def test_damaged_sparse_counts_are_refused(monkeypatch, tmp_path, damage):
    monkeypatch.setattr("tallybayes.kernels.tallies._MANY_CELLS", 6000)
    path = tmp_path / "model.json"
    NaiveBayes().fit(*table(2000, 200, 40)).save(path)
    file = json.loads(path.read_text())
    damage(file["model"]["terms"][0]["counts"])
    path.write_text(json.dumps(file))
    with pytest.raises(TallyError, match="damaged"):
        load(path)
