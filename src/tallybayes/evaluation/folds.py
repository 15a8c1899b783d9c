"""Dealing items into blocks: evenly by class, or in order."""

import numpy as np


def stratified_folds(
    labels: np.ndarray, folds: int, generator: np.random.RandomState
) -> np.ndarray:
    """Each item's fold, as scikit-learn's shuffled StratifiedKFold gives it for the same seed.

    Importing scikit-learn would take longer than the whole evaluation of a small table.
    """
    classes = np.split(_by_class(labels), np.bincount(labels).cumsum()[:-1])
    places, dealt = np.empty(len(labels), np.int32), 0
    for members in sorted(filter(len, classes), key=lambda members: members[0]):
        hand = np.sort((dealt + np.arange(len(members))) % folds)
        generator.shuffle(hand)
        places[members] = hand
        dealt += len(members)
    return places


def stratified_holdout(
    labels: np.ndarray, fraction: float, generator: np.random.RandomState
) -> np.ndarray:
    """0 for the items that train and 1 for the rest. Every class trains, if there is room."""
    order = generator.permutation(len(labels))
    order, sizes = order[_by_class(labels[order])], np.bincount(labels)
    nth = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    # How far into its class each item stands. The shallowest train, and chance settles ties.
    depth = (nth > 0) * (nth + 0.5) / np.repeat(sizes, sizes)
    wanted = min(max(round(fraction * len(labels)), 1), len(labels) - 1)
    deepest = np.partition(depth, wanted - 1)[wanted - 1]
    trains, tied = depth < deepest, np.flatnonzero(depth == deepest)
    luckiest = tied[np.argsort(generator.random(len(order))[tied])]
    trains[luckiest[: wanted - np.count_nonzero(trains)]] = True
    places = np.empty(len(labels), np.int32)
    places[order] = ~trains
    return places


def _by_class(labels: np.ndarray) -> np.ndarray:
    # NumPy sorts narrow integers in linear time.
    return np.argsort(labels.astype(np.int16), kind="stable")


def commonest(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each unit, numbered from 0, the label that most of its rows have."""
    classes = int(labels.max()) + 1
    pairs, counts = np.unique(units * classes + labels, return_counts=True)
    ranked = pairs[np.lexsort((-counts, pairs // classes))]
    return ranked[np.diff(ranked // classes, prepend=-1) > 0] % classes


def cut_points(values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The last of the sorted, distinct values in each block but the last. No block is empty."""
    middles = (weights.cumsum() - weights / 2) / weights.sum()
    ends = np.searchsorted(middles, shares.cumsum()[:-1]) - 1
    steps = np.arange(len(ends))
    slack = np.clip(np.maximum.accumulate(ends - steps), 0, len(values) - len(shares))
    return values[slack + steps]
