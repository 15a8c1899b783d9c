"""Evidence that is a simple function of a number: one kernel for bells, slopes and steps."""

from typing import NamedTuple

import numpy as np

from tallybayes.data.bad_numbers import refuse_bad_numbers
from tallybayes.kernels.compiler import kernel

# With x the number, the evidence is:
BELL = 0  # level - (scale (x - centre))^2
SLOPE = 1  # level + scale x, where x is a count
STEP = 2  # scale if the count x is above zero, else level

_TILE = 256


class Curves(NamedTuple):
    """A curve for each column and class. An empty cell gives no evidence."""

    form: int
    level: np.ndarray
    scale: np.ndarray
    centre: np.ndarray

    def add(self, block: np.ndarray, names: list[str], scores: np.ndarray) -> None:
        self._run(block, names, scores, apart=False)

    def split(self, block: np.ndarray, names: list[str]) -> np.ndarray:
        evidence = np.zeros((len(block), *self.level.shape))
        self._run(block, names, evidence.reshape(len(block), self.level.size), apart=True)
        return evidence

    def _run(self, block: np.ndarray, names: list[str], out: np.ndarray, apart: bool) -> None:
        work = np.empty((self.level.shape[1] + 1, min(len(block), _TILE)))
        if _add(block, self.form, self.level, self.scale, self.centre, apart, work, out):
            refuse_bad_numbers(block, names, counts=self.form != BELL)


@kernel
def _add(
    block: np.ndarray,
    form: int,
    level: np.ndarray,
    scale: np.ndarray,
    centre: np.ndarray,
    apart: bool,
    work: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Works on a tile of rows, class by class, so that the inner loops run as vectors."""
    columns, classes = level.shape
    lowest = -np.finfo(np.float64).max if form == BELL else 0.0
    bad = False
    for start in range(0, block.shape[0], _TILE):
        rows = min(_TILE, block.shape[0] - start)
        tile = block[start : start + rows]
        for column in range(columns):
            for i in range(rows):
                work[classes, i] = tile[i, column]
            for i in range(rows):
                bad |= (work[classes, i] < lowest) | (work[classes, i] == np.inf)
            for k in range(classes):
                if apart or column == 0:
                    for i in range(rows):
                        work[k, i] = 0.0
                a, b, c = level[column, k], scale[column, k], centre[column, k]
                if form == BELL:
                    for i in range(rows):
                        z = b * (work[classes, i] - c)
                        work[k, i] += a - z * z if z == z else 0.0
                else:
                    for i in range(rows):
                        x = work[classes, i]
                        present = a + b * x if form == SLOPE else b
                        work[k, i] += present if x > 0 else a if x == 0 else 0.0
            if apart or column == columns - 1:
                first = np.uint64(column * classes if apart else 0)
                for i in range(rows):
                    for k in range(np.uint64(classes)):
                        out[np.uint64(start + i), first + k] += work[k, i]
    return bad
