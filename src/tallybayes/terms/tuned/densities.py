"""The arithmetic of multivariate Student-t densities, whose formula is in `forms.Density`.

Every array of standardised numbers, z, is numbers by rows, with NaN for an empty cell.
"""

import msgspec
import numpy as np

from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import summed_products
from tallybayes.terms.forms import Density

_TILE = 128
# `_square_residuals` reads four numbers at a time, so its work space has this many more.
_SPARE_NUMBERS = 3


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
    slack: list[float] = []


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

    pooled_rows = shrinkage.pooled_rows * size
    own = (scatter + pooled_rows * pooled) / (freedom + pooled_rows)[:, None, None]
    return means, pooled, own


def whitening(covariances: np.ndarray) -> np.ndarray:
    """The lower triangular W with W C W' = I, for each covariance C.

    Row j of W turns number j into its distance from what the numbers before it predict.
    """
    whiten = np.zeros(covariances.shape)
    _invert_lower(np.linalg.cholesky(covariances), whiten)
    return whiten


def regression_on_the_rest(whiten: np.ndarray) -> np.ndarray:
    """Row j predicts number j from all the others: -P[j, m] / P[j, j], with P the precision."""
    classes, size, _ = whiten.shape
    columns = whiten.transpose(2, 0, 1).reshape(size, -1)
    precision = summed_products(columns, np.arange(classes + 1) * size)
    return np.eye(size) - precision / precision.diagonal(0, 1, 2)[:, :, None]


def log_densities(density: Density, z: np.ndarray) -> np.ndarray:
    """Classes by rows, before the density's weight."""
    distances = _squared_residuals(density, z, apart=False).reshape(len(density.means), -1)
    _fall_from_peaks(z, density.whiten, density.freedom, density.refinement, distances)
    return distances


def log_densities_by_number(density: Density, z: np.ndarray) -> np.ndarray:
    """The same, shared exactly among the numbers: classes by numbers by rows.

    The fall of the density is shared by how far each number's squared residual stands from its
    mean over the classes. A number that is as odd for one class as for another favours none.
    """
    shares = _squared_residuals(density, z, apart=True)
    peaks = np.log(density.whiten.diagonal(0, 1, 2)), density.peak_corrections
    _share_squares(z, *peaks, density.freedom, density.refinement, shares)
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
    z: np.ndarray, whiten: np.ndarray, freedom: float, refinement: float, out: np.ndarray
) -> None:
    """Turn classes by rows of squared distances into log densities."""
    size, rows = z.shape
    known, empties = np.zeros(rows), np.empty(size, np.int64)
    for j in range(size):
        count = 0
        for row in range(rows):
            is_known = z[j, row] == z[j, row]
            known[row] += is_known
            count += not is_known
        empties[j] = count
    for k in range(len(out)):
        peak = 0.0
        for j in range(size):
            peak += np.log(whiten[k, j, j])
        for row in range(rows):
            fall = (freedom + known[row]) / 2 * np.log(1 + out[k, row] / freedom)
            out[k, row] = peak - fall if known[row] else 0.0
        # An empty number gives back its part of the peak, and takes a step of its correction.
        for j in range(size):
            if empties[j]:
                precision = 0.0
                for m in range(j, size):
                    precision += whiten[k, m, j] ** 2
                part = np.log(whiten[k, j, j])
                correction = refinement * (part - np.log(precision) / 2)
                for row in range(rows):
                    if z[j, row] != z[j, row] and known[row]:
                        out[k, row] += correction / (size - known[row]) - part


@kernel
def _share_squares(
    z: np.ndarray,
    log_scales: np.ndarray,
    peak_corrections: np.ndarray,
    freedom: float,
    refinement: float,
    squares: np.ndarray,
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
                    corrections[k] += peak_corrections[k, j] * refinement / (size - known)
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
                peak = log_scales[k, j] + corrections[k] / max(known, 1)
                squares[k, j, row] = peak - fall if z[j, row] == z[j, row] else 0.0


@kernel(reorder=True)
def _invert_lower(lower: np.ndarray, inverse: np.ndarray) -> None:
    """Forward substitution, for each of several lower triangular matrices."""
    for index in range(len(lower)):
        matrix, out = lower[index], inverse[index]
        for j in range(len(matrix)):
            out[j, j] = 1.0
            for m in range(j):
                for column in range(m + 1):
                    out[j, column] -= matrix[j, m] * out[m, column]
            for column in range(j + 1):
                out[j, column] /= matrix[j, j]
