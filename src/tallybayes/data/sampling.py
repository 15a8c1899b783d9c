"""A bounded random sample of a table's rows, drawn part by part and merged like a tally.

Each row gets a *lot* from 0 to 1, and is in the sample if its lot is below the sampling rate. As
more rows come, the rate falls and the sample is thinned.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.hashing import (
    Cells,
    are_distinct,
    copy_numbers,
    mixed,
    shuffled_ranks,
    value_keys,
)
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows
from tallybayes.data.values import Coded

# Gives each row's share of the room in a sample, for rows that are larger than usual.
Room = Callable[[Batch], np.ndarray]

# A sample may outgrow its room by this factor before it is thinned, since thinning copies it.
_SLACK = 1.25
# Pieces are joined only when there are this many, since joining copies them too.
_MOST_PIECES = 32
# A rare class keeps this many rows, if all such classes add at most this share to the sample.
_RARE_ROWS, _RARE_SHARE = 1000, 0.25
# A row that stands more often than this is a common value, and is drawn in proportion.
_MOST_COPIES = 12


@dataclass
class Sample:
    """The rows that were drawn. Each stands for 1 / `rate` rows, unless its class is rare."""

    # In the table's order. Each has its own `levels`.
    pieces: list[Rows]
    lots: list[np.ndarray]
    rate: float
    # The room that all the rows seen would take: 10 if a tenth of them fit.
    load: float
    # Where rare classes are drawn more: by label, the rows seen and their load.
    class_rows: Counter[Any] = field(default_factory=Counter)
    class_loads: Counter[Any] = field(default_factory=Counter)
    # The hashes of all the rows seen, if the sampler keeps them.
    hashes: list[np.ndarray] = field(default_factory=list)

    def rows(self) -> Rows:
        """All the pieces, which must come from one table."""
        return Rows.joined(*self.pieces)

    def merged(self, later: "Sample") -> "Sample":
        rate = min(self.rate, later.rate)
        both = Sample(
            self.pieces + later.pieces,
            self.lots + later.lots,
            rate,
            self.load + later.load,
            self.class_rows + later.class_rows,
            self.class_loads + later.class_loads,
            self.hashes + later.hashes,
        )
        # Where rare classes are drawn more, each has a rate of its own, which falls as rows come.
        wanted = rate * both.class_rows.total() * (1 + _RARE_SHARE)
        is_over = sum(map(len, both.lots)) > _SLACK * wanted if wanted else self.rate != later.rate
        if rate * both.load > _SLACK:
            both = both.fitted()
        elif is_over:
            both = both.thinned(rate)
        return both.compacted() if len(both.pieces) > _MOST_PIECES else both

    def fitted(self) -> "Sample":
        """Thinned until it fits its room."""
        return self.thinned(min(self.rate, 1 / self.load)) if self.load > 1 else self

    def thinned(self, rate: float) -> "Sample":
        pieces, lots = [], []
        for piece, own_lots, keep in zip(self.pieces, self.lots, self._kept(rate), strict=True):
            if keep.any():
                # Without a copy, the strings of the rows that go would stay in memory.
                pieces.append(piece if keep.all() else piece.take(np.flatnonzero(keep), copy=True))
                lots.append(own_lots[keep])
        return replace(self, pieces=pieces, lots=lots, rate=rate)

    def _kept(self, rate: float) -> list[np.ndarray]:
        """For each piece, the rows that stay at this rate."""
        if rate == 1 or not (self.class_rows and self.pieces):
            return [lots < rate for lots in self.lots]
        place = {label: index for index, label in enumerate(self.class_rows)}
        rows = np.array([self.class_rows[label] for label in place])
        loads = np.array([self.class_loads[label] for label in place])
        rates = np.maximum(rate, np.minimum(_RARE_ROWS / rows, _RARE_SHARE / len(place) / loads))
        labels = [
            np.array([place[label] for label in piece.levels])[piece.labels]
            for piece in self.pieces
        ]
        # Every class keeps at least the row with its lowest lot.
        lowest = np.ones(len(place))
        for own_labels, lots in zip(labels, self.lots, strict=True):
            np.minimum.at(lowest, own_labels, lots)
        limits = np.maximum(rates, lowest)
        return [lots <= limits[own] for own, lots in zip(labels, self.lots, strict=True)]

    def compacted(self) -> "Sample":
        """With neighbouring pieces joined, where their columns are read by the same rules."""
        if len(self.pieces) < 2:
            return self
        pieces, lots = [], []
        pairs = zip(self.pieces, self.lots, strict=True)
        for _, alike in groupby(pairs, lambda pair: pair[0].batch.binding.columns):
            own_pieces, own_lots = zip(*alike, strict=True)
            pieces.append(Rows.joined(*own_pieces))
            lots.append(np.concatenate(own_lots))
        return replace(self, pieces=pieces, lots=lots)

    @property
    def has_common_rows(self) -> bool:
        """Whether some row is known to stand too often for all its copies to be drawn together."""
        if not self.hashes:
            return False
        hashes = np.concatenate(self.hashes)
        hashes.sort()
        return bool((hashes[_MOST_COPIES:] == hashes[:-_MOST_COPIES]).any())


@dataclass(frozen=True)
class Sampler:
    """Draws about `size` rows by their positions. The work follows the sample, not the table."""

    size: int
    expected_rows: int
    # Rows that are added to an earlier sample need a seed of their own.
    seed: int = 0

    def draw(self, rows: Rows, most_rate: float = 1) -> Sample:
        """One part's share of the sample, as a copy that does not keep the table in memory."""
        count = len(rows.labels)
        rate = min(self.size / max(self.expected_rows, count, 1), most_rate)
        positions = np.arange(math.ceil(count * rate))
        if count and rate < 1:
            # One row from each stretch, at a random place: even steps could follow a cycle.
            offsets = shuffled_ranks(positions + (rows.ids[0] + 1), self.seed)
            positions = ((positions + offsets) / rate).astype(np.int64)
            positions = positions[positions < count]
        if not len(positions):
            return Sample([], [], rate, count / self.size)
        lots = rate * shuffled_ranks(rows.ids[positions], self.seed + 1)
        return Sample([rows.take(positions, copy=True)], [lots], rate, count / self.size)


