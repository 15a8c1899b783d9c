"""How far apart two rows are, and how to learn that from pairs that may be one subject.

This is record linkage after Fellegi and Sunter. Two cells are equal, near or far. If that happens
in a share m of a subject's own pairs of rows, and in a share u of any pairs, then it is evidence of
ln(m / u) that the rows are one subject. A distance is the evidence that two rows fall short by.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.checks.cells import Cells

# Where an empty cell stands. Numbers lie between -1 and 1.
_EMPTY = 4.0
# The differences that may count as near, from about 0.01 to 1 standard deviation.
_TOLERANCES = (0.4 * 0.5 ** np.arange(7)).astype(np.float32)
# Differences below this are rounding.
ROUNDING = np.float32(1e-6)
# Agreement by chance is measured on this many rows, and no share is taken for less than the least.
_CHANCE_ROWS, _LEAST_SHARE = 512, 1e-3
# The first metric's slope and cap, and the share of a column's surprise that it counts as a step.
_FIRST_SLOPE, _FIRST_CAP, _FIRST_STEP = 5, 3, 0.4
# So many pairs of mates are imagined to agree only by chance, so that no column is a veto.
_IMAGINED_PAIRS = 2
# A column's cost reaches its cap at this many times its tolerance.
_TOLERANCES_TO_CAP = 3


class Metric(NamedTuple):
    """distance = sum over columns of min(difference x slope, cap) + step, unless they are equal."""

    slopes: np.ndarray
    caps: np.ndarray
    steps: np.ndarray


def as_points(cells: Cells, rows: np.ndarray, typical: Cells) -> np.ndarray:
    """Columns by rows. A number becomes about its rank, and any other value an integer.

    z / (1 + |z|) is nearly as good as a rank at spreading out a skewed column, and needs no sort.
    """
    points = np.empty((len(cells.values), len(rows)), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        centres, spreads = _centres_and_spreads(np.array(typical.values))
        for index, values in enumerate(cells.values):
            if cells.is_ordered[index]:
                offsets = values[rows] - centres[index]
                points[index] = offsets / (spreads[index] + np.abs(offsets))
            else:
                # The 24 bits of its hash that a 32-bit float holds exactly.
                points[index] = values[rows].astype(np.int64) & 0xFFFFFF
    ceilings = np.where(cells.is_ordered, _EMPTY, np.inf).astype(np.float32)
    return np.fmin(points, ceilings[:, None], out=points)


def _centres_and_spreads(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and twice the median distance from it of the values that differ."""
    centres = _finite_medians(columns)
    offsets = np.abs(columns - centres[:, None])
    spreads = 2 * _finite_medians(np.where(offsets > 0, offsets, np.inf))
    return centres, np.where(spreads > 0, spreads, 1)


def _finite_medians(columns: np.ndarray) -> np.ndarray:
    middles = (columns < np.inf).sum(1) // 2
    medians = np.sort(columns, axis=1)[np.arange(len(columns)), middles]
    return np.where(np.isfinite(medians), medians, 0)


def chance_shares(points: np.ndarray) -> np.ndarray:
    """The `agreement` of unrelated rows. The points are in a random order."""
    some = points[:, :_CHANCE_ROWS]
    return agreement(some[:, 1:] - some[:, :-1])


def agreement(differences: np.ndarray) -> np.ndarray:
    """Levels by columns: the share of pairs that are equal, and that are within each tolerance."""
    limits = np.append(ROUNDING, _TOLERANCES)
    return (np.abs(differences) <= limits[:, None, None]).mean(2)


def first_metric(chance: np.ndarray) -> Metric:
    """Before anything is known of the subjects: rare agreement counts for more."""
    ones = np.ones(chance.shape[1], np.float32)
    steps = -_FIRST_STEP * np.log(chance[0] + 2 * _LEAST_SHARE)
    return Metric(_FIRST_SLOPE * ones, _FIRST_CAP * ones, steps.astype(np.float32))


def learned_metric(mates: np.ndarray, chance: np.ndarray, pairs: int) -> Metric:
    """The metric that best tells these pairs of mates from unrelated rows."""
    m, u = _equal_near_far(mates), _equal_near_far(chance)
    m, u = m + u * _IMAGINED_PAIRS / pairs + _LEAST_SHARE, u + _LEAST_SHARE
    evidence = np.log(m / u)
    # Each column takes the tolerance that gives mates the most evidence on average.
    best = (m * evidence).sum(0).argmax(0)
    equal, near, far = evidence[:, best, np.arange(len(best))]
    caps = np.maximum(near - far, 0)
    steps = np.maximum(equal - far - caps, 0)
    slopes = caps / (_TOLERANCES_TO_CAP * _TOLERANCES[best])
    return Metric(*np.array([slopes, caps, steps], np.float32))


def _equal_near_far(shares: np.ndarray) -> np.ndarray:
    """3 by tolerances by columns."""
    equal, within = np.broadcast_arrays(shares[0], shares[1:])
    return np.array([equal, within - equal, 1 - within])
