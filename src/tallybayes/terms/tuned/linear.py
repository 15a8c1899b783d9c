"""Linear discriminant analysis, for a model in which each column's evidence must stand alone.

With normal densities that share a covariance C, the score of class k is linear in the numbers:

    sum over numbers j of slope[j, k] (z[j] - mean[k, j] / 2),   where slope = C^-1 mean'

Each number is read as the middle of its bin, so its part is a look-up table.
"""

import numpy as np

from tallybayes.terms.tuned.bins import Feature, padded_edges
from tallybayes.terms.tuned.student_t import StudentT


def linear_evidence(term: StudentT, features: list[Feature], bins: int) -> np.ndarray:
    """Numbers by bins by classes, from the term's pooled density. The last bin is for empty cells.

    `features` hold the bins of the term's numbers.
    """
    lows, highs = np.array([(feature.low, feature.high) for feature in features]).T[:, :, None]
    tops = padded_edges(features, bins).clip(lows, highs)
    z = term.standardise(tops / 2 + np.hstack([lows, tops[:, :-1]]) / 2)

    pooled = term.densities[0]
    whitened_means = np.einsum("ij,kj->ik", pooled.whiten[0], pooled.means)
    slopes = np.einsum("ij,ik->jk", pooled.whiten[0], whitened_means)
    evidence = slopes[:, None] * (z[:, :, None] - pooled.means.T[:, None] / 2)
    evidence[:, -1] = 0
    return evidence
