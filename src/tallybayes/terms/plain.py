"""Forms evaluated in plain NumPy, as their definitions read.

Predictions come from the terms' kernels. This serves the displays, and the test that holds each
term to its forms.
"""

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import read_quantity
from tallybayes.terms.forms import (
    Axis,
    Bins,
    Curve,
    Density,
    Gap,
    LookupTable,
    Reading,
    Signature,
    SparseTable,
    Standardised,
)
from tallybayes.text.signatures import signatures

_EMPTY = -2


class FormReader:
    """Reads a bound batch for any number of forms, and each column only once."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._numbers: dict[tuple[str, Reading], np.ndarray] = {}
        # Keyed by the identity of the list of values, which is kept so that it stays unique.
        self._matches: dict[tuple[str, int], tuple[list, np.ndarray, np.ndarray]] = {}

    def numbers(self, column: str, quantity: Reading) -> np.ndarray:
        """A number for each row, with NaN for an empty cell."""
        if isinstance(quantity, int):
            return self._batch.vectors(column)[:, quantity].astype(np.float64)
        if isinstance(quantity, Gap):
            return self.numbers(quantity.to, "number") - self.numbers(column, "number")
        if (column, quantity) not in self._numbers:
            values = self._batch.numbers([column])[:, 0].astype(np.float64)
            self._numbers[column, quantity] = read_quantity(values, quantity)
        return self._numbers[column, quantity]

    def cells(self, axis: Axis | Signature) -> np.ndarray:
        """Each row's cell on an axis."""
        if isinstance(axis, Signature):
            return signatures(self._batch, axis.column)[axis.slot]
        if isinstance(axis, Bins):
            return cells_of_numbers(axis, self.numbers(axis.column, axis.quantity))
        key = axis.column, id(axis.values)
        if key not in self._matches:
            codes, levels = self._batch.categories(axis.column)
            matches = Matcher(axis.values, self._batch.column(axis.column).fold).find(levels)
            self._matches[key] = axis.values, codes, np.append(matches, _EMPTY)
        _, codes, matches = self._matches[key]
        # A value that is not listed has the match -1, and an empty cell has the code -1.
        cell_of_match = np.append(axis.cells, [axis.size - 1, axis.other]).astype(np.int64)
        return cell_of_match[matches][codes]

    def evidence(self, form: LookupTable | SparseTable | Curve | Density) -> np.ndarray:
        """Rows by classes."""
        if isinstance(form, LookupTable):
            return form.evidence[tuple(map(self.cells, form.axes))]
        if isinstance(form, SparseTable):
            keys = np.dot(form.factors, list(map(self.cells, form.axes)))
            places = np.minimum(np.searchsorted(form.keys, keys), len(form.keys) - 1)
            return form.evidence[places] * (form.keys[places] == keys)[:, None]
        if isinstance(form, Curve):
            return curve_evidence(form, self.numbers(form.column, form.quantity))
        z = [
            standardise(number, self.numbers(number.column, number.quantity))
            for number in form.numbers
        ]
        return density_evidence(form, np.stack(z, axis=1))


def cells_of_numbers(bins: Bins, numbers: np.ndarray) -> np.ndarray:
    """The count of edges below each number, or the last cell for NaN."""
    return np.where(np.isnan(numbers), bins.size - 1, np.searchsorted(bins.edges, numbers))


def curve_evidence(curve: Curve, numbers: np.ndarray) -> np.ndarray:
    """Numbers by classes."""
    x = numbers[:, None]
    if curve.shape == "gaussian":
        evidence = curve.level - (curve.scale * (np.clip(x, *curve.limits) - curve.centre)) ** 2
    else:
        # The scale may be minus infinity, which a count of zero must not multiply.
        evidence = curve.level + np.where(x > 0, curve.scale, 0) * x
    if curve.shape == "poisson":
        from scipy.special import gammaln

        evidence -= gammaln(x + 1)
    return np.where(np.isnan(x), 0, evidence)


def standardise(number: Standardised, values: np.ndarray) -> np.ndarray:
    held = np.clip(values, number.low, number.high)
    if number.shift > 0:
        held = np.log(held - number.low + number.shift)
    return (held - number.centre) / number.spread


def density_evidence(density: Density, z: np.ndarray) -> np.ndarray:
    """Rows by classes, from rows by standardised numbers. The names are those of `Density`."""
    if density.projection is not None:
        is_blank = np.isnan(z).all(1, keepdims=True)
        z = np.where(is_blank, np.nan, np.nan_to_num(z) @ density.projection.T)
    known = ~np.isnan(z)
    step = density.refinement / np.maximum((~known).sum(1, keepdims=True), 1)
    corrected = step * (~known & known.any(1, keepdims=True))
    peaks = (
        known @ np.log(density.whiten.diagonal(0, 1, 2)).T + corrected @ density.peak_corrections.T
    )
    evidence = np.empty((len(z), len(density.means)))
    for k, (mean, whiten) in enumerate(zip(density.means, density.whiten, strict=True)):
        u = z - mean
        g = np.where(known, u, np.nan_to_num(density.pulls * u[:, density.partners]))
        v = np.where(known, u, g + step * (g @ density.regression[k].T - g))
        distance = ((v @ whiten.T) ** 2 * np.where(known, 1, step)).sum(1)
        fall = (density.freedom + known.sum(1)) / 2 * np.log1p(distance / density.freedom)
        evidence[:, k] = peaks[:, k] - fall
    return density.weight * evidence
