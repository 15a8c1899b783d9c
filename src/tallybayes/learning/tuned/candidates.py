"""Which views of the histograms get a weight of their own, and which share one."""

from dataclasses import dataclass

import numpy as np

from tallybayes.learning.tuned.binning import CodedRows


@dataclass
class Candidates:
    """What gets a weight: single views of single inputs, and then *pools* of many."""

    # The view and the input of each single one.
    views: np.ndarray
    inputs: np.ndarray
    # Pools by views by inputs: 1 for each member. The last pool is plain naive Bayes.
    pools: np.ndarray

    def __len__(self) -> int:
        return len(self.views) + len(self.pools)

    def weights_by_view(self, weights: np.ndarray) -> np.ndarray:
        """Views by inputs, from a weight for each candidate."""
        of_singles, of_pools = np.split(weights, [len(self.views)])
        by_view = np.einsum("p,pvi->vi", of_pools, self.pools)
        by_view[self.views, self.inputs] += of_singles
        return by_view


def choose_candidates(coded: CodedRows, significance: np.ndarray, most_singles: int) -> Candidates:
    """A view that beats chance alone gets a weight of its own. `significance` is views by inputs.

    The rest share one weight with their like, so that many weak columns can count together while
    noise cannot be picked over.
    """
    is_usable, has_neighbours = np.zeros((2, significance.shape[1]), bool)
    is_usable[coded.usable] = True
    has_neighbours[: len(coded.features)] = [len(feature.edges) > 1 for feature in coded.features]
    # The first view is the counts as they are. The others are smoothed, the last one most.
    is_offered = np.tile(is_usable & has_neighbours, (len(significance), 1))
    # A number's own bins are offered only if they beat their smoothing: they would add cliffs.
    is_offered[0] = is_usable & (~has_neighbours | (significance[0] > significance[1:].max(0)))

    # Of n scores of pure noise, the best stands about sqrt(2 log n) standard errors out.
    chance = np.sqrt(2 * np.log(is_offered.sum() + 1))
    scores = np.where(is_offered, significance, -np.inf).ravel()
    best = np.argsort(-scores, kind="stable")[:most_singles]
    views, inputs = np.divmod(np.sort(best[scores[best] > chance]), len(is_usable))

    is_weak = is_offered.copy()
    is_weak[views, inputs] = False
    is_plain = np.zeros_like(is_offered)
    is_plain[0], is_plain[-1] = ~has_neighbours, has_neighbours
    pools = np.array([is_weak & ~is_plain, is_weak & is_plain, is_offered & is_plain])
    return Candidates(views, inputs, pools * 1.0)
