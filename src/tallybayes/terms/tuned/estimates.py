"""From a histogram's class counts to its evidence.

For a bin or a value with n_k rows of class k among its n rows, where class k has the share p_k
of all rows,

    evidence for k = log((n_k + a_k) / (n p_k + a_k))

That is the log of the observed count over the count that chance gives. The pseudo-count a_k pulls
it toward zero until the class has been seen, or missed, several times.
"""

import math

import msgspec
import numpy as np

from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import regroup
from tallybayes.kernels.validation import require, require_array

# Within this, no score overflows.
MAX_WEIGHT = 1e6


class View(msgspec.Struct, forbid_unknown_fields=True):
    """One way to estimate evidence from the counts, and how far it is trusted for each histogram."""

    # How far counts are spread to neighbouring bins, as a share of the rows. 0 is not at all.
    width: float
    weights: list[float]

    def check(self, histograms: int) -> None:
        require(0 <= self.width < math.inf, "bad smoothing")
        require(len(self.weights) == histograms, "a weight is absent")
        require(all(0 <= weight < MAX_WEIGHT for weight in self.weights), "a bad weight")


class ClassTotals(msgspec.Struct, eq=False, forbid_unknown_fields=True):
    """By class: the weight of all its rows, and its pseudo-count."""

    counts: np.ndarray
    pseudo_counts: np.ndarray
    # The weight of one observation, which each class is given so that none has a share of zero.
    unit: float

    @property
    def shares(self) -> np.ndarray:
        return (self.counts + self.unit) / (self.counts + self.unit).sum()

    def holding(self, counts: np.ndarray) -> "ClassTotals":
        return ClassTotals(counts, self.pseudo_counts, self.unit)

    def regrouped(self, into: np.ndarray, classes: int) -> "ClassTotals":
        pseudo_counts = np.full(classes, self.pseudo_counts.mean())
        pseudo_counts[into] = self.pseudo_counts
        return ClassTotals(regroup(self.counts, into, classes), pseudo_counts, self.unit)

    def check(self, classes: int) -> None:
        require_array(self.counts, (classes,))
        require_array(self.pseudo_counts, (classes,))
        require(self.pseudo_counts.min() > 0 and 0 < self.unit < math.inf, "bad smoothing")


def log_ratios(counts: np.ndarray, shares: np.ndarray, pseudo_counts: np.ndarray) -> np.ndarray:
    """The evidence in the formula above. The last axis of each argument is the class."""
    expected = np.einsum("...k->...", counts)[..., None] * shares
    return np.log((counts + pseudo_counts) / (expected + pseudo_counts))


def smoothed(counts: np.ndarray, width: float) -> np.ndarray:
    """Features by bins by classes, where a row also counts exp(-gap / width) in the other bins.

    The gap is measured in ranks from 0 to 1, so a frequent value stands apart from its
    neighbours. The last bin holds the empty cells, and has no neighbours.
    """
    if not width:
        return counts
    spread = counts.copy()
    _spread_to_neighbours(np.ascontiguousarray(counts), width, spread)
    return spread


@kernel
def _spread_to_neighbours(counts: np.ndarray, width: float, spread: np.ndarray) -> None:
    """Sweeps up the bins and then down, carrying a sum that decays at each step."""
    features, bins, classes = counts.shape[0], counts.shape[1] - 1, counts.shape[2]
    rows, decays, carried = np.empty(bins), np.empty(bins), np.empty(classes)
    for feature in range(features):
        own, total = counts[feature], 1e-300
        for index in range(bins):
            rows[index] = 0.0
            for k in range(classes):
                rows[index] += own[index, k]
            total += rows[index]
        for index in range(bins - 1):
            gap = (rows[index] + rows[index + 1]) / 2 / total
            decays[index] = math.exp(-gap / width) if gap else 1.0
        for upward in (True, False):
            for k in range(classes):
                carried[k] = 0.0
            for step in range(bins - 1):
                lower = step if upward else bins - 2 - step
                source, target = (lower, lower + 1) if upward else (lower + 1, lower)
                for k in range(classes):
                    carried[k] = (carried[k] + own[source, k]) * decays[lower]
                    spread[feature, target, k] += carried[k]


def made_monotone(evidence: np.ndarray, rows: np.ndarray, direction: int) -> np.ndarray:
    """Bins by two classes: the nearest evidence whose log odds only rise (+1) or only fall (-1).

    This is isotonic regression, with each bin weighted by its rows.
    """
    from scipy.optimize import isotonic_regression

    weights = rows + 1e-9 * rows.sum() + 1e-300
    log_odds = isotonic_regression(
        evidence[:, 1] - evidence[:, 0], weights=weights, increasing=direction > 0
    ).x
    return np.outer(log_odds, [-0.5, 0.5])
