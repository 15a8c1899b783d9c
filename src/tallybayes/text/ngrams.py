"""The tuned model's features of a text or a sparse matrix, in families.

    words      each token
    pairs      each two neighbours, where the start and the end of the text are tokens too
    triples    each three neighbours, likewise
    stems      each token's first four letters, or its first Chinese character
    opening    the first tokens, of which earlier ones count for more
    counts     each column of a matrix; its negative values are a feature of their own
    presence   the same, counting 1 wherever it is not zero
    repeats    each token or column, where every occurrence counts in full, as in the classic model

A feature is known by a key: a hash of its words, or its column in the matrix.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.values import TOKEN_END
from tallybayes.errors import tr
from tallybayes.kernels.tallies import Scale
from tallybayes.text.keyed_table import KEY_BITS, KeyedRows, KeyedTable, sorted_keys
from tallybayes.text.sparse_rows import SparseRows, matrix_names, matrix_rows
from tallybayes.text.tokenizer import Tokenizer, closed_up
from tallybayes.text.tokens import MIXER, Tokens, chained

Family = Literal["words", "pairs", "triples", "stems", "opening", "counts", "presence", "repeats"]
# The first family of each holds every word or column, and so says which are known.
TEXT_FAMILIES: tuple[Family, ...] = ("words", "pairs", "triples", "stems", "opening", "repeats")
MATRIX_FAMILIES: tuple[Family, ...] = ("counts", "presence", "repeats")
# The tokens in a feature of each family.
LENGTHS = dict.fromkeys(TEXT_FAMILIES, 1) | {"pairs": 2, "triples": 3}

# Long inputs are read in pieces of about this many characters, which bounds memory.
PIECE_CHARACTERS = 2_000_000
# The hash of the start or the end of a text.
_EDGE = MIXER
# Amounts are cut off at these, so that their sums stay finite.
_LARGEST_AMOUNT, _MOST_REPEATS = 1e100, 1e4


class Opening(NamedTuple):
    """The token at position i, from 0 up to `length`, counts 1 / (1 + i / half_weight_position)."""

    length: int
    half_weight_position: Scale


class Features(NamedTuple):
    """Each row's distinct features of one family, with their values."""

    rows: KeyedRows
    # For each entry, its first occurrence.
    occurrences: np.ndarray

    @classmethod
    def of(cls, occurrences: KeyedRows, family: Family) -> "Features":
        """A value is log2(1 + amount) / sqrt(1 + the row's number of features).

        So a word adds less each time that it is said, and a long text does not outvote a short one.
        In `repeats`, the amount itself stands in place of its logarithm.
        """
        entries, firsts = occurrences.entries.summed(len(occurrences.keys))
        values, lengths = entries.values, np.diff(entries.bounds)
        if family == "presence":
            values[:] = 1
        elif family == "repeats":
            np.minimum(values, _MOST_REPEATS, out=values)
        else:
            # Most amounts are 1, and so is their logarithm.
            others = np.flatnonzero(values != 1)
            values[others] = np.log2(1 + values[others])
        values *= np.repeat(1 / np.sqrt(1 + lengths), lengths)
        return cls(KeyedRows(entries, occurrences.keys), firsts)


