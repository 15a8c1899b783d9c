"""Rows that an oversampler such as SMOTE made up, on the straight line between two real rows.

They are no observations, and they give away the rows at both ends of their line.
"""

from itertools import compress

import numpy as np

from tallybayes.checks.cells import Cells
from tallybayes.kernels.compiler import kernel

# Real rows that differ in fewer columns than this line up by chance.
_FEWEST_COLUMNS = 3
_MOST_COLUMNS = 12
# The search takes time in the square of a class's rows, so a larger class is not searched.
_FEWEST_ROWS, _MOST_ROWS = 30, 50_000
# At least this share of an oversampled class is made up. So many probe rows are tried first.
_SMALLEST_SHARE, _PROBES = 0.25, (12, 100)
# A class in which fewer rows would be left is itself a line.
_FEWEST_REAL_ROWS = 5
# How far off the line a row may be, as a share of the line's length. It allows for 32-bit floats.
_TOLERANCE = 1e-4
# A value beyond this is taken for empty, so that no sum overflows.
_FARTHEST = 1e30


def find_interpolated(cells: Cells, keys: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Marks the rows that lie between two rows of their class. `keys` pick the probes."""
    is_interpolated = np.zeros(len(labels), bool)
    columns = _fractional_columns(cells, keys)
    sizes = np.bincount(labels)
    searched = np.flatnonzero((sizes >= _FEWEST_ROWS) & (sizes <= _MOST_ROWS))
    if len(columns) < _FEWEST_COLUMNS or not len(searched):
        return is_interpolated
    # Rows that are on one line stay on one when they are projected onto a random plane.
    plane = np.random.default_rng(0).normal(size=(len(columns), 2))
    suspects = []
    for label in searched:
        rows = np.flatnonzero(labels == label)
        with np.errstate(over="ignore"):
            points = np.column_stack([values[rows] * scale for values, scale in columns])
        points[~(np.abs(points) < _FARTHEST)] = 0
        x, y = np.einsum("rc,cp->pr", points, plane)
        order = np.argsort(x)
        rows, arrays = rows[order], (points[order], x[order], y[order])
        probes = np.argsort(keys[rows])
        if all(
            _lie_between(*arrays, probes[:count]).mean() >= _SMALLEST_SHARE for count in _PROBES
        ):
            suspects.append((rows, arrays))
    # An oversampler leaves the largest class alone. If all line up, it is the columns' nature.
    for rows, arrays in suspects if len(suspects) < len(searched) else ():
        is_between = _lie_between(*arrays, np.arange(len(rows)))
        if _SMALLEST_SHARE * len(rows) <= is_between.sum() <= len(rows) - _FEWEST_REAL_ROWS:
            is_interpolated[rows] = is_between
    return is_interpolated


def _fractional_columns(cells: Cells, keys: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Each column that holds fractions, with the factor that gives it a range of about 1.

    Oversamplers round a column of whole numbers, which moves its values off the line.
    """
    some_rows = np.argpartition(keys, min(64, len(keys) - 1))[:64]
    columns = []
    for values in compress(cells.values, cells.is_ordered):
        some = values[some_rows]
        if (some > np.floor(some)).any() and (spread := np.ptp(some[np.isfinite(some)])) > 1e-100:
            columns.append((values, 1 / spread))
            if len(columns) == _MOST_COLUMNS:
                break
    return columns


@kernel
def _lie_between(points: np.ndarray, x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether each of `rows` is between two others. The points are sorted by their projection `x`.

    The slopes from a row to those before it go into a hash table, in which the slopes to those
    after it are looked up.
    """
    slots = 8 * len(x)
    owners, holders = np.full(slots, -1), np.zeros(slots, np.int64)
    found = np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        for other in range(len(x)):
            run, rise = x[other] - x[row], y[other] - y[row]
            if not 0 < abs(run) < np.inf or not abs(rise) < np.inf:
                continue
            # The slope, squeezed into -1 to 1 so that it can pick a slot.
            direction = rise / (run + np.copysign(rise, run))
            slot = np.int64((direction + 1) / 2 * (slots - 1))
            if other < row:
                owners[slot], holders[slot] = row, other
            elif owners[slot] == row:
                start = holders[slot]
                place = (x[row] - x[start]) / (x[other] - x[start])
                if _is_interpolated(points[start], points[row], points[other], place):
                    found[index] = True
                    break
    return found


@kernel
def _is_interpolated(start: np.ndarray, point: np.ndarray, end: np.ndarray, place: float) -> bool:
    """Whether point = start + place (end - start), in a way that real rows would not show."""
    length, error, moving = 0.0, 0.0, 0
    for column in range(len(point)):
        step = end[column] - start[column]
        length += abs(step)
        error += abs(start[column] + place * step - point[column])
        moving += step != 0
    if moving < _FEWEST_COLUMNS or error > _TOLERANCE * length:
        return False
    # Real rows that lie on a grid line up too, but half or a third of the way along.
    for denominator in range(1, 21):
        if abs(place * denominator - round(place * denominator)) < _TOLERANCE:
            return False
    return True
