"""Drawing a bounded sample of a table's rows, by their content and not by their order.

Each row gets a lot from 0 to 1, which is a hash of its cells, and the rows with the lowest lots are
drawn. Copies of a row have one lot, so a sample that holds one holds them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallybayes.checks.cells import Cells, copy_numbers, value_keys
from tallybayes.data.batch import Batch
from tallybayes.data.hashing import are_distinct, mixed
from tallybayes.data.schema import Column
from tallybayes.data.source import MemoryPart, Rows, Source
from tallybayes.learning.runners import Runner

# A rare class keeps this many rows, if that adds no more than a quarter to the sample.
_RARE_ROWS = 1000
# A row that stands more often than this is a common value, and is drawn in proportion.
_MOST_COPIES = 12


@dataclass
class Piece:
    """The drawn rows of one part of a table."""

    batch: Batch
    labels: np.ndarray
    weights: np.ndarray
    ids: np.ndarray
    groups: np.ndarray | None
    # None until the sample has to be thinned.
    lots: np.ndarray | None = None

    def where(self, keep: np.ndarray) -> "Piece":
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        groups, lots = (None if keys is None else keys[rows] for keys in (self.groups, self.lots))
        batch = self.batch.take(rows)
        return Piece(batch, self.labels[rows], self.weights[rows], self.ids[rows], groups, lots)


@dataclass
class Lottery:
    """The rule by which a table's sample is drawn."""

    columns: Sequence[Column]
    size: int
    # The share of rows to draw. It is an estimate for a large file.
    rate: float
    # Every row's lot, for a table that is in memory.
    all_lots: np.ndarray | None = None

    @classmethod
    def of(cls, source: Source, columns: Sequence[Column], size: int, runner: Runner) -> "Lottery":
        lottery = cls(columns, size, size / max(source.rows, 1))
        parts = source.parts
        if lottery.rate < 1 and isinstance(parts, list) and isinstance(parts[0], MemoryPart):
            keyed = runner.map(lambda part: _line_keys(part.read(), columns), parts)
            lottery.all_lots = _lots(*map(np.concatenate, zip(*keyed, strict=True)))
        return lottery

    def thinned(self, pieces: list[Piece], classes: int) -> list[Piece]:
        """The rows whose lots are below the rate, and the lowest few of each class."""
        if self.rate >= 1 and sum(piece.batch.rows for piece in pieces) <= 2 * self.size:
            return pieces
        all_lots = [self._lots_of(piece) for piece in pieces]
        lots = np.concatenate(all_lots)
        labels = np.concatenate([piece.labels for piece in pieces])
        keep = lots < self.rate
        if np.count_nonzero(keep) > 2 * self.size:
            # The table was much longer than its estimate.
            keep = lots <= _kth_lowest(lots, 2 * self.size)
        fewest = max(min(_RARE_ROWS, self.size // (4 * classes)), 1)
        for label in np.flatnonzero(np.bincount(labels, keep) < fewest):
            if (in_class := labels == label).any():
                keep |= in_class & (lots <= _kth_lowest(lots[in_class], fewest))
        masks = np.split(keep, np.cumsum(list(map(len, all_lots)))[:-1])
        return [
            replace(piece, lots=own_lots).where(mask)
            for piece, own_lots, mask in zip(pieces, all_lots, masks, strict=True)
            if mask.any()
        ]

    def _lots_of(self, piece: Piece) -> np.ndarray:
        if piece.lots is not None:
            return piece.lots
        if self.all_lots is not None:
            return self.all_lots[piece.ids]
        # A part cannot know how many copies the other parts hold, so it salts its own apart.
        keys = Cells.of(piece.batch, self.columns).row_keys()
        return _lots(keys, mixed(keys, int(piece.ids[0])))


def _line_keys(rows: Rows, columns: Sequence[Column]) -> list[np.ndarray]:
    """A hash of each row's cells, one that also covers its label, and any weights and groups."""
    assert rows.labels is not None
    row_keys = Cells.of(rows.batch, columns).row_keys()
    extras = [values for values in (rows.weights, rows.groups) if values is not None]
    return [row_keys, mixed(row_keys, value_keys(rows.labels)), *extras]


def _lots(row_keys: np.ndarray, line_keys: np.ndarray, *tie_breakers: np.ndarray) -> np.ndarray:
    """One lot for all the copies of a row, but a lot each for the rows that are common values."""
    if not are_distinct(row_keys):
        _, patterns, sizes = np.unique(row_keys, return_inverse=True, return_counts=True)
        # Where most rows repeat, whole patterns would be too coarse a sample of them.
        is_common = (sizes[patterns] > _MOST_COPIES) | (len(sizes) < len(row_keys) / 3)
        own_keys = mixed(line_keys, copy_numbers(line_keys, *tie_breakers))
        row_keys = np.where(is_common, own_keys, row_keys)
    # The salt keeps the lots apart from the keys by which related rows are dealt into folds.
    return mixed(row_keys, 1) / 2.0**64


def _kth_lowest(values: np.ndarray, k: int) -> float:
    index = min(k, len(values)) - 1
    return np.partition(values, index)[index]
