"""The classifiers that the accuracy benchmark compares, each at its default settings.

Each takes a thread count, and gives an estimator for pandas frames whose words are categories.
"""

from collections.abc import Callable
from typing import Any

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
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
