"""The estimators' own promises, beyond scikit-learn's checks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from sklearn import config_context
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GroupKFold, cross_val_score

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes, load


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_updates_from_several_threads_lose_no_rows(customers, learner):
    X, y = customers(100)
    model = learner().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: model.update(X, y).predict(X), range(12)))
    assert model.model_.rows == 1300


def test_score_takes_labels_in_any_form_that_fit_does(customers):
    X, y = customers()
    model, weights = NaiveBayes().fit(X, y), np.arange(300) % 3
    wanted = accuracy_score(y, model.predict(X), sample_weight=weights)
    table = X.assign(y=y, w=weights)
    assert model.score(X, y, weights) == pytest.approx(wanted)
    for rows in (table, pl.from_pandas(table), pl.from_pandas(table).lazy()):
        assert model.score(rows, "y", "w") == pytest.approx(wanted)


def test_score_skips_rows_with_no_label_and_counts_unknown_labels_as_wrong():
    model = NaiveBayes().fit([["a"], ["b"]], ["x", "y"])
    assert model.score([["a"], ["b"], ["a"]], ["x", "z", None]) == 0.5
    with pytest.raises(TallyError, match="no row has a label"):
        model.score([["a"]], [None])


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_one_string_is_one_text(learner):
    model = learner().fit(["good food", "slow service"] * 10, ["happy", "angry"] * 10)
    assert model.predict("very slow service").tolist() == ["angry"]


def test_a_declared_class_with_no_rows_is_never_the_answer(customers):
    X, y = customers()
    declared = NaiveBayes().partial_fit(X, y, classes=["absent", *y.unique()])
    odd = X.assign(spend=X.spend * 5, review="service " * 50)
    probabilities = declared.predict_proba(odd)
    assert not probabilities[:, 0].any()
    np.testing.assert_allclose(probabilities[:, 1:], NaiveBayes().fit(X, y).predict_proba(odd))
    assert "absent" not in declared.predict(odd, costs={"absent": 1000})
    costly_errors = {truth: {label: 50 * (label != truth) for label in set(y)} for truth in set(y)}
    assert "absent" not in declared.predict(X, costs=costly_errors)
    assert declared.feature_importances_.sum() == pytest.approx(1)


def test_a_lazy_query_is_predicted_in_order_even_if_empty(customers):
    X, y = customers()
    model, query = NaiveBayes().fit(X, y), pl.from_pandas(X).lazy()
    assert (model.predict(query) == model.predict(X)).all()
    assert model.predict_proba(query.filter(pl.col("age") > 1e9)).shape == (0, 3)


@pytest.mark.parametrize(
    "learner",
    [
        NaiveBayes(0.5, "uniform", parents="plan", stop_words=["the"], binarize=2.0),
        TunedNaiveBayes(3, monotone={"spend": True}, stop_words=["the"]),
    ],
)
def test_a_loaded_model_has_the_parameters_of_training(customers, learner, tmp_path):
    X, y = customers()
    learner.fit(X, y == "升级").save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").get_params() == learner.get_params()


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_with_metadata_routing_groups_go_to_the_splitter_unless_fit_asks(learner):
    rng = np.random.default_rng(0)
    y, groups = rng.integers(2, size=120), np.arange(120) // 4
    X, folds = rng.normal(y[:, None], 1, (120, 2)), GroupKFold(3)
    plain = cross_val_score(learner(), X, y, cv=folds, groups=groups)
    with config_context(enable_metadata_routing=True):
        routed = cross_val_score(learner(), X, y, cv=folds, params={"groups": groups})
        asking = learner().set_fit_request(groups=True)
        assert cross_val_score(asking, X, y, cv=folds, params={"groups": groups}).mean() > 0.6
    assert routed.tolist() == plain.tolist()


def test_predict_takes_a_threshold_and_decisions_that_are_no_label():
    tests = {"result": ["clear"] * 10 + ["unsure"] * 10 + ["shadow"] * 10}
    model = NaiveBayes(alpha=0).fit(tests, [0] * 16 + [1] * 14)
    rows = {"result": ["clear", "unsure", "shadow"]}  # The chances of 1 are 0, 0.4 and 1.
    assert model.predict(rows).tolist() == [0, 0, 1]
    assert model.predict(rows, threshold={1: 0.3}).tolist() == [0, 1, 1]
    losses = {0: {"review": 0.1}, 1: {"review": 0.1}}
    assert model.predict(rows, costs=losses).tolist() == [0, "review", 1]


@pytest.mark.parametrize(
    ("learner", "name", "values"),
    [
        (NaiveBayes, "alpha", [-1, np.nan, np.inf, "1", None]),
        (NaiveBayes, "prior", ["flat", 0.5, None, ["a", "b"]]),
        (NaiveBayes, "unseen", ["drop", None]),
        (NaiveBayes, "ddof", [-1, 0.5]),
        (NaiveBayes, "parents", [True, 1.5, ["x0"]]),
        (NaiveBayes, "binarize", [np.nan, "8"]),
        (NaiveBayes, "stop_words", ["english", ["the", 1], 1]),
        (TunedNaiveBayes, "pairs", [-1, "many", 1.5]),
        (TunedNaiveBayes, "monotone", ["x0", ["x0"]]),
        (TunedNaiveBayes, "related", ["all", None]),
    ],
)
def test_a_bad_setting_is_named_with_a_remedy(learner, name, values):
    for value in values:
        with pytest.raises(TallyError, match=f"^{name} cannot be .*\n(Use|Give|Map) ") as caught:
            learner(**{name: value}).fit([["a"], ["b"]], [0, 1])
        assert caught.value.kind == f"bad-{name.replace('_', '-')}"


def test_settings_may_be_numpy_values_as_a_grid_search_gives_them(tmp_path):
    given = {"alpha": np.float32(0.5), "ddof": np.int64(0), "prior": np.array([0.25, 0.75])}
    model = NaiveBayes(**given, stop_words=np.array([" the", "the"]), binarize=None)
    model.fit([["a"], ["b"]], [0, 1]).save(tmp_path / "model.json")
    wanted = NaiveBayes(0.5, [0.25, 0.75], ddof=0, stop_words=["the"])
    assert load(tmp_path / "model.json").get_params() == wanted.get_params()
