"""What a date says about the days that come after training.

A date can carry a *trend*, as a date of birth or a slow rise in fraud does. Then a later date is
read as the latest one that was seen. Or its effect is *passing*, like each week's weather. Then it
is evidence about the days that training saw, and a later day is like an unseen category. The
training period itself shows which: did its recent past foretell its near future?
"""

from collections.abc import Collection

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
    features: list[Feature], numbers: np.ndarray, rows: TrainingRows, monotone: Collection[str]
) -> dict[int, Feature]:
    """Mark the days, months and weekdays that training did not see, and drop useless features.

    Returns those that are kept, by their places in `features`.
    """
    kept, dates, short_trends = {}, set(), set()
    for index, (feature, values) in enumerate(zip(features, numbers, strict=True)):
        if feature.quantity == "date":
            dates.add(feature.column)
            # A stand-in such as 9999-12-31 lies outside the feature's range.
            is_real = (feature.low <= values) & (values <= feature.high)
            if feature.edges and feature.column not in monotone:
                days = values[is_real]
                if not _has_trend(days, rows.labels[is_real], rows.observations[is_real]):
                    feature = _as_passing(feature, days.min(), days.max())
                elif np.ptp(days) < 2 * _YEAR:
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


def _has_trend(days: np.ndarray, labels: np.ndarray, observations: np.ndarray) -> bool:
    """Whether the latest period foretold the next ones better than all the earlier ones did."""
    periods = int(
        np.clip(observations.sum() ** 0.5 / constants.ROOTS_PER_PERIOD, *constants.PERIODS)
    )
    period = np.searchsorted(np.quantile(days, np.arange(1, periods) / periods), days)
    has_years = np.ptp(days) >= 2 * _YEAR
    season = read_quantity(days, "month").astype(int) - 1 if has_years else 0 * period
    classes = labels.max() + 1
    cells = (period * 12 + season) * classes + labels
    counts = np.bincount(cells, observations, periods * 12 * classes).reshape(periods, 12, classes)
    counts = counts[counts.any((1, 2))]
    # Each period's class counts, and those that its seasons alone would give.
    observed, by_season = counts.sum(1), counts.sum(0) + 1
    expected = np.einsum("ps,sk->pk", counts.sum(2), by_season / by_season.sum(1, keepdims=True))

    if constants.NEARLY_A_YEAR <= np.ptp(days) < 2 * _YEAR:
        # One year's rise and fall is a season if it ends where it stood a year before.
        gaps = [saving_by_parting(observed[-1], own) for own in observed]
        a_year_before = round((len(gaps) - 1) * max(1 - _YEAR / np.ptp(days), 0))
        if gaps[a_year_before] < constants.SEASON_CLOSES * max(gaps[a_year_before:]):
            return False

    def loss(past: slice, future: slice) -> float:
        odds = expected[future] * (observed[past].sum(0) + 1) / (expected[past].sum(0) + 1)
        return -(observed[future] * np.log(odds / odds.sum(1, keepdims=True))).sum()

    saving, ahead = 0.0, max(round(len(observed) * constants.HORIZON), 1)
    for now in range(2, len(observed)):
        future = slice(now, now + ahead)
        saving += loss(slice(now), future) - loss(slice(now - 1, now), future)
    return saving >= 0
