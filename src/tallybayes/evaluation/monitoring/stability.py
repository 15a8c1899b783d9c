"""The population stability index (PSI) of two histograms, and how large chance can make it."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

# The chance that a fresh sample of the training data raises any alarm at all.
FALSE_ALARM_RATE = 0.001
# On millions of rows chance explains almost nothing, so this much is always let pass. It is a
# tenth of the PSI that is usually called a small shift.
_NEGLIGIBLE_PSI = 0.01
# The chi-squared approximation needs about this many rows in each cell.
_FEWEST_IN_CELL = 5


class Shares(NamedTuple):
    """A histogram as shares that sum to 1, and the independent observations behind it."""

    shares: np.ndarray
    observations: float


class Stability(NamedTuple):
    psi: float
    # The largest PSI that is put down to chance.
    limit: float


def stability(training: Shares, new: Shares, comparisons: int) -> Stability:
    """Compare two histograms, as one of so many `comparisons` that share the false alarm rate.

        PSI = sum over cells of (p - q) ln(p / q)

    For samples of n and m rows from one population, PSI / (1/n + 1/m) is about chi-squared, with
    one degree of freedom fewer than there are cells. Thin cells are first joined to their
    neighbours, so similar cells should stand side by side.
    """
    n, m = training.observations, new.observations
    cells = _joined_cells(np.maximum(training.shares, new.shares) * min(n, m))
    p, q = np.bincount(cells, training.shares), np.bincount(cells, new.shares)
    # Half a row of the smaller sample, on both sides, keeps the log of an empty cell finite.
    half_row = 0.5 / min(n, m)
    psi = float((p - q) @ np.log((p + half_row) / (q + half_row)))
    chi_squared = chdtri(max(len(p) - 1, 1), FALSE_ALARM_RATE / comparisons)
    return Stability(psi, float(_NEGLIGIBLE_PSI + chi_squared * (1 / n + 1 / m)))


def _joined_cells(rows: np.ndarray) -> np.ndarray:
    """For each cell, the number of its run of neighbours. Every run has enough rows."""
    runs, run, gathered = np.empty(len(rows), int), 0, 0.0
    for cell, count in enumerate(rows.tolist()):
        runs[cell] = run
        gathered += count
        if gathered >= _FEWEST_IN_CELL:
            run, gathered = run + 1, 0.0
    # What is left over at the end joins the last full run.
    return np.minimum(runs, max(run - 1, 0))
