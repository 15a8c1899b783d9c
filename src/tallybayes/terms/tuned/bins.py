"""Numbers read from columns, and cut into bins."""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import msgspec
import numpy as np

from tallybayes.data.bad_numbers import refuse_bad_numbers
from tallybayes.data.batch import Batch
from tallybayes.data.quantities import Quantity, read_quantity
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.validation import require
from tallybayes.terms.forms import Bins

MAX_BINS = 256
# Rows are read about this many cells at a time, which stay in the processor's cache.
_TILE_CELLS = 1 << 16
_FEWEST_TILE_ROWS = 512
_MARKS_PER_BIN = 4


class ReadsNumber(Protocol):
    column: str
    quantity: Quantity


class Feature(msgspec.Struct, forbid_unknown_fields=True):
    """A number read from a column, with its bins. A value's bin is the count of edges below it."""

    column: str
    quantity: Quantity
    edges: list[float]
    # The range seen in training, short of wild outliers.
    low: float
    high: float
    # True if training saw only whole numbers.
    whole: bool = False

    def axis(self, edges: list[float] | None = None) -> Bins:
        """As the axis of a form, cut at these edges or else at its own."""
        edges = self.edges if edges is None else edges
        return Bins(self.column, self.quantity, edges, self.whole, self.low, self.high)

    def check(self) -> None:
        require(len(self.edges) < MAX_BINS and self.edges == sorted(self.edges), "bad bin edges")
        require(all(map(math.isfinite, (self.low, self.high, *self.edges))), "an infinite edge")
        require(self.low <= self.high, "a range ends before it starts")


class NumberReader:
    """Reads some quantities from batches, as features by rows."""

    def __init__(self, features: Sequence[ReadsNumber], other_columns: int = 0) -> None:
        """A tile has fewer rows if the caller reads `other_columns` beside it."""
        self.columns = [feature.column for feature in features]
        self._derived = [
            (index, feature.quantity)
            for index, feature in enumerate(features)
            if feature.quantity not in ("number", "date")
        ]
        self.tile_rows = max(
            _TILE_CELLS // max(len(features) + other_columns, 1), _FEWEST_TILE_ROWS
        )

    def read(self, block: np.ndarray) -> np.ndarray:
        """From rows by `columns`, as a batch gives them."""
        numbers = np.array(block.T, np.float64, order="C")
        if np.isinf(numbers).any():
            refuse_bad_numbers(block, self.columns)
        for index, quantity in self._derived:
            numbers[index] = read_quantity(numbers[index], quantity)
        return numbers

    def blocks(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        """A few rows at a time, with their place in the batch, ready for `read`."""
        whole = [(slice(None), np.empty((batch.rows, 0)))]
        for span, block in batch.number_blocks(self.columns) if self.columns else whole:
            for start in range(0, len(block), self.tile_rows):
                tile, first = block[start : start + self.tile_rows], (span.start or 0) + start
                yield slice(first, first + len(tile)), tile

    def tiles(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        """The same, already read."""
        return ((span, self.read(block)) for span, block in self.blocks(batch))


def bins_per_feature(features: list[Feature]) -> int:
    """The most bins that any feature has, and one more, the last, for empty cells."""
    return max((len(feature.edges) for feature in features), default=0) + 2


def padded_edges(features: Sequence[Feature], width: int) -> np.ndarray:
    """Features by `width`: each feature's edges, and then infinity."""
    edges = np.full((len(features), width), np.inf)
    for own, feature in zip(edges, features, strict=True):
        own[: len(feature.edges)] = feature.edges
    return edges


class BinFinder:
    """Finds bins with few comparisons: an even ruler gives a first guess, and a search ends it."""

    def __init__(self, features: Sequence[Feature], empty_bin: int) -> None:
        self._empty_bin = empty_bin
        sizes = np.array([len(feature.edges) for feature in features], np.int64)
        bins = sizes.max(initial=0) + 1
        # The padding lets the search step past the last edge without a test.
        self._edges = padded_edges(features, 3 * bins)
        marks, every = _MARKS_PER_BIN * bins, np.arange(len(features))
        with np.errstate(all="ignore"):
            self._origins = np.where(sizes > 0, self._edges[:, 0], 0)
            scales = (marks - 1) / (self._edges[every, sizes - 1] - self._origins)
            self._scales = np.where(np.isfinite(scales), scales, 0)
            # The same arithmetic as in the kernel, so that rounding cannot misplace an edge.
            places = (self._edges[:, :bins] - self._origins[:, None]) * self._scales[:, None]
        mark_of_edge = (
            np.fmin(np.fmax(places, 0), marks - 1).astype(np.int64) + marks * every[:, None]
        )
        is_edge = self._edges[:, :bins] < np.inf
        edges_by_mark = np.bincount(mark_of_edge[is_edge], minlength=len(every) * marks).reshape(
            -1, marks
        )
        self._edges_below_mark = (edges_by_mark.cumsum(1) - edges_by_mark).astype(np.int32)
        # A binary search among the most edges that share a mark starts with this step.
        crowds = edges_by_mark.max(1).tolist()
        self._first_steps = np.array([1 << crowd.bit_length() >> 1 for crowd in crowds], np.int64)

    def find(self, numbers: np.ndarray) -> np.ndarray:
        """Features by rows of bins, from features by rows of numbers."""
        bins = np.empty(numbers.shape, np.int32)
        ruler = self._origins, self._scales, self._edges_below_mark
        _find_bins(numbers, self._edges, *ruler, self._first_steps, self._empty_bin, bins)
        return bins


@kernel
def _find_bins(
    numbers: np.ndarray,
    edges: np.ndarray,
    origins: np.ndarray,
    scales: np.ndarray,
    edges_below_mark: np.ndarray,
    first_steps: np.ndarray,
    empty_bin: int,
    out: np.ndarray,
) -> None:
    """The binary search takes one step for all rows at a time, so it never waits on a branch."""
    last_mark = edges_below_mark.shape[1] - 1.0
    for feature in range(len(numbers)):
        values, bins, own_edges = numbers[feature], out[feature], edges[feature]
        origin, scale, step = origins[feature], scales[feature], first_steps[feature]
        for row in range(len(values)):
            mark = (values[row] - origin) * scale
            mark = mark if mark > 0 else 0.0
            bins[row] = edges_below_mark[
                feature, np.uint32(mark if mark < last_mark else last_mark)
            ]
        while step:
            for row in range(len(values)):
                bins[row] += step * (own_edges[np.uint64(bins[row] + step - 1)] < values[row])
            step //= 2
        for row in range(len(values)):
            bins[row] = bins[row] if values[row] == values[row] else empty_bin
