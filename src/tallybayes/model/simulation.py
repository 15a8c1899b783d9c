"""Rows as a model's own curves and densities expect them, for where no real ones are at hand."""

import numpy as np

from tallybayes.kernels.tallies import ratio
from tallybayes.model.histograms import Histogram, quantity_of
from tallybayes.terms.forms import Axis, Bins, Curve, Density
from tallybayes.terms.plain import curve_evidence, density_shares, standardise

# A curve is sampled at about this many points, out to three standard deviations of every class.
_POINTS = 48
_REACH = np.linspace(-3, 3, 25)
# Rows drawn in each cell: as many as fit in this many numbers, within the limits.
_NUMBERS_AT_A_TIME = 30_000
_FEWEST_DRAWS, _MOST_DRAWS = 8, 128
_HIGHEST_CORRELATION = 0.98
_SCALING_ROUNDS = 20


def expected_histogram(curve: Curve) -> Histogram:
    """The rows of each class, spread as a normal curve expects them, or for counts as Poisson."""
    is_count = curve.shape != "gaussian"
    spreads = np.sqrt(curve.means) if is_count else ratio(np.sqrt(0.5), curve.scale, 0)
    points = np.quantile(curve.means + np.outer(_REACH, spreads), np.linspace(0, 1, _POINTS))
    points = np.unique(points.clip(0).round() if is_count else points.clip(*curve.limits))
    if is_count:
        rates = curve.means + 1e-9
        poisson = Curve(curve.column, "poisson", -rates, np.log(rates), rates, curve.counts, rates)
        log_densities = curve_evidence(poisson, points)
    else:
        log_densities = curve_evidence(curve, points)
    widths = np.gradient(points) if len(points) > 1 else np.ones(1)
    shares = np.exp(log_densities - log_densities.max(0)) * widths[:, None]
    counts = np.vstack([shares / shares.sum(0) * curve.counts, np.zeros_like(curve.counts)])
    edges = (points[:-1] / 2 + points[1:] / 2).tolist()
    axis = Bins(curve.column, curve.quantity, edges, is_count, points[0], points[-1])
    return Histogram(axis, counts, 0, np.append(points, np.nan))


def mean_density_share(density: Density, histogram: Histogram) -> np.ndarray:
    """Cells by classes: one number's share of a density, averaged over the other numbers."""
    assert histogram.positions is not None
    (index,) = places_in(density, [histogram.axis])
    z = standardise(density.numbers[index], histogram.positions[:-1])
    # Neighbouring cells lend some rows, so that a small cell's classes are not pure chance.
    padded = np.pad(histogram.counts[:-1], ((1, 1), (0, 0)))
    counts = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    shares = mean_shares(density, [index], z[:, None], counts)
    return np.vstack([shares, np.zeros(shares.shape[1])])


def places_in(density: Density, axes: list[Axis]) -> list[int]:
    """Where the density has the numbers of these axes. One that it does not read is left out."""
    inputs = [(number.column, number.quantity) for number in density.numbers]
    wanted = ((axis.column, quantity_of(axis)) for axis in axes)
    return [index for key in wanted for index, own in enumerate(inputs) if own == key]


def mean_shares(
    density: Density, known: list[int], points: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Points by classes: the known numbers' summed share, where they have these values of z.

    At each point, classes are drawn in proportion to its `counts`, and the other numbers from the
    class's normal distribution given the known ones. All points use the same noise, so the result
    is smooth.
    """
    classes, size = density.means.shape
    draws = min(max(_NUMBERS_AT_A_TIME // (classes * size), _FEWEST_DRAWS), _MOST_DRAWS) // 2 * 2
    noise = np.random.default_rng(0).standard_normal((draws // 2, size))
    noise = np.stack([noise, -noise], axis=1).reshape(draws, size)
    colouring = np.linalg.inv(density.whiten)
    # By class, the regression of all the numbers on the known ones.
    covariances = colouring[:, known] @ colouring.transpose(0, 2, 1)
    slopes = np.linalg.solve(covariances[:, :, known], covariances)
    shares = np.zeros(counts.shape)
    for point in np.flatnonzero(counts.any(1)):
        cumulative = counts[point].cumsum() / counts[point].sum()
        labels = np.searchsorted(cumulative, (np.arange(draws) + 0.5) / draws)
        z = density.means[labels] + np.einsum("nij,nj->ni", colouring[labels], noise)
        z += np.einsum("ni,nij->nj", points[point] - z[:, known], slopes[labels])
        shares[point] = density_shares(density, z)[:, known].sum(1).mean(0)
    return shares


def correlated_shares(
    density: Density, known: list[int], first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """By class, the share of rows in each pair of ranges, from the rows in each number's ranges.

    Within a class, the ranks are joined by a normal copula with the density's correlation.
    """
    from scipy.special import ndtri

    colouring = np.linalg.inv(density.whiten)[:, known]
    colouring /= np.linalg.norm(colouring, axis=2, keepdims=True)
    correlation = (colouring[:, 0] * colouring[:, 1]).sum(1)
    rho = correlation.clip(-_HIGHEST_CORRELATION, _HIGHEST_CORRELATION)
    shares = [ratio(counts, counts.sum(0), 0) for counts in (first, second)]
    # The normal quantiles of the middle of each range, down the table and across it.
    z1, z2 = (ndtri((share.cumsum(0) - share / 2).clip(1e-4, 1 - 1e-4)) for share in shares)
    z1 = z1[:, None]
    # The copula's density is the bivariate normal's over its two margins, up to a constant.
    joint = np.exp((2 * rho * z1 * z2 - rho**2 * (z1**2 + z2**2)) / (2 - 2 * rho**2))
    joint *= shares[0][:, None] * shares[1]
    # The ranges are coarse, so the table is scaled in turn until its sums are right again.
    for _ in range(_SCALING_ROUNDS):
        joint *= ratio(shares[0], joint.sum(1), 0)[:, None]
        joint *= ratio(shares[1], joint.sum(0), 0)
    return joint
