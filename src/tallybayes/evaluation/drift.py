"""How new rows differ from the training rows, and how far that moves the predictions.

A histogram of the new rows is compared with that of training by the population stability index.
To find what a drift does, a sample is predicted twice: as it is, and with the column moved back to
its spread in training.
"""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import chdtri

from tallybayes.checks.related_rows import find_related_rows
from tallybayes.data.batch import Batch, Binding
from tallybayes.data.sampling import Sample, Sampler
from tallybayes.data.schema import NUMERIC_TYPES
from tallybayes.data.source import Rows
from tallybayes.data.values import MICROSECONDS_A_DAY
from tallybayes.decisions import positive_class
from tallybayes.errors import tr
from tallybayes.evaluation.scoring import Outcomes, Scorer
from tallybayes.explain.cell_names import cell_names, quantity_name
from tallybayes.explain.effects import column_strengths
from tallybayes.model.histograms import Histogram, prediction_histograms, training_histograms
from tallybayes.terms.forms import Axis, Bins, Categories

# The chance that a fresh sample of the training data raises any alarm of drift.
FALSE_ALARM_RATE = 0.001
# The PSI that is usually called a small shift.
SMALL_SHIFT = 0.1
# On millions of rows chance explains almost nothing, so this much is always let pass.
_NEGLIGIBLE_PSI = SMALL_SHIFT / 10
# The chi-squared approximation needs about this many rows in each cell.
_FEWEST_IN_CELL = 8
# A value below this share of training counts with the unseen values. Which rare values training
# met, and how often, is largely luck that no fresh sample repeats.
RARE_SHARE = 0.01
# Values that repeat this many times as often as in training are taken to mark subjects.
_LEAST_EXCESS = 1.9
# Rows that fall into fewer subjects are a stuck feed, and must be able to raise an alarm.
_FEWEST_SUBJECTS = 3
# A drift moves the answers if it shifts the probabilities by this much of their mean distance
# from their average. In a model of one column, that is a shift of a third of a standard deviation,
# which has about the PSI of a small shift.
_MATERIAL_SHIFT = 0.4
# A weak model's probabilities hardly vary, so the shift must also be this much of the error rate
# of a guess.
_LEAST_SHIFT = 0.05
# The sample has about this many cells and probabilities, within these numbers of rows.
_SAMPLE_CELLS = 300_000
_SAMPLE_ROWS = (1_000, 10_000)
# Each effect costs a prediction of the sample, so only the weightiest drifts get one.
_MOST_EFFECTS = 30


class DriftEffect(NamedTuple):
    """The predictions now, and without the drift of some columns."""

    # The share of the rows whose answer the drift changes.
    changed: float
    # How far it moves the probabilities, where 1 is the least that fails a check.
    size: float
    # Of two classes the rarer, and of more the one whose probability moves most.
    label: Any
    # The share of the rows that get that label as their answer.
    share_now: float
    share_without: float
    # Its mean probability.
    probability_now: float
    probability_without: float


class Sizes(NamedTuple):
    """The independent observations behind a histogram, in training and now."""

    before: float
    now: float
    # How many histograms are compared in all, and so share the false alarm rate.
    comparisons: int


@dataclass
class Drift:
    """A column, or the predictions, in the new rows and in training."""

    name: str
    # The cells that were compared, as places on an axis, and each one's share of the rows.
    axis: Axis
    places: np.ndarray
    training_shares: np.ndarray
    shares: np.ndarray
    # The population stability index, and the largest one that is put down to chance.
    psi: float
    limit: float
    drifted: bool
    effect: DriftEffect | None = None

    @property
    def cells(self) -> list[str]:
        """Their names."""
        if isinstance(axis := self.axis, Bins) and _has_outer_cells(axis):
            *inner, empty = cell_names(replace(axis, edges=axis.edges[1:-1]))
            rounded = (float(f"{end:.7g}") for end in (axis.low, axis.high))
            low, high = (quantity_name(end, axis.quantity) for end in rounded)
            names = [tr("below {low}", low=low), *inner, tr("above {high}", high=high), empty]
        elif isinstance(axis, Bins) and not axis.column:
            # These are probabilities, which belong to no column.
            ends = pairwise(map(_percentage, [0, *axis.edges, 1]))
            names = [tr("{first} to {last}", first=low, last=high) for low, high in ends]
        else:
            names = cell_names(axis)
        return [names[place] for place in self.places]

    def as_dict(self) -> dict[str, Any]:
        return {
            "psi": self.psi,
            "limit": self.limit,
            "drifted": self.drifted,
            "effect": self.effect and self.effect._asdict(),
            "cells": self.cells,
            "training_shares": self.training_shares.tolist(),
            "shares": self.shares.tolist(),
        }


