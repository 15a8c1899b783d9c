"""Whether new rows lie where training had data: with values, and within the same ranges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.data.batch import BLOCK_CELLS, Batch
from tallybayes.data.quantities import QUANTITIES
from tallybayes.errors import Message
from tallybayes.model.model import Model, once_per_model
from tallybayes.model.remarks import FEWEST_CELLS, InspectedCells
from tallybayes.model.training import SampledRows, joined_ranges, joined_samples
from tallybayes.terms.forms import Bins, LookupTable

# A glance at this many rows of a batch shows what most of a column is like.
_ROWS_INSPECTED = 200

Ranges = dict[str, tuple[float, float]]


class _Coverage(NamedTuple):
    """By column, numbers first: the share of rows with a value, and the numbers' ranges."""

    numeric: list[str]
    others: list[str]
    filled: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


def inspect_cells(model: Model, batch: Batch) -> InspectedCells | None:
    """Count the empty and the outlying cells in some rows from all over a bound batch."""
    if batch.rows < FEWEST_CELLS or not (coverage := _coverage(model)).filled.size:
        return None
    # Scoring has already read a small batch, so reading all of it costs less than taking rows.
    if batch.rows > _ROWS_INSPECTED and batch.rows * batch.width > BLOCK_CELLS:
        batch = batch.take(np.linspace(0, batch.rows - 1, _ROWS_INSPECTED).astype(np.int64))
    numbers, is_filled = _read(batch, coverage.numeric, coverage.others)
    outside = np.zeros(len(coverage.filled), np.int64)
    outside[: numbers.shape[1]] = ((numbers < coverage.lows) | (numbers > coverage.highs)).sum(0)
    columns = coverage.numeric + coverage.others
    # A batch that was read whole must not outweigh the larger ones that were sampled.
    rows = min(batch.rows, _ROWS_INSPECTED)
    scale = rows / batch.rows
    return InspectedCells(columns, coverage.filled, rows, scale * is_filled.sum(0), scale * outside)


def far_value_notes(model: Model, row: Batch) -> list[Message]:
    """A note if any numbers of one bound row are far from those of the training rows.

    The ranges may come from a sample, so a number must miss its range by that range's width.
    """
    coverage = _coverage(model)
    if not coverage.numeric:
        return []
    numbers, widths = row.numbers(coverage.numeric)[0], coverage.highs - coverage.lows
    is_far = (numbers < coverage.lows - widths) | (numbers > coverage.highs + widths)
    if not is_far.any():
        return []
    return [
        Message(
            "far-values",
            "In {columns:list}, this row is far outside the range seen in training. "
            "Check the units; the prediction may not hold for such a row.",
            columns=[coverage.numeric[index] for index in np.flatnonzero(is_far)],
        )
    ]


def sample_coverage(
    model: Model, samples: Sequence[SampledRows]
) -> tuple[dict[str, float], Ranges]:
    """By column: the weighted share of the rows that have a value, and the range of numbers."""
    numeric, others = _columns(model)
    total = sum(sample.weights.sum() for sample in samples)
    filled, ranges = np.zeros(len(numeric) + len(others)), Ranges()
    for sample in samples:
        numbers, is_filled = _read(sample.batch, numeric, others)
        filled += (is_filled * sample.weights[:, None]).sum(0) / total
        ends = zip(np.fmin.reduce(numbers).tolist(), np.fmax.reduce(numbers).tolist(), strict=True)
        own = {name: end for name, end in zip(numeric, ends, strict=True) if np.isfinite(end).all()}
        ranges = joined_ranges(ranges, own)
    return dict(zip(numeric + others, filled.round(6).tolist(), strict=True)), ranges


@once_per_model
def _coverage(model: Model) -> _Coverage:
    """This runs before a prediction, so it does without the slower parts of the summary."""
    summary, samples = model.training.summary, joined_samples(model.training.samples)
    filled, ranges = sample_coverage(model, samples) if samples else ({}, {})
    if summary and summary.filled:
        # A loaded model, perhaps with rows added since.
        share = min(summary.weight / model.class_counts.sum(), 1)
        filled = {
            name: share * earlier + (1 - share) * filled.get(name, earlier)
            for name, earlier in summary.filled.items()
        }
        ranges = joined_ranges(summary.ranges, ranges)
    elif summary or not samples:
        # Added rows may widen a known range, but alone they do not show the whole of one.
        filled, earlier_ranges = _coverage_of_tables(model)
        later_ranges = {name: ranges[name] for name in ranges.keys() & earlier_ranges.keys()}
        ranges = joined_ranges(earlier_ranges, later_ranges)
    numeric, others = _columns(model)
    ends = np.array([ranges.get(name, (-np.inf, np.inf)) for name in numeric], float)
    ends = ends.reshape(-1, 2)
    # New rows are later than the training rows as a matter of course. So a date is outside only
    # when it is further ahead than the training rows reach back.
    is_date = [model.schema.binding.columns[name].type == "date" for name in numeric]
    ends[is_date, 1] += ends[is_date, 1] - ends[is_date, 0]
    # The margin keeps a number inside its range when it comes back in single precision.
    margins = 1e-6 * np.abs(ends).max(1)
    shares = np.array([filled.get(name, 0.0) for name in numeric + others])
    return _Coverage(numeric, others, shares, ends[:, 0] - margins, ends[:, 1] + margins)


def _coverage_of_tables(model: Model) -> tuple[dict[str, float], Ranges]:
    """What the tallies tell, for a model that was saved without a summary."""
    filled, ranges = {}, {}
    for form in reversed(model.forms):
        if isinstance(form, LookupTable) and len(form.axes) == 1:
            (axis,) = form.axes
            filled[axis.column] = min(form.counts[:-1].sum() / model.class_counts.sum(), 1)
            if isinstance(axis, Bins) and axis.quantity in ("number", "date"):
                ranges[axis.column] = axis.low, axis.high
    return filled, ranges


def _columns(model: Model) -> tuple[list[str], list[str]]:
    """The used columns of numbers, dates and times; and those of categories and texts."""
    types = {name: model.schema.binding.columns[name].type for name in model.schema.used}
    numeric = [name for name in types if types[name] in QUANTITIES]
    return numeric, [name for name in types if types[name] in ("category", "text")]


def _read(batch: Batch, numeric: list[str], others: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The numbers, and rows by all columns of whether a cell has a value."""
    numbers = batch.numbers(numeric) if numeric else np.zeros((batch.rows, 0))
    is_filled = ~np.isnan(numbers)
    return numbers, np.hstack([is_filled, batch.filled(others)]) if others else is_filled
