"""Evidence that is a simple function of a number, with one kernel for all three shapes."""

import sys
from typing import NamedTuple

import numpy as np

from tallybayes.data.floats import refuse_bad_numbers
from tallybayes.kernels.compiler import kernel

# With x the number, the evidence is:
PARABOLA = 0  # level - (scale (x - centre))^2, the log of a normal density
LINEAR = 1  # level + scale x, where x is a count
STEP = 2  # scale if x is above the centre, else level

_TILE_ROWS = 256
_LARGEST_FLOAT = sys.float_info.max


class Curves(NamedTuple):
    """A curve for each column and class. An empty cell gives no evidence."""

    shape: int
    level: np.ndarray
    scale: np.ndarray
    centre: np.ndarray

    def add(self, block: np.ndarray, names: list[str], scores: np.ndarray) -> None:
        """Add the evidence of a block of rows by columns to the scores."""
        self._run(block, names, scores, by_column=False)

    def split(self, block: np.ndarray, names: list[str]) -> np.ndarray:
        """The evidence as rows by columns by classes."""
        evidence = np.zeros((len(block), *self.level.shape))
        self._run(block, names, evidence.reshape(len(block), self.level.size), by_column=True)
        return evidence

    def _run(self, block: np.ndarray, names: list[str], out: np.ndarray, by_column: bool) -> None:
        scratch = np.empty((self.level.shape[1] + 1, min(len(block), _TILE_ROWS)))
        if _add(block, self.shape, self.level, self.scale, self.centre, by_column, scratch, out):
            refuse_bad_numbers(block, names, counts=self.shape == LINEAR)


@kernel
def _add(
    block: np.ndarray,
    shape: int,
    levels: np.ndarray,
    scales: np.ndarray,
    centres: np.ndarray,
    by_column: bool,
    scratch: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Returns True if a number is infinite, or a count is negative.

    It works on a tile of rows, class by class, so that the inner loops run as vectors. `scratch`
    holds the tile's sums for each class, and last the numbers of the column in hand.
    """
    columns, classes = levels.shape
    lowest = 0.0 if shape == LINEAR else -_LARGEST_FLOAT
    is_bad = False
    for start in range(0, block.shape[0], _TILE_ROWS):
        rows = min(_TILE_ROWS, block.shape[0] - start)
        tile = block[start : start + rows]
        for column in range(columns):
            for row in range(rows):
                scratch[classes, row] = tile[row, column]
            for row in range(rows):
                is_bad |= (scratch[classes, row] < lowest) | (scratch[classes, row] == np.inf)
            for k in range(classes):
                if by_column or column == 0:
                    for row in range(rows):
                        scratch[k, row] = 0.0
                level, scale, centre = levels[column, k], scales[column, k], centres[column, k]
                if shape == PARABOLA:
                    for row in range(rows):
                        z = scale * (scratch[classes, row] - centre)
                        scratch[k, row] += 0.0 if np.isnan(z) else level - z * z
                else:
                    # A line's centre is 0, where a scale of minus infinity must add nothing.
                    for row in range(rows):
                        x = scratch[classes, row]
                        above = level + scale * x if shape == LINEAR else scale
                        otherwise = 0.0 if np.isnan(x) else level
                        scratch[k, row] += above if x > centre else otherwise
            if by_column or column == columns - 1:
                first = np.uint64(column * classes if by_column else 0)
                for row in range(rows):
                    for k in range(np.uint64(classes)):
                        out[np.uint64(start + row), first + k] += scratch[k, row]
    return is_bad