class Drifts:
    """Counts new rows in the cells of the training histograms. Read it once it is closed."""

    def __init__(self, scorer: Scorer, expected_rows: int) -> None:
        model = scorer.model
        self.model, self.scorer = model, scorer
        histograms = training_histograms(model)
        self._training = {name: _with_outer_cells(own) for name, own in histograms.items()}
        # For each of the model's classes, if it recorded them: how its probability was spread.
        self._by_class = prediction_histograms(model) or []
        self._positive = positive_class(model.class_counts)
        # Of the new rows: each column's histogram, the sum of each class's probability, and the
        # histogram of the positive class's probability.
        self._counts: Any = Counter()
        self._sums, self._scores = np.zeros(len(model.classes)), np.zeros(1)
        self.rows, self.weight, self._squared_weight = 0, 0.0, 0.0
        width = len(model.schema.used) + len(model.classes)
        self._sampler = Sampler(int(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS)), expected_rows)
        self._drawn: Sample | None = None

    def cells_of(self, rows: Rows) -> dict[str, np.ndarray]:
        """For each column of bound rows, the weight in each cell. Any thread may call this."""
        return {
            name: np.bincount(training.cells(rows.batch), rows.weights, training.axis.size)
            for name, training in self._training.items()
        }

    def count_columns(self, rows: Rows, cells: dict[str, np.ndarray]) -> None:
        weights = rows.weights
        self.rows += len(weights)
        self.weight += weights.sum()
        self._squared_weight += (weights**2).sum()
        self._counts.update(cells)
        drawn = self._sampler.draw(rows if weights.all() else rows.take(np.flatnonzero(weights)))
        self._drawn = self._drawn.merged(drawn) if self._drawn else drawn

    def count_predictions(self, rows: Rows, outcomes: Outcomes) -> None:
        known = outcomes.probabilities[:, self.scorer.places]
        if self.model.known_subjects:
            # Those of training were recorded so, since each of its rows would recognise itself.
            batch = self.scorer.bound(rows.batch.take(outcomes.positions))
            known = self.model.as_strangers(batch, known)
        self._sums += outcomes.weights @ known
        if self._by_class and self._positive is not None:
            training = self._by_class[self._positive]
            cells = training.cells_of(known[:, self._positive])
            self._scores = self._scores + np.bincount(cells, outcomes.weights, training.axis.size)

    def close(self) -> None:
        """Compare the `columns` and the `predictions`, and find the effect of what drifted."""
        assert self._drawn
        # Some thousands of the rows, bound to the model's columns.
        self.sample = self._drawn.rows()
        batch = self.sample.batch = self.scorer.bound(self.sample.batch)
        self._probabilities = self.scorer.probabilities(batch)[0]
        self._subjects = self._find_subjects()
        drifts = [
            histogram_drift(name, own, self._counts[name], self._sizes(own, own.cells(batch)))
            for name, own in self._training.items()
        ]
        drifted = [drift for drift in drifts if drift.drifted]
        drifted.sort(key=lambda drift: (-column_strengths(self.model)[drift.name], -drift.psi))
        # The effect of all these columns at once.
        self.together = self._find_effects(drifted[:_MOST_EFFECTS])
        drifts.sort(key=lambda d: (not d.drifted, -d.effect.size if d.effect else 0, -d.psi))
        self.columns = {drift.name: drift for drift in drifts}
        self.drifted = [drift.name for drift in drifts if drift.drifted]
        # The columns that have weight, and whose spread in training is not known.
        unknown = [name for name in self.model.schema.used if name not in self.columns]
        self.unchecked = [name for name in unknown if column_strengths(self.model)[name] > 0]
        self.means_drifted = False
        self.predictions = self._compare_predictions() if self._by_class else None

    def _compare_predictions(self) -> Drift:
        """Each class's mean probability and, of two classes, the histogram of the positive one."""
        name, axis = tr("predictions"), Categories.each_apart("", [*map(str, self.model.classes)])
        # Predictions are taken to be the same throughout a subject.
        sizes = self._sizes(self._by_class[0], np.zeros(1))
        means = np.array([histogram.mean for histogram in self._by_class])
        drift = _drift(name, axis, means, self._sums, sizes)
        # A model is surer of its training rows than of others, which alone can pass the limit.
        drift.limit += SMALL_SHIFT
        self.means_drifted = drift.drifted = drift.psi > drift.limit
        if self._positive is not None:
            drift = histogram_drift(name, self._by_class[self._positive], self._scores, sizes)
            has_weight = any(column_strengths(self.model)[column] for column in self.drifted)
            drift.drifted &= self.means_drifted or has_weight
        return drift

    def _sizes(self, training: Histogram, cells: np.ndarray) -> Sizes:
        """The training rows are taken to be no more independent: they have the same source."""
        share = self.independent_share(cells)
        # A histogram may have been made from only some of the rows.
        before = min(training.sample_size, self.model.rows * share)
        return Sizes(before, self.weight**2 / self._squared_weight * share, len(self._training) + 1)

    def _find_subjects(self) -> np.ndarray:
        """A number from 0 for each sampled row's subject, such as the customer of a snapshot."""
        sample, batch = self.sample, self.sample.batch
        if (keys := _repeating_numbers(batch, self._training)) is None:
            # The search of training tells subjects by their labels, for which answers stand in.
            answers = self._probabilities.argmax(1).astype(np.int32)
            labels = np.where(sample.labels < 0, answers, sample.labels)
            rows = replace(sample, labels=labels, weights=np.ones(batch.rows))
            keys = find_related_rows(rows, list(map(batch.column, self.model.schema.used))).groups
        _, subjects = np.unique(keys, return_inverse=True, equal_nan=False)
        return subjects if subjects.max() + 1 >= _FEWEST_SUBJECTS else np.arange(batch.rows)

    def independent_share(self, cells: np.ndarray) -> float:
        """The observations in a row, for the shares of these cells: 1/12 for a customer's age.

        It is 1 over Rao and Scott's design effect, the variance of the cells' counts among the
        subjects over what it would be among independent rows.
        """
        sizes = np.bincount(self._subjects)
        design_effect = mean_size = float(sizes[self._subjects].mean())
        if mean_size > 1 and cells.min() < cells.max():
            counts = coo_array((np.ones(len(cells)), (self._subjects, cells - cells.min()))).tocsr()
            shares = counts.sum(axis=0) / len(cells)
            squares = (counts.data**2).sum() - 2 * sizes @ (counts @ shares)
            squares += (sizes @ sizes) * (shares @ shares)
            independent = len(cells) * (1 - shares @ shares) * (1 - 1 / len(sizes))
            design_effect = float(np.clip(squares / independent, 1, mean_size))
        # The sample holds only this share of each subject's rows.
        rate = len(self._subjects) / self.rows
        return min(1 / (1 + (design_effect - 1) / rate), self.model.training.independence)

    def _find_effects(self, drifts: list[Drift]) -> DriftEffect | None:
        """Give each drift its effect, and return that of them all together. A text has none."""
        batch, restored = self.sample.batch, {}
        for drift in drifts:
            if batch.column(drift.name).type in (*NUMERIC_TYPES, "category"):
                restored[drift.name] = _restored(self.sample, self._training[drift.name])
                drift.effect = self._effect({drift.name: restored[drift.name]})
        return self._effect(restored) if restored else None

    def _effect(self, restored: dict[str, np.ndarray]) -> DriftEffect:
        """Predict the sample again, with other cells in some of its columns."""
        scorer, batch, now = self.scorer, self.sample.batch, self._probabilities
        positions = batch.binding.positions.items()
        cells = [restored.get(name, batch.series_at(position)) for name, position in positions]
        binding = Binding(list(batch.binding.columns.values()))
        without = scorer.probabilities(Batch.of(cells, None).bound(binding))[0]
        weights = self.sample.weights / self.sample.weights.sum()
        means_now, means_without = weights @ now, weights @ without
        answers_now, answers_without = scorer.rule.decide(now), scorer.rule.decide(without)
        most_moved = np.abs(means_now - means_without).argmax()
        shown = most_moved if self._positive is None else scorer.places[self._positive]
        # Each is a mean total variation distance.
        shift, spread = (weights @ np.abs(without - own).sum(1) / 2 for own in (now, means_without))
        error_of_guess = 1 - scorer.class_counts.max() / scorer.class_counts.sum()
        material = max(_MATERIAL_SHIFT * spread, _LEAST_SHIFT * error_of_guess)
        return DriftEffect(
            changed=float(weights[answers_now != answers_without].sum()),
            size=float(shift / material) if material else 0.0,
            label=scorer.classes[shown],
            share_now=float(weights[answers_now == shown].sum()),
            share_without=float(weights[answers_without == shown].sum()),
            probability_now=float(means_now[shown]),
            probability_without=float(means_without[shown]),
        )


