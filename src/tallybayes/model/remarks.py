"""What scoring met that the user should hear of. It adds across batches, and is worded once."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tallybayes.errors import Message

# So few cells prove nothing about a column.
FEWEST_CELLS = 5
# A shortfall of values must pass this many standard errors, so that chance raises no note.
_STANDARD_ERRORS = 3


@dataclass
class InspectedCells:
    """For each column, how some new rows compare with training."""

    columns: list[str]
    # The share of training rows that had a value.
    filled_in_training: np.ndarray
    # The rows inspected, those with a value, and those with one outside the training range.
    rows: int
    filled: np.ndarray
    outside: np.ndarray

    def __add__(self, other: Self) -> Self:
        filled, outside = self.filled + other.filled, self.outside + other.outside
        return replace(self, rows=self.rows + other.rows, filled=filled, outside=outside)

    def notes(self) -> list[Message]:
        expected = self.rows * self.filled_in_training
        noise = np.sqrt(expected * np.maximum(1 - self.filled_in_training, 0))
        is_emptied = (self.filled < expected / 2) & (
            expected - self.filled > _STANDARD_ERRORS * noise
        )
        is_outside = (self.outside > self.filled / 2) & (self.filled >= FEWEST_CELLS)
        notes = []
        if self.rows >= FEWEST_CELLS and is_emptied.any():
            notes.append(
                Message(
                    "empty-columns",
                    "Most cells of {columns:list} are empty, far more than in training. "
                    "Predictions are weaker without them; check that the data is complete.",
                    columns=[self.columns[index] for index in np.flatnonzero(is_emptied)],
                )
            )
        if is_outside.any():
            notes.append(
                Message(
                    "outside-range",
                    "Most values of {columns:list} are outside the range seen in training. "
                    "Check the units; the predictions may not hold for such rows.",
                    columns=[self.columns[index] for index in np.flatnonzero(is_outside)],
                )
            )
        return notes


@dataclass
class Remarks:
    # By column, the cells whose category training never saw.
    unseen: Counter[str] = field(default_factory=Counter)
    # Rows in which every class had probability zero.
    undecided: int = 0
    cells: InspectedCells | None = None
    # By column, the texts that were not cut into words as those of training were.
    uncut: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: Self) -> "Remarks":
        cells = (
            self.cells + other.cells if self.cells and other.cells else self.cells or other.cells
        )
        undecided = self.undecided + other.undecided
        return Remarks(self.unseen + other.unseen, undecided, cells, self.uncut + other.uncut)

    def notes(self) -> list[Message]:
        notes = self.cells.notes() if self.cells else []
        if self.unseen:
            by_column = [
                Message("unseen-in-column", "{name:q} ({cells:,})", name=name, cells=cells)
                for name, cells in self.unseen.most_common()
            ]
            notes.append(
                Message(
                    "unseen-values",
                    "Met {count:values} that training never saw, in {columns:join}.",
                    count=self.unseen.total(),
                    columns=by_column,
                )
            )
        for name, texts in self.uncut.items():
            notes.append(
                Message(
                    "uncut-text",
                    "Column {name:q} was cut into words in training. In {count:rows} it is not, "
                    "and has only words that training never saw. Cut new text in the same way.",
                    name=name,
                    count=texts,
                )
            )
        if self.undecided:
            notes.append(
                Message(
                    "undecided-rows",
                    "In {count:rows} every class has probability zero, so the prior decided. "
                    "Smooth the counts to avoid this: alpha 1 is Laplace smoothing.",
                    count=self.undecided,
                )
            )
        return notes
