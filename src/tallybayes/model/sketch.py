"""A quantile sketch: the shape of a column of numbers in about twenty bins, by class."""

from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.kernels.tallies import regroup
from tallybayes.kernels.validation import require, require_array

BINS = 20
# To merge two sketches, each bin is stood in for by this many points.
_POINTS_PER_BIN = 16
# With more classes than this, counts are rounded to whole rows, which a file holds in one byte.
_MANY_CLASSES = 100


class QuantileSketch(msgspec.Struct, eq=False, forbid_unknown_fields=True):
    """Bins with about equal shares of the rows. A frequent value has a bin to itself."""

    # For each bin: its lowest value, its mean and its highest value.
    lows: list[float]
    means: list[float]
    highs: list[float]
    # Bins by classes, with one more bin for empty cells. A count of 1 has the weight `unit`.
    counts: np.ndarray
    unit: float
    # True if all the values are whole numbers.
    whole: bool

    @classmethod
    def of(
        cls, values: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int, unit: float
    ) -> Self:
        is_filled = ~np.isnan(values)
        distinct, codes = np.unique(values[is_filled], return_inverse=True)
        masses = np.bincount(codes, weights[is_filled], len(distinct))
        bin_of_value = equal_share_groups(masses, BINS)
        bins = int(bin_of_value.max(initial=-1)) + 1
        cells = np.full(len(values), bins)
        cells[is_filled] = bin_of_value[codes]
        counts = np.bincount(cells * classes + labels, weights / unit, (bins + 1) * classes)
        lows = distinct[np.searchsorted(bin_of_value, np.arange(bins))]
        highs = distinct[np.searchsorted(bin_of_value, np.arange(bins), "right") - 1]
        shares_of_bin = masses / np.bincount(bin_of_value, masses)[bin_of_value]
        means = np.clip(np.bincount(bin_of_value, shares_of_bin * distinct), lows, highs)
        return cls(
            lows.tolist(),
            means.tolist(),
            highs.tolist(),
            counts.reshape(-1, classes).round(0 if classes > _MANY_CLASSES else 4),
            unit,
            bool((distinct % 1 == 0).all()),
        )

    @property
    def edges(self) -> list[float]:
        """Halfway between neighbouring bins, where rounding cannot move a frequent value across."""
        return [high / 2 + low / 2 for high, low in zip(self.highs, self.lows[1:], strict=False)]

    def merged(self, other: Self) -> Self:
        pairs = zip(self._points(), other._points(), strict=True)
        values, labels, weights = map(np.concatenate, pairs)
        return self.of(values, labels, weights, self.counts.shape[1], min(self.unit, other.unit))

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        return replace(self, counts=regroup(self.counts, into, classes))

    def check(self, classes: int) -> None:
        require(len(self.lows) == len(self.means) == len(self.highs), "a sketch is uneven")
        in_order = np.array([self.lows, self.means, self.highs]).T.ravel()
        require((in_order[1:] >= in_order[:-1]).all(), "a sketch is out of order")
        require_array(self.counts, (len(self.lows) + 1, classes))
        require(0 < self.unit < np.inf, "a sketch has no weight")

    def _points(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values, labels and weights that have about the same sketch."""
        lows, means, highs = np.array([self.lows, self.means, self.highs])[:, :, None]
        widths = highs - lows
        # For t even from 0 to 1, t^power has the mean 1 / (power + 1).
        mean_places = np.divide(means - lows, widths, out=np.ones_like(widths), where=widths > 0)
        powers = 1 / mean_places.clip(0.01, 0.99) - 1
        values = lows + widths * np.linspace(0, 1, _POINTS_PER_BIN) ** powers
        if self.whole:
            values = values.round()
        values = np.vstack([values, np.full(_POINTS_PER_BIN, np.nan)])
        cells, labels = np.nonzero(self.counts)
        weights = self.counts[cells, labels] * self.unit / _POINTS_PER_BIN
        return (
            values[cells].ravel(),
            labels.repeat(_POINTS_PER_BIN),
            weights.repeat(_POINTS_PER_BIN),
        )


def equal_share_groups(masses: np.ndarray, groups: int) -> np.ndarray:
    """Number neighbours from 0 into about this many groups of equal mass.

    One that fills a group by itself is kept apart from its neighbours.

    >>> equal_share_groups(np.array([1, 1, 8, 1, 1, 1, 1, 1, 1]), 4).tolist()
    [0, 0, 1, 2, 2, 3, 3, 3, 3]
    """
    if len(masses) <= groups:
        return np.arange(len(masses))
    shares = masses * groups / masses.sum()
    middles = np.minimum(np.floor(shares.cumsum() - shares / 2), groups - 1)
    is_heavy = shares >= 1
    starts = (np.diff(middles) > 0) | is_heavy[1:] | is_heavy[:-1]
    return np.append(0, starts.cumsum())
