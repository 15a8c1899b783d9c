"""Real tables, how they are split, and how predictions are scored."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

_ISO_DATE = r"^\d{4}-\d\d-\d\d"


class Split(NamedTuple):
    X: Any
    y: np.ndarray
    test_X: Any
    test_y: np.ndarray


class Score(NamedTuple):
    accuracy: float
    log_loss: float


def table_paths(folder: Path) -> dict[str, Path]:
    """Each CSV file of the folder, plain or gzipped, by its name without the ending."""
    paths = sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")])
    return {path.name.removesuffix(".gz").removesuffix(".csv"): path for path in paths}


def read_labelled(path: Path, target: str = "class") -> tuple[pd.DataFrame, np.ndarray]:
    """The columns as pandas reads them, with ISO dates parsed, and the labels as strings."""
    X = pd.read_csv(path, low_memory=False)
    y = X.pop(target).astype(str).to_numpy()
    for name in X.select_dtypes(exclude=["number", "bool"]):
        if X[name].dropna().astype(str).str.match(_ISO_DATE).all():
            X[name] = pd.to_datetime(X[name])
    return X, y


def one_split(X: pd.DataFrame, y: np.ndarray) -> list[Split]:
    """The first of four folds. Test rows that equal a training row are dropped."""
    train, test = next(StratifiedKFold(4, shuffle=True, random_state=0).split(X, y))
    hashes = pd.util.hash_pandas_object(X, index=False).to_numpy()
    test = test[~np.isin(hashes[test], hashes[train])]
    return [Split(X.iloc[train], y[train], X.iloc[test], y[test])]


def five_folds(X: pd.DataFrame, y: np.ndarray) -> list[Split]:
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    return [Split(X.iloc[train], y[train], X.iloc[test], y[test]) for train, test in folds]


def score(model: Any, X: Any, y: np.ndarray) -> Score:
    """Log loss is in nats, clipped at 1e-15. A label that training lacked has probability 0."""
    probabilities, classes = model.predict_proba(X), np.asarray(model.classes_)
    of_truth = (probabilities * (y[:, None] == classes)).sum(axis=1)
    return Score(
        accuracy=float(np.mean(classes[probabilities.argmax(axis=1)] == y)),
        log_loss=float(-np.log(of_truth.clip(1e-15, 1)).mean()),
    )
