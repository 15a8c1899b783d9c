"""Dealing items into blocks: evenly by class, or in order."""

import numpy as np


def stratified_folds(
    labels: np.ndarray, folds: int, generator: np.random.RandomState
) -> np.ndarray:
    """Each item's fold, as scikit-learn's shuffled StratifiedKFold gives it for the same seed.

    Importing scikit-learn would take longer than the whole evaluation of a small table.
    """
    _, first, sizes = np.unique(labels, return_index=True, return_counts=True)
    members = np.split(np.argsort(labels, kind="stable"), sizes.cumsum()[:-1])
    places, dealt = np.empty(len(labels), np.int32), 0
    for label in np.argsort(first):
        hand = np.sort((dealt + np.arange(sizes[label])) % folds)
        generator.shuffle(hand)
        places[members[label]] = hand
        dealt += sizes[label]
    return places


def stratified_holdout(
    labels: np.ndarray, fraction: float, generator: np.random.RandomState
) -> np.ndarray:
    """0 for the items that train and 1 for the rest. Every class trains, if there is room."""
    order = generator.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    ordered = labels[order]
    nth = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    depth = np.where(nth > 0, (nth + 0.5) / np.bincount(labels)[ordered], 0)
    ranked = order[np.lexsort((generator.random(len(order)), depth))]
    places = np.ones(len(labels), np.int32)
    places[ranked[: min(max(round(fraction * len(labels)), 1), len(labels) - 1)]] = 0
    return places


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
