"""Checking a saved model on new rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn import metrics

from tallybayes import NaiveBayes, TallyWarning, TunedNaiveBayes, evaluate, load
from tallybayes.data import lazy
from tallybayes.evaluation.drift import DriftTest, stability
from tallybayes.model.histograms import Histogram
from tallybayes.terms.forms import Bins

LEARNERS = pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])


def loans(rows, seed=0):
    """Skewed and whole numbers, few and many categories, dates and empty cells."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(4, 0.5, rows).round(1),
            "children": rng.poisson(1, rows),
            "job": rng.choice(["fixed", "free", "none"], rows, p=[0.6, 0.3, 0.1]),
            "town": [f"town {number}" for number in rng.integers(150, size=rows)],
            "born": pd.Timestamp("1960-01-01")
            + pd.to_timedelta(rng.integers(15e3, size=rows), "D"),
            "noise": rng.normal(size=rows),
        }
    )
    log_odds = 2.5 * (4 - np.log(X["income"])) + 1.5 * (X["job"] == "none") - 1.2
    y = pd.Series(np.where(rng.logistic(size=rows) < log_odds, "bad", "good"), name="class")
    return X.assign(children=X["children"].mask(rng.random(rows) < 0.05)), y


@pytest.fixture(scope="module", params=[NaiveBayes, TunedNaiveBayes])
def model(request):
    return request.param().fit(*loans(3000))


def test_psi_is_the_textbook_sum_and_its_limit_is_chi_squared():
    before, now = np.array([0.5, 0.3, 0.2]), np.array([0.3, 0.3, 0.4])
    psi, limit = stability(before, now, 50, 50, 1)
    assert psi == pytest.approx(stats.entropy(before, now) + stats.entropy(now, before))
    limit = stability(before, now, 400, 100, 5).limit
    assert limit == pytest.approx(0.01 + stats.chi2.isf(0.001 / 5, 2) * (1 / 400 + 1 / 100))


@pytest.mark.parametrize("rows", [(30, 30), (60, 5000), (5000, 12), (5000, 100), (2000, 2000)])
def test_samples_of_one_population_hardly_ever_pass_the_limit(rows):
    rng, alarms = np.random.default_rng(0), 0
    for population in rng.dirichlet(np.ones(20), 1000):
        before, now = (np.append(rng.multinomial(size, population), 0) for size in rows)
        training = Histogram(Bins("x", "number", list(range(19))), before[:, None], rows[0])
        alarms += DriftTest(*rows, comparisons=1).of_column("x", training, now).drifted
    # The aim is 1 in 1,000. Small samples fit the chi-squared law less well.
    assert alarms <= 6


@pytest.mark.parametrize("rows", [1, 25, 400, 20_000])
def test_a_fresh_sample_raises_no_alarm(model, rows):
    check = model.check(loans(rows, seed=rows)[0])
    assert check.verdict.kind == "no-drift"
    assert (check.rows, len(check.columns), check.evaluation) == (rows, 6, None)


@LEARNERS
def test_fresh_texts_raise_no_alarm(learner):
    def texts(seed):
        rng = np.random.default_rng(seed)
        words, y = rng.zipf(1.1, (600, 15)) % 5000, rng.integers(2, size=600)
        words[:, 0] += y
        return pd.DataFrame({"text": [" ".join(map("w{}".format, row)) for row in words]}), y

    assert learner().fit(*texts(0)).check(texts(1)[0]).verdict.kind == "no-drift"


def test_snapshots_of_fresh_customers_raise_no_alarm():
    def snapshots(seed):
        X, y = loans(200, seed)
        noise = np.random.default_rng(seed).normal(size=2400)
        return X.loc[X.index.repeat(12)].assign(noise=noise), y.repeat(12)

    assert NaiveBayes().fit(*snapshots(0)).check(snapshots(1)[0]).drifted == []


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("income", lambda income: income * 1.25),
        ("income", lambda income: income * np.nan),
        ("noise", lambda noise: noise * 0.6),
        ("children", lambda children: children.fillna(0).clip(1)),
        ("job", lambda job: job.replace("none", "retired")),
        ("job", lambda job: job.mask(job.index % 4 == 0, "none")),
        ("born", lambda born: born + pd.Timedelta(days=2000)),
    ],
)
def test_the_column_that_drifted_is_named(model, name, change):
    X, _ = loans(1500, seed=1)
    check = model.check(X.assign(**{name: change(X[name])}))
    assert check.drifted == [name]
    assert check.columns[name].effect is not None


