"""Columns that predict the target too well to be believed."""

import numpy as np

from tallybayes.errors import quoted
from tallybayes.terms.grid import Grid

# A suspect makes at most this share of the errors of guessing, which must be this many rows.
_ERROR_SHARE = 0.05
_MIN_ERRORS = 20


def leak_notes(grid: Grid) -> list[str]:
    """Name each column whose value or bin nearly always tells the class of a row left out."""
    rows = grid.rows.sum()
    guessing = rows - grid.rows.max()
    if not grid.columns or guessing < _MIN_ERRORS * grid.unit:
        return []
    second, first = np.sort(grid.line_counts, axis=1)[:, -2:].T
    right = np.add.reduceat(first * (first - grid.unit > second), grid.starts[:-1])
    suspects = np.flatnonzero(rows - right <= _ERROR_SHARE * guessing)
    shares = {grid.columns[axis]: right[axis] / rows for axis in suspects}
    return [
        f"Column {quoted(name)} alone predicts the target in {share:.1%} of rows, which may be a "
        "leak. If it is not known at the time of prediction, leave it out."
        for name, share in shares.items()
    ]
