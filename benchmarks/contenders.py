"""One adapter for each model in the benchmarks: ours, and what a user would otherwise run.

Libraries are imported where they are used, so that a timed script loads only those that it needs.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn import naive_bayes
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

# Single Chinese characters, words and marks, alone and in pairs.
TOKEN_PAIRS = {"token_pattern": r"[一-鿿]|[^\W一-鿿]+|\S", "ngram_range": (1, 2)}


@dataclass(frozen=True)
class Contender:
    """A model at its default settings, but for `settings`. The defaults suit scikit-learn."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)

    def build(self, threads: int | None = None) -> Any:
        """An unfitted estimator. Without `threads`, it may use every core."""
        raise NotImplementedError

    def prepare(self, X: Any) -> Any:
        """The input in the form that the estimator needs. This step is not timed."""
        return X

    def explain(self, model: Any, X: Any) -> Any:
        """What each column or word adds to each row's score for each class."""
        raise NotImplementedError

    def evaluate(self, X: Any, y: np.ndarray) -> Any:
        from sklearn.model_selection import cross_validate

        scoring = ["accuracy", "neg_log_loss"]
        return cross_validate(self.build(), X, y, cv=5, scoring=scoring, error_score="raise")

    def save(self, model: Any, path: Path) -> None:
        joblib.dump(model, path)

    def load(self, path: Path) -> Any:
        return joblib.load(path)


class Classic(Contender):
    def build(self, threads: int | None = None) -> Any:
        from tallybayes import NaiveBayes

        return NaiveBayes(n_jobs=threads, **self.settings)

    def explain(self, model: Any, X: Any) -> Any:
        explanation = model.explain(X)
        holds_words = isinstance(X, list) or hasattr(X, "nnz")
        return explanation.words() if holds_words else explanation.by_column().contributions

    def evaluate(self, X: Any, y: np.ndarray) -> Any:
        from tallybayes import evaluate

        return evaluate(X, y, self.build(), folds=5)

    def save(self, model: Any, path: Path) -> None:
        model.save(path)

    def load(self, path: Path) -> Any:
        from tallybayes import load

        return load(path)


class Tuned(Classic):
    def build(self, threads: int | None = None) -> Any:
        from tallybayes import TunedNaiveBayes

        return TunedNaiveBayes(n_jobs=threads, **self.settings)


class Gaussian(Contender):
    def build(self, threads: int | None = None) -> Any:
        return naive_bayes.GaussianNB()

    def explain(self, model: Any, X: Any) -> np.ndarray:
        return _log_densities(model, X)


class Categorical(Contender):
    def build(self, threads: int | None = None) -> Any:
        return naive_bayes.CategoricalNB(**self.settings)


class Multinomial(Contender):
    def build(self, threads: int | None = None) -> Any:
        return naive_bayes.MultinomialNB()

    def explain(self, model: Any, X: Any, words: np.ndarray | None = None) -> pd.DataFrame:
        """The same frame as ours: a line for each row, word and class."""
        cells, classes = X.tocoo(), len(model.classes_)
        word_ids = cells.col.repeat(classes)
        contributions = cells.data[:, None] * model.feature_log_prob_.T[cells.col]
        return pd.DataFrame(
            {
                "row": cells.row.repeat(classes),
                "word": word_ids if words is None else pd.Categorical.from_codes(word_ids, words),
                "class": np.tile(model.classes_, cells.nnz),
                "contribution": contributions.ravel(),
            }
        )


class Mixed(Contender):
    def build(self, threads: int | None = None) -> Any:
        return MixedNB()

    def prepare(self, X: Any) -> pd.DataFrame:
        return X.to_pandas() if hasattr(X, "to_pandas") else X

    def explain(self, model: Any, X: Any) -> np.ndarray:
        numbers, codes = model.numbers_and_codes(X)
        tables = zip(model.categorical_.feature_log_prob_, codes.T, strict=True)
        looked_up = np.stack([table.T[column] for table, column in tables], axis=1)
        return np.concatenate([_log_densities(model.gaussian_, numbers), looked_up], axis=1)


