"""How new rows differ from the training rows, and how far that moves the predictions.

A histogram of the new rows is compared with that of training by the population stability index.
To find what a drift does, a sample is predicted twice: as it is, and with the column moved back to
its spread in training.
"""

from dataclasses import dataclass, replace
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import chdtri

from tallybayes.checks.related_rows import find_related_rows
from tallybayes.data.batch import Batch
from tallybayes.data.sampling import Sample, Sampler
from tallybayes.data.schema import NUMERIC_TYPES
from tallybayes.data.source import Rows
from tallybayes.decisions import positive_class
from tallybayes.errors import tr
from tallybayes.evaluation.dataset import batch_of, column_values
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
_RARE_SHARE = 0.01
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
    # If it drifted: the rows whose number misses the training range by more than that is wide.
    far_share: float = 0.0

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

    @property
    def novel_share(self) -> float:
        """The share of the new rows that are in cells which training hardly had."""
        return float(self.shares[self.training_shares < _RARE_SHARE].sum())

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
        model, self._scorer = scorer.model, scorer
        histograms = training_histograms(model)
        self._training = {name: _with_outer_cells(own) for name, own in histograms.items()}
        self._counts = {name: np.zeros(own.axis.size) for name, own in self._training.items()}
        # For each of the model's classes, if it recorded them: how its probability was spread.
        self._by_class = prediction_histograms(model)
        self._positive = positive_class(model.class_counts) if self._by_class else None
        # The sum of each class's probability, and the histogram of the positive one's.
        self._sums, self._scores = np.zeros(len(model.classes)), np.zeros(1)
        self.rows, self.weight, self._squared_weight = 0, 0.0, 0.0
        width = len(model.schema.used) + len(model.classes)
        self._sampler = Sampler(int(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS)), expected_rows)
        self._drawn: Sample | None = None

    def cells_of(self, rows: Rows) -> dict[str, np.ndarray]:
        """For each column, the weight in each cell. Any thread may call this."""
        batch = self._scorer.bound(rows.batch)
        return {
            name: np.bincount(training.cells(batch), rows.weights, training.axis.size)
            for name, training in self._training.items()
        }

    def count_columns(self, rows: Rows, cells: dict[str, np.ndarray]) -> None:
        weights = rows.weights
        self.rows += len(weights)
        self.weight += weights.sum()
        self._squared_weight += (weights**2).sum()
        self._counts = {name: self._counts[name] + cells[name] for name in cells}
        drawn = self._sampler.draw(rows if weights.all() else rows.take(np.flatnonzero(weights)))
        self._drawn = self._drawn.merged(drawn) if self._drawn else drawn

    def count_predictions(self, rows: Rows, outcomes: Outcomes) -> None:
        scorer, weights = self._scorer, outcomes.weights
        known = outcomes.probabilities[:, scorer.places]
        if scorer.model.known_subjects:
            # Those of training were recorded so, since each of its rows would recognise itself.
            batch = scorer.bound(rows.batch.take(outcomes.positions))
            known = scorer.model.as_strangers(batch, known)
        self._sums += weights @ known
        if self._by_class and self._positive is not None:
            training = self._by_class[self._positive]
            cells = training.cells_of(known[:, self._positive])
            self._scores = self._scores + np.bincount(cells, weights, training.axis.size)

    def close(self) -> None:
        """Compare the `columns` and the `predictions`, and find the effect of what drifted."""
        assert self._drawn
        scorer, model, training = self._scorer, self._scorer.model, self._training
        sample = self.sample = self._drawn.rows()
        batch = sample.batch = scorer.bound(sample.batch)
        self.subjects = Subjects.of(scorer, sample, batch.rows / self.rows, training)

        def test(cells: np.ndarray) -> DriftTest:
            share, rows = (
                self.subjects.independent_share(cells),
                self.weight**2 / self._squared_weight,
            )
            return DriftTest(model.rows, rows, len(training) + 1, share)

        drifts = [
            test(own.cells(batch)).of_column(name, own, self._counts[name])
            for name, own in training.items()
        ]
        drifted = [drift for drift in drifts if drift.drifted]
        strengths = column_strengths(model) if drifted else {}
        drifted.sort(key=lambda drift: (-strengths[drift.name], -drift.psi))
        weightiest = {drift.name: training[drift.name] for drift in drifted[:_MOST_EFFECTS]}
        # `together` is the effect of all these columns at once.
        effects, self.together = _effects(scorer, sample, weightiest)
        for drift in drifted:
            drift.effect = effects.get(drift.name)
            drift.far_share = _far_share(sample, training[drift.name])
        drifts.sort(key=lambda d: (not d.drifted, -d.effect.size if d.effect else 0, -d.psi))
        self.columns = {drift.name: drift for drift in drifts}

        self.predictions: Drift | None = None
        self.means_drifted = False
        if self._by_class:
            # Predictions are taken to be the same throughout a subject.
            by_subject = test(np.zeros(1))
            self.predictions = by_subject.of_means(model.classes, self._by_class, self._sums)
            self.means_drifted = self.predictions.drifted
        if self._by_class and self._positive is not None:
            self.predictions = by_subject.of_column(
                tr("predictions"), self._by_class[self._positive], self._scores
            )
            # A model is surer of its training rows than of others, which alone can pass the limit.
            has_cause = self.means_drifted or any(strengths[drift.name] for drift in drifted)
            self.predictions.drifted &= has_cause


