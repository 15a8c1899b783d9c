"""Generated tables whose true probabilities are known."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import log_loss

from tallybayes.data.inputs import frame_source
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import survey
from tallybayes.learning.tuned.binning import code_rows
from tallybayes.learning.tuned.folds import assign_folds
from tallybayes.learning.tuned.monotone import Monotone


def noisy_table(rows, seed=0):
    """Numbers and categories that say something about the class, and its true probability."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    X["plan"] = rng.choice(["basic", "pro", "企业"], rows)
    X["city"] = [f"city {number}" for number in rng.integers(40, size=rows)]
    truth = expit(X.a + np.abs(X.b) - 1 + (X.plan == "pro"))
    return X, (rng.random(rows) < truth).to_numpy().astype(int), truth.to_numpy()


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


def noise(kind, rows, columns, rng):
    if kind == "categories":
        return pd.DataFrame(rng.integers(5, size=(rows, columns))).astype("category")
    X = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    if kind == "id":
        X["id"] = [f"row {row}" for row in range(rows)]
    if kind == "rare":
        X["shop"] = pd.Categorical(rng.integers(10_000, size=rows))
    return X


def coded_table(X, y, weights=None):
    table = survey(frame_source(X, y, weights), Runner(1), len(y))
    rows = assign_folds(table, table.related, Runner(1))
    return rows, code_rows(rows, table.columns, table.categories, Monotone({}, {}), False)
