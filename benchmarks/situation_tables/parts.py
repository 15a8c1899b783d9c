"""What a situation is, and the parts that its tables are built from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass
class Situation:
    """Each table is (X, y), and the training table may have weights as well."""

    training: tuple
    next_rows: tuple
    # Subjects that training never saw, and the training table with one row of each subject.
    strangers: tuple | None = None
    one_row_each: tuple | None = None
    # The columns that a careful person would keep from the reference.
    peer_ignores: tuple = ()


def coin(rng, log_odds):
    """A label of 0 or 1 for each of the log odds."""
    return (rng.logistic(size=len(log_odds)) < np.asarray(log_odds)).astype(int)


def normals(rng, rows, columns):
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")


def named(prefix, codes):
    return [f"{prefix}{code}" for code in codes]


def twice(draw, rows, more=3000):
    """Training rows, and more rows of the same kind."""
    return Situation(draw(rows), draw(more))


def words(rng, count):
    syllables = ["ka", "lo", "mi", "ne", "su", "tra", "vo", "zen", "pi", "dor", "bel", "qu"]
    return np.array(["".join(rng.choice(syllables, 4)) for _ in range(count)])


def noisy(rng, labels, classes, share):
    """The labels, with this share of them drawn afresh."""
    return np.where(
        rng.random(len(labels)) < share, rng.integers(classes, size=len(labels)), labels
    )


def subjects(rng, count, visits, observe):
    """Each subject has eight numbers and one label, and `observe` turns those into a visit's
    row.
    """

    def people(count):
        X = normals(rng, count, 8)
        return X, coin(rng, 0.6 * X.iloc[:, :4].sum(axis=1))

    def seen(X, y, times):
        return observe(X.loc[X.index.repeat(times)].reset_index(drop=True)), y.repeat(times)

    X, y = people(count)
    return Situation(seen(X, y, visits), seen(X, y, 3), seen(*people(5000), 1), seen(X, y, 1))


def later(draw):
    """Training rows, and rows of the next period. `draw` takes a number of rows, and 0 or 1."""
    return Situation(draw(5000, 0), draw(4000, 1))


def popular(rng, count, rows, power=1.0):
    weights = 1 / np.arange(1, count + 1) ** power
    return rng.choice(count, rows, p=weights / weights.sum())


def dates(day, first="2022-01-01"):
    return pd.Timestamp(first) + pd.to_timedelta(day, unit="D")


def visits(people, observe, count, times):
    """`people` draws subjects, and `observe` turns a subject's row into a visit's row and label."""
    known = people(count)

    def seen(subjects, times):
        return observe(subjects.loc[subjects.index.repeat(times)].reset_index(drop=True))

    return Situation(seen(known, times), seen(known, 3), seen(people(4000), 1), seen(known, 1))


def choose(rng, scores):
    """A class for each row of scores, with the probabilities of their softmax."""
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
