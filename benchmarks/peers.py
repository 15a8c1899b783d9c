"""The classifiers that the accuracy benchmark compares, each at its default settings.

Each takes a thread count, and gives an estimator for pandas frames whose words are categories.
"""

from collections.abc import Callable
from typing import Any

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tallybayes import NaiveBayes, TunedNaiveBayes


def _encoded(*steps: Any) -> Any:
    """One-hot categories, and numbers with medians for empty cells, then `steps`."""
    return make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_include="category"),
        ),
        remainder=make_pipeline(SimpleImputer(strategy="median"), *steps),
    )


def _lightgbm(jobs: int) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=jobs, verbose=-1)


PEERS: dict[str, Callable[[int], Any]] = {
    "tuned": lambda jobs: TunedNaiveBayes(n_jobs=jobs),
    "tuned, pairs=0": lambda jobs: TunedNaiveBayes(pairs=0, n_jobs=jobs),
    "LightGBM": _lightgbm,
    "logistic regression": lambda _: make_pipeline(
        _encoded(StandardScaler()), LogisticRegression()
    ),
    "classic": lambda jobs: NaiveBayes(n_jobs=jobs),
    "GaussianNB": lambda _: make_pipeline(_encoded(), GaussianNB()),
}


def _reading(vectorizer: Any, classifier: Any) -> Any:
    return make_pipeline(make_column_transformer((vectorizer, 0), sparse_threshold=1), classifier)


# Single Chinese characters, words and marks, alone and in pairs.
_PAIRS = {"token_pattern": r"[一-鿿]|[^\W一-鿿]+|\S", "ngram_range": (1, 2)}

TEXT_PEERS: dict[str, Callable[[int], Any]] = {
    "tuned": lambda jobs: TunedNaiveBayes(kinds="text", n_jobs=jobs),
    "classic": lambda jobs: NaiveBayes(kinds="text", n_jobs=jobs),
    "MultinomialNB": lambda _: _reading(CountVectorizer(), MultinomialNB()),
    "MultinomialNB, pairs": lambda _: _reading(
        CountVectorizer(binary=True, **_PAIRS), MultinomialNB()
    ),
    "tf-idf logistic regression, pairs": lambda _: _reading(
        TfidfVectorizer(**_PAIRS), LogisticRegression()
    ),
    "LightGBM": lambda jobs: _reading(CountVectorizer(dtype=float), _lightgbm(jobs)),
}
