"""What prediction adds to a file's rows, and the notes that it gives."""

import io
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tallybayes import NaiveBayes, TallyWarning, TunedNaiveBayes, load


@pytest.fixture
def scored(cli, customers):
    """Runs predict with some options on a few customers. Gives the output and the estimator."""
    X, y = customers()
    X = X.drop(columns="joined")
    model = NaiveBayes().fit(X, y)
    model.save("model.json")
    X[:60].to_csv("new.csv", index=False)

    def run(*options):
        out = cli("predict", "model.json", "new.csv", *options).out
        return pd.read_csv(io.StringIO(out)).iloc[:, X.shape[1] :], model, X[:60]

    return run


def notes_of(model, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TallyWarning)
        model.predict_proba(X)
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message) for warning in caught]


def test_top_and_abstain(scored):
    added, model, X = scored("--top", 2, "--abstain", 0.9)
    probabilities = model.predict_proba(X)
    assert list(added) == ["prediction", "top_1", "p_top_1", "top_2", "p_top_2"]
    assert added.top_2.tolist() == model.classes_[probabilities.argsort()[:, -2]].tolist()
    np.testing.assert_allclose(added.p_top_1, probabilities.max(1), atol=1e-6)
    assert added.prediction.isna().tolist() == (probabilities.max(1) < 0.9).tolist()
    assert 0 < added.prediction.isna().sum() < len(X)


def test_a_threshold(scored):
    added, *_ = scored("--threshold", "stay=0.05")
    assert (added.prediction == "stay").tolist() == (added.p_stay >= 0.05).tolist()


def test_reasons_for_a_label_come_with_their_size(scored):
    added, model, X = scored("--reasons-for", "leave", "--reasons", 2)
    assert list(added)[-4:] == ["reason_1", "strength_1", "reason_2", "strength_2"]
    for row, reasons in enumerate(model.explain(X).reasons(2, label="leave")):
        strengths = added.loc[row, ["strength_1", "strength_2"]].dropna().tolist()
        assert strengths == pytest.approx([reason.strength for reason in reasons], abs=1e-5)


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
@pytest.mark.parametrize("saved", [False, True])
def test_notes_on_empty_and_outlying_columns(customers, learner, saved, tmp_path):
    (X, y), (fresh, _) = customers(600), customers(300, seed=1)
    X["age"], fresh["age"] = (rows.age.where(rows.index % 10 == 0) for rows in (X, fresh))
    model = learner().fit(X, y)
    if saved:
        model.save(tmp_path / "model.json")
        model = load(tmp_path / "model.json")
    assert not any(notes_of(model, fresh[start : start + 10]) for start in range(0, 300, 10))
    assert notes_of(model, fresh) == []
    for name in ("spend", "plan", "review", "age"):
        (note,) = notes_of(model, fresh.assign(**{name: None}))
        assert f'"{name}" are empty' in note
    (note,) = notes_of(model, fresh.assign(spend=fresh.spend * 1000))
    assert '"spend" are outside the range' in note


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_next_months_dates_are_not_outside_the_range(customers, learner):
    (X, y), (fresh, _) = customers(600), customers(50, seed=1)
    model, next_month = learner().fit(X, y), X.joined.max() + pd.Timedelta(days=30)
    assert notes_of(model, fresh.assign(joined=next_month)) == []
    for wrong in ("1970-01-01", "2090-01-01"):
        (note,) = notes_of(model, fresh.assign(joined=pd.Timestamp(wrong)))
        assert '"joined" are outside the range' in note


def test_uncut_text_for_a_model_of_words_is_told_to_be_cut():
    model = NaiveBayes().fit([["送餐", "很慢"], ["味道", "很", "不错"]], ["差评", "好评"])
    (note,) = notes_of(model, ["送餐实在太慢了"])
    assert "Cut new text in the same way" in note


def test_a_file_gets_the_same_notes(cli, scored):
    pd.read_csv("new.csv").assign(plan=None, age=999).to_csv("odd.csv", index=False)
    notes = " ".join(cli("predict", "model.json", "odd.csv").err.split())
    assert '"plan" are empty' in notes
    assert '"age" are outside' in notes


def test_labels_of_many_classes_need_little_memory():
    rng = np.random.default_rng(0)
    y = np.arange(40_000) % 1000
    X = rng.normal(y[:, None] * 10.0)
    model = NaiveBayes(n_jobs=1).fit(X, y)
    model.predict(X[:10])
    tracemalloc.start()
    predictions = model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (predictions == y).mean() > 0.99
    assert peak < 40e6


def test_a_shorter_run_leaves_no_part_of_a_longer_one(cli, scored, tmp_path):
    for number in range(3):
        pd.DataFrame({"old": [number]}).to_parquet(f"scored-{number:05}.parquet")
    cli("predict", "model.json", "new.csv", "-o", "scored-*.parquet")
    (part,) = tmp_path.glob("scored-*")
    assert len(pd.read_parquet(part)) == 60


def test_predict_writes_a_decision_that_is_no_label(cli):
    NaiveBayes().fit({"x": [1.0, 3, 7, 9]}, [0, 0, 1, 1]).save("model.json")
    Path("new.csv").write_text("x\n1\n5\n9\n")
    Path("loss.csv").write_text("truth,0,1,review\n0,0,2,0.4\n1,5,0,0.4\n")
    out = cli("predict", "model.json", "new.csv", "--loss", "loss.csv", "--reasons", 1).out
    assert pd.read_csv(io.StringIO(out))["prediction"].tolist() == ["0", "review", "1"]
