"""Numbers read from columns, and cut into bins."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from tallybayes.data.batch import Batch, refuse_bad_numbers
from tallybayes.data.values import read_quantity
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import Index, require
from tallybayes.terms.forms import Bins, Reading, Standardised

# Rows are read about this many cells at a time, which stay in the processor's cache.
# Neither is a power of two, at which all of a tile's lines would share one place in the cache.
_TILE_CELLS, _FEWEST_TILE_ROWS = 65_000, 500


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
        self._derived = []
        for index, feature in enumerate(features):
            if isinstance(feature.quantity, int):
                self._vectors.setdefault(feature.column, []).append((index, feature.quantity))
                continue
            self._plain.append(index)
            if feature.quantity not in ("number", "date"):
                self._derived.append((index, feature.quantity))
        self._columns = [feature.column for feature in features]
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
        return numbers

    def blocks(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        """What `tiles` gives, before `read`, so that threads can share the reading."""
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
    """Finds the bins of numbers. An empty one gets the `empty_bin`."""

    def __init__(self, features: Sequence[Feature], empty_bin: int) -> None:
        self._empty_bin = empty_bin
        self._sizes = np.array([1 << len(one.edges).bit_length() for one in features], np.int64)
        # The padding lets the search step past the last edge without a test.
        self._edges = padded_edges(features, self._sizes.max(initial=0))

    def find(self, numbers: np.ndarray) -> np.ndarray:
        """Features by rows of bins, from features by rows of numbers."""
        bins = np.zeros(numbers.shape, np.int32)
        _find_bins(numbers, self._edges, self._sizes, self._empty_bin, bins)
        return bins


@kernel
def _find_bins(
    numbers: np.ndarray, edges: np.ndarray, sizes: np.ndarray, empty_bin: int, out: np.ndarray
) -> None:
    """A binary search that takes one step for all rows at a time, so it never waits on a branch."""
    for feature in range(len(numbers)):
        values, bins, own_edges = numbers[feature], out[feature], edges[feature]
        step = sizes[feature] // 2
        while step:
            for row in range(len(values)):
                bins[row] += step * (own_edges[np.uint64(bins[row] + step - 1)] < values[row])
            step //= 2
        for row in range(len(values)):
            bins[row] = bins[row] if values[row] == values[row] else empty_bin
