"""An interaction's evidence, shared exactly among its columns by their Shapley values.

The worth of a set of columns is the table's mean over the training rows that agree with a row in
those columns, as in TreeSHAP. So a combination of cells that never occurs plays no part, and
columns that say the same share the credit, whichever of them a tree happens to ask first.

With `independent`, the other columns are drawn from training each on its own instead. Those values
change more between like fits, but one that only rises in the table also only rises in its share.
"""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np

# Where no training row agrees, the mean is that of independent columns, which have this much say.
_SMOOTHING = 1e-6


def shapley_values(
    evidence: np.ndarray, rows: np.ndarray, columns: Sequence[Hashable], independent: bool
) -> np.ndarray:
    """Each distinct column's share of each cell, on a new first axis. They add up to `evidence`.

    `columns` names the column that each axis of `rows` reads. `evidence` also has the class last.
    """
    distinct = list(dict.fromkeys(columns))
    keys = _keys(rows.shape, tuple(map(distinct.index, columns)))

    def of_agreeing(by_cell: np.ndarray) -> np.ndarray:
        """Sets by cells: the sum over the cells that agree with that cell in that set."""
        return np.bincount(keys.ravel(), np.tile(by_cell, len(keys)))[keys]

    seen = rows.ravel() / (rows.sum() or 1)
    alone = of_agreeing(seen)[1 << np.arange(len(distinct))] + _SMOOTHING**2
    weights = alone.prod(0) if independent else seen + _SMOOTHING * alone.prod(0)
    totals = of_agreeing(weights)
    # Minus infinity has no mean. It is given to every column of the cells that hold it.
    is_impossible = np.isneginf(evidence)
    shares = [
        np.einsum("sj,sc->jc", _coefficients(len(distinct)), of_agreeing(weights * own) / totals)
        for own in np.where(is_impossible, 0, evidence).reshape(rows.size, -1).T
    ]
    return np.where(is_impossible, -np.inf, np.stack(shares, -1).reshape(-1, *evidence.shape))


@lru_cache(64)
def _keys(shape: tuple[int, ...], owners: tuple[int, ...]) -> np.ndarray:
    """Sets of columns by cells: a number that is the same for cells that agree in those columns.

    Bit j of a set's number says whether it holds column j, and `owners` has each axis's column.
    """
    sets = np.arange(2 << max(owners))[:, None]
    cells = np.indices(shape).reshape(len(shape), -1)
    known = [own * (sets >> owner & 1) for own, owner in zip(cells, owners, strict=True)]
    return np.ravel_multi_index([sets, *known], (len(sets), *shape))


@lru_cache
def _coefficients(columns: int) -> np.ndarray:
    """Sets by columns: what the worth of a set counts for in a column's value."""
    coefficients = np.empty((1 << columns, columns))
    for members, column in np.ndindex(coefficients.shape):
        is_member = members >> column & 1
        others = members.bit_count() - is_member
        coefficients[members, column] = (
            (2 * is_member - 1) / columns / math.comb(columns - 1, others)
        )
    # The table's overall mean is no column's doing, so each takes an equal part of it.
    coefficients[0] += 1 / columns
    return coefficients
