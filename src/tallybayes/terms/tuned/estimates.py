"""From a histogram's class counts to its evidence.

For a bin or a value with n_k observations of class k among its n, where class k has the share p_k
of all observations,

    evidence for k = log((n_k + a_k) / (n p_k + a_k))

That is the log of the observed count over the count that chance gives. The pseudo-count a_k pulls
it toward zero until the class has been seen, or missed, several times.
"""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from tallybayes.errors import Option, TallyError
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import regroup, require, require_array

# Within this, no score overflows.
_MAX_WEIGHT = 1e6


class View(msgspec.Struct, forbid_unknown_fields=True):
    """One way to estimate evidence from counts, and how far it is trusted for each histogram."""

    # How far counts are spread to neighbouring bins, as a share of the rows. 0 is not at all.
    width: float
    weights: list[float]

    def check(self, histograms: int) -> None:
        require(0 <= self.width < math.inf, "bad smoothing")
        check_weights(self.weights, histograms)


def check_weights(weights: Sequence[float], count: int) -> None:
    require(len(weights) == count, "a weight is absent")
    require(all(0 <= weight < _MAX_WEIGHT for weight in weights), "a bad weight")


class ClassTotals(msgspec.Struct, eq=False, forbid_unknown_fields=True):
    """What all histograms share. Each field has a value for each class."""

    # The weight of all its rows.
    counts: np.ndarray
    # The weight of one observation: 8 if each row came 8 times, or weighs 8.
    units: np.ndarray
    # The a_k of the formula above, in observations.
    pseudo_counts: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """Of the observations, with one more for each class so that no share is zero."""
        observations = self.counts / self.units + 1
        return observations / observations.sum()

    def evidence(self, counts: np.ndarray) -> np.ndarray:
        """From summed weights, whose last axis is the class."""
        return log_ratios(counts / self.units, self.shares, self.pseudo_counts)

    def with_counts(self, counts: np.ndarray) -> "ClassTotals":
        return ClassTotals(counts, self.units, self.pseudo_counts)

    def regrouped(self, into: np.ndarray, classes: int) -> "ClassTotals":
        units, pseudo_counts = (
            for_new_classes(own, into, classes) for own in (self.units, self.pseudo_counts)
        )
        return ClassTotals(regroup(self.counts, into, classes), units, pseudo_counts)

    def check(self, classes: int) -> None:
        for values in (self.counts, self.units, self.pseudo_counts):
            require_array(values, (classes,))
        require(self.units.min() > 0 and self.pseudo_counts.min() > 0, "bad smoothing")


def for_new_classes(settings: np.ndarray, into: np.ndarray, classes: int) -> np.ndarray:
    """Each class's setting moved to its new place. A class that is new gets the mean."""
    moved = np.full(classes, settings.mean())
    moved[into] = settings
    return moved


def log_ratios(counts: np.ndarray, shares: np.ndarray, pseudo_counts: np.ndarray) -> np.ndarray:
    """The evidence in the formula above. The last axis of each argument is the class."""
    expected = np.einsum("...k->...", counts)[..., None] * shares
    return np.log((counts + pseudo_counts) / (expected + pseudo_counts))


def saving_by_parting(first: np.ndarray, second: np.ndarray) -> float:
    """The nats saved by giving two sets of class counts a rate each: half the G statistic."""
    counts = np.array([first, second]) + 1e-9
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    return float((counts * np.log(counts / expected)).sum())


def smoothed(
    counts: np.ndarray, width: float, special: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Features by bins by classes, where a row also counts exp(-gap / width) in the other bins.

    The gap is measured in ranks from 0 to 1, so a frequent value stands apart from its
    neighbours. The `special` cells have no neighbours, nor has the last bin, for empty cells.
    """
    if not width:
        return counts
    ordinary = counts.copy()
    ordinary[special] = 0
    spread = ordinary.copy()
    _spread_to_neighbours(ordinary, width, spread)
    spread[special] = counts[special]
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


def refuse_third_class(is_monotone: bool, classes: int) -> None:
    if is_monotone and classes > 2:
        raise TallyError(
            "monotone-needs-two-classes",
            "this model has monotone columns, so it cannot learn a third class.\n"
            "Correct the new label, or train again without {option}.",
            option=Option("--monotone", "monotone"),
        )