def histogram_drift(name: str, training: Histogram, counts: np.ndarray, sizes: Sizes) -> Drift:
    """`counts` are the new rows in the cells of the training histogram."""
    before, now, axis = training.shares, counts / counts.sum(), training.axis
    # Each cell's larger share, as observations of the smaller sample.
    rows = np.maximum(before, now) * min(sizes.before, sizes.now)
    if isinstance(axis, Bins):
        axis, into = _joined_ranges(axis, rows[:-1])
    else:
        is_known = before >= max(RARE_SHARE, _FEWEST_IN_CELL / sizes.before)
        axis, into = _joined_categories(axis, is_known & (rows >= _FEWEST_IN_CELL))
    return _drift(name, axis, np.bincount(into, before), np.bincount(into, now), sizes)


def _drift(name: str, axis: Axis, before: np.ndarray, now: np.ndarray, sizes: Sizes) -> Drift:
    """Compare the shares p of n observations with the shares q of m others.

        PSI = sum over cells of (p - q) ln(p / q)

    For two samples of one population, PSI / (1/n + 1/m) is about chi-squared, with one degree of
    freedom fewer than there are cells.
    """
    used, (n, m, comparisons) = np.flatnonzero(before + now), sizes
    before, now = before[used] / before.sum(), now[used] / now.sum()
    # An empty cell has no logarithm, so it counts as half a row of the smaller sample.
    half_row = np.minimum(0.5 / min(n, m), np.maximum(before, now))
    p, q = np.where(before > 0, before, half_row), np.where(now > 0, now, half_row)
    chi_squared = chdtri(max(len(used) - 1, 1), FALSE_ALARM_RATE / comparisons)
    psi, limit = (p - q) @ np.log(p / q), _NEGLIGIBLE_PSI + chi_squared * (1 / n + 1 / m)
    return Drift(name, axis, used, before, now, float(psi), float(limit), bool(psi > limit))


