"""The interaction search: boosting small trees for as long as they help on held-out rows.

A few boosters run side by side, each holding out another fold, and the model is their mean. They
need not wait for each other within a tree, so they use several cores, and the result is the same
on any number of them. Their held-out loss sets the learning rate, and says when to stop.
Where there is room, more boosters then repeat that schedule on all the rows, in smaller steps.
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


# The settings of each round of trees, with the number of trees at the end of that round.
_Schedule = list[tuple[TreeSettings, int]]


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
            rows.hashes,
            probabilities.copy(),
        )
        self._inputs, self._random = inputs.coded, np.random.default_rng(seed)
        affordable_depth = max(int(np.log2(constants.CELL_BUDGET / rows.classes)), 2)
        self._depth = min(constants.TREE_DEPTH, affordable_depth)
        # An input is offered more often if it is strong alone, or has been used.
        self.merits, self._offered = 1 + inputs.strengths, constants.OFFERED_INPUTS
        self._held = held
        # The weight of the held-out rows over that of the others.
        self.held_share = float(rows.observations[held].sum() / weights.sum())
        # The held-out loss before any tree, and after each.
        self.losses = [held_out_loss(self._rows)]
        self.grown: list[Trees] = []

    @property
    def tree_count(self) -> int:
        return len(self.losses) - 1

    def follow(self, others: list["_Booster"]) -> None:
        """Start from the inputs that others found useful, and so be offered fewer."""
        self.merits = np.mean([other.merits for other in others], 0)
        useful = self.merits.sum() ** 2 / (self.merits**2).sum()  # as in Kish's effective size
        packs = max(round(useful * constants.REPEAT_OFFERED / PACKED), 2)
        self._offered = min(packs * PACKED, self._offered)

    def grow(self, settings: TreeSettings, count: int) -> None:
        # The earliest of exponential clocks are a draw without replacement, in proportion to merit.
        clocks = self._random.exponential(size=(count, len(self.merits))) / self.merits
        offered = np.argsort(clocks, axis=1)[:, : self._offered]
        # The first few are offered twice, with other cuts, to make a multiple of `PACKED`.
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
        self.merits = self.merits + np.bincount(used[used >= 0], minlength=len(self.merits))
        self.losses += trees.held_losses.tolist()
        self.grown.append(trees)

    def first_trees(self, count: int, weight: float = 1.0) -> Forest:
        """Those of the first `count` trees that have a split, with their steps times `weight`."""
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
    smallness = min(constants.TINY_TABLE / rows.observations.sum(), 1)
    chance = constants.CHANCE_NATS + smallness * np.log(len(inputs.origins))
    most_trees = _most_trees(rows, pairs)
    probabilities = np.maximum(probabilities_of(scores).T, constants.LEAST_PROBABILITY)
    new_booster = partial(_Booster, rows, inputs, probabilities)

    held_folds = rows.folds[: min(booster_count(rows), most_trees)]
    boosters = [new_booster(fold, seed) for seed, fold in enumerate(held_folds)]
    if sum(booster.losses[0] for booster in boosters) <= chance:
        return None  # Not even perfect trees could save enough.
    most_each = most_trees // len(boosters)
    settings = _first_settings(rows, probabilities, most_each, one_input=pairs == 0)
    schedule, losses = _grow_while_gaining(boosters, settings, most_each, threads)
    if not (kept := share_kept(losses[0] - losses.min(), chance)):
        return None
    count = min(max(int(_best_count(losses) * constants.MORE_TREES), 1), boosters[0].tree_count)
    forests = [booster.first_trees(count) for booster in boosters]

    # A repeat takes `finer` trees for each of the first boosters', and weighs that much more.
    room = (most_trees - count * len(boosters)) // constants.MORE_BOOSTERS
    finer = min(room / count, constants.FINER_STEPS)
    repeats = constants.MORE_BOOSTERS if finer >= 1 else 0
    forests += threads.map(
        lambda seed: _repeat(new_booster(slice(0, 0), seed), boosters, schedule, count, finer),
        list(range(len(boosters), len(boosters) + repeats)),
    )
    splits, steps, held_out = map(np.concatenate, zip(*forests, strict=True))
    share = kept / (len(boosters) + finer * repeats)
    return Forest(splits, steps * np.float32(share), held_out * kept) if len(splits) else None


def _most_trees(rows: TrainingRows, pairs: int | None) -> int:
    """Of all the boosters together."""
    affordable = constants.TREE_BUDGET // (len(rows.labels) * score_count(rows.classes))
    wanted = min(pairs or constants.MAX_TREES, constants.MAX_PAIRS)
    return min(wanted, max(affordable, constants.BOOSTERS))


def _first_settings(
    rows: TrainingRows, probabilities: np.ndarray, trees: int, one_input: bool
) -> TreeSettings:
    """For a booster that may grow so many trees."""
    search_rows = int(constants.SEARCH_ROWS * len(rows.labels) ** constants.SEARCH_POWER)
    search_rows = max(search_rows, constants.FEWEST_SEARCH_ROWS)
    curvature = (probabilities * (1 - probabilities) * rows.observations).sum(1).mean()
    return TreeSettings(
        learning_rate=min(max(constants.LEAST_RATE, constants.LEAST_TOTAL_RATE / trees), 1.0),
        ridge=float(np.clip(constants.RIDGE_PER_ROOT * curvature**0.5, *constants.CELL_RIDGES)),
        search_rows=search_rows,
        search_bins=max(search_rows // constants.ROWS_PER_SEARCH_BIN, constants.FEWEST_SEARCH_BINS),
        one_input=one_input,
    )


def _grow_while_gaining(
    boosters: list[_Booster], settings: TreeSettings, most: int, threads: Runner
) -> tuple[_Schedule, np.ndarray]:
    """Boost with early stopping. Returns what was done, and the held-out loss by count of trees."""
    grown, best, schedule = 0, 0, []
    while grown < most and grown - best < max(constants.PATIENCE, best // constants.PATIENCE_PART):
        count = min(max(constants.ROUND_TREES, best // constants.ROUND_PART), most - grown)
        list(threads.map(partial(_Booster.grow, settings=settings, count=count), boosters))
        losses = np.sum([booster.losses for booster in boosters], 0)
        grown, best = grown + count, _best_count(losses)
        schedule.append((settings, grown))
        settings = settings._replace(learning_rate=_next_rate(settings.learning_rate, boosters))
    return schedule, losses


def _repeat(
    booster: _Booster, firsts: list[_Booster], schedule: _Schedule, count: int, finer: float
) -> Forest:
    """Follow the schedule's first `count` trees, with `finer` lighter trees in place of each."""
    booster.follow(firsts)
    for settings, end in schedule:
        if trees := int(min(end, count) * finer) - booster.tree_count:
            booster.grow(settings._replace(learning_rate=settings.learning_rate / finer), trees)
    return booster.first_trees(booster.tree_count, weight=finer)


def _best_count(losses: np.ndarray) -> int:
    """The mean count of trees, weighted by its held-out likelihood: steadier than the very best."""
    counts = np.arange(len(losses))
    costs = losses * (1 + constants.LEAST_SAVING * counts)
    return round(np.average(counts, weights=np.exp(costs.min() - costs)))


def _next_rate(rate: float, boosters: list[_Booster]) -> float:
    """Halfway to the learning rate that would have been best for the last round's held-out rows.

    On the training rows the steps save A - B, where A = sum(step G) and B = sum(step^2 H) / 2. If
    they save S on as many held-out rows, the best rate there is (S + B) / A of a Newton step.
    That is near 1 where the trees find real structure, and near 0 where they fit noise.
    """
    linear = quadratic = held_saving = 0.0
    for booster in boosters:
        savings = booster.grown[-1].savings
        linear += booster.held_share * savings[:, 0].sum()
        quadratic += booster.held_share * savings[:, 1].sum()
        held_saving += booster.losses[-1 - len(savings)] - booster.losses[-1]
    best_rate = (held_saving + quadratic) / max(linear, 1e-9)
    return (rate + float(np.clip(best_rate, constants.LEAST_RATE, 1))) / 2
