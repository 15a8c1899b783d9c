"""The interaction search: boosting small trees for as long as they help on held-out rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tallybayes.learning.runners import Runner
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.encodings import SearchInputs
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.learning.tuned.grower import Inputs, Learner, Limits, Trees, grow_trees

_ROUNDS_AT_A_TIME = 10
LOG = []


class Forest(NamedTuple):
    """Trees by depth by (input, low, high), and trees by scores by cells."""

    splits: np.ndarray
    steps: np.ndarray


class _Booster:
    """Boosts on all the folds but one, which tells how well it is doing."""

    def __init__(
        self,
        rows: TrainingRows,
        inputs: Inputs,
        limits: Limits,
        probabilities: np.ndarray,
        strengths: np.ndarray,
        fold: int,
    ) -> None:
        held = rows.folds[fold]
        weights = rows.observations.copy()
        weights[held] = 0
        self._learner = Learner(
            rows.labels,
            weights,
            rows.observations[held],
            held.start,
            held.stop,
            probabilities.copy(),
        )
        self._inputs, self._limits = inputs, limits
        self._random = np.random.default_rng(fold)
        # An input is offered more often if it is strong alone, or has been used.
        self._merit = 1 + 3 * strengths
        own = probabilities[rows.labels[held], np.arange(held.start, held.stop)]
        self.losses = [
            -float(np.einsum("n,n->", rows.observations[held], np.log(own), dtype=float))
        ]
        self.grown: list[Trees] = []

    def grow(self, count: int) -> None:
        inputs, depth = self._inputs, self._limits.depth
        width = min(len(self._merit), constants.OFFER)
        lots = self._random.exponential(size=(count, len(self._merit))) / self._merit
        offered = np.argsort(lots, axis=1)[:, :width]
        offered = np.take_along_axis(
            offered, np.argsort(inputs.is_category[offered], axis=1, kind="stable"), 1
        )
        classes = len(self._learner.probabilities)
        trees = Trees(
            np.empty((count, depth, 3), np.int32),
            np.empty((count, 1 if classes == 2 else classes, 1 << depth), np.float32),
            np.empty(count),
            np.zeros((count, 2)),
        )
        grow_trees(
            inputs,
            self._learner,
            self._limits,
            offered,
            self._random.random((count, 3 + width)),
            trees,
        )
        used = trees.splits[:, :, 0]
        self._merit = self._merit + np.bincount(used[used >= 0], minlength=len(self._merit))
        self.losses += trees.held_losses.tolist()
        self.grown.append(trees)


def boost(
    rows: TrainingRows, search: SearchInputs, scores: np.ndarray, pairs: int | None, threads: Runner
) -> Forest | None:
    """`scores` are rows by classes of the model so far. None if no tree helps."""
    scores = np.ascontiguousarray(scores.T, np.float32)
    probabilities = np.exp(np.maximum(scores - scores.max(0), -20))
    probabilities /= probabilities.sum(0)
    size, inputs, strengths = len(rows.labels), search.coded, search.strengths
    limits = Limits(
        constants.DEPTH,
        float(constants.RATE * (1 if rows.classes == 2 else constants.MULTI)),
        float(constants.RIDGE),
        max(int(constants.SEARCH * size**0.5), 256),
        constants.BINS,
        pairs == 0,
        float(constants.NOISE),
        float(constants.INHERIT),
    )
    boosters = [
        _Booster(rows, inputs, limits, probabilities, strengths, fold)
        for fold in range(
            min(constants.BAGS if size > constants.SMALL else 5, pairs or 9, len(rows.folds))
        )
    ]
    grown = best = 0
    most = constants.ROUNDS if not pairs else min(constants.ROUNDS, pairs // len(boosters))
    while grown < most and grown - best < constants.PATIENCE:
        list(threads.map(partial(_Booster.grow, count=_ROUNDS_AT_A_TIME), boosters))
        losses = np.sum([booster.losses for booster in boosters], 0)
        grown, best = len(losses) - 1, int(losses[: most + 1].argmin())
        if constants.ADAPT:
            held = sum(float(b._learner.held_weights.sum()) for b in boosters) / sum(
                float(b._learner.weights.sum()) for b in boosters
            )
            first, second = held * np.sum([b.grown[-1].promised.sum(0) for b in boosters], 0)
            ratio = (losses[-1 - _ROUNDS_AT_A_TIME] - losses[-1] + second) / max(first, 1e-9)
            rate = float(np.clip(constants.ADAPT * ratio, constants.LOW, constants.HIGH))
            if constants.V:
                print(round(ratio, 2), end=" ")
            for b in boosters:
                b._limits = b._limits._replace(learning_rate=(rate + b._limits.learning_rate) / 2)
    LOG.append(best)
    if losses[0] - losses[best] < 1:
        return None
    splits, steps = (
        np.concatenate(
            [
                np.concatenate([trees[field] for trees in booster.grown])[:best]
                for booster in boosters
            ]
        )
        for field in range(2)
    )
    has_split = splits[:, 0, 0] >= 0
    return Forest(splits[has_split], steps[has_split] / len(boosters))
