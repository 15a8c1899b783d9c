"""Tables for choosing where to stop: how many rows to flag, labels to list, or rows to answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.evaluation.metrics import CONFIDENCE_LEVELS, OutcomeTally, SplitFigures

_MOST_LISTED = 10


class Gain(NamedTuple):
    """A tenth of the rows, ranked by their probability of the positive class."""

    # From 1, for the likeliest tenth.
    decile: int
    rows: float
    # The mean probability, and the share of these rows that are positive.
    predicted: float
    observed: float
    # The observed share over that of all rows.
    lift: float
    # The share of all positive rows that this decile and those above it hold.
    captured: float


class Coverage(NamedTuple):
    """What comes of answering only where the answer has at least some probability."""

    least_probability: float
    # The share of the rows that are answered, and the accuracy on those.
    answered: float
    accuracy: float


def gains_table(splits: Sequence[SplitFigures]) -> list[Gain]:
    """Each split is cut into its own tenths. Empty unless there are two classes, both tested."""
    by_split = [split.deciles for split in splits if split.deciles is not None]
    if not by_split:
        return []
    rows, positives, expected = np.sum(by_split, axis=0).T
    if not positives.any():
        return []
    observed = positives / rows
    lift = observed / (positives.sum() / rows.sum())
    captured = positives.cumsum() / positives.sum()
    lines = np.column_stack([rows, expected / rows, observed, lift, captured]).tolist()
    return [Gain(decile, *line) for decile, line in enumerate(lines, 1)]


def top_k_table(tally: OutcomeTally) -> dict[int, float]:
    """By K, the share of rows whose label is among the K likeliest. Empty for two classes."""
    if not tally.by_rank.any():
        return {}
    shares = tally.by_rank.cumsum() / tally.by_rank.sum()
    return dict(enumerate(shares[:-1][:_MOST_LISTED].tolist(), 1))


def coverage_table(tally: OutcomeTally) -> list[Coverage]:
    """A line for each level of confidence that changes the rows answered. Empty for two classes."""
    wrong, right = tally.by_confidence[::-1].cumsum(axis=0)[::-1].T
    answered = wrong + right
    is_new = (np.diff(answered, prepend=0) != 0) & (answered > 0)
    return [
        Coverage(
            least_probability=float(CONFIDENCE_LEVELS[level]),
            answered=float(answered[level] / answered[0]),
            accuracy=float(right[level] / answered[level]),
        )
        for level in np.flatnonzero(is_new)
    ]
