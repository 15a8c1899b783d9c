"""Labels that last: in a log, a row shares its label with the rows just before and after it.

Any column that drifts, such as the weather, then tells which moment a row is from, and so seems to
predict its label. Only a test on other periods shows what will hold for later rows.
"""

import numpy as np

# Time is cut into so many periods. Each should be long beside the time that a label lasts, and yet
# every fold needs a few.
_PERIODS = 32
# Labels last if neighbours differ less often than rows a period apart do: by this share of how
# often any two rows differ, and by so many standard errors.
_LEAST_CORRELATION, _LEAST_ERRORS = 0.3, 3
# In days: the cycles that a model reads from a date.
_CYCLES = (1, 7, 365.25)


def find_periods(days: np.ndarray, labels: np.ndarray, own_keys: np.ndarray) -> np.ndarray | None:
    """The dates that cut the rows into periods, or None unless their labels last.

    A trend, a date of birth or a daily cycle does not count, since it holds as well a period or a
    day later. Nor do rows of one date, which may be one subject: only one of them is compared.
    """
    is_dated = ~np.isnan(days)
    dates, of_row = np.unique(days[is_dated], return_inverse=True)
    # Rows with no date go to the last period, so they must be few.
    if len(dates) < 2 * _PERIODS or np.count_nonzero(~is_dated) > len(days) / _PERIODS:
        return None
    lowest = np.full(len(dates), np.iinfo(np.uint64).max)
    np.minimum.at(lowest, of_row, (own_keys >> 16 << 16 | labels.astype(np.uint64))[is_dated])
    in_order = lowest.astype(np.uint16)
    by_chance = 1 - np.square(np.bincount(in_order) / len(dates)).sum()
    margin = max(_LEAST_CORRELATION * by_chance, _LEAST_ERRORS * np.sqrt(by_chance / len(dates)))
    least_differing = np.mean(in_order[1:] != in_order[:-1]) + margin

    periods = dates[np.arange(1, _PERIODS) * len(dates) // _PERIODS]
    length = np.median(np.diff(periods))
    for shift in length, *(np.ceil(length / cycle) * cycle for cycle in _CYCLES):
        later = np.searchsorted(dates, dates + shift)
        later = later[later < len(dates)]
        is_measured = len(later) > len(dates) / 4
        if is_measured and np.mean(in_order[: len(later)] != in_order[later]) <= least_differing:
            return None
    return periods
