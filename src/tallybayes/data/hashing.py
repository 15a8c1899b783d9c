"""Numbers that stand for cells and rows: equal where those are equal, in any part of a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import compress

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.spelling import canonical, folded
from tallybayes.data.values import Coded, as_level, code_objects
from tallybayes.kernels.hash_table import factorize

_EMPTY = 0
# 2^64 divided by the golden ratio, whose multiples spread most evenly.
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
# A float holds this many bits of a hash exactly.
_FLOAT_BITS = 53
# So many rows are worked on at a time, which keeps them in the processor's cache.
_BLOCK_ROWS = 8192


def mixed(keys: np.ndarray, salt: np.ndarray | int = 0) -> np.ndarray:
    """A 64-bit hash of each key with its salt, in which every bit is as if random (SplitMix64)."""
    state = keys.astype(np.uint64) + (np.atleast_1d(salt).astype(np.uint64) + 1) * GOLDEN_RATIO
    state = _stirred(state)
    return state ^ (state >> np.uint64(31))


def shuffled_ranks(ids: np.ndarray, seed: int = 0) -> np.ndarray:
    """A fixed number from 0 to 1 for each integer, as if drawn at random."""
    offset = np.uint64(seed * 0x632BE59BD9B4E019 % 2**64)
    state = (ids.astype(np.uint64) + offset) * GOLDEN_RATIO
    return (_stirred(state) >> np.uint64(11)) * 2.0**-53


def _stirred(state: np.ndarray) -> np.ndarray:
    """SplitMix64's two rounds, in place. After them the high bits are as if random."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(factor)
    return state


def _cell_keys(batch: Batch, column: Column) -> np.ndarray:
    """A 64-bit key for each cell of a column that is not numeric.

    Keys decide samples and folds, so a category's is the same however it was stored or spelt.
    """
    if column.type == "counts":
        counts = batch.counts()
        return (counts @ shuffled_ranks(np.arange(1, counts.shape[1] + 1))).view(np.uint64)
    if column.type == "vector":
        numbers = _comparable(batch.vectors(column.name)).view(np.uint64)
        return mixed(numbers, np.arange(numbers.shape[1])).sum(1)
    if column.type == "text":
        codes, texts = code_objects([text or None for text in batch.texts(column.name)])
        return _digests(texts)[codes]
    codes, levels = batch.categories(column.name)
    return _digests(map(canonical, levels))[codes]


def _digests(texts: Iterable[str]) -> np.ndarray:
    """A key for each text, and then `_EMPTY`, which the code -1 finds."""
    digests = (blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests) + _EMPTY.to_bytes(8), np.uint64)


def group_keys(subjects: Coded, ids: np.ndarray, fold: bool = False) -> np.ndarray:
    """A key for each row's subject, equal in every part. A row with an empty cell stands alone."""
    codes, levels = subjects
    texts = (str(as_level(level)) for level in levels)
    keys = _digests(map(folded, texts) if fold else texts)[codes]
    is_empty = codes < 0
    keys[is_empty] = shuffled_ranks(ids[is_empty] + 1).view(np.uint64)
    return keys


def are_distinct(keys: np.ndarray) -> bool:
    ordered = np.sort(keys)
    return bool((ordered[1:] != ordered[:-1]).all())


def first_equal(keys: np.ndarray) -> np.ndarray:
    """For each key, the position of the first that equals it."""
    _, first, sets = np.unique(keys, return_index=True, return_inverse=True)
    return first[sets]


def copy_numbers(keys: np.ndarray, *tie_breakers: np.ndarray) -> np.ndarray:
    """Counts off equal keys from 0, in the order of the `tie_breakers` if there are any."""
    _, sets, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(sizes[sets] > 1)
    order = repeated[np.lexsort([values[repeated] for values in (*tie_breakers, sets)])]
    numbers = np.zeros(len(keys), np.int64)
    numbers[order] = np.arange(len(order)) - np.searchsorted(sets[order], sets[order])
    return numbers


def value_keys(coded: Coded) -> np.ndarray:
    """A hash of each row's value, for a column with few values such as the labels."""
    return _digests(map(str, coded.levels))[coded.codes]


def row_keys(batches: Sequence[Batch], columns: Sequence[Column]) -> np.ndarray:
    """A 64-bit key for each row, equal where rows agree in these columns."""
    return np.concatenate([Cells.of(batch, columns).row_keys() for batch in batches])


