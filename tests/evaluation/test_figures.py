"""The figures of an evaluation, against scikit-learn and SciPy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold, cross_val_predict, cross_validate

from tallybayes import NaiveBayes, TallyWarning, TunedNaiveBayes, evaluate, ranking, read_table
from tallybayes.data.inputs import frame_source
from tallybayes.decisions import DecisionRule
from tallybayes.evaluation.cross_validation import Candidate, Experiment
from tallybayes.evaluation.dataset import Dataset
from tallybayes.evaluation.figures import Figures
from tallybayes.evaluation.scoring import Outcomes
from tallybayes.evaluation.splits import Splitting
from tallybayes.learning.runners import Runner
from tallybayes.model.settings import Classic
from tallybayes.ranking import Ranking, RankingTally

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def defaults(rows, bias=-2.0, seed=0):
    """Three numbers, and a rare label that follows them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, np.where(rng.logistic(size=rows) < X.sum(1) / 2 + bias, "bad", "good")


@pytest.mark.parametrize("model", [NaiveBayes(), TunedNaiveBayes()], ids=repr)
def test_figures_equal_scikit_learns(model, customers):
    X, y = customers(303)
    result = evaluate(X, y, model)
    scores = cross_validate(model, X, y, cv=FOLDS, scoring=["accuracy", "roc_auc_ovr"])
    assert result.accuracies == pytest.approx(scores["test_accuracy"])
    assert result.spread == pytest.approx(scores["test_accuracy"].std(ddof=1))
    assert result.auc == pytest.approx(scores["test_roc_auc_ovr"].mean())
    probabilities = cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba")
    guesses = np.array(result.classes)[probabilities.argmax(1)]
    assert result.log_loss == pytest.approx(metrics.log_loss(y, probabilities))
    assert result.accuracy == pytest.approx(metrics.accuracy_score(y, guesses), abs=1e-12)
    assert (result.confusion == metrics.confusion_matrix(y, guesses)).all()
    names = ("precision", "recall", "f1", "rows")
    ours = [[figures[name] for figures in result.per_class.values()] for name in names]
    np.testing.assert_allclose(ours, metrics.precision_recall_fscore_support(y, guesses))
    assert result.baseline_accuracy == pytest.approx(y.value_counts(normalize=True).max(), abs=0.01)


def test_weights_weigh_the_figures(customers):
    (X, y), (new, truth) = customers(), customers(seed=1)
    weights = np.random.default_rng(0).integers(0, 5, len(truth))
    result = evaluate(X, y, NaiveBayes(), test=(new, truth, weights))
    model = NaiveBayes().fit(X, y)
    probabilities, weighted = model.predict_proba(new), {"sample_weight": weights}
    assert result.accuracy == pytest.approx(model.score(new, truth, **weighted))
    assert result.log_loss == pytest.approx(metrics.log_loss(truth, probabilities, **weighted))
    auc = metrics.roc_auc_score(truth, probabilities, multi_class="ovr", **weighted)
    assert result.auc == pytest.approx(auc)
    top_two = metrics.top_k_accuracy_score(truth, probabilities, k=2, **weighted)
    assert result.top_k_accuracy == pytest.approx({1: result.accuracy, 2: top_two})


def test_ranking_figures_of_the_rarer_class_are_means_over_the_splits():
    X, y = defaults(1000)
    result = evaluate(X, y, NaiveBayes())
    risks, is_bad = (
        cross_val_predict(NaiveBayes(), X, y, cv=FOLDS, method="predict_proba"),
        y == "bad",
    )
    precisions, distances, by_decile = [], [], 0
    for _, tested in FOLDS.split(X, y):
        risk, bad = risks[tested, 0], is_bad[tested]
        precisions.append(metrics.average_precision_score(bad, risk))
        distances.append(stats.ks_2samp(risk[bad], risk[~bad]).statistic)
        by_decile += bad[np.argsort(-risk)].reshape(10, -1).sum(1)
    assert result.positive_label == "bad"
    assert result.average_precision == pytest.approx(np.mean(precisions))
    assert result.ks == pytest.approx(np.mean(distances))
    gains = pd.DataFrame(result.gains)
    np.testing.assert_allclose(gains["observed"], by_decile / 100)
    np.testing.assert_allclose(gains["captured"], by_decile.cumsum() / is_bad.sum())
    np.testing.assert_allclose(gains["lift"], by_decile / 100 / is_bad.mean())
    assert gains["predicted"].mean() == pytest.approx(risks[:, 0].mean())


