"""The tuned model's evidence from numbers taken together: a multivariate Student-t for each class.

Naive Bayes counts correlated numbers twice. A joint density knows how they vary together, and its
heavy tails keep one odd number from deciding a row. The formula is in `forms.Density`.

Every array of standardised numbers, z, is numbers by rows, with NaN for an empty cell.
"""

from functools import cached_property
from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import (
    Index,
    Scale,
    Share,
    Weight,
    ratio,
    regroup,
    require,
    require_array,
    summed_products,
)
from tallybayes.terms.base import Columns, Term
from tallybayes.terms.forms import Density, Form, Standardised
from tallybayes.terms.tuned.bins import NumberReader
from tallybayes.terms.tuned.histograms import for_new_classes

# A model file may hold no larger density, whose matrices could fill the memory.
_MAX_NUMBERS = 64
# Added to each square where evidence is shared out by squares, so that zeros too can take it.
_TINY_SQUARE = 1e-12
# Beyond this many rows for each number, the pull toward the pooled covariance grows with the rows.
# Otherwise the rounding of their sums could outweigh it, and make a variance negative.
_VERY_MANY_ROWS = 1e7
# `_square_residuals` takes a tile of rows, and four numbers at a time, so it needs spare ones.
_TILE, _SPARE_NUMBERS = 128, 3


class Shrinkage(msgspec.Struct, forbid_unknown_fields=True):
    """How means and covariances are pulled toward simpler ones, in rows of imagined data."""

    # Rows at the overall mean.
    centre_rows: float
    # For each number: rows of the pooled covariance in a class's own, and of its diagonal in it.
    pooled_rows: float
    diagonal_rows: float
    least_variance: float
    # A variance added to each number that the others decide, such as a total beside its parts.
    # Without it, a slight shift in their relation would look like an extreme outlier.
    slack: list[Share] = []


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
    partners: list[Index]
    pulls: list[float]
    freedom: Scale
    refinement: Share
    shrinkage: Shrinkage
    # By class, the weight of one observation.
    units: np.ndarray
    # The summed products of (1, z), with the class as the last axis, counted in observations.
    products: np.ndarray
    pooled_weight: Weight
    own_weight: Weight
    # Components by numbers, if the densities are those of many numbers' principal components.
    projection: np.ndarray | None = None

    def parts(self) -> list[Columns]:
        return [(number.column,) for number in self.numbers]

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
        require(len(self.shrinkage.slack) in (0, size), "a bad density")
        require(0 < size <= _MAX_NUMBERS, "a density has too few or too many numbers")
        read = {number.column for number in self.numbers}
        require(read == set(self.columns), "a term's columns are wrong")
        require(len(self.partners) == len(self.pulls) == size, "a number has no partner")
        require(max(self.partners) < size, "no such number")
        for one in self.numbers:
            require(one.spread > 0 and one.shift >= 0 and one.low <= one.high, "a bad scale")
        require_array(self.units, (classes,))
        require_array(self.products, (size + 1, size + 1, classes), signed=True)
        require(self.units.min() > 0 and self.products[0, 0].min() >= 0, "a count is negative")
        # Factoring raises a ValueError unless these are sums of products.
        require(all(np.isfinite(one.whiten).all() for one in self.densities), "a bad density")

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
        for weight, covariances in (self.pooled_weight, pooled[None]), (self.own_weight, own):
            if weight:
                whiten = whitening(covariances)
                matrices = whiten, _regression_on_the_rest(whiten)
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
                squares, loads = np.nan_to_num(z**2 + _TINY_SQUARE), self.projection**2
                shares = squares * (loads.T @ ratio(shares, loads @ squares, 0))
            evidence[span] = shares.T
        return evidence

    def support(self, batch: Batch) -> np.ndarray:
        """A density has no rows near a value to point to: the histograms count those."""
        return np.zeros((batch.rows, len(self.numbers)))

    def forms(self) -> list[Form]:
        return list(self.densities)