class MixedNB(ClassifierMixin, BaseEstimator):
    """GaussianNB on the numbers, and OrdinalEncoder with CategoricalNB on the strings."""

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "MixedNB":
        self.encoder_ = OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, dtype=np.int64
        )
        codes = self.encoder_.fit_transform(X.select_dtypes(exclude="number")) + 1
        self.categorical_ = naive_bayes.CategoricalNB().fit(codes, y)
        self.gaussian_ = naive_bayes.GaussianNB().fit(X.select_dtypes("number"), y)
        self.classes_ = self.gaussian_.classes_
        return self

    def numbers_and_codes(self, X: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        """An unseen category has the code 0."""
        codes = self.encoder_.transform(X[self.encoder_.feature_names_in_]) + 1
        return X[self.gaussian_.feature_names_in_], codes

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        numbers, codes = self.numbers_and_codes(X)
        scores = self.gaussian_.predict_joint_log_proba(numbers)
        scores += self.categorical_.predict_joint_log_proba(codes)
        scores -= self.categorical_.class_log_prior_  # Both models added the prior.
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class LightGBM(Contender):
    def build(self, threads: int | None = None) -> Any:
        from lightgbm import LGBMClassifier

        return LGBMClassifier(n_jobs=threads or joblib.cpu_count(), verbose=-1, **self.settings)

    def prepare(self, X: Any) -> Any:
        if not hasattr(X, "columns"):
            return X
        X = _with_dates_as_numbers(X.to_pandas() if hasattr(X, "to_pandas") else X)
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        # LightGBM refuses some characters in names.
        return X.set_axis([f"x{index}" for index in range(X.shape[1])], axis="columns")

    def explain(self, model: Any, X: Any, words: np.ndarray | None = None) -> Any:
        return model.predict_proba(X, pred_contrib=True)


class CatBoost(Contender):
    def build(self, threads: int | None = None) -> Any:
        return _CatBoostOnFrames(threads or -1)

    def prepare(self, X: pd.DataFrame) -> pd.DataFrame:
        X = _with_dates_as_numbers(X)
        for name in X.select_dtypes(exclude="number"):
            X[name] = X[name].astype(object).fillna("").astype(str)
        return X


class _CatBoostOnFrames:
    """CatBoost, told that every column of strings holds categories."""

    def __init__(self, threads: int) -> None:
        from catboost import CatBoostClassifier

        self.model = CatBoostClassifier(thread_count=threads, verbose=0, allow_writing_files=False)

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Any:
        return self.model.fit(X, y, cat_features=list(X.select_dtypes(exclude="number")))


class Logistic(Contender):
    def build(self, threads: int | None = None) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression()


@dataclass(frozen=True, kw_only=True)
class OneHot(Contender):
    """`classifier` after one-hot categories, and numbers with medians for their empty cells."""

    classifier: Contender
    scaled: bool = False

    def build(self, threads: int | None = None) -> Any:
        from sklearn.compose import make_column_selector, make_column_transformer
        from sklearn.impute import SimpleImputer

        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        scaler = StandardScaler() if self.scaled else "passthrough"
        columns = make_column_transformer(
            (encoder, make_column_selector(dtype_exclude="number")),
            remainder=make_pipeline(SimpleImputer(strategy="median"), scaler),
        )
        return make_pipeline(columns, self.classifier.build(threads))

    def prepare(self, X: pd.DataFrame) -> pd.DataFrame:
        X = _with_dates_as_numbers(X)
        return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


@dataclass(frozen=True, kw_only=True)
class Vectorized(Contender):
    """`classifier` after scikit-learn's word counts or tf-idf, which take the `settings`."""

    classifier: Multinomial | LightGBM | Logistic
    tf_idf: bool = False

    def build(self, threads: int | None = None) -> Any:
        from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

        vectorizer = TfidfVectorizer if self.tf_idf else CountVectorizer
        return make_pipeline(vectorizer(**self.settings), self.classifier.build(threads))

    def prepare(self, X: Any) -> list[str]:
        return X if isinstance(X, list) else X.iloc[:, 0].fillna("").tolist()

    def explain(self, model: Any, X: list[str]) -> Any:
        vectorizer, classifier = model
        words = vectorizer.get_feature_names_out()
        return self.classifier.explain(classifier, vectorizer.transform(X), words)


def _log_densities(model: naive_bayes.GaussianNB, X: Any) -> np.ndarray:
    """Rows by columns by classes. scikit-learn has no call for these."""
    deviations, variances = np.asarray(X)[:, :, None] - model.theta_.T, model.var_.T
    return -0.5 * (np.log(2 * np.pi * variances) + deviations**2 / variances)


def _with_dates_as_numbers(X: pd.DataFrame) -> pd.DataFrame:
    """A copy in which each date has become its day, its month and its weekday."""
    columns = {}
    for name, values in X.items():
        if values.dtype.kind == "M":
            columns[name] = (values.dt.tz_localize(None) - pd.Timestamp(0)).dt.days
            columns[f"{name} month"] = values.dt.month
            columns[f"{name} weekday"] = values.dt.weekday
        else:
            columns[name] = values
    return pd.DataFrame(columns)


CLASSIC = Classic("classic")
TUNED = Tuned("tuned")
GAUSSIAN = Gaussian("GaussianNB")
MULTINOMIAL = Multinomial("MultinomialNB")
MIXED = Mixed("CategoricalNB + GaussianNB")
LIGHTGBM = LightGBM("LightGBM")
LOGISTIC = Logistic("logistic regression")
TEXT_MULTINOMIAL = Vectorized("CountVectorizer + MultinomialNB", classifier=MULTINOMIAL)
TEXT_LIGHTGBM = Vectorized("CountVectorizer + LightGBM", {"dtype": float}, classifier=LIGHTGBM)