def test_a_drifting_class_share_earns_no_auc():
    rng = np.random.default_rng(0)
    day = np.arange(6000)
    frame = pd.DataFrame({"x": rng.normal(size=6000), "day": day})
    result = evaluate(frame, rng.random(6000) < day / 6000, NaiveBayes(), time="day")
    assert result.auc == pytest.approx(0.5, abs=0.03)
    assert result.rankings[1].auc() > 0.6


def test_leave_one_out_ranks_all_rows_together():
    X, y = defaults(40, bias=0)
    result = evaluate(X, y, NaiveBayes(), folds=40)
    risks = [
        NaiveBayes().fit(np.delete(X, row, 0), np.delete(y, row)).predict_proba(X[[row]])[0, 1]
        for row in range(40)
    ]
    assert result.auc == pytest.approx(metrics.roc_auc_score(y, risks))


def test_accuracy_against_the_share_answered(customers):
    X, y = customers()
    X = X[["spend", "visits"]]
    result = evaluate(X, y, NaiveBayes())
    probabilities = cross_val_predict(NaiveBayes(), X, y, cv=FOLDS, method="predict_proba")
    is_right = np.array(result.classes)[probabilities.argmax(1)] == y
    assert len(result.coverage) > 3
    for least, answered, accuracy in result.coverage:
        is_answered = probabilities.max(1) >= least
        assert (answered, accuracy) == pytest.approx(
            (is_answered.mean(), is_right[is_answered].mean())
        )


def test_rounded_rankings_are_bounded_and_keep_the_figures(monkeypatch):
    monkeypatch.setattr(ranking, "EXACT_ENTRIES", 20_000)
    rng = np.random.default_rng(0)
    risks = rng.beta(0.3, 0.3, 200_000)
    labels, total = (rng.random(len(risks)) < risks).astype(int), RankingTally(2)
    for rows in np.split(np.arange(len(risks)), [100, 50_000, 50_100, 199_000]):
        part = RankingTally(2)
        part.count(labels[rows], np.ones(len(rows)), np.c_[1 - risks[rows], risks[rows]])
        total.add(part)
    rounded = total.rankings()[1]
    assert len(rounded.own) < 10_000
    assert rounded.own.sum() == labels.sum()
    assert rounded.auc() == pytest.approx(metrics.roc_auc_score(labels, risks), abs=1e-5)
    precision = metrics.average_precision_score(labels, risks)
    assert rounded.average_precision() == pytest.approx(precision, abs=1e-3)
    predicted, observed, _ = rounded.calibration()
    assert observed == pytest.approx(predicted, abs=0.02)


def test_curves_with_ties_equal_scikit_learns():
    rng = np.random.default_rng(0)
    risks = rng.random(300).round(1)
    truth = rng.random(300) < risks
    ranked = Ranking.of(risks, 1.0 * truth, 1.0 * ~truth)
    false, true, _ = metrics.roc_curve(truth, risks, drop_intermediate=False)
    np.testing.assert_allclose(ranked.roc(), [false, true])
    precision, recall, _ = metrics.precision_recall_curve(truth, risks)
    ours = np.array(ranked.precision_recall())[:, 1:]
    np.testing.assert_allclose(ours, [recall[-2::-1], precision[-2::-1]])
    assert ranked.average_precision() == pytest.approx(
        metrics.average_precision_score(truth, risks)
    )
    assert ranked.ks() == pytest.approx(stats.ks_2samp(risks[truth], risks[~truth]).statistic)
    upside_down = Ranking.of(1.0 * ~truth, 1.0 * truth, 1.0 * ~truth)
    assert upside_down.ks() == 0