def covariances_of(products: np.ndarray, shrinkage: Shrinkage) -> tuple[np.ndarray, ...]:
    """The classes' means, their pooled covariance and their own, from their products of (1, z)."""
    rows, sums = products[:, 0, 0], products[:, 0, 1:]
    size = sums.shape[1]
    means = np.ascontiguousarray(sums / (rows[:, None] + shrinkage.centre_rows))
    scatter = products[:, 1:, 1:] - sums[:, :, None] * means[:, None]
    if shrinkage.slack:
        scatter += rows[:, None, None] * np.diag(shrinkage.slack)
    freedom = np.maximum(rows - 1, 0)

    diagonal_rows = shrinkage.diagonal_rows * size
    pooled_scatter, pooled_freedom = scatter.sum(0), freedom.sum() + diagonal_rows
    variances = np.diag(pooled_scatter) / pooled_freedom + shrinkage.least_variance
    pooled = (pooled_scatter + np.diag(diagonal_rows * variances)) / pooled_freedom
    pooled += np.eye(size) * shrinkage.least_variance / 100

    pooled_rows = shrinkage.pooled_rows * np.maximum(size, rows / _VERY_MANY_ROWS)
    own = (scatter + pooled_rows[:, None, None] * pooled) / (freedom + pooled_rows)[:, None, None]
    return means, pooled, own


def whitening(covariances: np.ndarray) -> np.ndarray:
    """The lower triangular W with W C W' = I, for each covariance C.

    Row j of W turns number j into its distance from what the numbers before it predict.
    """
    return np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))


def _regression_on_the_rest(whiten: np.ndarray) -> np.ndarray:
    """Row j predicts number j from all the others: -P[j, m] / P[j, j], with P the precision."""
    precision = whiten.swapaxes(1, 2) @ whiten
    return np.eye(whiten.shape[1]) - precision / precision.diagonal(0, 1, 2)[:, :, None]


def log_densities(density: Density, z: np.ndarray) -> np.ndarray:
    """Classes by rows, before the density's weight."""
    distances = _squared_residuals(density, z, apart=False).reshape(len(density.means), -1)
    _fall_from_peaks(z, density.peaks, density.freedom, density.refinement, distances)
    return distances


def log_densities_by_number(density: Density, z: np.ndarray) -> np.ndarray:
    """The same, shared exactly among the numbers: classes by numbers by rows.

    The fall of the density is shared by how far each number's squared residual stands from its
    mean over the classes. A number that is as odd for one class as for another favours none.
    """
    shares = _squared_residuals(density, z, apart=True)
    _share_squares(z, density.peaks, density.freedom, density.refinement, shares)
    return shares


def _squared_residuals(density: Density, z: np.ndarray, apart: bool) -> np.ndarray:
    """Classes by numbers by rows of e^2, as in `Density`. Summed over numbers unless `apart`."""
    squares = np.zeros((len(density.means), len(z) if apart else 1, z.shape[1]))
    filling = density.partners, density.pulls, density.regression, density.refinement
    _square_residuals(z, density.means, density.whiten, *filling, int(apart), squares)
    return squares