def _with_outer_cells(training: Histogram) -> Histogram:
    """A histogram of numbers with two more cells, for values below and above those of training."""
    if not isinstance(axis := training.axis, Bins) or training.positions is None:
        return training
    ends = [axis.low, *axis.edges, axis.high]
    if ends != sorted(ends) or np.isinf([axis.low, axis.high]).any():
        return training
    # The margin keeps a number inside its range when it comes back in single precision.
    margin, places = 1e-6 * max(abs(axis.low), abs(axis.high)) + 1e-37, [0, axis.size - 1]
    return replace(
        training,
        axis=replace(axis, edges=[axis.low - margin, *axis.edges, axis.high + margin]),
        counts=np.insert(training.counts, places, 0, axis=0),
        positions=np.insert(training.positions, places, [axis.low, axis.high]),
    )


def _has_outer_cells(axis: Bins) -> bool:
    return len(axis.edges) > 1 and axis.edges[0] < axis.low and axis.high < axis.edges[-1]


def _joined_ranges(axis: Bins, rows: np.ndarray) -> tuple[Axis, np.ndarray]:
    """The axis once thin ranges have joined their neighbours, and each old cell's place on it."""
    if _has_outer_cells(axis):
        inner = _runs(rows[1:-1]) + 1
        into = np.r_[0, inner, inner[-1] + 1]
    else:
        into = _runs(rows)
    if not axis.column:
        # Probabilities that are shown alike are not told apart.
        ends = np.array([_percentage(end) for end in (0, *axis.edges)])
        is_edge = (np.diff(into) > 0) & (ends[1:] != ends[:-1]) & (ends[1:] != _percentage(1))
        into = np.append(0, is_edge.cumsum())
    edges = np.array(axis.edges)[np.diff(into) > 0].tolist()
    return replace(axis, edges=edges), np.append(into, into[-1] + 1)


