"""The classic model equals scikit-learn's five classes, and behaves as its estimators do."""

import pickle

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import naive_bayes as peers
from sklearn.datasets import load_wine
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tallybayes import NaiveBayes, TunedNaiveBayes

PEERS = {
    "gaussian": lambda: peers.GaussianNB(var_smoothing=0),
    "categorical": lambda: peers.CategoricalNB(alpha=0.5),
    "multinomial": lambda: peers.MultinomialNB(alpha=0.5),
    "bernoulli": lambda: peers.BernoulliNB(alpha=0.5),
    "complement": lambda: peers.ComplementNB(alpha=0.5),
}
LAYOUTS = {
    "rows": lambda x: x.astype(float),
    "columns": lambda x: np.asfortranarray(x, float),
    "integers": lambda x: x,
    "float32": lambda x: x.astype(np.float32),
    "lists": lambda x: x.tolist(),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
}


def ours(kind):
    prior = "uniform" if kind == "complement" else "empirical"
    return NaiveBayes(alpha=0.5, prior=prior, ddof=0, kinds=kind)


@pytest.mark.parametrize("classes", [2, 5, 17])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", PEERS)
def test_same_probabilities(kind, layout, classes):
    rng = np.random.default_rng(classes)
    y = rng.integers(classes, size=700)
    X = rng.binomial(3, rng.uniform(0.2, 0.7, (classes, 9))[y])
    weights = rng.uniform(0.5, 2, len(y))
    peer, table = PEERS[kind]().fit(X, y, weights), LAYOUTS[layout](X)
    model = ours(kind).fit(table, y, weights)
    np.testing.assert_allclose(model.predict_proba(table), peer.predict_proba(X), rtol=1e-9)
    np.testing.assert_allclose(model.predict_log_proba(X), peer.predict_log_proba(X), atol=1e-9)


@pytest.mark.parametrize("kind", ["multinomial", "bernoulli", "complement"])
def test_text_equals_a_vectorizer_and_its_classifier(kind, customers):
    (frame, y), (fresh, _) = customers(), customers(seed=1)
    texts, new = frame.review.fillna("Good!").tolist(), (fresh.review.dropna() + " zzz").tolist()
    vectorizer = CountVectorizer(token_pattern=r"[a-z]+|[\u4e00-\u9fff]")
    peer = make_pipeline(vectorizer, PEERS[kind]()).fit(texts, y)
    np.testing.assert_allclose(
        ours(kind).fit(texts, y).predict_proba(new), peer.predict_proba(new), rtol=1e-9
    )


@pytest.mark.parametrize("layout", ["rows", "csr"])
def test_poisson_equals_scipy(layout):
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = rng.poisson(1 + y[:, None] * np.arange(3))
    wanted = [np.log(0.5) + stats.poisson.logpmf(X, X[y == k].mean(0)).sum(1) for k in (0, 1)]
    table = LAYOUTS[layout](X)
    model = NaiveBayes(alpha=0, kinds="poisson").fit(table, y)
    np.testing.assert_allclose(model.predict_joint_log_proba(table), np.transpose(wanted), 1e-9)


@parametrize_with_checks([NaiveBayes()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipelines_and_parallel_search():
    X, y = load_wine(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler(), NaiveBayes(prior="empirical", ddof=0))
    scores = cross_validate(pipeline, X, y, n_jobs=2)["test_score"]
    np.testing.assert_allclose(scores, cross_validate(PEERS["gaussian"](), X, y)["test_score"])
    search = GridSearchCV(NaiveBayes(), {"kinds": ["categorical", "gaussian"]}, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"kinds": "gaussian"}
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
@pytest.mark.parametrize("layout", ["rows", "csr"])
def test_importances_select_the_informative_columns(learner, layout):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    rates = np.array([[1, 3, 1, 1, 0.3, 1], [1, 0.3, 1, 1, 3, 1]])
    X = LAYOUTS[layout](rng.poisson(rates[y]))
    assert SelectFromModel(learner()).fit(X, y).get_support(indices=True).tolist() == [1, 4]
