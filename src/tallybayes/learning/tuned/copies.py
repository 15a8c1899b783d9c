"""Rows that repeat. Copies must be left out together, or each would vouch for the others."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.hashing import are_distinct, cell_keys, fingerprints
from tallybayes.data.labelled import Labelled
from tallybayes.data.schema import Column
from tallybayes.kernels.tallies import ratio
from tallybayes.terms.tuned.grid import Grid, Tile

# Repeats are real if chance gives a row this many twins, or this share of them differ in label.
_CHANCE_TWINS = 0.1
_MIXED_SHARE = 0.2
_MIN_ROWS = 10
_MAX_COPIES = 20
_MANY_VALUES = 100


class Observations(NamedTuple):
    """The distinct rows of a sample, and how much each is worth as evidence."""

    # The first of each set of equal rows, in the sample's order.
    rows: np.ndarray
    # The independent observations that each stands for, and the weight of one of them.
    counts: np.ndarray
    held: np.ndarray

    @property
    def unit(self) -> float:
        """The weight of an average observation."""
        return float((self.counts * self.held).sum() / self.counts.sum())


def distinct_axes(grid: Grid, lines: np.ndarray) -> np.ndarray:
    """The axes that vary, less those that sort the rows just as an earlier one does."""
    if not len(lines):
        return np.zeros(0, np.int64)
    _, first = np.unique(fingerprints((lines - grid.starts[:-1, None]).T), return_index=True)
    first.sort()
    return first[(lines.min(1) < lines.max(1))[first]]


def observations(
    rows: Labelled, columns: list[Column], coded: Tile, axes: np.ndarray
) -> Observations:
    """The sample as independent observations. `axes` are the distinct axes of `coded`."""
    features = len(coded.numbers)
    prints = [fingerprints(coded.numbers + 0.0), fingerprints(coded.lines[features:])]
    prints += [_whole_cells(rows.batch, it) for it in columns if it.type in ("text", "counts")]

    def collision(distinct: np.ndarray) -> float:
        endless = prints[2:] + [coded.numbers[axis] for axis in axes if axis < features]
        chance = 1.0
        for at, values in enumerate(endless + [coded.lines[it] for it in axes if it >= features]):
            counts = np.unique_counts(values[distinct]).counts
            # Texts and numbers have far more values than were seen, so one alone is no collision.
            alone = at < len(endless) and len(counts) >= _MANY_VALUES
            chance *= (counts * (counts - alone)).sum() / len(distinct) ** 2
            if chance * len(distinct) <= _CHANCE_TWINS:
                break
        return chance

    return judge_repeats(fingerprints(np.array(prints)), rows.labels, rows.weights, collision)


def copies_in_table(seen: Observations, sample: Labelled, stands_for: np.ndarray) -> np.ndarray:
    """By class, the weight of a row with all its copies, where the sample holds only some of them.

    It is zero if the sample is the whole class, or if a typical row has no copy.
    """
    labels = sample.labels[seen.rows]
    copies = seen.held / sample.weights[seen.rows]
    # One row that stands thousands of times says nothing about the others.
    copies *= copies <= _MAX_COPIES
    rows, pairs, weight = (
        np.bincount(labels, it, sample.classes)
        for it in (copies, copies * (copies - 1), seen.held * (copies > 0))
    )
    twins = ratio(pairs, rows, 0) * stands_for
    copied = (twins > 0.5) & (stands_for > 1.001) & (pairs > _MIN_ROWS)
    return copied * (1 + twins) * ratio(weight, rows, 0)


def _whole_cells(batch: Batch, column: Column) -> np.ndarray:
    """A fingerprint of each text, or of each row of counts."""
    if column.type == "text":
        return batch.categories(column.name).codes.astype(np.uint64)
    return cell_keys(batch, column)


def judge_repeats(
    prints: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    collision: Callable[[np.ndarray], float],
) -> Observations:
    """`collision` is the chance that two of some rows are equal, if the columns are independent.

    In a table of a few categories, repeats are real data, and weights count rows. Where rows
    repeat more than chance explains, each distinct row is one observation.
    """
    keys = prints * np.uint64(1001) + labels.astype(np.uint64)
    if are_distinct(keys) and (weights == 1).all():
        return Observations(np.arange(len(keys)), weights, weights)
    _, first, sets = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    rows, totals = first[order], np.bincount(sets, weights)[order]
    _, twins, variants = np.unique(prints[rows], return_inverse=True, return_counts=True)
    repeated = np.bincount(twins, totals) > totals.min()
    mixed = np.count_nonzero(variants > 1) > _MIXED_SHARE * max(repeated.sum(), _MIN_ROWS)
    if not (mixed or collision(rows) * len(rows) > _CHANCE_TWINS):
        return Observations(rows, np.ones(len(rows)), totals)
    if (totals != np.round(totals)).any() or totals.max() > 2**53:
        counts = np.bincount(sets)[order].astype(float)
    else:
        # A factor that many counts share is no accident.
        counts = totals / (np.gcd.reduce(totals.astype(np.int64)) if len(rows) >= _MIN_ROWS else 1)
    return Observations(rows, counts, totals / counts)
