"""Numbers read from columns, and cut into bins."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from tallybayes.data.batch import Batch, refuse_bad_numbers
from tallybayes.data.values import Quantity, read_quantity
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import Index, require
from tallybayes.terms.forms import Bins, Gap, Reading, Standardised

# Rows are read about this many cells at a time, which stay in the processor's cache.
# Neither is a power of two, at which all of a tile's lines would share one place in the cache.
_TILE_CELLS, _FEWEST_TILE_ROWS = 65_000, 500
# The ruler of `BinFinder` has this many marks for each bin.
_MARKS_PER_BIN = 4


class Feature(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A number read from a column, with its bins. A value's bin is the count of edges below it."""

    column: str
    quantity: Reading
    edges: list[float]
    # The range seen in training, short of wild outliers.
    low: float
    high: float
    # True if training saw only whole numbers.
    whole: bool = False
    # Special codes, such as -8888. Each has a bin of its own, which is not smoothed with others.
    special: list[float] = []
    # Bins that training has no rows of, such as later dates. Like unseen categories, they give no
    # evidence, where any other number is read as the nearest one that was seen.
    unseen: list[Index] = []

    @property
    def special_bins(self) -> np.ndarray:
        return np.searchsorted(self.edges, self.special)

    @property
    def ordinary_bins(self) -> np.ndarray:
        return np.delete(np.arange(len(self.edges) + 1), self.special_bins)

    def axis(self, edges: list[float] | None = None) -> Bins:
        """As the axis of a form, cut at these edges or else at its own."""
        special = self.special if edges in (None, self.edges) else []
        edges = self.edges if edges is None else edges
        return Bins(self.column, self.quantity, edges, self.whole, self.low, self.high, special)

    def check(self) -> None:
        require(self.edges == sorted(self.edges), "bad bin edges")
        require(max(self.unseen, default=0) <= len(self.edges), "a bin is unknown")
        require(self.low <= self.high, "a range ends before it starts")