def _joined_categories(axis: Categories, is_kept: np.ndarray) -> tuple[Axis, np.ndarray]:
    """The same, where all but the kept values join the cell of other values."""
    is_kept = is_kept[axis.cells]
    joined = Categories.each_apart(axis.column, list(compress(axis.values, is_kept)))
    into = np.full(axis.size, joined.other)
    into[axis.cells[is_kept]], into[-1] = joined.cells, joined.size - 1
    return joined, into


def _percentage(share: float) -> str:
    """With two significant digits of its distance from 0 or 1, whichever is nearer."""
    share = round(share, 7)
    distance = min(share, 1 - share) or 0.1
    return f"{share:.{max(0, -1 - int(np.floor(np.log10(distance))))}%}"


def _runs(rows: np.ndarray) -> np.ndarray:
    """For each cell, the number of its run of neighbours. Every run has enough rows."""
    runs, run, gathered = np.empty(len(rows), int), 0, 0.0
    for cell, count in enumerate(rows.tolist()):
        runs[cell] = run
        gathered += count
        if gathered >= _FEWEST_IN_CELL:
            run, gathered = run + 1, 0.0
    # What is left over at the end joins the last full run.
    return np.minimum(runs, max(run - 1, 0))


def _repeating_numbers(batch: Batch, histograms: dict[str, Histogram]) -> np.ndarray | None:
    """The column whose numbers repeat most beyond what they did in training, if any does.

    Such a column marks subjects, even where they are too few for the search to find.
    """
    found, most_excess = None, _LEAST_EXCESS
    for name, training in histograms.items():
        if batch.column(name).type in NUMERIC_TYPES:
            values = batch.numbers([name])[:, 0]
            _, of_row, counts = np.unique(values, False, True, True, equal_nan=False)
            # The median is not moved by one common value, such as a default.
            size = np.median(counts[of_row])
            excess = size / (1 + (batch.rows - 1) * training.repeat_chance)
            if excess > most_excess and size <= batch.rows / _FEWEST_SUBJECTS:
                found, most_excess = values, excess
    return found


def _restored(sample: Rows, training: Histogram) -> np.ndarray:
    """A column with the shares of training. A row that stays in its cell keeps its value.

    Numbers keep their order, so the richest applicant stays the richest. Of categories, as few
    cells change as can.
    """
    generator, axis, wanted = np.random.default_rng(0), training.axis, training.shares
    batch, weights = sample.batch, sample.weights / sample.weights.sum()
    cells = training.cells(batch)
    # Random rows of the cells that have too many go to those with too few.
    shares = np.bincount(cells, weights, len(wanted))
    lacking, targets = np.maximum(wanted - shares, 0), cells.copy()
    leaves = generator.random(len(cells)) * shares[cells] > wanted[cells]
    if lacking.any():
        targets[leaves] = generator.choice(len(wanted), leaves.sum(), p=lacking / lacking.sum())
    if isinstance(axis, Categories):
        # The cell of all other values has none to name, so it gets an empty one, as the last does.
        typical = np.full(axis.size, None)
        typical[axis.cells] = axis.values
        values = np.fromiter(batch.cells(axis.column), object)
        return np.where(targets == cells, values, typical[targets])
    # That has settled which rows are empty. The others take their cells in order.
    values = batch.numbers([axis.column])[:, 0].astype(float)
    filled, bounds = np.flatnonzero(targets < axis.size - 1), wanted[:-1].cumsum()
    quantiles = _quantiles(values[filled], weights[filled], generator)
    targets[filled] = np.searchsorted(bounds, quantiles * bounds[-1])
    typical = np.asarray(training.positions) / (24 if axis.quantity == "hour" else 1)
    values = np.where(targets == cells, values, typical[targets])
    is_number = batch.column(axis.column).type == "number"
    return values if is_number else (values * MICROSECONDS_A_DAY).round().astype("M8[us]")


def _quantiles(
    values: np.ndarray, weights: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Each number's place from 0 to 1. Chance breaks ties, and places the empty cells."""
    quantiles = generator.random(len(values))
    known = np.flatnonzero(~np.isnan(values))
    order = known[np.lexsort((quantiles[known], values[known]))]
    quantiles[order] = (weights[order].cumsum() - weights[order] / 2) / weights[order].sum()
    return quantiles
