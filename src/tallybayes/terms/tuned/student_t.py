"""The tuned model's evidence from numbers taken together: a multivariate Student-t for each class.

Naive Bayes counts correlated numbers twice. A joint density knows how they vary together, and its
heavy tails keep one odd number from deciding a row.
"""

import math
from functools import cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import ratio, regroup, require, require_array, summed_products
from tallybayes.terms.base import Columns, Term
from tallybayes.terms.forms import TINY_SQUARE, Density, Form, Standardised
from tallybayes.terms.tuned.bins import NumberReader
from tallybayes.terms.tuned.densities import (
    Shrinkage,
    covariances_of,
    log_densities,
    log_densities_by_number,
    regression_on_the_rest,
    whitening,
)
from tallybayes.terms.tuned.estimates import check_weights, for_new_classes

# A model file may hold no larger density, whose matrices could fill the memory.
_MAX_NUMBERS = 64


def scale_fields(numbers: list[Standardised]) -> np.ndarray:
    """Low, high, centre, spread and shift, each as a column that fits numbers by rows."""
    fields = [(one.low, one.high, one.centre, one.spread, one.shift) for one in numbers]
    return np.array(fields).T[:, :, None].copy()


@kernel
def standardised(numbers: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Turn numbers by rows into z, in place. See `Standardised` for the formula."""
    for j in range(len(numbers)):
        low, high, centre, spread, shift = scales[:, j, 0]
        z = numbers[j]
        for row in range(len(z)):
            z[row] = low if z[row] < low else high if z[row] > high else z[row]  # NaN stays.
        for row in range(len(z) if shift > 0 else 0):
            z[row] = np.log(z[row] - low + shift)
        for row in range(len(z)):
            z[row] = (z[row] - centre) * (1 / spread)
    return numbers


class StudentT(Term, tag="student_t"):
    """Two weighted densities: with one covariance for all classes, and with one for each class."""

    numbers: list[Standardised]
    # See `Density` for these four. A number's partner is the one most correlated with it.
    partners: list[int]
    pulls: list[float]
    freedom: float
    refinement: float
    shrinkage: Shrinkage
    # By class, the weight of one observation.
    units: np.ndarray
    # The summed products of (1, z), with the class as the last axis, counted in observations.
    products: np.ndarray
    pooled_weight: float
    own_weight: float
    # Components by numbers, if the densities are those of many numbers' principal components.
    projection: np.ndarray | None = None

    def parts(self) -> list[Columns]:
        return [(number.column,) for number in self.numbers]

    def kind(self, name: str) -> str:
        return "numeric"

    def tally(self, rows: Rows) -> Self:
        products = np.zeros((len(self.partners) + 1, len(self.partners) + 1, rows.classes))
        for span, numbers in self._reader.tiles(rows.batch):
            z = self.project(self.standardise(numbers))
            products += self.sum_products(z, rows.labels[span], rows.weights[span])
        return replace(self, products=products)

    def sum_products(self, z: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The `products` of some rows. Empty numbers are filled in from their partners."""
        if (is_empty := np.isnan(z)).any():
            z = np.where(is_empty, 0, z)
            z += is_empty * z[self.partners] * np.array(self.pulls)[:, None]
        order = np.argsort(labels.astype(np.int16), kind="stable")
        factors = np.ones((len(z) + 1, len(order)))
        z.take(order, 1, out=factors[1:], mode="clip")
        factors *= np.sqrt(weights / self.units[labels])[order]
        bounds = np.searchsorted(labels[order], np.arange(len(self.units) + 1))
        return summed_products(factors, bounds).transpose(1, 2, 0)

    def merged(self, other: Self) -> Self:
        return replace(self, products=self.products + other.products)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        units = for_new_classes(self.units, into, classes)
        return replace(self, units=units, products=regroup(self.products, into, classes))

    def check(self, classes: int) -> None:
        size = len(self.numbers)
        if self.projection is not None:
            size = self.projection.size // max(size, 1)
            require_array(self.projection, (size, len(self.numbers)), signed=True)
        slack = self.shrinkage.slack
        require(len(slack) in (0, size) and all(0 <= own <= 1 for own in slack), "a bad density")
        require(0 < size <= _MAX_NUMBERS, "a density has too few or too many numbers")
        read = {number.column for number in self.numbers}
        require(read == set(self.columns), "a term's columns are wrong")
        require(len(self.partners) == len(self.pulls) == size, "a number has no partner")
        require(all(0 <= partner < size for partner in self.partners), "no such number")
        require(np.isfinite(np.append(self._scales, self.pulls)).all(), "a scale is not finite")
        for one in self.numbers:
            require(one.spread > 0 and one.shift >= 0 and one.low <= one.high, "a bad scale")
        require(0 < self.freedom < math.inf and 0 <= self.refinement <= 1, "a bad density")
        check_weights(self._weights, 2)
        require_array(self.units, (classes,))
        require_array(self.products, (size + 1, size + 1, classes), signed=True)
        require(self.units.min() > 0 and self.products[0, 0].min() >= 0, "a count is negative")
        # Factoring raises a ValueError unless these are sums of products.
        require(all(np.isfinite(one.whiten).all() for one in self.densities), "a bad density")

    @property
    def _weights(self) -> tuple[float, float]:
        return self.pooled_weight, self.own_weight

    @cached_property
    def _reader(self) -> NumberReader:
        return NumberReader(self.numbers)

    @cached_property
    def _scales(self) -> np.ndarray:
        return scale_fields(self.numbers)

    def standardise(self, numbers: np.ndarray) -> np.ndarray:
        return standardised(numbers, self._scales)

    def project(self, z: np.ndarray) -> np.ndarray:
        """The components of standardised numbers, or those themselves. See `Density`."""
        if self.projection is None:
            return z
        is_empty = np.isnan(z)
        components = self.projection @ np.where(is_empty, 0, z)
        components[:, is_empty.all(0)] = np.nan
        return components

    @cached_property
    def densities(self) -> list[Density]:
        """Those that have any weight, the pooled one first."""
        means, pooled, own = covariances_of(self.products.transpose(2, 0, 1), self.shrinkage)
        partners, pulls = np.array(self.partners), np.array(self.pulls)
        densities = []
        for weight, covariances in zip(self._weights, (pooled[None], own), strict=True):
            if weight:
                whiten = whitening(covariances)
                matrices = whiten, regression_on_the_rest(whiten)
                whiten, regression = (each.repeat(len(means) // len(each), 0) for each in matrices)
                fields = self.freedom, means, whiten, partners, pulls, regression, self.refinement
                densities.append(Density(self.numbers, weight, *fields, projection=self.projection))
        return densities

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        for span, numbers in self._reader.tiles(batch):
            z = self.project(self.standardise(numbers))
            for density in self.densities:
                scores[span] += density.weight * log_densities(density, z).T
        return {}

    def split(self, batch: Batch) -> np.ndarray:
        evidence = np.zeros((batch.rows, len(self.numbers), len(self.units)))
        for span, numbers in self._reader.tiles(batch):
            z = self.standardise(numbers)
            components = self.project(z)
            shares = np.zeros((len(self.units), *components.shape))
            for density in self.densities:
                shares += density.weight * log_densities_by_number(density, components)
            if self.projection is not None:
                # A component's share goes to the numbers, by their squares in it.
                squares, loads = np.nan_to_num(z**2 + TINY_SQUARE), self.projection**2
                shares = squares * (loads.T @ ratio(shares, loads @ squares, 0))
            evidence[span] = shares.T
        return evidence

    def support(self, batch: Batch) -> np.ndarray:
        """A density has no rows near a value to point to: the histograms count those."""
        return np.zeros((batch.rows, len(self.numbers)))

    def forms(self) -> list[Form]:
        return list(self.densities)