def test_costs_change_decisions_and_not_probabilities(customers):
    X, y = customers()
    plain, costly = (evaluate(X, y, NaiveBayes(), costs=costs) for costs in (None, {"leave": 20}))
    assert costly.per_class["leave"]["recall"] > plain.per_class["leave"]["recall"]
    assert (costly.log_loss, costly.auc) == (plain.log_loss, plain.auc)
    misses = costly.confusion.sum(1) - costly.confusion.diagonal()
    assert costly.cost == pytest.approx(misses @ [20, 1, 1] / len(y))
    assert costly.baseline_cost == pytest.approx((y != "leave").mean())


def calibration_warning(risks, is_bad):
    figures, rows = Figures(classes=["good", "bad"], positive=1, rule=DecisionRule()), len(risks)
    chances = np.c_[1 - risks, risks]
    outcomes = Outcomes(np.arange(rows), 1 * is_bad, np.ones(rows), chances, chances.argmax(1))
    figures.count(outcomes, trained_on=np.ones(2))
    figures.close()
    return figures.calibration_warning


def test_seven_percent_predicted_against_thirteen_observed_is_warned_of():
    (X, y), (new, truth) = defaults(4000, -2.9), defaults(2000, -2.15, seed=1)
    assert ((y == "bad").mean(), (truth == "bad").mean()) == pytest.approx((0.07, 0.13), abs=0.01)
    with pytest.warns(TallyWarning, match="probabilities are off"):
        evaluate(X, y, NaiveBayes(), test=(new, truth))


@pytest.mark.parametrize("rows", [20, 200, 20_000])
@pytest.mark.parametrize("shape", [(1, 30), (0.1, 0.1), (2, 2)], ids=str)
def test_true_probabilities_get_no_warning(rows, shape):
    rng = np.random.default_rng(0)
    for risks in rng.beta(*shape, (20, rows)):
        assert calibration_warning(risks, rng.random(rows) < risks) is None


def test_the_learning_curve_rises_to_the_evaluation(customers):
    X, y = customers()
    dataset, candidate = (
        Dataset.of(frame_source(X, y), Runner(), None, "auto"),
        Candidate.of(Classic()),
    )
    curve = Experiment(dataset, Splitting(), Runner(), DecisionRule()).learning_curve(candidate)
    assert list(curve) == [12, 24, 48, 96, 144, 192, 240]
    assert curve[12].accuracy < curve[96].accuracy
    assert curve[240].log_loss == pytest.approx(evaluate(X, y, NaiveBayes()).log_loss)


def test_a_warning_about_tiny_probabilities_shows_their_gap():
    warning = str(calibration_warning(np.full(100_000, 0.0001), np.arange(100_000) < 40))
    assert "0.01%" in warning
    assert "0.04%" in warning


def test_a_guess_gets_half_of_two_equal_classes():
    X = np.random.default_rng(0).normal(size=(24, 1))
    result = evaluate(X, ["a", "b"] * 12, NaiveBayes(), costs={"a": 1})
    assert (result.baseline_accuracy, result.baseline_cost) == (0.5, 0.5)


def test_a_column_of_an_array_can_name_the_groups():
    rng = np.random.default_rng(0)
    subjects, y = np.arange(120) // 4, rng.integers(2, size=120)
    numbers = rng.normal(y[:, None], size=(120, 2))
    by_name = evaluate(np.column_stack([numbers, subjects]), y, NaiveBayes(), group="x2")
    by_values = evaluate(numbers, y, NaiveBayes(), groups=subjects.astype(float))
    assert by_name.log_loss == pytest.approx(by_values.log_loss)