class NumberReader:
    """Reads some quantities from batches, as features by rows."""

    def __init__(self, features: Sequence[Feature | Standardised], other_columns: int = 0) -> None:
        """A tile has fewer rows if the caller reads `other_columns` beside it."""
        # The places of the features that are whole cells, and of those within each vector column.
        self._plain: list[int] = []
        self._vectors: dict[str, list[tuple[int, int]]] = {}
        self._derived: list[tuple[int, Quantity]] = []
        # The far end of a gap is read as one more feature, after all the others.
        self._gaps: list[int] = []
        self._columns, self._size = [feature.column for feature in features], len(features)
        for index, feature in enumerate(features):
            if isinstance(quantity := feature.quantity, int):
                self._vectors.setdefault(feature.column, []).append((index, quantity))
                continue
            self._plain.append(index)
            if isinstance(quantity, Gap):
                self._gaps.append(index)
                self._columns.append(quantity.to)
            elif quantity not in ("number", "date"):
                self._derived.append((index, quantity))
        self._plain += range(self._size, len(self._columns))
        self._plain_columns = [self._columns[index] for index in self._plain]
        self.tile_rows = max(
            _TILE_CELLS // max(len(features) + other_columns, 1), _FEWEST_TILE_ROWS
        )

    def read(self, block: np.ndarray) -> np.ndarray:
        """Features by rows, in a new array, from one of the `blocks` of rows by features."""
        numbers = np.array(block.T, np.float64, order="C")
        if np.count_nonzero(np.isinf(numbers)):
            refuse_bad_numbers(block, self._columns)
        for index, quantity in self._derived:
            numbers[index] = read_quantity(numbers[index], quantity)
        for far_end, index in enumerate(self._gaps, self._size):
            numbers[index] = numbers[far_end] - numbers[index]
        return numbers[: self._size]

    def blocks(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        """What `tiles` gives, before `read`, so that threads can share the reading."""
        if self._plain and not self._vectors and 0 < batch.rows <= _FEWEST_TILE_ROWS:
            yield slice(0, batch.rows), batch.numbers(self._plain_columns)
            return
        vectors = [(batch.vectors(name), np.array(own).T) for name, own in self._vectors.items()]
        plain_blocks = (
            batch.number_blocks(self._plain_columns)
            if self._plain
            else [(slice(None), np.empty((batch.rows, 0)))]
        )
        for span, block in plain_blocks:
            for start in range(0, len(block), self.tile_rows):
                tile, first = block[start : start + self.tile_rows], (span.start or 0) + start
                rows = slice(first, first + len(tile))
                if vectors:
                    plain, tile = tile, np.empty((len(tile), len(self._columns)))
                    tile[:, self._plain] = plain
                    for numbers, (places, positions) in vectors:
                        tile[:, places] = numbers[rows, positions]
                yield rows, tile

    def tiles(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        """A few rows at a time, with their place in the batch, as features by rows."""
        return ((span, self.read(block)) for span, block in self.blocks(batch))


def bins_per_feature(features: list[Feature]) -> int:
    """The most bins that any feature has, and one more, the last, for empty cells."""
    return max((len(feature.edges) for feature in features), default=0) + 2


def special_cells(features: Sequence[Feature]) -> tuple[np.ndarray, np.ndarray]:
    """The feature and the bin of every special code, as an index into features by bins."""
    cells = [(i, own) for i, one in enumerate(features) if one.special for own in one.special_bins]
    rows, bins = np.array(cells, int).reshape(-1, 2).T
    return rows, bins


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
        bins, every = sizes.max(initial=0) + 1, np.arange(len(features))
        # The padding lets the search step past the last edge without a test.
        edges, marks = padded_edges(features, 3 * bins), _MARKS_PER_BIN * bins
        with np.errstate(all="ignore"):
            origins = np.where(sizes > 0, edges[:, 0], 0)
            scales = (marks - 1) / (edges[every, sizes - 1] - origins)
            scales = np.where(np.isfinite(scales), scales, 0)
            # The same arithmetic as in the kernel, so that rounding cannot misplace an edge.
            places = (edges[:, :bins] - origins[:, None]) * scales[:, None]
        mark_of_edge = np.fmin(np.fmax(places, 0), marks - 1).astype(np.int64)
        cells = (mark_of_edge + marks * every[:, None])[edges[:, :bins] < np.inf]
        by_mark = np.bincount(cells, minlength=len(every) * marks).reshape(-1, marks)
        # A binary search among the most edges that share a mark starts with this step.
        first_steps = [1 << crowd.bit_length() >> 1 for crowd in by_mark.max(1).tolist()]
        self._edges, self._rulers = edges, np.column_stack([origins, scales, first_steps])
        self._edges_below_mark = (by_mark.cumsum(1) - by_mark).astype(np.int32)

    def find(self, numbers: np.ndarray) -> np.ndarray:
        """Features by rows of bins, from features by rows of numbers."""
        bins, ruler = np.empty(numbers.shape, np.int32), (self._rulers, self._edges_below_mark)
        _find_bins(numbers, self._edges, *ruler, self._empty_bin, bins)
        return bins


@kernel
def _find_bins(
    numbers: np.ndarray,
    edges: np.ndarray,
    rulers: np.ndarray,
    edges_below_mark: np.ndarray,
    empty_bin: int,
    bins: np.ndarray,
) -> None:
    """The binary search takes one step for all rows at a time, so it never waits on a branch."""
    last_mark, rows = edges_below_mark.shape[1] - 1.0, numbers.shape[1]
    for j in range(len(numbers)):
        origin, scale, step = rulers[j, 0], rulers[j, 1], np.int32(rulers[j, 2])
        for row in range(rows):
            mark = (numbers[j, row] - origin) * scale
            mark = mark if mark > 0 else 0.0
            bins[j, row] = np.int32(mark if mark < last_mark else last_mark)
        for row in range(rows):
            bins[j, row] = edges_below_mark[j, np.uint32(bins[j, row])]
        while step:
            for row in range(rows):
                bins[j, row] += step * (
                    edges[j, np.uint64(bins[j, row] + step - 1)] < numbers[j, row]
                )
            step //= 2
        for row in range(rows):
            bins[j, row] = bins[j, row] if numbers[j, row] == numbers[j, row] else empty_bin