def test_drift_is_seen_among_few_categories_and_in_identical_rows():
    X, y = loans(3000)
    X = pd.DataFrame({"job": X["job"], "idle": X["job"] == "none", "rich": X["income"] > 60})
    model = NaiveBayes().fit(X[:1500], y[:1500])
    assert model.check(X[1500:]).drifted == []
    assert model.check(X[1500:].assign(rich=np.arange(1500) % 5 < 3)).drifted == ["rich"]
    assert "job" in model.check(X[1500:].assign(job="free", idle=False, rich=True)).drifted


def test_the_effect_is_what_the_change_did_to_the_predictions(model):
    X, _ = loans(2000, seed=1)
    changed = X.assign(income=X["income"] * 1000, noise=X["noise"] + 1)
    check = model.check(changed)
    assert set(check.drifted) == {"income", "noise"}
    assert check.predictions.drifted
    effect, undone = check.columns["income"].effect, changed.assign(income=X["income"])
    now, without = model.predict(changed), model.predict(undone)
    assert effect.label == "bad"
    assert effect.share_now == pytest.approx((now == "bad").mean())
    assert effect.share_without == pytest.approx((without == "bad").mean(), abs=0.03)
    assert effect.changed == pytest.approx((now != without).mean(), abs=0.03)
    mean = model.predict_proba(undone)[:, 0].mean()
    assert effect.probability_without == pytest.approx(mean, abs=0.02)
    assert check.columns["noise"].effect.changed < 0.02


def test_labels_give_the_figures_of_this_very_model(model):
    X, y = loans(1000, seed=1)
    y[:100] = None
    result, risks = model.check(X, y).evaluation, model.predict_proba(X)[100:, 0]
    assert result.accuracy == pytest.approx((model.predict(X) == y)[100:].mean())
    assert result.auc == pytest.approx(metrics.roc_auc_score(y[100:] == "bad", risks))
    assert result.log_loss == pytest.approx(metrics.log_loss(y[100:] == "bad", risks))


def test_the_figures_are_those_of_evaluate_with_a_test_table(customers):
    (X, y), (new, truth) = customers(), customers(seed=1)
    truth[:5] = "gone"
    with pytest.warns(TallyWarning, match='labels that training lacks: "gone"'):
        checked = NaiveBayes().fit(X, y).check(new, truth).as_dict()
    evaluated = evaluate(X, y, NaiveBayes(), test=(new, truth)).as_dict()
    for key in ("accuracy", "log_loss", "auc", "confusion", "baseline", "top_k_accuracy"):
        assert checked[key] == evaluated[key]


def test_streamed_rows_give_the_same_check_and_find_a_planted_label(model, monkeypatch):
    X, y = loans(3500, seed=1)
    X.loc[3210, ["income", "job"]], y[3210] = (9.0, "none"), "good"
    table = X.assign(noise=X["noise"] + 1).join(y)
    whole = model.check(table, "class")
    monkeypatch.setattr(lazy, "_BATCH_CELLS", 1)
    streamed = model.check(pl.from_pandas(table).lazy(), "class")
    assert repr(streamed) == repr(whole)
    doubts = np.where(y == "bad", *model.predict_proba(table).T)
    rows = [mistake.row for mistake in streamed.doubtful_labels]
    assert doubts[np.array(rows) - 1] == pytest.approx(np.sort(doubts)[:10])


def test_a_sparse_matrix_has_its_predictions_checked():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=900)
    X = sparse.csr_array(rng.poisson(np.where(np.arange(30) % 3 == y[:, None], 1.5, 0.3)))
    model = NaiveBayes().fit(X[:600], y[:600])
    assert model.check(X[600:], y[600:]).verdict.kind == "no-drift"
    assert model.check(X[600:][y[600:] == 1]).verdict.kind == "predictions-drifted"


