"""Which columns to read as the gap between them: two dates, or two readings of one meter.

The time since an account was opened means the same next year, when both dates lie beyond all that
training saw. Trees could only copy such a gap as a staircase, and only within that range.
"""

from collections.abc import Collection, Iterator

import numpy as np

from tallybayes.learning.tuned import constants
from tallybayes.terms.tuned.bins import Feature


def gap_ends(
    features: list[Feature], numbers: np.ndarray, monotone: Collection[str]
) -> list[tuple[int, int]]:
    """Each gap's lower and higher feature. `numbers` is features by a sample of the rows."""

    def places_of(quantity: str) -> list[int]:
        """By name, so that the order of the columns changes nothing."""
        named = [(one.column, i) for i, one in enumerate(features) if one.quantity == quantity]
        return [index for name, index in sorted(named) if name not in monotone]

    dates, plain = places_of("date"), places_of("number")
    ends = list(_neighbours(dates, numbers))
    if len(plain) <= constants.DENSITY_NUMBERS:
        pairs = np.array(list(_neighbours(plain, numbers)), int).reshape(-1, 2)
        lower, higher = numbers[pairs.T]
        with np.errstate(all="ignore"):
            shares = _spreads(higher - lower) / _spreads(lower + 0 * higher)
        closest = np.argsort(shares, kind="stable")[: constants.MOST_NUMBER_GAPS]
        ends += map(tuple, pairs[closest[shares[closest] < constants.NARROW_GAP]].tolist())
    return ends


def _spreads(numbers: np.ndarray) -> np.ndarray:
    """The standard deviation of each line's filled cells. NumPy's would warn if there are none."""
    filled = np.count_nonzero(~np.isnan(numbers), axis=1, keepdims=True)
    deviations = numbers - np.nansum(numbers, 1, keepdims=True) / filled
    return np.sqrt(np.nansum(deviations**2 / filled, 1))


def _neighbours(places: list[int], numbers: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each feature with the next few, in the order of their medians."""
    ordered = np.sort(numbers[places], axis=1)
    middles = (np.count_nonzero(~np.isnan(ordered), axis=1) - 1) // 2
    medians = ordered[np.arange(len(places)), middles]
    rising = [places[index] for index in np.argsort(medians, kind="stable")]
    for rank, lower in enumerate(rising, 1):
        yield from ((lower, higher) for higher in rising[rank : rank + constants.GAP_NEIGHBOURS])