@dataclass
class Texts:
    """Some texts, split once for all families."""

    tokenizer: Tokenizer
    opening: Opening
    tokens: Tokens
    # How many of the texts came uncut to a model of cut words.
    uncut: int = 0
    # Marks the texts that held only unknown words. They have no features, unlike an empty text.
    is_unknown: np.ndarray | None = None

    def known(self, words: KeyedTable) -> "Texts":
        """As if the words that are not in this table had not been written."""
        is_known = words.totals(keys_of(self.tokens.hashes)) > 0
        if is_known.all():
            return self
        tokens = self.tokens.where(is_known[self.tokens.ids])
        is_unknown = (np.diff(tokens.bounds) == 0) & (np.diff(self.tokens.bounds) > 0)
        return replace(self, tokens=tokens, is_unknown=is_unknown)

    def features(self, family: Family) -> Features:
        return Features.of(self.occurrences(family), family)

    def occurrences(self, family: Family) -> KeyedRows:
        """Each row's features in the order of the text, with the amount of each occurrence."""
        tokens, bounds = self.tokens, self.tokens.bounds
        if LENGTHS[family] == 1:
            hashes = tokens.stem_hashes if family == "stems" else tokens.hashes
            keys, of_words = sorted_keys(keys_of(hashes))
            ids = of_words.take(tokens.ids)
        else:
            bounds, hashes = self._runs(LENGTHS[family])
            keys, ids = sorted_keys(keys_of(hashes))
        amounts = np.ones(len(ids))
        if family == "opening":
            positions = tokens.positions()
            amounts /= 1 + positions / self.opening.half_weight_position
            amounts[positions >= self.opening.length] = 0
        elif family == "pairs" and self.is_unknown is not None:
            amounts[bounds[:-1][self.is_unknown]] = 0
        return KeyedRows(SparseRows(bounds, ids, amounts), keys)

    def _runs(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        """The bounds and hashes of pairs or triples, with an edge before and after each text."""
        bounds = self.tokens.bounds
        edges = bounds + np.arange(len(bounds))
        is_token = np.ones(edges[-1] + 1, bool)
        is_token[edges] = False
        hashes = np.full(len(is_token), _EDGE)
        hashes[is_token] = self.tokens.hashes.take(self.tokens.ids)
        pairs = chained(hashes[:-1], hashes[1:])
        if length == 2:
            return edges, pairs  # A text has one pair more than it has tokens.
        # Each token is the middle of one triple.
        return bounds, chained(pairs[:-1], hashes[2:])[is_token[1:-1]]

    def phrases(self, family: Family, features: Features, entries: np.ndarray) -> np.ndarray:
        """For each of these entries, the start and the stop of its tokens, less any edge."""
        tokens, length = features.occurrences[entries], LENGTHS[family]
        if length == 1:
            return np.column_stack([tokens, tokens + 1])
        rows, bounds = features.rows.entries.rows()[entries], self.tokens.bounds
        # Both a pair and a triple occur at their second token. Each text has one pair to spare.
        starts = tokens - 1 - (rows if family == "pairs" else 0)
        stops = np.minimum(starts + length, bounds[rows + 1])
        return np.column_stack([np.maximum(starts, bounds[rows]), stops])

    def phrase_hashes(self, phrases: np.ndarray) -> np.ndarray:
        """Equal for phrases of the same words."""
        starts, lengths = phrases[:, 0], phrases[:, 1] - phrases[:, 0]
        hashes = np.zeros(len(phrases), np.uint64)
        for length in set(LENGTHS.values()):
            chosen = np.flatnonzero(lengths == length)
            hashes[chosen] = self.tokens.run_hashes(starts[chosen], length)
        return hashes

    def names(self, phrases: np.ndarray) -> list[str]:
        """Phrases as they would be written: with spaces, except between Chinese characters."""
        names = [" ".join(words) or tr("(empty)") for words in self._words(phrases)]
        return names if self.tokenizer.segmented else list(map(closed_up, names))

    def as_lists(self, phrases: np.ndarray) -> list[str]:
        """Phrases as cells that hold lists of tokens, which split into the same tokens again."""
        return [TOKEN_END.join(words) + TOKEN_END for words in self._words(phrases)]

    def _words(self, phrases: np.ndarray) -> Iterator[list[str]]:
        words = np.array(self.tokens.words(), object)[self.tokens.ids].tolist()
        return (words[start:stop] for start, stop in phrases.tolist())


def in_pieces(texts: list[str]) -> Iterator[slice]:
    """Ranges of the texts that are short enough to split at once."""
    start = size = 0
    for stop, length in enumerate(map(len, texts), 1):
        size += length
        if size > PIECE_CHARACTERS or stop == len(texts):
            yield slice(start, stop)
            start, size = stop, 0


@dataclass
class Matrix:
    """Rows of a sparse matrix. Column j has the key 2 j, or 2 j + 1 where it is negative."""

    amounts: KeyedRows
    uncut = 0

    @classmethod
    def of(cls, batch: Batch, width: int, scale: float) -> "Matrix":
        """A value of `scale` counts as one occurrence, so that tf-idf reads like counts."""
        bounds, columns, values = matrix_rows(batch, width).check(signed=True)
        with np.errstate(over="ignore"):
            amounts = np.minimum(np.abs(values, dtype=np.float64) / scale, _LARGEST_AMOUNT)
        entry_keys = np.multiply(columns, 2, dtype=np.int64) + (values < 0)
        if 2 * width <= len(values):
            # With so few columns, each key can be its own position.
            keys, ids = np.arange(2 * width), entry_keys.astype(np.int32)
        else:
            keys, ids = sorted_keys(entry_keys)
        return cls(KeyedRows(SparseRows(bounds.astype(np.int64), ids, amounts), keys))

    def known(self, columns: KeyedTable) -> "Matrix":
        """As if the columns that are not in this table were zero."""
        entries, keys = self.amounts
        return Matrix(KeyedRows(entries.where((columns.totals(keys) > 0)[entries.ids]), keys))

    def features(self, family: Family) -> Features:
        return Features.of(self.amounts, family)

    def occurrences(self, family: Family) -> KeyedRows:
        return self.amounts

    def phrases(self, family: Family, features: Features, entries: np.ndarray) -> np.ndarray:
        """For each of these entries, its column. That is what a phrase is to a text."""
        return features.rows.keys.take(features.rows.entries.ids[entries]) // 2

    def phrase_hashes(self, phrases: np.ndarray) -> np.ndarray:
        return phrases

    def names(self, phrases: np.ndarray) -> list[str]:
        return matrix_names(phrases)


def keys_of(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - KEY_BITS)).view(np.int64)