@pytest.mark.parametrize("header", [True, False])
def test_the_command_finds_labels_if_there_are_any(cli, header):
    (X, y), (new, truth) = loans(1500), loans(800, seed=1)
    new["income"] *= 2
    for name, table in (("train", X.join(y)), ("labelled", new.join(truth)), ("plain", new)):
        table.to_csv(f"{name}.csv", index=False, header=header)
    income, target = ("income", "class") if header else ("column_1", "column_7")
    cli("train", "train.csv", "--target", target, "--classic", "-o", "model.json")
    plain, labelled = (
        json.loads(cli("check", "model.json", f"{name}.csv", "--json").out)
        for name in ("plain", "labelled")
    )
    assert plain["drifted"] == labelled["drifted"] == [income]
    assert "accuracy" not in plain
    evaluated = cli(
        "evaluate", "train.csv", "--target", target, "--classic", "--test", "labelled.csv", "--json"
    )
    for key, value in json.loads(evaluated.out).items():
        assert key in ("method", "notes") or labelled[key] == value


def test_the_command_prints_what_a_notebook_shows_and_refuses_bad_input(cli):
    (X, y), (new, truth) = loans(1000), loans(500, seed=1)
    X.join(y).to_csv("train.csv", index=False)
    new.assign(job="<b>free\x1b").join(truth).to_csv("new.csv", index=False)
    cli("train", "train.csv", "--classic", "-o", "model.json")
    check = load("model.json").check(pd.read_csv("new.csv"), "class")
    assert cli("check", "model.json", "new.csv").out.strip() == repr(check).strip()
    assert "<b>free" not in check._repr_html_()
    new.drop(columns="job").to_csv("short.csv", index=False)
    assert '"job"' in cli("check", "model.json", "short.csv", status=2).err
    Path("empty.csv").write_text(",".join(X.columns) + "\n")
    assert "no data rows" in cli("check", "model.json", "empty.csv", status=2).err
    assert '"klass"' in cli("check", "model.json", "new.csv", "--target", "klass", status=2).err


def test_weights_count_and_their_absence_is_pointed_out():
    (X, y), (new, truth) = loans(3000), loans(3000, seed=1)
    model = NaiveBayes().fit(X, y, sample_weight=np.where(y == "bad", 8, 1))
    assert model.check(new, sample_weight=np.where(truth == "bad", 8, 1)).drifted == []
    with pytest.warns(TallyWarning, match="training rows had weights and these have none"):
        assert "income" in model.check(new).drifted


def test_one_mistyped_label_hardly_moves_the_auc(model):
    X, y = loans(1000, seed=1)
    mistyped = y.mask(y.index == 0, "godo")
    with pytest.warns(TallyWarning, match="godo"):
        checked = model.check(X, mistyped)
    assert checked.evaluation.auc == pytest.approx(model.check(X, y).evaluation.auc, abs=0.005)


def test_ones_and_zeros_in_a_file_are_a_model_s_true_and_false(cli):
    X, y = loans(600)
    NaiveBayes().fit(X, y == "bad").save("model.json")
    X.assign(**{"class": y == "bad"}).to_csv("words.csv", index=False)
    X.assign(**{"class": (y == "bad").astype(int)}).to_csv("digits.csv", index=False)
    words, digits = (cli("check", "model.json", name).out for name in ("words.csv", "digits.csv"))
    assert "accuracy" in digits
    assert digits.replace("digits.csv", "words.csv") == words


@pytest.mark.parametrize("typo", ["awful", "godo", "worse"])
def test_a_new_label_changes_no_decision_under_a_loss_matrix(model, typo):
    X, y = loans(500, seed=1)
    mistyped, losses = y.mask(y.index == 0, typo), {"bad": {"good": 9}, "good": {"bad": 5}}
    with pytest.warns(TallyWarning, match=typo):
        checked = model.check(X, mistyped, costs=losses).evaluation
    right = model.predict(X, costs=losses) == mistyped
    assert checked.accuracy == pytest.approx(right.mean())


def test_evaluation_never_decides_a_label_that_only_the_test_rows_have():
    (X, y), (new, new_y) = loans(1000), loans(500, seed=1)
    mistyped, losses = (
        new_y.mask(new_y.index == 0, "godo"),
        {"bad": {"good": 9}, "good": {"bad": 5}},
    )
    with pytest.warns(TallyWarning, match="godo"):
        result = evaluate(X, y, NaiveBayes(), test=(new, mistyped), costs=losses)
    right = NaiveBayes().fit(X, y).predict(new, costs=losses) == mistyped
    assert result.accuracy == pytest.approx(right.mean())
