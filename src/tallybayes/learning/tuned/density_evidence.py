"""Each training row's evidence from Student-t densities that were fitted to the other folds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.kernels.tallies import summed_products
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.dates import CALENDAR_LENGTHS
from tallybayes.learning.tuned.folds import pieces_of
from tallybayes.learning.tuned.weights import as_scores, score_count
from tallybayes.terms.forms import Gap, Standardised
from tallybayes.terms.tuned.bins import padded_edges, special_cells
from tallybayes.terms.tuned.student_t import (
    Shrinkage,
    StudentT,
    log_densities,
    scale_fields,
    standardised,
    whitening,
)
from tallybayes.terms.tuned.trees import EMPTY

_TILE_ROWS = 8192


class _Numbers(NamedTuple):
    """What a density reads."""

    # Their places among the coded rows' features, and how each is standardised.
    features: np.ndarray
    scales: list[Standardised]
    # For a sample of the rows: the standardised numbers, or else their principal components.
    z: np.ndarray
    # See `Shrinkage` and `StudentT`.
    slack: list[float]
    projection: np.ndarray | None = None


class FoldDensities:
    """The densities' term, and for each fold the same term without that fold's rows."""

    def __init__(self, coded: CodedRows, features: list[int], blank: StudentT) -> None:
        """`features` are the places of the term's numbers among the coded rows' features."""
        rows, self.features, self._blank = coded.rows, features, blank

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
            yield tile, self._blank.project(self._blank.standardise(numbers))

    def views(self, coded: CodedRows) -> np.ndarray:
        """Two views, by scores by rows: with one covariance for all classes, and one for each."""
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


def joint_features(coded: CodedRows, significance: np.ndarray) -> np.ndarray:
    """The numbers that may be read together. If they are too many, the most significant."""
    features = np.array([index for index in coded.usable if _may_join(coded, index)], int)
    strongest_first = np.argsort(-significance[features], kind="stable")
    return np.sort(features[strongest_first[: constants.MAX_JOINT_NUMBERS]])


def _may_join(coded: CodedRows, index: int) -> bool:
    """Not a monotone number, a passing date, a date's part, a gap, or one near a float's limits."""
    if index >= len(coded.features) or coded.directions[index] or index in coded.passing:
        return False
    feature = coded.features[index]
    is_moderate = 1e-150 < feature.high / 2 - feature.low / 2 < 1e150
    is_derived = isinstance(feature.quantity, Gap) or feature.quantity in CALENDAR_LENGTHS
    return is_moderate and not is_derived


def fit_densities(coded: CodedRows, features: np.ndarray) -> FoldDensities | None:
    """None if none of these features suits a density."""
    rows, drawn = coded.rows, coded.rows.draw(constants.SCALE_ROWS)
    features = np.array([index for index in features if len(coded.features[index].edges) > 1], int)
    numbers = coded.numbers[:, drawn][features].astype(np.float64, copy=False)
    most = min(constants.DENSITY_NUMBERS, int((constants.DENSITY_BUDGET / rows.classes) ** 0.5))
    chosen = None
    if len(features) > constants.DENSITY_NUMBERS:
        chosen = _as_components(coded, features, numbers, min(most, constants.COMPONENTS))
    chosen = chosen or _strongest(coded, features, numbers, rows.labels[drawn], most)
    if chosen is None:
        return None
    return FoldDensities(coded, chosen.features.tolist(), _blank_term(chosen, rows.units))


def _as_components(
    coded: CodedRows, features: np.ndarray, numbers: np.ndarray, count: int
) -> _Numbers | None:
    """All the numbers that vary, read as so many principal components."""
    scales, z = _choose_scales(coded, features, numbers)
    kept = np.flatnonzero([scale.spread > 0 for scale in scales])
    if (projection := _principal_components(z[kept], count)) is None:
        return None
    return _Numbers(features[kept], [scales[i] for i in kept], projection @ z[kept], [], projection)


def _strongest(
    coded: CodedRows, features: np.ndarray, numbers: np.ndarray, labels: np.ndarray, most: int
) -> _Numbers | None:
    """Of the numbers that are spread out, those whose means differ most between the classes."""
    suits, classes = _is_spread_out(numbers), coded.rows.classes
    features, numbers = features[suits], numbers[suits]
    if not len(features):
        return None
    scales, z = _choose_scales(coded, features, numbers)
    if not (kept := np.flatnonzero([scale.spread > 0 for scale in scales])).size:
        return None
    strengths = _class_separation(z[kept], labels, classes)
    kept = np.sort(kept[np.argsort(-strengths, kind="stable")[:most]])
    z, is_complete = z[kept], ~np.isnan(numbers[kept]).any(0)
    slack = _slack(z[:, is_complete], labels[is_complete], classes)
    return _Numbers(features[kept], [scales[i] for i in kept], z, slack)


def _blank_term(numbers: _Numbers, units: np.ndarray) -> StudentT:
    """With no tallies yet. An empty number is filled in from the one most correlated with it."""
    correlations = _mean_products(numbers.z)[0]
    np.fill_diagonal(correlations, 0)
    partners = abs(correlations).argmax(1)
    return StudentT(
        columns=list(dict.fromkeys(scale.column for scale in numbers.scales)),
        numbers=numbers.scales,
        partners=partners.tolist(),
        pulls=correlations[np.arange(len(partners)), partners].tolist(),
        freedom=constants.DEGREES_OF_FREEDOM,
        refinement=1.0,
        shrinkage=Shrinkage(
            centre_rows=constants.CENTRE_ROWS,
            pooled_rows=constants.COVARIANCE_ROWS,
            diagonal_rows=constants.COVARIANCE_ROWS,
            least_variance=constants.LEAST_VARIANCE,
            slack=numbers.slack,
        ),
        units=units,
        products=np.zeros(0),
        pooled_weight=1.0,
        own_weight=1.0,
        projection=numbers.projection,
    )


def _mean_products(z: np.ndarray) -> np.ndarray:
    """One matrix of numbers by numbers, on a first axis of its own."""
    return summed_products(z, np.array([0, z.shape[1]])) / z.shape[1]


def _principal_components(z: np.ndarray, count: int) -> np.ndarray | None:
    """Components by numbers, each with a variance of 1. None if the numbers are hardly related.

    A few rounds of subspace iteration find them (Halko, Martinsson and Tropp, 2011).
    """
    size, rows = z.shape
    if min(size, rows // constants.ROWS_PER_COMPONENT) <= count:
        return None
    basis = np.random.default_rng(0).normal(size=(size, min(2 * count, size)))
    for _ in range(3):
        basis, _ = np.linalg.qr(z @ (z.T @ basis))
    reduced = basis.T @ z
    variances, rotation = np.linalg.eigh(reduced @ reduced.T / rows)
    variances, rotation = variances[::-1][:count], rotation[:, ::-1][:, :count]
    # Unrelated numbers reach no further than this (Marchenko and Pastur).
    beyond_chance = variances[variances > (1 + np.sqrt(size / rows)) ** 2].sum()
    if beyond_chance < constants.LEAST_EXPLAINED * size:
        return None
    return (basis @ rotation / np.sqrt(np.maximum(variances, constants.SLACK))).T.copy()


def _slack(z: np.ndarray, labels: np.ndarray, classes: int) -> list[float]:
    """The variance to add to each number that the earlier ones nearly decide, like a total.

    A number gets none if its residual, given the earlier ones, says something about the class.
    """
    if z.shape[1] < 2 * len(z) + constants.FEW_ROWS:
        return []
    z = z - z.mean(1, keepdims=True)
    whiten = whitening(_mean_products(z) + constants.LEAST_VARIANCE**2 * np.eye(len(z)))[0]
    residual_variances = whiten.diagonal() ** -2.0
    if not (decided := np.flatnonzero(residual_variances < constants.SLACK / 2)).size:
        return []
    residuals = np.einsum("ij,jn->in", whiten[decided], z)
    residuals = residuals.clip(-constants.LARGEST_RESIDUAL, constants.LARGEST_RESIDUAL)
    is_evidence = np.zeros(len(decided), bool)
    for own in residuals, abs(residuals):
        is_evidence |= _class_separation(_standardised(own)[0], labels, classes) > 0
    is_rounding = residual_variances[decided] < constants.ROUNDING_VARIANCE
    slack = np.zeros(len(z))
    slack[decided[is_rounding | ~is_evidence]] = constants.SLACK
    return slack.tolist()


def standardised_bins(coded: CodedRows, features: np.ndarray) -> np.ndarray:
    """Features by bins: z in the middle of each bin, and 0 for a special code or an empty cell."""
    drawn = coded.rows.draw(constants.SCALE_ROWS)
    chosen = [coded.features[index] for index in features]
    z = np.zeros((len(features), EMPTY + 1), np.float32)
    # A flag is centred but not standardised, which would make a rare one huge.
    is_flag = np.array([len(feature.edges) == 1 for feature in chosen])
    shares = (coded.bins[:, drawn][features[is_flag]] == 1).mean(1, keepdims=True)
    z[is_flag, :2] = 2 * ([0, 1] - shares)
    if not is_flag.all():
        others = features[~is_flag]
        scales, _ = _choose_scales(coded, others, coded.numbers[:, drawn][others].astype(float))
        lows, highs, centres, spreads, shifts = scale_fields(scales)
        tops = padded_edges([coded.features[index] for index in others], EMPTY).clip(lows, highs)
        middles = tops / 2 + np.hstack([lows, tops[:, :-1]]) / 2
        fields = np.array([lows, highs, centres, np.where(spreads > 0, spreads, np.inf), shifts])
        z[~is_flag, :EMPTY] = standardised(middles, fields)
    z[special_cells(chosen)] = 0
    return z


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
    shifts = constants.LOG_SHIFT * centres + 1e-9 * (highs / 2 - lows / 2)
    log_z, log_centres, log_spreads = _standardised(np.log(above_low + shifts[:, None]))
    skew, log_skew = (np.einsum("jn,jn,jn->j", own, own, own) / own.shape[1] for own in (z, log_z))
    is_logged = (skew > constants.LEAST_SKEW) & (abs(log_skew) < skew * constants.SKEW_LEFT_BY_LOG)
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
    filled, values = np.maximum(is_known.sum(1), 1), np.where(is_known, numbers, 0)
    centres = values.sum(1) / filled
    gaps = (values - centres[:, None]) * is_known
    spreads = np.sqrt(np.einsum("jn,jn->j", gaps, gaps) / filled)
    spreads[spreads < 1e-9 * abs(centres)] = 0
    return gaps / np.where(spreads > 0, spreads, 1)[:, None], centres, spreads


def _class_separation(z: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Each number's sum of squares between the classes, or 0 if chance could give as much."""
    cells = (np.arange(len(z))[:, None] * classes + labels).ravel()
    sums = np.bincount(cells, z.ravel(), len(z) * classes).reshape(len(z), classes)
    between_classes = (sums**2 / np.maximum(np.bincount(labels, minlength=classes), 1)).sum(1)
    # By chance that is chi-square. This bounds the largest of so many (Laurent and Massart).
    surprise = np.log(len(z) + 1)
    chance = classes - 1 + 2 * np.sqrt((classes - 1) * surprise) + 2 * surprise
    return between_classes * (between_classes > chance)