@dataclass
class Cells:
    """One array of floats for each column: a number itself, or a hash of any other value."""

    names: list[str]
    values: list[np.ndarray]
    # True for numbers and dates, where near values are alike. An empty one is not finite.
    is_ordered: list[bool]

    @classmethod
    def of(cls, batch: Batch, columns: Sequence[Column]) -> "Cells":
        if not columns:
            return cls([""], [np.zeros(batch.rows)], [False])
        numeric = [column.name for column in columns if column.type in NUMERIC_TYPES]
        numbers = dict(zip(numeric, batch.numbers(numeric).T, strict=True)) if numeric else {}
        # Sorted, so that the order of the columns changes no key.
        columns = sorted(columns, key=lambda column: column.name)
        values = [
            numbers[column.name] if column.name in numbers else _hashed(batch, column)
            for column in columns
        ]
        names = [column.name for column in columns]
        return cls(names, values, [name in numbers for name in names])

    @property
    def rows(self) -> int:
        return len(self.values[0])

    def take(self, rows: np.ndarray) -> "Cells":
        """Some rows, in which empty cells equal each other."""
        values = [_comparable(column[rows]) for column in self.values]
        return Cells(self.names, values, self.is_ordered)

    def select(self, keep: Sequence[bool]) -> "Cells":
        """The columns that `keep` marks."""
        names, values = list(compress(self.names, keep)), list(compress(self.values, keep))
        return Cells(names, values, list(compress(self.is_ordered, keep)))

    def rounded(self) -> "Cells":
        """With numbers as a 32-bit float holds them, which is how copies often come back."""
        with np.errstate(over="ignore"):
            values = [
                column.astype(np.float32).astype(np.float64) if is_ordered else column
                for column, is_ordered in zip(self.values, self.is_ordered, strict=True)
            ]
        return Cells(self.names, values, self.is_ordered)

    def row_keys(self) -> np.ndarray:
        """A hash of each row, which is equal only for equal rows."""
        keys = np.zeros(self.rows, np.uint64)
        for start in range(0, self.rows, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block = keys[rows]
            for values in self.values:
                block ^= _comparable(values[rows]).view(np.uint64)
                # A round float has only high bits, which the product alone would push out.
                block ^= block >> np.uint64(32)
                block *= GOLDEN_RATIO
        return mixed(keys)


def anonymous_cells(
    batch: Batch, columns: Sequence[Column], labels: np.ndarray, *tie_breakers: np.ndarray
) -> tuple[Cells, np.ndarray]:
    """Cells in which a category is its rank by frequency, and a key for each row of them.

    Folds follow the keys. So renaming a category changes no key, and dropping some rows changes
    few: a row whose numbers are like no other row's takes its key from them alone.
    """
    names = {column.name for column in columns if column.type == "category"}
    others = (
        Cells.of(batch, [column for column in columns if column.name not in names])
        if len(names) < len(columns)
        else None
    )
    keys = others.row_keys() if others else np.zeros(batch.rows, np.uint64)
    if not names:
        return others or Cells.of(batch, []), keys
    codes = {name: _value_numbers(batch, name) for name in sorted(names)}
    sizes = {name: np.bincount(own) for name, own in codes.items()}
    # Equally frequent values are ordered by a summed hash of their rows, which needs no name.
    by_size = Cells(list(codes), [sizes[name][own] for name, own in codes.items()], [])
    colours = (mixed(by_size.row_keys() ^ keys, labels) >> np.uint64(40)).astype(float)
    # If those are equal too, the rows' weights or groups decide, and never their order.
    deciders = [*(own.astype(float) for own in tie_breakers if np.ptp(own)), colours]
    ranks = []
    for name, own in codes.items():
        sums = [np.bincount(own, each) for each in deciders]
        ranks.append(np.argsort(np.lexsort((*sums, -sizes[name])))[own] * 1.0)
    cells = Cells(list(codes), ranks, [False] * len(ranks))
    sets = factorize(keys).ids
    keys = np.where(np.bincount(sets)[sets] > 1, mixed(cells.row_keys(), keys), keys)
    if others:
        cells = Cells(
            others.names + cells.names, others.values + ranks, others.is_ordered + cells.is_ordered
        )
    return cells, keys


def _value_numbers(batch: Batch, name: str) -> np.ndarray:
    """A number from 0 for each value of a category column, and one for its empty cells."""
    if batch.column(name).fold:
        return factorize(_cell_keys(batch, batch.column(name))).ids
    return batch.categories(name).codes.astype(np.intp) + 1


def _comparable(numbers: np.ndarray) -> np.ndarray:
    """With one pattern of bits for each value: 0.0 for -0.0, and infinity for NaN."""
    values = np.add(numbers, 0.0, dtype=np.float64)
    return np.fmin(values, np.inf, out=values)


def _hashed(batch: Batch, column: Column) -> np.ndarray:
    return (_cell_keys(batch, column) >> np.uint64(64 - _FLOAT_BITS)).astype(np.float64)
