"""Each training row's evidence from Student-t densities that were fitted to the other folds."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from tallybayes.kernels.products import summed_products
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CALENDAR_LENGTHS, CodedRows
from tallybayes.learning.tuned.folds import pieces_of
from tallybayes.learning.tuned.weights import as_scores, score_count
from tallybayes.terms.forms import Standardised
from tallybayes.terms.tuned.densities import Shrinkage, log_densities
from tallybayes.terms.tuned.student_t import MAX_NUMBERS, StudentT

_TILE_ROWS = 8192


class FoldDensities:
    """The densities' term, and for each fold the same term without that fold's rows."""

    def __init__(self, coded: CodedRows, features: list[int], blank: StudentT) -> None:
        """`features` are the places of the term's numbers among the coded rows' features."""
        rows, self.features, self._standardise = coded.rows, features, blank.standardise

        def products_of(fold: slice) -> np.ndarray:
            by_tile = [
                blank.sum_products(z, rows.labels[tile], rows.weights[tile])
                for tile, z in self._tiles(coded, fold)
            ]
            return np.sum(by_tile, 0)

        by_fold = list(rows.threads.map(products_of, rows.folds))
        self.term = replace(blank, products=np.sum(by_fold, 0))
        self.without_fold = [replace(blank, products=self.term.products - own) for own in by_fold]

    def _tiles(self, coded: CodedRows, fold: slice) -> Iterator[tuple[slice, np.ndarray]]:
        for tile in pieces_of(fold, _TILE_ROWS):
            numbers = coded.numbers[self.features, tile].astype(np.float64, copy=False)
            yield tile, self._standardise(numbers)

    def views(self, coded: CodedRows) -> np.ndarray:
        """The pooled and the own density, by scores by rows."""
        rows = coded.rows
        views = np.empty((2, score_count(rows.classes), len(rows.labels)), np.float32)

        def fill(fold: int) -> None:
            densities = self.without_fold[fold].densities
            for tile, z in self._tiles(coded, rows.folds[fold]):
                for density, view in zip(densities, views, strict=True):
                    evidence = log_densities(density, z)
                    view[:, tile] = as_scores(evidence - evidence.max(0))

        list(rows.threads.map(fill, range(len(rows.folds))))
        return views


def fit_densities(coded: CodedRows) -> FoldDensities | None:
    """None if no number suits a density."""
    rows = coded.rows
    some_rows = rows.some(constants.SCALE_ROWS)
    features = np.array([index for index in coded.usable if _may_join(coded, index)], int)
    numbers = coded.numbers[features, some_rows].astype(np.float64, copy=False)
    suits = _is_spread_out(numbers)
    features = features[suits]
    if not len(features):
        return None
    scales, z = _choose_scales(coded, features, numbers[suits])
    varying = np.flatnonzero([scale.spread > 0 for scale in scales])
    if not len(varying):
        return None
    kept = varying[_strongest_first(z[varying], rows.labels[some_rows], rows.classes)]

    correlations = summed_products(z[kept], np.array([0, z.shape[1]]))[0] / z.shape[1]
    np.fill_diagonal(correlations, 0)
    partners = abs(correlations).argmax(1)
    chosen = [scales[index] for index in kept]
    blank = StudentT(
        columns=list(dict.fromkeys(scale.column for scale in chosen)),
        numbers=chosen,
        partners=partners.tolist(),
        pulls=correlations[np.arange(len(kept)), partners].tolist(),
        freedom=constants.DEGREES_OF_FREEDOM,
        refinement=1.0,
        shrinkage=Shrinkage(
            constants.CENTRE_ROWS,
            constants.COVARIANCE_ROWS,
            constants.COVARIANCE_ROWS,
            constants.LEAST_VARIANCE,
        ),
        units=rows.units,
        products=np.zeros(0),
        pooled_weight=1.0,
        own_weight=1.0,
    )
    return FoldDensities(coded, features[kept].tolist(), blank)


def _may_join(coded: CodedRows, index: int) -> bool:
    """Not a monotone number, one with only two values, or one near the limits of a float."""
    if index >= len(coded.features) or coded.directions[index]:
        return False
    feature = coded.features[index]
    return (
        len(feature.edges) > 1
        and feature.quantity not in CALENDAR_LENGTHS
        and 1e-150 < feature.high / 2 - feature.low / 2 < 1e150
    )


def _is_spread_out(numbers: np.ndarray) -> np.ndarray:
    """Which features are mostly filled, and not mostly one value.

    The few rows that differ from such a value would look like extreme outliers to a density.
    """
    filled = (~np.isnan(numbers)).sum(1)
    medians = np.take_along_axis(np.sort(numbers, axis=1), filled[:, None] // 2, 1)
    return (2 * filled > numbers.shape[1]) & (2 * (numbers == medians).sum(1) <= filled + 1)


def _choose_scales(
    coded: CodedRows, features: np.ndarray, numbers: np.ndarray
) -> tuple[list[Standardised], np.ndarray]:
    """How to standardise each number, and the result. A logarithm is taken if it removes a skew."""
    chosen = [coded.features[index] for index in features]
    lows, highs = np.array([(feature.low, feature.high) for feature in chosen]).T
    above_low = np.clip(numbers, lows[:, None], highs[:, None]) - lows[:, None]
    z, centres, spreads = _standardised(above_low)
    shifts = 0.1 * centres + 1e-9 * (highs / 2 - lows / 2)
    log_z, log_centres, log_spreads = _standardised(np.log(above_low + shifts[:, None]))
    skew, log_skew = (np.einsum("jn,jn,jn->j", own, own, own) / own.shape[1] for own in (z, log_z))
    is_logged = (skew > 1) & (abs(log_skew) < skew * constants.SKEW_LEFT_BY_LOG)
    z[is_logged] = log_z[is_logged]
    fields = np.where(
        is_logged, [log_centres, log_spreads, shifts], [centres + lows, spreads, 0 * shifts]
    )
    scales = [
        Standardised(feature.column, feature.quantity, feature.low, feature.high, *own)
        for feature, own in zip(chosen, fields.T.tolist(), strict=True)
    ]
    return scales, z


def _standardised(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers as z, with zero for empty cells; and their means and standard deviations."""
    is_known = ~np.isnan(numbers)
    filled, values = is_known.sum(1), np.where(is_known, numbers, 0)
    centres = values.sum(1) / filled
    gaps = (values - centres[:, None]) * is_known
    spreads = np.sqrt(np.einsum("jn,jn->j", gaps, gaps) / filled)
    spreads[spreads < 1e-9 * abs(centres)] = 0
    return gaps / np.where(spreads > 0, spreads, 1)[:, None], centres, spreads


def _strongest_first(z: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """The numbers that a density has room for, those that best part the classes first.

    Picking the best of much noise would flatter it, so only those that beat chance go first.
    """
    room = min(MAX_NUMBERS, int((constants.DENSITY_BUDGET / classes) ** 0.5))
    cells = (np.arange(len(z))[:, None] * classes + labels).ravel()
    sums = np.bincount(cells, z.ravel(), len(z) * classes).reshape(len(z), classes)
    between_classes = (sums**2 / np.maximum(np.bincount(labels, minlength=classes), 1)).sum(1)
    # By chance that is chi-square. This bounds the largest of so many (Laurent and Massart).
    surprise = np.log(len(z) + 1)
    chance = classes - 1 + 2 * np.sqrt((classes - 1) * surprise) + 2 * surprise
    return np.argsort(-between_classes * (between_classes > chance), kind="stable")[:room]
