"""How far a column's drift moves the predictions.

A sample of the new rows is predicted twice: as it is, and with that one column moved back to its
spread in training. Numbers keep their order, so the richest applicant stays the richest. Of
categories, as few cells change as can.
"""

from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.schema import NUMERIC_TYPES
from tallybayes.data.source import Rows
from tallybayes.decisions import positive_class
from tallybayes.evaluation.column_values import batch_of, column_values
from tallybayes.evaluation.scoring import Scorer
from tallybayes.model.histograms import Histogram
from tallybayes.terms.forms import Bins


class DriftEffect(NamedTuple):
    """The predictions now, and without one column's drift."""

    # The share of the rows whose answer the drift changes.
    changed: float
    # Of two classes the rarer, and of more the one whose probability moves most.
    label: Any
    # The share of the rows that get that label as their answer.
    share_now: float
    share_without: float
    # Its mean probability.
    probability_now: float
    probability_without: float


def drift_effects(
    scorer: Scorer, sample: Rows, histograms: dict[str, Histogram]
) -> dict[str, DriftEffect]:
    """The effect of each of these columns, given its training histogram. A text has none."""
    columns = [sample.batch.column(name) for name in scorer.model.schema.used]
    values = {column.name: column_values(sample.batch, column) for column in columns}
    weights = np.ones(sample.batch.rows) if sample.weights is None else sample.weights
    weights = weights / weights.sum()
    now, effects = scorer.probabilities(sample.batch)[0], {}
    for name, training in histograms.items():
        if sample.batch.column(name).type in (*NUMERIC_TYPES, "category"):
            restored = _restored(values[name], training.cells(sample.batch), weights, training)
            without = scorer.probabilities(batch_of(values | {name: restored}, columns))[0]
            effects[name] = _effect(scorer, now, without, weights)
    return effects


def _effect(
    scorer: Scorer, now: np.ndarray, without: np.ndarray, weights: np.ndarray
) -> DriftEffect:
    means_now, means_without = weights @ now, weights @ without
    answers_now, answers_without = scorer.rule.decide(now), scorer.rule.decide(without)
    if (positive := positive_class(scorer.model.class_counts)) is None:
        shown = np.abs(means_now - means_without).argmax()
    else:
        shown = scorer.places[positive]
    return DriftEffect(
        changed=float(weights[answers_now != answers_without].sum()),
        label=scorer.classes[shown],
        share_now=float(weights[answers_now == shown].sum()),
        share_without=float(weights[answers_without == shown].sum()),
        probability_now=float(means_now[shown]),
        probability_without=float(means_without[shown]),
    )


def _restored(
    values: np.ndarray, cells: np.ndarray, weights: np.ndarray, training: Histogram
) -> np.ndarray:
    """The values with the shares of training. A row that stays in its cell keeps its value."""
    generator = np.random.default_rng(0)
    targets = _fewest_moves(cells, weights, training.shares, generator)
    if isinstance(training.axis, Bins):
        # That has settled which rows are empty. The others take their cells in order.
        filled = np.flatnonzero(targets < training.axis.size - 1)
        if len(filled):
            quantiles = _quantiles(values[filled], weights[filled], generator)
            bounds = training.shares[:-1].cumsum()
            targets[filled] = np.searchsorted(bounds, quantiles * bounds[-1])
    return np.where(targets == cells, values, _typical_values(training)[targets])


def _fewest_moves(
    cells: np.ndarray, weights: np.ndarray, wanted: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Each row's new cell: random rows of the cells that have too many go to those with too few."""
    shares = np.bincount(cells, weights, len(wanted))
    lacking = np.maximum(wanted - shares, 0)
    leaves = generator.random(len(cells)) * shares[cells] > wanted[cells]
    targets = cells.copy()
    if lacking.any():
        targets[leaves] = generator.choice(len(wanted), leaves.sum(), p=lacking / lacking.sum())
    return targets


def _quantiles(
    values: np.ndarray, weights: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Each number's place from 0 to 1. Chance breaks ties, and places the empty cells."""
    quantiles = generator.random(len(values))
    known = np.flatnonzero(~np.isnan(values))
    order = known[np.lexsort((quantiles[known], values[known]))]
    quantiles[order] = (weights[order].cumsum() - weights[order] / 2) / weights[order].sum()
    return quantiles


def _typical_values(training: Histogram) -> np.ndarray:
    """A value for each cell, in the form of `column_values`."""
    axis = training.axis
    if isinstance(axis, Bins):
        assert training.positions is not None
        return training.positions / 24 if axis.quantity == "hour" else training.positions
    # The cell of all other values has none to name, so it gets an empty one, as the last does.
    typical = np.full(axis.size, None)
    typical[axis.cells] = axis.values
    return typical
