"""How the training rows were spread over each column's values, and over the predictions.

Numbers come from the profile, and categories from the terms, which have counted every row.
"""

from dataclasses import dataclass, replace

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.values import QUANTITIES, Quantity
from tallybayes.kernels.tallies import summed_rows
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.model.training import BINS, QuantileSketch, equal_share_groups, sketched_values
from tallybayes.terms.forms import Axis, Bins, Categories, LookupTable, Reading, SparseTable
from tallybayes.terms.plain import FormReader, cells_of_numbers

# A value gets a cell of its own if it is among the commonest, and not so rare that its count is
# mostly luck. In a column of few values, all do.
_MOST_VALUES = 30
_FEWEST_ROWS_OF_VALUE = 20


@dataclass
class Histogram:
    """Training rows in the cells of one axis, whose last cell is for an empty value."""

    axis: Axis
    # Cells by classes, as summed weights. Predictions are not told apart by class.
    counts: np.ndarray
    # The number of rows that it was made from, for telling a change from chance.
    sample_size: float
    # For numbers: a typical value in each cell, and NaN in the last.
    positions: np.ndarray | None = None
    # For numbers: the chance that two training rows hold the same value, or 1 if it is not known.
    repeat_chance: float = 1.0

    @property
    def shares(self) -> np.ndarray:
        return self.counts.sum(1) / self.counts.sum()

    @property
    def mean(self) -> float:
        """Of the numbers that are not empty."""
        assert self.positions is not None
        return float(np.average(self.positions[:-1], weights=self.counts[:-1].sum(1)))

    def cells(self, batch: Batch) -> np.ndarray:
        """The cell of each row of a bound batch. A text is binned by its length."""
        if batch.column(self.axis.column).type == "text":
            return self.cells_of(sketched_values(batch, self.axis.column))
        return FormReader(batch).cells(self.axis)

    def cells_of(self, numbers: np.ndarray) -> np.ndarray:
        assert isinstance(self.axis, Bins)
        return cells_of_numbers(self.axis, numbers)

    def coarsened(self, most_cells: int) -> tuple["Histogram", np.ndarray]:
        """Numbers in about this many ranges of equal share, and the new cell of each old one."""
        assert isinstance(self.axis, Bins) and self.positions is not None
        rows = self.counts.sum(1)
        # A range with no rows joins the one below it, or at the start the one above.
        has_rows = rows[:-1] > 0
        if not has_rows.any():
            return self, np.arange(len(rows))
        is_code = np.isin(self.positions[:-1], self.axis.special)
        ranges = equal_share_groups(rows[:-1][has_rows], most_cells, is_code[has_rows])
        ranges = ranges[np.maximum(has_rows.cumsum() - 1, 0)]
        into = np.append(ranges, ranges[-1] + 1)
        edges = [self.axis.edges[index] for index in np.flatnonzero(np.diff(ranges))]
        axis = replace(self.axis, edges=edges)
        positions = np.bincount(into, self.positions * rows) / np.bincount(into, rows).clip(1e-300)
        counts = summed_rows(axis.size, (self.counts, into))
        return Histogram(axis, counts, self.sample_size, positions), into


def training_histograms(model: Model) -> dict[str, Histogram]:
    """A few cells for each column whose spread in training is known."""
    histograms = {}
    for name in model.schema.used:
        column_type = model.schema.binding.columns[name].type
        quantity = QUANTITIES[column_type][0] if column_type in QUANTITIES else None
        if sketched := sketched_histogram(model, name):
            histograms[name] = sketched
        elif tallied := tallied_histogram(model, name, quantity):
            histograms[name] = tallied.coarsened(BINS)[0] if quantity else _commonest(tallied)
    return {name: _with_true_size(model, histogram) for name, histogram in histograms.items()}


def prediction_histograms(model: Model) -> list[Histogram] | None:
    """For each class, its probability over the training rows, if that is known.

    The model has seen these rows, so it is surer of them than it will be of new ones.
    """
    profile = model.profile
    histograms = [
        _from_sketch(sketch, "", "number", profile.sample_size) for sketch in profile.predictions
    ]
    return [_with_true_size(model, histogram) for histogram in histograms] or None


def _with_true_size(model: Model, histogram: Histogram) -> Histogram:
    """With the sample size counted in independent observations."""
    size, independence = max(histogram.sample_size, 1), model.training.independence
    if independence >= 1:
        # Each row is a line of a frequency table.
        return replace(histogram, sample_size=size * independence)
    # Related rows add to the variance that a sample of independent rows would have.
    excess = (1 / independence - 1) / max(model.rows, 1)
    return replace(histogram, sample_size=1 / (1 / size + excess))