@dataclass(frozen=True)
class ContentSampler:
    """Draws labelled rows by a hash of their cells, so that their order changes nothing.

    Copies of a row share a lot, so a sample that holds one holds them all, unless they are common.
    """

    size: int
    expected_rows: int
    columns: Sequence[Column] = ()
    room: Room | None = None
    # True if the whole table is known to fit, so that no row needs a lot.
    takes_all: bool = False
    # Whether there is memory for every row's hash, by which common rows are found.
    keeps_hashes: bool = False
    # Every row's id and lot, from `with_copies_counted`.
    known_lots: tuple[np.ndarray, np.ndarray] | None = None

    def draw(self, rows: Rows) -> Sample:
        count = len(rows.labels)
        rate = min(self.size / max(self.expected_rows, 1), 1)
        if not count:
            return Sample([], [], rate, 0)
        if self.takes_all:
            return Sample([rows], [np.zeros(count)], 1, count / self.size)
        hashes = []
        if self.known_lots:
            ids, all_lots = self.known_lots
            lots = all_lots[np.searchsorted(ids, rows.ids)]
        else:
            # A part cannot know how many copies the other parts hold, so it salts its own apart.
            keys = Cells.of(rows.batch, self.columns).row_keys()
            lots = _lots(keys, mixed(keys, int(rows.ids[0])))
            hashes = [keys] if self.keeps_hashes else []
        shares = np.full(count, 1 / self.size)
        if self.room:
            shares = np.maximum(shares, self.room(rows.batch))

        def by_class(amounts: np.ndarray | None) -> Counter[Any]:
            sums = np.bincount(rows.labels, amounts, rows.classes).tolist()
            return Counter(dict(zip(rows.levels, sums, strict=True)))

        load = float(shares.sum())
        sample = Sample([rows], [lots], 1, load, by_class(None), by_class(shares), hashes)
        return sample.thinned(min(rate, 1 / load))

    def keys_of(self, rows: Rows) -> list[list[np.ndarray]]:
        """What `with_copies_counted` needs of each part, in a list that adds across parts."""
        rows = rows.with_classes((), fold=False).counted()
        if not len(rows.labels):
            return []
        keys = Cells.of(rows.batch, self.columns).row_keys()
        with_label = mixed(keys, value_keys(Coded(rows.labels, rows.levels)))
        groups = [] if rows.groups is None else [rows.groups]
        return [[rows.ids, keys, with_label, rows.weights, *groups]]

    def with_copies_counted(self, keys_by_part: list[list[np.ndarray]]) -> "ContentSampler":
        """A sampler that knows how often each row stands in the whole table."""
        ids, *keys = map(np.concatenate, zip(*keys_by_part, strict=True))
        return replace(self, known_lots=(ids, _lots(*keys)))


def _lots(row_keys: np.ndarray, line_keys: np.ndarray, *tie_breakers: np.ndarray) -> np.ndarray:
    """One lot for all the copies of a row, but a lot each for the rows that are common values."""
    if not are_distinct(row_keys):
        _, patterns, sizes = np.unique(row_keys, return_inverse=True, return_counts=True)
        own_keys = mixed(line_keys, copy_numbers(line_keys, *tie_breakers))
        row_keys = np.where(sizes[patterns] > _MOST_COPIES, own_keys, row_keys)
    # The salt keeps the lots apart from the keys by which related rows are dealt into folds.
    return (mixed(row_keys, 1) >> np.uint64(11)) * 2.0**-53
