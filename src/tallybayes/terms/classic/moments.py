"""Counts, means and squared deviations by column and class. They add across batches."""

from typing import NamedTuple

import numpy as np

from tallybayes.data.bad_numbers import refuse_bad_numbers
from tallybayes.errors import TallyError
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import ratio

# A tile is as long as the cache allows, since long runs down a column are read fastest.
_TILE_CELLS, _FEWEST_TILE_ROWS = 50_000, 64


class Moments(NamedTuple):
    """Each is columns by classes."""

    counts: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    def merged(self, other: "Moments") -> "Moments":
        """Chan's formula: squares = squares_a + squares_b + gap^2 n_a n_b / (n_a + n_b)."""
        counts = self.counts + other.counts
        share = ratio(other.counts, counts, 0)
        gap = other.means - self.means
        between = gap * (gap * self.counts * share)
        return Moments(counts, self.means + gap * share, self.squares + other.squares + between)

    def regrouped(self, into: np.ndarray, classes: int) -> "Moments":
        moved = np.zeros((3, len(self.counts), classes))
        if len(set(into.tolist())) == len(into):
            moved[:, :, into] = self
        else:
            for old, new in enumerate(into):
                moved[:, :, new] = Moments(*moved[:, :, new]).merged(
                    Moments(*(tally[:, old] for tally in self))
                )
        return Moments(*moved)

    def overall(self) -> "Moments":
        """All classes as one. Equal means give a spread of exactly zero."""
        counts = self.counts.sum(1, keepdims=True)
        origin = np.take_along_axis(self.means, self.counts.argmax(1)[:, None], 1)
        gaps = np.where(self.counts > 0, self.means - origin, 0)
        shift = ratio((self.counts * gaps).sum(1, keepdims=True), counts, 0)
        squares = (self.squares + self.counts * (gaps - shift) ** 2).sum(1, keepdims=True)
        return Moments(counts, origin + shift, squares)


def moments_of(
    block: np.ndarray, names: list[str], labels: np.ndarray, weights: np.ndarray, classes: int
) -> Moments:
    """The moments of a block of rows by columns, in one pass.

    It sums distances from an origin, the class's first value, so that large numbers do not cancel:
    mean = origin + sum / n, and squares = sum of squares - sum^2 / n.
    """
    sums = np.zeros((classes, 4, block.shape[1]))
    sums[:, 0] = np.nan
    tile = np.empty((max(_TILE_CELLS // block.shape[1], _FEWEST_TILE_ROWS), block.shape[1]))
    _accumulate(block, labels, weights, tile, sums)
    origins, counts, distances, squares = sums.transpose(1, 2, 0)
    if np.isinf(origins).any() or not np.isfinite(squares).all():
        refuse_bad_numbers(block, names)
        raise TallyError(
            "numbers-too-large",
            "column {column:q} holds numbers too large to square.\n"
            "Scale the column down, or take its logarithm.",
            column=names[np.argwhere(~np.isfinite(squares))[0, 0]],
        )
    shift = ratio(distances, counts, 0)
    means = np.where(counts > 0, origins + shift, 0)
    return Moments(counts.copy(), means, np.maximum(squares - distances * shift, 0))


@kernel
def _accumulate(
    block: np.ndarray, labels: np.ndarray, weights: np.ndarray, tile: np.ndarray, sums: np.ndarray
) -> None:
    """For each class and column, `sums` holds the origin, n, and the two sums of distances.

    The loop runs along rows, as vectors, so a block stored by columns is transposed tile by tile.
    """
    by_columns = block.strides[1] != block.itemsize
    for start in range(0, block.shape[0], len(tile)):
        rows = block[start : start + len(tile)]
        if by_columns:
            # Four columns at a time, so that their reads from memory overlap.
            for a in range(0, rows.shape[1], 4):
                last = rows.shape[1] - 1
                b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
                for row in range(rows.shape[0]):
                    tile[row, a], tile[row, b] = rows[row, a], rows[row, b]
                    tile[row, c], tile[row, d] = rows[row, c], rows[row, d]
        for row in range(rows.shape[0]):
            own, weight = sums[labels[start + row]], weights[start + row]
            for column in range(rows.shape[1]):
                x = tile[row, column] if by_columns else np.float64(rows[row, column])
                origin = x if np.isnan(own[0, column]) else own[0, column]
                gap = 0.0 if np.isnan(x) else x - origin
                own[0, column] = origin
                own[1, column] += 0.0 if np.isnan(x) else weight
                own[2, column] += weight * gap
                own[3, column] += weight * gap * gap
