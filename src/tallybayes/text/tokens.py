"""Text into tokens, each of which is known by a hash of its folded spelling."""

from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from tallybayes.data.values import TOKEN_END
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.hash_table import factorize
from tallybayes.text.characters import (
    CLASS_SHIFT,
    ENDS_TOKEN,
    IDEOGRAPH,
    LETTER,
    MARK,
    SPACE,
    CodePoints,
    character_table,
)
from tallybayes.text.sparse_rows import SparseRows

# Saved models hold hashes that were made with these, so they must never change.
MIXER, _CHAIN_MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_HALF = np.uint64(32)
_HASHED_BITS, _CODE_POINT_BITS = (1 << 27) - 1, (1 << 24) - 1
# A stem is this many letters, which needs no knowledge of the language, or one Chinese character.
_STEM_LETTERS = 4

Splitting = Literal["words", "words and marks", "segmented"]
# What a character does: it is dropped, joins its neighbours in a token, or is a token by itself.
_SKIP, _JOIN, _ALONE = range(3)


def _rules(space: int, ideograph: int, mark: int, ending_mark: int) -> np.ndarray:
    """What a character of each class does. TOKEN_END is always dropped."""
    rules = np.full(2 * ENDS_TOKEN, _SKIP, np.uint8)
    rules[[SPACE, LETTER, IDEOGRAPH]] = space, _JOIN, ideograph
    rules[[MARK, MARK | ENDS_TOKEN]] = mark, ending_mark
    return rules


_WORDS = _rules(space=_SKIP, ideograph=_ALONE, mark=_SKIP, ending_mark=_SKIP)
_WORDS_AND_MARKS = _rules(space=_SKIP, ideograph=_ALONE, mark=_ALONE, ending_mark=_ALONE)
_SPACED = _rules(space=_SKIP, ideograph=_JOIN, mark=_JOIN, ending_mark=_ALONE)
_LISTED = _rules(space=_JOIN, ideograph=_JOIN, mark=_JOIN, ending_mark=_JOIN)
# The rules for a string, and those for a cell that came as a list of tokens.
_RULES: dict[Splitting, np.ndarray] = {
    "words": np.array([_WORDS, _WORDS]),
    "words and marks": np.array([_WORDS_AND_MARKS, _WORDS_AND_MARKS]),
    "segmented": np.array([_SPACED, _LISTED]),
}


class Tokens(NamedTuple):
    """Row i holds the tokens `ids[bounds[i]:bounds[i + 1]]`, as positions among distinct words."""

    bounds: np.ndarray
    ids: np.ndarray
    # For each distinct word: its hash, the hash of its stem, and its first character's class.
    hashes: np.ndarray
    stem_hashes: np.ndarray
    classes: np.ndarray
    # The code points of the distinct words, each followed by TOKEN_END.
    spellings: np.ndarray

    @property
    def is_mark(self) -> np.ndarray:
        """For each distinct word, whether it is punctuation."""
        return (self.classes & MARK) > 0

    def words(self) -> list[str]:
        return self.spellings.tobytes().decode("utf-32-le").split(TOKEN_END)[:-1]

    def where(self, keep: np.ndarray) -> "Tokens":
        """Only the tokens that `keep` marks. The distinct words stay as they are."""
        kept = np.flatnonzero(keep)
        return self._replace(bounds=kept.searchsorted(self.bounds), ids=self.ids[kept])

    def counts(self) -> SparseRows:
        """Each token as a count of 1 for its word."""
        return SparseRows(self.bounds, self.ids, np.ones(len(self.ids)))

    def positions(self) -> np.ndarray:
        """Each token's position in its row, from 0."""
        return np.arange(len(self.ids)) - np.repeat(self.bounds[:-1], np.diff(self.bounds))

    def run_hashes(self, starts: np.ndarray, length: int) -> np.ndarray:
        """A hash of the run of this many tokens from each start."""
        runs = (self.hashes.take(self.ids[starts + offset]) for offset in range(length))
        return reduce(chained, runs)


def chained(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """The hashes of runs of tokens, each with one more token after it."""
    return ((earlier ^ (earlier >> _HALF)) * _CHAIN_MIXER + later) * MIXER


def split_tokens(texts: CodePoints, splitting: Splitting) -> Tokens:
    points, ends = texts
    table = character_table()
    bounds = np.zeros(len(ends) + 1, np.int64)
    hashes, spans = np.empty(len(points), np.uint64), np.empty((len(points), 2), np.uint32)
    _scan(points, ends, table, _RULES[splitting], ord(TOKEN_END), bounds, hashes, spans)

    ids, firsts = factorize(hashes[: bounds[-1]])
    spans = spans[firsts]
    stem_hashes, classes = np.empty(len(firsts), np.uint64), np.empty(len(firsts), np.uint8)
    spellings = np.empty(len(points) + len(firsts), np.uint32)
    size = _spell(points, table, spans, ord(TOKEN_END), stem_hashes, classes, spellings)
    return Tokens(bounds, ids, hashes[firsts], stem_hashes, classes, spellings[:size])


@kernel
def _extended(digest: np.uint64, entry: np.uint32) -> np.uint64:
    """The hash of a word with one more character. That of no characters is 0."""
    return (digest ^ (digest >> _HALF) ^ np.uint64(entry & _HASHED_BITS)) * MIXER


@kernel
def _class_in(entry: np.uint32) -> np.uint64:
    return np.uint64((entry >> CLASS_SHIFT) & (2 * ENDS_TOKEN - 1))


@kernel
def _scan(
    points: np.ndarray,
    ends: np.ndarray,
    table: np.ndarray,
    rules: np.ndarray,
    token_end: int,
    bounds: np.ndarray,
    hashes: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fills in each row's bounds, and each token's hash and its start and stop in `points`."""
    position = count = 0
    for row, end in enumerate(ends):
        is_list = np.uint64(position < end and points[end - 1] == token_end)
        while position < end:
            start, entry = position, table[points[np.uint64(position)]]
            rule = rules[is_list, _class_in(entry)]
            position += 1
            if rule == _SKIP:
                continue
            digest = _extended(np.uint64(0), entry)
            while rule == _JOIN and position < end:
                entry = table[points[np.uint64(position)]]
                if rules[is_list, _class_in(entry)] != _JOIN:
                    break
                digest = _extended(digest, entry)
                position += 1
            hashes[count], spans[count, 0], spans[count, 1] = digest, start, position
            count += 1
        bounds[row + 1] = count


@kernel
def _spell(
    points: np.ndarray,
    table: np.ndarray,
    spans: np.ndarray,
    token_end: int,
    stem_hashes: np.ndarray,
    classes: np.ndarray,
    spellings: np.ndarray,
) -> int:
    """Fills in what `Tokens` holds of each distinct word. Returns the length of `spellings`."""
    size = 0
    for word in range(len(spans)):
        start, stop = np.int64(spans[word, 0]), np.int64(spans[word, 1])
        first_class = _class_in(table[points[start]])
        stem, stem_length = np.uint64(0), 1 if first_class == IDEOGRAPH else _STEM_LETTERS
        for position in range(start, stop):
            entry = table[points[position]]
            if position - start < stem_length:
                stem = _extended(stem, entry)
            spellings[size] = entry & _CODE_POINT_BITS
            size += 1
        spellings[size] = token_end
        size += 1
        stem_hashes[word] = stem
        classes[word] = first_class
    return size