def _with_outer_cells(training: Histogram) -> Histogram:
    """A histogram of numbers with two more cells, for values below and above those of training."""
    axis = training.axis
    if not (isinstance(axis, Bins) and _has_range(axis)):
        return training
    assert training.positions is not None
    # The margin keeps a number inside its range when it comes back in single precision.
    margin = 1e-6 * max(abs(axis.low), abs(axis.high)) + 1e-37
    edges = [axis.low - margin, *axis.edges, axis.high + margin]
    places = [0, axis.size - 1]
    return replace(
        training,
        axis=replace(axis, edges=edges),
        counts=np.insert(training.counts, places, 0, axis=0),
        positions=np.insert(training.positions, places, [axis.low, axis.high]),
    )


def _has_range(axis: Bins) -> bool:
    ends = [-np.inf, axis.low, *axis.edges, axis.high, np.inf]
    return ends == sorted(ends) and -np.inf < axis.low and axis.high < np.inf


def _has_outer_cells(axis: Bins) -> bool:
    return len(axis.edges) > 1 and axis.edges[0] < axis.low and axis.high < axis.edges[-1]


class Stability(NamedTuple):
    psi: float
    # The largest PSI that is put down to chance.
    limit: float


def stability(p: np.ndarray, q: np.ndarray, n: float, m: float, comparisons: int) -> Stability:
    """Compare the shares p of n observations with the shares q of m others.

        PSI = sum over cells of (p - q) ln(p / q)

    For two samples of one population, PSI / (1/n + 1/m) is about chi-squared, with one degree of
    freedom fewer than there are cells. The `comparisons` share the false alarm rate.
    """
    # An empty cell has no logarithm, so it counts as half a row of the smaller sample.
    half_row = np.minimum(0.5 / min(n, m), np.maximum(p, q))
    p, q = np.where(p > 0, p, half_row), np.where(q > 0, q, half_row)
    p, q = p[p > 0], q[q > 0]
    chi_squared = chdtri(max(len(p) - 1, 1), FALSE_ALARM_RATE / comparisons)
    limit = _NEGLIGIBLE_PSI + chi_squared * (1 / n + 1 / m)
    return Stability(float((p - q) @ np.log(p / q)), float(limit))


@dataclass(frozen=True)
class Subjects:
    """Which rows of a sample seem to be of one subject, such as a customer's monthly snapshots."""

    # A number from 0 for each row's subject, and the mean size of a row's subject.
    of_row: np.ndarray
    size: float
    # The sample's share of the table.
    rate: float
    # The independent observations in a training row. New rows come from the same source.
    training_share: float

    @classmethod
    def of(
        cls, scorer: Scorer, sample: Rows, rate: float, histograms: dict[str, Histogram]
    ) -> "Subjects":
        model, batch = scorer.model, sample.batch
        if (keys := _repeating_numbers(batch, histograms)) is None:
            # The search of training tells subjects by their labels, for which answers stand in.
            answers = scorer.probabilities(batch)[0].argmax(1).astype(np.int32)
            labels = np.where(sample.labels < 0, answers, sample.labels)
            rows = replace(sample, labels=labels, weights=np.ones(batch.rows))
            keys = find_related_rows(rows, list(map(batch.column, model.schema.used))).groups
        _, of_row, counts = np.unique(keys, False, True, True, equal_nan=False)
        if len(counts) < _FEWEST_SUBJECTS:
            of_row, counts = np.arange(batch.rows), np.ones(batch.rows, int)
        return cls(of_row, float(counts[of_row].mean()), rate, model.training.independence)

    def independent_share(self, cells: np.ndarray) -> float:
        """The observations in a row, for the shares of these cells: 1/12 for a customer's age.

        It is 1 over Rao and Scott's design effect, the variance of the cells' counts among the
        subjects over what it would be among independent rows.
        """
        design_effect = self.size
        if self.size > 1 and cells.min() < cells.max():
            counts = coo_array((np.ones(len(cells)), (self.of_row, cells - cells.min()))).tocsr()
            sizes, shares = counts.sum(axis=1), counts.sum(axis=0) / len(cells)
            squares = (counts.data**2).sum() - 2 * sizes @ (counts @ shares)
            squares += (sizes @ sizes) * (shares @ shares)
            independent = len(cells) * (1 - shares @ shares) * (1 - 1 / len(sizes))
            design_effect = float(np.clip(squares / independent, 1, self.size))
        return min(1 / (1 + (design_effect - 1) / self.rate), self.training_share)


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


