"""The ways in which the tuned model reads a text or a sparse matrix, as features with values.

A feature is known by a key: a hash of its words, or its column in the matrix.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.kernels.compiler import kernel
from tallybayes.text.sparse_rows import SparseRows, matrix_names, matrix_rows
from tallybayes.text.sparse_table import KEY_BITS, KeyedRows
from tallybayes.text.tokenizer import Tokenizer
from tallybayes.text.tokens import HALF, MIXER, Tokens

Way = Literal["words", "stems", "opening", "pairs", "counts", "presence"]
TEXT_WAYS: tuple[Way, ...] = ("words", "pairs", "stems", "opening")
MATRIX_WAYS: tuple[Way, ...] = ("counts", "presence")

# What each of a text's first tokens adds to its opening: the eleventh adds half.
_OPENING = 1 / (1 + np.arange(60) / 10)
# Long inputs are read in pieces of about this many characters, which bounds memory.
_PIECE_CHARACTERS = 2_000_000
_KEY_SHIFT = np.uint64(64 - KEY_BITS)
_PAIR_MIXER = np.uint64(0xBF58476D1CE4E5B9)
_TAG_BASE = np.int64(1 << 31)
_ONES = np.zeros(0)
EMPTY = "(empty)"
_TOKENIZER = Tokenizer(punctuation=True, normalise=False)


class Gathered(NamedTuple):
    rows: KeyedRows
    # Where each entry first stands in its stream, and the stream's own `ids` and `before`.
    places: np.ndarray
    ids: np.ndarray
    before: np.ndarray | None

    def tags(self, entries: np.ndarray) -> np.ndarray:
        """What these entries are called, as numbers that `names` turns into text."""
        places = self.places[entries]
        tags = self.ids[places].astype(np.int64)
        if self.before is None:
            return tags
        # The stream opens with the edge of a text. A word beside an edge is called by itself.
        before, edge = self.before[places], self.before[:1]
        pairs = np.where(tags == edge, before, tags + (before + 1) * _TAG_BASE)
        return np.where(before == edge, tags, pairs)


class Stream(NamedTuple):
    """Each occurrence of a feature, row after row."""

    bounds: np.ndarray
    keys: np.ndarray
    # Empty if every amount is 1.
    amounts: np.ndarray
    # The word or column of each occurrence, and for a pair the word before it.
    ids: np.ndarray
    # There are no more distinct keys than this.
    most: int
    before: np.ndarray | None = None

    def gathered(self) -> Gathered:
        """Each row's distinct features.

        A value is log2(1 + amount) / sqrt(1 + the row's features): a word said again adds
        less each time, and a long text does not outvote a short one.
        """
        size, most = len(self.keys), min(self.most, len(self.keys))
        entries = SparseRows(np.zeros_like(self.bounds), np.empty(size, np.int32), np.empty(size))
        table = np.zeros(1 << (most + most // 2).bit_length(), np.int32)
        found, places = np.empty((most, 2), np.int64), np.empty(size, np.int32)
        count = _gather(self.bounds, self.keys, self.amounts, table, found, *entries, places)
        keys, size = found[:count, 0].copy(), entries.bounds[-1]
        order, ranks = keys.argsort(), np.empty(count, np.int32)
        ranks[order] = np.arange(count, dtype=np.int32)
        entries = SparseRows(entries.bounds, ranks.take(entries.ids[:size]), entries.values[:size])
        return Gathered(KeyedRows(entries, keys[order]), places[:size], self.ids, self.before)


@dataclass
class Texts:
    tokens: Tokens

    @cached_property
    def _words(self) -> list[str]:
        return [*self.tokens.words(), EMPTY]

    @classmethod
    def of(cls, texts: list[str]) -> "Texts":
        return cls(_TOKENIZER.split(texts))

    @classmethod
    def pieces(cls, texts: list[str]) -> Iterator[tuple[slice, "Texts"]]:
        start = size = 0
        for stop, length in enumerate(map(len, texts), 1):
            size += length
            if size > _PIECE_CHARACTERS or stop == len(texts):
                yield slice(start, stop), cls.of(texts[start:stop])
                start, size = stop, 0

    def gathered(self, way: Way) -> Gathered:
        return self.stream(way).gathered()

    def stream(self, way: Way) -> Stream:
        bounds, ids, hashes, stems, *_ = self.tokens
        if way == "pairs":
            return self._pairs()
        if way == "opening":
            lengths = np.minimum(np.diff(bounds), len(_OPENING))
            starts, bounds = bounds[:-1], np.append(0, lengths.cumsum())
            places = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
            ids, amounts = ids[places + np.repeat(starts, lengths)], _OPENING[places]
        else:
            amounts = _ONES
        keys = ((stems if way == "stems" else hashes) >> _KEY_SHIFT).view(np.int64)
        return Stream(bounds, keys.take(ids), amounts, ids, len(keys))

    def _pairs(self) -> Stream:
        """Neighbouring tokens, where the start and the end of the text are a token too."""
        bounds, ids, hashes, *_ = self.tokens
        edge = len(hashes)
        bounds = bounds + np.arange(len(bounds))
        is_token = np.ones(bounds[-1] + 1, bool)
        is_token[bounds] = False
        padded = np.full(len(is_token), edge, np.int32)
        padded[is_token] = ids
        digests = np.append(hashes, MIXER)
        keys = ((digests ^ (digests >> HALF)) * _PAIR_MIXER).take(padded[:-1])
        keys += digests.take(padded[1:])
        keys *= MIXER
        keys >>= _KEY_SHIFT
        return Stream(bounds, keys.view(np.int64), _ONES, padded[1:], (edge + 1) ** 2, padded[:-1])

    def names(self, tags: np.ndarray) -> list[str]:
        words = self._words
        firsts, seconds = np.divmod(tags, _TAG_BASE)
        return [
            _TOKENIZER.phrase([words[first - 1], words[second]]) if first else words[second]
            for first, second in zip(firsts.tolist(), seconds.tolist(), strict=True)
        ]


class Matrix(NamedTuple):
    """A sparse matrix. A column's negative values are a feature apart from its positive ones."""

    counts: Gathered

    @classmethod
    def of(cls, batch: Batch, width: int, scale: float) -> "Matrix":
        """A value of `scale` counts as one occurrence, so that tf-idf reads like counts."""
        bounds, ids, values = matrix_rows(batch, width).check(signed=True)
        keys, amounts = np.multiply(ids, 2, dtype=np.int64), np.abs(values, dtype=np.float64)
        keys += values < 0
        with np.errstate(over="ignore"):
            amounts /= scale
        np.minimum(amounts, 1e100, out=amounts)
        return cls(Stream(bounds.astype(np.int64), keys, amounts, ids, 2 * width).gathered())

    def gathered(self, way: Way) -> Gathered:
        if way == "counts":
            return self.counts
        entries, keys = self.counts.rows
        lengths = np.diff(entries.bounds)
        once = entries._replace(values=np.repeat(1 / np.sqrt(1 + lengths), lengths))
        return self.counts._replace(rows=KeyedRows(once, keys))

    def names(self, tags: np.ndarray) -> list[str]:
        return matrix_names(tags)


@kernel
def _gather(
    bounds: np.ndarray,
    keys: np.ndarray,
    amounts: np.ndarray,
    table: np.ndarray,
    found: np.ndarray,
    ends: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
) -> int:
    """`found` gets a line for each distinct key: the key, and its latest entry."""
    mask = len(table) - 1
    # Small keys, such as a matrix's columns, each have a slot of their own and need no hash.
    are_small = len(keys) > 0 and keys[0] <= mask and keys.max() <= mask
    count = size = 0
    for row in range(len(bounds) - 1):
        start = size
        for at in range(bounds[row], bounds[row + 1]):
            key, amount = keys[at], amounts[at] if len(amounts) else 1.0
            if not amount > 0:
                continue
            slot = (key if are_small else np.int64((np.uint64(key) * MIXER) >> HALF)) & mask
            while table[slot] and found[table[slot] - 1, 0] != key:
                slot = (slot + 1) & mask
            if not table[slot]:
                found[count, 0], found[count, 1] = key, -1
                count += 1
                table[slot] = count
            feature = table[slot] - 1
            if found[feature, 1] >= start:
                values[found[feature, 1]] += amount
            else:
                found[feature, 1] = size
                ids[size], values[size], places[size] = feature, amount, at
                size += 1
        ends[row + 1] = size
        share = 1 / math.sqrt(1 + size - start)
        for at in range(start, size):
            values[at] = share if values[at] == 1 else share * math.log2(1 + values[at])
    return count
