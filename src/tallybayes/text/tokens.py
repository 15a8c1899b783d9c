"""Text into tokens: lower-cased words, and single characters in Chinese and Japanese."""

import sys
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from tallybayes.kernels.compiler import kernel

_UNKNOWN, _SPACE, _LETTER, _ALONE, _MARK = range(5)
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC")
_ROLE_SHIFT = 24
_CODE_MASK = (1 << _ROLE_SHIFT) - 1
_BLANK = ord(" ")
_TABLE_FULL, _NEW_CHARACTER = -1, -2
# Unsigned, because the compiler assumes that signed products never overflow.
MIXER, HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
# A word's stem is this many of its first letters, which needs no knowledge of the language.
_STEM_LETTERS = 4


class Tokens(NamedTuple):
    """Row i holds the tokens `ids[bounds[i]:bounds[i + 1]]`, in order, as positions in `words`."""

    bounds: np.ndarray
    ids: np.ndarray
    # The code points of each distinct word, with a space after it.
    spelled: np.ndarray
    # A line for each distinct word: 64-bit hashes of it and of its stem. Saved models rely on them.
    hashes: np.ndarray

    def words(self) -> list[str]:
        return self.spelled.tobytes().decode("utf-32-le").split(" ")[:-1]


def tokenize(texts: list[str], punctuation: bool = False) -> Tokens:
    """Split texts. With `punctuation`, each mark is a token too. Width and case are folded."""
    ends = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
    points = np.frombuffer("".join(texts).encode("utf-32-le", "replace"), np.uint32)
    characters, last = _character_table(), _MARK if punctuation else _ALONE
    bounds, ids = np.zeros(len(texts) + 1, np.int64), np.empty(len(points), np.int32)
    spelled = np.empty(2 * len(points), np.uint32)
    slots = 1 << min(max(len(points).bit_length(), 4), 17)
    while True:
        table, hashes = np.zeros(slots, np.int32), np.empty((slots // 2, 2), np.uint64)
        words, size = _scan(points, characters, ends, last, table, bounds, ids, spelled, hashes)
        if words == _TABLE_FULL:
            slots *= 8
        elif words == _NEW_CHARACTER:
            met = np.zeros(len(characters), bool)
            met[points] = True
            new = np.flatnonzero(met & (characters == _UNKNOWN))
            characters[new] = [_classify(chr(point)) for point in new]
        else:
            return Tokens(bounds, ids[: bounds[-1]], spelled[:size], hashes[:words])


def phrase(first: str, second: str) -> str:
    """Two tokens as they would be written."""
    unspaced = _classify(first[0]) >> _ROLE_SHIFT == _ALONE == _classify(second[0]) >> _ROLE_SHIFT
    return first + second if unspaced else f"{first} {second}"


@cache
def _character_table() -> np.ndarray:
    """Each character's folded form and role. Those beyond ASCII are filled in as they are met."""
    table = np.zeros(sys.maxunicode + 1, np.uint32)
    table[:128] = [_classify(chr(point)) for point in range(128)]
    return table


@cache
def _classify(character: str) -> int:
    plain = unicodedata.normalize("NFKC", character)
    folded = (plain if len(plain) == 1 else character).lower()[0]
    category = unicodedata.category(folded)
    if category[0] in "ZC":
        role = _SPACE
    elif category[0] in "LNM" or folded == "_":
        role = _ALONE if unicodedata.name(folded, "").startswith(_UNSPACED_SCRIPTS) else _LETTER
    else:
        role = _MARK
    return role << _ROLE_SHIFT | ord(folded)


@kernel
def _scan(
    points: np.ndarray,
    characters: np.ndarray,
    ends: np.ndarray,
    last_role: int,
    table: np.ndarray,
    bounds: np.ndarray,
    ids: np.ndarray,
    spelled: np.ndarray,
    hashes: np.ndarray,
) -> tuple[int, int]:
    """Returns the number of words, or why it stopped, and the length of `spelled`."""
    mask = len(table) - 1
    at = tokens = words = size = 0
    for row in range(len(ends)):
        end = ends[row]
        while at < end:
            start, character = at, characters[points[at]]
            role = character >> _ROLE_SHIFT
            at += 1
            if role == _UNKNOWN:
                return _NEW_CHARACTER, 0
            if role == _SPACE or role > last_role:
                continue
            digest = stem = np.uint64(character) * MIXER
            while role == _LETTER and at < end:
                character = characters[points[np.uint64(at)]]
                if character >> _ROLE_SHIFT != _LETTER:
                    break
                digest = (digest ^ (digest >> HALF) ^ np.uint64(character)) * MIXER
                at += 1
                stem = digest if at - start <= _STEM_LETTERS else stem
            slot = np.int64(digest >> HALF) & mask
            while table[slot] and hashes[table[slot] - 1, 0] != digest:
                slot = (slot + 1) & mask
            if not table[slot]:
                if words == len(hashes):
                    return _TABLE_FULL, 0
                hashes[words, 0], hashes[words, 1] = digest, stem
                words += 1
                table[slot] = words
                for position in range(start, at):
                    spelled[size] = characters[points[position]] & _CODE_MASK
                    size += 1
                spelled[size] = _BLANK
                size += 1
            ids[tokens] = table[slot] - 1
            tokens += 1
        bounds[row + 1] = tokens
    return words, size