def test_the_tutorials_claim_for_the_tuned_model_on_wine():
    wine = read_table(Path(__file__).parents[2] / "examples" / "wine.csv")
    result = evaluate(wine, "class", train_fraction=0.3, repeats=100)
    assert result.accuracy == pytest.approx(0.98, abs=0.007)
    assert result.log_loss < 0.209 / 2


def test_intervals_equal_wilsons_and_a_bootstrap():
    (X, y), (new, truth) = defaults(1000), defaults(1500, seed=1)
    result = evaluate(X, y, NaiveBayes(), test=(new, truth))
    risks, is_bad = NaiveBayes().fit(X, y).predict_proba(new)[:, 0], truth == "bad"
    wilson = stats.binomtest(round(result.accuracy * 1500), 1500).proportion_ci(method="wilson")
    assert result.interval("accuracy") == pytest.approx(wilson)
    losses = -np.log(np.where(is_bad, risks, 1 - risks))
    resampled = stats.bootstrap([losses], np.mean, n_resamples=2000, random_state=0)
    assert result.interval("log_loss") == pytest.approx(resampled.confidence_interval, abs=0.003)
    draws = np.random.default_rng(0).integers(1500, size=(200, 1500))
    aucs = [metrics.roc_auc_score(is_bad[rows], risks[rows]) for rows in draws]
    assert result.interval("auc") == pytest.approx(np.quantile(aucs, [0.025, 0.975]), abs=0.008)


def test_gains_show_for_a_rare_class_or_a_cut_off_and_stay_in_the_json():
    even = evaluate(*defaults(400, bias=0), NaiveBayes())
    assert "KS" not in repr(even)
    assert {"ks", "gains"} <= set(even.as_dict())
    assert "KS" in repr(evaluate(*defaults(400), NaiveBayes()))
    assert "KS" in repr(evaluate(*defaults(400, bias=0), NaiveBayes(), threshold={"bad": 0.3}))


def test_a_cut_off_that_costs_accuracy_is_explained():
    X, y = defaults(1000)
    result = evaluate(X, y, NaiveBayes(), threshold={"bad": 0.1})
    assert result.accuracy < result.baseline_accuracy
    assert list(result.cut_off_remarks)[-1].fields == {
        "label": "bad",
        "recall": result.per_class["bad"]["recall"],
    }
    assert list(evaluate(X, y, NaiveBayes()).cut_off_remarks) == []


def test_a_decision_that_is_no_label_has_its_cost(customers):
    (X, y), (new, truth) = customers(), customers(seed=1)
    costs = {label: {"review": 0.1} for label in y.unique()}
    result = evaluate(X, y, NaiveBayes(), test=(new, truth), costs=costs)
    decided = NaiveBayes().fit(X, y).predict(new, costs=costs)
    reviewed = decided == "review"
    assert 0 < reviewed.mean() < 1
    assert result.cost == pytest.approx(np.where(reviewed, 0.1, decided != truth).mean())
    assert sum(result.as_dict()["other_decisions"]["review"]) == reviewed.sum()


def test_accuracy_is_said_not_to_apply_where_no_decision_is_a_label(customers):
    X, y = customers()
    costs = {label: {"call": k, "wait": 1.5 - k} for k, label in enumerate(y.unique())}
    assert "accuracy does not apply" in str(evaluate(X, y, NaiveBayes(), costs=costs))


def test_mistakes_come_in_the_order_of_their_probability(customers):
    (X, y), (new, truth) = customers(), customers(seed=1)
    model = NaiveBayes().fit(X[["spend", "visits"]], y)
    surest = np.sort(model.predict_proba(new).max(1)[model.predict(new) != truth])[::-1]
    mistakes = model.check(new, truth).doubtful_labels
    assert [mistake.probability for mistake in mistakes] == pytest.approx(surest[:10])


def test_one_split_keeps_the_model_that_was_tested():
    X, y = defaults(100)
    assert evaluate(X, y, NaiveBayes(), train_fraction=0.3).model.rows == 30
    assert evaluate(X, y, NaiveBayes()).model is None
