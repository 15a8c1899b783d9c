"""TAN's tree: the spanning tree of the columns with the most conditional mutual information."""

import numpy as np

from tallybayes.kernels.tallies import ratio

# Weights that agree to this many decimals are a tie, so that rounding never picks the tree.
_DECIMALS = 10


def conditional_mutual_information(pair_counts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """I(A; B | class) for each two columns, from the rows that have a value in both.

    `pair_counts` is values by values by classes, and each column's values begin at its start.
    With n the counts over the values a and b and the class k, and N the sum of them all:

        N I = sum n_abk log n_abk - sum n_ak log n_ak - sum n_bk log n_bk + sum n_k log n_k
    """
    value_by_column = np.add.reduceat(pair_counts, starts, axis=1)
    column_by_column = np.add.reduceat(value_by_column, starts, axis=0)
    stops = [*starts[1:], len(pair_counts)]
    # One column at a time, to spare a second array the size of the tally.
    joint = np.array(
        [
            np.add.reduceat(_sum_n_log_n(pair_counts[start:stop]).sum(0), starts)
            for start, stop in zip(starts, stops, strict=True)
        ]
    )
    single = np.add.reduceat(_sum_n_log_n(value_by_column), starts, axis=0)
    total = joint - single - single.T + _sum_n_log_n(column_by_column)
    return ratio(total, column_by_column.sum(2), 0)


def maximum_spanning_tree(weights: np.ndarray) -> dict[int, int]:
    """Maps each node but the root, 0, to its parent, by Prim's method.

    In a tie, the earlier node joins first, and keeps the parent that joined first.
    """
    weights = weights.round(_DECIMALS)
    is_outside = np.arange(len(weights)) > 0
    best_weight, best_parent = weights[0].copy(), np.zeros(len(weights), int)
    parents = {}
    while is_outside.any():
        node = int(np.where(is_outside, best_weight, -np.inf).argmax())
        parents[node], is_outside[node] = int(best_parent[node]), False
        is_better = weights[node] > best_weight
        best_weight[is_better], best_parent[is_better] = weights[node, is_better], node
    return parents


def _sum_n_log_n(counts: np.ndarray) -> np.ndarray:
    """The sum of n log n over the classes, where 0 log 0 is 0."""
    logs = np.log(counts, out=np.zeros_like(counts), where=counts > 0)
    return np.einsum("abk,abk->ab", counts, logs)
