"""Text into tokens, each of which is known by a hash of its folded spelling.

The scan looks each character up in a table, where its entry is one 32-bit number:

    bits 0 to 23    the code point after folding case and width
    bits 24 to 26   its class: space, letter, ideograph or mark
    bit 27          it ends a token even in text that the user has cut into words
    bit 28          it cannot be folded by itself, so its text is normalised as a whole

Saved models know a word by a hash of bits 0 to 26, so those must never change.
"""

import sys
import unicodedata
from functools import cache, reduce
from typing import Literal, NamedTuple

import numpy as np

from tallybayes.data.values import TOKEN_END
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.hash_table import factorize
from tallybayes.text.sparse_rows import SparseRows

_SPACE, _LETTER, _IDEOGRAPH, _MARK, _ENDS_TOKEN = 1, 2, 3, 4, 8
_CLASS_SHIFT = 24
_NEEDS_CONTEXT = 1 << 28
_ASCII, _TOKEN_END = 128, ord(TOKEN_END)
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC")
_TOKEN_ENDINGS = frozenset(",;!?。、" + TOKEN_END)
# Korean vowels and final consonants, which join the letter before them into a syllable.
_JOINING_HANGUL = range(0x1160, 0x1200)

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
    rules = np.full(2 * _ENDS_TOKEN, _SKIP, np.uint8)
    rules[[_SPACE, _LETTER, _IDEOGRAPH]] = space, _JOIN, ideograph
    rules[[_MARK, _MARK | _ENDS_TOKEN]] = mark, ending_mark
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
    # For each distinct word: its hash, the hash of its stem, and whether it is punctuation.
    hashes: np.ndarray
    stem_hashes: np.ndarray
    is_mark: np.ndarray
    # The code points of the distinct words, each followed by TOKEN_END.
    spellings: np.ndarray

    def words(self) -> list[str]:
        return self.spellings.tobytes().decode("utf-32-le").split(TOKEN_END)[:-1]

    def of_row(self, row: int) -> np.ndarray:
        return self.ids[self.bounds[row] : self.bounds[row + 1]]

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


def split_tokens(texts: list[str], splitting: Splitting, normalise: bool) -> Tokens:
    points, ends = _code_points(texts, normalise)
    table = _character_table()
    bounds = np.zeros(len(ends) + 1, np.int64)
    hashes, spans = np.empty(len(points), np.uint64), np.empty((len(points), 2), np.uint32)
    _scan(points, ends, table, _RULES[splitting], bounds, hashes, spans)

    ids, firsts = factorize(hashes[: bounds[-1]])
    spans = spans[firsts]
    stem_hashes, is_mark = np.empty(len(firsts), np.uint64), np.empty(len(firsts), bool)
    spellings = np.empty(len(points) + len(firsts), np.uint32)
    size = _spell(points, table, spans, stem_hashes, is_mark, spellings)
    return Tokens(bounds, ids, hashes[firsts], stem_hashes, is_mark, spellings[:size])


def _code_points(texts: list[str], normalise: bool) -> tuple[np.ndarray, np.ndarray]:
    """The texts' characters laid end to end, and where each text ends.

    All of them then have an entry in the table. With `normalise`, a text that the table cannot
    fold, for a combining accent or a ligature, is first normalised as a whole string.
    """
    ends = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
    joined = "".join(texts)
    points = np.frombuffer(joined.encode("utf-32-le", "replace"), np.uint32)
    if joined.isascii():
        return points, ends
    positions = np.flatnonzero(points >= _ASCII)
    positions = positions[_entries(points[positions]) >= _NEEDS_CONTEXT]
    if not (normalise and len(positions)):
        return points, ends
    texts = list(texts)
    for row in set(ends.searchsorted(positions, "right").tolist()):
        texts[row] = _normalised(texts[row])
    return _code_points(texts, normalise=False)


@cache
def _character_table() -> np.ndarray:
    """The entry of every code point. Those beyond ASCII are 0 until they are first met."""
    table = np.zeros(sys.maxunicode + 1, np.uint32)
    table[:_ASCII] = [_entry(chr(point)) for point in range(_ASCII)]
    return table


def _entries(points: np.ndarray) -> np.ndarray:
    table = _character_table()
    entries = table.take(points)
    if entries.all():
        return entries
    new = np.unique(points[entries == 0])
    table[new] = [_entry(chr(point)) for point in new]
    return table.take(points)


def _normalised(text: str) -> str:
    # Folding case can give a letter that joins its accent, so the text is composed once more.
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _entry(character: str) -> int:
    plain = unicodedata.normalize("NFKC", character)
    folded = (plain if len(plain) == 1 else character).lower()[0]
    joins_previous = unicodedata.category(folded)[0] == "M" or ord(folded) in _JOINING_HANGUL
    needs_context = joins_previous or _normalised(character) != folded
    kind = _class_of(folded) | (_ENDS_TOKEN if folded in _TOKEN_ENDINGS else 0)
    return ord(folded) | kind << _CLASS_SHIFT | (_NEEDS_CONTEXT if needs_context else 0)


@cache
def _class_of(character: str) -> int:
    category = unicodedata.category(character)[0]
    if category in "ZC":
        return _SPACE
    if category in "LNM" or character == "_":
        is_unspaced = unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
        return _IDEOGRAPH if is_unspaced else _LETTER
    return _MARK


@kernel
def _extended(digest: np.uint64, entry: np.uint32) -> np.uint64:
    """The hash of a word with one more character. That of no characters is 0."""
    return (digest ^ (digest >> _HALF) ^ np.uint64(entry & _HASHED_BITS)) * MIXER


@kernel
def _class_in(entry: np.uint32) -> np.uint64:
    return np.uint64((entry >> _CLASS_SHIFT) & (2 * _ENDS_TOKEN - 1))


@kernel
def _scan(
    points: np.ndarray,
    ends: np.ndarray,
    table: np.ndarray,
    rules: np.ndarray,
    bounds: np.ndarray,
    hashes: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fills in each row's bounds, and each token's hash and its start and stop in `points`."""
    position = count = 0
    for row, end in enumerate(ends):
        is_list = np.uint64(position < end and points[end - 1] == _TOKEN_END)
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
    stem_hashes: np.ndarray,
    is_mark: np.ndarray,
    spellings: np.ndarray,
) -> int:
    """Fills in what `Tokens` holds of each distinct word. Returns the length of `spellings`."""
    size = 0
    for word in range(len(spans)):
        start, stop = np.int64(spans[word, 0]), np.int64(spans[word, 1])
        first_class = _class_in(table[points[start]])
        stem, stem_length = np.uint64(0), 1 if first_class == _IDEOGRAPH else _STEM_LETTERS
        for position in range(start, stop):
            entry = table[points[position]]
            if position - start < stem_length:
                stem = _extended(stem, entry)
            spellings[size] = entry & _CODE_POINT_BITS
            size += 1
        spellings[size] = _TOKEN_END
        size += 1
        stem_hashes[word] = stem
        is_mark[word] = (first_class & _MARK) > 0
    return size
