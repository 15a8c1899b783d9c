"""Straight lines through many numbers: linear discriminant analysis with a ridge.

With normal densities that share a covariance C, the score of class k is linear in the numbers z:

    sum over numbers j of slope[j, k] (z[j] - mean[k, j] / 2),   where slope = C^-1 mean'

Each number is read from its bin, so its part joins its histogram. This serves where a density
cannot: in a model of single columns, and for more numbers than a density has room for.
"""

from functools import reduce
from typing import Any

import numpy as np

from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.density_evidence import standardised_bins
from tallybayes.learning.tuned.folds import pieces_of
from tallybayes.learning.tuned.weights import WeightFit, as_scores
from tallybayes.terms.tuned.bins import bins_per_feature

# Rows are read this many cells at a time, which bounds the memory.
_TILE_CELLS = 1 << 21


def _linalg() -> Any:
    """SciPy's, which is slow to import. Beside NumPy's, their threads would fight for the cores."""
    from scipy import linalg

    return linalg


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right in float32. BLAS reads by column, so transposes spare it a copy."""
    return _linalg().blas.sgemm(1, right.T, left.T).T


def _parts(coded: CodedRows) -> list[slice]:
    """The folds two by two, since each part that is held out costs a factorisation."""
    folds = coded.rows.folds
    step = 2 if len(folds) > 2 else 1
    return [slice(folds[i].start, folds[i : i + step][-1].stop) for i in range(0, len(folds), step)]


class FoldLines:
    """The slopes of all the rows, and each row's evidence from the slopes of other folds."""

    def __init__(self, coded: CodedRows, features: np.ndarray) -> None:
        self.features = features
        # Numbers by bins. An empty cell or a special code stands at the mean.
        self._z = standardised_bins(coded, features)
        self._by_part = [self._sums(coded, part) for part in _parts(coded)]
        self._total = [reduce(np.add, own) for own in zip(*self._by_part, strict=True)]
        self._ridge = self._best_ridge(coded)

    def _read(self, coded: CodedRows, tile: slice) -> np.ndarray:
        """Numbers by rows."""
        starts = np.arange(len(self.features), dtype=np.int32)[:, None] * self._z.shape[1]
        return self._z.take(coded.bins[self.features, tile] + starts)

    def _sums(self, coded: CodedRows, fold: slice) -> list[np.ndarray]:
        """The numbers' summed products (one triangle), and each class's sums and observations."""
        rows, size = coded.rows, len(self.features)
        products = np.zeros((size, size), np.float32)
        class_sums, class_sizes = np.zeros((rows.classes, size)), np.zeros(rows.classes)
        for tile in pieces_of(fold, _TILE_CELLS // len(self.features) + 1):
            roots = np.sqrt(rows.observations[tile])
            z = self._read(coded, tile) * roots
            of_class = (rows.labels[tile] == np.arange(rows.classes)[:, None]) * roots
            products += _linalg().blas.ssyrk(1, z.T, trans=True).T
            class_sums += _product(of_class, z.T)
            class_sizes += np.bincount(rows.labels[tile], rows.observations[tile], rows.classes)
        return [products, class_sums, class_sizes]

    def _lines(self, sums: list[np.ndarray], ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and the classes' means, as numbers by classes."""
        products, class_sums, sizes = sums
        means = (class_sums / (sizes[:, None] + constants.CENTRE_ROWS)).T
        scatter = products - _product(means, class_sums)
        # The ridge is so many imagined rows for each number, in which the numbers are unrelated.
        added = ridge * len(means) + constants.LEAST_VARIANCE * sizes.sum()
        scatter[np.diag_indices(len(means))] += added
        factor = _linalg().cho_factor(scatter.T, overwrite_a=True, check_finite=False)
        scaled_means = np.float32(means * (sizes.sum() + added))
        return _linalg().cho_solve(factor, scaled_means, check_finite=False), means

    def _evidence(self, coded: CodedRows, part: int, ridges: tuple[float, ...]) -> np.ndarray:
        """Ridges by scores by the rows of one part."""
        others = [total - own for total, own in zip(self._total, self._by_part[part], strict=True)]
        z, evidence = self._read(coded, _parts(coded)[part]), []
        for slopes, means in (self._lines(others, ridge) for ridge in ridges):
            evidence.append(_product(slopes.T, z) - (slopes * means).sum(0)[:, None] / 2)
        return as_scores(np.array(evidence, np.float32), axis=1)

    def _best_ridge(self, coded: CodedRows) -> float:
        """For many numbers, the ridge with the least loss on the first part."""
        if len(self.features) <= constants.DENSITY_NUMBERS:
            return constants.FEW_NUMBERS_RIDGE
        rows, views = coded.rows, self._evidence(coded, 0, constants.SLOPE_RIDGES)
        held, losses = slice(views.shape[2]), []
        for view in views:
            fit = WeightFit(rows.labels[held], rows.observations[held], rows.classes)
            fit.add_stage(view[None], constants.LIGHT_RIDGE, chance=0)
            losses.append(fit.loss)
        return constants.SLOPE_RIDGES[np.argmin(losses)]

    def views(self, coded: CodedRows) -> np.ndarray:
        """One view, by scores by rows."""
        parts = range(len(self._by_part))
        return np.concatenate([self._evidence(coded, part, (self._ridge,)) for part in parts], 2)

    def by_bin(self, coded: CodedRows) -> np.ndarray:
        """All features by bins by classes. The last bin is for empty cells, which say nothing."""
        slopes, means = self._lines(self._total, self._ridge)
        depth = bins_per_feature(coded.features)
        evidence = np.zeros((len(coded.features), depth, coded.rows.classes))
        z = self._z[:, : depth - 1, None]
        evidence[self.features, :-1] = slopes[:, None] * (z - means[:, None] / 2)
        return evidence