@kernel(reorder=True)
def _square_residuals(
    z: np.ndarray,
    means: np.ndarray,
    whiten: np.ndarray,
    partners: np.ndarray,
    pulls: np.ndarray,
    regression: np.ndarray,
    refinement: float,
    apart: int,
    out: np.ndarray,
) -> None:
    """Works on a tile of rows at a time, so that the inner loops run as vectors."""
    size = z.shape[0]
    # Starting on a cache line makes the kernel half as fast again.
    room = np.zeros((2 * size + _SPARE_NUMBERS + 3) * _TILE)
    work = room[-np.int64(room.ctypes.data) % 64 // 8 :][: len(room) - _TILE].reshape(-1, _TILE)
    v, refined = work[: size + _SPARE_NUMBERS], work[size + _SPARE_NUMBERS :]
    e, steps = work[-1], work[-2]
    empties = np.empty(size, np.int64)
    for start in range(0, z.shape[1], _TILE):
        first, rows = np.uint64(start), np.uint64(min(_TILE, z.shape[1] - start))
        for i in range(rows):
            steps[i] = 0.0
        for j in range(size):
            count = 0
            for i in range(rows):
                is_empty = z[j, first + i] != z[j, first + i]
                steps[i] += is_empty
                count += is_empty
            empties[j] = count
        for i in range(rows):
            steps[i] = refinement / max(steps[i], 1.0)

        for k in range(means.shape[0]):
            # Distances from the class's mean, with a first guess for the empty ones.
            for j in range(size):
                partner = partners[j]
                mean, partner_mean, pull = means[k, j], means[k, partner], pulls[j]
                for i in range(rows):
                    u, guess = z[j, first + i] - mean, pull * (z[partner, first + i] - partner_mean)
                    v[j, i] = u if u == u else guess if guess == guess else 0.0
            # Each guess moves toward what all the other numbers predict.
            for j in range(size):
                for i in range(rows if empties[j] else np.uint64(0)):
                    refined[j, i] = v[j, i]
                    if z[j, first + i] != z[j, first + i]:
                        predicted = 0.0
                        for m in range(size):
                            predicted += regression[k, j, m] * v[m, i]
                        refined[j, i] += steps[i] * (predicted - v[j, i])
            for j in range(size):
                for i in range(rows if empties[j] else np.uint64(0)):
                    v[j, i] = refined[j, i]
            # e = whiten v, four numbers at a time.
            for j in range(size):
                for i in range(rows):
                    e[i] = 0.0
                for m in range(0, j + 1, 4):
                    a = whiten[k, j, m]
                    b = whiten[k, j, m + 1] if m + 1 <= j else 0.0
                    c = whiten[k, j, m + 2] if m + 2 <= j else 0.0
                    d = whiten[k, j, m + 3] if m + 3 <= j else 0.0
                    for i in range(rows):
                        e[i] += a * v[m, i] + b * v[m + 1, i] + c * v[m + 2, i] + d * v[m + 3, i]
                for i in range(rows):
                    x = z[j, first + i]
                    out[k, j * apart, first + i] += e[i] * e[i] * (1.0 if x == x else steps[i])


@kernel
def _fall_from_peaks(
    z: np.ndarray, peaks: np.ndarray, freedom: float, refinement: float, out: np.ndarray
) -> None:
    """Turn classes by rows of squared distances into log densities."""
    size, rows = z.shape
    known, steps = np.zeros(rows), np.zeros(rows)
    for j in range(size):
        for row in range(rows):
            known[row] += z[j, row] == z[j, row]
    for row in range(rows):
        steps[row] = refinement / max(size - known[row], 1.0) if known[row] else 0.0
    for k in range(len(out)):
        for row in range(rows):
            out[k, row] = -(freedom + known[row]) / 2 * np.log(1 + out[k, row] / freedom)
        for j in range(size):
            height, correction = peaks[0, k, j], peaks[1, k, j]
            for row in range(rows):
                out[k, row] += height if z[j, row] == z[j, row] else steps[row] * correction


@kernel
def _share_squares(
    z: np.ndarray, peaks: np.ndarray, freedom: float, refinement: float, squares: np.ndarray
) -> None:
    """Turn classes by numbers by rows of squared residuals into shares of the log density."""
    classes, size, rows = squares.shape
    usual, distances, corrections = np.empty(size), np.empty(classes), np.empty(classes)
    for row in range(rows):
        known, usual_distance = 0, 0.0
        for j in range(size):
            known += z[j, row] == z[j, row]
            usual[j] = 0.0
        for k in range(classes):
            # What an empty number adds comes from the known ones, which it was predicted from.
            distances[k] = corrections[k] = of_empty = 0.0
            for j in range(size):
                distances[k] += squares[k, j, row]
                if z[j, row] != z[j, row]:
                    of_empty += squares[k, j, row]
                    corrections[k] += peaks[1, k, j] * refinement / (size - known)
            for j in range(size):
                squares[k, j, row] += of_empty / max(known, 1)
                usual[j] += squares[k, j, row] / classes
            usual_distance += distances[k] / classes
        power, room = (freedom + known) / 2, freedom + usual_distance
        usual_slope = power * np.log(room / freedom) / usual_distance if usual_distance else 0.0
        for k in range(classes):
            # Between the usual distance and a class's own, the fall is taken as a straight line.
            gap = (distances[k] - usual_distance) / room
            slope = power / room * (np.log1p(gap) / gap if gap else 1.0)
            for j in range(size):
                fall = usual_slope * usual[j] + slope * (squares[k, j, row] - usual[j])
                peak = peaks[0, k, j] + corrections[k] / max(known, 1)
                squares[k, j, row] = peak - fall if z[j, row] == z[j, row] else 0.0