def sketched_histogram(model: Model, name: str) -> Histogram | None:
    """From the profile of the training rows."""
    profile = model.profile
    if name not in profile.sketches:
        return None
    quantity = QUANTITIES.get(model.schema.binding.columns[name].type, ("number",))[0]
    histogram = _from_sketch(profile.sketches[name], name, quantity, profile.sample_size)
    histogram.repeat_chance = profile.repeat_chances.get(name, 1.0)
    if name in profile.ranges and quantity != "hour":
        # The sketch of a column with no weight is rounded, and only its range is rounded outward.
        assert isinstance(histogram.axis, Bins)
        histogram.axis.low, histogram.axis.high = profile.ranges[name]
    return histogram


def tallied_histogram(model: Model, name: str, quantity: Reading | None) -> Histogram | None:
    """From the finest table that reads this quantity of a column, or with None its categories."""
    candidates = [
        (form, index, axis)
        for form in model.forms_by_column[name]
        if isinstance(form, LookupTable | SparseTable) and form.counts.any()
        for index, axis in enumerate(form.axes)
        if isinstance(axis, Axis) and (axis.column, quantity_of(axis)) == (name, quantity)
    ]
    if not candidates:
        return None
    table, index, axis = max(candidates, key=lambda own: (own[2].size, -len(own[0].axes)))
    if isinstance(table, SparseTable):
        cells = table.keys // table.factors[index] % axis.size
        counts = summed_rows(axis.size, (table.counts, cells))
    else:
        counts = table.counts.sum(tuple(set(range(len(table.axes))) - {index}))
    if isinstance(model.settings, Classic):
        # A classic term does not count empty cells.
        empty = model.class_counts - counts[:-1].sum(0)
        counts[-1] = np.where(empty > 1e-9 * model.class_counts, empty, 0)
    return Histogram(axis, counts, model.rows, _middles(axis) if isinstance(axis, Bins) else None)


def quantity_of(axis: Axis) -> Reading | None:
    return axis.quantity if isinstance(axis, Bins) else None


def _middles(bins: Bins) -> np.ndarray:
    """A number inside each range, and NaN for the empty cell."""
    edges = bins.edges or [0.0]
    low = min(bins.low, edges[0]) if np.isfinite(bins.low) else edges[0]
    high = bins.high if edges[-1] < bins.high < np.inf else np.nextafter(edges[-1], np.inf)
    bounds = np.array([low, *bins.edges, high])
    # The edge beside a special code lies in the empty gap, so that range's rows are at its other.
    is_code = np.isin(np.arange(len(bounds) - 1), np.searchsorted(bins.edges, bins.special))
    firsts = np.where(np.append(False, is_code[:-1]), bounds[1:] - bins.whole, bounds[:-1])
    lasts = np.where(np.append(is_code[1:], False), bounds[:-1] + bins.whole, bounds[1:])
    middles = np.maximum(firsts / 2 + lasts / 2, np.nextafter(bounds[:-1], np.inf))
    middles[0] = min(middles[0], bounds[1])
    if bins.whole:
        rounded = middles.round()
        is_inside = cells_of_numbers(bins, rounded) == np.arange(len(middles))
        middles = np.where(is_inside, rounded, middles)
    middles[np.searchsorted(bins.edges, bins.special)] = bins.special
    return np.append(middles, np.nan)


def _from_sketch(
    sketch: QuantileSketch, column: str, quantity: Quantity, sample_size: float
) -> Histogram:
    counts, positions = sketch.counts * sketch.unit, [*sketch.means, np.nan]
    if not sketch.means:
        # An axis has at least one range, even where every cell was empty.
        counts, positions = np.vstack([0 * counts, counts]), [0.0, np.nan]
    low, high = min(sketch.lows, default=-np.inf), max(sketch.highs, default=np.inf)
    axis = Bins(column, quantity, sketch.edges, sketch.whole, low, high)
    return Histogram(axis, counts, sample_size, np.array(positions))


def _commonest(histogram: Histogram) -> Histogram:
    """The commonest values, each in its own cell, and all others together."""
    axis = histogram.axis
    assert isinstance(axis, Categories)
    rows = histogram.shares * histogram.sample_size
    cells = np.asarray(axis.cells, np.int64)
    is_alone = (np.bincount(cells)[cells] == 1) & (cells != axis.other)
    if len(cells) > _MOST_VALUES:
        is_alone &= rows[cells] >= _FEWEST_ROWS_OF_VALUE
    candidates = np.flatnonzero(is_alone)
    kept = np.sort(candidates[np.argsort(-rows[cells[candidates]], kind="stable")[:_MOST_VALUES]])
    coarse = Categories.each_apart(axis.column, [axis.values[index] for index in kept])
    into = np.full(axis.size, coarse.other)
    into[cells[kept]], into[-1] = coarse.cells, coarse.size - 1
    counts = summed_rows(coarse.size, (histogram.counts, into))
    return Histogram(coarse, counts, histogram.sample_size)
