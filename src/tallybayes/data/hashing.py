"""Numbers that stand for cells and rows: equal where those are equal, in any part of a table."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.spelling import canonical, folded
from tallybayes.data.values import as_level, code_objects

EMPTY = 0
# 2^64 divided by the golden ratio, whose multiples spread most evenly.
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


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


def fingerprints(cells: np.ndarray) -> np.ndarray:
    """A number for each column of a 2-D array, the same only where the columns are."""
    bits = cells.view(np.uint64) if cells.itemsize == 8 else cells.astype(np.uint64)
    factors = (shuffled_ranks(np.arange(1, len(cells) + 1)) * 2**53).astype(np.uint64)
    # A round float has only high bits, which a product would push out.
    return np.einsum("ji,j->i", bits ^ (bits >> 32), factors * 2 + 1)


def cell_keys(batch: Batch, column: Column) -> np.ndarray:
    """A 64-bit key for each cell of a column, and `EMPTY` for an empty one.

    Keys decide samples and folds, so a category's is the same however it was stored or spelt.
    """
    if column.type == "counts":
        counts = batch.counts()
        return (counts @ shuffled_ranks(np.arange(1, counts.shape[1] + 1))).view(np.uint64)
    if column.type in NUMERIC_TYPES:
        return _number_keys(batch.numbers([column.name])[:, 0])
    if column.type == "text":
        codes, texts = code_objects([text or None for text in batch.texts(column.name)])
        return _digests(texts)[codes]
    codes, levels = batch.categories(column.name)
    return _digests(map(canonical, levels))[codes]


def _number_keys(numbers: np.ndarray) -> np.ndarray:
    # Adding zero turns -0.0 into 0.0, and inverting the bits keeps that apart from EMPTY.
    keys = np.add(numbers, 0.0, dtype=np.float64).view(np.uint64)
    np.invert(keys, out=keys)
    keys[np.isnan(numbers)] = EMPTY
    return keys


def _digests(texts: Iterable[str]) -> np.ndarray:
    """A key for each text, and then `EMPTY`, which the code -1 finds."""
    digests = (blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests) + EMPTY.to_bytes(8), np.uint64)


def read_groups(batch: Batch, position: int, ids: np.ndarray, fold: bool = False) -> np.ndarray:
    """A key for each row's subject, equal in every part. A row with an empty cell stands alone."""
    codes, levels = batch.coded_at(position)
    texts = (str(as_level(level)) for level in levels)
    keys = _digests(map(folded, texts) if fold else texts)[codes]
    is_empty = codes < 0
    keys[is_empty] = shuffled_ranks(ids[is_empty] + 1).view(np.uint64)
    return keys


def row_keys(batches: Sequence[Batch], columns: Sequence[Column]) -> np.ndarray:
    """A 64-bit key for each row, equal where rows agree in these columns."""
    numeric = [column.name for column in columns if column.type in NUMERIC_TYPES]
    others = [column for column in columns if column.type not in NUMERIC_TYPES]

    def keys_of(batch: Batch) -> np.ndarray:
        keys = [cell_keys(batch, column) for column in others]
        if numeric:
            keys.append(fingerprints(_number_keys(batch.numbers(numeric)).T))
        return fingerprints(np.array(keys))

    return np.concatenate(list(map(keys_of, batches)))


def are_distinct(keys: np.ndarray) -> bool:
    ordered = np.sort(keys)
    return bool((ordered[1:] != ordered[:-1]).all())


def first_equal(keys: np.ndarray) -> np.ndarray:
    """For each key, the position of the first that equals it."""
    _, first, sets = np.unique(keys, return_index=True, return_inverse=True)
    return first[sets]
