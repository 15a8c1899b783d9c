"""The textbook models of counts, for a block of number columns or a bag of words.

multinomial    P = (count of the feature + a) / (count of all V features + V a)
set-of-words   the same, where a feature counts once in a row however often it stands
complement     the inverse of multinomial's P, counted over all the other classes
bernoulli      P = (rows where it is present + a) / (rows + 2 a), and 1 - P if it is absent
poisson        mean = (count of the feature + a) / (rows + a)
"""

from typing import Literal, NamedTuple

import numpy as np

from tallybayes.errors import tr
from tallybayes.kernels.tallies import log_of, ratio
from tallybayes.terms.classic.base import fraction
from tallybayes.terms.classic.curves import LINEAR, STEP, Curves

CountKind = Literal["multinomial", "set-of-words", "complement", "bernoulli", "poisson"]
# These ask only whether a feature is present.
PRESENCE_KINDS = ("set-of-words", "bernoulli")


class Frequencies(NamedTuple):
    """Smoothed frequencies, (count + alpha) / (total + outcomes x alpha), by feature and class."""

    kind: CountKind
    counts: np.ndarray
    totals: np.ndarray
    alpha: float
    outcomes: int

    @classmethod
    def of(
        cls, kind: CountKind, counts: np.ndarray, rows: np.ndarray, alpha: float
    ) -> "Frequencies":
        """From each feature's summed counts, and the rows that had a value."""
        if kind == "bernoulli":
            return cls(kind, counts, rows, alpha, 2)
        if kind == "poisson":
            return cls(kind, counts, rows, alpha, 1)
        if kind == "complement":
            counts = np.maximum(counts.sum(1, keepdims=True) - counts, 0)
        return cls(kind, counts, np.einsum("fk->k", counts)[None], alpha, len(counts))

    def estimates(self) -> np.ndarray:
        """Probabilities; for poisson, mean counts."""
        divisors = self.totals + self.outcomes * self.alpha
        if divisors.all():
            return (self.counts + self.alpha) / divisors
        # With no smoothing, a class that has no data takes the estimate of all classes.
        total = np.broadcast_to(self.totals, self.counts.shape).sum(1, keepdims=True)
        overall = ratio(self.counts.sum(1, keepdims=True), total, 1 / max(self.outcomes, 1))
        return ratio(self.counts, divisors, overall)

    def curves(self) -> Curves:
        estimates = np.ascontiguousarray(self.estimates())
        logs, zeros = log_of(estimates), np.zeros(estimates.shape)
        if self.kind == "bernoulli":
            return Curves(STEP, log_of(np.maximum(1 - estimates, 0)), logs, zeros)
        if self.kind == "set-of-words":
            return Curves(STEP, zeros, logs, zeros)
        if self.kind == "poisson":
            return Curves(LINEAR, -estimates, logs, zeros)
        if self.kind == "complement":
            # A word that no other class has would be infinite evidence.
            logs = -np.maximum(logs, np.log(np.finfo(np.float64).tiny))
        return Curves(LINEAR, zeros, logs, zeros)

    def fractions(self, feature: int) -> list[str]:
        totals = np.broadcast_to(self.totals, self.counts.shape)[feature]
        return [
            fraction(count, total, self.alpha, self.outcomes)
            for count, total in zip(self.counts[feature], totals, strict=True)
        ]

    def factors(self, feature: int, count: float) -> list[str]:
        """How a feature with this count enters the product, for each class."""
        return [self._factor(estimate, count) for estimate in self.fractions(feature)]

    def _factor(self, estimate: str, count: float) -> str:
        if self.kind == "poisson":
            return tr("Poisson({count:g}; mean {mean})", count=count, mean=estimate)
        if self.kind == "bernoulli":
            return estimate if count else f"1 - {estimate}"
        if self.kind == "complement":
            return f"({estimate})^-{count:g}"
        return estimate if count == 1 else f"({estimate})^{count:g}"


def log_factorials(counts: np.ndarray) -> np.ndarray:
    """The part of a Poisson probability that is the same for every class."""
    from scipy.special import gammaln

    return gammaln(np.fmax(counts, 0) + 1.0, dtype=np.float64)
