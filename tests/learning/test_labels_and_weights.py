"""Labels that cannot be classes, and weights that are shares."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier

from tallybayes import NaiveBayes, TallyError, TunedNaiveBayes

LEARNERS = [NaiveBayes, TunedNaiveBayes]
X, y = make_classification(200, 4, flip_y=0.1, random_state=0)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    "labels", [[0, "0", 1], [1.0, "1", "b"], [2, "2.0", 3], [True, "True", "no"]]
)
def test_labels_that_mix_a_value_with_its_text_are_refused(learner, labels):
    with pytest.raises(TallyError) as caught:
        learner().fit(X[:6], labels * 2)
    assert caught.value.kind == "mixed-labels"


def test_other_labels_of_mixed_types_are_classes():
    assert NaiveBayes().fit(X[:6], [0, 1, "other"] * 2).classes_.tolist() == [0, 1, "other"]


@pytest.mark.parametrize("learner", LEARNERS)
def test_weights_that_sum_to_one_are_rescaled_to_average_one(learner):
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(y))
    shares, counts = (
        learner().fit(X, y, weights / total) for total in (weights.sum(), weights.mean())
    )
    np.testing.assert_allclose(shares.predict_proba(X), counts.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("weight", [0.05, 0.02])
def test_an_increment_is_never_rescaled(weight):
    whole, batched = NaiveBayes().fit(X, y, np.full(200, weight)), NaiveBayes()
    for rows in np.arange(200).reshape(10, 20):
        batched.partial_fit(X[rows], y[rows], sample_weight=np.full(20, weight))
    updated = NaiveBayes().fit(X[:180], y[:180], np.full(180, weight))
    updated.update(X[180:], y[180:], np.full(20, weight))
    for model in (batched, updated):
        np.testing.assert_allclose(model.predict_proba(X), whole.predict_proba(X))


@pytest.mark.parametrize("learner", LEARNERS)
def test_adaboost(learner):
    boosted = AdaBoostClassifier(learner(), n_estimators=3).fit(X[:150], y[:150])
    assert boosted.score(X[150:], y[150:]) > 0.75
