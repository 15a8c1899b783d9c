"""The four textbook models of counts, for a block of number columns or a bag of words."""

from typing import Literal, NamedTuple

import numpy as np

from tallybayes.kernels.tallies import log_of, ratio
from tallybayes.terms.base import fraction
from tallybayes.terms.classic.curves import SLOPE, STEP, Curves

CountKind = Literal["multinomial", "complement", "bernoulli", "poisson"]


class Frequencies(NamedTuple):
    """Smoothed frequencies, (top + alpha) / (bottom + values x alpha), by feature and class."""

    kind: CountKind
    top: np.ndarray
    bottom: np.ndarray
    alpha: float
    values: int

    def estimates(self) -> np.ndarray:
        """Probabilities; for poisson, mean counts."""
        bottom = self.bottom + self.values * self.alpha
        if bottom.all():
            return (self.top + self.alpha) / bottom
        # With no smoothing, a class that has no data takes the estimate of all classes.
        rows = np.broadcast_to(self.bottom, self.top.shape).sum(1, keepdims=True)
        overall = ratio(self.top.sum(1, keepdims=True), rows, 1 / max(self.values, 1))
        return ratio(self.top, bottom, overall)

    def curves(self) -> Curves:
        estimates = np.ascontiguousarray(self.estimates())
        logs = log_of(estimates)
        unused = np.zeros(logs.shape)
        if self.kind == "bernoulli":
            return Curves(STEP, log_of(np.maximum(1 - estimates, 0)), logs, unused)
        if self.kind == "poisson":
            return Curves(SLOPE, -estimates, logs, unused)
        if self.kind == "complement":
            # A word that no other class has would be infinite evidence.
            logs = -np.maximum(logs, np.log(np.finfo(np.float64).tiny))
        return Curves(SLOPE, unused, logs, unused)

    def fractions(self, feature: int) -> list[str]:
        bottoms = np.broadcast_to(self.bottom, self.top.shape)[feature]
        return [
            fraction(top, bottom, self.alpha, self.values)
            for top, bottom in zip(self.top[feature], bottoms, strict=True)
        ]

    def factors(self, feature: int, count: float) -> list[str]:
        """How a count of one feature enters the product, for each class."""
        templates = {
            "multinomial": "{0}" if count == 1 else "({0})^{1:g}",
            "complement": "({0})^-{1:g}",
            "bernoulli": "{0}" if count else "1 - {0}",
            "poisson": "Poisson({1:g}; mean {0})",
        }
        return [templates[self.kind].format(text, count) for text in self.fractions(feature)]


def frequencies(kind: CountKind, totals: np.ndarray, rows: np.ndarray, alpha: float) -> Frequencies:
    """From each feature's summed counts, and the rows that had a value."""
    if kind == "bernoulli":
        return Frequencies(kind, totals, rows, alpha, 2)
    if kind == "poisson":
        return Frequencies(kind, totals, rows, alpha, 1)
    if kind == "complement":
        totals = np.maximum(totals.sum(1, keepdims=True) - totals, 0)
    return Frequencies(kind, totals, np.ones((1, len(totals))) @ totals, alpha, len(totals))


def log_factorials(counts: np.ndarray) -> np.ndarray:
    """The part of a Poisson probability that is the same for every class."""
    from scipy.special import gammaln

    return gammaln(np.fmax(counts, 0) + 1.0, dtype=np.float64)
