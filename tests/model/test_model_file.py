"""Saved models keep opening, and a damaged one is refused or harmless."""

import contextlib
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes, load
from tallybayes.data import limits
from tallybayes.explain.effects import column_importances
from tallybayes.model.histograms import training_histograms

SAVED = Path(__file__).parents[1] / "fixtures" / "models"
MODELS = sorted(SAVED.glob("v*.json"))
ODD_VALUES = [None, True, -1, 0, 1, 3, 2**31, 2**70, 1e308, -1e308, 0.5, "", "x", [], [0], [[]], {}]


def rows_for(path):
    rows = pd.read_csv(SAVED / "rows.csv", parse_dates=["joined"])
    return sparse.csr_array(np.arange(60).reshape(10, 6) % 4) if "sparse" in path.name else rows


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.name)
def test_saved_models_give_the_answers_that_they_gave(path, tmp_path):
    wanted = json.loads((SAVED / "probabilities.json").read_text())[path.name]
    np.testing.assert_allclose(load(path).predict_proba(rows_for(path)), wanted, rtol=1e-9)
    load(path).save(tmp_path / "again.json")
    again = load(tmp_path / "again.json").predict_proba(rows_for(path))
    np.testing.assert_allclose(again, wanted, rtol=1e-9)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.name)
def test_saved_models_can_be_shown_and_updated(path, tmp_path):
    model, rows = load(path), rows_for(path)
    assert model.feature_importances_.sum() == pytest.approx(1)
    before, labels = model.model_.rows, np.full(10, model.classes_[0])
    chance = model.predict_log_proba(rows)[:, 0].sum()
    model.update(rows, labels).save(tmp_path / "updated.json")
    updated = load(tmp_path / "updated.json")
    assert updated.model_.rows == before + 10
    assert updated.predict_log_proba(rows)[:, 0].sum() > chance
    assert updated.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_large_tables_are_packed_without_loss(learner, tmp_path):
    X = sparse.random_array((300, 3000), density=0.05, rng=np.random.default_rng(0))
    model = learner().fit(X, np.arange(300) % 3)
    model.save(tmp_path / "m")
    assert (load(tmp_path / "m").predict_proba(X) == model.predict_proba(X)).all()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: text.replace('"version":1', '"version":99', 1), "version 99.*\nUpgrade"),
        (lambda text: text.replace('"shape":[3]', '"shape":[4]', 1), "is damaged"),
        (lambda text: "a,b\n1,2\n", "not a tallybayes model"),
        (lambda text: "", "not a tallybayes model"),
        (lambda text: "[" * 100_000, "not a tallybayes model"),
    ],
)
def test_a_bad_file_is_refused_by_name(damage, message, tmp_path):
    (tmp_path / "bad.json").write_text(damage(MODELS[0].read_text("utf-8")), "utf-8")
    with pytest.raises(TallyError, match=rf"bad\.json: .*{message}"):
        load(tmp_path / "bad.json")


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 100)
    with pytest.raises(TallyError, match="more than a model may have"):
        load(MODELS[0])


def mutate(tree, rng):
    """Change one place, chosen by a random walk so that small fields are hit as often as large."""
    while True:
        key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
        child = tree[key]
        if child and isinstance(child, dict | list) and rng.random() < 0.85:
            tree = child
        elif (choice := rng.random()) < 0.15:
            del tree[key]
            return
        elif choice < 0.3 and isinstance(child, list):
            tree[key] = rng.choice([child * 2, child[::-1], child[1:]])
            return
        else:
            tree[key] = rng.choice(ODD_VALUES)
            return


def fuzz(scratch, rounds):
    """Returns how many damaged models were refused, and how many were harmless."""
    rng, outcomes = random.Random(0), [0, 0]
    for path in MODELS:
        rows = rows_for(path)
        for _ in range(rounds):
            tree = json.loads(path.read_text("utf-8"))
            mutate(tree["model"]["terms"] if rng.random() < 0.6 else tree, rng)
            scratch.write_text(json.dumps(tree))
            outcomes[0] += 1
            with contextlib.suppress(TallyError), np.errstate(all="ignore"):
                model = load(scratch)
                np.testing.assert_allclose(model.predict_proba(rows).sum(1), 1)
                model.explain(rows).reasons(2)
                column_importances(model.model_)
                training_histograms(model.model_)
                model.update(rows, model.predict(rows))
                outcomes = [outcomes[0] - 1, outcomes[1] + 1]
    return outcomes


def test_no_model_file_makes_a_kernel_read_out_of_bounds(tmp_path):
    """Kernels are compiled afresh with bounds checks, so a stray index is an IndexError."""
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-W", "ignore", __file__, str(tmp_path / "m.json"), "40"]
    done = subprocess.run(command, env=os.environ | checked, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    refused, harmless = json.loads(done.stdout)
    assert refused > 100
    assert harmless > 20


if __name__ == "__main__":
    print(fuzz(Path(sys.argv[1]), int(sys.argv[2])))


def test_an_identifier_whose_tally_is_gone_is_refused(tmp_path):
    X = pd.DataFrame({"id": np.arange(200), "name": [f"n{i}" for i in range(200)], "x": 0.5})
    NaiveBayes().fit(X, np.arange(200) % 2).save(tmp_path / "m.json")
    saved = json.loads((tmp_path / "m.json").read_text())
    saved["model"]["training"]["withheld"]["terms"] = []
    (tmp_path / "m.json").write_text(json.dumps(saved))
    with pytest.raises(TallyError, match="damaged: an identifier has no tally"):
        load(tmp_path / "m.json")
