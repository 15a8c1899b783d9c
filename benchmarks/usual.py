"""What a user would otherwise run: scikit-learn for the classic model, LightGBM for the tuned.

As a program: usual.py classic|tuned train|predict|evaluate|explain DATA.csv MODEL.joblib
"""

import sys
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB

# LightGBM is called on this many rows at a time, so that a time limit can stop it.
_CHUNK = 50_000


def _split(frame: Any) -> tuple[list[str], list[str]]:
    """The number columns and the string columns."""
    names = zip(frame.columns, frame.dtypes, strict=True)
    numeric = {name: str(dtype).lower().startswith(("float", "int")) for name, dtype in names}
    return [name for name in numeric if numeric[name]], [it for it in numeric if not numeric[it]]


class MixedNB(ClassifierMixin, BaseEstimator):
    """GaussianNB on the numbers, and OrdinalEncoder with CategoricalNB on the strings."""

    def fit(self, X: Any, y: Any) -> "MixedNB":
        from sklearn.preprocessing import OrdinalEncoder

        numbers, strings = _split(X)
        self.normal_ = GaussianNB().fit(X[numbers], y)
        self.encoder_ = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        self.tables_ = CategoricalNB().fit(self.encoder_.fit_transform(X[strings]) + 1, y)
        self.classes_ = self.normal_.classes_
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        numbers, strings = _split(X)
        scores = self.normal_.predict_joint_log_proba(X[numbers]) - self.tables_.class_log_prior_
        scores += self.tables_.predict_joint_log_proba(self.encoder_.transform(X[strings]) + 1)
        scores = np.exp(scores - scores.max(1, keepdims=True))
        return scores / scores.sum(1, keepdims=True)


class Boosting(ClassifierMixin, BaseEstimator):
    """Default LightGBM, with strings as native categories."""

    def fit(self, X: Any, y: Any) -> "Boosting":
        from lightgbm import LGBMClassifier

        self.model_ = LGBMClassifier(verbose=-1).fit(self._prepared(X), y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X: Any, **options: Any) -> Any:
        X, step = self._prepared(X), _CHUNK // len(self.classes_) // (100 if options else 1)
        rows = X.iloc if hasattr(X, "iloc") else X
        if X.shape[0] <= step:
            return self.model_.predict_proba(X, **options)
        starts = range(0, X.shape[0], step)
        chunks = [self.model_.predict_proba(rows[at : at + step], **options) for at in starts]
        return chunks if options else np.concatenate(chunks)

    @staticmethod
    def _prepared(X: Any) -> Any:
        if not hasattr(X, "columns"):
            return X.astype(float) if X.dtype.kind == "i" else X
        X = X.to_pandas() if hasattr(X, "to_pandas") else X
        return X.astype(dict.fromkeys(_split(X)[1], "category"))


def usual(learner: str, X: Any) -> Any:
    """An unfitted peer for this input."""
    if isinstance(X, list):
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.pipeline import make_pipeline

        return make_pipeline(
            CountVectorizer(), MultinomialNB() if learner == "classic" else Boosting()
        )
    if learner == "tuned":
        return Boosting()
    if hasattr(X, "columns"):
        return MixedNB() if _split(X)[1] else GaussianNB()
    return MultinomialNB() if hasattr(X, "nnz") else GaussianNB()


def explain(model: Any, X: Any, words: Any = None) -> Any:
    """LightGBM's own contributions; for scikit-learn, which has none, the same sums in NumPy."""
    if hasattr(model, "steps"):
        return explain(model[-1], model[0].transform(X), model[0].get_feature_names_out())
    if isinstance(model, Boosting):
        return model.predict_proba(X, pred_contrib=True)
    if isinstance(model, MultinomialNB):
        return _word_frame(model, X, words)
    if isinstance(model, GaussianNB):
        gaps = np.asarray(X)[:, :, None] - model.theta_.T
        return -0.5 * (np.log(2 * np.pi * model.var_.T) + gaps**2 / model.var_.T)
    numbers, strings = _split(X)
    codes = model.encoder_.transform(X[strings]).astype(int).T + 1
    tables = [it.T[at] for it, at in zip(model.tables_.feature_log_prob_, codes, strict=True)]
    return np.concatenate([explain(model.normal_, X[numbers]), np.stack(tables, 1)], 1)


def _word_frame(model: Any, X: Any, words: Any) -> Any:
    """The same tidy frame as ours: a line for each row, word and class."""
    import pandas as pd

    cells, classes = X.tocoo(), len(model.classes_)
    ids = cells.col.repeat(classes)
    return pd.DataFrame(
        {
            "row": cells.row.repeat(classes),
            "word": ids if words is None else pd.Categorical.from_codes(ids, words),
            "class": np.tile(model.classes_, cells.nnz),
            "contribution": (cells.data[:, None] * model.feature_log_prob_.T[cells.col]).ravel(),
        }
    )


def evaluate(model: Any, X: Any, y: np.ndarray, folds: int) -> Any:
    """Accuracy and log loss over folds; one fold stands for one split of 75 to 25."""
    from sklearn.metrics import accuracy_score, log_loss
    from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, cross_validate

    def score(fitted: Any, rows: Any, labels: np.ndarray) -> dict[str, float]:
        shares = fitted.predict_proba(rows)
        return {
            "accuracy": accuracy_score(labels, fitted.classes_[shares.argmax(1)]),
            "log_loss": log_loss(labels, shares, labels=fitted.classes_),
        }

    splits = StratifiedKFold(folds) if folds > 1 else StratifiedShuffleSplit(1, test_size=0.25)
    return cross_validate(model, X, y, cv=splits, scoring=score, error_score="raise")


def main(learner: str, command: str, data: str, path: str, folds: str = "1") -> None:
    import joblib
    import pandas as pd

    X = pd.read_csv(data, nrows=1 if command == "explain" else None)
    y = X.pop("class").to_numpy()
    if command == "train":
        joblib.dump(usual(learner, X).fit(X, y), path)
    elif command == "evaluate":
        print(evaluate(usual(learner, X), X, y, int(folds)))
    elif command == "explain":
        print(explain(joblib.load(path), X))
    else:
        shares = pd.DataFrame(joblib.load(path).predict_proba(X)).add_prefix("p_")
        X.assign(prediction=shares.to_numpy().argmax(1)).join(shares).to_csv(f"{path}.csv")


if __name__ == "__main__":
    # Through its importable name, so that saved models name their classes alike everywhere.
    import usual as module

    module.main(*sys.argv[1:])
