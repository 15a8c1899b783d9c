"""The interaction search: boosting small trees for as long as they help on held-out rows.

A few boosters run side by side, each holding out another fold, and the model is their mean. They
need not wait for each other within a tree, so they use several cores, and the result is the same
on any number of them. Their held-out loss sets the learning rate, and says when to stop.
Where there is room, more boosters then repeat that course on all the rows, in smaller steps.
Which splits a tree gets is largely luck, so many light trees are steadier than a few heavy ones.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from tallybayes.learning.runners import Runner
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.learning.tuned.grower import (
    DRAWS_PER_TREE,
    BoostedRows,
    Trees,
    TreeSettings,
    grow_trees,
    held_out_loss,
)
from tallybayes.learning.tuned.search_inputs import SearchInputs, booster_count
from tallybayes.learning.tuned.splitting import PACKED
from tallybayes.learning.tuned.weights import as_evidence, probabilities_of, score_count, share_kept
from tallybayes.terms.tuned.trees import EMPTY, add_trees


class Forest(NamedTuple):
    # Trees by depth by (input, low, high), and trees by scores by cells.
    splits: np.ndarray
    steps: np.ndarray
    # For the first rows, which were held out, rows by classes of their own booster's evidence.
    held_out: np.ndarray


class _Booster:
    """Boosts on all the rows but those that it holds out."""

    def __init__(
        self,
        rows: TrainingRows,
        inputs: SearchInputs,
        probabilities: np.ndarray,
        held: slice,
        seed: int,
    ) -> None:
        weights = rows.observations.copy()
        weights[held] = 0
        self._rows = BoostedRows(
            rows.labels,
            weights,
            held.start,
            rows.observations[held],
            rows.lots,
            probabilities.copy(),
        )
        self._inputs, self._random = inputs.coded, np.random.default_rng(seed)
        affordable_depth = max(int(np.log2(constants.CELL_BUDGET / rows.classes)), 2)
        self._depth = min(constants.TREE_DEPTH, affordable_depth)
        # An input is offered more often if it is strong alone, or has been used.
        self._merits = 1 + inputs.strengths
        self._held = held
        self.held_share = float(rows.observations[held].sum() / weights.sum())
        # The held-out loss before any tree, and after each.
        self.losses = [held_out_loss(self._rows)]
        self.grown: list[Trees] = []

    def grow(self, settings: TreeSettings, count: int) -> None:
        # The smallest exponential lots are a draw without replacement, in proportion to merit.
        lots = self._random.exponential(size=(count, len(self._merits))) / self._merits
        offered = np.argsort(lots, axis=1)[:, : constants.OFFERED_INPUTS]
        # The first few are offered twice, with other cuts, to fill the last pack.
        size = offered.shape[1]
        offered = offered[:, np.arange(size + -size % PACKED) % size]
        categories_last = np.argsort(self._inputs.is_category[offered], axis=1, kind="stable")
        offered = offered[np.arange(count)[:, None], categories_last]
        draws = self._random.random((count, DRAWS_PER_TREE + offered.shape[1]))

        classes = len(self._rows.probabilities)
        trees = Trees(
            splits=np.full((count, self._depth, 3), -1, np.int32),
            steps=np.empty((count, score_count(classes), 1 << self._depth), np.float32),
            held_losses=np.empty(count),
            savings=np.zeros((count, 2)),
        )
        grow_trees(self._inputs, self._rows, settings, offered, draws, trees)
        used = trees.splits[:, :, 0]
        self._merits = self._merits + np.bincount(used[used >= 0], minlength=len(self._merits))
        self.losses += trees.held_losses.tolist()
        self.grown.append(trees)

    def first_trees(self, count: int, weight: float = 1.0) -> Forest:
        splits = np.concatenate([trees.splits for trees in self.grown])[:count]
        steps = np.concatenate([trees.steps for trees in self.grown])[:count]
        has_split = splits[:, 0, 0] >= 0
        splits, steps = splits[has_split], steps[has_split]
        codes = np.ascontiguousarray(self._inputs.codes[:, self._held])
        sums = np.zeros((steps.shape[1], codes.shape[1]))
        lines = np.tile(np.arange(len(sums)), (len(steps), 1))
        none_unknown, no_shares = np.zeros((len(codes), EMPTY + 1), bool), np.zeros((0, 0))
        add_trees(codes, splits, none_unknown, no_shares, steps.astype(float), lines, sums)
        return Forest(splits, steps * np.float32(weight), as_evidence(sums.T))


def boost(
    rows: TrainingRows,
    inputs: SearchInputs,
    scores: np.ndarray,
    pairs: int | None,
    threads: Runner,
) -> Forest | None:
    """Trees that correct `scores`, rows by classes. None if they save no more than luck would.

    `pairs` is the most trees, except that 0 allows any number that each read one input.
    """
    size, smallness = len(rows.labels), constants.TINY_TABLE / rows.observations.sum()
    chance = constants.CHANCE_NATS + min(smallness, 1) * np.log(len(inputs.origins))
    affordable = constants.TREE_BUDGET // (size * score_count(rows.classes))
    most_trees = min(
        pairs or constants.MAX_TREES, max(affordable, constants.BOOSTERS), constants.MAX_PAIRS
    )
    probabilities = np.maximum(probabilities_of(scores).T, constants.LEAST_PROBABILITY)
    boosters = [
        _Booster(rows, inputs, probabilities, rows.folds[fold], fold)
        for fold in range(min(booster_count(rows), most_trees))
    ]
    if sum(booster.losses[0] for booster in boosters) <= chance:
        return None  # Not even perfect trees could save enough.
    most_each = most_trees // len(boosters)

    search_rows = max(
        int(constants.SEARCH_ROWS * size**constants.SEARCH_POWER), constants.FEWEST_SEARCH_ROWS
    )
    curvature = (probabilities * (1 - probabilities) * rows.observations).sum(1).mean()
    settings = TreeSettings(
        learning_rate=min(max(constants.LEAST_RATE, constants.LEAST_TOTAL_RATE / most_each), 1.0),
        ridge=float(np.clip(constants.RIDGE_PER_ROOT * curvature**0.5, *constants.CELL_RIDGES)),
        search_rows=search_rows,
        search_bins=max(search_rows // constants.ROWS_PER_SEARCH_BIN, constants.FEWEST_SEARCH_BINS),
        one_input=pairs == 0,
    )
    # Trees of each booster: those grown so far, and how many of them are best on held-out rows.
    grown, best, schedule = 0, 0, []
    while grown < most_each and grown - best < max(2 * constants.TREES_AT_A_TIME, best // 2):
        # Threads wait for each other at every comparison, so a long course has fewer of them.
        count = min(max(constants.TREES_AT_A_TIME, best // 4), most_each - grown)
        list(threads.map(partial(_Booster.grow, settings=settings, count=count), boosters))
        losses = np.sum([booster.losses for booster in boosters], 0)
        grown, best = grown + count, _best_count(losses)
        schedule.append((settings, grown))
        settings = settings._replace(learning_rate=_next_rate(settings.learning_rate, boosters))

    kept = share_kept(losses[0] - losses.min(), chance)
    if not kept:
        return None
    count = min(max(int(best * constants.MORE_TREES), 1), grown)

    # A repeat takes as many trees as there is room for, up to a few for each of the first.
    room = (most_trees - count * len(boosters)) // constants.MORE_BOOSTERS
    finer = min(room / count, constants.FINER_STEPS)
    fewer_rows = max(int(search_rows / max(finer, 1) ** 0.5), constants.FEWEST_SEARCH_ROWS)

    def repeat(seed: int) -> Forest:
        booster = _Booster(rows, inputs, probabilities, slice(0, 0), seed)
        for own, end in schedule:
            lighter = own._replace(learning_rate=own.learning_rate / finer, search_rows=fewer_rows)
            if trees := int(min(end, count) * finer) - (len(booster.losses) - 1):
                booster.grow(lighter, trees)
        return booster.first_trees(room, weight=finer)

    forests = [booster.first_trees(count) for booster in boosters]
    seeds = range(len(boosters), len(boosters) + constants.MORE_BOOSTERS * (finer >= 1))
    forests += threads.map(repeat, list(seeds))
    splits, steps, held_out = map(np.concatenate, zip(*forests, strict=True))
    share = kept / (len(boosters) + finer * len(seeds))
    return Forest(splits, steps * np.float32(share), held_out * kept)


def _best_count(losses: np.ndarray) -> int:
    """The mean count of trees, weighted by its held-out likelihood: steadier than the very best."""
    counts = np.arange(len(losses))
    costs = losses * (1 + constants.LEAST_SAVING * counts)
    return round(np.average(counts, weights=np.exp(costs.min() - costs)))


def _next_rate(rate: float, boosters: list[_Booster]) -> float:
    """Halfway to the share of the last trees' steps that the held-out rows bore out.

    Steps save sum(step G) - sum(step^2 H) / 2 on the training rows. If they save s on as many
    held-out rows, the best step there was (s + the second sum) / the first sum of a Newton step.
    That is near 1 where the trees find real structure, and near 0 where they fit noise.
    """
    first_sum = second_sum = held_saving = 0.0
    for booster in boosters:
        savings = booster.grown[-1].savings
        first_sum += booster.held_share * savings[:, 0].sum()
        second_sum += booster.held_share * savings[:, 1].sum()
        held_saving += booster.losses[-1 - len(savings)] - booster.losses[-1]
    borne_out = (held_saving + second_sum) / max(first_sum, 1e-9)
    return (rate + float(np.clip(borne_out, constants.LEAST_RATE, 1))) / 2
