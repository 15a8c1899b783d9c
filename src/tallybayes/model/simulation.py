"""Rows as a model's own curves and densities expect them, for where no real ones are at hand."""

import numpy as np

from tallybayes.kernels.tallies import ratio
from tallybayes.model.histograms import Histogram, quantity_of
from tallybayes.terms.forms import Bins, Curve, Density
from tallybayes.terms.plain import curve_evidence, density_shares, standardise

# A curve is sampled at about this many points, out to three standard deviations of every class.
_POINTS = 48
_REACH = np.linspace(-3, 3, 25)
# Rows drawn in each cell: as many as fit in this many numbers, within the limits.
_NUMBERS_AT_A_TIME = 30_000
_FEWEST_DRAWS, _MOST_DRAWS = 8, 128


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
    counts = np.vstack([shares / shares.sum(0) * curve.counts, 0 * curve.counts])
    edges = (points[:-1] / 2 + points[1:] / 2).tolist()
    axis = Bins(curve.column, curve.quantity, edges, is_count, points[0], points[-1])
    return Histogram(axis, counts, 0, np.append(points, np.nan))


def mean_density_share(density: Density, histogram: Histogram) -> np.ndarray:
    """Cells by classes: one number's share of a density, averaged over the other numbers.

    In each cell, classes are drawn at the rates seen there, and the other numbers from the class's
    normal distribution given this one. Every cell uses the same noise, so the result is smooth.
    """
    assert histogram.positions is not None
    key = histogram.axis.column, quantity_of(histogram.axis)
    index = [(number.column, number.quantity) == key for number in density.numbers].index(True)
    classes, size = density.means.shape
    draws = min(max(_NUMBERS_AT_A_TIME // (classes * size), _FEWEST_DRAWS), _MOST_DRAWS) // 2 * 2
    noise = np.random.default_rng(0).standard_normal((draws // 2, size))
    noise = np.stack([noise, -noise], axis=1).reshape(draws, size)
    colouring = np.linalg.inv(density.whiten)
    # By class: the slope of each number on this one.
    covariances = np.einsum("kij,kj->ki", colouring, colouring[:, index])
    slopes = covariances / covariances[:, [index]]
    values = standardise(density.numbers[index], histogram.positions)
    # Neighbouring cells lend some rows, so that a small cell's classes are not pure chance.
    counts = histogram.counts[:-1]
    padded = np.pad(counts, ((1, 1), (0, 0)))
    rates = (padded[:-2] + 2 * counts + padded[2:]).cumsum(1)
    shares = np.zeros(histogram.counts.shape)
    for cell in np.flatnonzero(counts.any(1)):
        labels = np.searchsorted(rates[cell], (np.arange(draws) + 0.5) / draws * rates[cell, -1])
        z = density.means[labels] + np.einsum("nij,nj->ni", colouring[labels], noise)
        z += slopes[labels] * (values[cell] - z[:, [index]])
        shares[cell] = density_shares(density, z)[:, index].mean(0)
    return shares
