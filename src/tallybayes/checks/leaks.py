"""Columns that predict the target too well to be believed.

Each test gives, for each suspect column, the share of rows that it alone gets right.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from tallybayes.data.schema import Column
from tallybayes.errors import Message
from tallybayes.kernels.tallies import ClassCounts, two_largest

# A suspect makes at most this share of the errors of guessing, which must be this many rows.
_ERROR_SHARE = 0.05
_FEWEST_ERRORS = 20
# A number column is first tried on this many rows, where it may make a larger share of errors.
_SCREENED_ROWS, _SCREENED_ERROR_SHARE = 160, 0.25
# Points that stand for a normal curve, each for an equal share of it.
_NORMAL_POINTS = np.array([NormalDist().inv_cdf((step + 0.5) / 200) for step in range(200)])


def category_leaks(
    names: Sequence[str],
    counts: ClassCounts,
    starts: Sequence[int],
    class_counts: np.ndarray,
    rows: int,
) -> dict[str, float]:
    """Leaks among columns of categories, by leave-one-out accuracy.

    `counts` is values by classes, and column i has the lines from starts[i] to starts[i + 1].
    A row may not vote for its own label, unless its class has no other row.
    """
    if not _can_tell(class_counts, rows):
        return {}
    row_weight = class_counts.sum() / rows
    first, second, likeliest = two_largest(counts)
    is_alone = class_counts[likeliest] <= row_weight
    right = np.append(0, np.cumsum(first * ((first - row_weight > second) | is_alone)))
    return _suspects(names, np.diff(right[starts]), class_counts)


def gaussian_leaks(
    names: Sequence[str],
    counts: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    class_counts: np.ndarray,
    rows: int,
) -> dict[str, float]:
    """Leaks among columns of numbers, by the accuracy that their normal curves promise.

    The three tallies are columns by classes.
    """
    if not _can_tell(class_counts, rows):
        return {}
    order = np.arange(len(names))[:, None], means.argsort(1)
    counts, means, variances = counts[order], means[order], variances[order]
    most_errors = _ERROR_SHARE * (class_counts.sum() - class_counts.max())
    suspects = np.flatnonzero(_fewest_errors(counts, means, variances) <= most_errors)
    if not len(suspects):
        return {}
    right = np.zeros(len(names))
    for index in suspects:
        right[index] = _gaussian_hits(counts[index], means[index], np.sqrt(variances[index]))
    return _suspects(names, right, class_counts)


def _fewest_errors(counts: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """For each column, about the fewest errors between classes whose means are next to each other.

    Two curves with n1 and n2 rows make at least n1 n2 / (n1 + n2) B^2 errors, where the square of
    Bhattacharyya's coefficient is B^2 = 2 s1 s2 / (v1 + v2) exp(-(m1 - m2)^2 / (2 (v1 + v2))).
    """
    variances, counts = variances + 1e-200, counts + 1e-200
    spreads, summed = np.sqrt(variances), variances[:, 1:] + variances[:, :-1]
    with np.errstate(over="ignore"):
        closeness = np.exp(-((means[:, 1:] - means[:, :-1]) ** 2) / (2 * summed))
    overlap = 2 * spreads[:, 1:] * spreads[:, :-1] / summed * closeness
    return (overlap / (1 / counts[:, 1:] + 1 / counts[:, :-1])).sum(1)


def _gaussian_hits(counts: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> float:
    """The rows of each class that its curve wins from its neighbours. The means are in order."""
    counts, means, spreads = (values[counts > 0] for values in (counts, means, spreads))
    if len(counts) < 2:
        return 0.0
    spreads = np.maximum(spreads, max(1e-9 * (means[-1] - means[0]), 1e-100))
    points = means + spreads * _NORMAL_POINTS[:, None]

    # Each class's points are scored by the class before it, by itself, and by the class after it.
    rivals = (np.arange(len(counts)) + np.array([-1, 0, 1])[:, None, None]) % len(counts)
    deviations = (points - means[rivals]) / spreads[rivals]
    before, own, after = np.log(counts / spreads)[rivals] - deviations**2 / 2
    wins = own > np.maximum(before, after)
    return float(wins.mean(0) @ counts)


def number_leaks(names: Sequence[str], numbers: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Leaks among columns of numbers, by how often the next row in size has the same label.

    This needs no bins, so it works for any number of classes. `numbers` is rows by columns, and
    the rows must be independent and in a random order. An empty cell counts as one more value.
    """
    class_counts = np.bincount(labels).astype(float)
    if not _can_tell(class_counts, len(labels)):
        return {}
    # The first rows clear nearly every column.
    head = max(_SCREENED_ROWS, 4 * len(class_counts))
    guessing_errors = len(labels[:head]) - np.bincount(labels[:head]).max()
    head_errors = _errors_in_order(numbers[:head].T, labels[:head])
    kept = np.flatnonzero(head_errors <= 1 + _SCREENED_ERROR_SHARE * guessing_errors)
    right = len(labels) - _errors_in_order(numbers.T[kept], labels)
    return _suspects([names[index] for index in kept.tolist()], right, class_counts)


def _errors_in_order(columns: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each column, the rows whose label is out of place when they are sorted by it."""
    # NumPy's fast sort needs numbers in every cell.
    in_order = labels[np.argsort(np.fmin(columns, np.inf, order="C"), axis=1)]
    changes = np.count_nonzero(in_order[:, 1:] != in_order[:, :-1], axis=1)
    # A perfect column still changes label between classes, and a stray row makes two changes.
    return np.maximum(changes - (np.count_nonzero(np.bincount(labels)) - 1), 0) / 2


def _can_tell(class_counts: np.ndarray, rows: int) -> bool:
    return bool(rows * (1 - class_counts.max() / class_counts.sum()) >= _FEWEST_ERRORS - 1e-9)


def _suspects(
    names: Sequence[str], right: np.ndarray, class_counts: np.ndarray
) -> dict[str, float]:
    total = class_counts.sum()
    is_suspect = total - right <= _ERROR_SHARE * (total - class_counts.max())
    return {
        names[index]: min(right[index] / total, 1.0)
        for index in np.flatnonzero(is_suspect).tolist()
    }


def notes_on_leaks(leaks: dict[str, float], used: Sequence[str], target: Column) -> list[Message]:
    """A note for each leak. The target's own column is one, however few the rows are."""
    notes = [
        Message(
            "leak",
            "Column {name:q} alone predicts the target in {share:.1%} of rows, which may be a "
            "leak. If it is not known at the time of prediction, leave it out.",
            name=name,
            share=float(share),
        )
        for name, share in leaks.items()
    ]
    if target.name in used and target.name not in leaks and target.name != "y":
        notes.append(
            Message(
                "leak",
                "Column {name:q} has the target's name, so it may be a leak. If it holds the "
                "labels, leave it out.",
                name=target.name,
            )
        )
    return notes
