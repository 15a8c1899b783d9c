"""Generated tables in which it is known which rows belong together."""

import numpy as np
import pandas as pd

from tallybayes.data.inputs import frame_source
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import survey


def numbers(rows, columns=8, bias=0.0, seed=0):
    """Normal columns, of which the first four give noisy evidence."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    odds = np.exp(bias + 0.5 * X.iloc[:, :4].sum(axis=1))
    return X, (rng.random(rows) < odds / (1 + odds)).to_numpy().astype(int)


def categories(rows, bias=0.0, seed=0):
    """Six columns of four values each, so that some rows are equal by chance."""
    X, y = numbers(rows, 6, bias, seed)
    return X.apply(lambda x: pd.cut(x, [-9, -0.7, 0, 0.7, 9], labels=list("abcd")).astype(str)), y


def repeated(X, y, times):
    """Each row so many times, and the subject of each."""
    subjects = np.repeat(np.arange(len(y)), times)
    return X.iloc[subjects].reset_index(drop=True), y[subjects], subjects


def related(X, y, weights=None, groups=None):
    return survey(frame_source(X, y, weights, groups=groups), Runner(1), 10**6).related


def share_kept_together(groups, subjects):
    """The share of subjects whose rows all have one key."""
    return (pd.Series(groups).groupby(np.asarray(subjects)).nunique() == 1).mean()
