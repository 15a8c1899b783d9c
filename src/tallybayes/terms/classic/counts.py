"""The textbook models of counts, for a block of number columns or a bag of words.

multinomial    P = (count of the feature + a) / (count of all V features + V a)
set-of-words   the same, where a feature counts once in a row however often it stands
complement     the inverse of multinomial's P, counted over all the other classes
bernoulli      P = (rows where it is present + a) / (rows + 2 a), and 1 - P if it is absent
poisson        mean = (count of the feature + a) / (rows + a)
"""

from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.checks.leaks import category_leaks
from tallybayes.data.batch import Batch, refuse_bad_numbers
from tallybayes.data.source import Rows
from tallybayes.errors import tr
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import (
    NonNegative,
    blank,
    log_of,
    ratio,
    require_array,
)
from tallybayes.terms.classic.base import (
    LINEAR,
    STEP,
    ClassicTerm,
    Curves,
    CurveTerm,
    Line,
    fraction,
)
from tallybayes.terms.forms import Bins, Curve, Form, LookupTable

CountKind = Literal["multinomial", "set-of-words", "complement", "bernoulli", "poisson"]
# These ask only whether a feature is present.
PRESENCE_KINDS = ("set-of-words", "bernoulli")


class CountTerm(ClassicTerm):
    """Counts of some features by class, and the smoothed frequencies that follow from them."""

    model: CountKind = "multinomial"
    alpha: NonNegative = 1.0
    # For a kind that asks only for presence: a number above this is present.
    threshold: float = 0.0
    # Features by classes: the summed counts, or the rows where the feature is present.
    totals: np.ndarray = blank()
    # By class, the rows that have a value. Number columns each have their own.
    rows: np.ndarray = blank()

    by_class: ClassVar = ("totals", "rows")

    def kind(self, name: str) -> str:
        return self.model

    @property
    def _is_presence(self) -> bool:
        return self.model in PRESENCE_KINDS

    @cached_property
    def _fraction(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The parts of (count + a) / (total + outcomes x a). Two are features by classes."""
        counts = self.totals
        if self.model in ("bernoulli", "poisson"):
            outcomes = 2 if self.model == "bernoulli" else 1
            return counts, np.broadcast_to(self.rows, counts.shape), outcomes
        if self.model == "complement":
            counts = np.maximum(counts.sum(1, keepdims=True) - counts, 0)
        return counts, np.broadcast_to(np.einsum("fk->k", counts), counts.shape), len(counts)

    def _estimates(self) -> np.ndarray:
        """Probabilities; for poisson, mean counts."""
        counts, totals, outcomes = self._fraction
        if self.alpha:
            return (counts + self.alpha) / (totals + outcomes * self.alpha)
        # With no smoothing, a class that has no data takes the estimate of all classes.
        overall = ratio(counts.sum(1), totals.sum(1), 1 / max(outcomes, 1))
        return ratio(counts, totals, overall[:, None])

    @cached_property
    def curves(self) -> Curves:
        estimates = np.ascontiguousarray(self._estimates())
        logs, zeros = log_of(estimates), np.zeros(estimates.shape)
        if self._is_presence:
            absent = log_of(np.maximum(1 - estimates, 0)) if self.model == "bernoulli" else zeros
            return Curves(STEP, absent, logs, zeros + self.threshold)
        if self.model == "complement":
            # A word that no other class has would be infinite evidence.
            logs = -np.maximum(logs, np.log(np.finfo(np.float64).tiny))
        return Curves(LINEAR, -estimates if self.model == "poisson" else zeros, logs, zeros)

    def _fractions(self, feature: int) -> list[str]:
        counts, totals, outcomes = self._fraction
        pairs = zip(counts[feature], totals[feature], strict=True)
        return [fraction(count, total, self.alpha, outcomes) for count, total in pairs]

    def _factors(self, feature: int, count: float) -> list[str]:
        """How a feature with this count enters the product, for each class."""
        return [self._factor(estimate, count) for estimate in self._fractions(feature)]

    def _factor(self, estimate: str, count: float) -> str:
        if self.model == "poisson":
            return tr("Poisson({count:g}; mean {mean})", count=count, mean=estimate)
        if self.model == "bernoulli":
            return estimate if count else f"1 - {estimate}"
        if self.model == "complement":
            return f"({estimate})^-{count:g}"
        return estimate if count == 1 else f"({estimate})^{count:g}"


def log_factorials(counts: np.ndarray) -> np.ndarray:
    """The part of a Poisson probability that is the same for every class."""
    from scipy.special import gammaln

    return gammaln(np.fmax(counts, 0) + 1.0, dtype=np.float64)


class Counts(CountTerm, CurveTerm, tag="counts"):
    """Number columns that hold counts of one kind. In a multinomial model, they are its words."""

    by_column: ClassVar = ("totals", "rows")

    def tally(self, rows: Rows) -> Self:
        sums = np.zeros((rows.classes, 2, len(self.columns)))
        for span, block in rows.batch.number_blocks(self.columns):
            labels, weights = rows.labels[span], rows.weights[span]
            if _accumulate(block, labels, weights, self._is_presence, self.threshold, sums):
                refuse_bad_numbers(block, self.columns, counts=not self._is_presence)
        return replace(self, totals=sums[:, 0].T.copy(), rows=sums[:, 1].T.copy())

    def check(self, classes: int) -> None:
        require_array(self.totals, (len(self.columns), classes))
        require_array(self.rows, (len(self.columns), classes))

    def leaks(self, class_counts: np.ndarray, rows: int) -> dict[str, float]:
        if not self._is_presence:
            return {}
        # Each column is two categories: absent and present.
        counts = np.stack([self.rows - self.totals, self.totals], 1).reshape(-1, len(class_counts))
        starts = list(range(0, len(counts) + 1, 2))
        return category_leaks(self.columns, counts, starts, class_counts, rows)

    def _add_block(self, block: np.ndarray, out: np.ndarray, apart: bool) -> None:
        super()._add_block(block, out, apart)
        if self.model == "poisson":
            logs = log_factorials(block)
            out -= logs.repeat(self.rows.shape[1], 1) if apart else logs.sum(1, keepdims=True)

    def support(self, batch: Batch) -> np.ndarray:
        return ~np.isnan(batch.numbers(self.columns)) * self.rows.sum(1)

    def forms(self) -> list[Form]:
        return [self._form(column) for column in range(len(self.columns))]

    def _form(self, column: int) -> Form:
        name, rows, totals = self.columns[column], self.rows[column], self.totals[column]
        level, scale, centre = (parameter[column] for parameter in self.curves[1:])
        if self._is_presence:
            # The cells are: absent, present and empty.
            nothing = np.zeros_like(rows)
            evidence = np.array([level, scale, nothing])
            counts = np.array([np.maximum(rows - totals, 0), totals, nothing])
            return LookupTable([Bins(name, "number", [self.threshold])], evidence, counts)
        shape: Literal["poisson", "linear"] = "poisson" if self.model == "poisson" else "linear"
        return Curve(name, shape, level, scale, centre, rows, ratio(totals, rows, 0))

    def parameters(self, name: str) -> list[Line]:
        column = self.columns.index(name)
        titles = {
            "bernoulli": tr("present"),
            "poisson": tr("mean count"),
            "complement": tr("share in other classes"),
        }
        title = titles.get(self.model, tr("share"))
        return [Line(title, self._estimates()[column], self._fractions(column))]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        logs, numbers = self.split(row)[0], row.numbers(self.columns)[0]
        counts = (numbers > np.float64(self.threshold)) * 1.0 if self._is_presence else numbers
        return {
            self.columns[column]: [Line("", logs[column], self._factors(column, counts[column]))]
            for column in np.flatnonzero(~np.isnan(numbers)).tolist()
        }


@kernel
def _accumulate(
    block: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    is_presence: bool,
    threshold: float,
    sums: np.ndarray,
) -> bool:
    """Adds to each class's totals and rows. Returns True if a number is infinite or no count."""
    is_bad = False
    for row in range(block.shape[0]):
        own, weight = sums[labels[row]], weights[row]
        for column in range(block.shape[1]):
            x = np.float64(block[row, column])
            is_bad |= (abs(x) == np.inf) | ((x < 0) & (not is_presence))
            own[0, column] += (weight if is_presence else weight * x) if x > threshold else 0.0
            own[1, column] += 0.0 if np.isnan(x) else weight
    return is_bad
