"""Assigning items to folds: evenly by class, or in order."""

import numpy as np


def stratified_folds(
    labels: np.ndarray, folds: int, generator: np.random.RandomState
) -> np.ndarray:
    """Each item's fold, as scikit-learn's shuffled StratifiedKFold gives it for the same seed.

    Importing scikit-learn would take longer than the whole evaluation of a small table.
    """
    classes = np.split(_order_by_class(labels), np.bincount(labels).cumsum()[:-1])
    fold_of_item, assigned = np.empty(len(labels), np.int32), 0
    # Classes take their turns in order of first appearance, each going on where the last stopped.
    for members in sorted(filter(len, classes), key=lambda members: members[0]):
        their_folds = np.sort((assigned + np.arange(len(members))) % folds)
        generator.shuffle(their_folds)
        fold_of_item[members] = their_folds
        assigned += len(members)
    return fold_of_item


def stratified_holdout(
    labels: np.ndarray, fraction: float, generator: np.random.RandomState
) -> np.ndarray:
    """0 for the items that train and 1 for the rest. Every class trains, if there is room."""
    shuffled = generator.permutation(len(labels))
    order, sizes = shuffled[_order_by_class(labels[shuffled])], np.bincount(labels)
    place_in_class = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    # Each item's quantile within its class, with 0 for the first. The lowest quantiles train.
    quantiles = (place_in_class > 0) * (place_in_class + 0.5) / np.repeat(sizes, sizes)
    wanted = min(max(round(fraction * len(labels)), 1), len(labels) - 1)
    last = np.partition(quantiles, wanted - 1)[wanted - 1]
    trains, tied = quantiles < last, np.flatnonzero(quantiles == last)
    tied_at_random = tied[np.argsort(generator.random(len(order))[tied])]
    trains[tied_at_random[: wanted - np.count_nonzero(trains)]] = True
    fold_of_item = np.empty(len(labels), np.int32)
    fold_of_item[order] = ~trains
    return fold_of_item


def _order_by_class(labels: np.ndarray) -> np.ndarray:
    # NumPy sorts narrow integers in linear time.
    return np.argsort(labels.astype(np.int16), kind="stable")


def majority_labels(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each group, numbered from 0, the label that most of its rows have."""
    classes = int(labels.max()) + 1
    pairs, counts = np.unique(groups * classes + labels, return_counts=True)
    commonest_first = pairs[np.lexsort((-counts, pairs // classes))]
    starts_a_group = np.diff(commonest_first // classes, prepend=-1) > 0
    return commonest_first[starts_a_group] % classes


def cut_points(values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Cut sorted, distinct values into folds of about these shares of the weight, none empty.

    Returns the last value of each fold but the last.
    """
    quantiles = (weights.cumsum() - weights / 2) / weights.sum()
    ends = np.searchsorted(quantiles, shares.cumsum()[:-1]) - 1
    # Fold k ends at k or later, after the fold before it, and leaves a value for each one after.
    earliest = np.arange(len(ends))
    spare = np.clip(np.maximum.accumulate(ends - earliest), 0, len(values) - len(shares))
    return values[earliest + spare]
