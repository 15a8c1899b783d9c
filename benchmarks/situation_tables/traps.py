"""Training tables that can fool a model into overconfidence, each beside its clean form."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from situation_tables.parts import coin, normals


@dataclass
class Trap:
    """Each table is (X, y) or (X, y, weights). The clean model is not given the spoilt columns."""

    clean: tuple
    spoilt: tuple
    next_rows: tuple


@dataclass
class RareValue:
    """Two rows that differ only in a value that is too rare in training to mean much."""

    training: tuple
    rows: pd.DataFrame


def _numbers(rng, rows, columns=8, bias=0.0):
    X = normals(rng, rows, columns)
    return X, coin(rng, bias + 0.5 * X.iloc[:, :4].sum(axis=1))


def _categories(rng, rows, bias=0.0):
    X, y = _numbers(rng, rows, 6, bias)
    return X.apply(lambda x: pd.cut(x, [-9, -0.7, 0, 0.7, 9], labels=list("abcd")).astype(str)), y


def _balanced(rng, spoil):
    """A rare class that is to count eight times."""
    (X, y), (new, truth) = _categories(rng, 2000, -2.5), _categories(rng, 50_000, -2.5)
    return Trap((X, y, np.where(y, 8.001, 1)), spoil(X, y), (new, truth, np.where(truth, 8.0, 1)))


def class_weight_of_exactly_eight(rng):
    return _balanced(rng, lambda X, y: (X, y, np.where(y, 8, 1)))


def rare_class_oversampled(rng):
    def oversampled(X, y):
        drawn = np.r_[np.arange(len(y)), rng.choice(np.flatnonzero(y), 7 * y.sum())]
        return X.iloc[drawn], y[drawn]

    return _balanced(rng, oversampled)


def whole_survey_weights(rng):
    (X, y), people = _categories(rng, 1500), rng.integers(500, 3000, 1500)
    return Trap((X, y, people + 0.5), (X, y, people), _categories(rng, 20_000))


def _snapshots(rng, months):
    X, y = _numbers(rng, 1000)
    snapshots = X.loc[X.index.repeat(months)].assign(x7=rng.normal(size=len(y) * months))
    return Trap((X, y), (snapshots, y.repeat(months)), _numbers(rng, 20_000))


def two_snapshots_of_each_customer(rng):
    return _snapshots(rng, 2)


def twelve_snapshots_of_each_customer(rng):
    return _snapshots(rng, 12)


def each_row_again_through_float32(rng):
    X, y = _numbers(rng, 1000)
    rounded = pd.concat([X, X.astype("float32").astype(float)])
    return Trap((X, y), (rounded, np.tile(y, 2)), _numbers(rng, 20_000))


def three_loads_of_the_same_rows(rng):
    (X, y), (new, truth) = _numbers(rng, 1000), _numbers(rng, 20_000)
    loads = pd.concat([X] * 3).assign(load=np.repeat(list("abc"), len(y)))
    return Trap((X, y), (loads, np.tile(y, 3)), (new.assign(load="c"), truth))


def equal_rows_of_no_record(rng):
    """300 rows are -9 throughout, and their labels are mixed."""
    X, y = _numbers(rng, 4000)
    blank = pd.DataFrame(-9.0, index=range(300), columns=X.columns)
    spoilt = pd.concat([X, blank]), np.r_[y, rng.integers(2, size=len(blank))]
    return Trap((X, y), spoilt, _numbers(rng, 20_000))


def _sorted_by_class(rng, name, ids):
    centres, y = 1.2 * rng.normal(size=(10, 6)), np.arange(300) // 30
    truth = rng.integers(10, size=5000)
    X, new = (normals(rng, len(labels), 6) + centres[labels] for labels in (y, truth))
    later_ids = 10_000 + np.arange(len(truth))
    return Trap((X, y), (X.assign(**{name: ids}), y), (new.assign(**{name: later_ids}), truth))


def sorted_id_with_one_repeat(rng):
    return _sorted_by_class(rng, "id", np.r_[1, 1:300])


def sorted_id_in_steps_of_ten(rng):
    return _sorted_by_class(rng, "record", np.arange(300) * 10)


def sorted_id_with_random_gaps(rng):
    return _sorted_by_class(rng, "ticket_id", np.sort(rng.choice(3000, 300, replace=False)))


def correlated_column_comes_empty(rng):
    """Of twelve columns with three causes, the one that tells most alone stops coming."""
    loadings = rng.normal(size=(3, 12))

    def draw(rows):
        causes = rng.normal(size=(rows, 3))
        return causes @ loadings + 0.05 * normals(rng, rows, 12), coin(rng, 1.5 * causes.sum(1))

    (X, y), (new, truth) = draw(3000), draw(10_000)
    best = X.corrwith(pd.Series(y)).abs().idxmax()
    return Trap((X.drop(columns=best), y), (X, y), (new.assign(**{best: np.nan}), truth))


def rare_value_with_no_positive_row(rng):
    """50 rows owe something, and none of them is positive, where chance would give 2 or 3."""
    X, y = _numbers(rng, 10_000, bias=-3.3)
    X["owed"] = 0.0
    owing = rng.choice(np.flatnonzero(y == 0), 50, replace=False)
    X.loc[owing, "owed"] = rng.lognormal(6, 1, 50).round()
    riskiest = X.iloc[[X.iloc[:, :4].sum(axis=1).argmax()] * 2]
    return RareValue((X, y), riskiest.assign(owed=[0, 400]))
