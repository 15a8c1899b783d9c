"""What a date says about the days that come after training.

A date can carry a *trend*, as a date of birth or a slow rise in fraud does. Then a later date is
read as the latest one that was seen. Or its effect is *passing*, like each week's weather. Then it
is evidence about the days that training saw, and a later day is like an unseen category. The
training period itself shows which: did its recent past foretell its near future, either for the
classes' shares or for what another column says about them?
"""

from collections.abc import Collection
from itertools import chain, islice

import numpy as np
from msgspec.structs import replace

from tallybayes.data.values import read_quantity
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.terms.forms import Reading
from tallybayes.terms.tuned.bins import Feature
from tallybayes.terms.tuned.histograms import saving_by_parting

CALENDAR_LENGTHS: dict[Reading, int] = {"month": 12, "weekday": 7}
_YEAR = 365


def with_unseen_times(
    features: list[Feature],
    numbers: np.ndarray,
    slots: np.ndarray,
    rows: TrainingRows,
    monotone: Collection[str],
) -> dict[int, Feature]:
    """Mark the days, months and weekdays that training did not see, and drop useless features.

    Returns those that are kept, by their places in `features`.
    """
    # A stand-in such as 9999-12-31 lies outside the feature's range.
    real_days = {
        one.column: np.where((one.low <= values) & (values <= one.high), values, np.nan)
        for one, values in zip(features, numbers, strict=True)
        if one.quantity == "date" and one.edges and one.column not in monotone
    }
    strata = _strata(features, numbers, slots) if real_days else []
    passing = [days for days in real_days.values() if not _has_trend(days, rows, strata)]
    kept, dates, short_trends = {}, set(), set()
    for index, (feature, values) in enumerate(zip(features, numbers, strict=True)):
        if feature.quantity == "date":
            dates.add(feature.column)
            if (days := real_days.get(feature.column)) is not None:
                first, last = np.nanmin(days), np.nanmax(days)
                if any(days is other or _move_together(days, other) for other in passing):
                    feature = _as_passing(feature, first, last)
                elif last - first < 2 * _YEAR:
                    short_trends.add(feature.column)
        elif feature.quantity == "month" and feature.column in short_trends:
            continue  # It would repeat the trend, and start it again each January.
        elif feature.quantity == "hour" and feature.column in dates and not feature.edges:
            continue  # The dates have no time of day.
        elif length := CALENDAR_LENGTHS.get(feature.quantity):
            seen = np.bincount(values[~np.isnan(values)].astype(int) - 1, minlength=length)
            feature = replace(feature, unseen=np.flatnonzero(seen == 0).tolist())
        kept[index] = feature
    return kept


def _as_passing(feature: Feature, first: float, last: float) -> Feature:
    """With a bin for the days before the first, and one for those after the last."""
    inner = [edge for edge in feature.edges if first <= edge < last]
    # Half a day of room, so that no rounding of a date can move it out.
    edges = [float(first - 0.5), *inner, float(last + 0.5)]
    return replace(feature, edges=edges, unseen=[0, len(edges)])


def _move_together(days: np.ndarray, others: np.ndarray) -> bool:
    both = np.array([days, others])[:, ~np.isnan(days + others)]
    if both.shape[1] < constants.FEW_ROWS or not np.ptp(both, axis=1).all():
        return False
    return bool(np.corrcoef(both)[0, 1] > constants.DATES_TOGETHER)


def _strata(features: list[Feature], numbers: np.ndarray, slots: np.ndarray) -> list[np.ndarray]:
    """Each sorts the rows a few ways by one other column: by its category, or as low and high."""
    halved = (
        values > one.edges[len(one.edges) // 2]
        for one, values in zip(features, numbers, strict=True)
        if one.quantity == "number" and one.edges
    )
    few_valued = (own for own in slots if own.max() < constants.MANY_VALUES)
    return list(islice(chain(few_valued, halved), constants.TREND_INPUTS))


def _has_trend(days: np.ndarray, rows: TrainingRows, strata: list[np.ndarray]) -> bool:
    """Whether the latest period foretold the next ones better than all the earlier ones did."""
    dated = np.flatnonzero(~np.isnan(days))
    days, labels, observations = days[dated], rows.labels[dated], rows.observations[dated]
    periods = int(
        np.clip(observations.sum() ** 0.5 / constants.ROOTS_PER_PERIOD, *constants.PERIODS)
    )
    period = np.searchsorted(np.quantile(days, np.arange(1, periods) / periods), days)
    span, classes = np.ptp(days), labels.max() + 1

    def counts_by(stratum: np.ndarray) -> np.ndarray:
        """Periods by strata by classes."""
        size = int(stratum.max()) + 1
        cells = (period * size + stratum) * classes + labels
        counts = np.bincount(cells, observations, periods * size * classes)
        counts = counts.reshape(periods, size, classes)
        return counts[counts.any((1, 2))]

    # Each period's class counts are compared with those that its seasons alone would give.
    counts = counts_by(
        read_quantity(days, "month").astype(int) - 1 if span >= 2 * _YEAR else 0 * period
    )
    observed = counts.sum(1, keepdims=True)
    expected = (counts.sum(2, keepdims=True) * _shares(counts.sum(0))).sum(1, keepdims=True)
    if not _closes_a_year(observed[:, 0], span) and _saving_by_recency(observed, expected) >= 0:
        return True

    # A stratum's counts are compared with those that a steady effect would give in that period.
    for counts in (counts_by(stratum[dated]) for stratum in strata):
        odds = _shares(observed) * _shares(counts.sum(0)) / _shares(counts.sum((0, 1)))
        expected = counts.sum(2, keepdims=True) * odds / odds.sum(2, keepdims=True)
        if _saving_by_recency(counts, expected) > constants.CLEAR_NATS:
            return True
    return False


def _shares(counts: np.ndarray) -> np.ndarray:
    """Of the classes, on the last axis, by Laplace's rule."""
    return (counts + 1) / (counts + 1).sum(-1, keepdims=True)


def _closes_a_year(counts: np.ndarray, span: float) -> bool:
    """One year's rise and fall is a season if it ends where it stood a year before."""
    if not constants.NEARLY_A_YEAR <= span < 2 * _YEAR:
        return False
    a_year_before = round((len(counts) - 1) * max(1 - _YEAR / span, 0))
    gaps = [saving_by_parting(counts[-1], own) for own in counts[a_year_before:]]
    return gaps[0] < constants.SEASON_CLOSES * max(gaps)


def _saving_by_recency(observed: np.ndarray, expected: np.ndarray) -> float:
    """The nats saved by correcting `expected` from the latest period, and not from all before.

    Both are periods by strata by classes.
    """
    ahead = max(round(len(observed) * constants.HORIZON), 1)
    # Each pair is a period and one of the next few.
    past, future = np.nonzero(np.tri(len(observed), k=ahead) - np.tri(len(observed)))
    past, future = past[past > 0], future[past > 0]

    def loss(seen: np.ndarray, due: np.ndarray) -> float:
        odds = (expected[future] + 1e-9) * (seen[past] + 1) / (due[past] + 1)
        return -(observed[future] * np.log(odds / odds.sum(2, keepdims=True))).sum()

    return loss(observed.cumsum(0), expected.cumsum(0)) - loss(observed, expected)
