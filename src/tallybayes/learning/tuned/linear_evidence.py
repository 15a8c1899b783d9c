"""Straight lines through many numbers: linear discriminant analysis with a ridge.

With normal densities that share a covariance C, the score of class k is linear in the numbers z:

    sum over numbers j of slope[j, k] (z[j] - mean[k, j] / 2),   where slope = C^-1 mean'

Each number is read from its bin, so its part is a look-up table. This serves where a density
cannot: in a model of single columns, and for more numbers than a density has room for.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.density_evidence import standardised_bins
from tallybayes.learning.tuned.folds import pieces_of
from tallybayes.learning.tuned.weights import WeightFit, as_scores

_TILE_CELLS = 1 << 21


class FoldSlopes:
    """The slopes of all the rows, and each row's evidence from the slopes of the other folds."""

    def __init__(self, coded: CodedRows, features: np.ndarray) -> None:
        rows, self.features = coded.rows, features
        # Numbers by bins. An empty cell or a special code stands at the mean.
        self._z = standardised_bins(coded, features)
        size = len(features)
        self._total = (
            np.zeros((size, size), np.float32),
            np.zeros((rows.classes, size)),
            np.zeros(rows.classes),
        )
        for fold in rows.folds:
            for total, own in zip(self._total, self._sums(coded, fold), strict=True):
                total += own
        self._counted = coded
        self._ridge = self._best_ridge(coded)

    def _read(self, coded: CodedRows, tile: slice) -> np.ndarray:
        """Numbers by rows."""
        starts = np.arange(len(self.features), dtype=np.int32)[:, None] * self._z.shape[1]
        return self._z.take(coded.bins[self.features, tile] + starts)

    def _sums(self, coded: CodedRows, fold: slice) -> list[np.ndarray]:
        """The summed products of the numbers, and each class's sums and observations."""
        rows, sums = coded.rows, [np.zeros_like(total) for total in self._total]
        for tile in pieces_of(fold, _TILE_CELLS // len(self.features) + 1):
            roots = np.sqrt(rows.observations[tile])
            z = self._read(coded, tile) * roots
            of_class = (rows.labels[tile] == np.arange(rows.classes)[:, None]) * roots
            sums[0] += z @ z.T
            sums[1] += of_class @ z.T
            sums[2] += of_class @ roots
        return sums

    def _lines(self, sums: list[np.ndarray], ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and the classes' means, as numbers by classes."""
        products, class_sums, sizes = sums
        means = (class_sums / (sizes[:, None] + constants.CENTRE_ROWS)).T
        scatter = products - (means @ class_sums).astype(np.float32)
        # The ridge is so many imagined rows for each number, in which the numbers are unrelated.
        added = ridge * len(means) + constants.LEAST_VARIANCE * sizes.sum()
        scatter[np.diag_indices(len(means))] += added
        factor = cho_factor(scatter, overwrite_a=True, check_finite=False)
        return cho_solve(factor, means * (sizes.sum() + added), check_finite=False), means

    def _evidence(self, coded: CodedRows, fold: int, ridges: tuple[float, ...]) -> np.ndarray:
        """Ridges by scores by the fold's rows."""
        held = self._sums(self._counted, self._counted.rows.folds[fold])
        others = [total - own for total, own in zip(self._total, held, strict=True)]
        z, evidence = self._read(coded, coded.rows.folds[fold]), []
        for slopes, means in (self._lines(others, ridge) for ridge in ridges):
            evidence.append(slopes.T.astype(np.float32) @ z - (slopes * means).sum(0)[:, None] / 2)
        return as_scores(np.array(evidence, np.float32), axis=1)

    def _best_ridge(self, coded: CodedRows) -> float:
        """By the loss on the first folds."""
        rows, folds = coded.rows, range(min(2, len(coded.rows.folds)))
        if len(self.features) <= constants.DENSITY_NUMBERS:
            return constants.COVARIANCE_ROWS
        views = np.concatenate(
            [self._evidence(coded, fold, constants.SLOPE_RIDGES) for fold in folds], 2
        )
        held, losses = slice(views.shape[2]), []
        for view in views:
            fit = WeightFit(rows.labels[held], rows.observations[held], rows.classes)
            fit.add_stage(view[None], constants.LIGHT_RIDGE, chance=0)
            losses.append(fit.loss)
        return constants.SLOPE_RIDGES[np.argmin(losses)]

    def views(self, coded: CodedRows) -> np.ndarray:
        """One view, by scores by rows."""
        folds = range(len(coded.rows.folds))
        return np.concatenate([self._evidence(coded, fold, (self._ridge,)) for fold in folds], 2)

    def tables(self, weight: float) -> dict[int, np.ndarray]:
        """For each feature, cells by classes of evidence. An empty cell gives none."""
        slopes, means = self._lines(list(self._total), self._ridge)
        tables = {}
        for index, z, slope, mean in zip(
            self.features.tolist(), self._z, slopes, means, strict=True
        ):
            bins = len(self._counted.features[index].edges) + 1
            tables[index] = np.zeros((bins + 1, len(slope)))
            tables[index][:bins] = weight * slope * (z[:bins, None] - mean / 2)
        return tables
