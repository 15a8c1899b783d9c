"""Columns that predict the target too well to be believed."""

import numpy as np

from tallybayes.errors import quoted
from tallybayes.terms.tuned.grid import Grid

# A suspect makes at most this share of the errors of guessing, which must be this many rows.
_ERROR_SHARE = 0.05
_MIN_ERRORS = 20


def leak_shares(
    counts: np.ndarray, starts: np.ndarray, rows: np.ndarray, unit: float, expected: bool = False
) -> np.ndarray:
    """For each column, the share of rows that it alone gets right if that is nearly all, else 0.

    Each column's lines of class `counts` begin at its start. A row, which weighs `unit`, may not
    vouch for itself, unless the counts are only what a curve has `expected`.
    """
    total, guessing = rows.sum(), rows.sum() - rows.max()
    if not len(starts) or guessing < _MIN_ERRORS * unit:
        return np.zeros(len(starts))
    second, first = np.sort(counts, axis=1)[:, -2:].T
    right = np.add.reduceat(first * (expected | (first - unit > second)), starts)
    return right / total * (total - right <= _ERROR_SHARE * guessing)


def leak_notes(grid: Grid) -> list[str]:
    """Name each column whose value or bin nearly always tells the class of a row left out."""
    shares = leak_shares(grid.line_counts, grid.starts[:-1], grid.rows, grid.unit)
    suspects = {grid.columns[axis]: shares[axis] for axis in np.flatnonzero(shares)}
    return [
        f"Column {quoted(name)} alone predicts the target in {share:.1%} of rows, which may be a "
        "leak. If it is not known at the time of prediction, leave it out."
        for name, share in suspects.items()
    ]
