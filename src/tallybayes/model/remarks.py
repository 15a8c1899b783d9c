"""What scoring met that the user should hear of. It adds across batches, and is worded once."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

import numpy as np

from tallybayes.data.batch import BLOCK_CELLS, Batch
from tallybayes.data.input_schema import InputSchema
from tallybayes.errors import Message, translatable
from tallybayes.model.training import Profile, profiled_columns, read_profiled

# So few cells prove nothing about a column.
_FEWEST_CELLS = 5
# A shortfall of values must pass this many standard errors, so that chance raises no note.
_STANDARD_ERRORS = 3
# A glance at this many rows of a batch shows what most of a column is like.
_ROWS_INSPECTED = 200
# Among many rows, a column with a long tail has a few far values as a matter of course.
_USUAL_SHARE_FAR = 0.05

_MOST_EMPTY = translatable(
    "Most cells of {columns:list} are empty, far more than in training. "
    "Predictions are weaker without them; check that the data is complete."
)
_MOST_OUTSIDE = translatable(
    "Most values of {columns:list} are outside the range seen in training. "
    "Check the units; the predictions may not hold for such rows."
)
_SOME_FAR = translatable(
    "In {columns:list}, some rows are far outside the range seen in training. "
    "Check the units; the predictions may not hold for such rows."
)
_ONE_FAR = translatable(
    "In {columns:list}, this row is far outside the range seen in training. "
    "Check the units; the prediction may not hold for such a row."
)
_UNSEEN = translatable("Met {count:values} that training never saw, in {columns:join}.")
_UNCUT = translatable(
    "Column {name:q} was cut into words in training. In {count:rows} it is not, so the model cut "
    "it by its own vocabulary. Cut new text in the same way for the best answers."
)
_UNDECIDED = translatable(
    "In {count:rows} every class has probability zero, so the prior decided. "
    "Smooth the counts to avoid this: alpha 1 is Laplace smoothing."
)


@dataclass
class InspectedCells:
    """For each column, how some new rows compare with training."""

    columns: list[str]
    # The share of training rows that had a value.
    filled_in_training: np.ndarray
    # The rows inspected, and by column those with a value, outside the range, and far outside it.
    rows: int
    counts: np.ndarray

    def __add__(self, other: Self) -> Self:
        return replace(self, rows=self.rows + other.rows, counts=self.counts + other.counts)

    def notes(self) -> list[Message]:
        filled, outside, far = self.counts
        expected = self.rows * self.filled_in_training
        noise = np.sqrt(expected * np.maximum(1 - self.filled_in_training, 0))
        is_emptied = (filled < expected / 2) & (expected - filled > _STANDARD_ERRORS * noise)
        is_outside = (outside > filled / 2) & (filled >= _FEWEST_CELLS)
        is_far = (far >= _USUAL_SHARE_FAR * self.rows) & ~is_outside
        findings = [
            ("empty-columns", _MOST_EMPTY, is_emptied & (self.rows >= _FEWEST_CELLS)),
            ("outside-range", _MOST_OUTSIDE, is_outside),
            ("outside-range", _ONE_FAR if self.rows == 1 else _SOME_FAR, is_far),
        ]
        return [
            Message(kind, template, columns=list(compress(self.columns, is_found)))
            for kind, template, is_found in findings
            if is_found.any()
        ]


class Coverage:
    """Where training had data: which columns had values, and within what ranges."""

    def __init__(self, profile: Profile, schema: InputSchema) -> None:
        self._numeric, self._others = profiled_columns(schema)
        self._columns = self._numeric + self._others
        self._filled = np.array([profile.filled.get(name, 0.0) for name in self._columns])
        ranges = [profile.ranges.get(name, (-np.inf, np.inf)) for name in self._numeric]
        lows, highs = np.array(ranges, float).reshape(-1, 2).T
        with np.errstate(over="ignore"):
            # New rows are later than the training rows as a matter of course. So a date is outside
            # only when it is further ahead than the training rows reach back.
            is_date = [name in schema.binding.dates for name in self._numeric]
            highs = np.where(is_date, highs + (highs - lows), highs)
            # The margin keeps a number inside its range when it comes back in single precision.
            margins = 1e-6 * np.maximum(np.abs(lows), np.abs(highs))
            lows, highs, widths = lows - margins, highs + margins, highs - lows
            # The range may be a sample's, so a far number must miss it by the range's own width.
            # Bounds have the shape of one row, which NumPy then compares twice as fast.
            self._near = lows[None], highs[None]
            self._far = (lows - widths)[None], (highs + widths)[None]

    def inspect(self, batch: Batch) -> InspectedCells | None:
        """Count the empty and the outlying cells in some rows from all over a bound batch."""
        if not self._columns or (batch.rows < _FEWEST_CELLS and not self._has_far_number(batch)):
            return None
        # Scoring has already read a small batch, so reading all of it costs less than taking rows.
        if batch.rows > _ROWS_INSPECTED and batch.rows * batch.width > BLOCK_CELLS:
            batch = batch.take(np.linspace(0, batch.rows - 1, _ROWS_INSPECTED).astype(np.int64))
        numbers, is_filled = read_profiled(batch, self._numeric, self._others)
        counts = np.zeros((3, len(self._columns)))
        counts[0] = is_filled.sum(0)
        counts[1, : len(self._numeric)] = _is_outside(numbers, *self._near).sum(0)
        counts[2, : len(self._numeric)] = _is_outside(numbers, *self._far).sum(0)
        # A batch that was read whole must not outweigh the larger ones that were sampled.
        rows = min(batch.rows, _ROWS_INSPECTED)
        return InspectedCells(self._columns, self._filled, rows, counts * (rows / batch.rows))

    def _has_far_number(self, batch: Batch) -> bool:
        if not (self._numeric and batch.rows):
            return False
        return bool(np.count_nonzero(_is_outside(batch.numbers(self._numeric), *self._far)))


def _is_outside(numbers: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    return (numbers < lows) | (numbers > highs)


@dataclass
class Remarks:
    # By column: the cells whose category training never saw, and the texts that were not cut into
    # words as those of training were.
    unseen: dict[str, int] = field(default_factory=dict)
    uncut: dict[str, int] = field(default_factory=dict)
    # Rows in which every class had probability zero.
    undecided: int = 0
    cells: InspectedCells | None = None

    def __add__(self, other: Self) -> "Remarks":
        return Remarks(
            Counter(self.unseen) + Counter(other.unseen),
            Counter(self.uncut) + Counter(other.uncut),
            self.undecided + other.undecided,
            self.cells + other.cells if self.cells and other.cells else self.cells or other.cells,
        )

    def notes(self) -> list[Message]:
        notes = self.cells.notes() if self.cells else []
        if count := sum(self.unseen.values()):
            columns = [
                Message("unseen-in-column", "{name:q} ({cells:,})", name=name, cells=cells)
                for name, cells in Counter(self.unseen).most_common()
            ]
            notes.append(Message("unseen-values", _UNSEEN, count=count, columns=columns))
        for name, count in self.uncut.items():
            notes.append(Message("uncut-text", _UNCUT, name=name, count=count))
        if self.undecided:
            notes.append(Message("undecided-rows", _UNDECIDED, count=self.undecided))
        return notes