@dataclass(frozen=True)
class DriftTest:
    """Compares histograms of the new rows with those of training."""

    training_rows: float
    # The effective number of new rows.
    rows: float
    # How many histograms are compared in all.
    comparisons: int
    # The independent observations in a row. The training rows are taken to be no more
    # independent, as they come from the same source.
    independent_share: float = 1.0

    def of_column(self, name: str, training: Histogram, counts: np.ndarray) -> Drift:
        """`counts` are the new rows in the cells of the training histogram."""
        before, now, axis = training.shares, counts / counts.sum(), training.axis
        sizes = self._observations(training)
        # Each cell's larger share, as observations of the smaller sample.
        rows = np.maximum(before, now) * min(sizes)
        if isinstance(axis, Bins):
            axis, into = _joined_ranges(axis, rows[:-1])
        else:
            is_known = before >= max(_RARE_SHARE, _FEWEST_IN_CELL / sizes[0])
            axis, into = _joined_categories(axis, is_known & (rows >= _FEWEST_IN_CELL))
        before, now = (np.bincount(into, shares, axis.size) for shares in (before, now))
        psi, limit = stability(before, now, *sizes, self.comparisons)
        used = np.flatnonzero(before + now)
        return Drift(name, axis, used, before[used], now[used], psi, limit, psi > limit)

    def of_means(self, classes: list[Any], training: list[Histogram], sums: np.ndarray) -> Drift:
        """Each class's mean probability, taken as its share. `sums` are those of the new rows."""
        means = np.array([histogram.mean for histogram in training])
        before, now = means / means.sum(), sums / sums.sum()
        psi, limit = stability(before, now, *self._observations(training[0]), self.comparisons)
        # A model treats its own training rows more kindly than any others.
        limit += SMALL_SHIFT
        axis, places = Categories.each_apart("", list(map(str, classes))), np.arange(len(classes))
        return Drift(tr("predictions"), axis, places, before, now, psi, limit, psi > limit)

    def _observations(self, training: Histogram) -> tuple[float, float]:
        """In training and now. A histogram may have been made from only some of the rows."""
        share = self.independent_share
        return min(training.sample_size, self.training_rows * share), self.rows * share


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


def _far_share(sample: Rows, training: Histogram) -> float:
    """The share of the rows whose number misses the training range by more than its width."""
    axis = training.axis
    if not isinstance(axis, Bins) or sample.batch.column(axis.column).type != "number":
        return 0.0
    values, width = sample.batch.numbers([axis.column])[:, 0], axis.high - axis.low
    is_far = (values < axis.low - width) | (values > axis.high + width)
    return float(np.average(is_far, weights=sample.weights))


def _effects(
    scorer: Scorer, sample: Rows, histograms: dict[str, Histogram]
) -> tuple[dict[str, DriftEffect], DriftEffect | None]:
    """The effect of each of these columns, and of them all together. A text has none."""
    batch, weights = sample.batch, sample.weights / sample.weights.sum()
    names = [name for name in histograms if batch.column(name).type in (*NUMERIC_TYPES, "category")]
    if not names:
        return {}, None
    columns = [batch.column(name) for name in scorer.model.schema.used]
    values = {column.name: column_values(batch, column) for column in columns}
    restored = {
        name: _restored(values[name], histograms[name].cells(batch), weights, histograms[name])
        for name in names
    }
    now = scorer.probabilities(batch)[0]

    def effect(changed: dict[str, np.ndarray]) -> DriftEffect:
        without = scorer.probabilities(batch_of(values | changed, columns))[0]
        return _effect(scorer, now, without, weights)

    return {name: effect({name: restored[name]}) for name in names}, effect(restored)


def _effect(
    scorer: Scorer, now: np.ndarray, without: np.ndarray, weights: np.ndarray
) -> DriftEffect:
    means_now, means_without = weights @ now, weights @ without
    answers_now, answers_without = scorer.rule.decide(now), scorer.rule.decide(without)
    if (positive := positive_class(scorer.model.class_counts)) is None:
        shown = np.abs(means_now - means_without).argmax()
    else:
        shown = scorer.places[positive]
    # Each is a mean total variation distance.
    shift, spread = (weights @ np.abs(without - other).sum(1) / 2 for other in (now, means_without))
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


def _restored(
    values: np.ndarray, cells: np.ndarray, weights: np.ndarray, training: Histogram
) -> np.ndarray:
    """The values with the shares of training. A row that stays in its cell keeps its value.

    Numbers keep their order, so the richest applicant stays the richest. Of categories, as few
    cells change as can.
    """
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
