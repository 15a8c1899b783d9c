"""Class counts for every bin of every number and every value of every category.

Each feature and each category column is an *axis*, with a run of lines in one table. A feature's
lines are its bins, and a category's are its values and then one for any other value. The last
line of an axis is for empty cells. Rows are coded as lines once, and all else looks them up.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.bad_numbers import refuse_bad_numbers
from tallybayes.data.batch import Batch
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level
from tallybayes.kernels.lookup import count_cells
from tallybayes.kernels.tallies import blank, regroup
from tallybayes.kernels.validation import require, require_array
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.tuned.bins import MIN_WIDTH, BinFinder, Feature, read_features, smoothed

# Rows are coded about this many cells at a time, which stay in the processor's cache.
_TILE_CELLS = 1 << 17
_MIN_TILE_ROWS = 500


class Tile(NamedTuple):
    """Some rows of a batch: features by rows of numbers, and axes by rows of lines."""

    rows: slice
    numbers: np.ndarray
    lines: np.ndarray


class Grid(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    features: list[Feature]
    categories: Categorical
    # The count that stands for one independent row: 5 if every row came five times.
    unit: float = 1.0
    # How far, in ranks, counts are smoothed across bins.
    width: float = 0.05
    # Features by lines by classes.
    counts: np.ndarray = blank()
    # Rows by class.
    rows: np.ndarray = blank()

    @cached_property
    def columns(self) -> list[str]:
        """The column that each axis reads."""
        return [feature.column for feature in self.features] + self.categories.columns

    @cached_property
    def depth(self) -> int:
        """The lines of each feature. One with fewer bins leaves some unused."""
        return max((len(feature.edges) for feature in self.features), default=0) + 2

    @cached_property
    def starts(self) -> np.ndarray:
        """The first line of each axis, and then the number of lines."""
        sizes = [len(levels) + 2 for levels in self.categories.levels]
        return np.cumsum([0] + [self.depth] * len(self.features) + sizes)

    def lines_of(self, axis: int) -> slice:
        return slice(*self.starts[axis : axis + 2])

    def tops(self, axis: int) -> np.ndarray:
        """The largest number that each line of a feature can hold."""
        return self._finder.edges[axis, : self.depth]

    def find_levels(self, axis: int, levels: list[Level]) -> np.ndarray:
        """Where some values stand among a category's, or -1. An update may have respelled them."""
        if axis not in self._matchers:
            known = self.categories.levels[axis - len(self.features)]
            self._matchers[axis] = Matcher(known, fold=True)
        return self._matchers[axis].find(levels)

    @cached_property
    def _matchers(self) -> dict[int, Matcher]:
        return {}

    @cached_property
    def ranges(self) -> np.ndarray:
        return np.array([(feature.low, feature.high) for feature in self.features])

    @cached_property
    def positions(self) -> np.ndarray:
        """The number that each line of the features stands for; NaN for empty cells."""
        lows, highs = self.ranges.T[:, :, None]
        tops = self._finder.edges[:, : self.depth].clip(lows, highs)
        middles = tops / 2 + np.hstack([lows, tops[:, :-1]]) / 2
        middles[:, -1] = np.nan
        return middles.ravel()

    @cached_property
    def _finder(self) -> BinFinder:
        return BinFinder(self.features)

    @cached_property
    def _category_lines(self) -> np.ndarray:
        """Our line for each line of `categories`."""
        ends = self.starts[len(self.features) + 1 :]
        is_value = np.arange(self.starts[-1]) >= self.starts[len(self.features)]
        is_value[ends - 1] = is_value[ends - 2] = False
        return np.concatenate([np.flatnonzero(is_value), ends - 2, [0]]).astype(np.int32)

    def tiles(self, batch: Batch, categories: bool = True) -> Iterator[Tile]:
        """The rows, coded a few at a time. Without `categories`, only the features' axes."""
        count = len(self.features)
        axes = len(self.columns) if categories else count
        if axes > count:
            codes, offsets, found = self.categories.locate(batch)
            found = self._category_lines[found]
            found[offsets - 1] = self.starts[count + 1 :] - 1
        step = max(_TILE_CELLS // max(axes, 1), _MIN_TILE_ROWS)
        names, readings = self.columns[:count], [feature.reading for feature in self.features]
        whole = [(slice(None), np.empty((batch.rows, 0)))]
        for span, block in batch.number_blocks(names) if names else whole:
            for start in range(0, len(block), step):
                numbers = read_features(block[start : start + step], readings)
                first = (span.start or 0) + start
                rows = slice(first, first + numbers.shape[1])
                lines = np.empty((axes, numbers.shape[1]), np.int32)
                if count and self._finder.find(numbers, lines):
                    refuse_bad_numbers(numbers.T, names)
                if axes > count:
                    found.take(codes[rows].T + offsets[:, None], out=lines[count:], mode="clip")
                yield Tile(rows, numbers, lines)

    def coded(self, batch: Batch) -> Tile:
        """All the rows as one tile."""
        numbers = np.empty((len(self.features), batch.rows))
        lines = np.empty((len(self.columns), batch.rows), np.int32)
        for tile in self.tiles(batch):
            numbers[:, tile.rows], lines[:, tile.rows] = tile.numbers, tile.lines
        return Tile(slice(None), numbers, lines)

    def count_bins(
        self, lines: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int
    ) -> np.ndarray:
        count = len(self.features)
        offsets = np.zeros(count, np.int64)
        cells = count_cells(lines[:count].T, offsets, count * self.depth, labels, weights, classes)
        return cells.reshape(count, self.depth, classes)

    def keeping(self, features: np.ndarray) -> Self:
        """With only these features, and all the categories."""
        fewer = replace(self, features=[self.features[at] for at in features])
        return replace(fewer, counts=self.counts[features][:, [*range(fewer.depth - 1), -1]])

    def merged(self, other: Self) -> Self:
        ours, theirs = self.categories, other.categories
        return replace(
            self,
            categories=ours.merged(theirs) if ours.columns else ours,
            counts=self.counts + other.counts,
            rows=self.rows + other.rows,
        )

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        categories = self.categories
        return replace(
            self,
            categories=categories.regrouped(into, classes) if categories.columns else categories,
            counts=regroup(self.counts, into, classes),
            rows=regroup(self.rows, into, classes),
        )

    def check(self, classes: int) -> None:
        for feature in self.features:
            feature.check()
        require_array(self.counts, (len(self.features), self.depth, classes))
        if self.categories.columns or self.categories.levels:
            self.categories.check(classes)
        require_array(self.rows, (classes,))
        require(0 < self.unit < np.inf and MIN_WIDTH <= self.width <= 1, "bad smoothing")

    @cached_property
    def prior(self) -> np.ndarray:
        return (self.rows + self.unit) / (self.rows + self.unit).sum()

    @cached_property
    def line_counts(self) -> np.ndarray:
        """Lines by classes. Values too rare to keep have no count, and so give no evidence."""
        counts = np.zeros((self.starts[-1], len(self.rows)))
        first = self.starts[len(self.features)]
        counts[:first] = self.counts.reshape(first, len(self.rows))
        if self.categories.columns:
            values = self.categories.counts
            counts[self._category_lines[: len(values)]] = values
            filled = np.add.reduceat(counts, self.starts[len(self.features) : -1])
            empty = self.rows - filled - self.categories.pooled
            empty[empty < 1e-9 * self.rows] = 0  # Rounding must not invent an empty cell.
            counts[self.starts[len(self.features) + 1 :] - 1] = empty
        return counts

    @cached_property
    def view_counts(self) -> np.ndarray:
        """The counts behind each view: every axis as counted, then every feature smoothed."""
        if not self.features:
            return self.line_counts
        smooth = self.counts.copy()
        smooth[:, :-1] = smoothed(smooth[:, :-1], self.width)
        return np.concatenate([self.line_counts, smooth.reshape(-1, len(self.rows))])

    @property
    def pseudo_rows(self) -> float:
        """Each line's class shares are shrunk toward the prior by this many rows."""
        return len(self.rows) * self.unit

    def evidence(self, weights: np.ndarray) -> np.ndarray:
        """Lines by classes: log(share in the line / share overall), summed over weighted views."""
        counts, extra = self.view_counts, self.pseudo_rows
        views = np.log((counts / self.prior + extra) / (counts.sum(1, keepdims=True) + extra))
        sizes = np.diff(self.starts)
        views *= np.repeat(weights, np.append(sizes, sizes[: len(self.features)]))[:, None]
        table, smooth = np.split(views, self.starts[-1:])
        table[: len(smooth)] += smooth
        return table
