"""Checking a saved model on new rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn import metrics

from tallybayes import NaiveBayes, TallyError, TallyWarning, TunedNaiveBayes, evaluate, load
from tallybayes.data import lazy
from tallybayes.evaluation import scoring
from tallybayes.evaluation.drift import Sizes, histogram_drift
from tallybayes.io import chunks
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
    before, now = np.array([0.5, 0.3, 0.2, 0]), np.array([0.3, 0.3, 0.4, 0])
    training = Histogram(Bins("x", "number", [1, 2]), before[:, None], 400)
    drift = histogram_drift("x", training, now, Sizes(400, 100, comparisons=5))
    assert drift.psi == pytest.approx(stats.entropy(before, now) + stats.entropy(now, before))
    assert drift.limit == pytest.approx(0.01 + stats.chi2.isf(0.001 / 5, 2) * (1 / 400 + 1 / 100))


@pytest.mark.parametrize("rows", [(30, 30), (60, 5000), (5000, 12), (5000, 100), (2000, 2000)])
def test_samples_of_one_population_hardly_ever_pass_the_limit(rows):
    rng, alarms = np.random.default_rng(0), 0
    for population in rng.dirichlet(np.ones(20), 1000):
        before, now = (np.append(rng.multinomial(size, population), 0) for size in rows)
        training = Histogram(Bins("x", "number", list(range(19))), before[:, None], rows[0])
        alarms += histogram_drift("x", training, now, Sizes(*rows, comparisons=1)).drifted
    # The aim is 1 in 1,000. Small samples fit the chi-squared law less well.
    assert alarms <= 6


@pytest.mark.parametrize("rows", [1, 25, 400, 20_000])
def test_a_fresh_sample_raises_no_alarm(model, rows):
    check = model.check(loans(rows, seed=rows)[0])
    assert check.verdict.kind == "no-drift"
    assert (check.rows, check.evaluation) == (rows, None)
    # A tuned model may give "town" no weight, and then it keeps none of its values.
    assert set(check.columns) | {"town"} == set(loans(1)[0])


@LEARNERS
def test_fresh_texts_raise_no_alarm(learner):
    def texts(seed):
        rng = np.random.default_rng(seed)
        words, y = rng.zipf(1.1, (600, 15)) % 5000, rng.integers(2, size=600)
        words[:, 0] += y
        return pd.DataFrame({"text": [" ".join(map("w{}".format, row)) for row in words]}), y

    assert learner().fit(*texts(0)).check(texts(1)[0]).verdict.kind == "no-drift"


def snapshots(customers, seed):
    X, y = loans(customers, seed)
    noise = np.random.default_rng(seed).normal(size=12 * customers)
    return X.loc[X.index.repeat(12)].assign(noise=noise), y.repeat(12)


@LEARNERS
def test_snapshots_of_fresh_customers_raise_no_alarm_and_hide_no_fault(learner):
    model = learner().fit(*snapshots(200, 0))
    X, _ = snapshots(200, 1)
    assert model.check(X).drifted == []
    assert model.check(X.assign(income=X["income"] * 100)).failed == ["drift"]
    for seed in range(2, 8):
        check = model.check(*snapshots(10, seed))
        assert check.drifted == check.failed == []


def test_a_few_customers_are_no_drift_for_a_model_of_independent_rows(model):
    assert not any(model.check(snapshots(10, seed)[0]).drifted for seed in range(2, 8))


def test_a_rounded_column_does_not_hide_the_drift_of_another(model):
    X, _ = loans(1500, seed=1)
    check = model.check(X.assign(noise=X["noise"].round(1), income=X["income"] * 1.25))
    assert "income" in check.drifted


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


def test_cutting_the_rows_into_lots_changes_nothing(model, cli, monkeypatch):
    X, y = loans(700, seed=1)
    model.save("model.json")
    X.assign(p_bad=X["income"].rank() / 700).join(y.mask(y.index % 9 == 0)).to_csv("new.csv")

    def outputs():
        checked = cli("check", "model.json", "new.csv", "--against", "p_bad", "--by", "job").out
        flags = "--classic", "--repeats", 2, "-o", "out.csv"
        return checked, cli("evaluate", "new.csv", *flags).out, pd.read_csv("out.csv").round(9)

    *whole, whole_rows = outputs()
    monkeypatch.setattr(scoring, "PROBABILITIES_AT_A_TIME", 130)
    *cut, cut_rows = outputs()
    assert cut == whole
    pd.testing.assert_frame_equal(cut_rows, whole_rows)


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


def test_the_psi_is_the_sum_over_the_cells_that_are_reported(model):
    X, _ = loans(400, seed=1)
    drift = model.check(X.assign(income=X["income"] * 0.8)).as_dict()["columns"]["income"]
    p, q = np.array(drift["training_shares"]), np.array(drift["shares"])
    p, q = p[(p > 0) & (q > 0)], q[(p > 0) & (q > 0)]
    assert len(p) > 10
    assert drift["psi"] == pytest.approx(((p - q) * np.log(p / q)).sum(), rel=0.03)


def test_fresh_labelled_rows_fail_nothing(model):
    for seed, rows in enumerate([20, 100, 500, 5000], 1):
        assert model.check(*loans(rows, seed)).failed == []


def test_shuffled_labels_fail_the_ranking(model):
    X, y = loans(1000, seed=1)
    check = model.check(X, np.random.default_rng(0).permutation(y))
    assert "ranking" in check.failed
    assert "label share" not in check.failed
    assert "Nothing drifted" not in repr(check)
    assert f"{check.evaluation.auc:.3f}" in repr(check).splitlines()[1]


def test_a_doubled_bad_rate_is_the_first_thing_said(model):
    X, y = loans(1000, seed=1)
    y = y.mask(np.random.default_rng(0).random(1000) < 0.45, "bad")
    check = model.check(X, y)
    assert "label share" in check.failed
    assert check.verdict.fields["verdict"].fields["now"] == pytest.approx((y == "bad").mean())


def test_a_share_that_grows_by_half_fails_and_one_that_grows_by_a_tenth_does_not(model):
    X, y = loans(8000, seed=1)
    chances, odds = np.random.default_rng(0).random(8000), (y == "bad").sum() / (y == "good").sum()
    for growth in (0.1, 0.5):
        failed = model.check(X, y.mask(chances < growth * odds, "bad")).failed
        assert ("label share" in failed) == (growth == 0.5)


def test_a_bad_join_fails_against_the_auc_of_training():
    model, (X, y) = TunedNaiveBayes().fit(*loans(5000)), loans(3000, seed=1)
    assert model.model_.held_out.auc == pytest.approx(model.check(X, y).evaluation.auc, abs=0.03)
    is_wrong = np.arange(3000) % 2 == 0
    check = model.check(X.assign(income=X["income"].mask(is_wrong, X["income"].shift(1))), y)
    assert check.drifted == []
    assert {"ranking", "calibration"} >= set(check.failed) >= {"ranking"}


@LEARNERS
def test_values_beyond_the_range_have_their_own_cells(learner):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flag": rng.integers(2, size=900), "fee": 0.0})
    model = learner().fit(X[:600], rng.random(600) < 0.2 + 0.4 * X["flag"][:600])
    check = model.check(X[600:].assign(flag=X["flag"] * 100, fee=-5.0))
    assert (set(check.drifted), check.failed) == ({"flag", "fee"}, ["drift"])
    assert "below 0" in check.columns["fee"].cells


def test_only_drift_that_moves_the_answers_fails(model):
    X, _ = loans(2000, seed=1)
    harmless = model.check(X.assign(noise=X["noise"] + 2))
    assert (harmless.drifted, harmless.failed) == (["noise"], [])
    both = model.check(X.assign(noise=X["noise"] + 2, income=X["income"] * 1.5))
    assert (both.drifted, both.failed) == (["income", "noise"], ["drift"])
    assert both.columns["income"].psi < both.columns["noise"].psi
    assert model.check(X.assign(income=np.nan)).failed == ["drift"]


def test_the_months_of_a_seasonal_table_drift_and_do_not_fail():
    def weather(days, seed):
        rng, season = np.random.default_rng(seed), np.cos(2 * np.pi * days / 365)
        wet, heat = rng.normal(-0.2 * season), rng.normal(season, 0.6)
        X = {f"x{k}": rng.normal(heat * (k % 3) + wet * (k % 2)) for k in range(8)}
        return pd.DataFrame(X), rng.logistic(size=len(days)) < 1.5 * wet - 1.5

    model = TunedNaiveBayes().fit(*weather(np.arange(365).repeat(15), 0))
    for month in (0, 6):
        check = model.check(*weather(np.arange(30 * month, 30 * month + 30).repeat(40), month + 1))
        assert len(check.drifted) >= 4
        assert check.failed == []


def test_strict_exits_with_one_only_if_something_failed(cli):
    (X, y), (new, truth) = loans(1000), loans(500, seed=1)
    NaiveBayes().fit(X, y).save("model.json")
    new.join(truth).to_csv("good.csv", index=False)
    new.assign(**{"class": truth[::-1].to_numpy()}).to_csv("bad.csv", index=False)
    cli("check", "model.json", "good.csv", "--strict")
    cli("check", "model.json", "bad.csv")
    outcome = cli("check", "model.json", "bad.csv", "--strict", "--json", status=1)
    assert json.loads(outcome.out)["failed"] == ["ranking"]


def test_paired_differences_and_swaps_equal_plain_ones(model):
    (X, y), rival = loans(1500, seed=1), NaiveBayes().fit(*(part[:60] for part in loans(3000)))
    against = model.check(X, y, against=rival).as_dict()["against"]
    is_bad = (y == "bad").to_numpy()
    ours, theirs = model.predict_proba(X)[:, 0], rival.predict_proba(X)[:, 0]
    losses = [-np.log(np.where(is_bad, risks, 1 - risks)) for risks in (ours, theirs)]
    hits = [1.0 * ((risks >= 0.5) == is_bad) for risks in (ours, theirs)]
    for name, pair in (("log_loss", losses), ("accuracy", hits)):
        interval = stats.ttest_rel(*pair).confidence_interval()
        assert (against[name]["low"], against[name]["high"]) == pytest.approx(interval, abs=1e-4)

    def gain(rows):
        return np.subtract(*(metrics.roc_auc_score(is_bad[rows], p[rows]) for p in (ours, theirs)))

    draws = [gain(rows) for rows in np.random.default_rng(0).integers(1500, size=(100, 1500))]
    assert against["auc"]["difference"] == pytest.approx(gain(slice(None)))
    assert against["auc"]["high"] - against["auc"]["low"] == pytest.approx(
        3.92 * np.std(draws), 0.2
    )
    decided = pd.DataFrame({"label": y, "theirs": rival.predict(X), "ours": model.predict(X)})
    swaps = {(s["label"], s["theirs"], s["ours"]): s["rows"] for s in against["swaps"]}
    assert swaps == decided.query("ours != theirs").value_counts().to_dict()


def test_a_rival_may_be_a_file_a_column_of_either_label_or_an_array(cli, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 20_000)
    (X, y), (new, truth) = loans(1000), loans(800, seed=1)
    model, rival = NaiveBayes().fit(X[["income"]], y), NaiveBayes().fit(X[["job", "born"]], y)
    model.save("model.json"), rival.save("rival.json")
    scores = rival.predict_proba(new)
    table = new.assign(risk=scores[:, 0], safety=scores[:, 1], p_bad=scores[:, 0]).join(truth)
    table.assign(p_good=scores[:, 1]).to_csv("new.csv", index=False)
    expected = model.check(new, truth, against=rival).against.differences["log_loss"]
    for against in ("rival.json", "risk", "safety", "p_good", "p_"):
        printed = cli("check", "model.json", "new.csv", "--against", against, "--json").out
        assert json.loads(printed)["against"]["log_loss"] == pytest.approx(expected._asdict())
    for against in (scores, scores[:, 1], "risk"):
        check = model.check(table, "class", against=against)
        assert check.against.differences["log_loss"] == pytest.approx(expected)
    for against, fault in (("income", "no probability"), ("riks", "risk"), ("no.json", "no.json")):
        assert fault in cli("check", "model.json", "new.csv", "--against", against, status=2).err
    with pytest.warns(TallyWarning, match="Left out of the comparison 100 rows"):
        check = model.check(table.assign(risk=table["risk"][100:]), "class", against="risk")
    assert check.against.rows == 700
    with pytest.raises(TallyError, match="800 rows"):
        model.check(new, truth, against=scores[:5])


def test_each_segment_has_the_figures_of_its_own_rows(model, cli, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 20_000)
    X, y = loans(1200, seed=1)
    table = X.assign(region=["north", "south", None] * 400).join(y)
    model.save("model.json"), table.to_csv("new.csv", index=False)
    flags = "--by", "region", "--threshold", "bad=0.3", "--json"
    by = json.loads(cli("check", "model.json", "new.csv", *flags).out)["by"]
    assert set(by) == {"north", "south", ""}
    for region, rows in table.groupby(table["region"].fillna("")):
        risks, is_bad = model.predict_proba(rows)[:, 0], rows["class"] == "bad"
        assert by[region]["rows"] == 400
        assert by[region]["auc"] == pytest.approx(metrics.roc_auc_score(is_bad, risks))
        assert by[region]["decisions"]["bad"] == pytest.approx((risks >= 0.3).mean())
    printed = cli("check", "model.json", "new.csv", "--by", "region").out
    (north,) = (line.split() for line in printed.splitlines() if line.startswith("north"))
    assert north[4] == f"{(y[::3] == 'bad').mean():.1%}"
    unlabelled = model.check(X, by=table["region"], threshold={"bad": 0.3}).by["north"]
    assert (unlabelled.decisions, unlabelled.figures) == (by["north"]["decisions"], None)


def test_a_files_segments_are_spelt_as_its_categories_are(model, cli):
    X, _ = loans(60, seed=1)
    model.save("model.json")
    X.assign(region=["north ", "North", "North", "N/A", None, "South"] * 10).to_csv("new.csv")

    def rows_by_region(*flags):
        printed = cli("check", "model.json", "new.csv", "--by", "region", "--json", *flags).out
        return {region: own["rows"] for region, own in json.loads(printed)["by"].items()}

    assert rows_by_region() == {"North": 30, "": 20, "South": 10}
    assert rows_by_region("--case-sensitive")["North"] == 20


def test_the_probabilities_of_a_very_sure_model_have_cells_that_read_apart():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    X = rng.normal(2 * y[:, None], size=(4000, 8))
    predictions = NaiveBayes().fit(X[:2000], y[:2000]).check(X[2000:]).predictions
    ends = [[float(end[:-1]) for end in cell.split(" to ")] for cell in predictions.cells]
    assert (ends[0][0], ends[-1][1]) == (0, 100)
    assert all(low < high for low, high in ends)
    assert not predictions.drifted


def test_subjects_that_come_back_are_no_drift_of_the_predictions():
    X, y = snapshots(300, 0)
    model = TunedNaiveBayes().fit(X, y)
    assert model.model_.known_subjects
    for rows in (X[::12], loans(1500, seed=1)[0]):
        predictions = model.check(rows).predictions
        assert predictions.psi < predictions.limit
